"""Where a limb's tip really goes, as a function of the errors that measurements can reveal.

A servo told to go to s goes to s + offset + gain * (s - middle of its travel), and each length is off by a constant.
"""

from dataclasses import dataclass

import numpy as np

from elastiq.arrays import Floats
from elastiq.calibrate.editor import Changes, file_number, new_points
from elastiq.errors import InputError
from elastiq.kinematics.frames import drive_of, rotation_from_rpy, unit_axis
from elastiq.robot.geometry import MM_PER_M
from elastiq.robot.model import Limb, Robot

# How far off each kind of value usually is, after calibration with a protractor and a ruler.
OFFSET_SPREAD_DEG, GAIN_SPREAD, LINK_SPREAD_MM, TOOL_SPREAD_MM, BASE_SPREAD_MM = 4.0, 0.06, 3.0, 5.0, 2.0
LEAST_LENGTH_MM = 0.5  # a smaller part of a joint's position is 0 by design


@dataclass(frozen=True)
class Unknown:
    label: str
    unit: str
    spread: float


class TipModel:
    """`errors` holds one value for each of `unknowns`: the offsets, the gains, the lengths, then the tool's x y z."""

    def __init__(self, robot: Robot, limb: Limb) -> None:
        self.robot, self.limb = robot, limb
        rows = robot.coupling[:, limb.columns]
        # Servos that share a joint must be corrected alike, or they would fight: each follows the first of them.
        self._leaders = {index: _leader(rows, index) for index in np.flatnonzero(rows.any(axis=1)).tolist()}
        self.servo_indices = [index for index, (leader, _) in self._leaders.items() if leader == index]
        if len(self.servo_indices) != len(limb.columns):
            raise InputError(
                f"Limb {limb.name} has more servos than joints, in a way that a fit cannot share out among them. "
                "Calibrate each servo with `elastiq calibrate` instead."
            )
        self.servos = [robot.servos[index] for index in self.servo_indices]
        self.coupling: Floats = rows[self.servo_indices]
        self._to_joints = np.linalg.inv(self.coupling)
        self._middles_deg = np.array([(servo.degrees[0] + servo.degrees[-1]) / 2 for servo in self.servos])
        self.unknowns = [Unknown(f"servo {servo.name} offset", "deg", OFFSET_SPREAD_DEG) for servo in self.servos]
        self.unknowns += [Unknown(f"servo {servo.name} gain", "%", 100 * GAIN_SPREAD) for servo in self.servos]
        self._lengths: list[tuple[int, int]] = []  # (place in the chain, axis); the place after the last is the tool
        self._has_tool = limb.chain.tip == f"{limb.name} tool"
        self._add_lengths()
        self.spreads = np.array([unknown.spread for unknown in self.unknowns])

    def _add_lengths(self) -> None:
        joints = self.limb.chain.joints
        first = joints.index(self.limb.chain.moving_joints[0])  # what comes before may carry other limbs too
        tool = len(joints) - self._has_tool
        for place in range(first, tool + 1):
            for axis, letter in enumerate("xyz"):
                if place == tool:
                    self.unknowns.append(Unknown(f"tool {letter}", "mm", TOOL_SPREAD_MM))
                elif (long := abs(joints[place].xyz[axis]) * MM_PER_M > LEAST_LENGTH_MM) or place == first:
                    spread = LINK_SPREAD_MM if long else BASE_SPREAD_MM
                    self.unknowns.append(Unknown(f"joint {joints[place].name} {letter}", "mm", spread))
                else:
                    continue
                self._lengths.append((place, axis))

    def true_degrees(self, errors: Floats, servo_deg: Floats) -> Floats:
        count = len(self.servos)
        degrees: Floats = servo_deg + errors[:count] + errors[count : 2 * count] / 100 * (servo_deg - self._middles_deg)
        return degrees

    def tips(self, errors: Floats, servo_deg: Floats) -> tuple[Floats, Floats]:
        """The tip in mm for each row of servo angles, (n, 3), and its derivative by each error, (n, 3, unknowns)."""
        chain, count = self.limb.chain, len(servo_deg)
        by_name = {joint.name: joint for joint in chain.tree.joints}
        q = self.true_degrees(errors, servo_deg) @ self._to_joints.T
        shifts_mm = self._shifts_mm(errors)
        position, rotation = np.zeros((count, 3)), np.tile(np.eye(3), (count, 1, 1))
        frames, screws = [], []
        for joint, shift_mm in zip(chain.joints, shifts_mm, strict=False):
            frames.append(rotation)
            position = position + rotation @ (MM_PER_M * np.array(joint.xyz) + shift_mm)
            rotation = rotation @ rotation_from_rpy(joint.rpy)
            if joint.kind != "fixed":
                drive, axis = drive_of(joint, by_name), unit_axis(joint)
                column = chain.joint_names.index(drive.leader)
                values = drive.multiplier * q[:, column] + drive.offset
                screws.append((joint.kind, column, drive.multiplier * rotation @ axis, position))
                if joint.kind == "prismatic":
                    position = position + MM_PER_M * values[:, None] * (rotation @ axis)
                else:
                    rotation = rotation @ _turns(axis, values)
        frames.append(rotation)
        position = position + rotation @ shifts_mm[-1]

        by_joint = np.zeros((count, 3, len(chain.joint_names)))
        for kind, column, direction, origin in screws:
            by_joint[:, :, column] += (
                MM_PER_M * direction if kind == "prismatic" else np.cross(direction, position - origin)
            )
        by_offset = by_joint @ self._to_joints
        by_gain = by_offset * (servo_deg - self._middles_deg)[:, None, :] / 100
        by_length = np.stack([frames[place][:, :, axis] for place, axis in self._lengths], axis=2)
        return position, np.concatenate([by_offset, by_gain, by_length], axis=2)

    def changes(self, errors: Floats) -> Changes:
        """What makes the robot file describe the limb as it is. Pulse widths stay, and so do the servos' safe ends."""
        changes: Changes = {}
        for index, (leader, ratio) in self._leaders.items():
            servo, column = self.robot.servos[index], self.servo_indices.index(leader)
            if errors[column] or errors[column + len(self.servos)]:
                degrees = ratio * self.true_degrees(errors, np.array(servo.degrees)[:, None] / ratio)[:, column]
                changes |= new_points(servo, degrees, servo.pulses_us)
        joints = self.limb.chain.joints
        for place, shift_mm in enumerate(self._shifts_mm(errors)):
            if shift_mm.any():
                old_m = joints[place].xyz if place < len(joints) else (0.0, 0.0, 0.0)
                is_tool = place == len(joints) - self._has_tool
                key = ("limbs", self.limb.name, "tool_xyz_mm") if is_tool else ("joints", joints[place].name, "xyz_mm")
                changes[key] = [file_number(part) for part in MM_PER_M * np.array(old_m) + shift_mm]
        return changes

    def _shifts_mm(self, errors: Floats) -> Floats:
        shifts_mm = np.zeros((len(self.limb.chain.joints) + 1, 3))
        for (place, axis), error in zip(self._lengths, errors[2 * len(self.servos) :], strict=True):
            shifts_mm[place, axis] = error
        return shifts_mm


def _leader(rows: Floats, index: int) -> tuple[int, float]:
    """The first servo whose angle is in proportion to this one's, and the proportion."""
    for other, row in enumerate(rows[:index]):
        if row.any() and np.allclose(rows[index], (ratio := rows[index] @ row / (row @ row)) * row):
            return other, float(ratio)
    return index, 1.0


def _turns(axis: Floats, angles: Floats) -> Floats:
    """Rodrigues' formula, for many angles about one axis."""
    cross, angles = np.cross(np.eye(3), axis), angles[:, None, None]
    turns: Floats = np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * (cross @ cross)
    return turns
