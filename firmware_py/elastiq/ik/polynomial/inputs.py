"""What a polynomial is given in place of the bare target. The straighter the map to the joints, the better the fit.

Every kind of model sees eight inputs: a point (3), a root (1) and the goal's orientation (up to 4).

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
from elastiq.jit import kernel, step
from elastiq.kinematics.quaternion import Quaternion, add, conjugate, dot, multiply, rotate, scale, subtract
from elastiq.kinematics.tree import Vector

Pose = tuple[Vector, Quaternion]
Inputs = tuple[float, float, float, float, float, float, float, float]
INPUTS = 8

# These numbers, and the goals', are stored in model files: add to them, and never change one.
PUBLISHED, ANCHORED, TURRET, LEG = range(4)

# A model's `settings` array.
KIND, GOAL, DEGREE = 0, 1, 2
PER_METRE = 3  # turns a length into the angle that moves the tip about as far
STRETCH = 4  # the point's greatest distance from the first joint
MOVEMENT_COST = 5  # the miss that is worth one radian less of joint movement
FRAME = 6  # 7 values: the first joint's pose, with z along its axis
ANCHOR = 13  # 3 values: the point, in the tip's frame
TOOL_AXIS = 16  # 3 values, in the tip's frame
SIDE_OFFSET, HIP_OUT, HIP_UP, UPPER_LINK, LOWER_LINK = 19, 20, 21, 22, 23  # a leg's lengths
SETTINGS = 24


@step()
def vector_at(values: Floats, start: int) -> Vector:
    return values[start], values[start + 1], values[start + 2]


@step()
def pose_at(values: Floats, start: int) -> Pose:
    return vector_at(values, start), (values[start + 3], values[start + 4], values[start + 5], values[start + 6])


@step()
def wrapped(angle: float) -> float:
    return angle - math.tau * float(np.floor(angle / math.tau + 0.5))


@step()
def _pitch(direction: Vector) -> float:
    return math.atan2(direction[2], math.hypot(direction[0], direction[1]))


@step()
def target_inputs(settings: Floats, target: Pose) -> tuple[float, Inputs]:
    """The first joint's turn and the inputs. Past PUBLISHED, a unit of any input is about a radian of motion."""
    point, orientation = target
    goal, tool_axis = settings[GOAL], vector_at(settings, TOOL_AXIS)
    pitch = _pitch(rotate(orientation, tool_axis)) if goal == PITCH else 0.0
    turn = root = 0.0
    if settings[KIND] != PUBLISHED:
        if goal == POSE:
            point = add(point, rotate(orientation, vector_at(settings, ANCHOR)))
        origin, frame = pose_at(settings, FRAME)
        point = rotate(conjugate(frame), subtract(point, origin))
        orientation = multiply(conjugate(frame), orientation)
        root = math.sqrt(max(settings[STRETCH] - math.sqrt(dot(point, point)), 0.0) * settings[PER_METRE])
        if settings[KIND] != ANCHORED:
            turn = math.atan2(point[1], point[0])
            point = math.sqrt(point[0] ** 2 + point[1] ** 2), 0.0, point[2]
            orientation = multiply((math.cos(turn / 2), 0.0, 0.0, -math.sin(turn / 2)), orientation)
    x, y, z = scale(point, settings[PER_METRE])
    if goal == POSE:
        a, b, c, d = orientation
        return turn, (x, y, z, root, 2.0 * a, 2.0 * b, 2.0 * c, 2.0 * d)
    if goal == AXIS:
        a, b, c = rotate(orientation, tool_axis)
        return turn, (x, y, z, root, a, b, c, 0.0)
    return turn, (x, y, z, root, pitch, 0.0, 0.0, 0.0)


@step()
def about_centre(settings: Floats, turn: float, inputs: Inputs, centre: Inputs) -> tuple[float, Inputs]:
    """The turn, and the inputs less a piece's centre, on that piece's branch."""
    if settings[KIND] == LEG:
        return _leg_inputs(settings, turn, inputs, centre)
    x, y, z, root, a, b, c, d = inputs
    if settings[GOAL] == POSE and a * centre[4] + b * centre[5] + c * centre[6] + d * centre[7] < 0.0:
        a, b, c, d = -a, -b, -c, -d  # q and -q are one rotation: take the one on the centre's side
    x, y, z, root = x - centre[0], y - centre[1], z - centre[2], root - centre[3]
    return turn, (x, y, z, root, a - centre[4], b - centre[5], c - centre[6], d - centre[7])


@step()
def _leg_inputs(settings: Floats, turn: float, inputs: Inputs, centre: Inputs) -> tuple[float, Inputs]:
    """A leg's centre is (direction, bend, side, knee): the signs of the foot's reach outward and of the bend."""
    radius, height = inputs[0] / settings[PER_METRE], inputs[2] / settings[PER_METRE]
    offset, upper, lower = settings[SIDE_OFFSET], settings[UPPER_LINK], settings[LOWER_LINK]
    outward = centre[2] * math.sqrt(max(radius**2 - offset**2, 0.0))
    out, up = outward - settings[HIP_OUT], height - settings[HIP_UP]
    cosine = min(max((out**2 + up**2 - upper**2 - lower**2) / (2.0 * upper * lower), -1.0), 1.0)
    sine = centre[3] * math.sqrt(1.0 - cosine**2)
    direction = math.atan2(up, out) - math.atan2(lower * sine, upper + lower * cosine)
    angles = wrapped(direction - centre[0]), wrapped(math.atan2(sine, cosine) - centre[1])
    return turn - math.atan2(offset, outward), (angles[0], angles[1], 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@step()
def miss(settings: Floats, reached: Pose, target: Pose) -> tuple[float, float]:
    """The distance between two poses, and the angle between them that the goal cares about."""
    gap = subtract(reached[0], target[0])
    chord = angle = 0.0
    if settings[GOAL] == POSE:
        _, x, y, z = multiply(conjugate(reached[1]), target[1])
        chord = 2.0 * math.sqrt(x * x + y * y + z * z)
    elif settings[GOAL] != POSITION:
        have, want = (
            rotate(reached[1], vector_at(settings, TOOL_AXIS)),
            rotate(target[1], vector_at(settings, TOOL_AXIS)),
        )
        if settings[GOAL] == PITCH:
            angle = abs(_pitch(have) - _pitch(want))
        else:
            chord = math.sqrt(dot(subtract(have, want), subtract(have, want)))
    return math.sqrt(dot(gap, gap)), angle + 2.0 * math.asin(min(chord / 2.0, 1.0))


@step()
def inputs_at(table: Floats, row: int) -> Inputs:
    v = table[row]
    return v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]


def centred_inputs(settings: Floats, poses: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """Turns and inputs for training, by the steps that prediction uses. Each centre serves an equal run of poses."""
    turns, inputs = np.empty(len(poses)), np.empty((len(poses), INPUTS))
    _centre_rows(settings, poses, np.ascontiguousarray(centres), turns, inputs)
    return turns, inputs


@kernel(nogil=True)
def _centre_rows(settings: Floats, poses: Floats, centres: Floats, turns: Floats, out: Floats) -> None:
    for row in range(len(poses)):
        turn, inputs = target_inputs(settings, pose_at(poses[row], 0))
        turns[row], inputs = about_centre(settings, turn, inputs, inputs_at(centres, row * len(centres) // len(poses)))
        for index in range(INPUTS):
            out[row, index] = inputs[index]


def misses(settings: Floats, reached: Floats, targets: Floats) -> Floats:
    """Rows of distance and angle."""
    out = np.empty((len(targets), 2))
    _fill_misses(settings, reached, targets, out)
    return out


@kernel(nogil=True)
def _fill_misses(settings: Floats, reached: Floats, targets: Floats, out: Floats) -> None:
    for row in range(len(targets)):
        out[row, 0], out[row, 1] = miss(settings, pose_at(reached[row], 0), pose_at(targets[row], 0))
