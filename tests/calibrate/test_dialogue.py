import re
import signal
import tomllib

import numpy as np
import pytest

from elastiq.motion.moves import JointMove, Rapid, Refused, Target
from elastiq.robot.load import load_robot
from tests.calibrate.arms import Served, TrueBraccio, braccio_tip_mm, copy_preset
from tests.calibrate.terminal import Terminal, chip_in, pulsing

BRACCIO_ENDS_DEG = {"base": 85, "shoulder": 72, "elbow": 88, "wrist": 80, "roll": 85}


def nudge_to(terminal, read_angle, wanted_deg):
    """As a person would: see which way + goes, then close in with smaller and smaller steps."""
    before = read_angle()
    terminal.say("+")
    plus_raises = read_angle() > before
    for signs, near_deg in ((3, 11), (2, 2.6), (1, 0.3)):
        while abs(gap := wanted_deg - read_angle()) > near_deg:
            assert "would leave" not in terminal.say(("+" if (gap > 0) == plus_raises else "-") * signs)


def calibrate_braccio(folder, seed):
    """The whole dialogue, with a protractor good to a degree, then 20 points with 1 mm of noise on each axis."""
    rng, arm, path = np.random.default_rng(seed), TrueBraccio(), copy_preset("braccio", folder)
    chip = chip_in(folder, oscillator_hz=arm.OSCILLATOR_HZ)
    with Terminal(folder, "calibrate", path, "--simulate") as terminal:
        assert not pulsing(chip)
        terminal.say("y", to="channel 15")
        assert list(pulsing(chip)) == [15]
        terminal.say(f"{arm.OSCILLATOR_HZ / 4096 / (chip.registers[0xFE] + 1):.1f} Hz", to="Hz")
        for channel, (name, end_deg) in enumerate(BRACCIO_ENDS_DEG.items()):

            def read_angle(channel=channel):
                assert list(pulsing(chip)) == [channel]
                return arm.angle_deg(channel, chip.pulse_us(channel))

            assert not pulsing(chip)
            terminal.say("", to=f"starts {name}")
            for wanted_deg in (-end_deg, end_deg):
                nudge_to(terminal, read_angle, wanted_deg)
                terminal.say(round(read_angle() + rng.normal(0, 1)))
            said = terminal.say("done")
            if "Accept" in terminal.prompt:
                said = terminal.say("y")
            assert ("the other way" in said) == (name == "elbow")
        terminal.say("keep", to="starts gripper")
        terminal.say("y", to="Check the result")
        assert not pulsing(chip)
        terminal.say("", to="powers every servo")
        start_mm = arm.tip_mm(chip)
        terminal.say(round(start_mm[0]), to="Its x")
        terminal.say(round(start_mm[2]), to="Its z")
        terminal.say("", to="Enter moves it 100 mm")
        verdict = terminal.say(round(np.linalg.norm(arm.tip_mm(chip) - start_mm)), to="distance")
        assert terminal.process.returncode == 0 and "--measure" in verdict and not pulsing(chip)
    errors_before_mm = true_errors_mm(path, arm)
    with Terminal(folder, "calibrate", path, "--simulate", "--measure", "points.csv") as terminal:
        terminal.say("", to="powers every servo")
        for point in range(20):
            tip_mm = arm.tip_mm(chip)
            assert tip_mm[2] > 5
            terminal.say(" ".join(f"{part:.1f}" for part in tip_mm + rng.normal(0, 1, 3)), to=f"Point {point + 1} of")
        assert terminal.process.returncode == 0 and not pulsing(chip), terminal.transcript
    return path, errors_before_mm, true_errors_mm(path, arm), terminal.transcript


def true_errors_mm(path, arm):
    """How far the true tip ends up from targets all over the workspace, moved there by the service's controller."""
    served, rng, errors_mm = Served(load_robot(path), arm.OSCILLATOR_HZ), np.random.default_rng(1), []
    while len(errors_mm) < 40:
        angles_deg = rng.uniform([-75, -20, 10, 10], [75, 60, 80, 80])
        target_mm, lean = braccio_tip_mm(angles_deg), np.radians(angles_deg[1:].sum())
        if target_mm[2] > 10:
            try:
                served.run(Rapid((Target(0, tuple(target_mm / 1000), (0.0, lean, np.radians(angles_deg[0]))),)))
            except Refused:
                continue
            errors_mm.append(np.linalg.norm(arm.tip_mm(served.chip) - target_mm))
    return np.array(errors_mm)


def test_an_arm_with_hidden_errors_ends_up_within_two_millimetres(tmp_path):
    path, before_mm, after_mm, _ = calibrate_braccio(tmp_path, seed=0)
    assert after_mm.mean() < 2.0 < before_mm.mean()
    assert load_robot(path).boards["main"].oscillator_hz == pytest.approx(26.5e6, rel=0.002)
    original = path.with_name("braccio.toml.1.bak").read_text()
    assert re.findall("#.*", original) == re.findall("#.*", path.read_text())


def test_the_service_sends_the_very_pulses_that_were_calibrated(tmp_path):
    path, chip, seen_us = copy_preset("braccio", tmp_path), chip_in(tmp_path, oscillator_hz=23.7e6), {}
    path.write_text(path.read_text().replace("25_000_000", "24_123_000"))
    with Terminal(tmp_path, "calibrate", path, "--simulate", "--servo", "BASE") as terminal:
        terminal.say("1100")
        for angle_deg, nudges in ((-41.3, ["-"]), (-3, ["+++"] * 4 + ["+"]), (37.25, ["+++", "", "", "", "--"])):
            for nudge in nudges:
                terminal.say(nudge)
            terminal.say(angle_deg)
            seen_us[angle_deg] = chip.pulse_us(0)
        terminal.say("done")
        terminal.say("n", to="Check the result")
    served = Served(load_robot(path), 23.7e6)
    for angle_deg, pulse_us in seen_us.items():
        served.run(JointMove({0: np.radians(angle_deg)}))
        assert served.chip.pulse_us(0) == pulse_us
    with pytest.raises(Refused, match="servo base"):
        served.run(JointMove({0: np.radians(37.5)}))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_an_interruption_releases_the_servo_and_loses_nothing(tmp_path, ending):
    path, chip = copy_preset("mearm", tmp_path), chip_in(tmp_path)
    with Terminal(tmp_path, "calibrate", path, "--simulate") as terminal:
        for answer in ("n", "1000", "-40", "+++", "", "", "", "", "10", "done", "1700", "50"):
            terminal.say(answer)
        assert list(pulsing(chip)) == [1]
        terminal.signal(ending)
        assert terminal.process.returncode == 130 and not pulsing(chip)
    with Terminal(tmp_path, "calibrate", path, "--simulate") as terminal:
        assert "Kept from last time: 50 deg" in terminal.say("900", to="starts shoulder")
        for answer in ("130", "done", "skip", "skip", "n"):
            terminal.say(answer)
    servos = tomllib.loads(path.read_text())["servos"]
    assert [[angle for angle, _ in servos[name]["points"]] for name in ("base", "shoulder")] == [[-40, 10], [50, 130]]
    assert servos["base"]["nominal"], "a rehearsal must not clear a servo for real hardware"
    assert not list(tmp_path.glob("*.rehearsal"))


def test_a_second_owner_of_the_board_is_refused(tmp_path):
    path, chip = copy_preset("mearm", tmp_path), chip_in(tmp_path)
    with Terminal(tmp_path, "servo", "centre", 3, "--simulate"):
        for arguments in (["calibrate", path], ["servo", "release"]):
            with Terminal(tmp_path, *arguments, "--simulate") as second:
                assert second.process.returncode == 1 and "is using" in second.transcript
        assert list(pulsing(chip)) == [3]


def test_further_legs_need_one_angle_a_servo_and_the_level_check_trims_a_long_leg(tmp_path):
    path, chip = copy_preset("spotmicro", tmp_path), chip_in(tmp_path)
    middles_deg, halves_deg = [0, 45, -82.5], [40, 75, 72.5]
    horns_deg = np.random.default_rng(2).uniform(-4, 4, 16)

    def angle_deg(channel):
        direction = -1 if channel // 4 % 2 else 1
        return middles_deg[channel % 4] + horns_deg[channel] + direction * (chip.pulse_us(channel) - 1500) / 10.5

    def height_mm(leg):
        hip, thigh, knee = np.radians([angle_deg(4 * leg + joint) for joint in range(3)])
        return (107.5 * np.cos(thigh) + 130 * np.cos(thigh + knee)) * np.cos(hip) - 55 * np.sin(hip)

    with Terminal(tmp_path, "calibrate", path, "--simulate") as terminal:
        terminal.say("n")
        for channel in (0, 1, 2):
            terminal.say("", to="starts front_left")
            for side in (-1, 1):
                nudge_to(terminal, lambda c=channel: angle_deg(c), middles_deg[channel] + side * halves_deg[channel])
                terminal.say(f"{angle_deg(channel):.1f}")
            terminal.say("done")
        for channel in (4, 5, 6, 8, 9, 10, 12, 13, 14):
            terminal.say("", to="starts")
            terminal.say(f"{angle_deg(channel) - (4 if channel == 10 else 0):.1f}")  # one knee is misread
            terminal.say("done")
            terminal.say("n" if channel // 4 % 2 else "y", to="grow")
        terminal.say("y", to="Check the result")
        for standing in range(2):
            terminal.say("", to="powers every servo")
            heights_mm = [height_mm(leg) for leg in range(4)]
            said = [terminal.say(f"{mm:.1f}", to="155 mm") for mm in heights_mm][-1]
            if standing == 0:
                assert re.findall(r"(\w+) is \d+ mm too long", said) == ["rear_left"]
                terminal.say("y", to="Save the trim")
        assert "stands level" in said and heights_mm == pytest.approx([155] * 4, abs=2)
        assert terminal.process.returncode == 0 and not pulsing(chip)
