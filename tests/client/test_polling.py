"""When a read polls, and when it sleeps, on a clock that the test turns."""

import os
from types import SimpleNamespace

import pytest

from elastiq.client import transport


class FarEnd(transport._Direct):
    """It answers `delay_s` after a read begins. A reader that yields gets the CPU back `yield_s` later."""

    def __init__(self, delay_s, yield_s):
        self.delay_s, self.yield_s, self.now, self.polled = delay_s, yield_s, 0.0, []

    def ask(self, count):
        """For how long each read polled."""
        self.polled = []
        for _ in range(count):
            self.due = self.now + self.delay_s
            self.polled.append(0.0)
            assert self.read() == b"ok"
        return self.polled

    def try_read(self, *_):
        if self.now < self.due:
            raise BlockingIOError
        return b"ok"

    def give_way(self):
        self.now += self.yield_s
        self.polled[-1] += self.yield_s

    def _read_asleep(self):
        self.now = max(self.now, self.due)
        return b"ok"

    _fileno = _write_all = lambda *_: 0


@pytest.fixture
def far_end(monkeypatch):
    def make(delay_s, yield_s=1e-5):
        end = FarEnd(delay_s, yield_s)
        monkeypatch.setattr(transport, "time", SimpleNamespace(perf_counter=lambda: end.now))
        monkeypatch.setattr(transport, "os", SimpleNamespace(name=os.name, read=end.try_read, sched_yield=end.give_way))
        return end

    return make


def test_a_slow_link_is_never_polled(far_end):
    assert not any(far_end(0.002).ask(100))


def test_a_prompt_service_is_polled_until_it_is_slow_and_again_soon_after(far_end):
    end = far_end(1e-4)
    assert all(end.ask(100)[1:])
    end.delay_s = 0.02
    first, *rest = end.ask(100)
    assert first == pytest.approx(transport.POLL_S, abs=2e-5) and not any(rest)
    end.delay_s = 1e-4
    assert all(end.ask(100)[1:])


def test_on_a_busy_machine_polling_adds_little(far_end):
    end = far_end(1e-4, yield_s=0.003)
    end.ask(10_000)
    assert end.now < 1.1 * 10_000 * end.delay_s
    end.yield_s = 1e-5
    assert all(end.ask(1000)[-300:])
