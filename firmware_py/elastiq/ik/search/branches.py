"""Telling whether two sets of joint values are on one branch, and which of several answers is nearest a start.

Branches meet where the Jacobian J loses rank, and J turns inside out there: for a and b on either side, J_a J_b^T has
a negative eigenvalue.
"""

import math
from typing import Annotated

from elastiq.ik.elastic.constraints import within_range
from elastiq.ik.elastic.goals import VERTICAL, error_at_q
from elastiq.ik.elastic.model import PITCH, POSITION, Column, Numbers, Problem, Work
from elastiq.ik.elastic.sweep import fill_jacobian, relax, solve_damped
from elastiq.kinematics.angles import whole_turns
from elastiq.kinematics.forward import MAX_MOVING_JOINTS
from elastiq.kinematics.quaternion import add, dot, scale
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Struct, Table, kernel, scratch

SINGULAR = 1e-4  # a step this short may cross a singularity, so that a path can go straight through one

_ON_IT = 1e-6  # joint values this near a singularity belong to the branches on both sides
_STRIDE = 0.2  # between looks along a line in joint space
_MOST_LOOKS = 64  # of those, unless two singularities are near
_FINEST = 2.0**-12  # of the line, between looks where they are
_ROUNDING = 1e-12  # of the trace; it stands in for the eigenvalues that are zero all along, as a planar arm's are
RIGID = 1e-11  # damping that keeps w above zero where the joints never span the goal
_RETRIES = 4


class Looks(Struct):
    previous: Annotated[Table[Column], MAX_MOVING_JOINTS]
    hinge: Vector  # the previous look's
    overlaps: Annotated[Table[float], 36]
    again: Annotated[Table[float], 36]


@kernel(inline=True)
def movement(problem: Problem, work: Work, start: Table[float]) -> float:
    """The squared distance from `start` to `work.answer`."""
    total = 0.0
    for j in range(len(problem.joints)):
        total += (work.answer[j] - start[j]) * (work.answer[j] - start[j])
    return total


@kernel(inline=True)
def take_nearest_turns(problem: Problem, work: Work, start: Table[float]) -> None:
    """Move `work.answer` by whole turns as near to `start` as the limits allow."""
    for j in range(len(problem.joints)):
        joint = problem.joints[j]
        if joint.dead_zone < math.inf:
            turned = work.answer[j] + whole_turns(start[j] - work.answer[j])
            turned += math.tau if turned < joint.lower else -math.tau if turned > joint.upper else 0.0
            if joint.lower <= turned <= joint.upper:
                work.answer[j] = turned


@kernel(inline=True)
def _eliminate(m: Table[float], size: int, floor: float) -> None:
    """Leave the pivots of m + floor I on its diagonal. Rows are six apart. Like J J^T, it needs no swaps."""
    for index in range(size):
        m[7 * index] += floor
        per_pivot = 1.0 / m[7 * index]
        for row in range(index + 1, size):
            factor = m[6 * row + index] * per_pivot
            for column in range(index + 1, size):
                m[6 * row + column] -= factor * m[6 * index + column]


@kernel(inline=True)
def _sign_and_strength(looks: Looks, size: int) -> tuple[bool, float, int]:
    """Whether the overlaps' determinant is negative, their two least pivots' product, and how many are lost.

    A pivot that grows with the floor is lost, and is not one of the least.
    """
    m, again, floor = looks.overlaps, looks.again, 0.0
    copy(m, again, 6 * size)
    for index in range(size):
        floor += _ROUNDING * abs(m[7 * index])
    _eliminate(m, size, floor)
    is_negative, has_again, least, second, lost = False, False, 1.0, 1.0, 0
    for index in range(size):
        pivot = abs(m[7 * index])
        is_negative ^= m[7 * index] < 0.0
        if pivot < 1e4 * floor and not has_again:
            has_again = True
            _eliminate(again, size, 4.0 * floor)
        if has_again and abs(again[7 * index]) > 2.0 * pivot:
            lost += 1
        elif pivot < second:
            least, second = min(least, pivot), max(least, pivot)
    return is_negative, least * second, lost


@kernel(inline=True)
def _compare(problem: Problem, work: Work, looks: Looks) -> tuple[bool, float, int]:
    """`_sign_and_strength` of J_previous J^T."""
    m, size = looks.overlaps, 3 if problem.goal == POSITION else 6
    for row in range(size):
        linear = angular = 0.0, 0.0, 0.0
        for j in range(len(problem.joints)):
            previous, column = looks.previous[j], work.jacobian[j]
            factor = previous.linear[row] if row < 3 else previous.angular[row - 3]
            linear, angular = add(linear, scale(column.linear, factor)), add(angular, scale(column.angular, factor))
        m[6 * row], m[6 * row + 1], m[6 * row + 2] = linear
        m[6 * row + 3], m[6 * row + 4], m[6 * row + 5] = angular
    return _sign_and_strength(looks, 3) if size == 3 else _sign_and_strength(looks, 6)


@kernel(inline=True)
def _align_hinge(problem: Problem, work: Work, looks: Looks) -> None:
    """The pitch goal's hinge turns about as the tool passes upright. That is no singularity, and could hide one."""
    if problem.goal == PITCH and abs(work.target.axis[2]) <= VERTICAL and dot(work.hinge, looks.hinge) < 0.0:
        work.hinge = scale(work.hinge, -1.0)
        for j in range(len(problem.joints)):
            work.jacobian[j].angular = scale(work.jacobian[j].angular, -1.0)


@kernel(inline=True)
def remember_look(problem: Problem, work: Work, looks: Looks) -> None:
    looks.hinge = work.hinge
    for j in range(len(problem.joints)):
        previous, column = looks.previous[j], work.jacobian[j]
        previous.linear, previous.angular = column.linear, column.angular


@kernel(inline=True)
def _is_weak(strength: float, length: float) -> bool:
    """Whether J could curve through zero and back between two looks this far apart."""
    return strength < (4.0 * length) ** 4


@kernel()
def surely_on_branch(problem: Problem, work: Work, looks: Looks, length: float) -> bool:
    """Whether the bodies as they stand, a short way from the remembered look, are plainly on its branch."""
    fill_jacobian(problem, work)
    _align_hinge(problem, work, looks)
    inside_out, strength, _ = _compare(problem, work, looks)
    return not (inside_out or _is_weak(strength, length))


@kernel()
def _look_along(problem: Problem, work: Work, start: Table[float], inset: float, finest: float) -> bool:
    """Whether J turns inside out on the way to `work.answer`, leaving out the share `inset` at each end.

    Two crossings in one stride would cancel. So strides are halved, down to `finest`, where J is weak enough to curve
    through zero and back. Where it is too weak to tell, it counts as having crossed.
    """
    looks, length = scratch(Looks), math.sqrt(movement(problem, work, start))
    longest = 1.0 / (1 + int(length / _STRIDE) if length < _STRIDE * _MOST_LOOKS else _MOST_LOOKS)
    done, stride, fewest_lost, dipped = 0.0, 0.0, 6, False
    while done < 1.0 - 1e-9:
        fraction = inset + (1.0 - 2.0 * inset) * (done + stride)
        for j in range(len(problem.joints)):
            work.q[j] = start[j] + fraction * (work.answer[j] - start[j])
        error_at_q(problem, work)
        fill_jacobian(problem, work)
        if stride > 0.0:
            _align_hinge(problem, work, looks)
            inside_out, strength, lost = _compare(problem, work, looks)
            if inside_out:
                return True
            if stride > finest and _is_weak(strength, stride * length):
                stride *= 0.5
                continue
            if dipped and lost <= fewest_lost and finest < 1.0:
                return True
            dipped, fewest_lost = lost > fewest_lost, min(lost, fewest_lost)
        remember_look(problem, work, looks)
        done += stride
        stride = min(2.0 * stride if stride > 0.0 else longest, longest, 1.0 - done)
    return False


@kernel(inline=True)
def changes_branch(problem: Problem, work: Work, start: Table[float]) -> bool:
    """A search's rough `crosses_singularity`. It may go round those of a chain with joints to spare."""
    return problem.has_branches and _look_along(problem, work, start, 0.001, 1.0)


@kernel()
def crosses_singularity(problem: Problem, work: Work, start: Table[float], margin: float) -> bool:
    """Whether the line from `start` to `work.answer` does, more than `margin` from its ends. Overwrites `work.q`."""
    length = math.sqrt(movement(problem, work, start))
    return length > 2.0 * margin and _look_along(problem, work, start, margin / length, _FINEST)


@kernel()
def singular_distance(problem: Problem, work: Work, away: Table[float]) -> float:
    """How far `work.q` is from the nearest singularity. On one, `away` leads towards the middle of the ranges.

    The manipulability w = sqrt(det(J J^T)) falls in proportion to that distance d, so grad log w is 1 / d long.
    """
    count, here = len(problem.joints), 0.0
    for j in range(-1, count):
        k = max(j, 0)
        value = work.q[k]
        nudge = math.copysign(SINGULAR, problem.joints[k].middle - value) if j >= 0 else 0.0
        work.q[k] = value + nudge
        error_at_q(problem, work)
        fill_jacobian(problem, work)
        stiffness = solve_damped(problem, work, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), RIGID)[2]  # 1 / w^2
        work.q[k] = value
        if j < 0:
            here = stiffness
        else:
            away[j] = (here - stiffness) / ((here + stiffness) * nudge)
    distance = 1.0 / math.sqrt(weighted_sum(away, away, count) + 1e-12)
    for j in range(count):
        away[j] *= distance
    return distance


@kernel(inline=True)
def take_start(problem: Problem, work: Work, start: Table[float]) -> float:
    """Set `start` to `work.q`, within the ranges. Returns how near a singularity it may be and count as on it."""
    margin = _ON_IT
    for j in range(len(problem.joints)):
        start[j] = within_range(problem, j, work.q[j], False)
        if start[j] == problem.joints[j].lower or start[j] == problem.joints[j].upper:
            margin = SINGULAR  # a knee's limit is meant to be where it is straight, whatever the file's rounding
    return margin


@kernel()
def find_mirror(problem: Problem, work: Work, start: Table[float]) -> bool:
    """Replace `work.answer` by one on the start's branch that is not much further from it, if there is one.

    Beside a singularity, a step can overshoot to the answer's mirror image. This starts again from further back.
    """
    count, nearby = len(problem.joints), 4.0 * movement(problem, work, start) + _STRIDE * _STRIDE
    copy(work.answer, work.best, count)
    for retry in range(_RETRIES):
        for j in range(count):
            work.q[j] = start[j] + 0.25 * (1 << retry) * (start[j] - work.best[j])
        solved = relax(problem, work, problem.tracking) and movement(problem, work, start) < nearby
        if solved and not crosses_singularity(problem, work, start, 0.0):
            return True
    copy(work.best, work.answer, count)
    return False


@kernel()
def track(problem: Problem, work: Work) -> bool:
    """Relax from `work.q` to an answer on its branch."""
    start = scratch(Numbers).values
    margin = take_start(problem, work, start)
    if not relax(problem, work, problem.tracking):
        return False
    if not crosses_singularity(problem, work, start, 0.0):
        return True
    moved = movement(problem, work, start)
    on_the_border = moved < SINGULAR * SINGULAR or not crosses_singularity(problem, work, start, margin)
    return find_mirror(problem, work, start) or on_the_border
