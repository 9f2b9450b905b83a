"""Keys that give servos' own positions, as Blender Servo Animation does, in a unit that its files leave unsaid."""

import numpy as np

from elastiq.arrays import Floats
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.text import unescape
from elastiq.hardware.registers import CHANNELS, count_us, prescale_for
from elastiq.motion.keyframes import Keyframes
from elastiq.robot.model import Robot, Servo

_READINGS = {"us": "microseconds", "counts": "the board's counts", "deg": "the degrees of the servos' points"}
UNITS = ("auto", *_READINGS)
ROUNDING = 0.5  # positions are whole numbers, so one may lie this far past an end
NAMED_WEIGHT = 1e5


def servo_of(robot: Robot, text: str) -> int:
    """`text` is ID:NAME, and either may be left out. A name counts first. IDs run through the boards' channels."""
    number, colon, name = text.rpartition(":")
    number, name = (name, "") if not colon and name.isdigit() else (number, unescape(name))
    servos = (*robot.servos, *robot.continuous_servos)
    ids = [str(CHANNELS * list(robot.boards).index(servo.board) + servo.channel) for servo in servos]
    names = [servo.name.casefold() for servo in servos]
    if (plain := name.casefold().replace(" ", "_")) in names:
        return names.index(plain)
    if number in ids:
        return ids.index(number)
    asked = " or ".join([f"named '{name[:64].lower()}'"] * bool(name) + [f"with the ID {number[:8]}"] * bool(number))
    choices = ", ".join(f"{servo.name} ({each})" for servo, each in zip(servos, ids, strict=True))
    raise Rejected(Code.UNSUPPORTED, f"there is no servo {asked}; choose from {choices}")


def split_speeds(indices: list[int], values: Floats, count: int) -> tuple[list[int], Floats, dict[int, Floats]]:
    """The columns whose index is under `count`, with their values; and the others, by continuous servo."""
    kept = [column for column, index in enumerate(indices) if index < count]
    speeds = {index - count: values[:, column] for column, index in enumerate(indices) if index >= count}
    return [indices[column] for column in kept], values[:, kept] if speeds else values, speeds


def joints_of_positions(
    robot: Robot, times_s: Floats, indices: list[int], positions: Floats, unit: str, start: Floats
) -> tuple[Keyframes, str]:
    """The other servos stay where they are, unless they share a joint with these."""
    servos = [(*robot.servos, *robot.continuous_servos)[index] for index in indices]

    def outside(unit: str) -> Floats:
        low, high = np.array([np.sort(_in_unit(robot, servo, unit))[[0, -1]] for servo in servos]).T
        beyond: Floats = np.maximum(low - positions, positions - high) - ROUNDING
        return beyond

    if unit == "auto":
        misfits = {unit: int((outside(unit) > 0.0).sum()) for unit in _READINGS}
        unit = min(misfits, key=misfits.__getitem__)
        if len(alike := [_READINGS[other] for other in misfits if misfits[other] == misfits[unit]]) > 1:
            how = "lie outside the servos' travel as" if misfits[unit] else "could be"
            mend = "say which with --unit us, counts or deg"
            raise Rejected(Code.BAD_NUMBER, f"the positions {how} {' or '.join(alike)}; {mend}")
    if len(strays := np.argwhere(outside(unit) > 0.0)):
        row, column = strays[0]
        ends = _in_unit(robot, servos[column], unit)
        raise Rejected(
            Code.BAD_TARGET,
            f"at {round(times_s[row], 3):g} s, servo {servos[column].name} would be at {positions[row, column]:g}, "
            f"outside {ends.min():.0f} to {ends.max():.0f} in {_READINGS[unit]}",
        )

    turns_deg = np.empty_like(positions)
    for column, (index, servo) in enumerate(zip(indices, servos, strict=True)):
        order = np.argsort(known := _in_unit(robot, servo, unit))
        degrees = np.interp(positions[:, column], known[order], np.take(servo.degrees, order))
        if index < len(robot.servos):
            turns_deg[:, column] = degrees - robot.coupling[index] @ start
        elif unit == "deg":
            mend = "export the positions in microseconds"
            raise Rejected(Code.UNSUPPORTED, f"{servo.name} is a continuous servo, and has no degrees; {mend}")
        else:  # a percent. The position nearest to its still pulse must not make it creep
            is_still = np.abs(positions[:, column] - np.interp(0.0, servo.degrees, known)) <= ROUNDING
            turns_deg[:, column] = np.where(is_still, 0.0, degrees)
    indices, turns_deg, speeds = split_speeds(indices, turns_deg, len(robot.servos))
    weights = np.ones(len(robot.servos))
    weights[indices] = NAMED_WEIGHT
    to_joints = (np.linalg.pinv(robot.coupling * weights[:, None]) * weights)[:, indices]
    joints = np.flatnonzero(np.abs(to_joints).max(axis=1, initial=0.0) > 1e-9).tolist()
    values = start[joints] + turns_deg @ to_joints[joints].T
    note = f"the positions were read as {_READINGS[unit]}, for {', '.join(servo.name for servo in servos)}"
    return Keyframes(times_s, joints, values, speeds), note


def _in_unit(robot: Robot, servo: Servo, unit: str) -> Floats:
    """Its calibration's points."""
    if unit == "deg":
        return np.array([angle + servo.offset_deg for angle in servo.degrees])
    board = robot.boards[servo.board]
    size_us = (
        count_us(prescale_for(board.pwm_hz, board.oscillator_hz), board.oscillator_hz) if unit == "counts" else 1.0
    )
    return np.array([width_us / size_us for width_us in servo.pulses_us])
