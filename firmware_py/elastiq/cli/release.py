"""`elastiq release`."""

import sys
from typing import Annotated

import typer

from elastiq.errors import ElastiqError


def command(
    robot: Annotated[
        str | None, typer.Argument(help="A robot file or preset. Without one, the boards are searched for.")
    ] = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Release the emulated boards that are kept in $ELASTIQ_SIM_DIR.")
    ] = False,
) -> None:
    """Turn every servo off at once, even while the service is running. An arm that is not parked will drop."""
    from elastiq.hardware.buses import open_buses
    from elastiq.hardware.release import Wiring, read_wiring, release_boards
    from elastiq.robot.presets import find_robot_file

    buses = open_buses(simulate)
    if simulate and not buses.record_folders:
        print("Nothing to release: emulated boards end with their process, unless ELASTIQ_SIM_DIR names a folder.")
        return
    wiring, unreadable = Wiring(), []
    try:
        wiring = read_wiring(find_robot_file(robot)) if robot else wiring
    except ElastiqError as error:
        unreadable.append(f"The robot file was not used. {error}")
    outcomes = list(release_boards(buses, wiring))  # all off before any printing, which can block or fail
    failures = dict.fromkeys(str(outcome) for outcome in outcomes if isinstance(outcome, ElastiqError))
    for outcome in outcomes:
        if isinstance(outcome, str):
            print(outcome)
    for warning in unreadable:
        print(warning, file=sys.stderr)
    if failures:
        raise ElastiqError("\n".join([*failures, "Servos may still be driven: cut their power to be sure."]))
