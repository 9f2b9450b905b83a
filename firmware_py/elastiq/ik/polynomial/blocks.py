"""One large polynomial for many targets. Each loop runs across a block of them, and so across SIMD lanes."""

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.elastic.goals import read_target
from elastiq.ik.polynomial.evaluate import inputs_of, set_variables
from elastiq.ik.polynomial.monomials import expand_columns
from elastiq.ik.polynomial.parts import Evaluation, Model
from elastiq.native import Out, Rows, Table, entry, kernel, scratch

BLOCK = 64  # targets. The monomials of this many stay in the second cache


def room_for(rows: int) -> Floats:
    """(rows, BLOCK), starting on a line of the cache, so that no vector straddles two."""
    values = np.empty(rows * BLOCK + 8)
    return values[-values.ctypes.data % 64 // 8 :][: rows * BLOCK].reshape(rows, BLOCK)


@kernel(inline=True)
def _add_four(w: Table[float], terms: Rows[float], first: int, total: Table[float]) -> None:
    """Four at a time, the sums are read and written a quarter as often."""
    a, b, c, d = terms[first], terms[first + 1], terms[first + 2], terms[first + 3]
    wa, wb, wc, wd = w[first], w[first + 1], w[first + 2], w[first + 3]
    for lane in range(len(total)):
        total[lane] += wa * a[lane] + wb * b[lane] + wc * c[lane] + wd * d[lane]


@entry(nogil_rows=1)
def raw_rows(model: Model, targets: Rows[float], room: Out[Rows[float]], out: Out[Rows[float]]) -> int:
    """`estimate_rows` in the RAW mode. `room` has a row for each term and each joint."""
    state, count, lanes = scratch(Evaluation), model.weights.shape[1], room.shape[1]
    for first in range(0, len(targets), lanes):
        rows = min(lanes, len(targets) - first)
        for lane in range(rows):
            if not read_target(model.problem, targets[first + lane], state.work.target):
                return first + lane
            turn, inputs = inputs_of(model, state.work)
            room[count][lane] = set_variables(model, 0, turn, inputs, state.terms)
            for variable in range(1, model.variables + 1):
                room[variable][lane] = state.terms[variable]
            for joint in range(1, model.joints):
                room[count + joint][lane] = 0.0
        expand_columns(room, model.variables, model.encoding.degree)
        for term in range(0, count - 3, 4):
            for joint in range(model.joints):
                _add_four(model.weights[joint], room, term, room[count + joint])
        for lane in range(rows):
            for joint in range(model.joints):
                total = room[count + joint][lane]
                for term in range(count - count % 4, count):
                    total += model.weights[joint][term] * room[term][lane]
                out[first + lane][joint] = total
    return len(targets)
