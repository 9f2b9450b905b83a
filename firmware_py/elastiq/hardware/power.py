"""Watts, from whichever sensor the machine has, and whether a Raspberry Pi is being throttled."""

import re
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from elastiq.errors import ElastiqError
from elastiq.hardware.buses import HEADER_BUS, RealBuses

_CONTINUOUS_VOLTAGE = 0b110  # in the configuration register of either INA


class PowerSensor(Protocol):
    source: str  # what is measured, and by what

    def watts(self) -> float:
        """One reading. Readings are noisy: average several, taken evenly over the time of interest."""


class Pi5Pmic:
    """The Pi 5's power chip. USB devices, HATs and servos are not on its rails."""

    source = "Pi 5 PMIC (sum of its rails, corrected for conversion losses)"
    _READING = re.compile(r"(\w+)_([AV]) (?:current|volt)\(\d+\)=([-\d.]+)[AV]")
    _GAIN, _OFFSET_W = 1.1451, 0.5879  # fitted against a USB meter by github.com/jfikar/RPi5-power

    def watts(self) -> float:
        values = {(rail, unit): float(value) for rail, unit, value in self._READING.findall(_vcgencmd("pmic_read_adc"))}
        rails = [rail for rail, unit in values if unit == "A" and (rail, "V") in values]
        if not rails:
            raise ElastiqError("`vcgencmd pmic_read_adc` gives no readings. It needs a Pi 5, and the group video.")
        return self._GAIN * sum(values[rail, "A"] * values[rail, "V"] for rail in rails) + self._OFFSET_W


class Hwmon:
    """A sensor that has a kernel driver."""

    def __init__(self, name: str, microwatts_file: Path) -> None:
        self.source = f"hwmon {name}"
        self._file = microwatts_file

    def watts(self) -> float:
        return int(self._file.read_text()) / 1e6


class Rapl:
    """The energy counters of x86 processors. A reading is the mean since the one before."""

    source = "RAPL (processor packages only)"

    def __init__(self, packages: list[Path], clock: Callable[[], float] = time.monotonic) -> None:
        self._packages = packages
        self._ranges_uj = [int((package / "max_energy_range_uj").read_text()) for package in packages]
        self._clock = clock
        self._last = self._sample()

    def watts(self) -> float:
        (then_s, before_uj), self._last = self._last, self._sample()
        now_s, after_uj = self._last
        used_uj = sum((new - old) % wrap for old, new, wrap in zip(before_uj, after_uj, self._ranges_uj, strict=True))
        return used_uj / 1e6 / (now_s - then_s)

    def _sample(self) -> tuple[float, list[int]]:
        return self._clock(), [int((package / "energy_uj").read_text()) for package in self._packages]


class Ina219:
    """Only read, never configured: watts are its shunt's current times its bus voltage."""

    POWER_ON_CONFIG = 0x399F
    _FULL_SCALE = 32_000

    def __init__(self, i2c: Any, address: int, shunt_ohms: float = 0.1) -> None:
        self.source = f"INA219 at {address:#04x} ({shunt_ohms:g} ohm shunt)"
        self._i2c, self._address, self._shunt_ohms = i2c, address, shunt_ohms

    def watts(self) -> float:
        shunt = abs(_read_word(self._i2c, self._address, 0x01, ">h"))  # 10 uV; negative if wired back to front
        if shunt >= self._FULL_SCALE:
            raise ElastiqError(f"The current is beyond the range of the {self.source}. Use an INA260.")
        return shunt * 10e-6 / self._shunt_ohms * self.volts()

    def volts(self) -> float:
        return (_read_word(self._i2c, self._address, 0x02) >> 3) * 4e-3


class Ina260:
    POWER_ON_CONFIG = 0x6127

    def __init__(self, i2c: Any, address: int) -> None:
        self.source = f"INA260 at {address:#04x}"
        self._i2c, self._address = i2c, address

    def watts(self) -> float:
        return _read_word(self._i2c, self._address, 0x03) * 10e-3

    def volts(self) -> float:
        return _read_word(self._i2c, self._address, 0x02) * 1.25e-3


def open_voltmeter(i2c: Any, chip: str, address: int) -> Ina219 | Ina260:
    """Another program may have configured it, but it must still be measuring the voltage over and over."""
    label = f"the battery's {chip.upper()} at {address:#04x}"
    try:
        config = _read_word(i2c, address, 0x00)
    except OSError:
        mend = "Check its wiring, and battery.address; or remove [battery] to run without it"
        raise ElastiqError(f"There is no answer from {label}. {mend}.") from None
    if (config >> 12 == Ina260.POWER_ON_CONFIG >> 12) != (chip == "ina260"):  # an INA219 has no bit 14
        raise ElastiqError(f"Another kind of chip answers for {label}. Correct battery.chip and battery.address.")
    if config & _CONTINUOUS_VOLTAGE != _CONTINUOUS_VOLTAGE:
        raise ElastiqError(f"There are no fresh readings from {label}. Check battery.address, or power it off and on.")
    return Ina260(i2c, address) if chip == "ina260" else Ina219(i2c, address)


def find_sensor(root: Path = Path("/"), i2c: Any = None) -> PowerSensor | None:
    """The first sensor that gives a reading: PMIC, hwmon, INA219 or INA260, RAPL. `root` holds /sys and /dev."""
    for sensor in _candidates(root, i2c):
        try:
            sensor.watts()
        except (ElastiqError, OSError, ValueError):
            continue
        return sensor
    return None


def _candidates(root: Path, i2c: Any) -> Iterator[PowerSensor]:
    yield Pi5Pmic()
    for name, folder in _hwmon_devices(root):
        if name.startswith("ina") or name == "power_meter":  # not a graphics card's or a radio's own sensor
            yield from (Hwmon(name, file) for kind in ("input", "average") for file in folder.glob(f"power1_{kind}"))
    yield from _ina_sensors(root, i2c)
    try:
        zones = sorted(root.glob("sys/class/powercap/intel-rapl:*"))
        if packages := [zone for zone in zones if (zone / "name").read_text().startswith("package")]:
            yield Rapl(packages)
    except PermissionError:  # the counters are root's alone
        return


def _ina_sensors(root: Path, i2c: Any) -> Iterator[PowerSensor]:
    """Known by their configuration register, since an INA219 has no other mark."""
    try:
        i2c = i2c or RealBuses(root).bus(HEADER_BUS)
    except ElastiqError:
        return
    for address in range(0x40, 0x50):
        try:
            config = _read_word(i2c, address, 0x00)
            if config == Ina219.POWER_ON_CONFIG:
                yield Ina219(i2c, address)
            elif config == Ina260.POWER_ON_CONFIG and _read_word(i2c, address, 0xFF) >> 4 == 0x227:
                yield Ina260(i2c, address)
        except TimeoutError:  # a stuck bus would block for a second at every address
            return
        except OSError:
            continue


def _read_word(i2c: Any, address: int, register: int, layout: str = ">H") -> int:
    reply = bytearray(2)
    i2c.writeto_then_readfrom(address, bytes([register]), reply)
    return int(struct.unpack(layout, reply)[0])


UNDER_VOLTAGE = "under-voltage"
_THROTTLE_FLAGS = (UNDER_VOLTAGE, "frequency capped", "throttled", "soft temperature limit")


@dataclass(frozen=True)
class Throttling:
    now: tuple[str, ...]
    since_boot: tuple[str, ...]
    source: str


def read_throttling(root: Path = Path("/")) -> Throttling | None:
    """None on a machine that does not say."""
    if match := re.match(r"throttled=(0x[0-9a-fA-F]+)", _vcgencmd("get_throttled")):
        bits = int(match[1], 16)
        now, since_boot = (
            tuple(flag for bit, flag in enumerate(_THROTTLE_FLAGS, first) if bits >> bit & 1) for first in (0, 16)
        )
        return Throttling(now, since_boot, "vcgencmd get_throttled")
    for name, folder in _hwmon_devices(root):
        if name == "rpi_volt":
            flags = (UNDER_VOLTAGE,) if int((folder / "in0_lcrit_alarm").read_text()) else ()
            return Throttling(flags, flags, "hwmon rpi_volt (present under-voltage only)")
    return None


def _hwmon_devices(root: Path) -> list[tuple[str, Path]]:
    return [(file.read_text().strip(), file.parent) for file in sorted(root.glob("sys/class/hwmon/*/name"))]


def _vcgencmd(command: str) -> str:
    """Its output, which is also where it puts its errors; nothing on a machine without it."""
    try:
        return subprocess.run(["vcgencmd", command], capture_output=True, text=True, timeout=5, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
