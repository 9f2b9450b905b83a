"""Durations, judged by running the trajectory tick by tick."""

import dataclasses
import math
import re

import msgspec
import numpy as np
import pytest

from elastiq.motion.moves import Arc, BodyMove, JointMove, Line, PoseMove, Rapid, Refused, Target
from elastiq.motion.pace import smoothing_warning
from elastiq.motion.planner import Planner
from elastiq.robot.load import load_robot
from elastiq.robot.model import MotionSettings
from tests.motion.test_trajectory import PERIOD_S, as_path, standing, wander


def slowed(name, **limits):
    robot = load_robot(name)
    return dataclasses.replace(robot, servos=tuple(msgspec.structs.replace(servo, **limits) for servo in robot.servos))


def run_s(trajectory):
    ticks = 0
    while moved := len(trajectory.advance_many(50_000)):
        ticks += moved
    return ticks * PERIOD_S


def moves_from(start):
    x, y, z = start.tips[0].xyz
    return {
        "joint": JointMove({1: start.point[1] - 0.3}),
        "rapid": Rapid((Target(0, (x + 0.02, y, z + 0.02)),)),
        "line": Line((Target(0, (x + 0.02, y, z + 0.02)),), 0.05),
        "arc": Arc(Target(0, (x, y, z)), (x + 0.015, y, z), 2, math.tau, 0.05),
        "pose": PoseMove("park"),
        "body": BodyMove((0.0, 0.0, -0.02), (0.0, 0.0, 0.0), 0.05),
    }


def at_pose(robot, name):
    planner = Planner(robot)
    return planner, planner.waypoint(as_path(robot.pose(name))[0, :-1])


@pytest.mark.parametrize(("key", "value"), [("max_speed_dps", 0.001), ("max_accel_dps2", 1e-6)])
def test_every_kind_of_move_that_a_servo_stretches_past_an_hour_is_refused(key, value):
    planner, start = at_pose(slowed("spotmicro", **{key: value}), "stand")
    for move in moves_from(start).values():
        with pytest.raises(Refused, match=rf"minutes, over an hour.*raise servos\.\S+\.{key}, which is {value:g}"):
            planner.plan(move, start)
    with pytest.raises(Refused, match=r"^the move would take"):
        planner.plan_parking(start)


def test_the_limit_is_an_hour_from_both_sides():
    planner, start = at_pose(slowed("braccio", max_speed_dps=0.001), "ready")
    planner.plan(JointMove({0: start.point[0] + math.radians(3.59)}), start)
    with pytest.raises(Refused, match="61 minutes"):
        planner.plan(JointMove({0: start.point[0] + math.radians(3.61)}), start)


def test_a_move_may_still_ask_for_a_whole_hour():
    planner, start = at_pose(load_robot("braccio"), "ready")
    assert planner.plan(JointMove({0: 0.5}, 3600.0), start).path[0, -1] == 3600.0


@pytest.mark.parametrize("limits", [{}, {"max_speed_dps": 0.5}, {"max_accel_dps2": 0.05}])
def test_the_predicted_duration_is_the_one_that_runs(limits):
    robot = slowed("braccio", **limits)
    for seed in range(10):
        trajectory = standing(robot)
        trajectory.append(as_path(wander(np.random.default_rng(seed), robot, 60)[1:], 0.03))
        assert trajectory.duration_from_rest_s() == pytest.approx(run_s(trajectory), rel=0.1)


def circle_s(robot):
    planner, start = at_pose(robot, "ready")
    trajectory = standing(robot)
    trajectory.place(start.point)
    trajectory.append(planner.plan(moves_from(start)["arc"], start).path)
    return run_s(trajectory)


@pytest.mark.parametrize("smoothing_s", [0.0, 0.06, 0.08, 0.1, 0.2, 0.4])
def test_smoothing_costs_only_its_own_time_or_a_warning_gives_the_mend(smoothing_s):
    usual = load_robot("braccio")
    robot = dataclasses.replace(usual, motion=MotionSettings(smoothing_s=smoothing_s))
    warning = smoothing_warning(robot, PERIOD_S)
    assert (warning is None) == (smoothing_s <= 0.06)
    if warning:
        tolerance_mm = float(re.search(r"raise corner_tolerance_mm to (\d+(\.\d+)?)", warning)[1])
        robot = dataclasses.replace(usual, motion=MotionSettings(tolerance_mm, smoothing_s))
        assert smoothing_warning(robot, PERIOD_S) is None
    assert circle_s(robot) <= 1.05 * circle_s(usual) + smoothing_s
