"""Banks on emulated boards."""

from dataclasses import dataclass

import numpy as np

from elastiq.hardware.bank import ServoBank


@dataclass(frozen=True)
class Settings:
    bus: int = 1
    address: int = 0x40
    pwm_hz: float = 50
    oscillator_hz: float = 25_000_000
    output_enable_gpio: int | None = None


def one_board(buses, channels=(0, 1, 2), keep_running=False, **settings):
    return ServoBank({"main": Settings(**settings)}, [("main", channel) for channel in channels], buses, keep_running)


def two_boards(buses, keep_running=False, **settings):
    boards = {"left": Settings(**settings), "right": Settings(address=0x41, **settings)}
    return ServoBank(boards, [("left", 0), ("right", 3), ("left", 1)], buses, keep_running)


def frame(*counts):
    return np.array(counts, dtype=np.int64)


def pulsing(buses, address=0x40):
    return [channel for channel in range(16) if buses.chip(1, address).pulse_us(channel)]
