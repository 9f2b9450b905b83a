"""The motion that hosts can ask of the robot: each request is planned, then posted to the loop or refused."""

import math
from collections.abc import Callable, Mapping, Sequence

from elastiq.arrays import Floats
from elastiq.control.jobs import Alarm
from elastiq.control.legs import Legs
from elastiq.control.playback import Playback
from elastiq.control.remote import RemoteLoop
from elastiq.control.servos import Loose, Spins
from elastiq.control.status import SixNumbers
from elastiq.control.supervisor import Planned, Supervisor
from elastiq.errors import InputError
from elastiq.motion.aiming import Aim, Aimer
from elastiq.motion.edge import plan_to_edge
from elastiq.motion.keyframes import Keyframes, plan_keyframes
from elastiq.motion.lookahead import MAX_OVERRIDE
from elastiq.motion.moves import BodyMove, Line, Move, PoseMove, Refusal, Refused, Target
from elastiq.motion.next_goal import NextGoal
from elastiq.motion.pace import Forecast
from elastiq.motion.planner import Plan, Planner, Waypoint
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.realtime import mailbox as words
from elastiq.realtime.machine import Machine
from elastiq.realtime.states import TRANSITIONS, Event, State
from elastiq.robot.model import Robot

MIN_OVERRIDE_PERCENT = 10
MOVES_AHEAD, AHEAD_S = 16, 1.0  # with both queued a host waits, so that one which stops sending stops the robot
JOGS_AHEAD_S = 0.25  # a joystick's steps are sized so that 16 of them are a short delay

_STREAM, _STREAMING = Event.STREAM, State.STREAMING
_LED = (State.STREAMING, State.WALKING)  # by a host, from moment to moment
_IN_TRANSITION = (State.ENABLING, State.STOPPING, State.PARKING)


class Mover(Supervisor):
    def __init__(self, robot: Robot, planner: Planner, machine: Machine, clock: Callable[[], float]) -> None:
        if touching := planner.scene.contact_at(planner.park):
            raise InputError(f"{robot.path}: at poses.park, {touching}.")
        super().__init__(robot, RemoteLoop(machine.mailbox), machine.switches, clock)
        self.planner, self.period_s, self.override_percent = planner, machine.period_s, 100
        self.busy_until = -math.inf  # the robot is at rest in the middle of a job, which is not idleness
        self._aimer, self._forecast = Aimer(robot, planner), Forecast(robot, self.period_s)
        self._next_goal = NextGoal(planner, self.loop.report.goal, self._aimer.step_m)
        self._end: Waypoint | None = None  # of the queue; None once a stop has left the robot somewhere else
        self._aim: Aim | None = None
        self.playback: Playback | None = None
        self.spins, self.loose = Spins(robot, machine, self.loop), Loose(robot, machine)
        self.legs = Legs(self, machine.walk)

    def _latch(self, alarm: Alarm) -> None:
        self.spins.stop()  # even for a refused line, since no later one could
        if self.playback is not None:
            self.playback.stop_turning()
        super()._latch(alarm)

    def forget_plans(self) -> None:
        self._end = self._aim = self.legs.on_stream = None

    def set_override(self, percent: int) -> None:
        """Steps past either end stay there; the status shows the value in force."""
        self.override_percent = min(max(percent, MIN_OVERRIDE_PERCENT), round(100 * MAX_OVERRIDE))
        self.loop.words[words.OVERRIDE_PERCENT] = self.override_percent
        self._forecast.set_override(self.override_percent / 100)

    # Where the robot will be.

    def planned(self, limb: int) -> SixNumbers:
        xyz, rpy = self.queue_end().tips[limb]
        return xyz + rpy

    def planned_joints(self) -> Floats:
        return self.queue_end().point[:-BODY_COLUMNS].copy()

    def queue_end(self) -> Waypoint:
        if self._end is not None:
            return self._end
        here = self.planner.waypoint(self.loop.report.point.copy())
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
        earlier, loop = self._aim, self.loop
        if (
            earlier is not None
            and loop.state is _STREAMING
            and not (joints or self.legs.on_stream or self.loose.servos or self.alarm or loop.held or loop.has_backlog)
            and (end := self._next_goal.find(earlier.end, targets))
        ):
            loop.post(_STREAM, self._next_goal.path)
            earlier.targets = tuple(targets)
            earlier.end = self._end = end
            return
        self.require_no_alarm()
        if earlier is not None and loop.report.goal.tobytes() == earlier.end.point.tobytes():
            start = earlier.end
        else:
            start = self.planner.waypoint(loop.report.goal.copy())
        body, now = None if joints else self.legs.on_stream, self.clock()
        aimed = targets if body is None else body.applied(targets, now)
        aim, goals = self.plan(Event.STREAM, lambda: self._aimer.aim(start, aimed, joints, earlier, slide))
        self.loose.require_still(start.point, goals)
        self.loop.post(Event.STREAM, goals)
        self._aim, self._end, self.legs.on_stream = aim, aim.end, body
        self._next_goal.limbs = None if aim.joints or aim.falls_short else [target.limb for target in aim.targets]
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
