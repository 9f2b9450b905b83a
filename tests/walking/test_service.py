"""A walk in the service's real processes."""

import signal
import time

import numpy as np
import pytest

from elastiq import Client
from elastiq.client import CommandRefused, LinkLost
from tests.service.processes import PATIENCE_S, Served, elastiq
from tests.walking.robots import FILES, IMU, legged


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
    (path := tmp_path / "dog.toml").write_text(FILES["spotmicro"] + IMU.format("mpu6050"))
    with Served(tmp_path, "--physics", robot=path) as service, Client(service.socket, timeout=PATIENCE_S) as robot:
        robot.enable()
        walk_until(robot, lambda: robot.status().odometry[0] > 0.1)
        x, y, z, *angles = robot.status().simulated_pose
        assert x > 0.06 and abs(y) < 0.04 and z > 0.14 and np.abs(angles).max() < 0.3


def test_a_service_that_ends_is_not_blamed_on_an_alarm_that_was_cleared(tmp_path):
    with Served(tmp_path, robot="spotmicro") as service, Client(service.socket, timeout=PATIENCE_S) as robot:
        robot.enable()
        with pytest.raises(CommandRefused):
            robot.gait("gallop")
        robot.unlock()
        service.process.send_signal(signal.SIGTERM)
        service.process.wait(PATIENCE_S)
        with pytest.raises(LinkLost) as lost:
            robot.status()
        assert "gallop" not in str(lost.value)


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


def test_the_body_levels_on_a_sloping_floor(tmp_path):
    pytest.importorskip("mujoco")
    (path := tmp_path / "bug.toml").write_text(FILES["hexapod"] + IMU.format("mpu6050"))
    served = Served(tmp_path, "--physics", "--slope", "8", robot=path)
    with served as service, Client(service.socket, timeout=PATIENCE_S) as robot:
        robot.enable()
        walk_until(robot, lambda: abs(np.degrees(robot.status().simulated_pose[4]) - 8) < 1)  # nose down to the floor


@pytest.mark.parametrize(
    ("options", "mend"),
    [
        ("--physics", "Add --simulate"),
        ("--simulate --slope 5", "--physics"),
        ("--simulate --physics --slope 90", "-45 to 45"),
        ("--simulate --physics --slope nan", "-45 to 45"),
    ],
)
def test_physics_needs_emulated_boards_and_a_floor_to_stand_on(options, mend):
    refusal = elastiq("serve", "spotmicro", *options.split())
    assert refusal.returncode != 0 and mend in refusal.stderr
