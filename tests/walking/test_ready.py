import shutil
from pathlib import Path

import psutil
import pytest

from elastiq.client import Client
from elastiq.service.spawn import simulated_service


@pytest.mark.skipif(not shutil.which("ld"), reason="with no linker, the kernels are not files in the memory map")
def test_a_first_walk_needs_no_library_that_the_service_had_not_loaded_when_it_was_ready():
    """On a new machine, that one would be compiled while the host waited."""
    with simulated_service("spotmicro") as spawned, Client(spawned.serial, timeout=60) as robot:

        def libraries():
            paths = (Path(each.path) for each in psutil.Process(spawned.process.pid).memory_maps())
            return {path.name for path in paths if path.name.startswith("elastiq.")}

        at_ready = libraries()
        robot.enable()
        robot.gait("creep")
        robot.walk(0.05, 0.0, 0.0)
        assert at_ready and libraries() == at_ready
        robot.emergency_stop()  # so that it ends with no wait for parking
