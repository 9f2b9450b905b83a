"""Keyframes on the wire: `$KEYS` names the columns, each `$KEY` adds rows, and `$PLAY` checks and runs them all."""

import re
from array import array
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.gcode.blocks import MAX_VALUE, NUMBER
from elastiq.gcode.positions import UNITS, joints_of_positions, servo_of, split_speeds
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.text import index_of_name, unescape
from elastiq.motion.keyframes import Keyframes
from elastiq.motion.moves import Refusal, Refused
from elastiq.robot.model import Robot

MAX_VALUES = 4_000_000

_ROW = re.compile(rf"{NUMBER}:(?:{NUMBER})?(?:,(?:{NUMBER})?)*")


class _Columns(NamedTuple):
    indices: list[int]  # of joints or, with a unit, of servos. The continuous servos are numbered on from those
    unit: str


class KeyTable:
    """One link's, from `$KEYS` until `$PLAY`."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._numbers = robot, array("d")
        self._columns: _Columns | None = None

    def begin(self, text: str) -> None:
        self._columns, self._numbers, robot = None, array("d"), self._robot
        names, at, unit = text.partition("@")
        if at and unit.lower() not in UNITS:
            raise Rejected(Code.UNSUPPORTED, f"the unit after @ must be one of {', '.join(UNITS)}")
        known = [servo.name for servo in robot.servos] if at else list(robot.joint_names)
        known += [servo.name for servo in robot.continuous_servos]
        if at:
            indices = [servo_of(robot, name) for name in names.split(",")]
        else:
            indices = [index_of_name(unescape(name), known, "joint") for name in names.split(",")]
        if twice := [index for place, index in enumerate(indices) if index in indices[:place]]:
            raise Rejected(Code.REPEATED_WORD, f"{known[twice[0]]} appears twice")
        self._columns = _Columns(indices, unit.lower())

    def add(self, text: str) -> None:
        """A refused line forgets the table, so that it cannot be played with a gap."""
        columns, self._columns, numbers = self._begun(), None, self._numbers
        width = 1 + len(columns.indices)
        for row in text.split("/"):
            cells = row.replace(":", ",").split(",")
            if not _ROW.fullmatch(row) or len(cells) != width or not (numbers or all(cells)):
                raise Rejected(
                    Code.BAD_NUMBER, f"'{row[:24]}' should be a time and {width - 1} values, as in 0.5:10,-3"
                )
            if float(cells[0]) < 0.0 or (numbers and float(cells[0]) <= numbers[-width]):
                raise Rejected(Code.BAD_NUMBER, f"the times must rise from 0 or later, and {cells[0][:24]} does not")
            if len(numbers) + width > MAX_VALUES:
                raise Rejected(Code.TOO_LONG, f"the keys hold over {MAX_VALUES} numbers; split them")
            values = [float(cell) if cell else numbers[column - width] for column, cell in enumerate(cells)]
            if max(map(abs, values)) >= MAX_VALUE:
                raise Rejected(Code.BAD_NUMBER, f"a number in '{row[:24]}' is too large")
            numbers.extend(values)
        self._columns = columns

    def take(self, start: Floats) -> tuple[Keyframes, str]:
        """The keys, and a note of how they were read. `start` is the joints that they set out from."""
        (indices, unit), numbers = self._begun(), self._numbers
        self._columns, self._numbers = None, array("d")
        if not numbers:
            raise Refused(Refusal.TARGET, "there is no key to play; send $KEY first")
        rows = np.frombuffer(numbers).reshape(-1, 1 + len(indices))
        if unit:
            return joints_of_positions(self._robot, rows[:, 0], indices, rows[:, 1:], unit, start)
        joints, values, speeds = split_speeds(indices, rows[:, 1:], len(self._robot.joint_names))
        return Keyframes(rows[:, 0], joints, values / self._robot.joint_scale[joints], speeds), ""

    def _begun(self) -> _Columns:
        if self._columns is None:
            raise Rejected(Code.MISSING_WORD, "keyframes begin with their columns, as in $KEYS=jaw,neck")
        return self._columns
