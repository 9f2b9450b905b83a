"""The curves that a tip can follow. Lines, arcs and a planted foot seen from a moving body are all one family:

    position(u)    = centre + exp(u spin) (start - centre + u shift)
    orientation(u) = exp(u turn) start_orientation,          for u from 0 to 1,

where exp(v) is the rotation by |v| about v.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.frames import (
    quaternion_from_rotation,
    rotation_about,
    rotation_from_quaternion,
    rotation_from_rpy,
    rpy_from_rotation,
    transform,
)
from elastiq.kinematics.quaternion import Quaternion, add, conjugate, cross, dot, multiply, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.native import Table, entry, kernel

ZERO = (0.0, 0.0, 0.0)
UPRIGHT = 1e-4  # a tool that leans less has no heading, and nor has a tip so few metres from the base's axis
METRES_A_RADIAN = math.degrees(0.001)  # for the feed, a degree counts as a millimetre
UP = (0.0, 0.0, 1.0)

CurveFields = tuple[Vector, Vector, Vector, Vector, Vector, Vector]  # a `Curve`, as a kernel takes it


class Pose(NamedTuple):
    xyz: Vector
    rpy: Vector

    @classmethod
    def of_matrix(cls, matrix: Floats) -> "Pose":
        return cls((matrix.item(3), matrix.item(7), matrix.item(11)), rpy_from_rotation(matrix))

    @classmethod
    def of_row(cls, row: Floats) -> "Pose":
        """From [x y z qw qx qy qz]."""
        x, y, z, _, *turn = row.tolist()
        return cls((x, y, z), rpy_from_rotation(rotation_from_quaternion(row[3:])) if any(turn) else ZERO)

    def row(self) -> Floats:
        return np.concatenate([self.xyz, quaternion_from_rotation(rotation_from_rpy(self.rpy))])


class Curve(NamedTuple):
    start: Vector
    rpy: Vector
    shift: Vector
    turn: Vector = ZERO
    centre: Vector = ZERO
    spin: Vector = ZERO

    @property
    def distance_m(self) -> float:
        """What a feed is spent on: the length, or the turn if that counts for more."""
        if self.turn is ZERO and self.spin is ZERO:
            return math.hypot(*self.shift)
        return max(length_m(self), math.hypot(*self.turn) * METRES_A_RADIAN)


@kernel()
def length_m(curve: CurveFields) -> float:
    """Exact for a line or a helix; close for the rest."""
    start, _, shift, _, centre, spin = curve
    around = cross(spin, subtract(start, centre))
    return math.sqrt(dot(shift, shift) + dot(around, around))


def line(start: Pose, end: Pose, goal: str = "pose") -> Curve:
    (x0, y0, z0), (x1, y1, z1) = start.xyz, end.xyz
    turn = ZERO if start.rpy == end.rpy else turn_between(start.rpy, end.rpy, goal == "pose", goal == "pitch")
    return Curve(start.xyz, start.rpy, (x1 - x0, y1 - y0, z1 - z0), turn)


def bend(chord: Curve, centre: Vector, axis: int | Vector, angle_rad: float) -> Curve:
    """The arc between a line's ends. The shift takes up a helix's rise, and any rounding in the centre."""
    direction = np.eye(3)[axis] if isinstance(axis, int) else np.array(axis)
    arm = np.subtract(chord.start, centre)
    shift = rotation_about(direction, -angle_rad) @ (arm + chord.shift) - arm
    return chord._replace(shift=_vector(shift), centre=centre, spin=_vector(angle_rad * direction))


def part(curve: Curve, first: float, last: float) -> Curve:
    """The curve from u = `first` to u = `last`, which may be the smaller."""
    if (first, last) == (0.0, 1.0):
        return curve
    start, shift = Pose.of_row(row_at(curve, first)), np.multiply(curve.shift, last - first)
    if angle := math.hypot(*curve.spin):
        shift = rotation_about(np.divide(curve.spin, angle), first * angle) @ shift
    turn, spin = (_vector(np.multiply(v, last - first)) if any(v) else ZERO for v in (curve.turn, curve.spin))
    return Curve(start.xyz, start.rpy, _vector(shift), turn, curve.centre, spin)


def reverse(curve: Curve) -> Curve:
    return part(curve, 1.0, 0.0)


def planted(feet: Sequence[Pose], body: Curve) -> tuple[list[Curve], list[Pose]]:
    """How feet that stay put move in the frame of a body that follows the line `body`, and where they end."""
    into_body = rotation_from_rpy(body.rpy).T
    shift, spin = -into_body @ body.shift, -into_body @ body.turn
    ends_m, end_rpys, turn = [foot.xyz for foot in feet] + shift, [foot.rpy for foot in feet], ZERO
    if angle := math.hypot(*spin):
        rotation, turn = rotation_about(spin / angle, angle), _vector(spin)
        ends_m = ends_m @ rotation.T
        end_rpys = [rpy_from_rotation(rotation @ rotation_from_rpy(rpy)) for rpy in end_rpys]
    ends = [Pose((x, y, z), rpy) for (x, y, z), rpy in zip(ends_m.tolist(), end_rpys, strict=True)]
    return [Curve(foot.xyz, foot.rpy, _vector(shift), turn, ZERO, turn) for foot in feet], ends


def _vector(values: Floats) -> Vector:
    x, y, z = values.tolist()
    return x, y, z


@kernel()
def _exp(v: Vector) -> Quaternion:
    angle = math.sqrt(dot(v, v))
    if angle == 0.0:
        return 1.0, 0.0, 0.0, 0.0
    x, y, z = scale(v, math.sin(angle / 2.0) / angle)
    return math.cos(angle / 2.0), x, y, z


@kernel()
def from_rpy(rpy: Vector) -> Quaternion:
    roll, pitch, yaw = rpy
    return multiply(_exp((0.0, 0.0, yaw)), multiply(_exp((0.0, pitch, 0.0)), _exp((roll, 0.0, 0.0))))


@kernel()
def norm(v: Vector) -> float:
    return math.sqrt(dot(v, v))


@kernel()
def _angle_between(a: Vector, b: Vector) -> float:
    return math.atan2(norm(cross(a, b)), dot(a, b))


@entry()
def turn_between(start_rpy: Vector, end_rpy: Vector, whole: bool, slope_only: bool) -> Vector:
    """The shortest rotation, as a vector, that changes the whole orientation, the tool's z, or only its slope."""
    start, end = from_rpy(start_rpy), from_rpy(end_rpy)
    if whole:
        w, x, y, z = multiply(end, conjugate(start))
        axis, angle = scale((x, y, z), math.copysign(1.0, w)), 2.0 * math.atan2(norm((x, y, z)), abs(w))
    else:
        before, after = rotate(start, UP), rotate(end, UP)
        if slope_only:
            axis, angle = cross(UP, before), _angle_between(UP, after) - _angle_between(UP, before)
        else:
            axis, angle = cross(before, after), _angle_between(before, after)
        if norm(axis) < 1e-9:  # any axis across the tool will do
            axis = cross(before, (1.0, 0.0, 0.0) if abs(before[0]) < 0.7 else (0.0, 1.0, 0.0))
    return scale(axis, angle / max(norm(axis), 1e-300))


@kernel()
def sample(curve: CurveFields, u: float, out: Table[float]) -> None:
    """Begin `out` with [x y z qw qx qy qz] at u."""
    start, rpy, shift, turn, centre, spin = curve
    arm = add(subtract(start, centre), scale(shift, u))
    out[0], out[1], out[2] = add(centre, rotate(_exp(scale(spin, u)), arm))
    out[3], out[4], out[5], out[6] = multiply(_exp(scale(turn, u)), from_rpy(rpy))


def matrix_of(row: Floats) -> Floats:
    return transform(rotation_from_quaternion(row[3:]), row[:3])


def row_at(curve: Curve, u: float) -> Floats:
    sample(curve, u, row := np.empty(7))
    return row
