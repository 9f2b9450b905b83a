"""Continuous-rotation servos: the planner asks for a speed, and the loop turns them while nothing has stopped it.

A request is one word, which holds its epoch too. So any stop or fault voids it, with nothing to be undone.
"""

import math
import mmap

from elastiq.hardware.bank import ServoBank
from elastiq.robot.model import Robot

FULL_SPEED = 10_000  # in a request
SPEED_UP_S = 0.2  # from rest to full speed, which spares the gears a sudden reversal
NEUTRAL_S = 0.1  # some servos keep their last speed when the pulses end, and most creep while they last

_SPEEDS = 4 * FULL_SPEED


class Continuous:
    """Made before the fork. With no `bank` it drives nothing."""

    def __init__(self, robot: Robot, period_s: float, bank: ServoBank | None) -> None:
        self._servos, self._bank = robot.continuous_servos, bank
        self._requests = memoryview(mmap.mmap(-1, 8 * len(self._servos) + 8)).cast("q")
        self._step, self._neutral_ticks = 100.0 * period_s / SPEED_UP_S, math.ceil(NEUTRAL_S / period_s)
        self.percents, self._ticks_left = [0.0] * len(self._servos), [0] * len(self._servos)
        self.pulsing = False
        for index in range(len(self._servos)):
            self.request(index, 0.0, 0)

    def request(self, index: int, percent: float, epoch: int) -> None:
        self._requests[index] = epoch * _SPEEDS + FULL_SPEED + round(percent * FULL_SPEED / 100)

    def update(self, epoch: int, may_turn: bool) -> None:
        """On each tick, before the boards are written. To slow down takes no time."""
        for index, servo in enumerate(self._servos):
            asked_in, speed = divmod(self._requests[index], _SPEEDS)
            wanted = 100.0 * (speed - FULL_SPEED) / FULL_SPEED if may_turn and asked_in == epoch else 0.0
            last = self.percents[index]
            percent = self.percents[index] = min(max(wanted, min(last - self._step, 0.0)), max(last + self._step, 0.0))
            self._ticks_left[index] = self._neutral_ticks if wanted else max(self._ticks_left[index] - 1, 0)
            if self._bank is not None:
                width_us = servo.pulse_at(percent) if self._ticks_left[index] else 0.0
                self._bank.set_continuous(index, width_us, servo.range_us)
        self.pulsing = any(self._ticks_left)

    def forget(self) -> None:
        """Their pulses have been ended."""
        self.percents, self._ticks_left = [0.0] * len(self._servos), [0] * len(self._servos)
        self.pulsing = False
