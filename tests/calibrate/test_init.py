import numpy as np
import pytest

from elastiq.cli.init import command as init
from elastiq.demo.drawing import fit_drawing
from elastiq.errors import ElastiqError, InputError
from elastiq.robot.load import load_robot
from elastiq.robot.presets import preset_paths
from tests.calibrate.arms import braccio_tip_mm
from tests.robot.test_load import URDF
from tests.support import SHARED


def sin(degrees):
    return np.sin(np.radians(degrees))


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
@pytest.mark.slow
def test_from_published_urdfs(tmp_path):
    for row in (SHARED / "urdf" / "index.tsv").read_text().splitlines()[1:]:
        name, tips = row.split("\t")[0], row.split("\t")[5].split(",")
        tips = tips[:1] if name in ("ur5.urdf", "tutorial_flexible.urdf") else tips  # their tips share joints
        init(path := tmp_path / f"{name}.toml", urdf=SHARED / "urdf" / name, tip=tips)
        assert [limb.chain.tip for limb in load_robot(path).limbs] == tips
    for name, tip in ("so101", "gripper_frame_link"), ("panda", "panda_hand"), ("px100", "/ee_gripper_link"):
        init(path := tmp_path / f"{name}_untold.toml", urdf=SHARED / "urdf" / f"{name}.urdf")
        assert [limb.chain.tip for limb in load_robot(path).limbs] == [tip]
    with pytest.raises(InputError, match=r"--tip LINK.*tool0"):
        init(tmp_path / "unclear.toml", urdf=SHARED / "urdf" / "ur5.urdf")


ARM = [("pan", "base", "turret", "0 0 1"), ("lift", "turret", "upper", "0 1 0"), ("bend", "upper", "fore", "0 1 0")]


def write_urdf(folder, joints):
    text = '<robot name="r"><link name="base"/>'
    for name, parent, child, axis, *more in joints:
        text += f'<link name="{child}"/><joint name="{name}" type="revolute"><parent link="{parent}"/>'
        text += f'<child link="{child}"/><origin xyz="0 0 0.1"/><axis xyz="{axis}"/>{"".join(more)}'
        text += '<limit lower="-1" upper="1" effort="1" velocity="1"/></joint>'
    (urdf := folder / "r.urdf").write_text(text + "</robot>")
    return urdf


@pytest.mark.parametrize(
    ("wrist", "hand", "gripper"),
    [
        ("Wrist_Roll", "Fixed_Jaw", [("Jaw", "Fixed_Jaw", "Moving Jaw", "1 0 0")]),
        ("wrist_roll", "gripper", [("gripper", "gripper", "jaw", "1 0 0")]),
        ("5", "gripper", [("6", "gripper", "jaw", "1 0 0")]),
        ("gripper_rotate", "hand", [("claw", "hand", "end", "1 0 0")]),
        ("j4", "l4", [("j5", "l4", "l5", "1 0 0"), ("j6", "l4", "l6", "-1 0 0", '<mimic joint="j5"/>')]),
    ],
)
def test_a_gripper_is_no_joint_of_the_arm(tmp_path, capsys, wrist, hand, gripper):
    urdf = write_urdf(tmp_path, [*ARM, (wrist, "fore", hand, "0 0 1"), *gripper])
    init(path := tmp_path / "mine.toml", urdf=urdf)
    robot = load_robot(path)
    assert [limb.chain.joint_names for limb in robot.limbs] == [["pan", "lift", "bend", wrist]]
    assert [servo.name for servo in robot.servos if servo.plain] == [gripper[0][0]]
    assert f"{gripper[0][0]} is taken for a gripper" in capsys.readouterr().out
    init(tmp_path / "told.toml", urdf=urdf, tip=[gripper[0][2]])
    assert "will open as arm moves" in capsys.readouterr().out


def test_the_fingers_of_a_hand_on_its_own_are_limbs(tmp_path):
    joints = [(f"finger_{n}", "base", f"near_{n}", "0 1 0") for n in "ab"]
    joints += [(f"finger_{n}_end", f"near_{n}", f"far_{n}", "0 1 0") for n in "ab"]
    init(path := tmp_path / "mine.toml", urdf=write_urdf(tmp_path, joints))
    assert [limb.chain.tip for limb in load_robot(path).limbs] == ["far_a", "far_b"]


def test_a_last_joint_that_does_not_move_the_tip_is_named_with_a_mend_that_works(tmp_path, capsys):
    init(path := tmp_path / "mine.toml", urdf=write_urdf(tmp_path, ARM))
    assert "bend, does not move the tip" in capsys.readouterr().out
    with pytest.raises(ElastiqError, match=r"bend, does not move the tip.*tool_xyz_mm"):
        fit_drawing(load_robot(path))
    path.write_text(path.read_text().replace("[limbs.arm]\n", "[limbs.arm]\ntool_xyz_mm = [80, 0, 0]\n"))
    assert fit_drawing(load_robot(path)).duration_s > 1


@pytest.mark.parametrize(
    ("preset", "lowest_mm"),
    [
        ("mearm", 55 + 80 * sin(45) + 80 * sin(-45)),
        ("eezybotarm", 92 + 135 * sin(39) + 147 * sin(-58)),
        ("braccio", 72 + 125 * sin(15) - 125 * sin(75) - 192),
        ("arm6", 95 + 105 * sin(5) - 98 - 155),
    ],
)
def test_init_and_the_file_say_how_low_the_tip_reaches(tmp_path, capsys, preset, lowest_mm):
    init(path := tmp_path / "mine.toml", preset=preset)
    said, figure = capsys.readouterr().out, f"down to Z {lowest_mm:.0f} mm"
    assert figure in said and figure in path.read_text() and ("cannot touch" in said) == (lowest_mm > 0)
