"""Line numbers with Marlin's checksum, `N3 G1 X20*81`, or with RepRapFirmware's five-digit CRC, `N3 G1 X20*01234`.

The XOR checksum misses the loss of two equal bytes, so our own hosts use the CRC.
"""

import re
from binascii import crc_hqx

from elastiq.gcode.text import split_comments

_NUMBER = re.compile(rb"\s*N\s*(-?\d{1,10})", re.IGNORECASE)
_CHECKSUM = re.compile(rb"\*\s*(\d{5}|\d{1,3})\s*(?:;|$)")
_SET_NUMBER = re.compile(rb"\s*M0*110\s*(?:N\s*(-?\d{1,10}))?\s*(P1)?\s*(?:[;(].*)?", re.IGNORECASE)


class Damaged(Exception):
    """The line must be sent again. The texts are Marlin's, which hosts recognise."""


class Repeated(Exception):
    """The line is the last one over again, because its answer was lost."""


def checksum(data: bytes) -> int:
    """The XOR of all the bytes. Each step doubles how many of them the lowest has taken in."""
    folded, bits = int.from_bytes(data), 8
    while bits < 8 * len(data):
        folded ^= folded >> bits
        bits *= 2
    return folded & 0xFF


def with_crc(text: bytes) -> bytes:
    return b"%b*%05d" % (text, crc_hqx(text, 0))


def frame(number: int, code: str) -> bytes:
    return with_crc(f"N{number} {code}".encode()) + b"\n"


def unframe(line: bytes) -> tuple[int, bytes, bool] | None:
    """The number and the text of a line whose check is right, and whether that is a CRC."""
    if (number := _NUMBER.match(line)) and (check := _CHECKSUM.search(line)):
        text, digits = line[: check.start()], check[1]
        if (crc_hqx(text, 0) if len(digits) == 5 else checksum(text)) == int(digits):
            return int(number[1]), text[number.end() :], len(digits) == 5
    return None


def ends_as_a_frame(line: bytes) -> bool:
    return bool(_CHECKSUM.search(line))


def sets_line_number(line: bytes) -> bool:
    return bool(_SET_NUMBER.fullmatch(line))


class LineNumbers:
    """One host's place in its sequence. Until it sends M110 or a checksum, `N10` is only a CAM program's label."""

    def __init__(self) -> None:
        self.in_use = False
        self.last = 0
        self.uses_crc = False  # as its last M110 did; then a CRC that has lost digits cannot pass for a checksum
        self._echoed = False  # asked for by `M110 P1`: each `ok` names its line
        self._last_line = b""

    def admit(self, line: bytes) -> tuple[int | None, bytes | None]:
        """The line's number if it has a checksum, and the text to run, which is None for M110."""
        parts = unframe(line) if self.in_use else None
        if parts is None and self._is_framed(line) and (parts := unframe(line)) is None:
            raise Damaged("checksum mismatch" if b"*" in line else "No Checksum with line number")
        number, text, is_crc = parts or (None, line, False)
        if setting := _SET_NUMBER.fullmatch(text):
            self.in_use, self.uses_crc, self._echoed, self._last_line = True, is_crc, bool(setting[2]), b""
            self.last = int(setting[1]) if setting[1] else number or 0
            return number, None
        if number is not None:
            if self.uses_crc and not is_crc:
                raise Damaged("checksum mismatch")
            if line == self._last_line:
                raise Repeated
            if number != self.last + 1 and (self.in_use or number != 0):
                raise Damaged("Line Number is not Last Line Number+1")
            self.in_use, self.last, self._last_line = True, number, line
        return number, text

    def echo(self, number: int | None) -> int | None:
        """The number that a line's answer is to name, if any."""
        return number if self._echoed else None

    def _is_framed(self, line: bytes) -> bool:
        if self.in_use and _NUMBER.match(line):  # even if noise has turned its checksum into a comment
            return True
        if b"*" not in line:
            return False
        code = split_comments(line)[0]
        return b"*" in code and (self.in_use or bool(_NUMBER.search(code)))
