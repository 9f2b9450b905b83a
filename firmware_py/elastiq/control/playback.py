"""Keyframes on their way to the loop. They are checked whole, and may be far longer than its queue."""

from elastiq.control.jobs import Job
from elastiq.control.remote import RemoteLoop
from elastiq.control.servos import Spins
from elastiq.motion.keyframes import Performance
from elastiq.realtime.mailbox import BACKLOG_WORDS
from elastiq.realtime.states import Event


class Playback:
    """The plan's path has a clocked row a tick. Continuous servos are given each row's speeds as it comes up."""

    def __init__(self, loop: RemoteLoop, show: Performance, period_s: float, spins: Spins, owner: Job | None) -> None:
        self._loop, self._path, self._period_s, self._epoch = loop, show.plan.path, period_s, loop.epoch
        self._speeds, self._spins, self._owner = show.speeds, spins, owner
        self._batch, self._sent = max(BACKLOG_WORDS // self._path[0].size, 1), 0
        self.played_s = 0.0

    def feed(self) -> bool:
        """Keep the queue full. False once all has run, or a stop has dropped it."""
        loop, unsent = self._loop, len(self._path) - self._sent
        goes_on = loop.epoch == self._epoch and bool(unsent or not loop.at_rest)
        rows_run = self._sent - loop.queued_segments
        if not goes_on or (self._owner is not None and self._owner.ended):
            self.stop_turning()
        if not goes_on:
            return False
        if self._speeds and rows_run > 0:
            row = min(rows_run, len(self._path) - 1)
            self._spins.follow({index: float(column[row]) for index, column in self._speeds.items()}, self._owner)
        self.played_s = max(self.played_s, rows_run * self._period_s)
        if unsent and loop.free_segments >= self._batch:
            rows = self._path[self._sent : self._sent + self._batch]
            loop.post(Event.MOVE, rows, len(rows) * self._period_s)
            self._sent += len(rows)
        return True

    def stop_turning(self) -> None:
        """For good: an unlock does not start them again."""
        if self._speeds:
            self._spins.follow(dict.fromkeys(self._speeds, 0.0), self._owner)
            self._speeds = {}
