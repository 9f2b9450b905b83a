"""Fitting a model of cells: the hybrid's cells, cut finer where held-out targets take the most passes."""

import math

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats, Ints
from elastiq.ik.elastic.model import FEATURES, Problem
from elastiq.ik.polynomial import inputs
from elastiq.ik.polynomial.entries import count_passes, trace_rows
from elastiq.ik.polynomial.parts import BINS, ERRORS, CellParts, pack
from elastiq.ik.polynomial.regression import Moments
from elastiq.ik.polynomial.slopes import fit_slopes
from elastiq.ik.polynomial.task import Progress, Task
from elastiq.ik.problem import GOAL_DIMENSIONS
from elastiq.ik.search.entries import describe_rows
from elastiq.ik.search.method import Solutions, unfilled_solutions
from elastiq.ik.seeds.cells import DEPTHS, SAMPLES_PER_CELL, Survey, dimensions, find_spins, within_a_turn
from elastiq.ik.seeds.guesses import AZIMUTH

_BRANCHES, _BRANCHES_WITH_SPARE_JOINTS = 4, 6
_ROUNDS = (0, 1, 1, 2, 2, 2, 2)  # of growth, by the dimensions that the cells must cover
_LEVELS = 2  # of the tree, in a round
_MOST_DEPTH = 13
_MOST_CUT = 512  # cells in a round, for a chain of up to seven joints
_HELD_OUT = 128  # targets a cell
_SCORED = 96  # targets a cell
_SCORE_RIDGE = 1.0
_IN_ORDER = 0.03  # passes. Keeping to the first branches keeps the others out of the cache
_OUTSIDE, _OUTSIDE_WEIGHT = 4, 0.3  # a guess past a limit is only passed over, so it counts for less
_CELLS_AT_ONCE = 256
_MOST_DIMENSIONS = 4
_SLOW, _HOPELESS = 3, 8  # passes
_TRIALS = 20_000
_FEWEST_PASSES, _MOST_FIXED = 2, 5
_ON_TIME = 0.994  # the share of targets that must be solved within 1.5 times the usual time
_OVERHEAD = 2.0  # all but the passes, in passes, less what a slow target loses to the caches


def fit_cells(task: Task, progress: Progress) -> CellParts:
    tree = _Tree(task)
    for done in range(tree.rounds + 1):
        progress(done / (tree.rounds + 1))
        tree.grow()
        if done == tree.rounds or not tree.keep_worst():
            break
    parts, q = tree.parts, task.sample(_TRIALS, seed=2)
    nearby = task.nearby(q)
    targets = task.chain.poses(q)
    passes = [_fixed_passes(task, _passes_needed(parts, targets, starts)) for starts in (q[:, :0], nearby)]
    return parts._replace(passes=np.array(passes, np.int64))


def _passes_needed(parts: CellParts, targets: Floats, starts: Floats) -> Ints:
    counts = np.empty(len(targets), np.int64)
    count_passes(pack(parts), targets, np.ascontiguousarray(starts), counts)
    return counts


def _fixed_passes(task: Task, needed: Ints) -> int:
    """The quickest model whose slow targets are rare."""
    slow = float(np.quantile(needed, _ON_TIME))
    fewest = _FEWEST_PASSES + (task.goal != "position")  # for a usual miss far inside the tolerances
    return min(max(math.ceil((slow + _OVERHEAD) / 1.5 - _OVERHEAD), fewest), _MOST_FIXED)


class _Tree:
    """`nodes` are the cells that are being worked on, all at one depth, and `members` their samples."""

    def __init__(self, task: Task) -> None:
        spins = _spins(task)
        covered, joints = dimensions(task.problem, spins), len(task.middle)
        self.rounds, self.most_cut = _ROUNDS[covered], _MOST_CUT * 7**2 // max(len(task.drives), 7) ** 2
        self.branches = _BRANCHES_WITH_SPARE_JOINTS if joints > 6 else _BRANCHES
        self.levels = min(DEPTHS[covered], _MOST_DEPTH - _LEVELS * self.rounds)
        leaves = 1 << (self.levels + _LEVELS * self.rounds)
        settings = task.settings(inputs.CELLS, 1)
        settings[inputs.PER_METRE] = task.problem.per_metre
        parts = CellParts(
            settings,
            task.chain.mounts,
            np.array([task.lower, task.upper, task.periodic, task.middle, 2.0 * task.half_range]),
            task.sums,
            passes=np.zeros(2, np.int64),
            twist_zero=np.zeros(3),
            features=np.zeros(leaves, np.int64),
            thresholds=np.full(leaves, math.inf),
            leaves=np.zeros(leaves, np.int64),
            guesses=np.empty((0, self.branches, joints, 1 + FEATURES), np.float32),
            scores=np.empty((0, self.branches, 1 + FEATURES), np.float32),
            bins=np.zeros((joints, BINS), np.int64),
            slopes=np.empty((0, joints, ERRORS + 1), np.int8),
            slope_units=np.zeros(joints),
        )
        problem = pack(parts).problem
        bins, slopes, units = fit_slopes(task, problem)
        # With twice the samples, the finest cells are scored on some that are new. That gains nothing past six joints.
        self.survey = Survey(problem, task.chain, spins, SAMPLES_PER_CELL * leaves * (2 if joints <= 6 else 1))
        self.parts = parts._replace(bins=bins, slopes=slopes, slope_units=units, twist_zero=self.survey.twist_zero)
        self.nodes, self.members = np.ones(1, np.int64), np.arange(len(self.survey.q))[None]

    def grow(self) -> None:
        """Cut the cells, and fit the new ones in their place."""
        parts = self.parts
        for _ in range(self.levels):
            parts.features[self.nodes], parts.thresholds[self.nodes], self.members = self.survey.halve(self.members)
            self.nodes = np.column_stack([2 * self.nodes, 2 * self.nodes + 1]).ravel()
        self.levels, self._cells = _LEVELS, pack(parts).cells
        guesses = self.survey.fit(
            self.members[:, :: self.members.shape[1] // SAMPLES_PER_CELL], self.branches, self._trace
        )
        batches = np.array_split(np.arange(len(guesses)), math.ceil(len(guesses) / _CELLS_AT_ONCE))
        scores = [self._score(guesses[some], self.members[some]) for some in batches]
        first_node = 1 << (int(self.nodes[0]).bit_length() - 1)
        below = parts.leaves.reshape(first_node, -1)
        below[self.nodes - first_node] = len(parts.guesses) + np.arange(len(guesses))[:, None]
        used, leaves = np.unique(parts.leaves, return_inverse=True)
        guesses, all_scores = np.concatenate([parts.guesses, guesses]), np.concatenate([parts.scores, *scores])
        self.parts = parts._replace(leaves=leaves, guesses=guesses[used], scores=all_scores[used])

    def keep_worst(self) -> bool:
        """Go on with the cells that are slowest on samples that they were not fitted to. False if none is slow."""
        unseen = self.members.reshape(len(self.nodes), SAMPLES_PER_CELL, -1)[..., 1:].reshape(len(self.nodes), -1)
        unseen = unseen[:, :: max(unseen.shape[1] // _HELD_OUT, 1)]
        q = self.survey.q[unseen.ravel()]
        needed = _passes_needed(self.parts, self.survey.chain.poses(q), q[:, :0]).reshape(unseen.shape)
        slowness = (needed.clip(_SLOW, _HOPELESS) - _SLOW).sum(axis=1)
        worst = np.sort(np.argsort(-slowness, kind="stable")[: min(self.most_cut, np.count_nonzero(slowness))])
        self.nodes, self.members = self.nodes[worst], self.members[worst]
        return len(worst) > 0

    def _trace(self, problem: Problem, targets: Floats, starts: Floats) -> Solutions:
        found = unfilled_solutions(*starts.shape)
        trace_rows(self._cells, problem, targets, starts, *found)
        return found

    def _score(self, guesses: NDArray[np.float32], members: Ints) -> NDArray[np.float32]:
        """Regress the passes that each guess needs on the features. That parts a cell among its branches."""
        members = members[:, :: max(members.shape[1] // _SCORED, 1)]
        problem, x, q = self.survey.problem, self.survey.x[members], self.survey.q[members.ravel()]
        ranges, targets = np.asarray(problem.joints), self.survey.chain.poses(q)
        mean, deviation = x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True) + 1e-3
        terms = np.concatenate([np.ones((*members.shape, 1)), (x - mean) / deviation], axis=2)
        scores = np.empty((len(members), self.branches, 1 + FEATURES))
        for branch in range(self.branches):
            guess = guesses[:, branch].swapaxes(1, 2)
            offsets = within_a_turn(guess[:, :1] + x @ guess[:, 1:], ranges)
            found = self._trace(problem, targets, (ranges["middle"] + offsets).reshape(q.shape))
            needed = np.where(found.solved, found.sweeps, _HOPELESS).clip(1, _HOPELESS).reshape(*members.shape, 1)
            inside = (np.abs(offsets) <= ranges["span"] / 2.0).all(axis=2, keepdims=True)
            needed, weights = np.where(inside, needed, _OUTSIDE), np.where(inside, 1.0, _OUTSIDE_WEIGHT)
            across = (terms * weights).swapaxes(1, 2)
            gram = across @ terms + _SCORE_RIDGE * np.diag([0.0] + [1.0] * FEATURES)
            scores[:, branch] = Moments(gram, across @ needed).solve()[:, 0]
        scores[..., 1:] /= deviation
        scores[..., 0] += _IN_ORDER * np.arange(self.branches) - (scores[..., 1:] * mean).sum(axis=2)
        return scores.astype(np.float32)


def _spins(task: Task) -> Floats:
    """The hybrid's, less those whose features need cells all the same."""
    spins, goal = find_spins(task.problem, task.chain), GOAL_DIMENSIONS[task.problem.goal]
    if goal < len(spins) and goal <= _MOST_DIMENSIONS:  # spare joints can make up for one of short range
        spins[task.half_range < 0.9 * math.pi] = 0.0
    x = np.empty((64, FEATURES))
    describe_rows(task.problem, task.chain.poses(task.sample(len(x), seed=1)), x)
    spins[:, AZIMUTH] *= x[:, 0].max() > 1e-6  # a point on the first axis says nothing of that joint
    return spins
