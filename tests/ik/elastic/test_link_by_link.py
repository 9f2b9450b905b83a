"""The patent's relaxations, judged by kinematics that shares no code with the kernels."""

import subprocess
import sys

import numpy as np
import pytest

from elastiq.collision.obstacles import Floor, Sphere
from elastiq.ik.limits import LinearLimit
from elastiq.ik.solver import Solver
from elastiq.ik.unreachable import Unreachable
from elastiq.kinematics.tree import Mimic
from examples.patent_arm import LENGTHS_M, patent_arm
from tests.ik import robots
from tests.ik.robots import ZERO, X, Y, Z, link_frames, random_joints, serial, tip_poses
from tests.support import sized

pytestmark = pytest.mark.filterwarnings("error", "default::ResourceWarning")
each_relaxation = pytest.mark.parametrize("relaxation", ["gradient", "force", "correction", "piecewise"])


def solver(chain, relaxation, **options):
    settings = {"method": "elastic", "position_tolerance": 1e-4, "angle_tolerance": 1e-3} | options
    return Solver(chain, relaxation=relaxation, **settings)


def turning(*axes, **more):
    return [((0.0, 0.0, 0.1), ZERO, axis, -2.0, 2.0, more) for axis in axes]


def sliding(xyz, axis):
    return [(xyz, ZERO, axis, 0.0, 0.3, {"kind": "prismatic"})]


def arm_of(rows):
    return serial(rows, tool=(0.0, 0.0, 0.1))


def away_from_singularities(chain, q_rows, count=8):
    """Near one, a link at a time takes a hundred times the sweeps. The patent's arm is tested there too."""
    nudged = q_rows[:, None] + 1e-6 * np.eye(q_rows.shape[1])
    moves = np.array([tip_poses(chain, rows) for rows in nudged]) - tip_poses(chain, q_rows)[:, None]
    return q_rows[np.linalg.svd(1e6 * moves[..., :3, 3], compute_uv=False)[:, -1] > 0.04][:count]


def solved_rows(solver, targets, share=0.9):
    """The answers and their tip poses, once enough are found and each is on target and within its joints' ranges."""
    result = solver.solve_many(targets)
    q, reached = result.q[result.solved], tip_poses(solver.chain, result.q[result.solved])
    assert result.solved.mean() >= share
    assert np.linalg.norm(reached[:, :3, 3] - targets[result.solved, :3, 3], axis=1).max() <= 1e-4
    assert ((solver.chain.lower <= q) & (q <= solver.chain.upper)).all()
    return q, reached, targets[result.solved]


@each_relaxation
def test_solves_the_patents_arm_and_keeps_its_constraints(relaxation):
    arm = patent_arm()
    q, reached, targets = solved_rows(solver(arm, relaxation), tip_poses(arm, random_joints(arm, 20)), share=0.95)
    assert np.abs(reached - targets).max() <= 1e-3
    links = link_frames(arm, [q[0]])[0]
    u, v = links[:, :3, 2], links[:, :3, 1]
    for one, other in [(u[1], Z), (v[2], v[1]), (v[3], v[2]), (v[4], u[3]), (v[5], u[4]), (u[6], u[5])]:
        np.testing.assert_allclose(one, other, atol=1e-12)
    np.testing.assert_allclose(np.diff(links[1:, :3, 3], axis=0), u[1:7] * np.c_[list(LENGTHS_M)], atol=1e-12)


@each_relaxation
@pytest.mark.parametrize(
    ("goal", "axes", "fixed"),
    [
        ("position", (Z, Y, Y), np.s_[:, 3, 2]),
        ("pitch", (Z, Y, Y, Y), np.s_[:, 2, 2]),
        ("axis", (Z, Y, Y, X, Y), np.s_[:, :, 2]),
    ],
)
def test_leaves_the_end_link_what_the_goal_leaves_free(relaxation, goal, axes, fixed):
    chain = arm_of(turning(*axes))
    targets = tip_poses(chain, away_from_singularities(chain, random_joints(chain, 40)))
    spin = np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])  # no joint could give this roll
    _, reached, targets = solved_rows(solver(chain, relaxation, goal=goal), targets @ spin)
    np.testing.assert_allclose(reached[fixed], targets[fixed], atol=1e-3)


@each_relaxation
@pytest.mark.parametrize(
    "joints",
    [
        turning(Y),
        turning(Z, Y),
        sliding(ZERO, X) + turning(Z, Y),
        turning(Z, Y) + sliding((0.0, 0.0, 0.1), Z),
        turning(Z, Y, Y) + turning(Y, mimic=Mimic("j2", -0.5, 0.2)),
        turning(Y, X, Y) + turning(X, mimic=Mimic("j1", 1.0)),
    ],
    ids=["one joint", "two joints", "rail", "telescope", "mimic", "mimic of the base"],
)
def test_solves_other_mechanisms(relaxation, joints):
    chain = arm_of(joints)
    targets = tip_poses(chain, away_from_singularities(chain, random_joints(chain, 40)))
    solved_rows(solver(chain, relaxation, goal="position"), targets)


@each_relaxation
def test_keeps_a_limit_on_a_sum(relaxation):
    chain = arm_of(turning(Z, Y, Y, Y))
    q = random_joints(chain, 200)
    targets = tip_poses(chain, away_from_singularities(chain, q[np.abs(q[:, 1] + q[:, 2] - 0.4) < 0.3]))
    unlimited, _, _ = solved_rows(solver(chain, relaxation, goal="position"), targets)
    assert np.abs(unlimited[:, 1] + unlimited[:, 2] - 0.4).max() > 0.3
    limit = LinearLimit({"j2": 1.0, "j3": 1.0}, 0.1, 0.7)
    limited, _, _ = solved_rows(solver(chain, relaxation, goal="position", limits=[limit]), targets)
    assert np.abs(limited[:, 1] + limited[:, 2] - 0.4).max() <= 0.3 + 1e-9


@each_relaxation
def test_an_obstacle_pushes_the_links_aside(relaxation):
    chain = arm_of(turning(Z, Y, X, Y, X))
    start = np.array([0.0, 0.5, 0.1, 0.7, 0.2])
    target, elbow = link_frames(chain, [start])[0][[-1, 4], :3, 3]
    ball = Sphere(elbow + np.array([0.004, 0.015, 0.0]), 0.02)
    history = solver(chain, relaxation, goal="position", obstacles=[ball, Floor()], link_radius=0.005).history(
        target, start
    )
    assert history.solved  # from this one start, so by being pushed and not by luck
    assert history.distortions().obstacle[0].max() > 0.05
    origins = link_frames(chain, [history.q])[0][:, :3, 3]
    along = np.linspace(origins[:-1], origins[1:], 200)
    assert np.linalg.norm(along - ball.centre, axis=-1).min() >= 0.025


@each_relaxation
def test_stays_on_the_branch_of_its_start_and_repeats_itself(relaxation):
    arm = patent_arm()
    q = np.radians([395, 50, 55, 40, -50, 20])
    target, ik = tip_poses(arm, [q])[0], solver(arm, relaxation)
    answer = ik.solve(target.tolist(), q + 0.05)
    assert np.abs(answer - q).max() < 0.01
    assert (ik.solve(target, q + 0.05) == answer).all()


@each_relaxation
def test_says_how_far_out_of_reach_a_target_is(relaxation):
    ik = solver(arm_of(turning(Z, Y, Y)), relaxation, goal="position")
    with pytest.raises(Unreachable, match=r"out of reach by 100\.\d mm"):
        ik.solve([0.3, 0.0, 0.2])
    assert np.isnan(ik.solve_many([[0.3, 0.0, 0.2]]).q).all()
    for call in (ik.solve, ik.history):
        with pytest.raises(ValueError, match="NaN"):
            call([np.nan, 0.0, 0.0])


@each_relaxation
@pytest.mark.parametrize("robot", [robots.human_leg, robots.so101, *sized([robots.ur5, robots.panda], [])])
def test_takes_tens_of_sweeps_and_gives_up_within_fifty_times_as_many(relaxation, robot):
    chain = robot()
    ik, targets = solver(chain, relaxation), tip_poses(chain, random_joints(chain, 200, seed=3))
    solved_rows(ik, targets, share=0.995)
    mean = ik.solve_many(targets).sweeps.mean()
    assert mean < 60
    targets[:, :3, 3] *= 0.3  # a target that is too far would be refused at a glance
    hopeless = targets[~solver(chain, "equilibrium").solve_many(targets).solved][:10]
    refused = ik.solve_many(hopeless)
    assert not refused.solved.any()
    assert 10 * mean < refused.sweeps.max() < 50 * mean


@each_relaxation
def test_an_answer_from_a_restart_takes_the_turns_nearest_to_the_start(relaxation):
    chain = robots.ur5()
    starts, targets = random_joints(chain, 40, seed=1), tip_poses(chain, random_joints(chain, 40, seed=2))
    found = solver(chain, relaxation).solve_many(targets, starts)
    assert found.solved.all()
    assert np.median(np.abs(found.q - starts).max(axis=1)) < np.pi


@each_relaxation
@pytest.mark.parametrize("aim", ["movement", "limits"])
def test_tracks_a_path_smoothly_and_by_its_own_sweeps(relaxation, aim):
    chain = robots.panda()
    q = np.linspace([0.0, -0.3, 0.1, -2.0, 0.2, 1.8, 0.5], [0.6, 0.2, -0.2, -1.6, -0.3, 2.1, 0.0], 60)
    own, usual = np.empty_like(q), np.empty_like(q)
    assert solver(chain, relaxation, aim=aim).track(chain.poses(q), q[:1], own) == len(q)
    assert np.abs(tip_poses(chain, own) - tip_poses(chain, q)).max() < 1e-8
    assert np.abs(np.diff(own, 2, axis=0)).max() < 0.01
    solver(chain, "equilibrium").track(chain.poses(q), q[:1], usual)
    assert np.abs(own - usual).max() > 1e-3  # each spends the spare joint in its own way


@each_relaxation
def test_tracking_leaves_an_idle_joint_alone_and_bends_a_straight_chain(relaxation):
    chain = arm_of(turning(Z, Y, Y, Z))
    ik, q = solver(chain, relaxation, goal="position"), np.array([[0.0, 0.3, 0.5, 0.7]])
    assert ik.track(chain.poses(np.linspace(q[0], [1.0, 0.2, 0.7, 0.0], 20)), q, out := np.empty((20, 4))) == 20
    assert (out[:, 3] == 0.7).all()
    assert ik.track(np.array([[0.0, 0.0, 0.498]]), np.zeros((1, 4)), q) == 1
    np.testing.assert_allclose(tip_poses(chain, q)[0, :3, 3], [0.0, 0.0, 0.498], atol=1e-6)


@each_relaxation
def test_tracking_stops_at_a_limit_and_before_another_branch(relaxation):
    chain = robots.ur5()
    ik, start = solver(chain, relaxation), np.array([[0.3, -1.0, 1.2, 0.1, 0.05, 0.0]])
    out = np.full((1, 6), 9.0)
    assert ik.track(chain.poses(start * [1, 1, 1, 1, -1, 1]), start, out) == 0
    assert (out == 9.0).all()
    chain = arm_of(turning(Z, Y))
    q = np.linspace([1.85, 0.5], [2.15, 0.5], 4)
    assert solver(chain, relaxation, goal="position").track(chain.poses(q), q[:1], np.empty_like(q)) == 2


def test_the_default_solver_does_not_load_them():
    code = "import sys, elastiq.ik.solver; sys.exit('elastiq.ik.elastic.patent.gaps' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
