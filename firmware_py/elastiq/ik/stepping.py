"""`Solver.step`. Among obstacles, the way to the new joint values must be free as well as they."""

from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.elastic.model import Problem
from elastiq.ik.elbow import find_elbow
from elastiq.ik.problem import GOAL_DIMENSIONS
from elastiq.ik.search.method import Shortcut, count_answers
from elastiq.ik.search.steps import Stepper, step_once
from elastiq.kinematics.chain import Chain

FreeRows = Callable[[Problem, Floats], int]

PADDING_M = 5e-4  # kept from an obstacle while sliding along it, so that the chord between two steps clears it too

_HALVINGS = 6


def stepper(chain: Chain, problem: Problem, free_rows: FreeRows | None) -> Shortcut:
    elbow, straight = (not problem.has_branches and find_elbow(chain)) or (-1, 0.0)
    rank = min(np.count_nonzero(np.asarray(problem.joints)["span"]), GOAL_DIMENSIONS[problem.goal])

    def bound(problem: Problem) -> Shortcut:
        return step_once.bind(Stepper(problem=problem, elbow=elbow, straight=straight, rank=rank))

    return bound(problem) if free_rows is None else _CarefulStep(problem, bound, free_rows)


class _CarefulStep:
    def __init__(self, problem: Problem, bound: Callable[[Problem], Shortcut], free_rows: FreeRows) -> None:
        self._problem, self._free_rows = problem, free_rows
        self._step, self._padded_step = bound(problem), bound(problem.replace(padding=PADDING_M))

    def __call__(self, target: Floats, q: Floats, max_step: float) -> Floats | None:
        if (moved := self._step(target, q, max_step)) is None:
            return None
        free_rows = self._free_rows(self._problem, np.array([q, moved]))
        if free_rows == 0:  # an obstacle has come onto the chain, and the step backs out of it
            return moved
        if free_rows == 2 and count_answers(self._problem, target.reshape(1, -1), moved[None]):
            return moved
        if (slid := self._slide(target, q, max_step)) is not None:
            return slid
        return moved if free_rows == 2 else q.copy()

    def _slide(self, target: Floats, q: Floats, max_step: float) -> Floats | None:
        for _ in range(_HALVINGS):
            moved = self._padded_step(target, q, max_step)
            if moved is None or self._free_rows(self._problem, np.array([q, moved])) == 2:
                return moved
            max_step = 0.5 * float(abs(moved - q).max())
        return None
