"""Telling whether two sets of joint values are on one branch, and which of several answers is nearest a start."""

import math
from typing import Annotated

import numpy as np

from elastiq.ik.elastic.goals import goal_gap
from elastiq.ik.elastic.links import seat_links
from elastiq.ik.elastic.model import POSITION, Problem, Screw, Work
from elastiq.ik.elastic.sweep import measure_screws
from elastiq.ik.structs import Struct, Table, scratch
from elastiq.jit import step
from elastiq.kinematics.quaternion import dot

_STRIDE = 0.2  # between looks along a line in joint space
_MOST_LOOKS = 64
_ROUNDING = 1e-9  # of a determinant that is zero all along, as a planar arm's can be


class _Looks(Struct):
    previous: Annotated[Table[Screw], 6]
    overlaps: Annotated[Table[float], 36]


@step(forceinline=True)
def movement(problem: Problem, work: Work, start: Table[float]) -> float:
    """The squared distance from `start` to `work.answer`."""
    total = 0.0
    for j in range(problem.joint_count):
        total += (work.answer[j] - start[j]) * (work.answer[j] - start[j])
    return total


@step(forceinline=True)
def take_nearest_turns(problem: Problem, work: Work, start: Table[float]) -> None:
    """Move `work.answer` by whole turns as near to `start` as the limits allow."""
    for j in range(problem.joint_count):
        joint = problem.joints[j]
        if joint.dead_zone < math.inf:
            turned = work.answer[j] + math.tau * np.rint((start[j] - work.answer[j]) / math.tau)
            turned += math.tau if turned < joint.lower else -math.tau if turned > joint.upper else 0.0
            if joint.lower <= turned <= joint.upper:
                work.answer[j] = turned


@step(forceinline=True)
def _determinant(m: Table[float], size: int) -> float:
    """Gaussian elimination in place, on rows six apart. Its matrix is nearly J^T J, so it needs no pivoting."""
    product = 1.0
    for pivot in range(size):
        product *= m[7 * pivot]
        for row in range(pivot + 1, size):
            factor = m[6 * row + pivot] / m[7 * pivot]
            for column in range(pivot + 1, size):
                m[6 * row + column] -= factor * m[6 * pivot + column]
    return product


@step()
def changes_branch(problem: Problem, work: Work, start: Table[float]) -> bool:
    """Whether the straight line from `start` to `work.answer` crosses a singularity. Overwrites `work.q`.

    Branches meet where the screws J lose rank, and J turns inside out there: det(J_a^T J_b) is negative for a and b on
    either side. A chain with joints to spare can go round its singularities, so it has no such borders.
    """
    count = problem.joint_count
    if not problem.has_branches:
        return False
    looks, strides = scratch(_Looks), 1 + int(math.sqrt(movement(problem, work, start)) / _STRIDE)
    strides = strides if strides < _MOST_LOOKS else _MOST_LOOKS
    for look in range(strides + 1):
        fraction = 0.001 + 0.998 * look / strides  # an end that is itself singular belongs to both branches
        for j in range(count):
            work.q[j] = start[j] + fraction * (work.answer[j] - start[j])
        seat_links(problem, work)
        goal_gap(problem, work)
        measure_screws(problem, work)
        turn_weight = 0.0 if problem.goal == POSITION else 1.0
        for i in range(count):
            screw, previous = work.screws[i], looks.previous[i]
            for j in range(count if look else 0):
                turning = turn_weight * dot(previous.angular, work.screws[j].angular)
                looks.overlaps[6 * i + j] = dot(previous.linear, work.screws[j].linear) + turning
            previous.linear, previous.angular = screw.linear, screw.angular
        if look and _determinant(looks.overlaps, count) < -_ROUNDING:
            return True
    return False
