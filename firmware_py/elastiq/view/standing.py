"""How a legged robot's body lies over a level floor, from its feet alone."""

import itertools

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.frames import rotation_about

UP = np.array([0.0, 0.0, 1.0])
TOUCH_M = 0.001
_STEEPEST = 0.5  # the cosine of a tilt beyond which a plane of feet is no floor


def up_from_feet(feet: Floats, earlier: Floats) -> Floats:
    """The floor's normal in the body's frame. A plane that three feet rest on may be the floor if none is below it.

    The one with the most feet wins. But any three feet lie in a plane, so the `earlier` normal stays while two are
    still down: lifting one foot of four, or a diagonal pair, tips nothing.
    """
    if len(feet) < 3:
        return earlier
    a, b, c = feet[np.array(list(itertools.combinations(range(len(feet)), 3)))].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    normals = normals / np.maximum(np.linalg.norm(normals, axis=1), 1e-12)[:, None] * np.sign(normals[:, 2:])
    normals = normals[normals[:, 2] > _STEEPEST]
    heights = feet @ np.vstack([normals, earlier]).T
    *down, down_before = np.count_nonzero(heights <= heights.min(axis=0) + TOUCH_M, axis=0).tolist()
    most = max(down, default=0)
    if most < 3 or down_before > most or (most == 3 < len(feet) and down_before >= 2):
        return earlier
    best: Floats = max(normals[np.equal(down, most)], key=lambda normal: normal @ earlier)
    return best


def levelled(rotation: Floats, up: Floats) -> Floats:
    """The rotation nearest to this one that takes `up` to the vertical."""
    leaning = rotation @ up
    axis = np.cross(leaning, UP)
    if (sine := float(np.linalg.norm(axis))) < 1e-12:
        return rotation
    return rotation_about(axis / sine, float(np.arctan2(sine, leaning[2]))) @ rotation
