"""elastiq fit"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from elastiq.cli.options import BaseLink, LimbName, PlotFile, RobotOrUrdf, TipLink
from elastiq.cli.progress import progress_bar
from elastiq.errors import InputError
from elastiq.files import require_output
from elastiq.pictures import require_picture, save_picture

_SWEEP_DEGREE = 6
_PUBLISHED_DEGREE = 5


class Recipe(StrEnum):
    BEST = "best"
    SINGLE = "single"
    PUBLISHED = "published"


def command(
    robot: RobotOrUrdf,
    limb: LimbName = None,
    tip: TipLink = None,
    base: BaseLink = None,
    goal: Annotated[
        str | None, typer.Option(help="pose, axis, pitch or position. Default: the limb's; for `published`, pose.")
    ] = None,
    recipe: Annotated[
        Recipe | None,
        typer.Option(
            help="best (the default): the quickest model that is good to 2 mm and 1 degree. "
            "single: one cross-validated polynomial, which the "
            "options below imply. published: the same, with the article's inputs.",
            case_sensitive=False,
        ),
    ] = None,
    degree: Annotated[int | None, typer.Option(help="The polynomial's degree. Default: 5.")] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Try each degree up to --degree, or 6; keep the best.")
    ] = False,
    samples: Annotated[int | None, typer.Option(help="Latin hypercube samples. Default: 10,000.")] = None,
    folds: Annotated[int | None, typer.Option(help="Folds of cross-validation. Default: 5.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Draws other samples. Default: 0.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to save the model. Default: NAME.model, here.")
    ] = None,
    plot: PlotFile = None,
) -> None:
    """Fit a polynomial model of the inverse kinematics, report how far its tip misses, and save it."""
    from elastiq.cli.mechanism import open_mechanism
    from elastiq.ik.polynomial.store import SIGNATURE

    given = {"samples": samples, "folds": folds, "seed": seed}
    sampling = {name: value for name, value in given.items() if value is not None}
    tuned = bool(sampling) or sweep or degree is not None
    if tuned and recipe is Recipe.BEST:
        raise InputError("The best recipe sets its own degree and samples. Use --recipe single to choose them.")
    recipe = recipe or (Recipe.SINGLE if tuned else Recipe.BEST)
    mechanism = open_mechanism(robot, limb, tip, base)
    output = output or Path(f"{mechanism.name}.model")
    require_output(output, "model file", SIGNATURE, inputs=[robot])
    if plot:
        require_picture(plot)

    from elastiq.cli import fit_report
    from elastiq.ik.polynomial.model import PolynomialModel
    from elastiq.ik.polynomial.study import cross_validate, fresh_scores
    from elastiq.ik.polynomial.task import Task

    published = recipe is Recipe.PUBLISHED
    goal = goal or ("pose" if published else mechanism.limb.goal if mechanism.limb else None)
    task = Task(mechanism.chain, goal, mechanism.limits)
    print(f"{mechanism.name}: {len(task.middle)} joints to '{task.chain.tip}', goal {task.goal}, recipe {recipe}")
    top = degree if degree is not None else _SWEEP_DEGREE if sweep else _PUBLISHED_DEGREE
    if recipe is Recipe.BEST:
        with progress_bar("Fitting") as progress:
            model = PolynomialModel.fit(task.chain, task.goal, mechanism.limits, progress=progress)
        held_out, from_nearby = fresh_scores(model, task)
        print(fit_report.score_table({"fresh targets": held_out, "from nearby joints": from_nearby}))
    else:
        with progress_bar("Fitting") as progress:
            degrees = range(min(1, top) if sweep else top, top + 1)
            trials = cross_validate(task, degrees, published, progress=progress, **sampling)
        best = min(trials, key=lambda trial: trial.tip_error_m)
        model, held_out = best.model, best.folds[0]
        print(fit_report.trials_report(trials, best))
    if held_out.r2 < fit_report.MANY_ANSWERS_R2:
        print(fit_report.why_r2_is_low(recipe is Recipe.BEST))
    print(fit_report.verdict(held_out))
    model.save(output)
    print(f"Saved {output}: {model.summary}.")
    if plot:
        from elastiq.view.plots_fit import fit_figure

        if not sweep:
            with progress_bar("Trying each degree") as progress:
                trials = cross_validate(task, range(1, top + 1), published, progress=progress, **sampling)
        save_picture(fit_figure(mechanism.name, held_out, trials), plot)
