"""Keeping a tool's slope along a route, so that what it carries does not tip."""

import math
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.sweep import Sweep, place_at
from elastiq.kinematics.quaternion import cross, rotate
from elastiq.kinematics.tree import Vector
from elastiq.native import Struct, Table, kernel

SHARED_RAD, SWAY_RAD = math.radians(0.5), math.radians(2.0)  # how far the ends may differ, and the route stray

_NEWTON_STEPS, _MOST_STEP_RAD, _SETTLED = 12, 0.5, 1e-3  # the last is a share of the slack


class Slope(Struct):
    """A unit vector that is fixed in a body, and whose z in the base frame must stay within `slack` of `height`."""

    body: int
    vector: Vector
    height: float
    slack: float


class KeptSlope(NamedTuple):
    """The kernels' `Slope`, in Python."""

    body: int
    vector: Vector
    height: float
    slack: float


def shared_slopes(body: int, tool_in_body: Floats, first: Floats, last: Floats) -> list[KeptSlope]:
    """What two poses of a tool share: which way is up as the tool sees it or, if it is twisted, the slope of its z."""
    up, other_up, turn = first[2, :3], last[2, :3], tool_in_body[:3, :3]
    if math.dist(up, other_up) < SHARED_RAD:
        across = np.cross(up, np.eye(3)[np.abs(up).argmin()])
        across /= np.linalg.norm(across)
        level = [turn @ across, turn @ np.cross(up, across)]
        return [KeptSlope(body, tuple(each), 0.0, SWAY_RAD / math.sqrt(2.0)) for each in level]
    slope, other = (math.atan2(math.hypot(x, y), z) for x, y, z in (up, other_up))
    if abs(slope - other) < SHARED_RAD:
        slack = min(abs(math.cos(slope + sway) - up[2]) for sway in (SWAY_RAD, -SWAY_RAD))
        return [KeptSlope(body, tuple(turn[:, 2]), up[2], slack)]
    return []


@kernel()
def keeps_slopes(sweep: Sweep, slopes: Table[Slope], q: Table[float], share: float) -> bool:
    """Whether each is within this share of its slack."""
    place_at(sweep, q)
    for index in range(len(slopes)):
        slope = slopes[index]
        if abs(rotate(sweep.bodies[slope.body].rotation, slope.vector)[2] - slope.height) > share * slope.slack:
            return False
    return True


@kernel()
def _newton_step(sweep: Sweep, slope: Slope, lower: Table[float], upper: Table[float], q: Table[float]) -> None:
    """The least change of the joints that would mend one slope. A joint about `axis` lifts v at (axis x v).z."""
    rates, vector, body = sweep.q, rotate(sweep.bodies[slope.body].rotation, slope.vector), slope.body
    for j in range(len(rates)):
        rates[j] = 0.0
    while body:
        hinge = sweep.model.hinges[body - 1]
        if not hinge.slides:
            axis = rotate(sweep.bodies[body].rotation, (0.0, 0.0, 1.0))
            rates[hinge.column] += hinge.multiplier * cross(axis, vector)[2]
        body = hinge.parent
    miss, total = slope.height - vector[2], 1e-12
    for j in range(len(rates)):
        if q[j] >= upper[j] if rates[j] * miss > 0.0 else q[j] <= lower[j]:
            rates[j] = 0.0
        total += rates[j] ** 2
    step = math.copysign(min(abs(miss) / total, _MOST_STEP_RAD / math.sqrt(total)), miss)
    for j in range(len(rates)):
        q[j] = min(max(q[j] + step * rates[j], lower[j]), upper[j])


@kernel()
def restore_slopes(
    sweep: Sweep, slopes: Table[Slope], lower: Table[float], upper: Table[float], q: Table[float]
) -> bool:
    """Move `q` to nearby joints that have the slopes, by Kaczmarz's method. False if it finds none."""
    for step in range(_NEWTON_STEPS * len(slopes)):
        if keeps_slopes(sweep, slopes, q, _SETTLED):
            return True
        _newton_step(sweep, slopes[step % len(slopes)], lower, upper, q)
    return len(slopes) == 0
