"""Watching power, clock speed and temperature from outside the process that does the work."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
import psutil

from elastiq.bench.methods import Stint
from elastiq.bench.results import Power
from elastiq.errors import ElastiqError
from elastiq.hardware.power import PowerSensor, Throttling, read_throttling

INTERVAL_S = 0.05


class Reading(NamedTuple):
    since: float  # the reading before: an energy counter gives the mean from then on
    at: float
    watts: float | None
    cpu_mhz: float | None
    temperature_c: float | None


class Meter:
    def __init__(
        self,
        sensor: PowerSensor | None,
        throttling: Callable[[], Throttling | None] = read_throttling,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.sensor, self._throttling, self._clock = sensor, throttling, clock
        self._source = sensor.source if sensor else "no sensor"
        self._readings: list[Reading] = []
        self._read_at = clock()
        self._idle_watts: float | None = None
        self._throttled_before = throttling()

    def read(self) -> None:
        watts = None
        if self.sensor is not None:
            try:
                watts = self.sensor.watts()
            except (ElastiqError, OSError, ValueError) as error:
                self.sensor, self._source = None, f"{self._source} failed: {error}"
        since, self._read_at = self._read_at, self._clock()
        self._readings.append(Reading(since, self._read_at, watts, _cpu_mhz(), _temperature_c()))

    def measure_idle(self, duration_s: float, sleep: Callable[[float], None] = time.sleep) -> None:
        began = self._clock()
        while self.sensor is not None and self._clock() < began + duration_s:
            sleep(INTERVAL_S)
            self.read()
        self._idle_watts = _mean(reading.watts for reading in self._readings if reading.since >= began)

    def complete(self, power: Power, stint: Stint) -> Power:
        """`power` with what was read during the stint."""
        during = [reading for reading in self._readings if stint.began <= reading.since and reading.at <= stint.ended]
        watts, joules = _mean(reading.watts for reading in during) if self.sensor else None, None
        if watts is not None and self._idle_watts is not None:
            joules = (watts - self._idle_watts) * (stint.ended - stint.began) / stint.solves
        return msgspec.structs.replace(
            power,
            source=self._source,
            watts=watts,
            idle_watts=self._idle_watts,
            joules_per_solve=joules,
            cpu_mhz=_mean(reading.cpu_mhz for reading in during),
            temperature_c=_mean(reading.temperature_c for reading in during),
            throttling=self._new_throttling(),
        )

    def _new_throttling(self) -> list[str] | None:
        """What was in force at either end, or first happened between them."""
        before, after = self._throttled_before, self._throttling()
        self._throttled_before = after
        if before is None or after is None:
            return None
        return sorted({*before.now, *after.now} | (set(after.since_boot) - set(before.since_boot)))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _cpu_mhz() -> float | None:
    try:
        return max((core.current for core in psutil.cpu_freq(percpu=True)), default=0.0) or None
    except (OSError, NotImplementedError, AttributeError):  # virtual machines, and some Macs
        return None


def _temperature_c() -> float | None:
    sensors = psutil.sensors_temperatures() if hasattr(psutil, "sensors_temperatures") else {}
    processors = [sensors[name] for name in ("cpu_thermal", "coretemp", "k10temp") if name in sensors]
    return max((sensor.current for group in processors for sensor in group), default=None)
