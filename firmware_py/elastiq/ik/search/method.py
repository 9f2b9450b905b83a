"""What a `Solver` asks of its method, and the usual one: the equilibrium sweep from the search's starts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.ik.elastic.model import FEATURES, Iteration, Problem
from elastiq.ik.search import entries
from elastiq.ik.search.tracking import Tracker
from elastiq.native.once import IMPORTING, once

Shortcut = Callable[..., Floats | None]

_NO_SWEEPS = Iteration(max_sweeps=0)


class Solutions(NamedTuple):
    q: Floats  # a row for each target; NaN where it is not solved
    solved: NDArray[np.bool_]
    sweeps: NDArray[np.int64]


def unfilled_solutions(count: int, joints: int) -> Solutions:
    return Solutions(np.empty((count, joints)), np.empty(count, np.bool_), np.empty(count, np.int64))


def no_shortcut(*_: object) -> None:
    return None


class Method:
    """Targets are rows of 3, 7 or 16 numbers.

    `solve_cold(target)` and `solve_warm(target, start)` take a caller's arrays as they come. They give the answer that
    `search` would, or else None or a `TypeError`, which leave the work and the reason to `search`.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.solve_cold: Shortcut = entries.solve_cold.bind(problem)
        self.solve_warm: Shortcut = entries.solve_warm.bind(problem)

    @once
    def tracker(self) -> Tracker:
        return Tracker(step=entries.track_step, state=self.problem, joints=len(self.problem.joints))

    def search(self, targets: Floats, starts: Floats, found: Solutions) -> int:
        """Fill `found`, with the nearest miss where there is no answer. Returns how many leading targets were valid.

        `starts` has a row for each target, and no columns if there are none.
        """
        return entries.search_rows(self.problem, targets, starts, *found)

    def nearest(self, target: Floats, start: Floats) -> Floats:
        """Where tracking a valid target from `start` comes to rest."""
        return settle(self.problem, target, start)[0]

    def closest(self, target: Floats, start: Floats) -> tuple[Floats, bool]:
        """The closest pose to a valid target on the branch of `start`, and whether it is an answer."""
        with IMPORTING:
            from elastiq.ik.search.steps import come_closest

        q = start.copy()
        return q, come_closest(self.problem, target, q)


def relax_each(problem: Problem, iteration: Iteration, targets: Floats, starts: Floats) -> Solutions:
    """One relaxation for each valid target, from its own start."""
    found = unfilled_solutions(*starts.shape)
    entries.relax_rows(problem, iteration, targets, starts, *found)
    return found


def settle(problem: Problem, target: Floats, start: Floats) -> tuple[Floats, bool]:
    """The joints at which a patient relaxation comes to rest, and whether they are an answer."""
    found = relax_each(problem, problem.settling, target[None], start[None])
    return found.q[0], bool(found.solved[0])


def count_valid(problem: Problem, targets: Floats) -> int:
    """How many leading targets are valid."""
    return entries.describe_rows(problem, targets, np.empty((len(targets), FEATURES)))


def count_answers(problem: Problem, targets: Floats, q: Floats) -> int:
    """How many rows of `q` are answers to their targets as they stand."""
    return int(np.count_nonzero(relax_each(problem, _NO_SWEEPS, targets, q).solved))


def misses(problem: Problem, targets: Floats, q: Floats) -> Floats:
    """Rows of metres and radians, by which the tip at each row of `q` misses its target in what the goal constrains."""
    out = np.full((len(targets), 2), np.nan)
    entries.miss_rows(problem, targets, q, out)
    return out
