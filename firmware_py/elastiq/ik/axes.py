"""What the lines of a chain's joints, with every joint at 0, say about its reach and about closed forms."""

import functools
import math

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.elastic.model import PARALLEL, SPHERICAL, Arm, Reach
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.forward import DRIVER, MULTIPLIER, SLIDES
from elastiq.kinematics.quaternion import add, conjugate, multiply, rotate

_MOST_FLAW = 1e-4  # radians, or chains' lengths. Files round a right angle to 1.5708
_ROUNDS = 25
_SETTLED = 1e-7  # chains' lengths


def _frames(chain: Chain) -> tuple[Floats, Floats, Floats]:
    """The origin, z axis and rotation of each moving joint's frame, and last of the tip's."""
    origin, rotation, rows = (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0), []
    for mount in chain.mounts.tolist():
        origin, rotation = add(origin, rotate(rotation, mount[:3])), multiply(rotation, mount[3:7])
        rows.append([*origin, *rotate(rotation, (0.0, 0.0, 1.0)), *rotation])
    table = np.array(rows)
    return table[:, :3], table[:, 3:6], table[:, 6:]


@functools.lru_cache(maxsize=32)
def find_reach(chain: Chain, knows_rotation: bool) -> Reach:
    """Points on neighbouring axes stay as far apart however the joints turn, so any string of them bounds the reach.

    This finds a short one, by reweighted least squares. It ends on the last axis if a target says where that is.
    """
    if len(chain.mounts) < 4 or chain.mounts[:-1, SLIDES].any():
        return Reach(length_m=math.inf)
    origins, axes, rotations = _frames(chain)
    tip, axes[-1] = origins[-1], 0.0
    points, slides = (origins[:-1], axes[:-1]) if knows_rotation else (origins, axes)
    count = len(points)
    rates = np.diff(np.eye(count)[:, None] * slides[:, :, None], axis=0)  # of each gap, as each point slides
    rates, identity, least_m = rates.reshape(-1, count), np.eye(count), 1e-5 * chain.reach_m + 1e-12
    for _ in range(_ROUNDS):
        gaps = points[1:] - points[:-1]
        weighted = rates.T / (np.sqrt((gaps * gaps).sum(axis=1)) + least_m).repeat(3)
        stiffness = weighted @ rates
        stiffness += 1e-9 * (stiffness.trace() + 1.0) * identity  # parallel axes let points slide for nothing
        moves = np.linalg.solve(stiffness, weighted @ gaps.ravel())
        points = points - slides * moves[:, None]
        if moves @ moves < (_SETTLED * chain.reach_m) ** 2:
            break
    centre = origins[0] + axes[0] * (axes[0] @ (points[1] - origins[0]))
    return Reach(
        centre=centre,
        axis=axes[0],
        radius_m=math.dist(centre, points[1]),
        wrist=rotate(conjugate(tuple(rotations[-1])), tuple(points[-1] - tip)),
        length_m=float(np.linalg.norm(np.diff(points[1:], axis=0), axis=1).sum()),
    )


@functools.lru_cache(maxsize=32)
def find_arm(chain: Chain) -> Arm:
    """The family of a chain of six turning joints, read from the base or from the tip, if it has one."""
    moving = chain.mounts[:-1]
    if moving[:, DRIVER].tolist() != [*range(6)] or moving[:, SLIDES].any() or (moving[:, MULTIPLIER] != 1.0).any():
        return Arm()
    origins, axes, rotations = _frames(chain)
    for backward in False, True:
        points, lines = (origins[5::-1], -axes[5::-1]) if backward else (origins[:6], axes[:6])
        askew = np.linalg.norm(np.cross(lines[:, None], lines), axis=2)
        if min(askew[0, 1], askew[3, 4], askew[4, 5]) < 0.1:
            continue
        along = np.linalg.lstsq(np.column_stack([lines[4], -lines[5]]), points[5] - points[4], rcond=None)[0]
        wrist = points[4] + along[0] * lines[4]
        aside = np.linalg.norm(np.cross(wrist - points, lines), axis=1) / (chain.reach_m or 1.0)
        for family, own_flaw in (SPHERICAL, aside[3]), (PARALLEL, askew[1, 3]):
            if (flaw := max(own_flaw, askew[1, 2], aside[5])) < _MOST_FLAW:
                return Arm(
                    family=family,
                    backward=backward,
                    flaw=flaw,
                    joints=[*zip(points, lines, strict=True)],
                    wrist=wrist,
                    across=np.cross(lines[4], lines[5]),
                    tip=origins[-1],
                    untwist=conjugate(tuple(rotations[-1])),
                )
    return Arm()
