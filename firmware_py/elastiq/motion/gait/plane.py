"""Moving over the ground, for kernels. A velocity is (forward, left, turn), in the frame that it moves."""

import math

from elastiq.kinematics.quaternion import add, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import norm
from elastiq.native import Struct, kernel

ZERO = (0.0, 0.0, 0.0)
ARRIVED = 1e-9


class Follower(Struct):
    """A point that goes to its goal at a limited acceleration."""

    at: Vector
    rate: Vector


@kernel()
def turned(point: Vector, angle: float) -> Vector:
    c, s = math.cos(angle), math.sin(angle)
    return c * point[0] - s * point[1], s * point[0] + c * point[1], point[2]


@kernel()
def carried(point: Vector, velocity: Vector, time_s: float) -> Vector:
    """Where a point of the moving frame will be after `time_s`, as seen from that frame now.

    With a negative time, it is where a point of the ground will be seen from the frame as it is then.
    """
    angle = velocity[2] * time_s
    return add(turned(point, angle), turned((velocity[0] * time_s, velocity[1] * time_s, 0.0), angle / 2.0))


@kernel()
def velocity_at(point: Vector, velocity: Vector) -> Vector:
    return velocity[0] - velocity[2] * point[1], velocity[1] + velocity[2] * point[0], 0.0


@kernel()
def follow(follower: Follower, goal: Vector, top_speed: float, accel: float, period_s: float) -> None:
    """One tick. From a distance d, the speed that can still stop on the goal is sqrt(2 a d), less half a tick's."""
    way, gain = subtract(goal, follower.at), accel * period_s
    distance, wanted = norm(way), ZERO
    if distance > ARRIVED:
        speed = min(math.sqrt(2.0 * accel * distance + gain * gain / 4.0) - gain / 2.0, distance / period_s)
        wanted = scale(way, min(speed, top_speed) / distance)
    change = subtract(wanted, follower.rate)
    excess = norm(change) / (1.1 * gain)  # a little in hand, so that it never overshoots
    follower.rate = wanted if excess <= 1.0 else add(follower.rate, scale(change, 1.0 / excess))
    follower.at = add(follower.at, scale(follower.rate, period_s))
    if norm(subtract(goal, follower.at)) <= ARRIVED:
        follower.at = goal


@kernel()
def rest_at(follower: Follower, at: Vector) -> None:
    follower.at, follower.rate = at, ZERO


@kernel()
def is_still(follower: Follower) -> bool:
    return norm(follower.rate) == 0.0
