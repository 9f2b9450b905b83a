"""From what a host asks of a walk to an order that has been rehearsed."""

import math

from elastiq.collision.scene import Scene
from elastiq.kinematics.quaternion import add, scale
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import METRES_A_RADIAN, Pose
from elastiq.motion.gait.fitting import SAFE_MARGIN_RADII, Fitter, Gait
from elastiq.motion.gait.patterns import Stance
from elastiq.motion.gait.plane import ZERO
from elastiq.motion.gait.state import Order
from elastiq.motion.moves import Refusal, Refused
from elastiq.robot.model import Robot
from elastiq.robot.schema import GaitTable

SLOPE_STEP = 0.02  # a slope is rehearsed to this, so that the sensor's noise causes no new rehearsal
MOST_SHIFT_RADII = SAFE_MARGIN_RADII / 2
SAME_POSE = 1e-4
DIRECTIONS = 32  # so neighbours differ by less than a rehearsal keeps in reserve
MOST_KNOWN = 1024
LEAST_TOP = 1e-9


class WalkPlanner:
    """A gait is fitted when it is first asked for. Not thread-safe."""

    def __init__(self, robot: Robot, stance: Stance, scene: Scene, period_s: float) -> None:
        self._stance, self._tuned = stance, {name for name, table in robot.gaits.items() if table != GaitTable()}
        self._default: str | None = robot.walking.gait
        self._fitter = Fitter(robot, stance, scene, period_s)
        self._gaits: dict[str, Gait] = {}
        self._checked: tuple[Pose, str] | None = None
        self._known: dict[
            tuple[object, ...], tuple[float, bool]
        ] = {}  # a size that works, and whether none larger does

    def gait(self, name: str | None = None) -> Gait:
        """With no name, the robot file's, or else the fastest that the robot can do.

        One that the file tunes is never passed over, or its owner would not learn that it had been.
        """
        names = list(self._stance.patterns)
        if (name := name or self._default) is None:
            for each in names:
                try:
                    self._default = self.gait(each).name
                    break
                except Refused:
                    if each in self._tuned:
                        raise
            name = self._default or names[-1]
        if name not in names:
            raise Refused(Refusal.UNSUPPORTED, self._stance.no_such_gait(name))
        if name not in self._gaits:
            self._gaits[name] = self._fitter.fit(name)
        return self._gaits[name]

    def order(self, gait: Gait, velocity: Vector, body: Pose, feed_m_s: float, body_now: Pose, slope: Vector) -> Order:
        """The velocity is scaled, as a whole, to what the robot can make in the pose `body` and on its way there."""
        if not math.hypot(*velocity, *body.xyz, *body.rpy) < math.inf:
            raise Refused(Refusal.TARGET, "a speed or a pose is not a number")
        x, y, z = (SLOPE_STEP * round(rise / SLOPE_STEP) for rise in slope)
        order = Order(
            timing=gait.timing,
            velocity=velocity,
            xyz=body.xyz,
            rpy=body.rpy,
            pose_speed_m_s=feed_m_s,
            pose_speed_rad_s=feed_m_s / METRES_A_RADIAN,
        )
        forward_m, left_m = (gait.trim_gains @ (body.xyz[2], *body.rpy)).tolist()
        order.timing.trim = add(gait.timing.trim, (forward_m, left_m, 0.0))
        if (body, gait.name) != self._checked and any(body.xyz + body.rpy):
            self._check_pose(order.replace(velocity=ZERO), gait.name)
            self._checked = body, gait.name
        order.velocity = scale(velocity, self._share(gait, order, (x, y, z)))
        if math.dist(body.xyz + body.rpy, body_now.xyz + body_now.rpy) > SAME_POSE:
            on_the_way = order.replace(xyz=body_now.xyz, rpy=body_now.rpy)
            order.velocity = scale(order.velocity, self._share(gait, on_the_way, (x, y, z)))
        return order

    def _share(self, gait: Gait, order: Order, slope: Vector) -> float:
        """A joystick never sends one velocity twice, so what a rehearsal finds is kept for all in its direction.

        Sizes are sums of shares of the top speeds. Standing level, a size up to 1 lies between velocities that were
        rehearsed when the gait was fitted.
        """
        shares = [speed / max(top, LEAST_TOP) for speed, top in zip(order.velocity, gait.top_velocity, strict=True)]
        size, posture = sum(map(abs, shares)), (*order.xyz, *order.rpy, *slope)
        if size <= (0.0 if any(posture) else 1.0):
            return 1.0
        key = gait.name, *posture, *(round(DIRECTIONS * share / size) for share in shares)
        good, is_most = self._known.get(key, (0.0, False))
        if size > good and not is_most:
            if len(self._known) >= MOST_KNOWN:
                self._known.clear()
            share = self._fitter.share(order, slope, 0.0 if any(posture) else 1.0 / size)
            good, _ = self._known[key] = share * size, share < 1.0
        return min(good / size, 1.0)

    def _check_pose(self, on_the_spot: Order, name: str) -> None:
        most_m = max(MOST_SHIFT_RADII * self._stance.radius_m, self._stance.margin_m(name) / 2)
        if math.hypot(*on_the_spot.xyz[:2]) > most_m:
            reason = f"in the gait '{name}' the body must stay within {1000 * most_m:.0f} mm of X0 Y0, or it would tip"
            raise Refused(Refusal.TARGET, reason)
        if max(map(abs, on_the_spot.rpy)) > math.pi / 2:
            raise Refused(Refusal.TARGET, "the body cannot turn by over 90 degrees on its feet. Keep it nearer 0")
        if flaw := self._fitter.rehearsal.flaw(on_the_spot):
            raise Refused(Refusal.TARGET, f"the legs cannot step with the body in that pose: {flaw}. Keep it nearer 0")
