"""The trace: a CSV row for each tick, written off the loop's thread."""

import csv
import logging
import threading
from collections import deque
from pathlib import Path

from elastiq.errors import InputError
from elastiq.hardware.bank import ServoBank
from elastiq.service.controller import Controller

log = logging.getLogger(__name__)

WRITE_INTERVAL_S = 0.2
MAX_UNWRITTEN_ROWS = 30_000  # a disk that stalls for longer loses the oldest


class Trace:
    def __init__(self, path: Path, controller: Controller, bank: ServoBank) -> None:
        self._path, self._controller, self._bank = path, controller, bank
        try:
            self._file = path.open("w", newline="", encoding="utf-8")
        except OSError as error:
            raise InputError(f"{path}: cannot write the trace: {error.strerror}. Choose another path.") from error
        self._writer = csv.writer(self._file, lineterminator="\n")
        self._writer.writerow(["time_s", "state", *(f"{s.name}_us" for s in controller.robot.servos), "alarm"])
        self._rows: deque[tuple[float, str, list[float | None], int]] = deque(maxlen=MAX_UNWRITTEN_ROWS)
        self._started_at: float | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, name="trace", daemon=True)
        self._thread.start()

    def record(self, now: float) -> None:
        if self._started_at is None:
            self._started_at = now
        controller, alarm = self._controller, self._controller.alarm
        state = "Hold" if controller.held else controller.state.value
        self._rows.append((now - self._started_at, state, self._bank.sent_us(), alarm.code if alarm else 0))

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _write_until_closed(self) -> None:
        try:
            with self._file:
                while not self._closing.wait(WRITE_INTERVAL_S):
                    self._write()
                self._write()
        except OSError as error:
            log.error("%s: the trace ends here: %s", self._path, error.strerror)

    def _write(self) -> None:
        while self._rows:
            time_s, state, widths_us, alarm = self._rows.popleft()
            pulses = ("" if width_us is None else f"{width_us:.2f}" for width_us in widths_us)
            self._writer.writerow([f"{time_s:.6f}", state, *pulses, int(alarm) or ""])
        self._file.flush()
