"""A service imports only what its robot needs, and all of that before it is ready."""

import contextlib
import re
import shutil

import pytest

from elastiq.client import Client
from elastiq.errors import ElastiqError
from elastiq.robot.presets import preset_paths
from elastiq.service.spawn import simulated_service

NEVER = {
    *("numpy.random", "numpy.ma", "typer", "_hashlib", "difflib", "shutil", "subprocess", "csv"),
    *("elastiq.hardware.power", "elastiq.physics", "elastiq.service.trace", "elastiq.transports.tcp"),
}
if not shutil.which("ld"):  # llvmlite then loads the kernels, and it imports these
    NEVER -= {"shutil", "subprocess"}
TO_WALK = {"elastiq.control.walking", "elastiq.realtime.walking", "elastiq.motion.gait.cycle"}
WALKERS = "hexapod", "spotmicro"


@pytest.fixture
def start(monkeypatch, capfd):
    """Gives a service, and a function for the modules that it has imported since the last call."""

    def imported():
        return set(re.findall(r"^import time:.*\| +(\S+)$", capfd.readouterr().err, re.MULTILINE))

    def start(preset):
        with simulated_service(preset):  # compiling and fitting, which are done once, need more
            pass
        monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        return running.enter_context(simulated_service(preset)), imported

    with contextlib.ExitStack() as running:
        yield start


@pytest.mark.parametrize("preset", preset_paths())
def test_a_preset_starts_without_what_it_has_no_use_for(preset, start):
    modules = start(preset)[1]()
    assert not NEVER & modules
    assert TO_WALK & modules == (TO_WALK if preset in WALKERS else set())
    assert preset not in WALKERS or "elastiq.motion.turning" not in modules
    assert "elastiq.service.run" in modules


@pytest.mark.parametrize(("preset", "pose"), [("braccio", "ready"), ("hexapod", "stand")])
def test_no_command_waits_for_an_import(preset, pose, start):
    spawned, imported = start(preset)
    assert imported()
    with Client(spawned.serial) as robot:
        robot.enable()
        robot.pose(pose)
        limb, (x, y, z, *_) = next(iter(robot.wait().tips.items()))
        robot.line((x, y, z + 0.005), 0.1, limb)
        robot.wait()
        robot.stream((x, y, z), limb)
        robot.wait()
        with pytest.raises(ElastiqError, match="out of reach"):
            robot.line((1.0, 1.0, 1.0), 0.1, limb)
        robot.unlock()
        if preset in WALKERS:
            robot.walk(0.02)
        robot.emergency_stop()
    assert not imported()
