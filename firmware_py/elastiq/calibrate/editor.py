"""Changes to a user's robot file: whole or not at all, with its comments kept and a backup left."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from tomlkit.items import InlineTable

from elastiq.arrays import Floats
from elastiq.bounded_toml import parse_toml
from elastiq.errors import InputError
from elastiq.files import read_bytes, read_text, write_atomically
from elastiq.robot.load import MAX_FILE_BYTES, parse_robot
from elastiq.robot.model import LIMIT_SLACK, Robot, Servo
from elastiq.robot.presets import find_robot_file

Changes = dict[tuple[str, str, str], Any]  # `[section.name]` `key = value`, by (section, name, key); None removes it

POSE_MARGIN_RAD = 2e-3  # more than rounding a mended pose to 0.01 degrees can undo
REHEARSAL_NOTE = "This is a simulation. Its answers are saved, but the servos that it changes are marked nominal."


@dataclass(frozen=True)
class Draft:
    text: str
    robot: Robot
    mended_poses: tuple[str, ...]  # a sentence for each value that had to move into the servos' new travel


class RobotEditor:
    """In a `rehearsal`, servos whose points change become nominal, so that made-up answers never reach real gears."""

    def __init__(self, name_or_path: str | Path, rehearsal: bool = False) -> None:
        self._rehearsal = rehearsal
        self.path = find_robot_file(name_or_path)
        if self.path != Path(name_or_path):
            raise InputError(
                f"{name_or_path} is a preset, which stays as it is. Make your own copy with "
                f"`elastiq init my_robot.toml --preset {self.path.stem}`, and use that."
            )
        self.robot = parse_robot(self.text(), self.path, check_poses=False)
        self.backup: Path | None = None

    def text(self) -> str:
        return read_text(self.path, MAX_FILE_BYTES)

    def draft(self, changes: Changes, note: str = "") -> Draft:
        """The file as it is now on disk, changed and checked but not saved. A `note` goes on top as a comment."""
        if self._rehearsal:
            changed = [name for _, name, key in changes if key == "points"]
            changes = {place: value for place, value in changes.items() if place[2] != "nominal"}
            changes |= {("servos", name, "nominal"): True for name in changed}
        original = self.text()
        parse_toml(original, self.path)  # it may have changed since it was opened, and tomlkit has no limits
        text = _edit(original.replace("\r\n", "\n"), changes)
        pose_changes, mended = _mend_poses(parse_robot(text, self.path, check_poses=False))
        text = (f"# {note}\n" if note else "") + _edit(text, pose_changes)
        if "\r\n" in original:
            text = text.replace("\n", "\r\n")
        return Draft(text, parse_robot(text, self.path), mended)

    def save(self, draft: Draft) -> None:
        if self.backup is None:
            names = (self.path.with_name(f"{self.path.name}.{number}.bak") for number in itertools.count(1))
            backup = next(name for name in names if not name.exists())
            write_atomically(backup, read_bytes(self.path, MAX_FILE_BYTES))
            self.backup = backup
        write_atomically(self.path, draft.text.encode())
        self.robot = draft.robot


def new_points(servo: Servo, degrees: Iterable[float], pulses_us: Iterable[float]) -> Changes:
    """`degrees` are in the terms of `Servo.degrees`."""
    points = [
        [file_number(angle + servo.offset_deg), file_number(pulse_us)]
        for angle, pulse_us in sorted(zip(degrees, pulses_us, strict=True))
    ]
    return {("servos", servo.name, "points"): points}


def file_number(value: float) -> float:
    """To a hundredth, and without a trailing .0."""
    rounded = round(float(value), 2)
    return int(rounded) if rounded.is_integer() else rounded


def pose_changes(robot: Robot, name: str, old: Floats, new: Floats) -> Changes:
    moved = np.flatnonzero(np.abs(new - old) * robot.joint_scale >= 0.005)
    return {("poses", name, robot.joint_names[i]): file_number(new[i] * robot.joint_scale[i]) for i in moved}


def _edit(text: str, changes: Changes) -> str:
    for (section, name, key), value in changes.items():
        document: Any = tomlkit.parse(text)
        if name in document.get(section, {}):
            if value is None:
                del document[section][name][key]
            else:
                document[section][name][key] = value
            text = document.as_string()
        elif isinstance(document.get(section), InlineTable):
            document[section][name] = tomlkit.inline_table().add(key, value)
            text = document.as_string()
        else:  # at the end, where a new heading cannot capture keys or comments that belong to another table
            text = f"{text.rstrip()}\n\n{tomlkit.dumps({section: {name: {key: value}}})}"
    return text


def _mend_poses(robot: Robot) -> tuple[Changes, tuple[str, ...]]:
    changes: Changes = {}
    sentences = []
    for name, pose in robot.poses.items():
        left_out = [index for index in range(len(robot.joint_names)) if index not in pose]
        binding = ~robot.limit_rows[:, left_out].any(axis=1)
        old = robot.pose(name)
        new = _into_limits(old, robot.limit_rows[binding], robot.limit_lower[binding], robot.limit_upper[binding])
        for key, value in pose_changes(robot, name, old, new).items():
            changes[key], index = value, robot.joint_names.index(key[2])
            sentences.append(
                f"Pose {name} is now out of range, so its {key[2]} goes from "
                f"{old[index] * robot.joint_scale[index]:.1f} to {value:.1f} {robot.joint_unit(index)}."
            )
    return changes, tuple(sentences)


def _into_limits(q: Floats, rows: Floats, lower: Floats, upper: Floats) -> Floats:
    """Step onto each broken limit in turn, which converges whenever the limits leave any room."""
    q = q.copy()
    for _ in range(200):
        values = rows @ q
        excess = values - np.clip(values, lower, upper)
        if np.abs(excess).max(initial=0.0) <= LIMIT_SLACK:
            break
        worst = np.abs(excess).argmax()
        q -= rows[worst] * (excess[worst] + np.copysign(POSE_MARGIN_RAD, excess[worst])) / (rows[worst] @ rows[worst])
    return q
