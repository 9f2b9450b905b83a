"""The gait's geometry, its commands and its endings, judged from the joints by forward kinematics. No physics."""

import math

import numpy as np
import pytest

from elastiq.client.errors import CommandRefused, RobotBusy, RobotLocked, TargetRefused
from elastiq.control.virtual import warm_up
from elastiq.errors import InputError
from elastiq.kinematics.frames import best_fit, rpy_from_rotation
from elastiq.motion.planner import Planner
from elastiq.realtime.states import Cause, State
from tests.service.wire import Bench
from tests.walking.rig import Walker
from tests.walking.robots import legged

GAITS = [("spotmicro", "trot"), ("spotmicro", "creep"), *(("hexapod", gait) for gait in ("tripod", "ripple", "wave"))]
DOWN_M = 5e-5


def heights(walker):
    feet = walker.feet[:, :, 2]
    return feet - feet.min(axis=1, keepdims=True)


def track(walker):
    """The body's way over the ground if no foot that is down slides, and the most that any does in a tick."""
    feet, down, pose, slide_m = walker.feet, heights(walker) < DOWN_M, np.eye(4), 0.0
    for before, after, both in zip(feet[:-1], feet[1:], down[:-1] & down[1:], strict=True):
        above = [0, 0, 0.1]  # so that two feet fix a turn about the vertical alone
        points, onto = (np.vstack([each[both], each[both] + above]) for each in (after, before))
        step = best_fit(points, onto)
        slide_m = max(slide_m, np.abs(points @ step[:3, :3].T + step[:3, 3] - onto).max())
        pose = pose @ step
    return (pose[0, 3], pose[1, 3], rpy_from_rotation(pose)[2]), slide_m


def assert_within_limits(walker):
    robot, degrees = walker.robot, walker.joints @ walker.robot.coupling.T
    assert not any(map(robot.broken_limit, walker.joints))
    for order, limit in (1, "max_speed_dps"), (2, "max_accel_dps2"):
        most = np.abs(np.diff(degrees, order, axis=0)).max(axis=0) / walker.period_s**order
        assert (most <= [1.000001 * getattr(servo, limit) for servo in robot.servos]).all()


@pytest.mark.parametrize(("name", "gait"), GAITS)
def test_the_feet_carry_the_body_where_the_odometry_says(name, gait):
    walker = Walker(name).standing()
    forward, left, turn = walker.client.gait(gait).top_velocity
    wish = 0.4 * forward, -0.2 * left, 0.2 * turn
    walker.walk(8.0, *wish)
    assert walker.client.status().velocity == pytest.approx(wish, abs=2e-5)
    walker.walk(4.0, -forward, left, -turn)
    walker.settle()
    way, slide_m = track(walker)
    assert way == pytest.approx(walker.client.status().odometry, abs=0.002) and math.hypot(*way[:2]) > 0.02
    assert slide_m < 1e-4 and heights(walker)[-1].max() < DOWN_M
    assert_within_limits(walker)


@pytest.mark.parametrize(
    ("name", "gait", "fewest_down"), [(*pair, n) for pair, n in zip(GAITS, (2, 3, 3, 4, 5), strict=True)]
)
def test_each_gait_lifts_its_own_number_of_feet(name, gait, fewest_down):
    walker = Walker(name).standing()
    walker.client.gait(gait)
    walker.walk(4.0, 0.02)
    assert (heights(walker) < DOWN_M).sum(axis=1).min() == fewest_down
    assert (heights(walker).max(axis=0) > 0.012).all()


def test_the_override_does_not_slow_a_walk_even_after_a_stream():
    walks = []
    for percent in 100, 10:
        walker = Walker("hexapod").standing()
        walker.client.stream_joints({"front_left_coxa": 0.0})
        walker.settle()
        walker.client.set_override(percent)
        walker.forget()
        walker.walk(1.0, 0.05)
        walks.append(walker.joints)
    assert np.ptp(walks[0], axis=0).max() > 0.1 and walks[1] == pytest.approx(walks[0])


def test_too_much_is_scaled_as_a_whole_and_reported():
    walker = Walker("spotmicro").standing()
    top = walker.client.gait().top_velocity
    walker.walk(2.0, 1.0)
    assert top[0] <= walker.client.status().velocity[0] < 1.2 * top[0]
    walker.walk(2.0, 0.6, 0.3, 3.0)
    status = walker.client.status()
    assert status.velocity == pytest.approx(status.steady_velocity)
    assert np.divide(status.velocity, (0.6, 0.3, 3.0)) == pytest.approx(status.velocity[0] / 0.6, rel=1e-3)


def test_it_rises_from_park_changes_gait_and_steps_back_into_the_standing_pose():
    walker = Walker("hexapod")
    for gait in "tripod", "wave", "ripple":
        assert walker.client.gait(gait).name == gait
        walker.walk(3.0, 0.2, 0.0, 0.3)
        assert walker.client.status().velocity[0] > 0.01
    walker.walk(3.0)
    assert walker.joints[-1] == pytest.approx(walker.robot.pose("stand"), abs=0.01)
    assert track(walker)[1] < 1e-4
    assert_within_limits(walker)


@pytest.mark.parametrize(("name", "gaits"), [("horse", ("trot", "creep")), ("starfish", ("wave",))])
def test_other_builds_walk_and_come_back_to_their_standing_pose(name, gaits):
    walker = Walker(name).standing()
    assert walker.client.gait().gaits == gaits
    walker.walk(20.0, 1.0, 0.3, 2.0)
    walker.walk(8.0)
    assert walker.client.status().alarm is None and walker.client.status().odometry[2] > 0.5
    assert walker.joints[-1] == pytest.approx(walker.robot.pose("stand"), abs=0.02)


def test_it_sets_off_from_a_tilted_pose_with_a_foot_in_the_air():
    walker = Walker("spotmicro")
    walker.client.pose("sit")
    walker.client.move_joints({"front_left_knee": -2.2})
    walker.walk(3.0, 0.1)
    walker.settle()
    assert walker.client.status().alarm is None
    assert walker.joints[-1] == pytest.approx(walker.robot.pose("stand"), abs=0.01)


def test_a_leg_that_has_been_let_go_refuses_a_walk():
    robot = Walker("spotmicro").client
    robot.let_go("rear_left_knee")
    with pytest.raises(CommandRefused, match="let go"):
        robot.walk(0.1)


def silence(walker):
    return 2.0


def hold(walker):
    walker.client.hold()
    return 0.6


def stop(walker):
    walker.client.stop()
    return 0.6


def planners_death(walker):
    walker.controller.poll = lambda: None
    walker.wait(0.6)
    assert walker.machine.state in (State.STOPPING, State.IDLE)
    del walker.controller.poll
    return 0.6


def stall(walker):
    walker.controller._ticked_s += 1.5
    return 0.8


@pytest.mark.parametrize("ending", [silence, hold, stop, planners_death, stall])
@pytest.mark.parametrize(("name", "gait"), GAITS[:3])
def test_every_ending_leaves_every_foot_down(name, gait, ending):
    walker = Walker(name).standing()
    walker.client.gait(gait)
    for ticks in 0, 5, 9:
        walker.walk(1.6, 1.0, 0.0, 1.0)
        walker.tick(ticks)
        walker.forget()
        most_s = ending(walker)
        assert walker.settle() < most_s
        assert heights(walker)[-1].max() < DOWN_M and walker.client.status().velocity == (0, 0, 0)
        assert (walker.client.status().alarm is None) == (ending in (silence, hold))
        if ending is not stall:
            assert_within_limits(walker)
        walker.client.resume()
        walker.client.unlock()


def test_a_hold_refuses_a_walk_until_it_is_resumed():
    walker = Walker("spotmicro").standing()
    walker.walk(1.0, 0.1)
    walker.client.hold()
    with pytest.raises(RobotBusy, match=r"on hold|Stopping"):
        walker.client.walk(0.1)
    walker.client.resume()
    walker.walk(1.4, 0.1)
    assert walker.client.status().velocity[0] == pytest.approx(0.1)


def test_a_walk_waits_for_the_moves_before_it_and_moves_wait_for_its_end():
    walker = Walker("spotmicro")
    walker.client.pose("stand", duration=1.0)
    walker.walk(1.0, 0.1)
    walker.client.release()
    assert walker.client.status().odometry[0] > 0.05 and not walker.client.status().enabled
    with pytest.raises(RobotLocked, match="off"):
        walker.client.walk(0.1)


def test_height_and_tilt_go_on_top_and_outlast_the_walk():
    walker = Walker("spotmicro").standing()
    stand, pose = walker.feet[-1], (0, 0, -0.02, 0.1, -0.05, 0.08)
    walker.walk(1.0, 0.1)
    walker.client.body(pose, 0.03)
    walker.walk(2.0, 0.1)
    assert walker.client.status().velocity[0] == pytest.approx(0.1)
    walker.settle()
    found = best_fit(walker.feet[-1], stand)
    assert (*found[:3, 3], *rpy_from_rotation(found)) == pytest.approx(pose, abs=1e-3)
    walker.walk(1.0, 0.1)
    assert walker.client.status().body == pytest.approx(pose, abs=1e-4)
    walker.walk(2.0, 0.1, body=(0, 0, 0.01))
    assert walker.client.status().body[2] == pytest.approx(0.01)
    assert_within_limits(walker)


def test_body_moves_alone_keep_no_walk_going():
    walker = Walker("spotmicro").standing()
    walker.walk(1.0, 0.1)
    for step in range(15):
        walker.client.body((0, 0, -0.001 * step), 0.03)
        walker.wait(0.2)
    walker.settle()
    assert walker.client.status().odometry[0] < 0.14 and walker.client.status().body[2] == pytest.approx(
        -0.014, abs=1e-4
    )


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ((0, 0, 0.09), "out of its leg's reach"),
        ((0, 0, -0.085), "cannot step"),
        ((0.05, 0, 0), "would tip"),
        ((0, 0, 0, 2 * math.pi, 0, 0), "over 90"),
    ],
)
def test_a_pose_that_it_cannot_walk_in_is_refused_and_latches_nothing(body, why):
    walker = Walker("spotmicro").standing()
    with pytest.raises(TargetRefused, match=why):
        walker.client.walk(0.1, body=body)
    assert walker.client.status().at_rest and walker.client.status().alarm is None


def test_an_obstacle_that_rides_with_the_body_shortens_the_stride():
    bumper = '\n[obstacles.bumper]\nshape = "sphere"\ncentre_mm = [138, 94, -150]\nradius_mm = 10'
    walker = Walker("spotmicro", bumper).standing()
    walker.walk(3.0, 1.0)
    assert 0.03 < walker.client.status().velocity[0] < 0.8 * Walker("spotmicro").client.gait().top_velocity[0]
    assert np.linalg.norm(walker.feet - (0.138, 0.094, -0.15), axis=2).min() > 0.025


def test_a_leg_that_the_loops_own_check_holds_back_ends_the_walk_with_an_alarm():
    walker = Walker("spotmicro").standing()
    walker.walk(1.0, 0.1)
    while heights(walker)[-1].max() < 0.01:
        walker.tick()
    walker.client.walk(0.1)
    limits = walker.machine._stream.chase.limits
    kept, limits[:, -1] = limits[:, -1].copy(), -1e6
    walker.tick(4)
    limits[:, -1] = kept
    walker.settle()
    assert walker.client.status().alarm_code == Cause.WALK_BLOCKED and heights(walker)[-1].max() < DOWN_M
    assert_within_limits(walker)


def test_the_robot_file_overrides_the_gait():
    extra = '\n[walking]\ngait = "ripple"\n[gaits.ripple]\nlift_mm = 12\nstride_mm = 30\nswing_s = 0.5\ndown_s = 0.1'
    walker = Walker("hexapod", extra).standing()
    assert walker.client.gait().name == "ripple"
    walker.walk(4.0, 1.0)
    assert walker.client.status().velocity[0] == pytest.approx(0.030 / (3 * 0.6 - 0.5), rel=0.01)
    assert heights(walker).max() == pytest.approx(0.012, rel=0.03)


def test_servos_too_slow_to_trot_creep():
    robot = Walker("slow_dog").client
    assert robot.gait().name == "creep"
    with pytest.raises(CommandRefused, match=r"cannot step in the gait 'trot'.*max_speed_dps"):
        robot.gait("trot")


@pytest.mark.parametrize(
    ("name", "gait", "setting", "cause", "other"),
    [
        ("spotmicro", "trot", "lift_mm = 300", "reach|max_speed_dps", "creep"),
        ("spotmicro", "trot", "swing_s = 0.08", "max_speed_dps", "creep"),
        ("hexapod", "tripod", "lift_mm = 300", "reach|max_speed_dps", "wave"),
    ],
)
def test_a_tuned_gait_that_cannot_be_met_is_not_passed_over(name, gait, setting, cause, other):
    robot = Walker(name, f"\n[gaits.{gait}]\n{setting}").client
    for ask in robot.gait, lambda: robot.walk(0.05):
        with pytest.raises(CommandRefused, match=rf"({cause}).*remove {setting.split()[0]} in \[gaits.{gait}\]"):
            ask()
    assert robot.status().at_rest and robot.status().alarm is None
    assert robot.gait(other).name == other


@pytest.mark.parametrize("extra", ["[gaits.tripod]\nlift_mm = 10", '[walking]\ngait = "tripod"'])
def test_a_gait_for_another_number_of_legs_is_refused_at_the_start(extra):
    robot = legged("spotmicro", f"\n{extra}")
    with pytest.raises(InputError, match="4 legs have no gait 'tripod'; choose from trot, creep"):
        warm_up(robot, Planner(robot))


@pytest.mark.parametrize("line", ["$WALK=U1,5", "$WALK=Q1", "$WALK=U1U2", "$WALK=UNAN", "$WALK=Z1F0", "$GAIT=gallop"])
def test_a_bad_line_moves_nothing_and_latches_nothing(line):
    robot = Walker("spotmicro").client
    with pytest.raises(CommandRefused):
        robot.send(line)
    assert robot.status().at_rest and robot.status().alarm is None


def test_an_arm_cannot_walk():
    host = Bench().connect()
    for line in "$WALK=U10", "$GAIT", "$GAIT=trot":
        assert "four or more planted limbs" in "".join(host.ask(line))


@pytest.mark.parametrize(
    "extra", ["[gaits.gallop]\nlift_mm = 1", "[gaits.trot]\nswing_s = 0", "[imu]\nchip = 'bno055'"]
)
def test_a_bad_table_is_refused(extra):
    with pytest.raises(InputError, match=r"gaits|imu"):
        legged("spotmicro", f"\n{extra}")
