"""A real Client, session, controller, emulated chips and trace, joined directly, on a clock that never waits."""

import queue

from elastiq.client import client
from elastiq.hardware.buses import EmulatedBuses
from elastiq.robot.load import load_robot
from elastiq.service.controller import Controller
from elastiq.service.outputs import open_bank
from elastiq.service.session import Session
from elastiq.service.session_arbiter import Arbiter
from elastiq.service.trace import Trace

LONGEST_S = 300


class Lockstep:
    """Stands in for both the `time` module and the client's transport. Bytes take as long as they would at `baud`."""

    def __init__(self, robot, trace_path, baud=115200):
        self.robot = load_robot(robot)
        bank = open_bank(self.robot, EmulatedBuses())
        self.controller = Controller(self.robot, bank)
        self._session = Session(Arbiter(self.controller, self.monotonic))
        self._trace = Trace(trace_path, self.controller, bank)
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
        assert self._now < LONGEST_S, f"still {self.controller.state}"
        while self._tick_at <= self._now:
            self.controller.tick(self._tick_at)
            self._trace.record(self._tick_at)
            self._tick_at += self.controller.period_s

    def write(self, data):
        self.sleep(len(data) * self._byte_s)
        self._session.receive(data)
        while self._session.work() or self._session.has_lines:
            self.sleep(self.controller.period_s / 2)
        self._session.flush(self._reply)

    def _reply(self, data):
        self.sleep(len(data) * self._byte_s)
        self._replies.put(data)
        return len(data)

    def read(self):
        return self._replies.get()

    def interrupt(self):
        self._replies.put(b"")

    def close(self):
        self._trace.close()
