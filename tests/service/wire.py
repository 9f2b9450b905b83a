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

from elastiq.control.controller import Controller
from elastiq.control.virtual import warm_up
from elastiq.gcode.host import Hosts
from elastiq.gcode.session import Session
from elastiq.motion.planner import Planner
from elastiq.programs.stored import StoredPrograms
from elastiq.realtime.machine import Machine
from elastiq.robot.load import load_robot
from elastiq.transports.links import Links

GANTRY = Path(__file__).with_name("gantry.toml")
PATIENCE_S = 30.0


@functools.cache
def _planned(robot):
    loaded = load_robot(robot)
    warm_up(loaded, planner := Planner(loaded))
    return loaded, planner


class Bench:
    """A controller that drives nothing. `path` has its joints after each tick, in millimetres and degrees."""

    def __init__(self, robot=GANTRY, clock=None, store=None, inputs=None, **options):
        loaded, planner = _planned(robot)
        self.now, self.machine = 0.0, Machine(loaded, None, planner.scene.lookout, **options)
        self.controller = Controller(loaded, planner, self.machine, clock or (lambda: self.now), store, True, inputs)
        self.hosts, self.sessions = Hosts(self.controller, StoredPrograms(self.controller)), []
        self._rows = []

    def connect(self, noisy=False):
        self.sessions.append(Session(self.hosts, noisy))
        return FakeHost(self, self.sessions[-1])

    def tick(self, count=1):
        for _ in range(count):
            self.work()
            self.tick_loop()
            self.controller.poll()
            for session in self.sessions:
                session.expire(self.now)
        self.work()

    def tick_loop(self):
        self.now += self.controller.period_s
        self.machine.tick(self.now)
        self._rows.append(self.joints)

    def work(self):
        while self.hosts.work():
            pass

    def run_until(self, done):
        self.work()
        for _ in range(50_000):
            if done():
                return
            self.tick()
        raise AssertionError("it never happened")

    def settle(self):
        self.run_until(lambda: self.controller.loop.at_rest and not self.hosts.has_work)
        return self.joints[:3]

    @property
    def joints(self):
        scale = self.controller.robot.joint_scale
        return (self.machine.trajectory.point[: len(scale)] * scale).round(6)

    @property
    def path(self):
        return np.array(self._rows)


class FakeHost:
    def __init__(self, bench, session):
        self.bench, self.session = bench, session

    def write(self, data):
        self.session.receive(data if isinstance(data, bytes) else data.encode())

    def read(self):
        said, self.session.host.output[:] = self.session.host.output.decode("ascii"), b""
        return said.splitlines()

    def ask(self, *lines):
        """Send the lines at once, and return all that is said until each has its answer."""
        for line in lines:
            self.write(line if isinstance(line, bytes) else f"{line}\n")
        self.bench.run_until(lambda: not self.session.host.job.waiting)
        return self.read()

    def acks(self, *lines):
        return [reply for reply in self.ask(*lines) if re.fullmatch(r"ok|error:\d+", reply)]

    def do(self, *lines):
        assert self.ask(*lines) == ["ok"] * len(lines)

    def state(self):
        self.write("?")
        return self.read()[-1][1:].split("|")[0]


@contextlib.contextmanager
def serving(folder, robot=GANTRY, serial="pty", tick_s=0.001, tcp=None):
    """Real links, served by a thread that also ticks. Yields the bench, with `.links`, `.socket` and `.end` added."""
    bench = Bench(robot, time.monotonic)
    bench.socket = folder / "s"
    bench.links = Links(bench.controller, serial, bench.socket, tcp=tcp)
    bench.hosts, done = bench.links.hosts, threading.Event()

    def serve():
        with contextlib.closing(bench.links), bench.links.listening_while_planning():
            tick_at = 0.0
            while not done.is_set():
                bench.links.serve(tick_s)
                if time.monotonic() >= tick_at:
                    tick_at = time.monotonic() + tick_s
                    bench.tick_loop()

    server = threading.Thread(target=serve)
    bench.end = lambda: (done.set(), server.join())
    server.start()
    try:
        yield bench
    finally:
        bench.end()


def idle_bench():
    return Bench()


def enabled_host(bench):
    host = bench.connect()
    host.do("M17", "M400")
    return host


def served_bench(tmp_path):
    with serving(tmp_path) as bench:
        yield bench


def eventually(done, patience_s=PATIENCE_S, pause_s=0.002):
    give_up_at = time.monotonic() + patience_s
    while not done():
        assert time.monotonic() < give_up_at, "it never happened"
        time.sleep(pause_s)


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
