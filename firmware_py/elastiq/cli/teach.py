"""elastiq teach"""

from typing import Annotated

import typer

from elastiq.calibrate.terminal import interruptible
from elastiq.cli.options import Address, Baud
from elastiq.client.transport import DEFAULT_ADDRESS


def command(
    robot: Annotated[str, typer.Argument(help="The robot file that the service runs. Poses are saved in it.")],
    address: Address = DEFAULT_ADDRESS,
    baud: Baud = 115200,
) -> None:
    """Jog a running robot by keyboard, and save poses and frames by name. Ctrl-C stops it."""
    from elastiq.calibrate.editor import RobotEditor
    from elastiq.client import Client
    from elastiq.client.jobs import require_live
    from elastiq.client.keyboard import keyboard
    from elastiq.service.live_start import start_of
    from elastiq.teach.pendant import Pendant
    from elastiq.teach.saving import Saver

    editor = RobotEditor(robot)
    with interruptible("Stopped. The servos are as they were."), Client(address, baud) as client, keyboard() as keys:
        require_live(client)
        start_of(client, editor.robot, address)
        client.send("$DEFAULTS")
        Pendant(client, Saver(client, editor), keys).run()
