"""Three hosts on real links, against the service's two processes. See model.py for what is judged.

ELASTIQ_RUNS sets how many runs, and ELASTIQ_SEED the first shift's seed.
"""

import functools
import os
import sys
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import pytest

from elastiq.control.controller import Controller
from elastiq.control.jobs import Job, Jobs
from elastiq.control.tools import Tools
from elastiq.gcode import numbering
from elastiq.motion.trajectory import Trajectory
from elastiq.realtime import machine, process
from elastiq.realtime import mailbox as words
from elastiq.realtime.continuous import Continuous
from elastiq.realtime.machine import Machine
from elastiq.realtime.switches import Switches
from tests.campaign.runs import RUNS_A_SHIFT, STALLS_S, run_shift
from tests.campaign.servos import Violation
from tests.support import sized

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it adopts orphaned processes as only Linux can")

RUNS, FIRST_SEED = int(os.environ.get("ELASTIQ_RUNS", sized(300, 100))), int(os.environ.get("ELASTIQ_SEED", "0"))

# The fewest times that each must be met in a thousand runs.
ENOUGH = {
    "job done": 1000,
    **dict.fromkeys(["run on a pty", "run on a uart", "drain", "resend", "noise", "left lines to run", "release"], 100),
    **{f"move {why}": 100 for why in ("accepted", "overtaken", "of an ended job", "busy", "refused")},
    **{f"{kind} accepted": 100 for kind in ("jog", "track", "enable", "wait", "end")},
    **{f"{signal} while moving": 100 for signal in ("hold", "resume", "cancel", "reset", "emergency", "leave")},
    **{f"{length} stall of {who}": 40 for length in STALLS_S for who in ("loop", "planner", "both")},
    **dict.fromkeys(["stall while moving", "long stall while moving", "stop while planning"], 30),
    **dict.fromkeys(["loop killed while moving", "planner killed while moving", "park accepted"], 10),
    **dict.fromkeys(["planner hung while moving", "job ended by a long stall of the planner"], 3),
    **{f"{signal} while turning": 20 for signal in ("hold", "reset", "emergency", "leave")},
    **{f"{signal} with an output on": 20 for signal in ("hold", "reset", "emergency", "leave")},
    "switch accepted": 100,
    **dict.fromkeys(["killed with an output on", "killed while turning", "stall while turning"], 3),
    **dict.fromkeys(["stop while enabling", "stale half line", "flood"], 3),
}


def test_every_stop_stops():
    met = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + RUNS // RUNS_A_SHIFT):
        run_shift(seed, met)
    print(*(f"{count:8} {event}" for event, count in sorted(met.items())), sep="\n")
    assert met["run"] == RUNS
    leeway = 1 if RUNS >= 2000 else 3  # a few hundred runs are at the mercy of chance
    assert not {event: met[event] for event, least in ENOUGH.items() if met[event] < least * RUNS // 1000 // leeway}


def test_a_seed_repeats_every_pulse():
    assert run_shift(1, Counter()) == run_shift(1, Counter())


def late_by(ticks):
    """A loop that, while the robot moves, takes its mail that many ticks after a stop or a hold."""
    read_mail = Machine._read_mail

    def read_mail_later(self):
        urgent = self.moving and self.mailbox.words[words.URGENT] != self._urgent
        self.ticks_late = getattr(self, "ticks_late", 0) + 1 if urgent else 0
        if not 0 < self.ticks_late <= ticks:
            self.ticks_late = 0
            read_mail(self)

    return [(Machine, "_read_mail", read_mail_later)]


def unlock_for_all(self, *arguments, unlock=Controller.unlock, **options):
    unlock(self, *arguments, **options)
    for job in self.jobs._jobs:
        job.begin_again()


def drop_every_fifth_move(self, event, path, obey=Machine._obey):
    if self._mail.tally[0] % 5 != 4:
        obey(self, event, path)


def obey_any_epoch(self, read_mail=Machine._read_mail):
    def take_as_present(take=self._mail.take):
        taken, epoch, event, rows = take()
        return taken, self._epoch if machine.EVENTS[event] in machine.TRANSITIONS[self.state] else epoch, event, rows

    with mock.patch.object(self._mail, "take", take_as_present):
        read_mail(self)


def switch_regardless(self, faults, heartbeat, update=Switches.update):
    return update(self, self._words[0] >> 32, heartbeat)


def turn_regardless(self, epoch, may_turn, update=Continuous.update):
    update(self, epoch, True)


SAME_PARENT = SimpleNamespace(getppid=functools.cache(os.getppid))
BREAKS = {
    "the brakes bite on the third tick": (late_by(2), "braked late|on hold|with no line"),
    "an unlock revives every job": ([(Controller, "unlock", unlock_for_all)], "an ended job went on"),
    "a stop overtakes no line": ([(Job, "overtaken", False)], "an ended job went on|an unlock outlived"),
    "the loop ignores the epoch": ([(Machine, "_read_mail", obey_any_epoch)], "with no line|braked late|stuck"),
    "the loop loses moves": ([(Machine, "_obey", drop_every_fifth_move)], "not all of it ran|with no line"),
    "a stall goes unnoticed": ([(Trajectory, "restart_from_rest", lambda self: None)], "accelerated too hard"),
    "the planner may hang": ([(machine, "PLANNER_TIMEOUT_S", 9.0)], "braked late|with no line|ended job went on"),
    "the planner may die": (
        [(process, "os", SimpleNamespace(getppid=functools.cache(os.getppid)))],
        "braked|with no line|orphaned loop did not",
    ),
    "a hold holds nothing": ([(Controller, "apply_hold", Controller.cancel_jog)], "on hold|with no line"),
    "a stop leaves a pump on": ([(Tools, "make_safe", lambda self: None)], "an output was on"),
    "a dead planner leaves a pump on": ([(Switches, "update", switch_regardless)], "an output was on"),
    "a wheel ignores a hold": ([(Continuous, "update", turn_regardless)], "a wheel turned"),
    "any checksum will do": ([(numbering, "checksum", lambda _: pytest.approx(0, abs=999))], "wrong about damage"),
    "a host's turn never comes": ([(Jobs, "is_next", lambda self, job: not job.absent)], "stuck"),
}


@pytest.mark.parametrize("name", sized(BREAKS, list(BREAKS)[:5]))
def test_the_campaign_notices_if(name, monkeypatch):
    patches, rule = BREAKS[name]
    for patch in patches:
        monkeypatch.setattr(*patch)
    with pytest.raises(Violation, match=f"^[^:]*({rule})"):
        for seed in range(100):
            run_shift(seed, Counter())
