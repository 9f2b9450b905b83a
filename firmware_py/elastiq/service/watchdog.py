"""Noticing that the loop has hung. It alone sets the boards and the outputs, so until it is ended no stop can act."""

import math

HUNG_S = 7.0  # more than a tick that waits out a stuck bus, and than the unit's WatchdogSec, so that systemd is first
_LONGEST_GAP_S = 0.5  # between looks. In a longer one this process stood still, and perhaps the whole machine


class Watchdog:
    def __init__(self) -> None:
        self._ticks, self._looked_at, self._silent_s = 0, -math.inf, 0.0

    def look(self, ticks: int, now: float) -> bool:
        """Whether a tick has ended since the last look."""
        ticked = ticks != self._ticks
        self._silent_s = 0.0 if ticked else self._silent_s + min(now - self._looked_at, _LONGEST_GAP_S)
        self._ticks, self._looked_at = ticks, now
        return ticked

    @property
    def hung(self) -> bool:
        return self._silent_s > HUNG_S
