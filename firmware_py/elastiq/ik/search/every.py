"""`Solver.solve_all`: the roots of a closed form, or else one start after another until no new answer comes.

The starts ignore the limits, since a limit can wall an answer off from most of them. Only its callers load this.
"""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.elastic.constraints import within_range
from elastiq.ik.elastic.goals import OneTarget, is_too_far, read_target
from elastiq.ik.elastic.model import GENERAL, Numbers, Problem, Work
from elastiq.ik.problem import GOAL_DIMENSIONS
from elastiq.ik.search.closed_form import Roots, find_roots, slack
from elastiq.ik.search.entries import relax_work
from elastiq.ik.search.tracking import Relax
from elastiq.ik.seeds.guesses import next_random, scatter
from elastiq.kinematics.angles import wrapped
from elastiq.kinematics.forward import MAX_MOVING_JOINTS
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Ref, Struct, Table, entry, kernel, new_array, scratch

MOST_ANSWERS = 64  # six turning joints have 16 at most

_PATIENCE = 16  # starts in a row, for each joint, that may bring nothing new
_PROBES, _BESIDE = 6, 0.3  # starts round each answer, and the least of their spreads
_SAME = 2e-4  # radians between two polished answers
_DOUBLE_ROOT = 1e-7  # about the square of that
_ALIKE = 0.05  # radians between two of a singular target's endless answers, of which one will do
_FAMILY = 2.0  # answers further apart than this are distinct, even if others join them


class Finder(Struct):
    relax: Relax
    problem: Ref[Problem]
    unlimited: Ref[Problem]  # with no sums, no contacts, and no limit on a joint that repeats every turn
    precise: Ref[Problem]  # the same, with tight tolerances: near a singularity, far-apart joints meet the usual ones
    patience: int


class _Answers(Struct):
    count: int
    q: Annotated[Table[float], MOST_ANSWERS * MAX_MOVING_JOINTS]


def finder(problem: Problem) -> Callable[..., Floats | None]:
    """A function from a target to its answers, end to end, or to None if it is not valid."""
    joints = np.asarray(problem.joints).copy()
    free = int(np.count_nonzero(joints["span"]))
    if (spare := free - GOAL_DIMENSIONS[problem.goal]) > 0:
        raise InputError(
            f"With {spare} to spare of its {free} joints, this chain has endless answers. "
            f"Hold {spare} with solver.holding({{name: value}}), or choose a stricter goal."
        )
    repeats = np.isfinite(joints["dead_zone"]) & (joints["span"] > 0.0)
    joints["lower"][repeats], joints["upper"][repeats] = -math.inf, math.inf
    unlimited = problem.replace(joints=joints, sums=[], contacts=[])
    precise = unlimited.replace(position_tolerance=1e-10, angle_tolerance=1e-10)
    return find_all.bind(
        Finder(relax=relax_work, problem=problem, unlimited=unlimited, precise=precise, patience=_PATIENCE * free)
    )


@kernel()
def _offset(problem: Problem, work: Work, answers: _Answers, index: int) -> float:
    """Set `work.step` to the shortest way from `work.best` to one of the answers, and return its squared length."""
    total = 0.0
    for j in range(len(problem.joints)):
        gap = answers.q[index * len(problem.joints) + j] - work.best[j]
        work.step[j] = gap = wrapped(gap) if problem.joints[j].dead_zone < math.inf else gap
        total += gap * gap
    return total


@kernel()
def _is_apart(problem: Problem, work: Work, answers: _Answers, distance: float) -> bool:
    """Whether `work.best` is at least this far from each of the answers."""
    for index in range(answers.count):  # noqa: SIM110  Kernels have no generators.
        if _offset(problem, work, answers, index) < distance * distance:
            return False
    return True


@kernel()
def _is_new(problem: Problem, work: Work, seen: _Answers) -> bool:
    """Take `work.answer` as `work.best`, and say whether it differs from all that were seen."""
    copy(work.answer, work.best, len(problem.joints))
    return _is_apart(problem, work, seen, _SAME)


@kernel()
def _append(problem: Problem, q: Table[float], answers: _Answers) -> None:
    copy(q, answers.q[answers.count * len(problem.joints) :], len(problem.joints))
    answers.count += 1


@kernel()
def _is_allowed(finder: Finder, work: Work) -> bool:
    """Whether `work.best`, moved by whole turns, is an answer within the limits and clear of the obstacles."""
    problem, excess = finder.problem, 0.0
    for j in range(len(problem.joints)):
        joint, value = problem.joints[j], work.best[j]
        if joint.dead_zone < math.inf:
            value = joint.middle + wrapped(value - joint.middle)  # the turn about `middle` is that nearest to 0
        work.q[j] = within_range(problem, j, value, False)
        excess = max(excess, abs(work.q[j] - value))
    if excess > 0.05:
        return False
    copy(work.q, work.best, len(problem.joints))
    if not finder.relax(problem, work, problem.tracking):
        return False
    copy(work.answer, work.best, len(problem.joints))
    return True


@kernel()
def _answers_between(finder: Finder, work: Work, way: Table[float], share: float, as_good: float) -> bool:
    """Whether an answer lies abreast of the point this share of the `way` from `work.best`."""
    problem, count = finder.unlimited, len(finder.unlimited.joints)
    for j in range(count):
        work.q[j] = work.best[j] + share * way[j]
    if not (finder.relax(problem, work, problem.tracking) and work.distortion < as_good):
        return False
    for j in range(count):
        work.q[j] = work.answer[j] - work.best[j] - share * way[j]
    apart = weighted_sum(way, way, count)
    return 16.0 * weighted_sum(work.q, work.q, count) < apart and abs(weighted_sum(work.q, way, count)) < 0.1 * apart


@kernel()
def _joins_another(finder: Finder, work: Work, kept: _Answers) -> bool:
    """At a singularity, answers run into one another. Then ones as good as `work.best` lie all the way to the other.

    One look could fall on a third answer that is as isolated as they are, so it takes two.
    """
    as_good, way = 4.0 * work.distortion + 1e-16, scratch(Numbers).values
    for index in range(kept.count):
        apart = _offset(finder.unlimited, work, kept, index)
        if apart < _SAME * _SAME:
            return True
        copy(work.step, way, len(finder.unlimited.joints))
        is_near = apart < _FAMILY * _FAMILY and _answers_between(finder, work, way, 0.5, as_good)
        if is_near and _answers_between(finder, work, way, 0.25, as_good):
            return True
    return False


@kernel()
def _probe(problem: Problem, work: Work, seen: _Answers, number: int) -> None:
    """Start beside an answer, on either side in turn. Starts from afar can all miss its twin across a singularity."""
    state, count, spread = number // 2 + 1, len(problem.joints), _BESIDE * 3.0 ** (number % _PROBES // 2)
    for j in range(count):
        state, fraction = next_random(state)
        work.q[j] = seen.q[number // _PROBES * count + j] + (spread if number & 1 else -spread) * fraction


@kernel(inline=True)
def _takes_roots(finder: Finder, work: Work, roots: Roots, kept: _Answers) -> bool:
    """Keep the closed form's answers, unless the target is singular. Then they are only the first starts."""
    problem = finder.problem
    find_roots(problem, work, roots)
    if roots.inside < _DOUBLE_ROOT + 40.0 * problem.arm.flaw or roots.outside < 10.0 * slack(problem):
        return False
    for root in range(roots.count):
        copy(roots.q[6 * root :], work.best, 6)
        if _is_allowed(finder, work) and _is_new(problem, work, kept):
            _append(problem, work.best, kept)
    return True


@kernel(inline=True)
def _search_within_limits(finder: Finder, work: Work, seen: _Answers, kept: _Answers) -> None:
    """Of endless answers, all those seen may break a limit. Starts that keep the limits slide to ones that do not."""
    problem, count = finder.problem, len(finder.problem.joints)
    for attempt in range(seen.count + finder.patience):
        if attempt < seen.count:
            for j in range(count):
                work.q[j] = within_range(problem, j, seen.q[attempt * count + j], True)
        else:
            scatter(problem, work, attempt - seen.count)
        if kept.count < MOST_ANSWERS and finder.relax(problem, work, problem.persisting):
            copy(work.answer, work.best, count)
            is_apart = _is_allowed(finder, work) and _is_apart(problem, work, kept, _ALIKE)
            if is_apart and not _joins_another(finder, work, kept):
                _append(problem, work.best, kept)


@entry()
def find_all(finder: Finder, target: OneTarget) -> Floats | None:
    problem, work, seen, kept = finder.unlimited, scratch(Work), scratch(_Answers), scratch(_Answers)
    roots = scratch(Roots)
    work.sweeps = seen.count = kept.count = roots.count = 0
    valid = read_target(problem, target, work.target)
    is_done = not valid or is_too_far(problem, work.target)
    is_done = is_done or (problem.arm.family != GENERAL and _takes_roots(finder, work, roots, kept))
    attempt, last, probes = 0, -1 if is_done else finder.patience, 0
    while (attempt <= last or probes < _PROBES * seen.count) and seen.count < MOST_ANSWERS:
        if roots.count:
            roots.count -= 1
            copy(roots.q[6 * roots.count :], work.q, 6)
        elif probes < _PROBES * seen.count:
            _probe(problem, work, seen, probes)
            probes += 1
        else:
            scatter(finder.problem, work, attempt)
            attempt += 1
        if not (finder.relax(problem, work, problem.exploring) and _is_new(problem, work, seen)):
            continue
        if not finder.relax(finder.precise, work, problem.following):  # as with too few joints for a rounded target
            copy(work.best, work.q, len(problem.joints))
            finder.relax(problem, work, problem.tracking)
        if _is_new(problem, work, seen):
            _append(problem, work.best, seen)
            last = attempt + finder.patience
            if _is_allowed(finder, work) and not _joins_another(finder, work, kept):
                _append(problem, work.best, kept)
    if seen.count == MOST_ANSWERS:
        _search_within_limits(finder, work, seen, kept)
    return new_array(kept.q[: kept.count * len(problem.joints)], valid)
