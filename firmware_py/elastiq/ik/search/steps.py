"""The entry points of `Solver.step` and of the closest pose. Only their callers load this library.

A step is called again on the next frame, so it need not converge. Most are a few sweeps that arrive, or else a single
one that gains, and both are checked with the two Jacobians that are at hand. Any doubt is left to `closest.approach`.
"""

import math

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.elastic.goals import OneTarget, begin
from elastiq.ik.elastic.model import POSE, POSITION, Problem, Work
from elastiq.ik.elastic.sweep import factorise_damped, fill_jacobian, substitute, sweep
from elastiq.ik.search.branches import (
    RIGID,
    SINGULAR,
    Looks,
    crosses_singularity,
    movement,
    remember_look,
    surely_on_branch,
)
from elastiq.ik.search.closest import (
    AT_REST,
    CLOSE_BY,
    HASTY_SWEEPS,
    LEG,
    MARGIN,
    MOST_CLOSED,
    TOO_NEAR,
    Leg,
    approach,
    set_box,
    set_out,
    weigh_jacobian,
    weighted_cost,
    weighted_turn,
)
from elastiq.kinematics.forward import screw
from elastiq.kinematics.quaternion import add, cross, dot
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Out, Ref, Struct, Table, entry, kernel, new_array, scratch

_SETTLED = 1e-3  # radians, in a leg of the way to the closest pose
_CONVERGING = 0.1  # the most of its cost that a sweep leaves, on the way to an answer close by
_DAMPING, _DAMPING_GROWTH, _ATTEMPTS = 0.45, 3.0, 3  # per unit of the gap, since the curvature grows with that
_FAR_DAMPING, _FAR = 2.5, 3.0  # the same, for the part of a gap beyond three quarters of the chain's length


class Stepper(Struct):
    problem: Ref[Problem]
    elbow: int  # with joints to spare, its range ends just short of straight, on whichever side it is; or -1
    straight: float
    rank: int  # of the Jacobian, away from singularities


@kernel(inline=True)
def _keep_elbow(stepper: Stepper, leg: Leg) -> None:
    """An elbow that begins straight may bend either way."""
    j = stepper.elbow
    straight = stepper.straight + math.tau * np.floor((leg.origin[j] - stepper.straight) / math.tau)
    lower, upper = straight + MARGIN, straight + math.tau - MARGIN
    if lower - 1e-9 <= leg.origin[j] <= upper + 1e-9:
        leg.lower[j], leg.upper[j] = max(leg.lower[j], lower), min(leg.upper[j], upper)


@kernel()
def _singular_distance(stepper: Stepper, work: Work, away: Table[float]) -> float:
    """`singular_distance` in closed form, from the filled Jacobian of a pose or a position. It is 0 on a singularity.

    With y_j = (J J^T)^-1 J_j, the derivative of log w by joint k is the sum of y_j . dJ_j/dq_k. Joint k turns the
    columns after it, and moves the tip that the columns up to it are taken about.
    """
    problem, rank = stepper.problem, 0.0
    count, blocks = len(problem.joints), factorise_damped(problem, work, RIGID)
    before = turned = 0.0, 0.0, 0.0
    for j in range(count):
        column, axis = work.jacobian[j], screw(problem.mounts[j], work.bodies[j + 1], work.tip.origin)[1]
        force, torque = substitute(problem, blocks, column.linear, column.angular)
        rank += dot(force, column.linear) + dot(torque, column.angular)
        before = add(before, cross(force, axis))
        turned = add(turned, add(cross(column.linear, force), cross(axis, torque)))
        away[j] = dot(column.linear, before) - dot(axis, turned)  # over all columns `turned` is 0: w has no heading
    distance = 1.0 / math.sqrt(weighted_sum(away, away, count) + 1e-12)
    for j in range(count):
        away[j] *= distance
    return distance if rank > stepper.rank - 0.01 else 0.0


@kernel(inline=True)
def _stays_on_branch(problem: Problem, work: Work, leg: Leg, looks: Looks) -> bool:
    """Takes `work.q`, which was the last to be measured, as the answer."""
    copy(work.q, work.answer, len(problem.joints))
    length = math.sqrt(movement(problem, work, leg.origin))
    return surely_on_branch(problem, work, looks, length) or not crosses_singularity(
        problem, work, leg.origin, SINGULAR
    )


@kernel(inline=True)
def _arrives(problem: Problem, work: Work, leg: Leg, offset: Vector, turn: Vector) -> bool:
    for _ in range(HASTY_SWEEPS):
        sweep(leg.boxed, work, problem.stepping, offset, turn, problem.following.damping * work.distortion)
        last = work.distortion
        offset, turn, _, solved = weighted_cost(problem, work)
        if solved or work.distortion > _CONVERGING * last:
            return solved
        fill_jacobian(problem, work)
    return False


@kernel(inline=True)
def _hold_blocked_joints(problem: Problem, work: Work, leg: Leg, offset: Vector, turn: Vector) -> None:
    """Take out the joints that are pressed on a limit, which the active set would find with a solve for each."""
    for j in range(len(problem.joints)):
        column = work.jacobian[j]
        pull = dot(column.linear, offset) * problem.per_metre + dot(column.angular, turn)
        if (leg.upper[j] - work.q[j] if pull > 0.0 else work.q[j] - leg.lower[j]) < 1e-12:
            column.linear = column.angular = 0.0, 0.0, 0.0


@kernel(inline=True)
def _keeps_off(stepper: Stepper, work: Work, leg: Leg, distance: float) -> bool:
    """Whether `work.q` is not too near a singularity. If it were, steps would back off and close in by turns."""
    copy(work.q, work.answer, len(stepper.problem.joints))
    if distance - math.sqrt(movement(stepper.problem, work, leg.origin)) >= TOO_NEAR:
        return True
    fill_jacobian(stepper.problem, work)
    return _singular_distance(stepper, work, leg.spare) >= TOO_NEAR


@kernel(inline=True)
def _go_back(problem: Problem, work: Work, leg: Leg) -> None:
    copy(leg.origin, work.q, len(problem.joints))
    weighted_cost(problem, work)
    fill_jacobian(problem, work)


@kernel(inline=True)
def _damping(gap: float) -> float:
    """Gauss-Newton leaves out a curvature of about gap * lever. Far off that outgrows the Jacobian's own, and a sweep
    overshoots by nearly twice: it still gains a little, and the chain trembles from frame to frame."""
    return max(_DAMPING * gap, _FAR_DAMPING * (gap - _FAR))


@kernel(inline=True)
def _gains(stepper: Stepper, work: Work, leg: Leg, looks: Looks, offset: Vector, turn: Vector, cost: float) -> bool:
    """One sweep, damped enough for the curvature that a wide gap brings, and kept off the nearest singularity."""
    problem, weighted = stepper.problem, weighted_turn(stepper.problem, work, turn)
    distance, damping = _singular_distance(stepper, work, leg.away), _damping(math.sqrt(cost))
    if distance < TOO_NEAR or (distance < 4.0 * MARGIN and cost < MARGIN * MARGIN):
        return False  # it must back off, or the answer itself may be within the margin
    retreat = max(min(MARGIN - distance, 0.5 * (MARGIN - distance)), -MOST_CLOSED * distance)
    for attempt in range(_ATTEMPTS):
        if attempt:
            _go_back(problem, work, leg)
            damping, retreat = _DAMPING_GROWTH * damping, min(retreat, 0.0)
        border = work.constraints[work.constraint_count]
        border.lower, border.upper = retreat, math.inf
        copy(leg.away, border.weights, len(problem.joints))
        work.constraint_count += 1
        weigh_jacobian(problem, work, turn)
        _hold_blocked_joints(problem, work, leg, offset, weighted)
        if sweep(leg.boxed, work, problem.stepping, offset, weighted, damping) < AT_REST:
            copy(leg.origin, work.answer, len(problem.joints))
            return True
        gains = weighted_cost(problem, work)[2] < cost and work.violation == 0.0
        if gains and _keeps_off(stepper, work, leg, distance) and _stays_on_branch(problem, work, leg, looks):
            return True
    return False


@kernel(inline=True)
def _steps_quickly(stepper: Stepper, work: Work, leg: Leg) -> bool:
    """Whether it has left the step's end in `work.answer`."""
    problem, looks = stepper.problem, scratch(Looks)
    count = len(problem.joints)
    offset, turn, cost, solved = weighted_cost(problem, work)
    if solved or work.violation > 0.0:
        copy(work.q, work.answer, count)
        return solved
    set_box(problem, leg, LEG)
    fill_jacobian(problem, work)
    remember_look(problem, work, looks)
    if cost < CLOSE_BY:
        if _arrives(problem, work, leg, offset, turn):
            return _stays_on_branch(problem, work, leg, looks)
        _go_back(problem, work, leg)
    has_closed_form = problem.mount_count == count and (problem.goal == POSE or problem.goal == POSITION)
    return has_closed_form and _gains(stepper, work, leg, looks, offset, turn, cost)


@entry()
def step_once(stepper: Stepper, target: OneTarget, q: Table[float], max_step: float) -> Floats | None:
    """`Solver.step`, but for the check of the way there. None if an argument is not valid."""
    problem, work, leg = stepper.problem, scratch(Work), scratch(Leg)
    valid = len(q) > 0 and max_step > 0.0 and begin(problem, work, target, q)
    for j in range(len(q) if valid else 0):
        valid &= problem.joints[j].lower <= q[j] <= problem.joints[j].upper
    if valid:
        set_out(problem, work, leg, max_step * (1.0 - 1e-12))
        if stepper.elbow >= 0:
            _keep_elbow(stepper, leg)
        if not (max_step <= LEG and _steps_quickly(stepper, work, leg)):
            approach(problem, work, leg, 0.99 * LEG)  # the next call will converge further
    return new_array(work.answer[: len(problem.joints)], valid)


@entry()
def come_closest(problem: Problem, target: Table[float], q: Out[Table[float]]) -> bool:
    """Move `q` to the closest pose on its branch, and say whether that is an answer."""
    work, leg = scratch(Work), scratch(Leg)
    if not begin(problem, work, target, q):
        return False
    set_out(problem, work, leg, math.inf)
    solved = approach(problem, work, leg, _SETTLED)
    copy(work.answer, q, len(q))
    return solved
