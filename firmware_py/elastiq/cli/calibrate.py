"""`elastiq calibrate`: the guided dialogue, its closing check, and the fit to measurements."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from elastiq.errors import InputError

if TYPE_CHECKING:
    from elastiq.calibrate.editor import RobotEditor


def command(
    robot: Annotated[str, typer.Argument(help="Your robot file. It is changed, and a backup is left beside it.")],
    servo: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this servo. Repeatable.")] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="Accept the nominal points; nothing moves.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Only the closing check: a ruler, or standing level.")] = False,
    measure: Annotated[
        Path | None, typer.Option(help="Visit poses, save what you measure in this CSV, and fit.")
    ] = None,
    points: Annotated[int, typer.Option(min=8, max=200, help="How many points --measure collects.")] = 20,
    fit: Annotated[Path | None, typer.Option(help="Fit offsets, gains and lengths to this CSV; nothing moves.")] = None,
    limb: Annotated[str | None, typer.Option(help="The limb for --measure or --fit, if there are several.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report a fit without saving it.")] = False,
    simulate: Annotated[bool, typer.Option("--simulate", help="Rehearse on emulated boards.")] = False,
) -> None:
    """Calibrate each servo step by step, and check the result. Run it again to resume after Ctrl-C."""
    from elastiq.calibrate.editor import RobotEditor
    from elastiq.calibrate.terminal import interruptible

    table = measure or fit
    if confirm + check + (measure is not None) + (fit is not None) > 1:
        raise InputError("--confirm, --check, --measure and --fit are separate steps. Give one at a time.")
    if (servo and (check or table)) or ((limb or dry_run) and not table):
        raise InputError("--limb and --dry-run go with --measure or --fit, and --servo with neither. Leave it out.")
    if confirm and simulate:
        raise InputError("--confirm clears servos for real hardware, which a rehearsal may not do. Leave one out.")
    editor = RobotEditor(robot, rehearsal=simulate)
    servos = [_named("--servo", name, [known.name for known in editor.robot.servos]) for name in servo or ()]
    with interruptible("Stopped, with every servo let go and every answer kept. Run the same command to resume."):
        if confirm:
            _confirm_points(editor, servos)
        elif table is not None:
            _fit(editor, limb, table, points if measure else 0, not dry_run, simulate)
        elif check or _talk(editor, servos, simulate):
            from elastiq.calibrate.closing import closing_check

            closing_check(editor, simulate)


def _named(option: str, name: str, names: list[str]) -> str:
    from elastiq.robot.checks import require_known

    name = next((known for known in names if known.casefold() == name.casefold()), name)
    require_known(option, name, names, option.removeprefix("--"))
    return name


def _confirm_points(editor: "RobotEditor", servos: list[str]) -> None:
    names = [servo.name for servo in editor.robot.servos if servo.nominal and (not servos or servo.name in servos)]
    if not names:
        print("There is nothing to confirm.")
        return
    editor.save(editor.draft({("servos", name, "nominal"): False for name in names}))
    print(f"The points of {', '.join(names)} will now be driven as they are. The old file is {editor.backup}.")


def _talk(editor: "RobotEditor", servos: list[str], simulate: bool) -> bool:
    """True if the closing check should follow."""
    from elastiq.calibrate.dialogue import Dialogue
    from elastiq.calibrate.terminal import confirm

    Dialogue(editor, servos, simulate).run()
    if not simulate and (nominal := [servo.name for servo in editor.robot.servos if servo.nominal]):
        print(f"Still nominal: {', '.join(nominal)}. The robot will not run until they are calibrated or kept.")
        return False
    return confirm("Check the result now? The whole robot will move")


def _fit(editor: "RobotEditor", name: str | None, table: Path, to_measure: int, save: bool, simulate: bool) -> None:
    from elastiq.calibrate.editor import REHEARSAL_NOTE
    from elastiq.calibrate.refit import refit

    limbs = {limb.name: limb for limb in editor.robot.limbs}
    if not limbs:
        raise InputError(f"{editor.robot.path}: has no [limbs], so there is no tip to measure. Leave out --measure.")
    if name is None and len(limbs) > 1:
        raise InputError(f"Say which limb the points are of, with --limb and one of {', '.join(limbs)}.")
    limb = limbs[_named("--limb", name or next(iter(limbs)), list(limbs))]
    if simulate and save:
        print(REHEARSAL_NOTE)
    if to_measure:
        from elastiq.calibrate.survey import survey

        survey(editor.robot, limb, table, to_measure, simulate)
    refit(editor, limb, table, save)
