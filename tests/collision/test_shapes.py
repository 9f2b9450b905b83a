"""Capsules fitted round a URDF's collision geometry."""

import itertools
import sys

import numpy as np
import pytest

import elastiq
from elastiq.cli.init import command as init
from elastiq.collision.fitting import cuts_in_two
from elastiq.collision.meshes import fit_pieces
from elastiq.errors import InputError
from elastiq.robot.load import load_robot
from elastiq.robot.surroundings import scene_of
from tests.ik.test_obstacles import distances
from tests.service.rig import DESK_URDF

ORIGIN = '<origin xyz="0.01 0 0.06" rpy="0.3 0.2 0.1"/>'
MESH = '<mesh filename="package://desk/meshes/bent.stl" scale="0.001 0.001 0.001"/>'
SOLIDS = {
    '<box size="0.09 0.02 0.13"/>': lambda make: make.box((0.09, 0.02, 0.13)),
    '<cylinder radius="0.03" length="0.12"/>': lambda make: make.cylinder(0.03, 0.12, sections=101),
    '<sphere radius="0.04"/>': lambda make: make.icosphere(radius=0.04),
    MESH: lambda _: bent_mm().apply_scale(0.001),
}


def bent_mm():
    from trimesh import creation, util

    return util.concatenate(creation.box((30, 30, 130)), creation.box((80, 10, 20)).apply_translation((40, 0, 55)))


def write_urdf(folder, geometry):
    for part in "meshes", "urdf":
        (folder / "desk" / part).mkdir(parents=True, exist_ok=True)
    bent_mm().export(folder / "desk/meshes/bent.stl")
    link = f'<link name="fore"><collision>{ORIGIN}<geometry>{geometry}</geometry></collision></link>'
    (path := folder / "desk/urdf/desk.urdf").write_text(DESK_URDF.replace('<link name="fore"/>', link))
    return path


def points_of(geometry):
    import trimesh

    place = trimesh.transformations.compose_matrix(angles=(0.3, 0.2, 0.1), translate=(0.01, 0, 0.06))
    solid = SOLIDS[geometry](trimesh.creation).apply_transform(place)
    surface = np.vstack([solid.vertices, trimesh.sample.sample_surface(solid, 3000, seed=0)[0]])
    return surface if geometry == MESH else np.vstack([surface, (surface + place[:3, 3]) / 2])


def outside_m(points, capsules):
    balls = [elastiq.Sphere(each.start, each.radius) if each.start == each.end else each for each in capsules]
    return np.min([distances(points, shape) for shape in balls], axis=0)


@pytest.mark.parametrize("geometry", SOLIDS)
def test_the_capsules_in_a_new_robot_file_contain_the_geometry_closely(tmp_path, geometry):
    init(tmp_path / "robot.toml", urdf=write_urdf(tmp_path, geometry))
    (tmp_path / "desk/meshes/bent.stl").unlink()
    assert (
        -0.002
        < outside_m(points_of(geometry), capsules := load_robot(tmp_path / "robot.toml").shapes["fore"]).max()
        < 1e-9
    )
    assert max(capsule.radius for capsule in capsules) < 0.042


def test_no_answer_puts_a_links_mesh_in_an_obstacle(tmp_path):
    chain, ball = elastiq.Chain.from_urdf(path := write_urdf(tmp_path, MESH)), elastiq.Sphere((0.12, 0, 0.15), 0.04)
    targets = chain.forward(np.random.default_rng(0).uniform(chain.lower, chain.upper, (600, 3)))[:, :3, 3]

    def touching(**shape):
        found = elastiq.Solver(chain, "position", obstacles=[ball], link_radius=0.015, **shape).solve_many(targets)
        assert found.solved.sum() > 400
        poses = elastiq.Chain(chain.tree, "fore").forward(found.q[found.solved])
        points = points_of(MESH) @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
        return (distances(points, ball).min(axis=1) < 0).sum()

    assert touching() > 0 and touching(shapes=elastiq.fit_capsules(path)) == 0


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (MESH.replace("bent", "lost"), "lost.stl' was not found"),
        (MESH.replace("0.001", "1"), "in mm needs scale"),
        ('<mesh filename="desk.urdf"/>', "cannot be read"),
        ('<box size="1 1"/>', "three numbers"),
        ("<sphere/>", "needs radius"),
        ("<cone/>", "not a shape"),
    ],
)
def test_geometry_that_cannot_be_read_is_an_error_in_the_library_and_a_rod_in_init(tmp_path, capsys, geometry, message):
    with pytest.raises(InputError, match=f"link 'fore'.*{message}"):
        elastiq.fit_capsules(path := write_urdf(tmp_path, geometry))
    init(tmp_path / "robot.toml", urdf=path)
    assert message in capsys.readouterr().out and not load_robot(tmp_path / "robot.toml").shapes


def test_a_mesh_without_its_library_names_the_extra(tmp_path, monkeypatch):
    path = write_urdf(tmp_path, MESH)
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(InputError, match=r"\[meshes\]"):
        elastiq.fit_capsules(path)


@pytest.mark.parametrize("shapes", [{"for": []}, {"fore": [elastiq.Sphere((0, 0, 0), 1)]}, [], {"fore": 3}])
def test_the_solver_refuses_what_are_not_a_links_capsules(shapes):
    with pytest.raises(InputError, match="shapes"):
        elastiq.Solver(elastiq.Chain.from_urdf(DESK_URDF), shapes=shapes)


@pytest.mark.parametrize("geometry", list(SOLIDS)[:2])
def test_a_piece_cut_again_and_again_is_still_contained(tmp_path, geometry):
    pieces = fit_pieces(write_urdf(tmp_path, geometry), None)["fore"]
    for cut in 0, 3, 4:
        pieces = [part for piece in pieces for part in list(cuts_in_two(piece))[cut]]
    shares = np.random.default_rng(0).uniform(size=(len(points := points_of(geometry)), 1))
    inside = np.vstack([points, shares * points + (1 - shares) * points[::-1]])
    assert outside_m(inside, [piece.capsule for piece in pieces]).max() < 1e-9


def flat_arm(folder, gap_m):
    """Three plates in a stack of planes, so the first and the last pass each other `gap_m` apart."""

    def plate(name, z_m):
        shape = f'<origin xyz="0.05 0 {z_m}"/><geometry><box size="0.1 0.04 0.01"/></geometry>'
        return f'<link name="{name}"><collision>{shape}</collision></link>'

    text = '<robot name="flat"><link name="base"/><link name="b"/><link name="tip"/>'
    text += plate("a", 0.0) + plate("c", 0.01 + gap_m)
    for parent, child in itertools.pairwise(["base", "a", "b", "c", "tip"]):
        text += f'<joint name="to_{child}" type="{"fixed" if child == "tip" else "revolute"}"><axis xyz="0 0 1"/>'
        text += f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{0.03 if child == "c" else 0.1} 0 0"/>'
        text += '<limit lower="-3" upper="3" effort="1" velocity="1"/></joint>'
    (folder / "flat.urdf").write_text(f"{text}</robot>")
    init(folder / "robot.toml", urdf=folder / "flat.urdf")
    return scene_of(load_robot(folder / "robot.toml"))


@pytest.mark.parametrize(("gap_m", "touches"), [(0.002, False), (-0.002, True)])
def test_init_excuses_capsules_only_where_the_links_can_never_meet(tmp_path, gap_m, touches):
    assert bool(flat_arm(tmp_path, gap_m).contact_at(np.radians([0, 85, 85]))) == touches
