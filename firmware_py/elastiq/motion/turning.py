"""Meeting the angles of a target on a `pitch` or `axis` limb, whose own solver keeps only some of them.

That solver finds the place and the slope or direction. A last joint that twists the tool then makes up what it can,
and any other spare joints the rest. Whatever comes out is judged by forward kinematics against the whole wish.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.polynomial.sampling import latin_hypercube
from elastiq.ik.solver import Solver
from elastiq.ik.unreachable import Unreachable
from elastiq.kinematics.angles import wrapped
from elastiq.kinematics.frames import rotation_from_rpy, transform
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import Pose
from elastiq.motion.facing import ANGLE_TOLERANCE_RAD, Facing, Wish
from elastiq.motion.moves import Refusal, Refused, Stuck, Target, WayOut
from elastiq.motion.tool_angles import twist_along
from elastiq.motion.trajectory import MAX_MOVE_SEGMENTS
from elastiq.motion.walk import Walker
from elastiq.robot.model import Robot

SEEDS = 64
STEERING_STEP_RAD = 0.01
ARRIVED_RAD = 1e-3
SLOPE_STEP_DEG = 5  # of the slopes that a refusal suggests

_STEERING_SLACK = math.sqrt(2.0)  # times the longest step of a walk, which doubles its sag


class Turner:
    """One limb. Joint values here are the limb's."""

    def __init__(self, robot: Robot, walker: Walker) -> None:
        self.walker, self.facing = walker, Facing(robot, walker.limb)
        self._forward, self._tolerance_rad = walker.limb.chain.forward, ANGLE_TOLERANCE_RAD + walker.limb.tolerance_rad
        self.twist_along = twist_along.bind(self.facing.tool, walker.columns, self._tolerance_rad)

    @functools.cached_property
    def _whole_solver(self) -> Solver:
        tolerance = max(ANGLE_TOLERANCE_RAD, self.walker.limb.tolerance_rad)
        return self.walker.limb.solver(goal="pose", method="elastic", angle_tolerance=tolerance)

    @functools.cached_property
    def _place_solver(self) -> Solver:
        return self.walker.limb.solver(goal="position", method="elastic")

    def meets(self, wish: Wish, joints: Floats) -> Floats | None:
        """These joints with the tool twisted to the wish, if that is all that it takes."""
        joints, miss = self.facing.twisted(wish, joints)
        return joints if miss <= self._tolerance_rad else None

    def solve(self, wish: Wish, start: Floats) -> tuple[Floats, Pose]:
        """The joints for a wish, on any branch, and the pose that later moves keep."""
        try:
            first = self.walker.solve(wish.pose, start)
        except Stuck:  # a pose at the very edge of reach may be outside it once it is rounded
            if wish.whole and (found := self._solve_whole(wish, rotation_from_rpy(wish.pose.rpy), start)):
                return found
            raise
        tried = []
        for joints in itertools.chain([first], self._other_answers(wish, start)):
            if (met := self.meets(wish, joints)) is not None:
                return met, wish.pose
            tried.append(joints)
        nearest, miss = min((self.facing.twisted(wish, joints) for joints in tried), key=lambda pair: pair[1])
        if found := self._solve_whole(wish, self._wanted(wish, nearest, miss), start):
            return found
        raise self._refusal(wish, nearest, miss)

    def _other_answers(self, wish: Wish, start: Floats) -> Iterator[Floats]:
        """Nearest first. From each seed the solver stays on that seed's branch if it can."""
        chain, free = self.walker.limb.chain, self.walker.free
        seeds = latin_hypercube(
            np.maximum(chain.lower, start - math.pi), np.minimum(chain.upper, start + math.pi), SEEDS
        )
        targets = np.tile(transform(rotation_from_rpy(wish.pose.rpy), wish.pose.xyz), (SEEDS, 1, 1))
        found = self.walker.solver.solve_many(targets, seeds, threads=1)
        answers = found.q[found.solved]
        answers[:, free] = start[free]
        answers = answers[np.unique(answers.round(2), axis=0, return_index=True)[1]]
        for joints in answers[np.linalg.norm(answers - start, axis=1).argsort(), None]:
            if self.walker.solver.track(wish.pose.row()[None], joints, joints):
                yield joints[0]

    def _wanted(self, wish: Wish, joints: Floats, miss: float) -> Floats:
        tool = self._forward(joints)
        if miss == math.inf:  # it leans the wrong way: half a turn about the vertical, and half back about its own z
            tool[:2, :3] *= -1.0
            tool[:3, :2] *= -1.0
        return self.facing.wanted(wish, tool)

    def _solve_whole(self, wish: Wish, rotation: Floats, start: Floats) -> tuple[Floats, Pose] | None:
        pose = Pose.of_matrix(target := transform(rotation, wish.pose.xyz))
        try:
            joints = self._whole_solver.solve(target, start)[None]
        except Unreachable:
            return None
        self._whole_solver.track(pose.row()[None], joints, joints)  # which polishes it
        if not (wish.whole or wish.plumb or wish.yaw is not None):
            joints[0, self.walker.free] = start[self.walker.free]
        exact = self.walker.solver.track(pose.row()[None], joints, polished := joints.copy())
        if exact and self.meets(wish, polished[0]) is not None:
            return polished[0], pose
        return joints[0], Pose(pose.xyz, Pose.of_matrix(self._forward(joints[0])).rpy)

    def _refusal(self, wish: Wish, nearest: Floats, miss: float) -> Refused:
        name = self.walker.limb.name
        if miss == math.inf:
            return Stuck(name, f"{name}: the tool can lean only the other way at the target")
        tool, why = self._forward(nearest), "no joint can turn the tool that way at the target"
        aimed = tool[:3, 2] @ self.facing.wanted(wish, tool)[:, 2] >= math.cos(ANGLE_TOLERANCE_RAD)
        if aimed and self.facing.twister is not None:
            joint = self.walker.limb.chain.joint_names[self.facing.twister]
            why = f"joint {joint} would pass its limit by {math.degrees(miss):.1f} degrees"
        return Refused(Refusal.TARGET, f"{name}: {why}", WayOut(rpy=Pose.of_matrix(tool).rpy))

    def way_out(self, known: WayOut, target: Target, start: Floats, held: Vector) -> WayOut:
        """The slope that a refused target has, if another would help; and the nearest that puts its place in reach."""
        wish = self.facing.wish(target, start, held)
        asked = wish.pose.rpy[1]
        if wish.whole or wish.plumb:
            asked = self.facing.slope(transform(rotation_from_rpy(wish.pose.rpy), target.xyz))
        way = known._replace(slope=asked, kept=target.rpy is None or target.rpy[1] is None)
        if way.any_path:
            return way
        try:
            reached = self.facing.slope(self._forward(self._place_solver.solve(target.xyz, start)))
        except Unreachable:
            return known
        first, last = math.degrees(asked), math.degrees(asked + wrapped(reached - asked))
        step = SLOPE_STEP_DEG if last > first else -SLOPE_STEP_DEG
        steps = range(step * (math.floor(first / step + 1e-6) + 1), round(last) + step, step)
        for degrees in *steps, math.floor(10 * last) / 10, math.ceil(10 * last) / 10:  # as they will be shown
            slope = wrapped(math.radians(degrees))
            wish = self.facing.wish(Target(target.limb, target.xyz, (None, slope, None)), start, held)
            with contextlib.suppress(Unreachable):
                matrix = transform(rotation_from_rpy(wish.pose.rpy), target.xyz)
                if self.meets(wish, self.walker.solver.solve(matrix, start)) is not None:
                    return way._replace(other_slope=slope)
        return way

    def steered(self, path: Floats, start: Floats, end: Floats) -> Floats | None:
        """The path with the limb's spare freedom moved evenly, so that it ends on `end`; or None if it cannot be."""
        walker, columns = self.walker, self.walker.columns
        change = end - path[-1, columns]
        if not np.delete(change, walker.free).any():
            path[:, columns] += np.outer(path[:, -1].cumsum(), change)
            return path
        parts = math.ceil(np.abs(change).sum() / STEERING_STEP_RAD / len(path))
        if parts * len(path) > MAX_MOVE_SEGMENTS:
            return None
        steps = np.diff(path[:, :-1], axis=0, prepend=start[None])
        path = np.column_stack([steps, path[:, -1]]).repeat(parts, axis=0)
        path /= parts
        path[:, :-1] = start + path[:, :-1].cumsum(axis=0)
        poses = np.array([Pose.of_matrix(tool).row() for tool in self._forward(path[:, columns])])
        joints = np.ascontiguousarray(path[:, columns] + np.outer(path[:, -1].cumsum(), change))
        if walker.solver.track(poses, joints, joints) < len(path) or math.dist(joints[-1], end) > ARRIVED_RAD:
            return None
        if (walker.step_sizes(np.vstack([start[columns], joints])) > _STEERING_SLACK)[path[:, -1] > 0].any():
            return None
        path[:, columns] = joints
        return path
