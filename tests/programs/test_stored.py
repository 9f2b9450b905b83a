"""On the gantry, whose joints are the tip's coordinates."""

import logging
import re

import numpy as np
import pytest

from elastiq.control import store as stores
from elastiq.control.inputs import Inputs
from elastiq.control.store import Store
from elastiq.errors import InputError
from elastiq.gcode.reports import decode_status, split_report
from elastiq.robot.load import load_robot
from tests.service.wire import GANTRY, Bench

THERE_AND_BACK = "G1 X40 F3000\nG4 S0.5\nG1 Y40\nM18\n"
WIRING = '[inputs.start]\ngpio = 27\n[inputs.sensor]\ngpio = 22\nactive = "high"\n[programs.job]\n'


def write_robot(folder, program=THERE_AND_BACK, keys='button = "start"'):
    (folder / "programs").mkdir(exist_ok=True)
    (folder / "programs/Job.gcode").write_text(program)
    (folder / "robot.toml").write_text(f"{GANTRY.read_text()}host_timeout_s = 5\n{WIRING}{keys}\n")
    return folder / "robot.toml"


class Robot(Bench):
    def __init__(self, folder, program=THERE_AND_BACK, keys='button = "start"', stuck=False, **options):
        self.levels = {"start": stuck, "sensor": False}
        inputs = Inputs({name: lambda name=name: self.levels[name] for name in self.levels})
        super().__init__(write_robot(folder, program, keys), inputs=inputs, **options)
        self.host = self.connect()

    def press(self, name="start", ticks=4):
        for self.levels[name] in True, False:
            self.tick(ticks)

    def status(self):
        self.host.write(b"\x87")
        return decode_status(split_report(self.host.read()[-1])[1], self.hosts.info)

    @property
    def laps(self):
        return np.count_nonzero(np.diff((self.path[:, 0] > 39).astype(int)) == 1)

    @property
    def never_moved(self):
        self.tick(100)
        return not self.path.any() and not self.status().enabled


def test_a_program_outlives_its_host_and_shows_its_line(tmp_path):
    robot = Robot(tmp_path, "G1 X40 F400\nG4 S0.5\nG1 Y40 F3000\nM18\n")  # longer than the host's timeout
    (other := robot.connect()).do("$RUN=job")
    other.session.hang_up()
    robot.run_until(lambda: robot.joints[0] == 40)
    robot.tick(10)
    status = robot.status()
    assert (status.program, status.program_line, status.at_rest, status.state) == ("Job", 2, False, "Run")
    assert robot.host.acks("G0 Z10") == ["error:8"]
    robot.settle()
    assert robot.path.max(axis=0).tolist() == [40, 40, 0, 0]
    assert (robot.status().program, robot.status().enabled) == (None, False)


def test_the_line_is_the_one_that_the_robot_is_on_though_all_are_planned(tmp_path):
    robot = Robot(tmp_path, "G1 X10 F1200\n(a remark)\nG90\nG1 X20\nG1 X30\nG1 X40\nM18\n")
    robot.host.do("$RUN=job")
    for x_mm, line in (3, 1), (13, 4), (23, 5), (33, 6):
        robot.run_until(lambda: robot.joints[0] > x_mm)  # noqa: B023
        assert robot.status().program_line == line


@pytest.mark.parametrize(
    "program",
    [
        "G1 X40 F600\nG4 S2\nM18",
        "M808 L6\nG1 X20 F1200\nG1 X0\nM808\nM18",
        "M808 L4\nM808 L4\nG1 X10 F1200\nG1 X0\nM808\nG4 S0.5\nM808\nM18",
    ],
)
@pytest.mark.parametrize("percent", [100, 50])
def test_the_time_left_is_what_the_program_goes_on_to_take(tmp_path, program, percent):
    robot = Robot(tmp_path, program if percent == 100 else re.sub("G4.*", "", program))
    robot.host.do(f"M220 S{percent}", "$RUN=job")
    said = []
    while (status := robot.status()).program:
        said.append((robot.controller.clock(), status.program_left_s))
        robot.tick(10)
    left_s = robot.controller.clock() - np.array(said)[:, 0]
    assert np.array(said)[:, 1] == pytest.approx(left_s, abs=0.3 + 0.1 * left_s[0])


def test_a_hold_and_a_wait_on_an_input_use_up_none_of_the_time(tmp_path):
    robot = Robot(tmp_path, "M66 P1 L3\nG1 X40 F600\nM18")
    robot.host.do("$RUN=job")
    for pause in lambda: None, lambda: (robot.press("sensor"), robot.host.write(b"!")):
        pause()
        robot.tick(50)
        left_s = robot.status().program_left_s
        robot.tick(100)
        assert robot.status().program_left_s == left_s > 3


def test_an_endless_program_has_no_time_left(tmp_path):
    robot = Robot(tmp_path, "M808 L0\nG0 X40\nG0 X0\nM808", keys="")
    robot.host.do("$RUN=job")
    assert (robot.status().program, robot.status().program_left_s) == ("Job", None)


def test_its_hosts_later_lines_wait_for_it(tmp_path):
    robot = Robot(tmp_path)
    robot.host.do("$RUN=job", "$RUN=job", "M400")
    assert robot.laps == 2


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("G0 X40\nG0 X900\nM18", "Job.gcode, line 2: head"),
        ("G91\nM808 L200\nG0 X1\nM808\nM18", "line 3"),
        ("G0 X40\no<gone> call", "no program 'gone'"),
        ("G0 X40\n$X\nM18", "only a person"),
        ("G0 X40\n$SLP\nM17 P1\nM18", "only a person"),
        ("$J=X1 F60", "need a host"),
        ("M66 P5 L3", "P0 is start, P1 is sensor"),
        ("G0 X40", "ends away from park"),
    ],
)
def test_nothing_moves_unless_all_of_it_passes(tmp_path, caplog, program, reason):
    robot = Robot(tmp_path, program)
    robot.press()
    assert robot.never_moved
    assert reason in caplog.text
    assert robot.status().alarm is None
    assert reason in robot.host.ask("$RUN=job")[0]
    assert robot.never_moved


def test_a_million_laps_are_checked_in_two(tmp_path):
    robot = Robot(tmp_path, "M808 L1000000\nG0 X40\nG0 X0\nM808\nM18")
    robot.host.do("$RUN=job")
    robot.tick(500)
    assert robot.laps >= 5


def test_check_mode_only_checks_it(tmp_path):
    robot = Robot(tmp_path)
    assert robot.host.acks("$C", "$RUN=job", "$RUN=other", "$C") == ["ok", "ok", "error:20", "ok"]
    assert robot.never_moved


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        (["M17", "G0 Z10", "M400"], "send G28 first"),
        (["M17", "G0 Z10", "$SLP"], "by hand"),
        (["M17", "M400", b"!"], "on hold"),
        (["M112"], "alarm"),
    ],
)
def test_it_starts_only_from_park_with_nothing_amiss(tmp_path, caplog, before, reason):
    robot = Robot(tmp_path)
    for line in before:
        robot.host.ask(line)
    robot.tick(20)
    robot.press()
    assert reason in caplog.text
    assert reason in robot.host.ask("$RUN=job")[0]
    robot.tick(100)
    assert not robot.path[:, 0].any()


def test_a_button_starts_it_once_a_press_and_never_later(tmp_path):
    robot = Robot(tmp_path, stuck=True)
    assert robot.never_moved
    robot.levels["start"] = False
    robot.tick(4)
    robot.press(ticks=1)  # a spike
    assert robot.never_moved
    for _ in range(3):
        robot.press()
    robot.settle()
    robot.tick(100)
    assert robot.laps == 1
    robot.host.write("M17\nG4 S1\nM400\n")
    robot.tick(20)
    robot.press()
    robot.settle()
    robot.tick(100)
    assert robot.laps == 1


@pytest.mark.parametrize("stop", [b"\x18", b"M112\n"])
@pytest.mark.parametrize("ticks", [0, 2, 20, 60, 90])
def test_every_stop_ends_it_for_good(tmp_path, stop, ticks):
    robot = Robot(tmp_path)
    (caller := robot.connect()).do("$RUN=job")
    robot.tick(ticks)
    robot.host.write(stop)
    robot.tick(8)
    stopped = robot.joints
    assert robot.status().alarm is not None
    robot.host.ask("$X")
    assert caller.acks("M17") == ["error:9"]
    robot.tick(200)
    assert (robot.joints == stopped).all()
    assert robot.status().program is None


def test_a_stop_during_its_check_ends_it(tmp_path):
    robot = Robot(tmp_path, "G0 X40\nG0 X0\n" * 20)
    robot.host.write("$RUN=job\n")
    for _ in range(10):
        robot.host.session.host.step()
    robot.connect().write(b"\x18")
    assert robot.host.acks() == ["error:9"]
    assert robot.never_moved
    robot.host.ask("$X")
    robot.host.do("$RUN=job")


def test_a_hold_pauses_it(tmp_path):
    robot = Robot(tmp_path)
    robot.host.do("$RUN=job")
    robot.tick(20)
    robot.host.write("!")
    robot.tick(400)
    assert 0 < robot.joints[0] < 40
    robot.host.write("~")
    robot.host.do("M400")
    assert robot.path[:, 1].max() == 40


@pytest.mark.parametrize(
    ("wait", "at_first", "goes_on_after"),
    [
        ("M66 P1 L3", True, 0),
        ("M66 P1 L3 Q60", False, 1),
        ("M66 P1 L1", True, 2),
        ("M66 P1 L2", False, 2),
        ("M66 P1 L4", True, 1),
        ("M226 P22 S1", False, 1),
        ("M226 P22 S0", False, 0),
        ("M226 P22", True, 1),
    ],
)
def test_it_waits_on_an_input(tmp_path, wait, at_first, goes_on_after):
    robot = Robot(tmp_path, f"{wait}\nG0 X40\nM18")
    robot.levels["sensor"] = at_first
    robot.tick(4)
    robot.host.do("$RUN=job")
    for changes in range(3):
        robot.tick(60)
        assert robot.laps == (changes >= goes_on_after)
        robot.levels["sensor"] ^= True


def test_a_wait_that_times_out_ends_it(tmp_path):
    robot = Robot(tmp_path, "M66 P1 L3 Q1\nG0 X40\nM18")
    assert robot.host.acks("$RUN=job", "G0 Y10") == ["ok", "error:9"]
    assert "line 1: the input sensor was not on within 1 s" in robot.status().alarm
    assert not robot.path.any()


@pytest.mark.parametrize(
    ("last", "starts"),
    [
        ("never used", False),
        ("ended", True),
        ("crashed", False),
        ("lost power", True),
        ("lost power while enabled", False),
        ("crashed, then ended", True),
    ],
)
def test_it_starts_at_boot_only_from_a_known_park_and_never_after_a_crash(tmp_path, monkeypatch, caplog, last, starts):
    loaded, path = load_robot(write_robot(tmp_path, keys="at_boot = true")), tmp_path / "state.json"
    monkeypatch.setattr(stores, "BOOT_ID", boot := tmp_path / "boot_id")
    boot.write_text("first")
    store = Store(loaded, path)
    for parked in {"never used": [True], "lost power while enabled": [False]}.get(last, [False, True]):
        store.save(parked, {})
    if last.endswith(("ended", "used")):
        Store(loaded, path).note_clean_end()
    if "power" in last:
        boot.write_text("second")
    store = Store(loaded, path)
    with caplog.at_level(logging.WARNING):
        robot = Robot(tmp_path, keys="at_boot = true", store=store, away_from_park=not store.parked)
        robot.tick(400)
    assert robot.laps == starts
    assert ("does not start at boot" in caplog.text) != starts


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ('button = "strat"', 'Did you mean "start"'),
        ('button = "start"\n[programs.other]\nbutton = "start"', "its own button"),
        ("at_boot = true\n[programs.other]\nat_boot = true", "Choose one"),
        ("[inputs.third]\ngpio = 27", "inputs.start.gpio uses that line"),
    ],
)
def test_a_robot_file_that_cannot_work_is_refused(tmp_path, keys, reason):
    with pytest.raises(InputError, match=reason):
        load_robot(write_robot(tmp_path, keys=keys))
