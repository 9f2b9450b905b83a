"""What checking a file adds to running its lines: codes that no file may hold, and an end to endless repeats."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from elastiq.arrays import Floats
from elastiq.control.virtual import VirtualController
from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import Command, Kind, System, parse
from elastiq.gcode.interpreter import Interpreter
from elastiq.gcode.rejection import Code, Rejected
from elastiq.programs.flow import Repeat, every_lap
from elastiq.programs.lines import JobLine
from elastiq.programs.progress import Stopwatch

MAX_CHECKED_LAPS = 10_000  # of one repeat, each of which ended somewhere new
SAME_JOINTS = 1e-4  # radians or metres: the solver's answers differ by less, and no servo shows it
SAME_TARGET = 1e-9


def command_of(line: JobLine) -> tuple[Command, Kind]:
    command, kind = parse(line.code)
    if command == System("M112"):
        raise Rejected(Code.UNSUPPORTED, "M112 is the emergency stop, and drops the moves before it; end with M2")
    return command, kind


def as_stored(path: Path, lines: Iterable[JobLine]) -> Iterable[JobLine]:
    """With no host, a program takes the servos up itself. It is over once the robot is still."""
    return itertools.chain([JobLine(path, 0, "M17", "M17", 0)], lines, [JobLine(path, 0, "M400", "M400", 0)])


def unattended_command(line: JobLine) -> Command:
    command, kind = command_of(line)
    confirms = isinstance(command, Block) and command.codes.get("power") == "M17" and command.values.get("P") == 1
    if confirms or kind is Kind.UNLOCK:
        raise Rejected(Code.UNSUPPORTED, "only a person can say that it is safe to go on; remove this line")
    if kind is Kind.LIVE:
        raise Rejected(Code.UNSUPPORTED, "jogs and streamed targets need a host; use G0 or G1")
    return command


class Laps:
    """Counts a rehearsal's laps. Once one ends as the one before did, all the rest are the same again.

    With a `watch`, each lap is run to its end, so that the time of those that are skipped can be added.
    """

    def __init__(self, interpreter: Interpreter, skips_finite: bool, watch: Stopwatch | None = None) -> None:
        self._interpreter, self._skips_finite, self._watch = interpreter, skips_finite, watch

    def __call__(self, repeat: Repeat) -> Iterator[None]:
        endless, before = repeat.laps == math.inf, None
        ended_s = 0.0
        for lap, _ in enumerate(every_lap(repeat)):
            if lap == MAX_CHECKED_LAPS and (endless or self._skips_finite):
                raise repeat.line.bad(
                    f"each of {lap:,} laps ends somewhere new, so it cannot be checked whole; end the lap at a pose"
                )
            yield
            began_s, ended_s = ended_s, self._finish_lap()
            if endless or self._skips_finite or repeat.laps > MAX_CHECKED_LAPS:
                settings, numbers = self._state()
                if before is not None and settings == before[0] and np.abs(numbers - before[1]).max() <= 1.0:
                    rest = "for ever" if endless else f"{repeat.laps:,} times"
                    self._interpreter.tell(
                        f"line {repeat.line.number} repeats {rest}; {lap + 1} laps were run, and the rest are the same"
                    )
                    if self._watch is not None:
                        self._watch.seconds += math.inf if endless else (repeat.laps - lap - 1) * (ended_s - began_s)
                    return
                before = settings, numbers

    def _finish_lap(self) -> float:
        if self._watch is None:
            return 0.0
        controller = self._interpreter.controller
        assert isinstance(controller, VirtualController)
        while not controller.loop.at_rest:
            controller.fast_forward()
        return self._watch.count()

    def _state(self) -> tuple[object, Floats]:
        """All that the next lap depends on: what must be equal, and numbers in units of what may differ."""
        interpreter, controller = self._interpreter, self._interpreter.controller
        end, shifts, offsets = controller.queue_end(), interpreter.coordinates.shifts, controller.store.work_offsets
        targets: list[Any] = [*end.tips, end.body, *shifts.values(), *offsets.values()]
        numbers = np.concatenate([end.point / SAME_JOINTS, *(np.ravel(each) / SAME_TARGET for each in targets)])
        return (interpreter.modes, list(shifts), list(offsets), controller.is_enabled), numbers
