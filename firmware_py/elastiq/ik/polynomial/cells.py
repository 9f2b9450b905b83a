"""The hybrid's first guesses: target space is cut into cells, and each has a few polynomials, one for each branch.

One polynomial over the whole workspace averages an arm's branches and suits none. Within a small cell, and on one
branch, the joints are a smooth function of the target, and degree 1 is enough to put the elastic solver two or three
sweeps from the answer.
"""

import hashlib
import math

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.ik.elastic.model import FEATURES, Split
from elastiq.ik.polynomial import store
from elastiq.ik.polynomial.sampling import latin_hypercube
from elastiq.ik.problem import GOAL_DIMENSIONS, kernel, spread_over_ranges
from elastiq.ik.search import DESCRIBE, EXPLORE
from elastiq.ik.structs import Packed, layout
from elastiq.jit import source_hash
from elastiq.kinematics.chain import Chain

BRANCHES = 4
SAMPLES_PER_CELL = 24
CANDIDATES = 10  # samples of each cell that are tried as the seed of a branch
DEPTHS = {1: 4, 2: 6, 3: 8, 4: 9, 5: 10, 6: 11}  # by the dimensions of the set of targets

_CELLS_AT_ONCE = 64  # bounds the memory of a fit
_FAILURE_SWEEPS = 12.0  # what a failed start costs beyond its own sweeps
_RIDGE = 1e-3


def with_cells(problem: Packed, chain: Chain) -> Packed:
    """The problem with its cells, fitted now or read from the cache. They ignore the obstacles."""
    fields = problem.fields
    identity = [np.asarray(fields[name]) for name in ("goal", "tool_axis", "per_metre", "mounts", "joints", "sums")]
    digest = hashlib.blake2b(b"".join(array.tobytes() for array in identity), digest_size=16).hexdigest()
    arrays = store.cached(f"cells {source_hash(__name__)} {digest}", lambda: _fit(problem, chain))
    splits = np.zeros(len(arrays["features"]), layout(Split))
    splits["feature"], splits["threshold"] = arrays["features"], arrays["thresholds"]
    depth = len(splits).bit_length() - 1
    return problem.but(depth=depth, splits=splits, branches=BRANCHES, coefficients=arrays["coefficients"])


def _fit(problem: Packed, chain: Chain) -> store.Arrays:
    tolerance = 1e-5  # not the solver's own, so that one fit serves all tolerances
    problem = problem.but(contact_count=0, position_tolerance=tolerance, angle_tolerance=tolerance)
    joints = len(chain.joint_names)
    depth = DEPTHS[min(joints, GOAL_DIMENSIONS[problem.fields["goal"]])] - (len(chain.mounts) - 1) // 10
    q = _samples(problem, SAMPLES_PER_CELL << max(depth, 0))
    poses, x = chain.poses(q), np.empty((len(q), FEATURES))
    kernel()(problem.memory, DESCRIBE, poses, None, x)
    features, thresholds, members = _split(x, depth)
    coefficients = [
        _fit_branches(problem, q[some], poses[some], x[some])
        for some in np.array_split(members, math.ceil(len(members) / _CELLS_AT_ONCE))
    ]
    return {"features": features, "thresholds": thresholds, "coefficients": np.concatenate(coefficients)}


def _samples(problem: Packed, count: int) -> Floats:
    """Joint values spread over all that the limits allow."""
    joints, sums = problem.fields["joint_count"], problem.table("sums")
    q = spread_over_ranges(problem, latin_hypercube(np.zeros(joints), np.ones(joints), count * (4 if len(sums) else 1)))
    values = q @ sums["weights"][:, :joints].T
    excess = np.maximum(np.maximum(sums["lower"] - values, values - sums["upper"]), 0.0).sum(axis=1)
    return q[np.argsort(excess, kind="stable")[:count]]


def _split(x: Floats, depth: int) -> tuple[Ints, Floats, Ints]:
    """Halve each cell across its widest feature, `depth` times. Returns the tree, and the samples of each leaf."""
    members = np.arange(len(x))[None]
    features, thresholds = [np.zeros(1, np.int64)], [np.zeros(1)]  # heap order leaves node 0 unused
    for _ in range(depth):
        widest = x[members].var(axis=1).argmax(axis=1)
        values = x[members, widest[:, None]]
        features.append(widest)
        thresholds.append(np.median(values, axis=1))
        members = np.take_along_axis(members, values.argsort(axis=1), axis=1).reshape(2 * len(members), -1)
    return np.concatenate(features), np.concatenate(thresholds), members


def _fit_branches(problem: Packed, q: Floats, poses: Floats, x: Floats) -> Floats:
    """Coefficients for some cells, from their samples [cell, sample, ...].

    Each candidate is relaxed onto every sample of its cell, which traces its branch. The candidate that spends the
    fewest sweeps comes first, and each later one is the best for the samples that those before it missed.
    """
    cells, samples, joints = q.shape
    seeds = q[:, :: samples // CANDIDATES][:, :CANDIDATES, None]
    shape = (cells, CANDIDATES, samples)
    targets = np.broadcast_to(poses[:, None], (*shape, 7)).reshape(-1, 7)
    out = np.empty((*shape, joints + 1))
    starts = np.broadcast_to(seeds, (*shape, joints)).reshape(-1, joints)
    kernel()(problem.memory, EXPLORE, targets, np.ascontiguousarray(starts), out.reshape(-1, joints + 1))
    sweeps, solved = np.abs(out[..., -1]), out[..., -1] > 0.0
    costs = sweeps + _FAILURE_SWEEPS * ~solved
    repeats = np.isfinite(problem.table("joints")["dead_zone"])
    coefficients = np.empty((cells, BRANCHES, joints, 1 + FEATURES), np.float32)
    need, taken, cell = np.ones((cells, samples)), np.zeros((cells, CANDIDATES), bool), np.arange(cells)
    for branch in range(BRANCHES):
        best = np.where(taken, np.inf, np.einsum("cks,cs->ck", costs, need)).argmin(axis=1)
        taken[cell, best] = True
        need *= np.where(solved[cell, best], 0.05, 1.0)
        seed = seeds[cell, best]
        moves = out[cell, best, :, :-1] - seed
        moves -= repeats * math.tau * np.rint(moves / math.tau)
        coefficients[:, branch] = _regress(x, seed + moves, solved[cell, best] / sweeps[cell, best].clip(3.0) ** 2 + 1e-9)
    return coefficients.astype(np.float32)  # type: ignore[return-value]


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
