"""`elastiq calibrate --fit`: fit a limb to a CSV of measurements, report it, and save it if it helps."""

from pathlib import Path

import numpy as np

from elastiq.calibrate.editor import RobotEditor
from elastiq.calibrate.fit import FEWEST_POINTS, Fit, fit_limb
from elastiq.calibrate.measurements import Measurements, read_measurements
from elastiq.calibrate.tip_model import TipModel
from elastiq.errors import InputError
from elastiq.robot.geometry import MM_PER_M
from elastiq.robot.model import Limb

LEAST_IMPROVEMENT = 0.9  # of the held-out error; a smaller gain may be luck
MOST_SPREADS = 6.0  # a correction this many times the usual size is a mistake in the measuring
MOST_MISS_SHARE = 0.04  # of the reach, after the fit


def refit(editor: RobotEditor, limb: Limb, path: Path, save: bool) -> None:
    model = TipModel(editor.robot, limb)
    points = read_measurements(path, model, editor.text())
    if len(points.lines) < FEWEST_POINTS:
        raise InputError(
            f"{path}: {len(points.lines)} points are too few. Measure {FEWEST_POINTS} or more; 20 is good."
        )
    if points.assumption:
        print(points.assumption)
    fit = fit_limb(model, points.servo_deg, points.measured_mm)
    _require_plausible(model, fit, path)
    _report(model, fit, points)
    if fit.after_mm.mean() > LEAST_IMPROVEMENT * fit.before_mm.mean():
        print(f"The fit is no real improvement, so {editor.path} stays as it is.")
        return
    draft = editor.draft(model.changes(fit.errors), points.receipt)
    for sentence in draft.mended_poses:
        print(sentence)
    if save:
        editor.save(draft)
        print(f"Saved {editor.path}. The old file is {editor.backup}.")
    else:
        print("Nothing was saved.")


def _require_plausible(model: TipModel, fit: Fit, path: Path) -> None:
    sizes = np.abs(fit.errors) / model.spreads
    sizes[-3:] = 0.0  # the tool's length is often a guess, so any correction to it is believed
    if fit.after_mm.mean() > MOST_MISS_SHARE * MM_PER_M * model.limb.chain.reach_m:
        symptom = f"the best fit still misses by {fit.after_mm.mean():.0f} mm"
    elif sizes.max() > MOST_SPREADS:
        worst = model.unknowns[sizes.argmax()]
        symptom = f"{worst.label} would change by {fit.errors[sizes.argmax()]:+.0f} {worst.unit}"
    else:
        return
    raise InputError(
        f"{path}: these points do not look like this robot: {symptom}. Nothing was changed. Check that they are in mm "
        "from the robot's origin, along its axes, and that the file's lengths and servo directions are roughly right."
    )


def _report(model: TipModel, fit: Fit, points: Measurements) -> None:
    if fit.strays.any():
        lines = ", ".join(map(str, points.lines[fit.strays][:20]))
        print(f"Left out, as far from all the rest: line {lines}. Check for a slip, and fit again.")
    width = max(len(unknown.label) for unknown in model.unknowns)
    print("Corrections:")
    for unknown, error, determined in zip(model.unknowns, fit.errors, fit.determined, strict=True):
        if determined:
            print(f"  {unknown.label:{width}}  {error:+6.2f} {unknown.unit}")
    if alone := [unknown.label for unknown, known in zip(model.unknowns, fit.determined, strict=True) if not known]:
        print(f"Left alone, as these points cannot determine them: {', '.join(alone)}.")
    print(f"Tip error on {len(fit.after_mm)} points, each held out of the fit that is judged by it:")
    for when, misses_mm in (("before", fit.before_mm), ("after", fit.after_mm)):
        print(f"  {when:6}  mean {misses_mm.mean():.1f} mm, worst {misses_mm.max():.1f} mm")
