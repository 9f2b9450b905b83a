"""Sending a job file."""

from collections.abc import Callable
from pathlib import Path

from elastiq.client.client import Client
from elastiq.client.errors import CommandRefused, RobotStopped
from elastiq.errors import ElastiqError, InputError
from elastiq.gcode.reports import Status
from elastiq.programs.lines import JobLine, printable_line
from elastiq.programs.survey import survey_job

PAUSES = ("M0", "M00")


def require_live(client: Client) -> Status:
    if (status := client.status()).state == "Check":
        raise ElastiqError("the link was left in check mode, where nothing moves. Send $C to leave it.")
    return status


def send_job(
    client: Client,
    path: Path,
    on_line: Callable[[JobLine, list[str]], None] = lambda *_: None,
    on_pause: Callable[[], object] | None = None,
) -> None:
    """Send each line, from the default modes, and wait for the last move. Raises BadLine at the first refusal.

    At an M0 the job goes on when `on_pause` returns or, without one, when some link resumes the robot.
    """
    stops, survey = require_live(client).stops, survey_job(path)
    for code in ("$DEFAULTS", *survey.pen_lines):
        client.send(code)
    for index, line in enumerate(survey.lines()):
        if index and line.code in ("$H", "$X", "M999") and (alarm := client.status().alarm):  # they would revive it
            raise line.bad(f"the job has ended ({alarm})")
        pause = on_pause if line.code in PAUSES else None
        if line.code in PAUSES and pause is None:
            on_line(line, ["M0 holds the robot until some link resumes it"])
        try:
            answer = client.send("M400" if pause else line.code)
        except (CommandRefused, RobotStopped, InputError) as error:
            dropped = client.status().stops != stops
            unrun = ". The moves that were still queued from earlier lines did not run either" if dropped else ""
            raise line.bad(f"{error}{unrun}") from error
        has_message = pause and line.text.strip().upper() != line.code  # such as which pen to put in
        on_line(line, [*answer, printable_line(line.text)] if has_message else answer)
        if pause:
            pause()
    client.wait()
