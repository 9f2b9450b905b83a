"""The usual target of a stream: so near the last that it is a single goal, and turning no tool.

It gets the planner's own walk and sweep, from one kernel. That takes microseconds and searches for nothing, so no other
thread need run meanwhile. Whatever it cannot accept is left to `aiming`, which can also say why.
"""

from collections.abc import Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.motion import goal_kernels
from elastiq.motion.curves import Pose
from elastiq.motion.moves import Target
from elastiq.motion.planner import Planner, Waypoint
from elastiq.motion.stepping import SHORT_ROWS, step_along

_new_tuple = tuple.__new__  # makes a NamedTuple in a third of the time


class NextGoal:
    """`chased` is kept up to date with the loop's goal. `path` holds the last goal found, for the mailbox."""

    def __init__(self, planner: Planner, chased: Floats, longest_m: float) -> None:
        self.path, self._keeps_angles = np.zeros((1, len(chased) + 1)), planner.keeps_angles
        checks = goal_kernels.Checks(
            walk=step_along,
            steppers=planner.walkers.steppers,
            lookout=planner.scene.lookout,
            longest_m=longest_m if planner.walkers.are_quick else 0.0,
            path=np.empty((SHORT_ROWS, len(chased) + 1)),
            goal=self.path[0],
        )
        self.limbs: list[int] | None = None  # those of the last targets, or None while the next must be planned
        self._accept = goal_kernels.accept.bind(checks, chased)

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
