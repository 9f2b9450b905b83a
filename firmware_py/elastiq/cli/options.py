"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

RobotOrUrdf = Annotated[str, typer.Argument(help="A robot file, the name of a preset, or a URDF or xacro file.")]
LimbName = Annotated[str | None, typer.Option(help="Which limb of a robot file, if it has several.")]
TipLink = Annotated[str | None, typer.Option(help="A URDF's end link, if it has several.")]
BaseLink = Annotated[str | None, typer.Option(help="A URDF's base link, if not its root.")]
PositionUnit = Annotated[
    Literal["us", "counts", "deg"] | None,
    typer.Option(help="The unit of a Blender export's positions, if more than one fits the servos."),
]
_ADDRESS_HELP = "A serial port, a socket, ssh:// or tcp://."
Address = Annotated[str, typer.Option("--to", metavar="ADDRESS", help=_ADDRESS_HELP)]
ADDRESS_BY_ANY_NAME = typer.Option("--to", "--serial", "--socket", metavar="ADDRESS", help=_ADDRESS_HELP)
Baud = Annotated[int, typer.Option(min=1, help="The serial port's rate.")]
PlotFile = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the result. Needs the view extra.")]
