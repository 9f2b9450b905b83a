"""An MPU6050 and an LSM6DS, emulated as far as Adafruit's drivers use them. Both power up asleep, and read zeros."""

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence

STANDARD_GRAVITY_M_S2 = 9.80665


class EmulatedImu(ABC):
    """It feels `force` (m/s2) and `spin` (rad/s), in its own frame."""

    def __init__(self, power_on: dict[int, int], reset_bit: tuple[int, int]) -> None:
        self.plugged_in = True
        self.force: Sequence[float] = (0.0, 0.0, STANDARD_GRAVITY_M_S2)
        self.spin: Sequence[float] = (0.0, 0.0, 0.0)
        self._power_on, self._reset_bit, self._pointer = power_on, reset_bit, 0
        self.reset()

    def reset(self) -> None:
        self._registers = bytearray(self._power_on.get(register, 0) for register in range(256))

    def write(self, data: bytes) -> None:
        if data:
            self._pointer = data[0]
            self._registers[data[0] : data[0] + len(data) - 1] = data[1:]
            if self._registers[self._reset_bit[0]] & self._reset_bit[1]:
                self.reset()

    def read(self, length: int) -> bytes:
        self._measure(self._registers)
        return bytes(self._registers[self._pointer : self._pointer + length])

    @abstractmethod
    def _measure(self, registers: bytearray) -> None: ...

    def _counts(self, counts_a_g: float, counts_a_dps: float) -> tuple[list[int], list[int]]:
        force = [value / STANDARD_GRAVITY_M_S2 * counts_a_g for value in self.force]
        spin = [math.degrees(value) * counts_a_dps for value in self.spin]
        counts = [min(max(round(value), -32768), 32767) for value in force + spin]
        return counts[:3], counts[3:]


class EmulatedMpu6050(EmulatedImu):
    GYRO_CONFIG, ACCEL_CONFIG, ACCEL_OUT, GYRO_OUT, PWR_MGMT_1, WHO_AM_I = 0x1B, 0x1C, 0x3B, 0x43, 0x6B, 0x75
    RESET, SLEEP = 0x80, 0x40

    def __init__(self) -> None:
        super().__init__({self.PWR_MGMT_1: self.SLEEP, self.WHO_AM_I: 0x68}, (self.PWR_MGMT_1, self.RESET))

    def _measure(self, registers: bytearray) -> None:
        if not registers[self.PWR_MGMT_1] & self.SLEEP:
            accel_range, gyro_range = registers[self.ACCEL_CONFIG] >> 3 & 3, registers[self.GYRO_CONFIG] >> 3 & 3
            force, spin = self._counts(16384 >> accel_range, 131 / 2**gyro_range)
            struct.pack_into(">3h", registers, self.ACCEL_OUT, *force)
            struct.pack_into(">3h", registers, self.GYRO_OUT, *spin)


class EmulatedLsm6ds(EmulatedImu):
    WHO_AM_I, CTRL1_XL, CTRL2_G, CTRL3_C, OUT_G = 0x0F, 0x10, 0x11, 0x12, 0x22
    RESET, AUTO_INCREMENT = 0x01, 0x04
    RANGES_G = (2, 16, 4, 8)

    def __init__(self, identity: int) -> None:
        super().__init__({self.WHO_AM_I: identity, self.CTRL3_C: self.AUTO_INCREMENT}, (self.CTRL3_C, self.RESET))

    def _measure(self, registers: bytearray) -> None:
        accel, gyro = registers[self.CTRL1_XL], registers[self.CTRL2_G]
        if accel >> 4 and gyro >> 4:  # each has a data rate
            force, spin = self._counts(32768 / self.RANGES_G[accel >> 2 & 3], 1000 / 8.75 / 2 ** (gyro >> 2 & 3))
            struct.pack_into("<6h", registers, self.OUT_G, *spin, *force)


def emulate_imu(chip: str) -> EmulatedImu:
    identities = {"lsm6ds3": 0x6A, "lsm6ds33": 0x69, "lsm6ds3trc": 0x6A, "lsm6dsox": 0x6C}
    return EmulatedLsm6ds(identities[chip]) if chip in identities else EmulatedMpu6050()
