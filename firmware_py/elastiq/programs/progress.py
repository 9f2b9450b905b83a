"""How far a stored program has got: the line that the robot is on, and the time that is left."""

import math
from collections import deque

from elastiq.control.controller import Controller
from elastiq.control.status import Progress


class Stopwatch:
    """Counts a controller's time as it would be at a feed override of 100 %."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._read_at = controller, controller.clock()
        self.seconds = 0.0

    def count(self, is_running: bool = True) -> float:
        """Add the time since the last call."""
        now = self._controller.clock()
        self.seconds += is_running * (now - self._read_at) * self._controller.override_percent / 100
        self._read_at = now
        return self.seconds


class Follower:
    """Lines are planned a second or more ahead of the robot, so each is noted with its place in the loop's queue.

    `duration_s` is the rehearsal's, and infinite for a program that repeats for ever.
    """

    def __init__(self, controller: Controller, name: str, duration_s: float) -> None:
        self._controller, self._name, self._duration_s = controller, name, duration_s
        self._watch = Stopwatch(controller)
        self._lines = deque([(0, 0)])  # the count of segments before each line, and its number

    def take_up(self, number: int) -> None:
        before = self._controller.loop.segments_posted
        if self._lines[-1][0] == before:  # that line moved nothing
            self._lines.pop()
        self._lines.append((before, number))

    def progress(self) -> Progress:
        """A hold, and a wait on an input, use up none of the time. A dwell does."""
        controller, loop, lines = self._controller, self._controller.loop, self._lines
        while len(lines) > 1 and lines[1][0] <= loop.segments_posted - loop.queued_segments:
            lines.popleft()
        waits = loop.at_rest and controller.tools.is_settled and controller.busy_until <= controller.clock()
        done_s = self._watch.count(not (loop.held or waits))
        left_s = max(self._duration_s - done_s, 0.0) * 100 / controller.override_percent
        return Progress(self._name, lines[0][1], left_s if left_s < math.inf else None)
