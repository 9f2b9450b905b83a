"""The search: relaxing from one start after another, and choosing the answer that suits the caller's start."""

import math

from elastiq.ik.elastic.goals import begin, is_too_far
from elastiq.ik.elastic.model import GENERAL, Problem, Work
from elastiq.ik.elastic.sweep import relax
from elastiq.ik.search.branches import changes_branch, crosses_singularity, find_mirror, movement, take_nearest_turns
from elastiq.ik.search.closed_form import Roots, find_roots, slack
from elastiq.ik.seeds.guesses import describe_target, find_cell, predict, scatter
from elastiq.kinematics.vectors import copy
from elastiq.native import Table, kernel, scratch

MAX_STARTS = 1000
QUICK_STARTS = 16  # then the search turns patient

_MOST_EXCESS = 0.2  # a prediction further than this past a limit is not worth a sweep
_RIVAL_STARTS = 48  # tried for an answer on the branch of the caller's start
_SCOUT_AT, _SCOUTS = 20, 56  # after the first many starts, the second many that ignore the limits
_ARRIVED = 1e-4  # a distortion that more sweeps might remove
_CERTAIN = 40.0  # slacks from a singularity, beyond which every answer lies beside a root of the closed form
_TOO_FAR_STARTS = 4  # only to find the nearest miss
_NEARBY = 1.0  # an answer this near the start is the one that the caller wants, whatever lies between
_SURE_SWEEPS = 2  # an answer that took more may have overshot a singularity
_PASSING = 0.05  # a shorter move across one is no jump, but a path that goes through it
_OTHER_BRANCH = 1e18  # outweighs any movement


@kernel(inline=True)
def _follow(problem: Problem, work: Work, start: Table[float]) -> tuple[bool, bool]:
    """Relax from the start. Returns whether that gave an answer, and whether it is on the start's branch."""
    if not relax(problem, work, problem.following):
        return False, False
    moved = movement(problem, work, start)
    if moved > _NEARBY * _NEARBY:
        return True, not changes_branch(problem, work, start)
    may_have_flipped = moved > _PASSING * _PASSING and work.sweeps > _SURE_SWEEPS
    if may_have_flipped and problem.has_branches and crosses_singularity(problem, work, start, 0.0):
        find_mirror(problem, work, start)
    return True, True


@kernel()
def _scout(problem: Problem, work: Work) -> tuple[bool, bool]:
    """Returns whether it found an answer, and whether the target would be in reach with no limits and no obstacles.

    Without them most starts arrive, so a few show a target to be out of reach. Those that do arrive lead to the answers
    that lie against a limit, which the limit itself hides from most starts.
    """
    in_reach = False
    for attempt in range(_SCOUTS):
        scatter(problem, work, MAX_STARTS + attempt)
        relax(problem, work, problem.scouting)
        if work.distortion - work.violation < _ARRIVED:
            in_reach = True
            if relax(problem, work, problem.persisting):
                return True, True
    return False, in_reach


@kernel(inline=True)
def _starts_worth_making(distortion: float) -> int:
    """The closer the nearest miss, the likelier that an answer is hiding beside it."""
    return MAX_STARTS if distortion < 3e-3 else 400 if distortion < 0.1 else 150


@kernel(inline=True)
def _search(problem: Problem, work: Work, start: Table[float], solved: bool, quick: bool) -> bool:
    """Relax from one guess after another. Leaves the answer in `work.answer`, or the nearest miss in `work.q`.

    With an empty start the first answer wins. Any other has led nowhere or, if `solved`, to another branch: then an
    answer on its own branch wins, or else the nearest. A `quick` search makes only the starts that usually suffice.
    """
    count, least = len(problem.joints), math.inf
    if solved:
        least = _OTHER_BRANCH * (1.0 + movement(problem, work, start))
        copy(work.answer, work.best, count)
    describe_target(problem, work)
    cell, roots, rooted_until, is_certain = find_cell(problem, work), scratch(Roots), 0, False
    too_far = not quick and is_too_far(problem, work.target)
    starts = QUICK_STARTS if quick else MAX_STARTS
    for attempt in range(-problem.branches, problem.branches + _TOO_FAR_STARTS if too_far else starts):
        if attempt >= (_RIVAL_STARTS if solved else _starts_worth_making(least)):
            break
        if quick and attempt == problem.branches and is_too_far(problem, work.target):
            break
        if attempt == QUICK_STARTS and problem.arm.family != GENERAL:
            find_roots(problem, work, roots)
            rooted_until = attempt + roots.count
            is_certain = min(roots.inside, roots.outside) > _CERTAIN * slack(problem)
        if is_certain and attempt == rooted_until:
            break
        found = False
        if attempt == max(_SCOUT_AT, rooted_until) and not solved:
            found, in_reach = _scout(problem, work)
            if not (in_reach or least < _ARRIVED):
                break
        if found:
            copy(work.answer, work.q, count)
        elif QUICK_STARTS <= attempt < rooted_until:
            copy(roots.q[count * (attempt - QUICK_STARTS) :], work.q, count)
        elif attempt >= problem.branches:
            scatter(problem, work, attempt - problem.branches)
        else:  # the cell's branches come round twice: those within the limits, then those just past one
            excess = predict(problem, work, cell, attempt + problem.branches if attempt < 0 else attempt)
            if (excess == 0.0) != (attempt < 0) or excess > _MOST_EXCESS:
                continue
        if relax(problem, work, problem.exploring if attempt < QUICK_STARTS else problem.persisting):
            if len(start) == 0:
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
    return not quick and relax(problem, work, problem.settling)


@kernel()
def solve(problem: Problem, work: Work, target: Table[float], start: Table[float], quick: bool) -> tuple[bool, bool]:
    """Returns whether the target and start were valid, and whether `work.answer` holds an answer.

    A `quick` call gives the same answer or none. Every entry point calls this one copy, since two that were optimised
    apart would round differently.
    """
    if not begin(problem, work, target, start):
        return False, False
    solved = False
    if len(start):
        solved, on_branch = _follow(problem, work, start)
        if on_branch or quick:
            return True, on_branch
    return True, _search(problem, work, start, solved, quick)
