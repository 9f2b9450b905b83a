"""Repeats and calls, in LinuxCNC's words and Marlin's: from a file to the lines that run, in order."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from elastiq.errors import InputError
from elastiq.programs.lines import PROGRAM_NUMBER, BadLine, JobLine, PackedLines, read_lines

SUFFIXES = (".gcode", ".gco", ".g", ".nc", ".ngc")
MAX_LINES = 100_000  # of a program that is held in memory, with the files that it calls
MAX_DEPTH = 10  # of calls and repeats together

FLOW = re.compile(r"O(?:<|\d+\D)|M0*(?:98|99|808)(?![\d.])")
_ENDS = re.compile(r"(?!\$)(.*)M0*(?:2|30)(?![\d.])(.*)")
# Few files need these, so they are compiled on first use.
_O_WORD = r"O(?:<([^<>]+)>|(\d+))([A-Z]+)(.*)"
_COUNT = r"\[(\d{1,9})(?:\.0*)?\]"
_M808 = r"M0*808(L(\d{0,9}))?"
_M98 = r"M0*98(?:P(?P<name>\d{1,9})(?:L(\d{1,9}))?|L(\d{1,9})P(?P<late_name>\d{1,9}))"
_M99 = r"M0*99"


class Repeat(msgspec.Struct, frozen=True):
    line: JobLine
    laps: float
    body: "list[Step]"


class Call(msgspec.Struct, frozen=True):
    line: JobLine
    name: str
    body: "list[Step]"  # empty until the whole file has been read


Step = PackedLines | Repeat | Call
LapCounter = Callable[[Repeat], Iterable[object]]  # gives an item for each lap that is to run


class Program(msgspec.Struct, frozen=True):
    steps: list[Step]
    lines: PackedLines  # of its own file, as written


def every_lap(repeat: Repeat) -> Iterable[object]:
    return itertools.count() if repeat.laps == math.inf else range(int(repeat.laps))


def lines_of(steps: list[Step], laps: LapCounter = every_lap) -> Iterator[JobLine]:
    for step in steps:
        if isinstance(step, PackedLines):
            yield from step
        else:
            for _ in laps(step) if isinstance(step, Repeat) else range(1):
                yield from lines_of(step.body, laps)


def programs_in(folder: Path) -> dict[str, list[Path]]:
    """The files of each name, in lower case: senders change the case of what they send."""
    found: dict[str, list[Path]] = {}
    try:
        for path in sorted(folder.iterdir()) if folder.exists() else ():
            if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file():
                found.setdefault("".join(path.stem.lower().split()), []).append(path)
    except OSError as error:
        raise InputError(f"{folder}: cannot list the programs: {error.strerror}. Check its permissions.") from None
    return found


def find_program(folder: Path, name: str) -> Path:
    known = programs_in(folder)
    paths = known.get("".join(name.lower().split()), [])
    if len(paths) > 1:
        raise InputError(f"{paths[0].name} and {paths[1].name} in {folder} have the same name; rename one")
    if not paths:
        choices = f", or choose from {', '.join(known)}" if known else ""
        raise InputError(
            f"there is no program '{name[:64].lower()}'; put {name[:64].lower()}.gcode in {folder}{choices}"
        )
    return paths[0]


def load_program(path: Path) -> Program:
    """All of it, so that a file that changes later changes nothing."""
    file = _Folder(path.parent).read(path)
    _require_sound(file.main, 0, set())
    return Program(file.main, file.lines)


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path, self._room = path, MAX_LINES
        self._files: dict[Path, _File] = {}

    def read(self, path: Path, depth: int = 0) -> "_File":
        if path not in self._files:
            lines = PackedLines(path, map(self._counted, read_lines(path)))
            file = self._files[path] = _File(lines, is_called=depth > 0)
            for call in file.calls:
                call.body[:] = file.subs[call.name] if call.name in file.subs else self._body_of(call, depth + 1)
        return self._files[path]

    def _counted(self, line: JobLine) -> JobLine:
        self._room -= 1
        if self._room < 0:
            raise line.bad(f"a stored program, or one with repeats or calls, is limited to {MAX_LINES:,} lines")
        return line

    def _body_of(self, call: Call, depth: int) -> list[Step]:
        if depth > MAX_DEPTH:
            raise _too_deep(call.line)
        try:
            path = find_program(self._path, call.name)
        except InputError as error:
            raise call.line.bad(f"this file has no such subprogram, and {error}") from None
        file = self.read(path, depth)
        return file.subs.get(call.name, file.main)


class _File:
    """One file's main body and subprograms."""

    def __init__(self, lines: PackedLines, is_called: bool) -> None:
        self.lines = lines
        self.main: list[Step] = []
        self.subs: dict[str, list[Step]] = {}
        self.calls: list[Call] = []
        self._is_called, self._ended = is_called, False
        self._open: list[tuple[JobLine, str, list[Step]]] = []  # each with the code that closes it
        for line in lines:
            self._take(line)
        if self._open:
            line, closer, _ = self._open[-1]
            raise line.bad(f"this never ends; add {_as_typed(closer)}")

    def _take(self, line: JobLine) -> None:
        code = line.code
        if PROGRAM_NUMBER.fullmatch(code):
            if self._ended:  # the first, before the end, names the main program
                self._begin_sub(line, str(int(code[1:])), "M99")
        elif FLOW.match(code):
            self._take_flow(line)
        elif end := _ENDS.fullmatch(code):
            self._take_end(line, end[1] + end[2])
        else:
            self._add(line, line)

    def _take_flow(self, line: JobLine) -> None:
        code = line.code
        if word := re.fullmatch(_O_WORD, code):
            self._take_o_word(line, (word[1] or str(int(word[2]))).lower(), word[3], word[4])
        elif marker := re.fullmatch(_M808, code):
            self._begin_repeat(line, int(marker[2] or 0) or math.inf, "M808") if marker[1] else self._close(
                line, "M808"
            )
        elif call := re.fullmatch(_M98, code):
            step, count = self._call(line, str(int(call["name"] or call["late_name"]))), int(call[2] or call[3] or 1)
            if count:
                self._add(line, step if count == 1 else Repeat(line, count, [step]))
        elif re.fullmatch(_M99, code) and not self._open:
            if not self._is_called:
                self.main[:] = [Repeat(line, math.inf, self.main[:])]
            self._ended = True
        elif re.fullmatch(_M99, code):
            self._close(line, "M99")
        else:
            raise line.bad("write it on a line of its own, as in o1 repeat [3], o<pick> call, M808 L3 or M98 P100 L3")

    def _take_o_word(self, line: JobLine, name: str, word: str, argument: str) -> None:
        if word == "REPEAT" and (count := re.fullmatch(_COUNT, argument)):
            self._begin_repeat(line, int(count[1]), f"O<{name}>ENDREPEAT")
        elif word == "WHILE" and argument == "[1]":
            self._begin_repeat(line, math.inf, f"O<{name}>ENDWHILE")
        elif argument or word not in ("SUB", "CALL", "ENDSUB", "ENDREPEAT", "ENDWHILE"):
            raise line.bad("parameters and conditions are not supported; there are sub, call, repeat [3] and while [1]")
        elif word == "SUB":
            self._begin_sub(line, name, f"O<{name}>ENDSUB")
        elif word == "CALL":
            self._add(line, self._call(line, name))
        else:
            self._close(line, f"O<{name}>{word}")

    def _take_end(self, line: JobLine, rest: str) -> None:
        """The end of a file that is called only returns, and must not reset its caller's modes."""
        if self._open:
            raise line.bad("the program would end inside a repeat or a subprogram; move this line after it")
        if not self._ended and (rest or not self._is_called):
            self._add(line, line._replace(code=rest) if self._is_called else line)
        self._ended = True

    def _call(self, line: JobLine, name: str) -> Call:
        self.calls.append(Call(line, name, []))
        return self.calls[-1]

    def _add(self, line: JobLine, step: JobLine | Repeat | Call) -> None:
        if self._ended and not self._open:
            raise line.bad("this comes after the program's end, and would never run; move the M2, M30 or M99")
        steps = self._open[-1][2] if self._open else self.main
        if not isinstance(step, JobLine):
            steps.append(step)
        elif steps and isinstance(steps[-1], PackedLines):
            steps[-1].append(step)
        else:
            steps.append(PackedLines(step.path, [step]))

    def _begin_repeat(self, line: JobLine, count: float, closer: str) -> None:
        repeat = Repeat(line, count, [])
        if count:
            self._add(line, repeat)
        self._open.append((line, closer, repeat.body))

    def _begin_sub(self, line: JobLine, name: str, closer: str) -> None:
        if self._open:
            raise line.bad(f"a subprogram cannot begin here; {_as_typed(self._open[-1][1])} must come first")
        if name in self.subs:
            raise line.bad("the file has another subprogram of this name; rename one")
        self._open.append((line, closer, self.subs.setdefault(name, [])))

    def _close(self, line: JobLine, closer: str) -> None:
        if not self._open:
            raise line.bad("this ends a repeat or a subprogram, but none has begun")
        first, expected, _ = self._open.pop()
        if closer != expected:
            raise line.bad(f"line {first.number} is still open, so {_as_typed(expected)} must come first")


def _require_sound(steps: list[Step], depth: int, seen: set[tuple[int, int]]) -> None:
    """Every lap must give a line, or a repeat could run on with no line at which to stop it."""
    for step in steps:
        if not isinstance(step, PackedLines) and (id(step), depth) not in seen:
            if depth == MAX_DEPTH:
                raise _too_deep(step.line)
            if not step.body:
                raise step.line.bad("this runs no line; remove it")
            _require_sound(step.body, depth + 1, seen)
            seen.add((id(step), depth))


def _too_deep(line: JobLine) -> BadLine:
    return line.bad(f"calls and repeats go over {MAX_DEPTH} deep here; check that no program calls itself")


def _as_typed(closer: str) -> str:
    return re.sub(r"<(\d+)>", r"\1", closer.lower().replace(">", "> ")) if closer[0] == "O" else closer
