"""Running the queue: where the joints are on each tick.

The raw path follows the queued polyline with a trapezoidal speed. The output is the mean of its last few ticks. A mean
keeps every linear limit that the raw path keeps (joint ranges, servo travel, speed), rounds the corners, and spreads
each change of acceleration over the window, which is what limits jerk.
"""

import math
from typing import Any

from elastiq.arrays import Floats
from elastiq.jit import kernel, step
from elastiq.motion.lookahead import Records, allowed_speed, copy_into

ROUNDING = 1e-9
LENGTH_ROUNDING = 1e-13
MAX_PHASES = 8  # a segment has three; the bound makes sure that no rounding can keep a tick from ending


@step()
def _next_phase(speed: float, limit: float, exit_speed: float, segment: Any, left: float) -> tuple[float, float]:
    """The length and final speed of the next stretch of constant acceleration, with `left` of the segment to go."""
    twice = 2.0 * segment["acceleration"]
    to_brake = (speed**2 - exit_speed**2) / twice
    # `left` is only as exact as the whole length. A phase shorter than that would add nothing, and never end.
    if to_brake >= left - ROUNDING * (left + speed**2 / twice) - LENGTH_ROUNDING * segment["length"]:
        return left, math.sqrt(max(speed**2 - twice * left, 0.0))
    if abs(speed - limit) <= ROUNDING * limit:
        return left - max(to_brake, 0.0), speed
    if speed > limit:
        final = max(limit, math.sqrt(max(speed**2 - twice * left, 0.0)))
    else:
        peak_squared = min((twice * left + speed**2 + exit_speed**2) / 2.0, speed**2 + twice * left)
        final = min(limit, math.sqrt(peak_squared))
    return min(abs(final**2 - speed**2) / twice, left), final


@step()
def _run_one_period(cursor: Any, segments: Records, settled: bool) -> None:
    time_s = cursor["period_s"]
    for _ in range(MAX_PHASES * (cursor["tail"] - cursor["head"])):
        segment, following = segments[cursor["head"] % len(segments)], segments[(cursor["head"] + 1) % len(segments)]
        speed, left = cursor["speed"], segment["length"] - cursor["along"]
        must_wait = cursor["along"] == 0.0 and segment["corner_speed"] < 0.0 and not settled
        if must_wait or (cursor["braking"] and speed == 0.0):
            return
        settled = False
        limit = 0.0 if cursor["braking"] else allowed_speed(cursor, segment)
        exit_speed = following["entry_speed"] if cursor["head"] + 1 < cursor["tail"] else 0.0
        length, final = _next_phase(speed, limit, exit_speed, segment, left)
        phase_s = 2.0 * length / (speed + final) if length > 0.0 else 0.0
        if phase_s > time_s:
            cursor["speed"] = speed + (final - speed) * time_s / phase_s
            cursor["along"] += time_s * (speed + cursor["speed"]) / 2.0
            return
        time_s -= phase_s
        cursor["speed"] = final
        cursor["along"] += length
        if left - length <= ROUNDING * segment["length"]:
            cursor["head"] += 1
            cursor["along"] = 0.0
            if cursor["head"] == cursor["tail"] or following["corner_speed"] < 0.0:
                cursor["speed"] = 0.0
                return


@kernel(fastmath=False)  # reordering the sums would leave a resting joint an ulp from its target
def advance(cursors: Records, segments: Records, points: Floats, raw: Floats, window: Floats, out: Floats) -> int:
    """Fill `out`, a row a tick, and return how many rows moved: fewer than all once the robot stands still.

    A long `out` is also cut short once a quarter of the queue has run, so that the caller can top it up in time.
    """
    cursor, size, taps = cursors[0], len(segments), len(window)
    top_up_at = cursor["head"] + size // 4
    for row in range(len(out)):
        if cursor["head"] < cursor["tail"]:
            _run_one_period(cursor, segments, cursor["still_ticks"] >= taps - 1)
            start, end = points[(cursor["head"] - 1) % size], points[cursor["head"] % size]
            copy_into(raw, start)
            if cursor["along"] > 0.0:
                fraction = cursor["along"] / segments[cursor["head"] % size]["length"]
                for column in range(len(raw)):
                    raw[column] += fraction * (end[column] - start[column])

        cursor["still_ticks"] += 1
        for column in range(len(raw)):
            if raw[column] != window[cursor["ticks"] % taps, column]:
                cursor["still_ticks"] = 0
        cursor["ticks"] += 1
        copy_into(window[cursor["ticks"] % taps], raw)
        for column in range(len(raw)):
            lag = 0.0
            for tap in range(taps):
                lag += window[tap, column] - raw[column]
            out[row, column] = raw[column] + lag / taps

        if cursor["still_ticks"] >= taps and (cursor["braking"] or cursor["head"] == cursor["tail"]):
            return row
        if cursor["head"] >= top_up_at:
            return row + 1
    return len(out)
