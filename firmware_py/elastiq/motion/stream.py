"""Following streamed targets, which have no end to plan for.

On each tick a goal moves a step along the joints that the planner found for the latest targets (see `aiming`).
The trajectory's raw point chases that goal within the servos' limits. A step is taken only if a straight brake
after it would also stay within every limit and clear of every obstacle, so there is always a safe way to stop.
"""

import math
from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.sweep import Lookout, may_touch
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.motion.lookahead import Queue
from elastiq.motion.trajectory import MAX_MOVE_SEGMENTS, Trajectory
from elastiq.native import Ref, Rows, Struct, Table, entry, kernel
from elastiq.robot.model import Robot

LIMIT_ROUNDING = 1e-9
AT_ONCE = -1.0  # as the time of a first goal: take it even if the last is still far off


class Chase(Struct):
    raw: Table[float]  # the trajectory's
    goals: Rows[float]
    goal_count: int
    next_goal: int
    goal: Table[float]  # only while `following`
    pace: Table[float]  # the goal's own step, if it is one that moves steadily; then it is followed with no lag
    following: bool
    step: Table[float]  # of the joints, on the last tick
    proposed: Table[float]
    halt: Table[float]  # where braking after the proposed step would end
    ahead: Rows[float]  # and the way that the servos would go there, after smoothing
    queue: Ref[Queue]
    effort: Rows[float]  # maps a step to each servo's, in ticks of full acceleration
    speed: Rows[float]  # and to shares of its top speed
    limits: Rows[float]  # weights on the joints, then the most that their sum may be
    goal_is_near: bool  # so near that it holds the speed down
    obeys_override: bool  # a stream does; a walk must keep its time


@kernel()
def largest(rows: Rows[float], vector: Table[float]) -> float:
    most = 0.0
    for row in range(len(rows)):
        most = max(most, abs(weighted_sum(rows[row], vector, len(vector))))
    return most


@kernel()
def _smooth_ahead(chase: Chase, size: float) -> None:
    """The points that go out if the proposed step, of this size, is followed by braking.

    Each is the mean of the window of raw points. Once that holds only new ones, the way on to the halt is straight.
    """
    window, ticks, ahead = chase.queue.window, chase.queue.ticks, chase.ahead
    taps = len(window)
    first = (ticks + 1) % taps  # the oldest in the window
    for joint in range(len(chase.halt)):
        total, raw, oldest = 0.0, chase.raw[joint], first
        for tap in range(taps):
            total += window[tap][joint]
        for tick in range(taps):
            raw += chase.proposed[joint] * (1.0 if tick == 0 else max(1.0 - tick / size, 0.0))
            total += raw - window[oldest][joint]
            oldest = oldest + 1 if oldest + 1 < taps else 0
            ahead[tick][joint] = total / taps
        ahead[taps][joint] = chase.halt[joint]


@entry()
def _follow(chase: Chase, goals: Rows[float]) -> None:
    if not chase.following or goals[0][len(chase.goal)] == AT_ONCE:
        chase.goal_is_near = True
        for joint in range(len(chase.pace)):
            chase.pace[joint] = 0.0
    chase.goal_count, chase.next_goal = min(len(goals), len(chase.goals)), 0
    chase.following, chase.obeys_override = True, True
    for row in range(chase.goal_count):
        copy(goals[row], chase.goals[row], len(chase.goal))


@kernel()
def _propose(chase: Chase) -> bool:
    """Propose a step toward the goal, if there is one. Returns whether braking after it would end within the limits.

    Sizes are in ticks of full acceleration. A step of size r is followed, when braking, by r - 1, r - 2, ..., and with
    m = floor(r) they add up to (m + 1) (r - m / 2). Inverting that sum gives the largest step that stops on the goal.
    """
    if not chase.following:
        return False
    if chase.next_goal < chase.goal_count and chase.goal_is_near:
        copy(chase.goals[chase.next_goal], chase.goal, len(chase.goal))
        chase.next_goal += 1
    raw, last, proposed, halt, effort = chase.raw, chase.step, chase.proposed, chase.halt, chase.effort
    for joint in range(len(last)):
        proposed[joint] = chase.goal[joint] - chase.pace[joint] - raw[joint]
    distance = largest(effort, proposed)
    whole = math.floor((math.sqrt(8.0 * distance + 1.0) - 1.0) / 2.0)
    to_stop = 1.0 if whole == 0 else 1.0 / (whole + 1) + whole / (2.0 * distance)
    for joint in range(len(last)):
        proposed[joint] = chase.pace[joint] + proposed[joint] * to_stop
    share = min(chase.queue.override, 1.0) if chase.obeys_override else 1.0
    too_fast = max(largest(chase.speed, proposed) / share, 1.0)
    chase.goal_is_near = too_fast == 1.0
    for joint in range(len(last)):
        proposed[joint] = proposed[joint] / too_fast - last[joint]
    excess = max(largest(effort, proposed), 1.0)
    for joint in range(len(last)):
        proposed[joint] = last[joint] + proposed[joint] / excess

    size = largest(effort, proposed)
    whole = math.floor(size)
    for joint in range(len(last)):
        halt[joint] = raw[joint] + proposed[joint] * (1.0 if whole == 0 else (whole + 1) * (1.0 - whole / (2.0 * size)))
    _smooth_ahead(chase, size)
    legal = True
    for row in range(len(chase.limits)):
        limit = chase.limits[row]
        then = weighted_sum(limit, halt, len(last))
        legal &= then <= limit[len(last)] + LIMIT_ROUNDING or then <= weighted_sum(limit, raw, len(last))
    return legal


@entry()
def _advance(chase: Chase, lookout: Lookout, point: Table[float]) -> None:
    """Move by the proposed step if that is safe, or else brake along the last one. The servos are at `point`."""
    last, raw = chase.step, chase.raw
    proposed = _propose(chase) and not may_touch(lookout, point, chase.ahead)
    if proposed:
        copy(chase.proposed, last, len(last))
    keep = 1.0 if proposed else max(1.0 - 1.0 / largest(chase.effort, last), 0.0)
    for joint in range(len(last)):
        last[joint] *= keep
        raw[joint] += last[joint]


class Stream:
    """Moves a trajectory's raw point while its queue is empty."""

    def __init__(self, robot: Robot, trajectory: Trajectory, period_s: float, lookout: Lookout) -> None:
        effort = trajectory.effort / period_s**2
        speed = trajectory.effort / trajectory.top_speeds[:, None] / period_s
        self._step, pace, proposed, halt = np.zeros((4, len(robot.joint_names)))
        self.chase = Chase(
            raw=trajectory.raw,
            goals=np.zeros((MAX_MOVE_SEGMENTS + 1, len(trajectory.raw))),
            goal=np.zeros(len(trajectory.raw)),
            pace=pace,
            step=self._step,
            proposed=proposed,
            halt=halt,
            ahead=np.zeros((len(trajectory.queue.window) + 1, len(halt))),
            queue=trajectory.queue,
            effort=effort,
            speed=speed,
            limits=robot.one_sided_limits,
        )
        self.advance: Callable[[], None] = _advance.bind(self.chase, lookout, trajectory.point)
        self.follow: Callable[[Floats], None] = _follow.bind(self.chase)  # takes a row for each step of the goal

    @property
    def following(self) -> bool:
        return self.chase.following

    def brake(self) -> None:
        self.chase.following = False

    def abandon(self) -> None:
        """Forget the goals and the speed, when the outputs have already stopped."""
        self.brake()
        self._step[:], self.chase.obeys_override = 0.0, False
