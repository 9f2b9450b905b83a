"""A caller's arguments, checked and put in the wire's units. Each mistake is an `InputError` that names its mend."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Set
from typing import Any

from elastiq.errors import InputError
from elastiq.gcode.blocks import AXES, without_label
from elastiq.gcode.numbering import sets_line_number
from elastiq.gcode.reports import POSE_SCALE, WIRE_PER_SI, RobotInfo
from elastiq.gcode.text import code_of, escape_name, index_of_name

Point = Iterable[float | None]  # x, y, z, and optionally roll, pitch, yaw; an angle that is None is left out
Targets = Point | Mapping[str, Point]  # one limb's, or several limbs' by name

DECIMALS = 6
MAX_SECONDS = 1_000_000
# No servo robot comes near these, so a value that reaches one was given in the wire's unit.
LIMITS = {"m": 10.0, "m/s": 2.0, "rad": 6.3, "rad/s": 6.3}

_MEANT = {"m": "mm", "m/s": "mm/s", "rad": "degrees", "rad/s": "degrees a second"}
_POSE = tuple(zip(AXES, ("x", "y", "z", "roll", "pitch", "yaw"), ("m",) * 3 + ("rad",) * 3, POSE_SCALE, strict=True))


def digits(value: float, decimals: int = DECIMALS) -> str:
    return f"{value:z.{decimals}f}".rstrip("0").rstrip(".")


def number(value: Any, what: str) -> float:
    try:
        if math.isfinite(value) and not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise _wrong(value, what, "a finite number")


def quantity(value: Any, what: str, unit: str) -> float:
    """`unit` is one of LIMITS."""
    amount, limit = value if type(value) is float else number(value, what), LIMITS[unit]
    if -limit < amount < limit:
        return amount
    raise InputError(unit_doubt(number(value, what), what, unit))


def unit_doubt(value: float, what: str, unit: str) -> str:
    mend = f"math.radians({value:g})" if unit.startswith("rad") else f"{value / 1000:g}"
    return f"{what} is in {unit}, and {value:g} {unit} is too much; for {value:g} {_MEANT[unit]}, pass {mend}"


def seconds(value: Any, what: str, may_be_0: bool = True) -> float:
    if not 0.0 <= (amount := number(value, what)) <= MAX_SECONDS or not (amount or may_be_0):
        raise _wrong(value, what, f"{'from 0' if may_be_0 else 'above 0, and up'} to {MAX_SECONDS:,} seconds")
    return amount


def whole(value: Any, what: str, allowed: range, meaning: str) -> int:
    if not (amount := number(value, what)).is_integer() or int(amount) not in allowed:
        raise _wrong(value, what, meaning)
    return int(amount)


def flag(value: Any, what: str) -> bool:
    """Python would take "off" for true, and None for false."""
    if getattr(value, "ndim", 0) or value not in (0, 1):
        raise _wrong(value, what, "True or False")
    return bool(value)


def name(value: Any, what: str) -> str:
    if not (isinstance(value, str) and value):
        raise _wrong(value, what, "a name")
    return value


def by_name(values: Any, what: str, example: str) -> Mapping[str, Any]:
    if not (hasattr(values, "items") and (named := dict(values.items()))):
        raise _wrong(values, what, f"a dict with one name or more, such as {example}")
    for key in named:
        name(key, f"each key of {what}")
    return named


def sequence(values: Any) -> list[Any] | None:
    """None for what is no sequence, or only by accident: text, or a collection with no order."""
    if type(values) is not tuple and isinstance(values, str | bytes | bytearray | Set | Mapping):
        return None
    try:
        return [None if value is None else float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        return None


def pose(point: Any, what: str, may_turn: bool = True, decimals: int = DECIMALS) -> list[str]:
    """Its axis words."""
    values = sequence(point)
    if values is None or len(values) not in (3, 6 if may_turn else 3) or None in values[:3]:
        raise _wrong(point, what, "the numbers (x, y, z)" + " or (x, y, z, roll, pitch, yaw)" * may_turn)
    words = []
    for value, (letter, part, unit, scale) in zip(values, _POSE, strict=False):
        if value is not None:
            words.append(letter + digits(quantity(value, part, unit) * scale, decimals))
    return words


def feed(speed_m_s: Any) -> str:
    if (speed := quantity(speed_m_s, "speed", "m/s")) < 1e-10:  # or it would be written as 0
        raise _wrong(speed_m_s, "speed", "above 0 m/s")
    return "F" + digits(speed * 60_000)


def only(names: tuple[str, ...], what: str) -> str:
    if len(names) != 1:
        raise InputError(f"say which {what}: {', '.join(names)}" if names else f"this robot has no {what}")
    return names[0]


def limb_index(info: RobotInfo, limb: Any) -> int:
    if limb is None and len(info.limbs) == 1:
        return 0
    return index_of_name(only(info.limbs, "limb") if limb is None else name(limb, "limb"), info.limbs, "limb")


def targets(info: RobotInfo, target: Any, limb: Any, decimals: int = DECIMALS) -> str:
    """Each limb's L word and axis words."""
    if type(target) is not tuple and isinstance(target, Mapping):
        if limb is not None or not target:
            raise InputError("give either one target and its `limb`, or a mapping of limbs to targets")
        return "".join([_target(info, point, name(key, "a limb"), decimals) for key, point in target.items()])
    return _target(info, target, limb, decimals)


def _target(info: RobotInfo, point: Any, limb: Any, decimals: int) -> str:
    words, index = pose(point, "a target", True, decimals), limb_index(info, limb)
    if len(words) > 3 and info.goals[index] == "position":
        raise InputError(f"{info.limbs[index]} has the goal 'position' and takes only x, y, z; pass `target[:3]`")
    return f"L{index + 1}{''.join(words)}"


def joints(info: RobotInfo, values: Any) -> tuple[str, str]:
    """As a list on the wire, and a doubt of their unit. That is no refusal yet: a winch may turn many times."""
    items, doubt = [], ""
    for key, given in by_name(values, "the joints", f"{{{next(iter(info.joints), 'elbow')!r}: 0.1}}").items():
        index, value = index_of_name(key, info.joints, "joint"), number(given, key)
        items.append(f"{escape_name(info.joints[index])}:{digits(value * WIRE_PER_SI[info.units[index]])}")
        if abs(value) >= LIMITS[unit := "rad" if info.units[index] == "deg" else "m"]:
            doubt = unit_doubt(value, key, unit)
    return ",".join(items), doubt


def percents(speeds: Any) -> str:
    items = []
    for key, given in by_name(speeds, "the speeds", "{'wheel': 0.5}").items():
        if abs(share := number(given, key)) > 1.0:
            raise _wrong(given, key, "a share of full speed, from -1 to 1")
        items.append(f"{escape_name(key)}:{digits(100 * share)}")
    return ",".join(items)


def code(line: Any) -> str:
    """One line of the protocol, as `code_of` gives it."""
    if not isinstance(line, str):
        raise _wrong(line, "a line", "a str")
    if len(line.splitlines()) > 1:
        raise InputError("send takes one line at a time")
    text = without_label(code_of(line.encode(errors="replace")))
    if "*" in text or ("M" in text and sets_line_number(text.encode())):
        raise InputError("leave out line numbers and checksums: the client adds its own")
    return text


def _wrong(value: Any, what: str, wanted: str) -> InputError:
    return InputError(f"{what} must be {wanted}, not {' '.join(reprlib.repr(value).split())}")
