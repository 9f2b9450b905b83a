"""The trace: a CSV row for each tick. The loop puts numbers in a pipe, and a process of its own writes them out."""

import contextlib
import csv
import math
import os
import struct
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from elastiq.errors import InputError
from elastiq.files import require_output
from elastiq.hardware.bank import ServoBank
from elastiq.realtime import mailbox as words
from elastiq.realtime.machine import Machine
from elastiq.realtime.states import State
from elastiq.robot.model import Robot

KEPT_TRACES = 5  # as many as systemd's starts in a row, so that the trace of the first crash is among them

_SIGNATURE = b"time_s,state,"
_STATES = (*(state.value for state in State), "Hold")
_STATE_NUMBERS = {state: number for number, state in enumerate(State)}


def open_trace(path: Path, robot: Robot, inputs: Iterable[Path] = (), keep_earlier: bool = False) -> TextIO:
    """With `keep_earlier`, a trace that is there becomes FILE.1, that one FILE.2, and so on."""
    require_output(path, "trace", _SIGNATURE, [robot.path, *inputs])
    try:
        if keep_earlier and path.is_file() and path.stat().st_size:
            names = [path.resolve(), *(Path(f"{path.resolve()}.{age + 1}") for age in range(KEPT_TRACES))]
            for name in names:
                require_output(name, "trace", _SIGNATURE)
            for newer, older in zip(names[-2::-1], names[:0:-1], strict=True):
                if newer.is_file():
                    newer.replace(older)
        file = path.open("w", newline="", encoding="utf-8")
        names_us = (f"{servo.name}_us" for servo in robot.all_servos)
        names_on = (f"{name}_on" for name in robot.outputs)
        csv.writer(file, lineterminator="\n").writerow(["time_s", "state", *names_us, "alarm", *names_on])
        file.flush()
    except OSError as error:
        raise InputError(f"{path}: cannot write the trace: {error.strerror}. Choose another path.") from error
    return file


def trace_numbers(time_s: float, machine: Machine, bank: ServoBank) -> tuple[float, ...]:
    """A pulse of 0 is none. The outputs are bits, below a leading 1 that says how many there are."""
    state = len(State) if machine.snapshot.held else _STATE_NUMBERS[machine.state]
    alarm = machine.mailbox.words[words.ALARM] or machine.unreported_fault
    outputs = 1 << len(machine.switches.names) | machine.switches.state
    return time_s, state, alarm, outputs, *[width_us or 0.0 for width_us in bank.sent_us()]


def trace_row(numbers: Sequence[float]) -> str:
    time_s, state, alarm, outputs, *widths_us = numbers
    pulses = ",".join([f"{width_us:.2f}" if width_us else "" for width_us in widths_us])
    bits = "".join([f",{bit}" for bit in f"{int(outputs):b}"[:0:-1]])
    return f"{time_s:.6f},{_STATES[int(state)]},{pulses},{int(alarm) or ''}{bits}\n"


class TracePipe:
    """The writer outlives the loop, so a crash of either other process loses no row."""

    def __init__(self, file: TextIO, machine: Machine, bank: ServoBank) -> None:
        self._file, self._machine, self._bank = file, machine, bank
        self._row, self._started_at = struct.Struct(f"{4 + len(bank.sent_us())}d"), math.nan
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.writer, False)
        with contextlib.suppress(AttributeError, OSError):  # Linux alone can
            import fcntl

            fcntl.fcntl(self.writer, fcntl.F_SETPIPE_SZ, 2**20)

    def record(self, now: float, _: float) -> None:
        if math.isnan(self._started_at):
            self._started_at = now
        with contextlib.suppress(OSError):  # a disk that stalls for minutes loses rows, and never holds the loop up
            os.write(self.writer, self._row.pack(*trace_numbers(now - self._started_at, self._machine, self._bank)))

    def write_out(self) -> None:
        try:
            while data := os.read(self.reader, 512 * self._row.size):
                self._file.writelines(map(trace_row, self._row.iter_unpack(data)))
                self._file.flush()
        except OSError as error:
            print(f"{self._file.name}: the trace ends here: {error.strerror}", file=sys.stderr, flush=True)
