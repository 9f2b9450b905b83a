"""elastiq ros"""

import signal
from typing import Annotated

import typer

from elastiq.cli.options import Address, Baud
from elastiq.client.transport import DEFAULT_ADDRESS
from elastiq.errors import ElastiqError


def command(
    robot: Annotated[str, typer.Argument(help="The robot file that the service runs, or the name of its preset.")],
    ros_arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[--ros-args ...]", help="For ROS, such as remappings.")
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    baud: Baud = 115200,
    urdf: Annotated[bool, typer.Option("--urdf", help="Only print the robot's description. It needs no ROS.")] = False,
) -> None:
    """Run a ROS 2 node for a running service. Starting it moves nothing."""
    from elastiq.client import Client
    from elastiq.client.jobs import require_live
    from elastiq.robot.description import urdf_text
    from elastiq.robot.load import load_robot
    from elastiq.service.live_start import start_of

    if ros_arguments and ros_arguments[0] != "--ros-args":
        raise typer.BadParameter(f"'{ros_arguments[0]}' is no option. Arguments for ROS follow --ros-args.")
    loaded = load_robot(robot)
    if urdf:
        print(urdf_text(loaded), end="")
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from elastiq.ros.node import run_node

        client = Client(address, baud)
        require_live(client)
        start_of(client, loaded, address)
        client.stop_if_lost()
        run_node(loaded, client, ros_arguments or [])
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise ElastiqError(
            f"ROS's {package} is missing. Source ROS 2's setup.bash, and run Elastiq on ROS's own Python, in a venv "
            f"made with --system-site-packages. Its package is ros-$ROS_DISTRO-{package.replace('_', '-')}."
        ) from None
