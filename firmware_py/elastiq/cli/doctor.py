"""`elastiq doctor`."""

from typing import Annotated

import typer


def command(
    robot: Annotated[
        str | None, typer.Argument(help="A robot file or preset. The default is the installed service's.")
    ] = None,
    serial: Annotated[
        str | None, typer.Option(metavar="PORT", help="The host's serial port. The default is the service's.")
    ] = None,
) -> None:
    """Check the robot file, bus, boards, permissions, serial port, supply and service. It changes and moves nothing."""
    from elastiq.calibrate.doctor import examine

    failures = 0
    for finding in examine(robot, serial):
        failures += finding.verdict == "FAIL"
        colour = {"ok": "green", "warn": "yellow", "FAIL": "red"}[finding.verdict]
        typer.echo(f"{typer.style(finding.verdict.ljust(4), fg=colour)}  {finding.text}")
        if finding.mend:
            typer.echo(f"      mend: {finding.mend}")
    raise typer.Exit(1 if failures else 0)
