"""What happens on a tick: the state, the trajectory and the outputs advance together.

`lock` guards all of it but the outputs, which only the ticking thread touches and never under the lock, so that a
stuck bus cannot block a host. Methods other than `tick` expect their caller to hold the lock.
"""

import logging
import threading

import numpy as np

from elastiq.arrays import Floats
from elastiq.hardware.bank import BusFault, ChipReset, ServoBank
from elastiq.motion.planner import Planner
from elastiq.motion.stream import Stream
from elastiq.motion.trajectory import BODY_AT_ORIGIN, BODY_COLUMNS, Trajectory
from elastiq.robot.model import Robot
from elastiq.service.outputs import GuardTripped, Outputs
from elastiq.service.states import Cause, Event, State, StateMachine

log = logging.getLogger(__name__)

VERIFY_INTERVAL_S = 0.1
RECOVERY_INTERVAL_S = 0.5
PARK_SETTLE_S = 0.3  # a servo lags its pulses, and must arrive before they end
AT_PARK_DEG = 0.5

_AT_REST = (State.OFF, State.IDLE, State.FAULT)
_ON_THE_QUEUE = (State.RUNNING, State.JOGGING, State.PARKING)


class Machine(StateMachine):
    def __init__(self, robot: Robot, planner: Planner, bank: ServoBank | None, period_s: float) -> None:
        super().__init__()
        self._robot, self._park, self._period_s = robot, planner.park, period_s
        self.lock = threading.Lock()
        self.trajectory = Trajectory(robot, period_s)
        self.trajectory.place(self._park)
        self.stream = Stream(robot, planner, self.trajectory, period_s)
        self._frame, self._delivered = self._park.copy(), self._park.copy()
        self._outputs = None if bank is None else Outputs(robot, bank, self._frame)

        self.now = 0.0
        self.held = False
        self.moving = False
        self.enabled = 0  # how many servos, in the file's order, get pulses
        self.left_away_from_park = bank is not None and bank.left_away_from_park
        self.stops = 0  # counts the times that queued motion was dropped
        self.placings = 0  # counts the times that the robot came to rest somewhere other than where it was sent
        self.stream_ends_at = 0.0
        self._wait_s = 0.0
        self._release_due = False
        self._sent_after = -1  # equal to `placings` only while the frame is the one that the boards have
        self._check_bus_at = -np.inf

        if self._outputs is not None and bank is not None and bank.found_counts is not None:
            self._adopt(self._outputs.adopt())

    @property
    def at_rest(self) -> bool:
        return self.state in _AT_REST and (self.state is State.FAULT or not self._release_due)

    def tick(self, now: float) -> None:
        with self.lock:
            self.now = now
            if self.state not in _AT_REST:
                self._advance()
                self._frame[...] = self.trajectory.point
                self._sent_after = -1
            state, enabled, placings = self.state, self.enabled, self.placings
            release_due, self._release_due = self._release_due, self._release_due and state is State.FAULT
        if self._outputs is None:
            return
        try:
            if state is State.FAULT:
                self._try_to_recover(self._outputs, release_due)
                return
            if release_due:
                self._outputs.release(parked=not self.left_away_from_park)
            elif enabled and self._sent_after == placings:
                self._outputs.repeat()
            elif enabled:
                self._outputs.send(enabled)
                self._delivered[...], self._sent_after = self._frame, placings
            if now >= self._check_bus_at:
                self._check_bus_at = now + VERIFY_INTERVAL_S
                self._outputs.bank.verify()
        except (BusFault, GuardTripped) as error:
            with self.lock:
                self._fail(error)
            self._outputs.rewind(self._delivered[:-BODY_COLUMNS])

    def _advance(self) -> None:
        state = self.state
        if state not in _ON_THE_QUEUE:
            if state is State.ENABLING:
                self._enable_next()
                return
            if self.now > self.stream_ends_at and state is State.STREAMING:
                self.stream.follow(None)
            self.stream.advance()
        self.moving = self.trajectory.advance()
        if not self.moving:
            self._finish_if_done()

    def _enable_next(self) -> None:
        if self.held or self._release_due or self._waiting():
            return
        if self.enabled == len(self._robot.servos):
            self.fire(Event.FINISH)
        else:
            self.enabled += 1
            self._wait_s = self._robot.safety.enable_interval_s

    def _finish_if_done(self) -> None:
        """The robot stands still: leave the state, unless it is only waiting."""
        if self.state is State.STOPPING or (self.state is State.STREAMING and self.stream.aim is None):
            self._place(self.trajectory.point)
            self.fire(Event.FINISH)
        elif self.state is State.PARKING:
            if not (self.held or self._waiting()):
                self.fire(Event.FINISH)
                self._turn_off()
        elif self.state is not State.STREAMING and self.trajectory.is_empty:
            self.fire(Event.FINISH)

    def _waiting(self) -> bool:
        self._wait_s -= self._period_s
        return self._wait_s > self._period_s / 2

    def enable(self) -> None:
        self.fire(Event.ENABLE)
        self._place(self._park)
        self.left_away_from_park, self._wait_s = False, 0.0

    def stand_at(self, point: Floats) -> None:
        """Start out enabled, at `point`."""
        self.fire(Event.ADOPT)
        self._place(point)
        self._delivered[:] = point
        self.enabled = len(self._robot.servos)

    def queue(self, event: Event, path: Floats) -> None:
        self.fire(event)
        self.trajectory.append(path)
        self._wait_s = PARK_SETTLE_S  # counts down only once parked

    def hold(self, held: bool) -> None:
        self.held = held
        self.trajectory.brake(held or self.state is State.STOPPING)

    def stop(self) -> None:
        """Brake along the path, then drop what is queued. The servos go on holding."""
        self.stops += 1
        if self.allows(Event.STOP):
            self.fire(Event.STOP)
            self.trajectory.brake(True)
            self.stream.follow(None)

    def release(self) -> None:
        """End the pulses on the next tick, wherever the robot is."""
        self.stops += 1
        if self.state is not State.FAULT:  # a board that does not answer may still be pulsing
            self.fire(Event.RELEASE)
        self._turn_off()

    def _turn_off(self) -> None:
        if self.enabled:
            away_deg = self._robot.coupling @ (self.trajectory.point - self._park)[:-BODY_COLUMNS]
            self.left_away_from_park = bool(np.abs(away_deg).max() > AT_PARK_DEG)
        self._place(self.trajectory.point)
        self.enabled, self._release_due = 0, True

    def _place(self, point: Floats) -> None:
        self.trajectory.place(point)
        self.trajectory.brake(self.held)
        self.stream.abandon()
        self._frame[:] = point
        self.moving = False
        self.placings += 1

    def latch(self, code: Cause, reason: str) -> None:
        if self.alarm is None and self._outputs is not None:
            log.warning("alarm %d: %s", code, reason)
        super().latch(code, reason)

    def _fail(self, error: BusFault | GuardTripped) -> None:
        """There is no braking without outputs: the robot is where the last frame that arrived left it."""
        partly_on = self.enabled < len(self._robot.servos) or self.state is State.ENABLING
        self.stops += 1
        if self.enabled:
            self._place(self._park if self.state is State.ENABLING else self._delivered)
        if isinstance(error, GuardTripped):
            self.latch(Cause.GUARD, str(error))
            if partly_on:
                self.release()
            else:
                self.fire(Event.FREEZE)
            return
        self.latch(Cause.CHIP_RESET if isinstance(error, ChipReset) else Cause.BUS_FAULT, str(error))
        self.fire(Event.LOSE_BUS)
        if partly_on:
            self._turn_off()

    def _try_to_recover(self, outputs: Outputs, release_due: bool) -> None:
        if self.now < self._check_bus_at:
            return
        self._check_bus_at = self.now + RECOVERY_INTERVAL_S
        if release_due:  # first, so that the boards that do answer are released
            outputs.release(parked=not self.left_away_from_park)
        had_reset = outputs.bank.recover()
        with self.lock:
            if had_reset or self._release_due:
                self.fire(Event.RELEASE)
                self._turn_off()
            else:
                self.fire(Event.RECOVER)

    def _adopt(self, joints: Floats | None) -> None:
        if joints is None:
            self.left_away_from_park = self._release_due = True
            return
        self.stand_at(np.concatenate([joints, BODY_AT_ORIGIN]))
        self.latch(Cause.RESTARTED, "the service restarted and is holding the servos where it found them")
