"""From streamed targets to the goals that the loop's `Stream` chases: the planner's own walk, a row a tick."""

import math
from collections.abc import Mapping, Sequence

import msgspec

from elastiq.arrays import Floats
from elastiq.motion.curves import UPRIGHT
from elastiq.motion.goal_kernels import thin
from elastiq.motion.moves import Angles, JointMove, Line, Refusal, Refused, Target, filled
from elastiq.motion.pace import TooSlow
from elastiq.motion.planner import Plan, Planner, Waypoint
from elastiq.motion.sliding import Slider
from elastiq.motion.stream import AT_ONCE
from elastiq.robot.model import Robot

GOAL_STEP_REACHES = 0.05  # the most that the goal advances on a tick, so that the tip keeps near the line


class Aim(msgspec.Struct):
    """All that a stream is heading for."""

    targets: tuple[Target, ...]
    joints: Mapping[int, float]
    end: Waypoint
    falls_short: bool = False  # it slides, and `targets` keep the angles that it set out with


class Aimer:
    def __init__(self, robot: Robot, planner: Planner) -> None:
        self._planner, self._thin = planner, thin.bind()
        self._columns = [frozenset(limb.columns.tolist()) for limb in robot.limbs]
        # As a feed, it makes a path's times count the goal's steps.
        self.step_m = GOAL_STEP_REACHES * min((limb.chain.reach_m for limb in robot.limbs), default=1.0)
        self._slider = Slider(robot, planner, self.step_m)
        self._has_angles = [limb.goal != "position" for limb in robot.limbs]

    def aim(
        self,
        start: Waypoint,
        targets: Sequence[Target],
        joints: Mapping[int, float],
        earlier: Aim | None,
        slide: bool = False,
    ) -> tuple[Aim, Floats]:
        """The aim, and its goals. Raises Refused unless straight lines lead there from `start`, or it may `slide`."""
        sets_joints, given = bool(joints), targets
        if earlier is not None and earlier.falls_short:
            targets, earlier = _going_on(targets, earlier) if slide else (targets, None)
        if earlier is not None and (earlier.joints or not _replaces(targets, earlier.targets)):
            targets, joints = self._merged(targets, joints, earlier, start)
        targets, falls_short = tuple(targets), False
        if joints:
            plan = self._planner.plan_unbalanced(JointMove(joints), start)
            start = plan.end
        if slide and targets:
            asked = {target.limb for target in given if target.rpy}
            plan, targets, falls_short = self._line_or_slide(
                start, targets, asked, bool(earlier and earlier.falls_short)
            )
        elif targets:
            try:
                plan = self._planner.plan_quickly(Line(targets, self.step_m), start)
            except TooSlow:  # a stream has no feed to blame
                raise Refused(Refusal.TARGET, "the target is far out of reach; check its units") from None
        goals = plan.path[: self._thin(plan.path, AT_ONCE if sets_joints else 0.0)]
        return Aim(targets, joints, plan.end, falls_short), goals

    def _line_or_slide(
        self, start: Waypoint, targets: tuple[Target, ...], asked: set[int], was_sliding: bool
    ) -> tuple[Plan, tuple[Target, ...], bool]:
        """The plan, its targets, and whether it slides. A refusal is slow, so a slide under way goes on first."""
        whole = tuple(self._with_angles(target, start) for target in targets) if was_sliding else ()
        slid = self._slider.slide(whole, asked, start) if was_sliding else None
        if slid is None or not self._slider.leaves_no_hope(whole, slid.end):
            try:
                return self._planner.hasty.plan_quickly(Line(targets, self.step_m), start), targets, False
            except Refused as refusal:
                if refusal.kind is not Refusal.TARGET:
                    raise
        whole = whole or tuple(self._with_angles(target, start) for target in targets)
        return slid or self._slider.slide(whole, asked, start), whole, True

    def _with_angles(self, target: Target, start: Waypoint) -> Target:
        """A slide lets the angles give a little. Kept from one slide's end to the next, they would drift."""
        return (
            target._replace(rpy=self._unfinished_turn(target, start, {})) if self._has_angles[target.limb] else target
        )

    def _merged(
        self, targets: Sequence[Target], joints: Mapping[int, float], earlier: Aim, start: Waypoint
    ) -> tuple[Sequence[Target], Mapping[int, float]]:
        """The latest wins, limb by limb: what a new line leaves out keeps its target."""
        by_limb = {old.limb: old for old in earlier.targets if not joints or self._columns[old.limb].isdisjoint(joints)}
        twists: dict[int, float] = {}
        for target in targets:
            rpy, old = target.rpy, by_limb.get(target.limb, target).rpy
            if old and start is not earlier.end and (earlier.joints or _leaves_out(rpy, old)):
                rpy = self._unfinished_turn(target, earlier.end, twists)
            by_limb[target.limb] = target if rpy is target.rpy else Target(target.limb, target.xyz, rpy)
        if earlier.joints:
            solved = frozenset[int]().union(*(self._columns[limb] for limb in by_limb))
            joints = {joint: value for joint, value in earlier.joints.items() if joint not in solved} | dict(joints)
        return list(by_limb.values()), {**twists, **joints}

    def _unfinished_turn(self, target: Target, end: Waypoint, twists: dict[int, float]) -> Angles:
        """A target's angles, with those that it leaves out as at `end`. A twist that is under way goes in `twists`."""
        given = target.rpy or (None, None, None)
        turner = self._planner.turners.get(target.limb)
        roll, pitch, yaw = filled(given, self._planner.angles(target.limb, end, given[0] is not None))
        if turner is None:
            return roll, pitch, yaw
        if turner.facing.twister is not None and given[0] is None and given[2] is None:
            column = int(turner.walker.columns[turner.facing.twister])
            twists[column] = float(end.point[column])
        aims = turner.walker.limb.goal == "axis" and turner.facing.twister is None
        return given[0], pitch, yaw if aims and abs(math.sin(pitch)) > UPRIGHT else given[2]


def _going_on(targets: Sequence[Target], earlier: Aim) -> tuple[Sequence[Target], Aim]:
    """After a slide: the targets with the angles that they leave out, and the aim of the other limbs."""
    others, whole = {old.limb: old for old in earlier.targets}, []
    for target in targets:
        new, old = target.rpy or (None, None, None), others.pop(target.limb, target).rpy
        if old and (new[0] is None or old[0] is not None):  # a pitch means another thing beside a roll
            roll, pitch, yaw = (theirs if mine is None else mine for mine, theirs in zip(new, old, strict=True))
            target = target._replace(rpy=(roll, pitch, yaw))
        whole.append(target)
    return whole, msgspec.structs.replace(earlier, targets=tuple(others.values()))


def _leaves_out(new: Angles | None, old: Angles) -> bool:
    if new is None:
        return True
    return (new[0] is None is not old[0]) or (new[1] is None is not old[1]) or (new[2] is None is not old[2])


def _replaces(targets: Sequence[Target], earlier: tuple[Target, ...]) -> bool:
    """Whether new targets leave nothing of the earlier ones to keep, as is usual."""
    if len(targets) != len(earlier):
        return False
    for index, old in enumerate(earlier):
        new = targets[index]
        if new.limb != old.limb or (old.rpy and _leaves_out(new.rpy, old.rpy)):
            return False
    return True
