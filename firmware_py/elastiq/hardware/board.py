"""One PCA9685 and the servos on it: setting up, the burst of a tick, and turning off."""

import errno
import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from adafruit_pca9685 import PCA9685

from elastiq.errors import InputError
from elastiq.hardware import registers as reg
from elastiq.hardware.chip import Chip, describe
from elastiq.hardware.faults import ChipReset, explain
from elastiq.hardware.registers import FULL
from elastiq.hardware.timing import span, start_count

_MODE2 = reg.PUSH_PULL | reg.CHANGE_ON_ACK  # so a burst that is cut short leaves each channel whole, old or new
_OFF = bytes([0, 0, 0, FULL >> 8])


class BoardSettings(Protocol):
    @property
    def bus(self) -> int: ...
    @property
    def address(self) -> int: ...
    @property
    def pwm_hz(self) -> float: ...
    @property
    def oscillator_hz(self) -> float: ...
    @property
    def output_enable_gpio(self) -> int | None: ...


class Board:
    """`servos` gives, for each channel in use, its place in the frames that `write` is handed."""

    def __init__(self, name: str, settings: BoardSettings, servos: Mapping[int, int], i2c: Any) -> None:
        self.settings = settings
        self.servos = servos
        self.label = describe(settings.bus, settings.address, name)
        self.prescale = reg.prescale_for(settings.pwm_hz, settings.oscillator_hz)
        if self.prescale not in reg.PRESCALES:
            raise InputError(f"{self.label} cannot run at {settings.pwm_hz:g} Hz. Servos usually take pwm_hz = 50.")
        self.count_us = reg.count_us(self.prescale, settings.oscillator_hz)
        self.period_s = reg.COUNTS * self.count_us / 1e6
        self._i2c = i2c
        self._chip = Chip(i2c, settings.address, self.label)
        self._mode2_is_set = False

        first = min(servos, default=0)
        self.span = span(servos)
        self._burst = bytearray([reg.LED0 + 4 * first]) + _OFF * self.span
        self._words = memoryview(self._burst)[1:].cast("H")  # little-endian, like every machine that Numba runs on
        self._off_words = self._words[1:]  # so that a tick finds OFF by the index of its ON
        starts = {channel: start_count(channel, self.count_us) for channel in servos}
        self._slots = [
            (index, 2 * (channel - first), starts[channel], reg.COUNTS - starts[channel])
            for channel, index in servos.items()
        ]

    def arm(self) -> None:
        """Call it before the first pulses, and again after `turn_off`."""
        if not self._mode2_is_set:  # a release was cut short, and its lone byte may be waiting to join a burst's
            self.turn_off()
            self._set_mode2()
        for _, word, start, _ in self._slots:
            self._words[word] = start

    def write(self, counts: Sequence[int]) -> None:
        off_words = self._off_words
        for index, word, start, room in self._slots:
            count = counts[index]
            if 0 < count < room:
                off_words[word] = start + count
            elif count == 0:
                off_words[word] = FULL
            else:
                raise InputError(
                    f"A pulse of {count * self.count_us:.0f} us does not fit the period of {self.label}. "
                    "Lower pwm_hz, or correct the servo's points."
                )
        self._chip.write(self._burst)

    def end_pulses(self, first_place: int) -> None:
        """Turn off the servos from this place in the frame on, and leave the others as they are."""
        for channel, (index, word, _, _) in zip(self.servos, self._slots, strict=True):
            if index >= first_place:
                self._words[word + 1] = FULL
                self._chip.turn_off_channel(channel)

    def sent_counts(self) -> dict[int, int]:
        """What the last burst held, by place in the frame."""
        return {index: reg.high_counts(self._words[word], self._words[word + 1]) for index, word, _, _ in self._slots}

    def read_counts(self) -> dict[int, int]:
        """What the chip's registers hold, by place in the frame."""
        words = self._chip.channel_words()
        return {index: reg.high_counts(*words[channel]) for channel, index in self.servos.items()}

    @property
    def away_from_park(self) -> bool:
        """Whether a servo has been driven since the last release at park. The chip keeps this in its ON counts."""
        return any(self._words[word] for _, word, _, _ in self._slots)

    def inspect(self, places: int) -> dict[int, int] | None:
        """Learn how the chip was left, writing nothing. Returns the counts if it drives all the first `places`."""
        self._chip.require_pca9685()
        words = self._chip.channel_words()
        for channel, (_, word, start, _) in zip(self.servos, self._slots, strict=True):
            on, off = words[channel]
            self._words[word] = start if on or off & ~FULL else 0
        counts = self.read_counts()
        fits = all(0 < counts[index] < room for index, _, _, room in self._slots if index < places)
        plain = self._chip.read(reg.MODE2)[0] | reg.CHANGE_ON_ACK == _MODE2
        return counts if fits and plain and self._is_set_up() else None

    def adopt(self, counts: Sequence[int]) -> None:
        """Carry on with a running chip's pulses."""
        self._set_mode2()
        self.arm()
        for channel in set(range(reg.CHANNELS)) - set(self.servos):
            self._chip.write(bytes([reg.LED0 + 4 * channel]) + _OFF)
        self.write(counts)

    def set_up(self) -> None:
        """Leave the chip awake at its rate with every output off."""
        chip = self._chip
        self.turn_off()
        self._set_mode2()  # inverted outputs would make "off" a high line
        if not self._is_set_up():
            if not chip.read(reg.MODE1)[0] & reg.SLEEP:  # changing the rate stops the oscillator, even in mid-pulse
                time.sleep(reg.COUNTS * reg.count_us(chip.read(reg.PRE_SCALE)[0], reg.SLOWEST_OSCILLATOR_HZ) / 1e6)
            self._set_rate()
            self.verify()
        chip.write(self._burst)

    def turn_off(self, parked: bool = False) -> None:
        for _, word, _, _ in self._slots:
            self._words[word + 1] = FULL
        was_set, self._mode2_is_set = self._mode2_is_set, False  # a fault on the way can leave OCH clear
        self._chip.turn_off()
        self._mode2_is_set = was_set
        if parked:
            self._chip.write(bytes([reg.ALL_LED]) + _OFF)
            for _, word, _, _ in self._slots:
                self._words[word] = 0

    def verify(self) -> None:
        if not self._is_set_up():
            if self._chip.read(reg.MODE1)[0] & reg.SLEEP:
                raise ChipReset(
                    f"The chip of {self.label} has reset and sends no pulses. Its supply dipped: "
                    "check VCC and GND, and power the servos from a supply of their own."
                )
            raise ChipReset(f"`elastiq release` or another program has changed the set-up of {self.label}.")

    def _is_set_up(self) -> bool:
        read = self._chip.read
        return read(reg.MODE1)[0] & ~reg.RESTART == reg.AUTO_INCREMENT and read(reg.PRE_SCALE)[0] == self.prescale

    def _set_mode2(self) -> None:
        self._chip.store(reg.MODE2, _MODE2)
        self._mode2_is_set = True

    def _set_rate(self) -> None:
        settings = self.settings
        try:
            driver = PCA9685(self._i2c, address=settings.address, reference_clock_speed=settings.oscillator_hz)
            driver.mode1_reg, driver.prescale_reg = reg.SLEEP, self.prescale
            driver.mode1_reg = 0
            time.sleep(reg.OSCILLATOR_START_S)  # the driver's `frequency` does the same, and waits ten times as long
            driver.mode1_reg = reg.RESTART | reg.AUTO_INCREMENT
        except OSError as error:
            raise explain(self.label, error) from error
        except ValueError as error:  # how the driver reports a chip that does not answer
            raise explain(self.label, OSError(errno.ENXIO, str(error))) from error
