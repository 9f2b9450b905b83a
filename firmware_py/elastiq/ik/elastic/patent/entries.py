"""The entry points of the link-by-link relaxations: one start, a search among starts, and a step along a path."""

import math
from collections.abc import Callable

from elastiq.ik.elastic.goals import begin, is_too_far
from elastiq.ik.elastic.model import Iteration, Numbers, Problem, Work
from elastiq.ik.elastic.patent.sweep import LinkRecord, relax_links
from elastiq.ik.elastic.sweep import check
from elastiq.ik.search.branches import movement, take_nearest_turns
from elastiq.ik.seeds.guesses import describe_target, find_cell, predict, scatter
from elastiq.kinematics.vectors import copy
from elastiq.native import Out, Ref, Rows, Struct, Table, entry, kernel, scratch

GIVEN_START = -1

_HASTY_STARTS = 6  # then the search turns patient
_TOO_FAR_STARTS = 2  # only to find the nearest miss
_NEARBY = 1.0  # an answer this near the start is the one that the caller wants, whatever lies between
_HANDFUL = 48  # points that together cost about as much as one sweep
_RETRIES = 3
_NUDGE = 0.01  # of a joint's range
_ROUNDING = 1e-20  # of a distortion


class Relaxer(Struct):
    problem: Ref[Problem]
    relaxation: int
    budget: int  # the sweeps of a whole search
    hasty: Iteration
    patient: Iteration
    following: Iteration  # from a caller's start
    tracking: Iteration
    singularity_between: Callable[[Problem, Table[float], Table[float], Table[float]], float]
    no_records: Rows[LinkRecord]


@kernel()
def _choose_start(problem: Problem, work: Work, number: int) -> None:
    """The cell's branches if there are cells, then scattered points. Most of those are the nearest of a handful."""
    if number < problem.branches:
        describe_target(problem, work)
        predict(problem, work, find_cell(problem, work), number)
        return
    number -= problem.branches
    first, chosen, least = number * _HANDFUL, 0, math.inf
    for point in range(first, first + (_HANDFUL if number % 3 else 1)):
        scatter(problem, work, point)
        check(problem, work)
        if work.distortion < least:
            chosen, least = point, work.distortion
    scatter(problem, work, chosen)


@kernel()
def _relax_from(relaxer: Relaxer, work: Work, number: int, records: Rows[LinkRecord]) -> bool:
    """Relax from `work.q` or from a numbered start."""
    problem, iteration = relaxer.problem, scratch(Iteration)
    usual = relaxer.following if number == GIVEN_START else relaxer.hasty if number < _HASTY_STARTS else relaxer.patient
    iteration.max_sweeps, iteration.polishes = min(usual.max_sweeps, relaxer.budget - work.sweeps), False
    iteration.patience, iteration.gain, iteration.wraps = usual.patience, usual.gain, usual.wraps
    if number != GIVEN_START:
        _choose_start(problem, work, number)
    return relax_links(problem, work, relaxer.relaxation, iteration, records)


@entry(nogil_rows=1)
def relax_once(
    relaxer: Relaxer, target: Table[float], q: Out[Table[float]], number: int, records: Out[Rows[LinkRecord]]
) -> tuple[bool, int]:
    """Whether one start gives an answer to a valid target, and its sweeps. `q` gets that, or the nearest miss."""
    work = scratch(Work)
    begin(relaxer.problem, work, target, q)
    solved = _relax_from(relaxer, work, number, records)
    copy(work.answer, q, len(q))
    return solved, work.sweeps


@kernel()
def _crosses(relaxer: Relaxer, work: Work, target: Table[float], start: Table[float]) -> bool:
    return relaxer.singularity_between(relaxer.problem, target, start, work.answer[: len(start)]) == 0.0


@kernel()
def _search(relaxer: Relaxer, work: Work, target: Table[float], start: Table[float], best: Table[float]) -> bool:
    """Try one start after another until the budget is spent. Returns whether `best` is an answer or the nearest miss.

    With an empty `start` the first answer wins. Otherwise one near it or on its branch does, or else the nearest.
    """
    problem, solved, least = relaxer.problem, False, math.inf
    starts = _TOO_FAR_STARTS if is_too_far(problem, work.target) else relaxer.budget
    for number in range(GIVEN_START if len(start) else 0, starts):
        found = _relax_from(relaxer, work, number, relaxer.no_records)
        cost, suits = work.distortion, found
        if found and len(start):
            if number != GIVEN_START:
                take_nearest_turns(problem, work, start)
            cost = movement(problem, work, start)
            on_branch = not _crosses(relaxer, work, target, start) if problem.has_branches else number == GIVEN_START
            suits = on_branch or cost <= _NEARBY * _NEARBY
        if suits or least == math.inf or found > solved or (found == solved and cost < least):
            solved, least = found, cost
            copy(work.answer, best, len(best))
        if suits or work.sweeps >= (relaxer.budget // 2 if solved else relaxer.budget):
            break
    return solved


@entry(nogil_rows=1)
def search_rows(
    relaxer: Relaxer,
    targets: Rows[float],
    starts: Rows[float],
    q: Out[Rows[float]],
    solved: Out[Table[bool]],
    sweeps: Out[Table[int]],
) -> int:
    """`Method.search`."""
    work = scratch(Work)
    for row in range(len(targets)):
        if not begin(relaxer.problem, work, targets[row], starts[row]):
            return row
        solved[row] = _search(relaxer, work, targets[row], starts[row], q[row])
        sweeps[row] = work.sweeps
    return len(targets)


@kernel()
def _keep_idle_joints(problem: Problem, work: Work, start: Table[float]) -> None:
    """Put back the joints that the goal has no use for. A link that nothing turns stays still as its parent turns."""
    least = work.distortion
    for j in range(len(start)):
        copy(work.answer, work.q, len(start))
        work.q[j] = start[j]
        if check(problem, work) and work.distortion <= 4.0 * least + _ROUNDING:
            work.answer[j] = work.q[j]


@entry()
def track_step(relaxer: Relaxer, target: Table[float], start: Table[float], out: Out[Table[float]]) -> bool:
    """`Tracker.step`.

    A straight chain that is pushed along its length has no reason to bend, so after a failure it is nudged. After a
    jump to the answer's mirror image, it starts again from further back.
    """
    problem, work, first = relaxer.problem, scratch(Work), scratch(Numbers).values[: len(start)]
    if not begin(problem, work, target, start):
        return False
    check(problem, work)
    copy(work.q, first, len(start))
    for retry in range(_RETRIES):
        solved = relax_links(problem, work, relaxer.relaxation, relaxer.tracking, relaxer.no_records)
        if solved:
            _keep_idle_joints(problem, work, first)
            if not _crosses(relaxer, work, target, first):
                copy(work.answer, out, len(start))
                return True
        for j in range(len(start)):
            joint = problem.joints[j]
            nudge = math.copysign(_NUDGE * joint.span / (1.0 + j), joint.middle - first[j])
            work.q[j] = first[j] + (retry + 1) * (0.5 * (first[j] - work.answer[j]) if solved else nudge)
    return False
