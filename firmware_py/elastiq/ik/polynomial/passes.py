"""The evaluator of a model of cells: a guess from the target's cell, then a fixed number of passes of

    q = q + P(target) - P(forward(q))

P is of degree 1 in the tip's pose as a link in the middle of the chain sees it, and is fitted to the patch of joint
space that holds q. So it belongs to the branch of q, and its own error cancels as forward(q) nears the target.

Beside a singularity P is wrong along one direction. Each pass therefore starts from the best point on the line through
the last two, where their errors e and e' give the least |e - g (e - e')|. That is Anderson's mixing, of depth one.

The few targets that are still unsolved get more passes, and the cell's other guesses, up to `MOST_PASSES`.
"""

import math

import numpy as np

from elastiq.ik.elastic.constraints import constrain_sums, within_range
from elastiq.ik.elastic.contacts import constrain_contacts
from elastiq.ik.elastic.goals import error_at_q
from elastiq.ik.elastic.model import POSE, Problem, Work
from elastiq.ik.polynomial.parts import BINS, ERRORS, MOST_PASSES, NEARBY, Cells, Evaluation
from elastiq.ik.search.branches import movement, take_nearest_turns
from elastiq.ik.seeds.guesses import describe_target, find_cell, linear, predict, scatter
from elastiq.kinematics.angles import wrapped
from elastiq.kinematics.quaternion import add, conjugate, cross, dot, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy
from elastiq.native import Rows, Table, kernel, prefetch

TRACKING_PASSES = 6  # a path must be smooth, as well as within the tolerances
SOLVED = 1.0  # a cost is the square of the miss in tolerances

_PASSES_A_START = 16
_GAIN = 0.9  # a pass that does not multiply the cost by less than this has stalled
_PATIENCE = 4  # stalls in a row, from a start that is worth waiting for
_MOST_MIXING = 12.0
_MOST_STEP = 1.0
_MOST_EXCESS = 0.15  # a guess further than this past a limit is not worth a pass
_LAST = 1e6
_LINE = 16  # weights in a line of the cache


@kernel(inline=True)
def seen_from_middle(problem: Problem, work: Work, offset: Vector, turn: Vector) -> tuple[Vector, Vector]:
    """An error in the middle link's frame, where the way to remove it changes least with the joints.

    For the pose goal the offset is that of a point at the wrist, which the tool's swing leaves alone.
    """
    if problem.goal == POSE:
        wrist = work.bodies[max(problem.mount_count - 1, 1)].origin
        offset = add(offset, cross(turn, subtract(wrist, work.tip.origin)))
    back = conjugate(work.bodies[(problem.mount_count + 1) // 2].rotation)
    return rotate(back, offset), rotate(back, turn)


@kernel(inline=True)
def _bin(cells: Cells, j: int, value: float) -> int:
    place = (value - cells.guesses.joints[j].middle) * cells.bins_per_unit[j]
    return cells.bins[j][(math.floor(place) + BINS // 2) & (BINS - 1)]


@kernel()
def make_passes(cells: Cells, problem: Problem, work: Work, fewest: int, patience: int, wraps: bool) -> float:
    """From `work.q`. Leaves the best joints in `work.answer` and returns their cost. `work.sweeps` counts the passes.

    It ends at an answer once `fewest` are counted, and with none after more than `patience` stalls.
    """
    joints, patch, stalls, least = len(problem.joints), 0, 0, math.inf
    per_length2 = 1.0 / (problem.position_tolerance * problem.position_tolerance)
    per_angle2 = 1.0 / (problem.angle_tolerance * problem.angle_tolerance)
    per_metre = cells.guesses.per_metre
    weight, last = per_metre * per_metre, min(work.sweeps + _PASSES_A_START, MOST_PASSES)
    for j in range(joints):
        work.q[j] = work.answer[j] = within_range(problem, j, work.q[j], wraps)
        work.step[j] = 0.0
        patch += _bin(cells, j, work.q[j])
    last_offset = last_turn = 0.0, 0.0, 0.0
    mixes = 0.0
    while True:
        prefetch(cells.slopes[patch * joints], 0)
        prefetch(cells.slopes[patch * joints + joints - 1], ERRORS)
        offset, turn = error_at_q(problem, work)
        cost = max(dot(offset, offset) * per_length2, dot(turn, turn) * per_angle2)
        if len(problem.sums) and constrain_sums(problem, work) > 0.0:
            cost += 2.0 * SOLVED
        stalls = 0 if cost < _GAIN * least else stalls + 1
        if cost < least:
            least = cost
            copy(work.q, work.answer, joints)
        if work.sweeps >= last or (work.sweeps >= fewest if least <= SOLVED else stalls > patience):
            break
        moved, turned = subtract(offset, last_offset), subtract(turn, last_turn)
        last_offset, last_turn = offset, turn
        along = weight * dot(offset, moved) + dot(turn, turned)
        mixing = mixes * along / (weight * dot(moved, moved) + dot(turned, turned) + 1e-26)
        mixing, mixes = min(max(mixing, -_MOST_MIXING), _MOST_MIXING), 1.0
        offset, turn = subtract(offset, scale(moved, mixing)), subtract(turn, scale(turned, mixing))
        (x, y, z), (a, b, c) = seen_from_middle(problem, work, offset, turn)
        x, y, z = scale((x, y, z), per_metre)
        first, patch = patch * joints, 0
        for j in range(joints):
            p, before = cells.slopes[first + j], work.q[j]
            step = float(p[0] * x + p[1] * y + p[2] * z) + float(p[3] * a + p[4] * b + p[5] * c)
            step = step * float(p[6] * cells.slope_units[j]) - mixing * work.step[j]
            step = min(max(step, -_MOST_STEP), _MOST_STEP)
            value = before + step
            if not problem.joints[j].lower <= value <= problem.joints[j].upper:
                value = within_range(problem, j, value, wraps)
                step = wrapped(value - before)
            work.q[j], work.step[j] = value, step
            patch += _bin(cells, j, value)
        work.sweeps += 1
    return least


@kernel(inline=True)
def _touches(problem: Problem, work: Work) -> bool:
    """Whether `work.answer` does."""
    copy(work.answer, work.q, len(problem.joints))
    error_at_q(problem, work)
    work.constraint_count = 0
    return constrain_contacts(problem, work) > 0.0


@kernel()
def _try(cells: Cells, problem: Problem, work: Work, fewest: int, patience: int, wraps: bool) -> float:
    """`make_passes`, where joints that touch something are no answer."""
    cost = make_passes(cells, problem, work, fewest, patience, wraps)
    work.sweeps += 1  # a start costs as much as a pass
    return 2.0 * SOLVED if len(problem.contacts) and cost <= SOLVED and _touches(problem, work) else cost


@kernel(inline=True)
def _likeliest(cells: Cells, work: Work, cell: int, scores: Table[float], is_first: bool) -> int:
    """The cell's branch that is expected to need the fewest passes. It then goes to the back of the queue."""
    branches, best, least = cells.guesses.branches, 0, math.inf
    for branch in range(branches):
        score = linear(cells.scores[cell * branches + branch], work.features) if is_first else scores[branch]
        scores[branch], best, least = score, branch if score < least else best, score if score < least else least
    scores[best] += _LAST
    return best


@kernel(inline=True)
def _fetch(rows: Rows[np.float32], first: int, count: int) -> None:
    """A model outgrows the nearer caches, and waiting for a piece takes as long as a pass."""
    for index in range(0, count * rows.shape[1] + _LINE - 1, _LINE):
        prefetch(rows[first], index)


@kernel()
def estimate_by_cells(cells: Cells, problem: Problem, state: Evaluation, current: Table[float], follows: bool) -> bool:
    """Set `state.best` for the target in `state.work`, and say whether it is an answer. `current` may be empty.

    Given current joints it starts from them. Unless it `follows`, it goes on to the guesses if that leads to no answer
    nearby, and then takes the answer that moves least.
    """
    work, joints, guesses = state.work, len(problem.joints), cells.guesses
    work.sweeps, least, nearest = 0, math.inf, math.inf
    if len(current):
        copy(current, work.q, joints)
        least = _try(cells, problem, work, TRACKING_PASSES if follows else cells.warm_passes, _PATIENCE, False)
        copy(work.answer, state.best, joints)
        nearest = movement(problem, work, current) if least <= SOLVED else math.inf
        if follows or nearest <= NEARBY * NEARBY:
            return least <= SOLVED
    describe_target(guesses, work)
    cell, branches = cells.leaves[find_cell(guesses, work)], guesses.branches
    _fetch(cells.scores, cell * branches, branches)
    _fetch(guesses.coefficients, cell * branches * joints, joints)
    # The cell's guesses come round three times: those within the limits, those just past one, and all with patience.
    for attempt in range(3 * branches + MOST_PASSES):
        lap = 0 if attempt < branches else attempt // branches
        if lap < 3:
            excess = predict(guesses, work, cell, _likeliest(cells, work, cell, state.distances, attempt == 0))
            if lap < 2 and (excess > _MOST_EXCESS or (excess > 0.0) != (lap == 1)):
                continue
        else:
            scatter(guesses, work, attempt - 3 * branches)
        if lap >= 2 and attempt & 1 == 0:  # a joint that is held at a limit can trap the passes short of an answer
            make_passes(cells, cells.unbound, work, 0, 1, True)
            copy(work.answer, work.q, joints)
        fewest = cells.cold_passes + (work.sweeps if len(current) else 0)
        cost = _try(cells, problem, work, fewest, 1 if lap < 2 else _PATIENCE, True)
        if len(current) and cost <= SOLVED:
            take_nearest_turns(problem, work, current)
            moved = movement(problem, work, current)
            if moved < nearest:
                least, nearest = cost, moved
                copy(work.answer, state.best, joints)
        elif cost < least or least == math.inf:
            least = cost
            copy(work.answer, state.best, joints)
        if work.sweeps >= MOST_PASSES or (least <= SOLVED and (len(current) == 0 or lap >= 2)):
            break
    return least <= SOLVED
