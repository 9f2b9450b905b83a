"""The path-following calls that the planner and the control loop use."""

import math

import numpy as np
import pytest

from elastiq import Solver, Unreachable
from tests.ik import robots


def line(solver, start, shift, count):
    poses = np.repeat(solver.chain.poses([start]), count, axis=0)
    poses[:, :3] += np.outer(np.linspace(0.0, 1.0, count), shift)
    return poses


def test_a_path_is_followed_smoothly_and_polished():
    solver, start = Solver(robots.panda()), np.array([0.0, 0.2, 0.1, -2.0, 0.1, 2.0, 0.5])
    poses, out = line(solver, start, (0.05, 0.1, 0.1), 500), np.empty((500, 7))
    assert solver.track(poses, start[None], out) == 500
    assert abs(robots.tip_poses(solver.chain, out)[:, :3, 3] - poses[:, :3]).max() < 2e-9
    assert abs(np.diff(out, 2, axis=0)).max() < 1e-5
    again = out + 0.001
    assert solver.track(poses, again, again) == 500
    np.testing.assert_allclose(again, out, atol=0.005)


def test_tracking_stops_at_the_edge_of_reach_and_says_why():
    solver, start = Solver(robots.hobby_arm(), "position"), np.array([0.0, 0.5, 1.0, 0.5])
    poses, out = line(solver, start, (0.3, 0.0, 0.0), 100), np.full((100, 4), 7.0)
    within = np.linalg.norm(poses[:, :3] - (0.0, 0.0, 0.07), axis=1) <= 0.33
    solved = solver.track(poses, start[None], out)
    assert solved == within.sum()
    assert (out[solved:] == 7.0).all()
    assert "out of reach by" in solver.explain(poses[solved], out[solved - 1])


def test_tracking_neither_wraps_nor_changes_branch_at_a_limit():
    chain = robots.serial([(robots.ZERO, robots.ZERO, robots.Z, -math.pi, math.pi)], robots.X)
    solver, angles = Solver(chain, "position"), np.arange(3.0, 3.3, 0.02)[:, None]
    poses, out = chain.poses(angles), np.empty_like(angles)
    assert solver.track(poses, angles[:1], out) == 8
    assert "range of joint 'j1' would be exceeded by 1.1 degrees" in solver.explain(poses[8], out[7])
    assert solver.explain(chain.forward(angles[8]), out[7]) == solver.explain(poses[8], out[7])
    assert solver.solve(poses[8, :3], out[7])[0] == pytest.approx(3.16 - math.tau, abs=1e-4)


def test_a_straight_arm_buckles_when_pushed_along_its_length():
    solver, upright = Solver(robots.hobby_arm(), "pitch"), np.zeros(4)
    poses, out = line(solver, upright, (0.0, 0.0, -0.05), 200), np.empty((200, 4))
    assert solver.track(poses, upright[None], out) == 200
    assert abs(np.diff(out, axis=0)).max() < 0.2


def test_a_pose_of_nan_is_not_solved_and_wrong_arrays_are_refused():
    solver, start = Solver(robots.ur5()), np.full((1, 6), 0.5)
    for column in range(7):
        pose = solver.chain.poses(start)
        pose[0, column] = math.nan
        assert solver.track(pose, start, start) == 0
    assert (start == 0.5).all()
    pose = solver.chain.poses(start)
    for arguments in (pose.astype("f4"), start, start), (pose, start[:, :5], start), (pose, start, start[:0]):
        with pytest.raises(ValueError, match="float64 rows"):
            solver.track(*arguments)


def test_a_read_only_out_and_poses_of_the_wrong_width_are_refused():
    solver, start = Solver(robots.ur5(), "position"), np.full((1, 6), 0.5)
    pose, frozen = solver.chain.poses(start), np.frombuffer(bytes(48)).reshape(1, 6)
    for arguments in (pose, start, frozen), (pose[:, :5].copy(), start, start):
        with pytest.raises(ValueError, match="float64 rows"):
            solver.track(*arguments)
    assert not frozen.any()


def test_an_elbow_beside_its_singularity_does_not_overshoot_to_the_other_side():
    solver, out = Solver(robots.ur5()), np.empty((1, 6))
    start, wanted = [[3.523, -4.586, 0.099, 3.614, 3.253, 2.827]], [[3.608, -4.659, 0.194, 3.606, 3.28, 2.878]]
    assert solver.track(solver.chain.poses(wanted), np.array(start), out) == 1
    np.testing.assert_allclose(out, wanted, atol=1e-6)


def planar_arm():
    """Its last joint only rolls the tip, so it is spare."""
    return robots.serial([(robots.X, robots.ZERO, axis, -3, 3) for axis in (robots.Z, robots.Z, robots.X)], robots.X)


def ur5_branch(q):
    return np.sign(np.sin(q[:, [2, 4]]))


@pytest.mark.parametrize(
    ("chain", "goal", "rank", "branch"),
    [
        (robots.ur5(), "pose", 6, ur5_branch),
        (robots.hobby_arm(), "pitch", 4, lambda q: np.sign(q[:, [2]])),
        (planar_arm(), "position", 2, lambda q: np.sign(q[:, [1]])),
    ],
)
def test_no_close_start_changes_branch(chain, goal, rank, branch):
    solver, random = Solver(chain, goal), np.random.default_rng(0)
    starts = 0.8 * robots.random_joints(chain, 20_000)
    starts[:, 1:] *= np.where(random.random(starts[:, 1:].shape) < 0.3, 0.05, 1.0)  # often straight, and often twice
    q = starts + random.uniform(-0.1, 0.1, starts.shape)
    poses, out, row = chain.poses(q), np.full_like(q, np.nan), 0
    while row < len(q):
        row += solver.track(poses[row:], starts[row:], out[row:]) + 1
    solved, rows = ~np.isnan(out[:, 0]), 3 if goal == "position" else 6
    strengths = np.linalg.svd(chain.jacobian([starts, np.nan_to_num(out)])[:, :, :rows], compute_uv=False)
    clear = (strengths[..., rank - 1] > 1e-5).all(axis=0)  # an end that is singular is on both branches
    assert (branch(out) == branch(starts))[solved & clear].all()
    assert solved[(branch(q) == branch(starts)).all(axis=1)].mean() > 0.9


def test_short_enough_steps_go_straight_through_a_singularity():
    solver, q = Solver(robots.ur5()), np.tile([0.3, -1.0, 1.2, 0.1, 0.0, 0.0], (40, 1))
    q[:, 4] = np.linspace(-1e-3, 1e-3, 40)
    out = np.empty_like(q)
    assert solver.track(solver.chain.poses(q), q[:1], out) == 40
    np.testing.assert_allclose(out, q, atol=1e-3)


def test_explain_gives_the_true_cause():
    solver, start = Solver(robots.ur5()), np.array([0.3, -1.0, 1.2, 0.1, 0.5, 0.0])
    assert "Nothing is in the way" in solver.explain(solver.chain.forward(start), start)
    start[4] = 0.02
    assert "another branch" in solver.explain(solver.chain.forward(start * [1, 1, 1, 1, -1, 1]), start)


def test_a_relaxation_that_fails_is_named_rather_than_a_singularity():
    chain = robots.human_leg()
    target = chain.forward([-0.5, 0.1, 0.2, 0.8, 0])
    target[:3, :3] = chain.forward([-0.5, 0.1, 0.5, 0.8, 0])[:3, :3]  # five joints can only come near this
    Solver(chain, method="elastic", angle_tolerance=0.5).solve(target)
    with pytest.raises(Unreachable, match="the gradient relaxation came to rest"):
        Solver(chain, method="elastic", relaxation="gradient", angle_tolerance=0.5).solve(target)


def test_solve_from_a_close_start_keeps_a_nearly_straight_elbow_s_side():
    chain, random = robots.ur5(), np.random.default_rng(0)
    starts = random.uniform(-3.0, 3.0, (20_000, 6)) * [1, 1, 0.1, 1, 1, 1]
    q = starts + random.uniform(-0.1, 0.1, starts.shape)
    determinants = np.linalg.det(chain.jacobian(starts)) * np.linalg.det(chain.jacobian(q))
    clear = (np.minimum(abs(starts[:, 2]), abs(q[:, 2])) > 0.03) & (abs(np.sin(starts[:, 4])) > 0.3)
    same = clear & (starts[:, 2] * q[:, 2] > 0.0) & (determinants > 0.0)
    found = Solver(chain).solve_many(chain.forward(q[same]), starts[same]).q
    assert same.sum() > 10_000 and (found[:, 2] * starts[same, 2] > 0.0).all()
