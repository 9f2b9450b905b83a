"""The outputs of tools, pumps and lamps: the planner asks, and the loop sets the lines.

A set of outputs is a mask, with a bit for each. A request carries the count of the loop's faults that the planner had
seen, so one that a fault has overtaken switches nothing on.
"""

import mmap
from collections.abc import Sequence

import msgspec

from elastiq.hardware.buses import Buses
from elastiq.hardware.output_lines import OutputLines, Wire
from elastiq.realtime.states import Cause
from elastiq.robot.model import Robot
from elastiq.robot.schema import MAX_OUTPUTS

UNATTENDED_S = 2.0  # an output that is not in its safe state lasts this long without the planner's heartbeat

_REQUEST, _STATE = range(2)  # the planner's word, and the loop's


def open_lines(robot: Robot, buses: Buses) -> OutputLines:
    tables = map(msgspec.structs.asdict, robot.outputs.values())
    return OutputLines(buses, [Wire.of(robot.safety.gpio_chip, table) for table in tables])


class Switches:
    """Made before the fork. With no `lines` it drives nothing."""

    def __init__(self, robot: Robot, period_s: float, lines: OutputLines | None = None) -> None:
        self.names: Sequence[str] = list(robot.outputs)
        self._lines, self._most_silent_ticks = lines, UNATTENDED_S / period_s
        self._on, self._kept = (
            sum(1 << index for index, output in enumerate(robot.outputs.values()) if output.safe == safe)
            for safe in ("on", "keep")
        )
        self._words = memoryview(mmap.mmap(-1, 16)).cast("q")
        self._words[_REQUEST] = self._words[_STATE] = self._on
        self._heartbeat = self._silent_ticks = self._failed = 0

    @property
    def state(self) -> int:
        return self._words[_STATE]

    def made_safe(self, mask: int) -> int:
        return self._on | mask & self._kept

    def request(self, mask: int, faults: int) -> None:
        self._words[_REQUEST] = faults << MAX_OUTPUTS | mask

    def update(self, faults: int, heartbeat: int) -> tuple[Cause, str] | None:
        """On each tick. Returns a new fault, if there is one."""
        seen, wanted = divmod(self._words[_REQUEST], 1 << MAX_OUTPUTS)
        state = self._words[_STATE]
        if seen != faults:
            wanted = self.made_safe(state)
        self._silent_ticks, self._heartbeat = self._silent_ticks + 1 if heartbeat == self._heartbeat else 0, heartbeat
        if wanted != state:
            return self._set(state, wanted)
        if self._silent_ticks > self._most_silent_ticks and state != self.made_safe(state):
            return Cause.STALLED, "the service stopped reading its links while an output was in use"
        return None

    def _set(self, state: int, wanted: int) -> tuple[Cause, str] | None:
        """A line that fails is tried on every tick, and reported once."""
        fault, failed = None, 0
        for index, name in enumerate(self.names):
            if (state ^ wanted) & (bit := 1 << index):
                try:
                    if self._lines is not None:
                        self._lines.set(index, bool(wanted & bit))
                    state ^= bit
                except OSError as error:
                    failed |= bit
                    if not self._failed & bit or wanted != self.made_safe(wanted):
                        fault = Cause.BUS_FAULT, f"the GPIO line of {name} cannot be set: {error.strerror}"
        self._words[_STATE], self._failed = state, failed
        return fault
