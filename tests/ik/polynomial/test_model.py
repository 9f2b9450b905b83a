import copy
import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from elastiq import Chain, LinearLimit, PolynomialModel
from elastiq.errors import InputError
from elastiq.kinematics.tree import Tree
from tests.ik import robots
from tests.ik.robots import ZERO, X, Y, Z, insect_leg, pose_errors, random_joints, serial, tip_poses


def long_leg(thigh=1.9, shin=1.2, foot=1.5):
    factors = {"j4": thigh, "j5": shin, "tool": foot}
    joints = (replace(j, xyz=tuple(np.multiply(j.xyz, factors.get(j.name, 1)))) for j in robots.human_leg().joints)
    return Chain(Tree(tuple(joints)))


def scara():
    lift = (ZERO, ZERO, Z, -0.1, 0.0, {"kind": "prismatic"})
    return serial([(ZERO, ZERO, Z, -2, 2), ((0.2, 0, 0), ZERO, Z, -2.5, 2.5), lift, ((0.15, 0, 0), ZERO, Z, -3, 3)])


def gantry():
    return serial([(ZERO, ZERO, axis, 0, 0.3, {"kind": "prismatic"}) for axis in (X, Y, Z)])


def pan_and_tilt():
    return serial([(ZERO, ZERO, Z, -3, 3), ((0, 0, 0.05), ZERO, Y, -1, 1)])


def one_joint():
    return serial([(ZERO, ZERO, Z, -3, 3)], (0.1, 0, 0))


def fitted(build, goal=None):
    return fitted_once(build, goal)


@functools.cache
def fitted_once(build, goal):
    chain = build()
    return chain, PolynomialModel.fit(chain, goal)


@pytest.mark.parametrize(
    ("build", "goal", "mean_mm"),
    [
        (robots.human_leg, None, 0.05),
        (long_leg, None, 0.05),
        (robots.ur5, None, 0.2),
        pytest.param(robots.panda, None, 0.2, marks=pytest.mark.slow),
        pytest.param(robots.so101, "axis", 1, marks=pytest.mark.slow),
        (robots.hobby_arm, "pitch", 0.2),
        (robots.hobby_arm, "position", 0.2),
        (scara, None, 0.1),
        (gantry, None, 1e-3),
        (pan_and_tilt, None, 1e-3),
        (one_joint, None, 1e-3),
    ],
)
def test_the_default_model_is_accurate_and_within_the_ranges(build, goal, mean_mm):
    chain, model = fitted(build, goal)
    targets = tip_poses(chain, random_joints(chain, 1000, seed=5))
    q = model.predict(targets)
    distances, angles = pose_errors(tip_poses(chain, q), targets, model.goal)
    assert 1000 * distances.mean() < mean_mm
    assert np.degrees(angles.mean()) < mean_mm
    assert ((chain.lower <= q) & (q <= chain.upper)).all()


@pytest.mark.parametrize("build", [robots.quadruped_leg, robots.linkage_arm, insect_leg])
def test_a_three_joint_limb_is_exact_on_every_branch(build):
    chain, model = fitted(build)
    q = np.vstack([random_joints(chain, 1000), robots.awkward_joints(chain, 300)])
    points = tip_poses(chain, q)[:, :3, 3]
    assert model.goal == "position"
    np.testing.assert_allclose(tip_poses(chain, model.predict(points))[:, :3, 3], points, atol=1e-7)
    assert np.isclose(model.predict(points, q + 1e-3), q, atol=1e-4).all(axis=1).mean() > 0.99


def test_a_leg_whose_axes_are_askew_is_still_good_enough_for_servos():
    chain = insect_leg(skew=0.03)
    targets = tip_poses(chain, random_joints(chain, 1000))
    distances, _ = pose_errors(tip_poses(chain, PolynomialModel.fit(chain).predict(targets)), targets)
    assert distances.mean() < 1e-4
    assert np.percentile(distances, 99) < 1e-3


def test_limits_choose_the_branch():
    chain, limits = insect_leg(), [LinearLimit({"j2": 1, "j3": -1}, upper=0.0), LinearLimit({"j1": 2}, -2, 2)]
    q = random_joints(chain, 2000)
    points = tip_poses(chain, q[(q[:, 1] < q[:, 2]) & (abs(q[:, 0]) < 1)])[:, :3, 3]
    answers = PolynomialModel.fit(chain, limits=limits).predict(points)
    assert (answers[:, 1] <= answers[:, 2] + 1e-9).all()
    assert (abs(answers[:, 0]) <= 1).all()
    np.testing.assert_allclose(tip_poses(chain, answers)[:, :3, 3], points, atol=1e-7)


@pytest.mark.parametrize("build", [robots.ur5, pytest.param(robots.panda, marks=pytest.mark.slow)])
def test_the_current_joints_choose_the_branch(build):
    chain, model = fitted(build)
    q = random_joints(chain, 500)
    targets = tip_poses(chain, q)
    answers = model.predict(targets, q + np.random.default_rng(1).uniform(-0.05, 0.05, q.shape))
    assert (abs(answers - q).max(axis=1) < 0.3).mean() > 0.98
    assert (abs(model.predict(targets) - q).max(axis=1) < 0.3).mean() < 0.5
    assert pose_errors(tip_poses(chain, answers), targets)[0].mean() < 0.008


@pytest.mark.parametrize(
    ("build", "worst_mm"), [(robots.human_leg, 0.01), (robots.ur5, 1), (robots.quadruped_leg, 1e-6)]
)
def test_following_a_path_is_smooth_and_does_not_drift(build, worst_mm):
    chain, model = fitted(build)
    middle = np.array([0.5, -1.2, 1.5, -1.0, 1.2, 0.3]) if build is robots.ur5 else (chain.lower + chain.upper) / 2
    path = middle + 0.3 * np.sin(np.linspace(0, 6, 1000)[:, None] + np.arange(len(middle)))
    out = np.empty_like(path)
    assert model.estimate(chain.poses(path), path[:1].copy(), out) == len(path)
    assert 1000 * pose_errors(tip_poses(chain, out), tip_poses(chain, path))[0].max() < worst_mm
    assert abs(np.diff(out, axis=0)).max() < 0.01


def test_a_short_step_earns_only_a_short_movement_even_at_singularities():
    chain, model = fitted(robots.ur5)
    q = robots.awkward_joints(chain, 2000)
    out = np.empty_like(q)
    model.estimate(chain.poses(q + 2e-4), q, out)
    assert abs(out - q).max() < 0.05


def test_following_stops_at_a_limit_rather_than_take_another_branch():
    chain, model = fitted(insect_leg)
    start, beyond = np.array([[0.0, 1.5, 1.0]]), chain.poses([[0.0, 1.52, 1.0]])
    np.testing.assert_allclose(chain.poses(model.predict(beyond))[:, :3], beyond[:, :3], atol=1e-9)
    out = np.empty((1, 3))
    model.estimate(beyond, start, out)
    assert abs(out - start).max() < 0.05


def test_every_form_of_a_target_gives_the_same_answer():
    chain, model = fitted(robots.ur5)
    q = random_joints(chain, 40)
    matrices, poses = chain.forward(q), chain.poses(q)
    expected = model.predict(matrices)
    for form in poses, poses * [1, 1, 1, -1, -1, -1, -1], matrices.tolist(), np.asfortranarray(matrices):
        np.testing.assert_allclose(model.predict(form), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict(matrices[0].astype(np.float32)), expected[0], atol=1e-4)
    np.testing.assert_array_equal(model.predict(matrices[:1]), expected[:1], strict=True)
    np.testing.assert_array_equal(copy.deepcopy(model).predict(matrices[3]), expected[3], strict=True)
    assert model.predict(matrices[:0]).shape == model.predict([]).shape == (0, 6)
    with ThreadPoolExecutor(4) as pool:
        assert all((answer == expected).all() for answer in pool.map(model.predict, [matrices] * 40))


@pytest.mark.parametrize(
    "target",
    [np.full((4, 4), np.nan), 2 * np.eye(4), np.diag([1.0, 1, -1, 1]), np.zeros(3), np.zeros(7), np.eye(3), "x", None],
)
def test_what_is_no_target_is_refused(target):
    with pytest.raises(InputError):
        fitted(robots.ur5)[1].predict(target)


def test_bad_joints_and_arrays_are_refused():
    _, model = fitted(robots.ur5)
    for current in np.zeros(5), np.full(6, np.nan):
        with pytest.raises(InputError, match="current joints"):
            model.predict(np.eye(4), current)
    with pytest.raises(InputError, match="float64 rows"):
        model.estimate(np.ones((3, 7)), np.zeros((1, 6)), np.empty((2, 6)))
    with pytest.raises(InputError, match="writable"):
        model.estimate(np.ones((1, 7)), np.zeros((1, 6)), np.frombuffer(bytes(48)).reshape(1, 6))
