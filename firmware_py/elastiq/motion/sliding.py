"""Heading for streamed targets that no line can reach: `Solver.step` slides along whatever is in the way."""

import bisect
import functools
import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.solver import Solver
from elastiq.motion import curves
from elastiq.motion.curves import Pose
from elastiq.motion.moves import Target
from elastiq.motion.planner import Plan, Planner, Waypoint
from elastiq.robot.model import Robot
from elastiq.robot.surroundings import assumed_floors

MAX_STEP_RAD = 0.05
MOST_STEPS = 32  # for one target. The next goes on from wherever the goal has got to
AT_REST_RAD = 1e-4
BLOCKED_RAD = 0.01  # a step along the line moves the joints further, unless something is in the way
# What a radian counts as, in reaches. Angles that were not asked to change all but stay, and the place gives way.
ASKED_WEIGHT, KEPT_WEIGHT = 0.5, 5.0


class Slider:
    def __init__(self, robot: Robot, planner: Planner, step_m: float) -> None:
        self._robot, self._planner, self._step_m = robot, planner, step_m
        self._solver = functools.cache(self._new_solver)

    def _new_solver(self, index: int, weight: float) -> Solver:
        limb = self._robot.limbs[index]
        obstacles = limb.obstacles + assumed_floors(self._robot)
        return limb.solver(method="elastic", obstacles=obstacles, orientation_weight=weight * limb.chain.reach_m)

    def slide(self, targets: Sequence[Target], asked: Collection[int], start: Waypoint) -> Plan:
        """A checked path towards the targets, with a time of 1 for each step of the goal. It may go nowhere.

        `asked` are the limbs whose angles the host gave.
        """
        path = np.tile(np.append(start.point, 0.0), (MOST_STEPS, 1))
        rows = 1
        for target in targets:
            columns = self._planner.walkers[target.limb].columns
            for row, (joints, time) in enumerate(self._steps(target, target.limb not in asked, start)):
                path[row:, columns], path[row, -1], rows = joints, max(path[row, -1], time), max(rows, row + 1)
        path = self._clear_part(path[:rows], start.point)
        return Plan(path, self._planner.waypoint(path[-1, :-1].copy()))

    def _steps(self, target: Target, keeps_angles: bool, start: Waypoint) -> Iterator[tuple[Floats, float]]:
        walker, turner = self._planner.walkers[target.limb], self._planner.turners.get(target.limb)
        solver = self._solver(target.limb, KEPT_WEIGHT if keeps_angles else ASKED_WEIGHT)
        here, joints, pose = start.tips[target.limb], start.point[walker.columns], self._planner.pose(target, start)
        if turner is not None:
            wish = turner.facing.wish(target, joints, here.rpy)
            pose = wish.pose
            if self._leans_over(target, start):  # to the solver a slope has no sign, so it stops at the nearer vertical
                up = sum(math.cos(roll) * math.cos(pitch) for roll, pitch, _ in (here.rpy, pose.rpy))
                pose = Pose(target.xyz, (0.0 if up > 0.0 else math.pi, 0.0, 0.0))
        line = curves.line(here, pose, walker.limb.goal)
        parts, done = min(max(math.ceil(curves.length_m(line) / self._step_m), 1), MOST_STEPS // 2), 0
        for _ in range(MOST_STEPS):  # along the line while it can, and then for its end
            if done < parts:
                done += 1
                matrix = curves.matrix_of(curves.row_at(line, done / parts))
            moved = solver.step(matrix, joints, MAX_STEP_RAD)
            if turner is not None:
                twist = turner.facing.twisted(wish, moved)[0] - moved
                moved += twist.clip(-MAX_STEP_RAD, MAX_STEP_RAD)
            change, joints = float(abs(moved - joints).max()), moved
            yield joints, change / MAX_STEP_RAD
            if done == parts and change < AT_REST_RAD:
                return
            if change < BLOCKED_RAD:
                done = max(done, parts - 1)

    def _leans_over(self, target: Target, start: Waypoint) -> bool:
        if (turner := self._planner.turners.get(target.limb)) is None:
            return False
        joints = start.point[turner.walker.columns]
        return turner.facing.wish(target, joints, start.tips[target.limb].rpy).side * turner.facing.side(joints) < 0.0

    def leaves_no_hope(self, targets: Sequence[Target], end: Waypoint) -> bool:
        """Whether a slide has ended so far from a target that no line would do better."""
        return any(
            math.dist(target.xyz, end.tips[target.limb].xyz) > self._step_m and not self._leans_over(target, end)
            for target in targets
        )

    def _clear_part(self, path: Floats, start: Floats) -> Floats:
        """A limb's solver does not know the rest of the robot, so the path ends before whatever else it would touch."""

        def is_blocked(rows: int) -> bool:
            return self._planner.scene.contact(start, path[:rows]) is not None

        if not is_blocked(len(path)):
            return path
        rows = bisect.bisect_left(range(1, len(path)), True, key=is_blocked)
        return path[:rows] if rows else np.append(start, 0.0)[None]


def warm_up(robot: Robot, planner: Planner) -> None:
    """Load or compile the kernels now, rather than when a stream first meets an edge."""
    park = planner.hasty.waypoint(planner.park)
    Slider(robot, planner, 1.0).slide([Target(0, tip.xyz) for tip in park.tips[:1]], (), park)
