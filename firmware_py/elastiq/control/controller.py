"""The robot as hosts see it: the loop's news and the timeouts, its power, and what it stores."""

import contextlib
import logging
import math
from collections.abc import Callable

from elastiq.arrays import Floats
from elastiq.control.battery import Battery
from elastiq.control.inputs import Inputs
from elastiq.control.jobs import Alarm
from elastiq.control.mover import Mover
from elastiq.control.status import Progress, Status, status_of
from elastiq.control.store import Offsets, Store
from elastiq.errors import InputError
from elastiq.motion.moves import Refusal, Refused
from elastiq.motion.planner import Planner
from elastiq.realtime.machine import Machine
from elastiq.realtime.mailbox import NO_PATH
from elastiq.realtime.states import Cause, Event, State
from elastiq.robot.load import load_robot
from elastiq.robot.model import Robot

log = logging.getLogger(__name__)

LONG_SILENCE_S = 2.0  # between two polls: this process has been stopped


class Controller(Mover):
    """Its view of the loop changes only in `poll`, which must be called every period or so while the robot moves."""

    def __init__(
        self,
        robot: Robot,
        planner: Planner,
        machine: Machine,
        clock: Callable[[], float],
        store: Store | None = None,
        simulated: bool = False,
        inputs: Inputs | None = None,
    ) -> None:
        super().__init__(robot, planner, machine, clock)
        self.store, self.simulated = store or Store(robot), simulated
        self.inputs = inputs or Inputs(dict.fromkeys(robot.inputs, bool))
        self.progress: Progress | None = None
        self._idle_release_s, self._host_timeout_s = robot.safety.idle_release_s, robot.safety.host_timeout_s
        self.battery = None if robot.battery is None else Battery(self, robot.battery)
        self.simulated_pose: Floats | None = None  # the base's, in the physics
        self._parking_epoch: float | None = None  # set by `wind_down`
        self._polled_at = math.inf
        self._read_snapshot(known_faults=0)

    def poll(self) -> None:
        """Take the loop's news, tell it that this process is alive, and mind the timeouts."""
        now, loop, driver = self.clock(), self.loop, self.jobs.driver
        silent_s, self._polled_at = now - self._polled_at, now
        self._take_news()
        if self.robot.inputs:
            self.inputs.poll(now)
        if driver is not None and driver.under_way and driver.ended is None:
            if silent_s > LONG_SILENCE_S and (loop.snapshot.enabled or driver.waiting):
                self.halt(Cause.STALLED, f"the service stood still for {silent_s:.1f} s in the middle of a job")
            elif driver.waiting or not loop.at_rest:
                self.jobs.driven_at = now
        if self._host_timeout_s:
            self._mind_host(now, self._host_timeout_s)
        if self.alarm is not None and loop.at_rest:  # the moves before a refused line have finished
            self.tools.make_safe()
        if self.legs.on_stream is not None and self._planning is None:
            self.legs.carry_body_on()
        if self.battery is not None:
            self.battery.mind(now, may_plan=self._planning is None and self._parking_epoch is None)
        if self._idle_release_s and self._planning is None:
            if loop.state is not State.IDLE or loop.held or self.alarm is not None:
                self.busy_until = now
            elif now > self.busy_until + self._idle_release_s and not self._park_unasked():
                self.busy_until = math.inf  # it holds where it is, and tries again after its next move

    def _mind_host(self, now: float, timeout_s: float) -> None:
        driver, loop = self.jobs.driver, self.loop
        if driver and loop.state in (State.RUNNING, State.JOGGING) and now > driver.heard_at + timeout_s:
            self.halt(Cause.HOST_SILENT, f"no word from the host for {timeout_s:g} s while moving")
        if not loop.held and now > self.spins.heard_at + timeout_s:
            self.halt(Cause.HOST_SILENT, f"no word from the host for {timeout_s:g} s while a servo turned")

    def _take_news(self) -> None:
        known_faults = self.loop.faults
        if self.loop.refresh():
            self._read_snapshot(known_faults)
        if self.playback is not None and not self.playback.feed():
            self.playback = None
        if self.spins.asked:
            self.spins.mind(self.clock())

    def _read_snapshot(self, known_faults: int) -> None:
        loop, snapshot = self.loop, self.loop.snapshot
        if loop.faults != known_faults:
            self.forget_plans()
            self._stay_put |= snapshot.stop_pressed or loop.held  # neither may be lost behind another cause
            self._end_jobs(Alarm(Cause(snapshot.cause), loop.report.reason.decode(errors="replace")), latch=True)
            self.resume()
        if self._aim is not None and loop.caught_up and not snapshot.following:
            self.forget_plans()
        if loop.at_rest:
            if not self.legs.footing.is_settled:
                self.legs.footing.settle(self.queue_end())
            parked = not (snapshot.enabled or snapshot.away_from_park)
            if parked != self.store.parked and loop.state is not State.FAULT:
                try:
                    self._save(parked, self.store.work_offsets)
                except Refused as failure:
                    log.error("%s", failure)
                    self.store.parked = parked

    def status(self) -> Status:
        status = status_of(self.robot, self.planner, self.loop, self.period_s)
        return status if self.progress is None else status._replace(at_rest=False)

    @property
    def is_enabled(self) -> bool:
        """Once what is queued has run."""
        return self.loop.state not in (State.OFF, State.PARKING)

    @property
    def is_parked(self) -> bool:
        """Likewise: holding at park, or released there."""
        if self.loop.state is State.OFF:
            return not self.loop.snapshot.away_from_park
        return self.robot.is_at_park(self.planned_joints())

    def enable(self, confirmed: bool = False) -> None:
        self.require_no_alarm()
        if self.loop.state is State.OFF:
            if self.loop.snapshot.away_from_park and not confirmed:
                reason = "the servos were not released at park, and would snap back to it. Put the robot there by hand"
                raise Refused(Refusal.AWAY_FROM_PARK, reason)
            self._save(False, self.store.work_offsets)  # before any pulse, so that no power cut can hide it
            self.loose.set([])
            self.loop.post(Event.ENABLE, NO_PATH)
            self._end = self.planner.waypoint(self.planner.park)
            self.legs.footing.zero_at(self.legs.footing.feet(self._end), at_once=True)

    def set_work_offsets(self, offsets: Offsets) -> None:
        """Only at rest: the links are not read while the disk is written."""
        self._save(self.store.parked, offsets)

    def _save(self, parked: bool, offsets: Offsets) -> None:
        try:
            self.store.save(parked, offsets)
        except InputError as error:
            raise Refused(Refusal.LOCKED, f"the robot's state cannot be stored. {error}") from None
        finally:
            self._polled_at = self.clock()

    def reload_names(self) -> None:
        """The poses and frames that the robot file now names. All else in it waits for a restart."""
        robot = self.robot
        if self.progress is not None:
            raise Refused(Refusal.BUSY, "a program that was checked with the old poses is running; wait for it")
        try:
            changed = self.aside(lambda: load_robot(robot.path))
        except InputError as error:
            raise Refused(Refusal.UNSUPPORTED, str(error).rstrip(".")) from None
        if changed.joint_names != robot.joint_names or changed.geometry_sum != robot.geometry_sum:
            raise Refused(Refusal.UNSUPPORTED, "the file's lengths, limits or park have changed; restart the service")
        robot.poses.clear()
        robot.poses.update(changed.poses)
        robot.frames.clear()
        robot.frames.update(changed.frames)

    def set_idle_release(self, seconds: float | None) -> None:
        """In place of the robot file's `idle_release_s`, counted from now."""
        self._idle_release_s, self.busy_until = seconds, self.clock()

    def wind_down(self) -> None:
        """Work toward a parked and released robot: call it, and `poll`, until the state is OFF or FAULT.

        A robot that is on hold, is stopped in an emergency or on its way, or cannot park, is released where it stands.
        """
        loop = self.loop
        if self._parking_epoch is None:
            may_park = not (loop.held or self._stay_put)
            self._end_jobs(Alarm(Cause.RESET_WHILE_MOVING, "the service is stopping"), latch=False)
            self._stop()
            self.set_override(100)
            self._parking_epoch = loop.epoch if may_park else math.inf
        elif loop.state is State.IDLE and (loop.epoch != self._parking_epoch or loop.held or not self._park_unasked()):
            self.release()

    def lie_down(self) -> None:
        """Whatever the alarm: put any raised feet down, then park and release."""
        if lowering := self.legs.lowering():
            with contextlib.suppress(Refused):  # then parking brings them down
                self._queue(Event.MOVE, lowering)
        self._park_unasked()

    def _park_unasked(self) -> bool:
        try:
            self._queue(Event.PARK, None)
        except Refused as refusal:
            log.warning("cannot park: %s", refusal)
            return False
        return True
