"""Heading for streamed targets that no line can reach: `Solver.step` slides along whatever is in the way."""

import bisect
import functools
import math
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from elastiq.arrays import Floats, Ints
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
        path = self._clear_part(path[:rows], start.point, [target.limb for target in targets])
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

    def _clear_part(self, path: Floats, start: Floats, limbs: Sequence[int]) -> Floats:
        """A limb's solver does not know the rest of the robot, so each limb ends before whatever else it would touch.

        They go together as far as they can. Then each in turn goes on, so that one which is blocked holds up no other.
        """
        whole = np.vstack([np.append(start, 0.0), path])
        rows = together = self._clear_rows(start, len(path), lambda count: path[:count])
        if together == len(path):
            return path
        clear = whole.copy()
        clear[together:, :-1] = whole[together, :-1]

        def going_on(columns: Ints, count: int) -> Floats:
            trial = clear.copy()
            trial[:, columns] = whole[np.arange(len(whole)).clip(max=together + count)][:, columns]
            return trial

        for limb in limbs if len(limbs) > 1 else ():
            trial = functools.partial(going_on, self._planner.walkers[limb].columns)
            more = self._clear_rows(start, len(path) - together, trial)
            clear, rows = trial(more), max(rows, together + more)
        return clear[1 : rows + 1] if rows else clear[:1]

    def _clear_rows(self, start: Floats, most: int, path_of: Callable[[int], Floats]) -> int:
        """The largest count, up to `most`, whose path touches nothing."""

        def is_blocked(count: int) -> bool:
            return self._planner.scene.contact(start, path_of(count)) is not None

        return bisect.bisect_left(range(1, most), True, key=is_blocked) if is_blocked(most) else most


def warm_up(robot: Robot, planner: Planner) -> None:
    """Load or compile the kernels now, rather than when a stream first meets an edge."""
    park = planner.hasty.waypoint(planner.park)
    Slider(robot, planner, 1.0).slide([Target(0, tip.xyz) for tip in park.tips[:1]], (), park)
