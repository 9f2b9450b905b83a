"""SDL's virtual pad, the real client and the whole service, on a clock that the tests turn."""

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import elastiq
from elastiq.pad.controls import Button
from elastiq.pad.driver import PERIOD_S, Driver
from elastiq.pad.gamepad import Gamepad
from elastiq.pad.keys import KeyPad
from elastiq.robot.presets import find_robot_file
from tests.pad.virtual import VirtualPad
from tests.service.wire import eventually, serving
from tests.walking import robots
from tests.walking.rig import Walker

STILL_S = 1.0
BOTH = pytest.mark.parametrize("name", ["spotmicro", "braccio"])


class Player:
    """The robot starts with its servos off."""

    def __init__(self, name, pad):
        self.robot, self.said = Walker(name), []
        self.robot.client.release()
        self.robot.settle()
        self.status, self.hand = self.robot.client.status, VirtualPad() if isinstance(pad, Gamepad) else None
        self.driver = Driver(self.robot.client, pad, 0.5, STILL_S, self.said.append)
        self.wait(0.2)

    def wait(self, seconds, **axes):
        """A hand on these axes is never quite still."""
        for step in range(round(seconds / PERIOD_S)):
            if axes:
                self.hand.move(**{axis: value * (1 - step % 2 / 500) for axis, value in axes.items()})
            self.driver.step(self.robot.controller.now)
            self.robot.wait(PERIOD_S)

    def press(self, *buttons, then_s=0.0):
        for down in True, False:
            self.hand.set(down, *buttons)
            self.wait(PERIOD_S)
        self.wait(then_s)
        return self

    def moves(self, seconds=0.3, **axes):
        self.robot.forget()
        self.wait(seconds, **axes)
        return bool(np.ptp(self.robot.joints, axis=0).any())

    def assert_stopped(self):
        assert not self.moves() and self.status().at_rest and self.status().enabled
        if self.status().velocity is not None:
            assert np.ptp(self.robot.feet[-1, :, 2]) < 0.001


@pytest.fixture
def player(monkeypatch):
    monkeypatch.setitem(robots.FILES, "braccio", find_robot_file("braccio").read_text())
    with contextlib.closing(Gamepad()) as gamepad:
        yield lambda name, pad=gamepad: Player(name, pad)


def test_the_pad_alone_enables_stands_walks_stops_and_parks(player):
    play = player("spotmicro")
    assert not play.moves(lefty=-1) and play.said[-1] == "The servos are off. Press Start."
    play.wait(0.1, lefty=0)
    play.press("start", then_s=3.5)
    assert play.said[-1] == "Ready." and play.robot.joints[-1] == pytest.approx(play.robot.robot.pose("stand"))
    top = np.array(play.robot.client.gait().top_velocity)
    for axis, index in ("lefty", 0), ("leftx", 1), ("rightx", 2):
        play.wait(1.5, **{"lefty": 0, "leftx": 0, axis: -1})
        assert play.status().velocity == pytest.approx(np.eye(3)[index] * top / 2, rel=0.02, abs=1e-3)
    assert play.press("y").said[-1] == "The gait is creep." and play.press("y").said[-1] == "The gait is trot."
    play.press("b").wait(1.5, rightx=-1)
    play.assert_stopped()
    play.wait(0.1, rightx=0)
    play.press("back", then_s=3.0)
    assert not play.status().enabled and play.robot.controller.is_parked and play.status().alarm is None


def test_it_moves_an_arm_s_tip_along_the_edge_of_reach_and_its_gripper_to_its_end(player):
    play = player("braccio").press("start", then_s=1.2)
    start = np.array(play.status().tips["arm"][:3])
    play.wait(0.6, leftx=-1, triggerright=1)
    play.wait(1.0, leftx=0, triggerright=-1)
    assert play.status().tips["arm"][:3] - start == pytest.approx([0, 0.036, 0], abs=0.005)
    play.wait(6.0, lefty=-1, triggerleft=1)
    edge, status = play.status().tips["arm"][0], play.status()
    assert status.alarm is None and edge > start[0] + 0.02
    assert np.degrees(status.joints["gripper"]) == pytest.approx(play.robot.robot.servos[-1].degrees[0], abs=3)
    play.wait(1.0, lefty=1)
    assert play.status().tips["arm"][0] < edge - 0.01


@BOTH
def test_unplugging_stops_it_and_a_pad_that_returns_must_be_centred(player, name):
    play = player(name).press("start", then_s=3.5)
    assert play.moves(1.0, leftx=-0.6)
    play.hand.unplug()
    play.wait(0.8)
    play.assert_stopped()
    play.hand = VirtualPad()
    assert not play.moves(leftx=0.6)
    play.wait(0.1, leftx=0)
    assert play.moves(leftx=0.6)


@BOTH
def test_a_frozen_pad_stops_it_until_the_sticks_are_centred(player, name):
    play = player(name).press("start", then_s=3.5)
    play.wait(2 * STILL_S, leftx=-0.4)
    play.wait(STILL_S - 0.3)
    assert play.moves(0.2)
    play.wait(0.8)
    play.assert_stopped()
    assert "Centre the sticks" in play.said[-1] and not play.moves(leftx=0.6)
    play.wait(0.1, leftx=0)
    assert play.moves(leftx=0.6)


@BOTH
def test_a_program_that_hangs_stops_it(player, name):
    play = player(name).press("start", then_s=3.5)
    assert play.moves(1.0, leftx=-0.6)
    play.robot.wait(2.5)
    assert play.status().at_rest


@pytest.mark.parametrize("name", ["spotmicro", "mearm"])
def test_killing_the_command_stops_it(tmp_path, name):
    with serving(tmp_path, name, serial=None, tick_s=0.02) as bench, elastiq.Client(bench.socket) as watcher:
        command = [sys.executable, Path(__file__).with_name("virtual.py"), "--to", bench.socket]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: bench.machine.state.value in ("Walk", "Stream") and bench.machine.moving)
                stops = watcher.status().stops
            finally:
                process.send_signal(signal.SIGKILL)
        eventually(lambda: watcher.status().at_rest)
        assert watcher.status().enabled and (watcher.status().stops > stops or name == "mearm")


def test_a_stop_from_elsewhere_is_not_undone_by_a_held_stick_or_by_the_rest_of_a_start(player):
    play = player("spotmicro").press("start", then_s=3.5)
    play.wait(1.0, lefty=-1)
    play.robot.controller.cancel_jog()
    play.wait(1.0, lefty=-1)
    play.assert_stopped()
    play.wait(0.1, lefty=0)
    play.press("back", then_s=0.5).robot.controller.emergency_stop()
    play.wait(3.0)
    assert not play.moves() and play.status().at_rest and play.status().enabled  # halfway to park, not in a walk
    assert play.said[-1] == "Alarm: emergency stop. Start clears it."


def test_after_a_release_away_from_park_start_needs_both_shoulders(player):
    play = player("spotmicro").press("start", then_s=3.5)
    play.robot.client.release(park=False)
    play.wait(0.2)
    play.press("start", then_s=1.0)
    assert not play.status().enabled and any("both shoulder buttons" in text for text in play.said)
    assert play.press("leftshoulder", "rightshoulder", "start", then_s=3.5).said[-1] == "Ready."


def test_a_button_that_is_down_when_the_pad_connects_starts_nothing(player):
    play = player("spotmicro")
    play.hand.unplug()
    play.wait(0.1)
    play.hand = VirtualPad()
    play.hand.set(True, "start")
    play.wait(1.0)
    assert play.said[-1] == "The gamepad is connected." and not play.status().enabled


class Typed(list):
    def next(self, timeout_s):
        return self.pop() if self else None


@pytest.mark.parametrize("key", "ewsadzxrfol")
def test_caps_lock_changes_no_key(key):
    plain, capital = (KeyPad(Typed(each), lambda: 0.0).read() for each in (key, key.upper()))
    assert capital == plain and Button.START_AT_PARK not in capital.pressed
    assert KeyPad(Typed("*"), lambda: 0.0).read().pressed == (Button.START_AT_PARK,)


def test_a_key_drives_it_only_while_it_repeats(player):
    keys, clock = Typed(), [lambda: 0.0]
    play = player("spotmicro", KeyPad(keys, lambda: clock[0]()))
    clock[0] = lambda: play.robot.controller.now
    keys.append("e")
    play.wait(3.5)
    for _ in range(60):
        keys.append("w")
        play.wait(PERIOD_S)
    assert play.status().odometry[0] > 0.05
    play.wait(3.0)
    assert not play.moves() and play.status().at_rest and play.status().enabled  # halfway to park, not in a walk
    keys.append("q")
    with pytest.raises(EOFError):
        play.wait(PERIOD_S)
