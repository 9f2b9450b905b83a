"""What the service and the light commands cost to start and to keep, beside the least that Python could.

    python -m benchmarks.footprint [service] [commands] [first_compile]

Run it without SciPy, as on a Pi: Numba imports SciPy if it can. A start-up time is the best of interleaved runs.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks.report import save, show
from elastiq.bench.machine import MB, peak_mb
from elastiq.client import Client
from elastiq.service.spawn import simulated_service

ROBOTS = ("braccio", "hexapod")
ROUNDS, IDLE_S = 5, 8.0
BARE_NUMBA = """
import numba, numpy

@numba.njit(cache=True)
def total(values):
    return values[0] + values[1]

print(total(numpy.ones(2)), flush=True)
input()
"""


@contextlib.contextmanager
def bare_numba(folder):
    if not (script := folder / "bare.py").exists():
        script.write_text(BARE_NUMBA)
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process
        process.communicate(b"\n")


@contextlib.contextmanager
def service_process(robot):
    with simulated_service(robot) as spawned:
        yield spawned.process


def rss_mb(process):
    return psutil.Process(process.pid).memory_info().rss / MB


def start_up(starting):
    began = time.perf_counter()
    with starting as process:
        return time.perf_counter() - began, rss_mb(process)


def service(folder):
    starters = {"bare": lambda: bare_numba(folder)} | {name: lambda name=name: service_process(name) for name in ROBOTS}
    rounds = [{name: start_up(starter()) for name, starter in starters.items()} for _ in range(1 + ROUNDS)][1:]
    figures = {
        name: dict(zip(("ready_s", "rss_mb"), min(each[name] for each in rounds), strict=True)) for name in starters
    }
    for name in ROBOTS:
        ours = figures[name] | idle(name)
        figures[name] = ours | {
            "ready_ratio": ours["ready_s"] / figures["bare"]["ready_s"],
            "extra_rss_mb": ours["rss_mb"] - figures["bare"]["rss_mb"],
        }
    return figures


def idle(robot):
    """With the servos holding, so that every tick writes to the emulated boards."""
    with simulated_service(robot) as spawned:
        with Client(spawned.serial) as client:
            client.enable()
            client.wait()
        process = psutil.Process(spawned.process.pid)
        process.cpu_percent()
        time.sleep(IDLE_S)
        return {"idle_cpu_percent": process.cpu_percent(), "rss_mb": rss_mb(process)}


def first_compile(folder):
    with patch.dict(os.environ, ELASTIQ_CACHE_DIR=str(folder / "empty-cache")):
        began = time.perf_counter()
        with service_process(ROBOTS[0]) as process:
            return {"ready_s": time.perf_counter() - began, "peak_mb": peak_mb(process.pid)}


def commands(folder):
    def run(arguments, *options):
        began = time.perf_counter()
        done = subprocess.run([sys.executable, *options, *arguments], capture_output=True, text=True, check=True)
        return time.perf_counter() - began, done.stderr

    (job := folder / "job.gcode").write_text("G21\n")
    socket = folder / "socket"
    lines = {
        "import numpy": ["-c", "import numpy"],
        "--help": ["-m", "elastiq", "--help"],
        "send": ["-m", "elastiq", "send", "--to", socket, job],
        "release": ["-m", "elastiq", "release", ROBOTS[0], "--simulate"],
    }
    with (
        simulated_service(ROBOTS[0], "--socket", socket),
        patch.dict(os.environ, ELASTIQ_SIM_DIR=str(folder / "chips")),
    ):
        imports = {name: run(line, "-X", "importtime")[1].split() for name, line in lines.items()}
        rounds = [{name: run(line)[0] for name, line in lines.items()} for _ in range(ROUNDS)]
    best_s = {name: min(each[name] for each in rounds) for name in lines}
    return {
        name: {"seconds": took_s, "ratio": took_s / best_s["import numpy"], "loads_numba": "numba" in imports[name]}
        for name, took_s in best_s.items()
    }


def main(names):
    if find_spec("scipy"):
        sys.exit("SciPy is installed here, and a Pi has none. Use an environment with only Elastiq in it.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as Elastiq sets it, or the baselines would be slower than they need be
    parts = {part.__name__: part for part in (service, commands, first_compile)}
    with tempfile.TemporaryDirectory() as folder:
        figures = {name: parts[name](Path(folder)) for name in names or parts}
    show(figures)
    if not names:
        save("footprint", figures)


if __name__ == "__main__":
    main(sys.argv[1:])
