"""Ways round, on the desk arm, whose links the test places by hand."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from elastiq import Box, Sphere
from elastiq.kinematics.frames import rotation_about, transform
from elastiq.motion.moves import JointMove, PoseMove, Rapid, Refused
from elastiq.motion.planner import Planner
from elastiq.robot.load import load_robot
from tests.collision.test_scene import plan
from tests.service.rig import Rig, desk_tips, line, write_desk

BALL = '[obstacles.ball]\nshape = "sphere"\ncentre_mm = [160, 0, 100]\nradius_mm = 30\n'
LEFT, RIGHT = Rapid(line(150, 90, 100).targets), Rapid(line(150, -90, 110).targets)


def gaps_to_the_ball_m(joints):
    out = 0.12 * np.sin(joints[:, 1])
    elbows = np.column_stack(
        [out * np.cos(joints[:, 0]), out * np.sin(joints[:, 0]), 0.06 + 0.12 * np.cos(joints[:, 1])]
    )
    return np.linalg.norm(np.linspace(elbows, desk_tips(joints), 200) - [0.16, 0, 0.1], axis=-1).min(axis=0) - 0.045


def test_a_rapid_goes_closely_round_and_always_the_same_way(tmp_path):
    rig = Rig(write_desk(tmp_path, BALL)).enabled(RIGHT)
    start, planner = rig.controller.queue_end(), rig.controller.planner
    first = planner.plan(LEFT, start).path
    rig.run(LEFT)
    assert desk_tips(rig.joints[-1]) == pytest.approx([0.15, 0.09, 0.1], abs=1e-5)
    assert 0.0024 < gaps_to_the_ball_m(rig.joints).min() < 0.02  # a hundredth of its reach
    travel = np.linalg.norm(np.diff(rig.joints, axis=0), axis=1).sum()
    assert travel < 1.6 * math.dist(rig.joints[0], rig.joints[-1])
    rig.run(RIGHT)
    assert np.array_equal(planner.plan(LEFT, start).path, first)


def tools_along(robot, first_deg, last_deg):
    """The tool's poses, closely spaced, on the way between two poses."""
    planner = Planner(replace(robot, poses={"last": dict(enumerate(np.radians(last_deg)))}))
    start = planner.park.copy()
    start[: len(first_deg)] = np.radians(first_deg)
    corners = np.vstack([start, planner.plan(PoseMove("last"), planner.waypoint(start)).path[:, :-1]])
    assert len(corners) > 2
    joints = np.vstack([np.linspace(*ends, 50) for ends in itertools.pairwise(corners)])
    return robot.limbs[0].chain.forward(joints[:, robot.limbs[0].columns])


def ups_along(*move):
    return tools_along(*move)[:, 2, :3]


def with_ball_between(robot, first_deg, last_deg, radius_m):
    middle = robot.limbs[0].chain.forward(np.radians(np.add(first_deg, last_deg) / 2))[:3, 3]
    return replace(robot, obstacles=(Sphere(middle, radius_m),)), first_deg, last_deg


def test_a_route_keeps_a_cup_upright():
    ups = ups_along(*with_ball_between(load_robot("braccio"), [-40, 20, 50, 20, 30], [40, 30, 30, 30, 30], 0.03))
    assert np.abs(ups - ups[0]).max() < 1e-3


def test_a_route_keeps_the_slope_of_a_tool_that_twists():
    ups = ups_along(*with_ball_between(load_robot("braccio"), [-40, 20, 50, 40, -30], [40, 30, 40, 40, 30], 0.03))
    assert np.abs(ups[:, 2] - ups[0, 2]).max() < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_a_route_keeps_a_cup_upright_where_no_sum_of_joints_says_how(tmp_path, seed):
    """A wrist that rolls, pitches and rolls, turned to any heading at each end."""
    axes, rng = ["0, 0, 1", "0, 1, 0", "0, 1, 0", "0, 0, 1", "0, 1, 0", "0, 0, 1"], np.random.default_rng(seed)
    text = (
        'format = 1\n[limbs.arm]\ntip = "j5"\ngoal = "pose"\ntool_xyz_mm = [0, 0, 50]\n[boards.main]\naddress = 0x40\n'
    )
    for j, axis in enumerate(axes):
        text += f"[joints.j{j}]\nxyz_mm = [0, 0, 100]\naxis = [{axis}]\nrange = [-135, 135]\n"
        text += (
            f'parent = "j{j - 1}"\n' * bool(j) + f"[servos.j{j}]\nchannel = {j}\npoints = [[-135, 500], [135, 2500]]\n"
        )
    (path := tmp_path / "six.toml").write_text(text + "[poses.park]\n" + "".join(f"j{j} = 0\n" for j in range(6)))
    robot, first = load_robot(path), np.array([-50, 30, 60, 40, 40, 0]) + rng.uniform(-10, 10, 6)
    goal = rotation_about(np.array([0.0, 0.0, 1.0]), 1.0) @ robot.limbs[0].chain.forward(np.radians(first))[:3, :3]
    last = np.degrees(robot.limbs[0].solver().solve(transform(goal, (0.2, 0.2, 0.25)), np.radians(first)))
    ups = ups_along(*with_ball_between(robot, first, last, 0.04))
    assert np.degrees(np.linalg.norm(ups - ups[0], axis=1)).max() < 2.0


def test_a_route_tips_the_tool_where_none_keeps_its_slope(tmp_path):
    """The upper arm cannot move, so only the forearm can lift the tip over the ball."""
    robot = parked_at(tmp_path, "j0 = -40\nj1 = 40\nj2 = 95", BALL + "[joints.j1]\nrange = [39.9, 40.1]")
    assert np.ptp(ups_along(robot, [-40, 40, 95], [40, 40, 95])[:, 2]) > 0.1


def test_a_route_squeezes_through_where_there_is_no_wide_berth(tmp_path):
    """The slot in the wall is 4 mm wider than the forearm."""
    halves = tuple(Box((0.2, 0.0, 0.18 + side * 0.517), (0.3, 0.002, 1.0)) for side in (-1, 1))
    robot = replace(
        parked_at(tmp_path, "j2 = 90\nj0 = 60", "[joints.j1]\nrange = [-0.1, 0.1]\n[joints.j2]\nrange = [55, 120]"),
        obstacles=halves,
    )
    tips = tools_along(robot, [-60, 0, 60], [60, 0, 65])[:, :3, 3]
    assert tips[np.abs(tips[:, 1]).argmin(), 2] == pytest.approx(0.18, abs=0.005)


def parked_at(folder, pose, extra, limb=""):
    path = write_desk(folder, extra, limb)
    path.write_text(path.read_text().replace("j2 = 90", pose, 1))
    return load_robot(path)


@pytest.mark.parametrize("slopes", ["[-inf, 136]", "[134, inf]"])
def test_a_route_keeps_a_limit_on_a_sum(tmp_path, slopes):
    limit = f"[limits.slope]\njoints = {{ j1 = 1, j2 = 1 }}\nrange = {slopes}\n[poses.left]\nj0 = 40"
    planner = Planner(robot := parked_at(tmp_path, "j0 = -40\nj1 = 40\nj2 = 95", BALL + limit))
    path = planner.plan(PoseMove("left"), planner.waypoint(planner.park)).path
    assert len(path) > 1 and not any(robot.broken_limit(row[:3]) for row in path)


def test_a_named_pose_takes_its_time_over_the_whole_route(tmp_path):
    rig = Rig(write_desk(tmp_path, BALL + "[poses.left]\nj0 = 35\nj1 = 35\nj2 = 90")).enabled(RIGHT)
    assert 4.0 <= rig.run(PoseMove("left", 4.0)) * rig.controller.period_s < 5.5
    assert gaps_to_the_ball_m(rig.joints).min() > 0.0


def test_a_wall_with_no_way_round_is_refused(tmp_path):
    wall = '[obstacles.wall]\nshape = "box"\ncentre_mm = [530, 0, 0]\nsize_mm = [1000, 2, 2000]\n'
    leaning = "[joints.j1]\nrange = [40, 85]\n[poses.left]\nj0 = 60"
    with pytest.raises(Refused, match=r"on the way.*the box 'wall', and no way round was found. Go by"):
        plan(parked_at(tmp_path, "j0 = -60\nj1 = 45\nj2 = 60", wall + leaning), PoseMove("left"))


def test_a_wild_detour_is_refused(tmp_path):
    """To pass the pole, the arm would have to stand up and lie down again."""
    pole = '[obstacles.pole]\nshape = "capsule"\nstart_mm = [30, 0, 0]\nend_mm = [30, 0, 900]\nradius_mm = 1\n'
    robot = parked_at(tmp_path, "j0 = -12\nj1 = 85\nj2 = 10", f"{pole}[poses.left]\nj0 = 12", "link_radius_mm = 2")
    with pytest.raises(Refused, match="wild detour"):
        plan(robot, PoseMove("left"))


def test_a_rapid_takes_other_joints_if_the_nearest_would_touch(tmp_path):
    """With the elbow bent as it is now, that would be under the floor."""
    path = write_desk(tmp_path, "[joints.j1]\nrange = [-170, 170]\n[joints.j2]\nrange = [-170, 170]")
    path.write_text(path.read_text().replace("[[-85, 600], [85,", "[[-170, 600], [170,").replace("[[0,", "[[-170,"))
    robot, bent_down = load_robot(path), JointMove({1: math.radians(100), 2: math.radians(-50)})
    assert plan(robot, bent_down, Rapid(line(200, 0, 150).targets)).point[2] < 0.0
    assert plan(robot, bent_down, Rapid(line(200, 0, 20).targets)).point[2] > 0.0
