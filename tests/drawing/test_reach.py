"""`elastiq reach`, against shapes that are known by hand."""

import math
import re

import numpy as np
import pytest
from pytest import approx

from elastiq.errors import ElastiqError
from elastiq.reach.area import choose_plane, find_area
from elastiq.reach.fitting import largest_paper, largest_sheet
from elastiq.reach.placing import NoPlace, footprint, place_job
from elastiq.robot.load import load_robot
from elastiq.service.offline import check_job
from tests.service.processes import elastiq
from tests.service.rig import write_desk
from tests.service.test_tools import LIFT, gantry_with

HEIGHT_M = 0.08
# The desk arm's links are 120 and 130 mm, its shoulder is 60 mm up, and it turns 85 degrees each way.
FAR_M = math.sqrt(0.25**2 - 0.02**2)


@pytest.fixture(scope="module")
def area(tmp_path_factory):
    robot = load_robot(write_desk(tmp_path_factory.mktemp("desk"), limb="self_collision = false"))
    return find_area(choose_plane(robot, height_m=HEIGHT_M))


def test_the_area_is_where_the_arms_own_formula_has_an_answer(area):
    x, y = np.meshgrid(area.xs, area.ys, indexing="ij")
    out, bearing = np.hypot(x, y), np.degrees(np.abs(np.arctan2(y, x)))
    with np.errstate(invalid="ignore"):
        elbow = np.arccos((out**2 + 0.02**2 - 0.12**2 - 0.13**2) / (2 * 0.12 * 0.13))
    lean = np.arctan2(0.13 * np.sin(elbow), 0.12 + 0.13 * np.cos(elbow))

    def legal(slack_deg):
        ways = (bearing, np.arctan2(out, 0.02) - lean), (180 - bearing, np.arctan2(-out, 0.02) - lean)
        fits = [(turn < 85 + slack_deg) & (np.abs(np.degrees(shoulder)) < 85 + slack_deg) for turn, shoulder in ways]
        return (fits[0] | fits[1]) & (elbow < 2.9 + math.radians(slack_deg)) & (elbow > math.radians(-slack_deg))

    found = area.regions > 0
    assert not (found & ~legal(0.1)).any() and found[legal(-3) & (out > 0.03)].all() and found.sum() > 2000


def test_the_largest_sheet_is_near_the_best_rectangle_of_a_half_disc(area):
    sheet = largest_sheet(area)
    assert max(math.hypot(*corner) for corner in sheet.outline) == approx(FAR_M - 0.001, abs=0.0015)
    best_m2 = max(2 * math.sqrt(FAR_M**2 - far**2) * (far - sheet.left) for far in np.linspace(0.1, 0.24, 200))
    assert sheet.left < 0.03 and math.prod(sheet.size) > 0.98 * best_m2 and largest_paper(area)[0] == "A5"


@pytest.mark.parametrize(
    ("text", "size_mm", "turn_deg"),
    [
        ("G0 X1000 Y1000|G1 X1050 F3000|Y1030", (50, 30), 0),
        ("G20 G91|G0 X1|G1 Y-2 F100", (25.4, 50.8), 0),
        ("G0 X0 Y0|G2 I40 F3000|G0 Z5", (80, 80), 0),
        ("G0 X0 Y0|G1 X380 F9000", (380, 0), 90),
    ],
)
def test_a_job_runs_where_it_is_put(area, tmp_path, text, size_mm, turn_deg):
    (job := tmp_path / "job.nc").write_text(text.replace("|", "\n"))
    shape = footprint(area.plane, job, area.step_m)
    assert 1000 * np.ptp(shape.points, axis=0) == approx(size_mm, abs=0.1)
    place = place_job(area, job, shape)
    job.write_text("\n".join([*place.setup, job.read_text()]))
    assert place.turn_deg == turn_deg and check_job(area.plane.robot, job).bad_line is None


def test_a_job_that_cannot_be_placed_says_why(area, tmp_path):
    def placed(text):
        (job := tmp_path / "job.nc").write_text(text.replace("|", "\n"))
        return place_job(area, job, footprint(area.plane, job, area.step_m))

    scale = placed("G0 X0 Y0|G1 X1000 F9000").scale
    assert 0.45 < scale < 0.5 and not isinstance(placed(f"G0 X0 Y0|G1 X{1000 * scale} F9000"), NoPlace)
    assert placed("G0 X0 Y0|G1 Z900 F600").bad_line.number == 2
    for text, cause in ("G55 G0 X0", "own work frame"), ("M17", "nothing to place"), ("G0 X1,5", "decimal comma"):
        with pytest.raises(ElastiqError, match=cause):
            placed(text)


def test_the_command_counts_obstacles_and_the_pens_lift(tmp_path):
    wall = '[obstacles.wall]\nshape = "box"\ncentre_mm = [0, 95, 0]\nsize_mm = [400, 50, 400]\n'
    robot = gantry_with(tmp_path, LIFT + wall)
    done = elastiq("reach", robot, "--height", 90)
    width, depth = map(int, re.search(r"Largest sheet: (\d+) by (\d+) mm", done.stdout).groups())
    assert width == 200 and 150 <= depth < 170 and "#" in done.stdout
    done = elastiq("reach", robot, "--height", 96)
    assert done.returncode == 1 and "Nothing is in reach" in done.stderr
    assert "no slope" in elastiq("reach", robot, "--slope", 10).stderr


def test_a_picture_is_drawn(area, tmp_path):
    pytest.importorskip("matplotlib")
    from elastiq.view.plots_reach import reach_figure

    (axes,) = reach_figure(area, sheet := largest_sheet(area), None).axes
    assert axes.lines[1].get_xydata() == approx(1000 * np.array(sheet.outline))
