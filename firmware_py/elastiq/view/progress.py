"""How far a job or a stored program has got, and how it ended."""

import time
from collections import deque
from pathlib import Path
from typing import Any

from elastiq.client import Client, RobotStopped, Status
from elastiq.client.animations import is_animation, send_animation
from elastiq.client.jobs import PAUSES, send_job
from elastiq.errors import ElastiqError
from elastiq.programs.lines import BadLine, JobLine, printable_line
from elastiq.view.driver import Driver
from elastiq.view.rehearsal import Rehearsal
from elastiq.view.words import plain

REMEMBERED_LINES = 4096  # more than the service queues


class Run:
    """The service answers a line once it is queued. The one that is running is as far back as its queue is long."""

    def __init__(self, driver: Driver, name: str, path: Path, rehearsal: Rehearsal, override_percent: int) -> None:
        self._driver, self._name, self._path, self._rehearsal = driver, name, path, rehearsal
        self._override_percent = override_percent
        self._stops, self._service_stops = driver.stops, driver.status.stops
        self._sent: deque[JobLine] = deque(maxlen=REMEMBERED_LINES)
        self._line: JobLine | None = None
        self._done_s, self._counted_at = 0.0, time.monotonic()
        self._outcome, self._failed = "", False

    @property
    def pause(self) -> str:
        """The job's own reason for a hold."""
        line = self._sent[-1] if self._sent and not self._outcome else None
        return f"Line {line.number} pauses ({printable_line(line.text)})" if line and line.code in PAUSES else ""

    def send(self, client: Client) -> None:
        def heed_stop() -> None:
            if self._stops != self._driver.stops:  # a robot at rest latches no alarm, and would take the next line
                client.stop()
                raise RobotStopped("stopped")

        def after_line(line: JobLine, _: list[str]) -> None:
            self._sent.append(line)
            heed_stop()

        self._counted_at = time.monotonic()
        try:
            heed_stop()
            if is_animation(self._path):
                send_animation(client, self._path, on_progress=lambda _: heed_stop())
            else:
                send_job(client, self._path, after_line)
            heed_stop()
        except ElastiqError as error:
            self._failed, self._outcome = True, self._why(error)
        else:
            self._outcome = f"{self._name} has finished."

    def progress(self) -> dict[str, Any]:
        duration_s, status, now = self._rehearsal.outcome.duration_s, self._driver.status, time.monotonic()
        if self._outcome:
            share = min(self._done_s / duration_s, 1.0) if self._failed and duration_s else 1.0
            return {"text": self._outcome, "share": share, "failed": self._failed}
        if not self._driver.is_held:
            self._done_s += (now - self._counted_at) * status.override_percent / self._override_percent
        self._counted_at = now
        if not self._is_cut_short(status):  # a dropped queue would read as one that has run to its end
            self._line = self._running_line(status)
        left_s = (duration_s - self._done_s) * self._override_percent / status.override_percent
        where = f"Line {self._line.number} ({printable_line(self._line.text)})" if self._line else "Running"
        text = where + _left(left_s)
        return {"text": text, "share": round(min(self._done_s / (duration_s or 1.0), 1.0), 3), "running": True}

    def _is_cut_short(self, status: Status) -> bool:
        stopped = (self._driver.stops, status.stops) != (self._stops, self._service_stops)
        return stopped or status.alarm is not None

    def _running_line(self, status: Status) -> JobLine | None:
        queued, segments, line = status.segments_queued, self._rehearsal.segments_by_line, None
        for line in reversed(self._sent.copy()):
            queued -= segments.get(line.number, 0)
            if queued <= 0:
                break
        return line

    def _why(self, error: ElastiqError) -> str:
        at = f" at line {self._line.number}" if self._line else ""
        if self._stops != self._driver.stops:
            return f"{self._name} was stopped{at}."
        if isinstance(error, BadLine) and not isinstance(error.__cause__, RobotStopped):
            return f"{self._name} ended before line {error.number}. {plain(error.reason)}"
        return f"{self._name} ended{at}. {plain(str(error).replace(str(self._path), self._name))}"


class ProgramWatch:
    """Follows a stored program, whoever started it."""

    def __init__(self) -> None:
        self._running: tuple[str, int] | None = None  # its name, and the count of stops when it began
        self._text = ""

    def began(self, name: str, status: Status) -> None:
        self._running = name, status.stops

    def text(self, status: Status) -> str:
        if status.program is not None:
            self._running = self._running or (status.program, status.stops)
            where = f"is on line {status.program_line}" if status.program_line else "is starting"
            left = (
                ", and repeats until it is stopped." if status.program_left_s is None else _left(status.program_left_s)
            )
            self._text = f"{status.program} {where}{left}"
        elif self._running is not None:
            (name, stops), self._running = self._running, None
            cut_short = status.alarm is not None or status.stops != stops
            self._text = f"{name} was stopped before its end." if cut_short else f"{name} has finished."
        return self._text


def _left(left_s: float) -> str:
    """The end of a sentence."""
    minutes, seconds = divmod(round(left_s), 60)
    return "." if left_s <= 0.5 else f", about {f'{minutes} min ' if minutes else ''}{seconds} s left."
