"""The arithmetic and the text behind the page. None of it needs the view extra."""

import io
import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from elastiq.gcode.mends import rejection_of
from elastiq.motion.moves import Refusal, Refused
from elastiq.robot.description import urdf_text
from elastiq.robot.load import load_robot
from elastiq.robot.presets import preset_paths
from elastiq.service.offline import check_job
from elastiq.view import rehearsal as rehearsal_module
from elastiq.view.geometry import joint_range
from elastiq.view.recording import HEADER, pose_line
from elastiq.view.rehearsal import rehearse
from elastiq.view.scene import Scene
from elastiq.view.standing import UP, levelled, up_from_feet
from elastiq.view.words import plain
from tests.service.rig import DESK_URDF, write_desk

SQUARE = np.array([[0.1, 0.1, -0.15], [0.1, -0.1, -0.15], [-0.1, 0.1, -0.15], [-0.1, -0.1, -0.15]])


def test_frames_are_drawn_along_their_own_axes_with_their_names():
    robot, rpy = load_robot("braccio"), (0.1, -0.2, 0.7)
    robot.frames["paper"] = "G55"
    offsets = {(0, 1): (0.0,) * 6, (0, 2): (0.1, 0.02, 0.0, 0.0, 0.0, 0.0, *rpy), (0, 3): (0.0, 0.0, 0.05, 0, 0, 0)}
    frames = Scene(robot).frames(offsets)
    assert [(frame["name"], frame["at"]) for frame in frames] == [("G55 paper", [0.1, 0.02, 0]), ("G56", [0, 0, 0.05])]
    for frame, rotation in zip(frames, (Rotation.from_euler("xyz", rpy).as_matrix(), np.eye(3)), strict=True):
        axes = np.array([np.diff(solid["ends"], axis=0)[0] for solid in frame["solids"]])
        np.testing.assert_allclose(axes.T / np.linalg.norm(axes, axis=1), rotation, atol=1e-3)


@pytest.mark.parametrize("lifted", [[], [0], [0, 3]])
def test_the_floor_is_under_the_feet_that_are_down(lifted):
    tilt = Rotation.from_euler("xy", [0.2, -0.1])
    up = up_from_feet(tilt.inv().apply(SQUARE), UP)
    feet = SQUARE.copy()
    feet[lifted, 2] += 0.03
    up = up_from_feet(tilt.inv().apply(feet), up)
    np.testing.assert_allclose(up, tilt.inv().apply(UP), atol=1e-12)
    np.testing.assert_allclose(levelled(np.eye(3), up) @ up, UP, atol=1e-12)


@pytest.mark.parametrize("preset", preset_paths())
def test_every_slider_spans_its_park_value(preset):
    robot = load_robot(preset)
    for joint, park in enumerate(robot.park):
        lower, upper = joint_range(robot, joint)
        assert -7.0 < lower - 1e-9 <= park <= upper + 1e-9 < 7.0


def test_a_pose_recorded_on_a_limit_can_be_run(tmp_path):
    robot = load_robot("braccio")
    q = robot.park.copy()
    q[1] = np.radians(-75.0004)  # as a report may round it
    (job := tmp_path / "poses.gcode").write_text(HEADER + pose_line(robot, q, 2.0))
    rehearsal = rehearse(robot, job)
    assert rehearsal.outcome.bad_line is None
    np.testing.assert_allclose(rehearsal.q[-1], q, atol=1e-4)


def test_a_long_rehearsal_is_thinned_and_keeps_its_time_its_end_and_its_top_speeds(tmp_path, monkeypatch):
    robot = load_robot("braccio")
    (job := tmp_path / "job.gcode").write_text("M17\n" + "$MOVE=base:60\nG4 P1.5\n$MOVE=base:-60\n" * 6 + "G0 X900\n")
    batches = []
    outcome = check_job(robot, job, batches.append)
    ticks = np.concatenate(batches)
    monkeypatch.setattr(rehearsal_module, "MAX_ROWS", 50)
    rehearsal = rehearse(robot, job)
    assert len(rehearsal.q) <= 50 < len(ticks) / 10
    assert rehearsal.times_s[-1] == pytest.approx(outcome.duration_s)
    assert (rehearsal.q[-1] == ticks[-1]).all()
    assert rehearsal.speeds_dps[:, 0].max() == pytest.approx(np.degrees(np.abs(np.diff(ticks[:, 0])).max()) * 50)
    assert rehearsal.refused_targets[0][1][0] == 0.9


@pytest.mark.parametrize("kind", Refusal)
def test_no_refusal_tells_the_user_to_send_a_code(kind):
    assert not re.search(r"[$~]|\b[GM]\d|send", plain(str(rejection_of(Refused(kind, "it cannot")))))


@pytest.mark.parametrize("preset", preset_paths())
def test_the_collision_capsules_are_drawn_where_another_library_puts_the_links(preset):
    import yourdfpy

    robot = load_robot(preset)
    q = robot.park + 0.1
    model = yourdfpy.URDF.load(io.BytesIO(urdf_text(robot).encode()), load_meshes=False)
    model.update_cfg({name: value for name, value in zip(robot.joint_names, q, strict=True) if name in model.joint_map})
    origins = np.array([model.get_transform(link)[:3, 3] for link in model.link_map])
    shells = [solid for solid in Scene(robot).solids(q) if solid["paint"] == "shell"]
    ends = np.concatenate([shell["ends"] for shell in shells])
    assert np.linalg.norm(ends[:, None] - origins, axis=2).min(axis=1).max() < 2e-5
    assert {shell["radius"] for shell in shells} == {limb.link_radius_m for limb in robot.limbs}


def test_a_urdfs_meshes_are_placed_and_a_missing_one_is_said(tmp_path):
    trimesh = pytest.importorskip("trimesh")
    path = write_desk(tmp_path)
    trimesh.creation.box((20, 20, 100)).export(tmp_path / "upper.stl")
    visual = (
        '<visual><origin xyz="0 0 0.05"/><geometry><mesh filename="{}" scale=".001 .001 .001"/></geometry></visual>'
    )
    urdf = DESK_URDF
    for link in "upper", "fore":
        urdf = urdf.replace(f'"{link}"/><link', f'"{link}">{visual.format(f"package://desk/{link}.stl")}</link><link')
    (tmp_path / "desk.urdf").write_text(urdf)
    scene = Scene(load_robot(path))
    (solid,) = [solid for solid in scene.solids(np.array([0.0, np.pi / 2, 0.0])) if "mesh" in solid]
    pose, corners = np.array(solid["pose"]), np.frombuffer(scene.files[solid["mesh"]], "<f4").reshape(-1, 3)
    corners = corners @ pose[:3, :3].T + pose[:3, 3]
    np.testing.assert_allclose([corners.min(0), corners.max(0)], [[0, -0.01, 0.05], [0.1, 0.01, 0.07]], atol=1e-6)
    assert "fore.stl' was not found" in scene.note
