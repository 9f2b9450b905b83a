"""A walk in the service's real processes."""

import signal
import time

import numpy as np
import pytest

from elastiq import Client
from tests.service.processes import PATIENCE_S, Served, elastiq
from tests.walking import trials
from tests.walking.robots import FILES, legged


def walk_until(robot, done):
    """A busy machine may stall the service for so long that it stops, which is not what these tests are about."""
    for _ in range(10 * PATIENCE_S):
        if done():
            return
        robot.unlock()
        robot.walk(0.1)
        time.sleep(0.1)
    raise AssertionError("it never happened")


def test_the_pulses_carry_the_model_along_and_it_feeds_the_sensor(tmp_path):
    pytest.importorskip("mujoco")
    (path := tmp_path / "dog.toml").write_text(FILES["spotmicro"] + trials.IMU.format("mpu6050"))
    with Served(tmp_path, "--physics", robot=path) as service, Client(service.socket, timeout=PATIENCE_S) as robot:
        robot.enable()
        walk_until(robot, lambda: robot.status().odometry[0] > 0.1)
        x, y, z, *angles = robot.status().simulated_pose
        assert x > 0.06 and abs(y) < 0.04 and z > 0.14 and np.abs(angles).max() < 0.3


def test_if_the_planner_dies_the_loop_puts_every_foot_down(tmp_path):
    dog = legged("spotmicro")
    with Served(tmp_path, robot="spotmicro") as service, Client(service.socket, timeout=PATIENCE_S) as robot:
        robot.enable()
        robot.gait("creep")
        robot.pose("stand")
        walk_until(robot, lambda: np.ptp([tip[2] for tip in robot.status().tips.values()]) > 0.01)
        service.process.send_signal(signal.SIGKILL)
        service.process.communicate(timeout=PATIENCE_S)  # until the loop and the trace have closed its pipes
        joints = dog.joints_at(np.array([float(service.rows()[-1][f"{servo.name}_us"]) for servo in dog.servos]))
        assert np.ptp([leg.chain.forward(joints[leg.columns])[2, 3] for leg in dog.limbs]) < 0.002
        service.process.communicate = lambda: None


def test_physics_needs_emulated_boards():
    refusal = elastiq("serve", "spotmicro", "--physics")
    assert refusal.returncode != 0 and "Add --simulate" in refusal.stderr
