"""Every answer, solvers made from others, settings, and long rails."""

import math
import pickle
import sys

import numpy as np
import pytest

from elastiq import Chain, Floor, LinearLimit, Solver, Unreachable
from tests.ik import robots
from tests.ik.robots import ZERO, X, Y, Z, are_answers, random_joints, tip_poses
from tests.ik.test_obstacles import OBSTACLES, RADIUS, clearance
from tests.ik.test_solver import gantry, geared
from tests.ik.test_step import HOME, PANDA, UR5_START


def gaps(a, b):
    return abs((a[:, None] - b + math.pi) % math.tau - math.pi).max(axis=2)


@pytest.mark.parametrize(
    ("chain", "goal"),
    [
        (robots.ur5(), "pose"),
        (robots.skewed(6), "pose"),
        (robots.so101(), "axis"),
        (robots.hobby_arm(), "pitch"),
        (robots.quadruped_leg(), "position"),
        (geared(), "pose"),
    ],
)
def test_solve_all_gives_each_answer_once(chain, goal):
    solver, q = Solver(chain, goal), random_joints(chain, 60)
    for own, target in zip(q, tip_poses(chain, q), strict=True):
        found = solver.solve_all(target)
        assert are_answers(chain, found, np.array([target] * len(found)), goal).all()
        assert gaps(own[None], found).min() < 1e-4
        assert np.count_nonzero(gaps(found, found) < 1e-4) == len(found)


def test_solve_all_counts_a_ur5s_eight_and_keeps_to_limits_and_obstacles():
    chain = robots.ur5()
    target = chain.forward(np.ones(6))
    every = Solver(chain).solve_all(target.tolist())
    assert len(every) == 8 and abs(every).max() <= math.pi
    assert len(Solver(chain, limits=[LinearLimit({"j3": 1.0}, 0.0, 3.0)]).solve_all(target)) == 4
    floored = Solver(chain, obstacles=[Floor(-0.3)])
    target = chain.forward(UR5_START * [1, 0.3, 1, 1, 1, 1])
    free = [q for q in Solver(chain).solve_all(target) if floored.first_contact([q]) is None]
    assert len(floored.solve_all(target)) == len(free)
    target[0, 3] = 2.0
    assert Solver(chain).solve_all(target).shape == (0, 6)


@pytest.mark.parametrize("travel", [0.4, robots.QUARTER])
def test_solve_all_finds_those_of_a_straight_wrists_endless_answers_that_keep_the_limits(travel):
    chain = robots.industrial_arm(travel)
    solver, q = Solver(chain), robots.awkward_joints(chain, 150)
    q[:, 4] = 0.0
    for own, target in zip(q, tip_poses(chain, q), strict=True):
        found = solver.solve_all(target)
        assert len(found) and gaps(own[None, :3], found[:, :3]).min() < 1e-2
        assert are_answers(chain, found, np.array([target] * len(found))).all()


def test_solve_all_takes_a_straight_arm_as_one_answer_and_refuses_spare_joints():
    arm = robots.serial([(ZERO, ZERO, Z, -3.0, 3.0), (X, ZERO, Z, -3.0, 3.0)], X)
    np.testing.assert_allclose(Solver(arm, "position").solve_all((2.0, 0.0, 0.0)), [[0.0, 0.0]], atol=1e-3)
    with pytest.raises(ValueError, match="Hold 1 with"):
        Solver(PANDA).solve_all(PANDA.forward(HOME))
    assert gaps(HOME[None], Solver(PANDA).holding({"j7": HOME[6]}).solve_all(PANDA.forward(HOME))).min() < 1e-4


@pytest.mark.parametrize(("chain", "name"), [(PANDA, "j3"), (gantry(), "j1"), (geared(), "j1")])
def test_a_held_joint_keeps_its_value_in_every_call(chain, name):
    j, q = chain.joint_names.index(name), random_joints(chain, 100)
    q[:, j] = 0.25
    solver, targets = Solver(chain).holding({name: 0.1}).holding({name: 0.25}), tip_poses(chain, q)
    found = solver.solve_many(targets).q
    assert are_answers(chain, found, targets).all()
    others = [solver.step(targets[0], q[1]), pickle.loads(pickle.dumps(solver)).solve(targets[0], q[0] + 0.1)]
    assert (np.vstack([found, others])[:, j] == 0.25).all()


def test_holding_is_checked_and_is_named_in_a_refusal():
    solver = Solver(robots.ur5())
    for joints, words in ({"knee": 0.0}, "no joint 'knee'"), ({"j3": 4.0}, "from -3.14"), (["j1"], "by name"):
        with pytest.raises(ValueError, match=words):
            solver.holding(joints)
    with pytest.raises(Unreachable, match="with 'j1' held"):
        solver.holding({"j1": 1.5}).solve(solver.chain.forward(UR5_START))


def test_with_obstacles_answers_as_a_new_solver_would_and_leaves_the_old_one_alone():
    settings = {"link_radius": RADIUS, "self_collision": True}
    first, targets = Solver(PANDA, obstacles=OBSTACLES[:1], **settings), tip_poses(PANDA, random_joints(PANDA, 100))
    before = first.solve_many(targets).q
    first.step(targets[0], HOME)
    for scene in OBSTACLES[1:], []:
        new, changed = Solver(PANDA, obstacles=scene, **settings), first.with_obstacles(iter(scene))
        assert changed.obstacles == pickle.loads(pickle.dumps(changed)).obstacles == tuple(scene)
        found = changed.solve_many(targets)
        assert np.array_equal(found.q, new.solve_many(targets).q, equal_nan=True)
        assert np.array_equal(changed.step(targets[0], HOME), new.step(targets[0], HOME))
        assert all(clearance(found.q[found.solved], obstacle).min() > -1e-9 for obstacle in scene)
    assert np.array_equal(first.solve_many(targets).q, before, equal_nan=True)
    with pytest.raises(ValueError, match="not an obstacle"):
        first.with_obstacles([(0, 0, 0)])


@pytest.mark.parametrize("name", ["obstacles", "goal", "position_tolerance", "chain", "model", "obstacle"])
def test_settings_are_read_only(name):
    solver = Solver(PANDA)
    with pytest.raises(AttributeError, match="read-only"):
        setattr(solver, name, ())
    with pytest.raises(AttributeError, match="read-only"):
        delattr(solver, name)
    with pytest.raises(ValueError, match="read-only"):
        solver.tool_axis[0] = 1.0


@pytest.mark.filterwarnings("error", "default::ResourceWarning")
@pytest.mark.parametrize("goal", ["position", "pose"])
@pytest.mark.parametrize("turns_first", [False, True])
@pytest.mark.parametrize("end", [3.0, 40.0, 999999.0, 1e16, sys.float_info.max])
def test_a_rail_of_any_length_solves(end, turns_first, goal):
    first = [(ZERO, ZERO, X, -end, end, {"kind": "prismatic"}), (ZERO, ZERO, Z, -max(end, 3.1), max(end, 3.1))]
    arm = [((0, 0, 0.2), ZERO, Y, -1.5, 1.5), ((0.3, 0, 0), ZERO, Y, -2.0, 2.0)]
    chain = robots.serial([*first[:: -1 if turns_first else 1], *arm], (0.25, 0, 0))
    q = np.random.default_rng(0).uniform(-1.0, 1.0, (300, 4)) * [3.0, 3.0, 1.5, 2.0]
    q[100:, int(turns_first)] *= min(end, 1000.0) / 3.0
    targets = tip_poses(chain, q)
    solver = Solver(chain, goal, obstacles=[Floor(-1.0)])
    assert are_answers(chain, solver.solve_many(targets).q, targets, goal).all()
    assert solver.first_contact(q[:3]) is None
    assert chain.geometry_hash


def test_a_chains_limits_cannot_be_changed_behind_a_solver():
    chain = robots.ur5()
    for name in ("lower", "upper"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(chain, name)[0] = 1.0
        with pytest.raises(AttributeError):
            setattr(chain, name, np.zeros(6))


def test_arguments_of_the_wrong_kind_are_named():
    with pytest.raises(ValueError, match="LinearLimit"):
        Solver(robots.ur5(), limits=[1])
    with pytest.raises(ValueError, match="DH row 1 must be"):
        Chain.from_dh([(1, 2, 3)])
    with pytest.raises(ValueError, match="empty string"):
        Chain.from_urdf("")
