"""Turning the outputs off from outside the service: after it has ended, or while it is running."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from elastiq.bounded_toml import MAX_FILE_BYTES, parse_toml
from elastiq.errors import ElastiqError
from elastiq.files import read_text
from elastiq.hardware import records
from elastiq.hardware import registers as reg
from elastiq.hardware.buses import HEADER_BUS, Buses
from elastiq.hardware.chip import Chip, describe, find_boards
from elastiq.hardware.output_lines import Wire, release_lines, wires_in
from elastiq.hardware.pins import DEFAULT_GPIO_CHIP

_LONGEST_PERIOD_S = reg.COUNTS * reg.count_us(reg.PRESCALES[-1], reg.SLOWEST_OSCILLATOR_HZ) / 1e6


@dataclass
class Wiring:
    """The little of a robot file that releasing needs: the OE line, if any, of each bus and address, and outputs."""

    boards: dict[tuple[int, int], int | None] = field(default_factory=dict)
    gpio_chip: str = DEFAULT_GPIO_CHIP
    outputs: list[Wire] = field(default_factory=list)


def read_wiring(path: Path) -> Wiring:
    """Looks at nothing else, so that a mistake elsewhere in the file does not stand in the way."""
    document = parse_toml(read_text(path, MAX_FILE_BYTES), path)
    try:
        boards = {
            (board.get("bus", HEADER_BUS), board.get("address", 0x40)): board.get("output_enable_gpio")
            for board in document["boards"].values()
        }
        if boards and all(type(bus) is int and type(at) is int and 0x40 <= at <= 0x7F for bus, at in boards):
            return Wiring(boards, document.get("safety", {}).get("gpio_chip", DEFAULT_GPIO_CHIP), wires_in(document))
    except (KeyError, AttributeError, TypeError):
        pass
    raise ElastiqError(f"{path}: cannot tell its boards.")


def release_boards(buses: Buses, wiring: Wiring) -> Iterator[str | ElastiqError]:
    """Turn off each board that is noted as in use or is in `wiring`, and say how each went. Knowing of none, search.

    As a unit's stop hook, it leaves alone a board that another program owns, or that is to hold through this crash.
    """
    result = os.environ.get("SERVICE_RESULT")  # systemd sets it for stop hooks alone
    crashed_run = os.environ.get("INVOCATION_ID") if result not in (None, "success") else None
    notes = records.noted_boards(buses)
    boards = dict.fromkeys(notes) | wiring.boards
    if not wiring.boards and not (result and notes):
        try:
            boards |= dict.fromkeys(_search(buses))
        except ElastiqError as error:
            if not boards:  # noted ones may be on another bus, and will report for themselves
                yield error

    lines, is_owned = set(), False
    for (bus, address), line in boards.items():
        label = describe(bus, address)
        run, *continuous = notes.get((bus, address), "").split(" ")
        if crashed_run and run == crashed_run and _end_channels(buses, bus, address, continuous):
            yield f"{label}: left holding for the restarted service (hold_through_crash)"
            continue
        try:
            chip = Chip(buses.connect(bus, address), address, label)
            owner = buses.owner(bus, address)
            is_owned |= owner is not None
            if owner is None:
                lines.add(line)
                chip.turn_off()
                records.forget(buses, bus, address)
                yield f"{label}: off"
            elif result:
                yield f"{label}: left to process {owner}, which is using it"
            else:
                _shut_out_owner(chip)
                yield f"{label}: off. Process {owner} still owns it; a service will want $X and then M17 P1"
        except ElastiqError as error:
            yield error
    if not is_owned:  # an owner holds its lines, and makes them safe as soon as it finds itself shut out
        yield from release_lines(buses, wiring.outputs)
    yield from _raise_output_enable(buses, wiring.gpio_chip, [line for line in lines if type(line) is int])


def _end_channels(buses: Buses, bus: int, address: int, channels: list[str]) -> bool:
    """A continuous servo would go on turning. False if the whole board must be turned off instead."""
    try:
        for channel in channels:
            Chip(buses.connect(bus, address), address, describe(bus, address)).turn_off_channel(
                int(channel) % reg.CHANNELS
            )
    except (ElastiqError, ValueError):
        return False
    return True


def _search(buses: Buses) -> list[tuple[int, int]]:
    if found := find_boards(buses.bus(HEADER_BUS), HEADER_BUS):
        return [(HEADER_BUS, address) for address in found]
    raise ElastiqError(f"No PCA9685 answers on I2C bus {HEADER_BUS}. Name the robot file, or run `elastiq doctor`.")


def _shut_out_owner(chip: Chip) -> None:
    """The owner's next burst would turn the outputs on again.

    Without auto-increment a burst lands in one register and starts nothing, and the service takes the changed mode as a
    fault. Sleeping the chip would do that too, but could cut a pulse short.
    """
    chip.turn_off()
    chip.store(reg.MODE1, 0)
    chip.turn_off()  # a burst may have slipped in between


def _raise_output_enable(buses: Buses, gpio_chip: str, lines: list[int]) -> Iterator[ElastiqError]:
    """The one way to stop a board whose bus has failed."""
    if lines:
        time.sleep(_LONGEST_PERIOD_S)  # lets the last pulses end
    for line in lines:
        try:
            buses.output_enable(str(gpio_chip), line, enabled=False).close()
        except ElastiqError as error:
            yield error
