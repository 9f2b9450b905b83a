"""Targets as callers give them, made into rows for the kernel; and what is wrong with those that it refuses."""

import math

import numpy as np
from numpy.typing import ArrayLike

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.elastic.goals import MAX_MAGNITUDE
from elastiq.kinematics.chain import as_floats


def target_array(targets: ArrayLike, goal: str, many: bool) -> Floats:
    """One target, or a stack of them, each a 4x4 or (for the position goal) x, y and z."""
    array = as_floats(targets, "targets" if many else "target")
    if many and array.shape == (0,):
        return array.reshape(0, 4, 4)
    shape = array.shape[many:]
    if shape == (4, 4) or (shape == (3,) and goal == "position"):
        return array
    wanted = "a 4x4 matrix" + (" or x, y and z" if goal == "position" else "")
    mend = " For x, y and z alone, use goal='position'." if shape == (3,) else ""
    if many:
        raise InputError(f"Expected a stack of targets, each {wanted}, but got an array of shape {array.shape}.{mend}")
    raise InputError(f"The target must be {wanted}, but it has the shape {array.shape}.{mend}")


def refusal(target: Floats, name: str) -> InputError:
    """Why the kernel would not take a target of the right shape."""
    if not np.isfinite(target).all():
        return InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    if math.hypot(*(target[:3, 3] if target.ndim == 2 else target[:3])) > MAX_MAGNITUDE:
        return InputError(f"{name} is more than {MAX_MAGNITUDE:g} m away. Give it in metres.")
    if target.ndim == 2 and not np.allclose(target[3], (0.0, 0.0, 0.0, 1.0), atol=1e-4):
        return InputError(f"{name} must end with the row 0 0 0 1, but ends with {target[3]}. Is it transposed?")
    return InputError(f"{name} holds no rotation: its upper left 3x3 must be orthonormal, with determinant +1.")
