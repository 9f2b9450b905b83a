"""A PCA9685 and an I2C bus, emulated register by register, for the real Adafruit drivers to talk to."""

import errno
import mmap
import os
import struct
from collections.abc import Callable, Iterable
from pathlib import Path

from elastiq.hardware import registers as reg
from elastiq.hardware.emulated_imu import EmulatedImu
from elastiq.hardware.emulated_ina import EmulatedIna
from elastiq.hardware.faults import NO_ACKNOWLEDGE

_STATE_BYTES = 256


class EmulatedChip:
    """With a `path` the registers live in that file, so that the chip outlasts the process as a real one does.

    `registers` are what drives the outputs. Where the datasheet is silent about OCH, the worst is assumed: the bytes of
    a half-loaded channel wait without end, show when read back, and take effect if OCH is cleared. ALL_LED is no
    exception to the rule of four.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.oscillator_hz: float | None = None  # the true rate; None until somebody says, which means nominal
        self.plugged_in = True
        self.cut_pulses = 0  # how often the oscillator was stopped under a running pulse train
        self.registers = memoryview(_map(path) if path else bytearray(_STATE_BYTES))
        self.before_change: Callable[[], None] | None = None
        self._pointer = 0
        self._waiting: dict[int, int] = {}  # by register
        if not self.registers[reg.PRE_SCALE]:  # never 0 in a chip that has had power
            self.reset()

    def reset(self) -> None:
        """What a dip in the supply does."""
        if self.before_change:
            self.before_change()
        self._waiting.clear()
        state = bytearray(_STATE_BYTES)
        state[: reg.LED0] = bytes([reg.POWER_ON_MODE1, reg.PUSH_PULL]) + reg.POWER_ON_ADDRESSES
        state[reg.LED0 : reg.LED_END] = struct.pack("<HH", 0, reg.FULL) * reg.CHANNELS
        state[reg.PRE_SCALE] = reg.POWER_ON_PRESCALE
        self.registers[:] = state

    @property
    def count_us(self) -> float:
        return reg.count_us(self.registers[reg.PRE_SCALE], self.oscillator_hz or reg.NOMINAL_OSCILLATOR_HZ)

    def words(self, channel: int) -> tuple[int, int]:
        """A channel's ON and OFF registers."""
        return struct.unpack_from("<HH", self.registers, reg.LED0 + 4 * channel)

    def pulse_us(self, channel: int) -> float | None:
        """How long the pin is high in each period, or None while it stays low."""
        registers = self.registers
        high = 0 if registers[reg.MODE1] & (reg.SLEEP | reg.RESTART) else reg.high_counts(*self.words(channel))
        if registers[reg.MODE2] & reg.INVERT:
            high = reg.COUNTS - high
        return high * self.count_us if high else None

    def write(self, data: bytes) -> None:
        """One transaction: a register's address, then bytes for it."""
        if not data:
            return
        if self.before_change:
            self.before_change()
        first, end = data[0], data[0] + len(data) - 1
        whole = reg.LED0 <= first < end <= reg.LED_END and first % 4 == end % 4 == reg.LED0 % 4
        if whole and self.registers[reg.MODE1] == reg.AUTO_INCREMENT and not self._waiting:
            self.registers[first:end] = data[1:]  # the loop's burst, without a Python step a byte
            self._pointer = end % reg.LED_END
            return
        self._pointer = first
        for value in data[1:]:
            self._store(self._pointer, value)
            self._advance()

    def read(self, length: int) -> bytes:
        data = bytearray()
        for _ in range(length):
            data.append(self._waiting.get(self._pointer, self.registers[self._pointer]))
            self._advance()
        return bytes(data)

    def _advance(self) -> None:
        if self.registers[reg.MODE1] & reg.AUTO_INCREMENT:
            self._pointer = (
                0 if self._pointer == reg.LED_END - 1 or self._pointer >= reg.PRE_SCALE else self._pointer + 1
            )

    def _store(self, register: int, value: int) -> None:
        registers = self.registers
        if register == reg.MODE1:
            self._store_mode(value)
        elif register < reg.LED0:
            registers[register] = value
            if not registers[reg.MODE2] & reg.CHANGE_ON_ACK:
                self._apply(list(self._waiting))
        elif register < reg.LED_END:
            self._waiting[register] = value
            first = register - (register - reg.LED0) % 4
            needed = range(first, first + 4) if registers[reg.MODE2] & reg.CHANGE_ON_ACK else [register]
            if all(each in self._waiting for each in needed):
                self._apply(needed)
        elif reg.ALL_LED <= register <= reg.ALL_LED_OFF_H:
            for channel in range(reg.CHANNELS):
                self._store(reg.LED0 + 4 * channel + register - reg.ALL_LED, value)
        elif register == reg.PRE_SCALE and registers[reg.MODE1] & reg.SLEEP:
            registers[register] = max(value, reg.PRESCALES.start)

    def _apply(self, loaded: Iterable[int]) -> None:
        for register in loaded:
            self.registers[register] = self._waiting.pop(register)
            self.registers[reg.MODE1] &= ~reg.RESTART

    def _store_mode(self, value: int) -> None:
        old = self.registers[reg.MODE1]
        restart = 0 if value & reg.RESTART else old & reg.RESTART  # writing 1 clears the flag and resumes the pulses
        if value & reg.SLEEP and any(self.pulse_us(channel) for channel in range(reg.CHANNELS)):
            self.cut_pulses += 1
            restart = reg.RESTART
        self.registers[reg.MODE1] = value & ~reg.RESTART | restart | old & reg.EXTCLK


def _map(path: Path) -> mmap.mmap:
    path.touch()
    with path.open("r+b") as file:
        file.truncate(_STATE_BYTES)
        return mmap.mmap(file.fileno(), _STATE_BYTES)


class EmulatedBus:
    """The part of `busio.I2C` that Adafruit's drivers use. It fails with the errors that Linux gives."""

    def __init__(self) -> None:
        self.chips: dict[int, EmulatedChip] = {}
        self.sensors: dict[int, EmulatedImu | EmulatedIna] = {}
        self.transactions = 0
        self._errno = 0
        self._failures_left: float = 0
        self._cut: tuple[int, int | None, float] | None = None

    def fail(self, error_number: int, times: float = float("inf")) -> None:
        """Make the next transactions fail; `times=0` ends that."""
        self._errno, self._failures_left, self._cut = error_number, times, None

    def cut(self, after_bytes: int, address: int | None = None, times: float = float("inf")) -> None:
        """Cut short the next longer write, to `address` if one is given. The register's number is its first byte.

        That write is the first of `times` transactions to fail.
        """
        self._cut = after_bytes, address, times

    def try_lock(self) -> bool:
        return True

    def unlock(self) -> None:
        pass

    def writeto(self, address: int, buffer: bytes, *, start: int = 0, end: int | None = None) -> None:
        chip, data = self._select(address), buffer[start:end]
        if self._cut and len(data) > self._cut[0] and self._cut[1] in (None, address):
            chip.write(data[: self._cut[0]])
            self.fail(errno.EIO, self._cut[2] - 1)
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        chip.write(data)

    def readfrom_into(self, address: int, buffer: bytearray, *, start: int = 0, end: int | None = None) -> None:
        buffer[start:end] = self._select(address).read(len(buffer[start:end]))

    def writeto_then_readfrom(
        self,
        address: int,
        out_buffer: bytes,
        in_buffer: bytearray,
        *,
        out_start: int = 0,
        out_end: int | None = None,
        in_start: int = 0,
        in_end: int | None = None,
    ) -> None:
        chip = self._select(address)
        chip.write(out_buffer[out_start:out_end])
        in_buffer[in_start:in_end] = chip.read(len(in_buffer[in_start:in_end]))

    def _select(self, address: int) -> EmulatedChip | EmulatedImu | EmulatedIna:
        self.transactions += 1
        if self._failures_left > 0:
            self._failures_left -= 1
            raise OSError(self._errno, os.strerror(self._errno))
        chip = self.chips.get(address) or self.sensors.get(address)
        if chip is None or not chip.plugged_in:
            raise OSError(NO_ACKNOWLEDGE, os.strerror(NO_ACKNOWLEDGE))
        return chip
