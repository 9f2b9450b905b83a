"""Following streamed targets, which have no end to plan for.

On each tick a goal moves a little along the straight lines to the latest targets, and the solver finds its joints.
The trajectory's raw point chases those joints within the servos' limits. A step is taken only if a straight brake
after it would also stay within every limit and clear of every obstacle, so there is always a safe way to stop.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.jit import kernel, step
from elastiq.motion.binding import bind
from elastiq.motion.curves import pack, sample
from elastiq.motion.lookahead import copy_into, weighted_sum
from elastiq.motion.moves import JointMove, Line, Target
from elastiq.motion.planner import Planner, Waypoint
from elastiq.motion.trajectory import BODY_COLUMNS, Trajectory, limb_levers_m
from elastiq.robot.model import Robot

GOAL_STEP_REACHES = 0.05  # the most that the goal advances on a tick, so that the solver stays on its branch
LIMIT_ROUNDING = 1e-9
ANY_FEED_M_S = 1.0  # a stream ignores the times of its plan, but for their proportions

# Rows of the chaser's state, each a vector of joints.
STEP, PROPOSED, HALT = 0, 1, 2


@step()
def _largest(rows: Floats, vector: Floats) -> float:
    largest = 0.0
    for row in range(len(rows)):
        largest = max(largest, abs(weighted_sum(rows, row, vector)))
    return largest


@kernel()
def _propose(
    state: Floats, raw: Floats, goal: Floats, slots: Ints, effort: Floats, speed: Floats, limits: Floats
) -> tuple[bool, bool]:
    """Fill the PROPOSED step toward the goal, and the HALT at which braking after it would end.

    Sizes are in ticks of full acceleration. A step of size r is followed, when braking, by r - 1, r - 2, ..., and with
    m = floor(r) they add up to (m + 1) (r - m / 2). Inverting that sum gives the largest step that stops on the goal.
    Returns whether the halt is within the limits, and whether the goal is so near that it holds the speed down.
    """
    last, proposed, halt = state[STEP], state[PROPOSED], state[HALT]
    for joint in range(len(last)):
        proposed[joint] = goal[slots[joint]] - raw[joint]
    distance = _largest(effort, proposed)
    whole = math.floor((math.sqrt(8.0 * distance + 1.0) - 1.0) / 2.0)
    to_stop = 1.0 if whole == 0 else 1.0 / (whole + 1) + whole / (2.0 * distance)
    at_top_speed = 1.0 / _largest(speed, proposed)
    for joint in range(len(last)):
        proposed[joint] = proposed[joint] * min(to_stop, at_top_speed) - last[joint]
    excess = max(_largest(effort, proposed), 1.0)
    for joint in range(len(last)):
        proposed[joint] = last[joint] + proposed[joint] / excess

    size = _largest(effort, proposed)
    whole = math.floor(size)
    for joint in range(len(last)):
        halt[joint] = raw[joint] + proposed[joint] * (1.0 if whole == 0 else (whole + 1) * (1.0 - whole / (2.0 * size)))
    legal = True
    for row in range(len(limits)):
        now, then = 0.0, 0.0
        for joint in range(len(last)):
            now += limits[row, joint] * raw[joint]
            then += limits[row, joint] * halt[joint]
        legal &= then <= max(limits[row, -1] + LIMIT_ROUNDING, now)
    return legal, to_stop <= at_top_speed


@kernel()
def _take_step(state: Floats, raw: Floats, effort: Floats, proposed: bool) -> None:
    """Move by the proposed step, or else brake along the last one."""
    last = state[STEP]
    if proposed:
        copy_into(last, state[PROPOSED])
    keep = 1.0 if proposed else max(1.0 - 1.0 / _largest(effort, last), 0.0)
    for joint in range(len(last)):
        last[joint] *= keep
        raw[joint] += last[joint]


class Aim:
    """Streamed targets that the planner has walked to from `start`."""

    def __init__(self, planner: Planner, start: Waypoint, targets: list[Target], joints: Mapping[int, float]) -> None:
        self.targets, self.joints = targets, joints
        start = self.end = planner.plan(JointMove(joints), start).end if joints else start
        self.curves, self.step, self.progress = np.empty((0, 0)), 1.0, 0.0 if targets else 1.0
        if targets:
            path, self.end, lines = planner.plan(Line(tuple(targets), ANY_FEED_M_S), start)
            self.curves = pack(lines)
            for target, line in zip(targets, lines, strict=True):
                longest_m = GOAL_STEP_REACHES * planner.walkers[target.limb].limb.chain.reach_m
                if (distance_m := line.distance_m) * self.step > longest_m:
                    self.step = longest_m / distance_m
            if path[0, -1] == 0.0 < path[-1, -1]:
                self._skip_turn_on_the_spot(planner, path)
        self.poses = np.empty((len(targets), 1, 7))
        self.limb_poses = [(target.limb, self.poses[index]) for index, target in enumerate(targets)]

    def _skip_turn_on_the_spot(self, planner: Planner, path: Floats) -> None:
        """The solver cannot leave a singular pose by itself, so the goal starts one step along the planner's path."""
        shares = np.cumsum(path[:, -1]) / path[:, -1].sum()
        row = np.searchsorted(shares[:-1], self.step)
        columns = [int(column) for target in self.targets for column in planner.walkers[target.limb].columns]
        self.joints = {**self.joints, **{column: path[row, column] for column in columns}}
        self.progress = min(shares[row], 1.0)


class Stream:
    """Moves a trajectory's raw point while its queue is empty. Not thread-safe."""

    def __init__(self, robot: Robot, planner: Planner, trajectory: Trajectory, period_s: float) -> None:
        self._robot, self._planner, self._raw = robot, planner, trajectory.raw
        self._has_obstacles = any(walker.solver.has_obstacles for walker in planner.walkers)
        self._effort = trajectory.effort / period_s**2
        self._speed = trajectory.effort / trajectory.top_speeds[:, None] / period_s
        if self._has_obstacles:
            # Smoothing cuts a bend by a T^2 / 24, and links keep only the corner tolerance clear of obstacles.
            acceleration_m_s2 = (limb_levers_m(robot) @ np.abs(np.linalg.pinv(trajectory.effort)).sum(axis=1)).max()
            cut_mm = 1000 * acceleration_m_s2 * trajectory.window_s**2 / 24
            self._effort *= max(cut_mm / robot.motion.corner_tolerance_mm, 1.0)
        one_sided = np.column_stack(
            [np.vstack([robot.limit_rows, -robot.limit_rows]), np.concatenate([robot.limit_upper, -robot.limit_lower])]
        )
        self._limits = one_sided[np.isfinite(one_sided[:, -1])]

        # The goal is ordered limb by limb, so that each solver works in place on its own part.
        in_limbs = [int(column) for limb in robot.limbs for column in limb.columns]
        self._order = np.array(in_limbs + sorted(set(range(len(robot.joint_names))) - set(in_limbs)))
        self._slots = np.argsort(self._order).astype(np.int64)
        self._goal = np.zeros(len(self._order))
        parts = np.split(self._goal, np.cumsum([len(limb.columns) for limb in robot.limbs]))
        self._limb_goals = [(walker.solver, part[None]) for walker, part in zip(planner.walkers, parts, strict=False)]
        self._state = np.zeros((3, len(self._goal)))
        self._propose = bind(
            _propose, self._state, self._raw, self._goal, self._slots, self._effort, self._speed, self._limits
        )
        self._take_step = bind(_take_step, self._state, self._raw, self._effort, then=(True,))
        self._goal_is_near = True
        self.aim: Aim | None = None

    def goal_point(self) -> Floats:
        """Where lines to new targets start."""
        point = self._raw.copy()
        if self.aim is not None:
            point[:-BODY_COLUMNS] = self._goal[self._slots]
        return point

    def goal_poses(self, targets: Sequence[Target]) -> Waypoint | None:
        """The poses at `goal_point`, if they are known for these targets' limbs: it has reached their last ones."""
        aim = self.aim
        if aim is None or aim.progress < 1.0 or [t.limb for t in targets] != [t.limb for t in aim.targets]:
            return None
        return aim.end

    def combine(self, targets: Sequence[Target], joints: Mapping[int, float]) -> list[Target]:
        """The latest wins, limb by limb: what a new line leaves out keeps its target."""
        by_limb = {target.limb: target for target in self.aim.targets} if self.aim else {}
        if joints:
            by_limb = {i: t for i, t in by_limb.items() if joints.keys().isdisjoint(self._robot.limbs[i].columns)}
        for target in targets:
            rpy = target.rpy or by_limb.get(target.limb, target).rpy
            by_limb[target.limb] = target if rpy is target.rpy else Target(target.limb, target.xyz, rpy)
        return list(by_limb.values())

    def follow(self, aim: Aim | None) -> None:
        """Head for `aim`; with None, brake."""
        if aim is not None:
            if self.aim is None:
                self._goal[:] = self._raw[self._order]
                self._goal_is_near = True
            for joint, value in aim.joints.items():
                self._goal[self._slots[joint]] = value
        self.aim = aim

    def abandon(self) -> None:
        """Forget the aim and the speed, when the outputs have already stopped."""
        self.aim = None
        self._state[STEP] = 0.0

    def advance(self) -> None:
        aim, safe = self.aim, False
        if aim is not None:
            if aim.progress < 1.0 and self._goal_is_near:
                self._advance_goal(aim)
            safe, self._goal_is_near = self._propose()
            if safe and self._has_obstacles:
                safe = self._planner.contact(np.array([self._raw[:-BODY_COLUMNS], self._state[HALT]])) is None
        self._take_step(safe)

    def _advance_goal(self, aim: Aim) -> None:
        progress = min(aim.progress + aim.step, 1.0)
        sample(aim.curves, progress, 0.0, aim.poses)
        for limb, pose in aim.limb_poses:
            solver, goal = self._limb_goals[limb]
            if not solver.track(pose, goal, goal):
                aim.step /= 2.0  # the planner got through here in shorter steps
                return
        aim.progress = progress
