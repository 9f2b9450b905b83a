"""From a robot file to a checked Robot."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import numpy as np

from elastiq.bounded_toml import MAX_FILE_BYTES as MAX_FILE_BYTES
from elastiq.bounded_toml import parse_toml
from elastiq.collision.obstacles import Floor
from elastiq.errors import InputError
from elastiq.files import read_text
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.tree import Tree
from elastiq.robot import schema
from elastiq.robot.checks import (
    BadKey,
    Raw,
    named_tables,
    read_table,
    read_tables,
    read_value,
    require_distinct,
    require_known,
    suggest,
)
from elastiq.robot.copies import expand_copies
from elastiq.robot.coupling import Coupling
from elastiq.robot.geometry import MM_PER_M, read_links, read_obstacle, tree_from_tables, tree_from_urdf, with_tool
from elastiq.robot.model import BODY, LIMIT_SLACK, Limb, Limit, Robot, capsule_name
from elastiq.robot.presets import find_robot_file
from elastiq.robot.starts import read_starts
from elastiq.robot.tools import read_outputs, read_tools
from elastiq.robot.wiring import build_servos, check_boards, check_gpio_lines, read_battery, split_continuous

SECTIONS = (
    "copies",
    "joints",
    "limbs",
    "links",
    "boards",
    "servos",
    "limits",
    "obstacles",
    "poses",
    "frames",
    "inputs",
    "programs",
    "tools",
    "outputs",
    "gaits",
)
URDF_ROUNDING = 0.01  # degrees or mm: a URDF's 1.5707 means 90 degrees


def load_robot(name_or_path: str | Path) -> Robot:
    """Read a robot file, or a preset by its name. Raises InputError, naming the file, the key and the mend."""
    path = find_robot_file(name_or_path)
    return parse_robot(read_text(path, MAX_FILE_BYTES), path)


def parse_robot(text: str, path: Path, check_poses: bool = True) -> Robot:
    """Calibration leaves poses unchecked: it changes the servos' travel first, and mends the poses afterwards."""
    document = parse_toml(text, path)
    try:
        return _build(document, path, check_poses)
    except BadKey as error:
        raise InputError(f"{path}: {error}") from None


def _build(document: Raw, path: Path, check_poses: bool) -> Robot:
    header = _read_header(document)
    motion = read_table(schema.MotionSettings, "motion", document.get("motion", {}))
    safety = read_table(schema.SafetySettings, "safety", document.get("safety", {}))
    gcode = read_table(schema.GcodeSettings, "gcode", document.get("gcode", {}))
    collision = read_table(schema.CollisionSettings, "collision", document.get("collision", {}))
    has_urdf = header.urdf is not None
    sections = {
        section: named_tables(section, document.get(section, {}), any_name=has_urdf and section in ("joints", "links"))
        for section in SECTIONS
    }
    sections = expand_copies(sections, has_urdf)
    for section in ("limbs", "servos"):
        require_distinct(section, sections[section])
    limb_tables = read_tables(schema.LimbTable, "limbs", sections["limbs"])
    boards = read_tables(schema.BoardSpec, "boards", sections["boards"])
    outputs = read_outputs(sections["outputs"], sections["tools"])
    servo_tables = read_tables(schema.ServoTable, "servos", sections["servos"])
    obstacles = tuple(read_obstacle(name, raw, collision.press_mm) for name, raw in sections["obstacles"].items())

    if header.urdf is None and not (sections["joints"] or limb_tables):
        tree = Tree(())
    elif header.urdf is None:
        tree = tree_from_tables(sections["joints"])
    else:
        tree = tree_from_urdf(path.parent / header.urdf, sections["joints"])
    tree, shapes = read_links(tree, sections["links"])
    tree, chains = _build_chains(tree, limb_tables)
    known = {BODY, *chains, *(link for joint in tree.joints for link in (joint.parent, joint.child))}
    known |= {capsule_name(link, 1 + index) for link, capsules in shapes.items() for index in range(len(capsules))}
    for name in (name for pair in collision.allow for name in pair):
        require_known("collision.allow", name, sorted(known), "link or limb")
    if collision.floor_mm is not False and collision.floor_mm is not True:
        obstacles += (Floor(collision.floor_mm / MM_PER_M, press=collision.press_mm / MM_PER_M),)
    check_boards(boards)
    frames = read_tables(schema.FrameTable, "frames", sections["frames"])
    inputs = read_tables(schema.InputTable, "inputs", sections["inputs"])
    lines = {f"inputs.{name}.gpio": table.gpio for name, table in inputs.items()}
    for name, output in outputs.items():
        lines[f"{'tools' if name in sections['tools'] else 'outputs'}.{name}.gpio"] = output.gpio
    check_gpio_lines(boards, safety, lines)
    buttons, boot_program = read_starts(read_tables(schema.ProgramTable, "programs", sections["programs"]), inputs)
    servos = build_servos(servo_tables, boards, {joint for chain in chains.values() for joint in chain.joint_names})
    servos, continuous_servos = split_continuous(servos, sections["servos"])
    coupling = Coupling(tree, chains, {servo.name: servo_tables[servo.name] for servo in servos})
    for flaw in filter(None, map(tree.flaws.get, coupling.names)):  # a servo may drive a joint that is on no limb
        raise BadKey("urdf", flaw)
    limits = coupling.limits(servos, read_tables(schema.LimitTable, "limits", sections["limits"]))

    poses = _read_poses(sections["poses"], coupling)
    if check_poses:
        for name, pose in poses.items():
            _check_pose(name, pose, limits)
    travels = {servo.name: (servo.degrees[0], servo.degrees[-1]) for servo in servos if servo.plain}
    tools = read_tools(sections["tools"], list(chains), coupling.names, travels, list(outputs))
    column = {name: index for index, name in enumerate(coupling.names)}

    def build_limb(name: str, table: schema.LimbTable) -> Limb:
        if table.method == "polynomial" and table.relaxation != "equilibrium":
            raise BadKey(f"limbs.{name}.relaxation", 'a polynomial makes no sweeps. Remove it, or use method "hybrid".')
        joints = chains[name].joint_names
        tolerance_mm, tolerance_deg = schema.default_tolerances(table.method)
        return Limb(
            name=name,
            chain=chains[name],
            columns=np.array([column[joint] for joint in joints], dtype=np.int64),
            goal=table.goal,
            method=table.method,
            relaxation=table.relaxation,
            tolerance_m=(table.tolerance_mm or tolerance_mm) / MM_PER_M,
            tolerance_rad=math.radians(table.tolerance_deg or tolerance_deg),
            planted=len(chains) > 1 if table.planted is None else table.planted,
            link_radius_m=table.link_radius_mm / MM_PER_M,
            self_collision=table.self_collision,
            corner_tolerance_m=motion.corner_tolerance_mm / MM_PER_M,
            limits=tuple(limit.linear for limit in limits if limit.linear.weights.keys() <= set(joints)),
            obstacles=obstacles,
            shapes=shapes,
        )

    return Robot(
        name=header.name or path.stem,
        path=path,
        tree=tree,
        joint_names=coupling.names,
        joint_scale=np.array(list(coupling.scale.values())),
        servos=servos,
        continuous_servos=continuous_servos,
        coupling=coupling.matrix,
        stated_limits=limits,
        limbs=tuple(build_limb(name, table) for name, table in limb_tables.items()),
        boards=boards,
        tools=tools,
        outputs=outputs,
        obstacles=obstacles,
        park=np.array([poses["park"][name] for name in coupling.names]),
        poses={name: {column[joint]: value for joint, value in pose.items()} for name, pose in poses.items()},
        motion=motion,
        safety=safety,
        gcode=gcode,
        collision=collision,
        walking=read_table(schema.WalkingSettings, "walking", document.get("walking", {})),
        gaits=_read_gaits(sections["gaits"]),
        imu=read_table(schema.ImuTable, "imu", document["imu"]) if "imu" in document else None,
        battery=read_battery(document["battery"], boards) if "battery" in document else None,
        frames={name: table.code for name, table in frames.items()},
        inputs=inputs,
        buttons=buttons,
        boot_program=boot_program,
        shapes=shapes,
    )


def _read_gaits(raws: Mapping[str, Raw]) -> dict[str, schema.GaitTable]:
    for name in raws:
        require_known(f"gaits.{name}", name, get_args(schema.GaitName), "gait")
    return read_tables(schema.GaitTable, "gaits", raws)


def _read_header(document: Raw) -> schema.Header:
    version = document.get("format")
    if isinstance(version, int) and version > schema.FORMAT:  # first: a newer file's keys are unknown too
        raise BadKey(
            "format", f"the file is format {version}, and this release reads {schema.FORMAT}. Upgrade Elastiq."
        )
    keys = schema.Header.__struct_fields__
    known = (*keys, *SECTIONS, "motion", "safety", "collision", "gcode", "walking", "imu", "battery")
    for key in document:
        if key not in known:
            raise BadKey(repr(key[:64])[1:-1], f"unknown key. {suggest(key, known)}")
    return read_table(schema.Header, "", {key: document[key] for key in keys if key in document})


def _build_chains(tree: Tree, limbs: Mapping[str, schema.LimbTable]) -> tuple[Tree, dict[str, Chain]]:
    tips, chains = {}, {}
    for name, table in limbs.items():
        tree, tips[name] = with_tool(tree, name, table)
    for name, tip in tips.items():
        try:
            chains[name] = Chain(tree, tip)
        except InputError as error:
            is_flaw = str(error) in (tree.root_flaw, *tree.flaws.values())
            raise BadKey("urdf" if is_flaw else f"limbs.{name}.tip", str(error)) from error
    return tree, chains


def _read_poses(raws: Mapping[str, Raw], coupling: Coupling) -> dict[str, dict[str, float]]:
    """Values in SI units by joint name. Park is always there, and whole."""
    poses = {"park": dict.fromkeys(coupling.names, 0.0)}
    for name, raw in raws.items():
        if name != "park" and name.casefold() == "park":
            raise BadKey(f"poses.{name}", "the rest pose is spelt in lower case. Write [poses.park].")
        pose = poses.setdefault(name, {})
        for joint, written in raw.items():
            require_known(f"poses.{name}", joint, coupling.names, "driven joint")
            scale = coupling.scale[joint]
            value = read_value(f"poses.{name}.{joint}", written, schema.Number) / scale
            lower, upper = coupling.ranges.get(joint, schema.UNBOUNDED)
            inside = min(max(value, lower), upper)
            pose[joint] = inside if abs(inside - value) * scale <= URDF_ROUNDING else value
        if not pose:
            raise BadKey(f"poses.{name}", "the pose is empty. List joints with their values, or remove it.")
    return poses


def _check_pose(name: str, pose: Mapping[str, float], limits: tuple[Limit, ...]) -> None:
    for limit in limits:
        linear = limit.linear
        if linear.weights.keys() <= pose.keys():
            value = sum(weight * pose[joint] for joint, weight in linear.weights.items())
            if not linear.lower - LIMIT_SLACK <= value <= linear.upper + LIMIT_SLACK:
                joints = list(linear.weights)
                unset = " A joint left out of park rests at 0." if name == "park" and value == 0 else ""
                raise BadKey(
                    f"poses.{name}.{joints[-1]}",
                    f"{limit.complaint(value)}.{unset} Set {' or '.join(joints)} so that it is in range.",
                )
