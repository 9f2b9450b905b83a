import numpy as np
import pytest

from elastiq.robot.load import load_robot
from elastiq.view.rehearsal import rehearse
from tests.command import in_process

OBSTACLES = """
[obstacles.ball]
shape = "sphere"
centre_mm = [0, 250, 100]
radius_mm = 30
"""


@pytest.fixture
def elastiq(monkeypatch, tmp_path):
    """Runs a command in a scratch folder, and gives its complaint if it fails."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arm.toml").write_text(load_robot("braccio").path.read_text() + OBSTACLES)
    (tmp_path / "good.gcode").write_text("M17\n$POSE=ready\n")
    (tmp_path / "$bad$^.gcode").write_text("M17\n$MOVE=base:$x^$\n")  # not to be typeset as mathematics
    (tmp_path / "many.csv").write_text("x,y,z\n200,0,100\n210,0,100\n")

    def run(line):
        done = in_process(*line.split())
        return done.stderr if done.returncode else ""

    return run


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("check arm.toml good.gcode", ""),
        ("check braccio $bad$^.gcode", "line 2"),
        ("solve arm.toml 200 80 100 --relaxation force --method elastic", ""),
        ("solve braccio 900 0 100", "out of reach"),
        ("fit mearm --degree 2 --samples 500", ""),
    ],
)
def test_a_command_draws_its_result_even_when_that_is_a_failure(elastiq, line, complaint):
    from matplotlib.image import imread

    said = elastiq(f"{line} --plot out.png")
    assert complaint in said if complaint else not said
    picture = imread("out.png")[..., :3]
    assert (np.ptp(picture, axis=2) > 0.3).sum() > 300  # pixels of some colour


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("check braccio good.gcode --plot good.gcode", "must end in .png"),
        ("solve braccio many.csv --plot out.png", "one target"),
        ("check braccio good.gcode --plot missing/out.png", "cannot write"),
    ],
)
def test_refuses_what_it_cannot_draw(elastiq, line, complaint):
    assert complaint in elastiq(line)


@pytest.mark.parametrize(
    "line", ["check braccio good.gcode --plot a.png", "fit leg --plot a.png", "view leg --simulate"]
)
def test_without_the_extra_it_gives_the_command_that_installs_it(elastiq, monkeypatch, line):
    monkeypatch.setattr("elastiq.pictures.find_spec", lambda _: None)
    assert "pip install '.[view]'" in elastiq(line)


def test_the_job_plot_shows_servo_degrees_against_their_limits_and_marks_the_failure(tmp_path):
    from elastiq.view.plots_check import job_figure

    (job := tmp_path / "job.gcode").write_text("M17\n$MOVE=base:80\nG1 X0 Y700 F900\n")
    space, angle, speed, *_ = job_figure("job", rehearse(load_robot("braccio"), job)).get_axes()
    curve, lower, upper, last_good = angle.lines
    assert [curve.get_ydata()[0], last_good.get_ydata()[0]] == pytest.approx([90, 170])
    assert [lower.get_ydata()[0], upper.get_ydata()[0]] == pytest.approx([0, 180])
    assert speed.lines[0].get_ydata().max() == pytest.approx(speed.lines[1].get_ydata()[0], rel=0.02)
    refused = next(line for line in space.lines if line.get_label() == "target of line 3")
    assert np.array(refused.get_data_3d())[:2, 1] == pytest.approx([0, 700])
