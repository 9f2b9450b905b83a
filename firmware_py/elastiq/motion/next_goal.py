"""The usual target of a stream: so near the last that it is a single goal, and turning no tool.

It gets the planner's own walk and sweep, from one kernel. That takes microseconds and searches for nothing, so no other
thread need run meanwhile. Whatever it cannot accept is left to `aiming`, which can also say why.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.sweep import Lookout, may_touch
from elastiq.kinematics.quaternion import dot, subtract
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy
from elastiq.motion.curves import ZERO, CurveFields, Pose
from elastiq.motion.moves import Target
from elastiq.motion.planner import Planner, Waypoint
from elastiq.motion.stepping import ARRIVED, SHORT_ROWS, Steppers, step_along
from elastiq.native import Ref, Rows, Struct, Table, entry, new_array, scratch

_MOST_LIMBS = 32

_new_tuple = tuple.__new__  # makes a NamedTuple in a third of the time


class _Lines(Struct):
    curves: Annotated[Table[CurveFields], _MOST_LIMBS]


class _Checks(Struct):
    walk: Callable[
        [Steppers, Rows[float], list[int], Table[CurveFields], Table[float], float], tuple[int, int, float, float]
    ]
    steppers: Ref[Steppers]
    lookout: Ref[Lookout]
    longest_m: float
    path: Rows[float]
    goal: Table[float]


@entry()
def _accept(
    checks: _Checks,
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


class NextGoal:
    """`chased` is kept up to date with the loop's goal. `path` holds the last goal found, for the mailbox."""

    def __init__(self, planner: Planner, chased: Floats, longest_m: float) -> None:
        self.path, self._keeps_angles = np.zeros((1, len(chased) + 1)), planner.keeps_angles
        checks = _Checks(
            walk=step_along,
            steppers=planner.walkers.steppers,
            lookout=planner.scene.lookout,
            longest_m=longest_m if planner.walkers.are_quick else 0.0,
            path=np.empty((SHORT_ROWS, len(chased) + 1)),
            goal=self.path[0],
        )
        self.limbs: list[int] | None = None  # those of the last targets, or None while the next must be planned
        self._accept = _accept.bind(checks, chased)

    def find(self, start: Waypoint, targets: Sequence[Target]) -> Waypoint | None:
        """Where the targets lead from `start`, if they are for `limbs`."""
        tips, limbs, accept = [*start.tips], [], self._accept
        for target in targets:
            limb = target.limb
            held = tips[limb].rpy
            if target.rpy and not self._keeps_angles(target, held):
                return None
            tips[limb] = _new_tuple(Pose, (target.xyz, held))
            limbs.append(limb)
        if limbs != self.limbs or (point := accept(start.point, limbs, [*start.tips], tips)) is None:
            return None
        return Waypoint(point, tuple(tips), start.body)
