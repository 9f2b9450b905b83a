"""One line of G-code as a block: its codes by group, its values, and its axis words by limb. It keeps no state."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from elastiq.gcode import housekeeping
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.words import check_words

AXES = "XYZABC"
MAX_VALUE = 1e9

# A line holds at most one code of each group.
_GROUPS = {
    "motion": "G0 G1 G2 G3",
    "plane": "G17 G18 G19",
    "units": "G20 G21",
    "distance": "G90 G91",
    "centres": "G90.1 G91.1",
    "system": "G54 G55 G56 G57 G58 G59",
    "base_frame": "G53 G153",
    "action": "G10 G28 G30 G92 G92.1 G101 G102 G102.1",
    "dwell": "G4",
    "power": "M17 M18 M84",
    "servo": "M280",
    "input": "M66 M226",
    "finish": "M400",
    "end": "M0 M2 M30",
    "spindle": "M3 M4 M5",
    "tool_change": "M6",
    "output": "M42 M62 M63 M64 M65",
    "blending": "G61 G64",
    "alone": "M105 M112 M114 M115 M999",
}
# What CAM programs and printer hosts say by habit, and which asks nothing of a robot.
_HARMLESS = "G40 G43 G49 G80 G94 G98 G99 M1 M7 M8 M9 M117"
_GROUP_OF = {code: group for group, codes in _GROUPS.items() for code in codes.split()}
_GROUP_OF |= {code: code for code in _HARMLESS.split()}
_AXIS_OF = {letter: axis for axis, letter in enumerate(AXES)}
_MOVES_AND_MODES = frozenset({"motion", "plane", "units", "distance", "centres", "system", "base_frame"})
_PATH_LETTERS = frozenset("FIJKR")
_SAID_ONCE = ("motion", "action", "dwell", "servo", "input", "output")  # a second is a line whose end was lost
_MENDS = {
    code: mend
    for codes, mend in {
        "G41 G42": "have the CAM program offset the path itself",
        "G73 G81 G82 G83 G84 G85 G86 G89": "have the CAM program expand its drilling cycles",
        "G93 G95": "give feeds in units a minute",
        "G5 G5.1 G5.2": "export curves as lines or arcs",
        "G28.1 G30.1": "home is the robot file's park pose",
        "M25 M600 M601": "M0 pauses",
        "M98 M99 M808": "repeats and calls run in a stored program, or through elastiq send",
    }.items()
    for code in codes.split()
}

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)"
_WORD = re.compile(rf"([A-Z])({NUMBER})")
_WORDS = re.compile(rf"(?:[A-Z]{NUMBER})*")  # not *+, which Python 3.11.2 lets swallow a word that fails
_SHORT = r"(-?\d{1,8}(?:\.\d*)?)"  # below MAX_VALUE
_MOVE = re.compile(rf"((?:G[\d.]+)*)(?:L(\d))?X{_SHORT}Y{_SHORT}(?:Z{_SHORT})?(?:F(?!-){_SHORT})?")
_BARE_AXES = re.compile(r"G28(?:[XYZ]0?)+")  # as printers' files have it
_LABEL = re.compile(r"/?(?:N\d+)?(?:%|O\d+$)?")  # block delete, line label, tape mark, program number


class Block(NamedTuple):
    codes: Mapping[str, str]  # by group
    values: dict[str, float]  # by letter
    axes: dict[int | None, dict[int, float]]  # by L word, then by index in AXES; None stands for the current limb


def without_label(text: str) -> str:
    label = text[:1] in "/N%O" and _LABEL.match(text)
    return text[label.end() :] if label else text


def parse_block(text: str) -> Block:
    """`text` is as `code_of` gives it. Nearly every line of a job is codes that it has used before, and a point."""
    if (move := _MOVE.fullmatch(text)) is None:
        return parse_words(text)
    start, limb, x, y, z, feed = move.groups()
    if (codes := _codes_of_move(start, feed is not None)) is None:
        return parse_words(text)
    point = {0: float(x), 1: float(y), 2: float(z)} if z else {0: float(x), 1: float(y)}
    return Block(codes, {"F": float(feed)} if feed else {}, {int(limb) if limb else None: point})


@functools.lru_cache(maxsize=64)
def _codes_of_move(start: str, has_feed: bool) -> Mapping[str, str] | None:
    try:
        return parse_words(f"{start}X1Y1{'F1' * has_feed}").codes
    except Rejected:
        return None


def parse_words(text: str) -> Block:
    if not _WORDS.fullmatch(text):
        if not _BARE_AXES.fullmatch(text):
            raise _syntax_fault(text)
        text = re.sub("([XYZ])0?", r"\g<1>0", text)
    codes: dict[str, str] = {}
    values: dict[str, float] = {}
    axis_words: dict[int, float] = {}
    groups: list[tuple[float | None, dict[int, float]]] = [(None, axis_words)]
    for letter, digits in _WORD.findall(text):
        value = float(digits) if len(digits) < 9 else parse_number(digits)
        if (axis := _AXIS_OF.get(letter)) is not None:
            if axis in axis_words:
                raise Rejected(Code.REPEATED_WORD, f"{letter} appears twice")
            axis_words[axis] = value
        elif letter in "GM":
            _add_code(codes, letter + digits if letter + digits in _GROUP_OF else f"{letter}{value:.10g}")
        elif letter == "L":
            axis_words = {}
            groups.append((value, axis_words))
        elif letter not in "FIJKRSEHPQT":
            raise Rejected(Code.UNSUPPORTED, f"the letter {letter} is not supported")
        elif letter in values:
            raise Rejected(Code.REPEATED_WORD, f"{letter} appears twice")
        elif value < 0 and letter in "FHPQT":
            raise Rejected(Code.NEGATIVE, f"{letter} cannot be negative")
        else:
            values[letter] = value
    axes = _axes_by_limb(groups)
    if not (_MOVES_AND_MODES.issuperset(codes) and _PATH_LETTERS.issuperset(values)):
        check_words(codes, values, any(axes.values()) or ("alone" in codes and bool(axes)))
    return Block(codes, values, axes)


def parse_housekeeping(text: str) -> housekeeping.Housekeeping | None:
    """None unless the line is one housekeeping code, with no other code."""
    if not _WORDS.fullmatch(text):
        return None
    words = [(letter, parse_number(digits)) for letter, digits in _WORD.findall(text)]
    codes = [f"{letter}{value:.10g}" for letter, value in words if letter in "GM"]
    if len(codes) != 1 or codes[0] not in housekeeping.LETTERS:
        return None
    values = {letter: value for letter, value in words if letter not in "GM"}
    if len(values) < len(words) - 1:
        raise Rejected(Code.REPEATED_WORD, f"a word of {codes[0]} appears twice")
    return housekeeping.read_housekeeping(codes[0], values)


def parse_number(digits: str) -> float:
    value = float(digits)
    if not -MAX_VALUE < value < MAX_VALUE:
        raise Rejected(Code.BAD_NUMBER, f"{digits[:12]}... is too large")
    return value


def whole(letter: str, value: float) -> int:
    if not value.is_integer():
        raise Rejected(Code.NOT_WHOLE, f"{letter} must be a whole number")
    return int(value)


def _add_code(codes: dict[str, str], code: str) -> None:
    group = _GROUP_OF.get(code)
    if group is None:
        raise _code_fault(code)
    if group in codes and (codes[group] != code or group in _SAID_ONCE):
        raise Rejected(Code.CONFLICT, f"{codes[group]} and {code} cannot share a line")
    codes[group] = code


def _code_fault(code: str) -> Rejected:
    if code in ("M20", "M21"):
        readings = "a printer's SD card, but a Mirobot's choice of millimetres or joint angles"
        return Rejected(Code.CONFLICT, f"{code} is {readings}; remove it, and give joint angles with $MOVE")
    if code in housekeeping.LETTERS:
        return Rejected(Code.CONFLICT, f"{code} needs a line to itself")
    return Rejected(Code.UNSUPPORTED, f"{code} is not supported" + (f"; {_MENDS[code]}" if code in _MENDS else ""))


def _axes_by_limb(groups: list[tuple[float | None, dict[int, float]]]) -> dict[int | None, dict[int, float]]:
    leading, named = groups[0][1], groups[1:]
    if not named:
        return {None: leading} if leading else {}
    axes: dict[int | None, dict[int, float]] = {whole("L", limb or 0.0): words for limb, words in named}
    if len(axes) < len(named):
        raise Rejected(Code.REPEATED_WORD, "a limb appears twice")
    if leading:
        (only, words), *others = axes.items()
        if others or words:
            raise Rejected(Code.CONFLICT, "axis words stand on both sides of an L; start each limb's with its own L")
        axes[only] = leading
    return axes


def _syntax_fault(text: str) -> Rejected:
    understood = _WORDS.match(text)
    rest = text[understood.end() :] if understood else text
    if re.match(r"(?:[A-Z][-+]?)?,\d", rest):
        return Rejected(Code.BAD_NUMBER, "a number has a decimal comma; write a point, as in X1.5")
    if re.fullmatch(r"M(?:17|18|84)[XYZE]+", text):
        return Rejected(Code.UNUSED_WORD, f"{text[:3]} takes no axis words: it acts on every servo")
    if rest[0].isalpha():
        return Rejected(Code.BAD_NUMBER, f"{rest[0]} needs a number, at '{rest[:16]}'; a comment starts with ;")
    return Rejected(Code.LETTER_EXPECTED, f"a letter should start '{rest[:16]}'; a comment starts with ;")
