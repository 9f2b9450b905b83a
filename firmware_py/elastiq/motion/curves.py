"""The curves that a tip can follow. Lines, arcs and a planted foot seen from a moving body are all one family:

    position(u)    = centre + exp(u spin) (start - centre + u shift)
    orientation(u) = exp(u turn) start_orientation,          for u from 0 to 1,

where exp(v) is the rotation by |v| about v.
"""

import math
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.jit import kernel, step
from elastiq.kinematics.frames import quaternion_from_rotation, rotation_about, rotation_from_rpy, rpy_from_rotation
from elastiq.kinematics.quaternion import Quaternion, add, dot, multiply, rotate, scale, subtract
from elastiq.kinematics.tree import Vector

ZERO = (0.0, 0.0, 0.0)
UP = np.array([0.0, 0.0, 1.0])


class Pose(NamedTuple):
    xyz: Vector
    rpy: Vector

    @classmethod
    def of_matrix(cls, matrix: Floats) -> "Pose":
        return cls(_vector(matrix[:3, 3]), rpy_from_rotation(matrix))

    @classmethod
    def of_row(cls, row: Floats) -> "Pose":
        """From [x y z qw qx qy qz]."""
        sine = math.hypot(*row[4:])
        rotation = rotation_about(row[4:] / sine, 2.0 * math.atan2(sine, row[3])) if sine else np.eye(3)
        return cls(_vector(row[:3]), rpy_from_rotation(rotation))


class Curve(NamedTuple):
    start: Vector
    rpy: Vector
    shift: Vector
    turn: Vector = ZERO
    centre: Vector = ZERO
    spin: Vector = ZERO

    @property
    def length_m(self) -> float:
        """Exact for a line or a helix; close for the rest."""
        straight_m = math.hypot(*self.shift)
        if self.spin is ZERO:
            return straight_m
        return math.hypot(straight_m, *np.cross(self.spin, np.subtract(self.start, self.centre)))


def line(start: Pose, end: Pose, goal: str = "pose") -> Curve:
    (x0, y0, z0), (x1, y1, z1) = start.xyz, end.xyz
    turn = ZERO if start.rpy == end.rpy else _turn(start.rpy, end.rpy, goal)
    return Curve(start.xyz, start.rpy, (x1 - x0, y1 - y0, z1 - z0), turn)


def bend(chord: Curve, centre: Vector, axis: int, angle_rad: float) -> Curve:
    """The arc between a line's ends. The shift takes up a helix's rise, and any rounding in the centre."""
    direction = np.eye(3)[axis]
    arm = np.subtract(chord.start, centre)
    shift = rotation_about(direction, -angle_rad) @ (arm + chord.shift) - arm
    return chord._replace(shift=_vector(shift), centre=centre, spin=_vector(angle_rad * direction))


def planted(foot: Pose, body: Curve) -> tuple[Curve, Pose]:
    """How a foot that stays put moves in the frame of a body that follows the line `body`, and where it ends."""
    into_body = rotation_from_rpy(body.rpy).T
    shift, spin = -into_body @ body.shift, -into_body @ body.turn
    angle = math.hypot(*spin)
    rotation = rotation_about(spin / angle, angle) if angle else np.eye(3)
    end = Pose(_vector(rotation @ (foot.xyz + shift)), rpy_from_rotation(rotation @ rotation_from_rpy(foot.rpy)))
    return Curve(foot.xyz, foot.rpy, _vector(shift), _vector(spin), ZERO, _vector(spin)), end


def _turn(start_rpy: Vector, end_rpy: Vector, goal: str) -> Vector:
    """The shortest rotation that changes what `goal` constrains, as a rotation vector."""
    start, end = rotation_from_rpy(start_rpy), rotation_from_rpy(end_rpy)
    if goal == "pose":
        w, *vector = quaternion_from_rotation(end @ start.T)
        axis, angle = math.copysign(1.0, w) * np.array(vector), 2.0 * math.atan2(math.hypot(*vector), abs(w))
    else:
        before, after = start[:, 2], end[:, 2]  # the tool points along the tip's z
        if goal == "pitch":
            axis, angle = np.cross(UP, before), _angle_between(UP, after) - _angle_between(UP, before)
        else:
            axis, angle = np.cross(before, after), _angle_between(before, after)
        if math.hypot(*axis) < 1e-9:  # any axis across the tool will do
            axis = np.cross(before, np.eye(3)[np.argmin(np.abs(before))])
    length = math.hypot(*axis)
    return _vector(axis * (angle / length)) if length else ZERO


def _angle_between(a: Floats, b: Floats) -> float:
    return math.atan2(math.hypot(*np.cross(a, b)), a @ b)


def _vector(values: Floats) -> Vector:
    x, y, z = values.tolist()
    return x, y, z


def pack(curves: list[Curve]) -> Floats:
    """Curves as rows of numbers, for `sample`."""
    return np.array([(*a, *b, *c, *d, *e, *f) for a, b, c, d, e, f in curves], dtype=float)


@step()
def _exp(v: Vector) -> Quaternion:
    angle = math.sqrt(dot(v, v))
    if angle == 0.0:
        return 1.0, 0.0, 0.0, 0.0
    x, y, z = scale(v, math.sin(angle / 2.0) / angle)
    return math.cos(angle / 2.0), x, y, z


@kernel()
def sample(curves: Floats, first: float, spacing: float, out: Floats) -> None:
    """out[c, i] = [x y z qw qx qy qz] of curve c at u = first + i spacing."""
    for index in range(len(curves)):
        c = curves[index]
        start, shift, turn = (c[0], c[1], c[2]), (c[6], c[7], c[8]), (c[9], c[10], c[11])
        centre, spin = (c[12], c[13], c[14]), (c[15], c[16], c[17])
        facing = multiply(_exp((0.0, 0.0, c[5])), multiply(_exp((0.0, c[4], 0.0)), _exp((c[3], 0.0, 0.0))))
        for row in range(out.shape[1]):
            u, pose = first + row * spacing, out[index, row]
            arm = add(subtract(start, centre), scale(shift, u))
            pose[0], pose[1], pose[2] = add(centre, rotate(_exp(scale(spin, u)), arm))
            pose[3], pose[4], pose[5], pose[6] = multiply(_exp(scale(turn, u)), facing)
