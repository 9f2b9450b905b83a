"""`elastiq bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from elastiq.errors import InputError
from elastiq.files import require_output
from elastiq.pictures import require_picture, save_picture

if TYPE_CHECKING:
    from elastiq.bench.results import Results
    from elastiq.robot.model import Limb, Robot


def command(
    robot: Annotated[str | None, typer.Argument(help="A robot file, or the name of a preset.")] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Run the loop on emulated boards.")] = False,
    move: Annotated[bool, typer.Option("--move", help="Power the servos, and sway them 5 degrees from park.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Take fewer samples: under 30 s, once compiled.")] = False,
    limb: Annotated[str | None, typer.Option(help="The limb to solve for. Default: the first.")] = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the results.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the results.")] = None,
    compare: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="A.json B.json", help="Compare two saved results instead.")
    ] = None,
) -> None:
    """Compare the solving methods on this machine, and time the control loop. No servo gets a pulse without --move."""
    from elastiq.bench import results, tables

    if plot is not None:
        require_picture(plot)
    if json is not None:
        require_output(json, "result file", results.SIGNATURE)
    if compare is not None:
        if robot or simulate or move or quick or limb or json:
            raise InputError("--compare reads two result files and measures nothing, so it takes only --plot.")
        runs = {"A: ": results.load(compare[0]), "B: ": results.load(compare[1])}
        tables.show(tables.comparison(*runs.values()))
    elif robot is None:
        raise InputError("Name a robot, as in `elastiq bench braccio --simulate`, or give --compare two result files.")
    else:
        runs = {"": _measure(robot, limb, simulate, move, quick)}
        tables.show(tables.report(runs[""]))
        if json is not None:
            results.save(runs[""], json)
    if plot is not None:
        from elastiq.bench.plot import draw

        save_picture(draw(runs), plot)


def _measure(name: str, limb: str | None, simulate: bool, move: bool, quick: bool) -> "Results":
    from rich.console import Console

    from elastiq.bench.boards import Drive
    from elastiq.bench.run import FULL, QUICK, run_bench
    from elastiq.robot.load import load_robot

    if simulate and move:
        raise InputError("--move drives real servos, and --simulate emulated ones. Give one of the two.")
    robot = load_robot(name)
    drive = Drive.EMULATION if simulate else Drive.SERVOS if move else Drive.BUS
    with Console(stderr=True).status("") as status:
        return run_bench(robot, _choose_limb(robot, limb), drive, QUICK if quick else FULL, status.update)


def _choose_limb(robot: "Robot", name: str | None) -> "Limb | None":
    if name is None and not robot.limbs:
        return None
    for limb in robot.limbs:
        if name is None or limb.name.lower() == name.lower():
            return limb
    names = ", ".join(limb.name for limb in robot.limbs)
    raise InputError(
        f"{robot.path}: " + (f"has no limb '{name}'. Choose from {names}." if names else "has no [limbs].")
    )
