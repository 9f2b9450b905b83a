"""Keys as they are pressed, from a terminal or a pipe."""

import contextlib
import os
import re
import select
import sys
from collections import deque
from collections.abc import Iterator

_KEY = re.compile(r"\x1b[\[O][\d;]*[A-Za-z~]|.", re.DOTALL)
_NAMES = {"A": "up", "B": "down", "C": "right", "D": "left", "5~": "page up", "6~": "page down"}
_PLAIN_NAMES = {"\x1b": "escape", "\r": "\n", "\x7f": "backspace", "\b": "backspace"}


class Keys:
    """A key is its character, or a name such as "up" or "escape"."""

    def __init__(self) -> None:
        self.is_live = sys.stdin.isatty()
        self._waiting: deque[str] = deque()

    def next(self, timeout_s: float | None) -> str | None:
        """None if no key came in time. Raises EOFError at the end of the input."""
        if not self._waiting and select.select([sys.stdin], [], [], timeout_s)[0]:
            if not (data := os.read(sys.stdin.fileno(), 4096)):
                raise EOFError
            for key in _KEY.findall(data.decode(errors="replace").replace("\r\n", "\n")):
                self._waiting.append(_PLAIN_NAMES.get(key, key) if len(key) == 1 else _NAMES.get(key[2:], "other"))
        return self._waiting.popleft() if self._waiting else None


@contextlib.contextmanager
def keyboard() -> Iterator[Keys]:
    """Ctrl-C still interrupts."""
    keys = Keys()
    with contextlib.ExitStack() as restored:
        if keys.is_live:
            import termios
            import tty

            restored.callback(termios.tcsetattr, sys.stdin, termios.TCSAFLUSH, termios.tcgetattr(sys.stdin))
            tty.setcbreak(sys.stdin)
        yield keys
