import itertools
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from elastiq.demo.drawing import fit_drawing
from elastiq.demo.judge import judge
from elastiq.demo.picture import plot
from elastiq.errors import InputError
from elastiq.motion.moves import JointMove
from elastiq.robot.load import load_robot
from elastiq.robot.presets import preset_paths
from tests.service.rig import Rig, write_desk


def drawn(robot):
    drawing = fit_drawing(robot)
    rig = Rig(robot).enabled(JointMove(dict(enumerate(drawing.start))))
    rig.run(*drawing.moves())
    return drawing, rig.pulses_us


@pytest.mark.parametrize("name", preset_paths())
def test_every_preset_draws_within_its_pwm_steps(name):
    robot = load_robot(name)
    verdict = judge(robot, *drawn(robot))
    assert verdict.passed and np.ptp(verdict.pen_m, axis=0).min() > 5 * verdict.allowed_m


def methods_and_presets():
    """Each method with one preset, or in `make demos` with every one."""
    ways = [("method", "elastic"), ("method", "polynomial")]
    ways += [("relaxation", name) for name in ("gradient", "force", "correction", "piecewise")]
    pair = itertools.product if os.environ.get("ELASTIQ_ALL_DEMOS") else zip
    return [(*way, name) for way, name in pair(ways, preset_paths())]


@pytest.mark.parametrize(("key", "value", "name"), methods_and_presets())
def test_presets_draw_with_every_method(name, key, value, tmp_path):
    (path := tmp_path / "robot.toml").write_text(
        re.sub(r"(?m)^tip = ", f'{key} = "{value}"\ntip = ', preset_paths()[name].read_text())
    )
    robot = load_robot(path)
    assert {getattr(limb.solver(), key) for limb in robot.limbs} == {value}
    verdict = judge(robot, *drawn(robot))
    assert verdict.passed and np.ptp(verdict.pen_m, axis=0).min() > 5 * verdict.allowed_m


def test_a_polynomial_takes_no_relaxation(tmp_path):
    with pytest.raises(InputError, match=r"limbs\.arm\.relaxation.*no sweeps"):
        load_robot(write_desk(tmp_path, limb='method = "polynomial"\nrelaxation = "force"'))
    limb = load_robot(write_desk(tmp_path, limb='relaxation = "force"')).limbs[0]
    assert limb.solver(method="polynomial").relaxation == "equilibrium"


@pytest.mark.parametrize("name", ["desk", "spotmicro"])
def test_the_judge_fails_a_tip_that_strays_or_stops_short(name, tmp_path):
    robot = load_robot(write_desk(tmp_path) if name == "desk" else name)
    drawing, pulses_us = drawn(robot)
    assert judge(robot, drawing, pulses_us).passed
    assert not judge(robot, drawing, pulses_us[: len(pulses_us) // 2]).passed
    pulses_us[100:, 1] += 25
    assert not judge(robot, drawing, pulses_us).passed


def test_the_picture_has_right_to_the_right_and_up_at_the_top():
    assert plot(np.array([[0.0, 0.0], [1.0, 1.0]]), lines=2) == "⠀⠀⠀⠈\n⡀⠀⠀⠀"


def test_the_command_runs_the_whole_service():
    result = subprocess.run([sys.executable, "-m", "elastiq", "demo"], capture_output=True, text=True, timeout=900)
    assert result.returncode == 0 and "Passed." in result.stdout, result.stderr
