"""Forward kinematics with dual quaternions.

A rigid motion that turns by the unit quaternion r and moves by t is r + e d, with d = (0, t) r / 2 and e^2 = 0.
Motions compose by multiplication, and t = 2 d r*.
"""

import math

from elastiq.arrays import Floats
from elastiq.jit import kernel, step
from elastiq.kinematics.chain import DRIVER, MULTIPLIER, SLIDES
from elastiq.kinematics.quaternion import Quaternion, conjugate, multiply, to_rows

DualQuaternion = tuple[Quaternion, Quaternion]


@step()
def compose(a: DualQuaternion, b: DualQuaternion) -> DualQuaternion:
    """(ra + e da)(rb + e db) = ra rb + e (ra db + da rb)."""
    u, v = multiply(a[0], b[1]), multiply(a[1], b[0])
    return multiply(a[0], b[0]), (u[0] + v[0], u[1] + v[1], u[2] + v[2], u[3] + v[3])


@step()
def _joint_motion(slides: bool, value: float) -> DualQuaternion:
    half = 0.5 * value
    if slides:
        return (1.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, half)
    return (math.cos(half), 0.0, 0.0, math.sin(half)), (0.0, 0.0, 0.0, 0.0)


@kernel(nogil=True)
def tip_poses(mounts: Floats, q_rows: Floats, out: Floats) -> None:
    """Fill each row of `out` with [x y z qw qx qy qz] or, if it has 16 columns, with a 4x4 matrix."""
    tip = len(mounts) - 1
    for row in range(len(q_rows)):
        pose = (1.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
        for k in range(tip + 1):
            turn = mounts[k, 3], mounts[k, 4], mounts[k, 5], mounts[k, 6]
            shift = 0.0, 0.5 * mounts[k, 0], 0.5 * mounts[k, 1], 0.5 * mounts[k, 2]
            pose = compose(pose, (turn, multiply(shift, turn)))
            if k < tip:
                value = mounts[k, MULTIPLIER] * q_rows[row, int(mounts[k, DRIVER])]
                pose = compose(pose, _joint_motion(mounts[k, SLIDES] != 0.0, value))
        half_shift = multiply(pose[1], conjugate(pose[0]))
        if out.shape[1] == 7:
            for i in range(3):
                out[row, i] = 2.0 * half_shift[1 + i]
            out[row, 3], out[row, 4], out[row, 5], out[row, 6] = pose[0]
        else:
            rows = to_rows(pose[0])
            for i in range(3):
                out[row, 4 * i], out[row, 4 * i + 1], out[row, 4 * i + 2] = rows[i]
                out[row, 4 * i + 3] = 2.0 * half_shift[1 + i]
            out[row, 12], out[row, 13], out[row, 14], out[row, 15] = 0.0, 0.0, 0.0, 1.0
