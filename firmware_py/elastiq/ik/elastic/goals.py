"""Targets, and the tip's error from one: the patent's gap between the chain and its pinned end link."""

import math
from typing import Annotated

from elastiq.ik.elastic.model import AXIS, PITCH, POSE, POSITION, Problem, Target, Work
from elastiq.kinematics.forward import forward_kinematics
from elastiq.kinematics.quaternion import (
    add,
    conjugate,
    cross,
    dot,
    from_rows,
    multiply,
    normalise,
    rotate,
    scale,
    subtract,
)
from elastiq.kinematics.tree import Vector
from elastiq.native import Shapes, Table, kernel

MAX_MAGNITUDE = 1e6  # of a coordinate in metres or a joint value: past it, rounding nears the tolerances
ROTATION_SLACK = 2e-3  # passes a rotation typed with three decimals
VERTICAL = 1.0 - 1e-12  # a target's axis with more z than this has no heading

OneTarget = Annotated[Table[float], Shapes((4, 4), (3,))]  # as `Solver.solve` takes it

_UPRIGHT = 1e-6  # a tool axis that leans less than this has no heading


@kernel(inline=True)
def read_target(problem: Problem, numbers: Table[float], target: Target) -> bool:
    """Take 3 numbers as a position, 7 as a position and quaternion, or 16 as a matrix. False if they are not one."""
    valid = len(numbers) == 3 or len(numbers) == 7
    if len(numbers) == 16:
        x = numbers[0], numbers[1], numbers[2]
        y = numbers[4], numbers[5], numbers[6]
        z = numbers[8], numbers[9], numbers[10]
        target.position = numbers[3], numbers[7], numbers[11]
        # The rows of a rotation are right-handed and orthonormal. NaN anywhere makes `flaw` NaN, which fails.
        skew, bottom = subtract(cross(x, y), z), (numbers[12], numbers[13], numbers[14])
        lengths = dot(x, x) - 1.0, dot(y, y) - 1.0, dot(x, y)
        flaw = dot(skew, skew) + dot(lengths, lengths) + dot(bottom, bottom) + (numbers[15] - 1.0) * (numbers[15] - 1.0)
        valid = flaw <= 4.0 * ROTATION_SLACK * ROTATION_SLACK
        if problem.goal != POSITION:
            target.rotation = from_rows((x, y, z))
    elif not valid or (len(numbers) == 3 and problem.goal != POSITION):
        return False
    else:
        target.position = numbers[0], numbers[1], numbers[2]
        if problem.goal != POSITION:
            target.rotation = qw, qx, qy, qz = normalise((numbers[3], numbers[4], numbers[5], numbers[6]))
            valid = qw * qw + qx * qx + qy * qy + qz * qz > 0.5
    if POSITION < problem.goal < POSE:
        target.axis = rotate(target.rotation, problem.tool_axis)
    return valid and dot(target.position, target.position) <= MAX_MAGNITUDE * MAX_MAGNITUDE


@kernel(inline=True)
def begin(problem: Problem, work: Work, target: Table[float], start: Table[float]) -> bool:
    """Take a target, and a start (which may be empty) as `work.q`. False if either is not valid."""
    work.sweeps = 0
    if len(start) and len(start) != len(problem.joints):
        return False
    valid = read_target(problem, target, work.target)
    for j in range(len(start)):
        work.q[j] = start[j]
        valid &= abs(start[j]) <= MAX_MAGNITUDE
    return valid


@kernel(inline=True)
def is_too_far(problem: Problem, target: Target) -> bool:
    """Whether the target is surely out of reach, whatever the limits."""
    reach, offset = problem.wrist_reach, subtract(target.position, problem.shoulder)
    out = subtract(target.position, reach.centre)
    if problem.goal == POSE:
        out = add(out, rotate(target.rotation, reach.wrist))
    up = dot(out, reach.axis)
    aside = math.sqrt(abs(dot(out, out) - up * up)) - reach.radius_m
    return dot(offset, offset) > problem.reach**2 or aside * aside + up * up > reach.length_m**2


@kernel(inline=True)
def goal_error(problem: Problem, work: Work) -> tuple[Vector, Vector]:
    """The translation (metres) and the rotation that would carry `work.tip` onto the target.

    The second is along the axis of that rotation, and 2 sin(angle / 2) long. What the goal leaves free is no error.
    """
    linear = subtract(work.target.position, work.tip.origin)
    if problem.goal == POSITION:
        return linear, (0.0, 0.0, 0.0)
    if problem.goal != POSE:
        return linear, _tool_axis_error(problem, work)
    w, x, y, z = multiply(work.target.rotation, conjugate(work.tip.rotation))
    return linear, scale((x, y, z), math.copysign(2.0, w))


@kernel(inline=True)
def error_at_q(problem: Problem, work: Work) -> tuple[Vector, Vector]:
    """Forward kinematics of `work.q`, then `goal_error`."""
    forward_kinematics(problem.mounts, work.q, work.bodies, work.tip)
    return goal_error(problem, work)


@kernel()
def miss_at_q(problem: Problem, work: Work) -> tuple[float, float]:
    """The sizes of `error_at_q`, in metres and radians."""
    linear, angular = error_at_q(problem, work)
    return math.sqrt(dot(linear, linear)), 2.0 * math.asin(min(0.5 * math.sqrt(dot(angular, angular)), 1.0))


@kernel()
def _tool_axis_error(problem: Problem, work: Work) -> Vector:
    axis, wanted = rotate(work.tip.rotation, problem.tool_axis), work.target.axis
    work.tip.axis = axis
    if problem.goal == PITCH:  # only the elevation counts, so want it at the tool's present heading
        work.hinge = hinge = _hinge(problem, work)
        level = math.sqrt(wanted[0] * wanted[0] + wanted[1] * wanted[1])
        wanted = level * hinge[1], -level * hinge[0], wanted[2]
    normal, chord = cross(axis, wanted), subtract(axis, wanted)
    if dot(normal, normal) < 1e-20 and dot(chord, chord) > 1.0:  # opposite: any axis across will do
        normal = cross(axis, (0.6, 0.0, 0.8) if abs(axis[1]) > 0.5 else (0.0, 1.0, 0.0))
    return scale(normal, math.sqrt(dot(chord, chord) / (dot(normal, normal) + 1e-300)))


@kernel(inline=True)
def _hinge(problem: Problem, work: Work) -> Vector:
    """z x tool axis, of unit length. An upright tool tilts on the most level joint, the way that the target leans."""
    x, y = -work.tip.axis[1], work.tip.axis[0]
    if x * x + y * y < _UPRIGHT * _UPRIGHT:
        x, y = _UPRIGHT, 0.0
        for k in range(1, problem.mount_count + 1):
            joint_x, joint_y, _ = work.bodies[k].axis
            if joint_x * joint_x + joint_y * joint_y > x * x + y * y and not problem.mounts[k - 1].slides:
                x, y = joint_x, joint_y
        if y * work.target.axis[0] < x * work.target.axis[1]:
            x, y = -x, -y
    return scale((x, y, 0.0), 1.0 / math.sqrt(x * x + y * y))


@kernel(inline=True)
def constrained_part(problem: Problem, work: Work, turn: Vector) -> Vector:
    """The part of a turn of the tip that the goal cares about."""
    if problem.goal == AXIS or (problem.goal == PITCH and abs(work.target.axis[2]) > VERTICAL):  # no heading is free
        return subtract(turn, scale(work.tip.axis, dot(turn, work.tip.axis)))
    if problem.goal == PITCH:
        return scale(work.hinge, dot(turn, work.hinge))
    return turn
