"""`Solver(method="polynomial")`: the model answers alone, and the solver's kernel only checks."""

import numpy as np
from numpy.typing import ArrayLike

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.polynomial.model import PolynomialModel
from elastiq.ik.problem import kernel
from elastiq.ik.search import CHECK, MANNERS, SEARCH
from elastiq.ik.structs import Packed


class CheckedModel:
    """Stands in for `search.run`, with the same arguments and results."""

    def __init__(self, problem: Packed, model: PolynomialModel) -> None:
        self._model, self._run = model, kernel()
        self._no_sweeps = problem.but(manners=[MANNERS[CHECK]] * len(MANNERS))
        self._no_starts = np.empty((0, problem.fields["joint_count"]))
        model.estimate(np.empty((0, 7)), self._no_starts, self._no_starts)  # so that it compiles now

    def quick(self, _: Floats, task: int, target: ArrayLike, start: ArrayLike | None, out: None) -> Floats | None:
        """The QUICK task. What it cannot take is left to the solver's slow path, which says what is wrong."""
        try:
            estimate = self._model.predict(target, start)
        except InputError:
            return None
        answer: Floats | None = self._run(self._no_sweeps.memory, task, target, estimate, out)
        return answer

    def __call__(self, _: Floats, task: int, targets: Floats, starts: Floats | None, out: Floats) -> int:
        if task == SEARCH and starts is not None:  # any branch will do, if it is the nearest
            if (status := self._run(self._no_sweeps.memory, CHECK, targets, starts, out)) < 0:
                return int(status)
            estimates = self._model.predict(targets.reshape(-1, 4, 4) if targets.shape[1] == 16 else targets, starts)
        else:
            estimates = np.zeros((len(targets), self._no_starts.shape[1]))
            self._model.estimate(targets, self._no_starts if starts is None else starts, estimates)
        return int(self._run(self._no_sweeps.memory, CHECK if task == SEARCH else task, targets, estimates, out))
