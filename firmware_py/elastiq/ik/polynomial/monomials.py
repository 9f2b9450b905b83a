"""Polynomial expansion and evaluation, at one multiplication a monomial.

Monomials are ordered by degree, then lexicographically: 1, a, b, aa, ab, bb, aaa ... In that order the monomials of a
degree that begin with variable v are v times an unbroken run of the degree below, so each run is one vector loop.
"""

import math

import numpy as np

from elastiq.arrays import Floats
from elastiq.native import Out, Rows, Table, entry, kernel


def term_count(variables: int, degree: int) -> int:
    return math.comb(variables + degree, degree)


@kernel(inline=True)
def _holding_first(monomials: int, degree: int, variables: int) -> int:
    """How many of all the monomials of one degree hold the first variable."""
    return int(monomials * degree / (degree + variables - 1) + 0.5)


@kernel(inline=True)
def expand(terms: Table[float], variables: int, degree: int) -> None:
    """Fill `terms` with every monomial, given the variables themselves in `terms[1 : variables + 1]`."""
    terms[0] = 1.0
    first, end = 1, variables + 1  # the block of the degree below
    for below in range(1, degree):
        source, target = first, end
        for variable in range(variables):
            value, run = terms[variable + 1], end - source
            for offset in range(run):
                terms[target + offset] = value * terms[source + offset]
            target += run
            source += _holding_first(run, below, variables - variable)
        first, end = end, target


@kernel(inline=True)
def expand_columns(terms: Rows[float], variables: int, degree: int) -> None:
    """`expand`, for each column."""
    for lane in range(terms.shape[1]):
        terms[0][lane] = 1.0
    first, end = 1, variables + 1
    for below in range(1, degree):
        source, target = first, end
        for variable in range(variables):
            for factor in range(source, end):
                for lane in range(terms.shape[1]):
                    terms[target][lane] = terms[variable + 1][lane] * terms[factor][lane]
                target += 1
            source += _holding_first(end - source, below, variables - variable)
        first, end = end, target


def design_matrix(variables: Floats, degree: int) -> Floats:
    """The monomials of each row: (rows, variables) gives (rows, terms)."""
    rows, count = variables.shape
    terms = np.empty((rows, term_count(count, degree)))
    terms[:, 1 : count + 1] = variables
    _expand_rows(terms, count, degree)
    return terms


@entry(nogil_rows=1)
def _expand_rows(terms: Out[Rows[float]], variables: int, degree: int) -> None:
    for row in range(len(terms)):
        expand(terms[row], variables, degree)
