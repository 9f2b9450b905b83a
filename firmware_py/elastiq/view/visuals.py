"""A URDF's own looks, as triangles."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from elastiq.arrays import Floats
from elastiq.bounded_toml import parse_toml
from elastiq.collision.meshes import read_triangles
from elastiq.errors import InputError
from elastiq.files import read_text
from elastiq.kinematics.frames import rotation_from_rpy
from elastiq.kinematics.urdf import numbers, read_robot_tag
from elastiq.robot.load import MAX_FILE_BYTES
from elastiq.robot.model import Robot


def link_triangles(robot: Robot) -> tuple[dict[str, Floats], str]:
    """(n, 3, 3) for each link whose meshes can be read, in its frame; and why the first other one could not be."""
    meshes, failures = {}, []
    with contextlib.suppress(InputError):  # the robot loaded, so only a xacro file's looks can be at fault
        if name := parse_toml(read_text(robot.path, MAX_FILE_BYTES), robot.path).get("urdf"):
            urdf = (robot.path.parent / name).absolute()
            for link in read_robot_tag(urdf).findall("link"):
                for kind in "visual", "collision":
                    try:
                        if parts := list(_meshes(link, kind, urdf.parent)):
                            meshes[link.get("name", "")] = np.concatenate(parts)
                            break
                    except InputError as error:
                        failures.append(f"Link {link.get('name')} is drawn without its {kind} mesh: {error}")
    return meshes, next(iter(failures), "")


def _meshes(link: Element, kind: str, folder: Path) -> Iterator[Floats]:
    for element in link.findall(kind):
        xyz, rpy = (numbers(element.find("origin"), key, "<origin>", (0.0, 0.0, 0.0)) for key in ("xyz", "rpy"))
        for mesh in element.findall("geometry/mesh"):
            yield read_triangles(mesh, folder) @ rotation_from_rpy(rpy).T + xyz
