"""Continuous servos, and letting one servo go. The pulses are read from the emulated chip."""

import errno
import math
import os
import signal

import numpy as np
import pytest

from elastiq import Client
from elastiq.errors import InputError
from elastiq.gcode.host import Hosts
from elastiq.gcode.session import Session
from elastiq.hardware.buses import EmulatedBuses
from elastiq.hardware.release import Wiring, release_boards
from elastiq.programs.stored import StoredPrograms
from elastiq.robot.load import load_robot
from tests.animation.puppet import HEAD
from tests.service.processes import Served
from tests.service.rig import Rig
from tests.service.wire import FakeHost, eventually

WHEEL = "[servos.wheel]\nchannel = 5\ncontinuous = true\npoints = [[-100, 1000], [0, 1480], [100, 2000]]\n"
STILL_US, HALF_US = pytest.approx(1480, abs=2.5), pytest.approx(1740, abs=2.5)


def write_robot(folder, safety="", board=""):
    text = HEAD.read_text().replace("[boards.main]", f"[boards.main]\n{board}")
    (path := folder / "robot.toml").write_text(f"{text}{WHEEL}[safety]\nenable_interval_s = 0\n{safety}")
    return path


class Wired(Rig):
    """With hosts."""

    def __init__(self, path, **options):
        super().__init__(path, **options)
        self.hosts = Hosts(self.controller, StoredPrograms(self.controller))
        self.host = self.connect()

    def connect(self):
        return FakeHost(self, Session(self.hosts, noisy=False))

    def run_until(self, done):
        for _ in range(2000):
            self.hosts.work()
            if done():
                return
            self.tick()
        raise AssertionError("it never happened")

    def us(self, channel=5):
        return self.chips["main"].pulse_us(channel)

    def wheel_over(self, ticks):
        return [self.tick() or self.us() for _ in range(ticks)]


def turning(folder, safety="", board="", **options):
    rig = Wired(write_robot(folder, safety, board), **options)
    rig.host.do("M17", "M400")
    assert rig.us() is None
    rig.host.do("$SPIN=wheel:50")
    assert rig.wheel_over(10)[-1] == HALF_US
    return rig


def assert_stops(rig, within_ticks=1):
    pulses = rig.wheel_over(within_ticks + 20)
    assert all(pulse in (None, STILL_US) for pulse in pulses[within_ticks - 1 :]), pulses
    assert pulses[-1] is None


def test_it_speeds_up_gently_turns_through_moves_and_reverses_through_rest(tmp_path):
    rig = turning(tmp_path)
    rig.host.do("$MOVE=jaw:20", "M400", "G4 S1")
    assert rig.us() == HALF_US
    rig.host.do("$SPIN=wheel:-100")
    pulses = rig.wheel_over(15)
    assert pulses[0] == STILL_US
    assert np.diff(pulses).min() > -53
    assert 1000 <= pulses[-1] < 1005


@pytest.mark.parametrize(
    "stop", [b"M112\n", b"\x18", b"$SPIN=wheel:0\n", b"M2\n", b"M18\n", b"$SLP\n", b"G38.2\n$X\n", b"$BYE\n"]
)
def test_it_stops_and_stays_stopped(tmp_path, stop):
    rig = turning(tmp_path)
    rig.host.write(stop)
    rig.hosts.work()
    assert_stops(rig, 2)
    rig.host.ask("$X", "~M17 P1", "$MOVE=jaw:5", "M400")
    assert rig.wheel_over(5) == [None] * 5
    rig.host.do("$SPIN=wheel:50")
    assert rig.wheel_over(10)[-1] == HALF_US


def test_a_hold_stops_it_and_its_clock(tmp_path):
    rig = turning(tmp_path)
    rig.host.do("$SPIN=wheel:50@1")
    rig.tick(20)
    rig.connect().write("!")
    assert_stops(rig)
    rig.tick(100)
    rig.host.write("~")
    assert sum(pulse not in (None, STILL_US) for pulse in rig.wheel_over(60)) in (30, 31)


@pytest.mark.parametrize(("safety", "alarm"), [("host_timeout_s = 1", True), ("idle_release_s = 1", False)])
def test_timeouts_stop_it(tmp_path, safety, alarm):
    rig = turning(tmp_path, safety)
    assert rig.wheel_over(35)[-1] == HALF_US
    assert_stops(rig, 8)
    assert bool(rig.controller.alarm) == alarm


def test_a_hung_planner_and_the_stop_input_stop_it(tmp_path):
    rig = turning(tmp_path)
    rig.controller.poll = lambda: None
    assert_stops(rig, 28)
    pressed = []
    rig = turning(tmp_path, stop_pressed=lambda: bool(pressed))
    pressed.append(True)
    assert_stops(rig)


def test_a_guard_trip_stops_it(tmp_path):
    rig = turning(tmp_path)
    rig.machine._place(rig.machine.trajectory.point + 9)
    assert_stops(rig)


def test_it_stops_when_another_board_fails(tmp_path):
    path = write_robot(tmp_path)
    text = path.read_text().replace("[servos.eyes]", '[boards.b]\nbus = 3\n[servos.eyes]\nboard = "b"')
    for name in "jaw", "neck", "wheel":
        text = text.replace(f"[servos.{name}]", f'[servos.{name}]\nboard = "main"')
    path.write_text(text)
    rig = Wired(path)
    rig.host.do("M17", "$SPIN=wheel:50", "G4 S0.3")
    rig.buses.bus(3).fail(errno.EIO)
    assert_stops(rig)
    assert rig.us(0) is not None


def test_it_stops_as_soon_as_its_own_board_answers_again(tmp_path):
    rig = turning(tmp_path)
    rig.bus.fail(errno.EIO, 12)
    assert_stops(rig, 110)
    assert rig.us(0) is not None


def test_output_enable_stops_it_on_a_board_that_does_not_answer(tmp_path):
    rig = turning(tmp_path, board="output_enable_gpio = 4")
    levels = []
    rig.bank._pins[0].set = levels.append
    rig.bus.fail(errno.EIO)
    rig.tick(2)
    assert levels == [False]


@pytest.mark.parametrize("then", ["stop hook", "restart"])
def test_the_others_hold_through_a_crash_but_it_does_not(tmp_path, monkeypatch, then):
    monkeypatch.setenv("INVOCATION_ID", "abc")
    monkeypatch.setenv("SERVICE_RESULT", "signal")
    rig = turning(tmp_path, "hold_through_crash = true", buses=EmulatedBuses(tmp_path / "chips"))
    held = [rig.us(channel) for channel in (0, 1, 3)]
    rig.bank.close()
    buses = EmulatedBuses(tmp_path / "chips")
    if then == "stop hook":
        assert "left holding" in next(release_boards(buses, Wiring()))
        assert buses.chip(1, 0x40).pulse_us(5) is None
    rig = Wired(rig.robot, buses=buses)
    rig.tick(3)
    assert [rig.us(channel) for channel in (0, 1, 3, 5)] == [*held, None]


@pytest.mark.parametrize("victim", ["loop", "planner"])
def test_it_stops_when_either_process_is_killed(tmp_path, victim):
    robot = write_robot(tmp_path, "hold_through_crash = true")
    with Served(tmp_path, robot=robot, chips=tmp_path / "chips") as served, Client(served.socket) as client:
        chip = EmulatedBuses(tmp_path / "chips").chip(1, 0x40)
        client.enable()
        client.spin({"wheel": 0.5})
        eventually(lambda: any(row["wheel_us"] and float(row["wheel_us"]) == HALF_US for row in served.rows()))
        assert client.status().speeds == {"wheel": 0.5}
        client.let_go("eyes")
        assert client.status().let_go == ("eyes",)
        client.take_up("eyes", math.radians(10))
        eventually(lambda: chip.pulse_us(1) == pytest.approx(1611, abs=3))
        os.kill(served.loop.pid if victim == "loop" else served.process.pid, signal.SIGKILL)
        eventually(lambda: chip.pulse_us(5) is None)
        assert chip.pulse_us(0) is not None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("$SPIN=wheel:101", "from -100 to 100 %"),
        ("$SPIN=jaw:5", "no continuous servo 'jaw'"),
        ("$SPIN=wheel:5@0", "above 0"),
        ("$MOVE=wheel:5", "no joint 'wheel'"),
        ("$LETGO=nose", "choose from jaw, eyes, neck"),
        ("$SPIN=wheel:5", "the servos are off"),
    ],
)
def test_refusals(tmp_path, line, words):
    assert words in " ".join(Wired(write_robot(tmp_path)).host.ask(line))


@pytest.mark.parametrize(
    ("old", "new"), [("[0, 1480], ", ""), ("[100, 2000]", "[180, 2000]"), ("= 5", "= 5\nbacklash_deg = 1")]
)
def test_a_continuous_servo_has_no_angles(tmp_path, old, new):
    path = write_robot(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"servos\.wheel\..*a continuous servo"):
        load_robot(path)


def loose_neck(folder, degrees):
    rig = Wired(write_robot(folder))
    rig.host.do("M17", f"$MOVE=neck:{degrees}", "$LETGO=neck")
    rig.tick()
    rig.forget()
    assert (rig.us(3), rig.us(0) is None) == (None, False)
    return rig


def neck_us(rig):
    rig.tick(3)
    return set(rig.pulses_us[~np.isnan(rig.pulses_us[:, 2]), 2].round(-1))


@pytest.mark.parametrize(
    "lines", ["$MOVE=neck:0", "$TRACK=neck:0", "$H", "$KEYS=neck $KEY=0:20/1:0 $PLAY", "$TAKEUP=neck"]
)
def test_nothing_moves_a_servo_that_was_let_go_or_takes_it_up_blind(tmp_path, lines):
    rig = loose_neck(tmp_path, 20)
    assert "$TAKEUP=name:20" in " ".join(rig.host.ask(*lines.split()))
    rig.host.ask("$X", "M17")
    rig.host.do("$MOVE=jaw:30", "M400")
    assert not neck_us(rig)
    assert rig.us(0) == pytest.approx(1333, abs=3)


@pytest.mark.parametrize(("degrees", "line", "width_us"), [(0, "", 1500), (20, ":20", 1700), (20, ":-35", 1150)])
def test_its_first_pulse_is_where_it_is_said_to_be(tmp_path, degrees, line, width_us):
    rig = loose_neck(tmp_path, degrees)
    rig.host.do(f"$TAKEUP=neck{line}")
    assert neck_us(rig) == {width_us}
    rig.host.do("$MOVE=neck:5", "M400")
    assert rig.us(3) == pytest.approx(1550, abs=3)


def test_parking_leaves_it_where_it_is_and_then_enabling_asks(tmp_path):
    rig = loose_neck(tmp_path, 20)
    rig.host.do("$MOVE=jaw:30", "M18")
    assert not neck_us(rig)
    assert np.nanmin(rig.pulses_us[-30:, 0]) < 1005
    assert "M17 P1" in " ".join(rig.host.ask("M17"))
    rig.host.ask("$X", "M17 P1", "M400")
    assert neck_us(rig) == {1500}


KEYED = {
    "percent": ("$KEYS=jaw,wheel", "$KEY=0:20,0/0.5:20,50/1.5:0,0/2:0,50/2.5:0,50"),
    "alone": ("$KEYS=wheel", "$KEY=0.5:50/1.5:0/2:50/2.5:50"),
    "us": ("$KEYS=5:bone@auto", "$KEY=0:1480/0.5:1740/1.5:1480/2:1740/2.5:1740"),
    "counts": ("$KEYS=5@counts", "$KEY=0:303/0.5:356.5/1.5:303/2:356.5/2.5:356.5"),
}


def keyed(folder, style="percent"):
    rig = Wired(write_robot(folder))
    rig.host.do("M17", "M400")
    assert rig.host.ask(*KEYED[style], "$PLAY")[-1] == "ok"
    rig.run_until(lambda: rig.controller.playback.played_s > 0)
    return rig


@pytest.mark.parametrize("style", KEYED)
def test_keys_turn_it_on_time_and_it_stops_with_the_last(tmp_path, style):
    pulses = keyed(tmp_path, style).wheel_over(150)
    turning = np.array([pulse not in (None, STILL_US) for pulse in pulses])
    assert 0.02 * np.flatnonzero(np.diff(turning)) == pytest.approx([0.5, 1.5, 2, 2.5], abs=0.07)
    assert pulses[50] == HALF_US and pulses[10] is pulses[90] is pulses[-1] is None


@pytest.mark.parametrize("lines", [("M112", "$X"), ("nonsense", "$X")])
def test_later_keys_do_not_start_it_again_after_a_stop_or_a_refusal(tmp_path, lines):
    rig = keyed(tmp_path)
    assert rig.wheel_over(40)[-1] == HALF_US
    for line in lines:
        rig.host.ask(line)
    assert all(pulse in (None, STILL_US) for pulse in rig.wheel_over(150)[2:])


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (("$KEYS=wheel", "$KEY=0:0/1:120", "$PLAY"), "at 1 s, wheel takes a speed from -100 to 100"),
        (("$KEYS=5@deg", "$KEY=0:90/1:90", "$PLAY"), "has no degrees"),
        (("$LETGO=wheel",), "$SPIN=wheel:0"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(tmp_path, lines, reason):
    rig = Wired(write_robot(tmp_path))
    rig.host.do("M17", "M400")
    assert reason in " ".join(rig.host.ask(*lines))
    assert rig.wheel_over(60) == [None] * 60
