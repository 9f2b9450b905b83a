import csv
import io

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from elastiq import Chain, PolynomialModel
from elastiq.cli import answers
from elastiq.robot.load import load_robot
from tests.command import in_process
from tests.ik.robots import are_answers, random_joints, tip_poses
from tests.support import sized

LEG = load_robot("leg").limbs[0].chain
SLIDER = """<robot name="r"><link name="a"/><link name="b"/><link name="c"/><link name="tip"/>
<joint name="=turn" type="continuous"><parent link="a"/><child link="b"/><axis xyz="0 0 1"/></joint>
<joint name="out" type="prismatic"><parent link="b"/><child link="c"/><limit lower="0" upper="0.2"/></joint>
<joint name="end" type="fixed"><parent link="c"/><child link="tip"/><origin xyz="0.1 0 0"/></joint></robot>"""


@pytest.fixture
def elastiq(monkeypatch, tmp_path):
    """Runs the command line in a scratch folder. Gives whether it succeeded, its output, and its complaints."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slider.urdf").write_text(SLIDER)

    def run(line):
        done = in_process(*line.split())
        return not done.returncode, done.stdout, done.stderr

    return run


def test_one_target_with_negative_numbers_in_mm_and_degrees(elastiq):
    for target in "-150 -1.5e2 0", "-150,-150,0":
        ok, out, _ = elastiq(f"solve slider.urdf {target} --start -90,0")
        assert ok
        (_, turn, degrees), (_, slide, millimetres) = map(str.split, out.splitlines())
        assert (float(turn), float(slide)) == pytest.approx((-135, 112.132), abs=0.02)
        assert (degrees, millimetres) == ("deg", "mm")


@pytest.mark.parametrize("columns", ["roll,pitch,yaw", "A,B,C", "qx,qy,qz,qw"])
def test_a_file_of_poses(elastiq, tmp_path, columns):
    targets = tip_poses(LEG, random_joints(LEG, 30))
    turns = Rotation.from_matrix(targets[:, :3, :3])
    rows = np.hstack([targets[:, :3, 3], turns.as_quat() if "q" in columns else turns.as_euler("xyz", degrees=True)])
    np.savetxt(tmp_path / "in.csv", rows, delimiter=",", header=f"x (m),y (m),z (m),{columns}")
    assert elastiq("solve leg in.csv --goal pose -o out.csv")[0]
    q = np.radians(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1, usecols=range(3, 8)))
    assert are_answers(LEG, q, targets, tolerance=2e-5).all()


def test_unsolved_rows_have_reasons_and_fail_the_command(elastiq, tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "MOST_REASONS", 1)
    monkeypatch.setattr(answers, "_ROWS_AT_ONCE", 2)
    (tmp_path / "in.csv").write_text("x,y,z\n\n0,200,0\n400,0,0\n500,0,0\n")
    ok, out, err = elastiq("solve slider.urdf in.csv")
    good, far, farther = csv.DictReader(io.StringIO(out))
    assert not ok
    assert "2 of 3" in err
    assert "line 4" in err
    assert (good["solved"], float(good["'=turn_deg"])) == ("1", pytest.approx(90, abs=0.01))
    assert (far["solved"], far["out_mm"]) == ("0", "")
    assert "100.0 mm" in far["reason"]
    assert "--explain-all" in farther["reason"]
    assert "200.0 mm" in elastiq("solve slider.urdf in.csv --explain-all")[1]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("solve slider.urdf 900 0 0", "600.0 mm"),
        ("solve leg 1 2", "got 2 numbers"),
        ("solve leg 1 2 nan", "'nan'"),
        ("solve leg 1,5 2 3", "'1,5'"),
        ("solve leg 1 2 3 --tpi toe", "no option --tpi"),
        ("solve leg 1 2 3 --goal pose", "needs an orientation"),
        ("solve leg 1 2 3 --start 0,0", "one for each of: hip_pitch"),
        ("solve leg 1 2 3 --tolerance-mm 0", "--tolerance-mm"),
        ("solve leg absent.csv", "cannot read"),
        ("solve spotmicro 1 2 3", "--limb: front_left"),
        ("solve slider.urdf 200 0 0 -o slider.urdf", "one of the inputs"),
        ("solve leg 1 2 3 --model slider.urdf", "not an Elastiq model"),
        ("fit leg -o slider.urdf", "not a model file"),
        ("fit leg --recipe best --degree 3", "--recipe single"),
        ("fit leg --recipe published --degree 9", "lower degree"),
        ("fit leg --goal far", "no goal 'far'"),
    ],
)
def test_mistakes_are_named_and_nothing_is_lost(elastiq, tmp_path, line, complaint):
    ok, _, err = elastiq(line)
    assert not ok
    assert complaint in err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("slider.urdf", SLIDER)]


def test_a_sweep_reports_the_tip_beside_r2_and_keeps_the_best_degree(elastiq):
    ok, out, _ = elastiq("fit leg --recipe published --sweep --degree 3 --samples 2000")
    assert ok
    assert all("tip mean mm" in line for line in out.splitlines() if "MAE" in line)
    r2 = [float(line.split()[4]) for line in out.splitlines() if line.startswith("degree")]
    assert r2 == pytest.approx([0.75, 0.96, 0.99], abs=0.02)
    assert "leg.model: 1 piece of degree 3" in out


def test_fit_reports_the_accuracy_that_the_saved_model_has(elastiq):
    ok, out, _ = elastiq("fit leg --goal pose")
    _, worst_m, worst_rad = PolynomialModel.load("leg.model", LEG).accuracy
    assert ok and f"are {1000.0 * worst_m:.3g} mm and {np.degrees(worst_rad):.3g} deg" in out


def test_a_fitted_model_solves_alone(elastiq):
    assert elastiq("fit slider.urdf")[0]
    ok, out, _ = elastiq("solve slider.urdf 0 -250 0 --model slider.model")
    assert ok
    q = np.array([float(line.split()[1]) for line in out.splitlines()]) * [np.pi / 180, 1e-3]
    np.testing.assert_allclose(Chain.from_urdf("slider.urdf").forward(q)[:3, 3], [0, -0.25, 0], atol=1e-5)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("solve slider.urdf 200 0 0 -o", "notes.csv"),
        ("solve slider.urdf 200 0 0 --plot", "notes.png"),
        ("fit slider.urdf -o", "notes.model"),
        ("fit slider.urdf --plot", "notes.svg"),
        ("bench leg --simulate --json", "notes.json"),
        ("bench leg --simulate --plot", "notes.pdf"),
        ("init --preset leg", "notes.toml"),
    ],
)
def test_no_output_destroys_a_file_of_another_kind(elastiq, tmp_path, line, name, linked):
    precious = tmp_path / ("precious" if linked else name)
    precious.write_text("x_mm,y_mm,z_mm\n200,0,0\n")
    if linked:
        (tmp_path / name).symlink_to(precious)
    ok, _, err = elastiq(f"{line} {name}")
    assert not ok and "exists" in err and "another name" in err
    assert precious.read_text() == "x_mm,y_mm,z_mm\n200,0,0\n"


@pytest.mark.parametrize("option", ["-o a.csv", "--plot a.svg", *sized(["--plot a.png", "--plot a.pdf"], [])])
def test_an_output_replaces_the_one_before(elastiq, tmp_path, option):
    assert elastiq(f"solve slider.urdf 200 0 0 {option}")[0]
    before = (tmp_path / option.split()[1]).read_bytes()
    assert elastiq(f"solve slider.urdf 0 250 0 {option}")[0]
    assert (tmp_path / option.split()[1]).read_bytes() != before
