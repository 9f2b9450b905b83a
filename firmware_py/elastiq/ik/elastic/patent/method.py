"""Solving with the patent's own relaxations. Only a solver that asks for one imports this, and so compiles them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.ik.elastic.model import Iteration, Problem
from elastiq.ik.elastic.patent import entries
from elastiq.ik.elastic.patent.entries import GIVEN_START
from elastiq.ik.elastic.patent.sweep import CORRECTION, FORCE, GRADIENT, PIECEWISE, LinkRecord
from elastiq.ik.problem import sample_joints
from elastiq.ik.search.entries import singularity_between
from elastiq.ik.search.method import Method, Solutions, no_shortcut, settle, unfilled_solutions
from elastiq.ik.search.tracking import Tracker
from elastiq.kinematics.forward import tip_poses
from elastiq.native import dtype_of
from elastiq.native.once import once

RELAXATIONS = {"gradient": GRADIENT, "force": FORCE, "correction": CORRECTION, "piecewise": PIECEWISE}
MAX_SWEEPS = 1000  # from one start
NO_RECORDS = np.empty((0, 0), dtype_of(LinkRecord))

_SAMPLES, _SAMPLE_BUDGET = 128, 400
_BUDGET_MEANS, _LEAST_BUDGET, _AMONG_OBSTACLES = 30, 100, 3

_FOLLOWING = Iteration(max_sweeps=MAX_SWEEPS, patience=25, gain=0.8)
_ITERATIONS = {
    "hasty": _FOLLOWING.replace(patience=6, wraps=True),
    "patient": _FOLLOWING.replace(patience=15, wraps=True),
    "following": _FOLLOWING,
    "tracking": _FOLLOWING.replace(polishes=True),
}


class Attempt(NamedTuple):
    number: int  # GIVEN_START, or a place in the solver's order of starts
    q: Floats
    solved: bool
    sweeps: int


def _relaxer(problem: Problem, relaxation: str, budget: int) -> entries.Relaxer:
    return entries.Relaxer(
        problem=problem,
        relaxation=RELAXATIONS[relaxation],
        budget=budget,
        singularity_between=singularity_between,
        no_records=NO_RECORDS,
        **_ITERATIONS,
    )


def _sweep_budget(problem: Problem, relaxation: str) -> int:
    """The sweeps after which a search gives up: a multiple of its mean on a fixed sample of reachable targets.

    That mean runs from 3 to 60 with the chain, its goal and its starts, so no one number would suit them all.
    """
    q, targets = sample_joints(problem, _SAMPLES), np.empty((_SAMPLES, 7))
    tip_poses(np.asarray(problem.mounts), q, targets)
    found, unobstructed = unfilled_solutions(*q.shape), problem.replace(contacts=[])
    entries.search_rows(_relaxer(unobstructed, relaxation, _SAMPLE_BUDGET), targets, np.empty((_SAMPLES, 0)), *found)
    usual = np.minimum(found.sweeps, np.percentile(found.sweeps, 97)).mean()  # one hard target would sway it
    return max(int(_BUDGET_MEANS * usual), _LEAST_BUDGET) * (_AMONG_OBSTACLES if len(problem.contacts) else 1)


def relax_from(
    problem: Problem,
    relaxation: str,
    target: Floats,
    start: Floats | None,
    number: int,
    max_sweeps: int = MAX_SWEEPS,
    records: NDArray[Any] = NO_RECORDS,
) -> Attempt:
    """Relax onto a valid target from `start`, or from a numbered start, with no restart."""
    q = np.zeros(len(problem.joints)) if start is None else start.copy()
    outcome = entries.relax_once(_relaxer(problem, relaxation, max_sweeps), target, q, number, records)
    return Attempt(number, q, *outcome)


class LinkByLink(Method):
    """Searches and tracking are its own."""

    def __init__(self, problem: Problem, relaxation: str) -> None:
        self.problem, self._relaxation = problem, relaxation
        self.solve_cold = self.solve_warm = no_shortcut
        self._relaxer = _relaxer(problem, relaxation, _sweep_budget(problem, relaxation))

    @once
    def tracker(self) -> Tracker:
        return Tracker(step=entries.track_step, state=self._relaxer, joints=len(self.problem.joints))

    def search(self, targets: Floats, starts: Floats, found: Solutions) -> int:
        valid = entries.search_rows(self._relaxer, targets, starts, *found)
        for row in np.flatnonzero(~found.solved[:valid]):
            # Springs at rest share the gap among all joints, so the rigid chain can get nearer than they suggest.
            settled, reached = settle(self.problem, targets[row], found.q[row])
            if not reached:
                found.q[row] = settled
        return valid

    def closest(self, target: Floats, start: Floats) -> tuple[Floats, bool]:
        q, solved = super().closest(target, start)
        if solved:  # that answer is not this method's
            q = relax_from(self.problem, self._relaxation, target, start, GIVEN_START).q
        return q, False
