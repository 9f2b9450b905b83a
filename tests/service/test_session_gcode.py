"""What lines mean, judged on a gantry, whose joints are its tip's coordinates."""

import math

import numpy as np
import pytest
from pytest import approx

from tests.service.wire import Bench, enabled_host, idle_bench

bench = pytest.fixture(idle_bench, name="bench")
host = pytest.fixture(enabled_host, name="host")


@pytest.mark.parametrize(
    ("job", "end"),
    [
        ("G0 X10 Y20|Z5", (10, 20, 5)),
        ("G1 X10 F6000|G91|X5|Y-2|G90 Z1", (15, -2, 1)),
        ("G20 G1 X1 F100|G21 Y1", (25.4, 1, 0)),
        ("G0 X10|G92 X0 Y5|X5 Y5", (15, 0, 0)),
        ("G0 X10|G92 X0|G92.1|X5", (5, 0, 0)),
        ("G10 L2 P2 X10 Y20|G0 Z1|G55 X1 Y1", (11, 21, 1)),
        ("G0 X7|G92 X1|G10 L20 P0 X3|X4", (8, 0, 0)),
        ("G10 L2 P1 X10 Y10|G53 G0 X1|Y1", (1, 11, 0)),
        ("G10 L2 P2 X50|G55 G91|M2|G0 X1|X1", (1, 0, 0)),
        ("G0 X9|$H", (0, 0, 0)),
        ("$move=X:3,z:4@0.2|G91 G0 X1", (4, 0, 4)),
        ("$POSE=top_left", (-50, 0, 50)),
        ("$J=G91 G20 X1 F100|G0 Y2", (25.4, 2, 0)),
        ("%|O12|G90 G94 G17 G49 G40 G80|G64 P0.5|T1 M6|S0 M5 M9|G54|G0 X1|M30|%", (1, 0, 0)),
    ],
)
def test_where_a_job_ends(bench, host, job, end):
    host.do(*job.split("|"))
    assert bench.settle() == approx(end, abs=0.02)


@pytest.mark.parametrize(
    ("arc", "centre", "passes"),
    [
        ("G2 X20 I10", (10, 0, 0), (10, 10, 0)),
        ("G3 X20 I10", (10, 0, 0), (10, -10, 0)),
        ("G2 I10", (10, 0, 0), (20, 0, 0)),
        ("G2 X10 Y10 R10", (10, 0, 0), (2.93, 7.07, 0)),
        ("G2 X10 Y10 R-10", (0, 10, 0), (0, 20, 0)),
        ("G3 X10 Y10 R10", (0, 10, 0), (7.07, 2.93, 0)),
        ("G3 X10 Y10 R-10", (10, 0, 0), (20, 0, 0)),
        ("G18 G2 X20 I10", (10, 0, 0), (10, 0, -10)),  # seen from +Y, Z points right and X up
        ("G19 G2 Y20 J10", (0, 10, 0), (0, 10, 10)),
        ("G92 X5|G90.1 G2 X25 I15 J0", (10, 0, 0), (10, 10, 0)),
    ],
)
def test_arcs(bench, host, arc, centre, passes):
    host.do("F1200", *arc.split("|"), "M400")
    path = bench.path[:, :3]
    assert np.linalg.norm(path - centre, axis=1) == approx(10, abs=0.5)
    assert np.linalg.norm(path - passes, axis=1).min() < 0.6


def test_a_helix_rises_evenly(bench, host):
    host.do("G3 Z10 I10 F1200", "M400")
    assert bench.path[bench.path[:, 0].argmax(), 2] == approx(5, abs=0.2)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("G1 X5", 22),
        ("G1 X500 F900", 33),
        ("G1 X5 A10 F900", 20),
        ("G2 X20 I5 F900", 33),
        ("G2 X20 R5 F900", 34),
        ("G2 R5 F900", 33),
        ("G2 X20 F900", 35),
        ("G2 X20 I10 K1 F900", 36),
        ("G1 X1 I1 F900", 36),
        ("G53 G0 X1", 21),
        ("G0 L2 X1", 20),
        ("G101 Z1 F900", 20),
        ("G10 L2 P7 X1", 20),
        ("G92", 26),
        ("G28 Z-1", 20),
        ("M280 P1 S5", 20),
        ("M280 P0 S91", 33),
    ],
)
def test_a_refused_line_changes_nothing(bench, host, line, code):
    before = host.ask("$G", "$#")
    assert host.acks(f"G20 G91 G55 {line}" if code in (20, 21, 22) else f"G91 G55 {line}") == [f"error:{code}"]
    assert host.ask("$G", "$#") == before
    assert not bench.settle().any()


def test_feed_is_in_units_a_minute(bench, host):
    host.do("G20 G1 X2 F60", "M400")
    assert np.diff(bench.path[:, 0]).max() / bench.controller.period_s == approx(25.4, rel=0.02)


def test_a_dwell_starts_once_motion_has_ended(bench, host):
    host.do("G0 X20", "G4 P1.5")
    assert np.isclose(bench.path[:, 0], 20, atol=0.01).sum() * bench.controller.period_s == approx(1.5, abs=0.1)


def test_the_gripper_moves_in_its_turn(bench, host):
    host.do("G0 X50", "M280 P0 S60", "G0 X0", "M400")
    x, hook = bench.path[:, 0], bench.path[:, 3]
    assert x[(hook > 10) & (hook < 50)] == approx(50, abs=0.5)
    assert hook[-1] == approx(60)


def test_m0_pauses_until_resumed(bench, host):
    host.write("G0 X5\nM0\nG0 X9\n")
    bench.tick(200)
    assert (host.state(), bench.joints[0]) == ("Hold:0", approx(5, abs=0.02))
    host.write("~")
    assert bench.settle()[0] == approx(9, abs=0.02)


def test_m18_is_answered_once_parked_and_off(bench, host):
    host.do("G0 X20", "M18")
    assert bench.path[:, 0].max() > 19 and not bench.joints.any()
    assert host.ask(b"?")[0].endswith("|Servos:off>")


def test_a_circle_of_360_lines_runs_at_full_feed(bench, host):
    host.do("G0 X40", "M400")
    started = bench.now
    for degrees in range(1, 361):
        host.do(f"G1 X{40 * math.cos(math.radians(degrees)):.3f} Y{40 * math.sin(math.radians(degrees)):.3f} F3000")
    host.do("M400")
    assert 1.0 <= (bench.now - started) / (math.tau * 40 / 50) <= 1.1


def test_limbs_named_in_one_line_move_together():
    bench = Bench("spotmicro")
    host = bench.connect()
    host.do("M17", "$POSE=stand", "M400")
    before = np.array(bench.controller.status().tips)[:, :3]
    host.do("G91 G1 L1 Z10 L4 X20 F1200")
    bench.tick(25)
    midway = 1000 * (np.array(bench.controller.status().tips)[:, :3] - before)
    assert 2 < midway[0, 2] < 8 and midway[3, 0] == approx(2 * midway[0, 2], abs=0.3) and not midway[1:3].any()
    host.do("L2", "Z5", "M400")
    moved = 1000 * (np.array(bench.controller.status().tips)[:, :3] - before)
    assert moved == approx(np.array([[0, 0, 10], [0, 0, 5], [0, 0, 0], [20, 0, 0]]), abs=0.05)
    host.do("G101 Z-10", "M400")  # toward the ground, on which these feet now tilt the body
    lowered = 1000 * (np.array(bench.controller.status().tips)[:, :3] - before) - moved
    assert lowered == approx(np.tile(lowered[0], (4, 1)), abs=0.05)
    assert (np.linalg.norm(lowered[0]), lowered[0, 2]) == approx((10, 10), abs=0.05)
