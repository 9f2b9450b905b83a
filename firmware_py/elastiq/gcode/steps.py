"""A command runs as a generator, which yields whenever it has to wait."""

from collections.abc import Callable, Generator
from enum import Enum, auto
from typing import Any

from elastiq.control.controller import Controller


class Wait(Enum):
    TURN = auto()  # what follows changes the robot: go on only once this link may drive it
    ROBOT = auto()  # try again soon
    NOTHING = auto()  # only a chance for others


Steps = Generator[Wait, None, None]


def until(ready: Callable[[], Any]) -> Steps:
    while not ready():
        yield Wait.ROBOT


def turn_when(ready: Callable[[], Any]) -> Steps:
    """Take this link's turn to drive, then wait until `ready`."""
    yield Wait.TURN
    while not ready():
        yield Wait.ROBOT


def dwell(controller: Controller, seconds: float) -> Steps:
    """Counted from when the robot comes to rest."""
    yield from until(lambda: controller.loop.at_rest)
    end = controller.busy_until = controller.clock() + seconds
    yield from until(lambda: controller.clock() >= end)
