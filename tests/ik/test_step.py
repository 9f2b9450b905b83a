"""`step`, and the nearest miss from a start: both stay on their branch."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from elastiq import Capsule, Floor, LinearLimit, Solver, Sphere, Unreachable
from tests.ik import robots
from tests.ik.robots import are_answers, tip_poses
from tests.ik.test_obstacles import RADIUS, clearance

PANDA, HOME = robots.panda(), np.array([0.0, -0.3, 0.0, -2.2, 0.0, 2.0, 0.785])
UR5_START = np.array([0.3, -1.0, 1.2, 0.1, 0.5, 0.0])


def pushed(chain, start, shift, shares):
    targets = np.repeat(tip_poses(chain, [start]), len(shares), axis=0)
    targets[:, :3, 3] += np.outer(shares, shift)
    return targets


def stepped(solver, targets, start, max_step=0.05):
    q = [np.array(start, float)]
    for target in targets:
        q.append(solver.step(target, q[-1], max_step))
    assert abs(np.diff(q, axis=0)).max() <= max_step
    assert ((solver.chain.lower <= q) & (q <= solver.chain.upper)).all()
    return np.array(q)


@pytest.mark.parametrize(
    ("chain", "goal", "start", "shift", "elbow"),
    [
        (PANDA, "pose", HOME, (0.6, 0.15, 0.0), None),
        (robots.ur5(), "pose", UR5_START, (0.6, 0.15, 0.1), 2),
        (robots.ur5(), "axis", UR5_START, (0.6, 0.15, 0.1), None),
        (robots.hobby_arm(), "pitch", (0.0, 0.4, 1.0, 0.3), (0.3, 0.1, 0.0), 2),
        (robots.quadruped_leg(), "position", (0.0, 0.8, -1.6), (0.1, 0.0, -0.3), 2),
    ],
)
def test_pushed_out_of_reach_and_back_it_returns_on_its_branch(chain, goal, start, shift, elbow):
    ramp = np.linspace(0.0, 1.0, 300)
    targets = pushed(chain, start, shift, [*ramp, *[1.0] * 100, *ramp[::-1], *[0.0] * 50])
    q = stepped(Solver(chain, goal), targets, start)
    assert are_answers(chain, q[[10, -1]], targets[[9, -1]], goal).all()
    assert not are_answers(chain, q[[400]], targets[[399]], goal)[0]
    assert abs(np.diff(q[380:400], axis=0)).max() < 2e-3  # at rest, and not chattering
    if elbow:
        assert (q[:, elbow] * start[elbow] > 0.0).all()
        np.testing.assert_allclose(q[-1], start, atol=1e-3)


@pytest.mark.parametrize("weight", [0.02, 1.0, (0.3, 0.3, 0.0)])
def test_out_of_reach_it_comes_as_close_as_scipy_can(weight):
    from scipy.optimize import least_squares

    target = pushed(PANDA, HOME, (0.6, 0.15, 0.0), [1.0])[0]

    def errors(q):
        pose = tip_poses(PANDA, [q])[0]
        chord = 2.0 * Rotation.from_matrix(target[:3, :3].T @ pose[:3, :3]).as_quat()[:3]
        return np.concatenate([(pose - target)[:3, 3], np.multiply(weight, chord)])

    q = stepped(Solver(PANDA, orientation_weight=weight), [target] * 300, HOME)[-1]
    best = least_squares(errors, q, bounds=(PANDA.lower, PANDA.upper), max_nfev=40)
    assert np.linalg.norm(errors(q)) < np.linalg.norm(best.fun) + 2e-4


def test_it_slides_along_the_edge_of_reach():
    angles = np.linspace(0.0, 1.2, 200)
    ways = np.column_stack([0.6 * np.cos(angles), 0.6 * np.sin(angles), 0.8 + 0.0 * angles])
    chain, shoulder = robots.hobby_arm(), np.array([0.0, 0.0, 0.07])
    q = stepped(Solver(chain, "position"), shoulder + 0.4 * ways, (0.0, 0.4, 0.5, 0.3))
    assert np.linalg.norm(tip_poses(chain, q[51:])[:, :3, 3] - shoulder - 0.33 * ways[50:], axis=1).max() < 1e-3


def test_a_long_step_arrives_and_a_singular_start_or_end_is_no_trap():
    ur5, flat = Solver(robots.ur5()), UR5_START * [1, 1, 1, 1, 0, 1]
    np.testing.assert_allclose(ur5.step(ur5.chain.forward(UR5_START + 0.4), UR5_START, 1.0), UR5_START + 0.4, atol=1e-4)
    for start, end in (UR5_START, flat), (flat, UR5_START), (flat, UR5_START * [1, 1, 1, 1, -1, 1]):
        targets = tip_poses(ur5.chain, [end] * 30)
        assert are_answers(ur5.chain, stepped(ur5, targets, start)[-1:], targets[:1]).all()
    arm = Solver(robots.hobby_arm(), "pitch")
    targets = pushed(arm.chain, np.zeros(4), (0.0, 0.0, -0.05), [1.0] * 60)
    assert are_answers(arm.chain, stepped(arm, targets, np.zeros(4))[-1:], targets[:1], "pitch").all()


def test_it_keeps_to_a_limit_on_a_sum_and_comes_back_within_the_ranges_gently():
    chain = robots.hobby_arm()
    solver = Solver(chain, "position", limits=[LinearLimit({"j2": 1, "j3": 1}, upper=1.5)])
    q = stepped(solver, [(0.1, 0.0, -0.1)] * 100, (0.0, 0.4, 1.0, 0.3))
    assert 1.499 < (q[:, 1] + q[:, 2]).max() <= 1.5
    assert solver.step((0.1, 0.0, 0.2), [2.2, 0.0, 1.0, 0.0]) == pytest.approx([2.15, 0.0, 1.0, 0.0])
    assert 1.96 <= solver.step((0.1, 0.0, 0.2), [2.01, 0.0, 1.0, 0.0])[0] <= 2.0


@pytest.mark.parametrize(
    "obstacle", [Sphere((0.48, 0.2, 0.42), 0.06), Capsule((0.47, 0.2, 0.0), (0.47, 0.2, 1.0), 0.001), Floor(0.25)]
)
def test_it_never_touches_an_obstacle_even_between_steps(obstacle):
    solver = Solver(PANDA, obstacles=[obstacle], link_radius=RADIUS)
    targets = pushed(PANDA, HOME, (0.0, 0.45, -0.3 * isinstance(obstacle, Floor)), np.linspace(0.0, 1.0, 40))
    q = stepped(solver, [*targets, *[targets[-1]] * 40], HOME)
    between = (q[:-1] + np.linspace(0.0, 1.0, 8)[:, None, None] * np.diff(q, axis=0)).reshape(-1, 7)
    assert -1e-8 < clearance(between, obstacle).min() < 2e-3
    if isinstance(obstacle, Floor):
        assert PANDA.forward(q[-1])[1, 3] == pytest.approx(0.45, abs=5e-3)


def test_it_backs_out_of_an_obstacle_that_came_onto_the_arm():
    ball = Sphere(PANDA.forward(HOME)[:3, 3] + (0.05, 0.0, 0.0), 0.05)
    q = stepped(Solver(PANDA, link_radius=RADIUS).with_obstacles([ball]), [PANDA.forward(HOME)] * 20, HOME)
    assert clearance(q[:1], ball)[0] < -0.03 and clearance(q[-1:], ball)[0] >= 0.0


@pytest.mark.parametrize("max_step", [0.0, -1.0, math.nan, "far"])
def test_a_bad_bound_is_refused(max_step):
    with pytest.raises(ValueError, match="max_step"):
        Solver(PANDA).step(PANDA.forward(HOME), HOME, max_step)


@pytest.mark.parametrize(("chain", "start"), [(PANDA, HOME), (robots.ur5(), UR5_START)])
def test_the_nearest_miss_fed_back_never_jumps(chain, start):
    solver, q, missed = Solver(chain), [start], []
    for target in pushed(chain, start, (0.6, 0.15, 0.0), np.linspace(0.0, 1.0, 500)):
        try:
            q.append(solver.solve(target, q[-1]))
        except Unreachable as error:
            q.append(error.nearest)
            missed.append(abs(q[-1] - q[-2]).max())
            assert error.position_error == pytest.approx(np.linalg.norm((chain.forward(q[-1]) - target)[:3, 3]))
    assert len(missed) > 100 and max(missed) < 0.15
    assert chain is not PANDA or abs(np.diff(q, axis=0)).max() < 0.15  # a UR5's other wrist reaches further


def test_it_comes_to_rest_on_a_still_target_out_of_reach():
    chain, random = robots.ur5(), np.random.default_rng(3)
    targets = tip_poses(chain, [(-1.3, 1.5, 1.2, 1.3, -0.2, -2.0), *random.uniform(-3.0, 3.0, (40, 6))])
    targets[:, :3, 3] *= 1.9
    solver = Solver(chain)
    for target in targets:
        q = stepped(solver, [target] * 600, (0.3, -1.2, 1.5, -1.5, -1.5, 0.0))
        assert abs(q[-1] - q[-2]).max() < 2e-3


@pytest.mark.parametrize("chain", [robots.industrial_arm(), robots.ur5(), PANDA])
def test_it_does_not_tremble_when_the_target_is_far_out_of_reach(chain):
    solver, random = Solver(chain), np.random.default_rng(1)
    for start in robots.random_joints(chain, 12):
        shift = 2.5 * chain.reach_m * Rotation.random(random_state=random).apply(robots.X)
        moves = np.diff(stepped(solver, pushed(chain, start, shift, [1.0] * 500), start)[300:], axis=0)
        reverses = ((moves[1:] * moves[:-1]).sum(axis=1) < 0.0) & (abs(moves[1:]).max(axis=1) > 1e-4)
        assert np.count_nonzero(reverses) < 10


@pytest.mark.parametrize("chain", [robots.industrial_arm(), robots.ur5()])
def test_it_arrives_where_the_wrist_is_straighter_than_its_margin(chain):
    solver, random = Solver(chain), np.random.default_rng(0)
    for bend in np.linspace(0.001, 0.014, 30):
        end = np.array([0.2, -0.8, 0.9, 0.1, 0.0, 0.2]) + random.uniform(-0.3, 0.3, 6)
        start = end + random.uniform(-0.3, 0.3, 6)
        start[4], end[4] = 0.3, bend
        targets = tip_poses(chain, [end] * 100)
        q = stepped(solver, targets, start)
        assert are_answers(chain, q[-1:], targets[:1]).all() and q[:, 4].min() > 0.0


@pytest.mark.parametrize(
    ("goal", "shift"), [("position", (-0.3, -0.4, 0.6)), ("axis", (-0.3, -0.4, 0.6)), ("pose", (-0.8, 0.5, 0.7))]
)
def test_spare_joints_do_not_take_the_elbow_through_straight(goal, shift):
    ramp = np.linspace(0.0, 1.0, 150)
    targets = pushed(PANDA, HOME, shift, [*ramp, *[1.0] * 150, *ramp[::-1], *[0.0] * 100])
    q = stepped(Solver(PANDA, goal), targets, HOME)
    assert q[:, 3].max() < -math.atan(0.0825 / 0.316) - math.atan(0.0825 / 0.384)  # from the links' offsets
    assert are_answers(PANDA, q[-1:], targets[-1:], goal).all()


@pytest.mark.parametrize("q", [[], 1.0, None, "elbow", [math.nan] * 7, [math.inf] * 7, np.zeros((7, 7))])
def test_bad_joints_are_refused(q):
    with pytest.raises(ValueError, match="joint values"):
        Solver(PANDA).step(PANDA.forward(HOME), q)
