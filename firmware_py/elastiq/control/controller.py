"""The motion that hosts can ask of the robot."""

import contextlib
import logging
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.control.battery import Battery
from elastiq.control.inputs import Inputs
from elastiq.control.jobs import Alarm
from elastiq.control.legs import Legs
from elastiq.control.playback import Playback
from elastiq.control.remote import RemoteLoop
from elastiq.control.servos import Loose, Spins
from elastiq.control.status import Progress, SixNumbers, Status, status_of
from elastiq.control.store import Offsets, Store
from elastiq.control.supervisor import Planned, Supervisor
from elastiq.errors import InputError
from elastiq.motion.aiming import Aim, Aimer
from elastiq.motion.edge import plan_to_edge
from elastiq.motion.keyframes import Keyframes, plan_keyframes
from elastiq.motion.lookahead import MAX_OVERRIDE
from elastiq.motion.moves import BodyMove, Line, Move, PoseMove, Refusal, Refused, Target
from elastiq.motion.pace import Forecast
from elastiq.motion.planner import Plan, Planner, Waypoint
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.realtime import mailbox as words
from elastiq.realtime.machine import Machine
from elastiq.realtime.states import TRANSITIONS, Cause, Event, State
from elastiq.robot.load import load_robot
from elastiq.robot.model import Robot

log = logging.getLogger(__name__)

MIN_OVERRIDE_PERCENT = 10
MOVES_AHEAD, AHEAD_S = 16, 1.0  # with both queued a host waits, so that one which stops sending stops the robot
JOGS_AHEAD_S = 0.25  # a joystick's steps are sized so that 16 of them are a short delay
LONG_SILENCE_S = 2.0  # between two polls: this process has been stopped

_LED = (State.STREAMING, State.WALKING)  # by a host, from moment to moment
_IN_TRANSITION = (State.ENABLING, State.STOPPING, State.PARKING)


class Controller(Supervisor):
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
        if touching := planner.scene.contact_at(planner.park):
            raise InputError(f"{robot.path}: at poses.park, {touching}.")
        super().__init__(robot, RemoteLoop(machine.mailbox), machine.switches, clock)
        self.planner, self.simulated, self.period_s = planner, simulated, machine.period_s
        self.store, self.override_percent = store or Store(robot), 100
        self.inputs = inputs or Inputs(dict.fromkeys(robot.inputs, bool))
        self.progress: Progress | None = None
        self.busy_until = -math.inf  # the robot is at rest in the middle of a job, which is not idleness
        self._idle_release_s = robot.safety.idle_release_s
        self._aimer, self._forecast = Aimer(robot, planner), Forecast(robot, self.period_s)
        self._end: Waypoint | None = None  # of the queue; None once a stop has left the robot somewhere else
        self._aim: Aim | None = None
        self.playback: Playback | None = None
        self.spins, self.loose = Spins(robot, machine, self.loop), Loose(robot, machine)
        self.legs = Legs(self, machine.walk)
        self.battery = None if robot.battery is None else Battery(self, robot.battery)
        self.simulated_pose: Floats | None = None  # the base's, in the physics
        self._parking_epoch: float | None = None  # set by `wind_down`
        self._faults = 0
        self._polled_at = math.inf
        self._take_news()

    def poll(self) -> None:
        """Take the loop's news, tell it that this process is alive, and mind the timeouts."""
        now, loop, driver, safety = self.clock(), self.loop, self.jobs.driver, self.robot.safety
        silent_s, self._polled_at = now - self._polled_at, now
        self._take_news()
        if self.robot.inputs:
            self.inputs.poll(now)
        if driver is not None and driver.under_way and driver.ended is None:
            if silent_s > LONG_SILENCE_S and (loop.snapshot.enabled or driver.waiting):
                self.halt(Cause.STALLED, f"the service stood still for {silent_s:.1f} s in the middle of a job")
            elif driver.waiting or not loop.at_rest:
                self.jobs.driven_at = now
        if safety.host_timeout_s and driver and loop.state in (State.RUNNING, State.JOGGING):  # noqa: SIM102
            if now > driver.heard_at + safety.host_timeout_s:
                self.halt(Cause.HOST_SILENT, f"no word from the host for {safety.host_timeout_s:g} s while moving")
        if self.alarm is not None and loop.at_rest:  # the moves before a refused line have finished
            self.tools.make_safe()
        if safety.host_timeout_s and not loop.held and now > self.spins.heard_at + safety.host_timeout_s:
            self.halt(Cause.HOST_SILENT, f"no word from the host for {safety.host_timeout_s:g} s while a servo turned")
        if self.legs.on_stream is not None and self._planning is None:
            self.legs.carry_body_on()
        if self.battery is not None:
            self.battery.mind(now, may_plan=self._planning is None and self._parking_epoch is None)
        if self._idle_release_s and self._planning is None:
            if loop.state is not State.IDLE or loop.held or self.alarm is not None:
                self.busy_until = now
            elif now > self.busy_until + self._idle_release_s and not self._park_unasked():
                self.busy_until = math.inf  # it holds where it is, and tries again after its next move

    def _take_news(self) -> None:
        if self.loop.refresh():
            self._read_snapshot()
        if self.playback is not None and not self.playback.feed():
            self.playback = None
        if self.spins.asked:
            self.spins.mind(self.clock())

    def _read_snapshot(self) -> None:
        loop, snapshot = self.loop, self.loop.snapshot
        if snapshot.faults != self._faults:
            self._faults = snapshot.faults
            self.forget_plans()
            self._stay_put |= snapshot.stop_pressed or loop.held  # neither may be lost behind another cause
            self._end_jobs(Alarm(Cause(snapshot.cause), snapshot.reason.decode(errors="replace")), latch=True)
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

    def _latch(self, alarm: Alarm) -> None:
        self.spins.stop()  # even for a refused line, since no later one could
        if self.playback is not None:
            self.playback.stop_turning()
        super()._latch(alarm)

    def forget_plans(self) -> None:
        self._end = self._aim = self.legs.on_stream = None

    # Where the robot is, and where it will be.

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

    def planned(self, limb: int) -> SixNumbers:
        xyz, rpy = self.queue_end().tips[limb]
        return xyz + rpy

    def planned_joints(self) -> Floats:
        return self.queue_end().point[:-BODY_COLUMNS].copy()

    def queue_end(self) -> Waypoint:
        if self._end is not None:
            return self._end
        here = self.planner.waypoint(np.frombuffer(self.loop.snapshot.point).copy())
        self._end = here if self.loop.at_rest else None
        return here

    # Motion.

    @property
    def accepts_stream(self) -> bool:
        return self.loop.state not in _IN_TRANSITION and self.loop.free_segments > 0 and self.playback is None

    @property
    def accepts_moves(self) -> bool:
        """False while a move should wait its turn."""
        return self.accepts_stream and self.loop.state not in _LED

    @property
    def is_streaming(self) -> bool:
        return self._aim is not None and self.loop.state is State.STREAMING

    @property
    def has_enough_queued(self) -> bool:
        """More would add no speed, since the queue is already longer than any braking."""
        moves, seconds = self.loop.moves_ahead
        if moves + 1 < MOVES_AHEAD:
            return False
        return seconds >= max(JOGS_AHEAD_S if self.loop.state is State.JOGGING else AHEAD_S, self._forecast.braking_s)

    @property
    def free_moves(self) -> int:
        """How many more moves would be taken at once, at the least."""
        queued = self.loop.moves_ahead[0] + (self.loop.state in (State.RUNNING, State.JOGGING))
        return 0 if self.has_enough_queued else max(MOVES_AHEAD - queued, 1)

    def submit(self, move: Move, jog: bool = False) -> None:
        """Plan a move and queue it, or raise Refused."""
        self.require_no_alarm()
        self._queue(Event.JOG if jog else Event.MOVE, move)

    def jog_to_edge(self, line: Line) -> str | None:
        """Jog as far along the line as it can be followed. Returns why that is not all of it."""
        self.require_no_alarm()
        start = self.queue_end()
        plan, cause = self.plan(Event.JOG, lambda: plan_to_edge(self.planner, line, start))
        self._post(Event.JOG, start, plan)
        return cause

    def play(self, keys: Keyframes) -> None:
        """Check the keys whole and queue them, or raise Refused. Nothing more is taken until they have run."""
        self.require_no_alarm()
        start, robot, period_s = self.queue_end(), self.robot, self.period_s
        show = self.plan(Event.MOVE, lambda: plan_keyframes(robot, self.planner, keys, start, period_s))
        self.loose.require_still(start.point, show.plan.path)
        self._post(Event.MOVE, start, show.approach)
        self._end, self.playback = show.plan.end, Playback(self.loop, show, period_s, self.spins, self.jobs.driver)
        self.playback.feed()

    def spin(self, percents: Mapping[int, float], seconds: float) -> None:
        """Set continuous servos' speeds, for so long at most."""
        self.require_no_alarm()
        self.spins.set(percents, seconds, self.jobs.driver, self.clock())
        self.busy_until = max(self.busy_until, self.clock() + (seconds if seconds < math.inf else 0.0))

    def let_go(self, servos: list[int]) -> None:
        """End these servos' pulses. Only at rest."""
        self.loose.set([*self.loose.servos, *servos])

    def find_loose(self, angles_deg: Mapping[int, float | None]) -> list[int]:
        """Queue the change to where these servos are said to be. Returns those for `take_up`, once that has run."""
        start, loose = self.queue_end(), {index: deg for index, deg in angles_deg.items() if index in self.loose.servos}
        plan = self.plan(
            Event.MOVE, lambda: self.planner.plan(self.loose.found_at(loose, start.point[:-BODY_COLUMNS]), start)
        )
        self.loop.post(Event.MOVE, plan.path)
        self._end = plan.end
        return list(loose)

    def take_up(self, servos: list[int]) -> None:
        self.loose.set([index for index in self.loose.servos if index not in servos])

    def park_and_release(self) -> None:
        if self.loop.state not in (State.OFF, State.PARKING):
            self.require_no_alarm()
            self._queue(Event.PARK, None)

    def _queue(self, event: Event, move: Move | None) -> None:
        start, planner = self.queue_end(), self.planner
        if type(move) is BodyMove:
            start = self.legs.footing.derived(start)
        plan = self.plan(event, lambda: self._plan_parking(start) if move is None else planner.plan(move, start))
        self._post(event, start, plan)
        if type(move) is PoseMove:
            self.legs.footing.after_pose(move.name, plan.end)

    def _plan_parking(self, start: Waypoint) -> Plan:
        if not self.loose.servos:
            return self.planner.plan_parking(start)
        point = self.planner.park.copy()
        point[:-BODY_COLUMNS] = self.loose.park_from(start.point[:-BODY_COLUMNS])
        return self.planner.plan_to(point, start)

    def _post(self, event: Event, start: Waypoint, plan: Plan) -> None:
        if self.loose.servos:
            self.loose.require_still(start.point, plan.path)
        self.loop.post(event, plan.path, self._forecast.duration_s(start.point, plan.path))
        self._end = plan.end

    def stream(self, targets: Sequence[Target] = (), joints: Mapping[int, float] = {}, slide: bool = False) -> None:
        """Head for these targets in place of any earlier ones, until `stream_timeout_s` passes without another."""
        self.require_no_alarm()
        earlier, goal = self._aim, self.loop.snapshot.goal
        if earlier is not None and goal == earlier.end.point.tobytes():
            start = earlier.end
        else:
            start = self.planner.waypoint(np.frombuffer(goal).copy())
        body, now = None if joints else self.legs.on_stream, self.clock()
        aimed = targets if body is None else body.applied(targets, now)
        aim = self.plan(Event.STREAM, lambda: self._aimer.aim(start, aimed, joints, earlier, slide))
        self.loose.require_still(start.point, aim.goals)
        self.loop.post(Event.STREAM, aim.goals)
        self._aim, self._end, self.legs.on_stream = aim, aim.end, body
        if body is not None:
            body.accept(targets, now)

    def plan(self, event: Event, work: Callable[[], Planned]) -> Planned:
        """Do the work, if the event is allowed now and no stop comes meanwhile."""
        loop = self.loop
        if loop.state is State.OFF:
            raise Refused(Refusal.OFF, "the servos are off")
        if event not in TRANSITIONS[loop.state]:
            raise Refused(Refusal.BUSY, f"cannot {event.value} in the state {loop.state.value}; wait for Idle")
        if not loop.free_segments or self.playback is not None:
            raise Refused(Refusal.BUSY, "the queue is full; wait for it to shorten")
        if loop.held and event in (Event.JOG, Event.STREAM, Event.WALK):
            raise Refused(Refusal.HELD, "the robot is on hold")
        epoch, planned = loop.epoch, self.aside(work, event)
        if loop.epoch != epoch:  # the plan starts from the wrong place
            raise Refused(Refusal.LOCKED, "the robot was stopped while this move was being planned")
        return planned

    def enable(self, confirmed: bool = False) -> None:
        self.require_no_alarm()
        if self.loop.state is State.OFF:
            if self.loop.snapshot.away_from_park and not confirmed:
                reason = "the servos were not released at park, and would snap back to it. Put the robot there by hand"
                raise Refused(Refusal.AWAY_FROM_PARK, reason)
            self._save(False, self.store.work_offsets)  # before any pulse, so that no power cut can hide it
            self.loose.set([])
            self.loop.post(Event.ENABLE, np.empty(0))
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

    def set_override(self, percent: int) -> None:
        """Steps past either end stay there; the status shows the value in force."""
        self.override_percent = min(max(percent, MIN_OVERRIDE_PERCENT), round(100 * MAX_OVERRIDE))
        self.loop.words[words.OVERRIDE_PERCENT] = self.override_percent
        self._forecast.set_override(self.override_percent / 100)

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
