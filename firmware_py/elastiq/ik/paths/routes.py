"""Finding joints for every row of a path: by the least movement if that will do, and else by ever wider beams."""

import math
from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.ik.elastic.model import Problem
from elastiq.ik.paths.beam import Beam, Path, Posture, fill, search, tighten, trace_back
from elastiq.ik.search.entries import relax_work
from elastiq.native import dtype_of

_FIRST_WIDTH = 4
# After each dead end in one place: the beam's width; how many knots it backs up; whether it doubles those knots, which
# lets the spare joints move twice as fast; and round how many knots every row becomes one.
_EFFORTS = (
    (10, 10, False, 0),
    (10, 30, True, 1),
    (16, 150, False, 1),
    (32, 300, True, 2),
    (96, math.inf, False, 4),
)
_KNOT_SPACING = 0.15  # radians of the tip's turning, or their worth in distance
_LEAST_KNOTS, _MOST_ROWS_A_KNOT = 48, 48
_BRIDGE_KNOTS = (2, 8)  # on each side of where a route could not be filled in, that are searched again
_PAST = 3  # knots beyond a dead end for which the beam stays wide
_PASSES, _PASS_KNOTS = 4, 4000  # of tightening: the least, and passes times knots for a short route
_MOST_REFINEMENTS = 20  # of the knots, where a route through them could not be filled in
_MOST_POSTURES = 4_000_000  # bounds the memory of a beam


class Router:
    """`q` has `done` good rows: at first those of the least movement, and then the most that any search reached."""

    def __init__(self, problem: Problem, targets: Floats, spacings: Floats, first: Floats, max_step: float) -> None:
        hasty = problem.following.replace(max_sweeps=12, patience=1, gain=0.7)
        self._path = Path(relax=relax_work, problem=problem, hasty=hasty, targets=targets, max_step=max_step)
        self._path.knots = np.array([0, len(targets) - 1])
        self._spacings, self._first = spacings, first
        self.q = np.empty((len(targets), len(first)))
        self.q[0] = first
        self.done = fill(self._path, self.q[:0], 0, self.q)

    def search(self, last: Floats | None, require_answers: Callable[[range, Floats], None] | None) -> bool:
        """Whether it finds a way, which must end on `last` if that is given.

        The beam is narrow, and widens only before a dead end. `require_answers` is shown the rows of each, and the
        joints before them, so that it can end a hopeless search by raising. Without it, this is a `_bridge`, which
        tries less hard.
        """
        knots, widths = self._even_knots(), np.full(len(self.q), _FIRST_WIDTH)
        efforts = _EFFORTS if require_answers else _EFFORTS[:2]
        beam, begin, effort, dead_end, refinements = None, 0, 0, -1, 0
        while True:
            self._path.knots = knots
            route, beam = np.empty((len(knots), len(self._first))), self._beam(widths[knots], last, beam, begin)
            stuck = search(self._path, beam, begin, route)
            if stuck == len(knots):
                if (done := self._fill(route, len(self.q), require_answers is not None)) == len(self.q):
                    return True
                stuck, refinements = int(np.searchsorted(knots, done)), refinements + 1
                begin, finer = _refined(knots, stuck, refinements)
                if len(finer) > len(knots) and refinements <= _MOST_REFINEMENTS:
                    knots = finer
                    continue
            if require_answers:
                require_answers(range(knots[stuck - 1] + 1, knots[stuck] + 1), route[stuck - 1])
            if knots[stuck] > dead_end:
                effort, dead_end = 0, int(knots[min(stuck + _PAST, len(knots) - 1)])
            if effort == len(efforts) or len(knots) * efforts[effort][0] > _MOST_POSTURES:
                self._fill(route[:stuck], int(knots[stuck - 1]) + 1, False)
                return False
            (width, back, doubles, around), effort = efforts[effort], effort + 1
            begin = int(max(stuck - back, 0))
            part = widths[knots[begin] + 1 : dead_end + 1]
            np.maximum(part, width, out=part)
            halfway = (knots[begin:stuck] + knots[begin + 1 : stuck + 1]) // 2
            knots = _refined(knots, stuck, around)[1] if around else knots
            knots = np.union1d(knots, halfway) if doubles else knots

    def _even_knots(self) -> Ints:
        spacing = min(_KNOT_SPACING, self._spacings.sum() / _LEAST_KNOTS) or 1.0
        progress = np.cumsum(np.maximum(self._spacings / spacing, 1.0 / _MOST_ROWS_A_KNOT))
        return np.union1d([0, len(progress) - 1], np.flatnonzero(np.diff(np.floor(progress))) + 1)

    def _beam(self, widths: Ints, last: Floats | None, earlier: Beam | None, begin: int) -> Beam:
        """An empty beam, but for what an earlier one had up to knot `begin`."""
        firsts = np.append(0, np.cumsum(widths))
        places = firsts[-1] + 4 * widths.max()
        counts, postures = np.ones(len(widths), np.int64), np.zeros(places, dtype_of(Posture))
        q, home = np.empty((places, len(self._first))), np.empty((0, len(self._first)))
        q[0] = self._first
        if earlier is not None:
            kept = firsts[begin + 1]
            counts[: begin + 1] = np.asarray(earlier.counts)[: begin + 1]
            postures[:kept], q[:kept] = np.asarray(earlier.postures)[:kept], np.asarray(earlier.q)[:kept]
        if last is not None:
            home = np.tile(last, (len(widths), 1))
            home = home[trace_back(self._path, home) :]
        by_joint = np.empty((len(self._first) + 1, places - firsts[-1]))
        return Beam(firsts=firsts, counts=counts, postures=postures, q=q, by_joint=by_joint, home=home)

    def _fill(self, route: Floats, rows: int, may_bridge: bool) -> int:
        """Solve the leading rows along the route, pulled taut if it is whole. Returns how many."""
        q, knots = np.empty_like(self.q), self._path.knots
        q[0] = self._first
        if rows == len(q) and may_bridge:
            tighten(self._path, route, max(_PASSES, min(_PASS_KNOTS // len(route), 2 * len(route))))
        done = fill(self._path, route, 0, q[:rows])
        while done < rows and may_bridge:
            stuck = int(np.searchsorted(np.asarray(knots), done))
            ends = ((max(stuck - 1 - span, 0), min(stuck + span, len(route) - 1)) for span in _BRIDGE_KNOTS)
            end = next((end for begin, end in ends if self._bridge(q, knots[begin], knots[end], route[end])), 0)
            if not end:
                break
            done = fill(self._path, route, end, q)
        if done >= self.done or done == len(q):
            self.q, self.done = q, done
        return done

    def _bridge(self, q: Floats, begin: int, end: int, last: Floats) -> bool:
        """Search a few rows by themselves, from `q[begin]` to `last`, where the route could not be filled in."""
        rows, path = slice(begin, end + 1), self._path
        part = Router(path.problem, np.asarray(path.targets)[rows], self._spacings[rows], q[begin], path.max_step)
        if found := part.search(last, None):
            q[rows] = part.q
        return found


def _refined(knots: Ints, stuck: int, around: int) -> tuple[int, Ints]:
    """Make a knot of every row, for some knots either side of `stuck`. Returns the last unchanged knot too."""
    begin = max(stuck - 1 - around, 0)
    return begin, np.union1d(knots, np.arange(knots[begin], knots[min(stuck + around, len(knots) - 1)]))
