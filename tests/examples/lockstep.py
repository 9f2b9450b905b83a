"""A real Client, session, controller, emulated chips and trace, joined directly, on a clock that never waits."""

import queue

from elastiq.client import client
from elastiq.control.virtual import VirtualController
from elastiq.gcode.host import Hosts
from elastiq.gcode.session import Session
from elastiq.hardware.buses import EmulatedBuses
from elastiq.programs.stored import StoredPrograms
from elastiq.realtime.outputs import open_bank
from elastiq.robot.load import load_robot
from elastiq.service.trace import open_trace, trace_numbers, trace_row

LONGEST_S = 300


class Lockstep:
    """Stands in for both the `time` module and the client's transport. Bytes take as long as they would at `baud`."""

    def __init__(self, robot, trace_path, baud=115200):
        self.robot = load_robot(robot)
        self._bank = open_bank(self.robot, EmulatedBuses())
        self.controller = VirtualController(self.robot, bank=self._bank)
        self._hosts = Hosts(self.controller, StoredPrograms(self.controller))
        self._session = Session(self._hosts, noisy=True)
        self._trace = open_trace(trace_path, self.robot)
        self._replies = queue.SimpleQueue()
        self._byte_s = 10 / baud
        self._now = self._tick_at = 0.0

    def connect(self, monkeypatch):
        monkeypatch.setattr(client, "open_transport", lambda *_: self)
        monkeypatch.setattr(client, "time", self)
        return client.Client(timeout=120)

    def monotonic(self):
        return self._now

    def sleep(self, seconds):
        self._now += seconds
        assert self._now < LONGEST_S, f"still {self.controller.loop.state}"
        while self._tick_at <= self._now:
            self.controller.tick()
            self._trace.write(trace_row(trace_numbers(self._tick_at, self.controller.machine, self._bank)))
            self._tick_at += self.controller.period_s

    def write(self, data):
        self.sleep(len(data) * self._byte_s)
        self._session.receive(data)
        while self._hosts.work() or self._hosts.waiting_bytes:
            self.sleep(self.controller.period_s / 2)
        output = self._session.host.output
        self.sleep(len(output) * self._byte_s)
        self._replies.put(bytes(output))
        output.clear()

    def read(self):
        return self._replies.get()

    def interrupt(self):
        self._replies.put(b"")

    def close(self):
        self._trace.close()
