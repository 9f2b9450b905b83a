"""Running a job through the service's own interpreter and planner, with no servos and no clock."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from elastiq.arrays import Floats
from elastiq.client.jobs import BadLine, JobLine, read_job
from elastiq.errors import InputError
from elastiq.motion.moves import Move
from elastiq.protocol.commands import System, parse
from elastiq.protocol.rejection import Code, Rejected
from elastiq.robot.model import Robot
from elastiq.service.controller import Controller
from elastiq.service.session_interpreter import Interpreter, Steps

_ENABLES = re.compile(r"[^$]*M0*17(?![\d.])")


@dataclass
class Outcome:
    period_s: float
    duration_s: float = 0.0  # up to the bad line, if there is one
    lines: int = 0  # that hold code, and ran
    notes: list[str] = field(default_factory=list)
    bad_line: BadLine | None = None
    refused_move: Move | None = None  # what the bad line asked for, if it got as far as the planner


def check_job(
    robot: Robot,
    path: Path,
    on_ticks: Callable[[Floats], None] = lambda joints: None,
    on_dwell: Callable[[float], None] = lambda seconds: None,
) -> Outcome:
    """`on_ticks` gets the joints of every tick, a batch of rows at a time, up to a bad line. Dwells have no rows."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such job file. Check the path.")
    controller = Controller(robot, None)
    interpreter, outcome = Interpreter(controller, {}, None), Outcome(controller.period_s)

    def add_dwell(seconds: float) -> None:
        outcome.duration_s += seconds
        on_dwell(seconds)

    def add_ticks(joints: Floats) -> None:
        outcome.duration_s += len(joints) * controller.period_s
        on_ticks(joints)

    if not _says_m17(path):
        controller.enable()
        _finish(interpreter.come_to_rest())
        outcome.notes.append("the job has no M17, so it was checked as if the servos were already on, at park")
    interpreter.on_ticks, interpreter.on_dwell = add_ticks, add_dwell
    try:
        for line in read_job(path):
            _run_line(interpreter, path, line)
            outcome.lines += 1
    except BadLine as bad_line:
        outcome.bad_line, outcome.refused_move = bad_line, interpreter.last_move
    _finish(interpreter.come_to_rest())
    outcome.notes += interpreter.notes
    return outcome


def _says_m17(path: Path) -> bool:
    with contextlib.suppress(BadLine):  # the check itself will stop there, or sooner
        return any(_ENABLES.match(line.code) for line in read_job(path))
    return False


def _run_line(interpreter: Interpreter, path: Path, line: JobLine) -> None:
    try:
        command, _ = parse(line.code)
        if command == System("M112"):
            raise Rejected(Code.UNSUPPORTED, "M112 is the emergency stop, and drops the moves before it; end with M2")
        _finish(interpreter.run(command))
    except Rejected as rejection:
        raise BadLine(path, line.number, line.text, str(rejection)) from None
    interpreter.last_move = None


def _finish(steps: Steps) -> None:
    for _ in steps:
        pass
