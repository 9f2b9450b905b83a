"""Unedited files, drawn on a taught sheet and judged from the trace. `make drawing` runs every style in real time."""

import os
import re
import shlex

import pytest

from elastiq.programs.survey import survey_job
from elastiq.robot.load import load_robot
from elastiq.service.live_start import read_start
from elastiq.service.offline import check_job
from elastiq.service.trace import open_trace
from tests.command import in_process
from tests.drawing import easel
from tests.service.processes import Served, elastiq
from tests.service.wire import serving
from tests.support import ROOT

PAGE = (ROOT / "docs/drawing.md").read_text()
PEN = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
COMMANDS = {words[1]: words[1:] for words in map(shlex.split, re.findall(r"^elastiq \w[^#\n]*", PAGE, re.MULTILINE))}


def run(*arguments, **options):
    done = elastiq(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def robot_with_a_pen(folder, preset, tool=PEN):
    path = folder / "robot.toml"
    assert in_process("init", path, "--preset", preset).returncode == 0
    path.write_text(path.read_text() + tool)
    return path


def drawn(served, preset, *send, **options):
    first_row = len(served.rows())
    run(*send, **options)
    served.await_ticks(3)
    return easel.judge(preset, served.trace.read_text(), first_row)


@pytest.mark.slow
def test_the_recipe_draws_the_house(tmp_path):
    def command(name):
        return [word.replace("robot.sock", "s") for word in COMMANDS[name]]

    robot = robot_with_a_pen(tmp_path, "braccio")
    assert "--profile gcodemm house.gcode" in PAGE
    easel.write_job(tmp_path, "gcodemm").rename(tmp_path / "house.gcode")
    assert "$FRAME=P1" in run(*command("reach"), cwd=tmp_path)
    with Served(tmp_path, "--state", tmp_path / "state", robot=robot) as served:
        run(*command("teach"), cwd=tmp_path, input=easel.keys("braccio"))
        served.await_ticks(3)
        run(*command("check"), cwd=tmp_path)
        drawn(served, "braccio", *command("send"), cwd=tmp_path)


@pytest.fixture(scope="module", params=easel.SHEETS)
def taught(request, tmp_path_factory):
    path = robot_with_a_pen(folder := tmp_path_factory.mktemp("easel"), request.param)
    with serving(folder, path, tick_s=0.0002) as bench:
        done = in_process("teach", path, "--to", bench.socket, input=easel.keys(request.param))
        assert done.returncode == 0, done.stderr
        return request.param, load_robot(path), read_start(load_robot(path), str(bench.socket), 115200)[0]


def checked(preset, robot, start, job):
    with open_trace(job.with_suffix(".csv"), robot) as trace:
        assert check_job(robot, job, start=start, trace=trace).bad_line is None
    return easel.judge(preset, job.with_suffix(".csv").read_text())


@pytest.mark.parametrize("first", ["", "G28\n"], ids=["after teaching", "from park"])
@pytest.mark.parametrize("style", easel.STYLES)
def test_each_style_is_drawn_and_no_travel_touches(taught, tmp_path, style, first):
    job = easel.write_job(tmp_path, style)
    job.write_text(first + job.read_text())
    checked(*taught, job)


@pytest.mark.parametrize("style", sorted(easel.STYLES.keys() - {"z"}))
def test_with_no_tool_a_file_that_needs_one_is_refused_before_it_reaches_the_sheet(taught, tmp_path, style):
    preset, _, start = taught
    outcome = check_job(load_robot(preset), job := easel.write_job(tmp_path, style), start=start)
    first_move = next(n for n, line in enumerate(job.read_text().split("\n"), 1) if re.search("[XZ][-0-9]", line))
    assert outcome.bad_line.number == first_move and "tools.pen" in outcome.bad_line.reason


def test_with_no_tool_a_file_that_lifts_by_z_is_drawn_and_one_that_drags_would_be_caught(taught, tmp_path):
    preset, _, start = taught
    checked(preset, load_robot(preset), start, job := easel.write_job(tmp_path, "z"))
    job.write_text("G0 X2 Y2 Z0\n" + job.read_text().replace("Z5", "Z0"))
    with pytest.raises(AssertionError, match="marked outside"):
        checked(preset, load_robot(preset), start, job)


@pytest.mark.skipif(not os.environ.get("ELASTIQ_DRAWING"), reason="it takes two minutes: make drawing")
@pytest.mark.parametrize("preset", easel.SHEETS)
def test_every_style_through_the_installed_commands(tmp_path, preset):
    assert easel.VPYPE, "vpype is not on the PATH"
    robot = robot_with_a_pen(tmp_path, preset)
    with Served(tmp_path, robot=robot) as served:
        run("teach", robot, "--to", served.socket, input=easel.keys(preset))
        for style in easel.STYLES:
            served.await_ticks(3)
            off, step, clear = drawn(served, preset, "send", easel.write_job(tmp_path, style), "--to", served.socket)
            print(f"{preset} {style}: ink within {off:.2f} mm (rounding allows {step:.2f}), travel {clear:.2f} mm up")


def test_a_file_whose_z_points_down_needs_a_sheet(taught, tmp_path):
    outcome = check_job(taught[1], easel.write_job(tmp_path, "step_motor"))
    assert "teach the sheet" in outcome.bad_line.reason


@pytest.mark.parametrize(
    ("job", "habits"),
    [
        ("G0 Z3|G0 X5 Y5|G1 Z6|G1 X9|G1 Z3", "ZDOWN"),
        ("G0 Z3|G0 X5 Y5|M280 P0 S60|G1 Z50|G1 X9|G1 Z3", ""),  # it carries something
        ("G0 Z3|G0 X5 Y5|G1 Z50|G1 X9", ""),
        ("G0 Z3|G0 X5 Y5|G1 Z6|G1 X9|G0 Y9|G1 Z3", ""),
        ("G91 G1 Z-10|G1 X10|G1 Z10|G1 X5|G1 Z-10", ""),
        ("G91|G0 X5 Y5|G1 X9", "RELATIVE"),
        ("G92 X0 Y0|G91|G0 X5 Y5|G1 X9", ""),
        ("$POSE=ready|G91|G0 X5|G1 X9|G0 X3", ""),
        ("G91|G0 X5|G1 Z-5|G1 X9", ""),
        ("G0 X5 Y5|G1 X9|G0 X20", "FLAT"),
        ("G0 X5 Y5|M280 P0 S10|G1 X9|M280 P0 S80|G0 X20", ""),
    ],
)
def test_only_a_plotters_file_is_read_as_one(tmp_path, job, habits):
    (path := tmp_path / "job.nc").write_text(job.replace("|", "\n"))
    assert survey_job(path).pen_lines == [f"$PEN={habit}" for habit in habits.split()]


def test_a_header_that_turns_the_tool_on_leaves_no_dot_where_the_last_job_ended(taught, tmp_path):
    preset, robot, start = taught
    job = easel.write_job(tmp_path, "laser")
    job.write_text("G0 X30 Y20\nM2\n$PEN\n" + job.read_text().replace("M4 S0", "M4"))
    checked(preset, robot, start, job)
