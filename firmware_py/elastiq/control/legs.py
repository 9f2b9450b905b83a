"""What hosts can ask of a robot that stands on feet: a body pose on top of whatever else moves them, and a walk."""

from typing import TYPE_CHECKING

import numpy as np

from elastiq.control.wishes import Pace, Wish
from elastiq.motion.curves import ZERO, Pose
from elastiq.motion.footing import BodyOnStream, Footing
from elastiq.motion.moves import BodyMove, Line, Refusal, Refused
from elastiq.realtime.states import Cause, Event, State

if TYPE_CHECKING:
    from elastiq.control.mover import Mover
    from elastiq.control.walking import Walking
    from elastiq.motion.gait.source import GaitSource

LATE_TARGET_TICKS = 1.5
LOWERING_M_S = 0.08


class Legs:
    def __init__(self, controller: "Mover", source: "GaitSource | None") -> None:
        self._controller, self._loop = controller, controller.loop
        robot, planner = controller.robot, controller.planner
        self.footing = Footing(robot, controller.queue_end())
        self.on_stream: BodyOnStream | None = None
        self._walking: Walking | None = None
        if source is not None:
            from elastiq.control import walking

            self._walking = walking.Walking(robot, planner, source, self._loop, controller.period_s)

    @property
    def walking(self) -> "Walking":
        if self._walking is None:
            raise Refused(Refusal.UNSUPPORTED, "only a robot with four or more planted limbs can walk")
        return self._walking

    @property
    def is_walking(self) -> bool:
        return self._loop.state is State.WALKING

    def pace(self) -> Pace | None:
        return None if self._walking is None else self._walking.pace()

    def body(self) -> Pose | None:
        """Its pose now. None for a robot with no feet."""
        if not self.footing.limbs:
            return None
        here = self._controller.planner.waypoint(self._loop.report.point)
        return here.body if self.is_walking else self.footing.body(here)

    def planned_body(self) -> Pose:
        if self.is_walking:
            return self.walking.wish.body
        return self.on_stream.pose if self.on_stream else self.footing.body(self._controller.queue_end())

    def walking_body(self) -> Pose:
        """The pose that a walk keeps: the last that was asked for, if that was measured from the standing pose."""
        if self.is_walking:
            return self.walking.wish.body
        is_standing = self.footing.is_zero(self.walking.stance.feet)
        return self._controller.queue_end().body if is_standing else Pose(ZERO, ZERO)

    def lowering(self) -> Line | None:
        """The move that puts the raised feet on the floor, if there are any."""
        targets = self.footing.lowered(self._controller.queue_end())
        return Line(targets, LOWERING_M_S) if targets else None

    def walk(self, wish: Wish) -> None:
        """Walk like this in place of any earlier wish, until `walking.timeout_s` passes without another."""
        controller, walking = self._controller, self.walking
        controller.require_no_alarm()
        if controller.loose.servos:
            point = controller.queue_end().point
            columns = np.concatenate([leg.columns for leg in walking.stance.legs])
            controller.loose.require_still(point, point + np.eye(len(point))[columns])
        rows, walking.wish = controller.plan(Event.WALK, lambda: walking.order(wish))
        self._loop.post(Event.WALK, rows)
        controller.forget_plans()
        self.footing.zero_at(walking.stance.feet, at_once=True)

    @property
    def take_body_at_once(self) -> bool:
        """A body move would be laid on top of a walk or a stream, and not queued."""
        return self._controller.accepts_stream and (self.is_walking or self._controller.is_streaming)

    def move_body_at_once(self, move: BodyMove) -> None:
        controller, pose = self._controller, Pose(move.xyz, move.rpy)
        if self.is_walking:
            self.walk(Wish(None, pose, move.feed_m_s))
            return
        controller.require_no_alarm()
        end = self.footing.derived(controller.queue_end())
        body = self.on_stream or BodyOnStream(self.footing, end)
        controller.plan(Event.STREAM, lambda: controller.planner.plan(move, end))  # only to refuse it
        body.head_for(pose, move.feed_m_s, controller.clock())
        self.on_stream = body
        controller.stream()

    def carry_body_on(self) -> None:
        """The body gets to its pose at its feed, however seldom a stream's targets come. Not for use while planning."""
        controller, body = self._controller, self.on_stream
        if body and not body.arrived and controller.clock() > body.aimed_s + LATE_TARGET_TICKS * controller.period_s:
            try:
                controller.stream()
            except Refused as refusal:
                if self.on_stream is not None and refusal.kind is not Refusal.BUSY:  # or else a stop has come
                    controller.halt(Cause.REFUSED_LINE, f"the body cannot get to its pose: {refusal}")
