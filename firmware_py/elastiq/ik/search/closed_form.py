"""The answers of a six-joint arm whose second and third axes are parallel, and whose last two meet at the wrist.

The fourth axis passes through the wrist too, or is a third parallel one. Either way only the first joint moves the
wrist along the parallel axes, which gives that joint. The wrist's joints and the elbow's follow, in either order.
Each of the three parts has two roots. They are only starts: forward kinematics judges them like any other.
"""

import math
from typing import Annotated

from elastiq.ik.elastic.model import PARALLEL, Arm, Problem, Work
from elastiq.kinematics.angles import half_angle, wrapped
from elastiq.kinematics.quaternion import add, conjugate, cross, dot, multiply, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.native import Struct, Table, kernel


class Roots(Struct):
    count: int
    q: Annotated[Table[float], 48]
    # How near an equation came to a double root, from the side with two and from the side with none. There the arm is
    # singular: answers may be endless, or may exist within the tolerances only.
    inside: float
    outside: float


@kernel(inline=True)
def _turned(axis: Vector, angle: float, v: Vector) -> Vector:
    cosine, sine = half_angle(angle)
    return rotate((cosine, sine * axis[0], sine * axis[1], sine * axis[2]), v)


@kernel(inline=True)
def _angle(axis: Vector, a: Vector, b: Vector) -> float:
    """The turn about the axis that takes a towards b."""
    return math.atan2(dot(axis, cross(a, b)), dot(a, b) - dot(axis, a) * dot(axis, b))


@kernel()
def _two_angles(roots: Roots, axis: Vector, a: Vector, b: Vector, product: float) -> tuple[float, float]:
    """The turns of a about the axis that make its dot product with b this, as a middle +- a spread; NaN if none do."""
    fixed = dot(axis, a) * dot(axis, b)
    cosine, sine = dot(a, b) - fixed, dot(axis, cross(a, b))
    amplitude = math.sqrt(cosine * cosine + sine * sine)
    room = amplitude - abs(product - fixed)
    if room <= 0.0:
        roots.outside = min(roots.outside, -room)
        return math.nan, math.nan
    roots.inside = min(roots.inside, room)
    return math.atan2(sine, cosine), math.acos((product - fixed) / amplitude)


@kernel(inline=True)
def _elbows(problem: Problem, roots: Roots, point: Vector, goal: Vector) -> tuple[float, float]:
    """The third joint's angles that put a point beyond it as far from the shoulder as its goal is."""
    shoulder, elbow, size = problem.arm.joints[1], problem.arm.joints[2], problem.per_metre
    upper, fore = scale(subtract(elbow.point, shoulder.point), size), scale(subtract(point, elbow.point), size)
    span = scale(subtract(goal, shoulder.point), size)
    return _two_angles(roots, elbow.axis, fore, upper, 0.5 * (dot(span, span) - dot(upper, upper) - dot(fore, fore)))


@kernel(inline=True)
def _shoulder(arm: Arm, third: float, point: Vector, goal: Vector) -> float:
    shoulder, elbow = arm.joints[1], arm.joints[2]
    bent = add(elbow.point, _turned(elbow.axis, third, subtract(point, elbow.point)))
    return _angle(shoulder.axis, subtract(bent, shoulder.point), subtract(goal, shoulder.point))


@kernel(inline=True)
def _bends(arm: Arm, roots: Roots, last: Vector) -> tuple[float, float]:
    """The fifth joint's angles that set the last axis at its goal's angle to the fourth."""
    fourth = arm.joints[3].axis
    return _two_angles(roots, arm.joints[4].axis, arm.joints[5].axis, fourth, dot(fourth, last))


@kernel()
def _twists(arm: Arm, fifth: float, last: Vector, across: Vector) -> tuple[float, float]:
    """The fourth and sixth joints' angles that bring the last axis, and `arm.across`, to these goals."""
    first, bend, roll = arm.joints[3].axis, arm.joints[4].axis, arm.joints[5].axis
    fourth = _angle(first, _turned(bend, fifth, roll), last)
    return fourth, _angle(roll, arm.across, _turned(bend, -fifth, _turned(first, -fourth, across)))


@kernel(inline=True)
def _keep(problem: Problem, roots: Roots, q: tuple[float, float, float, float, float, float]) -> None:
    for k in range(6):
        j = 5 - k if problem.arm.backward else k
        roots.q[6 * roots.count + j] = problem.joints[j].middle + wrapped(q[k] - problem.joints[j].middle)
    roots.count += 1


@kernel(inline=True)
def _wrist_first(problem: Problem, roots: Roots, first: float, wrist: Vector, last: Vector, across: Vector) -> None:
    """With three parallel axes, the wrist's turn about them is the sum of their angles."""
    arm = problem.arm
    point, axis = arm.joints[3].point, arm.joints[3].axis
    bend, bends = _bends(arm, roots, last)
    for side in range(2 if bends >= 0.0 else 0):
        fifth = bend + (bends if side else -bends)
        total, sixth = _twists(arm, fifth, last, across)
        goal = subtract(wrist, _turned(axis, total, subtract(arm.wrist, point)))
        elbow, elbows = _elbows(problem, roots, point, goal)
        for up in range(2 if elbows >= 0.0 else 0):
            third = elbow + (elbows if up else -elbows)
            second = _shoulder(arm, third, point, goal)
            fourth = total - second * dot(axis, arm.joints[1].axis) - third * dot(axis, arm.joints[2].axis)
            _keep(problem, roots, (first, second, third, fourth, fifth, sixth))


@kernel(inline=True)
def _elbow_first(problem: Problem, roots: Roots, first: float, wrist: Vector, last: Vector, across: Vector) -> None:
    arm = problem.arm
    axis = arm.joints[1].axis
    elbow, elbows = _elbows(problem, roots, arm.wrist, wrist)
    for up in range(2 if elbows >= 0.0 else 0):
        third = elbow + (elbows if up else -elbows)
        second = _shoulder(arm, third, arm.wrist, wrist)
        back = -second - third * dot(axis, arm.joints[2].axis)
        own_last, own_across = _turned(axis, back, last), _turned(axis, back, across)
        bend, bends = _bends(arm, roots, own_last)
        for side in range(2 if bends >= 0.0 else 0):
            fifth = bend + (bends if side else -bends)
            fourth, sixth = _twists(arm, fifth, own_last, own_across)
            _keep(problem, roots, (first, second, third, fourth, fifth, sixth))


@kernel()
def find_roots(problem: Problem, work: Work, roots: Roots) -> None:
    """Up to eight sets of joints for `work.target`, whatever the limits, each within half a turn of mid-range."""
    arm, roots.count, roots.inside, roots.outside = problem.arm, 0, math.inf, math.inf
    turn, before, after = multiply(work.target.rotation, arm.untwist), arm.tip, work.target.position
    if arm.backward:
        turn, before, after = conjugate(turn), after, before
    base, axis, parallel = arm.joints[0].point, arm.joints[0].axis, scale(arm.joints[1].axis, problem.per_metre)
    out = subtract(add(after, rotate(turn, subtract(arm.wrist, before))), base)
    middle, spread = _two_angles(roots, axis, parallel, out, dot(parallel, subtract(arm.wrist, base)))
    for side in range(2 if spread >= 0.0 else 0):
        first = middle + (spread if side else -spread)
        wrist = add(base, _turned(axis, -first, out))
        last = _turned(axis, -first, rotate(turn, arm.joints[5].axis))
        across = _turned(axis, -first, rotate(turn, arm.across))
        if arm.family == PARALLEL:
            _wrist_first(problem, roots, first, wrist, last, across)
        else:
            _elbow_first(problem, roots, first, wrist, last, across)


@kernel(inline=True)
def slack(problem: Problem) -> float:
    """About how far the tolerances, and the arm's departure from its family, can move an equation."""
    return problem.position_tolerance * problem.per_metre + problem.angle_tolerance + 4.0 * problem.arm.flaw
