"""How long a tick keeps the bus busy, and where in the period each channel's pulse starts."""

import math
from collections.abc import Collection, Iterable

from elastiq.hardware.registers import CHANNELS, COUNTS

BUS_SHARE = 0.75  # of a period; the rest is for the tick's own work, the kernel's driver and a retry
LONGEST_PULSE_US = 3000
_CLOCKS_A_BYTE = 9
_READ_BACK_CLOCKS = 2 * (4 * _CLOCKS_A_BYTE + 3)  # two registers: address, register, address, value; two starts, a stop


def span(channels: Collection[int]) -> int:
    """A burst covers every channel from the lowest in use to the highest."""
    return max(channels, default=0) - min(channels, default=0) + 1


def burst_s(channels: int, clock_hz: float) -> float:
    """Start, address, register, four bytes a channel, stop."""
    return (_CLOCKS_A_BYTE * (2 + 4 * channels) + 2) / clock_hz


def highest_rate_hz(bursts: Iterable[tuple[int, float]]) -> float:
    """For boards given as (channels spanned, bus clock). One thread writes them in turn, then reads one back."""
    bursts = list(bursts)
    busy_s = sum(burst_s(*burst) for burst in bursts) + _READ_BACK_CLOCKS / min(clock_hz for _, clock_hz in bursts)
    return BUS_SHARE / busy_s


def start_count(channel: int, count_us: float) -> int:
    """Starts are spread over the part of the period that the longest pulse leaves free, which spreads the current.

    So no pulse wraps past the period's end, and a channel's start never moves: only its end does. It is never 0, which
    lets a start left in the chip show that the channel has been driven.
    """
    free = max(0, COUNTS - 2 - math.ceil(LONGEST_PULSE_US / count_us))
    return 1 + channel * free // CHANNELS
