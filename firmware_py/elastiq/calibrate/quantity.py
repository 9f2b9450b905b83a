"""What a person should measure to learn a servo's angle, in words."""

from dataclasses import dataclass

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.frames import link_poses, unit_axis
from elastiq.robot.model import Robot

_TOWARDS = (("forward", "back"), ("left", "right"), ("up", "down"))
_SEEN_FROM = (("the front", "behind"), ("its left", "its right"), ("above", "below"))


@dataclass(frozen=True)
class Quantity:
    """`Servo.degrees` = weight * the measured value + shift."""

    instructions: str
    unit: str
    weight: float = 1.0


def quantity_for(robot: Robot, index: int) -> Quantity:
    servo, weights = robot.servos[index], robot.coupling[index] / robot.joint_scale
    columns = np.flatnonzero(weights).tolist()
    name, unit, weight = robot.joint_names[columns[-1]], robot.joint_unit(columns[-1]), float(weights[columns[-1]])
    low, high = sorted(end / weight + 0.0 for end in (servo.degrees[0], servo.degrees[-1]))
    span = f"The file has it go from {low:.0f} to {high:.0f} {unit}."
    if name not in {joint.name for joint in robot.tree.joints}:
        return Quantity(f"Measure the angle of its horn, from any zero that suits you. {span}", unit, weight)
    terms = [f"{weights[column] / weight:g} * {robot.joint_names[column]}".removeprefix("1 * ") for column in columns]
    what = f"joint {name}, against the link before it" if len(terms) == 1 else f"the sum {' + '.join(terms)}"
    return Quantity(f"Measure {what}. {span}\n{_sense(robot, name)}", unit, weight)


def _sense(robot: Robot, name: str) -> str:
    joint = next(joint for joint in robot.tree.joints if joint.name == name)
    poses = link_poses(robot.tree, {})
    axis, origin = poses[joint.child][:3, :3] @ unit_axis(joint), poses[joint.child][:3, 3]
    if joint.kind == "prismatic":
        return f"With every joint at 0, positive slides it {_words(axis, _TOWARDS)}."
    for limb in robot.limbs:
        if joint.child in limb.chain.links:
            for link in limb.chain.links[limb.chain.links.index(joint.child) :]:
                arm = poses[link][:3, 3] - origin
                if np.linalg.norm(sweep := np.cross(axis, arm)) > 0.3 * np.linalg.norm(arm) + 1e-6:
                    pointing, turning = _words(np.cross(sweep, axis), _TOWARDS), _words(sweep, _TOWARDS)
                    return f"With every joint at 0 its link points {pointing}, and positive swings it {turning}."
    return f"With every joint at 0, positive is anticlockwise seen from {_words(axis, _SEEN_FROM)}."


def _words(vector: Floats, names: tuple[tuple[str, str], ...]) -> str:
    parts = vector / np.linalg.norm(vector)
    return " and ".join(pair[int(part < 0)] for part, pair in zip(parts, names, strict=True) if abs(part) > 0.38)
