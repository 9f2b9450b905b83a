"""Questions at the terminal, for the dialogues that move servos."""

import math
import re
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_NUMBER = re.compile(r"([+-]?(?:\d{1,9}(?:[.,]\d*)?|[.,]\d+))\s*(?:°|deg|degrees|mm|hz|us)?")


def ask(prompt: str) -> str:
    """The answer, trimmed and in lower case. The end of the input counts as Ctrl-C."""
    # Enter often moves a servo, so one that was pressed before the question appeared (a held key) is not an answer.
    while sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0]:
        if early := _read_line():
            return early
    print(f"{prompt} > ", end="", flush=True)
    return _read_line()


def _read_line() -> str:
    if not (line := sys.stdin.buffer.readline()):
        raise KeyboardInterrupt
    return line.decode(errors="replace").strip().lower().replace("\N{MINUS SIGN}", "-")


def confirm(question: str) -> bool:
    while (answer := ask(f"{question} (y/n)")) not in ("y", "yes", "n", "no"):
        print("Type y or n.")
    return answer.startswith("y")


def number(text: str) -> float | None:
    match = _NUMBER.fullmatch(text)
    return float(match[1].replace(",", ".")) if match else None


def ask_number(prompt: str, lowest: float = -math.inf, highest: float = math.inf) -> float | None:
    """None if the answer is just Enter."""
    while answer := ask(prompt):
        if (value := number(answer)) is not None and lowest <= value <= highest:
            return value
        wanted = f"a number from {lowest:.4g} to {highest:.4g}" if math.isfinite(highest - lowest) else "a number alone"
        print(f"Type {wanted}, or just Enter.")
    return None


@contextmanager
def interruptible(farewell: str) -> Iterator[None]:
    """A lost connection or a kill unwinds as Ctrl-C does, so that whatever is inside releases its servos."""
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

    def interrupt(*_: object) -> None:
        for ending in endings:  # a second one must not cut the release short
            signal.signal(ending, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = [signal.signal(ending, interrupt) for ending in endings]
    try:
        yield
    except KeyboardInterrupt:
        print(f"\n{farewell}")
        raise SystemExit(130) from None
    finally:
        for ending, handler in zip(endings, before, strict=True):
            signal.signal(ending, handler)
