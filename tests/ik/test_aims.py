"""Each aim must beat the plain answer by its own measure, worked out here by finite differences."""

import numpy as np
import pytest

from elastiq import Solver, Sphere
from elastiq.kinematics.tree import Mass
from tests.ik import robots

MASSES = {"l3": Mass(3.0, (0.0, 0.05, -0.1)), "l5": Mass(2.0, (0.0, 0.0, -0.2)), "tip": Mass(1.0, (0.0, 0.0, 0.05))}
CHAIN, REST = robots.panda(MASSES), np.array([0.0, -0.3, 0.0, -2.0, 0.0, 1.8, 0.8])
BALL = Sphere((0.0, 0.5, 0.6), 0.05)


def derivatives(function, q):
    return np.stack([(function(q + step) - function(q - step)) / 2e-6 for step in 1e-6 * np.eye(7)], axis=-1)


def mass_heights(q):
    frames = robots.link_frames(CHAIN, q)
    return sum(m.kilograms * frames[:, CHAIN.links.index(link), 2] @ (*m.centre, 1) for link, m in MASSES.items())


def inverse_manipulability(q):
    jacobians = derivatives(lambda q: robots.tip_poses(CHAIN, q)[:, :3, 3], q)
    return 1.0 / np.linalg.det(jacobians @ jacobians.transpose(0, 2, 1))


def closeness(q):
    return 1.0 / np.linalg.norm(robots.link_frames(CHAIN, q)[:, 3:6, :3, 3] - BALL.centre, axis=2).min(axis=1)


AIMS = {
    "rest": ({"rest_pose": REST}, lambda q: np.square(q - REST).sum(axis=1)),
    "limits": ({}, lambda q: abs((2 * q - CHAIN.lower - CHAIN.upper) / (CHAIN.upper - CHAIN.lower)).max(axis=1)),
    "manipulability": ({}, inverse_manipulability),
    "torque": ({}, lambda q: np.square(derivatives(mass_heights, q)).sum(axis=1)),
    "clearance": ({"obstacles": [BALL]}, closeness),
}


@pytest.mark.parametrize("with_start", [False, True])
@pytest.mark.parametrize("aim", AIMS)
def test_an_aim_improves_its_measure_and_keeps_the_target(aim, with_start):
    settings, cost = AIMS[aim]
    q = robots.random_joints(CHAIN, 100) * [0.5, 1, 1, 1, 1, 1, 1]
    q = q[np.linalg.norm(CHAIN.poses(q)[:, :3] - BALL.centre, axis=1) > 0.3]
    targets, starts = robots.tip_poses(CHAIN, q), q if with_start else None
    plain = Solver(CHAIN, "position", "elastic", settings.get("obstacles", ())).solve_many(targets, starts).q
    solver = Solver(CHAIN, "position", "elastic", aim=aim, **settings)
    aimed = solver.solve_many(targets, starts).q
    assert robots.are_answers(CHAIN, aimed, targets, "position").all()
    assert np.median(cost(aimed) / cost(plain)) < 0.98
    assert (cost(aimed) <= cost(plain) * 1.001).mean() > 0.85
    assert np.array_equal(solver.solve(targets[0], q[0] if with_start else None), aimed[0])


def test_a_rest_pose_that_reaches_the_target_is_the_answer_from_a_start_nearby():
    solver = Solver(CHAIN, aim="rest", rest_pose=REST)
    np.testing.assert_allclose(solver.solve(CHAIN.forward(REST), REST + 0.3), REST, atol=5e-3)


def test_an_aim_picks_the_branch_of_an_arm_with_nothing_to_spare():
    chain = robots.ur5()
    for rest in 0.5 * robots.random_joints(chain, 10):
        q = Solver(chain, aim="rest", rest_pose=rest).solve(chain.forward(rest + 0.02))
        assert abs(q - rest).max() < 0.2
