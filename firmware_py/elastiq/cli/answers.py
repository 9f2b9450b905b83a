"""Solving a list of targets, and writing the answers as text."""

import csv
import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.cli.clear_answers import ClearAnswers
from elastiq.cli.mechanism import Mechanism
from elastiq.cli.progress import progress_bar
from elastiq.cli.target_list import TargetList
from elastiq.ik.solver import Solver
from elastiq.ik.unreachable import Unreachable

MOST_REASONS = 1000  # each takes a second search and a diagnosis
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Answers:
    mechanism: Mechanism
    solver: Solver
    targets: TargetList
    q: Floats  # radians and metres; NaN where not solved
    solved: NDArray[np.bool_]
    failures: dict[int, Unreachable]  # by row

    def listing(self) -> str:
        """The first answer, a joint a line."""
        names, values = self.mechanism.chain.joint_names, (self.q[0] * self.mechanism.scale).round(4) + 0.0
        width = max(map(len, names))
        rows = zip(names, values, self.mechanism.units, strict=True)
        return "".join(f"{name:<{width}} {value:10.4f} {unit}\n" for name, value, unit in rows)

    def as_csv(self) -> str:
        """A row for each target, in order. Unsolved rows have no joint values."""
        mechanism, text = self.mechanism, io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        joints = [f"{name}_{unit}" for name, unit in zip(mechanism.chain.joint_names, mechanism.units, strict=True)]
        writer.writerow(["x_mm", "y_mm", "z_mm", *map(_as_text, joints), "solved", "reason"])
        rows = np.hstack([self.targets.matrices[:, :3, 3] * 1000.0, self.q * mechanism.scale]).round(5) + 0.0
        position = "%.10g," * 3
        solved_row = position + "%.5f," * len(joints) + "1,\n"
        for index, (row, solved) in enumerate(zip(rows, self.solved, strict=True)):
            if solved:
                text.write(solved_row % tuple(row.tolist()))
            else:
                text.write(position % tuple(row[:3].tolist()) + "," * len(joints))
                writer.writerow([0, _as_text(str(self.failures.get(index, "Not solved; --explain-all says why.")))])
        return text.getvalue()


def solve_all(
    mechanism: Mechanism, solver: Solver, targets: TargetList, start: Floats | None, explain_all: bool
) -> Answers:
    count = len(targets.matrices)
    q, solved = np.empty((count, len(mechanism.units))), np.empty(count, bool)
    failures: dict[int, Unreachable] = {}
    clear = ClearAnswers(mechanism, solver, start)
    with progress_bar("Solving") as progress:
        for first in range(0, count, _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            q[part], solved[part] = clear.solve_many(targets.matrices[part])
            unsolved = first + np.flatnonzero(~solved[part])
            for row in unsolved[: None if explain_all else MOST_REASONS - len(failures)].tolist():
                try:
                    q[row], solved[row] = clear.solve(targets.matrices[row]), True
                except Unreachable as failure:
                    failures[row] = failure.with_traceback(None)
            progress(min(part.stop / count, 1.0))
    return Answers(mechanism, solver, targets, q, solved, failures)


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
