"""Outputs, when the installed service is killed or released from outside."""

import os
import signal

import pytest

from elastiq import Client
from tests.service.processes import PATIENCE_S, Served, elastiq
from tests.service.test_tools import PUMP, gantry_with
from tests.service.wire import eventually

SAFE, IN_USE = "0110", "1001"  # the levels of the pump, the lamp (which is on when low), the brake and the magnet


@pytest.mark.parametrize(
    "end",
    [
        *["loop", "planner", "both", "both, and no robot file", "release", "SIGTERM"],
        pytest.param("hung loop", marks=pytest.mark.slow),
    ],
)
def test_each_line_is_left_safe(tmp_path, end):
    def levels():
        return "".join((tmp_path / f"chips/gpio-{gpio}.level").read_text() for gpio in (17, 22, 23, 24))

    def release(*robot):
        done = elastiq("release", *robot, "--simulate", env=os.environ | {"ELASTIQ_SIM_DIR": str(tmp_path / "chips")})
        assert done.returncode == 0, done.stderr

    robot = gantry_with(tmp_path, PUMP)
    with Served(tmp_path, robot=robot, chips=tmp_path / "chips") as served, Client(served.socket) as client:
        assert levels() == SAFE
        client.enable()
        client.tool(True)
        for name, on in ("lamp", True), ("brake", False), ("magnet", True):
            client.set_output(name, on)
        assert levels() == IN_USE
        eventually(lambda: [served.rows()[-1][f"{name}_on"] for name in ("pump", "lamp", "brake")] == ["1", "1", "0"])
        if end == "loop":
            served.loop.kill()
        elif end == "hung loop":
            served.loop.suspend()
            _, said = served.process.communicate(timeout=PATIENCE_S)
            assert served.process.returncode == 1 and "loop had not run for 7 s" in said and "Traceback" not in said
        elif end in ("planner", "SIGTERM"):
            served.process.send_signal(signal.SIGKILL if end == "planner" else signal.SIGTERM)
        elif end == "release":
            release(robot)
        else:
            served.signal_all(signal.SIGSTOP)
            served.signal_all(signal.SIGKILL)
            served.process.communicate()  # its pipes close once every process has ended
            assert levels() == IN_USE
            release(*[robot] * (end == "both"))
        eventually(lambda: levels() == ("0111" if end in ("planner", "release") else SAFE))
