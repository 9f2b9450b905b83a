"""All that must be known of a job before its first line runs, from one pass over it in flat memory."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from elastiq.programs.flow import FLOW, LapCounter, every_lap, lines_of, load_program
from elastiq.programs.lines import PROGRAM_NUMBER, BadLine, JobLine, read_lines
from elastiq.programs.pens import MOST_LINES, PenReading

_ENABLES = re.compile(r"[^$]*M0*17(?![\d.])")
_TOOL_ON = re.compile(r"[^$]*M0*[34](?![\d.])|M300S[\d.]+$")


class Survey(msgspec.Struct, frozen=True):
    path: Path
    has_flow: bool  # repeats or calls
    enables: bool  # it has an M17
    pen_lines: list[str]  # the `$PEN` lines that go before the job

    def lines(self, laps: LapCounter = every_lap) -> Iterator[JobLine]:
        """Those that run, in order. A file with no repeat or call is read as it goes, in flat memory."""
        if self.has_flow:
            return lines_of(load_program(self.path).steps, laps)
        return (line for line in read_lines(self.path) if not PROGRAM_NUMBER.fullmatch(line.code))


def survey_job(path: Path, lines: Iterable[JobLine] | None = None) -> Survey:
    """`lines` are the file's, if it has been read already."""
    pen, has_flow, enables, works_its_tool = PenReading(), False, False, False
    with contextlib.suppress(BadLine):  # the job will stop there, or sooner
        for index, (_, _, _, code, _) in enumerate(read_lines(path) if lines is None else lines):
            if index < MOST_LINES:
                pen.take(code)
            if "M" in code or "O" in code:
                has_flow = has_flow or bool(FLOW.match(code))
                enables = enables or bool(_ENABLES.match(code))
                works_its_tool = works_its_tool or bool(_TOOL_ON.match(code))
    return Survey(path, has_flow, enables, ["$PEN"] * works_its_tool + [f"$PEN={habit}" for habit in pen.habits()])
