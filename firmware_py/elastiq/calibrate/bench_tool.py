"""`elastiq servo`: one servo at a time on Adafruit's ServoKit, with or without a robot file."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import msgspec
import numpy as np

from elastiq.calibrate.nudge import NUDGE_HELP, NUDGE_RANGE_US, Nudger
from elastiq.calibrate.terminal import ask, number
from elastiq.errors import ElastiqError, InputError
from elastiq.hardware.bank import ServoBank
from elastiq.hardware.buses import open_buses
from elastiq.hardware.chip import describe
from elastiq.hardware.faults import NO_ACKNOWLEDGE, explain
from elastiq.hardware.registers import CHANNELS, COUNTS
from elastiq.robot.checks import read_table, require_known
from elastiq.robot.model import BoardSpec, Robot, SafetySettings, Servo
from elastiq.robot.points import longest_pulse_us
from elastiq.robot.wiring import check_boards

CENTRE_US = 1500.0
WIGGLE_US, SWEEP_US = 50.0, 250.0  # either side of the centre


class BenchTool:
    """`servos` are those that a robot file has on this board, by channel. A calibrated one stays within its points."""

    def __init__(self, board: BoardSpec, servos: Mapping[int, Servo], bank: ServoBank, kit: Any) -> None:
        self._board, self._servos, self._bank, self._kit = board, servos, bank, kit

    def find(self, first: int) -> None:
        print("Each channel in turn jumps to its centre and wiggles, so support the robot. Note which joint moves.")
        for channel in range(first, CHANNELS):
            servo = self._servos.get(channel)  # even a nominal range is a better guess for a gripper than 1500 us
            centre_us = _centre_of(servo.range_us if servo else self._range_us(channel))
            answer = ask(f"Enter wiggles {self._label(channel)} about {centre_us:.0f} us; s skips it, q quits")
            if answer.startswith("q"):
                return
            if not answer:
                with self._holding(channel, centre_us) as nudger:
                    for sign in (1, -1, 1, 0):
                        nudger.glide(nudger.nearest_count(centre_us + sign * WIGGLE_US))

    def centre(self, channel: int) -> None:
        with self._holding(channel) as nudger:
            ask(f"Holding {self._label(channel)} at {nudger.pulse_us:.0f} us. Fit the horn at mid-range; Enter lets go")

    def nudge(self, channel: int, start_us: float | None) -> None:
        with self._holding(channel, start_us) as nudger:
            print(keys := f"{NUDGE_HELP}. A number goes slowly to that pulse; q lets go.")
            while not (answer := ask(f"{self._label(channel)} at {nudger.pulse_us:.0f} us")).startswith("q"):
                try:
                    if nudger.obey(answer):
                        continue
                    if (pulse_us := number(answer)) is None:
                        print(keys)
                    else:
                        nudger.glide(self._count(nudger, pulse_us))
                except InputError as error:
                    print(error)

    def sweep(self, channel: int, from_us: float | None, to_us: float | None) -> None:
        nudger = self._nudger(channel)
        centre_us = _centre_of(self._range_us(channel))
        ends = [
            nudger.nearest_count(centre_us + sign * SWEEP_US) if end_us is None else self._count(nudger, end_us)
            for sign, end_us in ((-1, from_us), (1, to_us))
        ]
        middle = sum(ends) // 2
        first_us, last_us = (count * nudger.count_us for count in ends)
        print(f"Sweeping {self._label(channel)} from {first_us:.0f} to {last_us:.0f} us.")
        with self._holding(channel, middle * nudger.count_us) as nudger:
            for count in (*ends, middle):
                nudger.glide(count)

    @contextmanager
    def _holding(self, channel: int, start_us: float | None = None) -> Iterator[Nudger]:
        nudger = self._nudger(channel)
        start_us = _centre_of(self._range_us(channel)) if start_us is None else start_us
        self._count(nudger, start_us)
        with ExitStack() as ending:
            ending.callback(self._bank.release, parked=False)
            # One last pulse through the bank leaves its mark in the chip, which tells the service that a servo moved.
            ending.callback(lambda: self._bank.write(np.where(np.arange(CHANNELS) == channel, nudger.count, 0)))
            nudger.start(start_us)
            yield nudger

    def _nudger(self, channel: int) -> Nudger:
        count_us, label = float(self._bank.count_us[channel]), describe(self._board.bus, self._board.address)

        def send(count: int) -> None:
            try:
                # ServoKit truncates. Over a range of one whole period, the middle of a count comes out as that count.
                self._kit.servo[channel].set_pulse_width_range(0, COUNTS * count_us)
                self._kit.servo[channel].fraction = (count + 0.5) / COUNTS
            except OSError as error:
                raise explain(label, error) from error
            self._bank.verify()

        return Nudger(send, count_us, self._bank.period_s, *self._range_us(channel))

    def _range_us(self, channel: int) -> tuple[float, float]:
        if (servo := self._servos.get(channel)) and not servo.nominal:
            return servo.range_us
        return NUDGE_RANGE_US[0], min(NUDGE_RANGE_US[1], longest_pulse_us(self._board))

    def _count(self, nudger: Nudger, pulse_us: float) -> int:
        shortest_us, longest_us = nudger.range_us
        if not shortest_us <= pulse_us <= longest_us:
            raise InputError(f"Give a pulse from {shortest_us:.0f} to {longest_us:.0f} us.")
        return nudger.nearest_count(pulse_us)

    def _label(self, channel: int) -> str:
        return f"channel {channel}" + (f" ({self._servos[channel].name})" if channel in self._servos else "")


def _centre_of(range_us: tuple[float, float]) -> float:
    return CENTRE_US if range_us[0] <= CENTRE_US <= range_us[1] else sum(range_us) / 2


def choose_channel(robot: Robot | None, channel: str, bus: int | None, address: str | None) -> tuple[BoardSpec, int]:
    """The board and the channel that the command line means."""
    given: dict[str, object] = {} if bus is None else {"bus": bus}
    if address is not None:
        given["address"] = int(address, 16) if re.fullmatch(r"(0x)?[0-9a-f]{2}", address.lower()) else address
    board = read_table(BoardSpec, "", given)
    check_boards({"": board})
    if robot is not None:
        by_name = {servo.name.casefold(): servo for servo in robot.all_servos}
        fitting = [spec for spec in robot.boards.values() if all(getattr(spec, key) == given[key] for key in given)]
        if not channel.isdecimal():
            require_known("channel", channel.casefold(), by_name, "servo")
            servo = by_name[channel.casefold()]
            return robot.boards[servo.board], servo.channel
        if len(fitting) != 1:
            places = ", ".join(f"--bus {spec.bus} --address {spec.address:#x}" for spec in robot.boards.values())
            raise InputError(f"Say which board of {robot.path} you mean, with one of: {places}.")
        board = fitting[0]
    if not re.fullmatch(r"0?\d|1[0-5]", channel):
        raise InputError(f"There is no channel {channel!r}. Give 0 to 15 or, with --robot FILE, a servo's name.")
    return board, int(channel)


@contextmanager
def open_bench(robot: Robot | None, board: BoardSpec, simulate: bool) -> Iterator[BenchTool]:
    """The bank takes the lock and turns every output off first: ServoKit's start-up would glitch a running chip."""
    buses, gpio_chip = open_buses(simulate), (robot.safety if robot else SafetySettings()).gpio_chip
    servos = {servo.channel: servo for servo in robot.all_servos if robot.boards[servo.board] == board} if robot else {}
    channels = [("", channel) for channel in range(CHANNELS)]
    with ExitStack() as opened:
        bank = ServoBank({"": msgspec.structs.replace(board, output_enable_gpio=None)}, channels, buses)
        opened.callback(bank.close)
        if board.output_enable_gpio is not None:  # the bank would raise it only for pulses of its own
            opened.enter_context(closing(buses.output_enable(gpio_chip, board.output_enable_gpio, True)))
        yield BenchTool(board, servos, bank, _servo_kit(board, buses.bus(board.bus)))


def _servo_kit(board: BoardSpec, i2c: Any) -> Any:
    os.environ.setdefault("BLINKA_SKIP_DEPENDENCY_CHECK", "1")  # or importing it may stop to offer an installation
    try:
        from adafruit_servokit import ServoKit
    except (ImportError, RuntimeError) as error:
        raise ElastiqError(
            f"ServoKit does not load: {error}. On a Pi it needs gpiod: pip install 'gpiod>=2.2,<3'"
        ) from error
    try:
        return ServoKit(
            channels=CHANNELS,
            i2c=i2c,
            address=board.address,
            reference_clock_speed=board.oscillator_hz,
            frequency=board.pwm_hz,
        )
    except (OSError, ValueError) as error:  # the driver reports a chip that does not answer as a ValueError
        cause = error if isinstance(error, OSError) else OSError(NO_ACKNOWLEDGE, str(error))
        raise explain(describe(board.bus, board.address), cause) from error
