"""The solver's one kernel. Every task goes through `run`, so that the sweep is compiled and loaded only once."""

import math

import numpy as np

from elastiq.ik.boundary import ArrayHeader, dimensions_of, integer_of, is_none, release_gil, skip, take_gil
from elastiq.ik.elastic.goals import MAX_MAGNITUDE, read_target
from elastiq.ik.elastic.model import FEATURES, Problem, Work
from elastiq.ik.elastic.sweep import relax
from elastiq.ik.guesses import describe_target, find_cell, predict, scatter
from elastiq.ik.structs import Table, scratch, view
from elastiq.jit import kernel, step
from elastiq.kinematics.quaternion import dot, subtract

# Tasks. Those up to CHECK relax once from the start, in the manner with that number in MANNERS.
TRACK, FOLLOW, EXPLORE, PERSIST, SETTLE, CHECK, SEARCH, SEARCH_ONE, DESCRIBE = range(9)
MANNERS = [
    # sweeps, patience, gain, softness, softening, step, wraps, polishes
    (100, 8, 0.9, 0.02, 1.0, 0.35, False, True),
    (100, 8, 0.9, 0.02, 1.0, 0.35, False, False),
    (30, 1, 0.64, 0.05, 1.0, 3.0, True, False),
    (100, 6, 0.9, 0.05, 1.0, 3.0, True, False),
    (200, 8, 0.9999, 0.2, 3.0, 0.35, False, False),
    (0, 0, 0.0, 0.0, 1.0, 0.0, False, False),
]
REFUSED = -1  # less the row's number, if it is one row that is not sound

QUICK_STARTS = 8  # then the search turns patient, and lets other threads run
_QUICK_ROWS = 16
_RIVAL_STARTS = 24  # tried for an answer nearer to the caller's start


@step(forceinline=True)
def _copy(source: Table[float], destination: Table[float], count: int) -> None:
    for j in range(count):
        destination[j] = source[j]


@step(forceinline=True)
def _movement(problem: Problem, work: Work, start: Table[float]) -> float:
    """Take `work.answer` by whole turns as near to `start` as the limits allow, and return its squared distance."""
    total = 0.0
    for j in range(problem.joint_count):
        joint = problem.joints[j]
        if joint.dead_zone < math.inf:
            turned = work.answer[j] + math.tau * np.rint((start[j] - work.answer[j]) / math.tau)
            turned += math.tau if turned < joint.lower else -math.tau if turned > joint.upper else 0.0
            if joint.lower <= turned <= joint.upper:
                work.answer[j] = turned
        total += (work.answer[j] - start[j]) * (work.answer[j] - start[j])
    return total


@step(forceinline=True)
def _search(problem: Problem, work: Work, start: Table[float], has_start: bool) -> bool:
    """Relax from one guess after another. Leaves the answer in `work.answer`, or the nearest miss in `work.q`.

    With no start the first answer wins. With one, from which the chain could not get there, the nearest of several does.
    """
    count = problem.joint_count
    describe_target(problem, work)
    cell = find_cell(problem, work)
    offset = subtract(work.target.position, problem.shoulder)
    starts = problem.max_starts if dot(offset, offset) <= problem.reach * problem.reach else QUICK_STARTS
    solved, least = False, math.inf
    for attempt in range(starts):
        if attempt < problem.branches:
            predict(problem, work, cell, attempt)
        else:
            scatter(problem, work, attempt - problem.branches)
        if attempt == QUICK_STARTS and not work.thread:
            work.thread = release_gil()
        if relax(problem, work, problem.manners[EXPLORE if attempt < QUICK_STARTS else PERSIST]):
            if not has_start:
                return True
            movement = _movement(problem, work, start)
            if movement < least or not solved:
                solved, least = True, movement
                _copy(work.answer, work.best, count)
        elif not solved and (work.distortion < least or attempt == 0):
            least = work.distortion
            _copy(work.q, work.best, count)
        if solved and attempt >= _RIVAL_STARTS:
            break
    _copy(work.best, work.q, count)
    return relax(problem, work, problem.manners[SETTLE])


@kernel(_nrt=False)
def run(
    packed: ArrayHeader, task_number: ArrayHeader, targets: ArrayHeader, starts: ArrayHeader, out: ArrayHeader
) -> int:
    """Do a task for each row of targets. Returns how many rows were solved, or REFUSED less an unsound row's number.

    SEARCH_ONE takes the arguments of `Solver.solve` as they come. The other tasks take rows: targets of 3, 7 or 16
    numbers, and no starts, one for each row, or one for the first, after which each answer starts the next row.
    TRACK stops at an unsolved row and leaves it alone; the others store the nearest miss. If `out` has a spare column,
    it gets the number of sweeps, plus one, negated if the row is unsolved.
    """
    problem, task = view(Problem, packed.data), integer_of(task_number)
    count, has_start = problem.joint_count, not is_none(starts)
    if task == SEARCH_ONE:
        dimensions = dimensions_of(targets, packed)
        is_matrix = dimensions == 2 and targets.shape[0] == 4 and targets.shape[1] == 4
        if not (is_matrix or (dimensions == 1 and targets.shape[0] == 3)):
            return REFUSED
        if has_start and not (dimensions_of(starts, packed) == 1 and starts.shape[0] == count):
            return REFUSED
        rows, width, start_rows, out_width = 1, 16 if is_matrix else 3, 1, count
    else:
        if dimensions_of(targets, packed) != 2 or dimensions_of(out, packed) != 2:
            return REFUSED
        if has_start and (dimensions_of(starts, packed) != 2 or starts.shape[1] != count):
            return REFUSED
        rows, width, out_width = targets.shape[0], targets.shape[1], out.shape[1]
        start_rows = starts.shape[0] if has_start else 1
        if width < 3 or out.shape[0] < rows or out_width < (FEATURES if task == DESCRIBE else count):
            return REFUSED
        if (start_rows != 1 and start_rows < rows) or (task < SEARCH and not has_start):
            return REFUSED

    work = scratch(Work)
    work.thread = release_gil() if rows > _QUICK_ROWS else 0
    solved_rows = 0
    for row in range(rows):
        result, start = skip(out.data, row * out_width), work.q
        sound = read_target(problem, skip(targets.data, row * width), width, work.target)
        if has_start:
            start = skip(starts.data, row * count) if start_rows > 1 or row == 0 else skip(result, -out_width)
            for j in range(count):
                work.q[j] = start[j]
                sound &= abs(start[j]) <= MAX_MAGNITUDE
        if not sound:
            solved_rows = solved_rows if task == TRACK else REFUSED - row
            break
        if task == DESCRIBE:
            describe_target(problem, work)
            _copy(work.features, result, FEATURES)
            continue
        work.sweeps = 0
        solved = has_start and relax(problem, work, problem.manners[task if task < SEARCH else FOLLOW])
        if not solved and task >= SEARCH:
            solved = _search(problem, work, start, has_start)
        if not solved and task == TRACK:
            break
        solved_rows += solved
        _copy(work.answer if solved else work.q, result, count)
        if out_width > count:
            result[count] = 1 + work.sweeps if solved else -1 - work.sweeps
    if work.thread:
        take_gil(work.thread)
    return solved_rows
