"""Many small polynomials, for arms with several answers to a target, or with joints to spare.

Averaging two answers gives none, which is why one polynomial fails on such an arm. A small patch of joint space holds
only one, so each piece is fitted to a patch, and the patches cover every branch.

With J = U S V^T the inputs' Jacobian at a patch's centre, its samples are centre + V u for u in a ball: the directions
that move the tip most for the least joint movement, which leaves out a redundant arm's spare freedom. Its variables
are S^-1 U^T (inputs - centre's), equal to u to first order.
"""

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.polynomial.inputs import INPUTS, centred_inputs
from elastiq.ik.polynomial.monomials import design_matrix, term_count
from elastiq.ik.polynomial.parts import MAX_PIECES, Parts
from elastiq.ik.polynomial.regression import Moments
from elastiq.ik.polynomial.task import Progress, Task
from elastiq.ik.polynomial.whole import gathered

_DEGREE = 3
_MOST_WEIGHTS = 750_000  # 6 MB
_MOST_PER_AXIS = 40
_SAMPLES_PER_TERM = 5
_LARGEST_RADIUS = 0.7  # radians
_TRUSTED_BEND = 0.15  # of the radius
_RIDGE = 1e-7
_BATCH = 16
_NUDGE = 1e-5
_WEAK = 1e-4  # a direction in which the inputs change less than this does nothing


def fit_patches(task: Task, progress: Progress) -> Parts:
    patches = _Patches(task)
    terms = term_count(patches.freedom, _DEGREE)
    count = min(_MOST_WEIGHTS // (terms * len(task.middle)), MAX_PIECES, _MOST_PER_AXIS**patches.freedom)
    postures = task.sample(count, seed=0)
    radius = patches.radius(postures)
    ball = _ball(patches.freedom, _SAMPLES_PER_TERM * terms)
    centres, projections = np.empty((count, INPUTS)), np.empty((count, patches.freedom, INPUTS))
    weights = np.empty((count, len(task.middle), terms))
    for start in range(0, count, _BATCH):
        batch = slice(start, start + _BATCH)
        centres[batch], projections[batch], weights[batch] = patches.fit(postures[batch], radius, ball)
        progress(start / count)
    return task.parts(patches.settings, centres, postures, projections, weights)


class _Patches:
    def __init__(self, task: Task) -> None:
        self.chain, self.settings = task.chain, task.settings(task.best_kind, _DEGREE)
        # Joint values per radian's worth of motion. A turret stays still, since the inputs do not see it.
        self.units = np.where(task.slides, 1.0 / task.per_metre, 1.0) * (task.half_range > 0.0)
        self.units[0] *= not task.has_turret
        strengths = np.median(self._linearise(task.sample(64, seed=1))[2], axis=0)
        self.freedom = max(int((strengths > _WEAK).sum()), 1)

    def radius(self, postures: Floats) -> float:
        """About the distance to a patch's third neighbour, so that they overlap."""
        points = postures / np.where(self.units > 0.0, self.units, np.inf)
        third = [np.sort(np.linalg.norm(points - point, axis=1))[3] for point in points[:64]]
        return float(np.clip(0.9 * np.median(third), 0.01, _LARGEST_RADIUS))

    def fit(self, postures: Floats, radius: float, ball: Floats) -> tuple[Floats, Floats, Floats]:
        """The centres, projections and weights of the patches about these postures."""
        centres, left, strengths, right = self._linearise(postures)
        left, strengths, right = left[..., : self.freedom], strengths[:, : self.freedom], right[:, : self.freedom]
        projections = left.swapaxes(1, 2) / (radius * np.maximum(strengths, _WEAK))[..., None]
        q = postures[:, None] + radius * ball @ right * self.units
        turns, offsets = self._inputs(q, centres)
        q[..., 0] -= gathered(turns)
        variables = offsets @ projections.swapaxes(1, 2)
        # Where the variables stray from u the patch is folding over onto another branch: such samples weigh little.
        bend = ((variables - ball) ** 2).sum(axis=2, keepdims=True) / _TRUSTED_BEND**2
        trust = 1.0 / (1.0 + bend * bend)
        terms = design_matrix(variables.reshape(-1, self.freedom), _DEGREE).reshape(*q.shape[:2], -1)
        terms *= trust
        across = terms.swapaxes(1, 2)
        weights = Moments(across @ terms, across @ ((q - q[:, :1]) * trust)).solve(_RIDGE)
        weights[..., 0] += q[:, 0]
        return centres, projections, weights

    def _inputs(self, q: Floats, centres: Floats) -> tuple[Floats, Floats]:
        """Turns and centred inputs for q of shape (patches, samples, joints)."""
        turns, offsets = centred_inputs(self.settings, self.chain.poses(q), centres)
        return turns.reshape(q.shape[:2]), offsets.reshape(*q.shape[:2], INPUTS)

    def _linearise(self, postures: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The inputs at each posture, and U, S and V^T there."""
        centres = self._inputs(postures[:, None], np.zeros((1, INPUTS)))[1][:, 0]
        changes = self._inputs(postures[:, None] + _NUDGE * np.diag(self.units), centres)[1]
        return centres, *np.linalg.svd(changes.swapaxes(1, 2) / _NUDGE, full_matrices=False)


def _ball(dimensions: int, count: int) -> Floats:
    """Points in the unit ball: its centre, then opposite pairs."""
    random = np.random.default_rng(0)
    points = random.normal(size=(count // 2, dimensions))
    points *= (random.random(count // 2) ** 0.3 / np.linalg.norm(points, axis=1))[:, None]
    return np.vstack([np.zeros(dimensions), points, -points])
