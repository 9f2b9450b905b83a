"""The kernels of `aiming` and `next_goal`. Apart from those, a library's key need not cover the whole planner."""

import math
from collections.abc import Callable
from typing import Annotated

from elastiq.arrays import Floats
from elastiq.collision.sweep import Lookout, may_touch
from elastiq.kinematics.quaternion import dot, subtract
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy
from elastiq.motion.curves import ZERO, CurveFields
from elastiq.motion.stepping import ARRIVED, Steppers
from elastiq.native import Out, Ref, Rows, Struct, Table, entry, new_array, scratch

_MOST_LIMBS = 32


class _Lines(Struct):
    curves: Annotated[Table[CurveFields], _MOST_LIMBS]


class Checks(Struct):
    walk: Callable[
        [Steppers, Rows[float], list[int], Table[CurveFields], Table[float], float], tuple[int, int, float, float]
    ]
    steppers: Ref[Steppers]
    lookout: Ref[Lookout]
    longest_m: float
    path: Rows[float]
    goal: Table[float]


@entry()
def accept(
    checks: Checks,
    chased: Table[float],
    start: Table[float],
    limbs: list[int],
    tips: list[tuple[Vector, Vector]],
    ends: list[tuple[Vector, Vector]],
) -> Floats | None:
    """The point at which these limbs' tips are at `ends`, if lines lead there from `start`, and that is `chased`."""
    lines, is_sound = scratch(_Lines).curves, len(limbs) <= _MOST_LIMBS
    for column in range(len(start)):
        is_sound &= chased[column] == start[column]
    for index in range(len(limbs) if is_sound else 0):
        xyz, rpy = tips[limbs[index]]
        shift = subtract(ends[limbs[index]][0], xyz)
        is_sound &= math.sqrt(dot(shift, shift)) < checks.longest_m
        lines[index] = xyz, rpy, shift, ZERO, ZERO, ZERO
    if is_sound:
        rows, stuck, _, _ = checks.walk(checks.steppers, checks.path, limbs, lines[: len(limbs)], start, 0.0)
        is_sound = stuck == ARRIVED and not may_touch(checks.lookout, start, checks.path[:rows])
        if is_sound:
            copy(checks.path[rows - 1], checks.goal, len(start))
    return new_array(checks.goal[: len(start)], is_sound)


@entry()
def thin(path: Out[Rows[float]], first_time: float) -> int:
    """Keep the row at which the path's time reaches each whole number, and the last. Returns how many there are."""
    time_column, time, kept = path.shape[1] - 1, 0.0, 0
    for row in range(len(path)):
        time += path[row][time_column]
        if time >= kept + 1 or row == len(path) - 1:
            copy(path[row], path[kept], time_column)
            kept += 1
    path[0][time_column] = first_time
    return kept
