"""A simulated service whose pulses are kept, for a demo to be judged by."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from elastiq.client.client import Client
from elastiq.robot.model import Robot
from elastiq.service.spawn import simulated_service


@contextlib.contextmanager
def trace_of(robot: Robot, drive: Callable[[Client], object]) -> Iterator[Path]:
    """Enable the robot, drive it, let it come to rest and release it. The trace is whole once the service has ended."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.csv")
        with simulated_service(robot.path, "--trace", trace) as service, Client(service.serial) as client:
            client.enable()
            drive(client)
            client.wait()
            client.release()
        yield trace
