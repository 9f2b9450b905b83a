"""Where boards are found: the machine's I2C buses, or emulated ones. One never stands in for the other."""

import os
from pathlib import Path
from typing import Any, BinaryIO

from elastiq.errors import ElastiqError
from elastiq.hardware import locks
from elastiq.hardware.emulated import EmulatedBus, EmulatedChip
from elastiq.hardware.emulated_ina import EmulatedIna
from elastiq.hardware.pins import (
    EmulatedInputLine,
    EmulatedOutputEnable,
    EmulatedOutputLine,
    InputLine,
    OutputEnable,
    OutputLine,
    StopInput,
)

SERVICE_RUNTIME_FOLDER = Path("/run/elastiq")
HEADER_BUS = 1  # the one on pins 3 and 5 of every Raspberry Pi
STANDARD_MODE_HZ = 100_000
FAST_MODE_HZ = 400_000
ENABLE_I2C = "sudo raspi-config nonint do_i2c 0"


class RealBuses:
    """`root` is where /dev and /sys are looked for."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._open: dict[int, Any] = {}

    @property
    def record_folders(self) -> list[Path]:
        """Where boards in use are noted. This process writes to the first."""
        folders = [Path(folder) for folder in [os.environ.get("RUNTIME_DIRECTORY")] if folder]
        folders += [Path(folder, "elastiq") for folder in [os.environ.get("XDG_RUNTIME_DIR")] if folder]
        return [*folders, self._root / SERVICE_RUNTIME_FOLDER.relative_to("/")]

    def bus(self, number: int) -> Any:
        """A `busio.I2C`."""
        if number not in self._open:
            self.device_file(number)
            from adafruit_extended_bus import ExtendedI2C

            self._open[number] = ExtendedI2C(number, frequency=None)
        return self._open[number]

    def connect(self, number: int, address: int, oscillator_hz: float | None = None) -> Any:
        """The bus on which a board is expected."""
        return self.bus(number)

    def connect_ina(self, number: int, address: int, chip: str, charged_v: float) -> Any:
        """The bus on which a battery's sensor is expected."""
        return self.bus(number)

    def device_file(self, number: int) -> Path:
        path = self._root / f"dev/i2c-{number}"
        try:
            path.open("r+b", buffering=0).close()
        except FileNotFoundError:
            raise ElastiqError(
                f"There is no I2C bus {number} (/dev/i2c-{number}). On a Raspberry Pi, enable I2C with `{ENABLE_I2C}` "
                "and reboot; its pins 3 and 5 are bus 1. To run with no hardware, add --simulate."
            ) from None
        except OSError as error:
            raise ElastiqError(
                f"Cannot open /dev/i2c-{number}: {error.strerror}. Run `sudo adduser $USER i2c` and log in again."
            ) from None
        return path

    def clock_hz(self, number: int) -> int:
        """The speed that the device tree gives the bus, or else the slowest usual one."""
        path = self._root / f"sys/bus/i2c/devices/i2c-{number}/of_node/clock-frequency"
        return int.from_bytes(path.read_bytes(), "big") if path.exists() else STANDARD_MODE_HZ

    def lock(self, number: int, address: int, label: str) -> BinaryIO | None:
        return locks.lock_board(self.device_file(number), address, label)

    def owner(self, number: int, address: int) -> int | None:
        return locks.board_owner(self.device_file(number), address)

    def output_enable(self, gpio_chip: str, line: int, enabled: bool) -> OutputEnable:
        return OutputEnable(gpio_chip, line, enabled)

    def input_line(self, gpio_chip: str, line: int, active_high: bool) -> InputLine:
        return InputLine(gpio_chip, line, active_high)

    def stop_input(self, gpio_chip: str, line: int) -> StopInput:
        return StopInput(gpio_chip, line)

    def output_line(self, gpio_chip: str, line: int, high: bool) -> OutputLine:
        return OutputLine(gpio_chip, line, high)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].deinit()


class EmulatedBuses:
    """A chip appears wherever one is expected. With a `state_folder`, processes share the chips and their locks."""

    def __init__(self, state_folder: Path | None = None, clock_hz: int = FAST_MODE_HZ) -> None:
        self.record_folders = [state_folder] if state_folder else []
        self.pins: dict[int, EmulatedOutputEnable] = {}
        self._folder = state_folder
        self._clock_hz = clock_hz
        self._buses: dict[int, EmulatedBus] = {}
        if state_folder:
            try:
                state_folder.mkdir(parents=True, exist_ok=True)
                for path in state_folder.glob("i2c-*-0x*.chip"):
                    _, number, address = path.stem.split("-")
                    self.chip(int(number), int(address, 16))
            except OSError as error:
                raise ElastiqError(
                    f"Cannot keep emulated boards in {state_folder}: {error.strerror}. Check its permissions."
                ) from error

    def bus(self, number: int) -> EmulatedBus:
        return self._buses.setdefault(number, EmulatedBus())

    def chip(self, number: int, address: int) -> EmulatedChip:
        chips = self.bus(number).chips
        if address not in chips:
            chips[address] = EmulatedChip(self._chip_file(number, address))
        return chips[address]

    def connect(self, number: int, address: int, oscillator_hz: float | None = None) -> EmulatedBus:
        """The chip runs at `oscillator_hz`, unless it was given a true rate of its own."""
        chip = self.chip(number, address)
        if oscillator_hz and chip.oscillator_hz is None:
            chip.oscillator_hz = oscillator_hz
        return self.bus(number)

    def connect_ina(self, number: int, address: int, chip: str, charged_v: float) -> EmulatedBus:
        path = self._folder / "battery.volts" if self._folder else None
        self.bus(number).sensors.setdefault(address, EmulatedIna(chip, charged_v, path))
        return self.bus(number)

    def clock_hz(self, number: int) -> int:
        return self._clock_hz

    def lock(self, number: int, address: int, label: str) -> BinaryIO | None:
        path = self._chip_file(number, address)
        return locks.lock_board(path, address, label) if path else None

    def owner(self, number: int, address: int) -> int | None:
        path = self._chip_file(number, address)
        return locks.board_owner(path, address) if path and path.exists() else None

    def output_enable(self, gpio_chip: str, line: int, enabled: bool) -> EmulatedOutputEnable:
        self.pins[line] = EmulatedOutputEnable(enabled)
        return self.pins[line]

    def input_line(self, gpio_chip: str, line: int, active_high: bool) -> EmulatedInputLine:
        return EmulatedInputLine(self._folder / f"input-{line}" if self._folder else None)

    def stop_input(self, gpio_chip: str, line: int) -> EmulatedInputLine:
        return self.input_line(gpio_chip, line, active_high=True)

    def output_line(self, gpio_chip: str, line: int, high: bool) -> EmulatedOutputLine:
        return EmulatedOutputLine(self._folder / f"gpio-{line}.level" if self._folder else None, high)

    def close(self) -> None:
        pass

    def _chip_file(self, number: int, address: int) -> Path | None:
        return self._folder / f"i2c-{number}-{address:#04x}.chip" if self._folder else None


Buses = RealBuses | EmulatedBuses


def open_buses(simulate: bool) -> Buses:
    if not simulate:
        return RealBuses()
    folder = os.environ.get("ELASTIQ_SIM_DIR")
    return EmulatedBuses(Path(folder) if folder else None)
