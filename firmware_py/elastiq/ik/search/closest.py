"""Moving towards a target, or the closest pose to it, without leaving the start's branch.

This is Levenberg-Marquardt that takes back any sweep which does not gain, within a box round the start. The closest
pose to a target out of reach is singular, and a chain that went there would not know which way to bend when the target
came back. So the nearest singularity is one more linear constraint.
"""

import math
from typing import Annotated

from elastiq.ik.elastic.constraints import within_range
from elastiq.ik.elastic.model import POSE, POSITION, JointRange, PerJoint, Problem, Work
from elastiq.ik.elastic.sweep import fill_jacobian, measure, sweep
from elastiq.ik.search.branches import SINGULAR, crosses_singularity, singular_distance
from elastiq.kinematics.forward import MAX_MOVING_JOINTS
from elastiq.kinematics.quaternion import add, conjugate, cross, dot, rotate, scale
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Struct, Table, kernel

MARGIN = 0.015  # kept from a singularity, in radians. It costs a metre-long arm 0.03 mm of reach

TOO_NEAR = 0.5 * MARGIN
LEG = 0.1  # the furthest that a joint goes on one estimate of where the singularity is
_MOST_LEGS, _EASINGS = 100, 4
MOST_CLOSED = 0.75  # of the distance to the singularity, in one leg
_CORRECTIONS = 3  # sweeps in which one that broke a constraint may be mended, rather than taken back
HASTY_SWEEPS, CLOSE_BY = 4, 0.02  # for a target with less cost than this, before looking for a singularity
AT_REST = 1e-6
_LOOK_AHEAD, _LOOK_AHEAD_SWEEPS = 1.0, 40  # radians, for an answer within the margin


class Leg(Struct):
    boxed: Problem  # only the fields that `sweep` reads
    ranges: Annotated[Table[JointRange], MAX_MOVING_JOINTS]
    lower: PerJoint  # the bounds of the whole step
    upper: PerJoint
    origin: PerJoint  # of this leg
    away: PerJoint  # the unit vector from the singularity
    distance: float  # of the origin from it
    spare: PerJoint


@kernel()
def weighted_turn(problem: Problem, work: Work, turn: Vector) -> Vector:
    x, y, z = problem.turn_weights
    if problem.goal == POSITION or x == y == z:
        return scale(turn, x)
    own = rotate(conjugate(work.target.rotation), turn)
    return rotate(work.target.rotation, (x * own[0], y * own[1], z * own[2]))


@kernel()
def weighted_cost(problem: Problem, work: Work) -> tuple[Vector, Vector, float, bool]:
    """`measure`, with the weighted sum of the squared errors."""
    offset, turn, is_answer = measure(problem, work)
    weighted = weighted_turn(problem, work, turn)
    cost = dot(offset, offset) * problem.per_metre * problem.per_metre + dot(weighted, weighted)
    return offset, turn, cost, is_answer


@kernel(inline=True)
def weigh_jacobian(problem: Problem, work: Work, turn: Vector) -> None:
    """Make the columns the derivatives of the weighted error, which a large error's are not."""
    cosine = math.sqrt(max(1.0 - 0.25 * dot(turn, turn), 0.01))
    half = scale(turn, 0.5 if problem.goal == POSE else 0.0)
    for j in range(len(problem.joints)):
        column = work.jacobian[j]
        column.angular = weighted_turn(problem, work, add(scale(column.angular, cosine), cross(half, column.angular)))


@kernel()
def _descend(problem: Problem, work: Work, leg: Leg, retreat: float, sweeps: int) -> tuple[float, bool]:
    """From `leg.origin` to `work.answer`, at least `retreat` along `leg.away`. Gives the cost, and if solved."""
    count, iteration = len(problem.joints), problem.stepping
    copy(leg.origin, work.q, count)
    copy(leg.origin, work.answer, count)
    offset, turn, least, solved = weighted_cost(problem, work)
    violation, damping, corrections = work.violation, iteration.damping, 0
    backs_off = retreat > MARGIN - TOO_NEAR
    allowance = 8.0 * retreat * (math.sqrt(least) + retreat) if backs_off else 0.0  # what that may cost
    for _ in range(sweeps):
        if solved:
            break
        border = work.constraints[work.constraint_count]
        border.lower, border.upper = retreat, math.inf
        for j in range(count):
            border.weights[j] = leg.away[j]
            border.lower -= leg.away[j] * (work.q[j] - leg.origin[j])
        work.constraint_count += 1
        fill_jacobian(problem, work)
        weigh_jacobian(problem, work, turn)
        compliance = damping * math.sqrt(least + violation)
        longest = sweep(leg.boxed, work, iteration, offset, weighted_turn(problem, work, turn), compliance)
        offset, turn, cost, is_answer = weighted_cost(problem, work)
        work.sweeps += 1
        if work.violation < violation or (work.violation == 0.0 and cost < least + allowance):
            is_slow = violation == 0.0 and iteration.gain * least < cost <= least
            least, solved, violation, allowance, corrections = cost, is_answer, work.violation, 0.0, 0
            copy(work.q, work.answer, count)
            damping *= 0.5
            if is_slow:
                break
        elif longest < AT_REST and work.violation == violation:
            break
        elif work.violation > 0.0 and corrections < _CORRECTIONS:
            corrections += 1
        else:
            damping, corrections = damping * iteration.damping_growth, 0
            copy(work.answer, work.q, count)
            offset, turn, _, _ = weighted_cost(problem, work)
    return least, solved


@kernel()
def set_box(problem: Problem, leg: Leg, size: float) -> None:
    for j in range(len(problem.joints)):
        joint, box = problem.joints[j], leg.ranges[j]
        own = size if joint.step_weight else math.inf
        box.lower = max(leg.lower[j], leg.origin[j] - own)
        box.upper = min(leg.upper[j], leg.origin[j] + own)
        box.dead_zone, box.step_weight = math.inf, joint.step_weight
    leg.boxed.joints = leg.ranges[: len(problem.joints)]


@kernel()
def _arrives(problem: Problem, work: Work, leg: Leg, sweeps: int) -> bool:
    """Whether the leg ends on an answer, on its branch, when nothing keeps it from the singularity."""
    set_box(problem, leg, LEG)
    solved = _descend(problem, work, leg, -math.inf, sweeps)[1]
    return solved and not crosses_singularity(problem, work, leg.origin, SINGULAR)


@kernel(inline=True)
def _heads_for_answer(problem: Problem, work: Work, leg: Leg) -> bool:
    """Whether an answer on this branch lies beyond the step's bounds. If so, `work.answer` is on the way to it.

    Beside a straight wrist the last millimetre can take a long turn, which the margin would never let begin.
    """
    count, share = len(problem.joints), 1.0
    for j in range(count):
        leg.ranges[j].lower = max(problem.joints[j].lower, leg.origin[j] - _LOOK_AHEAD)
        leg.ranges[j].upper = min(problem.joints[j].upper, leg.origin[j] + _LOOK_AHEAD)
    solved = _descend(problem, work, leg, -math.inf, _LOOK_AHEAD_SWEEPS)[1]
    if not solved or crosses_singularity(problem, work, leg.origin, SINGULAR):
        return False
    for j in range(count):
        room = (leg.upper[j] if work.answer[j] > leg.origin[j] else leg.lower[j]) - leg.origin[j]
        if abs(room) < share * abs(work.answer[j] - leg.origin[j]):
            share = room / (work.answer[j] - leg.origin[j])
    for j in range(count):
        value = leg.origin[j] + share * (work.answer[j] - leg.origin[j])
        work.answer[j] = work.q[j] = min(max(value, leg.lower[j]), leg.upper[j])
    return True


@kernel()
def _progresses(problem: Problem, work: Work, leg: Leg, cost: float) -> bool:
    """Whether the leg may end on `work.answer`. It may lose only to get off a singularity, and may not go back.

    Otherwise the chain could back off and close in by turns, for ever.
    """
    count = len(problem.joints)
    copy(leg.origin, work.q, count)
    gains = cost <= weighted_cost(problem, work)[2]
    if work.violation > 0.0 or (gains and leg.distance < TOO_NEAR):
        return True
    copy(work.answer, work.q, count)
    return singular_distance(problem, work, leg.spare) >= TOO_NEAR


@kernel()
def _try_leg(problem: Problem, work: Work, leg: Leg, retreat: float) -> tuple[float, float, bool]:
    """`_descend`, in smaller boxes until it stays on the branch and progresses. Returns how far it went too."""
    count, size = len(problem.joints), LEG
    for _ in range(3):
        set_box(problem, leg, size)
        cost, solved = _descend(problem, work, leg, retreat, problem.stepping.max_sweeps)
        moved = 0.0
        for j in range(count):
            moved = max(moved, abs(work.answer[j] - leg.origin[j]))
        on_branch = not crosses_singularity(problem, work, leg.origin, SINGULAR)
        if on_branch and (solved or moved == 0.0 or _progresses(problem, work, leg, cost)):
            return moved, cost, solved
        size = 0.25 * moved
    copy(leg.origin, work.answer, count)
    return 0.0, math.inf, False


@kernel(inline=True)
def set_out(problem: Problem, work: Work, leg: Leg, max_step: float) -> None:
    """Begin at `work.q`, from which no joint may move by more than `max_step`."""
    leg.boxed.goal, leg.boxed.per_metre = problem.goal, problem.per_metre
    for j in range(len(problem.joints)):
        leg.origin[j] = work.q[j] = value = within_range(problem, j, work.q[j], False)
        leg.lower[j] = max(problem.joints[j].lower, value - max_step)
        leg.upper[j] = min(problem.joints[j].upper, value + max_step)


@kernel()
def approach(problem: Problem, work: Work, leg: Leg, least_leg: float) -> bool:
    """Move from `leg.origin`, within the leg's bounds. Leaves the result in `work.answer`; true if it is an answer.

    It stops after a leg shorter than `least_leg`, unless the singularity's constraint was what cut that short.
    """
    count = len(problem.joints)
    for j in range(count):
        work.answer[j] = work.q[j] = leg.origin[j]
        leg.away[j] = 0.0
    _, _, cost, solved = weighted_cost(problem, work)
    if solved or (cost < CLOSE_BY and _arrives(problem, work, leg, HASTY_SWEEPS)):
        return True
    for _ in range(_MOST_LEGS):
        copy(leg.origin, work.q, count)
        distance, moved, is_clear = singular_distance(problem, work, leg.away), 0.0, False
        leg.distance = distance
        if distance < 0.25 * MARGIN:  # it began on the singularity, and may leave by either side
            moved, cost, solved = _try_leg(problem, work, leg, -math.inf)
            copy(work.answer, work.q, count)
            is_clear = solved or singular_distance(problem, work, work.best) > TOO_NEAR
        retreat = max(MARGIN - distance, -MOST_CLOSED * distance)
        for _ in range(0 if is_clear else _EASINGS):
            moved, cost, solved = _try_leg(problem, work, leg, retreat)
            if moved > 0.0 or not 0.0 < retreat <= MARGIN - TOO_NEAR:
                break
            retreat *= 0.125  # backing off so far would lose more than sliding along gains
        if solved:
            return True
        gone = weighted_sum(leg.away, work.answer, count) - weighted_sum(leg.away, leg.origin, count)
        if distance < 4.0 * MARGIN and cost < 4.0 * MARGIN * MARGIN:  # the answer itself may be within the margin
            copy(work.answer, work.best, count)
            if _arrives(problem, work, leg, problem.stepping.max_sweeps):
                return True
            if problem.has_branches and _heads_for_answer(problem, work, leg):
                return weighted_cost(problem, work)[3]
            copy(work.best, work.answer, count)
        if moved < least_leg and not (distance > 4.0 * MARGIN and gone < 0.99 * retreat):
            break
        copy(work.answer, leg.origin, count)
    return False
