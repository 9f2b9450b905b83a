"""Jobs, and whose turn it is.

A job is one host's run of commands. Any stop, refusal or fault ends it, and only that host can begin another: clearing
the robot's alarm from elsewhere revives nobody's job.
"""

import math
from dataclasses import dataclass

import msgspec

from elastiq.motion.moves import Refusal, Refused
from elastiq.realtime.states import Cause

HANDOVER_S = 0.25  # a driver that has been still for less than this may only be between two lines


class Alarm(msgspec.Struct, frozen=True):
    code: Cause
    reason: str


@dataclass(eq=False)
class Job:
    """Commands are counted as they arrive and as they are answered, so a stop also voids those that it overtook."""

    received: int = 0
    answered: int = 0
    begun: float = math.inf  # counted by a host whose commands may be mere questions
    stopped_before: int = 0
    jogs_cancelled_before: int = 0
    held_before: int = 0  # by a hold that only cancelled a jog
    under_way: bool = False
    ended: Alarm | None = None
    turned_away: bool = False  # it ended only because another was driving
    absent: bool = False  # its host has left
    heard_at: float = 0.0

    @property
    def waiting(self) -> int:
        return self.received - self.answered

    @property
    def overtaken(self) -> bool:
        """Whether a stop has come since the command at the front did."""
        return self.answered < self.stopped_before

    @property
    def jog_overtaken(self) -> bool:
        return self.answered < self.jogs_cancelled_before

    @property
    def hold_overtaken(self) -> bool:
        return self.answered < self.held_before

    def end(self, alarm: Alarm) -> None:
        if self.ended is None or self.turned_away:
            self.ended, self.turned_away = alarm, False

    def begin_again(self) -> None:
        self.ended, self.turned_away, self.under_way = None, False, False


class Jobs:
    """Every host's job, in the order in which the hosts came."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self.driver: Job | None = None
        self.last_stop = Alarm(Cause.RESET_WHILE_MOVING, "")
        self.stops = 0
        self.driven_at = -math.inf  # when the driver last had the robot moving, or a command waiting

    def add(self) -> Job:
        self._jobs.append(Job())
        return self._jobs[-1]

    def remove(self, job: Job) -> None:
        self._jobs.remove(job)
        job.answered, job.under_way = job.received, False

    def stop_all(self, alarm: Alarm) -> None:
        self.last_stop, self.stops = alarm, self.stops + 1
        for job in self._jobs:
            job.stopped_before = job.received
            if job.under_way:
                job.end(alarm)

    def cancel_jogs(self) -> None:
        for job in self._jobs:
            job.jogs_cancelled_before = job.received

    def hold_waiting(self, held: bool) -> None:
        for job in self._jobs:
            job.held_before = job.received if held else 0

    def is_next(self, job: Job) -> bool:
        """False while a host that came earlier, and has left, still has commands to run."""
        if job.absent and job is self.driver:  # the others are waiting for it
            return True
        for earlier in self._jobs:
            if earlier is job:
                break
            if earlier.absent and earlier.waiting:
                return False
        return True

    def other_drives(self, job: Job, moving: bool) -> bool:
        driver = self.driver
        if driver is None or driver is job or driver.absent:
            return False
        return moving or (driver.waiting > 0 and driver.ended is None)

    def is_in_use(self, now: float) -> bool:
        """Whether some host has lines to run, or may only be between two."""
        return any(job.waiting for job in self._jobs if job is self.driver or job.absent) or self._between_lines(now)

    def _between_lines(self, now: float) -> bool:
        driver = self.driver
        if driver is None or driver.absent or driver.ended:
            return False
        return driver.under_way and now < self.driven_at + HANDOVER_S

    def take_turn(self, job: Job, moving: bool, now: float) -> bool:
        """False if it must wait a little. Raises Refused while another host drives."""
        driver = self.driver
        if driver is not None and driver is not job:
            if self.other_drives(job, moving):
                if not moving and driver.begun <= driver.answered:  # its next command may only ask something
                    return False
                raise Refused(Refusal.BUSY, "another link is driving the robot; wait for it, or stop it")
            if driver.absent and driver.waiting:
                return False
            if self._between_lines(now):
                return False
        if driver is not job:
            job.heard_at = now  # the wait for its turn is not its silence
        self.driver, self.driven_at, job.under_way = job, now, True
        return True
