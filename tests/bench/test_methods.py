import itertools

import numpy as np
import pytest

from elastiq.bench.methods import solver_for, time_calls
from elastiq.bench.workload import after_rounding, make_workload, tip_errors_mm
from elastiq.ik.unreachable import Unreachable
from elastiq.robot.load import load_robot
from tests.service.rig import DESK_COUNT_US, desk_joints, desk_tips, write_desk

FLOOR = '[obstacles.table]\nshape = "floor"\nheight_mm = 20'


def test_each_call_is_timed_alone_and_a_miss_counts_against_success():
    now_s = 0.0

    def solve(cost_us, _):
        nonlocal now_s
        now_s += cost_us / 1e6
        if cost_us == 70:
            raise Unreachable("too far", np.array([-1.0]), 0.1, 0.0)
        return np.array([cost_us])

    timed = time_calls(solve, [(cost, None) for cost in (2, 4, 4, 70)], 1000.0, lambda: now_s)
    assert (timed.latency_us.p50, timed.latency_us.max, timed.latency_us.mean) == pytest.approx((4, 70, 20))
    assert timed.success == 0.75
    assert timed.answers.ravel().tolist() == [2, 4, 4, -1]


def test_timing_stops_when_its_time_is_up():
    timed = time_calls(lambda *_: np.zeros(1), itertools.repeat((0, None)), 1000.0, itertools.count(0, 100).__next__)
    assert timed.latency_us.count == 6


def test_a_call_that_outlasts_the_time_still_counts():
    timed = time_calls(lambda *_: np.zeros(1), itertools.repeat((0, None)), 1.0, itertools.count(0, 100).__next__)
    assert (timed.latency_us.count, timed.success) == (1, 1)


def test_targets_are_reachable_clear_of_obstacles_and_the_others_are_not(tmp_path):
    limb = load_robot(write_desk(tmp_path, FLOOR)).limbs[0]
    targets, starts, unreachable = make_workload(limb, 200)
    assert len(targets) == 200
    assert targets[:, 2, 3].min() > 0.018  # the tip may press on the floor
    assert 0 < np.linalg.norm(desk_tips(starts) - targets[:, :3, 3], axis=1).max() < 0.02 * (0.25 + 0.25 + 0.13)
    within_reach = np.linalg.norm(unreachable[:, :3, 3] - [0, 0, 0.06], axis=1) < 0.25
    assert within_reach.any() and not within_reach.all()
    assert not limb.solver(method="elastic").solve_many(unreachable).solved.any()


def test_rounding_moves_each_pulse_to_its_nearest_count(tmp_path):
    robot = load_robot(write_desk(tmp_path))
    counts = np.array([[200, 310, 400], [450, 250, 130]])
    exact, wanted = (desk_joints(DESK_COUNT_US * values) for values in (counts, counts + np.array([0.4, -0.4, 0.2])))
    rounded = after_rounding(robot, robot.limbs[0], wanted)
    np.testing.assert_allclose(rounded, exact, atol=1e-12)
    errors_mm = tip_errors_mm(robot.limbs[0], rounded, robot.limbs[0].chain.forward(wanted))
    np.testing.assert_allclose(errors_mm, 1000 * np.linalg.norm(desk_tips(exact) - desk_tips(wanted), axis=1))


def test_a_method_has_the_tolerance_that_the_robot_file_would_give_it(tmp_path):
    limb = load_robot(write_desk(tmp_path, limb="tolerance_mm = 0.1")).limbs[0]
    assert solver_for(limb, "elastic").position_tolerance == pytest.approx(1e-4)
    assert solver_for(limb, "polynomial").position_tolerance == pytest.approx(2e-3)
