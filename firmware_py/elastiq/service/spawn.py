"""Starting a simulated service in a process of its own, as a host would meet it."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from elastiq.errors import ElastiqError


class Spawned(NamedTuple):
    serial: str
    process: "subprocess.Popen[str]"


@contextlib.contextmanager
def simulated_service(robot: str | Path, *options: str | Path) -> Iterator[Spawned]:
    """Run `elastiq serve ROBOT --simulate --serial pty OPTIONS` until the block ends; it then parks and exits."""
    command = [sys.executable, "-m", "elastiq", "serve", robot, "--simulate", "--serial", "pty", *options]
    private = {name: value for name, value in os.environ.items() if name != "ELASTIQ_SIM_DIR"}  # chips of its own
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, encoding="utf-8", env=private) as process:
        try:
            assert process.stdout is not None
            serial = next((line.split()[1] for line in process.stdout if line.startswith("serial: ")), None)
            if serial is None:
                raise ElastiqError("the simulated service did not start; its own message is above.")
            yield Spawned(serial, process)
        finally:
            process.terminate()
            process.wait()  # after Ctrl-C, `with` alone would not
