"""elastiq pad"""

import contextlib
import sys
import time
from typing import Annotated

import typer

from elastiq.cli.options import Address, Baud
from elastiq.client.transport import DEFAULT_ADDRESS
from elastiq.errors import InputError, printable


def command(
    address: Address = DEFAULT_ADDRESS,
    baud: Baud = 115200,
    by_keyboard: Annotated[bool, typer.Option("--keyboard", help="Use the keyboard in place of a gamepad.")] = False,
    speed: Annotated[int, typer.Option(min=1, max=100, help="A full stick, in percent of the top speed.")] = 50,
    still: Annotated[float, typer.Option(help="Stop once a held pad has not changed for so many seconds.")] = 2.0,
) -> None:
    """Walk a running robot, or move its tip and gripper, from a gamepad or the keyboard. Ctrl-C stops it."""
    from elastiq.client import Client
    from elastiq.client.jobs import require_live
    from elastiq.client.keyboard import keyboard
    from elastiq.pad.controls import Pad
    from elastiq.pad.driver import Driver
    from elastiq.pad.gamepad import Gamepad
    from elastiq.pad.keys import KeyPad

    if not 0.2 <= still <= 30:
        raise InputError(f"--still must be from 0.2 to 30 seconds, not {still:g}.")
    if by_keyboard and (sys.platform == "win32" or not sys.stdin.isatty()):
        raise InputError("--keyboard needs a terminal on Linux or macOS. Over ssh, run it with `ssh -t`.")
    with contextlib.ExitStack() as opened:
        client = opened.enter_context(Client(address, baud))
        require_live(client)
        client.stop_if_lost()
        pad: Pad
        if by_keyboard:
            pad = KeyPad(opened.enter_context(keyboard()), time.monotonic)
        else:
            pad = opened.enter_context(contextlib.closing(Gamepad()))
        print(pad.help, flush=True)
        Driver(client, pad, speed / 100, still, lambda text: print(printable(text), flush=True)).run()
