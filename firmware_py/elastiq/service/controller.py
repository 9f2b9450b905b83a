"""What hosts can ask of the robot, and whether they may. Every method is safe to call from any thread."""

import logging
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.hardware.bank import ServoBank
from elastiq.motion.lookahead import MAX_OVERRIDE
from elastiq.motion.moves import JointMove, Move, Refusal, Refused, Target
from elastiq.motion.planner import Planner, Waypoint
from elastiq.motion.stream import Aim
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.robot.model import Robot
from elastiq.service.machine import Machine
from elastiq.service.states import Alarm, Cause, Event, State

log = logging.getLogger(__name__)

SixNumbers = tuple[float, float, float, float, float, float]  # x, y, z, roll, pitch, yaw
MIN_OVERRIDE_PERCENT = 10
FAST_FORWARD_TICKS = 4096

_IN_TRANSITION = (State.ENABLING, State.STOPPING, State.PARKING)


class Status(NamedTuple):
    activity: str  # as Grbl names it, alarms aside
    enabled: bool
    alarm: Alarm | None
    joints: Floats
    tips: tuple[SixNumbers, ...]
    speed_m_s: float
    override_percent: int
    free_slots: int


class Controller:
    """With no `bank` it is offline: it plans and runs moves, and drives nothing."""

    def __init__(
        self,
        robot: Robot,
        bank: ServoBank | None,
        *,
        simulated: bool = False,
        stop_pressed: Callable[[], bool] | None = None,
        planner: Planner | None = None,
    ) -> None:
        self.robot, self.simulated = robot, simulated
        self.period_s = bank.period_s if bank else 1 / min(board.pwm_hz for board in robot.boards.values())
        self._planner = planner or Planner(robot)
        if touching := self._planner.contact(self._planner.park[None].repeat(2, axis=0)):
            raise InputError(f"{robot.path}: at poses.park, {touching}. Change the pose, the obstacle or the radius.")
        self._machine = Machine(robot, self._planner, bank, self.period_s)
        self._lock = self._machine.lock
        self._planning = threading.RLock()  # one plan at a time, and never under the lock that the loop needs
        self._end, self._end_placings = self._planner.waypoint(self._planner.park), -1
        self._override_percent = 100
        self._stop_pressed, self._stop_was_pressed = stop_pressed, False
        self._emergency = self._winding_down = False
        self._heard_at = self._busy_at = 0.0
        safety = robot.safety
        self._watches = bank is not None and any([stop_pressed, safety.host_timeout_s, safety.idle_release_s])

    def warm_up(self) -> None:
        """Load or compile every kernel by rehearsing offline, so that none is first needed in mid-move."""
        for walker in self._planner.walkers:
            walker.solver.warm_up()
        rehearsal = Controller(self.robot, None, planner=self._planner)
        rehearsal._machine.stand_at(self._planner.park)
        rehearsal._machine.trajectory.append(self._planner.plan(JointMove({}), self._end).path)
        try:
            rehearsal.stream([Target(0, self._end.tips[0].xyz)])
        except Refused:  # a polynomial alone may not reach park
            rehearsal.stream(joints={0: self.robot.park[0]})
        rehearsal.tick(0.0)

    def tick(self, now: float) -> None:
        if self._watches:
            self._watch(now)
        self._machine.tick(now)

    @property
    def state(self) -> State:
        return self._machine.state

    @property
    def alarm(self) -> Alarm | None:
        return self._machine.alarm

    @property
    def stops(self) -> int:
        return self._machine.stops

    @property
    def held(self) -> bool:
        return self._machine.held

    @property
    def left_away_from_park(self) -> bool:
        return self._machine.left_away_from_park

    @property
    def at_rest(self) -> bool:
        return self._machine.at_rest

    @property
    def accepts_stream(self) -> bool:
        return self._machine.state not in _IN_TRANSITION

    @property
    def accepts_moves(self) -> bool:
        """False while a program line should wait its turn."""
        machine = self._machine
        return self.accepts_stream and machine.state is not State.STREAMING and machine.trajectory.free_segments > 0

    def planned(self, limb: int) -> SixNumbers:
        xyz, rpy = self._queue_end().tips[limb]
        return xyz + rpy

    def planned_body(self) -> SixNumbers:
        xyz, rpy = self._queue_end().body
        return xyz + rpy

    def planned_joints(self) -> Floats:
        return self._queue_end().point[:-BODY_COLUMNS].copy()

    def joints(self) -> Floats:
        """Where the robot is now."""
        with self._lock:
            return self._machine.trajectory.point[:-BODY_COLUMNS].copy()

    def status(self) -> Status:
        machine = self._machine
        with self._lock:
            point, moving = machine.trajectory.point.copy(), machine.moving
            earlier = machine.trajectory.previous_point if moving else None
            activity, enabled, alarm = self._activity(), machine.enabled > 0, machine.alarm
            free_slots = machine.trajectory.free_segments
        tips, speed_m_s = self._planner.waypoint(point).tips, 0.0
        if earlier is not None:
            for limb, tip in zip(self.robot.limbs, tips, strict=True):
                moved_m = math.dist(tip.xyz, limb.chain.forward(earlier[limb.columns])[:3, 3])
                speed_m_s = max(speed_m_s, moved_m / self.period_s)
        poses = tuple(xyz + rpy for xyz, rpy in tips)
        joints = point[:-BODY_COLUMNS]
        return Status(activity, enabled, alarm, joints, poses, speed_m_s, self._override_percent, free_slots)

    def _activity(self) -> str:
        machine = self._machine
        if machine.held:
            return "Hold:1" if machine.moving else "Hold:0"
        if machine.at_rest:
            return "Idle"
        return "Jog" if machine.state in (State.JOGGING, State.STREAMING) else "Run"

    def submit(self, move: Move, jog: bool = False) -> None:
        """Plan a move and queue it, or raise Refused."""
        self._queue(Event.JOG if jog else Event.MOVE, move)

    def _queue(self, event: Event, move: Move | None = None, despite_alarm: bool = False) -> None:
        machine = self._machine
        with self._planning:
            with self._lock:
                self._require(event, despite_alarm=despite_alarm)
                stops = machine.stops
            start = self._queue_end()
            plan = self._planner.plan_parking(start) if move is None else self._planner.plan(move, start)
            with self._lock:
                self._require(event, stops, despite_alarm)
                machine.queue(event, plan.path)
                self._end = plan.end

    def stream(self, targets: Sequence[Target] = (), joints: Mapping[int, float] | None = None) -> None:
        """Head for these targets in place of any earlier ones, until `stream_timeout_s` passes without another."""
        machine, joints = self._machine, joints or {}
        with self._planning:
            with self._lock:
                self._require(Event.STREAM)
                stops, point = machine.stops, machine.stream.goal_point()
                targets = machine.stream.combine(targets, joints)
                known = machine.stream.goal_poses(targets)
            start = Waypoint(point, known.tips, known.body) if known else self._planner.waypoint(point)
            aim = Aim(self._planner, start, targets, joints)
            with self._lock:
                self._require(Event.STREAM, stops)
                machine.fire(Event.STREAM)
                machine.stream.follow(aim)
                machine.stream_ends_at = machine.now + self.robot.motion.stream_timeout_s
                self._end, self._end_placings = aim.end, machine.placings

    def enable(self, confirmed: bool = False) -> None:
        machine = self._machine
        with self._lock:
            self._require_no_alarm()
            if machine.state is not State.OFF:
                return
            if machine.left_away_from_park and not confirmed:
                raise Refused(
                    Refusal.LOCKED,
                    "the servos were released away from park, and would snap back to it. "
                    "Put the robot at park by hand, clear any alarm with $X, then send M17 P1",
                )
            machine.enable()

    def park_and_release(self) -> None:
        if self._machine.state not in (State.OFF, State.PARKING):
            self._queue(Event.PARK)

    def release(self) -> None:
        with self._lock:
            self._machine.release()

    def hold(self) -> None:
        """A jog is cancelled, as in Grbl. A stream stops, and is refused until `resume`."""
        with self._lock:
            jogging = self._machine.state is State.JOGGING
            if jogging or self._machine.state is State.STREAMING:
                self._machine.stop()
            if not jogging:
                self._machine.hold(True)

    def resume(self) -> None:
        with self._lock:
            self._machine.hold(False)

    def cancel_jog(self) -> None:
        with self._lock:
            if self._machine.state in (State.JOGGING, State.STREAMING):
                self._machine.stop()

    def set_override(self, percent: int) -> None:
        """Steps past either end stay there, as in Grbl; the status shows the value in force."""
        with self._lock:
            self._override_percent = min(max(percent, MIN_OVERRIDE_PERCENT), round(100 * MAX_OVERRIDE))
            self._machine.trajectory.set_override(self._override_percent / 100)

    def reset(self) -> None:
        machine = self._machine
        with self._lock:
            if machine.allows(Event.STOP) and (machine.moving or not machine.held):
                machine.latch(Cause.RESET_WHILE_MOVING, "reset while moving; the rest of the queue was dropped")
            if machine.held and machine.state is State.ENABLING:  # ending the hold would take more servos up
                machine.release()
            machine.stop()
            machine.hold(False)

    def emergency_stop(self, reason: str = "emergency stop") -> None:
        machine = self._machine
        with self._lock:
            self._emergency = True
            machine.latch(Cause.EMERGENCY_STOP, reason)
            if self.robot.safety.emergency == "release" or machine.state is State.ENABLING:
                machine.release()
            else:
                machine.stop()
            machine.hold(False)

    def latch(self, reason: str) -> None:
        with self._lock:
            self._machine.latch(Cause.REFUSED_LINE, reason)

    def unlock(self) -> None:
        with self._lock:
            if self._stop_was_pressed:
                raise Refused(Refusal.LOCKED, "the emergency-stop input is still pressed; let it go first")
            if self._machine.state is State.FAULT:
                raise Refused(Refusal.LOCKED, "a board still does not answer; check its wiring and its power")
            self._emergency = False
            self._machine.clear_alarm()

    def heard_from_host(self) -> None:
        self._heard_at = self._machine.now

    def stay_awake(self) -> None:
        """The robot is at rest in the middle of a job, which `idle_release_s` must not count."""
        self._busy_at = self._machine.now

    def wind_down(self) -> None:
        """Work toward a parked and released robot. With no host connected, call it until the state is OFF or FAULT.

        After an emergency stop, or with no clear way to park, the robot is released where it stands.
        """
        machine = self._machine
        self._heard_at = math.inf
        with self._planning:
            with self._lock:
                if self._winding_down and machine.state is State.PARKING:  # an earlier one may be slowed or on hold
                    return
                self._winding_down = True
                machine.stop()
                machine.hold(False)
                if self._emergency or machine.state in (State.ENABLING, State.FAULT):
                    machine.release()
            self.set_override(100)
            if machine.state is State.IDLE and not self._park_unasked():
                self.release()

    def _park_unasked(self) -> bool:
        try:
            self._queue(Event.PARK, despite_alarm=True)
        except Refused as refusal:
            log.warning("cannot park: %s", refusal)
            return False
        return True

    def _watch(self, now: float) -> None:
        """The optional stop input and timeouts."""
        machine, safety = self._machine, self.robot.safety
        if self._stop_pressed is not None:
            was_pressed, self._stop_was_pressed = self._stop_was_pressed, self._stop_pressed()
            if self._stop_was_pressed and not was_pressed:
                self.emergency_stop("the emergency-stop input was pressed")
        host_silent = safety.host_timeout_s is not None and now > self._heard_at + safety.host_timeout_s
        if host_silent and machine.state in (State.RUNNING, State.JOGGING):
            with self._lock:
                machine.latch(Cause.HOST_SILENT, f"no word from a host for {safety.host_timeout_s:g} s while moving")
                machine.stop()
        if machine.state is not State.IDLE or machine.held or machine.alarm is not None:
            self._busy_at = now
        elif safety.idle_release_s and now > self._busy_at + safety.idle_release_s and self._planning.acquire(False):
            try:
                if not self._park_unasked():
                    self._busy_at = math.inf  # it holds where it is, and tries again after its next move
            finally:
                self._planning.release()

    def offline_copy(self) -> "Controller":
        """A controller that drives nothing, starting from the end of this one's queue."""
        copy = Controller(self.robot, None, simulated=self.simulated, planner=self._planner)
        if self._machine.enabled:
            copy._machine.stand_at(self._queue_end().point)
        return copy

    def fast_forward(self) -> Floats:
        """Offline, run many ticks at once, and return the joints on each."""
        machine = self._machine
        if machine.state in (State.RUNNING, State.JOGGING, State.PARKING):
            points = machine.trajectory.advance_many(FAST_FORWARD_TICKS)
            machine.now += len(points) * self.period_s
            if len(points):
                return points[:, :-BODY_COLUMNS]
        self.tick(machine.now + self.period_s)
        return machine.trajectory.point[None, :-BODY_COLUMNS].copy()

    def _queue_end(self) -> Waypoint:
        machine = self._machine
        if self._end_placings != machine.placings:
            with self._planning:
                with self._lock:
                    point, placings = machine.trajectory.point.copy(), machine.placings
                self._end, self._end_placings = self._planner.waypoint(point), placings
        return self._end

    def _require_no_alarm(self) -> None:
        if (alarm := self._machine.alarm) is not None:
            raise Refused(Refusal.LOCKED, f"an alarm is latched ({alarm.reason.rstrip('.')}); clear it with $X")

    def _require(self, event: Event, stops: int | None = None, despite_alarm: bool = False) -> None:
        """`stops` is the count from before planning: a plan made across a stop starts from the wrong place."""
        machine = self._machine
        if not despite_alarm:
            self._require_no_alarm()
        if machine.state is State.OFF:
            raise Refused(Refusal.LOCKED, "the servos are off; enable them with M17")
        if stops not in (None, machine.stops):
            raise Refused(Refusal.BUSY, "the robot was stopped while this move was being planned")
        if not machine.allows(event):
            raise Refused(Refusal.BUSY, f"cannot {event.value} in the state {machine.state.value}; wait for Idle")
        if machine.held and event in (Event.JOG, Event.STREAM):
            raise Refused(Refusal.BUSY, "the robot is on hold; resume it with ~")
        if not machine.trajectory.free_segments:
            raise Refused(Refusal.BUSY, "the queue is full; wait for it to shorten")
