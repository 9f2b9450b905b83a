"""From timed joint values to a clocked path, a point a tick, that has been checked from end to end."""

import contextlib
import math
from collections.abc import Mapping

import msgspec
import numpy as np

from elastiq.arrays import Floats
from elastiq.motion.clocked import CLOCKED_SHARE
from elastiq.motion.easing import limited, through_keys
from elastiq.motion.moves import Blocked, Refusal, Refused
from elastiq.motion.pace import MAX_MOVE_S
from elastiq.motion.planner import STILL_DEG, Plan, Planner, Waypoint
from elastiq.motion.trajectory import BODY_COLUMNS, servo_effort
from elastiq.robot.model import LIMIT_SLACK, Robot

MAX_PATH_VALUES = 8_000_000  # 64 MB
KEY_ROUNDING = 0.00501  # degrees or millimetres: keys travel with two decimals
SWEEP_TICKS = 64
ROUNDING = 1e-6


class Keyframes(msgspec.Struct, frozen=True):
    times_s: Floats  # rising, from 0 or later
    joints: list[int]
    values: Floats  # (times, joints)
    speeds: Mapping[int, Floats] = {}  # by continuous servo, in percent. Each lasts until the next key


class Performance(msgspec.Struct, frozen=True):
    approach: Plan  # to where it starts
    plan: Plan
    speeds: Mapping[int, Floats]  # for each row of the plan


def plan_keyframes(robot: Robot, planner: Planner, keys: Keyframes, start: Waypoint, period_s: float) -> Performance:
    """Time before the first key is spent on the way to it. If that is too little, the robot is there before time 0."""
    times_s, count = keys.times_s, len(robot.joint_names)
    longest_s = min(MAX_MOVE_S, MAX_PATH_VALUES / (count + BODY_COLUMNS + 1) * period_s)
    if times_s[-1] > longest_s:
        reason = f"the last key is at {times_s[-1]:g} s, and the limit is {longest_s:.0f} s; count from 0, or split it"
        raise Refused(Refusal.TARGET, reason)
    q = np.tile(start.point[:count], (len(times_s), 1))
    inside = keys.values.clip(*robot.joint_bounds[:, keys.joints])
    rounded = np.abs(inside - keys.values) * robot.joint_scale[keys.joints] <= KEY_ROUNDING
    q[:, keys.joints] = np.where(rounded, inside, keys.values)
    _require_limits(robot, times_s, q)
    _require_speeds(robot, keys)
    if np.abs((q[0] - start.point[:count]) * robot.joint_scale).max() <= KEY_ROUNDING:
        q = np.where(np.logical_and.accumulate(q == q[0]), start.point[:count], q)  # no approach for rounding alone

    def plan(times_s: Floats, q: Floats) -> Performance:
        at_s, ticks = _curves(robot, times_s, q, period_s)
        _require_limits(robot, at_s, ticks)
        path = np.empty((len(ticks), len(start.point) + 1))
        path[:, :count], path[:, count:-1], path[:, -1] = ticks, start.point[count:], -period_s
        path[-1, -1] = -_last_step_s(robot, ticks, times_s[-1] - at_s[-2], period_s)
        _require_clear(planner, at_s, path)
        try:
            approach = planner.plan_to(path[0, :-1].copy(), start)
        except Refused as refusal:
            raise Refused(refusal.kind, f"on the way to the first key, {refusal}") from None
        keys_passed = np.searchsorted(keys.times_s, at_s[:-1] + ROUNDING)  # as each row begins
        speeds = {index: np.append(0.0, percents)[keys_passed] for index, percents in keys.speeds.items()}
        return Performance(approach, Plan(path[1:], planner.waypoint(path[-1, :-1].copy())), speeds)

    if times_s[0] > 0.0:
        with contextlib.suppress(Refused):
            return plan(np.append(0.0, times_s), np.vstack([start.point[:count], q]))
    return plan(times_s, q)


def warm_up() -> None:
    limited(np.array([0.0, 1.0, 0.0]), 1.0, 1.0)


def _require_speeds(robot: Robot, keys: Keyframes) -> None:
    for index, percents in keys.speeds.items():
        servo = robot.continuous_servos[index]
        least, most = servo.degrees[0], servo.degrees[-1]
        if len(strays := np.flatnonzero((percents < least) | (percents > most))):
            what = f"{servo.name} takes a speed from {least:g} to {most:g} %, not {percents[strays[0]]:g}"
            raise Refused(Refusal.TARGET, f"at {round(keys.times_s[strays[0]], 3):g} s, {what}")


def _curves(robot: Robot, times_s: Floats, q: Floats, period_s: float) -> tuple[Floats, Floats]:
    """The time of each tick, and its joints. Keys that start or end at speed get a few ticks more to do it in."""
    tolerance_deg, effort = robot.motion.keyframe_tolerance_deg, servo_effort(robot)
    speeds, accelerations = _servo_limits(robot, *effort)
    spare = 3 + math.ceil(min(4.0 * math.sqrt(tolerance_deg / accelerations.min()), 10.0) / period_s)
    last = spare + max(math.ceil(times_s[-1] / period_s - ROUNDING), 1)
    at_s: Floats = np.arange(-spare, last + 1, dtype=np.float64) * period_s
    with np.errstate(divide="ignore"):
        joint_speeds = (speeds[:, None] / np.abs(robot.coupling)).min(axis=0)
    ticks = np.column_stack([through_keys(times_s, q[:, j], at_s, speed) for j, speed in enumerate(joint_speeds)])

    changes_deg, faults = np.zeros((len(at_s), len(speeds))), []
    for index, row in enumerate(robot.coupling):
        wanted = ticks @ row
        curve = limited(wanted, speeds[index] * period_s, CLOCKED_SHARE * accelerations[index] * period_s**2)
        changes_deg[:, index] = np.where(np.abs(curve - wanted) < STILL_DEG**2, 0.0, curve - wanted)
        misses_deg = _misses_deg(at_s, curve, times_s, q @ row, accelerations[index] * period_s**2)
        if misses_deg.max() > tolerance_deg:
            faults.append(_too_quick(robot, index, times_s, q @ row, misses_deg))
    if faults:
        raise Refused(Refusal.TARGET, min(faults)[1])
    to_joints = np.linalg.pinv(robot.coupling)
    ticks += changes_deg @ np.where(np.abs(to_joints) < 1e-12, 0.0, to_joints).T

    changed = np.flatnonzero(changes_deg.any(axis=1))
    kept = slice(min(changed.min(initial=last) - 1, spare), max(changed.max(initial=0) + 1, last) + 1)
    at_s, ticks = at_s[kept], ticks[kept]
    _require_followable(robot, at_s, ticks, period_s)
    return at_s, ticks


def _last_step_s(robot: Robot, ticks: Floats, left_s: float, period_s: float) -> float:
    """The last key lies within the last tick. The path ends on it, if the servos can stop so soon."""
    steps = np.abs(servo_effort(robot)[0] @ (ticks[-1] - ticks[-2]))
    return left_s if 0.0 < left_s < period_s and steps.max() <= CLOCKED_SHARE * left_s**2 / 3.0 else period_s


def _servo_limits(robot: Robot, effort: Floats, top_speeds: Floats) -> tuple[Floats, Floats]:
    """Servos that always turn together get the limits of the weakest, so that they are eased alike."""
    sizes = np.linalg.norm(robot.coupling, axis=1)
    ways, loads = robot.coupling / sizes[:, None], np.linalg.norm(effort, axis=1)
    together = np.abs(ways @ ways.T) > 1.0 - 1e-12
    return sizes / (together * loads / top_speeds).max(axis=1), sizes / (together * loads).max(axis=1)


def _misses_deg(at_s: Floats, curve: Floats, times_s: Floats, keys: Floats, max_bend: float) -> Floats:
    """A key may fall between two ticks, where the servo's own curve can stand max_bend / 8 off their chord."""
    misses: Floats = np.abs(np.interp(times_s, at_s, curve) - keys) - max_bend / 8.0
    return misses


def _too_quick(robot: Robot, index: int, times_s: Floats, keys_deg: Floats, misses_deg: Floats) -> tuple[float, str]:
    """When a servo first fails, and why. Easing spreads a fault over the keys near it, so the cause is sought there."""
    servo, missed = robot.servos[index], misses_deg > robot.motion.keyframe_tolerance_deg
    first = int(missed.argmax())
    soon = np.searchsorted(times_s, times_s[first] + misses_deg.max() / servo.max_speed_dps + 0.25, side="right")
    worst = first + int(misses_deg[first:soon].argmax())
    near = slice(max(first - 1, 0), max(soon, worst + 2))
    spans_s, turns_deg = np.diff(times_s[near]), np.abs(np.diff(keys_deg[near]))
    excess_deg = turns_deg - servo.max_speed_dps * spans_s
    mend = f"Give it more time or less travel, or raise servos.{servo.name}"
    if excess_deg.clip(0.0).sum() > robot.motion.keyframe_tolerance_deg:
        span = int((excess_deg > excess_deg.max() / 2).argmax())
        began_s, speed_dps = times_s[near][span], turns_deg[span] / spans_s[span]
        return began_s, (
            f"from {_seconds(began_s)} to {_seconds(began_s + spans_s[span])}, servo {servo.name} would need "
            f"{speed_dps:.0f} deg/s, and can do {servo.max_speed_dps:g}. {mend}.max_speed_dps"
        )
    return times_s[worst], (
        f"at {_seconds(times_s[worst])}, servo {servo.name} cannot change speed fast enough, and would miss its key by "
        f"{misses_deg[worst]:.1f} deg. {mend}.max_accel_dps2, which is {servo.max_accel_dps2:g}"
    )


def _require_followable(robot: Robot, at_s: Floats, ticks: Floats, period_s: float) -> None:
    """The last word, from rest to rest. Servos that outnumber their joints may have been eased against each other."""
    for servo, row in zip(robot.servos, robot.coupling, strict=True):
        steps = np.diff(np.pad(ticks @ row, 1, "edge"))
        fast = np.abs(steps[1:]) > servo.max_speed_dps * period_s * (1.0 + ROUNDING)
        sharp = np.abs(np.diff(steps)) > CLOCKED_SHARE * servo.max_accel_dps2 * period_s**2 * (1.0 + ROUNDING)
        if (fast | sharp).any():
            when = _seconds(at_s[(fast | sharp).argmax()])
            raise Refused(Refusal.TARGET, f"at {when}, servo {servo.name} cannot keep up; give it more time")


def _require_limits(robot: Robot, times_s: Floats, q: Floats) -> None:
    broken = np.zeros(len(q), bool)
    for *weights, most in robot.one_sided_limits:
        broken |= q @ weights > most + LIMIT_SLACK
    if broken.any():
        first = int(broken.argmax())
        raise Refused(Refusal.TARGET, f"at {_seconds(times_s[first])}, {robot.broken_limit(q[first])}")


def _require_clear(planner: Planner, at_s: Floats, path: Floats) -> None:
    for first in range(0, len(path) - 1, SWEEP_TICKS):
        start, rows = path[first, :-1], path[first + 1 : first + 1 + SWEEP_TICKS]
        if planner.scene.contact(start, rows):
            for row in range(len(rows)):
                if reason := planner.scene.contact(start, rows[: row + 1]):
                    raise Blocked(Refusal.TARGET, f"at {_seconds(at_s[first + 1 + row])}, {reason}")


def _seconds(time_s: float) -> str:
    return f"{round(max(time_s, 0.0), 3):.10g} s"
