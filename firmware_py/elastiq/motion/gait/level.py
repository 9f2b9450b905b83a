"""Which way is up, from a gyro and an accelerometer, and so how the ground slopes.

It is Mahony's complementary filter. The gyro turns the estimate, and the accelerometer, which also feels every step,
only draws it slowly toward gravity. The lasting part of that pull is the gyro's bias.

A walk may begin while the body still rocks, when one reading can be many degrees out. So the pull starts strong and
fades as 1 / t, which makes the estimate the mean of the readings so far.
"""

from elastiq.kinematics.quaternion import Quaternion, add, cross, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import from_rpy, norm
from elastiq.motion.gait.state import Cycle
from elastiq.native import Ref, Struct, entry

GRAVITY_M_S2 = 9.81
PULL_PER_S, BIAS_PER_S2 = 0.7, 0.05
TRUSTED_S = 0.5  # a tilt that was measured for less long counts for less


class Level(Struct):
    cycle: Ref[Cycle]
    mount: Quaternion  # turns the sensor's frame into the base's
    bias: Vector  # in the sensor's frame, like `up`
    up: Vector
    measured_s: float


@entry()
def sense(level: Level, force: Vector, spin: Vector, from_rest: bool) -> float:
    """Take one reading, and tell the cycle how far its carriage tilts. Returns the cosine of that tilt."""
    cycle, up = level.cycle, force
    level.measured_s = cycle.period_s + (0.0 if from_rest else level.measured_s)
    if not from_rest:
        pull_per_s = max(PULL_PER_S, 1.0 / level.measured_s)
        error = cross(scale(force, 1.0 / GRAVITY_M_S2), level.up)
        if pull_per_s == PULL_PER_S:
            level.bias = subtract(level.bias, scale(error, BIAS_PER_S2 * cycle.period_s))
        turn = add(subtract(spin, level.bias), scale(error, pull_per_s))
        up = add(level.up, scale(cross(level.up, turn), cycle.period_s))
    level.up = scale(up, 1.0 / max(norm(up), 1e-9))
    x, y, z = rotate(from_rpy(cycle.rpy.at), rotate(level.mount, level.up))
    cycle.tilt = scale((x, y, 0.0), min(level.measured_s / TRUSTED_S, 1.0))
    return z
