"""A beam search over the postures that a path allows. Only callers of `Solver.solve_path` load this.

At each target, a chain with joints to spare has curves of answers: its self-motions. Limits cut them into pieces, which
split and vanish as the target moves, and a path can be followed only through those that last. So the search keeps a
spread of postures at every knot, which is one target in many. Each goes on to the next knot by the least movement, and
also a little each way along its self-motion. Of those, the ones furthest apart are kept.
"""

import math

from elastiq.ik.elastic.goals import read_target
from elastiq.ik.elastic.model import AXIS, PITCH, POSE, Iteration, Numbers, Problem, Target, Work
from elastiq.ik.elastic.sweep import project_on_null_space
from elastiq.ik.search.tracking import Relax
from elastiq.ik.seeds.guesses import next_random
from elastiq.kinematics.quaternion import conjugate, dot, multiply, subtract
from elastiq.kinematics.vectors import copy
from elastiq.native import Out, Ref, Rows, Struct, Table, entry, kernel, scratch

_LONGEST_EDGE = 0.4  # that a joint may move between two knots with rows between them
_EDGE_SHARE = 0.6  # of what those rows' steps allow, since they will not all be equal
_NUDGE = 0.15  # along a self-motion, from one knot to the next
_INWARD = 2.0  # how much the way from the limits counts in a nudge's direction, beside chance
_SOFT = 1e-3  # damping, under which a direction that hardly moves the tip counts as self-motion
_NUDGED_SHARE = 0.7  # of its squared distance from the rest, so that a posture is not nudged for little gain
_DISTINCT = 1e-3
_OVER_RELAXATION = 1.7


class Path(Struct):
    relax: Relax
    problem: Ref[Problem]
    hasty: Iteration  # from knot to knot
    targets: Rows[float]
    knots: Table[int]  # rows of `targets`, from the first to the last
    max_step: float


class Posture(Struct):
    parent: int  # its place among the postures
    cost: float  # the sum of the squared steps since the start
    room: float  # the squared distance to the nearest that is kept
    share: float


class Beam(Struct):
    """Knot k has `counts[k]` postures, from place `firsts[k]`. The places after the last knot's are for candidates."""

    firsts: Table[int]
    counts: Table[int]
    postures: Table[Posture]
    q: Rows[float]
    by_joint: Rows[float]  # the candidates, a row for each joint, and one more row to work in
    home: Rows[float]  # for the last knots, joints that lead to where a closed path must end; or no rows


@kernel()
def _distance(problem: Problem, a: Target, b: Target) -> float:
    """In what the goal constrains: radians, or their worth in distance."""
    offset, turn = subtract(a.position, b.position), 0.0
    if problem.goal == POSE:
        _, x, y, z = multiply(a.rotation, conjugate(b.rotation))
        turn = 4.0 * (x * x + y * y + z * z)
    elif problem.goal == AXIS:
        turn = dot(subtract(a.axis, b.axis), subtract(a.axis, b.axis))
    elif problem.goal == PITCH:
        turn = (math.asin(max(min(a.axis[2], 1.0), -1.0)) - math.asin(max(min(b.axis[2], 1.0), -1.0))) ** 2
    return math.sqrt(dot(offset, offset) * problem.per_metre * problem.per_metre + turn)


@entry(nogil_rows=64)
def measure_path(problem: Problem, targets: Rows[float], out: Out[Rows[float]]) -> int:
    """Each target's distance from the one before, and from the first. Returns how many leading targets are valid."""
    first, before, target = scratch(Target), scratch(Target), scratch(Target)
    for row in range(len(targets)):
        if not read_target(problem, targets[row], target):
            return row
        if row == 0:
            first.position, first.rotation, first.axis = target.position, target.rotation, target.axis
        out[row][0], out[row][1] = (
            _distance(problem, before if row else first, target),
            _distance(problem, first, target),
        )
        before.position, before.rotation, before.axis = target.position, target.rotation, target.axis
    return len(targets)


@kernel()
def _aim(path: Path, work: Work, row: int) -> None:
    work.sweeps = 0
    read_target(path.problem, path.targets[row], work.target)


@kernel()
def _apart(a: Table[float], b: Table[float], count: int) -> tuple[float, float]:
    """The largest difference, and the sum of their squares."""
    largest, total, j = 0.0, 0.0, 0
    while j < count:
        gap = abs(a[j] - b[j])
        largest, total, j = gap if gap > largest else largest, total + gap * gap, j + 1
    return largest, total


@kernel(inline=True)
def _longest_edge(path: Path, knot: int) -> float:
    """The most that a joint may move from the knot before."""
    rows = path.knots[knot] - path.knots[knot - 1]
    return max(path.max_step, min(_EDGE_SHARE * rows * path.max_step, _LONGEST_EDGE))


@kernel()
def _offer(path: Path, beam: Beam, knot: int, parent: int, q: Table[float], share: float, place: int) -> int:
    """Make `q` the candidate at `place`, if it is no jump from its parent. Returns the next free place."""
    largest, squared = _apart(q, beam.q[parent], beam.q.shape[1])
    if not largest <= _longest_edge(path, knot):
        return place
    posture = beam.postures[place]
    posture.parent, posture.room, posture.share = parent, math.inf, share
    posture.cost = beam.postures[parent].cost + squared / (path.knots[knot] - path.knots[knot - 1])
    copy(q, beam.q[place], beam.q.shape[1])
    return place + 1


@kernel()
def _branch_out(path: Path, beam: Beam, work: Work, knot: int, parent: int, place: int) -> int:
    """Offer a posture's three successors."""
    problem, count, direction = path.problem, beam.q.shape[1], scratch(Numbers).values
    iteration = problem.tracking if path.knots[knot] - path.knots[knot - 1] == 1 else path.hasty
    copy(beam.q[parent], work.q, count)
    if path.relax(problem, work, iteration):
        place = _offer(path, beam, knot, parent, work.answer, 1.0, place)
    copy(work.q, work.best, count)
    state = parent + 1
    for j in range(count):
        state, fraction = next_random(state)
        joint = problem.joints[j]
        off_centre = (2.0 * work.q[j] - joint.lower - joint.upper) / (joint.upper - joint.lower)
        inward = -off_centre * off_centre * off_centre if joint.upper - joint.lower < math.inf else 0.0
        direction[j] = fraction + _INWARD * inward if joint.span > 0.0 else 0.0
    home = knot - len(path.knots) + len(beam.home)
    for j in range(count if home >= 0 and parent & 1 == 0 else 0):  # half of them make for where the path must end
        direction[j] = beam.home[home][j] - work.q[j]
    if project_on_null_space(problem, work, direction, _SOFT) > 1e-3:
        nudge = min(_NUDGE, 0.7 * _longest_edge(path, knot))
        for side in range(2):
            for j in range(count):
                work.q[j] = work.best[j] + (nudge if side else -nudge) * direction[j]
            if path.relax(problem, work, path.hasty):
                place = _offer(path, beam, knot, parent, work.answer, _NUDGED_SHARE, place)
    return place


@kernel(inline=True)
def _measure_gaps(beam: Beam, q: Table[float], candidates: int) -> Table[float]:
    """Each candidate's squared distance from `q`. Joint by joint, many are measured at once."""
    gaps = beam.by_joint[len(q)]
    for other in range(candidates):
        gaps[other] = 0.0
    for j in range(len(q)):
        values, value = beam.by_joint[j], q[j]
        for other in range(candidates):
            gaps[other] += (values[other] - value) * (values[other] - value)
    return gaps


@kernel()
def _keep_spread(beam: Beam, knot: int, first: int, end: int, chosen: int) -> None:
    """Keep the `chosen` candidate, then again and again the one that is furthest from all those kept."""
    count, kept = beam.q.shape[1], 0
    for other in range(first, end):
        for j in range(count):
            beam.by_joint[j][other - first] = beam.q[other][j]
    while chosen >= 0 and beam.firsts[knot] + kept < beam.firsts[knot + 1]:
        place, kept = beam.firsts[knot] + kept, kept + 1
        copy(beam.q[chosen], beam.q[place], count)
        beam.postures[place].parent, beam.postures[place].cost = (
            beam.postures[chosen].parent,
            beam.postures[chosen].cost,
        )
        chosen, most, gaps = -1, _DISTINCT * _DISTINCT, _measure_gaps(beam, beam.q[place], end - first)
        for other in range(first, end):
            posture, gap = beam.postures[other], gaps[other - first]
            posture.room = room = gap if gap < posture.room else posture.room
            if room * posture.share > most:
                chosen, most = other, room * posture.share
    beam.counts[knot] = kept


@kernel()
def _cheapest(beam: Beam, first: int, end: int) -> int:
    best = -1
    for place in range(first, end):
        if best < 0 or beam.postures[place].cost < beam.postures[best].cost:
            best = place
    return best


@entry(nogil_rows=1)
def search(path: Path, beam: Beam, begin: int, route: Out[Rows[float]]) -> int:
    """Go on from knot `begin`. Returns how many knots were reached, and fills `route` with the cheapest way there."""
    work, knots, count = scratch(Work), len(path.knots), beam.q.shape[1]
    first, reached = beam.firsts[knots], begin + 1
    while reached < knots:
        _aim(path, work, path.knots[reached])
        parents, end, home = beam.firsts[reached - 1], first, reached - knots + len(beam.home)
        for parent in range(parents, parents + (beam.counts[reached - 1] if home >= 0 else 0)):
            end = _offer(path, beam, reached, parent, beam.home[home], 1.0, end)
        chosen = _cheapest(beam, first, end)
        if home < 0 or reached < knots - 1:
            for parent in range(parents, parents + beam.counts[reached - 1]):
                end = _branch_out(path, beam, work, reached, parent, end)
        if end == first:
            break
        _keep_spread(beam, reached, first, end, chosen if chosen >= 0 else _cheapest(beam, first, end))
        reached += 1
    place = _cheapest(beam, beam.firsts[reached - 1], beam.firsts[reached - 1] + beam.counts[reached - 1])
    for knot in range(reached - 1, -1, -1):
        copy(beam.q[place], route[knot], count)
        place = beam.postures[place].parent
    return reached


@entry(nogil_rows=1)
def trace_back(path: Path, route: Out[Rows[float]]) -> int:
    """Fill `route` backwards from its last knot, by the least movement. Returns the earliest knot that it reaches."""
    work, count = scratch(Work), route.shape[1]
    for knot in range(len(route) - 1, 0, -1):
        _aim(path, work, path.knots[knot - 1])
        copy(route[knot], work.q, count)
        solved = path.relax(path.problem, work, path.hasty)
        if not (solved and _apart(work.answer, route[knot], count)[0] <= _longest_edge(path, knot)):
            return knot
        copy(work.answer, route[knot - 1], count)
    return 0


@entry(nogil_rows=1)
def tighten(path: Path, route: Out[Rows[float]], passes: int) -> None:
    """Pull the route taut, as an elastic band: each knot slides along its self-motion to between its neighbours."""
    work, count = scratch(Work), route.shape[1]
    for _ in range(passes):
        for knot in range(1, len(route) - 1):
            before, here, after = route[knot - 1], route[knot], route[knot + 1]
            share = (path.knots[knot] - path.knots[knot - 1]) / (path.knots[knot + 1] - path.knots[knot - 1])
            for j in range(count):
                work.q[j] = here[j] + _OVER_RELAXATION * (before[j] + share * (after[j] - before[j]) - here[j])
            _aim(path, work, path.knots[knot])
            solved = path.relax(path.problem, work, path.hasty)
            joins = solved and _apart(work.answer, before, count)[0] <= _longest_edge(path, knot)
            if joins and _apart(work.answer, after, count)[0] <= _longest_edge(path, knot + 1):
                copy(work.answer, here, count)


@entry(nogil_rows=1)
def fill(path: Path, route: Rows[float], begin: int, out: Out[Rows[float]]) -> int:
    """Solve the rows after knot `begin`, each from the one before and towards the route's next knot.

    With no route, it takes the least movement. Returns how many leading rows of `out` are then done.
    """
    work, count, knot = scratch(Work), out.shape[1], begin
    for row in range(path.knots[begin] + 1, len(out)):
        before = out[row - 1]
        knot += row > path.knots[knot]
        for j in range(count):
            work.q[j] = before[j] + ((route[knot][j] - before[j]) / (path.knots[knot] - row + 1) if len(route) else 0.0)
        _aim(path, work, row)
        solved = path.relax(path.problem, work, path.problem.tracking)
        if not (solved and _apart(work.answer, before, count)[0] <= path.max_step):
            return row
        copy(work.answer, out[row], count)
    return len(out)
