"""A note of each board that may be pulsing, so that `elastiq release` needs no robot file.

A note is a file named after the board. It is empty, or holds the systemd invocation whose crash the servos may outlast
and then the channels that may not, or says that a burst was cut short.
"""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from elastiq.hardware.buses import Buses

_NAME = re.compile(r"i2c-(\d+)-(0x[0-7][0-9a-f])\.in-use")
_CUT = "cut"


def note(buses: Buses, bus: int, address: int, hold_through_crash: bool, continuous: Sequence[int] = ()) -> None:
    run = os.environ.get("INVOCATION_ID", "") if hold_through_crash else ""
    _write(buses, bus, address, run and " ".join([run, *map(str, continuous)]))


def note_cut(buses: Buses, bus: int, address: int) -> None:
    """The board's registers may not read back as its pulses, so no other process may carry on from them."""
    _write(buses, bus, address, _CUT)


def was_cut(buses: Buses, bus: int, address: int) -> bool:
    return noted_boards(buses).get((bus, address)) == _CUT


def forget(buses: Buses, bus: int, address: int) -> None:
    for path in _paths(buses, bus, address):
        with contextlib.suppress(OSError):
            path.unlink()


def noted_boards(buses: Buses) -> dict[tuple[int, int], str]:
    """The text of each readable note, by bus and address."""
    notes = {}
    for folder in reversed(buses.record_folders):
        with contextlib.suppress(OSError):
            for path in folder.iterdir():
                if match := _NAME.fullmatch(path.name):
                    notes[int(match[1]), int(match[2], 16)] = path.read_text(errors="replace")
    return notes


def _write(buses: Buses, bus: int, address: int, text: str) -> None:
    for path in _paths(buses, bus, address)[:1]:
        with contextlib.suppress(OSError):  # without a note, release still has the robot file and a search
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)


def _paths(buses: Buses, bus: int, address: int) -> list[Path]:
    return [folder / f"i2c-{bus}-{address:#04x}.in-use" for folder in buses.record_folders]
