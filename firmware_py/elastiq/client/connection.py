"""Numbered lines that run exactly once over a link that may lose or damage bytes, and reports that pass them by."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from elastiq.client.errors import LinkLost, RobotStopped, refusal
from elastiq.client.transport import Transport
from elastiq.errors import InputError
from elastiq.protocol.framing import Realtime
from elastiq.protocol.numbering import frame
from elastiq.protocol.reports import Fields, Status, decode_info, decode_status, split_report
from elastiq.protocol.text import MAX_LINE_BYTES, unescape

PROBE_INTERVAL_S = 0.5
MAX_SENDS = 10
MAX_REPLY_BYTES = 65536

_ACK = re.compile(r"ok N(\d+)(?: E(\d+))?")
_UNASKED = ("echo:", "<", "Grbl ", "ALARM:")


class _Reply(NamedTuple):
    lines: list[str]
    code: int  # 0 if accepted
    reason: str


class Connection:
    """Safe from several threads. Lines take turns; reports and real-time bytes never wait for one."""

    def __init__(self, transport: Transport, name: str, timeout_s: float) -> None:
        self._transport, self._name, self._timeout_s = transport, name, timeout_s
        self._writing, self._commanding, self._asking = threading.Lock(), threading.Lock(), threading.Lock()
        self._news = threading.Condition()
        self._inbox: deque[str] = deque(maxlen=256)
        self._reports: dict[str, Fields] = {}
        self._lost: str | None = None
        self._resets = 0
        self._in_step_since: int | None = None  # the count of resets when the service last took our numbering
        # Not from 0 or 1: the service takes those from anyone, and an earlier client's late reply could match.
        self._number = 2 + 1000 * os.urandom(1)[0]
        self._reader = threading.Thread(target=self._read, name="elastiq client", daemon=True)
        self._reader.start()
        try:
            self.info = decode_info(self._report("ROBOT", Realtime.DESCRIBE))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lose("the connection is closed")
        if self._reader.is_alive():
            self._transport.interrupt()
            self._reader.join()
        with self._writing:
            self._transport.close()

    def write(self, data: bytes) -> None:
        with self._writing:
            if self._lost is None:
                try:
                    self._transport.write(data)
                except OSError as error:
                    self._lose(str(error))
            self._require_link()

    def reset(self) -> None:
        """The service drops the line that is waiting, if any, without a reply."""
        with self._news:
            self._resets += 1
            self._news.notify_all()
        self.write(Realtime.RESET.value)

    def status(self) -> Status:
        return decode_status(self._report("STATE", Realtime.FULL_STATUS), self.info)

    def command(self, code: str) -> list[str]:
        """Run one line and return what the service said before its acknowledgement."""
        resets = self._resets  # before queuing for the lock: a stop also ends the commands that are waiting for it
        with self._commanding:
            in_step, self._in_step_since = self._in_step_since == resets, None
            if not in_step:
                self._exchange("M110 P1", resets)
            reply = self._exchange(code, resets)
            if reply.code:  # left out of step: the M110 will tell the service that the next line starts afresh
                raise refusal(reply.code, reply.reason or "the reason was lost on the way")
            self._in_step_since = resets
            return reply.lines

    def _exchange(self, code: str, resets: int) -> _Reply:
        self._number += 1
        line = frame(self._number, code)
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"the command is too long to send: with its checksum it is over {MAX_LINE_BYTES} bytes")
        self._inbox.clear()
        for _ in range(MAX_SENDS):
            self._require_no_reset(resets)
            self.write(line)  # the service answers a repeat of its last line without running it again
            if reply := self._await_reply(resets, any_number=code.startswith("M110")):
                return reply
        raise LinkLost(
            f"{self._name}: a line was damaged {MAX_SENDS} times running. Check the cable and the baud rate."
        )

    def _await_reply(self, resets: int, any_number: bool) -> _Reply | None:
        """None if the line should be sent again."""
        lines, reason = list[str](), ""
        while True:
            if not self._wait(lambda: bool(self._inbox) or self._resets != resets, PROBE_INTERVAL_S):
                if not self.status().lines_waiting and not self._inbox:  # the line was lost, or its reply was
                    return None
                continue
            self._require_no_reset(resets)
            text = self._inbox.popleft()
            if (ack := _ACK.fullmatch(text)) and int(ack[1]) == self._number:
                return _Reply(lines, int(ack[2] or 0), reason)
            if text == f"Resend: {self._number}" or (any_number and text.startswith("Resend:")):
                return None
            if text.startswith("Error:"):
                reason = unescape(text.removeprefix("Error:"))
            elif not text.startswith(("ok", "Resend:")):
                lines.append(text)

    def _report(self, tag: str, request: Realtime) -> Fields:
        with self._asking:
            give_up_at = time.monotonic() + self._timeout_s
            self._reports.pop(tag, None)
            while time.monotonic() < give_up_at:
                self.write(request.value)
                if self._wait(lambda: tag in self._reports, min(2 * PROBE_INTERVAL_S, self._timeout_s)):
                    return self._reports[tag]
        raise LinkLost(
            f"{self._name}: no answer in {self._timeout_s:g} s. Check that `elastiq serve` is running at the far end, "
            "and the cable and baud rate."
        )

    def _wait(self, ready: Callable[[], bool], timeout_s: float) -> bool:
        with self._news:
            self._news.wait_for(lambda: ready() or self._lost is not None, timeout_s)
            if ready():
                return True
        self._require_link()
        return False

    def _require_link(self) -> None:
        if self._lost is not None:
            raise LinkLost(f"{self._name}: {self._lost}.")

    def _require_no_reset(self, resets: int) -> None:
        if self._resets != resets:
            raise RobotStopped("stop() was called before this command was answered")

    def _lose(self, why: str) -> None:
        with self._news:
            self._lost = self._lost or why
            self._news.notify_all()

    def _read(self) -> None:
        rest = b""
        try:
            while self._lost is None:
                *lines, rest = (rest[-MAX_REPLY_BYTES:] + self._transport.read()).split(b"\n")
                with self._news:
                    for line in lines:
                        self._sort(line.decode(errors="replace").strip())
                    self._news.notify_all()
        except OSError as error:
            said = "".join(f" ({text[5:-1]})" for text in list(self._inbox)[-1:] if text.startswith("[MSG:"))
            self._lose(f"{error}{said}")

    def _sort(self, text: str) -> None:
        if report := split_report(text):
            self._reports[report[0]] = report[1]
        if text and not text.startswith((*_UNASKED, "[STATE:")):
            self._inbox.append(text)
