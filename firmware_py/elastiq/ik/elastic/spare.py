"""Spending a chain's spare freedom on a secondary aim. Only a solver that has such an aim compiles this."""

import math

from elastiq.arrays import Floats
from elastiq.ik.boundary import skip
from elastiq.ik.elastic.contacts import separation
from elastiq.ik.elastic.goals import goal_gap, read_target
from elastiq.ik.elastic.links import seat_links
from elastiq.ik.elastic.model import PerJoint, Problem, Work
from elastiq.ik.elastic.stops import weighted_sum
from elastiq.ik.elastic.sweep import balance, measure_screws, relax
from elastiq.ik.guesses import scatter
from elastiq.ik.search import EXPLORE, FOLLOW, copy
from elastiq.ik.structs import Struct, Table, scratch, view
from elastiq.jit import kernel, step
from elastiq.kinematics.quaternion import add, cross, dot, rotate, scale, subtract
from elastiq.kinematics.tree import Vector

REST, LIMITS, MANIPULABILITY, TORQUE, CLEARANCE = range(5)

_RIVAL_STARTS = 32
_MOST_STRIDES = 100
_FIRST_STRIDE, _LEAST_STRIDE = 0.2, 1e-3
_NUDGE = 1e-6


class Load(Struct):
    """All that one body carries."""

    kilograms: float
    centre: Vector


class Aim(Struct):
    kind: int
    rest: Table[float]
    loads: Table[Load]


class Numbers(Struct):
    values: PerJoint


@step(forceinline=True)
def _squared_torques(problem: Problem, work: Work, aim: Aim) -> float:
    """Each joint holds up the mass beyond it, so sum that mass and its first moment from the tip inwards."""
    torques = scratch(Numbers).values
    for j in range(problem.joint_count):
        torques[j] = 0.0
    kilograms, moment = 0.0, (0.0, 0.0, 0.0)
    for k in range(problem.mount_count, 0, -1):
        body, load, mount = work.bodies[k], aim.loads[k], problem.mounts[k - 1]
        kilograms += load.kilograms
        moment = add(moment, scale(add(body.origin, rotate(body.turn, load.centre)), load.kilograms))
        lever = subtract(moment, scale(body.origin, kilograms))
        lift = kilograms * body.axis[2] if mount.slides else cross(body.axis, lever)[2]
        torques[mount.driver] += mount.multiplier * lift
    return weighted_sum(torques, torques, problem.joint_count)


@step()
def _cost(problem: Problem, work: Work, aim: Aim) -> float:
    """What the aim would have small, at `work.q`. Leaves the links seated and the screws measured."""
    seat_links(problem, work)
    goal_gap(problem, work)
    measure_screws(problem, work)
    if aim.kind == MANIPULABILITY:
        return balance(problem, work, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 1e-6)[2]
    if aim.kind == TORQUE:
        return _squared_torques(problem, work, aim)
    total = 0.0
    if aim.kind == CLEARANCE:  # a soft minimum, over a fortieth of the reach
        for c in range(problem.contact_count):
            total += math.exp(-10.0 * problem.per_metre * separation(problem, work, problem.contacts[c])[0])
        return total
    for j in range(problem.joint_count):
        joint = problem.joints[j]
        if aim.kind == REST:
            total += (work.q[j] - aim.rest[j]) * (work.q[j] - aim.rest[j])
        elif joint.upper - joint.lower < math.inf:  # the fourth power makes the nearest limit count most
            off_centre = (2.0 * work.q[j] - joint.lower - joint.upper) / (joint.upper - joint.lower + 1e-9)
            total += off_centre * off_centre * off_centre * off_centre
    return total


@step(forceinline=True)
def _downhill(problem: Problem, work: Work, aim: Aim, direction: Table[float]) -> bool:
    """The cost's steepest descent from `work.best` that leaves the tip still, of unit length. False if there is none.

    That is -g + S^T (S S^T)^-1 S g, for the gradient g and the screws S: what is left once the springs have undone the
    tip's part of the move.
    """
    count = problem.joint_count
    copy(work.best, work.q, count)
    for j in range(count):
        work.q[j] += _NUDGE
        direction[j] = _cost(problem, work, aim)
        work.q[j] = work.best[j]
    here = _cost(problem, work, aim)
    linear = angular = 0.0, 0.0, 0.0
    for j in range(count):
        direction[j] = here - direction[j]
        linear = add(linear, scale(work.screws[j].linear, direction[j]))
        angular = add(angular, scale(work.screws[j].angular, direction[j]))
    before = weighted_sum(direction, direction, count)
    force, torque, _ = balance(problem, work, linear, angular, 1e-9)
    for j in range(count):
        direction[j] -= dot(work.screws[j].linear, force) + dot(work.screws[j].angular, torque)
    after = weighted_sum(direction, direction, count)
    for j in range(count):
        direction[j] /= math.sqrt(after)
    return after > 1e-10 * before


@step()
def _improves(problem: Problem, work: Work, aim: Aim, manner: int, least: float) -> float:
    """Relax from `work.q`. Keep an answer that costs under `least` in `work.best`, and return the lesser cost."""
    if relax(problem, work, problem.manners[manner]):
        cost = _cost(problem, work, aim)
        if cost < least:
            copy(work.answer, work.best, problem.joint_count)
            return cost
    return least


@kernel(nogil=True, _nrt=False)
def pursue(memory: Floats, aim_memory: Floats, targets: Floats, any_branch: bool, out: Floats) -> None:
    """Improve the solved rows that SEARCH left in `out`. Every pose on the way is itself a checked answer."""
    problem, aim, work = view(Problem, memory), view(Aim, aim_memory), scratch(Work)
    count, direction = problem.joint_count, scratch(Numbers).values
    for row in range(len(targets)):
        if out[row, count] < 0.0:
            continue
        width = targets.shape[1]
        read_target(problem, skip(view(Numbers, targets).values, row * width), width, work.target)
        for j in range(count):
            work.q[j] = work.best[j] = out[row, j]
        work.sweeps, least = 0, _cost(problem, work, aim)
        for attempt in range(_RIVAL_STARTS if any_branch else 0):
            scatter(problem, work, attempt)
            if attempt == 0 and aim.kind == REST:
                copy(aim.rest, work.q, count)
            least = _improves(problem, work, aim, EXPLORE, least)
        stride, moved = _FIRST_STRIDE, True
        for _ in range(_MOST_STRIDES):
            if stride < _LEAST_STRIDE or (moved and not _downhill(problem, work, aim, direction)):
                break
            for j in range(count):
                work.q[j] = work.best[j] + stride * direction[j]
            cost = _improves(problem, work, aim, FOLLOW, least)
            moved, least = cost < least, cost
            stride = stride if moved else 0.4 * stride
        for j in range(count):
            out[row, j] = work.best[j]
        out[row, count] += work.sweeps
