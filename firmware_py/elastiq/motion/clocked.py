"""Running the queue's clocked segments, which are keyframes and timed waits.

Such a segment's length is its time, and the queue's speed on it is the rate of its clock: 1 on time, and 0 on hold. Its
points are already smooth and a tick apart, so they are not averaged, which would delay them and cut their peaks.

They use at most CLOCKED_SHARE of each servo's acceleration, so any steady rate up to 1 is safe. The rate changes on
each tick by as much as the acceleration that is really left allows.
"""

from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.motion.lookahead import Queue
from elastiq.native import Table, kernel

CLOCKED_SHARE = 0.9
BISECTIONS = 10
ROUNDING = 1e-8


@kernel()
def _point_after(queue: Queue, time_s: float, point: Table[float]) -> tuple[int, float]:
    """Fill in the point that is this much further on. Returns its segment, and how far along that it is."""
    segments, size = queue.segments, len(queue.segments)
    head, along = queue.head, queue.along + time_s
    while along >= segments[head % size].length - ROUNDING:
        along = max(along - segments[head % size].length, 0.0)
        head += 1
        if head == queue.tail or segments[head % size].corner_speed < 0.0:
            along = 0.0
            break
    start, end = queue.points[(head - 1) % size], queue.points[head % size]
    copy(start, point, len(point))
    if along > 0.0:
        for column in range(len(point)):
            point[column] += along / segments[head % size].length * (end[column] - start[column])
    return head, along


@kernel()
def _can_run_at(queue: Queue, rate: float) -> bool:
    step, period_s, joints = queue.clocked_steps[1], queue.period_s, queue.effort.shape[1]
    _point_after(queue, rate * period_s, step)
    for joint in range(joints):
        step[joint] -= queue.raw[joint]
    for servo in range(len(queue.effort)):
        moved = weighted_sum(queue.effort[servo], step, joints)
        change = moved - weighted_sum(queue.effort[servo], queue.clocked_steps[0], joints)
        if abs(change) > period_s**2 or abs(moved) > queue.top_speeds[servo] * period_s * (1.0 + ROUNDING):
            return False
    return True


@kernel()
def _next_rate(queue: Queue) -> float:
    """Ticks that came late are made up for, so gently that the clock can drop back to 1 on any tick."""
    wanted = 0.0 if queue.braking else min(queue.override, queue.segments[queue.head % len(queue.segments)].top_speed)
    keeps_time = wanted == 1.0 and (queue.speed >= 1.0 or queue.late_s > queue.period_s)
    if keeps_time and queue.late_s > ROUNDING:
        wanted += min(queue.catch_up, queue.late_s / queue.period_s)
    rate = wanted
    if wanted != queue.speed or wanted > 1.0:
        safe = min(queue.speed, 1.0)
        for _ in range(BISECTIONS):
            if _can_run_at(queue, rate):
                safe = rate
                if rate == wanted:
                    break
            else:
                wanted = rate
            rate = (safe + wanted) / 2.0
        rate = safe
    queue.late_s = queue.late_s + (1.0 - rate) * queue.period_s if keeps_time else 0.0
    return rate


@kernel()
def run_clocked_period(queue: Queue) -> None:
    """Move the raw point on by one tick, and fill the window with it."""
    raw, step = queue.raw, queue.clocked_steps[0]
    rate = _next_rate(queue)
    copy(raw, step, len(raw))
    head, along = _point_after(queue, rate * queue.period_s, raw)
    for column in range(len(raw)):
        step[column] = raw[column] - step[column]
    if head == queue.tail or (head > queue.head and queue.segments[head % len(queue.segments)].corner_speed < 0.0):
        rate = 0.0
    queue.head, queue.along, queue.speed = head, along, rate
    for tap in range(len(queue.window)):
        copy(raw, queue.window[tap], len(raw))
