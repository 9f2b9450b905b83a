"""A virtual controller that drives emulated boards a tick at a time, and writes the trace that `serve` would."""

from typing import TextIO

import numpy as np

from elastiq.arrays import Floats
from elastiq.control.virtual import VirtualController
from elastiq.hardware.buses import EmulatedBuses
from elastiq.motion.planner import Planner
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.realtime.outputs import open_bank
from elastiq.realtime.states import Event
from elastiq.robot.model import Robot
from elastiq.service.trace import trace_numbers, trace_row


class TracedController(VirtualController):
    def __init__(
        self, file: TextIO, robot: Robot, planner: Planner, point: Floats | None, away_from_park: bool
    ) -> None:
        self._bank = open_bank(robot, EmulatedBuses())
        self._file: TextIO | None = None
        super().__init__(robot, planner, self._bank, None if point is None else planner.park, False, away_from_park)
        if point is not None and (point != planner.park).any():  # the guard lets first pulses be only at park
            self.loop.post(Event.MOVE, np.append(point, 0.0)[None])
            while not self.loop.at_rest:
                self.tick()
            self.forget_plans()
        self._file, self._began = file, self.now
        self._record()

    def tick(self) -> None:
        super().tick()
        self._record()

    def fast_forward(self) -> Floats:
        """One tick. As in a plain check, a dwell returns no joints."""
        if self.loop.held:
            return super().fast_forward()
        rows = 0 if self.loop.at_rest else 1
        self.tick()
        return self.machine.trajectory.point[None, :-BODY_COLUMNS][:rows].copy()

    def _record(self) -> None:
        if self._file is not None:
            self._file.write(trace_row(trace_numbers(self.now - self._began, self.machine, self._bank)))
