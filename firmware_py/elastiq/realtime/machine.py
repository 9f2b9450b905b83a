"""What happens on a tick: take the mail, advance the state and the trajectory, write the boards, publish a snapshot.

The epoch is the planner's count of stops plus the loop's own count of faults. A command is obeyed only if it carries
the present epoch, so one that was planned before a stop never runs, wherever it had got to.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.sweep import Lookout
from elastiq.hardware.bank import BusFault, ChipReset, ServoBank
from elastiq.hardware.imu import Imu
from elastiq.hardware.output_lines import OutputLines
from elastiq.motion.gait.patterns import Stance
from elastiq.motion.stream import Stream
from elastiq.motion.trajectory import BODY_AT_ORIGIN, BODY_COLUMNS, Trajectory
from elastiq.realtime import mailbox as words
from elastiq.realtime.battery import Gauge
from elastiq.realtime.boards import Boards
from elastiq.realtime.continuous import Continuous
from elastiq.realtime.mailbox import EVENTS, NUMBER_OF, LoopEnd, Mailbox
from elastiq.realtime.outputs import GuardTripped
from elastiq.realtime.states import TRANSITIONS, Cause, Event, State
from elastiq.realtime.switches import Switches
from elastiq.robot.model import Robot

if TYPE_CHECKING:
    from elastiq.realtime.walking import Walk

PARK_SETTLE_S = 0.3  # a servo lags its pulses, and must arrive before they end
SERVOS_HALT_S = 0.1  # without a tick for this long, the servos have come to rest
LONG_STALL_S = 1.0  # and after this long, nobody expects them to start again
PLANNER_TIMEOUT_S = 0.5

_STREAM, _RUNNING, _FAULT = Event.STREAM, State.RUNNING, State.FAULT  # Python 3.11 is slow to look a member up
_AT_REST = {State.OFF, State.IDLE, State.FAULT}
_ON_THE_QUEUE = {State.RUNNING, State.JOGGING, State.PARKING}
_MAY_TURN = {State.IDLE, State.RUNNING, State.JOGGING, State.STREAMING, State.WALKING}
_ON_THE_STREAM = {State.STREAMING, State.WALKING, State.STOPPING}


class Machine:
    """With no `bank` it drives nothing. With no `stance` it cannot walk.

    What the planner must know is kept in the snapshot itself, so nothing can change without being published.
    """

    def __init__(
        self,
        robot: Robot,
        bank: ServoBank | None,
        lookout: Lookout,
        stop_pressed: Callable[[], bool] | None = None,
        away_from_park: bool = False,
        lines: OutputLines | None = None,
        stance: Stance | None = None,
        imu: Imu | None = None,
        gauge: Gauge | None = None,
    ) -> None:
        self._robot, self._park = robot, np.concatenate([robot.park, BODY_AT_ORIGIN])
        self.period_s = bank.period_s if bank else 1 / min(board.pwm_hz for board in robot.boards.values())
        self.mailbox = Mailbox(len(self._park))
        self.trajectory = Trajectory(robot, self.period_s)
        self._stream = Stream(robot, self.trajectory, self.period_s, lookout)
        self._mail = LoopEnd(self.mailbox, self.trajectory.queue, self._stream.chase, self.trajectory.point)
        self._words, self.snapshot = self.mailbox.words, self._mail.report.head
        self.snapshot.away_from_park = away_from_park
        self.continuous = Continuous(robot, self.period_s, bank)
        self.boards = Boards(robot, bank, self.trajectory.point, self.snapshot, self.continuous)
        self.walk: Walk | None = None
        if stance is not None:
            from elastiq.realtime import walking

            self.walk = walking.Walk(robot, stance, self._stream.chase, self.period_s, imu)
        self._read_stop_input, self._gauge = stop_pressed, gauge
        self._words[words.BATTERY_MV] = words.NO_READING if gauge is None else gauge.millivolts()
        self.switches = Switches(robot, self.period_s, lines)

        self.state, self.moving = State.OFF, False
        self._urgent = self._epoch = self._taken = self._heartbeat = self._silent_ticks = self._heartbeat_at_fault = 0
        self._override_percent = 100
        self._move_ends: deque[tuple[int, int, float]] = deque()  # each queued move's last segment, and its tally
        self._now, self._wait_s, self._stream_ends_at = math.inf, 0.0, 0.0
        self._place(self._park)
        if (joints := self.boards.adopt()) is not None:
            self.stand_at(np.concatenate([joints, BODY_AT_ORIGIN]))
            self._note_fault(Cause.RESTARTED, "the service restarted and is holding the servos where it found them")
        self._publish()

    def tick(self, now: float) -> None:
        stalled_s, self._now = now - self._now, now
        if stalled_s > SERVOS_HALT_S + self.period_s:
            self._after_stall(stalled_s)
        if self.state is _RUNNING:
            self.trajectory.fall_behind(stalled_s - self.period_s)
        self._read_mail()
        if self._read_stop_input is not None:
            self._watch_stop_input(self._read_stop_input())
        if self.state not in _AT_REST:
            self._watch_planner()
            self._advance()
        elif self.continuous.pulsing:
            self._watch_planner()
        if self._robot.continuous_servos:
            self._turn()
        try:
            self._try_to_recover() if self.state is _FAULT else self.boards.write(now)
        except (BusFault, GuardTripped) as error:
            self._fail(error)
        if self._robot.outputs:
            self._switch()
        self._publish()
        if self._gauge is not None:
            self._read_battery(self._gauge)

    def run_ahead(self, most_ticks: int) -> Floats:
        """For a virtual clock with no boards: take the mail, and run the queue. Returns a point for each tick."""
        self._read_mail()
        points = self.trajectory.advance_many(most_ticks if self.state in _ON_THE_QUEUE else 0)
        self._publish()
        return points

    def stand_at(self, point: Floats) -> None:
        """Start out enabled, at `point`."""
        self._fire(Event.ADOPT)
        self._place(point)
        self.snapshot.pulsed_servos = len(self._robot.servos)
        self._publish()

    def halt(self, cause: Cause, reason: str) -> None:
        """Stop without being asked to."""
        self._note_fault(cause, reason)
        self._stop()

    @property
    def unreported_fault(self) -> int:
        """The cause of the last, until the planner has looked."""
        return self.snapshot.cause if self._words[words.HEARTBEAT] == self._heartbeat_at_fault else 0

    @property
    def has_mail(self) -> bool:
        return self._taken < self._words[words.POSTED]

    def _read_mail(self) -> None:
        word, take = self._words, self._mail.take
        posted, urgent = word[words.POSTED], word[words.URGENT]  # in this order: no command is newer than URGENT
        if urgent != self._urgent:
            stops = urgent // words.ONE_STOP - self._urgent // words.ONE_STOP
            self._urgent, self._epoch = urgent, self._epoch + stops
            self.snapshot.stops, self.snapshot.held = urgent // words.ONE_STOP, bool(urgent & words.HOLD)
            if stops:
                self._release() if urgent & words.RELEASE else self._stop()
            self.trajectory.brake(self.snapshot.held or self.state is State.STOPPING)
        if word[words.OVERRIDE_PERCENT] != self._override_percent:
            self._override_percent = word[words.OVERRIDE_PERCENT]
            self.trajectory.set_override(self._override_percent / 100)
        while self._taken < posted:
            taken, epoch, event, rows = take()
            if taken == self._taken:
                break
            self._taken = taken
            if epoch == self._epoch:
                self._obey(EVENTS[event], self._mail.first_row if rows == 1 else self._mail.path[:rows])

    def _obey(self, event: Event, path: Floats) -> None:
        if TRANSITIONS[self.state][event] is not self.state:
            self._fire(event)
        if event is _STREAM:
            self._stream.follow(path)
            self._stream_ends_at = self._now + self._robot.motion.stream_timeout_s
        elif event is Event.WALK and self.walk is not None:
            self.walk.obey(path)
        elif event is Event.ENABLE:
            self._place(self._park)
            self.snapshot.away_from_park, self._wait_s = False, 0.0
        else:
            tail = self.trajectory.span[1]
            self.trajectory.append(path)
            if self.trajectory.span[1] > tail:
                self._move_ends.append((self.trajectory.span[1], *self._mail.tally))
            self._wait_s = PARK_SETTLE_S  # counts down only once parked

    def _read_battery(self, gauge: Gauge) -> None:
        if self._now >= gauge.due_at and self.state is not State.FAULT:
            self._words[words.BATTERY_MV] = gauge.millivolts(self._now)

    def _switch(self) -> None:
        if fault := self.switches.update(self.snapshot.faults, self._words[words.HEARTBEAT]):
            self.halt(*fault)
            self.switches.update(self.snapshot.faults, -1)

    def _watch_stop_input(self, pressed: bool) -> None:
        if pressed != self.snapshot.stop_pressed:
            self.snapshot.stop_pressed = pressed
            if pressed:
                self.halt(Cause.EMERGENCY_STOP, "the emergency-stop input was pressed")
                if self._robot.safety.emergency == "release":
                    self._release()

    def _turn(self) -> None:
        self.continuous.update(self._epoch, self.state in _MAY_TURN and not self.snapshot.held)

    def _watch_planner(self) -> None:
        """The robot moves only while somebody is listening for a stop."""
        if (heartbeat := self._words[words.HEARTBEAT]) != self._heartbeat:
            self._silent_ticks, self._heartbeat = 0, heartbeat
            return
        self._silent_ticks += 1
        may_move = self.moving or not self.snapshot.held
        if self._silent_ticks * self.period_s > PLANNER_TIMEOUT_S and self.state is not State.STOPPING and may_move:
            self.halt(Cause.STALLED, "the service stopped reading its links while the robot was moving")

    def _after_stall(self, stalled_s: float) -> None:
        has_work = self.state not in _AT_REST or self.has_mail
        if stalled_s > LONG_STALL_S and (has_work or self.continuous.pulsing):
            self.halt(Cause.STALLED, f"the loop stood still for {stalled_s:.1f} s in the middle of a job")
        if self.state in _ON_THE_QUEUE:
            self.trajectory.restart_from_rest()
        elif self.state not in _AT_REST:
            walking = self._walking
            self._place(self.trajectory.point)
            if walking is not None:
                walking.interrupt()

    @property
    def _walking(self) -> "Walk | None":
        """A walk goes on through a stop, until every foot is down."""
        return self.walk if self.walk is not None and self.walk.active else None

    def _advance(self) -> None:
        if self.state in _ON_THE_STREAM:
            if self.walk is not None and self.walk.active:
                if fault := self.walk.tick():
                    self.halt(*fault)
            elif self._now > self._stream_ends_at:
                self._stream.brake()
            self._stream.advance()
        elif self.state not in _ON_THE_QUEUE:
            self._enable_next()
            return
        self.moving, self.boards.unsent = self.trajectory.advance() > 0, True
        if not self.moving:
            self._finish_if_done()

    def _enable_next(self) -> None:
        if self.snapshot.held or self.snapshot.release_due or self._waiting():
            return
        if self.boards.all_enabled:
            self._fire(Event.FINISH)
        else:
            self.boards.enable_next()
            self._wait_s = self._robot.safety.enable_interval_s

    def _finish_if_done(self) -> None:
        """The robot stands still: leave the state, unless it is only waiting."""
        head, tail = self.trajectory.span
        if self._walking is not None:
            return
        if self.state in _ON_THE_STREAM and not self._stream.following:
            self._place(self.trajectory.point)
            self._fire(Event.FINISH)
        elif self.state is State.PARKING:
            if not (self.snapshot.held or self._waiting()):
                self._fire(Event.FINISH)
                self._turn_off()
        elif self.state is not State.STREAMING and head == tail:
            self._fire(Event.FINISH)

    def _waiting(self) -> bool:
        self._wait_s -= self.period_s
        return self._wait_s > self.period_s / 2

    def _fire(self, event: Event) -> None:
        self.state = TRANSITIONS[self.state][event]
        self.snapshot.state_number = NUMBER_OF[self.state]

    def _stop(self) -> None:
        """Brake along the path, then drop what is queued. The servos go on holding, once all have been taken up."""
        if self.state is State.ENABLING:
            self._release()
        elif Event.STOP in TRANSITIONS[self.state]:
            self._fire(Event.STOP)
            self.trajectory.brake(True)
            self._stream.brake() if (walking := self._walking) is None else walking.stop()

    def _release(self) -> None:
        """End the pulses on this tick, wherever the robot is."""
        if self.state is not State.FAULT:  # a board that does not answer may still be pulsing
            self._fire(Event.RELEASE)
        self._turn_off()

    def _turn_off(self) -> None:
        self._place(self.trajectory.point)
        self.boards.turn_off()

    def _place(self, point: Floats) -> None:
        self.trajectory.place(point)
        self.trajectory.brake(self.snapshot.held)
        self._stream.abandon()
        if self.walk is not None:
            self.walk.abandon()
        self._mail.report.point[:] = self.trajectory.point
        self.moving, self.boards.unsent = False, True

    def _note_fault(self, cause: Cause, reason: str) -> None:
        self.snapshot.faults, self._epoch = self.snapshot.faults + 1, self._epoch + 1
        self.snapshot.cause, self._heartbeat_at_fault = cause, self._words[words.HEARTBEAT]
        self._mail.report.reason = reason.encode()

    def _fail(self, error: BusFault | GuardTripped) -> None:
        """There is no braking without outputs: the robot is where the last frame that arrived left it."""
        partly_on = not self.boards.all_enabled or self.state is State.ENABLING
        self._place(self._mail.report.point if self.boards.unsent else self.trajectory.point)
        if isinstance(error, GuardTripped):
            self._note_fault(Cause.GUARD, str(error))
            self._release() if partly_on else self._fire(Event.FREEZE)
        elif self.state is not State.FAULT:
            self._note_fault(Cause.CHIP_RESET if isinstance(error, ChipReset) else Cause.BUS_FAULT, str(error))
            self._fire(Event.LOSE_BUS)
            if partly_on:
                self._turn_off()
        self.boards.rewind()
        if not self.boards.end_continuous():
            self._release()

    def _try_to_recover(self) -> None:
        if not self.boards.is_time_to_recover(self._now):
            return
        if not self.boards.recover(self._now):
            self._fire(Event.RELEASE)
            self._turn_off()
            return
        if (joints := self.boards.after_cut_burst()) is not None:
            self._place(np.concatenate([joints, self.trajectory.point[-BODY_COLUMNS:]]))
        self._fire(Event.RECOVER if self.snapshot.enabled else Event.RELEASE)

    def _publish(self) -> None:
        while self._move_ends:
            end, self.snapshot.moves_begun, self.snapshot.begun_s = self._move_ends[0]
            if end > self.trajectory.queue.head:
                break
            self._move_ends.popleft()
        self._mail.publish(self.moving)
