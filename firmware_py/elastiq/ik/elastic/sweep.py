"""The equilibrium sweep: Levenberg-Marquardt on the joint values, in O(joints).

For the Jacobian J, the error e and the damping c, a sweep's step is

    dq = J^T w,    where (J J^T + c I) w = e.

In the patent's picture the end link is pinned on the target, and the chain between it and the base is a row of springs
in series, which all carry the wrench w. Each joint gives way along its screw, a column of J, and the links give way in
every direction with the compliance c. That shrinks with the distortion |e|^2, so the chain is soft far from an answer
and rigid near one.
"""

import math

from elastiq.ik.elastic.constraints import activate, constrain_sums, most_violated, within_range
from elastiq.ik.elastic.contacts import constrain_contacts
from elastiq.ik.elastic.goals import constrained_part, error_at_q
from elastiq.ik.elastic.model import POSITION, Iteration, Problem, Work
from elastiq.kinematics.forward import screw
from elastiq.kinematics.quaternion import add, dot, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Table, kernel

Symmetric = tuple[float, float, float, float, float, float]  # a 3x3 matrix, as xx xy xz yy yz zz
Factors = tuple[Vector, Vector]  # L D L^T of one: L's yx, zx and zy, then 1 / D
Blocks = tuple[Factors, tuple[Vector, Vector, Vector], Factors]  # see `factorise_damped`
Wrench = tuple[Vector, Vector, float]  # force, torque, and 1 / det(J J^T + c I), which is 1 / manipulability^2

_LEAST_DAMPING = 1e-13  # keeps the system definite, in spite of rounding, where the joints span too few directions
_POLISHED = 1e-9
_BALANCED = 1e-10
_MOST_DISTORTION = 100.0  # that damping grows with. Only a long rail closes a wider gap, and it needs no damping


@kernel(inline=True, fastmath=frozenset({"contract"}))
def _plus_outer(m: Symmetric, v: Vector, factor: float) -> Symmetric:
    """m + factor v v^T. Free to reorder these sums, LLVM would vectorise them, which is slower for a few joints."""
    x, y, z = scale(v, factor)
    return m[0] + x * v[0], m[1] + x * v[1], m[2] + x * v[2], m[3] + y * v[1], m[4] + y * v[2], m[5] + z * v[2]


@kernel(inline=True)
def _factorise(m: Symmetric) -> Factors:
    """Eliminates by cross-multiplying, so that none of the three divisions waits for another."""
    xx, xy, xz, yy, yz, zz = m
    yy, yz, zz = xx * yy - xy * xy, xx * yz - xy * xz, xx * zz - xz * xz  # xx times the Schur complement
    per_x, per_y = 1.0 / xx, 1.0 / yy
    return (xy * per_x, xz * per_x, yz * per_y), (per_x, xx * per_y, xx * yy / (yy * zz - yz * yz))


@kernel(inline=True)
def _forward(lower: Vector, v: Vector) -> Vector:
    """L^-1 v."""
    y = v[1] - lower[0] * v[0]
    return v[0], y, v[2] - lower[1] * v[0] - lower[2] * y


@kernel(inline=True)
def _backward(factors: Factors, v: Vector) -> Vector:
    """L^-T D^-1 v."""
    lower, per = factors
    z = v[2] * per[2]
    y = v[1] * per[1] - lower[2] * z
    return v[0] * per[0] - lower[1] * z - lower[0] * y, y, z


@kernel(inline=True)
def factorise_damped(problem: Problem, work: Work, damping: float) -> Blocks:
    """Cholesky's method on J J^T + c I = [[A, B], [B^T, C]], in blocks of three."""
    a = c = damping, 0.0, 0.0, damping, 0.0, damping
    bx = by = bz = 0.0, 0.0, 0.0
    for j in range(len(problem.joints)):
        a = _plus_outer(a, work.jacobian[j].linear, 1.0)
    linear_factors = (lower, per) = _factorise(a)
    angular_factors = bx, (1.0, 1.0, 1.0)
    if problem.goal != POSITION:
        for j in range(len(problem.joints)):
            (x, y, z), angular = work.jacobian[j].linear, work.jacobian[j].angular
            bx, by, bz = add(bx, scale(angular, x)), add(by, scale(angular, y)), add(bz, scale(angular, z))
            c = _plus_outer(c, angular, 1.0)
        by = subtract(by, scale(bx, lower[0]))  # B becomes L^-1 B, and C its Schur complement
        bz = subtract(subtract(bz, scale(bx, lower[1])), scale(by, lower[2]))
        c = _plus_outer(_plus_outer(_plus_outer(c, bx, -per[0]), by, -per[1]), bz, -per[2])
        angular_factors = _factorise(c)
    return linear_factors, (bx, by, bz), angular_factors


@kernel(inline=True)
def substitute(problem: Problem, blocks: Blocks, offset: Vector, turn: Vector) -> tuple[Vector, Vector]:
    """The force and the torque w for which (J J^T + c I) w = e."""
    linear_factors, (bx, by, bz), angular_factors = blocks
    (lower, per), torque = linear_factors, (0.0, 0.0, 0.0)
    offset = _forward(lower, offset)
    if problem.goal != POSITION:
        turn = subtract(turn, add(scale(bx, offset[0] * per[0]), scale(by, offset[1] * per[1])))
        turn = subtract(turn, scale(bz, offset[2] * per[2]))
        torque = _backward(angular_factors, _forward(angular_factors[0], turn))
        offset = subtract(offset, (dot(bx, torque), dot(by, torque), dot(bz, torque)))
    return _backward(linear_factors, offset), torque


@kernel(inline=True)
def solve_damped(problem: Problem, work: Work, offset: Vector, turn: Vector, damping: float) -> Wrench:
    blocks = (_, linear), _, (_, angular) = factorise_damped(problem, work, damping)
    force, torque = substitute(problem, blocks, offset, turn)
    return force, torque, linear[0] * linear[1] * linear[2] * (angular[0] * angular[1] * angular[2])


@kernel(inline=True)
def fill_jacobian(problem: Problem, work: Work) -> None:
    """Each independent joint's column: the sum over the moving joints that it drives."""
    for k in range(problem.mount_count):
        mount = problem.mounts[k]
        column, (linear, angular) = work.jacobian[mount.driver], screw(mount, work.bodies[k + 1], work.tip.origin)
        linear, angular = scale(linear, problem.per_metre), constrained_part(problem, work, angular)
        if mount.shares_driver:
            linear, angular = add(linear, column.linear), add(angular, column.angular)
        column.linear, column.angular = linear, angular
        work.forced[mount.driver] = 0.0


@kernel()
def project_on_null_space(problem: Problem, work: Work, direction: Table[float], damping: float) -> float:
    """Make `direction` the unit vector along (I - J^T (J J^T + c I)^-1 J) direction, which leaves the tip still.

    J is that of the bodies as they stand. Returns the share of the squared length that the projection kept.
    """
    count = len(problem.joints)
    fill_jacobian(problem, work)
    linear = angular = 0.0, 0.0, 0.0
    for j in range(count):
        linear = add(linear, scale(work.jacobian[j].linear, direction[j]))
        angular = add(angular, scale(work.jacobian[j].angular, direction[j]))
    before = weighted_sum(direction, direction, count)
    force, torque, _ = solve_damped(problem, work, linear, angular, damping)
    for j in range(count):
        direction[j] -= dot(work.jacobian[j].linear, force) + dot(work.jacobian[j].angular, torque)
    after = weighted_sum(direction, direction, count)
    for j in range(count):
        direction[j] /= math.sqrt(after)
    return after / before


@kernel(inline=True)
def _shorten(problem: Problem, work: Work, offset: Vector, max_step: float) -> float:
    """Scale `work.step` down to `max_step`. Returns its longest share before that, leaving out long rails.

    Those take up all that they can of a gap which is too wide for the other joints.
    """
    longest = 0.0
    for j in range(len(problem.joints)):
        share = abs(work.step[j]) * problem.joints[j].step_weight
        longest = share if share > longest else longest
    for j in range(len(problem.joints) if longest > max_step else 0):
        work.step[j] *= max_step / longest
    for j in range(len(problem.joints) if dot(offset, offset) > _MOST_DISTORTION else 0):
        along = work.jacobian[j].linear
        if problem.joints[j].step_weight == 0.0 and dot(along, along) > _LEAST_DAMPING:
            share = dot(along, offset) / dot(along, along)
            work.step[j], offset = work.forced[j] + share, subtract(offset, scale(along, share))
    return longest


@kernel(inline=True)
def sweep(problem: Problem, work: Work, iteration: Iteration, offset: Vector, turn: Vector, damping: float) -> float:
    """Move `work.q` to where the springs balance, within the constraints. Returns the longest share of the step.

    The Jacobian must be filled, and is used up.
    """
    offset = scale(offset, problem.per_metre)
    active, longest = 0, 0.0
    while True:
        force, torque, _ = solve_damped(problem, work, offset, turn, damping + _LEAST_DAMPING)
        longest = 0.0
        for j in range(len(problem.joints)):
            share = work.forced[j] + dot(work.jacobian[j].linear, force) + dot(work.jacobian[j].angular, torque)
            work.step[j] = share
            longest = abs(share) if abs(share) > longest else longest
        if longest > iteration.max_step:
            longest = _shorten(problem, work, offset, iteration.max_step)
        violated, bound = most_violated(problem, work, iteration.wraps)
        if violated < 0:
            break
        if iteration.unlimited:
            for j in range(len(problem.joints)):
                work.q[j] += work.step[j]
            return longest
        if active == len(problem.joints):
            break
        holds, moved, turned = activate(problem, work, violated, bound, active)
        if not holds:
            break
        active, offset, turn = active + 1, subtract(offset, moved), subtract(turn, turned)
    for j in range(len(problem.joints)):
        work.q[j] = within_range(problem, j, work.q[j] + work.step[j], iteration.wraps)
    return longest


@kernel(inline=True)
def _buckle(problem: Problem, work: Work) -> None:
    """A straight chain pushed along its length has no reason to bend either way. Nudge it towards mid-range."""
    for j in range(len(problem.joints)):
        joint = problem.joints[j]
        work.q[j] += math.copysign(1e-3 * joint.span / (1.0 + j), joint.middle - work.q[j])


@kernel(inline=True)
def measure(problem: Problem, work: Work) -> tuple[Vector, Vector, bool]:
    """The error at `work.q`, and whether that is an answer: within the tolerances, and breaking no sum or contact."""
    offset, turn = error_at_q(problem, work)
    work.constraint_count = 0
    violation = constrain_sums(problem, work) if len(problem.sums) else 0.0
    if len(problem.contacts):
        violation += constrain_contacts(problem, work)
    length2, angle2, work.violation = dot(offset, offset), dot(turn, turn), violation
    work.distortion = length2 * (problem.per_metre * problem.per_metre) + angle2 + violation
    is_answer = (
        length2 <= problem.position_tolerance * problem.position_tolerance
        and angle2 <= problem.angle_tolerance * problem.angle_tolerance
        and violation == 0.0
    )
    return offset, turn, is_answer


@kernel()
def check(problem: Problem, work: Work) -> bool:
    """Whether `work.q`, brought within the joints' ranges, is an answer as it stands."""
    for j in range(len(problem.joints)):
        work.q[j] = within_range(problem, j, work.q[j], False)
    return measure(problem, work)[2]


@kernel()
def relax(problem: Problem, work: Work, iteration: Iteration) -> bool:
    """Sweep from `work.q` until the distortion is gone or stops falling. True if `work.answer` holds an answer.

    Every answer has passed forward kinematics. `work.q` and `work.distortion` are left as they were last measured.
    """
    for j in range(len(problem.joints)):
        work.q[j] = within_range(problem, j, work.q[j], iteration.wraps)
    solved, cut_short, stalls, sweeps = False, False, 0, 0
    least, last, damping = math.inf, math.inf, iteration.damping
    while True:
        offset, turn, is_answer = measure(problem, work)
        distortion = work.distortion
        if is_answer and (distortion < least or not solved):
            solved = True
            copy(work.q, work.answer, len(problem.joints))
            if not iteration.polishes or dot(offset, offset) + dot(turn, turn) < _POLISHED * _POLISHED:
                break
        gains = distortion < least * (1.0 if cut_short else iteration.gain)
        stalls = 0 if gains else stalls + 1
        if stalls > (1 if solved else iteration.patience) or sweeps == iteration.max_sweeps:
            break
        if distortion > last:
            damping *= iteration.damping_growth
        least, last = distortion if distortion < least else least, distortion
        fill_jacobian(problem, work)
        compliance = damping * (distortion if distortion < _MOST_DISTORTION else _MOST_DISTORTION)
        longest = sweep(problem, work, iteration, offset, turn, compliance)
        if sweeps == 0 and longest * longest < _BALANCED * distortion:
            _buckle(problem, work)
        cut_short = longest > iteration.max_step
        sweeps += 1
    work.sweeps += sweeps
    return solved
