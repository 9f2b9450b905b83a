"""The text of a first robot file, from a URDF or from lengths measured with a ruler."""

import json
import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from elastiq.calibrate.editor import file_number
from elastiq.calibrate.link_tables import link_tables
from elastiq.calibrate.tip_model import TipModel
from elastiq.calibrate.tips import gripper_joints, obvious_tips
from elastiq.errors import InputError
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.tree import Joint
from elastiq.kinematics.urdf import read_urdf
from elastiq.robot.geometry import file_scale
from elastiq.robot.load import parse_robot
from elastiq.robot.model import Robot
from elastiq.robot.schema import FORMAT

CHANNELS = 16
CENTRE_US, NOMINAL_US_PER_DEG, NOMINAL_TRAVEL_DEG = 1500, 2000 / 180, 170
MOST_LINKS = 6
PITCH_JOINTS = ("shoulder", "elbow", "wrist", *(f"wrist_{number}" for number in range(2, MOST_LINKS - 1)))

_OPENING = """\
# {origin}
#
# Nominal, to be set on your robot: each servo's channel, its points (`elastiq calibrate`), and the poses.
# Lengths are in millimetres and angles in degrees.
format = {format}
name = {name}
"""
_GCODE = """
[gcode]
default_feed_mm_min = 1200    # for a job that gives no F
"""


def from_lengths(path: Path, lengths_mm: Sequence[float], goal: str | None) -> str:
    """An arm that turns on its base, with a shoulder at the first length and a hinge after each other but the last."""
    if not 3 <= len(lengths_mm) <= MOST_LINKS + 1:
        raise InputError(
            f"--lengths needs 3 to {MOST_LINKS + 1} numbers: the shoulder's height, then each link from axis to axis, "
            "the last one to the tip. For example: --lengths 70,120,120,90"
        )
    if not (0 <= lengths_mm[0] <= 5000 and all(5 <= length <= 5000 for length in lengths_mm[1:])):
        raise InputError("--lengths are in millimetres: each link from 5 to 5000, and the shoulder's height from 0.")
    hinges = PITCH_JOINTS[: len(lengths_mm) - 1]
    ranges = {"base": (-85, 85), "shoulder": (-80, 85), "elbow": (-30, 135)} | dict.fromkeys(hinges[2:], (-85, 85))
    text = _opening(
        path, "An arm measured with a ruler. x is forward, y left and z up; with every joint at 0 it points up."
    )
    text += f"\n[joints.base]\naxis = [0, 0, 1]              # positive turns left\nrange = {list(ranges['base'])}\n"
    for parent, name, length_mm in zip(("base", *hinges), hinges, lengths_mm, strict=False):
        text += f'\n[joints.{name}]\nparent = "{parent}"\nxyz_mm = [0, 0, {file_number(length_mm)}]\n'
        text += f"axis = [0, 1, 0]              # positive leans forward\nrange = {list(ranges[name])}\n"
    text += _limb("arm", hinges[-1], goal or ("position" if len(hinges) == 2 else "pitch"))
    text += f"tool_xyz_mm = [0, 0, {file_number(lengths_mm[-1])}]\n"
    joints = [
        Joint(name, "revolute", "", "", lower=math.radians(low), upper=math.radians(high))
        for name, (low, high) in ranges.items()
    ]
    text += _electrics(joints) + _GRIPPER_HINT.format(channel=len(joints))
    bends = dict.fromkeys(hinges[2:], 45 / max(len(hinges) - 2, 1))
    park, ready = {"base": 0, "shoulder": -20, "elbow": 110} | bends, {"base": 0, "shoulder": 10, "elbow": 80} | bends
    return text + _GCODE + _poses(park, ready)


def from_urdf(path: Path, urdf: Path, tips: Sequence[str], goal: str | None) -> str:
    tree = read_urdf(urdf)
    try:
        chains = [Chain(tree, tip) for tip in tips or obvious_tips(tree)]
    except InputError as error:
        raise InputError(f"{urdf}: {error}") from None
    text = _opening(path, "Targets are in the frame of the URDF's root link.")
    text += f"urdf = {_quoted(Path(os.path.relpath(urdf.absolute(), path.resolve().parent)).as_posix())}\n"
    names = ["arm"] if len(chains) == 1 else _names([chain.tip for chain in chains])
    for name, chain in zip(names, chains, strict=True):
        text += _limb(
            name, chain.tip, goal or ("pose" if len(chain.joint_names) >= 6 and len(chains) == 1 else "position")
        )
    in_limbs = [joint for chain in chains for joint in chain.independent_joints]
    others = [joint for joint in tree.joints if joint.kind != "fixed" and joint.mimic is None]
    grippers = set(gripper_joints(tree)) - {joint.name for joint in in_limbs}
    text += _electrics(list(dict.fromkeys(in_limbs + others)), grippers)
    pose = _dexterous_pose(robot := parse_robot(text, path, check_poses=False))
    return text + _GCODE + _poses(pose, pose) + link_tables(urdf, robot)


def _opening(path: Path, origin: str) -> str:
    return _OPENING.format(origin=origin, format=FORMAT, name=_quoted(path.stem))


def _limb(name: str, tip: str, goal: str) -> str:
    comment = '# "position", "pitch", "axis" or "pose": the more it fixes, the more joints it needs'
    return f"\n[limbs.{name}]\ntip = {_quoted(tip)}\n{f'goal = {_quoted(goal)}':29} {comment}\n"


def _electrics(joints: Sequence[Joint], grippers: Collection[str] = ()) -> str:
    boards = ["main", *(f"board_{number + 1}" for number in range(1, math.ceil(len(joints) / CHANNELS)))]
    text = ""
    for index, board in enumerate(boards):
        text += f"\n[boards.{board}]\nbus = 1\naddress = {0x40 + index:#x}\npwm_hz = 50\noscillator_hz = 25_000_000\n"
    text += "\n# Servo degrees are the weighted sum of joints: change the weights for a gear or a linkage.\n"
    text += "# Points are [servo degrees, microseconds], and their ends bound the servo's travel."
    for index, (name, joint) in enumerate(zip(_names([joint.name for joint in joints]), joints, strict=True)):
        weight, lower_deg, upper_deg = _nominal_travel(joint)
        half_us = round((upper_deg - lower_deg) / 2 * NOMINAL_US_PER_DEG)
        points = [[file_number(lower_deg), CENTRE_US - half_us], [file_number(upper_deg), CENTRE_US + half_us]]
        unit = "  # degrees per mm" if joint.kind == "prismatic" else ""
        drives = f"joints = {{ {_key(joint.name)} = {weight:g} }}{unit}"
        if name == joint.name and name in grippers and joint.kind != "prismatic":
            drives = "# A gripper. With no `joints` it is a plain servo, which M280 and Client.gripper move."
        text += (
            f'\n[servos.{name}]\nboard = "{boards[index // CHANNELS]}"\nchannel = {index % CHANNELS}\n'
            f"{drives}\npoints = {points}\n"
            "max_speed_dps = 90\nmax_accel_dps2 = 450\nnominal = true\n"
        )
    return text


_GRIPPER_HINT = """
# A servo that drives no joint, such as a gripper, needs only:
# [servos.gripper]
# channel = {channel}
# points = [[0, 1200], [60, 1800]]
# nominal = true
"""


def _nominal_travel(joint: Joint) -> tuple[float, float, float]:
    """A weight, and the ends of as much of the joint's range as one servo covers."""
    lower, upper = joint.lower * file_scale(joint.kind), joint.upper * file_scale(joint.kind)
    if not lower < upper:
        raise InputError(f"Joint {joint.name} has no room between its limits. Widen them, or make it a fixed joint.")
    weight = float(f"{NOMINAL_TRAVEL_DEG / (upper - lower):.3g}") if joint.kind == "prismatic" else 1.0
    half = NOMINAL_TRAVEL_DEG / 2
    middle = weight * (lower + upper) / 2 if math.isfinite(upper - lower) else min(max(0, lower + half), upper - half)
    return weight, max(weight * lower, middle - half), min(weight * upper, middle + half)


def _dexterous_pose(robot: Robot) -> dict[str, float]:
    """Near mid-travel, but bent enough that each tip can move every way."""
    lower, upper = np.array([[servo.degrees[0], servo.degrees[-1]] for servo in robot.servos]).T
    servo_deg = (lower + upper) / 2
    for limb in robot.limbs:
        model = TipModel(robot, limb)
        mine = model.servo_indices
        shares = np.random.default_rng(0).choice([-0.3, -0.15, 0.0, 0.15, 0.3], (2000, len(mine)))
        candidates = servo_deg[mine] + shares * (upper - lower)[mine]
        by_servo = model.tips(0 * model.spreads, candidates)[1][:, :, : len(mine)]
        mobility = np.linalg.svd(by_servo, compute_uv=False)[:, -1]
        servo_deg[mine] = candidates[((mobility + 1e-9) * np.prod(1 - 2 * shares**2, axis=1)).argmax()]
    values = np.linalg.solve(robot.coupling, servo_deg) * robot.joint_scale
    return dict(zip(robot.joint_names, values.round(1).tolist(), strict=True))


def _poses(park: Mapping[str, float], ready: Mapping[str, float]) -> str:
    text = ""
    for heading, pose in (
        ("[poses.park]                  # set this to where the robot rests unpowered: M17 takes it up there", park),
        ("[poses.ready]                 # well inside the workspace, for the demo and the calibration's checks", ready),
    ):
        text += f"\n{heading}\n" + "".join(f"{_key(name)} = {file_number(value)}\n" for name, value in pose.items())
    return text


def _names(urdf_names: Sequence[str]) -> list[str]:
    """Distinct names that can stand in a G-code line."""
    names: list[str] = []
    for given in urdf_names:
        name = re.sub(r"[^A-Za-z0-9]+", "_", given).strip("_")[:56] or "unnamed"
        names.append(f"{name}_{len(names) + 1}" if name.lower() in map(str.lower, names) else name)
    return names


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is a TOML string


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)
