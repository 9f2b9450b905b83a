"""What a run of `elastiq bench` finds, as it is stored in a result file."""

import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from elastiq.errors import InputError, printable
from elastiq.files import read_text, write_atomically

FORMAT = 1
SIGNATURE = rb'\{\s*"format": *\d+,\s*"robot":'  # how a saved file starts
MAX_BYTES = 2**20
DIGITS = 4


class Spread(msgspec.Struct):
    p50: float
    p99: float
    max: float
    mean: float
    count: int
    cut_short: bool = False  # in older files: the longest was abandoned, and would have taken longer still

    @classmethod
    def of(cls, samples: ArrayLike) -> "Spread":
        values = np.asarray(samples, dtype=float)
        p50, p99, most = np.percentile(values, [50, 99, 100]).tolist()
        return cls(p50, p99, most, float(values.mean()), len(values))


class Memory(msgspec.Struct):
    rss: float
    uss: float
    peak: float
    growth: float  # of the RSS, from the first call or tick to the last
    model: float | None = None
    pss: float | None = None  # each shared page is split among its users, so this adds up. Only Linux has it


class Power(msgspec.Struct):
    cpu_us_per_solve: float
    source: str = "no sensor"
    watts: float | None = None  # while solving without a pause
    idle_watts: float | None = None
    joules_per_solve: float | None = None  # above idle
    cpu_mhz: float | None = None
    temperature_c: float | None = None
    throttling: list[str] | None = None  # None where the machine does not say


class Method(msgspec.Struct):
    latency_us: Spread  # cold: with no start
    tracking_latency_us: Spread
    unreachable_latency_us: Spread
    success: float
    tracking_success: float
    tolerance_mm: float
    tip_error_mm: Spread  # of the nearest miss, where a target was not solved
    rounded_tip_error_mm: Spread
    memory_mb: Memory
    power: Power


class Ticks(msgspec.Struct):
    cost_us: Spread  # from waking to the end of the last I2C write
    lateness_us: Spread
    gap_periods: Spread  # from one tick's last write to the next one's
    missed: int
    cpu_percent: float  # of one core, for the whole service
    loop_cpu_percent: float | None = None  # the loop's process alone. Older files lack it


class Loop(msgspec.Struct):
    rate_hz: float
    outputs: str
    real_time_priority: bool
    idle: Ticks
    moving: Ticks
    flooded: Ticks
    flood_lines_per_s: float
    serial_to_i2c_ms: Spread
    memory_mb: Memory  # of the planner's process
    loop_memory_mb: Memory | None = None  # older files lack these
    service_pss_mb: float | None = None  # of all its processes
    streaming: Ticks | None = None


class Machine(msgspec.Struct):
    board: str
    system: str
    cores: int
    memory_mb: int
    backend: str
    versions: dict[str, str]


class Results(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    robot: str
    limb: str
    goal: str
    quick: bool
    machine: Machine
    methods: dict[str, Method] = {}
    loop: Loop | None = None
    not_measured: dict[str, str] = {}  # a method's name, or "loop", and why
    recommendation: str = ""


class _Versioned(msgspec.Struct):
    format: int


def to_json(figures: Any) -> bytes:
    """Without the digits that are only noise."""
    exact = msgspec.json.encode(figures, enc_hook=lambda numbers: numbers.tolist())  # NumPy's
    rounded = json.loads(exact, parse_float=lambda text: float(f"{float(text):.{DIGITS}g}"))
    return json.dumps(rounded, indent=1).encode() + b"\n"


def save(results: Results, path: Path) -> None:
    write_atomically(path, to_json(results))


def load(path: Path) -> Results:
    text = read_text(path, MAX_BYTES)
    try:
        version = msgspec.json.decode(text, type=_Versioned).format
        if version <= FORMAT:
            return msgspec.convert(_printable(msgspec.json.decode(text)), Results)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a result file ({error}). Make one with `elastiq bench --json`.") from None
    raise InputError(f"{path}: has format {version}, and this Elastiq reads format {FORMAT}. Upgrade Elastiq.")


def _printable(value: Any) -> Any:
    """Results are passed around, and their text goes to the terminal."""
    if isinstance(value, dict):
        return {printable(key): _printable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_printable(item) for item in value]
    return printable(value) if isinstance(value, str) else value
