"""`elastiq servo`: the bench tool."""

from enum import StrEnum
from typing import Annotated

import typer

from elastiq.errors import InputError


class Action(StrEnum):
    FIND = "find"
    CENTRE = "centre"
    CENTER = "center"
    NUDGE = "nudge"
    SWEEP = "sweep"
    RELEASE = "release"


def command(
    action: Annotated[Action, typer.Argument(case_sensitive=False, help="One of the above.")],
    channel: Annotated[str | None, typer.Argument(help="0 to 15 or, with --robot, a servo's name.")] = None,
    robot: Annotated[
        str | None, typer.Option(help="Take the boards, names and safe ends from this robot file.")
    ] = None,
    bus: Annotated[int | None, typer.Option(help="The N of /dev/i2c-N; 1 by default.")] = None,
    address: Annotated[str | None, typer.Option(help="The board's address in hex; 0x40 by default.")] = None,
    from_us: Annotated[float | None, typer.Option("--from", help="Where nudge or sweep starts, in us.")] = None,
    to_us: Annotated[float | None, typer.Option("--to", help="The sweep's other end, in us.")] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Use an emulated board.")] = False,
) -> None:
    """Drive one servo on the bench. It jumps to its first pulse, moves slowly after that, and is let go at the end.

    \b
    find [CHANNEL]   wiggle each channel in turn, to learn which joint is on it
    centre CHANNEL   hold 1500 us while you fit the horn
    nudge CHANNEL    move it in small steps
    sweep CHANNEL    go to both ends and back; 1250 to 1750 us by default
    release          turn off every channel of the board
    """
    from elastiq.calibrate.bench_tool import choose_channel, open_bench
    from elastiq.calibrate.terminal import interruptible
    from elastiq.robot.load import load_robot

    if channel is None and action not in (Action.FIND, Action.RELEASE):
        raise InputError(f"Say which channel, as in `elastiq servo {action} 0`. `elastiq servo find` tells them apart.")
    if (from_us is not None and action not in (Action.NUDGE, Action.SWEEP)) or (
        to_us is not None and action != "sweep"
    ):
        raise InputError("--from goes with nudge and sweep, and --to with sweep. Leave it out.")
    loaded = None if robot is None else load_robot(robot)
    board, number = choose_channel(loaded, channel or "0", bus, address)
    with interruptible("Let go."), open_bench(loaded, board, simulate) as tool:
        if action is Action.FIND:
            tool.find(number)
        elif action is Action.NUDGE:
            tool.nudge(number, from_us)
        elif action is Action.SWEEP:
            tool.sweep(number, from_us, to_us)
        elif action is not Action.RELEASE:
            tool.centre(number)
    print(f"Every channel of board {board.address:#x} is off.")
