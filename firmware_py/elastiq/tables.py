"""The one reader of users' numeric CSV files, such as targets and measurements.

Columns are found by name, in any order and letter case, under any title rows. A header may give a unit, as `x (cm)`,
`x [cm]` or `x_cm`. Nothing ambiguous is guessed: it is refused, by line and value.
"""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.errors import InputError, printable
from elastiq.files import read_text

MAX_BYTES = 256 * 2**20
MAX_ROWS = 5_000_000
MAX_LINE_CHARACTERS = 20_000
LARGEST = 1e15  # far beyond any length or angle, and far from overflowing when squared
_HEADER_SEARCH_ROWS = 200
_BATCH_ROWS = 4096
_SEPARATORS = ",;\t| "

# For each unit that a caller can ask for: the units that a header may give, and their sizes in it.
_UNITS: Mapping[str, Mapping[str, float]] = {
    "mm": {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "inch": 25.4, "inches": 25.4}
    | {f"{prefix}{metres}": size for prefix, size in (("milli", 1.0), ("", 1000.0)) for metres in ("metres", "meters")},
    "deg": dict.fromkeys(("deg", "degree", "degrees", "°"), 1.0) | dict.fromkeys(("rad", "radians"), math.degrees(1)),
    "us": {"us": 1.0, "μs": 1.0, "ms": 1000.0},
    "s": dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0) | dict.fromkeys(("ms", "milliseconds"), 0.001),
    "%": {"%": 1.0, "percent": 1.0},
    "": {},
}
_ALL_UNITS = {unit for units in _UNITS.values() for unit in units}
_BRACKETED = re.compile(r"([^(\[]+)[(\[]([^()\[\]]*)[)\]]")
_SUFFIXED = re.compile(r"(.+)(?:[_ /]|(?=°))([^_ /]+)")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+|(?:[\xa0\u202f']\d{3})+(?:[.,]\d+)?)")
_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean"}


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Floats]  # those that the file has, under the caller's names and in the caller's units
    lines: Ints  # each row's line in the file, from 1
    ignored: tuple[str, ...]  # the other headings

    def stack(self, names: Sequence[str]) -> Floats:
        return np.column_stack([self.columns[name] for name in names])


def read_table(
    path: Path,
    required: Mapping[str, str],
    optional: Mapping[str, str] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> Table:
    """Read finite numbers. `required` and `optional` map a column's name to its unit: "mm", "deg", "us", "s", "%", "".

    A heading without a unit is taken to be in that one. `aliases` maps other headings to names.
    """
    text = read_text(path, MAX_BYTES)
    units = {**required, **(optional or {})}
    names = {_plain(alias): name for alias, name in (aliases or {}).items() if name in units}
    names |= {_plain(name): name for name in units}
    try:
        rows, headings, header_line = _find_header(io.StringIO(text, newline=""), required, names)
        columns = _columns(headings, header_line, names, units)
        lines = _read_rows(rows, headings, header_line, columns)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    used = {column.index for column in columns}
    ignored = tuple(
        printable(text) for index, text in enumerate(map(str.strip, headings)) if index not in used and text
    )
    return Table({column.name: np.concatenate(column.batches) * column.scale for column in columns}, lines, ignored)


_Rows = Iterator[tuple[int, list[str]]]


@dataclass
class _Column:
    name: str
    index: int
    scale: float
    batches: list[Floats]


def _plain(heading: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", heading).casefold().lstrip("# ").replace("_", " ").split())


def _split_heading(heading: str, names: Mapping[str, str]) -> tuple[str | None, str]:
    """The column that a heading names, if any, and the unit that it gives."""
    plain = _plain(heading)[:200]
    if plain in names:
        return names[plain], ""
    if match := _BRACKETED.fullmatch(plain):
        return names.get(match[1].strip()), match[2].strip()
    if (match := _SUFFIXED.fullmatch(plain)) and match[2] in _ALL_UNITS:
        return names.get(match[1].rstrip(" /")), match[2]
    return None, ""


def _bounded(line: str) -> str:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"has a line of over {MAX_LINE_CHARACTERS:,} characters. Remove the columns that are not used."
        )
    return line.strip(" ")


def _rows(file: io.StringIO, separator: str) -> _Rows:
    """The rows that hold anything, from the file's present position, each with its line counted from there."""
    reader = csv.reader(map(_bounded, file), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _find_header(
    file: io.StringIO, required: Mapping[str, str], names: Mapping[str, str]
) -> tuple[_Rows, list[str], int]:
    """The first row that names every required column, with whichever separator makes it do so."""
    missing = list(required)
    for number, line in enumerate(islice(file, _HEADER_SEARCH_ROWS), start=1):
        for separator in _SEPARATORS:
            for _, headings in _rows(io.StringIO(re.sub(r"^# +(?=\w)", "", line[:MAX_LINE_CHARACTERS])), separator):
                found = {_split_heading(heading, names)[0] for heading in headings} - {None}
                absent = [name for name in required if name not in found]
                # A title such as "Targets in x y z" must not pass for a header.
                if found and not absent and (separator != " " or len(found) >= len(headings) - 1):
                    return _rows(file, separator), headings, number
                missing = min(missing, absent or missing, key=len)
    raise InputError(f"has no column {', '.join(missing)}. Start it with a header row: {','.join(required)}")


def _columns(headings: list[str], line: int, names: Mapping[str, str], units: Mapping[str, str]) -> list[_Column]:
    columns: dict[str, _Column] = {}
    for index, heading in enumerate(headings):
        name, unit = _split_heading(heading, names)
        if name is None:
            continue
        if name in columns:
            first = headings[columns[name].index]
            raise InputError(f"line {line}: columns {first!r} and {heading!r} both give {name}. Keep one.")
        sizes = _UNITS[units[name]]
        if unit and unit not in sizes:
            raise InputError(f"line {line}: column {heading!r} has unit {unit!r}. Use {units[name] or 'no unit'}.")
        columns[name] = _Column(name, index, sizes.get(unit, 1.0), [])
    return list(columns.values())


def _read_rows(rows: _Rows, headings: list[str], header_line: int, columns: list[_Column]) -> Ints:
    """Fill the columns a batch at a time, so that the cells never all exist as Python strings."""
    width = max(index for index, heading in enumerate(headings) if heading.strip()) + 1
    labels = sorted(set(range(width)).difference(column.index for column in columns))
    marks = _DecimalMarks()
    lines: list[Ints] = []
    while batch := list(islice(rows, _BATCH_ROWS)):
        kept = [(header_line + line, row) for line, row in batch if not _is_comment(row, labels) and row != headings]
        for line, row in kept:
            if len(row) != width:
                _check_width(line, row, width)
            if labels and (label := row[labels[0]]).strip(" :").casefold() in _SUMMARIES:
                raise InputError(f"line {line}, {label!r}, looks like a summary of the others. Delete or rename it.")
        for column in columns:
            column.batches.append(_numbers(kept, column, marks))
        lines.append(np.array([line for line, _ in kept], np.int64))
        if sum(map(len, lines)) > MAX_ROWS:
            raise InputError(f"has more than the limit of {MAX_ROWS:,} rows. Split it.")
    if not sum(map(len, lines)):
        raise InputError(f"has no rows under its header on line {header_line}. Add at least one.")
    marks.check()
    return np.concatenate(lines)


def _is_comment(row: list[str], labels: list[int]) -> bool:
    """A spreadsheet's #DIV/0! is no comment, and nor is a row of values that is labelled "# 1"."""
    return row[0][:2] in ("#", "# ") and (0 not in labels or not re.fullmatch(r"#[ \d]*", row[0]) or len(row) == 1)


def _check_width(line: int, row: list[str], width: int) -> None:
    if any(map(str.strip, row[width:])):
        raise InputError(
            f"line {line} has {len(row)} values under {width} headings: {' | '.join(row)[:120]}. "
            "If commas are its decimal marks, separate the columns with semicolons."
        )
    row += [""] * (width - len(row))


class _DecimalMarks:
    """Evidence of what a comma means in this file: 1,250 is 1.25 only beside a value such as 0,5."""

    def __init__(self) -> None:
        self.point = self.comma = self.doubtful = ""  # where each was first seen

    def note(self, text: str, where: str) -> None:
        if "." in text:
            self.point = self.point or where
        if _THOUSANDS.fullmatch(text):
            self.doubtful = self.doubtful or where
        elif "," in text:
            self.comma = self.comma or where

    def check(self) -> None:
        if self.point and (comma := self.comma or self.doubtful):
            raise InputError(f"{comma} has a comma, but {self.point} has a point. Use one decimal mark, and no other.")
        if self.doubtful and not self.comma:
            raise InputError(f"{self.doubtful} could hold a decimal comma or thousands. Write it as 1.25 or 1250.")


def _numbers(rows: list[tuple[int, list[str]]], column: _Column, marks: _DecimalMarks) -> Floats:
    cells = [row[column.index] for _, row in rows]
    joined = "".join(cells)
    try:
        values = np.array([float(cell) for cell in cells])
        # The usual file needs no more: plain finite numbers, which say nothing new about the decimal mark.
        if (np.abs(values) <= LARGEST).all() and "_" not in joined and (marks.point or "." not in joined):
            return values
    except ValueError:
        pass
    return np.array([_number(row[column.index], line, column.name, marks) for line, row in rows])


def _number(cell: str, line: int, name: str, marks: _DecimalMarks) -> float:
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if not text:
        raise InputError(f"line {line} has no value for {name}. Fill it in, or delete the row.")
    where = f"line {line}, column {name}: {text[:40]!r}"
    if _GROUPED.fullmatch(text):  # 1,234.5 and its like can be read only one way
        text = re.sub(r"[\xa0\u202f']|[.,](?=.*[.,])", "", text)
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or "_" in text:
        raise InputError(f"{where} is not a finite number. Write it like -1234.5, with any unit in the header.")
    if abs(value) > LARGEST:
        raise InputError(f"{where} is too large to be meant. Correct it, or delete the row.")
    marks.note(text, where)
    return value
