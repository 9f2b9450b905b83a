"""The robot's switches and sensors, with their bounce taken out."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping

from elastiq.hardware.buses import Buses
from elastiq.robot.model import Robot

POLL_S = 0.01
STEADY_S = 0.02  # a contact bounces for less, and a person presses for longer


class Inputs:
    """`readers` tell whether each is on. One that is on from the start has not risen: it may be stuck."""

    def __init__(self, readers: Mapping[str, Callable[[], bool]]) -> None:
        self._readers = readers
        self.on = {name: read() for name, read in readers.items()}
        self.rises, self.falls = dict.fromkeys(readers, 0), dict.fromkeys(readers, 0)
        self._changed_at: dict[str, float] = {}
        self._polled_at = -math.inf

    def poll(self, now: float) -> None:
        if now < self._polled_at + POLL_S / 2:
            return
        self._polled_at = now
        for name, read in self._readers.items():
            if read() == self.on[name]:
                self._changed_at.pop(name, None)
            elif now >= self._changed_at.setdefault(name, now) + STEADY_S:
                del self._changed_at[name]
                self.on[name] = not self.on[name]
                (self.rises if self.on[name] else self.falls)[name] += 1


@contextlib.contextmanager
def open_inputs(robot: Robot, buses: Buses) -> Iterator[Inputs]:
    with contextlib.ExitStack() as opened:
        readers = {}
        for name, table in robot.inputs.items():
            line = buses.input_line(robot.safety.gpio_chip, table.gpio, table.active == "high")
            opened.callback(line.close)
            readers[name] = line.is_on
        yield Inputs(readers)
