"""A walk, as the planner's process sees it: the gait in use, what was last asked for, and what the loop reports."""

from functools import cached_property

from elastiq.arrays import Floats
from elastiq.control.remote import RemoteLoop
from elastiq.control.wishes import Pace, Wish
from elastiq.motion.curves import ZERO, Pose
from elastiq.motion.gait import fitting
from elastiq.motion.gait.level import sense
from elastiq.motion.gait.planning import WalkPlanner
from elastiq.motion.gait.source import GaitSource, as_rows
from elastiq.motion.planner import Planner
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.realtime.states import State
from elastiq.robot.model import Robot

POSE_RADII_S = 0.25  # the feed of a body pose that names none


class Walking:
    """`gait` and `order` may take a while, and are for `Controller.aside`."""

    def __init__(self, robot: Robot, planner: Planner, source: GaitSource, loop: RemoteLoop, period_s: float) -> None:
        stance, self._report = source.stance, source.report
        self.stance, self._loop, self._arguments = stance, loop, (robot, stance, planner.scene, period_s)
        self.wish = Wish(ZERO, Pose(ZERO, ZERO))
        self.gait_name: str | None = None  # None until a host chooses

    @cached_property
    def _planner(self) -> WalkPlanner:
        return WalkPlanner(*self._arguments)

    def warm_up(self) -> None:
        """Load the kernels, the sensor's too: a simulated start must compile all that a real one needs."""
        fitting.warm_up()
        if self._arguments[0].imu is not None:
            sense.bind()

    def gait(self, name: str | None = None) -> fitting.Gait:
        return self._planner.gait(name or self.gait_name)

    def order(self, wish: Wish) -> tuple[Floats, Wish]:
        """The rows to post, and the wish with what it leaves out filled in."""
        state, point = self._loop.snapshot.state, self._loop.report.point.copy()
        now = Pose.of_row(point[-BODY_COLUMNS:]) if state is State.WALKING else wish.body
        velocity, kept_m_s = wish.velocity or self.wish.velocity or ZERO, self.wish.feed_m_s
        feed_m_s = wish.feed_m_s or (wish.body == self.wish.body and kept_m_s) or POSE_RADII_S * self.stance.radius_m
        order = self._planner.order(self.gait(), velocity, wish.body, feed_m_s, now, self._report.slope)
        order.only_pose = wish.velocity is None
        return as_rows(order, len(point) + 1), Wish(velocity, wish.body, feed_m_s)

    def pace(self) -> Pace:
        report = self._report
        return Pace(report.velocity, report.steady_velocity, report.odometry)
