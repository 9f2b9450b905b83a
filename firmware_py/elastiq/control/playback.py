"""Keyframes on their way to the loop. They are checked whole, and may be far longer than its queue."""

from elastiq.arrays import Floats
from elastiq.control.remote import RemoteLoop
from elastiq.realtime.mailbox import BACKLOG_BYTES
from elastiq.realtime.states import Event


class Playback:
    """`path` has a clocked row a tick."""

    def __init__(self, loop: RemoteLoop, path: Floats, period_s: float) -> None:
        self._loop, self._path, self._period_s, self._epoch = loop, path, period_s, loop.epoch
        self._batch, self._sent = max(BACKLOG_BYTES // path[0].nbytes, 1), 0
        self.played_s = 0.0

    def feed(self) -> bool:
        """Keep the queue full. False once all has run, or a stop has dropped it."""
        loop, unsent = self._loop, len(self._path) - self._sent
        if loop.epoch != self._epoch or (loop.at_rest and not unsent):
            return False
        self.played_s = max(self.played_s, (self._sent - loop.queued_segments) * self._period_s)
        if unsent and loop.free_segments >= self._batch:
            rows = self._path[self._sent : self._sent + self._batch]
            loop.post(Event.MOVE, rows, len(rows) * self._period_s)
            self._sent += len(rows)
        return True
