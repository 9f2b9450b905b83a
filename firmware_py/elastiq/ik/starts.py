"""Reading the joint values that a caller gives a solver to start from."""

import numpy as np
from numpy.typing import ArrayLike

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.elastic.goals import MAX_MAGNITUDE
from elastiq.kinematics.chain import Chain


def start_row(chain: Chain, start: ArrayLike) -> Floats:
    values = _joint_values(chain, start)
    if values.ndim != 1:
        raise InputError(f"Expected one row of joint values, but got an array of shape {values.shape}.")
    return values


def _joint_values(chain: Chain, q: ArrayLike) -> Floats:
    values = chain.joint_values(q)
    if np.count_nonzero(abs(values) > MAX_MAGNITUDE):
        raise InputError(f"A joint value is beyond {MAX_MAGNITUDE:g}. Give radians and metres.")
    return values


def start_rows(chain: Chain, starts: ArrayLike, rows: int | None = None) -> Floats:
    values = _joint_values(chain, starts).reshape(-1, len(chain.joint_names))
    if rows is None or len(values) == rows:
        return values
    if len(values) == 1:
        return values.repeat(rows, axis=0)
    raise InputError(f"There are {rows} targets and {len(values)} starts. Give one start, or one for each target.")
