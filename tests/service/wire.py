"""Two ways to meet the wire in a test: sessions on a clock that the test turns, and real links on a hurried one."""

import contextlib
import functools
import os
import re
import select
import socket
import threading
import time
from pathlib import Path

import numpy as np

from elastiq.motion.planner import Planner
from elastiq.robot.load import load_robot
from elastiq.service.controller import Controller
from elastiq.service.links import Links
from elastiq.service.session import Session
from elastiq.service.session_arbiter import Arbiter

GANTRY = Path(__file__).with_name("gantry.toml")
PATIENCE_S = 30.0


@functools.cache
def _planned(robot):
    loaded = load_robot(robot)
    return loaded, Planner(loaded)


class Bench:
    """A controller that drives nothing. `path` has its joints after each tick, in millimetres and degrees."""

    def __init__(self, robot=GANTRY):
        loaded, planner = _planned(robot)
        self.controller = Controller(loaded, None, simulated=True, planner=planner)
        self.now = 0.0
        self.arbiter = Arbiter(self.controller, lambda: self.now)
        self.hosts = []
        self._rows = []

    def connect(self):
        self.hosts.append(FakeHost(self))
        return self.hosts[-1]

    def tick(self, count=1):
        for _ in range(count):
            self.work()
            self.now += self.controller.period_s
            self.controller.tick(self.now)
            self._rows.append(self.joints)
        self.work()

    def work(self):
        while any([host.session.work() for host in self.hosts]):  # noqa: C419  (each must have its turn)
            pass

    def run_until(self, done):
        self.work()
        for _ in range(50_000):
            if done():
                return
            self.tick()
        raise AssertionError("it never happened")

    def settle(self):
        self.run_until(lambda: self.controller.at_rest and not any(host.session.has_lines for host in self.hosts))
        return self.joints[:3]

    @property
    def joints(self):
        return (self.controller.status().joints * self.controller.robot.joint_scale).round(6)

    @property
    def path(self):
        return np.array(self._rows)


class FakeHost:
    def __init__(self, bench):
        self.bench, self.session = bench, Session(bench.arbiter)

    def write(self, data):
        self.session.receive(data if isinstance(data, bytes) else data.encode())

    def read(self):
        chunks = []
        while self.session.has_output:
            self.session.flush(lambda data: chunks.append(data) or len(data))
        return b"".join(chunks).decode("ascii").splitlines()

    def ask(self, *lines):
        """Send the lines at once, and return all that is said until each has its answer."""
        for line in lines:
            self.write(line if isinstance(line, bytes) else f"{line}\n")
        self.bench.run_until(lambda: not self.session.has_lines)
        return self.read()

    def acks(self, *lines):
        return [reply for reply in self.ask(*lines) if re.fullmatch(r"ok|error:\d+", reply)]

    def do(self, *lines):
        assert self.ask(*lines) == ["ok"] * len(lines)

    def state(self):
        self.write("?")
        return self.read()[-1][1:].split("|")[0]


@contextlib.contextmanager
def serving(folder, robot=GANTRY, serial="pty", tick_s=0.001):
    """Real links and threads. Yields the bench, with `.links` and `.socket` added."""
    bench = Bench(robot)
    bench.socket = folder / "s"
    bench.links = Links(bench.controller, serial, bench.socket)
    done = threading.Event()

    def tick():
        while not done.wait(tick_s):
            bench.tick()

    ticker = threading.Thread(target=tick)
    bench.links.start()
    ticker.start()
    try:
        yield bench
    finally:
        done.set()
        ticker.join()
        bench.links.close()


def idle_bench():
    return Bench()


def enabled_host(bench):
    host = bench.connect()
    host.do("M17", "M400")
    return host


def served_bench(tmp_path):
    with serving(tmp_path) as bench:
        yield bench


def eventually(done):
    give_up_at = time.monotonic() + PATIENCE_S
    while not done():
        assert time.monotonic() < give_up_at, "it never happened"
        time.sleep(0.002)


class Raw(contextlib.AbstractContextManager):
    """A host that does nothing clever with a descriptor, a terminal's path or a socket's."""

    def __init__(self, address):
        if isinstance(address, int):
            self.fd = address
        elif Path(address).is_socket():
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(os.fspath(address))
                self.fd = connection.detach()
        else:
            self.fd = os.open(address, os.O_RDWR | os.O_NOCTTY)
        self._rest = b""

    def __exit__(self, *_):
        os.close(self.fd)

    def write(self, data):
        while data:
            data = data[os.write(self.fd, data) :]

    def until(self, pattern):
        """The lines up to the first that starts with `pattern`, without the banner unless that is it."""
        lines = []
        while not (lines and re.match(pattern, lines[-1])):
            while b"\n" not in self._rest:
                assert select.select([self.fd], [], [], PATIENCE_S)[0], f"silence after {lines}"
                data = os.read(self.fd, 65536)
                assert data, f"closed after {lines}"
                self._rest += data
            line, _, self._rest = self._rest.partition(b"\n")
            lines.append(line.decode().strip())
        return [line for line in lines[:-1] if line and not line.startswith("Grbl")] + lines[-1:]

    def ask(self, line):
        self.write(f"{line}\n".encode())
        return self.until("ok|error")
