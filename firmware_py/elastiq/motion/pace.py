"""How long moves take: the limit on one move, a forecast for the queue, and the settings that slow every curve."""

import math
from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.vectors import copy
from elastiq.motion.lookahead import MAX_CURVE_SHARE, STEADY_SHARE, Queue, add_segment, allowed_speed
from elastiq.motion.moves import Refusal, Refused
from elastiq.motion.trajectory import Trajectory, smoothing_ticks
from elastiq.native import Rows, Table, entry
from elastiq.robot.model import MotionSettings, Robot
from elastiq.robot.schema import MAX_CORNER_TOLERANCE_MM

MAX_MOVE_S = 3600.0
RAMPS_S = 1.0  # a move that asks for exactly the limit must still start and stop
USUAL_PERIOD_S = 0.02
NOTABLE_SLOWING = 1.25


class TooSlow(Refused):
    def __init__(self, reason: str) -> None:
        super().__init__(Refusal.TARGET, reason)


class TimeLimit:
    """Refuses a path that the servos' limits would stretch beyond MAX_MOVE_S."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._speeds_dps = np.array([servo.max_speed_dps for servo in robot.servos])
        self._accels_dps2 = np.array([servo.max_accel_dps2 for servo in robot.servos])
        # No segment outlasts a servo's whole travel from rest to rest, on the least share of its acceleration.
        cruise_s, ramps_s = self._times_s(np.array([servo.degrees[-1] - servo.degrees[0] for servo in robot.servos]))
        settle_s = smoothing_ticks(robot.motion, USUAL_PERIOD_S) * USUAL_PERIOD_S
        least_share = STEADY_SHARE - MAX_CURVE_SHARE
        self._worst_segment_s = float(cruise_s.max() + ramps_s.max() / math.sqrt(least_share)) + settle_s

    def check(self, start: Floats, path: Floats, asked_s: float) -> None:
        if asked_s + len(path) * self._worst_segment_s <= MAX_MOVE_S:
            return
        trajectory = Trajectory(self._robot, USUAL_PERIOD_S)
        trajectory.place(start)
        trajectory.append(path)
        if (needed_s := trajectory.duration_from_rest_s()) > MAX_MOVE_S + RAMPS_S:
            mend = "raise its feed" if asked_s > needed_s / 2 else self._servo_mend(start, path)
            raise TooSlow(f"the move would take {math.ceil(needed_s / 60)} minutes, over an hour; split it, or {mend}")

    def _times_s(self, travels_deg: Floats) -> tuple[Floats, Floats]:
        """Each servo's time if only its speed were limited, and if only its acceleration were."""
        return travels_deg / self._speeds_dps, 2.0 * np.sqrt(travels_deg / self._accels_dps2)

    def _servo_mend(self, start: Floats, path: Floats) -> str:
        joints = np.vstack([start, path[:, :-1]])[:, : len(self._robot.joint_names)]
        cruise_s, ramps_s = self._times_s(np.abs(np.diff(joints @ self._robot.coupling.T, axis=0)).sum(axis=0))
        slowest = int(np.maximum(cruise_s, ramps_s).argmax())
        key = "max_speed_dps" if cruise_s[slowest] >= ramps_s[slowest] else "max_accel_dps2"
        servo = self._robot.servos[slowest]
        return f"raise servos.{servo.name}.{key}, which is {getattr(servo, key):g}"


@entry()
def _estimate_s(queue: Queue, start: Table[float], path: Rows[float]) -> float:
    total_s = 0.0
    copy(start, queue.raw, len(queue.raw))
    for row in range(len(path)):
        add_segment(queue, path[row])
        if queue.head == queue.tail:
            continue
        segment = queue.segments[queue.head % len(queue.segments)]
        if segment.clocked:
            total_s += segment.length / allowed_speed(queue, segment)
            queue.head, queue.speed = queue.tail, 0.0
            continue
        before = queue.segments[(queue.head + 1) % len(queue.segments)]
        limit, acceleration = allowed_speed(queue, segment), segment.acceleration
        first = min(min(queue.speed, limit), max(segment.corner_speed, 0.0))
        if first < queue.speed:
            total_s += (queue.speed - first) ** 2 / (2.0 * before.acceleration * queue.speed)
        last = min(limit, math.sqrt(first**2 + 2.0 * acceleration * segment.length))
        total_s += (segment.length + (last - first) ** 2 / (2.0 * acceleration)) / last
        if segment.corner_speed < 0.0:
            total_s += queue.window_s - queue.period_s / 2.0
        queue.head, queue.speed = queue.tail, last
        copy(path[row], queue.raw, len(queue.raw))
    return total_s


class Forecast:
    """About how long each of a run of paths will take, before the loop's look-ahead has seen them.

    It measures segments as look-ahead does, one at a time, and only works forward: each speeds up from its corner as
    far as it may, and braking from v to u for the next corner costs (v - u)^2 / (2 a v) more than going on at v.
    """

    def __init__(self, robot: Robot, period_s: float) -> None:
        trajectory = Trajectory(robot, period_s, size=2)
        self._queue = trajectory.queue
        # How long full speed takes to cover its own braking distance, on the least share of the acceleration.
        self.braking_s = float(trajectory.top_speeds.max()) / (2.0 * (STEADY_SHARE - MAX_CURVE_SHARE))
        self.duration_s: Callable[[Floats, Floats], float]  # of a path from a start
        self.duration_s = _estimate_s.bind(self._queue)

    def set_override(self, factor: float) -> None:
        self._queue.override = factor


def smoothing_warning(robot: Robot, period_s: float) -> str | None:
    """Why curves will run slowly, if `smoothing_s` is long for the corner tolerance.

    A mean over T seconds cuts a curve by its centripetal acceleration times T^2 / 24, so the speed that keeps the
    tolerance goes as sqrt(tolerance) / T. Curves keep the pace of the default settings if the tolerance grows as T^2.
    """
    motion, usual = robot.motion, MotionSettings()
    stretch = smoothing_ticks(motion, period_s) / smoothing_ticks(usual, period_s)
    needed_mm = usual.corner_tolerance_mm * stretch**2
    if stretch <= 1.0 or needed_mm <= NOTABLE_SLOWING * motion.corner_tolerance_mm:
        return None
    loosen = f", or raise corner_tolerance_mm to {needed_mm:.2g}" if needed_mm <= MAX_CORNER_TOLERANCE_MM else ""
    return (
        f"motion.smoothing_s = {motion.smoothing_s:g} can make arcs and corners take several times as long. Smoothing "
        f"cuts curves short, so the robot slows or pauses on them to stay within corner_tolerance_mm = "
        f"{motion.corner_tolerance_mm:g}. Lower smoothing_s to {usual.smoothing_s:g}{loosen}. "
        "For gentler starts, lower the servos' max_accel_dps2 instead."
    )
