"""`solve_path`."""

import math

import numpy as np
import pytest

from elastiq import Solver, Sphere, Unreachable
from tests.ik import robots
from tests.ik.robots import are_answers, sinusoids, tip_poses
from tests.ik.test_obstacles import RADIUS, clearance
from tests.ik.test_step import HOME, PANDA, UR5_START, pushed
from tests.support import sized


def followed(solver, targets, start):
    q = solver.solve_path(targets, start)
    assert are_answers(solver.chain, q[::7], targets[::7], solver.goal).all()
    assert abs(np.diff(q, axis=0)).max() <= 0.05
    return q


def ellipse(angles):
    targets = np.repeat(tip_poses(PANDA, [HOME]), len(angles), axis=0)
    targets[:, :3, 3] += np.column_stack([0.1 * np.sin(angles), 0.25 - 0.25 * np.cos(angles), 0.1 * np.sin(angles)])
    return targets


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    ("chain", "goal"),
    [(PANDA, "pose"), (robots.ur5(), "pose"), (robots.skewed(7), "pose"), (robots.hobby_arm(), "position")],
)
def test_paths_from_joint_sinusoids_are_followed_whole(chain, goal, closed):
    solver, tracked = Solver(chain, goal), 0
    for seed in range(6):
        q = sinusoids(chain, 5000, seed, closed)
        found = followed(solver, tip_poses(chain, q), q[0])
        assert np.array_equal(found[0], q[0])
        assert np.array_equal(found[-1], q[0]) == closed
        tracked += solver.track(chain.poses(q), q[:1], found) == len(q)
    assert chain is not PANDA or tracked < 4  # or these paths would not need the search


@pytest.mark.parametrize("whole", [True, False])
def test_every_lap_of_a_closed_path_is_the_same_and_smooth(whole):
    q = followed(Solver(PANDA), ellipse(np.arange(4000 + whole) * math.tau / 400), HOME)
    assert np.array_equal(q[400:], q[:-400])
    assert abs(np.diff(q[:401], 2, axis=0)).max() < 1e-3


def test_a_path_that_ends_at_the_starts_pose_ends_on_the_start():
    assert np.array_equal(followed(Solver(PANDA), ellipse(np.arange(1, 401) * math.tau / 400), HOME)[-1], HOME)


def test_a_joint_that_goes_right_round_ends_a_turn_on():
    q = UR5_START + np.outer(np.linspace(0.0, -math.tau, 300), [1, 0, 0, 0, 0, 0])
    np.testing.assert_allclose(followed(Solver(robots.ur5()), tip_poses(robots.ur5(), q), q[0]), q, atol=1e-6)


def test_the_elbow_is_taken_round_an_obstacle():
    targets = pushed(PANDA, HOME, (0.0, 0.4, 0.0), np.linspace(0.0, 1.0, 300))
    careless = followed(Solver(PANDA), targets, HOME)
    ball = Sphere(robots.link_frames(PANDA, careless[-1:])[0, 4, :3, 3] + (-0.03, 0.03, 0.0), 0.03)
    solver = Solver(PANDA, obstacles=[ball], link_radius=RADIUS)
    q = followed(solver, targets, HOME)
    assert clearance(careless, ball).min() < 0.0 <= clearance(q, ball).min()
    assert solver.first_contact(q) is None


def stop(solver, targets, start, words):
    with pytest.raises(Unreachable, match=words) as caught:
        solver.solve_path(targets, start)
    return caught.value.index


def test_a_path_that_cannot_be_followed_names_the_target_and_the_cause():
    arm, start = Solver(robots.hobby_arm(), "position"), np.array([0.0, 0.5, 1.0, 0.5])
    line = pushed(arm.chain, start, (0.3, 0.0, 0.0), np.linspace(0.0, 1.0, 3000))[:, :3, 3]
    assert stop(arm, line, start, "out of reach") == (np.linalg.norm(line - (0, 0, 0.07), axis=1) < 0.33001).sum()
    assert stop(arm, line[::-1], start, "target 0") == 0
    gap = pushed(PANDA, HOME, (0.0, 0.3, 0.0), [0.0] * 50 + [1.0] * 50)
    assert stop(Solver(PANDA), gap, HOME, "max_step is 0.05") == 50
    assert len(Solver(PANDA).solve_path(gap, HOME, max_step=1.0)) == 100
    turn = robots.serial([(robots.ZERO, robots.ZERO, robots.Z, -math.pi, math.pi)], robots.X)
    assert stop(Solver(turn), turn.forward(np.arange(3.0, 3.3, 0.02)[:, None]), [3.0], "range of joint 'j1'") == 8


def test_short_paths_and_bad_targets():
    solver, targets = Solver(PANDA), ellipse(np.linspace(0.0, 0.1, 10))
    assert solver.solve_path([], HOME).shape == (0, 7)
    assert are_answers(PANDA, solver.solve_path(targets[:1], HOME + 0.3), targets[:1]).all()
    assert np.array_equal(solver.solve_path(targets[[0, 0, 0]], HOME), [HOME] * 3)
    targets[6, 0, 0] = math.nan
    with pytest.raises(ValueError, match="Target 6 holds NaN"):
        solver.solve_path(targets, HOME)


@pytest.mark.parametrize("rows", [1800, 2001])
@pytest.mark.parametrize(("chain", "goal"), [(PANDA, "position"), (PANDA, "axis"), (robots.ur5(), "position")])
def test_open_and_closed_paths_are_followed_with_several_joints_to_spare(chain, goal, rows):
    solver, random, count = Solver(chain, goal), np.random.default_rng(0), len(chain.lower)
    lower, upper, angles = chain.lower.clip(-3.0), chain.upper.clip(None, 3.0), np.linspace(0.0, math.tau, 2001)
    for _ in range(sized(6, 2)):
        waves = np.sin(np.outer(angles[:rows], random.integers(1, 3, count)) + random.uniform(0.0, 6.0, count))
        q = (lower + upper) / 2.0 + 0.3 * (upper - lower) * waves
        found = followed(solver, tip_poses(chain, q), q[0])
        assert np.array_equal(found[-1], q[0]) == (rows == 2001)


def test_a_failed_search_is_not_stated_as_a_proof():
    assert stop(Solver(PANDA), pushed(PANDA, HOME, (0.0, 0.3, 0.0), [0.0, 0.0, 1.0]), HOME, "one may exist") == 2


def test_the_first_row_keeps_a_nearly_straight_elbow_on_its_side():
    chain, start = robots.ur5(), [-2.760, 1.697, 0.099, -2.669, -3.030, 2.827]
    end = [[-2.675, 1.624, 0.194, -2.677, -3.003, 2.878]]
    np.testing.assert_allclose(Solver(chain).solve_path(tip_poses(chain, end), start), end, atol=1e-5)
