"""Bad input, and targets that have no answer."""

import math
import pickle

import numpy as np
import pytest

from elastiq import Box, Capsule, Floor, LinearLimit, Solver, Sphere, Unreachable
from tests.ik import robots

ARM = robots.hobby_arm()
GOOD = ARM.forward([0.1, 0.5, 0.7, 0.3])


def changed(index, value):
    target = GOOD.copy()
    target[index] = value
    return target


@pytest.fixture(scope="module", params=["pose", "position"])
def solver(request):
    solver = Solver(ARM, request.param)
    solver.warm_up()  # so that what follows meets the fast path
    return solver


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_no_entry_of_a_target_may_be_nan_or_infinite(solver, value):
    for index in np.ndindex(4, 4):
        with pytest.raises(ValueError, match="NaN or infinity"):
            solver.solve(changed(index, value))


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (GOOD * [1, 1, -1, 1], "no rotation"),
        (GOOD * [1.01, 1, 1, 1], "no rotation"),
        (changed(np.s_[:3, :3], 0.0), "no rotation"),
        (GOOD.T.copy(), "transposed"),
        (changed((0, 3), 1e200), "in metres"),
        (GOOD[:3], "shape"),
        (GOOD.ravel(), "shape"),
        (GOOD[None], "shape"),
        (np.array(1.0), "shape"),
        (np.zeros(0), "shape"),
        (None, "shape"),
        ("home", "real numbers"),
        ([[1, 2], [3]], "real numbers"),
        (GOOD + 0j, "real numbers"),
    ],
)
def test_a_bad_target_is_a_value_error(solver, target, words):
    with pytest.raises(ValueError, match=words):
        solver.solve(target)


@pytest.mark.parametrize(
    "start", [np.zeros(3), np.zeros((1, 4)), np.full(4, np.nan), np.full(4, np.inf), np.full(4, 1e300), "rest", 0.0]
)
def test_a_bad_start_is_a_value_error(solver, start):
    with pytest.raises(ValueError, match=r"joint value|start"):
        solver.solve(GOOD, start)


def test_a_rotation_typed_to_three_decimals_is_taken():
    chain = robots.ur5()
    target = chain.forward(np.linspace(0.2, 1.2, 6)).round(3)
    np.testing.assert_allclose(chain.forward(Solver(chain).solve(target)), target, atol=1e-3)


def test_a_position_is_no_pose():
    with pytest.raises(ValueError, match="goal='position'"):
        Solver(ARM).solve(np.array([0.1, 0.0, 0.2]))


def test_solve_many_names_the_bad_row(solver):
    stack = np.tile(GOOD, (3000, 1, 1))
    stack[2500, 1, 1] = math.nan
    with pytest.raises(ValueError, match="Target 2500 holds NaN"):
        solver.solve_many(stack)
    with pytest.raises(ValueError, match="3 targets and 2 starts"):
        solver.solve_many(stack[:3], np.zeros((2, 4)))
    with pytest.raises(ValueError, match="stack of targets"):
        solver.solve_many(GOOD)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"goal": "point"}, "'pose', 'position'"),
        ({"method": "fast"}, "'hybrid'"),
        ({"aim": "rest"}, "rest_pose"),
        ({"aim": "torque"}, "needs masses"),
        ({"aim": "clearance"}, "Give obstacles"),
        ({"aim": "limits", "method": "polynomial"}, "takes no aim"),
        ({"position_tolerance": 0.0}, "position_tolerance"),
        ({"angle_tolerance": math.nan}, "angle_tolerance"),
        ({"link_radius": -0.1}, "link_radius"),
        ({"tool_axis": (0, 0, 0)}, "tool_axis"),
        ({"obstacles": Floor(0.0)}, "must be a list"),
        ({"limits": LinearLimit({"j1": 1.0}, 0, 1)}, "must be a list"),
        ({"obstacles": [(0, 0, 0)]}, "not an obstacle"),
        ({"limits": [LinearLimit({"knee": 1.0}, 0, 1)]}, "'knee'.*j1, j2"),
        ({"limits": [LinearLimit({"j1": 1.0}, 3, 4)]}, "no range"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        Solver(ARM, **settings)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (Sphere, ((0, 0), 1)),
        (Sphere, ((0, 0, 0), -1)),
        (Capsule, ((0, 0, 0), (0, 0, math.nan), 1)),
        (Box, ((0, 0, 0), (1, -1, 1))),
        (Floor, ("low",)),
        (LinearLimit, ({"j1": 0.0}, 0, 1)),
        (LinearLimit, ({"j1": 1.0}, 1, 0)),
    ],
)
def test_impossible_obstacles_and_limits_are_refused(kind, arguments):
    with pytest.raises(ValueError, match=r"must be|needs"):
        kind(*arguments)


def failure(target, **settings):
    with pytest.raises(Unreachable) as caught:
        Solver(ARM, "position", "elastic", **settings).solve(target)
    return caught.value


def test_too_far_says_by_how_much_and_carries_the_nearest_miss():
    error = pickle.loads(pickle.dumps(failure((0.5, 0.0, 0.07))))  # the arm is 330 mm long
    assert str(error) == "The target is out of reach by 170.0 mm."
    assert error.position_error == pytest.approx(0.17, abs=1e-4)
    np.testing.assert_allclose(ARM.forward(error.nearest)[:3, 3], (0.33, 0.0, 0.07), atol=3e-3)


def test_a_limit_in_the_way_is_named():
    error = failure((0.0, 0.2, 0.1), limits=[LinearLimit({"j1": 1.0}, -1.0, 1.0, "the base servo's travel")])
    assert "the base servo's travel would be exceeded by 32.7 degrees" in str(error)


def test_an_obstacle_in_the_way_is_named():
    error = failure((0.2, 0.0, 0.1), obstacles=[Floor(-1.0), Sphere((0.2, 0.0, 0.1), 0.02, "mug")])
    assert "link 'l4' would touch the sphere 'mug'" in str(error)


def test_failure_takes_a_bounded_number_of_sweeps():
    chain = robots.so101()
    targets = chain.forward(robots.random_joints(chain, 20))
    targets[:, :3, 3] += 0.01
    found = Solver(chain).solve_many(targets)
    assert not found.solved.any()
    assert found.sweeps.max() < 20_000


def test_masked_values_and_integers_too_large_for_a_float_are_refused(solver):
    hidden = np.ma.masked_equal(GOOD, GOOD[0, 3])
    with pytest.raises(ValueError, match="masked"):
        solver.solve(hidden)
    with pytest.raises(ValueError, match="masked"):
        solver.solve_many(hidden[None])
    with pytest.raises(ValueError, match="masked"):
        solver.solve(GOOD, np.ma.masked_all(4))
    with pytest.raises(ValueError, match="too large"):
        solver.solve(GOOD, [10**400] * 4)


def test_a_path_is_no_chain():
    with pytest.raises(ValueError, match="from_urdf"):
        Solver("arm.urdf")
