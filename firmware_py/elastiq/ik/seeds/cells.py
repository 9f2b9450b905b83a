"""First guesses: target space is cut into cells, and each has a few polynomials, one for each branch.

One polynomial over the whole workspace averages an arm's branches and suits none. Within a small cell, and on one
branch, the joints are a smooth function of the target, and degree 1 is enough to put the elastic solver one or two
sweeps from the answer. The polynomial method grows a deeper tree of the same cells.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats, Ints
from elastiq.digests import digest
from elastiq.ik.elastic.model import FEATURES, PITCH, POSE, Problem, Split
from elastiq.ik.polynomial import store
from elastiq.ik.problem import GOAL_DIMENSIONS, sample_joints
from elastiq.ik.search.entries import describe_rows
from elastiq.ik.search.method import Solutions, relax_each
from elastiq.ik.seeds.guesses import AZIMUTH, TWIST
from elastiq.kinematics.angles import wrapped_all
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.forward import DRIVER, MULTIPLIER
from elastiq.kinematics.frames import rotation_from_quaternion
from elastiq.native import dtype_of, source_hash

BRANCHES = 6
SAMPLES_PER_CELL = 32
CANDIDATES = 16  # samples of each cell that are tried as the seed of a branch
DEPTHS = (1, 4, 7, 8, 9, 9, 9)  # by the dimensions that the cells must cover

_CELLS_AT_ONCE = 64  # bounds the memory of a fit
_MOST_AT_ONCE = 2**15  # samples, for the same reason
_NEXT_BRANCH_SWEEPS = 6.0  # what it costs to go on to another branch
_RIDGE = 1e-3

Trace = Callable[[Problem, Floats, Floats], Solutions]  # solves each target from its own start


def with_cells(problem: Problem, chain: Chain) -> Problem:
    """The problem with its cells, fitted now or read from the cache. They ignore the obstacles."""
    numbers = [problem.goal, problem.tool_axis, problem.per_metre, chain.mounts, problem.joints, problem.sums]
    identity = digest(*(np.asarray(each).tobytes() for each in numbers)).hex()
    arrays = store.cached(f"cells {source_hash(__name__)} {identity}", lambda: _fit(problem, chain))
    return with_tree(problem, **arrays)


def with_tree(
    problem: Problem, features: Ints, thresholds: Floats, twist_zero: Floats, coefficients: NDArray[np.float32]
) -> Problem:
    """The problem with these splits, in heap order, and coefficients [cell, branch, joint, term]."""
    splits = np.zeros(len(features), dtype_of(Split))
    splits["feature"], splits["threshold"] = features, thresholds
    fitted = {"twist_zero": twist_zero, "coefficients": coefficients.reshape(-1, 1 + FEATURES)}
    return problem.replace(depth=len(splits).bit_length() - 1, splits=splits, branches=coefficients.shape[1], **fitted)


def _fit(problem: Problem, chain: Chain) -> store.Arrays:
    tolerance = 1e-5  # not the solver's own, so that one fit serves all tolerances
    problem = problem.replace(contacts=[], position_tolerance=tolerance, angle_tolerance=tolerance)
    spins = find_spins(problem, chain)
    depth = max(DEPTHS[dimensions(problem, spins)] - len(chain.mounts) // 11, 1)  # a long chain's sweeps take longer
    survey = Survey(problem, chain, spins, SAMPLES_PER_CELL << depth)
    members = np.arange(len(survey.q))[None]
    features, thresholds = [np.zeros(1, np.int64)], [np.zeros(1)]  # heap order leaves node 0 unused
    for _ in range(depth):
        widest, medians, members = survey.halve(members)
        features.append(widest)
        thresholds.append(medians)
    coefficients = survey.fit(members, BRANCHES, lambda freed, *rows: relax_each(freed, freed.exploring, *rows))
    tree = {"features": np.concatenate(features), "thresholds": np.concatenate(thresholds)}
    return tree | {"twist_zero": survey.twist_zero, "coefficients": coefficients}


def dimensions(problem: Problem, spins: Floats) -> int:
    """How many the cells must cover."""
    return max(min(len(spins), GOAL_DIMENSIONS[problem.goal]) - int(spins.sum()), 0)


class Survey:
    """Samples of joint space with their targets' features, to cut cells from. `members` is [cell, sample]: indices."""

    def __init__(self, problem: Problem, chain: Chain, spins: Floats, count: int) -> None:
        self.chain, self.spins, self.q = chain, spins, sample_joints(problem, count)
        axes = self._describe(problem, self.q[:_MOST_AT_ONCE])[:, 2:AZIMUTH]
        # A twist has no meaning about its own zero direction, so take the one that the last axis keeps furthest from.
        self.twist_zero = np.linalg.eigh(axes.T @ axes).eigenvectors[:, 0]
        self.problem, self.x = problem.replace(twist_zero=self.twist_zero), np.empty((count, FEATURES))
        for start in range(0, count, _MOST_AT_ONCE):
            self.x[start : start + _MOST_AT_ONCE] = self._describe(self.problem, self.q[start : start + _MOST_AT_ONCE])

    def halve(self, members: Ints) -> tuple[Ints, Floats, Ints]:
        """Cut each cell across its widest feature. Returns those features, the thresholds, and the halves' members."""
        some = members[:, :: max(members.size // _MOST_AT_ONCE, 1)]
        widest = (self.x[some].var(axis=1) * ~self.spins.any(axis=0)).argmax(axis=1)
        values = self.x[members, widest[:, None]]
        halves = np.take_along_axis(members, values.argsort(axis=1), axis=1).reshape(2 * len(members), -1)
        return widest, np.median(values, axis=1), halves

    def fit(self, members: Ints, branches: int, trace: Trace) -> NDArray[np.float32]:
        """Coefficients [cell, branch, joint, term], for the branches on which `trace` does best."""
        fitted = []
        for some in np.array_split(members, math.ceil(len(members) / _CELLS_AT_ONCE)):
            q, poses = self.q[some], self.chain.poses(self.q[some.ravel()]).reshape(*some.shape, 7)
            fitted.append(_fit_branches(self.problem, self.spins, q, poses, self.x[some], branches, trace))
        return np.concatenate(fitted)

    def _describe(self, problem: Problem, q: Floats) -> Floats:
        x = np.empty((len(q), FEATURES))
        describe_rows(problem, self.chain.poses(q), x)
        return x


def find_spins(problem: Problem, chain: Chain) -> Floats:
    """[joint, feature]: 1 where a joint turns exactly as the feature does, so that no cell need be spent on either."""
    mounts, goal = chain.mounts[:-1], problem.goal
    upright = abs(rotation_from_quaternion(mounts[0, 3:7])[2, 2]) > 0.9999
    spins = np.zeros((len(chain.joint_names), FEATURES))
    for k, feature, applies in (0, AZIMUTH, goal != PITCH or upright), (-1, TWIST, goal == POSE and len(mounts) > 1):
        j = int(mounts[k, DRIVER])
        alone = mounts[k, MULTIPLIER] == 1.0 and np.count_nonzero(mounts[:, DRIVER] == j) == 1
        spins[j, feature] = applies and alone and math.isfinite(np.asarray(problem.joints)["dead_zone"][j])
    return spins


def _fit_branches(
    problem: Problem, spins: Floats, q: Floats, poses: Floats, x: Floats, branches: int, trace: Trace
) -> NDArray[np.float32]:
    """Coefficients for some cells, from their samples [cell, sample, ...].

    The candidate that spends the fewest sweeps on its cell comes first. Each later one is the best for the samples
    that those before it missed.
    """
    cells, samples, joints = q.shape
    ranges, spun = np.asarray(problem.joints), x @ spins.T
    seeds = (q - spun)[:, :: samples // CANDIDATES, None]
    answers, sweeps, solved = _trace(problem, spins, seeds + spun[:, None], poses, trace)
    inside = (np.abs(within_a_turn(answers - ranges["middle"], ranges)) <= ranges["span"] / 2.0 + 1e-9).all(axis=3)
    # A branch that lies outside the limits for a target is passed over without a sweep.
    costs = np.where(solved & ~inside, 0.0, sweeps) + _NEXT_BRANCH_SWEEPS * ~(solved & inside)
    coefficients = np.empty((cells, branches, joints, 1 + FEATURES), np.float32)
    need, taken, cell = np.ones((cells, samples)), np.zeros((cells, CANDIDATES), bool), np.arange(cells)
    for branch in range(branches):
        best = np.where(taken, np.inf, np.einsum("cks,cs->ck", costs, need)).argmin(axis=1)
        taken[cell, best] = True
        need *= np.where((solved & inside)[cell, best], 0.05, 1.0)
        seed = seeds[cell, best]
        offsets = seed - ranges["middle"] + within_a_turn(answers[cell, best] - spun - seed, ranges)
        weights = solved[cell, best] / sweeps[cell, best].clip(3.0) ** 2 + 1e-9
        coefficients[:, branch] = _regress(x * ~spins.any(axis=0), offsets, weights)
    coefficients[..., 1:] += spins
    return coefficients


def _trace(
    problem: Problem, spins: Floats, starts: Floats, poses: Floats, trace: Trace
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Take each candidate to every sample of its cell, which traces its branch. Spinning joints have no limits."""
    cells, candidates, samples, joints = starts.shape
    ranges, free = np.asarray(problem.joints).copy(), spins.any(axis=1)
    ranges["lower"][free], ranges["upper"][free] = -math.inf, math.inf
    targets = np.repeat(poses[:, None], candidates, axis=1).reshape(-1, 7)
    q, solved, sweeps = trace(problem.replace(joints=ranges), targets, starts.reshape(-1, joints))
    return (
        q.reshape(cells, -1, samples, joints),
        sweeps.reshape(cells, -1, samples).astype(float) + 1.0,
        solved.reshape(cells, -1, samples),
    )


def within_a_turn(angles: Floats, ranges: NDArray[np.void]) -> Floats:
    return np.where(np.isfinite(ranges["dead_zone"]), wrapped_all(angles), angles)


def _regress(x: Floats, q: Floats, weights: Floats) -> Floats:
    """Weighted ridge regression in each cell, done again with less weight on samples that strayed to other branches."""
    for _ in range(2):
        w = (weights / weights.sum(axis=1, keepdims=True))[..., None]
        x_mean, q_mean = (w * x).sum(axis=1, keepdims=True), (w * q).sum(axis=1, keepdims=True)
        weighted = (w * (x - x_mean)).transpose(0, 2, 1)
        covariance = weighted @ (x - x_mean)
        ridge = _RIDGE * np.trace(covariance, axis1=1, axis2=2)[:, None, None] + 1e-6
        slopes = np.linalg.solve(covariance + ridge * np.eye(FEATURES), weighted @ (q - q_mean))
        misses = np.square(q - q_mean - (x - x_mean) @ slopes).sum(axis=2)
        weights = weights / (misses + 0.1)
    return np.concatenate([q_mean - x_mean @ slopes, slopes], axis=1).transpose(0, 2, 1)
