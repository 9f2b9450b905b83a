"""Talking to one PCA9685 without disturbing it. Adafruit's driver rewrites MODE1 as soon as it is constructed."""

import errno
import struct
from typing import Any

from elastiq.hardware import registers as reg
from elastiq.hardware.faults import BusFault, BusStuck, explain

_ATTEMPTS = 3


def describe(bus: int, address: int, name: str = "") -> str:
    return (
        f"board {name!r} (I2C bus {bus}, address {address:#04x})" if name else f"I2C bus {bus}, address {address:#04x}"
    )


class Chip:
    """Each transaction is tried again after a passing error, and raises `BusFault` after a lasting one."""

    def __init__(self, i2c: Any, address: int, label: str) -> None:
        self.label = label
        self._i2c, self._address = i2c, address  # only one thread uses the bus, so it is never locked

    def write(self, data: bytes | bytearray) -> None:
        try:
            self._i2c.writeto(self._address, data)
        except OSError as error:
            self._retry(error, self._i2c.writeto, data)

    def read(self, register: int, length: int = 1) -> bytearray:
        request, reply = register.to_bytes(), bytearray(length)
        try:
            self._i2c.writeto_then_readfrom(self._address, request, reply)
        except OSError as error:
            self._retry(error, self._i2c.writeto_then_readfrom, request, reply)
        return reply

    def store(self, register: int, value: int) -> None:
        self.write(bytes([register, value]))

    def channel_words(self) -> list[tuple[int, int]]:
        """Every channel's ON and OFF."""
        if self.read(reg.MODE1)[0] & reg.AUTO_INCREMENT:
            data = self.read(reg.LED0, reg.LED_END - reg.LED0)
        else:
            data = bytearray().join(self.read(register) for register in range(reg.LED0, reg.LED_END))
        return list(struct.iter_unpack("<HH", data))

    def is_pca9685(self) -> bool:
        """The chip has no identity register, but its four group addresses are all but never changed."""
        return all(self.read(reg.SUBADR1 + index)[0] == value for index, value in enumerate(reg.POWER_ON_ADDRESSES))

    def require_pca9685(self) -> None:
        if not self.is_pca9685():
            raise BusFault(
                f"The device at {self.label} is not a PCA9685, or shares its address with another chip. "
                "Power sensors also use 0x40: move one of the two with its address pads."
            )

    def turn_off(self) -> None:
        """Every output low once its pulse has ended. It works in any mode, and leaves the ON counts as they are.

        The datasheet does not say that this one byte is enough under OCH, so it is sent again with OCH clear. The first
        one makes sure that a half-loaded channel is off, should clearing OCH let it through.
        """
        self.store(reg.ALL_LED_OFF_H, reg.FULL >> 8)
        if (mode := self.read(reg.MODE2)[0]) & reg.CHANGE_ON_ACK:
            self.store(reg.MODE2, mode & ~reg.CHANGE_ON_ACK)
            self.store(reg.ALL_LED_OFF_H, reg.FULL >> 8)
            self.store(reg.MODE2, mode)

    def turn_off_channel(self, channel: int) -> None:
        """All four of its registers are written, as OCH needs."""
        self.write(bytes([reg.LED0 + 4 * channel, 0, 0, 0, reg.FULL >> 8]))

    def _retry(self, error: OSError, transaction: Any, *buffers: bytes | bytearray) -> None:
        for _ in range(_ATTEMPTS - 1):
            if error.errno == errno.ETIMEDOUT:  # that attempt has already blocked for a second
                break
            try:
                transaction(self._address, *buffers)
                return
            except OSError as next_error:
                error = next_error
        raise explain(self.label, error) from error


def find_boards(i2c: Any, bus: int) -> list[int]:
    """The addresses at which a PCA9685 answers, found by reading alone.

    From 0x70 up lie the all-call address and bus multiplexers, which would take a register's number as a command.
    """
    found = []
    for address in range(0x40, reg.ALL_CALL_ADDRESS):
        try:
            if Chip(i2c, address, describe(bus, address)).is_pca9685():
                found.append(address)
        except BusStuck:  # every other address would block for a second too
            raise
        except BusFault:
            continue
    return found
