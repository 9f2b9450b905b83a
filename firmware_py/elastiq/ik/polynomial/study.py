"""How good a model is, and the published way to fit and judge one: held-out samples, cross-validation, a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.polynomial.inputs import PUBLISHED
from elastiq.ik.polynomial.model import PolynomialModel
from elastiq.ik.polynomial.parts import MAX_TERMS, share_solved
from elastiq.ik.polynomial.regression import Moments
from elastiq.ik.polynomial.task import Progress, Task
from elastiq.ik.polynomial.whole import Samples

MAX_SAMPLES = 1_000_000
MAX_DEGREE = 20


@dataclass(frozen=True)
class Score:
    """A model's answers for a set of samples, in metres and radians."""

    r2: float  # the mean over the joints
    mse: float
    mae: float
    outside_limits: float  # the share of answers that break a limit
    targets: Floats  # rows of [x y z qw qx qy qz]
    tip_errors_m: Floats
    angle_errors_rad: Floats

    @property
    def solved(self) -> float:
        """The share of answers within 2 mm and 1 degree."""
        return share_solved(self.tip_errors_m, self.angle_errors_rad)


@dataclass(frozen=True)
class Trial:
    """One degree. `model` is the first fold's, so `folds[0]` is its score on samples that it never saw."""

    model: PolynomialModel
    training: Score
    folds: tuple[Score, ...]

    @property
    def tip_error_m(self) -> float:
        return float(pooled(self.folds).tip_errors_m.mean())


def score(model: PolynomialModel, task: Task, q: Floats, current: Floats | None = None) -> Score:
    """Judge the model on the poses that the joint values `q` give."""
    targets = task.chain.poses(q)
    answers, distances, angles = model.predict(targets, current, with_miss=True)
    errors, spread = answers - q, q.var(axis=0)
    r2 = np.mean(1.0 - (errors**2).mean(axis=0) / np.maximum(spread, 1e-18))
    outside = 1.0 - task.allows(answers).mean()
    return Score(
        float(r2), float(np.mean(errors**2)), float(np.abs(errors).mean()), outside, targets, distances, angles
    )


def pooled(scores: Sequence[Score]) -> Score:
    """The folds as one: the mean of each figure, and all their samples."""
    r2, mse, mae, outside = np.mean([(each.r2, each.mse, each.mae, each.outside_limits) for each in scores], axis=0)
    samples = zip(*((each.targets, each.tip_errors_m, each.angle_errors_rad) for each in scores), strict=True)
    return Score(r2, mse, mae, outside, *map(np.concatenate, samples))


def fresh_scores(model: PolynomialModel, task: Task) -> tuple[Score, Score]:
    """On the samples of `model.accuracy`: from the target alone, and given joints within about 0.02 rad as well."""
    q = model.unseen_joints()
    return score(model, task, q), score(model, task, q, task.nearby(q))


def cross_validate(
    task: Task,
    degrees: Sequence[int] = (5,),
    published: bool = True,
    samples: int = 10_000,
    folds: int = 5,
    seed: int = 0,
    progress: Progress = lambda done: None,
) -> list[Trial]:
    """Fit one polynomial of each degree to Latin hypercube samples, once for each fold that is held out.

    With `published` its inputs are the tip's position and quaternion; without, the better ones that suit the chain.
    """
    if not 2 <= folds <= 20 or not 10 * folds <= samples <= MAX_SAMPLES:
        raise InputError(f"Use 2 to 20 folds, and from 10 samples a fold to {MAX_SAMPLES:,} in all.")
    data = Samples(task, PUBLISHED if published else task.best_kind, task.sample(samples, seed))
    for degree in degrees:
        _check_size(data, degree, samples - samples // folds)
    # The samples are in random order already, so runs of them are random folds.
    held_out = np.array_split(np.arange(samples), folds)
    effort = np.array([data.terms(degree) ** 2 for degree in degrees], np.float64)
    trials = []
    for index, degree in enumerate(degrees):
        everything = Moments.of(data.variables, data.outputs, degree)
        models, scores = [], []
        for fold, rows in enumerate(held_out):
            progress((effort[:index].sum() + effort[index] * (fold + 1) / (folds + 1)) / effort.sum())
            weights = everything.without(data.variables[rows], data.outputs[rows], degree).solve()
            models.append(PolynomialModel(data.parts(degree, weights), task.chain.geometry_hash))
            scores.append(score(models[-1], task, data.q[rows]))
        trials.append(Trial(models[0], score(models[0], task, np.delete(data.q, held_out[0], axis=0)), tuple(scores)))
    return trials


def _check_size(data: Samples, degree: int, training_samples: int) -> None:
    if not 1 <= degree <= MAX_DEGREE:
        raise InputError(f"The degree must be 1 to {MAX_DEGREE}, not {degree}.")
    terms = data.terms(degree)
    if terms > MAX_TERMS:
        raise InputError(f"Degree {degree} has {terms} terms here, and the limit is {MAX_TERMS}. Use a lower degree.")
    if terms > training_samples:
        raise InputError(
            f"Degree {degree} has {terms} terms, but only {training_samples} samples would train them. "
            "Use more samples or a lower degree."
        )
