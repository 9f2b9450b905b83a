"""Jobs on a sheet that is shifted, turned and tilted, judged on a gantry against SciPy's rotations."""

import json
import zlib

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.transform import Rotation

from elastiq import Client
from elastiq.control.store import Store
from elastiq.errors import InputError
from elastiq.robot.load import load_robot
from elastiq.service.live_start import read_start
from elastiq.service.offline import check_job
from tests.service.wire import GANTRY, Bench, enabled_host, idle_bench, serving

bench = pytest.fixture(idle_bench, name="bench")

ORIGIN, TURN = np.array([10.0, -20.0, 5.0]), Rotation.from_euler("zxy", [35, 12, -8], degrees=True)


def placed(point):
    return ORIGIN + TURN.apply(point)


def on_sheet(points):
    return TURN.inv().apply(np.asarray(points)[..., :3] - ORIGIN)


def frame_line(*points, number=1):
    points = points or map(placed, [(0, 0, 0), (50, 0, 0), (20, 40, 0)])
    return f"$FRAME=P{number} " + " ".join(f"X{x:.9f}Y{y:.9f}Z{z:.9f}" for x, y, z in points)


@pytest.fixture
def host(bench):
    host = enabled_host(bench)
    host.do(frame_line(), "G0 X0 Y0 Z0", "M400")
    return host


@pytest.mark.parametrize(
    ("job", "end"),
    [
        ("G1 X30 F6000|Y20|Z-1", (30, 20, -1)),
        ("G91 G1 X5 F6000|Y-2|X5 Z3", (10, -2, 3)),
        ("G20 G0 X1", (25.4, 0, 0)),
        ("$J=G91 Y7 F3000", (0, 7, 0)),
        ("$J=X4 F3000", (4, 0, 0)),
        ("G0 X10|G92 X0 Y5|X5 Y5", (15, 0, 0)),
        ("G0 X10 Y3|G10 L20 P1 X0 Y0|X5 Y5", (15, 8, 0)),
        ("G0 X7|G92 X1|G10 L20 P0 X3|X4", (8, 0, 0)),
        ("G2 X20 I10 F6000|G3 X30 Y10 R10", (30, 10, 0)),
        ("G90.1 G3 X20 Z4 I10 J0 F6000", (20, 0, 4)),
        ("G55 G53 G0 X0|G54 X1 Y2 Z3", (1, 2, 3)),
    ],
)
def test_a_job_runs_along_the_sheets_axes(bench, host, job, end):
    host.do(*job.split("|"))
    assert on_sheet(bench.settle()) == approx(end, abs=0.02)


@pytest.mark.parametrize(("plane", "normal"), [("G17 I15", 2), ("G18 I15", 1), ("G19 J15", 0)])
def test_a_circle_lies_in_the_sheets_plane_and_turns_the_right_way(bench, host, plane, normal):
    first = len(bench.path)
    host.do(f"G3 X0 Y0 Z0 {plane} F1200", "M400")
    arms = on_sheet(bench.path[first:]) - 15 * np.eye(3)[int(normal == 0)]
    assert np.abs(arms[:, normal]).max() < 0.02 and np.linalg.norm(arms, axis=1) == approx(15, abs=0.3)
    assert np.cross(arms[:-1], arms[1:])[:, normal].sum() / 2 == approx(np.pi * 15**2, rel=0.04)


@pytest.mark.parametrize(
    "job",
    [
        "G0 X1 Y1|G1 X9 F600|G0 X20",
        "G0 X1 Y1 Z0|M4 S0|G1 X9 S500 F600|X20 S0",
        "M3 S900|G0 X1 Y1 Z0|G1 X9 F600|G0 X20 Z0",
        "G0 Z5|G0 X1 Y1 Z0|M3|G1 X9 F600|M5|G4 P0.1|G1 X20",
        "G1 X1 Y1 F600|M300 S30|G1 X9|M300 S50|G1 X20",
    ],
)
def test_with_no_tool_a_travel_that_would_drag_is_refused(bench, host, job):
    *before, travel = job.split("|")
    assert not any(line.startswith("error") for line in host.ask("$DEFAULTS", *before))
    reason, answer, *_ = host.ask(travel)
    assert "would drag" in reason and answer == "error:20"
    assert on_sheet(bench.settle()) == approx((9, 1, 0), abs=0.02)


@pytest.mark.parametrize(
    "job",
    [
        "G0 X1 Y1|G1 Z2 F600|G0 X20",
        "G0 Z5|M3 S9000|G0 X1 Y1|G1 Z-1 F600|X9|G0 X20",
        "M3|G1 X9 F600|M5|G0 Z2|X20",
        "G0 Z9|$DEFAULTS|G1 X9 F600|G0 X20",
    ],
)
def test_with_no_tool_a_job_that_minds_its_own_height_runs(bench, host, job):
    assert not any(line.startswith("error") for line in host.ask("$DEFAULTS", *job.split("|")))
    assert on_sheet(bench.settle())[0] == approx(20, abs=0.02)


def test_a_sender_that_streams_a_file_whose_z_points_down_is_refused_at_its_first_stroke(bench, host):
    host.do("$DEFAULTS", "G1 Z3 F6000", "G0 X5 Y5", "G1 Z6")
    assert "points down" in host.ask("G1 X20")[0]
    assert on_sheet(bench.settle()) == approx((5, 5, 6), abs=0.02)


def test_a_tiny_arc_is_not_taken_for_a_circle(bench, host):
    host.do("G0 X20.1 Y3.3", "M400")
    first = len(bench.path)
    host.do("G3 X20.1 Y3.3004 I-20 J0 F1200", "M400")
    assert np.ptp(bench.path[first:], axis=0).max() < 0.1


@pytest.mark.parametrize(
    ("job", "end"),
    [
        ("G53 G0 X1 Y2 Z3", (1, 2, 3)),
        ("$J=G91 G153 X5 F3000", (15, -20, 5)),
        ("G10 L2 P1 R0|G0 X1 Y2 Z3", (11, -18, 8)),
        ("G10 L2 P1 X0 Y0 Z0 R90|G0 X1 Y2 Z3", (-2, 1, 3)),
        ("G10 L2 P1 X0 Y0 Z0|G0 X9 Y0 Z0", TURN.apply((9, 0, 0))),
    ],
)
def test_the_ways_back_to_the_base_frame(bench, host, job, end):
    host.do(*job.split("|"))
    assert bench.settle() == approx(end, abs=0.02)


def test_z_is_up_whichever_side_the_third_point_is_on_but_for_a_wall(bench, host):
    host.do(frame_line(*map(placed, [(0, 0, 0), (50, 0, 0), (20, -40, 0)])), "G0 X1 Y2 Z3")
    assert on_sheet(bench.settle()) == approx((1, 2, 3), abs=0.02)
    host.do(frame_line((50, 0, 0), (50, -30, 0), (49, 0, 30)), "G0 X0 Y0 Z10")
    assert bench.settle() == approx((40, 0, -0.33), abs=0.02)


def test_senders_are_shown_the_place_on_the_sheet(host):
    host.do("G0 X30 Y10 Z2", "G92 X5", "M400")
    assert [float(word[2:]) for word in host.ask("M114")[0].split()] == approx((5, 10, 2), abs=0.02)
    host.write("?")
    fields = dict(field.split(":") for field in host.read()[-1].strip("<>").split("|")[1:])
    machine, origin = (np.array(fields[key].split(","), float) for key in ("MPos", "WCO"))
    assert machine == approx(placed((30, 10, 2)), abs=0.02) and machine - origin == approx((5, 10, 2), abs=0.02)
    roll, pitch, yaw = TURN.as_euler("xyz", degrees=True)
    assert f"[FRAME:G54,{roll:.3f},{pitch:.3f},{yaw:.3f}]" in host.ask("$#")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (frame_line((0, 0, 0), (4, 0, 0), (0, 50, 0)), "second point"),
        (frame_line((0, 0, 0), (50, 0, 0), (90, 4, 0)), "third point"),
        (frame_line((200e3, 0, 0), (250e3, 0, 0), (200e3, 50e3, 0)), "unit"),
        (frame_line(number=7), "P1 to P6"),
        ("$FRAME=P1 X0 Y0 Z0 X50 Y0 Z0 X0 Y50", "three whole points"),
        ("G10 L20 P1 X0 R5", "not with L20"),
    ],
)
def test_a_bad_frame_is_refused_and_the_old_one_stays(bench, host, line, cause):
    assert cause in host.ask(line)[0]
    host.do("$X", "G0 X5")
    assert on_sheet(bench.settle()) == approx((5, 0, 0), abs=0.02)


def test_the_floor_allows_a_slight_press_on_a_tilted_sheet_and_no_more():
    host = enabled_host(Bench("braccio"))
    host.do(frame_line((250, -30, 0), (250, 30, 3), (200, -30, 0)), "G0 X0 Y0 Z5 B20", "G1 Z-1", "X60")
    assert "floor" in host.ask("G1 X-30")[0]
    assert "goes down to Z-4.0" in host.ask("$X", frame_line((250, -30, 0), (250, 30, -4), (200, -30, 0)))[-2]


def test_a_frame_outlasts_a_restart_and_an_earlier_state_file_opens(tmp_path):
    robot, path = load_robot(GANTRY), tmp_path / "state.json"
    state = '{"parked":true,"work_offsets":{"head":{"2":[0.01,0.0,0.0,0.0,0.0,0.0]}}}'
    path.write_text(f'{{"format":1,"crc32":{zlib.crc32(state.encode())},"state":{state}}}')
    Bench(store=Store(robot, path)).connect().do(frame_line())
    assert json.loads(path.read_text())["format"] == 1
    host = enabled_host(bench := Bench(store=Store(robot, path)))
    host.do("G0 X1 Y2 Z3")
    assert on_sheet(bench.settle()) == approx((1, 2, 3), abs=0.02)
    host.do("G55 X1 Y2 Z3")
    assert bench.settle() == approx((11, 2, 3), abs=0.02)


def test_a_client_teaches_it_and_a_check_starts_from_it(tmp_path):
    robot, job, ticks = load_robot(GANTRY), tmp_path / "job.nc", []
    job.write_text("G0 X30 Y10 Z2\n")
    with serving(tmp_path) as bench, Client(bench.socket) as client:
        assert client.set_frame(1, *(placed(point) / 1000 for point in [(0, 0, 0), (50, 0, 0), (0, 40, 0)])) == []
        with pytest.raises(InputError, match="G54"):
            client.set_frame(0, (0, 0, 0), (1, 0, 0), (0, 1, 0))
        client.enable()
        client.jog((0.01, 0, 0), 0.1)
        assert client.wait().tips["head"][:3] == approx((0.01, 0, 0), abs=2e-5)
        start, _ = read_start(robot, str(bench.socket), 115200)
    assert check_job(robot, job, ticks.append, start=start).bad_line is None
    assert on_sheet(1000 * ticks[-1][-1]) == approx((30, 10, 2), abs=0.02)
