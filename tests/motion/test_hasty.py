"""The hasty planner gives the careful one's plans, and spends nothing on a refusal."""

import contextlib

import numpy as np
import pytest

from elastiq.ik.diagnosis import Diagnosis
from elastiq.ik.search.method import Method
from elastiq.motion.aiming import Aimer
from elastiq.motion.edge import plan_to_edge
from elastiq.motion.moves import Line, Refused, Target
from elastiq.motion.planner import Planner
from elastiq.robot.load import load_robot


def scattered(robot, start, count):
    spread_m = 0.2 * robot.limbs[0].chain.reach_m
    places = np.random.default_rng(0).normal(start.tips[0].xyz, spread_m, (count, 3))
    return [(Target(0, tuple(xyz)),) for xyz in places.tolist()]


def path_by(planner, targets, start):
    with contextlib.suppress(Refused):
        return planner.plan_quickly(Line(targets, 0.05), start).path.tolist()
    return None


@pytest.mark.parametrize("name", ["braccio", "arm6", "mearm"])
def test_it_accepts_the_same_lines_with_the_same_paths(name):
    planner = Planner(robot := load_robot(name))
    start = planner.waypoint(planner.park)
    paths = [(path_by(planner, to, start), path_by(planner.hasty, to, start)) for to in scattered(robot, start, 60)]
    assert all(careful == hasty for careful, hasty in paths)
    assert 0 < sum(careful is None for careful, _ in paths) < len(paths)


def test_a_jog_ends_at_the_careful_planners_edge_with_its_reason():
    planner, careful = Planner(robot := load_robot("arm6")), Planner(robot)
    careful.hasty = careful
    start = planner.waypoint(np.append(robot.pose("ready"), planner.park[len(robot.park) :]))
    for way_m in np.random.default_rng(5).normal(size=(25, 3)):  # the hasty one stops early on one of these
        line = Line((Target(0, tuple((start.tips[0].xyz + way_m).tolist())),), 0.02)
        found, right = (plan_to_edge(each, line, start) for each in (planner, careful))
        assert (found.cause, found.plan.end.tips) == (right.cause, right.plan.end.tips)


def test_a_slide_neither_searches_at_length_nor_words_a_refusal(monkeypatch):
    planner = Planner(robot := load_robot("braccio"))
    aimer, start, aims = Aimer(robot, planner), planner.waypoint(planner.park), []
    monkeypatch.delattr(Method, "search")
    monkeypatch.delattr(Diagnosis, "reason")
    x, y, z = start.tips[0].xyz
    for step in range(1, 30):
        aims.append(aimer.aim(start, [Target(0, (x, y, z + 0.002 * step))], {}, aims[-1] if aims else None, True)[0])
        start = aims[-1].end
    assert sum(aim.falls_short for aim in aims) > 10
