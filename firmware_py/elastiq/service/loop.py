"""The fixed-rate loop: absolute deadlines, and no racing to catch up."""

import logging
import math
import os
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

REAL_TIME_PRIORITY = 10
LATE_SHARE = 0.1  # of a period; a tick later than this starts a new grid, so that the next is not hurried
HEARTBEAT_INTERVAL_S = 0.25
COMPLAINT_INTERVAL_S = 10.0


class Loop:
    """Calls `tick(now)` once a period. Each tick moves the robot by one period's worth, however late it comes."""

    def __init__(
        self,
        tick: Callable[[float], None],
        period_s: float,
        heartbeat: Callable[[], None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._tick, self._period_s, self._heartbeat = tick, period_s, heartbeat
        self._clock, self._sleep = clock, sleep
        self._running = True
        self.missed_ticks = 0
        self.lateness_s = 0.0  # of the tick in progress

    def run(self) -> None:
        deadline = self._clock()
        heartbeat_at = complain_at = -math.inf
        while self._running:
            now = self._clock()
            self.lateness_s = now - deadline
            self._tick(now)
            if now >= heartbeat_at:  # only a tick that has ended shows that the service is alive
                heartbeat_at = now + HEARTBEAT_INTERVAL_S
                self._heartbeat()
            if self.lateness_s > LATE_SHARE * self._period_s:
                deadline = now
            if self.lateness_s >= self._period_s:
                self.missed_ticks += int(self.lateness_s / self._period_s)
                if now >= complain_at:
                    complain_at = now + COMPLAINT_INTERVAL_S
                    log.warning("a tick came %.0f ms late; %d missed so far", 1000 * self.lateness_s, self.missed_ticks)
            deadline += self._period_s
            self._sleep(max(deadline - self._clock(), 0.0))

    def stop(self) -> None:
        self._running = False


def take_real_time_priority() -> bool:
    """For the calling thread alone. It needs CAP_SYS_NICE, which the systemd unit grants."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(REAL_TIME_PRIORITY))
    except (PermissionError, AttributeError):  # macOS, where simulation runs too, has no such call
        return False
    return True
