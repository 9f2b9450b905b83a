"""The polynomials of the passes: joint space is cut into a grid of patches, and each has one of degree 1.

Finding a patch takes one look-up a joint. The grid is finest along the joints, and in the parts of their ranges, where
one patch's polynomial does worst on its neighbours. A joint that makes no difference, as a turret does not, is uncut.
"""

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats, Ints
from elastiq.ik.elastic.model import Problem
from elastiq.ik.polynomial.entries import error_rows
from elastiq.ik.polynomial.parts import BINS, ERRORS, bins_per_unit
from elastiq.ik.polynomial.regression import Moments
from elastiq.ik.polynomial.task import Task
from elastiq.ik.problem import GOAL_DIMENSIONS

_MOST_SLOPES = 600_000  # 0.7 MB
_BYTE = 127
_MOST_CUTS = 48  # along one joint
_SMOOTH = 0.08  # a run that is no rougher than this needs no cut
_TRIALS = 2048  # for a chain of up to seven joints
_COARSE_BINS = 32
_NEIGHBOUR = 0.15  # radians, or their worth in distance
_NUDGE = 1e-6
_RIDGE = 0.06**2  # keeps a step short along a direction in which the tip hardly moves
_PATCHES_AT_ONCE = 2048


def fit_slopes(task: Task, problem: Problem) -> tuple[Ints, NDArray[np.int8], Floats]:
    """The `bins`, `slopes` and `slope_units` of `CellParts`."""
    nudger, joints = _Nudger(task, problem), len(task.middle)
    places = task.middle[:, None] + (np.arange(BINS) + 0.5 - BINS // 2) / bins_per_unit(problem)[:, None]
    runs = _cut(nudger.roughness(), _MOST_SLOPES // (joints * ERRORS))
    counts = runs[:, -1] + 1
    strides = np.cumprod(np.append(1, counts[:-1]))
    centres = [np.bincount(run, place) / np.bincount(run) for run, place in zip(runs, places, strict=True)]
    patches = np.arange(counts.prod())
    q = np.column_stack([centres[j][patches // strides[j] % counts[j]] for j in range(joints)])
    slopes = [nudger.regress(q[start : start + _PATCHES_AT_ONCE]) for start in range(0, len(q), _PATCHES_AT_ONCE)]
    return runs * strides[:, None], *_in_bytes(np.concatenate(slopes) * nudger.units[:, None])


def _in_bytes(slopes: Floats) -> tuple[NDArray[np.int8], Floats]:
    """A pass needs its slopes only to a part in 250, and a quarter of the memory keeps them in the cache."""
    largest = np.abs(slopes).max(axis=2, keepdims=True) + 1e-30
    units = largest.max(axis=0) / _BYTE**2
    factors = np.ceil(largest / units / _BYTE).clip(1, _BYTE)
    return np.concatenate([np.rint(slopes / (factors * units)), factors], axis=2).astype(np.int8), units[:, 0]


def _cut(roughness: Floats, most_patches: int) -> Ints:
    """[joint, bin]: the run of bins that each is in. Each cut goes to the joint whose runs are the roughest."""
    totals, counts = roughness.sum(axis=1), np.ones(len(roughness), np.int64)
    while True:
        need = np.where(counts < _MOST_CUTS, totals / counts, 0.0)
        j = need.argmax()
        if need[j] < _SMOOTH or counts.prod() // counts[j] * (counts[j] + 1) > most_patches:
            break
        counts[j] += 1
    runs = ((roughness.cumsum(axis=1) - roughness / 2.0) / totals[:, None] * counts[:, None]).astype(np.int64)
    return np.array([np.unique(row, return_inverse=True)[1] for row in runs])


class _Nudger:
    """Samples about a posture. Joints and errors are both in radians, or their worth in distance."""

    def __init__(self, task: Task, problem: Problem) -> None:
        self.task, self.problem = task, problem
        self.units = np.where(task.slides, 1.0 / problem.per_metre, 1.0) * (task.half_range > 0.0)
        self.weights = np.repeat([problem.per_metre, 1.0], 3)
        # With joints to spare, a weak direction can be left to the others.
        self.ridge = _RIDGE * (3.0 if len(self.units) > GOAL_DIMENSIONS[problem.goal] else 1.0)

    def errors(self, q: Floats) -> Floats:
        """[posture, joint, error]: from each posture to the poses that a nudge of each joint gives, per unit."""
        joints = q.shape[1]
        targets = self.task.chain.poses((q[:, None] + _NUDGE * np.diag(self.units)).reshape(-1, joints))
        errors = np.empty((len(targets), ERRORS))
        error_rows(self.problem, targets, q.repeat(joints, axis=0), errors)
        scaled: Floats = errors.reshape(len(q), joints, ERRORS) * self.weights / _NUDGE
        return scaled

    def regress(self, q: Floats) -> Floats:
        """[posture, joint, error]: the ridge regression of the nudges on their errors."""
        across = self.errors(q).swapaxes(1, 2)
        return Moments(across @ across.swapaxes(1, 2) + self.ridge * np.eye(ERRORS), across).solve()

    def roughness(self) -> Floats:
        """[joint, bin]: the share of an error that a pass leaves, for being a bin away from its patch's centre."""
        trials = max(_TRIALS * 7**2 // max(len(self.units), 7) ** 2, _COARSE_BINS)
        q, per_unit = self.task.sample(trials, seed=1), bins_per_unit(self.problem)
        slopes, rows = self.regress(q), []
        for j, shift in enumerate(_NEIGHBOUR * np.diag(self.units)):
            left = slopes @ (self.errors(q + shift) - self.errors(q - shift)).swapaxes(1, 2)
            rates = np.minimum(np.sqrt(np.linalg.norm(left @ left, axis=(1, 2))), 1.0)  # over two passes
            places = (((q[:, j] - self.task.middle[j]) * per_unit[j] / BINS + 0.5) * _COARSE_BINS).astype(np.int64)
            sums, counts = (np.bincount(places % _COARSE_BINS, each, _COARSE_BINS) for each in (rates, None))
            width = 1.0 / (per_unit[j] * (self.units[j] or 1.0))
            rows.append(np.repeat(sums / counts.clip(1), BINS // _COARSE_BINS) * width + 1e-12)
        return np.array(rows)
