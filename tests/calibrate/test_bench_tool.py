import signal

import pytest

from elastiq.calibrate.bench_tool import choose_channel, open_bench
from elastiq.calibrate.rig import open_rig
from elastiq.errors import InputError
from elastiq.hardware.emulated import EmulatedChip
from elastiq.robot.load import load_robot
from tests.calibrate.arms import copy_preset
from tests.calibrate.terminal import Terminal, chip_in, pulsing

COUNT_US = 122 / 25


@pytest.fixture
def sent_counts(tmp_path, monkeypatch):
    """Each count that channel 5 takes in turn."""
    counts, write = [], EmulatedChip.write

    def watched(chip, data):
        write(chip, data)
        assert set(pulsing(chip)) <= {5} and chip.cut_pulses == 0
        if (width_us := chip.pulse_us(5)) and counts[-1:] != [round(width_us / COUNT_US)]:
            counts.append(round(width_us / COUNT_US))

    monkeypatch.setenv("ELASTIQ_SIM_DIR", str(tmp_path / "chips"))
    monkeypatch.setattr(EmulatedChip, "write", watched)
    monkeypatch.setattr("time.sleep", lambda _: None)
    return counts


def test_a_sweep_takes_every_step_exactly_and_lets_go(tmp_path, sent_counts):
    with open_bench(None, choose_channel(None, "5", None, None)[0], simulate=True) as tool:
        tool.sweep(5, 410, 2690)
    assert sent_counts == [*range(317, 84, -1), *range(84, 551), *range(551, 316, -1)]
    assert not pulsing(chip_in(tmp_path))


def test_a_calibrated_servo_stays_within_its_points(tmp_path, sent_counts):
    robot = load_robot(copy_preset("braccio", tmp_path, calibrated=True))
    board, channel = choose_channel(robot, "Gripper", None, None)
    with open_bench(robot, board, simulate=True) as tool:
        with pytest.raises(InputError, match="647 to 1297"):
            tool.sweep(channel, 1000, 1500)
        assert not sent_counts
        tool.sweep(channel, None, None)
    assert min(sent_counts) * COUNT_US >= 647 and max(sent_counts) * COUNT_US <= 1297


@pytest.mark.parametrize("count", [256, 300])
def test_the_service_learns_that_a_servo_was_moved(sent_counts, count):
    robot = load_robot("braccio")
    with open_bench(None, robot.boards["main"], simulate=True) as tool:
        tool.sweep(5, count * COUNT_US, count * COUNT_US)
    with open_rig(robot, simulate=True) as rig:
        assert rig.bank.left_away_from_park


def test_find_and_nudge_at_a_terminal(tmp_path):
    chip = chip_in(tmp_path, address=0x41)
    with Terminal(tmp_path, "servo", "find", "--robot", "hexapod", "--address", "0x41", "--simulate") as terminal:
        terminal.say("", to="channel 0 (front_right_coxa)")
        terminal.say("s", to="channel 1")
        assert chip.words(0)[1] & 0xFF and not chip.words(1)[1] & 0xFF and not pulsing(chip)
    with Terminal(tmp_path, "servo", "nudge", 7, "--address", "41", "--simulate") as terminal:
        for answer in ("1000", "++", "", "-", "9000"):
            said = terminal.say(answer)
        assert "from 400 to 2700" in said and pulsing(chip) == {7: pytest.approx((205 + 9) * COUNT_US)}
        assert "q lets go" in terminal.say("exit")
        terminal.signal(signal.SIGTERM)
        assert not pulsing(chip)


@pytest.mark.parametrize(
    ("robot", "channel", "address", "message"),
    [
        (None, "16", None, "no channel"),
        (None, "elbow", None, "--robot"),
        (None, "0", "0x70", "every PCA9685"),
        (None, "0", "main", "0x40 to 0x7F"),
        ("hexapod", "0", None, "which board"),
        ("mearm", "elbo", None, "Did you mean"),
    ],
)
def test_a_channel_that_is_unclear_is_refused(robot, channel, address, message):
    with pytest.raises(InputError, match=message):
        choose_channel(robot and load_robot(robot), channel, None, address)
