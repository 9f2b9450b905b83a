"""Which way is up, from a gyro and an accelerometer, and so how the ground slopes.

It is Mahony's complementary filter. The gyro turns the estimate, and the accelerometer, which also feels every step,
only draws it slowly toward gravity. The lasting part of that pull is the gyro's bias.
"""

from elastiq.kinematics.quaternion import Quaternion, add, cross, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import from_rpy
from elastiq.motion.gait.plane import norm
from elastiq.motion.gait.state import Cycle
from elastiq.native import Ref, Struct, entry

GRAVITY_M_S2 = 9.81
PULL_PER_S, BIAS_PER_S2 = 0.7, 0.05


class Level(Struct):
    cycle: Ref[Cycle]
    mount: Quaternion  # turns the sensor's frame into the base's
    bias: Vector  # in the sensor's frame, like `up`
    up: Vector


@entry()
def sense(level: Level, force: Vector, spin: Vector, from_rest: bool) -> float:
    """Take one reading, and tell the cycle how far its carriage tilts. Returns the cosine of that tilt."""
    cycle, up = level.cycle, force
    if not from_rest:
        error = cross(scale(force, 1.0 / GRAVITY_M_S2), level.up)
        level.bias = subtract(level.bias, scale(error, BIAS_PER_S2 * cycle.period_s))
        turn = add(subtract(spin, level.bias), scale(error, PULL_PER_S))
        up = add(level.up, scale(cross(level.up, turn), cycle.period_s))
    level.up = scale(up, 1.0 / max(norm(up), 1e-9))
    x, y, z = rotate(from_rpy(cycle.rpy.at), rotate(level.mount, level.up))
    cycle.tilt = x, y, 0.0
    return z
