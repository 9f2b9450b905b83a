"""A job run offline and kept for drawing, in bounded memory however long it is."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from elastiq.arrays import Floats
from elastiq.gcode.reports import Start
from elastiq.kinematics.tree import Vector
from elastiq.motion.moves import targets_of
from elastiq.programs.lines import JobLine
from elastiq.robot.model import Robot
from elastiq.service.offline import Outcome, check_job

MAX_ROWS = 20_000


@dataclass(frozen=True)
class Rehearsal:
    """Each row stands for a run of ticks, which is one tick unless the job is long."""

    robot: Robot
    outcome: Outcome
    times_s: Floats
    q: Floats
    speeds_dps: Floats  # each servo's highest over the run, so that thinning hides no peak
    segments_by_line: dict[int, int]  # how many pieces each line adds to the service's queue

    @property
    def refused_targets(self) -> list[tuple[int, Vector]]:
        """The limbs and places that the bad line asked for."""
        return [(target.limb, target.xyz) for target in targets_of(self.outcome.refused_move)]


def rehearse(
    robot: Robot,
    job: Path,
    start: Start | None = None,
    trace: TextIO | None = None,
    unit: str | None = None,
    heed: Callable[[], None] = lambda: None,
) -> Rehearsal:
    """`heed` is called after each line, and may raise to end the check."""
    segments_by_line = {}
    count, stride = len(robot.joint_names), 1
    first = np.array(start.point[:count]) if start and start.enabled else robot.park
    # A row holds the ticks and the seconds of dwell so far, the joints, and each servo's step.
    batches, kept = [np.concatenate([[0.0, 0.0], first, np.zeros(len(robot.servos))])[None]], 1

    def add(q: Floats, ticks: int = 1, dwell_s: float = 0.0) -> None:
        nonlocal batches, kept, stride
        if not len(q):
            return
        last = batches[-1][-1]
        clocks = last[:2] + np.outer(np.arange(1, len(q) + 1), [ticks, dwell_s])
        steps = np.abs(np.diff(q, axis=0, prepend=last[None, 2 : 2 + count]) @ robot.coupling.T)
        batches.append(_thin(np.hstack([clocks, q, steps]), stride, 2 + count))
        kept += len(batches[-1])
        if kept > MAX_ROWS:
            batches = [_thin(np.concatenate(batches), 2, 2 + count)]
            kept, stride = len(batches[0]), 2 * stride

    def dwell(seconds: float) -> None:
        add(batches[-1][-1:, 2 : 2 + count], 0, seconds)

    def after_line(line: JobLine, segments: int) -> None:
        heed()
        if segments:
            segments_by_line[line.number] = segments

    outcome = check_job(robot, job, add, dwell, start, trace, unit, after_line)
    clocks, q, steps = np.hsplit(np.concatenate(batches), [2, 2 + count])
    return Rehearsal(robot, outcome, clocks @ [outcome.period_s, 1.0], q, steps / outcome.period_s, segments_by_line)


def _thin(rows: Floats, stride: int, first_step: int) -> Floats:
    """The last row of each run, with the run's largest steps."""
    firsts = np.arange(0, len(rows), stride)
    lasts = np.minimum(firsts + stride, len(rows)) - 1
    return np.hstack([rows[lasts, :first_step], np.maximum.reduceat(rows[:, first_step:], firsts)])
