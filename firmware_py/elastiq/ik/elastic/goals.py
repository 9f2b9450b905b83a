"""Targets, and the gap between the chain's tip and the end link that is pinned on the target."""

import math

from elastiq.ik.elastic.model import AXIS, PITCH, POSE, POSITION, Problem, Target, Work
from elastiq.ik.structs import Table
from elastiq.jit import step
from elastiq.kinematics.quaternion import conjugate, cross, dot, from_rows, multiply, normalise, rotate, scale, subtract
from elastiq.kinematics.tree import Vector

MAX_MAGNITUDE = 1e6  # of a coordinate in metres or a joint value: past it, rounding nears the tolerances
ROTATION_SLACK = 2e-3  # passes a rotation typed with three decimals

_UPRIGHT = 1e-6  # a tool axis that leans less than this has no heading


@step(forceinline=True)
def read_target(problem: Problem, numbers: Table[float], width: int, target: Target) -> bool:
    """Take 3 numbers as a position, 7 as a position and quaternion, or 16 as a matrix. False if they are not one."""
    sound = True
    if width == 16:
        x = numbers[0], numbers[1], numbers[2]
        y = numbers[4], numbers[5], numbers[6]
        z = numbers[8], numbers[9], numbers[10]
        target.position = numbers[3], numbers[7], numbers[11]
        # The rows of a rotation are right-handed and orthonormal. NaN anywhere makes `flaw` NaN, which fails.
        skew, bottom = subtract(cross(x, y), z), (numbers[12], numbers[13], numbers[14])
        lengths = dot(x, x) - 1.0, dot(y, y) - 1.0, dot(x, y)
        flaw = dot(skew, skew) + dot(lengths, lengths) + dot(bottom, bottom) + (numbers[15] - 1.0) * (numbers[15] - 1.0)
        sound = flaw <= 4.0 * ROTATION_SLACK * ROTATION_SLACK
        if problem.goal != POSITION:
            target.turn = from_rows((x, y, z))
    else:
        target.position = numbers[0], numbers[1], numbers[2]
        if problem.goal != POSITION:
            if width != 7:
                return False
            target.turn = normalise((numbers[3], numbers[4], numbers[5], numbers[6]))
    if POSITION < problem.goal < POSE:
        target.axis = rotate(target.turn, problem.tool_axis)
    return sound and dot(target.position, target.position) <= MAX_MAGNITUDE * MAX_MAGNITUDE


@step(forceinline=True)
def goal_gap(problem: Problem, work: Work) -> tuple[Vector, Vector]:
    """The stretch (metres) and the bend and twist that would carry `work.tip` onto the target.

    The second is along the axis of that turn, and 2 sin(angle / 2) long. What the goal leaves free is no gap.
    """
    stretch = subtract(work.target.position, work.tip.origin)
    if problem.goal == POSITION:
        return stretch, (0.0, 0.0, 0.0)
    if problem.goal != POSE:
        return stretch, _bend_of_tool_axis(problem, work)
    w, x, y, z = multiply(work.target.turn, conjugate(work.tip.turn))
    return stretch, scale((x, y, z), math.copysign(2.0, w))


@step()
def _bend_of_tool_axis(problem: Problem, work: Work) -> Vector:
    axis, wanted = rotate(work.tip.turn, problem.tool_axis), work.target.axis
    work.tip.axis = axis
    if problem.goal == PITCH:  # only the elevation counts, so want it at the tool's present heading
        work.hinge = hinge = _hinge(problem, work)
        level = math.sqrt(wanted[0] * wanted[0] + wanted[1] * wanted[1])
        wanted = level * hinge[1], -level * hinge[0], wanted[2]
    normal, chord = cross(axis, wanted), subtract(axis, wanted)
    if dot(normal, normal) < 1e-20 and dot(chord, chord) > 1.0:  # opposite: any axis across will do
        normal = cross(axis, (0.6, 0.0, 0.8) if abs(axis[1]) > 0.5 else (0.0, 1.0, 0.0))
    return scale(normal, math.sqrt(dot(chord, chord) / (dot(normal, normal) + 1e-300)))


@step(forceinline=True)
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


@step(forceinline=True)
def felt_turn(problem: Problem, work: Work, turn: Vector) -> Vector:
    """The part of a turn of the tip that the goal cares about."""
    if problem.goal == AXIS or (problem.goal == PITCH and abs(work.target.axis[2]) > 1.0 - 1e-12):  # no heading is free
        return subtract(turn, scale(work.tip.axis, dot(turn, work.tip.axis)))
    if problem.goal == PITCH:
        return scale(work.hinge, dot(turn, work.hinge))
    return turn
