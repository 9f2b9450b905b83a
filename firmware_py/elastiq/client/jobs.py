"""Job files: reading one a line at a time, and sending it."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from elastiq.client.client import Client
from elastiq.client.errors import CommandRefused, RobotStopped
from elastiq.errors import ElastiqError, InputError
from elastiq.gcode.blocks import without_label
from elastiq.gcode.numbering import sets_line_number, unframe
from elastiq.gcode.rejection import Rejected
from elastiq.gcode.reports import Status
from elastiq.gcode.text import MAX_LINE_BYTES, code_of, split_comments

PAUSES = ("M0", "M00")


class JobLine(NamedTuple):
    number: int
    text: str  # as written
    code: str  # as `code_of` gives it; never empty
    bytes_read: int


class BadLine(ElastiqError):
    def __init__(self, path: Path, number: int, text: str, reason: str) -> None:
        super().__init__(f"{path}, line {number}: {reason}\n    {_printable(text)}" if number else f"{path}: {reason}")
        self.number, self.text, self.reason = number, text, reason


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text.strip()[:80])


def read_job(path: Path) -> Iterator[JobLine]:
    """The lines that hold code, in flat memory."""
    try:
        with path.open(encoding="latin-1", newline="") as file:  # byte for byte, but split at any kind of line end
            bytes_read, has_code = 0, False
            for number, characters in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 2), ""), start=1):
                bytes_read += len(characters)
                line = characters.rstrip("\r\n").encode("latin-1")
                if number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise InputError(f"{path}: the file is in UTF-16. Save it as UTF-8.")
                text = line.decode("utf-8-sig", errors="replace")
                try:
                    code = _code(line)
                except Rejected as rejection:
                    raise BadLine(path, number, text, str(rejection)) from None
                if code == "$C":
                    raise BadLine(path, number, text, "$C would turn the rest of the job into a dry run; remove it")
                if code == "M21":
                    readings = "readies a printer's SD card, but makes a Mirobot read X, Y and Z as joint angles"
                    raise BadLine(path, number, text, f"M21 {readings}; remove it, and move joints with $MOVE")
                if code:
                    has_code = True
                    yield JobLine(number, text, code, bytes_read)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path and its permissions.") from None
    if not has_code:
        raise InputError(f"{path}: there is no G-code in it. Check that it is the right file, and was saved in full.")


def _code(line: bytes) -> str:
    if b"*" in line and (framed := unframe(line)):  # a log of what some host once sent
        line = framed[1]
    if b"?" in line and split_comments(line)[0].removeprefix(codecs.BOM_UTF8).strip() == b"?":  # asks for the status
        return ""
    return "" if sets_line_number(line) else without_label(code_of(line))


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
    stops = require_live(client).stops
    client.send("$DEFAULTS")
    for index, line in enumerate(read_job(path)):
        if index and line.code in ("$H", "$X", "M999") and (alarm := client.status().alarm):  # they would revive it
            raise BadLine(path, line.number, line.text, f"the job has ended ({alarm})")
        pause = on_pause if line.code in PAUSES else None
        if line.code in PAUSES and pause is None:
            on_line(line, ["M0 holds the robot until some link resumes it"])
        try:
            answer = client.send("M400" if pause else line.code)
        except (CommandRefused, RobotStopped, InputError) as error:
            dropped = client.status().stops != stops
            unrun = ". The moves that were still queued from earlier lines did not run either" if dropped else ""
            raise BadLine(path, line.number, line.text, f"{error}{unrun}") from error
        has_message = pause and line.text.strip().upper() != line.code  # such as which pen to put in
        on_line(line, [*answer, _printable(line.text)] if has_message else answer)
        if pause:
            pause()
    client.wait()
