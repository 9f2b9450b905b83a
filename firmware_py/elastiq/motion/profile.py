"""Running the queue: where the joints are on each tick.

The raw path follows the queued polyline with a trapezoidal speed. The output is the mean of its last few ticks. A mean
keeps every linear limit that the raw path keeps (joint ranges, servo travel, speed), rounds the corners, and spreads
each change of acceleration over the window, which is what limits jerk.
"""

import math

from elastiq.kinematics.vectors import copy
from elastiq.motion.clocked import run_clocked_period
from elastiq.motion.lookahead import Queue, Segment, allowed_speed
from elastiq.native import Out, Rows, entry, kernel

ROUNDING = 1e-9
LENGTH_ROUNDING = 1e-13
MAX_PHASES = 8  # a segment has three; the bound makes sure that no rounding can keep a tick from ending


@kernel()
def _next_phase(speed: float, limit: float, exit_speed: float, segment: Segment, left: float) -> tuple[float, float]:
    """The length and final speed of the next stretch of constant acceleration, with `left` of the segment to go."""
    twice = 2.0 * segment.acceleration
    to_brake = (speed**2 - exit_speed**2) / twice
    # `left` is only as exact as the whole length. A phase shorter than that would add nothing, and never end.
    if to_brake >= left - ROUNDING * (left + speed**2 / twice) - LENGTH_ROUNDING * segment.length:
        return left, math.sqrt(max(speed**2 - twice * left, 0.0))
    if abs(speed - limit) <= ROUNDING * limit:
        return left - max(to_brake, 0.0), speed
    if speed > limit:
        final = max(limit, math.sqrt(max(speed**2 - twice * left, 0.0)))
    else:
        peak_squared = min((twice * left + speed**2 + exit_speed**2) / 2.0, speed**2 + twice * left)
        final = min(limit, math.sqrt(peak_squared))
    return min(abs(final**2 - speed**2) / twice, left), final


@kernel()
def _run_one_period(queue: Queue, settled: bool) -> None:
    time_s, segments = queue.period_s, queue.segments
    for _ in range(MAX_PHASES * (queue.tail - queue.head)):
        segment, following = segments[queue.head % len(segments)], segments[(queue.head + 1) % len(segments)]
        speed, left = queue.speed, segment.length - queue.along
        must_wait = queue.along == 0.0 and segment.corner_speed < 0.0 and not settled
        if must_wait or segment.clocked or (queue.braking and speed == 0.0):
            return
        settled = False
        limit = 0.0 if queue.braking else allowed_speed(queue, segment)
        exit_speed = following.entry_speed if queue.head + 1 < queue.tail else 0.0
        length, final = _next_phase(speed, limit, exit_speed, segment, left)
        phase_s = 2.0 * length / (speed + final) if length > 0.0 else 0.0
        if phase_s > time_s:
            queue.speed = speed + (final - speed) * time_s / phase_s
            queue.along += time_s * (speed + queue.speed) / 2.0
            return
        time_s -= phase_s
        queue.speed = final
        queue.along += length
        if left - length <= ROUNDING * segment.length:
            queue.head += 1
            queue.along = 0.0
            if queue.head == queue.tail or following.corner_speed < 0.0:
                queue.speed = 0.0
                return


@entry(fastmath=frozenset())  # reordering the sums would leave a resting joint an ulp from its target
def advance(queue: Queue, out: Out[Rows[float]]) -> int:
    """Fill `out`, a row a tick, and return how many rows moved: fewer than all once the robot stands still.

    A long `out` is also cut short once a quarter of the queue has run, so that the caller can top it up in time.
    """
    points, raw, window = queue.points, queue.raw, queue.window
    size, taps = len(points), len(window)
    top_up_at = queue.head + size // 4
    for row in range(len(out)):
        if queue.head < queue.tail and queue.segments[queue.head % size].clocked and queue.still_ticks >= taps:
            run_clocked_period(queue)
            copy(raw, out[row], len(raw))
            queue.still_ticks = taps
            if queue.braking and queue.speed == 0.0:
                return row
            if queue.head >= top_up_at:
                return row + 1
            continue
        queue.late_s = 0.0
        for column in range(len(raw)):
            queue.clocked_steps[0][column] = 0.0
        if queue.head < queue.tail:
            _run_one_period(queue, queue.still_ticks >= taps - 1)
            start, end = points[(queue.head - 1) % size], points[queue.head % size]
            copy(start, raw, len(raw))
            if queue.along > 0.0:
                fraction = queue.along / queue.segments[queue.head % size].length
                for column in range(len(raw)):
                    raw[column] += fraction * (end[column] - start[column])

        queue.still_ticks += 1
        for column in range(len(raw)):
            if raw[column] != window[queue.ticks % taps][column]:
                queue.still_ticks = 0
        queue.ticks += 1
        copy(raw, window[queue.ticks % taps], len(raw))
        for column in range(len(raw)):
            lag = 0.0
            for tap in range(taps):
                lag += window[tap][column] - raw[column]
            out[row][column] = raw[column] + lag / taps

        if queue.still_ticks >= taps and (queue.braking or queue.head == queue.tail):
            return row
        if queue.head >= top_up_at:
            return row + 1
    return len(out)
