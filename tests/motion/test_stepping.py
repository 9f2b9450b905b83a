"""The walk, on either side of the lengths at which it needs more room and at which there is none."""

import math

import numpy as np
import pytest

from elastiq.motion.moves import Arc, Line, PoseMove, Refused, Target
from elastiq.motion.planner import Planner
from elastiq.motion.stepping import SHORT_ROWS
from elastiq.motion.trajectory import MAX_MOVE_SEGMENTS
from elastiq.motion.walk import STEPS_A_REACH
from elastiq.robot.load import load_robot
from tests.ik.robots import tip_poses

ROBOT = load_robot("braccio")
ARM = ROBOT.limbs[0]


@pytest.fixture(scope="module")
def ready():
    planner = Planner(ROBOT)
    return planner, planner.plan(PoseMove("ready"), planner.waypoint(planner.park)).end


@pytest.mark.parametrize("steps", [1, SHORT_ROWS - 1, SHORT_ROWS, SHORT_ROWS + 1])
def test_each_point_is_where_the_line_is_at_its_time(ready, steps):
    planner, start = ready
    shift_m = np.array([0.0, (steps - 0.5) * ARM.chain.reach_m / STEPS_A_REACH, 0.0])
    path = planner.plan(Line((Target(0, tuple(start.tips[0].xyz + shift_m)),), shift_m[1] / 2.0), start).path
    times_s = np.cumsum(path[:, -1])
    assert len(path) >= steps and times_s[-1] == pytest.approx(2.0)
    expected = start.tips[0].xyz + np.outer(times_s / 2.0, shift_m)
    np.testing.assert_allclose(tip_poses(ARM.chain, path[:, ARM.columns])[:, :3, 3], expected, atol=1e-7)


@pytest.mark.parametrize("turns", [25.0, 1e200])
def test_a_move_of_too_many_steps_is_refused(ready, turns):
    planner, start = ready
    x, y, z = start.tips[0].xyz
    with pytest.raises(Refused, match=r"split it|over an hour"):
        planner.plan(Arc(Target(0, (x, y, z)), (x + 0.005, y, z), 2, turns * math.tau, 1.0), start)


def test_pieces_that_add_up_to_more_steps_than_the_mailbox_takes_are_refused():
    planner = Planner(load_robot("braccio"))
    start = planner.waypoint(planner.park)
    planner._walk = lambda *_: np.tile(np.append(start.point, 0.001), (MAX_MOVE_SEGMENTS + 1, 1))
    with pytest.raises(Refused, match="split it into shorter ones"):
        planner.plan(Line((Target(0, start.tips[0].xyz),), 0.01), start)
