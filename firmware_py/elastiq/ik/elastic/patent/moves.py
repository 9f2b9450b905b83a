"""The patent's three ways to relax one link while its neighbours stay where they are."""

import math

from elastiq.ik.elastic.model import Problem
from elastiq.ik.elastic.patent.gaps import ElasticChain, Z, feel, joint_motion, move, place, seat_on_parent
from elastiq.kinematics.quaternion import conjugate, cross, dot, multiply, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.native import kernel

OVERSHOOT = 1.2  # a link goes past its own rest, because its neighbours will follow (successive over-relaxation)

_DESCENT_STEPS = 2
_HALVINGS = 8
_DECISIVE = 0.75  # of the energy. A correction that gains less only swings spare joints about


@kernel()
def descend_gradient(problem: Problem, chain: ElasticChain, link: int) -> None:
    """Steepest descent on the energy of the link's springs, with a line search.

    E(t) = E - 2 |g|^2 t + c t^2 along minus the half gradient g. One trial gives c. A useless step is halved.
    """
    body, load = chain.work.bodies[link], chain.load
    energy = feel(problem, chain, link)
    for _ in range(_DESCENT_STEPS):
        turn, origin, pivot, force, torque = body.rotation, body.origin, load.pivot, load.force, load.torque
        slope, length = dot(force, force) + dot(torque, torque), 1.0 / load.turning_stiffness
        for trial in range(_HALVINGS):
            move(problem, chain, link, pivot, scale(force, length), scale(torque, length))
            reached = feel(problem, chain, link)
            if trial and reached < energy:
                break
            place(problem, chain, link, turn, origin)
            curvature = (reached - energy + 2.0 * slope * length) / (length * length)
            length = 0.5 * length if trial or curvature <= 0.0 else min(OVERSHOOT * slope / curvature, 1.0)
        else:
            return
        energy = reached


@kernel()
def yield_to_force(problem: Problem, chain: ElasticChain, link: int) -> None:
    """Hooke's law: the link moves along the sum of its springs' forces and torques, in proportion to them."""
    load = chain.load
    feel(problem, chain, link)
    shift, turn = scale(load.force, OVERSHOOT / load.stiffness), scale(load.torque, OVERSHOOT / load.turning_stiffness)
    move(problem, chain, link, load.pivot, shift, turn)


@kernel()
def _close_joint(problem: Problem, chain: ElasticChain, link: int, joint: int, slip: float) -> None:
    """Seat a link on the neighbour across `joint`, as near to `slip` as the limits allow."""
    slip = min(max(slip, chain.least_slip[joint]), chain.most_slip[joint])
    if joint < link:
        turn, origin = seat_on_parent(problem, chain.work, joint, slip)
    else:
        child, (motion, shift) = chain.work.bodies[link + 1], joint_motion(problem, chain.work, joint, slip)
        turn = multiply(child.rotation, conjugate(motion))
        origin = subtract(child.origin, rotate(turn, shift))
    place(problem, chain, link, turn, origin)


@kernel()
def _overlap_across(axis: Vector, a: Vector, b: Vector) -> tuple[float, float]:
    """|a| |b| times the sine and the cosine of the angle from a to b, both seen along `axis`."""
    return dot(axis, cross(a, b)), dot(a, b) - dot(axis, a) * dot(axis, b)


@kernel()
def _aligning_slip(problem: Problem, chain: ElasticChain, link: int, joint: int) -> float:
    """How far a closed joint must move to bring the two halves of the link's other joint nearest to each other."""
    closed, far, far_child = (chain.inner, chain.outer, link + 1) if joint < link else (chain.outer, chain.inner, link)
    axis, child = closed.seat_axis, chain.work.bodies[far_child]
    if problem.mounts[joint].slides:
        return dot(axis, subtract(child.origin, far.seat))
    from_seat = scale(subtract(far.seat, closed.seat), chain.per_metre)
    from_child = scale(subtract(child.origin, closed.seat), chain.per_metre)
    points = _overlap_across(axis, from_seat, from_child)
    axes = _overlap_across(axis, far.seat_axis, rotate(child.rotation, Z))
    return math.atan2(points[0] + axes[0], points[1] + axes[1])


@kernel()
def correct_directly(problem: Problem, chain: ElasticChain, link: int, outwards: bool) -> None:
    """Close the joint that the sweep has just passed, and turn it to mend the link's other joint as far as it can.

    If that gains little, fall back to the elastic force, and if that raises the energy, to gradient descent.
    """
    body = chain.work.bodies[link]
    turn, origin, energy = body.rotation, body.origin, feel(problem, chain, link)
    joint, gap = (link - 1, chain.inner) if outwards else (link, chain.outer)
    _close_joint(problem, chain, link, joint, gap.slip)
    if link < problem.mount_count:
        feel(problem, chain, link)
        _close_joint(problem, chain, link, joint, gap.slip + _aligning_slip(problem, chain, link, joint))
    if feel(problem, chain, link) < _DECISIVE * energy:
        return
    place(problem, chain, link, turn, origin)
    yield_to_force(problem, chain, link)
    if feel(problem, chain, link) < energy:
        return
    place(problem, chain, link, turn, origin)
    descend_gradient(problem, chain, link)
