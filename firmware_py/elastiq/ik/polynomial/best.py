"""The default model: a leg's own polynomial where that is exact, and otherwise cells."""

from elastiq.ik.polynomial.entries import estimate_rows
from elastiq.ik.polynomial.evaluate import CHOOSE
from elastiq.ik.polynomial.growth import fit_cells
from elastiq.ik.polynomial.leg import find_leg, fit_leg
from elastiq.ik.polynomial.parts import CellParts, Parts, pack
from elastiq.ik.polynomial.task import Progress, Task
from elastiq.ik.search.method import misses

_TRIALS = 1000
_EXACT = 1e-6  # radians, or their worth in distance: under the solver's default tolerances


def fit_best(task: Task, progress: Progress) -> Parts | CellParts:
    if leg := find_leg(task):
        parts, q = fit_leg(task, leg), task.sample(_TRIALS, seed=2)
        targets, packed = task.chain.poses(q), pack(parts)
        estimate_rows(packed, CHOOSE, targets, q[:0], q)
        if misses(packed.problem, targets, q)[:, 0].max() * task.per_metre < _EXACT:
            return parts
    return fit_cells(task, progress)
