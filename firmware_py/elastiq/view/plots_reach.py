"""`elastiq reach --plot`: the area from above, with the largest sheet and a job."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from elastiq.arrays import Floats
from elastiq.reach import text
from elastiq.reach.area import Area
from elastiq.reach.fitting import Rectangle
from elastiq.view.plots import BLUE, GREY, MM, RED, new_figure


def reach_figure(area: Area, sheet: Rectangle | None, job: Floats | None) -> Figure:
    figure = new_figure(8, 8, text.heading(area.plane))
    axes, inside = figure.add_subplot(), np.ma.masked_equal(area.regions.T, 0)
    axes.pcolormesh(MM * area.xs, MM * area.ys, inside, cmap=ListedColormap([BLUE]), alpha=0.25, rasterized=True)
    axes.plot(0, 0, "+", color=GREY, markersize=14, label="the base")
    if sheet is not None:
        axes.plot(*MM * np.transpose(sheet.outline), color=BLUE, label=f"the largest sheet, {text.size(sheet)}")
    if job is not None:
        axes.plot(*MM * job.T, color=RED, linewidth=0.8, label="the job, with its travel")
    box, margin_mm = text.bounds(np.vstack([area.points, [0.0, 0.0]])), 4 * MM * area.step_m
    axes.set_xlim(MM * box.left - margin_mm, MM * box.right + margin_mm)
    axes.set_ylim(MM * box.bottom - margin_mm, MM * box.top + margin_mm)
    axes.set(aspect="equal", xlabel="X (mm)", ylabel="Y (mm)")
    figure.legend(loc="outside lower center", ncols=3, fontsize=9, frameon=False)
    return figure
