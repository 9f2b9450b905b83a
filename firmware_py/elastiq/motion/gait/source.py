"""The gait as a source in the loop. It moves the stream's goal, so its steps pass the same checks as any stream's."""

import ctypes
import math
import mmap
from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.quaternion import scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy
from elastiq.motion.curves import from_rpy
from elastiq.motion.gait.cycle import advance_cycle, take_up_gait
from elastiq.motion.gait.legs import find_feet, reckon_shift, solve_legs
from elastiq.motion.gait.patterns import Stance
from elastiq.motion.gait.plane import ZERO, rest_at
from elastiq.motion.gait.state import ENDED, RETIRING, STOPPING, WALKING, Cycle, Order
from elastiq.motion.stream import Chase
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.native import Ref, Struct, Table, entry, kernel

MOST_LAG_REACHES = 0.1  # a foot that is further than this behind the gait has been held back
LEAN_TRIAL, MARGIN_STEP, LEAST_MARGIN_SHARE = 1.15, 0.9, 0.45
SAME_JOINTS = 1e-9
_ORDER_NUMBERS = ctypes.sizeof(Order) // 8


class Report(Struct):
    """In memory that the planner's process shares. Each number is whole, though two may be a tick apart."""

    velocity: Vector
    steady_velocity: Vector
    odometry: Vector
    slope: Vector


class Source(Struct):
    report: Ref[Report]
    cycle: Ref[Cycle]
    chase: Ref[Chase]
    timeout_s: float
    silent_s: float
    braking: bool  # because a leg was held back; then the feet are put straight down
    trial: Table[float]  # working memory, for joints
    left_at: Table[float]  # the joints when the last walk ended


def as_rows(order: Order, width: int) -> Floats:
    """An order, in the shape of a path for the mailbox."""
    rows = np.zeros((-(-_ORDER_NUMBERS // width), width))
    rows.ravel()[:_ORDER_NUMBERS] = np.frombuffer(bytes(order))
    return rows


@entry()
def _obey(source: Source) -> None:
    """Begin, or carry on. A walk that begins where the last one ended keeps its lean and what it knew of the slope."""
    cycle, chase = source.cycle, source.chase
    if cycle.mode == ENDED:
        moved = False
        for joint in range(len(source.left_at)):
            moved |= not abs(source.left_at[joint] - chase.raw[joint]) < SAME_JOINTS
        for index in range(len(cycle.feet)):
            cycle.feet[index].left = subtract(cycle.feet[index].at, cycle.sway.at)
        if moved:
            cycle.slope.at = cycle.sway.at = ZERO
            rest_at(cycle.xyz, cycle.order.xyz)
            rest_at(cycle.rpy, cycle.order.rpy)
        if moved or cycle.timing.pattern != cycle.order.timing.pattern:
            take_up_gait(cycle)
        find_feet(cycle, chase.raw)
        if moved and source.left_at[0] < math.inf:
            reckon_shift(cycle)
        copy(chase.raw, chase.goal, len(chase.goal))
        chase.goal_count, chase.following, cycle.mode = 0, True, RETIRING
    if not cycle.order.only_pose:
        cycle.mode, source.silent_s = WALKING, 0.0
    cycle.landing = False


@kernel()
def _lags(cycle: Cycle, chase: Chase) -> bool:
    for index in range(len(cycle.feet)):
        foot = cycle.feet[index]
        for joint in range(len(foot.columns)):
            column = foot.columns[joint]
            if foot.levers_m[joint] * abs(chase.goal[column] - chase.raw[column]) > MOST_LAG_REACHES:
                return True
    return False


@kernel()
def _lean_within_reach(source: Source) -> None:
    """Feet that an earlier velocity placed may not reach as far as rehearsed ones. Try the lean, and lessen it."""
    cycle = source.cycle
    if cycle.timing.margin_m > 0.0 and not cycle.swinging and cycle.margin_share > LEAST_MARGIN_SHARE:
        now, cycle.sway.at = cycle.sway.at, scale(cycle.sway_goal, LEAN_TRIAL)
        copy(source.chase.goal, source.trial, len(source.trial))
        if not solve_legs(cycle, source.trial):
            cycle.margin_share *= MARGIN_STEP
        cycle.sway.at = now


@kernel()
def _end(source: Source) -> None:
    source.cycle.mode, source.cycle.velocity, source.braking = ENDED, ZERO, False
    copy(source.chase.raw, source.left_at, len(source.left_at))
    source.chase.following = False


@kernel()
def _land_once_still(source: Source) -> None:
    cycle, chase = source.cycle, source.chase
    for joint in range(len(chase.step)):
        if chase.step[joint] != 0.0:
            return
    find_feet(cycle, chase.raw)
    copy(chase.raw, chase.goal, len(chase.goal))
    source.braking, chase.following, cycle.landing = False, True, True


@kernel()
def _set_goal(source: Source) -> bool:
    """Set the stream's goal for this tick. Returns True on the tick that a leg is found unable to follow."""
    cycle, chase = source.cycle, source.chase
    goal, pace, joints = chase.goal, chase.pace, len(chase.pace)
    if source.braking:
        _land_once_still(source)
        return False
    source.silent_s += cycle.period_s
    if cycle.mode == WALKING and source.silent_s > source.timeout_s:
        cycle.mode = RETIRING
    held_back = _lags(cycle, chase)
    advance_cycle(cycle)
    copy(goal, pace, joints)
    held_back |= not solve_legs(cycle, goal)
    _lean_within_reach(source)
    for joint in range(joints):
        pace[joint] = goal[joint] - pace[joint]
    body = chase.raw[joints : joints + BODY_COLUMNS]
    body[0], body[1], body[2] = cycle.xyz.at
    body[3], body[4], body[5], body[6] = from_rpy(cycle.rpy.at)
    if cycle.mode == ENDED or (held_back and cycle.landing):
        _end(source)
        return False
    chase.following = not held_back
    if held_back:
        cycle.mode, source.braking = STOPPING, True
    return held_back


@entry()
def _advance(source: Source) -> bool:
    held_back, cycle, report = _set_goal(source), source.cycle, source.report
    report.velocity = ZERO if source.braking else cycle.velocity
    report.steady_velocity = cycle.order.velocity if cycle.mode == WALKING else ZERO
    report.odometry, report.slope = cycle.odometry, cycle.slope.at
    return held_back


class GaitSource:
    """While it is `active`, call `advance` before the stream's."""

    def __init__(self, stance: Stance, chase: Chase, period_s: float, timeout_s: float) -> None:
        self.stance = stance
        self.cycle = stance.new_cycle(period_s)
        left_at = np.full(len(stance.joints), np.inf)
        self.report = Report.from_buffer(mmap.mmap(-1, ctypes.sizeof(Report)))
        self.source = Source(
            report=self.report,
            cycle=self.cycle,
            chase=chase,
            timeout_s=timeout_s,
            left_at=left_at,
            trial=np.zeros(len(left_at)),
        )
        self._order, self._obey = np.frombuffer(memoryview(self.cycle.order)), _obey.bind(self.source)
        self.advance: Callable[[], bool] = _advance.bind(self.source)

    @property
    def active(self) -> bool:
        return self.cycle.mode != ENDED

    def obey(self, rows: Floats) -> None:
        self._order[:] = rows.ravel()[:_ORDER_NUMBERS]
        self._obey()

    def stop(self) -> None:
        """Finish the swing that is under way, and begin no other."""
        if self.active:
            self.cycle.mode = STOPPING

    def interrupt(self) -> None:
        """The outputs have stood still. Put the feet straight down."""
        self.cycle.mode, self.source.braking = STOPPING, True

    def abandon(self) -> None:
        self.cycle.mode, self.source.braking = ENDED, False
        self.report.velocity = self.report.steady_velocity = ZERO
