"""elastiq view"""

import contextlib
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from elastiq.cli.options import ADDRESS_BY_ANY_NAME, Baud
from elastiq.client import Client
from elastiq.client.transport import DEFAULT_ADDRESS
from elastiq.errors import InputError
from elastiq.files import read_bytes
from elastiq.pictures import require_view_extra


def command(
    robot: Annotated[
        str | None, typer.Argument(metavar="[ROBOT]", help="A robot file or preset. Default: the service's own file.")
    ] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Start a simulated service for ROBOT.")] = False,
    address: Annotated[str | None, ADDRESS_BY_ANY_NAME] = None,
    baud: Baud = 115200,
    job: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Open this job for preview. It does not run.")
    ] = None,
    host: Annotated[str, typer.Option(help="Listen here. Beyond loopback, the address gains a secret.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65000, help="If it is in use, the next free one is taken.")] = 8080,
    trace: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="With --simulate: as for `serve`.")] = None,
) -> None:
    """Show and drive the robot in a browser. Opening the page moves nothing."""
    require_view_extra("websockets")
    if simulate and (robot is None or address is not None):
        raise InputError("--simulate takes a robot and no port or socket, as in: elastiq view braccio --simulate")
    if trace and not simulate:
        raise InputError("--trace needs --simulate. For a running service, give it to `elastiq serve`.")
    if robot and not simulate and address is None and not Path(DEFAULT_ADDRESS).exists():
        raise InputError("No service is running here. Add --simulate to start one, or --to with its port or socket.")

    from elastiq.robot.load import load_robot
    from elastiq.service.spawn import simulated_service
    from elastiq.view.jobs import MAX_JOB_BYTES
    from elastiq.view.page import open_page

    loaded = load_robot(robot) if robot else None
    content = read_bytes(job, MAX_JOB_BYTES) if job else b""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        if simulate and robot:
            print("Starting the simulated robot. The first time, compiling takes half a minute or more.", flush=True)
            address = stack.enter_context(simulated_service(robot, *(["--trace", str(trace)] if trace else []))).serial
        # Not the client's own `with`, whose Ctrl-C would also stop what another link has since set going.
        client = stack.enter_context(contextlib.closing(Client(address or DEFAULT_ADDRESS, baud)))
        page = stack.enter_context(open_page(client, loaded or load_robot(_robot_file(client)), host, port))
        if job:
            page.jobs.open(job.name, content)
        print(f"Open {page.url} in a browser. Ctrl-C ends the view.", flush=True)
        page.run(threading.Event())


def _robot_file(client: Client) -> Path:
    path = Path(client.info().file)
    if not path.is_file():
        raise InputError(f"The service's robot file, {path}, is not on this machine. Give a copy: elastiq view ROBOT")
    return path
