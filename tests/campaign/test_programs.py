"""A stored program among hosts that start, hold, stop and unlock it at random, judged from the chip's registers.

The program alone moves X: out to three stops, each further than the last, and back to park. ELASTIQ_RUNS sets how many.
"""

import contextlib
import os
import random
import socket
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from elastiq.hardware.buses import EmulatedBuses
from tests.campaign import servos
from tests.campaign.processes import Service, in_lockstep
from tests.campaign.runs import IN_MEMORY, gantry
from tests.campaign.servos import PARK, PERIOD_S, Braking, Limits, counts_at, require
from tests.support import sized

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it adopts orphaned processes as only Linux can")

RUNS, RUNS_A_SHIFT = int(os.environ.get("ELASTIQ_RUNS", sized(300, 120))) // 2, 15
STOPS_MM = 30, 60, 90
PROGRAM = "o<out> sub\nG91 G0 X30\nG4 S0.1\no<out> endsub\nM808 L3\no<out> call\nM808\nM66 P0 L4\nG90 G0 X0\n"
BUTTON = '[inputs.start]\ngpio = 27\n[programs.job]\nbutton = "start"\n'


class Shift:
    def __init__(self, seed, folder, met):
        self._rng, self._folder, self._met, self._now = random.Random(seed), folder, met, 0.0
        self._robot, self._planner = gantry("stop", False, BUTTON, PROGRAM)
        self._chip, self._button = EmulatedBuses(folder / "chips").chip(1, 0x40), folder / "chips/input-27"
        self._start()

    def _start(self):
        self.service, self._hosts = Service(self._robot, self._planner, self._folder, "pty", self._now), []
        self._path, self._speeds, self._limits = [None], [0], Limits()
        self._braking = self._hold = None

    def close(self):
        for host in self._hosts:
            host.close()
        self.service.close()

    def _send(self, data):
        """From a host that has only just connected."""
        self._hosts.append(host := socket.socket(socket.AF_UNIX))
        host.connect(os.fspath(self.service.socket_path))
        host.sendall(data)
        if len(self._hosts) > 3:
            self._hosts.pop(0).close()

    def _tick(self, count=1, serve=True):
        for _ in range(count):
            self._now += PERIOD_S
            if serve:
                self.service.serve(self._now, 3, False)
            if not self.service.tick(self._now):
                return
            width_us = self._chip.pulse_us(0)
            self._limits.check(x := width_us and round(width_us / servos.COUNT_US))
            self._speeds.append(0 if None in (x, self._path[-1]) else abs(x - self._path[-1]))
            self._path.append(x)
            for since, rule in (self._braking, "moved after a stop"), (self._hold, "moved on hold"):
                require(since is None or since.allows(self._speeds), rule, self._path[-12:])

    def _press(self):
        self._button.touch()
        self._tick(3)
        self._button.unlink()

    def run(self):
        rng = self._rng
        self._braking = self._hold = None
        self._send(b"$X\nM17 P1\nG28\n" + rng.choice([b"M18\n", b"M2\n"]))
        self._tick(70)
        first, stopped = len(self._path), False
        self._press() if rng.random() < 0.5 else self._send(b"$RUN=job\n")
        self._tick(3)
        for _ in range(rng.randrange(5)):
            self._tick(rng.randrange(1, 30))
            stopped |= self._interfere(stopped)
        if rng.random() < 0.1:
            return self._kill()
        self._tick()  # read with a hold, a resume would count as the earlier
        self._hold = None
        self._send(b"~")
        self._tick(110)
        if not stopped:
            stops = {round(counts_at(mm)) for mm in STOPS_MM}
            require(
                stops <= set(self._path[first:]) and self._path[-1] == PARK, "not all of it ran", self._path[first:]
            )
        self._met["cut short" if stopped else "ran whole"] += 1

    def _interfere(self, stopped):
        """True if it stops the program."""
        away = self._path[-1] not in (None, PARK) and abs(self._path[-1] - PARK) > 60 and not any(self._speeds[-3:])
        choices = ["hold", "resume", "reset", "emergency", "unlock", "bad line"] + ["press", "run"] * (stopped and away)
        self._met[f"{(what := self._rng.choice(choices))}{' while moving' * (self._speeds[-1] > 0)}"] += 1
        if what == "press":
            self._press()
            return False
        words = {"hold": b"!", "resume": b"~", "reset": b"\x18", "emergency": b"M112\n", "unlock": b"$X\n"}
        if what == "bad line" and self._path[-1] in (None, PARK):  # with no program under way, it would latch an alarm
            return False
        self._send((words | {"bad line": b"G1 X1,5\n", "run": b"$X\n$RUN=job\n"})[what])
        since = Braking(len(self._speeds) - 1)
        self._hold = (self._hold or since) if what == "hold" else None if what == "resume" else self._hold
        if what in ("reset", "emergency"):
            self._braking = self._braking or since
        return what in ("reset", "emergency")

    def _kill(self):
        self.service.kill_planner()
        self._braking = self._braking or Braking(len(self._speeds) - 1)
        with contextlib.suppress(OSError):
            self._tick(40, serve=False)
        away = self._path[-1] is not None
        self.close()
        self._start()
        self._tick(3)
        if away:  # the stored state cannot vouch for park
            self._press()
            self._send(b"$RUN=job\n")
            self._tick(30)
            require(not any(self._path), "started after a crash", self._path)
            self._met["start after a crash"] += 1


def test_every_stop_ends_a_stored_program():
    met = Counter()
    for seed in range(RUNS // RUNS_A_SHIFT):
        with (
            in_lockstep(),
            tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder,
            contextlib.closing(Shift(seed, Path(folder), met)) as shift,
        ):
            for _ in range(RUNS_A_SHIFT):
                shift.run()
    print(met)
    wanted = ["ran whole", "cut short", "start after a crash", "press", "run"]
    wanted += [f"{what} while moving" for what in ("hold", "reset", "emergency", "unlock", "bad line")]
    assert not [event for event in wanted if met[event] < max(RUNS // 100, 1)]
