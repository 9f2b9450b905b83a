"""The model as a solver's method, at the 2 mm and 1 degree that it is fitted for."""

import numpy as np
import pytest

from elastiq import Chain, LinearLimit, PolynomialModel, Solver, Sphere
from elastiq.ik.polynomial.entries import count_passes
from elastiq.ik.polynomial.parts import MOST_PASSES
from tests.ik import robots
from tests.ik.polynomial.format_1.write import CHAINS, HERE
from tests.ik.polynomial.test_model import fitted, long_leg
from tests.ik.robots import pose_errors, random_joints, tip_poses

LOOSE = {"position_tolerance": 2e-3, "angle_tolerance": np.radians(1.0)}
ARMS = [robots.human_leg, robots.so101, robots.ur5, pytest.param(robots.panda, marks=pytest.mark.slow)]


def solver_of(build, **settings):
    chain, model = fitted(build)
    return chain, Solver(chain, model.goal, "polynomial", model=model, **LOOSE | settings)


def long_shin():
    return long_leg(0.75, 1.22, 1.3)


def met(chain, q, targets, goal="pose"):
    distances, angles = pose_errors(tip_poses(chain, q), targets, goal)
    inside = ((chain.lower <= q) & (q <= chain.upper)).all(axis=1)
    return (distances <= 2e-3) & (angles <= np.radians(1.0)) & inside


def nudged(chain, q, by):
    return (q + np.random.default_rng(3).uniform(-by, by, q.shape)).clip(chain.lower, chain.upper)


@pytest.mark.parametrize("build", ARMS)
def test_it_solves_99_percent_cold_and_from_nearby(build):
    chain, solver = solver_of(build)
    q = random_joints(chain, 3000, seed=11)
    targets, starts = tip_poses(chain, q), nudged(chain, q, 0.02)
    for found in solver.solve_many(targets), solver.solve_many(targets, starts):
        assert found.solved.mean() > 0.995
        assert met(chain, found.q[found.solved], targets[found.solved]).all()
    assert (abs(found.q - starts).max(axis=1) < 0.3).mean() > 0.99
    tracked = [
        solver.track(pose[None], start[None], start[None]) for pose, start in zip(chain.poses(q), starts, strict=True)
    ]
    assert np.mean(tracked) > 0.99
    assert met(chain, starts, targets)[np.equal(tracked, 1)].all()


@pytest.mark.parametrize("build", ARMS)
def test_the_passes_are_fixed_for_most_targets_and_bounded_for_all(build):
    chain, model = fitted(build)
    poses, counts = chain.poses(random_joints(chain, 3000, seed=12)), np.empty(3000, np.int64)
    count_passes(model.packed, poses, np.empty((3000, 0)), counts)
    assert (counts == model.parts.passes[0]).mean() > 0.97
    poses[:, :3] *= 3.0
    count_passes(model.packed, poses, np.empty((3000, 0)), counts)
    assert counts.max() == MOST_PASSES


@pytest.mark.parametrize("goal", ["pose", "position"])
def test_no_prediction_for_the_leg_is_5_mm_off(goal):
    chain, model = fitted(robots.human_leg, goal)
    targets = chain.forward(random_joints(chain, 100_000, seed=13))
    assert np.linalg.norm((chain.forward(model.predict(targets)) - targets)[:, :3, 3], axis=1).max() < 5e-3


def test_a_hip_at_its_limit_does_not_trap_the_passes_of_a_straight_leg():
    chain, model = fitted(long_shin)
    q = random_joints(chain, 3000, seed=15)
    q[:, 0], q[:, 3] = chain.lower[0] + 0.02 * np.random.default_rng(0).random(len(q)), 0.02 * q[:, 3]
    assert model.predict(chain.forward(q), with_miss=True).miss_m.max() < 5e-3


@pytest.mark.parametrize("stored", [False, True])
def test_a_prediction_can_bring_its_miss(stored):
    chain, model = fitted(robots.human_leg)
    model = PolynomialModel.load(HERE / "published.model", chain) if stored else model
    targets = tip_poses(chain, random_joints(chain, 100))
    targets[::2, 0, 3] += 0.3
    q, miss_m, miss_rad = model.predict(targets, with_miss=True)
    np.testing.assert_array_equal(q, model.predict(targets))
    np.testing.assert_allclose([miss_m, miss_rad], pose_errors(tip_poses(chain, q), targets), atol=1e-7)
    one = model.predict(targets[0], with_miss=True)
    assert (one.q.shape, float(one.miss_m)) == ((5,), pytest.approx(miss_m[0]))
    solved, worst_m, _ = model.accuracy
    assert (solved < 0.1 and worst_m > 0.05) if stored else (solved > 0.999 and worst_m < 5e-3)


def handedness(chain, q):
    """The Jacobian's determinant, by differences of the judge's poses. Its sign changes with the branch."""
    here, columns = tip_poses(chain, q), []
    for nudge in 1e-6 * np.eye(q.shape[1]):
        there = tip_poses(chain, q + nudge)
        turn = there[:, :3, :3] @ here[:, :3, :3].transpose(0, 2, 1)
        columns.append(np.column_stack([(there - here)[:, :3, 3], turn[:, 2, 1], turn[:, 0, 2], turn[:, 1, 0]]))
    return np.linalg.det(1e6 * np.stack(columns, axis=2)[:, : q.shape[1]])


@pytest.mark.parametrize(("name", "joint"), [("ur5", 2), ("ur5", 4), ("insect_leg", 2), ("askew", 2)])
def test_tracking_never_changes_branch(name, joint):
    if name in CHAINS:
        chain: Chain = CHAINS[name]()
        model = PolynomialModel.load(HERE / f"{name}.model", chain)
    else:
        chain, model = fitted(getattr(robots, name))
    solver = Solver(chain, model.goal, "polynomial", model=model, **LOOSE)
    starts = random_joints(chain, 2000, seed=14)
    starts[:, joint] = np.random.default_rng(1).uniform(-0.25, 0.25, len(starts))  # beside a straight elbow or wrist
    poses, tracked, estimated = chain.poses(nudged(chain, starts, 0.1)), starts.copy(), starts.copy()
    done = [solver.track(pose[None], row[None], row[None]) for pose, row in zip(poses, tracked, strict=True)]
    model.estimate(poses, starts, estimated)
    assert np.mean(done) > 0.4
    for q in tracked, estimated:
        assert (handedness(chain, q) * np.sign(handedness(chain, starts)) > -1e-7).all()  # a limit may be singular


def test_a_straight_knee_at_its_limit_can_bend():
    chain, solver = solver_of(robots.human_leg)
    path = np.linspace(np.zeros(5), [-0.4, 0.0, 0.0, 0.8, -0.4], 200)
    assert solver.track(chain.poses(path), path[:1].copy(), np.empty_like(path)) == len(path)


def test_limits_on_sums_are_kept():
    chain, limit = robots.hobby_arm(), LinearLimit({"j2": 1, "j3": 1}, -1.0, 1.5)
    q = random_joints(chain, 3000)
    targets = tip_poses(chain, q[abs(q[:, 1] + q[:, 2] - 0.25) < 1.25])
    model = PolynomialModel.fit(chain, "position", [limit])
    found = Solver(chain, "position", "polynomial", limits=[limit], model=model, **LOOSE).solve_many(targets)
    assert found.solved.mean() > 0.99
    assert (abs(found.q[found.solved] @ [0, 1, 1, 0] - 0.25) <= 1.25).all()


def test_an_answer_that_touches_an_obstacle_gives_way_to_another():
    chain, free = solver_of(robots.ur5)
    target = chain.forward([0.3, -1.0, 1.6, -0.5, 1.0, 0.0])
    elbow = robots.link_frames(chain, free.solve(target)[None])[0, 3, :3, 3]
    _, solver = solver_of(robots.ur5, obstacles=[Sphere(tuple(elbow), 0.03)], link_radius=0.01)
    q = solver.solve(target)
    assert solver.first_contact([q, q]) is None
    assert met(chain, q[None], target[None]).all()
