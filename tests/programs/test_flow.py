import itertools
import re
import subprocess
import tracemalloc

import pytest

from elastiq.programs.flow import lines_of, load_program
from elastiq.programs.lines import BadLine, read_lines
from elastiq.programs.survey import survey_job
from elastiq.robot.load import load_robot
from elastiq.service.offline import check_job
from tests.dialects.rs274 import RS274
from tests.service.wire import GANTRY


def written(folder, text, **others):
    for name, content in {"job": text, **others}.items():
        (folder / f"{name}.ngc").write_text(content.replace(" / ", "\n") + "\n")
    return folder / "job.ngc"


def codes(path, most=100):
    return " ".join(line.code for line in itertools.islice(survey_job(path).lines(), most))


LINUXCNC = {
    "o1 repeat [2] / X1 / o2 repeat [2] / X2 / o2 endrepeat / o1 endrepeat / X3 / M2": "X1 X2 X2 X1 X2 X2 X3 M2",
    "o<Go> sub / X1 / X2 / o<go> endsub / X5 / o<GO> call / o<go> call / M2": "X5 X1 X2 X1 X2 M2",
    "o1 repeat [0] / X1 / o1 endrepeat / X2 / M30": "X2 M30",
    "O1 / X1 / M98 P100 L2 / M98 P200 / M30 / O100 / X2 / M98 P200 / M99 / O200 / X3 / M99": "X1 X2 X3 X2 X3 X3 M30",
}


@pytest.mark.parametrize(("text", "run"), LINUXCNC.items())
def test_repeats_and_calls_give_their_lines_in_order(tmp_path, text, run):
    assert codes(written(tmp_path, text)) == run


@pytest.mark.skipif(not RS274, reason="make rs274")
@pytest.mark.parametrize("text", LINUXCNC)
def test_linuxcnc_runs_the_same_lines(tmp_path, text):
    path = written(tmp_path, text.replace("X", "G21 G0 X"))
    (tmp_path / "tools.tbl").write_text("T1 P1 Z0\n")
    options = {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}, "capture_output": True, "text": True, "timeout": 60}
    theirs = subprocess.run([RS274, "-g", "-t", "tools.tbl", path], **options).stdout
    assert re.findall(r"STRAIGHT_TRAVERSE\((\d+)", theirs) == re.findall(r"X(\d+)", codes(path))


@pytest.mark.parametrize(
    "text",
    ["M808 L0 / X1 / X2 / M808", "M808 L / X1 / X2 / M808", "o1 while [1] / X1 / X2 / o1 endwhile", "X1 / X2 / M99"],
)
def test_an_endless_repeat(tmp_path, text):
    assert codes(written(tmp_path, text)) == " ".join(["X1 X2"] * 50)


def test_a_call_runs_another_file_whose_end_only_returns(tmp_path):
    text = "M808 L2 / M32 P !/Grip.gco# ; Marlin's / M808 / o<lift> call / X9"
    path = written(tmp_path, text, grip="X1 / M5 M30", LIFT="o<lift> sub / Z1 / o<lift> endsub / M2")
    assert codes(path) == "X1 M5 X1 M5 Z1 X9"


def test_a_file_as_people_save_it(tmp_path):
    (path := tmp_path / "job.nc").write_bytes(
        b"\xef\xbb\xbf%\r\nN10 O01 REPEAT [ 2.0 ] (twice)\r\n\r\n\tx1\r\no1 EndRepeat\r\n%"
    )
    assert codes(path) == "X1 X1"


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        ("X1 / o1 repeat [2] / X2", 2, "add o1 endrepeat"),
        ("M808 L2 / o1 repeat [2] / X2 / M808 / o1 endrepeat", 4, "line 2 is still open"),
        ("X1 / M808", 2, "none has begun"),
        ("X1 / o<lost> call", 2, "there is no program 'lost'"),
        ("X1 / o<job> call", 2, "calls itself"),
        ("o<a> sub / o<a> call / o<a> endsub / o<a> call", 2, "calls itself"),
        ("M808 L0 / M808", 1, "runs no line"),
        ("o1 if [1] / X1 / o1 endif", 1, "conditions are not supported"),
        ("o<a> call [3]", 1, "parameters"),
        ("M808 L2 / X1 / M2 / M808", 3, "would end inside"),
        ("M808 L2 / X1 / M808 / M2 / X2", 5, "never run"),
        ("M808 L2 X1", 1, "a line of its own"),
        ("X1 / $RUN=job", 2, "write o<name> call"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, line, reason):
    with pytest.raises(BadLine, match=f"line {line}: .*{re.escape(reason)}"):
        codes(written(tmp_path, text))


def test_calls_that_branch_are_read_in_the_time_of_their_text(tmp_path):
    subs = [f"o{level} sub / " + f"o{level + 1} call / " * 50 + f"o{level} endsub" for level in range(9)]
    assert codes(written(tmp_path, " / ".join([*subs, "o9 sub / X1 / o9 endsub / o0 call"])), 3) == "X1 X1 X1"


def test_check_runs_every_lap_and_finds_the_one_that_leaves_the_range(tmp_path):
    robot = load_robot(GANTRY)
    once, thrice = (check_job(robot, written(tmp_path, f"M808 L{laps} / G4 S2 / M808")) for laps in (1, 3))
    assert thrice.duration_s - once.duration_s == pytest.approx(4.0, abs=0.05)
    assert check_job(robot, written(tmp_path, "G91 / M808 L0 / G0 X1 / M808")).bad_line.number == 3
    endless = check_job(robot, written(tmp_path, "G91 / M808 L0 / G0 X1 / X-1 / M808"))
    assert endless.bad_line is None
    assert any("repeats for ever" in note for note in endless.notes)


def test_a_program_is_held_in_a_few_times_the_size_of_its_file_and_comes_out_as_it_went_in(tmp_path):
    rows = [f'G1 X{row / 7:.3f} Y-{row / 9:.3f} ("größer" \\n)' for row in range(5000)]
    (path := tmp_path / "job.ngc").write_text("\n".join(rows), encoding="utf-8")
    tracemalloc.start()
    steps = load_program(path).steps
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 3 * path.stat().st_size
    assert list(lines_of(steps)) == list(read_lines(path))
