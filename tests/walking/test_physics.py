"""Walking in MuJoCo. ELASTIQ_WALK_S sets the length of each random walk."""

import os

import numpy as np
import pytest

pytest.importorskip("mujoco")

from elastiq.errors import ElastiqError
from elastiq.hardware.buses import EmulatedBuses
from elastiq.hardware.emulated_imu import emulate_imu
from elastiq.hardware.imu import DRIVERS, Imu
from elastiq.motion.moves import PoseMove
from elastiq.physics.model import Conditions
from elastiq.physics.world import World
from elastiq.realtime.states import Cause
from elastiq.robot.load import load_robot
from elastiq.robot.surroundings import skeleton_of
from tests.service.rig import Rig
from tests.walking import trials
from tests.walking.rig import Walker
from tests.walking.robots import IMU, legged

SECONDS = float(os.environ.get("ELASTIQ_WALK_S", 30))
WHOLE = "ELASTIQ_WALK_S" in os.environ


@pytest.mark.parametrize(
    "name", ["spotmicro", "hexapod", "big_dog", "octopod", *(["small_spider", "slow_dog"] * WHOLE)]
)
def test_random_commands_are_followed(name):
    walk = trials.random_walk(name, SECONDS)
    assert walk["seconds"] >= SECONDS and walk["alarm"] is None and not walk["fell"]
    assert walk["broken_limits"] == 0 and walk["least_gap_mm"] > 0
    assert walk["speed_ratio"] == pytest.approx(1, abs=0.15) and walk["turn_ratio"] == pytest.approx(1, abs=0.15)


def test_the_spotmicro_trots_a_length_a_second():
    trot = trials.full_trot(Conditions(), 3.0)
    assert trot["lengths_a_second"] >= 1 and not trot["fell"] and trot["broken_limits"] == 0


@pytest.mark.parametrize("seed", range(24 if WHOLE else 2))
def test_it_stays_up_when_it_is_unlike_its_file(seed):
    assert not trials.full_trot(trials.unlike_the_file(seed), 20.0 if WHOLE else 3.0)["fell"]


def test_servos_that_are_too_weak_let_it_down():
    """So the trials can fail."""
    assert trials.full_trot(Conditions(mass_factors=[6.0] * 13), 2.0)["fell"]


def test_a_servo_turns_no_faster_than_it_may_and_goes_limp_with_no_pulse():
    walker = Walker("spotmicro", conditions=Conditions()).standing()
    world, speeds = walker.world, []
    walker.on_tick = lambda: speeds.append(np.abs(world.data.qvel[6:]).max())
    walker.walk(2.0, 1.0)
    assert 200 < np.degrees(max(speeds)) < 400 and np.abs(world.data.actuator_force).max() <= 2.0
    assert world.pose[2] > 0.14
    walker.client.release(park=False)
    walker.wait(2.0)
    assert world.pose[2] < 0.1


@pytest.mark.parametrize("preset", ["braccio", "mearm", "eezybotarm"])
def test_an_arm_follows_its_pulses_through_gears_and_linkages(preset):
    robot, buses = load_robot(preset), EmulatedBuses()
    rig = Rig(robot, buses)
    world = World(robot, buses, rig.controller.period_s)
    rig.enabled(PoseMove("ready"))
    for _ in range(150):
        world.advance()
    skeleton = skeleton_of(robot)
    body, xyz = skeleton.point(robot.limbs[0].chain.tip)
    tip = world.data.xpos[body + 1] + world.data.xmat[body + 1].reshape(3, 3) @ xyz
    assert tip == pytest.approx(rig.controller.status().tips[0][:3], abs=0.02)
    assert np.linalg.norm(tip - robot.limbs[0].chain.forward(robot.park[robot.limbs[0].columns])[:3, 3]) > 0.03


LEVELLED = [("spotmicro", "trot", "mpu6050"), ("hexapod", "tripod", "lsm6dsox"), ("spotmicro", "creep", "lsm6ds33")]


@pytest.mark.parametrize(("name", "gait", "chip"), LEVELLED if WHOLE else LEVELLED[:2])
def test_the_body_stays_level_on_a_slope(name, gait, chip):
    slope = trials.on_a_slope(name, gait, chip, 10.0 if WHOLE else 2.0)
    assert slope["standing_deg"] < 2 and slope["walking_deg"] < 4 and not slope["fell"] and slope["metres"] > 0.2


def test_without_a_sensor_it_leans_with_the_slope():
    assert trials.on_a_slope("hexapod", "tripod", None, 0.4)["standing_deg"] > 9.5


def walking_with_a_sensor():
    walker = Walker("spotmicro", IMU.format("mpu6050"), Conditions()).standing()
    walker.walk(1.0, 0.1)
    walker.client.walk(0.1)
    return walker


def test_a_fall_stops_the_gait():
    walker = walking_with_a_sensor()
    walker.world.data.qvel[2:4] = 1.0, 9.0
    assert walker.settle() < 0.5
    assert walker.client.status().alarm_code == Cause.FALLEN
    walker.wait(1.0)
    walker.client.unlock()
    walker.client.walk(0.1)
    walker.tick(2)
    assert walker.client.status().alarm_code == Cause.FALLEN


@pytest.mark.parametrize("mishap", [lambda imu: setattr(imu, "plugged_in", False), lambda imu: imu.reset()])
def test_a_sensor_that_fails_stops_the_gait(mishap):
    walker = walking_with_a_sensor()
    mishap(walker.world.imu)
    assert walker.settle() < 0.5
    assert walker.client.status().alarm_code == Cause.SENSOR_FAULT and "MPU6050" in walker.client.status().alarm


@pytest.mark.parametrize("chip", DRIVERS)
def test_each_driver_reads_what_its_chip_feels(chip, monkeypatch):
    monkeypatch.setattr("adafruit_mpu6050.sleep", lambda _: None)
    monkeypatch.setattr("adafruit_lsm6ds.sleep", lambda _: None)
    buses, settings = EmulatedBuses(), legged("spotmicro", IMU.format(chip)).imu
    with pytest.raises(ElastiqError, match="no answer"):
        Imu(settings, buses)
    sensor = buses.bus(1).sensors[DRIVERS[chip][2]] = emulate_imu(chip)
    sensor.force, sensor.spin = (1.0, -2.0, 9.0), (0.5, -1.5, 0.25)
    assert np.ravel(Imu(settings, buses).read()) == pytest.approx([*sensor.force, *sensor.spin], rel=0.003)


def test_a_jolt_as_a_walk_begins_is_not_taken_for_a_slope():
    walker = Walker("hexapod", IMU.format("mpu6050"), Conditions()).standing()
    walker.wait(1.0)
    walker.world.data.qvel[0] = 0.05  # as when it still rocks from the move before
    walker.tick()
    watch = trials.Watch(walker)
    walker.walk(3.0)
    assert max(watch.tilts_deg) < 1


@pytest.mark.parametrize("recentre", [lambda robot: robot.body([0, 0, -0.01, 0, 0, 0], 0.05), lambda robot: None])
def test_the_odometry_counts_what_moved_the_body_between_two_walks(recentre):
    walker = Walker("hexapod", conditions=Conditions()).standing()
    for _ in range(6):
        walker.walk(1.6, 1.0, 0.0, 3.0)
        walker.client.hold()
        walker.settle()
        walker.client.resume()
        recentre(walker.client)
        walker.settle()
    walker.walk(2.0)
    x, y, heading = walker.client.status().odometry
    assert walker.world.pose[:2] == pytest.approx((x, y), abs=0.02)
    assert np.angle(np.exp(1j * (walker.world.pose[5] - heading))) == pytest.approx(0, abs=0.04)
