import numpy as np
import pytest

from elastiq.calibrate import terminal
from elastiq.calibrate.editor import RobotEditor
from elastiq.calibrate.nudge import Nudger
from elastiq.calibrate.progress import Notes
from elastiq.calibrate.quantity import quantity_for
from elastiq.calibrate.servo_dialogue import ServoDialogue
from elastiq.robot.load import load_robot
from tests.calibrate.arms import copy_preset


class SlackServo:
    """A tenth of a degree a microsecond, reversed, with a link that lags its horn by half the backlash."""

    def __init__(self, backlash_deg=0.0):
        self.half_deg, self.link_deg, self.counts = backlash_deg / 2, 0.0, []

    def send(self, count):
        horn_deg = (1500 - 5 * count) / 10
        self.before_deg = self.link_deg
        self.link_deg = min(max(self.link_deg, horn_deg - self.half_deg), horn_deg + self.half_deg)
        self.counts.append(count)


@pytest.fixture
def converse(tmp_path, monkeypatch):
    def converse(preset, servo, answers, index=0):
        answers, slept_s = iter(answers), []
        monkeypatch.setattr(terminal, "_read_line", lambda: next(answers))
        monkeypatch.setattr("time.sleep", slept_s.append)
        nudger = Nudger(servo.send, 5.0, 0.02, 400, 2700)
        nudger.start(1500)
        editor = RobotEditor(copy_preset(preset, tmp_path))
        draft = ServoDialogue(editor, index, nudger, Notes(), lambda: None, set()).run()
        assert all(abs(after - before) == 1 for before, after in zip(servo.counts, servo.counts[1:], strict=False))
        assert len(slept_s) == len(servo.counts) - 1 and min(slept_s) >= 0.02
        return draft.robot

    return converse


def test_backlash_is_measured_and_the_points_lie_in_its_middle(converse):
    servo = SlackServo(backlash_deg=2.1)

    def answers():
        yield from ["+++", "", "", ""]
        yield str(servo.link_deg)
        yield from ["---", *[""] * 7]
        yield str(servo.link_deg)
        yield "backlash"
        while servo.link_deg == servo.before_deg:
            yield "n"
        yield from ["y", "done"]

    base = converse("braccio", servo, answers()).servos[0]
    assert base.backlash_deg == pytest.approx(2.1, abs=0.5) and not base.nominal
    assert base.degrees == pytest.approx((-40, 40), abs=0.25) and base.pulses_us == (1900, 1100)


def test_safe_ends_extend_two_easy_angles_and_a_gear_is_measured_at_its_joint(converse):
    answers = ["0", "+++", "", "10", "+++", "end", "---", *[""] * 3, "park", "---", "end", "done"]
    robot = converse("eezybotarm", SlackServo(), answers)
    assert robot.servos[0].pulses_us == (1800, 1700, 1500, 1300)
    assert robot.servos[0].degrees == pytest.approx([-2.05 * joint for joint in (15, 10, 0, -10)])
    assert robot.park[0] * robot.joint_scale[0] == pytest.approx(-5)


def test_slips_are_caught_and_can_be_mended(converse, capsys):
    answers = ["0", "done", "+++", "", "-2", "done", "undo", "-20", "+++", "30", "-30", "---", "end", "what?", "done"]
    assert converse("braccio", SlackServo(), answers).servos[0].degrees == (-30, -20, 0)
    said = capsys.readouterr().out
    assert said.count("two measured angles") == 2 and "only rise or only fall" in said and "beyond every" in said


def test_a_mistyped_angle_that_would_make_the_pulse_leap_is_not_saved(converse, capsys):
    answers = ["0", "+++", "", "-20", "+++", "-20.5", "done", "undo", "-30", "done"]
    assert converse("braccio", SlackServo(), answers).servos[0].degrees == (-30, -20, 0)
    assert "1700] the pulse changes by 200 us a degree" in capsys.readouterr().out


def test_a_pulse_is_not_taken_for_an_angle(converse, capsys):
    answers = ["0", "+++", "", "-20", "1700", "done"]
    assert converse("braccio", SlackServo(), answers).servos[0].degrees == (-20, 0)
    assert "1700 looks like a pulse" in capsys.readouterr().out


@pytest.mark.parametrize("zero_deg", [90, -90])
def test_angles_from_a_protractors_own_zero_are_queried(converse, capsys, zero_deg):
    there, back = ["+++", *[""] * 6], ["---", *[""] * 13]
    misread = [*there, str(zero_deg - 70), *back, str(zero_deg + 70), "done", "n", "undo", "undo"]
    robot = converse("braccio", SlackServo(), [*misread, "70", "+++", *[""] * 13, "-70", "done"])
    assert robot.servos[0].degrees == (-70, 70)
    assert capsys.readouterr().out.count("not the protractor's") == 1


def test_the_instructions_say_what_to_measure():
    mearm, spot = load_robot("mearm"), load_robot("spotmicro")
    assert "the sum shoulder + elbow" in quantity_for(mearm, 2).instructions
    assert "points forward, and positive swings it up" in quantity_for(mearm, 1).instructions
    assert "points down, and positive swings it back" in quantity_for(spot, 4).instructions
    assert "anticlockwise seen from above" in quantity_for(load_robot("braccio"), 0).instructions


def two_angles(first, last):
    return ["+++", *[""] * 5, str(first), "---", *[""] * 11, str(last), "done"]


def test_travel_past_a_joint_s_range_widens_it(converse, capsys):
    robot = converse("mearm", SlackServo(), two_angles(10, 135), index=1)
    assert np.degrees([robot.limbs[0].chain.lower[1], robot.limbs[0].chain.upper[1]]) == pytest.approx([10, 135])
    assert robot.broken_limit(np.radians([0, 10, -55, 95])) is None
    assert "range of joint shoulder widens from 45.0 to 135.0 deg, to 10.0 to 135.0" in capsys.readouterr().out


def test_one_leg_s_range_widens_alone_and_none_narrows(converse):
    chains = [limb.chain for limb in converse("spotmicro", SlackServo(), two_angles(-30, 70)).limbs]
    assert np.degrees([chains[0].lower[0], chains[0].upper[0], chains[1].upper[0]]) == pytest.approx([-40, 70, 40])


def test_a_gear_widens_its_joint_in_the_joint_s_degrees(converse):
    chain = converse("eezybotarm", SlackServo(), two_angles(-35, 32)).limbs[0].chain
    assert np.degrees([chain.lower[0], chain.upper[0]]) == pytest.approx([-35, 32], abs=0.01)


def test_a_linkage_says_which_ranges_still_apply(converse, capsys):
    converse("mearm", SlackServo(), two_angles(60, -60), index=2)
    assert "Joint elbow keeps its range of -150.0 to -30.0 deg" in capsys.readouterr().out
