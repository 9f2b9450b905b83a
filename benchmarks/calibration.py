"""The tip's error after calibrating a simulated Braccio with hidden faults: `python -m benchmarks.calibration`."""

import tempfile
from pathlib import Path

from benchmarks.report import save, show
from tests.calibrate.test_dialogue import calibrate_braccio

SEEDS = 3


def main():
    figures = {"dialogue_mm": [], "fit_mm": []}
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            _, before_mm, after_mm, _ = calibrate_braccio(Path(folder), seed)
        figures["dialogue_mm"].append(float(before_mm.mean()))
        figures["fit_mm"].append(float(after_mm.mean()))
    show(figures)
    save("calibration", figures)


if __name__ == "__main__":
    main()
