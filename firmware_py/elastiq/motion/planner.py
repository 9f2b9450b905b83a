"""From a move to a path that has been checked from end to end. Planning changes nothing: it returns or refuses."""

import copy
import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.tree import Vector
from elastiq.motion import curves
from elastiq.motion.balance import Balance
from elastiq.motion.curves import Pose
from elastiq.motion.departure import answers, walk_from_any_pose
from elastiq.motion.detours import Choices, Detours
from elastiq.motion.gait.patterns import Stance, can_walk
from elastiq.motion.lookahead import CHORD_TOLERANCE_SHARE
from elastiq.motion.moves import (
    Arc,
    Blocked,
    BodyMove,
    JointMove,
    Line,
    Move,
    PoseMove,
    Rapid,
    Refusal,
    Refused,
    Stuck,
    Target,
    filled,
)
from elastiq.motion.pace import MAX_MOVE_S, TimeLimit, TooSlow
from elastiq.motion.spare import has_spare_joints, walk_with_spare_joints
from elastiq.motion.trajectory import BODY_AT_ORIGIN, BODY_COLUMNS, MAX_MOVE_SEGMENTS
from elastiq.motion.walk import TOO_LONG, Walk, Walker, Walkers, free_joints
from elastiq.robot.model import Limb, Robot
from elastiq.robot.surroundings import scene_of

if TYPE_CHECKING:
    from elastiq.motion.turning import Turner

MAX_DISTANCE_M = 1000.0
STILL_DEG = 1e-5  # a timed move that is shorter is a wait

Bend = tuple[Vector, int | Vector, float]  # as in an `Arc`


class Waypoint(msgspec.Struct, frozen=True):
    """Where a move starts or ends. The poses are as commanded, so relative moves gather no error from the solver."""

    point: Floats
    tips: tuple[Pose, ...]
    body: Pose


class Plan(msgspec.Struct, frozen=True):
    path: Floats
    end: Waypoint


class Planner:
    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.walkers = Walkers(map(self._walker, robot.limbs))
        self._quick_walk: Walk = functools.partial(walk_from_any_pose, self.walkers)
        self._walk = self._quick_walk
        if any(map(has_spare_joints, self.walkers)):
            self._walk = functools.partial(walk_with_spare_joints, self.walkers)
        self.turners = self._new_turners()
        self.scene = scene_of(robot)
        self.detours = Detours(robot, self.walkers, self.scene)
        self._time_limit, self._balance = TimeLimit(robot), Balance.of(robot)
        self.park = np.concatenate([robot.park, BODY_AT_ORIGIN])

    @functools.cached_property
    def stance(self) -> Stance | None:
        """None for a robot with too few legs to walk."""
        return (
            Stance(self._robot, [walker.solver.tracker for walker in self.walkers]) if can_walk(self._robot) else None
        )

    @functools.cached_property
    def hasty(self) -> "Planner":
        """This planner, for callers that expect refusals and show none: a slide, a bisection, a survey of the reach.

        What it accepts has passed every check. It refuses with no long search and no diagnosis, so its reasons are
        bare, and now and then it gives up on a target that only a long search would find.
        """
        twin = copy.copy(self)
        twin.walkers = Walkers(walker._replace(hasty=True) for walker in self.walkers)
        twin._walk = twin._quick_walk = functools.partial(walk_from_any_pose, twin.walkers)
        twin.turners = twin._new_turners()
        return twin

    def _new_turners(self) -> dict[int, "Turner"]:
        turners = {}
        for index, walker in enumerate(self.walkers):
            if walker.limb.goal in ("pitch", "axis"):
                from elastiq.motion import turning, turning_walk

                turners[index], self._walk_turning = turning.Turner(self._robot, walker), turning_walk.walk_turning
        return turners

    def _walker(self, limb: Limb) -> Walker:
        chord_tolerance_m = CHORD_TOLERANCE_SHARE * self._robot.motion.corner_tolerance_mm / 1000
        return Walker(
            limb,
            limb.solver(),
            np.array(limb.columns, dtype=np.int64),
            max(chord_tolerance_m, limb.tolerance_m),
            free_joints(limb),
        )

    def waypoint(self, point: Floats) -> Waypoint:
        tips = tuple(Pose.of_matrix(limb.chain.forward(point[limb.columns])) for limb in self._robot.limbs)
        return Waypoint(point, tips, Pose.of_row(point[-BODY_COLUMNS:]))

    def angles(self, limb: int, at: Waypoint, with_roll: bool) -> Vector:
        """A tip's angles, as a target means them that gives a roll, or that does not."""
        if (turner := self.turners.get(limb)) is None:
            return at.tips[limb].rpy
        return turner.facing.angles(at.point[turner.walker.columns], at.tips[limb].rpy, with_roll)

    def plan(self, move: Move, start: Waypoint) -> Plan:
        plan = self.plan_unbalanced(move, start)
        # A named pose is the file's own word on how the robot can rest, perhaps on parts that the model lacks.
        return plan if self._balance is None or type(move) is PoseMove else self._balanced(plan, start)

    def _balanced(self, plan: Plan, start: Waypoint) -> Plan:
        if self._balance is not None:
            self._balance.check(start.point, plan.path)
        return plan

    def plan_unbalanced(self, move: Move, start: Waypoint) -> Plan:
        """With every check but that of balance, which is its host's affair in a stream."""
        match move:
            case Line():  # with no fields named, the commonest move is matched in a quarter of the time
                return self._follow(move.targets, move.feed_m_s, start, self._walk)
            case Arc(target, centre, axis, angle_rad, feed_m_s):
                _require_near(centre)
                return self._follow([target], feed_m_s, start, self._walk, bend=(centre, axis, angle_rad))
            case Rapid(targets):
                return self._rapid(targets, start)
            case JointMove(values, duration_s):
                return self._straight(self._with_joints(values, start.point), duration_s, start)
            case PoseMove(name, duration_s):
                return self._straight(self._at_pose(name, start.point), duration_s, start, any_path=True)
            case BodyMove(xyz, rpy, feed_m_s):
                return self._move_body(Pose(xyz, rpy), feed_m_s, start)

    def plan_quickly(self, line: Line, start: Waypoint) -> Plan:
        """With no search for other postures, which is too slow for a stream or a held jog key."""
        return self._follow(line.targets, line.feed_m_s, start, self._quick_walk)

    def plan_jog(self, line: Line, start: Waypoint) -> Plan:
        return self._balanced(self.plan_quickly(line, start), start)

    def plan_parking(self, start: Waypoint) -> Plan:
        return self.plan_to(self.park, start)

    def plan_to(self, point: Floats, start: Waypoint) -> Plan:
        """By any path, to a point that is within the limits."""
        return self._straight(point, 0.0, start, any_path=True)

    def pose(self, target: Target, start: Waypoint) -> Pose:
        """Raises Refused for a target that makes no sense, whatever lies on the way to it."""
        _require_near(target.xyz)
        if target.rpy is None:
            return Pose(target.xyz, start.tips[target.limb].rpy)
        limb = self._robot.limbs[target.limb]
        if limb.goal == "position":
            raise Refused(Refusal.UNSUPPORTED, f"{limb.name} has the goal 'position' and takes no orientation")
        roll, pitch, yaw = target.rpy
        _require_near((roll or 0.0, pitch or 0.0, yaw or 0.0))
        kept = start.tips[target.limb].rpy  # a turner has its own way to the angles
        return Pose(target.xyz, kept if target.limb in self.turners else filled(target.rpy, kept))

    def keeps_angles(self, target: Target, held: Vector) -> bool:
        """Whether the angles that a target gives are only those that its tip has already."""
        if (turner := self.turners.get(target.limb)) is not None:
            return turner.facing.holds(target, held)
        return self._robot.limbs[target.limb].goal == "pose" and filled(target.rpy or held, held) == held

    def _with_way_out(self, refusal: Stuck, targets: Sequence[Target], start: Waypoint) -> Stuck:
        refusal.args = (self.scene.with_mend(str(refusal)),)
        for target in targets:
            if (turner := self.turners.get(target.limb)) and turner.walker.limb.name == refusal.limb:
                joints, held = start.point[turner.walker.columns], start.tips[target.limb].rpy
                refusal.advise = functools.partial(turner.way_out, refusal.way_out, target, joints, held)
        return refusal

    def _follow(
        self, targets: Sequence[Target], feed_m_s: float, start: Waypoint, walk: Walk, bend: Bend | None = None
    ) -> Plan:
        """Lines to the targets or, with `bend`, an arc."""
        tips, limbs, shapes, distance_m = list(start.tips), [], [], 0.0
        wishes = {}
        for target in targets:
            limb = target.limb
            tips[limb] = self.pose(target, start)
            shape = curves.line(start.tips[limb], tips[limb], self._robot.limbs[limb].goal)
            if bend:
                shape = curves.bend(shape, *bend)
            limbs.append(limb)
            shapes.append(shape)
            distance_m = max(shape.distance_m, distance_m)
            if target.rpy and (turner := self.turners.get(limb)) and not turner.facing.holds(target, shape.rpy):
                wishes[limb] = turner, turner.facing.wish(target, start.point[turner.walker.columns], shape.rpy)
        duration_s = _duration_s(distance_m, feed_m_s)
        try:
            if wishes:
                turned = self._walk_turning(walk, dict(zip(limbs, shapes, strict=True)), wishes, start.point)
                path, duration_s = turned.path, _duration_s(turned.distance_m, feed_m_s)
                path[:, -1] *= duration_s
                tips = [turned.poses.get(limb, tip) for limb, tip in enumerate(tips)]
            else:
                path = walk(limbs, shapes, start.point, duration_s)
        except Stuck as refusal:
            raise self._with_way_out(refusal, targets, start) from None
        return self._checked(path, duration_s, start, Waypoint(path[-1, :-1], tuple(tips), start.body))

    def _move_body(self, body: Pose, feed_m_s: float, start: Waypoint) -> Plan:
        feet = [index for index, limb in enumerate(self._robot.limbs) if limb.planted]
        if not feet:
            raise Refused(Refusal.UNSUPPORTED, "this robot has no planted limbs, so its body cannot move")
        _require_near(body.xyz + body.rpy)
        line, tips = curves.line(start.body, body), list(start.tips)
        shapes, ends = curves.planted([tips[foot] for foot in feet], line)
        for foot, end in zip(feet, ends, strict=True):
            tips[foot] = end
        duration_s = _duration_s(line.distance_m, feed_m_s)
        path = self._walk(feet, [*shapes, line], start.point, duration_s)
        return self._checked(path, duration_s, start, Waypoint(path[-1, :-1], tuple(tips), body))

    def _rapid(self, targets: Sequence[Target], start: Waypoint) -> Plan:
        point, tips = start.point.copy(), list(start.tips)
        for target in targets:
            tips[target.limb] = self.pose(target, start)
        for target in targets:
            try:
                point[self.walkers[target.limb].columns], tips[target.limb] = self._solve(target, start, tips)
            except Stuck as refusal:
                raise self._with_way_out(refusal, targets, start) from None
        end = Waypoint(point, tuple(tips), start.body)
        return self._by_any_path(
            0.0, start, end, lambda: {each.limb: self._others(each, start, end) for each in targets}
        )

    def _others(self, target: Target, start: Waypoint, end: Waypoint) -> list[Floats]:
        """Other joints that meet a target as well as those at `end` do."""
        walker, turner = self.walkers[target.limb], self.turners.get(target.limb)
        others = answers(walker, end.tips[target.limb], end.point[walker.columns])[1:]
        if turner is None:
            return others
        wish = turner.facing.wish(target, start.point[walker.columns], start.tips[target.limb].rpy)
        return [met for joints in others if (met := turner.meets(wish, joints)) is not None]

    def _solve(self, target: Target, start: Waypoint, tips: Sequence[Pose]) -> tuple[Floats, Pose]:
        walker, turner = self.walkers[target.limb], self.turners.get(target.limb)
        joints = start.point[walker.columns]
        if turner is None:
            return walker.solve(tips[target.limb], joints), tips[target.limb]
        wish = turner.facing.wish(target, joints, start.tips[target.limb].rpy)
        return turner.solve(wish if target.rpy else wish._replace(pose=tips[target.limb]), joints)

    def _at_pose(self, name: str, point: Floats) -> Floats:
        if name not in self._robot.poses:
            raise Refused(Refusal.UNSUPPORTED, f"there is no pose '{name}'; choose from {', '.join(self._robot.poses)}")
        values = self._robot.poses[name]
        point = self._with_joints(values, point)
        if any(limb.planted and not values.keys().isdisjoint(limb.columns) for limb in self._robot.limbs):
            point[-BODY_COLUMNS:] = BODY_AT_ORIGIN
        return point

    def _with_joints(self, values: Mapping[int, float], point: Floats) -> Floats:
        _require_near(list(values.values()))
        point = point.copy()
        point[list(values)] = list(values.values())
        # The limits are linear, so a straight joint move between two legal points stays legal.
        if broken := self._robot.broken_limit(point[:-BODY_COLUMNS]):
            raise Refused(Refusal.TARGET, broken.rstrip("."))
        return point

    def _straight(self, point: Floats, duration_s: float, start: Waypoint, any_path: bool = False) -> Plan:
        if not 0.0 <= duration_s <= MAX_MOVE_S:
            raise Refused(Refusal.TARGET, f"a move's duration must be from 0 to {MAX_MOVE_S:.0f} s")
        end, unmoved = self.waypoint(point), point == start.point
        for turner in self.turners.values():  # a twist changes nothing that such a limb keeps
            unmoved[turner.walker.columns[-1]] |= turner.facing.twister is not None
        limbs = zip(self._robot.limbs, start.tips, end.tips, strict=True)
        tips = tuple(old if unmoved[limb.columns].all() else new for limb, old, new in limbs)
        body = start.body if unmoved[-BODY_COLUMNS:].all() else end.body
        if duration_s > 0.0 and np.abs(self._robot.coupling @ (point - start.point)[:-BODY_COLUMNS]).max() < STILL_DEG:
            return Plan(np.append(point, -duration_s)[None], Waypoint(point, tips, body))
        if any_path:
            return self._by_any_path(duration_s, start, Waypoint(point, tips, body), dict)
        return self._checked(np.append(point, duration_s)[None], duration_s, start, Waypoint(point, tips, body))

    def _by_any_path(self, duration_s: float, start: Waypoint, end: Waypoint, choices: Choices) -> Plan:
        """Straight if that is clear, and otherwise round."""
        try:
            return self._checked(np.append(end.point, duration_s)[None], duration_s, start, end)
        except Blocked as blocked:
            path = self.detours.path(start.point, end.point, duration_s, choices, blocked)
        return self._checked(path, duration_s, start, Waypoint(path[-1, :-1], end.tips, end.body))

    def _checked(self, path: Floats, asked_s: float, start: Waypoint, end: Waypoint) -> Plan:
        if len(path) > MAX_MOVE_SEGMENTS:  # its pieces were walked one by one
            raise Refused(Refusal.TARGET, TOO_LONG)
        self._time_limit.check(start.point, path, asked_s)
        if reason := self.scene.contact(start.point, path):
            raise Blocked(Refusal.TARGET, reason)
        return Plan(path, end)


def _duration_s(distance_m: float, feed_m_s: float) -> float:
    if not (feed_m_s > 0.0 and distance_m <= MAX_MOVE_S * feed_m_s):
        raise TooSlow("the move would take over an hour; check its target and its feed")
    return distance_m / feed_m_s


def _require_near(values: Sequence[float]) -> None:
    if not math.hypot(*values) < MAX_DISTANCE_M:
        raise Refused(Refusal.TARGET, "the target is far out of reach, or is not a number")
