"""What a pad says, and whether to believe it."""

import math
from enum import Enum, auto
from typing import NamedTuple, Protocol

DEAD_ZONE = 0.15  # worn sticks rest this far off centre


class Button(Enum):
    START = auto()
    START_AT_PARK = auto()  # and the robot has been put there by hand
    STOP = auto()
    PARK = auto()
    NEXT = auto()


class Sticks(NamedTuple):
    """Each from -1 to 1."""

    forward: float = 0.0
    left: float = 0.0
    up: float = 0.0
    turn: float = 0.0
    grip: float = 0.0


CENTRED = Sticks()


class Reading(NamedTuple):
    sticks: Sticks
    pressed: tuple[Button, ...]  # since the last reading
    changed: bool  # anything at all has come from it since then


class Pad(Protocol):
    help: str

    def read(self) -> Reading | None:
        """None while it is not there. Raises EOFError if it asks to quit."""

    def rumble(self) -> None: ...


def past_dead_zone(value: float) -> float:
    return math.copysign(min(max(abs(value) - DEAD_ZONE, 0.0) / (1.0 - DEAD_ZONE), 1.0), value)


class Watchdog:
    """A radio pad that has dropped goes on reading as it last did, buttons and all, so only change shows life."""

    def __init__(self, still_s: float) -> None:
        self._still_s, self._changed_at = still_s, -math.inf
        self.is_armed = False  # the sticks count, having been seen at their centres

    def lost(self, reading: Reading, now: float) -> bool:
        """True once, when sticks that are off centre have been still for too long."""
        if reading.changed:
            self._changed_at = now
        if reading.sticks == CENTRED:
            self.is_armed = True
        elif self.is_armed and now > self._changed_at + self._still_s:
            self.is_armed = False
            return True
        return False
