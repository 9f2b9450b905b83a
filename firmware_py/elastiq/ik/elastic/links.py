"""Seating each link on its joint, from the base out. This is the solver's forward kinematics."""

import math

import numpy as np

from elastiq.ik.elastic.model import Problem, Work
from elastiq.jit import step
from elastiq.kinematics.quaternion import add, multiply, rotate, scale

_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(9))


@step(forceinline=True)
def _series(c: tuple[float, ...], x: float) -> float:
    """Nine terms by Estrin's scheme, whose products do not wait for one another."""
    x2 = x * x
    x4 = x2 * x2
    low = c[0] + c[1] * x + (c[2] + c[3] * x) * x2
    return low + (c[4] + c[5] * x + (c[6] + c[7] * x) * x2 + c[8] * x4) * x4


@step(forceinline=True)
def half_angle(angle: float) -> tuple[float, float]:
    """The cosine and sine of half an angle, up to a common sign, to 1e-12.

    A quaternion and its negative are the same rotation, so whole turns can be dropped. That leaves a half angle within
    +-pi/2, where Taylor's series is several times quicker than the C library and needs no branch.
    """
    half = 0.5 * angle - math.pi * np.rint(angle * (1.0 / math.tau))
    return _series(_COS, half * half), half * _series(_SIN, half * half)


@step(forceinline=True)
def seat_links(problem: Problem, work: Work) -> None:
    """Set `work.bodies` from 1 on, and `work.tip`, for the joint values `work.q`."""
    mounts = problem.mounts
    for k in range(problem.mount_count):  # apart from the chain of products below, these overlap one another
        work.bodies[k + 1].half_turn = half_angle(mounts[k].multiplier * work.q[mounts[k].driver])
    turn, origin = mounts[0].turn, mounts[0].shift
    for k in range(problem.mount_count):
        mount, body, following = mounts[k], work.bodies[k + 1], mounts[k + 1]
        w, x, y, z = turn
        axis = 2.0 * (x * z + w * y), 2.0 * (y * z - w * x), 1.0 - 2.0 * (x * x + y * y)
        if mount.slides:
            origin = add(origin, scale(axis, mount.multiplier * work.q[mount.driver]))
        else:
            c, s = body.half_turn
            turn = w * c - z * s, x * c + y * s, y * c - x * s, z * c + w * s
        body.turn, body.origin, body.axis = turn, origin, axis
        origin = add(origin, rotate(turn, following.shift))
        turn = multiply(turn, following.turn)
    work.tip.turn, work.tip.origin = turn, origin
