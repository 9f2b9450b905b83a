"""The robot file's mechanism and surroundings: joints, tools and obstacles."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from elastiq.collision.obstacles import Box, Capsule, Floor, Obstacle, Sphere
from elastiq.errors import InputError
from elastiq.kinematics.tree import Joint, Mass, Mimic, Tree, Vector
from elastiq.robot.checks import BadKey, Raw, read_table, require_known, require_ordered
from elastiq.robot.schema import (
    SHAPES,
    UNBOUNDED,
    ZERO,
    BoxTable,
    CapsuleTable,
    FloorTable,
    JointTable,
    LimbTable,
    LinkTable,
    SphereTable,
)

BASE_LINK = "base_link"
MM_PER_M = 1000.0
DEG_PER_RAD = math.degrees(1.0)


def file_scale(kind: str) -> float:
    """File units (millimetres or degrees) per SI unit, for a kind of joint."""
    return MM_PER_M if kind == "prismatic" else DEG_PER_RAD


def metres(mm: Vector) -> Vector:
    return mm[0] / MM_PER_M, mm[1] / MM_PER_M, mm[2] / MM_PER_M


def radians(degrees: Vector) -> Vector:
    return math.radians(degrees[0]), math.radians(degrees[1]), math.radians(degrees[2])


def tree_from_urdf(path: Path, amendments: Mapping[str, Raw]) -> Tree:
    """The URDF's joints. A `[joints.NAME]` table may move one or change its range."""
    from elastiq.kinematics.urdf import read_with_flaws

    if not path.is_file():
        raise BadKey("urdf", f"there is no file {path}. Give its path from the robot file's folder.")
    try:
        tree = read_with_flaws(path)
    except InputError as error:
        raise BadKey("urdf", str(error)) from error
    joints = {joint.name: joint for joint in tree.joints}
    for name, raw in amendments.items():
        key = f"joints.{name}"
        require_known(key, name, joints, "joint in the URDF named")
        if extra := sorted(raw.keys() - {"xyz_mm", "rpy_deg", "range"}):
            raise BadKey(f"{key}.{extra[0]}", "only xyz_mm, rpy_deg and range amend a URDF. Change this in the URDF.")
        joints[name] = _place(key, joints[name], read_table(JointTable, key, raw))
    return replace(tree, joints=tuple(joints.values()))


def tree_from_tables(raws: Mapping[str, Raw]) -> Tree:
    """Joints listed in the file. The link that a joint moves takes the joint's name."""
    if not raws:
        raise BadKey("urdf", 'the robot has no joints. Add urdf = "FILE.urdf", or a [joints.NAME] table for each.')
    if BASE_LINK in raws:
        raise BadKey(f"joints.{BASE_LINK}", "that name is kept for the robot's base. Choose another.")
    tables = {name: read_table(JointTable, f"joints.{name}", raw) for name, raw in raws.items()}
    for name, table in tables.items():
        _check_keys_apply(name, table, raws[name])
        if table.parent not in (None, BASE_LINK):
            require_known(f"joints.{name}.parent", str(table.parent), tables, "joint")
    joints = [_listed_joint(name, tables) for name in sorted(tables, key=lambda name: _depth(name, tables))]
    return Tree(tuple(joints))


def with_tool(tree: Tree, limb_name: str, limb: LimbTable) -> tuple[Tree, str]:
    """The tree with the limb's tool fixed to its tip, and the link that targets are for."""
    links = dict.fromkeys(link for joint in tree.joints for link in (joint.child, joint.parent))
    require_known(f"limbs.{limb_name}.tip", limb.tip, links, "link")
    if (limb.tool_xyz_mm, limb.tool_rpy_deg) == (ZERO, ZERO):
        return tree, limb.tip
    name = f"{limb_name} tool"  # no name in the file has a space
    tool = Joint(name, "fixed", limb.tip, name, metres(limb.tool_xyz_mm), radians(limb.tool_rpy_deg))
    return replace(tree, joints=(*tree.joints, tool)), name


def read_links(tree: Tree, raws: Mapping[str, Raw]) -> tuple[Tree, dict[str, tuple[Capsule, ...]]]:
    """The tree with the links' masses, which take the place of a URDF's, and the links' shapes."""
    links, shapes = dict.fromkeys(link for joint in tree.joints for link in (joint.child, joint.parent)), {}
    masses, mass_flaws = dict(tree.masses), dict(tree.mass_flaws)
    for name, raw in raws.items():
        key = f"links.{name}"
        require_known(key, name, links, "link")
        table, known = read_table(LinkTable, key, raw), masses.get(name, Mass(0.0, ZERO))
        if not raw:
            raise BadKey(key, "the table is empty. Add capsules or mass_g, or remove it.")
        if table.capsules is not None:
            shapes[name] = tuple(_capsule(read_table(CapsuleTable, f"{key}.capsules", one)) for one in table.capsules)
        if kilograms := table.mass_g / 1000 if table.mass_g else known.kilograms:
            masses[name] = Mass(kilograms, known.centre if table.centre_mm is None else metres(table.centre_mm))
            mass_flaws.pop(name, None)
        elif table.centre_mm is not None:
            raise BadKey(f"{key}.centre_mm", "this is where the link's mass is, and it has none. Add mass_g.")
    return replace(tree, masses=masses, mass_flaws=mass_flaws), shapes


def _capsule(table: CapsuleTable, name: str = "") -> Capsule:
    return Capsule(metres(table.start_mm), metres(table.end_mm), table.radius_mm / MM_PER_M, name)


def read_obstacle(name: str, raw: Raw, press_mm: float) -> Obstacle:
    key = f"obstacles.{name}"
    if "shape" not in raw:
        raise BadKey(f"{key}.shape", f"missing. Add it, as one of {', '.join(SHAPES)}.")
    require_known(f"{key}.shape", str(raw["shape"]), SHAPES, "shape")
    table = read_table(SHAPES[raw["shape"]], key, {name: value for name, value in raw.items() if name != "shape"})
    if isinstance(table, SphereTable):
        return Sphere(metres(table.centre_mm), table.radius_mm / MM_PER_M, name=name)
    if isinstance(table, CapsuleTable):
        return _capsule(table, name)
    if isinstance(table, BoxTable):
        return Box(metres(table.centre_mm), metres(table.size_mm), radians(table.rpy_deg), name=name)
    assert isinstance(table, FloorTable)
    return Floor(table.height_mm / MM_PER_M, name, press_mm / MM_PER_M)


def _check_keys_apply(name: str, table: JointTable, raw: Raw) -> None:
    key = f"joints.{name}"
    if table.kind == "fixed":
        if idle := sorted(raw.keys() & {"axis", "range", "mimic"}):
            raise BadKey(f"{key}.{idle[0]}", "a fixed joint does not move. Remove this key, or change the kind.")
    elif table.axis is None or math.hypot(*table.axis) < 1e-9:
        raise BadKey(f"{key}.axis", "a moving joint needs a direction. Write one, such as [0, 0, 1] for the vertical.")
    if table.mimic is None and (idle := sorted(raw.keys() & {"multiplier", "offset"})):
        raise BadKey(f"{key}.{idle[0]}", 'this belongs with mimic. Remove it, or add mimic = "JOINT".')


def _depth(name: str, tables: Mapping[str, JointTable]) -> int:
    link: str | None = name
    for depth in range(len(tables) + 1):
        if link is None or link == BASE_LINK:
            return depth
        link = tables[link].parent
    raise BadKey(f"joints.{name}.parent", "the parents go round in a loop. Remove parent from the joint on the base.")


def _listed_joint(name: str, tables: Mapping[str, JointTable]) -> Joint:
    key, table = f"joints.{name}", tables[name]
    joint = Joint(name, table.kind, table.parent or BASE_LINK, name)
    if table.axis is not None:
        x, y, z = (part / math.hypot(*table.axis) for part in table.axis)
        joint = replace(joint, axis=(x, y, z))
    if table.mimic is not None:
        leaders = [other for other, leader in tables.items() if leader.kind != "fixed" and leader.mimic is None]
        require_known(f"{key}.mimic", table.mimic, leaders, "independent joint")
        scale = file_scale(table.kind)
        multiplier = table.multiplier * file_scale(tables[table.mimic].kind) / scale
        joint = replace(joint, mimic=Mimic(table.mimic, multiplier, table.offset / scale))
    return _place(key, joint, table)


def _place(key: str, joint: Joint, table: JointTable) -> Joint:
    if table.xyz_mm is not None:
        joint = replace(joint, xyz=metres(table.xyz_mm))
    if table.rpy_deg is not None:
        joint = replace(joint, rpy=radians(table.rpy_deg))
    if table.range is not None:
        require_ordered(f"{key}.range", table.range)
        scale = file_scale(joint.kind)
        bounded = joint.kind == "continuous" and table.range != UNBOUNDED
        kind = "revolute" if bounded else joint.kind
        joint = replace(joint, kind=kind, lower=table.range[0] / scale, upper=table.range[1] / scale)
    return joint
