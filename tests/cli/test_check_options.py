"""`elastiq check` with `--trace` and `--to`."""

import csv
from itertools import groupby

import numpy as np
import pytest
from pytest import approx
from typer import Typer
from typer.testing import CliRunner

import elastiq
from elastiq.cli.check import command
from elastiq.client.jobs import send_job
from elastiq.errors import ElastiqError, InputError
from elastiq.robot.load import load_robot
from elastiq.service.live_start import read_start
from elastiq.service.offline import check_job
from tests.service.wire import GANTRY, serving


@pytest.fixture
def check(tmp_path):
    def check(job, *options, robot=GANTRY):
        (tmp_path / "job.nc").write_text(job.replace("|", "\n"))
        app, arguments = Typer(), [robot, tmp_path / "job.nc", *options]
        app.command()(command)
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output

    return check


def read_trace(path):
    """The rows, and the gantry's place on each in millimetres."""
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return rows, np.array([[(float(row[f"{axis}_us"] or "nan") - 1500) / 10 for axis in "xyz"] for row in rows])


def test_the_trace_has_every_tick_from_enabling_to_release(tmp_path, check):
    said = check("M17|G1 X20 F600|G4 P1.5|M0|G1 Y10|M18", "--trace", tmp_path / "t.csv")
    rows, places = read_trace(tmp_path / "t.csv")
    times = np.array([float(row["time_s"]) for row in rows])
    assert list(rows[0]) == ["time_s", "state", "x_us", "y_us", "z_us", "hook_us", "alarm"]
    assert times[0] == 0 and np.diff(times) == approx(0.02, rel=0.01) and f"in {times[-1]:.2f} s" in said
    assert [np.isnan(place).sum() for place in places[[0, 1, 10, -1]]] == [3, 2, 0, 3]
    idle_runs = [len(list(run)) for state, run in groupby(row["state"] for row in rows) if state == "Idle"]
    assert max(idle_runs) * 0.02 == approx(1.5, abs=0.06)
    assert np.nanmax(places, axis=0) == approx((20, 10, 0), abs=0.5) and not any(row["alarm"] for row in rows)
    assert times[-1] == approx(check_job(load_robot(GANTRY), tmp_path / "job.nc").duration_s, abs=0.1)


def test_the_trace_runs_up_to_a_bad_line(tmp_path, check):
    with pytest.raises(ElastiqError, match="line 2"):
        check("G0 X20|G0 X500", "--trace", tmp_path / "t.csv")
    assert read_trace(tmp_path / "t.csv")[1][[0, -1], 0] == approx((0, 20), abs=0.5)


@pytest.mark.parametrize("name", ["job.nc", "parts.csv"])
def test_the_trace_destroys_no_other_file(tmp_path, check, name):
    (tmp_path / name).write_text("G0 X1")
    with pytest.raises(InputError, match=r"one of the inputs|not a trace"):
        check("G0 X1", "--trace", tmp_path / name)
    assert (tmp_path / name).read_text() == "G0 X1"


def test_a_full_disk_is_a_plain_message(check):
    with pytest.raises(InputError, match="cannot write the trace"):
        check("G0 X1", "--trace", "/dev/full")


def test_a_check_starts_where_the_service_is_and_changes_nothing(tmp_path, check):
    with serving(tmp_path) as bench, elastiq.Client(bench.socket) as robot:
        with pytest.raises(ElastiqError, match="servos are off"):
            check("G0 X1", "--to", bench.socket)
        for line in "M17", "G10 L2 P2 Y30", "G0 X60", "M400":
            robot.send(line)
        before = robot.status()
        check("G91 G0 X-150|G90 G55 Y-120", "--to", bench.socket, "--trace", tmp_path / "t.csv")
        assert read_trace(tmp_path / "t.csv")[1][[0, -1]] == approx(np.array([[60, 0, 0], [-90, -90, 0]]), abs=0.5)
        with pytest.raises(ElastiqError, match="line 1"):
            check("G91 G0 X50", "--to", bench.links.serial_path)
        assert robot.status() == before


def test_a_check_knows_of_an_alarm_and_of_a_release_away_from_park(tmp_path, check):
    with serving(tmp_path) as bench, elastiq.Client(bench.socket) as robot:
        for line in "M17", "G0 X60", "$SLP", "M112":
            robot.send(line)
        with pytest.raises(ElastiqError, match="not released at park"):
            check("M17", "--to", bench.socket)
        assert "--unlock" in check("M17 P1|G0 X1", "--to", bench.socket)
        assert robot.status().alarm == "emergency stop"


def test_a_check_ends_where_the_job_does_from_a_tilted_body(tmp_path):
    (job := tmp_path / "job.nc").write_text("G101 Z0 B0 F3000\nG0 L3 Z-160\n")
    loaded, rows = load_robot("spotmicro"), []
    with serving(tmp_path, "spotmicro") as bench, elastiq.Client(bench.socket) as robot:
        for line in "M17", "$POSE=stand", "L3", "G10 L2 P1 Z10", "G101 Z-20 B5 F3000", "M400":
            robot.send(line)
        start, _ = read_start(loaded, str(bench.socket), 115200)
        assert check_job(loaded, job, rows.append, start=start).bad_line is None
        send_job(robot, job)
        assert rows[-1][-1] == approx(list(robot.status().joints.values()), abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"gantry"', '"other"'), ('tip = "z"', 'tip = "z"\ntool_xyz_mm = [0, 0, 0.1]'), ("[-100, 100]", "[-99, 100]")],
)
def test_a_service_that_runs_another_robot_is_refused(tmp_path, check, old, new):
    (tmp_path / "other.toml").write_text(GANTRY.read_text().replace(old, new))
    with serving(tmp_path) as bench, pytest.raises(InputError, match="runs another robot"):
        check("M17", "--to", bench.socket, robot=tmp_path / "other.toml")


@pytest.mark.parametrize("opening", ['<?xml version="1.0"?>', '<svg width="10mm">'])
def test_an_svg_is_told_how_to_become_a_job(check, opening):
    with pytest.raises(InputError, match="vpype read"):
        check(f"{opening}|</svg>")


def test_a_status_request_in_a_job_is_skipped(check):
    assert "2 lines of code" in check("?|G0 X1| ? ; where is it|G0 X2")


def test_check_tells_of_moves_after_the_end(check):
    assert "M30 of line 2" in check("G0 X1|M30|G0 X2") and "M30" not in check("G0 X1|M30|M5")


def test_m220_changes_the_feed_of_later_moves_only(tmp_path):
    (tmp_path / "job.nc").write_text("G1 X20 F600\nM220 S50\nG1 X0\n")
    assert check_job(load_robot(GANTRY), tmp_path / "job.nc").duration_s == approx(2 + 4, abs=0.3)


def test_a_pause_shows_its_message(tmp_path):
    (tmp_path / "job.nc").write_text("M17\n?\nM0 Swap the marker\n")
    said = []
    with serving(tmp_path) as bench, elastiq.Client(bench.socket) as robot:
        send_job(robot, tmp_path / "job.nc", lambda _, answer: said.extend(answer), lambda: said.append("paused"))
    assert said == ["M0 Swap the marker", "paused"]
