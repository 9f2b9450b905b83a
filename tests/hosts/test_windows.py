"""The library and a host's commands, with all that Windows lacks hidden from them. macOS lacks a part of that."""

import os
import re
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from elastiq.service.spawn import simulated_service
from tests.native.test_library import Copy
from tests.service.processes import ELASTIQ, PATIENCE_S

JOB = "M17\r\n$POSE=ready\r\nG91\r\nG1 Z5 F3000 (5 mm, à peu près)\r\nM400\r\n"
XACRO = """<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro"><link name="a"/><link name="b"/><link name="c"/>
<joint name="turn" type="continuous"><parent link="a"/><child link="b"/><axis xyz="0 0 1"/></joint>
<joint name="end" type="fixed"><parent link="b"/><child link="c"/><origin xyz="${2 * 0.05} 0 0"/></joint></robot>"""
LIBRARY = """
import elastiq, sys
names = [getattr(elastiq, name) for name in elastiq.__all__]
chain = elastiq.Chain.from_urdf("arm.xacro", tip="c")
print(*elastiq.Solver(chain, goal="position").solve([0, 0.1, 0]).round(3), "llvmlite" in sys.modules)
"""
CLIENT = """
import elastiq, sys
with elastiq.Client(sys.argv[1], timeout=600) as client:
    client.enable()
    client.pose("ready")
    print(client.wait().enabled)
"""


@pytest.fixture(scope="module")
def service():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with simulated_service("braccio", "--tcp", f"127.0.0.1:{port}") as spawned:
        yield {"serial": spawned.serial, "tcp": f"tcp://127.0.0.1:{port}"}


@pytest.fixture(scope="module")
def windows():
    """The environment of a program there."""
    paths = [str(Path(__file__).with_name("windows")), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONIOENCODING": "cp1252",
        "PYTHONWARNDEFAULTENCODING": "1",  # where the default is not UTF-8
    }


@pytest.fixture
def run(windows, tmp_path):
    (tmp_path / "job.gcode").write_bytes(JOB.encode())

    def run(*command, typed=""):
        options = {"cwd": tmp_path, "env": os.environ | windows, "timeout": PATIENCE_S}
        done = subprocess.run(command, input=typed, capture_output=True, encoding="cp1252", **options)
        assert done.returncode == 0, done.stderr
        assert not re.search(r"/elastiq/\S+ EncodingWarning", done.stderr)
        return done.stdout

    return run


@pytest.mark.parametrize(
    "code",
    [
        "import fcntl",
        "import os; os.fork",
        "from os import O_NONBLOCK",
        "import os; os.sched_getaffinity",
        "import socket; socket.AF_UNIX",
        "import signal; signal.SIGHUP",
        "import select; select.select([], [1], [], 0)",
    ],
)
def test_what_windows_lacks_is_hidden_from_elastiq_alone(run, code):
    run(sys.executable, "-c", code)
    with pytest.raises(AssertionError, match=r"on Windows|not a socket"):
        run(sys.executable, "-c", f"__name__ = 'elastiq.sample'; {code}")


def test_kernels_compile_and_are_cached_with_no_linker(windows, tmp_path):
    copy, path = Copy(tmp_path), windows["PYTHONPATH"]
    assert [copy.run(PYTHONPATH=path), copy.run(PYTHONPATH=path)] == [("2.0 llvmlite", True), ("2.0 llvmlite", False)]


def test_the_library_reads_xacro_and_solves(run, tmp_path):
    (tmp_path / "arm.xacro").write_text(XACRO)
    assert run(sys.executable, "-c", LIBRARY) == "1.571 True\n"


def test_fit_init_and_solve_write_their_files(run, tmp_path):
    (tmp_path / "targets.csv").write_bytes(b"x,y,z\r\n100,-50,-700\r\n")
    (tmp_path / "answers.csv").touch()
    run(*ELASTIQ, "fit", "leg", "--degree", "3", "-o", "leg.model")
    run(*ELASTIQ, "init", "mine.toml", "--preset", "leg")
    run(*ELASTIQ, "solve", "mine.toml", "targets.csv", "-o", "answers.csv")
    assert (tmp_path / "leg.model").stat().st_size > 0
    assert len((tmp_path / "answers.csv").read_text().splitlines()) == 2


def test_a_job_is_checked_from_where_a_service_stands(run, service, tmp_path):
    assert "5 lines of code run" in run(
        *ELASTIQ, "check", "braccio", "job.gcode", "--trace", "trace.csv", "--to", service["tcp"]
    )
    assert len((tmp_path / "trace.csv").read_text().splitlines()) > 10


@pytest.mark.parametrize("link", ["serial", "tcp"])
def test_a_client_and_send_drive_a_service(run, service, link):
    assert run(sys.executable, "-c", CLIENT, service[link]) == "True\n"
    assert run(*ELASTIQ, "send", "job.gcode", "--to", service[link]) == "job.gcode: done\n"
    assert "servos on" in run(*ELASTIQ, "send", "--to", service[link], typed="?\n")


def test_a_port_in_use_is_called_that(run):
    denied = "could not open port 'COM3': PermissionError(13, 'Access is denied.', None, 5)"  # pyserial's words there
    program = f"""import elastiq, serial
def refuse(*_, **__): raise serial.SerialException({denied!r})
serial.Serial = refuse
elastiq.Client("COM3")"""
    with pytest.raises(AssertionError, match="COM3: another program has this port open"):
        run(sys.executable, "-c", program)


@pytest.mark.skipif(not find_spec("websockets"), reason="needs the view extra")
def test_the_view_shows_a_service(windows, service, tmp_path):
    from tests.view.test_command import VIEW, served_address

    (job := tmp_path / "job.gcode").write_bytes(JOB.encode())
    command = [*VIEW, "braccio", "--to", service["tcp"], "--job", job]
    with subprocess.Popen(command, env=os.environ | windows, stdout=subprocess.PIPE, encoding="cp1252") as view:
        try:
            served_address(view)
        finally:
            view.terminate()
    assert view.returncode == 0


@pytest.mark.parametrize(
    "command", ["serve braccio --simulate", "demo", "view braccio --simulate", "release", "servo centre 0", "doctor"]
)
def test_a_command_for_the_robots_own_computer_says_so(run, command):
    if command.startswith("view"):
        pytest.importorskip("websockets")
    with pytest.raises(AssertionError, match=r"^elastiq: .* does not run on Windows"):
        run(*ELASTIQ, *command.split())
