"""`$WALK` and `$GAIT`."""

import re

import msgspec

from elastiq.gcode.blocks import AXES, NUMBER, parse_number
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.reports import POSE_SCALE, VELOCITY_SCALE

SPEEDS = "UVW"  # forward and left in mm/s, and the turn in degrees a second

_WORD = re.compile(rf"([{SPEEDS}{AXES}F])({NUMBER})")


class Walk(msgspec.Struct, frozen=True):
    """In SI."""

    velocity: tuple[float, float, float]
    body: dict[int, float]  # by index in AXES; the others keep their values
    feed_m_s: float | None


class ChooseGait(msgspec.Struct, frozen=True):
    name: str


def parse_walk(text: str) -> Walk:
    if rest := _WORD.sub("", text):
        hint = "write a decimal point, and no comma" if "," in rest else "it takes U, V, W, X, Y, Z, A, B, C and F"
        raise Rejected(Code.BAD_NUMBER, f"$WALK cannot read '{rest[:16]}': {hint}, as in $WALK=U100 V0 W12.5")
    words = _WORD.findall(text)
    values = {letter: parse_number(digits) for letter, digits in words}
    if len(values) < len(words):
        raise Rejected(Code.REPEATED_WORD, "a word of $WALK appears twice")
    if values.get("F", 1.0) <= 0:
        raise Rejected(Code.NO_FEED, "F must be above 0")
    forward, left, turn = (
        values.get(letter, 0.0) / scale for letter, scale in zip(SPEEDS, VELOCITY_SCALE, strict=True)
    )
    body = {axis: values[letter] / POSE_SCALE[axis] for axis, letter in enumerate(AXES) if letter in values}
    return Walk((forward, left, turn), body, values["F"] / 60_000 if "F" in values else None)
