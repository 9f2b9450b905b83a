"""The fixed-rate loop: absolute deadlines, and no racing to catch up."""

import ctypes
import os
import sys
import time
from collections.abc import Callable

REAL_TIME_PRIORITY = 10
LATE_SHARE = 0.1  # of a period; a tick later than this starts a new grid, so that the next is not hurried
_MCL_CURRENT, _MCL_ONFAULT = 1, 4


class Loop:
    """Calls `tick(now)` once a period. Each tick moves the robot by one period's worth, however late it comes."""

    def __init__(
        self,
        tick: Callable[[float], None],
        period_s: float,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._tick, self._period_s = tick, period_s
        self._clock, self._sleep = clock, sleep
        self._running = True
        self.missed_ticks = 0
        self.lateness_s = 0.0  # of the tick in progress

    def run(self) -> None:
        deadline = self._clock()
        while self._running:
            now = self._clock()
            self.lateness_s = now - deadline
            self.missed_ticks += int(self.lateness_s / self._period_s)
            self._tick(now)
            if self.lateness_s > LATE_SHARE * self._period_s:
                deadline = now
            deadline += self._period_s
            self._sleep(max(deadline - self._clock(), 0.0))

    def stop(self) -> None:
        self._running = False


def take_real_time_priority() -> bool:
    """It needs CAP_SYS_NICE, which the systemd unit grants."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(REAL_TIME_PRIORITY))
    except (PermissionError, AttributeError):  # macOS, where simulation runs too, has no such call
        return False
    return True


def lock_memory() -> None:
    """Keep each page that this process has touched, so that no tick waits for the SD card when memory runs short.

    It needs CAP_IPC_LOCK, which the systemd unit grants. Without MCL_ONFAULT, every page that is shared with the
    planner would be copied.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_ONFAULT)
