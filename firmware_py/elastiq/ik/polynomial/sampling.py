"""Samples of joint space."""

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


def additive_recurrence(lower: Floats, upper: Floats, count: int) -> Floats:
    """Evenly spread rows, with no random numbers: importing NumPy's would add a tenth to the service's start.

    Row n is frac(n / g^k) in column k, where g^(d + 1) = g + 1 in d dimensions, as the golden ratio's is in one.
    """
    root = 2.0
    for _ in range(40):
        root = (1.0 + root) ** (1.0 / (len(lower) + 1))
    steps = root ** -np.arange(1.0, len(lower) + 1)
    return lower + (upper - lower) * ((0.5 + np.outer(np.arange(1, count + 1), steps)) % 1.0)
