"""The walk itself: sample each limb's curve, track it with that limb's solver, and accept the step or halve it."""

import math
from typing import Annotated

from elastiq.ik.elastic.model import PerJoint
from elastiq.ik.search.tracking import Tracker
from elastiq.kinematics.quaternion import dot
from elastiq.kinematics.vectors import copy
from elastiq.motion.curves import CurveFields, length_m, sample
from elastiq.native import Out, Ref, Rows, Struct, Table, entry, kernel, scratch

MAX_TURN_STEP_RAD = 0.03
MAX_JOINT_STEP_RAD = 0.1
MAX_HALVINGS = 20
STEADY_STEPS = 8  # after a change of step, before it may double
SHORT_ROWS = 32  # a walk with room for more lets other threads run
ARRIVED, NO_ROOM = -1, -2  # in place of the limb that is stuck

_MOST_PARTS = 1e12  # so that halving cannot overflow


class Stepper(Struct):
    """One limb."""

    tracker: Ref[Tracker]
    columns: Table[int]  # its joints' places in a point
    levers_m: Table[float]
    step_m: float
    chord_tolerance_m: float


class Steppers(Struct):
    limbs: Table[Stepper]


class _Step(Struct):
    pose: Annotated[Table[float], 7]
    q: PerJoint


@kernel()
def parts_for(curve: CurveFields, step_m: float, chord_tolerance_m: float) -> int:
    """How many equal steps keep to a limb's longest step, to its chord tolerance, and to the largest turn."""
    _, _, _, turn, _, spin = curve
    along_m, spin_rad = length_m(curve), math.sqrt(dot(spin, spin))
    for_sag = math.sqrt(along_m * spin_rad / (8.0 * chord_tolerance_m))
    for_turn = max(spin_rad, math.sqrt(dot(turn, turn))) / MAX_TURN_STEP_RAD
    return math.ceil(min(max(max(1.0, along_m / step_m), max(for_sag, for_turn)), _MOST_PARTS))


@kernel()
def _step(limb: Stepper, curve: CurveFields, u: float, point: Table[float]) -> float:
    """Move a limb's joints in `point` on to u. Returns how many such steps would fit in the longest that is allowed.

    Between two answers the joints move in a straight line. The tip's second derivative along it is at most
    (sum of lever |dq|) (sum of |dq|), and so the tip leaves the chord by at most an eighth of that.
    """
    step, columns = scratch(_Step), limb.columns
    q = step.q[: len(columns)]
    for joint in range(len(q)):
        q[joint] = point[columns[joint]]
    sample(curve, u, step.pose)
    if not limb.tracker.step(limb.tracker.state, step.pose, q, q):
        return 0.0
    swing_m = turn = 0.0
    for joint in range(len(q)):
        change = abs(q[joint] - point[columns[joint]])
        swing_m += limb.levers_m[joint] * change
        turn += change
        point[columns[joint]] = q[joint]
    return min(math.sqrt(8.0 * limb.chord_tolerance_m / (swing_m * turn)), MAX_JOINT_STEP_RAD / turn)


@entry(nogil_rows=SHORT_ROWS + 1)
def step_along(
    robot: Steppers,
    path: Out[Rows[float]],
    limbs: list[int],
    curves: list[CurveFields],
    start: Table[float],
    duration_s: float,
) -> tuple[int, int, float, float]:
    """Fill `path` from the point `start`. A curve beyond the limbs' is the body's.

    Returns the rows filled, the place in `limbs` of one that is stuck (or ARRIVED or NO_ROOM), how far the walk got
    from 0 to 1, and its longest step in that measure.
    """
    coarsest = 1
    for index in range(len(limbs)):
        limb = robot.limbs[limbs[index]]
        coarsest = max(coarsest, parts_for(curves[index], limb.step_m, limb.chord_tolerance_m))
    parts, done, rows, steady, columns, stuck = coarsest, 0, 0, 0, len(start), ARRIVED
    while done < parts:
        if rows == len(path) or len(path) <= SHORT_ROWS < coarsest:
            stuck = NO_ROOM
            break
        point, u, room, index = path[rows], (done + 1) / parts, math.inf, 0
        copy(path[rows - 1] if rows else start, point, columns)
        while index < len(limbs) and room >= 1.0:
            room = min(room, _step(robot.limbs[limbs[index]], curves[index], u, point))
            index += 1
        if room >= 1.0:
            if len(curves) > len(limbs):
                sample(curves[len(limbs)], u, point[columns - 7 :])
            point[columns] = duration_s / parts
            done, rows, steady = done + 1, rows + 1, steady + 1
            if parts > coarsest and room >= 2.0 and steady >= STEADY_STEPS and done % 2 == 0:
                parts, done, steady = parts // 2, done // 2, 0
        elif parts < coarsest << MAX_HALVINGS:
            parts, done, steady = 2 * parts, 2 * done, 0
        else:
            stuck = index - 1
            break
    return rows, stuck, done / parts, 1.0 / coarsest
