"""Latin hypercube samples of joint space."""

import numpy as np

from elastiq.arrays import Floats
from elastiq.native.once import IMPORTING


def latin_hypercube(lower: Floats, upper: Floats, count: int, seed: int = 0) -> Floats:
    """`count` rows within finite bounds. Each of a column's `count` equal intervals holds exactly one sample."""
    with IMPORTING:  # NumPy would import both on first use, and samples go on to `np.median`, which needs the first
        import numpy.ma
        import numpy.random
    random = numpy.random.default_rng(seed)
    intervals = np.column_stack([random.permutation(count) for _ in lower])
    return lower + (upper - lower) * (intervals + random.random(intervals.shape)) / count
