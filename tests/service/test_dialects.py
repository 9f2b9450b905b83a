"""What CAM posts, plotters, lasers and slicers write is run as its author meant, or refused with the cause."""

import math

import numpy as np
import pytest
from pytest import approx

from elastiq.calibrate.scaffold import from_lengths
from elastiq.robot.load import load_robot, parse_robot
from elastiq.robot.presets import preset_paths
from tests.service.wire import GANTRY, Bench, enabled_host, idle_bench

bench = pytest.fixture(idle_bench, name="bench")
host = pytest.fixture(enabled_host, name="host")


def gantry_with(folder, tables="", park=""):
    (folder / "gantry.toml").write_text(GANTRY.read_text().replace("[poses.park]", f"[poses.park]\n{park}") + tables)
    bench = Bench(folder / "gantry.toml")
    return bench, enabled_host(bench)


def path_of(bench, host, job):
    """The tip's path during the last line alone."""
    *before, last = job.split("|")
    assert host.acks(*before, "M400") == ["ok"] * (len(before) + 1)
    first = len(bench.path) - 1
    assert host.acks(last, "M400") == ["ok", "ok"]
    return bench.path[first:, :3]


def length_mm(path):
    return np.linalg.norm(np.diff(path, axis=0), axis=1).sum()


@pytest.mark.parametrize(
    ("job", "length"),
    [
        ("G0 X20 Y0|G3 X20 Y0.0006 I-20 J0 F1200", 0),
        ("G0 X37.412 Y18.277|G3 X37.412 Y18.278 I-6.5 J0.75 F1200", 0),
        ("G0 X20 Y0.0006|G3 X20 Y0.001 I-20 J0 F1200", 0),
        ("G0 X20 Y0|G2 Y-0.000001 I-20 F1200", 0),
        ("G0 X20 Y0|G3 X20 Y0.0006 R20 F1200", 0),
        ("G0 X20 Y0|G91 G3 Y0.0001 I-20 F1200", 0),
        ("G20 G0 X1 Z0|G18 G2 Z0.00001 I-1 F50", 0),
        ("$MOVE=x:20|G92 X0 Y0|G3 X0 Y0.0002 I-20 F1200", 0),
        ("G0 X20 Y0|G53 G3 X20 Y0.0004 I0 J0 F1200", 0),
        ("G0 X10 Y0|G3 X10 Y0 I-10 F1200", math.tau * 10),
        ("G0 X10 Y0|G3 X10 Y-0.0006 I-10 F1200", math.tau * 10),
        ("G0 X10 Y0|G91 Y0.1|Y0.2|G90 G2 X10 Y0.3 I-10 F1200", math.tau * 10),
        ("$MOVE=x:10,y:0.9997|G3 X10 Y1 I-10 F1200", math.tau * 10),
        ("G0 X10 Y0.9997|G53 G3 X10 Y1 I0 J1 F1200", math.tau * 10),
    ],
)
def test_an_arc_is_a_circle_only_if_it_comes_round_to_its_start(bench, host, job, length):
    assert length_mm(path_of(bench, host, job)) == approx(length, rel=0.03, abs=0.01)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("G4 X0.5", "Fanuc, but a move on LinuxCNC"),
        ("G04 Z2", "Fanuc"),
        ("G4 F2", "Siemens"),
        ("G4 S2 P250", "LinuxCNC waits P seconds, but Marlin S"),
        ("G4 P300", "300 seconds on LinuxCNC, but 300 milliseconds on Marlin"),
        ("M280 S9 G4 P1", "both want P"),
        ("G4 S1 M3", "both want S"),
        ("M280 S9 M3", "both want S"),
        ("M280 P0 S9 F100", "does not use F"),
        ("M280 P0 S9 X5", "no axis words"),
        ("G102 X5 F100", "does not use F"),
        ("M84 X0", "no axis words"),
        ("M84 X Y E", "no axis words"),
        ("M84 S-1", "from 0 to"),
        ("M17 S5", "M17 does not use S"),
        ("M17 P2", "but P1"),
        ("M0 S5", "M0 does not use S"),
        ("M0 P500", "P needs"),
        ("M400 T1", "M400 does not use T"),
        ("G28 S1", "G28 does not use S"),
        ("G92 X0 T1", "G92 does not use T"),
        ("M114 S1", "a line to itself"),
        ("G1 X5 F600 T3000", "a tool's number"),
        ("G1 X5 F600 S-1", "negative"),
        ("G1 X5 F600 H1", "H needs"),
        ("G1 X5 F600 E0.2", "extruder"),
        ("G92 X1e2", "exponent"),
        ("G1 X5 F600 G1 Y5", "cannot share"),
        ("G2 I5 P2 F600", "P needs"),
        ("G3 X80.001 I-10 F600", "a full circle or no arc"),
        ("M3 M5", "cannot share"),
        ("G53 G92 X0", "cannot share"),
        ("G80 X5", "a move on a Fanuc"),
        ("G41 X5", "offset the path"),
        ("G81 X5 Z-1 R1", "drilling cycles"),
        ("G28 Z-5", "LinuxCNC would go down"),
        ("G30 X10 Y10", "probe on Marlin"),
        ("M21 G90 G0 X30 Y10 Z-20", "joint angles"),
        ("G1 X5", "default_feed_mm_min"),
    ],
)
def test_what_could_be_misread_is_refused_and_nothing_moves(bench, host, line, cause):
    host.do("G0 X80 Y20", "M400")
    began, said = bench.now, host.ask(line)
    assert cause in said[0] and said[1].startswith("error:")
    assert bench.settle() == approx((80, 20, 0), abs=0.001) and bench.joints[3] == 0
    assert bench.now == began and bench.controller.status().enabled


@pytest.mark.parametrize(
    ("unit", "line", "seconds"),
    [
        ("ms", "G4 P300", 0.3),
        ("ms", "G4 P20", 0.02),
        ("ms", "G4 S2", 2),
        ("s", "G4 P100", 100),
        (None, "G4 P99", 99),
        (None, "G4 P2 M3 S1000", 2),
    ],
)
def test_the_robot_file_settles_the_unit_of_a_dwell(tmp_path, unit, line, seconds):
    bench, host = gantry_with(tmp_path, f'[gcode]\ndwell_unit = "{unit}"' if unit else "")
    began = bench.now
    assert host.acks(line) == ["ok"]
    assert bench.now - began == approx(seconds, abs=0.03)


def test_the_default_feed_holds_until_a_line_gives_one(tmp_path):
    bench, host = gantry_with(tmp_path, "[gcode]\ndefault_feed_mm_min = 600")
    for job, speed_mm_s in ("G01 X20", 10), ("F1200|G1 X0", 20), ("$DEFAULTS|G20 G1 X1", 10):
        assert np.abs(np.diff(path_of(bench, host, job)[:, 0])).max() * 50 == approx(speed_mm_s, rel=0.02)
    assert host.acks("G1 X0 F0") == ["error:22"]


@pytest.mark.parametrize("preset", preset_paths())
def test_presets_have_a_default_feed(preset):
    assert load_robot(preset).gcode.default_feed_mm_min


def test_a_new_robot_file_has_a_default_feed(tmp_path):
    path = tmp_path / "arm.toml"
    assert parse_robot(from_lengths(path, [70, 120, 120], None), path).gcode.default_feed_mm_min


def test_t_is_the_time_that_m280_takes(bench, host):
    began = bench.now
    host.do("M280 P0 S90 T3000", "M400")
    assert bench.now - began == approx(3, abs=0.2) and bench.joints[3] == approx(90)


def test_m84_with_s_is_an_idle_timeout(bench, host):
    host.do("G0 X20", "M400", "M84 S5")
    bench.tick(240)
    assert bench.controller.status().enabled and bench.joints[0] == approx(20, abs=0.01)
    bench.tick(100)
    assert not bench.controller.status().enabled and not bench.joints.any()
    host.do("M17", "M18 S0")
    bench.tick(500)
    assert bench.controller.status().enabled


@pytest.mark.parametrize(
    ("job", "corners"),
    [
        ("G0 X30 Y20|G1 Z-8 F300|G28 G91 Z0", [(30, 20, -8), (30, 20, 10)]),
        ("G0 X30 Y20 Z5|G90 G28 Z0", [(30, 20, 5), (30, 20, 10)]),
        ("G0 X30 Y20 Z40|G00 G91 G30 Z0", [(30, 20, 40), (30, 20, 40)]),
        ("G0 X30 Y20 Z40|G28 X0 Y0", [(30, 20, 40), (-50, -40, 40)]),
        ("G0 X30 Y20 Z40|G28 X Y", [(30, 20, 40), (-50, -40, 40)]),
        ("G0 X30 Y20 Z-8|G28 Y0", [(30, 20, -8), (30, -40, -8)]),
        ("G0 X30 Y20 Z-8|G91 G28 X0 Y0 Z0", [(30, 20, -8), (30, 20, 10), (-50, -40, 10)]),
        ("G0 X30 Y20 Z40|G28 X0 Y0 Z0", [(30, 20, 40), (-50, -40, 40), (-50, -40, 10)]),
        ("G0 X30 Y20 Z-8|G91 G28 X10", [(30, 20, -8), (40, 20, -8), (-50, 20, -8)]),
        ("G0 X30 Y20 Z-8|G28 Z25", [(30, 20, -8), (30, 20, 25)]),
        ("G0 X30 Y20 Z40|G30", [(30, 20, 40), (-50, -40, 10)]),
    ],
)
def test_only_the_named_axes_go_home_and_the_tip_rises_first(tmp_path, job, corners):
    bench, host = gantry_with(tmp_path, park="x = -50\ny = -40\nz = 10")
    path = path_of(bench, host, job)
    assert path[-1] == approx(corners[-1], abs=0.01)
    assert length_mm(path) == approx(length_mm(corners), abs=1.5)
    assert all(np.linalg.norm(path - corner, axis=1).min() < 1.5 for corner in corners)


@pytest.mark.parametrize("preset", ["braccio", "mearm", "eezybotarm", "arm6"])
def test_a_mills_way_home_works_on_an_arm(preset):
    bench = Bench(preset)
    host, robot = enabled_host(bench), bench.controller.robot
    host.do("G28 G91 Z0", "$POSE=ready", "G1 Z-30", "M400")
    first = len(bench.path) - 1
    assert host.acks("G28 G91 Z0", "M400") == ["ok", "ok"]
    limb = robot.limbs[0]
    tips = np.array([limb.chain.forward(q[limb.columns])[:3, 3] for q in bench.path[first:] / robot.joint_scale]) * 1000
    assert np.ptp(tips[:, :2], axis=0).max() < 0.6 and tips[:, 2].min() > tips[0, 2] - 0.1
    assert host.acks("G28 G91 X0 Y0", "M400") == ["ok", "ok"]
    assert bench.controller.status().tips[0][:2] == approx(
        limb.chain.forward(robot.park[limb.columns])[:2, 3], abs=1e-4
    )


@pytest.mark.parametrize(
    "line", ["M0 Swap the marker", "m00 a red pen, please!", "M1 Ready?", "M0\u00a0Go", "M0 Größe 2", 'M0 "2"']
)
def test_a_pause_may_have_a_message(bench, host, line):
    host.write(f"{line}\nG0 X9\n")
    bench.tick(100)
    assert (host.state(), bench.joints[0]) == ("Hold:0", 0)
    host.write("~")
    assert bench.settle()[0] == approx(9, abs=0.01)


def test_a_mills_retract_in_the_base_frame_never_dives(bench, host):
    host.do("G0 Z-8", "G53 G0 Z0", "G0 Z30")
    assert "the top of a mill's travel" in host.ask("G53 G0 Z0.")[0]
    assert bench.settle()[2] == approx(30, abs=0.01)


def test_a_posts_habits_ask_for_nothing(bench, host):
    host.do("T2 M6", "G43 H2", "G0 G43 Z15 H2", "G49 H0", "M1", "G92 E0", "G92 X0 Y0 E0", "G90 G90", "S0 M5", "G64")
    assert bench.settle() == approx((0, 0, 15), abs=0.01)


@pytest.mark.parametrize(
    ("job", "note"),
    [
        ("M3", "would drag"),
        ("G1 X1 F600 S255", "would drag"),
        ("T1 M6|T2 M6", "change no tool"),
        ("G64 P0.01", "corner_tolerance_mm"),
        ("G61", "corner_tolerance_mm"),
    ],
)
def test_what_the_robot_will_not_do_is_said_once_a_job(host, job, note):
    for _ in range(2):
        said = host.ask("$DEFAULTS", *job.split("|"), *job.split("|"))
        assert [note in line for line in said if line != "ok"] == [True]


def test_s_and_t_are_kept_as_grbl_keeps_them(host):
    host.ask("T3 M3 S900", "G4 S0.1", "M280 S5 T20")
    assert host.ask("$G")[0].endswith(" T3 F0 S900]")
