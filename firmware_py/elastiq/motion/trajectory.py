"""The robot's one trajectory: paths go in at the back, and a point comes out on each tick."""

import math
from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats
from elastiq.motion.clocked import CLOCKED_SHARE
from elastiq.motion.lookahead import NO_LENGTH, STEADY_SHARE, Queue, Segment, enqueue
from elastiq.motion.profile import advance
from elastiq.native import dtype_of
from elastiq.robot.model import MotionSettings, Robot

# A point is the joints and then the body pose [x y z qw qx qy qz]. The body drives no servo; it rides along so that
# it is still known after a stop in the middle of a move.
BODY_COLUMNS = 7
BODY_AT_ORIGIN = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
QUEUE_SEGMENTS = 8192
MAX_MOVE_SEGMENTS = 4096
_SPARE_SEGMENTS = 64  # behind the head, for its start and for `restart_from_rest`
_RING_SEGMENTS = QUEUE_SEGMENTS + MAX_MOVE_SEGMENTS + _SPARE_SEGMENTS


def limb_levers_m(robot: Robot) -> Floats:
    """(limbs, joints): how far any point of each limb can move for a unit of each joint."""
    levers_m = np.zeros((len(robot.limbs), len(robot.joint_names)))
    for row, limb in zip(levers_m, robot.limbs, strict=True):
        row[limb.columns] = limb.chain.levers_m
    return levers_m


def servo_effort(robot: Robot) -> tuple[Floats, Floats]:
    """The map from joints to servo angles over their acceleration limits, and the top speeds in that measure."""
    accelerations = np.array([servo.max_accel_dps2 for servo in robot.servos], dtype=float)
    speeds = np.array([servo.max_speed_dps for servo in robot.servos])
    return np.ascontiguousarray(robot.coupling / accelerations[:, None]), speeds / accelerations


def smoothing_ticks(motion: MotionSettings, period_s: float) -> int:
    return max(2, round(motion.smoothing_s / period_s))


class Trajectory:
    """Not thread-safe. `raw` is the point on the queued path, and `point` the smoothed one that goes to the servos."""

    def __init__(self, robot: Robot, period_s: float, size: int = _RING_SEGMENTS) -> None:
        joints = len(robot.joint_names)
        taps = smoothing_ticks(robot.motion, period_s)
        self.window_s = taps * period_s
        self.effort, self.top_speeds = servo_effort(robot)
        columns = joints + BODY_COLUMNS
        self._segments, self._points = np.zeros(size, dtype_of(Segment)), np.zeros((size, columns))
        self._window, self.raw, out = np.zeros((taps, columns)), np.zeros(columns), np.zeros((1, columns))
        self.point: Floats = out[0]
        self._clocked_steps = np.zeros((2, columns))
        self._queue = Queue(
            override=1.0,
            period_s=period_s,
            window_s=self.window_s,
            tolerance_m=robot.motion.corner_tolerance_mm / 1000,
            segments=self._segments,
            points=self._points,
            raw=self.raw,
            window=self._window,
            headings=np.zeros((2, joints)),
            effort=self.effort,
            top_speeds=self.top_speeds,
            levers_m=limb_levers_m(robot),
            clocked_steps=self._clocked_steps,
            catch_up=(1.0 - CLOCKED_SHARE) / (self.top_speeds.max() / period_s + 3.0),
        )
        self._enqueue = enqueue.bind(self._queue)
        # Runs one tick. It gives 0 once the robot stands still, at the end of the queue or braked.
        self.advance: Callable[[], int] = advance.bind(self._queue, out)

    @property
    def queue(self) -> Queue:
        """For kernels."""
        return self._queue

    def place(self, point: Floats) -> None:
        """Forget the queue and stand still at `point`."""
        self._queue.head, self._queue.late_s = self._queue.tail, 0.0
        self._stand_still(point)

    def append(self, path: Floats) -> None:
        """Queue a planned path. There is room for it while fewer than QUEUE_SEGMENTS are queued."""
        self._enqueue(path)

    def advance_many(self, ticks: int) -> Floats:
        """Run up to `ticks` ticks at once, and return a point for each on which the robot moved."""
        out = np.empty((ticks, len(self.raw)))
        moved = advance(self._queue, out)
        if moved:
            self.point[:] = out[moved - 1]
        return out[:moved]

    def restart_from_rest(self) -> None:
        """The servos have stood still at `point`. Go from there to `raw`, which smoothing had left ahead, and on."""
        queue, size, ahead = self._queue, len(self._segments), self.raw.copy()
        head, length = queue.head, math.hypot(*self.effort @ (ahead - self.point)[:-BODY_COLUMNS])
        self._segments["length"][head % size] -= queue.along
        self._segments["corner_speed"][head % size], self._segments["entry_speed"][head % size] = -1.0, 0.0
        self._points[(head - 1) % size] = ahead
        if length > NO_LENGTH:
            speed = self.top_speeds.min()
            self._segments[(head - 1) % size] = length, speed, speed, STEADY_SHARE, 0.0, 0.0, False
            self._points[(head - 2) % size], queue.head = self.point, head - 1
        self._stand_still(self.point)

    def _stand_still(self, point: Floats) -> None:
        self.raw[:] = point
        self._window[:] = self.point[:] = self.raw
        self._queue.along = self._queue.speed = self._clocked_steps[:] = 0.0
        self._queue.still_ticks = len(self._window)

    def fall_behind(self, late_s: float) -> None:
        """This tick has come so much more than a period after the last. Keyframes make the time up."""
        self._queue.late_s += late_s

    def brake(self, braking: bool) -> None:
        """Slow to a halt along the path, or carry on along it."""
        self._queue.braking = braking

    def set_override(self, factor: float) -> None:
        self._queue.override = factor
        self.append(np.empty((0, len(self.raw) + 1)))

    def duration_from_rest_s(self) -> float:
        """How long a queue that has not begun takes at 100 %: a trapezoid a segment, and the pauses at corners."""
        queued = self._segments[np.arange(self._queue.head, self._queue.tail) % len(self._segments)]
        length, acceleration = queued["length"], queued["acceleration"]
        speeds = np.concatenate([[0.0], queued["entry_speed"][1:], [0.0]])[: len(queued) + 1]
        # Look-ahead only works back. Forward, v^2 gains at most 2 a length on each segment.
        gained = np.concatenate([[0.0], np.cumsum(2.0 * acceleration * length)])
        speeds = np.sqrt(np.maximum(gained + np.minimum.accumulate(speeds**2 - gained), 0.0))
        first, last = speeds[:-1], speeds[1:]
        peak = np.minimum(queued["feed_speed"], np.sqrt(acceleration * length + (first**2 + last**2) / 2.0))
        times_s = (length + ((peak - first) ** 2 + (peak - last) ** 2) / (2.0 * acceleration)) / peak
        pauses = 1 + np.count_nonzero(queued["corner_speed"][1:] < 0.0)
        return float(times_s.sum() + pauses * (self.window_s - self._queue.period_s / 2.0))

    @property
    def span(self) -> tuple[int, int]:
        """The numbers of the segment that is running and of the next to be queued. They are equal when none is left."""
        return self._queue.head, self._queue.tail
