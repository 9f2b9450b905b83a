"""Real terminals, sockets and threads."""

import contextlib
import os
import re
import select
import socket
import stat
import subprocess
import sys
import threading
import tty

import pytest
from pytest import approx

from elastiq.errors import ElastiqError
from elastiq.transports.links import MAX_SOCKET_CLIENTS, Links
from elastiq.transports.open_watch import OpenWatch
from tests.service.wire import PATIENCE_S, Bench, Raw, eventually, served_bench, serving

bench = pytest.fixture(served_bench, name="bench")


@pytest.fixture(params=["pty", "socket"])
def address(request, bench):
    return bench.links.serial_path if request.param == "pty" else bench.socket


def terminal():
    master, slave = os.openpty()
    tty.setraw(slave)
    path = os.ttyname(slave)
    os.close(slave)
    return master, path


def test_a_silent_host_is_greeted(address):
    with Raw(address) as host:
        assert host.until("Grbl") == ["Grbl 1.1h ['$' for help]"]


def test_a_new_client_gets_no_stale_reply_or_half_line(bench, address):
    for step in range(1, 6):
        with Raw(address) as host:
            host.write(f"M17\n$$\nG0 X{step}\nG4 S600\nG0 Y5".encode())
        eventually(lambda: bench.joints[0] == approx(step, abs=0.02))  # noqa: B023
        with Raw(address) as host:
            assert host.ask("") + host.ask("M400") == ["ok", "ok"]
    assert not bench.path[:, 1].any()


def test_a_client_that_follows_at_once_is_still_a_new_one(bench):
    for _ in range(20):
        with Raw(bench.links.serial_path) as host:
            host.write(b"G0 X1?")
            host.until("<")
        with Raw(bench.links.serial_path) as host:
            assert host.ask("$G")[-1] == "ok"


def test_a_visitor_to_the_pty_does_not_end_its_client(bench):
    with Raw(bench.links.serial_path) as host:
        host.write(b"G4 P0.2\nG2")
        for _ in range(3):
            os.close(os.open(bench.links.serial_path, os.O_RDWR | os.O_NOCTTY))
        assert host.until("ok") + host.ask("1") == ["ok", "ok"]


def test_a_host_that_never_reads_stalls_nothing(bench, address):
    with Raw(address) as deaf, Raw(bench.socket) as host:
        deaf.write(b"M17\n" + b"$$\n?" * 12_000 + b"G0 X5\n")
        eventually(lambda: bench.joints[0] > 4.9)
        assert host.ask("M400") == ["ok"]


def test_none_of_a_flood_is_lost(bench, address):
    with Raw(address) as host:
        flood = b"M17\nG4 P0.3\n" + (b"G91 ;" + b"!" * 4 + b"x" * 995 + b"\n") * 3000 + b"G0 X5\nM400\nM114\n"
        writer = threading.Thread(target=host.write, args=[flood])
        writer.start()
        assert host.until("X:") == ["ok"] * 3004 + ["X:5.000 Y:0.000 Z:0.000"]
        writer.join()


def test_real_time_bytes_act_while_the_planner_is_busy(bench, address, monkeypatch):
    planning, planned, planner = threading.Event(), threading.Event(), bench.controller.planner
    plan = planner.plan
    monkeypatch.setattr(planner, "plan", lambda *move: (planning.set(), planned.wait(PATIENCE_S), plan(*move))[2])
    with Raw(address) as host:
        host.write(b"M17\nG0 X5\n")
        assert planning.wait(PATIENCE_S)
        host.write(b"!?")
        assert host.until("<")[-1].startswith("<Hold:0|")
        host.write(b"M112\n")
        eventually(lambda: bench.controller.alarm)
        planned.set()
        assert host.until("error")[-1] == "error:9"


def test_noise_does_not_swallow_a_hold(bench, address):
    with Raw(address) as host:
        host.write(b"(!")
        eventually(lambda: bench.controller.loop.held)


def test_replies_stay_whole_while_reports_cut_in(bench, address):
    with Raw(address) as host:
        host.write(b"M17\n" + b"G0 X1\n?$G\n?G0 X0\n?" * 200 + b"M115\n")
        lines = host.until("FIRMWARE")[:-1]
    assert all(re.fullmatch(r"ok|<[^<>]+>|\[GC:[^\[\]]+\]", line) for line in lines) and lines.count("ok") == 601


def test_a_host_that_closes_only_its_half_gets_its_replies(bench):
    with socket.socket(socket.AF_UNIX) as host:
        host.connect(str(bench.socket))
        host.settimeout(PATIENCE_S)
        host.sendall(b"M17\nG0 X5\nM400\n")
        host.shutdown(socket.SHUT_WR)
        with host.makefile("rb") as replies:
            assert replies.read().count(b"ok\r\n") == 3


def test_clients_are_limited_and_their_places_come_free(bench):
    hosts = [Raw(bench.socket) for _ in range(MAX_SOCKET_CLIENTS + 1)]
    assert "connected already" in hosts[-1].until(r"\[MSG")[0] and hosts[0].ask("") == ["ok"]
    for host in hosts:
        os.close(host.fd)

    def served():
        with Raw(bench.socket) as host:
            return host.until(r"\[MSG|Grbl")[0].startswith("Grbl")

    eventually(served)


def test_the_socket_is_for_its_group_and_one_service(bench):
    assert stat.S_IMODE(bench.socket.stat().st_mode) == 0o660
    with pytest.raises(ElastiqError, match="another service"):
        Links(Bench().controller, None, bench.socket)
    with Raw(bench.socket) as host:
        assert host.ask("") == ["ok"]


def test_a_stale_socket_is_replaced_but_a_file_is_not(tmp_path):
    with socket.socket(socket.AF_UNIX) as crashed:
        crashed.bind(str(tmp_path / "s"))
    Links(Bench().controller, None, tmp_path / "s").close()
    assert not (tmp_path / "s").exists()
    (tmp_path / "s").write_text("mine")
    with pytest.raises(ElastiqError, match="not a socket"):
        Links(Bench().controller, None, tmp_path / "s")
    assert (tmp_path / "s").read_text() == "mine"


def test_a_device_may_be_unplugged_and_come_back(tmp_path):
    port = tmp_path / "port"
    master, path = terminal()
    port.symlink_to(path)
    with serving(tmp_path, serial=str(port)) as bench:
        with Raw(master) as host:
            assert host.ask("M17") == ["ok"]
            host.write(b"G0 X5?")
            host.until("<")
            master, path = terminal()
            port.unlink()
            port.symlink_to(path)
        slave = os.open(path, os.O_RDWR | os.O_NOCTTY)  # or the master reads as hung up until the service is back
        with Raw(master) as host:
            host.until("Grbl")
            assert host.ask("G0 Y5") + host.ask("M400") == ["ok", "ok"]
        os.close(slave)
        assert bench.joints[:2] == approx((0, 5), abs=0.02)


def test_a_port_that_is_missing_or_taken_is_explained(tmp_path):
    master, path = terminal()
    with pytest.raises(ElastiqError, match="no such port"):
        Links(Bench().controller, str(tmp_path / "none"), None)
    with Raw(master), serving(tmp_path, serial=path), pytest.raises(ElastiqError, match="another program"):
        Links(Bench().controller, path, None)


def test_a_login_console_on_the_port_is_named():
    master, path = terminal()
    getty = [sys.executable, "-c", f"port = open({path!r}); print(flush=True); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Raw(master), subprocess.Popen(getty, start_new_session=True, **pipes) as process:
        process.stdout.readline()
        with pytest.raises(ElastiqError, match=rf"process {process.pid}.*raspi-config"):
            Links(Bench().controller, path, None)
        process.communicate(b"\n")


def test_a_port_that_will_not_close_does_not_hold_up_the_end(tmp_path, monkeypatch):
    master, path = terminal()
    links, host_reads, closed = Links(Bench().controller, path, None), threading.Event(), threading.Event()
    monkeypatch.setattr("serial.Serial.close", lambda port: (host_reads.wait(PATIENCE_S), closed.set()))
    with Raw(master):
        links.close()
        assert not closed.is_set()
        host_reads.set()


def test_a_service_leaves_a_socket_that_another_has_since_made(tmp_path):
    first = Links(Bench().controller, None, tmp_path / "s")
    (tmp_path / "s").unlink()
    with serving(tmp_path) as bench:
        first.close()
        with Raw(bench.socket) as host:
            assert host.ask("") == ["ok"]


@pytest.mark.parametrize("others_leave", [True, False])
def test_a_stop_gets_through_however_many_came_before(bench, others_leave):
    with contextlib.ExitStack() as connected:
        with Raw(bench.socket) as host:
            host.write(b"M17\nG1 X90 F3\nM400\nG0 Y1\n")
        eventually(lambda: bench.joints[0] > 0)
        for _ in range(3 * MAX_SOCKET_CLIENTS):
            with contextlib.ExitStack() as visit:
                (visit if others_leave else connected).enter_context(Raw(bench.socket)).write(b"G21 F60\n")
        with Raw(bench.socket) as host:
            host.write(b"M112\n")
        eventually(lambda: bench.controller.alarm and bench.controller.loop.at_rest and not bench.hosts.waiting_bytes)
    assert bench.controller.alarm.code == 20 and bench.joints[0] < 80 and not bench.path[:, 1].any()


@pytest.mark.parametrize("stop", [b"!", b"\x18", b"M112\n"])
def test_a_stop_is_read_whatever_waits_before_it(bench, address, stop):
    with Raw(address) as host:
        host.write(b"M17\nG1 X90 F3\n" + b"G1 X89\nG1 X90\n" * 100_000)
        eventually(lambda: bench.joints[0] > 0)
        host.write(stop)
        eventually(lambda: not bench.machine.moving)
    assert bench.joints[0] < 80


def test_an_adapter_that_is_absent_at_the_start_is_waited_for(tmp_path):
    links, (master, path) = Links(Bench().controller, str(tmp_path / "port"), serial_may_be_absent=True), terminal()
    controller, slave = links.hosts.controller, os.open(path, os.O_RDWR | os.O_NOCTTY)
    (tmp_path / "port").symlink_to(path)
    with Raw(master) as host, Raw(slave), contextlib.closing(links):
        for now in 1.0, 2.0:
            controller.clock = lambda: now  # noqa: B023
            links.serve(0.0)
        assert host.until("Grbl")


@pytest.mark.parametrize("first_to_connect", [0, 1])
@pytest.mark.parametrize(("earlier", "halt"), [(b"$X\nG0 Y9\n", b"M112\n"), (b"G0 Y9\n", b"\x18"), (b"G0 Y9\n~", b"!")])
def test_what_was_sent_before_a_stop_does_not_undo_it_by_being_read_later(tmp_path, first_to_connect, earlier, halt):
    bench = Bench()
    bench.connect().do("M17", "M400", "M2")
    with contextlib.closing(Links(bench.controller, None, tmp_path / "s")) as links, contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(Raw(tmp_path / "s")) for _ in range(2)]
        links.serve(0.0)
        hosts[first_to_connect].write(earlier)
        hosts[1 - first_to_connect].write(halt)
        for _ in range(20):
            links.serve(0.0)
            bench.tick_loop()
    assert not bench.path.any() and bool(bench.controller.alarm) == (halt == b"M112\n")


def test_a_client_that_comes_and_goes_while_the_last_is_seen_out_leaves_no_reply(monkeypatch):
    news, looks = OpenWatch.news, []

    def visited_meanwhile(watch, *earlier):
        looks.append(earlier)
        found = news(watch, *earlier) if len(looks) == 1 else None
        if len(looks) == 1:
            os.close(os.open(links.serial_path, os.O_RDWR | os.O_NOCTTY))
        if len(looks) == 2:
            with Raw(links.serial_path) as visitor:
                visitor.write(b"$$\n")
        return found or news(watch, *earlier)

    with contextlib.closing(Links(Bench().controller, "pty")) as links:
        os.close(os.open(links.serial_path, os.O_RDWR | os.O_NOCTTY))
        monkeypatch.setattr(OpenWatch, "news", visited_meanwhile)
        for _ in range(3):
            links.serve(0.0)
        with Raw(links.serial_path) as host:
            assert len(looks) >= 2 and not select.select([host.fd], [], [], 0)[0]


@pytest.mark.parametrize("old", [b"G20\n", b"$$\nG20\r\n", b"G21\n" * 2000 + b"G20\n"], ids=["one", "two", "many"])
@pytest.mark.parametrize(("new", "answers"), [(b"$G\n", 1), (b"\n", 1), (b"?", 0)])
def test_lines_that_the_last_client_left_unread_run_but_are_not_answered_to_the_next(old, new, answers):
    with contextlib.closing(Links(Bench().controller, "pty")) as links:
        with Raw(links.serial_path) as host:
            host.write(old)
        with Raw(links.serial_path) as host:
            host.write(new)
            eventually(lambda: not links.serve(0.0) and not links.hosts.has_work)
            host.write(b"$G\nM115\n")
            eventually(lambda: not links.serve(0.0) and not links.hosts.has_work)
            replies = host.until("FIRMWARE")
    assert replies.count("ok") == answers + 1 and " G20 " in replies[-3] and "$10=3" not in replies


@pytest.mark.parametrize("unread", [b"", b"$BYE\n", b"$$\n$BYE\n"])
def test_a_client_has_every_line_answered_if_the_last_left_nothing_unread_or_said_goodbye(unread):
    with contextlib.closing(Links(Bench().controller, "pty")) as links:
        with Raw(links.serial_path) as host:
            host.write(b"$$\n")
            links.serve(0.0)
            host.write(unread)
        with Raw(links.serial_path) as host:
            host.write(b"G20\nG21\nM115\n")
            eventually(lambda: not links.serve(0.0) and not links.hosts.has_work)
            assert host.until("FIRMWARE")[:-1] == ["ok", "ok"]
