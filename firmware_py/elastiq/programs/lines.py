"""Reading a G-code file a line at a time."""

import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from elastiq.errors import ElastiqError, InputError
from elastiq.gcode.blocks import without_label
from elastiq.gcode.numbering import sets_line_number, unframe
from elastiq.gcode.rejection import Rejected
from elastiq.gcode.text import MAX_LINE_BYTES, code_of, split_comments

PROGRAM_NUMBER = re.compile(r"O\d+")

_MAY_BE_MORE_THAN_CODE = re.compile(rb"[*?MmOo]")
_MARLIN_CALL = re.compile(rb"\s*M32\s*P1?\s*!?/?([\w-]+)(?:\.\w+)?#?\s*(?:;.*)?", re.IGNORECASE)
_NOT_IN_FILES = {
    "$C": "$C would turn the rest of the job into a dry run; remove it",
    "$RUN": "$RUN starts a program from a host; in a file, write o<name> call",
    "M21": "M21 readies a printer's SD card, but makes a Mirobot read X, Y and Z as joint angles; remove it, and move "
    "joints with $MOVE",
}


class JobLine(NamedTuple):
    path: Path
    number: int
    text: str  # as written
    code: str  # as `code_of` gives it; never empty
    bytes_read: int

    def bad(self, reason: str) -> "BadLine":
        return BadLine(self.path, self.number, self.text, reason)


class PackedLines:
    """Lines of one file, in a quarter of the memory that a list of them takes: a row of JSON each."""

    __slots__ = ("_path", "_rows")

    def __init__(self, path: Path, lines: Iterable[JobLine] = ()) -> None:
        self._path, self._rows = path, bytearray()
        for line in lines:
            self.append(line)

    def append(self, line: JobLine) -> None:
        self._rows += msgspec.json.encode(line[1:]) + b"\n"

    def __iter__(self) -> Iterator[JobLine]:
        rows, start = self._rows, 0
        while end := rows.find(b"\n", start) + 1:
            yield JobLine(self._path, *msgspec.json.decode(rows[start:end]))
            start = end


class BadLine(ElastiqError):
    def __init__(self, path: Path, number: int, text: str, reason: str) -> None:
        super().__init__(
            f"{path}, line {number}: {reason}\n    {printable_line(text)}" if number else f"{path}: {reason}"
        )
        self.path, self.number, self.text, self.reason = path, number, text, reason


def printable_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text.strip()[:80])


def read_lines(path: Path) -> Iterator[JobLine]:
    """The lines that hold code or a program number, in flat memory."""
    try:
        with path.open(encoding="latin-1", newline="") as file:  # byte for byte, but split at any kind of line end
            bytes_read, has_code = 0, False
            for number, characters in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 2), ""), start=1):
                bytes_read += len(characters)
                line = (text := characters.rstrip("\r\n")).encode("latin-1")
                if number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise InputError(f"{path}: the file is in UTF-16. Save it as UTF-8.")
                if number == 1 and line.removeprefix(codecs.BOM_UTF8).startswith((b"<?xml", b"<svg")):
                    mend = "vpype read FILE.svg layout tight gwrite --profile gcodemm FILE.gcode"
                    raise InputError(f"{path}: this is XML, not G-code. To convert an SVG: {mend}")
                if not text.isascii():
                    text = line.decode("utf-8-sig", errors="replace")
                try:
                    code = _code(line)
                except Rejected as rejection:
                    raise BadLine(path, number, text, str(rejection)) from None
                if reason := _NOT_IN_FILES.get(code.partition("=")[0]):
                    raise BadLine(path, number, text, reason)
                if code:
                    has_code = has_code or not PROGRAM_NUMBER.fullmatch(code)
                    yield JobLine(path, number, text, code, bytes_read)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path and its permissions.") from None
    if not has_code:
        raise InputError(f"{path}: there is no G-code in it. Check that it is the right file, and was saved in full.")


def _code(line: bytes) -> str:
    if not _MAY_BE_MORE_THAN_CODE.search(line):
        return without_label(code_of(line))
    if b"*" in line and (framed := unframe(line)):  # a log of what some host once sent
        line = framed[1]
    if b"?" in line and split_comments(line)[0].removeprefix(codecs.BOM_UTF8).strip() == b"?":  # asks for the status
        return ""
    if b"32" in line and (call := _MARLIN_CALL.fullmatch(line.removeprefix(codecs.BOM_UTF8))):  # its ! is no hold
        return f"O<{call[1].decode().upper()}>CALL"
    code = "" if sets_line_number(line) else code_of(line)
    return code if code[:1] == "O" else without_label(code)
