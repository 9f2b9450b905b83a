"""Running a job through the service's own interpreter, planner and loop, on a virtual clock."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import numpy as np

from elastiq.arrays import Floats
from elastiq.client.animations import is_animation, read_animation
from elastiq.control.virtual import VirtualController
from elastiq.errors import InputError
from elastiq.gcode.commands import Command, ends_program
from elastiq.gcode.interpreter import Interpreter
from elastiq.gcode.rejection import Rejected
from elastiq.gcode.reports import Start
from elastiq.motion.balance import Loads
from elastiq.motion.moves import Move
from elastiq.motion.pace import smoothing_warning
from elastiq.motion.planner import Planner
from elastiq.programs.lines import BadLine, JobLine
from elastiq.programs.rehearsal import Laps, as_stored, command_of, unattended_command
from elastiq.programs.survey import survey_job
from elastiq.robot.model import Robot
from elastiq.robot.surroundings import floor_warning
from elastiq.service.traced import TracedController


@dataclass
class Outcome:
    period_s: float
    duration_s: float = 0.0  # up to the bad line, if there is one
    lines: int = 0  # that hold code, and ran
    keys: int = 0  # of an animation
    notes: list[str] = field(default_factory=list)
    loads: Loads | None = None  # for a robot with limbs
    bad_line: BadLine | None = None
    refused_move: Move | None = None  # what the bad line asked for, if it got as far as the planner


def check_job(
    robot: Robot,
    path: Path,
    on_ticks: Callable[[Floats], None] = lambda joints: None,
    on_dwell: Callable[[float], None] = lambda seconds: None,
    start: Start | None = None,
    trace: TextIO | None = None,
    unit: str | None = None,
    on_line: Callable[[JobLine, int], None] = lambda line, segments: None,
) -> Outcome:
    """`on_ticks` gets the joints of every tick, a batch of rows at a time, up to a bad line. Dwells have no rows.

    Without a `start` the job begins at park, with no work offsets. `trace` is as `open_trace` gives it.
    `on_line` gets each line that ran, and how many segments it queued.
    """
    require_job(path)
    is_stored = path.resolve().parent == robot.programs_folder.resolve()
    survey = None if is_animation(path) else survey_job(path)
    assumed_on = start is None and not is_stored and not (survey and survey.enables)
    controller = _controller(robot, start, assumed_on, trace)
    interpreter, outcome, began = Interpreter(controller), Outcome(controller.period_s), controller.now
    for code in survey.pen_lines if survey else []:
        interpreter.tools.expect(code.partition("=")[2])
    outcome.loads = Loads(robot) if robot.limbs else None
    ended_at = 0  # the line of the first M2 or M30
    if assumed_on:
        outcome.notes.append("the job has no M17, so it was checked as if the servos were already on, at park")
    outcome.notes += filter(None, (smoothing_warning(robot, controller.period_s), floor_warning(robot)))

    def run(line: JobLine) -> Command:
        try:
            command = unattended_command(line) if is_stored else command_of(line)[0]
            for joints in interpreter.rehearse(command):
                passed_s, outcome.duration_s = controller.now - began - outcome.duration_s, controller.now - began
                if len(joints):
                    on_ticks(joints)
                    if outcome.loads is not None:
                        outcome.loads.add(joints, outcome.duration_s, outcome.period_s)
                elif passed_s > controller.period_s / 1000:
                    on_dwell(passed_s)
        except Rejected as rejection:
            raise line.bad(str(rejection)) from None
        if ended_at and interpreter.last_move is not None:
            interpreter.tell(
                f"moves follow the M2 or M30 of line {ended_at}. They run, though LinuxCNC would stop there"
            )
        interpreter.last_move = None
        return command

    def key_lines() -> Iterator[JobLine]:
        units = {name: robot.joint_unit(index) for index, name in enumerate(robot.joint_names)}
        keys = read_animation(path, units | {servo.name: "%" for servo in robot.continuous_servos}, unit)
        outcome.keys = len(keys.times_s)
        return (JobLine(path, 0, "", code, 0) for code, _ in keys.lines())

    try:
        lines = survey.lines(Laps(interpreter, skips_finite=False)) if survey else key_lines()
        for line in as_stored(path, lines) if is_stored else lines:
            posted = controller.loop.segments_posted
            if ends_program(run(line)):
                ended_at = ended_at or line.number
            on_line(line, controller.loop.segments_posted - posted)
            outcome.lines += 1
    except BadLine as bad_line:
        outcome.bad_line, outcome.refused_move = bad_line, interpreter.last_move
    run(JobLine(path, 0, "", "M400", 0))
    outcome.notes += dict.fromkeys(interpreter.notes)
    return outcome


def require_job(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: there is no such job file. Check the path.")


def _controller(robot: Robot, start: Start | None, assumed_on: bool, trace: TextIO | None) -> VirtualController:
    planner, away = Planner(robot), start is not None and start.away_from_park
    point = np.array(start.point) if start and start.enabled else planner.park if assumed_on else None
    if trace is None:
        controller = VirtualController(robot, planner, point=point, away_from_park=away)
    else:
        controller = TracedController(trace, robot, planner, point, away)
    if start is not None:
        controller.store.work_offsets = start.work_offsets
        controller.tools.adopt_lift(start.lift, controller.queue_end())
        controller.set_override(start.override_percent)
    return controller
