"""What `elastiq fit` prints. R2 never stands without the tip's error, since 0.999 can hide a miss of 9 mm."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from elastiq.ik.polynomial.study import Score, Trial, pooled

MANY_ANSWERS_R2 = 0.95
_HEADINGS = ("R2", "MSE rad2", "MAE rad", "tip mean mm", "p99 mm", "worst mm", "angle deg", "off limits", "solved")


def score_table(scores: Mapping[str, Score]) -> str:
    rows = [("", *_HEADINGS), *((name, *_cells(score)) for name, score in scores.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
    return "\n" + "\n".join(lines) + "\n"


def trials_report(trials: Sequence[Trial], best: Trial) -> str:
    sweep = {f"degree {trial.model.degree}, {trial.model.terms} terms": pooled(trial.folds) for trial in trials}
    folds = {f"fold {number}": fold for number, fold in enumerate(best.folds[1:], start=2)}
    rows = {
        "training": best.training,
        "held out (fold 1)": best.folds[0],
        **folds,
        "cross-validated": pooled(best.folds),
    }
    return (
        (f"\nEach degree, cross-validated:\n{score_table(sweep)}" if len(trials) > 1 else "")
        + f"\nDegree {best.model.degree}:\n{score_table(rows)}"
        + f"\nR2 has a standard deviation of {np.std([fold.r2 for fold in best.folds]):.5f} over the folds."
    )


def verdict(held_out: Score) -> str:
    worst = f"{1000.0 * held_out.tip_errors_m.max():.3g} mm and {np.degrees(held_out.angle_errors_rad.max()):.3g} deg"
    share = f"{_percent(held_out.solved)} of {len(held_out.targets):,} unseen targets"
    return f"It solves {share} to 2 mm and 1 degree. The worst misses are {worst}."


def _percent(share: float) -> str:
    """Rounded down, so that 100 % means all."""
    return f"{math.floor(share * 10_000 + 1e-6) / 10_000:.2%}"


def why_r2_is_low(piecewise: bool) -> str:
    if piecewise:
        return (
            "Targets here have several answers, and R2 counts any but the sampled one as wrong. Go by the tip's error."
        )
    return "One polynomial fits this badly: where targets have several answers, it averages them. Try --recipe best."


def _cells(score: Score) -> tuple[str, ...]:
    tip_mm = 1000.0 * score.tip_errors_m
    errors = tip_mm.mean(), np.percentile(tip_mm, 99), tip_mm.max(), np.degrees(score.angle_errors_rad.mean())
    regression = f"{score.r2:.5f}", f"{score.mse:.5f}", f"{score.mae:.4f}"
    return *regression, *(f"{error:.3f}" for error in errors), f"{score.outside_limits:.1%}", _percent(score.solved)
