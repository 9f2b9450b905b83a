"""Bytes in; lines and real-time commands out.

`!`, `~` and `?` are commands between lines and plain text inside a comment. So that a stray `(` or `;` cannot hide an
operator's hold, one that falls inside a comment is only put off: it acts unless the line ends properly and soon.
"""

import math
import re
from enum import Enum
from typing import NamedTuple

from elastiq.gcode.noise import REPLY_START, is_echo, looks_like_code
from elastiq.gcode.text import MAX_LINE_BYTES, split_comments

GOODBYE = b"$BYE"  # as a line: the host is hanging up
WATCH_ME = b"$WATCH"  # as a line: stop the robot if this host hangs up with no goodbye
PATIENCE_S = 0.25
STALE_S, STALE_TYPED_S = 2.0, 10.0  # a half line that waits longer may have lost its end; a person is given more time
TYPED_BYTE_S = 0.03


class Realtime(Enum):
    STATUS = b"?"
    HOLD = b"!"
    RESUME = b"~"
    RESET = b"\x18"
    DOOR = b"\x84"
    CANCEL_JOG = b"\x85"
    DESCRIBE = b"\x86"
    FULL_STATUS = b"\x87"
    FEED_100 = b"\x90"
    FEED_UP_10 = b"\x91"
    FEED_DOWN_10 = b"\x92"
    FEED_UP_1 = b"\x93"
    FEED_DOWN_1 = b"\x94"
    EMERGENCY_STOP = b"M112"

    __hash__ = object.__hash__  # Enum's own is written in Python


class Stale(NamedTuple):
    """A line whose start came long before its end."""

    line: bytes


Event = bytes | Stale | Realtime

_COMMANDS = {command.value: command for command in Realtime}
_IGNORED = b"\x95\x96\x97\x99\x9a\x9b\x9c\x9d\x9e\xa0\xa1"  # Grbl's rapid, spindle and coolant overrides
_STARTS_NOTHING = {
    Realtime.STATUS,
    Realtime.FULL_STATUS,
    Realtime.DESCRIBE,
    Realtime.HOLD,
    Realtime.DOOR,
    Realtime.CANCEL_JOG,
}
_SPECIAL = re.compile(rb"([?!~\x18\x80-\xff])")
_WHOLE_LINE = re.compile(rb"[-+.*0-9A-LN-Z ]{1,%d}\n" % MAX_LINE_BYTES)  # with no M, so no M112
_LINE_END = re.compile(rb"\r\n?|\n")
_M112 = re.compile(rb"M\s*0*112(?![\d.])", re.IGNORECASE)
_TAIL_BYTES = 16


class Framer:
    """Holds at most one line. A longer one comes out cut short, yet still over the limit, for the parser to refuse."""

    def __init__(self, lines_go_stale: bool = False) -> None:
        self._lines_go_stale, self._after_cr = lines_go_stale, False
        self._start_line()

    def _start_line(self) -> None:
        self._line, self._stale = b"", False
        self._began_at = self._stale_at = math.inf
        self._burst_start = 0  # what lies before this came ahead of a silence, and opens no comment for a stop
        self._utf8_bytes_due = 0
        self._put_off: dict[Realtime, None] = {}
        self.deadline = math.inf  # when to call `expire`, if nothing has arrived by then

    @property
    def half_line(self) -> bytes:
        return self._line

    def feed(self, data: bytes, now: float) -> list[Event]:
        if _WHOLE_LINE.fullmatch(data) and not (self._line or self._after_cr):  # from a host that awaits each answer
            return [data[:-1]]
        events: list[Event] = []
        for index, piece in enumerate(_SPECIAL.split(data)):
            if index % 2:
                self._take_special(piece, now, events)
            elif piece:
                self._take_plain(piece, now, events)
        return events

    def expire(self) -> list[Event]:
        """The line has stalled: whatever it held back acts now."""
        events: list[Event] = list(self._put_off)
        self._put_off.clear()
        self._stale |= self.deadline == self._stale_at < math.inf
        self._burst_start, self._utf8_bytes_due = len(self._line), 0
        self.deadline = math.inf if self._stale else self._stale_at
        if self._stale and not (self._line.strip() and looks_like_code(self._line)):
            self._start_line()
        return events

    def _take_plain(self, piece: bytes, now: float, events: list[Event]) -> None:
        *ended, rest = _LINE_END.split(piece[1:] if self._after_cr and piece[0] == 0x0A else piece)
        self._after_cr = piece[-1] == 0x0D
        self._utf8_bytes_due = 0
        for text in ended:
            line, burst_start, stale = self._line + text, self._burst_start, self._stale
            if self._line:
                if self._put_off and (len(line) > MAX_LINE_BYTES or split_comments(line)[1] == b"("):
                    events += self._put_off
                self._start_line()
            if b"112" in line and (_says_m112(line) or _says_m112(line[burst_start:])):
                events.append(Realtime.EMERGENCY_STOP)
            events.append(Stale(line) if stale else line[: MAX_LINE_BYTES + 1])
        if rest:
            self._extend(rest, now)

    def _take_special(self, byte: bytes, now: float, events: list[Event]) -> None:
        command = _COMMANDS.get(byte)
        if (
            self._line.endswith(b"\xc2")
            and self._utf8_bytes_due
            and (b"\x80" <= byte < b"\xa0" or len(self._line) == 1)
        ):
            self._line, self._utf8_bytes_due = self._line[:-1], 0  # many senders encode a real-time byte as UTF-8
        if command is Realtime.RESET:
            self._start_line()
            events.append(command)
        elif self._utf8_bytes_due and 0x80 <= byte[0] < 0xC0:
            self._utf8_bytes_due -= 1
            self._extend(byte, now)
        elif command is None:
            if byte not in _IGNORED or self._in_comment(0):
                self._utf8_bytes_due = (byte[0] >= 0xC2) + (byte[0] >= 0xE0) + (byte[0] >= 0xF0)
                self._extend(byte, now)
        elif command not in _STARTS_NOTHING:
            if self._overlong or self._in_comment(0):
                self._extend(byte, now)
            else:
                events.append(command)
        elif self._overlong or not self._in_comment(self._burst_start):
            events.append(command)
        else:
            self._extend(byte, now)
            self._put_off[command] = None

    @property
    def _overlong(self) -> bool:
        return len(self._line) > MAX_LINE_BYTES

    def _in_comment(self, start: int) -> bool:
        return bool(self._line and (split_comments(self._line[start:])[1] or REPLY_START.match(self._line, start)))

    def _extend(self, text: bytes, now: float) -> None:
        self._after_cr, self._began_at = False, self._began_at if self._line else now
        self._line += text
        if self._lines_go_stale:
            typed = now - self._began_at >= TYPED_BYTE_S * (len(self._line) - 1) and looks_like_code(self._line)
            self._stale_at = now + (STALE_TYPED_S if typed else STALE_S)
        if len(self._line) > MAX_LINE_BYTES + _TAIL_BYTES:  # the tail may yet turn out to say M112
            self._line = self._line[:MAX_LINE_BYTES] + self._line[-_TAIL_BYTES:]
            self._burst_start = MAX_LINE_BYTES
        if not self._put_off:
            self.deadline = now + PATIENCE_S


def _says_m112(line: bytes) -> bool:
    code = split_comments(line)[0]
    is_text = code.lstrip().upper().startswith((b"$MOVE", b"$POSE", b"$TRACK")) or is_echo(line)
    return bool(_M112.search(code)) and not is_text
