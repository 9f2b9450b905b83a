"""The equilibrium sweep: move every link at once to where the linearised springs balance.

The end link is pinned on the target, and the chain between it and the base is a row of springs in series. Those all
carry one wrench w. Joint j gives way along its screw s_j by s_j . w, and the links give way in every direction by c w.
Together they take up the whole gap g:

    (sum_j s_j s_j^T + c I) w = g

One pass along the chain sums that compliance. A second hands each joint its share, and seats each link on its joint,
which gathers what is left of the gap at the end link again. The links' compliance c shrinks with the distortion, so
the chain is soft far from an answer and rigid near one. This is a damped Gauss-Newton step, and takes O(joints).
"""

import math

import numpy as np

from elastiq.ik.elastic.contacts import feel_contacts
from elastiq.ik.elastic.goals import felt_turn, goal_gap
from elastiq.ik.elastic.links import seat_links
from elastiq.ik.elastic.model import POSITION, Manner, Problem, Work
from elastiq.ik.elastic.stops import feel_sums, hold, within_travel, worst_stop
from elastiq.jit import step
from elastiq.kinematics.quaternion import add, cross, dot, scale, subtract
from elastiq.kinematics.tree import Vector

Symmetric = tuple[float, float, float, float, float, float]  # a 3x3 matrix, as xx xy xz yy yz zz
Factors = tuple[Vector, Vector]  # L D L^T of one: L's yx, zx and zy, then 1 / D
Balance = tuple[Vector, Vector, float]  # force, torque, and 1 / det of the compliance, which is 1 / manipulability^2

_LEAST_COMPLIANCE = 1e-13  # keeps the system definite, in spite of rounding, where the joints span too few directions
_POLISHED = 1e-9
_BALANCED = 1e-10


@step(forceinline=True, fastmath={"contract"})
def _plus_outer(m: Symmetric, v: Vector, factor: float) -> Symmetric:
    """m + factor v v^T. Free to reorder these sums, LLVM would vectorise them, which is slower for a few joints."""
    x, y, z = scale(v, factor)
    return m[0] + x * v[0], m[1] + x * v[1], m[2] + x * v[2], m[3] + y * v[1], m[4] + y * v[2], m[5] + z * v[2]


@step(forceinline=True)
def _factorise(m: Symmetric) -> Factors:
    """Eliminates by cross-multiplying, so that none of the three divisions waits for another."""
    xx, xy, xz, yy, yz, zz = m
    yy, yz, zz = xx * yy - xy * xy, xx * yz - xy * xz, xx * zz - xz * xz  # xx times the Schur complement
    per_x, per_y = 1.0 / xx, 1.0 / yy
    return (xy * per_x, xz * per_x, yz * per_y), (per_x, xx * per_y, xx * yy / (yy * zz - yz * yz))


@step(forceinline=True)
def _forward(lower: Vector, v: Vector) -> Vector:
    """L^-1 v."""
    y = v[1] - lower[0] * v[0]
    return v[0], y, v[2] - lower[1] * v[0] - lower[2] * y


@step(forceinline=True)
def _backward(factors: Factors, v: Vector) -> Vector:
    """L^-T D^-1 v."""
    lower, per = factors
    z = v[2] * per[2]
    y = v[1] * per[1] - lower[2] * z
    return v[0] * per[0] - lower[1] * z - lower[0] * y, y, z


@step(forceinline=True)
def balance(problem: Problem, work: Work, stretch: Vector, bend: Vector, compliance: float) -> Balance:
    """The force and torque that close a gap: Cholesky's method on [[A, B], [B^T, C]], in blocks of three."""
    a = c = compliance, 0.0, 0.0, compliance, 0.0, compliance
    bx = by = bz = torque = 0.0, 0.0, 0.0
    for j in range(problem.joint_count):
        a = _plus_outer(a, work.screws[j].linear, 1.0)
    linear_factors = (lower, per) = _factorise(a)
    stretch, stiffness = _forward(lower, stretch), per[0] * per[1] * per[2]
    if problem.goal != POSITION:
        for j in range(problem.joint_count):
            (x, y, z), angular = work.screws[j].linear, work.screws[j].angular
            bx, by, bz = add(bx, scale(angular, x)), add(by, scale(angular, y)), add(bz, scale(angular, z))
            c = _plus_outer(c, angular, 1.0)
        by = subtract(by, scale(bx, lower[0]))  # B becomes L^-1 B, and C its Schur complement
        bz = subtract(subtract(bz, scale(bx, lower[1])), scale(by, lower[2]))
        c = _plus_outer(_plus_outer(_plus_outer(c, bx, -per[0]), by, -per[1]), bz, -per[2])
        bend = subtract(bend, add(scale(bx, stretch[0] * per[0]), scale(by, stretch[1] * per[1])))
        bend = subtract(bend, scale(bz, stretch[2] * per[2]))
        angular_factors = _factorise(c)
        stiffness *= angular_factors[1][0] * angular_factors[1][1] * angular_factors[1][2]
        torque = _backward(angular_factors, _forward(angular_factors[0], bend))
        stretch = subtract(stretch, (dot(bx, torque), dot(by, torque), dot(bz, torque)))
    return _backward(linear_factors, stretch), torque, stiffness


@step(forceinline=True)
def measure_screws(problem: Problem, work: Work) -> None:
    """Each independent joint's screw at the tip: the sum over the moving joints that it drives."""
    for k in range(problem.mount_count):
        mount, body = problem.mounts[k], work.bodies[k + 1]
        screw, axis = work.screws[mount.driver], scale(body.axis, mount.multiplier)
        if mount.slides:
            linear, angular = axis, (0.0, 0.0, 0.0)
        else:
            linear, angular = cross(axis, subtract(work.tip.origin, body.origin)), felt_turn(problem, work, axis)
        linear = scale(linear, problem.per_metre)
        if mount.shares_driver:
            linear, angular = add(linear, screw.linear), add(angular, screw.angular)
        screw.linear, screw.angular = linear, angular
        work.forced[mount.driver] = 0.0


@step(forceinline=True)
def sweep(problem: Problem, work: Work, manner: Manner, stretch: Vector, bend: Vector, compliance: float) -> float:
    """Move `work.q` to where the springs balance, holding any stop in the way. Returns the longest share."""
    measure_screws(problem, work)
    stretch = scale(stretch, problem.per_metre)
    held, longest = np.intp(0), 0.0  # a plain 0 would compile `hold` twice
    while True:
        force, torque, _ = balance(problem, work, stretch, bend, compliance + _LEAST_COMPLIANCE)
        longest = 0.0
        for j in range(problem.joint_count):
            share = work.forced[j] + dot(work.screws[j].linear, force) + dot(work.screws[j].angular, torque)
            work.step[j] = share
            longest = abs(share) if abs(share) > longest else longest
        if longest > manner.max_step:
            for j in range(problem.joint_count):
                work.step[j] *= manner.max_step / longest
        stop, bound = worst_stop(problem, work, manner.wraps)
        if stop < 0 or held == problem.joint_count:
            break
        holds, moved, turned = hold(problem, work, stop, bound, held)
        if not holds:
            break
        held, stretch, bend = held + 1, subtract(stretch, moved), subtract(bend, turned)
    for j in range(problem.joint_count):
        work.q[j] = within_travel(problem, j, work.q[j] + work.step[j], manner.wraps)
    return longest


@step(forceinline=True)
def _buckle(problem: Problem, work: Work) -> None:
    """A straight chain pushed along its length has no reason to bend either way. Nudge it towards mid-range."""
    for j in range(problem.joint_count):
        joint = problem.joints[j]
        work.q[j] += math.copysign(1e-3 * joint.span / (1.0 + j), joint.middle - work.q[j])


@step()
def relax(problem: Problem, work: Work, manner: Manner) -> bool:
    """Sweep from `work.q` until the distortion is gone or stops falling. True if `work.answer` holds an answer.

    An answer is checked as it stands: its links have just been seated by forward kinematics, the gap is within the
    tolerances, and no limit or contact is broken. `work.q` and `work.distortion` are left as they were last measured.
    """
    for j in range(problem.joint_count):
        work.q[j] = within_travel(problem, j, work.q[j], manner.wraps)
    solved, cut_short, stalls, sweeps = False, False, 0, 0
    least, last, softness = math.inf, math.inf, manner.softness
    while True:
        seat_links(problem, work)
        stretch, bend = goal_gap(problem, work)
        work.stop_count = 0
        pressure = feel_sums(problem, work) if problem.sum_count else 0.0
        if problem.contact_count:
            pressure += feel_contacts(problem, work)
        length2, angle2 = dot(stretch, stretch), dot(bend, bend)
        work.distortion = distortion = length2 * (problem.per_metre * problem.per_metre) + angle2 + pressure
        if (
            length2 <= problem.position_tolerance * problem.position_tolerance
            and angle2 <= problem.angle_tolerance * problem.angle_tolerance
            and pressure == 0.0
            and (distortion < least or not solved)
        ):
            solved = True
            for j in range(problem.joint_count):
                work.answer[j] = work.q[j]
            if not manner.polishes or length2 + angle2 < _POLISHED * _POLISHED:
                break
        gains = distortion < least * (1.0 if cut_short else manner.gain)
        stalls = 0 if gains else stalls + 1
        if stalls > (1 if solved else manner.patience) or sweeps == manner.max_sweeps:
            break
        if distortion > last:
            softness *= manner.softening
        least, last = distortion if distortion < least else least, distortion
        longest = sweep(problem, work, manner, stretch, bend, softness * distortion)
        if sweeps == 0 and longest * longest < _BALANCED * distortion:
            _buckle(problem, work)
        cut_short = longest > manner.max_step
        sweeps += 1
    work.sweeps += sweeps
    return solved
