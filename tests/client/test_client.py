import contextlib
import math
import os
import random
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

import elastiq
from elastiq.client import LinkLost, RobotBusy, RobotLocked, RobotStopped, TargetRefused, WaitTimeout
from tests.service.wire import GANTRY, PATIENCE_S, Raw, eventually, served_bench, serving

bench = pytest.fixture(served_bench, name="bench")


@pytest.fixture(params=["pty", "socket"])
def robot(request, bench):
    with elastiq.Client(
        bench.links.serial_path if request.param == "pty" else bench.socket, timeout=PATIENCE_S
    ) as robot:
        robot.enable()
        yield robot


def test_it_loads_neither_numba_nor_numpy():
    script = "import sys, elastiq.cli.send, elastiq; elastiq.Client; assert not {'numba', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_it_learns_what_the_robot_is(robot):
    info = robot.info()
    assert (info.name, info.file, info.simulated, info.limbs) == ("gantry", str(GANTRY), True, ("head",))
    assert (info.joints, info.units) == (("x", "y", "z", "hook"), ("mm", "mm", "mm", "deg"))
    assert (info.plain_servos, set(info.poses)) == (("hook",), {"park", "Top_Left"})


def test_moves_are_in_si_units_whatever_modes_the_link_was_left_in(bench, robot):
    robot.send("G20 G91 G18 G92 X3")
    robot.move(np.array([0.01, 0.0, 0.005]))
    robot.line((0.02, 0.0, 0.005), speed=0.05)
    robot.arc((-0.02, 0.0, 0.005), centre=(0, 0, 0), speed=0.05, clockwise=True)
    robot.gripper(math.radians(30))
    status = robot.wait()
    assert bench.joints == approx((-20, 0, 5, 30), abs=0.02) and bench.path[:, 1].min() == approx(-20, abs=0.5)
    assert status.joints == approx({"x": -0.02, "y": 0, "z": 0.005, "hook": math.radians(30)}, abs=2e-5)
    assert status.tips["head"][:3] == approx((-0.02, 0, 0.005), abs=2e-5)
    robot.pose("Top_Left")
    robot.move_joints({"Y": 0.003}, duration=0.2)
    robot.wait()
    assert bench.joints[:3] == approx((-50, 3, 50))
    robot.release()
    assert not robot.status().enabled and not bench.joints.any()


def test_a_refusal_is_raised_with_its_reason_and_latches(robot):
    with pytest.raises(TargetRefused, match="hook would be at 120 deg"):
        robot.gripper(math.radians(120))
    with pytest.raises(RobotLocked, match="hook"):
        robot.move((0, 0, 0.01))
    with pytest.raises(RobotStopped, match="hook"):
        robot.wait()
    assert robot.status().alarm_code == 2
    robot.unlock()
    robot.move((0, 0, 0.01))
    assert robot.wait().joints["z"] == approx(0.01, abs=2e-5)


def test_another_thread_can_watch_hold_and_stop_while_one_waits(bench, robot):
    robot.line((0.09, 0, 0), speed=0.0001)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(robot.send, "M400")
        eventually(lambda: robot.status().lines_waiting)
        robot.set_override(37)
        robot.hold()
        eventually(lambda: robot.status().activity == "Hold:0")
        with pytest.raises(WaitTimeout):
            robot.wait(timeout=0.05)
        assert robot.status().override_percent == 37
        robot.resume()
        eventually(lambda: robot.status().speed_m_s > 0)
        robot.stop()
        assert isinstance(waiting.exception(PATIENCE_S), RobotStopped)
    assert robot.status().override_percent == 100
    robot.unlock()
    robot.move((0, 0.01, 0))
    assert robot.wait().joints["y"] == approx(0.01, abs=2e-5)


def test_streaming_while_another_thread_polls(bench, robot):
    def arrived():
        robot.stream((0.02, 0.01, 0))
        robot.stream_joints({"hook": math.radians(20)})
        return bench.joints == approx((20, 10, 0, 20), abs=0.1)

    with ThreadPoolExecutor() as pool:
        polls = pool.submit(lambda: [robot.status() for _ in range(50)])
        eventually(arrived)
        assert len(polls.result(PATIENCE_S)) == 50


def test_connecting_does_not_disturb_a_job(bench, robot):
    robot.line((0.09, 0, 0), speed=0.0001)
    with elastiq.Client(bench.socket) as visitor:
        assert visitor.status().state == "Run"
        with pytest.raises(RobotBusy):
            visitor.move((0, 0, 0))
    assert (robot.status().state, bench.controller.loop.epoch) == ("Run", 0)
    robot.emergency_stop()
    with pytest.raises(RobotStopped, match="emergency"):
        robot.wait()


def test_ctrl_c_in_a_with_block_stops_the_robot(bench):
    with pytest.raises(KeyboardInterrupt), elastiq.Client(bench.socket) as robot:
        robot.enable()
        robot.line((0.09, 0, 0), speed=0.0001)
        raise KeyboardInterrupt
    eventually(lambda: bench.controller.loop.at_rest)
    assert bench.joints[0] < 80


def test_legs_and_body(tmp_path):
    with serving(tmp_path, "spotmicro") as bench, elastiq.Client(bench.socket) as robot:
        robot.enable()
        robot.pose("stand")
        feet = {limb: np.array(tip[:3]) for limb, tip in robot.wait().tips.items()}
        robot.line({limb: foot + np.array([0.01, 0, 0]) for limb, foot in feet.items()}, speed=0.05)
        assert robot.wait().body[:3] == approx((-0.01, 0, 0), abs=5e-5)  # feet forward is the body back
        robot.body((-0.01, 0, -0.02), speed=0.05)
        for limb, tip in robot.wait().tips.items():
            assert tip[:3] - feet[limb] == approx((0.01, 0, 0.02), abs=5e-5)


@contextlib.contextmanager
def cable(bench, path, spoil):
    """A socket that passes each chunk to or from the service through `spoil`."""

    def relay():
        with contextlib.suppress(OSError), Raw(listener.accept()[0].detach()) as near, Raw(bench.socket) as far:
            while data := os.read(source := select.select([near.fd, far.fd], [], [])[0][0], 4096):
                (far if source == near.fd else near).write(spoil(data))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=relay, daemon=True).start()
        yield path


def test_each_move_runs_once_over_a_bad_cable(bench, tmp_path, monkeypatch):
    monkeypatch.setattr("elastiq.client.connection.PROBE_INTERVAL_S", 0.02)
    chance, spoiled = random.Random(1), []

    def spoil(data):
        if chance.random() > 0.2:
            return data
        spoiled.append(data)
        return chance.choice([b"", data + data, data.replace(b"X1", b"X7"), data[:-1], data.replace(b"N", b"N1")])

    with cable(bench, tmp_path / "cable", spoil) as address, elastiq.Client(address, timeout=PATIENCE_S) as robot:
        robot.enable()
        for _ in range(60):
            robot.send("G91 G0 X1")
        robot.wait()
    assert bench.joints[0] == approx(60, abs=0.02) and len(spoiled) > 20


def test_replies_that_were_meant_for_an_earlier_client_fool_it_in_nothing(bench, tmp_path):
    heard = []
    with cable(bench, tmp_path / "old", lambda data: heard.append(data) or data) as address:
        with elastiq.Client(address, timeout=PATIENCE_S) as earlier:
            earlier.enable()
            earlier.wait()
        acks = b"".join(data for data in heard if data.startswith(b"ok"))
    stale = b"ok\r\nerror:9\r\nResend: 1\r\nok\r\n" + acks
    assert acks.count(b"ok N") == 2

    def spoil(data):
        return stale + data if data.startswith((b"ok", b"Error", b"[")) else data

    with cable(bench, tmp_path / "new", spoil) as address, elastiq.Client(address, timeout=PATIENCE_S) as robot:
        with pytest.raises(TargetRefused, match="z would be"):
            robot.move((0, 0, 0.5))
        robot.unlock()
        robot.send("G91 G0 X1")
        assert robot.wait().joints["x"] == approx(0.001, abs=2e-5)


def test_silence_is_an_error_not_a_hang(bench, tmp_path):
    cut = threading.Event()
    with cable(bench, tmp_path / "cable", lambda data: b"" if cut.is_set() else data) as address:
        robot = elastiq.Client(address, timeout=PATIENCE_S)
        robot._connection._timeout_s = 0.1
        cut.set()
        with robot, pytest.raises(LinkLost, match="no answer"):
            robot.enable()


def test_a_service_that_ends_or_was_never_there(bench, robot, tmp_path):
    bench.end()
    with pytest.raises(LinkLost):
        robot.move((0, 0, 0))
    with pytest.raises(LinkLost, match="elastiq serve"):
        elastiq.Client(tmp_path / "none")


@pytest.mark.parametrize("stop", ["stop", "emergency_stop"])
def test_a_stop_from_elsewhere_fails_the_next_move_even_once_it_is_unlocked(bench, robot, stop):
    robot.move((0.01, 0, 0))
    robot.wait()
    with elastiq.Client(bench.socket, timeout=PATIENCE_S) as other:
        getattr(other, stop)()
        other.unlock()
    for call, error in [(lambda: robot.move((0.02, 0, 0)), RobotLocked), (robot.wait, RobotStopped)] * 2:
        with pytest.raises(error):
            call()
    robot.unlock()
    robot.move((0.03, 0, 0))
    assert robot.wait().joints["x"] == approx(0.03, abs=2e-5)


def test_one_that_was_turned_away_may_wait_and_try_again(bench, robot):
    robot.wait()
    robot.hold()
    robot.move((0.09, 0, 0))
    with elastiq.Client(bench.socket, timeout=PATIENCE_S) as other:
        with pytest.raises(RobotBusy):
            other.move((0, 0.01, 0))
        robot.resume()
        other.wait()
        other.move((0, 0.01, 0))
        assert other.wait().joints["y"] == approx(0.01, abs=2e-5)


@pytest.mark.parametrize("damage", [b"", b"(", b"\xc3", b"M11"])
@pytest.mark.parametrize(("stop", "sent"), [("stop", b"\x18"), ("emergency_stop", b"M112"), ("hold", b"!")])
def test_a_stop_that_is_damaged_is_sent_again(bench, tmp_path, stop, sent, damage):
    spoiled = []

    def spoil(data):
        if sent in data and len(spoiled) < 2:
            spoiled.append(data)
            return data.replace(sent, damage)
        return data

    with cable(bench, tmp_path / "cable", spoil) as address, elastiq.Client(address, timeout=PATIENCE_S) as robot:
        robot.enable()
        robot.line((0.09, 0, 0), speed=0.0001)
        getattr(robot, stop)()
        assert len(spoiled) == 2 and (bench.controller.loop.held or bench.controller.loop.epoch)


def test_a_stop_that_never_arrives_is_an_error(bench, tmp_path):
    with cable(bench, tmp_path / "cable", lambda data: data.replace(b"\x18", b"")) as address:
        robot = elastiq.Client(address, timeout=PATIENCE_S)
        robot._connection._timeout_s = 0.5
        with robot, pytest.raises(LinkLost):
            robot.stop()


def test_two_equal_bytes_lost_change_neither_a_move_nor_its_refusal(bench, tmp_path, monkeypatch):
    monkeypatch.setattr("elastiq.client.connection.PROBE_INTERVAL_S", 0.02)
    losses = {b"Z100": b"Z1", b" E33": b""}

    def spoil(data):
        return next((data.replace(old, losses.pop(old)) for old in list(losses) if old in data), data)

    with cable(bench, tmp_path / "cable", spoil) as address, elastiq.Client(address, timeout=PATIENCE_S) as robot:
        robot.enable()
        robot.send("G0 Z100")
        assert robot.wait().joints["z"] == approx(0.1, abs=2e-5)
        with pytest.raises(TargetRefused):
            robot.send("G0 Z500")
    assert not losses


def test_ctrl_c_is_not_taken_for_a_stop_that_never_arrived(bench, tmp_path):
    cut = threading.Event()
    with (
        cable(bench, tmp_path / "cable", lambda data: b"" if cut.is_set() else data) as address,
        pytest.raises(LinkLost, match="may still be moving"),
        elastiq.Client(address, timeout=PATIENCE_S) as robot,
    ):
        robot.enable()
        robot._connection._timeout_s = 0.2
        cut.set()
        raise KeyboardInterrupt
