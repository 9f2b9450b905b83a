"""Robot files that version 0.1.0 saved mean what they meant to it, and their robots still move."""

import json

import pytest

from elastiq.calibrate.editor import RobotEditor, new_points
from elastiq.motion.moves import PoseMove
from elastiq.robot.load import load_robot
from tests.robot.released.reading import FOLDER, reading
from tests.service.rig import Rig

READINGS = json.loads((FOLDER / "readings.json").read_text())


def differences(now, then):
    return {key: (now.get(key), value) for key, value in then.items() if now.get(key) != pytest.approx(value, abs=1e-9)}


@pytest.mark.parametrize("name", READINGS)
def test_it_opens_whole(name):
    now = reading(FOLDER / name)
    assert not differences(now, READINGS[name]) and now.keys() == READINGS[name].keys()


@pytest.mark.parametrize("name", READINGS)
def test_its_robot_is_enabled_and_takes_each_pose(name):
    robot = load_robot(FOLDER / name)
    rig = Rig(robot).enabled()
    for pose in [*robot.poses, "park"]:
        rig.run(PoseMove(pose))
        joints = list(robot.poses[pose])
        assert rig.joints[-1][joints] == pytest.approx(robot.pose(pose)[joints], abs=1e-6)


@pytest.mark.parametrize("name", ["calibrated_mearm.toml", "calibrated_hexapod.toml"])
def test_calibrating_one_servo_again_changes_nothing_else(name, tmp_path):
    (path := tmp_path / name).write_bytes((FOLDER / name).read_bytes())
    editor = RobotEditor(path)
    servo = editor.robot.servos[0]
    editor.save(editor.draft(new_points(servo, servo.degrees, [width + 7 for width in servo.pulses_us])))
    assert list(differences(reading(path), READINGS[name])) == [f"servo.{servo.name}.pulses_us"]
