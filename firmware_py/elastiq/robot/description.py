"""A robot as URDF text, for ROS and whatever else reads that."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from elastiq.collision.obstacles import Capsule
from elastiq.kinematics.frames import drive_of, rotation_onto, rpy_from_rotation
from elastiq.kinematics.tree import Joint, Mimic
from elastiq.robot.geometry import BASE_LINK
from elastiq.robot.model import Robot


def base_link(robot: Robot) -> str:
    return robot.limbs[0].chain.base if robot.limbs else _root(robot.tree.joints)


def urdf_text(robot: Robot) -> str:
    """A joint's range is what its own servo and limits allow. Links have the shapes that collisions use."""
    joints, base = list(_joints(robot)), base_link(robot)
    document = Element("robot", name=robot.name)
    for link in (base, *(joint.child for joint in joints)):
        element = SubElement(document, "link", name=_name(link))
        for capsule in robot.shapes.get(link, _rods(robot, link)):
            _add_capsule(element, capsule)
    by_name = {joint.name: joint for joint in joints}
    for joint in joints:
        _add_joint(document, joint, robot, drive_of(joint, by_name))
    indent(document)
    return tostring(document, encoding="unicode", xml_declaration=True) + "\n"


def _root(joints: Iterable[Joint]) -> str:
    parents = {joint.child: joint.parent for joint in joints}
    return next((parent for parent in parents.values() if parent not in parents), BASE_LINK)


def _joints(robot: Robot) -> Iterator[Joint]:
    """A joint that no servo drives is fixed, since nobody could tell where it is. A plain servo gets one of its own."""
    known, links = {joint.name: joint for joint in robot.tree.joints}, [base_link(robot)]
    for link in links:
        for joint in robot.tree.joints:
            if joint.parent == link:
                links.append(joint.child)
                is_sound = joint.name not in robot.tree.flaws
                is_driven = is_sound and drive_of(joint, known).leader in robot.joint_names
                yield joint if is_driven else replace(joint, kind="fixed", mimic=None)
    mount = robot.limbs[0].chain.tip if len(robot.limbs) == 1 else links[0]
    for name in robot.joint_names:
        if name not in known:
            yield Joint(name, "revolute", mount, f"{name} horn")


def _add_joint(document: Element, joint: Joint, robot: Robot, drive: Mimic) -> None:
    element = SubElement(document, "joint", name=_name(joint.name), type=joint.kind)
    SubElement(element, "parent", link=_name(joint.parent))
    SubElement(element, "child", link=_name(joint.child))
    SubElement(element, "origin", xyz=_words(joint.xyz), rpy=_words(joint.rpy))
    if joint.kind == "fixed":
        return
    column = robot.joint_names.index(drive.leader)
    lower, upper = sorted(drive.multiplier * robot.joint_bounds[:, column] + drive.offset)
    if not math.isfinite(upper - lower):  # only a limit on a sum of joints holds it
        lower, upper = max(lower, -math.pi), min(upper, math.pi)
    drivers = [(servo, abs(gain)) for servo, gain in zip(robot.servos, robot.coupling[:, column], strict=True) if gain]
    speed = min(servo.max_speed_dps / gain for servo, gain in drivers) * abs(drive.multiplier)
    effort = min(servo.stall_torque_nm * math.radians(gain) for servo, gain in drivers)
    element.set("type", "prismatic" if joint.kind == "prismatic" else "revolute")
    SubElement(element, "axis", xyz=_words(joint.axis))
    limits = {"lower": lower, "upper": upper, "velocity": speed, "effort": effort}
    SubElement(element, "limit", {key: _words([value]) for key, value in limits.items()})
    if joint.mimic is not None:
        numbers = {"multiplier": _words([drive.multiplier]), "offset": _words([drive.offset])}
        SubElement(element, "mimic", numbers, joint=_name(drive.leader))


def _rods(robot: Robot, link: str) -> list[Capsule]:
    """From a link's origin to each joint of a limb that it carries."""
    ends = {
        joint.xyz: limb.link_radius_m for limb in robot.limbs for joint in limb.chain.joints if joint.parent == link
    }
    return [Capsule((0.0, 0.0, 0.0), end, radius_m) for end, radius_m in ends.items() if any(end) and radius_m]


def _add_capsule(link: Element, capsule: Capsule) -> None:
    """URDF has no capsule, and a cylinder along its core leaves the joints room to turn."""
    core = np.subtract(capsule.end, capsule.start)
    length_m, middle = math.hypot(*core), np.add(capsule.start, capsule.end) / 2
    for use in "visual", "collision":
        element = SubElement(link, use)
        rpy = rpy_from_rotation(rotation_onto(core / length_m)) if length_m else (0.0, 0.0, 0.0)
        SubElement(element, "origin", xyz=_words(middle), rpy=_words(rpy))
        size = {"radius": _words([capsule.radius])} | ({"length": _words([length_m])} if length_m else {})
        SubElement(SubElement(element, "geometry"), "cylinder" if length_m else "sphere", size)


def _name(name: str) -> str:
    return name.replace(" ", "_")


def _words(numbers: Iterable[float]) -> str:
    return " ".join(f"{number + 0.0:.15g}" for number in numbers)
