"""A URDF's collision geometry, as capsules. Only this module reads meshes, and the service never imports it."""

import io
import itertools
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.collision.fitting import Piece, capsules_round, rounded_up
from elastiq.collision.obstacles import Capsule
from elastiq.errors import InputError
from elastiq.files import read_bytes
from elastiq.kinematics.assembly import LONGEST_LINK_M
from elastiq.kinematics.frames import rotation_from_rpy
from elastiq.kinematics.urdf import numbers, read_robot_tag

MAX_MESH_BYTES = 64 * 2**20
_MOST_BALLS = 12  # of a link, kept as they are; any others are fitted with the rest
_CYLINDER_SIDES = 48
_SQUARE = np.array([[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]])

Polyhedron = tuple[Floats, Ints]  # vertices, and pairs of them that are edges


def fit_capsules(path: str | Path, on_failure: Callable[[str, str], None] | None = None) -> dict[str, list[Capsule]]:
    """Capsules that contain each link's collision geometry, in that link's frame, for a `Solver`'s `shapes`.

    Geometry that cannot be read raises `InputError`. With `on_failure`, that is given the link and the reason, and the
    link is left out.
    """
    return {link: [piece.capsule for piece in pieces] for link, pieces in fit_pieces(Path(path), on_failure).items()}


def fit_pieces(path: Path, on_failure: Callable[[str, str], None] | None) -> dict[str, list[Piece]]:
    """As `fit_capsules`, with the part of the link that each capsule holds."""
    shapes = {}
    for link in read_robot_tag(path).findall("link"):
        name = link.get("name", "")
        try:
            if pieces := _fit_link(link, path.absolute().parent):
                shapes[name] = pieces
        except InputError as error:
            if on_failure is None:
                raise InputError(f"{path}: link {name!r}: {error}") from None
            on_failure(name, str(error))
    return shapes


def _fit_link(link: Element, folder: Path) -> list[Piece]:
    balls: list[Piece] = []
    vertices, edges = np.empty((0, 3)), np.empty((0, 2), np.int64)
    for collision in link.findall("collision"):
        xyz, rpy = (numbers(collision.find("origin"), key, "<origin>", (0.0, 0.0, 0.0)) for key in ("xyz", "rpy"))
        for shape in collision.findall("geometry/*"):
            own, pairs = _polyhedron(shape.tag, shape, folder)
            if shape.tag == "sphere" and len(balls) < _MOST_BALLS:
                balls.append(Piece(rounded_up(np.array(xyz), np.array(xyz), *_sizes(shape, "radius", 1)), own + xyz))
                continue
            edges = np.vstack([edges, pairs + len(vertices)])
            vertices = np.vstack([vertices, own @ rotation_from_rpy(rpy).T + xyz])
    if not len(vertices):
        return balls
    if not np.abs(vertices).max() <= LONGEST_LINK_M:
        raise InputError(f'it is over {LONGEST_LINK_M:g} m long. A mesh in mm needs scale="0.001 0.001 0.001".')
    return balls + capsules_round(vertices, edges)


def read_triangles(mesh: Element, folder: Path) -> Floats:
    """(n, 3, 3): the corners of a `<mesh>`'s faces, scaled. `folder` is the URDF's."""
    vertices, _, faces = _scaled_mesh(mesh, folder)
    return vertices[faces]


def _scaled_mesh(mesh: Element, folder: Path) -> tuple[Floats, Ints, Ints]:
    vertices, edges, faces = _read_mesh(_find_mesh(mesh.get("filename", ""), folder))
    return vertices * numbers(mesh, "scale", "<mesh>", (1.0, 1.0, 1.0)), edges, faces


def _sizes(shape: Element, name: str, count: int) -> tuple[float, ...]:
    sizes = numbers(shape, name, "<geometry>", (-1.0,) * count)
    if not 0.0 <= min(sizes) <= max(sizes) <= LONGEST_LINK_M:
        raise InputError(f'<{shape.tag}> needs {name}="...", from 0 to {LONGEST_LINK_M:g} m.')
    return sizes


def _polyhedron(kind: str, shape: Element, folder: Path) -> Polyhedron:
    if kind == "mesh":
        return _scaled_mesh(shape, folder)[:2]
    if kind == "box":
        x, y, z = _sizes(shape, "size", 3)
        return _prism(_SQUARE * [x / 2, y / 2], z)
    if kind not in ("cylinder", "capsule", "sphere"):
        raise InputError(f"<{kind}> is not a shape of URDF. Use a box, a cylinder, a sphere or a mesh.")
    (radius,), (length,) = _sizes(shape, "radius", 1), (0.0,) if kind == "sphere" else _sizes(shape, "length", 1)
    angles = np.arange(_CYLINDER_SIDES) * math.tau / _CYLINDER_SIDES
    polygon = np.column_stack([np.cos(angles), np.sin(angles)]) * radius / math.cos(math.pi / _CYLINDER_SIDES)
    return _prism(polygon, length if kind == "cylinder" else length + 2 * radius)


def _prism(polygon: Floats, length: float) -> Polyhedron:
    count = len(polygon)
    vertices = np.array([[*corner, z] for z in (-length / 2, length / 2) for corner in polygon])
    rims = [(end + i, end + (i + 1) % count) for end in (0, count) for i in range(count)]
    return vertices, np.array(rims + [(i, count + i) for i in range(count)])


def _find_mesh(address: str, folder: Path) -> Path:
    for path in _places(address, folder):
        if os.path.isfile(path):  # noqa: PTH113, as pathlib's raises for a name that is too long
            return path
    raise InputError(f"the mesh {address!r} was not found. Keep the URDF in its package, or set ROS_PACKAGE_PATH.")


def _places(address: str, folder: Path) -> Iterator[Path]:
    """Where a mesh may be on this machine. A package is a folder above the URDF, beside one, or where ROS looks."""
    scheme, _, rest = address.rpartition("://")
    if scheme in ("", "file"):
        yield from (folder / rest, folder / unquote(rest))
    elif scheme == "package":
        above = [folder, *folder.parents]
        ros = [Path(root) for root in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if root]
        ament = [Path(root, "share") for root in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if root]
        yield from (root / rest for root in itertools.chain(above, ros, ament))
        yield from (root / rest.partition("/")[2] for root in above[:3])  # the package's folder has another name


def _read_mesh(path: Path) -> tuple[Floats, Ints, Ints]:
    """Its vertices, edges and faces."""
    try:
        import trimesh
    except ImportError:
        raise InputError('reading a mesh takes the meshes extra. Install it with pip install ".[meshes]".') from None
    data = io.BytesIO(read_bytes(path, MAX_MESH_BYTES))
    try:
        scene = trimesh.load_scene(data, file_type=path.suffix[1:].lower(), skip_materials=True)
        if path.suffix.lower() == ".dae":  # the one format whose unit ROS heeds
            scene = scene.convert_units("meters")
        mesh = scene.to_mesh()
        vertices, edges = np.array(mesh.vertices, float), np.array(mesh.edges_unique, np.int64)
    except Exception as error:  # each format's reader has errors of its own
        raise InputError(f"the mesh {path} cannot be read ({error}). Export it again, as STL.") from None
    if not len(edges):
        raise InputError(f"the mesh {path} has no triangles. Export it again, as STL.")
    return vertices, edges, np.array(mesh.faces, np.int64)
