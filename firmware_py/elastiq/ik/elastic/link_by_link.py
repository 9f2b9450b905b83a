"""Solving with the patent's own relaxations. Only a solver that asks for one imports this, and so compiles them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.elastic.link_sweep import CORRECTION, FORCE, GIVEN_START, GRADIENT, PIECEWISE, relax_links
from elastiq.ik.problem import kernel
from elastiq.ik.search import CHECK, MANNERS, SEARCH, SETTLE
from elastiq.ik.structs import Packed

RELAXATIONS = {"gradient": GRADIENT, "force": FORCE, "correction": CORRECTION, "piecewise": PIECEWISE}
MAX_SWEEPS = 20_000  # from one start
NO_RECORDS = np.empty((0, 0, 0))

_STARTS, _HASTY_STARTS, _HOPELESS_STARTS = 100, 12, 4
_HASTE, _PATIENCE = 100, 1000  # sweeps in which a start must gain


class Attempt(NamedTuple):
    number: int  # GIVEN_START, or a place in the solver's order of starts
    q: Floats
    solved: bool
    sweeps: int
    distortion: float


class LinkByLink:
    """Stands in for the solver's kernel, `search.run`. Searches are its own, and it passes other tasks on."""

    def __init__(self, problem: Packed, relaxation: str) -> None:
        self._problem, self._relaxation = problem, RELAXATIONS[relaxation]
        self._only_checks = problem.but(manners=[MANNERS[CHECK]] * len(MANNERS), max_starts=1)
        self._count = problem.fields["joint_count"]
        self.relax(np.eye(4).ravel(), None, 0, max_sweeps=0)  # compile now, for `warm_up`

    def __call__(self, memory: Floats, task: int, targets: Any, starts: Any, out: Floats) -> int:
        if task != SEARCH:
            return int(kernel()(memory, task, targets, starts, out))
        if (refused := kernel()(self._only_checks.memory, task, targets, starts, out)) < 0:
            return int(refused)
        for row, target in enumerate(targets):
            out[row, :-1], solved, sweeps = self._search(target.copy(), None if starts is None else starts[row])
            out[row, -1] = 1 + sweeps if solved else -1 - sweeps
        return int((out[:, -1] > 0.0).sum())

    def relax(
        self,
        target: Floats,
        start: Floats | None,
        number: int,
        max_sweeps: int = MAX_SWEEPS,
        records: Floats = NO_RECORDS,
    ) -> Attempt:
        q = np.zeros(self._count) if start is None else start.copy()
        patience = _HASTE if 0 <= number < _HASTY_STARTS else _PATIENCE
        outcome = relax_links(self._problem.memory, self._relaxation, target, q, number, max_sweeps, patience, records)
        return Attempt(number, q, *outcome)

    def start_numbers(self, target: Floats) -> range:
        position, fields = target[3:12:4] if len(target) == 16 else target, self._problem.fields
        return range(_STARTS if math.dist(position, fields["shoulder"]) <= fields["reach"] else _HOPELESS_STARTS)

    def attempts(self, target: Floats, start: Floats | None) -> Iterator[Attempt]:
        """One after another, until one gives an answer."""
        for number in [GIVEN_START] * (start is not None) + [*self.start_numbers(target)]:
            yield (attempt := self.relax(target, start, number))
            if attempt.solved:
                return

    def _search(self, target: Floats, start: Floats | None) -> tuple[Floats, bool, int]:
        attempts = list(self.attempts(target, start))
        sweeps = sum(attempt.sweeps for attempt in attempts)
        if attempts[-1].solved:
            return attempts[-1].q, True, sweeps
        # Springs at rest share the gap among all joints, so the rigid chain can get nearer than they suggest.
        nearest = min(attempts, key=lambda attempt: attempt.distortion).q
        settled = np.empty((1, self._count))
        reached = kernel()(self._problem.memory, SETTLE, target[None], nearest[None], settled)
        return nearest if reached else settled[0], False, sweeps
