"""What goes back to the host, in Grbl's style or Marlin's."""

from collections.abc import Iterable, Sequence

from elastiq.gcode.numbering import with_crc
from elastiq.gcode.rejection import Rejected
from elastiq.gcode.text import escape

OK = b"ok\r\n"
BANNER = b"\r\nGrbl 1.1h ['$' for help]\r\n"
STILL_BUSY = b"echo:busy: processing\r\n"
MAX_REASON_CHARACTERS = 400


def lines(texts: Iterable[str]) -> bytes:
    return "\r\n".join([*texts, ""]).encode("ascii")


def decimals(values: Sequence[float]) -> str:
    return (",%.3f" * len(values) % tuple(values)).replace("-0.000", "0.000")[1:]


def message(text: str) -> str:
    return f"[MSG:{sentence(text)}]"


def accepted(echoed_number: int | None, crc: bool = False, code: int = 0) -> bytes:
    """`code` is a refusal's."""
    if echoed_number is None:
        return OK
    ack = b"ok N%d E%d" % (echoed_number, code) if code else b"ok N%d" % echoed_number
    return (with_crc(ack) if crc else ack) + b"\r\n"


def refused(rejection: Rejected, marlin: bool, echoed_number: int | None, crc: bool = False) -> bytes:
    if not marlin:
        return lines([message(str(rejection)), f"error:{rejection.code:d}"])
    return lines([f"Error:{sentence(str(rejection))}"]) + accepted(echoed_number, crc, rejection.code)


def resend(cause: str, last_number: int) -> bytes:
    return lines([f"Error:{cause}, Last Line: {last_number}", f"Resend: {last_number + 1}", "ok"])


def alarm(code: int, reason: str, marlin: bool) -> bytes:
    return lines([f"echo:ALARM:{code} {sentence(reason)}"] if marlin else [f"ALARM:{code}", message(reason)])


def sentence(text: str) -> str:
    return escape(text[:MAX_REASON_CHARACTERS])
