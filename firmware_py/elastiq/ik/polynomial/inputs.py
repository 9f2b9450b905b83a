"""What a polynomial is given in place of the bare target. The straighter the map to the joints, the better the fit.

Each of these kinds of model sees eight inputs: a point (3), a root (1) and the goal's orientation (up to 4).

PUBLISHED  The tip's position and quaternion, as they are.
ANCHORED   The point is the last joint's origin where the goal fixes it, which takes the tool's swing out.
           The root, sqrt(full stretch - the point's distance), grows in step with a bending knee or elbow, where
           the distance itself only falls with the square of the bend.
TURRET     The same, seen from a frame that turns with the point about the first joint. That joint's value is then
           the turn plus a polynomial, and one dimension is gone.
LEG        For a turret that carries two links in a plane: the direction of the first link and the bend, from the
           triangle that they make with the target. The polynomial is left with the joints' zeros, signs and
           couplings, and with whatever keeps the real geometry from being that ideal.
"""

import math

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.elastic.model import AXIS, PITCH, POSE, POSITION
from elastiq.kinematics.angles import half_angle, wrapped
from elastiq.kinematics.quaternion import Quaternion, add, conjugate, dot, multiply, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.native import Out, Rows, Struct, Table, entry, kernel

Inputs = tuple[float, float, float, float, float, float, float, float]
INPUTS = 8

# These numbers, and the goals', are stored in model files: add to them, and never change one.
PUBLISHED, ANCHORED, TURRET, LEG, CELLS = range(5)  # the last uses none of these inputs: see `passes`

# A model's `settings` array.
KIND, GOAL, DEGREE = 0, 1, 2
PER_METRE = 3  # turns a length into the angle that moves the tip about as far
STRETCH = 4  # the point's greatest distance from the first joint
MOVEMENT_COST = 5  # the miss that is worth one radian less of joint movement
FRAME = 6  # 7 values: the first joint's pose, with z along its axis
ANCHOR = 13  # 3 values: the point, in the tip's frame
TOOL_AXIS = 16  # 3 values, in the tip's frame
SIDE_OFFSET = 19  # 5 values: a leg's side offset, its hip's place outward and up, and its two links' lengths
SETTINGS = 24


class Encoding(Struct):
    """A `settings` array, as kernels read it."""

    kind: int
    goal: int
    degree: int
    per_metre: float
    stretch: float
    movement_cost: float
    origin: Vector
    rotation: Quaternion
    anchor: Vector
    tool_axis: Vector
    leg: tuple[float, float, float, float, float]


def encoding_of(settings: Floats) -> Encoding:
    return Encoding(
        kind=int(settings[KIND]),
        goal=int(settings[GOAL]),
        degree=int(settings[DEGREE]),
        per_metre=settings[PER_METRE],
        stretch=settings[STRETCH],
        movement_cost=settings[MOVEMENT_COST],
        origin=settings[FRAME : FRAME + 3],
        rotation=settings[FRAME + 3 : ANCHOR],
        anchor=settings[ANCHOR:TOOL_AXIS],
        tool_axis=settings[TOOL_AXIS:SIDE_OFFSET],
        leg=settings[SIDE_OFFSET:],
    )


@kernel()
def _pitch(direction: Vector) -> float:
    return math.atan2(direction[2], math.hypot(direction[0], direction[1]))


@kernel()
def target_inputs(encoding: Encoding, point: Vector, orientation: Quaternion) -> tuple[float, Inputs]:
    """The first joint's turn and the inputs. Past PUBLISHED, a unit of any input is about a radian of motion."""
    goal, tool_axis = encoding.goal, encoding.tool_axis
    pitch = _pitch(rotate(orientation, tool_axis)) if goal == PITCH else 0.0
    turn = root = 0.0
    if encoding.kind != PUBLISHED:
        if goal == POSE:
            point = add(point, rotate(orientation, encoding.anchor))
        origin, frame = encoding.origin, encoding.rotation
        point = rotate(conjugate(frame), subtract(point, origin))
        orientation = multiply(conjugate(frame), orientation)
        root = math.sqrt(max(encoding.stretch - math.sqrt(dot(point, point)), 0.0) * encoding.per_metre)
        if encoding.kind != ANCHORED:
            turn = math.atan2(point[1], point[0])
            point = math.sqrt(point[0] ** 2 + point[1] ** 2), 0.0, point[2]
            if goal != POSITION:
                orientation = multiply((math.cos(turn / 2), 0.0, 0.0, -math.sin(turn / 2)), orientation)
    x, y, z = scale(point, encoding.per_metre)
    if goal == POSE:
        a, b, c, d = orientation
        return turn, (x, y, z, root, 2.0 * a, 2.0 * b, 2.0 * c, 2.0 * d)
    if goal == AXIS:
        a, b, c = rotate(orientation, tool_axis)
        return turn, (x, y, z, root, a, b, c, 0.0)
    return turn, (x, y, z, root, pitch, 0.0, 0.0, 0.0)


@kernel()
def about_centre(encoding: Encoding, turn: float, inputs: Inputs, centre: Inputs) -> tuple[float, Inputs]:
    """The turn, and the inputs less a piece's centre, on that piece's branch."""
    if encoding.kind == LEG:
        return _leg_inputs(encoding, turn, inputs, centre)
    x, y, z, root, a, b, c, d = inputs
    if encoding.goal == POSE and a * centre[4] + b * centre[5] + c * centre[6] + d * centre[7] < 0.0:
        a, b, c, d = -a, -b, -c, -d  # q and -q are one rotation: take the one on the centre's side
    x, y, z, root = x - centre[0], y - centre[1], z - centre[2], root - centre[3]
    return turn, (x, y, z, root, a - centre[4], b - centre[5], c - centre[6], d - centre[7])


@kernel()
def _leg_inputs(encoding: Encoding, turn: float, inputs: Inputs, centre: Inputs) -> tuple[float, Inputs]:
    """A leg's centre is (direction, bend, side, knee): the signs of the foot's reach outward and of the bend."""
    radius, height = inputs[0] / encoding.per_metre, inputs[2] / encoding.per_metre
    offset, hip_out, hip_up, upper, lower = encoding.leg
    outward = centre[2] * math.sqrt(max(radius**2 - offset**2, 0.0))
    out, up = outward - hip_out, height - hip_up
    cosine = min(max((out**2 + up**2 - upper**2 - lower**2) / (2.0 * upper * lower), -1.0), 1.0)
    sine = centre[3] * math.sqrt(1.0 - cosine**2)
    direction = math.atan2(up, out) - math.atan2(lower * sine, upper + lower * cosine)
    angles = wrapped(direction - centre[0]), wrapped(math.atan2(sine, cosine) - centre[1])
    return turn - math.atan2(offset, outward), (angles[0], angles[1], 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@kernel(inline=True)
def leg_branch(encoding: Encoding, direction: float, bend: float) -> tuple[float, float]:
    """The side and the knee of a leg whose links have these angles."""
    _, hip_out, _, upper, lower = encoding.leg
    outward = hip_out + upper * (1.0 - 2.0 * half_angle(direction)[1] ** 2)
    outward += lower * (1.0 - 2.0 * half_angle(direction + bend)[1] ** 2)
    return math.copysign(1.0, outward), math.copysign(1.0, wrapped(bend))


@kernel()
def inputs_in(v: Table[float]) -> Inputs:
    return v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]


@entry(nogil_rows=1)
def _centre_rows(
    encoding: Encoding, poses: Rows[float], centres: Rows[float], turns: Out[Table[float]], out: Out[Rows[float]]
) -> None:
    for row in range(len(poses)):
        p, v = poses[row], out[row]
        turn, inputs = target_inputs(encoding, (p[0], p[1], p[2]), (p[3], p[4], p[5], p[6]))
        turns[row], inputs = about_centre(encoding, turn, inputs, inputs_in(centres[row * len(centres) // len(poses)]))
        v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7] = inputs


def centred_inputs(settings: Floats, poses: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """Turns and inputs for training, by the steps that prediction uses. Each centre serves an equal run of poses."""
    turns, inputs = np.empty(len(poses)), np.empty((len(poses), INPUTS))
    _centre_rows(encoding_of(settings), poses, np.ascontiguousarray(centres), turns, inputs)
    return turns, inputs
