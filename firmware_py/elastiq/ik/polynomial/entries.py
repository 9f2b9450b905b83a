"""The evaluator's entry points: the model's bare estimates, and the solver's tasks done with checked ones."""

from typing import Annotated

from elastiq.arrays import Floats
from elastiq.ik.elastic.goals import OneTarget, begin, error_at_q, read_target
from elastiq.ik.elastic.model import POSITION, Problem, Work
from elastiq.ik.elastic.sweep import check
from elastiq.ik.polynomial.evaluate import CHOOSE, FOLLOW, estimate_by_pieces
from elastiq.ik.polynomial.inputs import CELLS
from elastiq.ik.polynomial.parts import Cells, Evaluation, Model
from elastiq.ik.polynomial.passes import SOLVED, estimate_by_cells, make_passes, seen_from_middle
from elastiq.ik.search.branches import SINGULAR, crosses_singularity, movement, take_start
from elastiq.kinematics.vectors import copy
from elastiq.native import Out, Ref, Rows, Shapes, Struct, Table, entry, kernel, new_array, scratch

WRONG_SHAPES = -1


class Checked(Struct):
    """A model, and the problem whose tolerances, limits and contacts its answers must meet."""

    model: Ref[Model]
    problem: Ref[Problem]


@kernel()
def _estimate(model: Model, problem: Problem, state: Evaluation, current: Table[float], mode: int) -> bool:
    """Set `state.best` for the target in `state.work`. False if that is known to be no answer.

    Joints that would follow a target onto another branch stay where they are.
    """
    work, solved = state.work, True
    if model.encoding.kind == CELLS:
        solved = estimate_by_cells(model.cells, problem, state, current, mode == FOLLOW)
    else:
        estimate_by_pieces(model, state, current, mode)
    if mode == FOLLOW and not _keeps_branch(problem, state, current):
        copy(state.here, state.best, model.joints)
        copy(state.here, work.q, model.joints)
        return check(problem, work)
    return solved


@kernel()
def _keeps_branch(problem: Problem, state: Evaluation, current: Table[float]) -> bool:
    """Whether `state.best` is on the branch of the current joints, which are left within range in `state.here`."""
    work, start = state.work, state.here
    copy(current, work.q, len(problem.joints))
    margin = take_start(problem, work, start)
    copy(state.best, work.answer, len(problem.joints))
    return movement(problem, work, start) < SINGULAR * SINGULAR or not crosses_singularity(problem, work, start, margin)


@entry()
def estimate_one(model: Model, mode: int, target: Annotated[Table[float], Shapes((4, 4), (7,), (3,))]) -> Floats | None:
    """None if the target is not valid."""
    state = scratch(Evaluation)
    valid = read_target(model.problem, target, state.work.target)
    if valid:
        _estimate(model, model.problem, state, state.best[:0], mode)
    return new_array(state.best[: model.joints], valid)


@entry(nogil_rows=17)
def estimate_rows(model: Model, mode: int, targets: Rows[float], near: Rows[float], out: Out[Rows[float]]) -> int:
    """Fill `out`. Returns how many leading targets were valid, or WRONG_SHAPES.

    `near` has no rows, or one for each target, or one for the first, after which each target is near the answer before
    it. `out` may be `near`.
    """
    rows, width, joints, state = len(targets), targets.shape[1], model.joints, scratch(Evaluation)
    if not (width == 16 or width == 7 or (width == 3 and model.problem.goal == POSITION)):
        return WRONG_SHAPES
    if len(out) < rows or out.shape[1] != joints or near.shape[1] != joints or 1 < len(near) < rows:
        return WRONG_SHAPES
    for row in range(rows):
        if not read_target(model.problem, targets[row], state.work.target):
            return row
        current = near[row] if row < len(near) else out[row - 1] if len(near) else state.best[:0]
        _estimate(model, model.problem, state, current, mode)
        copy(state.best, out[row], joints)
    return rows


@kernel(inline=True)
def _solve(checked: Checked, state: Evaluation, start: Table[float], mode: int) -> bool:
    """Leave the estimate for the target in `state.best`, and say whether it is an answer."""
    model, problem = checked.model, checked.problem
    solved = _estimate(model, problem, state, start, mode)
    if model.encoding.kind != CELLS:
        copy(state.best, state.work.q, model.joints)
        solved = check(problem, state.work) and solved
        copy(state.work.q, state.best, model.joints)
    return solved


@entry()
def solve_cold(checked: Checked, target: OneTarget) -> Floats | None:
    state = scratch(Evaluation)
    solved = read_target(checked.problem, target, state.work.target) and _solve(checked, state, state.best[:0], CHOOSE)
    return new_array(state.best[: checked.model.joints], solved)


@entry()
def solve_warm(checked: Checked, target: OneTarget, start: Table[float]) -> Floats | None:
    state = scratch(Evaluation)
    valid = len(start) > 0 and begin(checked.problem, state.work, target, start)
    return new_array(state.best[: checked.model.joints], valid and _solve(checked, state, start, CHOOSE))


@entry(nogil_rows=17)
def search_rows(
    checked: Checked, targets: Rows[float], starts: Rows[float], q: Out[Rows[float]], solved: Out[Table[bool]]
) -> int:
    """`Method.search`. Any branch will do, if it is the nearest to the start."""
    state = scratch(Evaluation)
    for row in range(len(targets)):
        if not begin(checked.problem, state.work, targets[row], starts[row]):
            return row
        solved[row] = _solve(checked, state, starts[row], CHOOSE)
        copy(state.best, q[row], checked.model.joints)
    return len(targets)


@entry()
def track_step(checked: Checked, target: Table[float], start: Table[float], out: Out[Table[float]]) -> bool:
    """The polynomial's `Tracker.step`."""
    state = scratch(Evaluation)
    if not (begin(checked.problem, state.work, target, start) and _solve(checked, state, start, FOLLOW)):
        return False
    copy(state.best, out, checked.model.joints)
    return True


@entry(nogil_rows=17)
def error_rows(problem: Problem, targets: Rows[float], q: Rows[float], out: Out[Rows[float]]) -> None:
    """For fitting: what a pass from each row of `q` gives its polynomial."""
    work = scratch(Work)
    for row in range(len(targets)):
        begin(problem, work, targets[row], q[row])
        e, (offset, turn) = out[row], error_at_q(problem, work)
        (e[0], e[1], e[2]), (e[3], e[4], e[5]) = seen_from_middle(problem, work, offset, turn)


@entry(nogil_rows=17)
def trace_rows(
    cells: Cells,
    problem: Problem,
    targets: Rows[float],
    starts: Rows[float],
    q: Out[Rows[float]],
    solved: Out[Table[bool]],
    passes: Out[Table[int]],
) -> None:
    """For fitting: passes from each start, until they reach its target or stall."""
    work = scratch(Work)
    for row in range(len(targets)):
        begin(problem, work, targets[row], starts[row])
        solved[row] = make_passes(cells, problem, work, 0, 1, True) <= SOLVED
        passes[row] = work.sweeps
        copy(work.answer, q[row], len(problem.joints))


@entry(nogil_rows=17)
def count_passes(model: Model, targets: Rows[float], starts: Rows[float], out: Out[Table[int]]) -> None:
    """How many a model of cells makes for each target. `starts` has a row for each, which may be empty."""
    state = scratch(Evaluation)
    for row in range(len(targets)):
        read_target(model.problem, targets[row], state.work.target)
        _estimate(model, model.problem, state, starts[row], CHOOSE)
        out[row] = state.work.sweeps - 1
