"""The page over each kind of link, to a robot that says it is real, and when a link fails."""

import contextlib
import math
import re
import select
import socket
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from elastiq.client import Client
from elastiq.robot.load import load_robot
from elastiq.service.spawn import simulated_service
from tests.network import test_ssh
from tests.view.browser import PHONE, User, at_rest, degrees, running_view, slow_base, viewing
from tests.view.test_command import VIEW
from tests.view.waiting import PATIENCE_S, wait_until

# All of a real service, but for the bus under its drivers.
REAL_ON_EMULATED_BUS = """import elastiq.hardware.buses as buses
buses.RealBuses = buses.EmulatedBuses
from elastiq.cli.main import main
main()"""
# The view as `--host` makes it beyond loopback, though it listens only there.
BEYOND_LOOPBACK = """import elastiq.view.server as server
server._is_loopback = lambda host: False
from elastiq.cli.main import main
main()"""
sshd = test_ssh.server


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """The robot file, the serial port and the socket of a service that reports itself as real."""
    folder = tmp_path_factory.mktemp("real")
    text = slow_base(load_robot("braccio").path.read_text())
    (path := folder / "robot.toml").write_text(text.replace("nominal = true", "") + "[safety]\nenable_interval_s = 0\n")
    command = ["serve", path, "--serial", "pty", "--socket", folder / "s", "--state", folder / "state"]
    with started([sys.executable, "-c", REAL_ON_EMULATED_BUS, *command], r"serial: (\S+)") as (_, serial):
        wait_until((folder / "s").exists)
        yield path, serial, folder / "s"


@pytest.fixture
def robot(real):
    """Another link to it. Each test leaves it off at park."""
    with Client(real[2], timeout=PATIENCE_S) as client:
        yield client
        client.stop()
        at_rest(client)
        client.unlock()
        client.release(park=False)
        client.enable(confirmed=True)
        client.release()
        client.wait()


@contextlib.contextmanager
def started(command, pattern=r"Open (\S+)"):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(found[1] for line in process.stdout if (found := re.match(pattern, line)))
        finally:
            process.terminate()


def enable(user):
    user.press("Enable", "Enable the servos")
    user.state_is("Ready")


def test_a_real_robot_on_a_serial_link_asks_first_and_the_address_needs_its_secret(browser, real, robot):
    path, serial, _ = real
    command = [
        sys.executable,
        "-c",
        BEYOND_LOOPBACK,
        "view",
        path,
        "--to",
        serial,
        "--host",
        "127.0.0.1",
        "--port",
        "0",
    ]
    with started(command) as (view, url):
        user = User(browser, url.rstrip("/"), PHONE)
        user.sees("REAL ROBOT: servos will move", "#banner")
        user.press("Enable")
        user.sees("Stand clear")
        user.press("Stop (Esc)")  # which no question covers
        expect(user.tab.locator("#question")).to_be_hidden()
        user.catch_up()
        assert not robot.status().enabled
        enable(user)
        robot.move_joints({"wrist": 1.3})
        robot.wait()
        user.press("Release here")
        user.sees("Support it first")
        assert robot.status().enabled
        user.press("Release the servos", "Enable", "It is at park: enable")
        user.state_is("Ready")
        user.open_job("turn.gcode", "$MOVE=base:80\n")
        user.press("Run job")
        wait_until(lambda: degrees(robot) > 0.02)
        with browser.new_page() as stranger:
            assert stranger.goto(f"http://{urlsplit(url).netloc}/").status == 403
        view.terminate()
        user.state_is("Not connected")
        user.sees("The view has ended", "#state")
        assert at_rest(robot).joints["base"] < 1.0
        user.close()
        assert view.wait(PATIENCE_S) == 0


@pytest.mark.skipif(test_ssh.pytestmark.args[0], reason="needs OpenSSH")
@pytest.mark.slow
def test_over_ssh_a_killed_view_takes_its_job_with_it(browser, real, robot, sshd, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a killed view cannot remove its folder
    with started([*VIEW, real[0], "--to", f"{sshd}{real[2]}"]) as (view, url):
        enable(user := User(browser, url))
        user.open_job("turn.gcode", "$MOVE=base:80\n")
        user.press("Run job")
        wait_until(lambda: degrees(robot) > 0.02)
        view.kill()
        user.state_is("Not connected")
        assert "lost" in at_rest(robot).alarm
        user.close()


@contextlib.contextmanager
def network(port):
    """A relay on loopback: its address, what it has passed, and an event that is clear while it is silent."""
    works, ends, done, passed = threading.Event(), {}, threading.Event(), []

    def relay():
        while not done.is_set():
            if not works.wait(0.02):
                continue
            for end in select.select([listener, *ends], [], [], 0.02)[0]:
                if end is listener:
                    near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                    ends.update({near: far, far: near})
                elif end in ends:
                    with contextlib.suppress(OSError):
                        if data := end.recv(65536):
                            ends[end].sendall(data)
                            passed.append(data)
                            continue
                    ends.pop(ends[end]).close()
                    ends.pop(end).close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        works.set()
        (thread := threading.Thread(target=relay)).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/", passed, works
        finally:
            done.set()
            thread.join()
            for end in ends:
                end.close()


def test_a_network_that_drops_silently_holds_the_job_and_a_stop_arrives_when_it_is_back(browser, real, robot):
    path, _, address = real
    with viewing(address, path) as page, network(urlsplit(page.url).port) as (url, passed, works):
        enable(user := User(browser, url, PHONE))
        user.open_job("turn.gcode", "$MOVE=base:80\n")
        user.press("Run job")
        wait_until(lambda: degrees(robot) > 0.02)
        page.tabs.silence_s = 0.5  # only now, so that a busy machine cannot pass for the drop
        user.tab.evaluate("async () => { (await import('./link.js')).shown.robot.silence = 0.5 }")
        count = len(passed)
        wait_until(lambda: len(passed) > count + 4)  # both ends have set their timers again
        works.clear()
        user.sees("Stop cannot reach the robot", "#state")
        wait_until(lambda: robot.status().activity == "Hold:0")
        user.press("Stop (Esc)")
        page.tabs.silence_s = PATIENCE_S
        user.tab.evaluate("async () => { (await import('./link.js')).shown.robot.silence = 60 }")
        works.set()
        user.sees("turn.gcode was stopped")
        assert at_rest(robot).joints["base"] < 1.0
        user.close()


@pytest.mark.slow
def test_a_robot_with_no_limb_has_its_joints(browser):
    with running_view(Path(__file__).parents[1] / "animation/head.toml") as (page, client):
        user = User(browser, page.url, PHONE)
        user.enable()
        user.type("jaw (°)", 20)
        wait_until(lambda: degrees(client, "jaw") == pytest.approx(20, abs=0.01))
        user.close()


@pytest.mark.slow
def test_the_area_in_reach_is_drawn_at_the_tips_height(browser):
    with running_view("mearm") as (page, client):
        user = User(browser, page.url)
        user.press("At the tip")
        user.sees("cm² in reach")
        reach, tip = user.shown("reach"), client.status().tips["arm"][:3]
        assert min(math.dist(tile, tip) for tile in reach["tiles"]) < reach["step"]
        user.close()


def test_a_gait_that_the_file_spoils_is_explained(tmp_path):
    (path := tmp_path / "dog.toml").write_text(load_robot("spotmicro").path.read_text() + "[gaits.trot]\nlift_mm = 300")
    with simulated_service(path) as service, viewing(service.serial, path) as page:
        assert "remove lift_mm in [gaits.trot]" in page.driver.message
