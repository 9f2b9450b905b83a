"""Holds, stops and alarms, and which host may drive."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from elastiq.control.jobs import Alarm, Job, Jobs
from elastiq.control.remote import RemoteLoop
from elastiq.control.tools import Tools
from elastiq.motion.moves import Refusal, Refused
from elastiq.realtime import mailbox as words
from elastiq.realtime.states import Cause, Event, State
from elastiq.realtime.switches import Switches
from elastiq.robot.model import Robot

Planned = TypeVar("Planned")

_ROUTINE = (Cause.REFUSED_LINE, Cause.RESET_WHILE_MOVING, Cause.HOST_SILENT)
_LIVE = (State.JOGGING, State.STREAMING, State.WALKING)


class Supervisor(ABC):
    """It is made holding `lock`, and lets go only while it plans. Then another thread may poll, and stop the robot."""

    # With over 29 attributes in its dictionary, Python would be slower to find each one, and each method.
    __slots__ = ("_holder", "_planning", "_serious", "_stay_put", "alarm", "clock", "holds", "jobs", "lock", "lockout",
                 "loop", "on_alarm", "robot", "tools")  # fmt: skip

    def __init__(self, robot: Robot, loop: RemoteLoop, switches: Switches, clock: Callable[[], float]) -> None:
        self.robot, self.loop, self.clock = robot, loop, clock
        self.tools = Tools(robot, switches, loop)
        self.jobs, self.lock = Jobs(), threading.Lock()
        self.lock.acquire()
        self.alarm: Alarm | None = None
        self.on_alarm: Callable[[Alarm], None] = lambda alarm: None
        self.holds, self.lockout = 0, ""  # the latter is why the alarm cannot be cleared
        self._holder: Job | None = None
        self._planning: Event | None = None
        self._stay_put = self._serious = False  # until the alarm is cleared: no signal parks, and no homing unlocks

    @abstractmethod
    def set_override(self, percent: int) -> None: ...

    @abstractmethod
    def forget_plans(self) -> None:
        """The robot will not get to where it was sent."""

    def aside(self, work: Callable[[], Planned], event: Event = Event.MOVE) -> Planned:
        """Anything that plans or searches goes through here, so that stops are heard while it does."""
        self._planning = event
        self.lock.release()
        try:
            return work()
        finally:
            self.lock.acquire()
            self._planning = None

    # Holds and stops, which anyone may ask for.

    def hold(self, job: Job | None = None) -> None:
        """A stream stops, and is refused until `resume`. A jog is cancelled, and holds only a program behind it."""
        self.holds, self._holder = self.holds + 1, job
        self.apply_hold()

    def apply_hold(self) -> None:
        jogging = self.loop.state is State.JOGGING
        self.cancel_jog()
        self.jobs.hold_waiting(jogging)
        self.loop.hold(not jogging)

    def resume(self) -> None:
        self.jobs.hold_waiting(False)
        self.loop.hold(False)

    def cancel_jog(self) -> None:
        self.jobs.cancel_jogs()
        if self.loop.state in _LIVE or self._planning in (Event.JOG, Event.STREAM, Event.WALK):
            self._stop(held=self.loop.held)

    def release(self) -> None:
        """End the pulses on the next tick, wherever the robot is."""
        self.tools.make_safe()
        self._stop(release=True)

    def reset(self, job: Job | None = None) -> None:
        """Stop. It latches an alarm only if it cuts motion short, or another host's job or hold."""
        loop = self.loop
        if loop.state in (*_LIVE, State.RUNNING, State.PARKING) and (loop.braking or not loop.held):
            self.halt(Cause.RESET_WHILE_MOVING, "reset while moving; the rest of the queue was dropped")
        else:
            alarm = Alarm(Cause.RESET_WHILE_MOVING, "another link reset the robot in the middle of a job")
            interrupts = job is not None and self.other_drives(job)
            if not interrupts and loop.held and (holder := self._holder) and holder is not job and not holder.absent:
                alarm, interrupts = Alarm(alarm.code, "a reset ended the hold that another link had asked for"), True
            self._end_jobs(alarm, latch=interrupts)
            self._stop()
        self.set_override(100)

    def emergency_stop(self) -> None:
        self._end_jobs(Alarm(Cause.EMERGENCY_STOP, "emergency stop"), latch=True)
        self._stop(release=self.robot.safety.emergency == "release")

    def halt(self, cause: Cause, reason: str) -> None:
        self._end_jobs(Alarm(cause, reason), latch=True)
        self._stop()

    def lock_out(self, cause: Cause, reason: str) -> bool:
        """Stop, with an alarm that lasts while `lockout` does. False if somebody has asked that the robot stay put."""
        self._stay_put |= self.loop.held
        if not self._serious:
            self.alarm = None  # a refused line must not hide this
        self.lockout = reason
        self.halt(cause, reason)
        return not self._stay_put

    def _stop(self, release: bool = False, held: bool = False) -> None:
        if not self.loop.at_rest:
            self.forget_plans()
        self.loop.stop(release, held)

    def _end_jobs(self, alarm: Alarm, latch: bool) -> None:
        self._stay_put |= alarm.code is Cause.EMERGENCY_STOP
        self._serious |= alarm.code not in _ROUTINE
        self.jobs.stop_all(alarm)
        self.tools.make_safe()
        if latch:
            self._latch(alarm)

    # Alarms and jobs.

    def _latch(self, alarm: Alarm) -> None:
        """The first cause is the one kept."""
        if self.alarm is None:
            self.alarm, self.loop.words[words.ALARM] = alarm, alarm.code
            self.on_alarm(alarm)

    def alarm_for(self, job: Job) -> Alarm | None:
        """The robot's alarm, or else what cut this job short."""
        return self.alarm or (None if job.turned_away else job.ended)

    def require_no_alarm(self, job: Job | None = None) -> None:
        if (alarm := self.alarm) is not None:
            raise Refused(Refusal.ALARM, f"an alarm is latched ({alarm.reason.rstrip('.')})")
        if job is not None and job.ended is not None:
            kind = Refusal.TURNED_AWAY if job.turned_away else Refusal.ALARM
            raise Refused(kind, f"this link's job has ended ({job.ended.reason.rstrip('.')})")

    def unlock(self, job: Job | None = None, routine_only: bool = False) -> None:
        """Clear the alarm, and let `job`'s host begin another. `routine_only` leaves an emergency stop or a fault."""
        if self.loop.snapshot.stop_pressed:
            raise Refused(Refusal.LOCKED, "the emergency-stop input is still pressed; let it go first")
        if self.loop.snapshot.state is State.FAULT:
            raise Refused(Refusal.LOCKED, "a board still does not answer; check its wiring and its power")
        if self.lockout:
            raise Refused(Refusal.LOCKED, self.lockout)
        if routine_only and self._serious:
            self.require_no_alarm()
        self.alarm, self.loop.words[words.ALARM] = None, 0
        self._stay_put = self._serious = False
        if job is not None and job.ended is not None:
            job.begin_again()

    def other_drives(self, job: Job) -> bool:
        return self.jobs.other_drives(job, self.is_driven)

    def take_turn(self, job: Job) -> bool:
        return self.jobs.take_turn(job, self.is_driven, self.clock())

    @property
    def is_driven(self) -> bool:
        return not (self.loop.at_rest or self.loop.state is State.STOPPING)

    def refuse(self, job: Job, reason: str, turned_away: bool) -> None:
        """Nothing after a refused command may run. A bystander's mistake latches nothing against the driver."""
        if job.overtaken:
            job.end(self.jobs.last_stop)
        elif job.ended is None:
            job.end(Alarm(Cause.REFUSED_LINE, reason))
            job.turned_away = turned_away
            if not self.other_drives(job):
                self._latch(Alarm(Cause.REFUSED_LINE, reason))

    def leave(self, job: Job) -> None:
        """The host has gone. What it has sent still runs, but for a jog or a stream."""
        job.absent, job.jogs_cancelled_before = True, job.received
        if self.jobs.driver is job:
            self.cancel_jog()
