"""Answers, judged by SciPy's rotations."""

import copy
import functools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from elastiq import LinearLimit, Solver, Unreachable
from elastiq.ik.polynomial.study import cross_validate
from elastiq.ik.polynomial.task import Task
from elastiq.kinematics.tree import Mimic
from tests.ik import robots
from tests.ik.robots import ZERO, X, Y, Z, are_answers, awkward_joints, random_joints, tip_poses


def gantry():
    slide, turn = (-0.2, 0.3, {"kind": "prismatic"}), (-math.inf, math.inf, {"kind": "continuous"})
    return robots.serial([(ZERO, ZERO, X, *slide), (Z, ZERO, Z, *turn), (X, ZERO, Z, *slide), (X, ZERO, Y, *turn)], Z)


def geared():
    """A whole turn of the first joint is half a turn of the second, so whole turns matter."""
    follower = (-math.inf, math.inf, {"mimic": Mimic("j1", 0.5, 0.2)})
    return robots.serial([(ZERO, ZERO, Z, -5.0, 5.0), (X, ZERO, Y, *follower), (X, ZERO, Z, -2.0, 2.0)], X)


CASES = {
    "ur5": (robots.ur5, "pose"),
    "panda": (robots.panda, "pose"),
    "so101": (robots.so101, "pose"),
    "so101 axis": (robots.so101, "axis"),
    "human leg": (robots.human_leg, "pose"),
    "quadruped leg": (robots.quadruped_leg, "position"),
    "hobby pitch": (robots.hobby_arm, "pitch"),
    "linkage": (robots.linkage_arm, "position"),
    "gantry": (gantry, "pose"),
    "geared": (geared, "pose"),
    "one joint": (lambda: robots.skewed(1), "pose"),
    "skewed 6": (lambda: robots.skewed(6), "pose"),
    "skewed 12": (lambda: robots.skewed(12), "pose"),
    "skewed 32": (lambda: robots.skewed(32), "pose"),
}


@functools.cache
def solver_for(name, method="hybrid"):
    make, goal = CASES[name]
    return Solver(make(), goal, method)


@pytest.mark.parametrize("method", ["hybrid", "elastic"])
@pytest.mark.parametrize("name", CASES)
def test_reachable_targets_are_solved_even_at_stretch_limits_and_singularities(name, method):
    solver = solver_for(name, method)
    targets = tip_poses(solver.chain, np.vstack([random_joints(solver.chain, 500), awkward_joints(solver.chain, 500)]))
    found = solver.solve_many(targets)
    assert found.solved.all()
    assert are_answers(solver.chain, found.q, targets, solver.goal).all()


@pytest.mark.parametrize("name", ["ur5", "panda", "so101", "quadruped leg"])
def test_the_cells_save_most_of_the_sweeps(name):
    chain = solver_for(name).chain
    targets = chain.forward(random_joints(chain, 1000))
    hybrid, elastic = (solver_for(name, method).solve_many(targets).sweeps.mean() for method in ("hybrid", "elastic"))
    assert hybrid < min(3.5, elastic / 2.0)


@pytest.mark.parametrize("name", ["ur5", "so101", "quadruped leg", "linkage", "skewed 6"])
def test_a_near_start_gives_the_answer_beside_it(name):
    solver = solver_for(name)
    q = random_joints(solver.chain, 1000)
    starts = q + np.random.default_rng(1).uniform(-0.05, 0.05, q.shape)  # some are outside the limits
    found = solver.solve_many(tip_poses(solver.chain, q), starts)
    assert (np.linalg.norm(found.q - starts, axis=1) < 0.25).all()


def test_a_far_start_keeps_its_elbow_unless_the_other_is_within_a_radian():
    chain = robots.serial([(ZERO, ZERO, Z, -3.1, 3.1), (X, ZERO, Z, -3.0, 3.0)], X)
    q, starts = random_joints(chain, 1000, 1), random_joints(chain, 1000, 2)
    starts[:, 1] = np.copysign(starts[:, 1], q[:, 1])
    bent = np.minimum(abs(q[:, 1]), abs(starts[:, 1])) > 0.1
    found = Solver(chain, "position").solve_many(tip_poses(chain, q[bent]), starts[bent])
    flipped = abs(found.q - q[bent]).max(axis=1) > 1e-3
    assert flipped.mean() < 0.005
    assert (np.linalg.norm(found.q - starts[bent], axis=1)[flipped] < 1.0).all()


def test_a_continuous_joint_stays_on_the_turn_of_its_start():
    solver, q = solver_for("gantry"), np.array([0.1, 20.0, 0.0, -40.0])
    np.testing.assert_allclose(solver.solve(solver.chain.forward(q), q + 0.1), q, atol=1e-4)


def test_the_axis_goal_leaves_roll_free_and_pitch_leaves_heading_free():
    down = np.array([[1.0, 0, 0, 0.15], [0, -1, 0, 0.1], [0, 0, -1, 0.05], [0, 0, 0, 1]])
    slanted = down @ np.array([[1.0, 0, 0, 0], [0, 0.8, -0.6, 0], [0, 0.6, 0.8, 0], [0, 0, 0, 1]])
    chain = robots.hobby_arm()
    for goal, target, too_strict in ("axis", down, "pose"), ("pitch", down, "pose"), ("pitch", slanted, "axis"):
        assert are_answers(chain, Solver(chain, goal, "elastic").solve(target)[None], target[None], goal).all()
        with pytest.raises(Unreachable, match="degrees"):
            Solver(chain, too_strict, "elastic").solve(target)


def test_the_tool_axis_can_be_chosen():
    chain = robots.human_leg()
    target = chain.forward(random_joints(chain, 1)[0])
    reached = chain.forward(Solver(chain, "axis", "elastic", tool_axis=(2, 0, 0)).solve(target))
    np.testing.assert_allclose(reached[:3, 0], target[:3, 0], atol=1e-5)


def test_a_loose_angle_tolerance_takes_up_what_too_few_joints_cannot():
    chain = robots.so101()
    targets = chain.forward(0.5 * random_joints(chain, 100))
    targets[:, :3, 3] += 0.001
    found = Solver(chain, method="elastic", position_tolerance=2e-4, angle_tolerance=0.1).solve_many(targets)
    assert found.solved.mean() > 0.9
    distance, angle = robots.pose_errors(tip_poses(chain, found.q[found.solved]), targets[found.solved])
    assert distance.max() <= 2e-4
    assert angle.max() <= 0.1


def test_tight_tolerances_are_met():
    chain = robots.ur5()
    targets = tip_poses(chain, random_joints(chain, 200))
    found = Solver(chain, position_tolerance=1e-9, angle_tolerance=1e-9).solve_many(targets)
    assert are_answers(chain, found.q, targets, tolerance=1e-9).all()


@pytest.mark.parametrize(("make", "goal"), [(robots.linkage_arm, "position"), (robots.panda, "pose")])
def test_limits_on_sums_are_kept_and_cost_no_answers(make, goal):
    chain = make()
    limits = [LinearLimit({"j2": 1, "j3": 1}, -0.5, 0.4), LinearLimit({"j1": -2.0}, -1.0, 1.4)]

    def allowed(q):
        return (abs(q[:, 1] + q[:, 2] + 0.05) <= 0.45) & (q[:, 0] >= -0.7) & (q[:, 0] <= 0.5)

    q = random_joints(chain, 20_000)
    targets = tip_poses(chain, q[allowed(q)][:500])
    found = Solver(chain, goal, "elastic", limits=limits).solve_many(targets)
    assert allowed(found.q).all()
    assert are_answers(chain, found.q, targets, goal).all()


def test_one_input_has_one_answer_whatever_came_before_and_from_any_thread():
    solver = Solver(robots.skewed(6))  # its first use is from several threads at once
    targets = tip_poses(solver.chain, awkward_joints(solver.chain, 5000))
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(solver.solve, targets[:300]))
    backwards = [solver.solve(target) for target in targets[299::-1]][::-1]
    stacked = solver.solve_many(targets, threads=3).q
    assert np.array_equal(threaded, backwards)
    assert np.array_equal(threaded, stacked[:300])
    assert np.array_equal(stacked, solver.solve_many(targets, threads=1).q, equal_nan=True)


def test_any_array_like_works_without_recompiling():
    solver, q = solver_for("ur5"), np.linspace(0.2, 1.2, 6)
    target = solver.chain.forward(q)
    frozen, strided = target.copy(), np.repeat(target, 2, axis=1)[:, ::2]
    frozen.flags.writeable = False
    forms = [target.tolist(), target.astype("f4"), target.astype(">f8"), np.asfortranarray(target), frozen, strided]
    for form in [*forms, pickle.loads(pickle.dumps(target)), np.ma.array(target)]:
        for start in q, q.tolist(), q.astype("f4"), np.repeat(q, 2)[::2]:
            np.testing.assert_allclose(solver.solve(form, start), q, atol=1e-4)
    leg, pose = solver_for("quadruped leg"), robots.quadruped_leg().forward([0.1, 0.5, -1.5])
    for form in pose[:3, 3], pose[2::-1, 3].copy()[::-1], tuple(pose[:3, 3]):
        assert np.array_equal(leg.solve(form), leg.solve(pose))


def test_each_answer_is_a_new_array_and_the_arguments_are_left_alone():
    solver, start = solver_for("ur5"), np.full(6, 0.5)
    target = solver.chain.forward(start + 0.01)
    first, second = solver.solve(target, start), solver.solve(target, start)
    assert first.flags.owndata and first.flags.writeable and first.dtype == np.float64 and first.shape == (6,)
    assert not np.shares_memory(first, second)
    assert (start == 0.5).all()


def test_a_copy_outlives_its_original():
    solver = Solver(robots.quadruped_leg(), "position")
    expected = solver.solve((0.2, 0.15, -0.3))
    copies = [pickle.loads(pickle.dumps(solver)), copy.deepcopy(solver)]
    del solver
    assert all(np.array_equal(each.solve((0.2, 0.15, -0.3)), expected) for each in copies)


def test_solve_many_marks_unsolved_rows_and_takes_an_empty_stack():
    solver = solver_for("quadruped leg")
    found = solver.solve_many([(0.2, 0.15, -0.3), (2.0, 0.0, 0.0)], starts=(0.0, 0.5, -1.5))
    assert found.solved.tolist() == [True, False]
    assert np.isnan(found.q[1]).all()
    assert solver.solve_many([]).q.shape == (0, 3)


def test_the_polynomial_method_answers_alone_and_is_checked():
    chain = robots.human_leg()
    q = random_joints(chain, 200)
    loose = Solver(chain, method="polynomial", position_tolerance=5e-3, angle_tolerance=0.02)
    found = loose.solve_many(chain.forward(q))
    assert found.solved.mean() > 0.95
    assert not found.sweeps.any()
    assert are_answers(chain, found.q[found.solved], tip_poses(chain, q[found.solved]), tolerance=0.02).all()
    out = q[found.solved][:5] + 0.001
    assert loose.track(chain.poses(q[found.solved][:5]), out, out) == 5
    target = chain.forward(q[0])
    assert are_answers(chain, loose.solve(target, q[0])[None], target[None], tolerance=0.02).all()
    target[0, 3] += 3.0
    with pytest.raises(Unreachable, match="out of reach"):
        loose.solve(target)


def test_a_polynomial_that_misses_says_so():
    chain = robots.skewed(3)
    crude = cross_validate(Task(chain), [2], samples=500)[0].model
    solver = Solver(chain, "position", "polynomial", model=crude)
    with pytest.raises(Unreachable, match="polynomial misses the target by"):
        solver.solve(chain.forward([0.3, 0.2, 0.1]))
