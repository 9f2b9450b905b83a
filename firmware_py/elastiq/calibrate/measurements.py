"""The CSV of commanded and measured tip positions."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.calibrate.tip_model import TipModel
from elastiq.errors import ElastiqError, InputError
from elastiq.kinematics.frames import rotation_from_rpy, transform
from elastiq.robot.geometry import MM_PER_M
from elastiq.tables import Table, read_table

MAX_POINTS = 20_000
MEASURED = [f"measured_{axis}" for axis in "xyz"]
COMMANDED = [f"commanded_{axis}" for axis in "xyz"]
ANGLES = [f"commanded_{angle}" for angle in "abc"]
PULSE_SLACK_US = 10.0  # a rounded pulse may lie a step beyond a servo's last point
JOINTS_FIXED_BY = {"position": 3, "pitch": 4, "axis": 5, "pose": 6}

_WORDS = {"measured": ("measured", "meas", "actual"), "commanded": ("commanded", "command", "cmd", "target")}
_ALIASES = {letter: f"commanded_{letter}" for letter in "xyzabc"} | {
    alias: f"{meaning}_{letter}"
    for meaning, words in _WORDS.items()
    for word in words
    for letter in "xyzabc"
    for alias in (f"{word}_{letter}", f"{letter}_{word}", f"{word}{letter}")
}


@dataclass(frozen=True)
class Measurements:
    servo_deg: Floats
    measured_mm: Floats
    lines: Ints
    receipt: str  # a comment for the robot file, if a fit will change what the rows' commands mean
    assumption: str


def pulse_columns(model: TipModel) -> list[str]:
    return [f"{servo.name}_us" for servo in model.servos]


def read_measurements(path: Path, model: TipModel, robot_text: str = "") -> Measurements:
    """What was commanded is taken from the pulse widths if the file has them, else the joints, else the targets."""
    robot, limb = model.robot, model.limb
    pulses, joints = pulse_columns(model), limb.chain.joint_names
    optional = dict.fromkeys(COMMANDED, "mm") | dict.fromkeys(ANGLES, "deg") | dict.fromkeys(pulses, "us")
    optional |= {robot.joint_names[column]: robot.joint_unit(column) for column in limb.columns}
    table = read_table(path, dict.fromkeys(MEASURED, "mm"), optional, _ALIASES)
    measured_mm, assumption = table.stack(MEASURED), ""
    try:
        if len(measured_mm) > MAX_POINTS:
            raise InputError(f"has more than the limit of {MAX_POINTS} points. A few dozen are enough.")
        _require_within_reach(table, model)
        receipt = _receipt(measured_mm)
        if _has(table, pulses):
            servo_deg, receipt = _from_pulses(table, model), ""
        elif receipt in robot_text:
            raise InputError(
                f"{robot.path} has already been fitted to these points, so their commands now mean other pulses. "
                "Measure afresh, or go back to the file's backup."
            )
        elif _has(table, joints):
            servo_deg = _from_joints(table, model)
        elif _has(table, COMMANDED):
            servo_deg = _from_targets(table, model)
            if limb.goal != "position" and not _has(table, ANGLES):
                assumption = "There are no columns a, b and c, so the tool is taken to have kept its angles at park."
        else:
            raise InputError(f"does not say what was commanded. Add the columns x,y,z, or {','.join(joints)}.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Measurements(servo_deg, measured_mm, table.lines, receipt, assumption)


def _receipt(measured_mm: Floats) -> str:
    values = np.sort(measured_mm.round(1).ravel()) + 0.0
    digest = hashlib.blake2b(values.astype("<f8").tobytes(), digest_size=4).hexdigest()
    return f"Fitted to the measurements {digest}, which must not be applied twice."


def _has(table: Table, names: list[str]) -> bool:
    missing = [name for name in names if name not in table.columns]
    if 0 < len(missing) < len(names):
        raise InputError(f"has only some of the columns {', '.join(names)}. Add {', '.join(missing)}.")
    return not missing


def _require_within_reach(table: Table, model: TipModel) -> None:
    absurd = np.abs(table.stack(MEASURED)).max(axis=1) > 100 * MM_PER_M * model.limb.chain.reach_m
    if absurd.any():
        raise InputError(f"line {table.lines[absurd][0]} is far beyond the robot's reach. Give lengths in mm.")


def _from_pulses(table: Table, model: TipModel) -> Floats:
    columns = []
    for servo, name in zip(model.servos, pulse_columns(model), strict=True):
        widths_us = table.columns[name]
        outside = (widths_us < min(servo.pulses_us) - PULSE_SLACK_US) | (
            widths_us > max(servo.pulses_us) + PULSE_SLACK_US
        )
        if outside.any():
            raise InputError(
                f"line {table.lines[outside][0]}: {name} is {widths_us[outside][0]:g}, outside that servo's points. "
                "Check that the measurements are of this robot."
            )
        columns.append(servo.degrees_at(widths_us))
    return np.column_stack(columns)


def _from_joints(table: Table, model: TipModel) -> Floats:
    q = table.stack(model.limb.chain.joint_names) / model.robot.joint_scale[model.limb.columns]
    servo_deg = q @ model.coupling.T
    for servo, degrees in zip(model.servos, servo_deg.T, strict=True):
        if (outside := (degrees < servo.degrees[0] - 1) | (degrees > servo.degrees[-1] + 1)).any():
            raise InputError(
                f"line {table.lines[outside][0]} is beyond the travel of servo {servo.name}, so it cannot have been "
                "commanded. Correct it, or delete the row."
            )
    return servo_deg


def _from_targets(table: Table, model: TipModel) -> Floats:
    """Solve the rows in turn from park, as the controller did."""
    limb = model.limb
    q = model.robot.park[limb.columns]
    rotation, rows, solver = limb.chain.forward(q)[:3, :3], [], limb.solver()
    angles = np.radians(table.stack(ANGLES)) if _has(table, ANGLES) else None
    for index, xyz_mm in enumerate(table.stack(COMMANDED)):
        try:
            q = solver.solve(
                transform(rotation if angles is None else rotation_from_rpy(angles[index]), xyz_mm / MM_PER_M), q
            )
        except ElastiqError as error:
            raise InputError(
                f"line {table.lines[index]} cannot have been commanded ({error}) Correct it, or delete the row."
            ) from None
        rows.append(q)
    servo_deg: Floats = np.array(rows) @ model.coupling.T
    by_servo = model.tips(0 * model.spreads, servo_deg)[1][:, :, : len(model.servos)]
    if np.count_nonzero(np.abs(by_servo).max(axis=(0, 1)) > 0.1) > JOINTS_FIXED_BY[limb.goal]:
        raise InputError(
            f"limb {limb.name} can reach a target in many ways, so targets do not say where its joints were. Add the "
            f"columns {','.join(limb.chain.joint_names)}, or collect the points with `elastiq calibrate --measure`."
        )
    return servo_deg
