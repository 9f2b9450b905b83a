"""Estimates a limb's errors from measured tip positions.

It minimises  |measured - tip(errors)|^2 / noise^2 + |errors / spread|^2  by Gauss-Newton, over only those errors that
the measurements determine. The rest stay exactly 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.calibrate.tip_model import TipModel

Mask = NDArray[np.bool_]

FEWEST_POINTS = 8
FOLDS = 10
LEAST_NOISE_MM = 0.2
LEAST_EVIDENCE = 1.0  # an error of the usual size must show at least this clearly, in units of the noise
STRAY_FACTOR, LEAST_STRAY_MM = 5.0, 5.0  # a point further off than both, the first times the median, is a slip


@dataclass(frozen=True)
class Fit:
    errors: Floats
    determined: Mask
    strays: Mask  # the points that were left out
    before_mm: Floats  # each other point's miss with the file as it is
    after_mm: Floats  # and by a fit that had not seen that point


def fit_limb(model: TipModel, servo_deg: Floats, measured_mm: Floats) -> Fit:
    strays = _find_strays(model, servo_deg, measured_mm)
    servo_deg, measured_mm = servo_deg[~strays], measured_mm[~strays]
    after_mm = np.empty(len(servo_deg))
    for fold in range(min(FOLDS, len(servo_deg))):
        held_out = np.arange(len(servo_deg)) % FOLDS == fold
        errors, _ = _estimate(model, servo_deg[~held_out], measured_mm[~held_out])
        after_mm[held_out] = _misses_mm(model, errors, servo_deg[held_out], measured_mm[held_out])
    errors, determined = _estimate(model, servo_deg, measured_mm)
    return Fit(errors, determined, strays, _misses_mm(model, 0 * errors, servo_deg, measured_mm), after_mm)


def _misses_mm(model: TipModel, errors: Floats, servo_deg: Floats, measured_mm: Floats) -> Floats:
    misses_mm: Floats = np.linalg.norm(model.tips(errors, servo_deg)[0] - measured_mm, axis=1)
    return misses_mm


def _estimate(model: TipModel, servo_deg: Floats, measured_mm: Floats) -> tuple[Floats, Mask]:
    everything = np.ones(len(model.unknowns), dtype=bool)
    errors = _minimise(model, everything, servo_deg, measured_mm, np.ones(len(servo_deg)))
    tips_mm, slopes = model.tips(errors, servo_deg)
    effects_mm = slopes.reshape(-1, len(errors)) * model.spreads
    spare_values = measured_mm.size - _determined(effects_mm).sum()
    noise_mm = max(np.sqrt(np.square(tips_mm - measured_mm).sum() / max(spare_values, 1)), LEAST_NOISE_MM)
    determined = _determined(effects_mm / noise_mm)
    return _minimise(model, determined, servo_deg, measured_mm, np.full(len(servo_deg), noise_mm)), determined


def _determined(effects: Floats) -> Mask:
    """Pivoted Gram-Schmidt: take the error that shows most, then only what the others show beyond it, and so on."""
    effects, chosen = effects.copy(), np.zeros(effects.shape[1], dtype=bool)
    while (sizes := np.linalg.norm(effects, axis=0)).max() > LEAST_EVIDENCE:
        best = sizes.round(6).argmax()
        chosen[best], direction = True, effects[:, best] / sizes[best]
        effects -= np.outer(direction, direction @ effects)
    return chosen


def _minimise(model: TipModel, free: Mask, servo_deg: Floats, measured_mm: Floats, noise_mm: Floats) -> Floats:
    errors, spreads = np.zeros(len(free)), model.spreads[free]
    for _ in range(30 if free.any() else 0):
        tips_mm, slopes = model.tips(errors, servo_deg)
        misses = ((measured_mm - tips_mm) / noise_mm[:, None]).ravel()
        effects = (slopes[:, :, free] * spreads / noise_mm[:, None, None]).reshape(len(misses), -1)
        step = np.linalg.solve(effects.T @ effects + np.eye(len(spreads)), effects.T @ misses - errors[free] / spreads)
        errors[free] += step * spreads
        if np.abs(step).max() < 1e-4:
            break
    return errors


def _find_strays(model: TipModel, servo_deg: Floats, measured_mm: Floats) -> Mask:
    """Trust each point less the further it is from the last fit (Cauchy weights), so that a slip cannot hide."""
    everything = np.ones(len(model.unknowns), dtype=bool)
    errors = np.zeros(len(everything))
    for _ in range(8):
        misses_mm = _misses_mm(model, errors, servo_deg, measured_mm)
        usual_mm = max(float(np.median(misses_mm)), 1.0)
        errors = _minimise(model, everything, servo_deg, measured_mm, np.hypot(usual_mm, misses_mm / 2))
    misses_mm = _misses_mm(model, errors, servo_deg, measured_mm)
    strays: Mask = misses_mm > max(STRAY_FACTOR * float(np.median(misses_mm)), LEAST_STRAY_MM)
    return strays
