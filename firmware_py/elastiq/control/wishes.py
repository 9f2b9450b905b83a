"""What a host asks of a walk, and what it gets."""

from typing import NamedTuple

from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import Pose


class Wish(NamedTuple):
    velocity: Vector | None  # None changes only the pose, and keeps no walk alive
    body: Pose
    feed_m_s: float | None = None


class Pace(NamedTuple):
    velocity: Vector
    steady_velocity: Vector  # the one that it is heading for: as much of the wish as it can make
    odometry: Vector
