"""Programmed moves, from the controller's door to the chip's registers."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from elastiq.control.virtual import VirtualController
from elastiq.errors import InputError
from elastiq.motion.moves import Arc, JointMove, Line, PoseMove, Rapid, Refusal, Refused, Target
from tests.motion.judge import assert_within_limits, distances_to_polyline
from tests.service.rig import DESK_STEP_M, Rig, desk_joints, desk_tips, line

POST = '[obstacles.post]\nshape = "sphere"\ncentre_mm = [160, 0, 100]\nradius_mm = 10'


def within_limits(rig):
    assert rig.controller.alarm is None
    assert_within_limits(rig.robot, rig.joints[[0, *range(len(rig.joints)), -1]], rig.controller.period_s)


def refusal(rig, move):
    """Submit a move that must be refused, and see that nothing moves."""
    with pytest.raises(Refused) as raised:
        rig.controller.submit(move)
    rig.tick(10)
    assert (rig.joints[-11:] == rig.joints[-1]).all()
    return raised.value


def test_a_line_stays_on_its_line_to_within_a_pwm_step(desk):
    rig = desk().enabled(line(160, -75, 100))
    ticks = rig.run(line(160, 75, 100))
    ends = np.array([[0.16, -0.075, 0.1], [0.16, 0.075, 0.1]])
    assert distances_to_polyline(desk_tips(desk_joints(rig.pulses_us)), ends).max() < DESK_STEP_M
    assert distances_to_polyline(desk_tips(rig.joints), ends).max() < 0.05e-3
    assert desk_tips(rig.joints[-1]) == pytest.approx(ends[1], abs=1e-8)
    assert 3.0 < ticks * rig.controller.period_s < 3.25
    within_limits(rig)


@pytest.mark.parametrize("angle_rad", [2 * math.pi, -math.pi / 2])
def test_an_arc_keeps_its_radius_and_rises_evenly(desk, angle_rad):
    rig = desk().enabled(line(190, 0, 100))
    end = (0.16 + 0.03 * math.cos(angle_rad), 0.03 * math.sin(angle_rad), 0.12)
    rig.run(Arc(Target(0, end), (0.16, 0.0, 0.1), 2, angle_rad, 0.05))
    x, y, z = desk_tips(rig.joints).T
    assert np.hypot(x - 0.16, y) == pytest.approx(0.03, abs=0.1e-3)
    assert z == pytest.approx(0.1 + 0.02 * np.unwrap(np.arctan2(y, x - 0.16)) / angle_rad, abs=0.1e-3)
    assert [x[-1], y[-1], z[-1]] == pytest.approx(end, abs=1e-8)
    within_limits(rig)


@pytest.mark.parametrize(("radius_mm", "feed"), [(30, 3000), (20, 1200), (45, 4800)])
def test_a_circle_of_360_lines_runs_at_nearly_full_feed(desk, radius_mm, feed):
    turns = np.radians(np.arange(361))
    corners = np.column_stack([160 + radius_mm * np.cos(turns), radius_mm * np.sin(turns), [100] * 361]).round(3)
    rig = desk().enabled(line(*corners[0]))
    ticks = rig.run(*(line(*corner, feed) for corner in corners[1:]))
    assert ticks * rig.controller.period_s <= 1.1 * 2 * math.pi * radius_mm / (feed / 60)
    within_limits(rig)


def test_corners_are_rounded_within_the_tolerance(desk):
    corners = np.array([[130, -40, 100], [190, -40, 100], [190, 40, 100], [170, 60, 100], [130, -40, 100]])
    rig = desk().enabled(line(*corners[0]))
    rig.run(*(line(*corner, 20_000) for corner in corners[1:]))
    assert distances_to_polyline(1000 * desk_tips(rig.joints), corners).max() <= rig.robot.motion.corner_tolerance_mm
    within_limits(rig)


def test_the_tip_slows_down_near_a_singularity(desk):
    rig = desk().enabled(line(4, -40, 250))
    rig.run(line(4, 40, 250, 6000))  # 4 mm from the base's axis, where the base must turn fastest
    tips = desk_tips(rig.joints)
    speeds_mm_s = 1000 * np.linalg.norm(np.diff(tips, axis=0), axis=1) / rig.controller.period_s
    assert speeds_mm_s[np.abs(tips[1:, 1]).argmin()] < 10 and speeds_mm_s.max() > 50
    assert distances_to_polyline(tips, tips[[0, -1]]).max() < 0.2e-3
    within_limits(rig)


def test_a_line_may_end_at_full_stretch(desk):
    rig = desk().enabled(line(150, 0, 160))
    rig.run(line(200, 0, 210))
    assert desk_tips(rig.joints[-1]) == pytest.approx([0.2, 0, 0.21], abs=1e-5)
    within_limits(rig)


def test_a_line_that_needs_another_branch_is_refused_though_g0_gets_there(desk):
    rig = desk().enabled(line(10, -40, 290))
    behind = line(-20, 40, 290)
    assert "cannot follow the path" in str(refusal(rig, behind))
    rig.run(Rapid(behind.targets))
    assert desk_tips(rig.joints[-1]) == pytest.approx([-0.02, 0.04, 0.29], abs=1e-5)


@pytest.mark.parametrize(
    "move",
    [
        line(400, 0, 100),
        line(1e30, 0, 0),
        line(math.nan, 0, 0),
        line(160, 0, 100, feed_mm_min=0),
        line(160, 0, 100, feed_mm_min=1e-6),
        line(160, 0, 100, rpy=(0.0, 1.0, 0.0)),
        Rapid((Target(0, (0.4, 0.0, 0.1)),)),
        JointMove({0: math.radians(85.5)}),  # inside the joint's range, beyond the servo's calibration
        JointMove({0: math.nan}),
        JointMove({0: 0.1}, -1.0),
        PoseMove("nowhere"),
    ],
)
def test_a_bad_move_is_refused_and_does_not_spoil_the_next(desk, move):
    rig = desk().enabled()
    assert refusal(rig, move).kind in (Refusal.TARGET, Refusal.UNSUPPORTED)
    rig.run(line(160, 20, 100))
    assert desk_tips(rig.joints[-1]) == pytest.approx([0.16, 0.02, 0.1], abs=1e-8)


def test_a_line_whose_ends_are_reachable_but_not_its_middle_is_refused(desk):
    rig = desk().enabled(Rapid((Target(0, (0.02, -0.15, 0.045)),)))
    assert "beyond X20.0" in str(refusal(rig, line(20, 150, 45)))


@pytest.mark.parametrize("kind", ["line", "joints"])
def test_a_move_that_must_go_straight_is_refused_by_an_obstacle(desk, kind):
    rig = desk(POST).enabled(line(130, -70, 180), line(150, -70, 100))
    move = {
        "line": line(150, 70, 100),
        "joints": JointMove({0: -rig.joints[-1, 0]}),
    }[kind]
    assert "post" in str(refusal(rig, move))


def test_a_park_pose_inside_an_obstacle_is_refused_at_start(desk):
    with pytest.raises(InputError, match=r"poses\.park.*post"):
        desk(POST.replace("160, 0, 100", "100, 0, 180"))


def test_parking_goes_round_an_obstacle(desk):
    wall = POST.replace("160, 0, 100", "105, 60, 180")
    rig = desk(wall + "\n[poses.high]\nj1 = 0\nj2 = 10")
    rig.enabled(PoseMove("high"), JointMove({0: 1.2}), JointMove({2: math.pi / 2}))
    rig.controller.park_and_release()
    rig.settle()
    assert rig.is_off and np.linalg.norm(desk_tips(rig.joints) - [0.105, 0.06, 0.18], axis=1).min() > 0.025
    assert rig.joints[-1] == pytest.approx(rig.robot.park)


def test_hold_brakes_along_the_path_and_resume_finishes_it(desk):
    rig = desk().enabled(line(160, -75, 100))
    rig.controller.submit(line(160, 75, 100, 9000))
    rig.tick(25)
    rig.controller.hold()
    rig.tick()
    assert rig.controller.status().braking
    steps = np.linalg.norm(np.diff(desk_tips(rig.joints[-3:]), axis=0), axis=1)
    assert steps[1] < 0.995 * steps[0]
    rig.tick(50)
    assert rig.controller.status().held and not rig.controller.status().braking and desk_tips(rig.joints[-1])[1] < 0.05
    rig.controller.resume()
    rig.settle()
    assert desk_tips(rig.joints)[:, [0, 2]] == pytest.approx(np.tile([0.16, 0.1], (len(rig.joints), 1)), abs=0.1e-3)
    assert desk_tips(rig.joints[-1])[1] == pytest.approx(0.075)
    within_limits(rig)


@pytest.mark.parametrize("percent", [50, 100, 200])
def test_the_override_scales_the_feed(desk, percent):
    rig = desk().enabled(line(160, -75, 100))
    rig.controller.submit(line(160, 75, 100, 1800))
    rig.controller.set_override(percent)
    rig.tick(50)
    assert rig.controller.status().speed_m_s == pytest.approx(0.03 * percent / 100, rel=0.02)


def test_a_cancelled_jog_stops_without_an_alarm_and_the_next_move_starts_there(desk):
    rig = desk().enabled(line(160, -75, 100))
    rig.controller.submit(line(160, 75, 100), jog=True)
    rig.tick(30)
    assert refusal_kind(rig, line(160, 0, 120)) is Refusal.BUSY
    rig.controller.cancel_jog()
    rig.settle()
    assert rig.controller.planned(0)[:3] == pytest.approx(desk_tips(rig.joints[-1]))
    assert rig.controller.planned(0)[1] < -0.03
    rig.run(line(160, 0, 120))
    within_limits(rig)


def refusal_kind(rig, move):
    with pytest.raises(Refused) as raised:
        rig.controller.submit(move)
    return raised.value.kind


def test_a_joint_move_takes_the_time_asked_for(desk):
    rig = desk().enabled()
    assert rig.run(JointMove({0: 0.5}, 2.0)) * rig.controller.period_s == pytest.approx(2.1, abs=0.1)


def test_a_full_queue_makes_the_host_wait(desk):
    rig = desk().enabled(line(160, 0, 100))
    while rig.controller.accepts_moves:
        rig.controller.submit(line(160, 70 if rig.controller.planned(0)[1] <= 0 else -70, 100, 60_000))
    assert refusal_kind(rig, line(160, 0, 100)) is Refusal.BUSY
    rig.run()
    rig.run(*(line(160, side, 100, 60_000) for side in [70, -70] * 40))  # past the end of the ring
    within_limits(rig)


def test_the_gripper_waits_its_turn_between_moves():
    rig = Rig("braccio").enabled(PoseMove("ready"))
    x, y, z = 1000 * np.array(rig.controller.planned(0)[:3])
    rig.run(line(x, y + 30, z), JointMove({5: math.radians(70)}), line(x, y, z))
    closing = (np.diff(rig.joints[:, 5]) > 0).nonzero()[0]
    tips = rig.robot.limbs[0].chain.forward(rig.joints[closing, :5])[:, :3, 3]
    assert 1000 * tips == pytest.approx(np.tile([x, y + 30, z], (len(tips), 1)), abs=0.5)
    within_limits(rig)


def test_pitch_changes_evenly_along_a_line():
    rig = Rig("braccio").enabled(PoseMove("ready"))
    x, y, z = rig.controller.planned(0)[:3]
    rig.run(Line((Target(0, (x - 0.04, y + 0.05, z), (None, math.radians(30), None)),), 0.05))
    poses = rig.robot.limbs[0].chain.forward(rig.joints[:, :5])
    assert np.degrees(np.arccos(poses[:, 2, 2])) == pytest.approx(135 + 15 * poses[:, 1, 3] / 0.05, abs=0.05)
    within_limits(rig)


def test_g0_does_not_turn_a_roll_that_the_goal_leaves_free():
    rig = Rig("braccio").enabled(JointMove({4: 0.3}))
    chain = rig.robot.limbs[0].chain
    for pose in chain.forward(np.random.default_rng(0).uniform(chain.lower, chain.upper, (20, 5))):
        if pose[2, 3] < 0.0:
            continue
        slope = math.copysign(math.acos(-pose[2, 2]), pose[:2, 2] @ pose[:2, 3])
        rig.run(Rapid((Target(0, tuple(pose[:3, 3]), (None, slope, None)),)))
    assert rig.joints[:, 4] == pytest.approx(0.3, abs=1e-4)


def test_a_full_orientation_turns_about_one_axis_along_a_line(tmp_path):
    joints = [("0, 0, 1", 0, 0), ("0, 1, 0", 80, 20), ("0, 1, 0", 130, 70)]
    joints += [("0, 0, 1", 60, 0), ("0, 1, 0", 60, 45), ("0, 0, 1", 40, 0)]
    text = 'format = 1\nname = "six"\n[limbs.arm]\ntip = "j5"\ngoal = "pose"\n[boards.main]\n'
    for index, (axis, length_mm, _) in enumerate(joints):
        text += f"[joints.j{index}]\naxis = [{axis}]\nxyz_mm = [0, 0, {length_mm}]\n"
        text += f'parent = "j{index - 1}"\n' if index else ""
        text += f"[servos.j{index}]\nchannel = {index}\njoints = {{ j{index} = 1 }}\n"
        text += "points = [[-130, 500], [130, 2500]]\nmax_speed_dps = 120\nmax_accel_dps2 = 600\n"
    text += "[poses.park]\n" + "".join(f"j{index} = {joint[2]}\n" for index, joint in enumerate(joints))
    (tmp_path / "six.toml").write_text(text)
    rig = Rig(tmp_path / "six.toml").enabled()
    x, y, z, *rpy = rig.controller.planned(0)
    turn = np.array([0.2, -0.15, 0.25])
    end = Rotation.from_rotvec(turn) * Rotation.from_euler("xyz", rpy)
    rig.run(Line((Target(0, (x, y + 0.05, z), tuple(end.as_euler("xyz"))),), 0.05))
    poses = rig.robot.limbs[0].chain.forward(rig.joints)
    turned = (Rotation.from_matrix(poses[:, :3, :3]) * Rotation.from_euler("xyz", rpy).inv()).as_rotvec()
    assert turned == pytest.approx(np.outer(poses[:, 1, 3] / 0.05, turn), abs=1e-3)
    within_limits(rig)


def test_a_linkage_s_forearm_servo_stays_still_while_its_forearm_does():
    rig = Rig("mearm").enabled(PoseMove("ready"))
    shoulder, elbow = rig.controller.planned_joints()[1:3]
    rig.run(JointMove({1: shoulder + 0.2, 2: elbow - 0.2}))
    assert np.ptp(rig.pulses_us[:, 1]) > 50 and np.ptp(rig.pulses_us[:, 2]) == 0


def test_backlash_is_taken_up_in_the_direction_of_travel(desk):
    rig = desk(servo="backlash_deg = 3").enabled()
    for aside, sign in (-0.3, 1), (0.3, -1):
        rig.run(JointMove({2: math.pi / 2 + aside}), JointMove({2: math.pi / 2}))
        assert np.degrees(desk_joints(rig.pulses_us[-1])[2]) == pytest.approx(90 + 1.5 * sign, abs=0.24)
    assert rig.controller.alarm is None


def test_an_offline_copy_takes_as_long_and_drives_nothing(desk):
    rig = desk().enabled(line(160, -75, 100))
    offline, ticks = VirtualController.after(rig.controller), 0
    offline.submit(line(160, 75, 100))
    while not offline.loop.at_rest:
        ticks += len(offline.fast_forward())
    rig.tick(3)
    assert np.ptp(rig.joints, axis=0).max() == 0
    assert rig.run(line(160, 75, 100)) == ticks
