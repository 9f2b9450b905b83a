"""Which boards the measured loop writes to."""

from enum import Enum
from typing import Any

import numpy as np

from elastiq.arrays import Ints
from elastiq.errors import ElastiqError
from elastiq.hardware import registers
from elastiq.hardware.bank import ServoBank
from elastiq.hardware.buses import Buses, EmulatedBuses, RealBuses
from elastiq.hardware.chip import Chip, describe
from elastiq.robot.model import Robot


class Drive(Enum):
    EMULATION = "emulated boards"
    BUS = "real boards, servos off"
    SERVOS = "real boards, servos moving"


class MutedBank(ServoBank):
    """Sends bursts of the usual length that say "off", so that the bus is timed and no servo gets a pulse."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.left_away_from_park = False  # nothing can snap back; the chips keep their own note of it

    def write(self, counts: Ints) -> None:
        super().write(np.zeros(len(counts), np.int64))

    def release(self, parked: bool) -> None:
        super().release(parked=False)  # the robot has not moved, so it is no more parked than it was


def open_boards(robot: Robot, drive: Drive, buses: Buses | None = None) -> ServoBank:
    """Opening a board turns its outputs off, so one that is holding servos is refused."""
    buses = buses or (EmulatedBuses() if drive is Drive.EMULATION else RealBuses())
    for name, board in robot.boards.items():
        chip = Chip(
            buses.connect(board.bus, board.address, board.oscillator_hz),
            board.address,
            describe(board.bus, board.address, name),
        )
        chip.require_pca9685()
        if any(registers.high_counts(*words) for words in chip.channel_words()):
            raise ElastiqError(
                f"Servos are being held by {chip.label}, and would drop. Stop the service, or support the robot and "
                "run `elastiq release`. To leave the boards alone, add --simulate."
            )
    if drive is Drive.SERVOS:
        robot.require_calibrated()
    channels = [(servo.board, servo.channel) for servo in robot.servos]
    kind = MutedBank if drive is Drive.BUS else ServoBank
    return kind(robot.boards, channels, buses, False, robot.safety.gpio_chip)
