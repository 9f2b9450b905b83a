"""The entry point. It imports only the subcommand that runs, so that each starts as fast as it can."""

import io
import os
import sys
from importlib import import_module

from elastiq import __version__
from elastiq.cli.endings import run_plainly
from elastiq.errors import InputError, printable

# Each is a module of this package with a function `command` for Typer, but for `serve`.
COMMANDS = {
    "demo": "Run a job through the whole service on an emulated board.",
    "init": "Write a robot file from a preset, a URDF or measured lengths.",
    "doctor": "Check the bus, boards, permissions and robot file.",
    "servo": "Find, centre, nudge, sweep or release one servo.",
    "calibrate": "Calibrate servos step by step, or fit a robot to measurements.",
    "serve": "Run the controller.",
    "send": "Stream a job to a running controller, or open a prompt.",
    "teach": "Jog the robot by keyboard, and save poses and frames by name.",
    "pad": "Walk the robot, or move its tip, by gamepad or keyboard.",
    "check": "Run a job offline: its duration, or the first bad line.",
    "reach": "Show where the tool can work, and where to put a job.",
    "view": "Show and drive the robot in a browser.",
    "ros": "Run a ROS 2 node for the robot.",
    "release": "Turn every servo off at once.",
    "solve": "Solve inverse kinematics for one target or a CSV of them.",
    "fit": "Fit a polynomial model and report its accuracy.",
    "bench": "Measure latency, memory and power on this machine.",
}
_NOT_ON_WINDOWS = ("demo", "doctor", "servo", "calibrate", "serve", "release", "bench")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads cost memory and compete with the loop
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: PTH123, SIM115 - it was closed, and this one stays open
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show is no reason to fail
    run_plainly(_run)


def _run() -> None:
    for argument in sys.argv[1:]:
        if printable(argument) != argument:  # commands echo their arguments
            raise InputError(f"'{argument}' holds a control character. Type it again, or rename the file.")
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if sys.platform == "win32" and name in _NOT_ON_WINDOWS:
        raise InputError(f"{name} does not run on Windows. Run it on the robot's Pi or, to simulate one, under WSL.")
    if name == "serve":
        import_module("elastiq.cli.serve").run(sys.argv[2:])
    else:
        _run_with_typer(name)


def _run_with_typer(name: str) -> None:
    import typer  # here, where Ctrl-C is already handled

    def show_version(asked: bool) -> None:
        if asked:
            print(f"elastiq {__version__}")
            raise typer.Exit

    def overview(
        version: bool = typer.Option(
            False, "--version", help="Show the version.", is_eager=True, callback=show_version
        ),
    ) -> None:
        """A motion controller for servo arms and legs. Lengths are in millimetres and angles in degrees."""

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(no_args_is_help=True)(overview)
    for other, summary in COMMANDS.items():
        function = import_module(f"elastiq.cli.{name}").command if other == name else lambda: None
        settings = {"ignore_unknown_options": other in ("solve", "ros")}  # such as -120, and --ros-args
        app.command(other, short_help=summary, context_settings=settings)(function)
    app(prog_name="elastiq")
