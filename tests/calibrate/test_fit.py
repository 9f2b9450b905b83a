import numpy as np
import pytest

from elastiq.calibrate.editor import RobotEditor
from elastiq.calibrate.fit import fit_limb
from elastiq.calibrate.refit import refit
from elastiq.calibrate.tip_model import TipModel
from elastiq.cli.calibrate import command as calibrate
from elastiq.errors import InputError
from elastiq.robot.load import load_robot, parse_robot
from tests.calibrate.arms import braccio_tip_mm, copy_preset, mearm_tip_mm
from tests.robot.test_load import TWO_SIDES

HEADER = "x,y,z,measured_x,measured_y,measured_z"


def true_mearm_mm(servo_deg):
    base, shoulder, forearm = servo_deg
    return mearm_tip_mm(1.06 * base + 3, shoulder - 4, 0.95 * forearm + 2, upper_mm=83, forearm_mm=78)


def mearm_rows(count=20, noise_mm=0.3, truth=true_mearm_mm):
    rng = np.random.default_rng(0)
    servo_deg = rng.uniform([-40, 55, -40], [40, 110, 20], (count, 3))
    return np.array([[*mearm_tip_mm(*row), *(truth(row) + rng.normal(0, noise_mm, 3))] for row in servo_deg])


def run_fit(path, rows, header=HEADER, separator=","):
    table = path.with_name("points.csv")
    np.savetxt(table, rows, "%.2f", separator, header=header, comments="")
    editor = RobotEditor(path)
    refit(editor, editor.robot.limbs[0], table, save=True)
    return load_robot(path)


def mearm_error_mm(robot, nominal):
    """The mean gap between where the file says that pulses put the tip and where they really do."""
    gaps_mm = []
    for servo_deg in np.random.default_rng(1).uniform([-40, 55, -40], [40, 110, 20], (50, 3)):
        pulses_us = np.array([servo.pulse_at(deg) for servo, deg in zip(nominal.servos, [*servo_deg, 90], strict=True)])
        said_mm = 1000 * robot.limbs[0].chain.forward(robot.joints_at(pulses_us)[:3])[:3, 3]
        gaps_mm.append(np.linalg.norm(said_mm - true_mearm_mm(servo_deg)))
    return np.mean(gaps_mm)


@pytest.mark.parametrize("name", ["braccio", "mearm", "eezybotarm", "hexapod", None])
def test_the_model_agrees_with_the_chain_and_its_slopes_with_differences(name, tmp_path):
    robot = load_robot(name) if name else parse_robot(TWO_SIDES, tmp_path)
    model, rng = TipModel(robot, robot.limbs[-1]), np.random.default_rng(0)
    q = robot.park[model.limb.columns] + rng.normal(0, 0.02, (4, len(model.servos)))
    servo_deg, errors = q @ model.coupling.T, rng.normal(0, 1, len(model.unknowns))
    assert model.tips(0 * errors, servo_deg)[0] == pytest.approx(1000 * model.limb.chain.forward(q)[:, :3, 3])
    tips_mm, slopes = model.tips(errors, servo_deg)
    for index, step in enumerate(1e-6 * np.eye(len(errors))):
        assert (model.tips(errors + step, servo_deg)[0] - tips_mm) / 1e-6 == pytest.approx(slopes[..., index], abs=1e-4)


def test_a_fit_from_commanded_positions_mends_a_linkage_arm_once(tmp_path, capsys):
    path, nominal = copy_preset("mearm", tmp_path), load_robot("mearm")
    fitted = run_fit(path, mearm_rows())
    assert mearm_error_mm(fitted, nominal) < 0.5 and mearm_error_mm(nominal, nominal) > 5
    assert [servo.pulses_us for servo in fitted.servos] == [servo.pulses_us for servo in nominal.servos]
    assert "before" in capsys.readouterr().out
    with pytest.raises(InputError, match="already been fitted"):
        run_fit(path, mearm_rows()[::-1])


def test_a_rehearsal_clears_no_servo_for_real_hardware(tmp_path):
    path, table = copy_preset("mearm", tmp_path), tmp_path / "points.csv"
    with pytest.raises(InputError, match="rehearsal"):
        calibrate(str(path), confirm=True, simulate=True)
    assert all(servo.nominal for servo in load_robot(path).servos)
    calibrate(str(path), confirm=True)
    np.savetxt(table, mearm_rows(), "%.2f", ",", header=HEADER, comments="")
    calibrate(str(path), fit=table, simulate=True)
    assert [servo.nominal for servo in load_robot(path).servos] == [True, True, True, False]


def test_a_spreadsheet_s_file_with_a_slip_in_it(tmp_path, capsys):
    rows = mearm_rows() / [1, 1, 1, 1, 1, 10]
    rows[4, 3] += 30
    header = "My arm\nTarget X;Target Y;Target Z;X actual (mm);Y actual (mm);Z actual (cm)"
    assert mearm_error_mm(run_fit(copy_preset("mearm", tmp_path), rows, header, ";"), load_robot("mearm")) < 0.5
    assert "line 7." in capsys.readouterr().out


def test_what_the_points_cannot_determine_stays_as_it_is():
    robot, rng = load_robot("braccio"), np.random.default_rng(0)
    model = TipModel(robot, robot.limbs[0])
    servo_deg = rng.uniform([20, -20, 20, 20, 0], [20, 50, 80, 80, 0], (20, 5))  # neither the base nor the roll turns
    measured_mm = np.array([braccio_tip_mm(row * [1.1, 1, 1, 1, 1] + [0, 3, 0, 0, 9]) for row in servo_deg])
    fit = fit_limb(model, servo_deg, measured_mm + rng.normal(0, 0.5, (20, 3)))
    errors = {unknown.label: error for unknown, error in zip(model.unknowns, fit.errors, strict=True)}
    assert fit.after_mm.mean() < 1.2 and fit.before_mm.mean() > 10
    assert errors["servo roll offset"] == errors["servo roll gain"] == errors["servo base gain"] == 0
    assert errors["joint roll z"] == 0, "it lies in line with the tool, which takes the whole correction"


def test_noise_alone_changes_nothing(tmp_path):
    path = copy_preset("mearm", tmp_path)
    before = path.read_text()
    run_fit(path, mearm_rows(noise_mm=1, truth=lambda row: mearm_tip_mm(*row)))
    assert path.read_text() == before


def test_two_servos_on_one_joint_are_corrected_alike(tmp_path):
    path = copy_preset("mearm", tmp_path)
    helper = "[servos.helper]\nchannel = 9\njoints = { shoulder = -1 }\npoints = [[-135, 771], [-45, 1761]]\n"
    path.write_text(path.read_text() + helper)
    servos = run_fit(path, mearm_rows()).servos
    assert np.mean(servos[1].degrees) == pytest.approx(86, abs=1)
    assert servos[4].degrees[::-1] == pytest.approx(-np.array(servos[1].degrees))


@pytest.mark.parametrize(
    ("change", "header", "message"),
    [
        (lambda rows: rows[:7], HEADER, "too few"),
        (lambda rows: rows / [1, 1, 1, 10, 10, 10], HEADER, "do not look like this robot"),
        (lambda rows: rows * [1, 1, 1, 1, -1, 1], HEADER, "do not look like this robot"),
        (lambda rows: rows * [3, 1, 1, 1, 1, 1], HEADER, "line 2 cannot have been commanded"),
        (lambda rows: rows[:, 3:], HEADER[6:], "does not say what was commanded"),
        (lambda rows: rows[:, 1:], HEADER[2:], "Add commanded_x"),
    ],
)
def test_unusable_measurements_change_nothing(tmp_path, change, header, message):
    path = copy_preset("mearm", tmp_path)
    before = path.read_text()
    with pytest.raises(InputError, match=message):
        run_fit(path, change(mearm_rows()), header)
    assert path.read_text() == before


def test_targets_alone_do_not_place_a_redundant_limb(tmp_path):
    rows = [[200 + step, -60, -780, 201 + step, -60, -780] for step in range(10)]
    with pytest.raises(InputError, match="in many ways"):
        run_fit(copy_preset("leg", tmp_path), rows)
