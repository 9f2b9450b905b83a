"""The GPIO lines of tools and outputs, and the notes by which `elastiq release` finds them with no robot file."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from elastiq.errors import ElastiqError
from elastiq.hardware.buses import Buses
from elastiq.hardware.pins import DEFAULT_GPIO_CHIP


class Wire(NamedTuple):
    gpio_chip: str
    gpio: int
    high_when_on: bool
    rests_on: bool  # while no service runs

    @classmethod
    def of(cls, gpio_chip: str, table: Mapping[str, Any]) -> "Wire":
        """From the keys of a tool or an output."""
        return cls(gpio_chip, table["gpio"], table.get("active") != "low", table.get("safe") == "on")


class OutputLines:
    """Each line is at rest from the moment that it is taken, and again once they are closed."""

    def __init__(self, buses: Buses, wires: Iterable[Wire]) -> None:
        self._wires, self._lines = list(wires), []
        with contextlib.ExitStack() as held:
            for index, wire in enumerate(self._wires):
                self._lines.append(buses.output_line(wire.gpio_chip, wire.gpio, wire.rests_on == wire.high_when_on))
                held.callback(self._lines[-1].close)
                held.callback(self._rest, buses, index)
                _note(buses, wire)
            self._held = held.pop_all()

    def set(self, index: int, on: bool) -> None:
        """Raises OSError."""
        self._lines[index].set(on == self._wires[index].high_when_on)

    def close(self) -> None:
        self._held.close()

    def _rest(self, buses: Buses, index: int) -> None:
        with contextlib.suppress(OSError):  # the note stays, for `elastiq release`
            self.set(index, self._wires[index].rests_on)
            for path in _notes(buses, self._wires[index].gpio):
                path.unlink()


def wires_in(document: Mapping[str, Any]) -> list[Wire]:
    """Those that can be made out in a robot file that has not been checked."""
    wires = []
    for section in "outputs", "tools":
        with contextlib.suppress(AttributeError):
            gpio_chip = str(document.get("safety", {}).get("gpio_chip", DEFAULT_GPIO_CHIP))
            for table in document.get(section, {}).values():
                if isinstance(table, dict) and type(table.get("gpio")) is int:
                    wires.append(Wire.of(gpio_chip, table))
    return wires


def release_lines(buses: Buses, named: Iterable[Wire]) -> Iterator[str | ElastiqError]:
    """Put each line at rest that is named or noted. A note wins, as the file may have been edited since."""
    wires = {wire.gpio: wire for wire in named}
    for path in _notes(buses, "*"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            noted = msgspec.json.decode(path.read_bytes(), type=Wire)
            wires[noted.gpio] = noted
    for wire in wires.values():
        try:
            OutputLines(buses, [wire]).close()
        except ElastiqError as error:
            yield error
        else:
            yield f"GPIO {wire.gpio}: {'on, which is its safe state' if wire.rests_on else 'off'}"


def _note(buses: Buses, wire: Wire) -> None:
    for folder in buses.record_folders[:1]:
        with contextlib.suppress(OSError):  # without a note, release still has the robot file
            folder.mkdir(exist_ok=True)
            (folder / f"gpio-{wire.gpio}.output").write_bytes(msgspec.json.encode(wire))


def _notes(buses: Buses, gpio: int | str) -> Iterator[Path]:
    for folder in reversed(buses.record_folders):
        with contextlib.suppress(OSError):
            yield from sorted(folder.glob(f"gpio-{gpio}.output"))
