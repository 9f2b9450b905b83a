import numpy as np
import pytest

from elastiq.cli.init import command as init
from elastiq.errors import InputError
from elastiq.robot.load import load_robot
from elastiq.robot.presets import preset_paths
from tests.calibrate.arms import braccio_tip_mm
from tests.robot.test_load import URDF
from tests.support import SHARED


def test_from_a_preset_and_never_over_a_file(tmp_path):
    init(path := tmp_path / "mine.toml", preset="MeArm")
    with pytest.raises(InputError, match="exists"):
        init(path, preset="leg")
    assert path.read_text() == preset_paths()["mearm"].read_text()


def test_from_lengths(tmp_path):
    init(path := tmp_path / "mine.toml", lengths="70, 110.5,120 90")
    robot, angles_deg = load_robot(path), [20, 10, 50, 70]
    tip_mm = 1000 * robot.limbs[0].chain.forward(np.radians(angles_deg))[:3, 3]
    assert tip_mm == pytest.approx(braccio_tip_mm(angles_deg, np.array([70, 110.5, 120, 90])))
    assert all(servo.nominal for servo in robot.servos) and "ready" in robot.poses


def test_from_a_urdf_in_another_folder(tmp_path):
    (tmp_path / "robots").mkdir()
    (urdf := tmp_path / 'my "desk".urdf').write_text(URDF.replace('"j2"', '"/upper arm"'))
    init(path := tmp_path / "robots" / "mine.toml", urdf=urdf)
    robot = load_robot(path)
    assert robot.joint_names == ("j1", "/upper arm") and [servo.name for servo in robot.servos] == ["j1", "upper_arm"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say where to start"),
        ({"preset": "mearm", "lengths": "1,2,3"}, "Say where to start"),
        ({"preset": "mearn"}, 'Did you mean "mearm"'),
        ({"lengths": "70,120"}, "3 to 7 numbers"),
        ({"lengths": "0.07,0.12,0.12"}, "millimetres"),
        ({"lengths": "70,nan,100"}, "millimetres"),
        ({"lengths": "70,long,100"}, "not a list of numbers"),
        ({"lengths": "70,100,100", "goal": "xyz"}, '"position", "pitch"'),
    ],
)
def test_bad_options_write_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        init(tmp_path / "mine.toml", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not SHARED.exists(), reason="needs third-party robot models")
def test_from_published_urdfs(tmp_path):
    for row in (SHARED / "urdf" / "index.tsv").read_text().splitlines()[1:]:
        name, tips = row.split("\t")[0], row.split("\t")[5].split(",")
        tips = tips[:1] if name in ("ur5.urdf", "tutorial_flexible.urdf") else tips  # their tips share joints
        init(path := tmp_path / f"{name}.toml", urdf=SHARED / "urdf" / name, tip=tips)
        assert [limb.chain.tip for limb in load_robot(path).limbs] == tips
    with pytest.raises(InputError, match=r"--tip LINK.*gripper_frame_link"):
        init(tmp_path / "unclear.toml", urdf=SHARED / "urdf" / "so101.urdf")
