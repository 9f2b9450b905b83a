"""`elastiq fit --plot`: where in the workspace a model misses, and how the miss falls with the degree."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from elastiq.ik.polynomial.study import Score, Trial, pooled
from elastiq.view.plots import BLUE, GREY, MM, RED, new_figure

_LEAST_MM = 1e-6


def fit_figure(name: str, held_out: Score, trials: Sequence[Trial]) -> Figure:
    """`held_out` is the saved model's score, and `trials` are single polynomials to compare it with."""
    errors_mm = np.maximum(MM * held_out.tip_errors_m, _LEAST_MM)
    summary = f"{errors_mm.mean():.3g} mm on average and {errors_mm.max():.3g} mm at worst"
    figure = new_figure(
        13, 4.6, f"{name}: on {len(errors_mm):,} unseen targets, the saved model's tip misses by {summary}"
    )
    above, side, by_degree = figure.subplots(1, 3)
    order = np.argsort(errors_mm)  # the worst on top
    places_mm, scale = MM * held_out.targets[order, :3], LogNorm(np.percentile(errors_mm, 5), errors_mm.max() * 1.001)
    for axes, up, title in (above, 1, "Targets from above"), (side, 2, "Targets from the side"):
        dots = axes.scatter(
            places_mm[:, 0],
            places_mm[:, up],
            s=5,
            c=errors_mm[order],
            norm=scale,
            cmap="YlOrRd",
            linewidths=0,
            rasterized=True,
        )
        axes.plot(0, 0, "ks", markersize=6, label="base")
        axes.set(title=title, xlabel="x (mm)", ylabel=f"{'xyz'[up]} (mm)", facecolor="#eef1f5")
        axes.set_aspect("equal", adjustable="datalim")
    above.legend(loc="upper left", fontsize=9)
    bar = figure.colorbar(dots, ax=side, label="miss (mm); the worst are drawn on top")

    degrees = [trial.model.degree for trial in trials]
    misses_mm = [MM * pooled(trial.folds).tip_errors_m for trial in trials]
    by_degree.plot(degrees, [each.max() for each in misses_mm], "o-", color=RED, label="worst")
    by_degree.plot(degrees, [each.mean() for each in misses_mm], "o-", color=BLUE, label="mean")
    by_degree.axhline(errors_mm.mean(), color=GREY, linestyle="--", label="the saved model's mean")
    by_degree.set(title="One polynomial, by degree", xlabel="degree", ylabel="miss (mm)", yscale="log", xticks=degrees)
    for axis in by_degree.yaxis, bar.ax.yaxis:  # plain numbers, at 1, 2 and 5 where there is room
        lowest, highest = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if highest < 1e4 * lowest else (1,)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    by_degree.grid(alpha=0.3)
    by_degree.legend(fontsize=9)
    return figure
