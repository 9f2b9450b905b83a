"""What in a line is code and what is comment, and how users' words travel without being taken for protocol."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from elastiq.gcode.rejection import Code, Rejected

MAX_LINE_BYTES = 1024

_ONLY_WORDS = re.compile(rb"(?: *[A-LN-Za-ln-z][-.\d]++)* *")
_COMMENT_MARK = re.compile(rb"[();]")
# Free text follows M117 and M118, and may follow a pause. Only Marlin's files give M1 a message, and there it is M0.
_MESSAGE = re.compile(
    rb"((?:\xef\xbb\xbf)?\s*(?:N\d+\s*)?)(?:(M11[78])(?![\d.])"
    rb"|M0?[01][\s\xc2\xa0]+(?=[A-Z][\s\xc2\xa0]*[A-Z]|[A-Z]?[\xc3-\xf4]|[\"']))",  # C2 A0 is a no-break space
    re.IGNORECASE,
)
_INVISIBLE = {0xFEFF: None, 0x200B: None, 0x1A: None}  # byte order mark, zero-width space, DOS end of file
_SPLIT_NUMBER = re.compile(r"[\d.]\s+[\d.]")
_NOT_PRINTABLE = re.compile(r"[^ -~]|[?!~]")

# Senders look for "ok", "error", "ALARM" and "Grbl" anywhere in a line, and some drop whatever is not ASCII.
_UNSAFE = r"[^ -~]|[\[\]<>|]|%(?=[0-9A-F]{2})|(?<=o)k|(?<=erro)r|(?-i:(?<=ALAR)M|(?<=Grb)l)"
_UNSAFE_IN_SENTENCE = re.compile(_UNSAFE, re.IGNORECASE)
_UNSAFE_IN_NAME = re.compile(_UNSAFE + r"|[ %,:;@*()?!~]", re.IGNORECASE)


def split_comments(line: bytes) -> tuple[bytes, bytes]:
    """The code, and the mark of the comment that is still open at the end: `(`, `;` or none.

    Brackets nest. One that never closes is left in the code.
    """
    if message := _MESSAGE.match(line):
        return message[1] + (message[2] or b"M0"), b";"
    pieces, start, depth = [], 0, 0
    for mark in _COMMENT_MARK.finditer(line):
        if depth == 0 and mark[0] != b")":
            pieces.append(line[start : mark.start()])
            start = mark.start()
            if mark[0] == b";":
                return b" ".join(pieces), b";"
        if mark[0] == b"(":
            depth += 1
        elif mark[0] == b")" and depth:
            depth -= 1
            start = start if depth else mark.end()
    return b" ".join([*pieces, line[start:]]), b"(" if depth else b""


def code_of(line: bytes) -> str:
    """The line in upper-case ASCII, without comments or spaces."""
    if len(line) > MAX_LINE_BYTES:
        raise Rejected(Code.TOO_LONG, f"the line is longer than {MAX_LINE_BYTES} bytes; split it")
    if _ONLY_WORDS.fullmatch(line):  # as nearly every line of a job is
        return line.translate(None, b" ").upper().decode()
    code, still_open = split_comments(line)
    if still_open == b"(":
        raise Rejected(Code.LETTER_EXPECTED, "a comment opens with ( and never closes; add the )")
    try:
        text = code.decode()
    except UnicodeDecodeError:
        raise Rejected(Code.LETTER_EXPECTED, "the line is not UTF-8 text; check the baud rate or encoding") from None
    if not (text.isascii() and text.isprintable()):
        text = text.translate(_INVISIBLE)
    packed = "".join(text.split())
    if packed.startswith("$"):  # names may hold any letter
        packed = _NOT_PRINTABLE.sub(_percent_encoded, packed)
    elif odd := _NOT_PRINTABLE.search(packed):
        raise Rejected(Code.LETTER_EXPECTED, f"character U+{ord(odd[0]):04X} is not G-code; put it in a comment")
    elif _SPLIT_NUMBER.search(text):  # `X10 20` must not become X1020
        raise Rejected(Code.LETTER_EXPECTED, "a number has no letter before it, or a space inside it")
    return packed.upper()


def escape(sentence: str) -> str:
    """Percent-encode whatever a sender could take for an acknowledgement or for the end of the reply."""
    return _UNSAFE_IN_SENTENCE.sub(_percent_encoded, sentence)


def escape_name(name: str) -> str:
    """As `escape`, and also safe as an item of a list, in a command or a report."""
    return _UNSAFE_IN_NAME.sub(_percent_encoded, name)


def unescape(text: str) -> str:
    return unquote(text)


def index_of_name(name: str, names: Sequence[str], what: str) -> int:
    """Letter case does not count, since senders change it."""
    for index, known in enumerate(names):
        if known.casefold() == name.casefold():
            return index
    choices = f"choose from {', '.join(names)}" if names else "the robot file names none"
    raise Rejected(Code.UNSUPPORTED, f"there is no {what} '{name[:64].lower()}'; {choices}")


def _percent_encoded(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="replace"))
