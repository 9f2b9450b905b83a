"""Results as a picture: a bar for each method, and a colour for each run."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from elastiq.bench.results import Results, Spread
from elastiq.bench.tables import ACCURACY_ROWS, COST_ROWS, LATENCY_ROWS


def draw(runs: Mapping[str, Results]) -> Figure:
    methods = [method for results in runs.values() for method in results.methods.values()]
    energy = "uJ a solve" if any(method.power.joules_per_solve for method in methods) else "CPU us a solve"
    chosen = ("Solved, %", "With PWM p99, mm", "RSS, MB", "Model, MB", energy)
    rows = [*LATENCY_ROWS, *(row for row in ACCURACY_ROWS + COST_ROWS if row.label in chosen)]
    names = list(dict.fromkeys(name for results in runs.values() for name in results.methods))

    picture = Figure(figsize=(13, 7), layout="constrained")
    picture.suptitle("Bars are medians; the line beyond a latency's bar reaches its p99", fontsize="medium")
    height = 0.8 / len(runs)
    for axes, (label, figure) in zip(picture.subplots(2, 4, sharey=True).flat, rows, strict=True):
        for run, results in enumerate(runs.values()):
            for name, method in results.methods.items():
                place, value = names.index(name) + (run + 0.5) * height - 0.4, figure(method)
                if isinstance(value, Spread):
                    axes.plot([value.p50, value.p99], [place, place], color="black", linewidth=0.8)
                    value = value.p50
                axes.barh(place, np.nan if value is None else value, height, color=f"C{run}")
        axes.set_xlabel(label)
        if label.endswith(("us", "solve")):
            axes.set_xscale("log")
            axes.set_xlim(left=axes.get_xlim()[0] / 10)  # or the shortest bar would have no length
        axes.set_yticks(range(len(names)), [_plain(name) for name in names])
        axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    keys = [Patch(color=f"C{run}") for run in range(len(runs))]
    captions = [_plain(f"{name}{results.robot} on {results.machine.board}") for name, results in runs.items()]
    picture.legend(keys, captions, loc="outside lower center", frameon=False)
    return picture


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # or matplotlib would read it as mathematics
