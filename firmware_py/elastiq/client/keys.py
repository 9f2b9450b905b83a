"""Keyframes as lines of the protocol."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from elastiq.client.arguments import by_name, digits, sequence
from elastiq.errors import InputError
from elastiq.gcode.reports import WIRE_PER_SI, RobotInfo
from elastiq.gcode.text import escape_name, index_of_name

LINE_CHARACTERS = 480  # at 115200 baud, a stop waits 45 ms at most behind one


class Keys(NamedTuple):
    """In the wire's units."""

    heading: str  # what follows `$KEYS=`
    times_s: Sequence[float]
    columns: Sequence[Sequence[float]]

    def lines(self) -> Iterator[tuple[str, float]]:
        """Each line, and the share of the keys that has gone with it."""
        yield f"$KEYS={self.heading}", 0.0
        line, earlier = "", [""] * len(self.columns)
        for index, (time_s, *values) in enumerate(zip(self.times_s, *self.columns, strict=True)):
            cells = [digits(value, 2) for value in values]
            changed = ("" if cell == old else cell for cell, old in zip(cells, earlier, strict=True))
            row, earlier = f"{digits(time_s, 6)}:{','.join(changed)}", cells
            if line and len(line) + len(row) > LINE_CHARACTERS:
                yield f"$KEY={line[1:]}", index / len(self.times_s)
                line = ""
            line += f"/{row}"
        yield f"$KEY={line[1:]}", 1.0
        yield "$PLAY", 1.0


def keys_of(
    info: RobotInfo, times: Iterable[float], joints: Mapping[str, Iterable[float]], continuous: Iterable[str] = ()
) -> Keys:
    """From seconds, and radians, metres or shares of a continuous servo's full speed."""
    scales = {name: WIRE_PER_SI[unit] for name, unit in zip(info.joints, info.units, strict=True)}
    known = list(scales := scales | dict.fromkeys(continuous, 100.0))
    times_s = _numbers("times", times)
    if not times_s:
        raise InputError("give at least one time")
    if (index := first_out_of_order(times_s)) is not None:
        raise InputError(f"the times must rise from 0 or later, but times[{index}] is {times_s[index]:g}")
    names, columns = [], []
    for name, given in by_name(joints, "the joints", f"{{{known[0]!r}: angles}}").items():
        joint, values = known[index_of_name(name, known, "joint")], _numbers(name, given)
        if len(values) != len(times_s):
            raise InputError(f"{name} has {len(values)} values for {len(times_s)} times")
        names.append(escape_name(joint))
        columns.append([value * scales[joint] for value in values])
    return Keys(",".join(names), times_s, columns)


def first_out_of_order(times_s: Sequence[float]) -> int | None:
    earlier = -1e-6
    for index, time_s in enumerate(times_s):
        if round(time_s, 6) <= earlier:
            return index
        earlier = round(time_s, 6)
    return None


def _numbers(name: str, values: Iterable[float]) -> list[float]:
    numbers = sequence(values)
    if numbers is None or None in numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"{name} must be a sequence of finite numbers")
    return numbers
