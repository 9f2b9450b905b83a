"""Least squares by the normal equations, summed a batch at a time so that memory does not grow with the samples."""

from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.polynomial.monomials import design_matrix, term_count

_BATCH_VALUES = 2**20

# The monomials are dependent: a quaternion has unit length, for one. This much ridge, relative to each term's own
# size, settles those directions and moves the predictions by microradians.
RIDGE = 1e-13


class Moments(NamedTuple):
    """A^T A and A^T y, for monomials A and outputs y. Leading dimensions hold separate problems."""

    gram: Floats
    cross: Floats

    @classmethod
    def of(cls, variables: Floats, outputs: Floats, degree: int) -> "Moments":
        size = term_count(variables.shape[1], degree)
        gram, cross = np.zeros((size, size)), np.zeros((size, outputs.shape[1]))
        batch = _BATCH_VALUES // size
        for start in range(0, len(variables), batch):
            terms = design_matrix(variables[start : start + batch], degree)
            gram += terms.T @ terms
            cross += terms.T @ outputs[start : start + batch]
        return cls(gram, cross)

    def without(self, variables: Floats, outputs: Floats, degree: int) -> "Moments":
        """The moments with these samples taken out again, which is cheaper than summing all the others."""
        gram, cross = Moments.of(variables, outputs, degree)
        return Moments(np.subtract(self.gram, gram, out=gram), self.cross - cross)

    def solve(self, ridge: float = RIDGE) -> Floats:
        """The weights, as (outputs, terms). The ridge is added to `gram` in place."""
        diagonal = np.einsum("...ii->...i", self.gram)
        diagonal += ridge * diagonal + 1e-300
        return np.asarray(np.linalg.solve(self.gram, self.cross), np.float64).swapaxes(-1, -2)


def standard_scaling(inputs: Floats) -> Floats:
    """The projection that gives each input that varies a deviation of one, and drops the others."""
    deviation = inputs.std(axis=0)
    varies = deviation > 1e-9
    varies[0] |= not varies.any()
    projection: Floats = np.diag(1.0 / np.maximum(deviation, 1e-9))[varies]
    return projection
