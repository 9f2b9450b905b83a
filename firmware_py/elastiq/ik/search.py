"""The solver's one kernel. Every task goes through `run`, so that the sweep is compiled and loaded only once."""

import math

from elastiq.ik.boundary import (
    ANY_ORDER,
    C_ORDER,
    WRITABLE,
    ArrayHeader,
    dimensions_of,
    in_c_order,
    integer_of,
    is_none,
    new_array,
    new_integer,
    new_none,
    release_gil,
    skip,
    take_gil,
)
from elastiq.ik.branches import changes_branch, movement, take_nearest_turns
from elastiq.ik.elastic.goals import MAX_MAGNITUDE, read_target
from elastiq.ik.elastic.model import FEATURES, Problem, Work
from elastiq.ik.elastic.sweep import relax
from elastiq.ik.guesses import describe_target, find_cell, predict, scatter
from elastiq.ik.structs import Table, scratch, view
from elastiq.jit import kernel, step
from elastiq.kinematics.quaternion import dot, subtract

# Tasks. Those up to CHECK relax once from the start, in the manner with that number in MANNERS.
TRACK, FOLLOW, EXPLORE, PERSIST, SETTLE, CHECK, SEARCH, QUICK, DESCRIBE = range(9)
MANNERS = [
    # Manner's fields: sweeps, patience, gain, softness, softening, step, wraps, polishes
    (100, 8, 0.9, 0.02, 1.0, 0.35, False, True),
    (100, 8, 0.9, 0.02, 1.0, 0.35, False, False),
    (30, 1, 0.64, 0.03, 1.0, 3.0, True, False),
    (100, 3, 0.7, 0.02, 1.0, 2.0, True, False),
    (200, 6, 0.9995, 0.2, 3.0, 0.35, False, False),
    (0, 0, 0.0, 0.0, 1.0, 0.0, False, False),
]
REFUSED = -1  # less the row's number, if it is one row that is not sound
QUICK_STARTS = 16  # then the search turns patient

_MOST_EXCESS = 0.2  # a prediction further than this past a limit is not worth a sweep
_QUICK_ROWS = 16  # more than this let other threads run
_RIVAL_STARTS = 48  # tried for an answer on the branch of the caller's start
_HOPELESS_STARTS, _CLOSE_MISS = 150, 0.1  # past these, only a miss with less distortion keeps the search going
_TOO_FAR_STARTS = 4  # only to find the nearest miss
_NEARBY = 1.0  # an answer this near the start is the one that the caller wants, whatever lies between
_OTHER_BRANCH = 1e18  # outweighs any movement


@step(forceinline=True)
def copy(source: Table[float], destination: Table[float], count: int) -> None:
    for j in range(count):
        destination[j] = source[j]


@step(forceinline=True)
def _search(problem: Problem, work: Work, start: Table[float], has_start: bool, solved: bool, quick: bool) -> bool:
    """Relax from one guess after another. Leaves the answer in `work.answer`, or the nearest miss in `work.q`.

    With no start the first answer wins. A start here has led nowhere or, if `solved`, to another branch: then an answer
    on its own branch wins, or else the nearest. A `quick` search gives up after the starts that usually suffice.
    """
    count, least = problem.joint_count, math.inf
    if solved:
        least = _OTHER_BRANCH * (1.0 + movement(problem, work, start))
        copy(work.answer, work.best, count)
    describe_target(problem, work)
    cell, offset = find_cell(problem, work), subtract(work.target.position, problem.shoulder)
    too_far = dot(offset, offset) > problem.reach * problem.reach
    starts = QUICK_STARTS if quick else problem.max_starts
    for attempt in range(-problem.branches, problem.branches + _TOO_FAR_STARTS if too_far else starts):
        if attempt >= (_RIVAL_STARTS if solved else problem.max_starts if least < _CLOSE_MISS else _HOPELESS_STARTS):
            break
        if attempt >= problem.branches:
            scatter(problem, work, attempt - problem.branches)
        else:  # the cell's branches come round twice: those within the limits, then those just past one
            excess = predict(problem, work, cell, attempt + problem.branches if attempt < 0 else attempt)
            if (excess == 0.0) != (attempt < 0) or excess > _MOST_EXCESS:
                continue
        if relax(problem, work, problem.manners[EXPLORE if attempt < QUICK_STARTS else PERSIST]):
            if not has_start:
                return True
            take_nearest_turns(problem, work, start)
            cost = (_OTHER_BRANCH if changes_branch(problem, work, start) else 1.0) * (
                1.0 + movement(problem, work, start)
            )
            if cost < least or not solved:
                solved, least = True, cost
                copy(work.answer, work.best, count)
            if problem.has_branches and least < _OTHER_BRANCH:
                break
        elif not solved and (work.distortion < least or least == math.inf):
            least = work.distortion
            copy(work.q, work.best, count)
    copy(work.best, work.q, count)
    return not quick and relax(problem, work, problem.manners[SETTLE])


@kernel(_nrt=False)
def run(
    packed: ArrayHeader, task_number: ArrayHeader, targets: ArrayHeader, starts: ArrayHeader, out: ArrayHeader
) -> ArrayHeader:
    """Do a task for each row of targets. Returns how many rows were solved, or REFUSED less an unsound row's number.

    Targets are rows of 3, 7 or 16 numbers. There are no starts, one for each row, or one for the first, after which
    each answer starts the next row. TRACK stops at an unsolved row and leaves it alone; the others store the nearest
    miss. If `out` has a spare column, it gets the number of sweeps, plus one, negated if the row is unsolved.

    QUICK takes the arguments of `Solver.solve` as they come, and no `out`. It returns what SEARCH would, as a new
    array, or None where the arguments need converting or the search would be long.
    """
    problem, task = view(Problem, packed.data), integer_of(task_number)
    count, has_start, quick = problem.joint_count, not is_none(starts), task == QUICK
    if quick:
        dimensions = dimensions_of(targets, packed, ANY_ORDER)
        is_matrix = dimensions == 2 and targets.shape[0] == 4 and targets.shape[1] == 4
        if not (is_matrix or (dimensions == 1 and targets.shape[0] == 3)):
            return new_none()
        if has_start and not (dimensions_of(starts, packed, C_ORDER) == 1 and starts.shape[0] == count):
            return new_none()
        rows, width, start_rows, out_width = 1, 16 if is_matrix else 3, 1, count
    else:
        if dimensions_of(targets, packed, C_ORDER) != 2 or dimensions_of(out, packed, WRITABLE) != 2:
            return new_integer(REFUSED)
        if has_start and (dimensions_of(starts, packed, C_ORDER) != 2 or starts.shape[1] != count):
            return new_integer(REFUSED)
        rows, width, out_width = targets.shape[0], targets.shape[1], out.shape[1]
        start_rows = starts.shape[0] if has_start else 1
        if not (width == 3 or width == 7 or width == 16):
            return new_integer(REFUSED)
        if out.shape[0] < rows or out_width < (FEATURES if task == DESCRIBE else count):
            return new_integer(REFUSED)
        if (start_rows != 1 and start_rows < rows) or (task < SEARCH and not has_start):
            return new_integer(REFUSED)

    work = scratch(Work)
    thread = release_gil() if rows > _QUICK_ROWS or task == SEARCH else 0
    numbers = in_c_order(targets, work.step)
    results, solved_rows = work.best if quick else out.data, 0
    for row in range(rows):
        result, start = skip(results, row * out_width), work.q
        sound = read_target(problem, skip(numbers, row * width), width, work.target)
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
            copy(work.features, result, FEATURES)
            continue
        work.sweeps = 0
        solved = has_start and relax(problem, work, problem.manners[task if task < SEARCH else FOLLOW])
        if task >= SEARCH and (
            not solved or (movement(problem, work, start) > _NEARBY * _NEARBY and changes_branch(problem, work, start))
        ):
            solved = not (quick and has_start) and _search(problem, work, start, has_start, solved, quick)
        solved_rows += solved
        if quick or (task == TRACK and not solved):
            break
        copy(work.answer if solved else work.q, result, count)
        if out_width > count:
            result[count] = 1 + work.sweeps if solved else -1 - work.sweeps
    if thread:
        take_gil(thread)
    if not quick:
        return new_integer(solved_rows)
    return new_array(work.answer, count) if solved_rows == 1 else new_none()
