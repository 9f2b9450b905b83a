"""Numbered lines that run exactly once over a link that may lose or damage bytes, and reports that pass them by."""

import contextlib
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable

from elastiq.client.errors import LinkLost, RobotStopped, refusal
from elastiq.client.transport import Transport
from elastiq.errors import InputError
from elastiq.gcode.framing import GOODBYE, Realtime
from elastiq.gcode.numbering import frame, with_crc
from elastiq.gcode.reports import (
    CONFIRMED,
    Fields,
    Status,
    decode_info,
    decode_status,
    split_report,
)
from elastiq.gcode.text import MAX_LINE_BYTES, unescape

PROBE_INTERVAL_S = 0.5
STOP_REPEAT_S = 0.05
MAY_BE_MOVING = " The robot may still be moving."
MAX_SENDS = 10
MAX_REPLY_BYTES = 65536

_REFUSED = re.compile(rb"(ok N(\d+) E(\d+))\*\d+")
_UNASKED = (b"echo:", b"<", b"Grbl ", b"ALARM:", b"[STATE:")


class Connection:
    """Safe from several threads. Lines take turns; reports and real-time bytes never wait for one.

    Whichever thread is waiting reads for all, which spares each answer a trip through another thread.
    """

    def __init__(self, transport: Transport, name: str, timeout_s: float) -> None:
        self._transport, self._name, self._timeout_s = transport, name, timeout_s
        self._writing, self._commanding, self._asking = threading.Lock(), threading.Lock(), threading.Lock()
        self._reading = threading.RLock()  # a thread that Ctrl-C leaves holding it must still read its stop's answer
        self._news, self._followers = threading.Condition(), 0
        self._inbox: deque[bytes] = deque(maxlen=256)
        self._reports: dict[str, Fields] = {}
        self._lost: str | None = None
        self._half_line = self._last_message = b""
        self._resets, self._report_damaged, self._warning = 0, False, ""
        self._in_step_since: int | None = None  # the count of resets when the service last took our numbering
        # Not from 0 or 1: the service takes those from anyone, and an earlier client's late reply could match.
        self._number = self._first_number = 2 + int.from_bytes(os.urandom(4)) % 900_000
        try:
            self.info = decode_info(self._report("ROBOT", Realtime.DESCRIBE.value))
            self.status()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._number != self._first_number:  # a UART shows no hang-up, and the job must not outlive its host
            with contextlib.suppress(LinkLost):
                self.write(GOODBYE + b"\n")
        self._lost = self._lost or "the connection is closed"
        self._transport.interrupt()
        with self._reading, self._writing:
            self._transport.close()

    def write(self, data: bytes) -> None:
        with self._writing:
            if self._lost is None:
                try:
                    self._transport.write(data)
                    return
                except OSError as error:
                    self._lose(error)
        self._require_link()

    def halt(self, request: Realtime) -> None:
        """Send a stop or a hold, again and again until the service has counted it."""
        kind, data = CONFIRMED.index(request), request.value + b"\n" * (request is Realtime.EMERGENCY_STOP)
        heard, give_up_at = self._stops_heard[kind], time.monotonic() + self._timeout_s
        self._warning = MAY_BE_MOVING
        self._resets += request is Realtime.RESET  # the service drops the line that is waiting, with no reply
        self.write(data)
        while self.status(repeating=data).stops_heard[kind] == heard:
            if time.monotonic() >= give_up_at:
                raise LinkLost(f"{self._name}: the robot has not heard the stop. Cut its power, and check the cable.")
            self.write(data)
        if request is Realtime.EMERGENCY_STOP:  # a damaged one may have read as M110
            self._in_step_since = None

    def status(self, repeating: bytes = b"") -> Status:
        status = decode_status(self._report("STATE", Realtime.FULL_STATUS.value, repeating), self.info)
        self._stops_heard: tuple[int, ...] = status.stops_heard
        return status

    def ask(self, question: str, tag: str) -> Fields:
        for _ in range(MAX_SENDS):  # the report may be damaged, though the acknowledgement is not
            self._reports.pop(tag, None)
            self.command(question)
            if fields := self._reports.get(tag):
                return fields
        raise LinkLost(f"{self._name}: a reply was damaged {MAX_SENDS} times running. Check the cable.")

    def command(self, code: str) -> list[str]:
        """Run one line and return what the service said before its acknowledgement."""
        resets = self._resets  # before queuing for the lock: a stop also ends the commands that are waiting for it
        with self._commanding:
            in_step, self._in_step_since = self._in_step_since == resets, None
            if not in_step:
                self._exchange("M110 P1", resets)
            lines = self._exchange(code, resets)
            self._in_step_since = resets
            return lines

    def _exchange(self, code: str, resets: int) -> list[str]:
        self._number, self._warning = self._number + 1, MAY_BE_MOVING
        line = frame(self._number, code)
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"the command is too long to send: with its checksum it is over {MAX_LINE_BYTES} bytes")
        self._inbox.clear()
        for _ in range(MAX_SENDS):
            self._require_no_reset(resets)
            self.write(line)  # the service answers a repeat of its last line without running it again
            if (lines := self._await_reply(resets, any_number=code.startswith("M110"))) is not None:
                return lines
        raise LinkLost(
            f"{self._name}: a line was damaged {MAX_SENDS} times running. Check the cable and the baud rate."
        )

    def _await_reply(self, resets: int, any_number: bool) -> list[str] | None:
        """None if the line should be sent again."""
        lines: list[str] = []
        reason, inbox, accepted = "", self._inbox, with_crc(b"ok N%d" % self._number)
        while True:
            if not self._wait(lambda: inbox or self._resets != resets, PROBE_INTERVAL_S):
                if not self.status().lines_waiting and not inbox:  # the line was lost, or its reply was
                    return None
                continue
            self._require_no_reset(resets)
            line = inbox.popleft()
            if line == accepted:
                return lines
            if (ack := _REFUSED.fullmatch(line)) and int(ack[2]) == self._number and with_crc(ack[1]) == line:
                raise refusal(int(ack[3]), reason or f"refused with error {int(ack[3])}")
            text = line.decode(errors="replace")
            if text == f"Resend: {self._number}" or (any_number and text.startswith("Resend:")):
                return None
            if text.startswith("Error:"):
                reason = unescape(text.removeprefix("Error:"))
            elif not text.startswith(("ok", "Resend:")):
                lines.append(text)

    def _report(self, tag: str, request: bytes, repeating: bytes = b"") -> Fields:
        """`repeating` goes before each repeat of the request."""
        interval_s = min(STOP_REPEAT_S if repeating else PROBE_INTERVAL_S, self._timeout_s)
        with self._asking:
            give_up_at, data = time.monotonic() + self._timeout_s, request
            self._reports.pop(tag, None)
            while time.monotonic() < give_up_at:
                self.write(data)
                self._report_damaged = False
                self._wait(lambda: tag in self._reports or self._report_damaged, interval_s)
                if tag in self._reports:
                    return self._reports[tag]
                data = repeating + request
        raise LinkLost(
            f"{self._name}: no answer in {self._timeout_s:g} s. Check that `elastiq serve`, of this same release, is "
            f"running at the far end, and the cable and baud rate.{self._warning}"
        )

    def _wait(self, ready: Callable[[], object], timeout_s: float) -> bool:
        give_up_at = time.monotonic() + timeout_s
        while not ready():
            self._require_link()
            if time.monotonic() >= give_up_at:
                return False
            if self._reading.acquire(blocking=False):
                self._read_for_all(ready)
                continue
            with self._news:
                self._followers += 1
                if self._reading.acquire(blocking=False):  # the reader finished before it knew of this follower
                    self._reading.release()
                elif not ready():
                    self._news.wait(min(timeout_s, PROBE_INTERVAL_S))
                self._followers -= 1
        return True

    def _read_for_all(self, ready: Callable[[], object]) -> None:
        try:
            if self._lost is None and not ready():
                *lines, self._half_line = (self._half_line[-MAX_REPLY_BYTES:] + self._transport.read()).split(b"\n")
                for line in lines:
                    self._sort(line.strip())
        except OSError as error:
            self._lose(error)
        finally:
            self._reading.release()
            if self._followers:
                with self._news:
                    self._news.notify_all()

    def _sort(self, line: bytes) -> None:
        if line.startswith(b"ok") and not line.endswith(b"]"):  # which is a report that has run into it
            self._last_message = b""  # the service carried on, so that is not why a link may end
        elif report := split_report(line.decode(errors="replace")):
            self._reports[report[0]] = report[1]
        elif line.startswith(b"[MSG:"):
            self._last_message = line[5:-1]
        else:
            self._report_damaged |= b"|crc:" in line
        if line and not line.startswith(_UNASKED):
            self._inbox.append(line)

    def _require_link(self) -> None:
        if self._lost is not None:
            raise LinkLost(f"{self._name}: {self._lost}.{self._warning}")

    def _require_no_reset(self, resets: int) -> None:
        if self._resets != resets:
            raise RobotStopped("stop() was called before this command was answered")

    def _lose(self, error: OSError) -> None:
        said = f" (it last said: {self._last_message.decode(errors='replace')})" if self._last_message else ""
        self._lost = self._lost or f"{error}{said}"
