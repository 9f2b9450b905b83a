"""Masses and stall torques in the robot file, and the centre of mass."""

from pathlib import Path

import numpy as np
import pytest

from elastiq.errors import InputError
from elastiq.kinematics.frames import link_poses
from elastiq.robot.load import load_robot, parse_robot
from elastiq.robot.masses import Masses
from elastiq.robot.presets import find_robot_file
from tests.service.rig import DESK_URDF, write_desk

WEIGHED = """
[links.base_link]
mass_g = 900
centre_mm = [12, -3, 20]

[links."*_hip"]
mass_g = 70
centre_mm = [0, 40, 0]

[links."*_thigh"]
mass_g = 90
centre_mm = [5, 2, -80]

[links."*_foot"]
mass_g = 30
centre_mm = [0, 0, 50]
"""


def spotmicro(extra):
    return parse_robot(find_robot_file("spotmicro").read_text() + extra, Path("dog.toml"))


def test_the_centre_of_mass_is_the_weighted_mean_of_the_links():
    robot = spotmicro(WEIGHED)
    masses, rows = Masses(robot), np.random.default_rng(0).uniform(*robot.joint_bounds, (20, 12))
    assert masses.kilograms == pytest.approx(0.9 + 4 * 0.19) and not masses.estimated
    assert robot.tree.masses["front_right_hip"].centre == (0, -0.04, 0)
    for q, centre in zip(rows, masses.centre(rows), strict=True):
        poses = link_poses(robot.tree, dict(zip(robot.joint_names, q, strict=True)))
        moment = sum(mass.kilograms * poses[link] @ [*mass.centre, 1] for link, mass in robot.tree.masses.items())
        assert centre == pytest.approx(moment[:3] / moment[3], abs=1e-9)


def test_a_mass_alone_leaves_a_links_rod_in_the_scene():
    assert spotmicro(WEIGHED).shapes == {}


@pytest.mark.parametrize(("preset", "least_kg", "most_kg"), [("spotmicro", 1.7, 2.3), ("hexapod", 2.3, 3.0)])
def test_a_file_with_no_masses_gets_likely_ones(preset, least_kg, most_kg):
    robot = load_robot(preset)
    masses = Masses(robot)
    x, y, z = masses.centre(robot.pose("stand"))
    assert least_kg < masses.kilograms < most_kg
    assert abs(x) < 0.02 and abs(y) < 1e-9 and -0.04 < z < 0.01


def test_the_file_overrides_a_urdfs_mass_and_keeps_its_centre(tmp_path):
    path = write_desk(tmp_path, extra="[links.fore]\nmass_g = 250", servo="stall_torque_nm = 1.1")
    inertial = '<inertial><origin xyz="0 0 0.05"/><mass value="0.1"/></inertial>'
    (tmp_path / "desk.urdf").write_text(DESK_URDF.replace('name="fore"/>', f'name="fore">{inertial}</link>'))
    robot = load_robot(path)
    assert (robot.tree.masses["fore"].kilograms, robot.tree.masses["fore"].centre) == (0.25, (0, 0, 0.05))
    assert Masses(robot).estimated == {0, 1, 2}
    assert [servo.stall_torque_nm for servo in robot.servos] == [2.0, 2.0, 1.1]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [("mass_g = -1", "mass_g"), ("mass_g = nan", "mass_g"), ("centre_mm = [1, 2, 3]", "Add mass_g"), ("", "empty")],
)
def test_a_bad_mass_is_refused(table, complaint):
    with pytest.raises(InputError, match=complaint):
        spotmicro(f"[links.base_link]\n{table}")
