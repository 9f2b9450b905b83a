import signal

import numpy as np
import pytest

from elastiq.calibrate.closing import working_pose
from elastiq.calibrate.survey import spread_poses
from elastiq.calibrate.tip_model import TipModel
from elastiq.robot.load import load_robot
from tests.calibrate.arms import copy_preset
from tests.calibrate.terminal import Terminal, chip_in, pulsing


@pytest.mark.parametrize("name", ["arm6", "braccio", "eezybotarm", "mearm", "leg", "spotmicro"])
def test_the_poses_are_legal_and_an_arm_stays_above_its_table(name):
    robot = load_robot(name)
    limb, poses = robot.limbs[0], spread_poses(TipModel(robot, robot.limbs[0]), 40)
    assert len(poses) == 40 and not any(map(robot.broken_limit, poses))
    ways = np.linspace(poses, [working_pose(robot)] * 40, 30)[..., limb.columns]
    assert name in ("leg", "spotmicro") or limb.chain.forward(ways)[..., 2, 3].min() > 0.01


def test_measuring_resumes_and_spares_other_files(tmp_path):
    path, chip = copy_preset("mearm", tmp_path), chip_in(tmp_path)
    arguments = "calibrate", path, "--simulate", "--measure"
    with Terminal(tmp_path, *arguments, "points.csv") as terminal:
        terminal.say("", to="powers every servo")
        assert "three numbers" in terminal.say("1 2", to="Point 1 of 20")
        terminal.say("1500, 0, 0")
        terminal.say("n", to="mm off")
        terminal.say(terminal.prompt.split("near ")[1].split(".")[0], to="Point 1 of 20")
        second = terminal.prompt
        terminal.signal(signal.SIGINT)
        assert not pulsing(chip)
    with Terminal(tmp_path, *arguments, "points.csv") as terminal:
        terminal.say("", to="powers every servo")
        assert terminal.prompt == second
    before = path.read_text()
    with Terminal(tmp_path, *arguments, path) as terminal:
        assert "Choose another name" in terminal.transcript and path.read_text() == before
