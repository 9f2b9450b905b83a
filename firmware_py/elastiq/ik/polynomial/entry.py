"""The evaluator's entrance from Python. It reads the arrays' headers itself, which spares a call most of its cost."""

import functools
from collections.abc import Callable

from numba import carray

from elastiq.arrays import Floats
from elastiq.ik.boundary import (
    C_ORDER,
    WRITABLE,
    ArrayHeader,
    dimensions_of,
    entry_point,
    integer_of,
    is_none,
    new_integer,
    release_gil,
    skip,
    take_gil,
)
from elastiq.ik.elastic.goals import read_target
from elastiq.ik.elastic.model import POSE, POSITION, Problem, Target
from elastiq.ik.polynomial.evaluate import FOLLOW, RAW, choose_piece, evaluate_piece
from elastiq.ik.polynomial.inputs import (
    GOAL,
    SETTINGS,
    Pose,
    target_inputs,
)
from elastiq.ik.polynomial.parts import Model, Work
from elastiq.ik.structs import Table, scratch, view
from elastiq.jit import kernel, step

_QUICK_ROWS = 16  # work this short keeps the GIL


@functools.cache
def estimator() -> Callable[[Floats, object, object, Floats, int], int]:
    """`_estimate`, compiled or loaded."""
    return entry_point(_estimate, 5)


@kernel()
def _estimate(
    packed: ArrayHeader, targets: ArrayHeader, near: ArrayHeader, out: ArrayHeader, mode_number: ArrayHeader
) -> ArrayHeader:
    """Fill `out`. Returns how many leading targets were sound, or -1 for arrays of the wrong type, order or shape.

    A target is a row of 3, 7 or 16, or stands alone if `out` is flat. `near` is None or has no rows, or has one for
    each target, or one for the first, after which each target is near the answer before it. `out` may be `near`.
    """
    model, work, mode = view(Model, packed.data), scratch(Work), integer_of(mode_number)
    joints, settings = model.joints, carray(model.settings, SETTINGS)
    rows, width = _target_layout(packed, targets, out, joints)
    near_rows = 0 if is_none(near) else _row_count(packed, near, joints)
    if rows < 0 or near_rows < 0 or 1 < near_rows < rows or (near_rows == 0 and mode == FOLLOW):
        return new_integer(-1)
    if not (width == 16 or width == 7 or (width == 3 and settings[GOAL] == POSITION)):
        return new_integer(-1)
    current, answers = carray(work.current, (min(near_rows, 1), joints)), carray(out.data, (rows, joints))
    thread = release_gil() if rows > _QUICK_ROWS else 0
    done = 0
    for row in range(rows):
        sound, target = _read_target(skip(targets.data, row * width), width)
        if not sound:
            break
        if mode == RAW:
            turn, inputs = target_inputs(settings, target)
            evaluate_piece(model, work, 0, turn, inputs, answers[row])
        else:
            for joint in range(joints if near_rows else 0):
                current[0, joint] = near.data[row * joints + joint] if row < near_rows else answers[row - 1, joint]
            choose_piece(model, work, target, current, mode, answers[row])
        done += 1
    if thread:
        take_gil(thread)
    return new_integer(done)


@step()
def _row_count(packed: ArrayHeader, rows: ArrayHeader, joints: int) -> int:
    return rows.shape[0] if dimensions_of(rows, packed, C_ORDER) == 2 and rows.shape[1] == joints else -1


@step()
def _target_layout(packed: ArrayHeader, targets: ArrayHeader, out: ArrayHeader, joints: int) -> tuple[int, int]:
    """How many targets there are, and how many numbers in each."""
    dimensions, out_dimensions = dimensions_of(targets, packed, C_ORDER), dimensions_of(out, packed, WRITABLE)
    if out_dimensions == 1 and out.shape[0] == joints:
        if dimensions == 1 and targets.shape[0] != 16:
            return 1, targets.shape[0]
        if dimensions == 2 and targets.shape[0] == 4 and targets.shape[1] == 4:
            return 1, 16
    elif dimensions == out_dimensions == 2 and targets.shape[0] <= _row_count(packed, out, joints):
        return targets.shape[0], targets.shape[1]
    return -1, 0


@step()
def _read_target(numbers: Table[float], width: int) -> tuple[bool, Pose]:
    """By the solver's own rules for what a target is."""
    rules, target = scratch(Problem), scratch(Target)
    rules.goal, target.turn = POSITION if width == 3 else POSE, (1.0, 0.0, 0.0, 0.0)
    w, x, y, z = target.turn if read_target(rules, numbers, width, target) else (0.0, 0.0, 0.0, 0.0)
    return w * w + x * x + y * y + z * z > 0.5, (target.position, (w, x, y, z))
