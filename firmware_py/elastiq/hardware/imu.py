"""An MPU6050 or an LSM6DS, through Adafruit's drivers."""

import importlib
import math
from typing import Any, Protocol

from elastiq.errors import ElastiqError
from elastiq.hardware.buses import Buses
from elastiq.hardware.faults import BusFault

Triple = tuple[float, float, float]

# By the robot file's name: the driver's module and class, and the usual address.
DRIVERS = {
    "mpu6050": ("adafruit_mpu6050", "MPU6050", 0x68),
    "lsm6ds3": ("adafruit_lsm6ds.lsm6ds3", "LSM6DS3", 0x6A),
    "lsm6ds33": ("adafruit_lsm6ds.lsm6ds33", "LSM6DS33", 0x6A),
    "lsm6ds3trc": ("adafruit_lsm6ds.lsm6ds3trc", "LSM6DS3TRC", 0x6A),
    "lsm6dsox": ("adafruit_lsm6ds.lsm6dsox", "LSM6DSOX", 0x6A),
}
BIAS_READINGS = 16
LARGEST_BIAS_RAD_S = math.radians(20)  # more than this, and the robot is being moved
MPU6050_21_HZ = 4  # its filter's setting, below half of the loop's usual rate


class ImuSettings(Protocol):
    @property
    def chip(self) -> str: ...
    @property
    def bus(self) -> int: ...
    @property
    def address(self) -> int | None: ...


def address_of(settings: ImuSettings) -> int:
    return settings.address or DRIVERS[settings.chip][2]


class Imu:
    """Open it while the robot is still: that is when it measures `gyro_bias`."""

    def __init__(self, settings: ImuSettings, buses: Buses) -> None:
        module, name, _ = DRIVERS[settings.chip]
        self._label = f"the {name} at {address_of(settings):#04x} on bus {settings.bus}"
        try:
            self._driver: Any = getattr(importlib.import_module(module), name)(
                buses.bus(settings.bus), address_of(settings)
            )
            if settings.chip == "mpu6050":
                self._driver.filter_bandwidth = MPU6050_21_HZ
            spins = [self._driver.gyro for _ in range(BIAS_READINGS)]
        except (OSError, ValueError):
            mend = "Check its wiring, and imu.address; or remove [imu] to walk without it"
            raise ElastiqError(f"There is no answer from {self._label}. {mend}.") from None
        except RuntimeError:
            raise ElastiqError(f"Another kind of chip answers for {self._label}. Correct imu.chip.") from None
        x, y, z = (sum(axis) / BIAS_READINGS for axis in zip(*spins, strict=True))
        self.gyro_bias: Triple = (x, y, z) if math.hypot(x, y, z) < LARGEST_BIAS_RAD_S else (0.0, 0.0, 0.0)

    def read(self) -> tuple[Triple, Triple]:
        """The specific force in m/s2, which points up at rest, and the spin in rad/s. Raises BusFault."""
        try:
            force, spin = self._driver.acceleration, self._driver.gyro
        except OSError as error:
            raise BusFault(f"{self._label} does not answer ({error.strerror}). Check its wiring") from None
        if not any(force):  # a dip in its supply puts it back to sleep
            raise BusFault(f"{self._label} has stopped measuring. Check its supply, and restart the service")
        return force, spin
