"""The queue of path segments, and how fast each may be run.

Every move reaches this queue as a polyline in joint space. Distance s along it is measured in servo angles, each
divided by that servo's acceleration limit, so that with d = dx/ds (a unit vector) every limit reads "at most 1".

The output is the mean of the raw path over the last T seconds (see `profile`), so its acceleration is
(v(t) - v(t - T)) / T. That difference has two sources, and they share the limit:

- Speeding up or braking on a segment adds |d| s'' a second.
- A corner taken at speed v adds |delta d| v at once. It is charged to the time spent on the segment that follows.

On every segment the two rates add up to at most STEADY_SHARE. A window of T seconds can end before its last corner
is paid for, so no single corner may exceed the remainder, (1 - STEADY_SHARE) T.
"""

import math

from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Rows, Struct, Table, entry, kernel


class Segment(Struct):
    length: float
    top_speed: float  # the fastest that the servos allow
    feed_speed: float  # what was asked for, at 100 % override
    acceleration: float
    corner_speed: float  # the fastest way through the corner at its start; below 0, wait there until settled
    entry_speed: float  # the fastest start from which all that is queued can still be honoured
    clocked: bool  # see `clocked`


class Queue(Struct):
    head: int  # the segment being run; head and tail only grow, and wrap when used as indices
    tail: int  # one past the last segment
    ticks: int
    still_ticks: int  # since the raw path last moved
    braking: bool  # to a halt along the path
    along: float
    speed: float
    override: float
    period_s: float
    window_s: float
    tolerance_m: float
    segments: Table[Segment]
    points: Rows[float]  # where each segment ends
    raw: Table[float]  # the present point on the path
    window: Rows[float]  # its last few ticks
    headings: Rows[float]  # dq/ds of the last segment, and a row of scratch
    effort: Rows[float]  # maps joints to servo angles over their acceleration limits
    top_speeds: Table[float]  # in the same measure
    levers_m: Rows[float]  # for each limb and joint
    clocked_steps: Rows[float]  # the last on a clocked segment, and a row of scratch
    late_s: float  # how far their clock has fallen behind the real one
    catch_up: float  # the most by which its rate may pass 1


MAX_OVERRIDE = 2.0
STEADY_SHARE = 0.8
MAX_CURVE_SHARE = 0.5  # the rest of STEADY_SHARE is always there to brake with
# The corner tolerance is shared too: one corner, a run of corners, and the chords that stand for a curve.
CORNER_TOLERANCE_SHARE, CURVE_TOLERANCE_SHARE, CHORD_TOLERANCE_SHARE = 0.6, 0.3, 0.1
NO_LENGTH = 1e-12


@kernel()
def allowed_speed(queue: Queue, segment: Segment) -> float:
    return min(segment.top_speed, queue.override * segment.feed_speed)


@kernel()
def _look_ahead(queue: Queue, first_new: int) -> None:
    """From a halt at the end of the queue, work back: entry^2 <= exit^2 + 2 a length."""
    exit_speed, segments = 0.0, queue.segments
    for index in range(queue.tail - 1, queue.head, -1):
        segment, before = segments[index % len(segments)], segments[(index - 1) % len(segments)]
        entry_speed = min(
            math.sqrt(exit_speed**2 + 2.0 * segment.acceleration * segment.length),
            min(max(segment.corner_speed, 0.0), min(allowed_speed(queue, segment), allowed_speed(queue, before))),
        )
        if index < first_new and entry_speed == segment.entry_speed:
            return
        segment.entry_speed = exit_speed = entry_speed


@kernel()
def _share_acceleration(
    queue: Queue, segment: Segment, before: Segment, steepest: float, turn: float, swerve_m: float
) -> None:
    """Set the speed through a segment's first corner, and leave it the acceleration that the corner does not need.

    `turn` is the largest |delta d| of a servo. `swerve_m` is the same for the point of a limb that it moves most.
    Averaging cuts one corner by swerve (v + a T / 6) T / 8, and a curve by its centripetal acceleration times T^2 / 24.
    """
    window_s, length, tolerance_m = queue.window_s, segment.length, queue.tolerance_m
    most = STEADY_SHARE / steepest
    speed = min(
        min(segment.top_speed, MAX_OVERRIDE * segment.feed_speed),
        min(
            (1.0 - STEADY_SHARE) * window_s / turn,
            8.0 * CORNER_TOLERANCE_SHARE * tolerance_m / (window_s * swerve_m)
            - max(most, before.acceleration) * window_s / 6.0,
        ),
    )
    # The segment lasts at least length / peak, with peak^2 = v^2 + 2 a length. Solve v peak <= room for v.
    room = length * min(MAX_CURVE_SHARE / turn, 24.0 * CURVE_TOLERANCE_SHARE * tolerance_m / (window_s**2 * swerve_m))
    gain = most * length
    speed = min(speed, room / math.sqrt(math.sqrt(gain**2 + room**2) + gain))
    curve_share = turn * max(speed, 0.0) * math.sqrt(speed**2 + 2.0 * gain) / length
    segment.corner_speed = speed
    segment.acceleration = (STEADY_SHARE - curve_share) / steepest


@kernel()
def _add_clocked(queue: Queue, point: Table[float], is_still: bool) -> None:
    """A run of them starts and ends at rest. An override may shorten a wait, but nothing that moves."""
    size, columns = len(queue.segments), len(queue.raw)
    segment = queue.segments[queue.tail % size]
    follows_on = queue.head < queue.tail and queue.segments[(queue.tail - 1) % size].clocked
    segment.clocked, segment.length, segment.acceleration = True, -point[columns], 1.0
    segment.top_speed = MAX_OVERRIDE if is_still and segment.length > queue.period_s else 1.0
    segment.feed_speed, segment.entry_speed = 1.0, 0.0
    segment.corner_speed = 0.0 if follows_on else -1.0
    copy(point, queue.points[queue.tail % size], columns)
    queue.tail += 1


@kernel()
def add_segment(queue: Queue, point: Table[float]) -> None:
    """Queue the segment to a path's next point, unless it has no length."""
    segments, points, effort, size = queue.segments, queue.points, queue.effort, len(queue.segments)
    joints, columns = effort.shape[1], len(queue.raw)
    previous, heading = queue.headings[0], queue.headings[1]
    start = points[(queue.tail - 1) % size]
    if queue.head == queue.tail:
        copy(queue.raw, start, columns)
    for joint in range(joints):
        heading[joint] = point[joint] - start[joint]
    length = 0.0
    for servo in range(len(effort)):
        length += weighted_sum(effort[servo], heading, joints) ** 2
    length = math.sqrt(length)
    if point[columns] < 0.0:
        _add_clocked(queue, point, length < NO_LENGTH)
        return
    if length < NO_LENGTH:
        copy(point, queue.raw if queue.head == queue.tail else start, columns)
        return

    for joint in range(joints):
        heading[joint] /= length
    steepest, top_speed, turn, swerve_m = 0.0, math.inf, NO_LENGTH, NO_LENGTH
    for servo in range(len(effort)):
        slope = weighted_sum(effort[servo], heading, joints)
        steepest = max(steepest, abs(slope))
        top_speed = min(top_speed, queue.top_speeds[servo] / abs(slope))
        turn = max(turn, abs(slope - weighted_sum(effort[servo], previous, joints)))
    for joint in range(joints):
        previous[joint] = abs(heading[joint] - previous[joint])
    for limb in range(len(queue.levers_m)):
        swerve_m = max(swerve_m, weighted_sum(queue.levers_m[limb], previous, joints))
    copy(heading, previous, joints)

    segment = segments[queue.tail % size]
    segment.length, segment.clocked = length, False
    segment.top_speed = top_speed
    segment.feed_speed = min(top_speed, length / point[columns])
    _share_acceleration(queue, segment, segments[(queue.tail - 1) % size], steepest, turn, swerve_m)
    if queue.head < queue.tail and segments[(queue.tail - 1) % size].clocked:
        segment.corner_speed = -1.0
    copy(point, points[queue.tail % size], columns)
    queue.tail += 1


@entry()
def enqueue(queue: Queue, path: Rows[float]) -> None:
    """Append a path: a row for each point, whose last column is the time that its segment should take.

    A time that is negated makes its segment clocked. An empty path reconsiders the whole queue.
    """
    first_new = queue.tail if len(path) else queue.head
    for row in range(len(path)):
        add_segment(queue, path[row])
    _look_ahead(queue, first_new)
