"""`elastiq serve`. It alone reads its options with argparse: Typer would add half to its start-up time, and 10 MB."""

import argparse
import gc
import re
from functools import partial
from pathlib import Path

from elastiq.errors import InputError

STEEPEST_DEG = 45


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="elastiq serve",
        description="Run the controller. The servos stay off until a host sends M17. "
        "Ctrl-C parks them, then releases them.",
        allow_abbrev=False,
        formatter_class=partial(argparse.HelpFormatter, width=78),  # to ask the terminal, it would import shutil
    )
    add = parser.add_argument
    add("robot", metavar="ROBOT", help="A robot file, or the name of a preset.")
    add("--simulate", action="store_true", help="Drive emulated boards, not the I2C bus.")
    add("--physics", action="store_true", help="With --simulate, let the pulses drive a model in MuJoCo.")
    add("--slope", type=float, default=0.0, metavar="DEGREES", help="With --physics, how the floor rises ahead.")
    add("--serial", metavar="PORT|pty", help="A serial device, or `pty` to make one; that is the default with no link.")
    add("--socket", type=Path, metavar="PATH", help="A Unix socket to listen on.")
    add("--tcp", metavar="[HOST:]PORT", help="A TCP port to listen on; on loopback, without a host.")
    add("--allow", action="append", metavar="ADDRESS", help="An address or network that --tcp admits. Repeat it.")
    add("--baud", type=_baud, default=115200, help="The serial device's speed (default: %(default)s).")
    add("--trace", type=Path, metavar="FILE.csv", help="Write each tick's pulse widths.")
    add("--state", type=Path, metavar="DIR", help="Where to keep work offsets, and whether it was left at park.")
    return parser


def _baud(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is no speed. Give a whole number, such as 115200.")
    return int(text)


def run(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    for option, path in ("--socket", options.socket), ("--serial", options.serial):
        if path and re.fullmatch(r"(?:tcp:/+)?(?:[^/]*:)?\d+", str(path)):
            raise InputError(f"{option} takes a path, and '{path}' is a network address. Use --tcp [HOST:]PORT.")
    if options.allow and options.tcp is None:
        raise InputError("--allow lists who may use --tcp. Add --tcp HOST:PORT, or leave it out.")
    if options.physics and not options.simulate:
        raise InputError("--physics runs behind emulated boards. Add --simulate.")
    if options.slope and not options.physics:
        raise InputError("--slope tilts the floor of the physics. Add --simulate --physics.")
    if not abs(options.slope) <= STEEPEST_DEG:
        raise InputError(f"--slope is in degrees, from -{STEEPEST_DEG} to {STEEPEST_DEG}.")
    gc.disable()  # what is loaded now lives to the end, so collecting would only cost time
    from elastiq.robot.load import load_robot

    robot = load_robot(options.robot)

    from elastiq.service.logs import logging_at_start
    from elastiq.service.run import Service, serve
    from elastiq.transports.links import Links

    socket, tcp = options.socket, None
    if options.tcp is not None:
        from elastiq.transports.tcp import parse_endpoint

        tcp = parse_endpoint(options.tcp, options.allow or [])
    other_link = bool(socket or tcp)
    serial = "pty" if options.serial is None and not other_link else options.serial
    # An adapter may be plugged in after boot. With no other link, a missing port is more likely a mistake.
    links = partial(
        Links, serial=serial, socket_path=socket, baud=options.baud, serial_may_be_absent=other_link, tcp=tcp
    )
    with logging_at_start():
        service = Service(
            robot,
            simulate=options.simulate,
            open_links=links,
            state=options.state,
            trace=options.trace,
            physics=options.physics,
            slope_deg=options.slope,
        )
    gc.freeze()
    gc.enable()

    def announce() -> None:
        for kind, path in ("serial", service.links.serial_path), ("socket", socket):
            if path is not None:
                print(f"{kind}: {path}", flush=True)
        if tcp is not None:
            print(f"tcp: {f'[{tcp.host}]' if ':' in tcp.host else tcp.host}:{service.links.tcp_port}", flush=True)

    serve(service, announce)
