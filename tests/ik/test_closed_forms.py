"""What the joints' axes say: closed forms, judged by the joints that made each target and by the general search."""

import math

import numpy as np
import pytest

from elastiq import Solver, Sphere
from elastiq.ik.elastic.model import GENERAL, Arm
from elastiq.ik.search.every import finder
from tests.ik import robots
from tests.ik.robots import ZERO, are_answers, tip_poses

TURN = (-math.pi, math.pi)


def random_arm(family, backward, seed, flaw=0.0):
    """Only what the family needs is true of it: its other offsets and angles are random."""
    random = np.random.default_rng(seed)
    axes, points = random.normal(size=(6, 3)), random.uniform(-0.3, 0.3, (6, 3))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    axes[2], points[5] = random.choice([-1, 1]) * axes[1] + flaw, points[4] + 0.1 * axes[5]
    if family == "parallel":
        axes[3] = random.choice([-1, 1]) * axes[1]
    else:
        points[3] = points[4] - 0.2 * axes[3]
    axes, points = (axes[::-1], points[::-1]) if backward else (axes, points)
    offsets = np.diff(points, axis=0, prepend=0.0)
    rows = [(tuple(xyz), ZERO, tuple(axis), *TURN) for xyz, axis in zip(offsets, axes, strict=True)]
    return robots.serial(rows, (0.02, 0.05, 0.1))


def is_among(q, rows, within=1e-3):
    return (abs((rows - q + math.pi) % math.tau - math.pi).max(axis=1) < within).any()


@pytest.mark.parametrize("flaw", [0.0, 1e-5])
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("family", ["parallel", "spherical"])
def test_the_closed_form_finds_all_that_the_search_does(family, backward, flaw):
    for seed in range(4):
        chain = random_arm(family, backward, seed, flaw)
        solver = Solver(chain, method="elastic")
        assert solver.problem.arm.family != GENERAL
        search, q_rows = finder(solver.problem.replace(arm=Arm())), robots.random_joints(chain, 25, seed=seed)
        for q, target in zip(q_rows, tip_poses(chain, q_rows), strict=True):
            found = solver.solve_all(target)
            assert are_answers(chain, found, np.repeat([target], len(found), axis=0)).all()
            assert all(is_among(other, found) for other in [q, *search(target).reshape(-1, 6)])
            assert not any(is_among(found[k], found[:k], 1e-4) for k in range(1, len(found)))


def test_an_arm_that_is_only_roughly_of_a_family_is_searched():
    assert Solver(random_arm("parallel", False, 0, flaw=1e-2)).problem.arm.family == GENERAL


@pytest.mark.parametrize("obstacles", [[], [Sphere((0.3, 0.1, 0.4), 0.15)]])
def test_a_refusal_by_the_closed_form_loses_no_target_on_a_limit_or_a_singularity(obstacles):
    ranges = (-2.6, 2.6), (0.0, 3.0), (-2.9, 0.0), (-1.5, 1.5), (-1.3, 1.3), (-2.8, 2.8)
    offsets = (0, 0, 0.06), (0, 0, 0.045), (-0.35, 0, 0), (0.218, 0, 0.057), (0.07, 0, 0), (0.05, 0, 0)
    axes = robots.Z, robots.Y, robots.Y, robots.Y, robots.Z, robots.X
    chain = robots.serial([(xyz, ZERO, axis, *ends) for xyz, axis, ends in zip(offsets, axes, ranges, strict=True)])
    solver, random = Solver(chain, method="elastic", obstacles=obstacles, link_radius=0.02), np.random.default_rng(0)
    q = robots.random_joints(chain, 3000, seed=1)
    special = np.array([chain.lower, chain.upper, np.zeros(6)])[random.integers(3, size=q.shape), np.arange(6)]
    q = np.where(random.random(q.shape) < 0.5, special, q)
    targets = tip_poses(chain, [row for row in q if solver.first_contact([row]) is None])
    targets[:, :3, 3] += random.uniform(-1e-6, 1e-6, (len(targets), 3))
    assert solver.solve_many(targets).solved.all()
    targets[:, :3, 3] += random.normal(0.0, 0.2, (len(targets), 3))
    found = solver.solve_many(targets)
    assert found.sweeps[~found.solved].mean() < 300


@pytest.mark.parametrize("goal", ["pose", "axis", "position"])
@pytest.mark.parametrize("chain", [robots.panda(), robots.ur5(), robots.so101(), robots.skewed(6), robots.hobby_arm()])
def test_the_bound_on_reach_holds_at_full_stretch(chain, goal):
    reach, random = Solver(chain, goal).problem.wrist_reach, np.random.default_rng(0)
    best = np.zeros(len(chain.lower))
    for spread in 3.0 * 0.6 ** np.arange(14):
        q = best + random.normal(0.0, spread, (300, len(best)))
        poses = tip_poses(chain, q)
        out = poses[:, :3, 3] + poses[:, :3, :3] @ reach.wrist - reach.centre
        distances = np.hypot(out @ reach.axis, np.linalg.norm(np.cross(out, reach.axis), axis=1) - reach.radius_m)
        best = q[distances.argmax()]
        assert distances.max() <= reach.length_m
    assert distances.max() > 0.9 * reach.length_m
