"""An elastic chain whose links are free bodies, and the gaps that open between them.

Link k is body k of the chain. Joint k - 1 holds it to its parent and joint k to its child; the last link is the end
link, which is pinned on the target. Each gap is a spring, and the chain's energy is the sum of their squares.
"""

import math

from elastiq.collision.distances import Link, link_ends
from elastiq.ik.elastic.constraints import within_range
from elastiq.ik.elastic.contacts import separation
from elastiq.ik.elastic.goals import constrained_part, goal_error
from elastiq.ik.elastic.model import POSE, POSITION, PerJoint, Problem, Work
from elastiq.kinematics.angles import half_angle
from elastiq.kinematics.quaternion import (
    Quaternion,
    add,
    conjugate,
    cross,
    dot,
    multiply,
    normalise,
    rotate,
    scale,
    subtract,
)
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import weighted_sum
from elastiq.native import Struct, kernel

ZERO = 0.0, 0.0, 0.0
Z = 0.0, 0.0, 1.0

_MARGIN_M = 1e-4  # springs only ever come close to rest, so an obstacle's begins this far outside it
_INSIDE = 1e-9  # and a sum is put this far inside its limit
_PROJECTIONS = 20


class Gap(Struct):
    """How a joint's child link stands off its seat, the nearest pose that the joint allows. Lengths are scaled."""

    seat: Vector  # in metres
    seat_axis: Vector
    stretch: Vector
    turn: Vector  # along the axis of the bend, twist and excess together, and 2 sin(angle / 2) long
    slip: float  # how far the joint stands from its value in `work.q`
    excess: float  # the part of that which its limits forbid


class Load(Struct):
    """What some springs do to one link. The torque and the turning stiffness are about `pivot`."""

    pivot: Vector
    force: Vector
    torque: Vector
    stiffness: float
    turning_stiffness: float
    energy: float


class ElasticChain(Struct):
    work: Work  # `bodies` are the free links, and `q` the allowed joint values nearest to how they stand
    per_metre: float  # the radians that a metre of gap counts as
    wraps: bool
    least_slip: PerJoint  # the room that each moving joint has about its value
    most_slip: PerJoint
    inner: Gap  # the two joints of the link that was last felt
    outer: Gap
    load: Load


@kernel()
def rotation_by(turn: Vector) -> Quaternion:
    """A turn about a vector: by its length while that is small, and always by less than half a revolution."""
    return normalise((1.0, 0.5 * turn[0], 0.5 * turn[1], 0.5 * turn[2]))


@kernel()
def joint_motion(problem: Problem, work: Work, joint: int, slip: float) -> tuple[Quaternion, Vector]:
    """The child link's pose in its parent's frame, with the joint `slip` past its value."""
    mount = problem.mounts[joint]
    value = mount.multiplier * work.q[mount.driver] + slip
    if mount.slides:
        return mount.rotation, add(mount.translation, rotate(mount.rotation, (0.0, 0.0, value)))
    cosine, sine = half_angle(value)
    return multiply(mount.rotation, (cosine, 0.0, 0.0, sine)), mount.translation


@kernel()
def seat_on_parent(problem: Problem, work: Work, joint: int, slip: float) -> tuple[Quaternion, Vector]:
    parent, (turn, shift) = work.bodies[joint], joint_motion(problem, work, joint, slip)
    return multiply(parent.rotation, turn), add(parent.origin, rotate(parent.rotation, shift))


@kernel()
def measure_gap(problem: Problem, chain: ElasticChain, joint: int, gap: Gap) -> None:
    child = chain.work.bodies[joint + 1]
    turn, seat = seat_on_parent(problem, chain.work, joint, 0.0)
    axis, slides = rotate(turn, Z), problem.mounts[joint].slides
    w, x, y, z = multiply(child.rotation, conjugate(turn))
    if w < 0.0:
        w, x, y, z = -w, -x, -y, -z
    slip = dot(subtract(child.origin, seat), axis) if slides else 2.0 * math.atan2(dot((x, y, z), axis), w)
    allowed = min(max(slip, chain.least_slip[joint]), chain.most_slip[joint])
    if slides:
        seat = add(seat, scale(axis, allowed))
    else:
        cosine, sine = half_angle(-allowed)
        w, x, y, z = multiply((w, x, y, z), (cosine, sine * axis[0], sine * axis[1], sine * axis[2]))
    gap.seat, gap.seat_axis = seat, axis
    gap.stretch = scale(subtract(child.origin, seat), chain.per_metre)
    gap.turn = scale((x, y, z), math.copysign(2.0, w))
    gap.slip, gap.excess = slip, slip - allowed


@kernel()
def place(problem: Problem, chain: ElasticChain, link: int, turn: Quaternion, origin: Vector) -> None:
    """Put a link in a pose. The end link then goes back on the target, and the base link back on its axis."""
    work, body = chain.work, chain.work.bodies[link]
    body.rotation, body.origin = normalise(turn), origin
    if link == problem.mount_count:
        tool = problem.mounts[link]
        work.tip.rotation, work.tip.origin = multiply(body.rotation, tool.rotation), work.target.position
        x, y, z = half = scale(goal_error(problem, work)[1], 0.5)
        body.rotation = multiply((math.sqrt(abs(1.0 - dot(half, half))), x, y, z), body.rotation)
        body.origin = subtract(work.target.position, rotate(body.rotation, tool.translation))
    elif link == 1:
        measure_gap(problem, chain, 0, chain.inner)
        body.rotation, body.origin = seat_on_parent(problem, work, 0, chain.inner.slip)


@kernel()
def free_part(problem: Problem, chain: ElasticChain, link: int, shift: Vector, turn: Vector) -> tuple[Vector, Vector]:
    """As much of a motion about its pivot as a link can make: the base link and the end link are not wholly free."""
    if link == problem.mount_count:
        if problem.goal == POSE:
            return ZERO, ZERO
        return ZERO, turn if problem.goal == POSITION else subtract(turn, constrained_part(problem, chain.work, turn))
    if link == 1:
        axis = rotate(problem.mounts[0].rotation, Z)
        if problem.mounts[0].slides:
            return scale(axis, dot(shift, axis)), ZERO
        return ZERO, scale(axis, dot(turn, axis))
    return shift, turn


@kernel()
def move(problem: Problem, chain: ElasticChain, link: int, pivot: Vector, shift: Vector, turn: Vector) -> None:
    """Turn a link about a point, and shift it by a scaled length."""
    body, rotation = chain.work.bodies[link], rotation_by(turn)
    origin = add(add(pivot, scale(shift, 1.0 / chain.per_metre)), rotate(rotation, subtract(body.origin, pivot)))
    place(problem, chain, link, multiply(rotation, body.rotation), origin)


@kernel()
def _attach_spring(chain: ElasticChain, point: Vector, force: Vector) -> None:
    load = chain.load
    lever = scale(subtract(point, load.pivot), chain.per_metre)
    load.force, load.torque = add(load.force, force), add(load.torque, cross(lever, force))
    load.stiffness += 1.0
    load.turning_stiffness += dot(lever, lever)


@kernel()
def _attach_joint(chain: ElasticChain, gap: Gap, point: Vector, sign: float) -> None:
    load = chain.load
    _attach_spring(chain, point, scale(gap.stretch, sign))
    load.torque = add(load.torque, scale(gap.turn, sign))
    load.turning_stiffness += 1.0
    load.energy += dot(gap.stretch, gap.stretch) + dot(gap.turn, gap.turn)


@kernel()
def _push_capsule(chain: ElasticChain, link: int, capsule: Link, point: Vector, force: Vector) -> None:
    """A capsule's two ends share a push as the supports of a beam do. `link` takes those that are fixed in it."""
    start, end = link_ends(capsule, chain.work.bodies)
    along = subtract(end, start)
    share = min(max(dot(subtract(point, start), along) / (dot(along, along) + 1e-30), 0.0), 1.0)
    if capsule.start_body == link:
        _attach_spring(chain, start, scale(force, 1.0 - share))
    if capsule.end_body == link:
        _attach_spring(chain, end, scale(force, share))


@kernel()
def feel_obstacles(problem: Problem, chain: ElasticChain, link: int) -> None:
    """Measure a link's joints, and begin `chain.load` with the push of whatever the link overlaps."""
    work, load = chain.work, chain.load
    measure_gap(problem, chain, link - 1, chain.inner)
    if link == problem.mount_count:
        load.pivot = work.target.position
    else:
        measure_gap(problem, chain, link, chain.outer)
        origin = work.bodies[link].origin
        load.pivot = origin if link == 1 else scale(add(origin, chain.outer.seat), 0.5)
    load.force = load.torque = ZERO
    load.stiffness = load.turning_stiffness = load.energy = 0.0
    for c in range(len(problem.contacts)):
        contact = problem.contacts[c]
        capsule = problem.links[contact.link]
        other = problem.links[contact.other if contact.other_is_link else contact.link]
        if capsule.start_body <= link <= capsule.end_body or other.start_body <= link <= other.end_body:
            clearance, point, normal = separation(problem, work, contact)
            overlap = (_MARGIN_M - clearance) * chain.per_metre
            if overlap > 0.0:
                load.energy += overlap * overlap
                _push_capsule(chain, link, capsule, point, scale(normal, overlap))
                if contact.other_is_link:
                    facing = subtract(point, scale(normal, clearance + contact.distance))
                    _push_capsule(chain, link, other, facing, scale(normal, -overlap))


@kernel()
def feel(problem: Problem, chain: ElasticChain, link: int) -> float:
    """Set `chain.load` to all that acts on a link's freedoms, and return the energy of those springs.

    The force and torque are minus half the gradient of that energy.
    """
    load = chain.load
    feel_obstacles(problem, chain, link)
    _attach_joint(chain, chain.inner, chain.work.bodies[link].origin, -1.0)
    if link < problem.mount_count:
        _attach_joint(chain, chain.outer, chain.outer.seat, 1.0)
    load.force, load.torque = free_part(problem, chain, link, load.force, load.torque)
    return load.energy


@kernel()
def read_joints(problem: Problem, chain: ElasticChain) -> None:
    """Set `work.q` to the allowed values nearest to how the links stand: least squares over joints that share one."""
    work = chain.work
    total, weight = work.step, work.forced
    for j in range(len(problem.joints)):
        total[j], weight[j] = 0.0, 1e-300
    for k in range(problem.mount_count):
        mount = problem.mounts[k]
        measure_gap(problem, chain, k, chain.inner)
        gearing = mount.multiplier * (chain.per_metre * chain.per_metre if mount.slides else 1.0)
        total[mount.driver] += gearing * chain.inner.slip
        weight[mount.driver] += gearing * mount.multiplier
    for j in range(len(problem.joints)):
        work.q[j] += total[j] / weight[j]
    keep_limits(problem, chain)


@kernel()
def keep_limits(problem: Problem, chain: ElasticChain) -> None:
    """Project `work.q` onto each limit in turn, then find how far each joint could slip with the others still."""
    q, count = chain.work.q, len(problem.joints)
    for _ in range(_PROJECTIONS):
        kept = True
        for j in range(count):
            q[j] = within_range(problem, j, q[j], chain.wraps)
        for i in range(len(problem.sums)):
            limit = problem.sums[i]
            value = weighted_sum(limit.weights, q, count)
            if not limit.lower <= value <= limit.upper:
                kept, aim = False, limit.lower + _INSIDE if value < limit.lower else limit.upper - _INSIDE
                shortfall = (aim - value) / weighted_sum(limit.weights, limit.weights, count)
                for j in range(count):
                    q[j] += shortfall * limit.weights[j]
        if kept:
            break
    for k in range(problem.mount_count):
        j, multiplier = problem.mounts[k].driver, problem.mounts[k].multiplier
        down, up = problem.joints[j].lower - q[j], problem.joints[j].upper - q[j]
        for i in range(len(problem.sums)):
            limit = problem.sums[i]
            if limit.weights[j] != 0.0:
                value = weighted_sum(limit.weights, q, count)
                one, other = (limit.lower - value) / limit.weights[j], (limit.upper - value) / limit.weights[j]
                down, up = max(down, min(one, other)), min(up, max(one, other))
        alone = multiplier != 0.0
        for other_joint in range(problem.mount_count):
            alone &= other_joint == k or problem.mounts[other_joint].driver != j
        down, up = (min(down, 0.0) * multiplier, max(up, 0.0) * multiplier) if alone else (0.0, 0.0)
        chain.least_slip[k], chain.most_slip[k] = min(down, up), max(down, up)
