"""Stops: joint limits, limits on sums and contacts, each a linear bound on a sweep's step.

A stop that the step would pass is held: the step is made to end on it, and the joints give way to the wrench only in
the directions that leave it there. Nothing is clipped afterwards, so the other joints make up for a held one.
"""

import math

import numpy as np

from elastiq.ik.elastic.model import Problem, Work
from elastiq.ik.structs import Table
from elastiq.jit import step
from elastiq.kinematics.quaternion import add, scale, subtract
from elastiq.kinematics.tree import Vector

_ROUNDING = 1e-12


@step(forceinline=True)
def weighted_sum(weights: Table[float], values: Table[float], count: int) -> float:
    total, j = 0.0, 0
    while j < count:
        total += weights[j] * values[j]
        j += 1
    return total


@step()
def feel_sums(problem: Problem, work: Work) -> float:
    """Add a stop for each limit on a sum, and return the sum of the squared excesses."""
    distortion = 0.0
    for i in range(problem.sum_count):
        limit, stop = problem.sums[i], work.stops[i]
        value = weighted_sum(limit.weights, work.q, problem.joint_count)
        stop.lower, stop.upper = limit.lower - value, limit.upper - value
        for j in range(problem.joint_count):
            stop.weights[j] = limit.weights[j]
        excess = stop.lower if stop.lower > 0.0 else -stop.upper
        if excess > 10.0 * _ROUNDING:
            distortion += excess * excess
    work.stop_count = problem.sum_count
    return distortion


@step(forceinline=True)
def worst_stop(problem: Problem, work: Work, wraps: int) -> tuple[int, float]:
    """The stop that `work.step` passes by most, and the bound that it passes. Joints come first; -1 is none."""
    worst, worst_excess, bound = -1, _ROUNDING, 0.0
    for j in range(problem.joint_count):
        joint, value = problem.joints[j], work.q[j] + work.step[j]
        if value < joint.lower or value > joint.upper:
            limit = joint.lower if value < joint.lower else joint.upper
            excess = abs(value - limit)
            if excess > worst_excess and not (wraps and excess > joint.dead_zone):
                worst, worst_excess, bound = j, excess, limit - work.q[j]
    for i in range(work.stop_count):
        stop = work.stops[i]
        value = weighted_sum(stop.weights, work.step, problem.joint_count)
        limit = stop.lower if value < stop.lower else stop.upper if value > stop.upper else value
        if abs(value - limit) > worst_excess:
            worst, worst_excess, bound = problem.joint_count + i, abs(value - limit), limit
    return worst, bound


@step()
def hold(problem: Problem, work: Work, index: int, bound: float, held: np.intp) -> tuple[bool, Vector, Vector]:
    """Hold stop `index` at `bound`, after `held` others. Returns whether it could, and how far that moves the tip.

    With u the stop's weights made orthonormal to those already held, the forced step gains the multiple of u that
    meets the bound, and the screws S become S (I - u u^T).
    """
    count, u = problem.joint_count, work.held[int(held)].weights
    for j in range(count):
        u[j] = work.stops[index - count].weights[j] if index >= count else 1.0 if j == index else 0.0
    shortfall = bound - weighted_sum(u, work.forced, count)
    for i in range(held):
        earlier = work.held[i].weights
        overlap = weighted_sum(earlier, u, count)
        for j in range(count):
            u[j] -= overlap * earlier[j]
    linear = angular = 0.0, 0.0, 0.0
    length = math.sqrt(weighted_sum(u, u, count))
    if not length > 1e-6:  # the stops already held decide this one too
        return False, linear, angular
    travel = shortfall / length
    for j in range(count):
        u[j] /= length
        work.forced[j] += travel * u[j]
        linear = add(linear, scale(work.screws[j].linear, u[j]))
        angular = add(angular, scale(work.screws[j].angular, u[j]))
    for j in range(count):
        screw = work.screws[j]
        screw.linear = subtract(screw.linear, scale(linear, u[j]))
        screw.angular = subtract(screw.angular, scale(angular, u[j]))
    return True, scale(linear, travel), scale(angular, travel)


@step(forceinline=True)
def within_travel(problem: Problem, j: int, value: float, wraps: int) -> float:
    """A value of joint j brought within its limits: by whole turns if that is allowed and enough, else to the limit."""
    joint = problem.joints[j]
    if joint.lower <= value <= joint.upper:
        return value
    limit = joint.lower if value < joint.lower else joint.upper
    if wraps and abs(value - limit) > joint.dead_zone:
        turned = value - math.copysign(math.tau * math.ceil(abs(value - limit) / math.tau), value - limit)
        if joint.lower <= turned <= joint.upper:
            return turned
    return limit
