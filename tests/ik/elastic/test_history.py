import numpy as np
import pytest

from elastiq.ik.settings import RELAXATIONS
from elastiq.ik.solver import Solver
from elastiq.kinematics.frames import link_poses
from examples.patent_arm import FINISH, LENGTHS_M, START, patent_arm

ARM = patent_arm()
TARGET = ARM.forward(FINISH)


def history(relaxation, start=START, target=TARGET):
    solver = Solver(ARM, method="elastic", relaxation=relaxation, position_tolerance=1e-4, angle_tolerance=1e-3)
    return solver, solver.history(target, start)


def rigid_poses(q):
    poses = link_poses(ARM.tree, dict(zip(ARM.joint_names, q, strict=True)))
    return np.array([poses[f"L{i}"] for i in range(1, 7)])


@pytest.mark.parametrize("relaxation", RELAXATIONS)
@pytest.mark.parametrize("start", [START, None], ids=["given start", "own start"])
def test_runs_from_rest_through_the_pinned_end_link_to_the_solvers_answer(relaxation, start):
    solver, story = history(relaxation, start)
    total = story.distortions().total
    assert story.solved
    assert story.poses.shape == (story.sweeps + 2, 6, 4, 4)
    if start is not None:
        np.testing.assert_allclose(story.poses[0], rigid_poses(start), atol=1e-9)
    np.testing.assert_allclose(story.poses[1, :5], story.poses[0, :5], atol=1e-12)
    np.testing.assert_allclose(story.poses[1:, 5] - rigid_poses(FINISH)[5], 0.0, atol=1e-9)
    np.testing.assert_allclose(story.points[1:, -1] - TARGET[:3, 3], 0.0, atol=1e-9)
    np.testing.assert_allclose(story.poses[-1], rigid_poses(story.q), atol=3e-3)
    np.testing.assert_allclose(story.q, solver.solve(TARGET, start), atol=1e-9)
    assert total[0] < 1e-6 < 1.0 < total[1]
    assert total[-1] < 0.01


@pytest.mark.parametrize("measure", ["angle", "manhattan"])
def test_distortions_are_the_patents_formulas(measure):
    _, story = history("force")
    links = story.poses[3]
    joint, u, v = links[:, :3, 3], links[:, :3, 2], links[:, :3, 1]
    apart = (lambda a, b: np.arccos(min(a @ b, 1.0))) if measure == "angle" else lambda a, b: np.abs(a - b).sum()
    found = story.distortions(measure)
    twists = [0, apart(v[1], v[0]), apart(v[2], v[1]), apart(v[3], u[2]), apart(v[4], u[3]), 0]
    assert min(twists[1:5]) > 1e-3
    np.testing.assert_allclose(found.twist[3], twists, atol=1e-7)
    np.testing.assert_allclose(found.bend[3], [apart(u[0], np.eye(3)[2]), 0, 0, 0, 0, apart(u[5], u[4])], atol=1e-7)
    gaps = joint[1:] - joint[:-1] - u[:-1] * np.c_[list(LENGTHS_M[:5])]
    lengths = np.linalg.norm(gaps, 2 if measure == "angle" else 1, axis=1) / np.mean(LENGTHS_M)
    np.testing.assert_allclose(found.length[3], [0, *lengths], atol=1e-9)


def test_a_joint_held_past_its_limit_keeps_a_limit_distortion():
    leaning_back = np.radians([0, -30, 0, 0, 0, 0])  # J2 stops at 0
    _, story = history("force", np.zeros(6), ARM.forward(leaning_back))
    limit = story.distortions().limit[-1]
    assert not story.solved
    assert limit[1] > 0.01
    assert not limit[[0, 2, 3, 4, 5]].any()
