"""All the servos of a robot, over however many boards. Call it from one thread at a time."""

import contextlib
import itertools
import math
import time
from collections.abc import Mapping, Sequence

import numpy as np

from elastiq.arrays import Ints
from elastiq.errors import InputError
from elastiq.hardware import records
from elastiq.hardware.board import Board, BoardSettings
from elastiq.hardware.buses import FAST_MODE_HZ, Buses, EmulatedBuses
from elastiq.hardware.faults import BusFault as BusFault
from elastiq.hardware.faults import ChipReset as ChipReset
from elastiq.hardware.pins import DEFAULT_GPIO_CHIP
from elastiq.hardware.timing import highest_rate_hz


class ServoBank:
    """Owns the boards, and starts with every output off.

    `channels` gives each servo's board and channel, in the order of the frames. With `keep_running`, boards that are
    already driving every servo carry on undisturbed, and `found_counts` holds their pulses. `continuous` servos
    are in no frame: each gets what `set_continuous` last gave it, and none outlasts a release, a fault or a restart.
    """

    def __init__(
        self,
        boards: Mapping[str, BoardSettings],
        channels: Sequence[tuple[str, int]],
        buses: Buses,
        keep_running: bool = False,
        gpio_chip: str = DEFAULT_GPIO_CHIP,
        continuous: Sequence[tuple[str, int]] = (),
    ) -> None:
        self._buses = buses
        self._servo_count, self._continuous_counts = len(channels), [0] * len(continuous)
        channels = [*channels, *continuous]
        self._keep_running = keep_running
        self._driving = False  # this bank has sent pulses since the last release or fault
        self._frames = [[0] * len(channels)]  # the last that arrived whole, then any that were cut short
        self._half_loaded = False  # a burst has been cut since the last release
        with contextlib.ExitStack() as held:
            held.callback(buses.close)
            named = {}
            for name, settings in boards.items():
                servos = {channel: index for index, (board, channel) in enumerate(channels) if board == name}
                i2c = buses.connect(settings.bus, settings.address, settings.oscillator_hz)
                named[name] = Board(name, settings, servos, i2c)
                if lock := buses.lock(settings.bus, settings.address, named[name].label):
                    held.enter_context(lock)
            self._boards = list(named.values())
            self._in_turn = itertools.cycle(self._boards)
            self.period_s = max(board.period_s for board in self._boards)
            self._counts_us = [named[name].count_us for name, _ in channels]
            self.count_us = np.array(self._counts_us[: self._servo_count])
            self._emulated = [
                (buses.chip(boards[name].bus, boards[name].address), channel)
                for name, channel in channels
                if isinstance(buses, EmulatedBuses)
            ]
            self._refuse_slow_bus()
            self.found_counts = self._take_over()
            self.left_away_from_park = any(board.away_from_park for board in self._boards)
            self._may_be_pulsing = self.found_counts is not None
            lines = {settings.output_enable_gpio for settings in boards.values()}
            self._pins = [
                held.enter_context(contextlib.closing(buses.output_enable(gpio_chip, line, self._may_be_pulsing)))
                for line in lines
                if line is not None
            ]
            self._held = held.pop_all()

    def write(self, counts: Ints) -> None:
        """Send every servo its pulse width in counts, 0 for none: one burst a board."""
        frame = counts.tolist() + self._continuous_counts
        try:
            if not self._driving and any(frame):
                self._start_driving()
            for board in self._boards:
                board.write(frame)
        except BusFault:
            self._note_cut(frame)
            raise
        self._frames = [frame]

    def set_continuous(self, index: int, width_us: float, range_us: tuple[float, float]) -> None:
        """For the next `write`. A width of 0 is no pulse, and any other is rounded to a count within the range."""
        count_us = self._counts_us[self._servo_count + index]
        count = min(max(round(width_us / count_us), math.ceil(range_us[0] / count_us)), int(range_us[1] / count_us))
        self._continuous_counts[index] = count if width_us else 0

    def end_continuous(self) -> bool:
        """End their pulses, and no others, on every board that answers. False if one does not."""
        self._continuous_counts, answered = [0] * len(self._continuous_counts), True
        for board in self._boards:
            try:
                board.end_pulses(self._servo_count)
            except BusFault:
                answered = False
        return answered

    def read_back(self) -> Ints:
        """The counts that each servo is really getting, 0 for none. After a fault, some are old and some new.

        A half-loaded channel may read as a mixture of the two, while its pulse is still the old one. So only a count
        that was sent is believed, and after a cut burst the answer is sent again, which leaves no channel half loaded.
        """
        counts: dict[int, int] = {}
        for board in self._boards:
            board.verify()
            counts |= board.read_counts()
        sent = list(enumerate(zip(*self._frames, strict=True)))[: self._servo_count]
        found = np.array([counts[index] if counts[index] in (0, *each) else each[0] for index, each in sent], np.int64)
        if self._half_loaded and len(self._frames) > 1:
            self.write(found)
        return found

    def verify(self) -> None:
        """Check that the next board in turn still has its set-up. A chip that has reset takes writes in silence."""
        next(self._in_turn).verify()

    def recover(self) -> bool:
        """Check that every board answers. If one has lost its set-up, set all up again, off, and return True."""
        try:
            for board in self._boards:
                board.verify()
        except ChipReset:
            self.release(parked=False)
            for board in self._boards:
                board.set_up()
            return True
        return False

    def release(self, parked: bool) -> None:
        """Turn every output off. A board that fails does not spare the others; its fault is raised afterwards."""
        faults, self._continuous_counts = [], [0] * len(self._continuous_counts)
        for board in self._boards:
            try:
                board.turn_off(parked)
            except BusFault as fault:
                faults.append(fault)
        if self._pins and self._may_be_pulsing and not faults:
            time.sleep(self.period_s)  # OE acts at once, and would cut a last pulse short
        self._driving, self._may_be_pulsing = False, bool(faults)
        self._half_loaded = False  # reading back must not undo a release, even one that failed
        for pin in self._pins:
            pin.set(False)
        if faults:
            raise faults[0]

    def sent_us(self) -> list[float | None]:
        """Each servo's pulse width, None when off. In simulation it is decoded from the chips' registers."""
        if self._emulated:
            return [chip.pulse_us(channel) for chip, channel in self._emulated]
        widths: list[float | None] = [None] * len(self._counts_us)
        for board in self._boards:
            for index, count in board.sent_counts().items():
                widths[index] = count * board.count_us or None
        return widths

    def hand_over(self) -> None:
        """A forked process drives the boards from now on, so this copy must take them to be pulsing."""
        self._may_be_pulsing = True

    def close(self) -> None:
        """Give up the boards as they are: pulses that are running go on."""
        if not self._may_be_pulsing:
            for board in self._boards:
                records.forget(self._buses, board.settings.bus, board.settings.address)
        self._held.close()

    def _take_over(self) -> Ints | None:
        found = [board.inspect(self._servo_count) for board in self._boards]
        cut = any(records.was_cut(self._buses, board.settings.bus, board.settings.address) for board in self._boards)
        self._note_boards(hold_through_crash=False)  # a service that fails before its first tick must not keep them on
        if not self._keep_running or cut or None in found:
            for board in self._boards:
                board.set_up()
            return None
        counts = {index: count for running in found if running for index, count in running.items()}
        frame = [counts[index] for index in range(self._servo_count)]
        self._frames = [frame + self._continuous_counts]
        for board in self._boards:
            board.adopt(self._frames[0])
        return np.array(frame, dtype=np.int64)

    def _start_driving(self) -> None:
        for board in self._boards:
            board.arm()
        self._driving = self._may_be_pulsing = True
        self._note_boards(self._keep_running)
        for pin in self._pins:
            pin.set(True)

    def _note_cut(self, frame: list[int]) -> None:
        self._driving = False  # so that the next frame mends the notes
        self._half_loaded = True
        if frame not in self._frames[1:]:
            self._frames.append(frame)
        for board in self._boards:
            records.note_cut(self._buses, board.settings.bus, board.settings.address)

    def _note_boards(self, hold_through_crash: bool) -> None:
        for board in self._boards:
            continuous = [channel for channel, index in board.servos.items() if index >= self._servo_count]
            records.note(self._buses, board.settings.bus, board.settings.address, hold_through_crash, continuous)

    def _refuse_slow_bus(self) -> None:
        bursts = [(board.span, self._buses.clock_hz(board.settings.bus)) for board in self._boards]
        rate_hz, highest_hz = min(board.settings.pwm_hz for board in self._boards), highest_rate_hz(bursts)
        if rate_hz > highest_hz:
            clock_hz = min(clock_hz for _, clock_hz in bursts)
            faster = f"put dtparam=i2c_arm_baudrate={FAST_MODE_HZ} in /boot/firmware/config.txt and reboot, or "
            raise InputError(
                f"At {clock_hz / 1000:g} kHz the I2C bus can update these servos {math.floor(highest_hz)} times a "
                f"second, and pwm_hz is {rate_hz:g}. To mend it, {faster if clock_hz < FAST_MODE_HZ else ''}"
                "lower pwm_hz or put the servos on neighbouring channels."
            )
