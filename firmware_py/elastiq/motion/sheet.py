"""A work frame that is turned or tilted, as a sheet of paper lies."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elastiq.kinematics.frames import rotation_from_rpy, rpy_from_rotation
from elastiq.kinematics.tree import Vector
from elastiq.motion.moves import Refusal, Refused

LEAST_SPREAD_M = 0.005  # any closer, and a servo's step would decide the directions
STEEP_RAD = math.radians(60)


class Sheet(NamedTuple):
    """`flatten` turns space about the origin until the sheet's axes are the base's. There it is a plain offset."""

    origin: Vector
    axes: tuple[Vector, Vector, Vector]  # its x, y and z, in the base frame

    def flatten(self, point: Sequence[float]) -> Vector:
        (ox, oy, oz), ((xx, xy, xz), (yx, yy, yz), (zx, zy, zz)) = self
        x, y, z = point[0] - ox, point[1] - oy, point[2] - oz
        return ox + xx * x + xy * y + xz * z, oy + yx * x + yy * y + yz * z, oz + zx * x + zy * y + zz * z

    def place(self, flat: Sequence[float]) -> Vector:
        """The inverse of `flatten`."""
        (ox, oy, oz), ((xx, xy, xz), (yx, yy, yz), (zx, zy, zz)) = self
        x, y, z = flat[0] - ox, flat[1] - oy, flat[2] - oz
        return ox + xx * x + yx * y + zx * z, oy + xy * x + yy * y + zy * z, oz + xz * x + yz * y + zz * z


@functools.lru_cache(64)
def sheet_of(offset: tuple[float, ...]) -> Sheet | None:
    """From a stored work offset. None for one with no rotation."""
    if len(offset) == 6:
        return None
    x, y, z = map(tuple, rotation_from_rpy((offset[6], offset[7], offset[8])).T.tolist())
    return Sheet((offset[0], offset[1], offset[2]), (x, y, z))


def is_on_minus_y(origin: Sequence[float], on_x: Sequence[float], in_plane: Sequence[float]) -> bool:
    """Whether the frame through these points has its +Y away from the third. Not if they are too close for a frame."""
    along, across = np.subtract(on_x[:3], origin[:3]), np.subtract(in_plane[:3], origin[:3])
    z, length_m = np.cross(along, across), math.hypot(*along)
    is_spread = length_m >= LEAST_SPREAD_M and math.hypot(*z) >= LEAST_SPREAD_M * length_m
    return is_spread and bool(z[2] < -math.hypot(*z) * math.cos(STEEP_RAD))


def rotation_through(origin: Vector, on_x: Vector, in_plane: Vector) -> Vector:
    """Roll, pitch and yaw. Z points up whichever side `in_plane` is on; on a steep sheet that side is +Y."""
    along, across = np.subtract(on_x, origin), np.subtract(in_plane, origin)
    least = f"{1000 * LEAST_SPREAD_M:g} mm"
    if (length_m := math.hypot(*along)) < LEAST_SPREAD_M:
        raise Refused(Refusal.TARGET, f"the second point is within {least} of the origin; choose one far along X")
    x = along / length_m
    z = np.cross(x, across)
    if (width_m := math.hypot(*z)) < LEAST_SPREAD_M:
        reason = f"the third point is within {least} of the line through the others; choose one far along Y"
        raise Refused(Refusal.TARGET, reason)
    z /= -width_m if is_on_minus_y(origin, on_x, in_plane) else width_m
    return rpy_from_rotation(np.column_stack([x, np.cross(z, x), z]))
