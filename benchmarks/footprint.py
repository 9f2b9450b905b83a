"""What the service and the commands cost to start and to keep, beside `import numpy`.

    python -m benchmarks.footprint [service] [commands] [first_compile]

Run it with only Elastiq installed, as on a Pi. A start-up time is the best of interleaved runs.
"""

import contextlib
import math
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import psutil

from elastiq.client import Client
from elastiq.errors import ElastiqError
from elastiq.service.spawn import simulated_service

ROBOTS = ("braccio", "hexapod")
ROUNDS, IDLE_S, MB = 15, 8.0, 2**20
IMPORT_NUMPY = "import numpy; print(flush=True)"
FIRST_ANSWER = """
import elastiq
from elastiq.kinematics.tree import Joint, Tree
joints = [Joint(f"j{k}", "revolute", f"l{k}", f"l{k + 1}", (0, 0, 0.1), axis=(0, k % 2, 1 - k % 2)) for k in range(6)]
chain = elastiq.Chain(Tree(tuple(joints)))
print(elastiq.Solver(chain).solve(chain.forward([0.5] * 6)).tolist(), flush=True)
"""


@contextlib.contextmanager
def printing(script):
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


def seconds_until(starting):
    began = time.perf_counter()
    with starting:
        return time.perf_counter() - began


def service(folder):
    starters = {"import numpy": lambda: printing(IMPORT_NUMPY), "first answer": lambda: printing(FIRST_ANSWER)}
    starters |= {name: lambda name=name: simulated_service(name) for name in ROBOTS}
    rounds = [{name: seconds_until(start()) for name, start in starters.items()} for _ in range(1 + ROUNDS)][1:]
    best_s = {name: min(each[name] for each in rounds) for name in starters}
    figures = {name: {"ready_s": s, "ready_ratio": s / best_s["import numpy"]} for name, s in best_s.items()}
    return figures | {name: figures[name] | after_work(name) for name in ROBOTS}


def work(client):
    """Move, stream and be refused."""
    client.enable()
    client.pose("ready" if "ready" in client.info().poses else "stand")
    limb, tip = next(iter(client.wait().tips.items()))
    x, y, z = tip[:3]
    for height in 0.02, 0.0:
        client.line((x, y, z + height), 0.05, limb)
    client.wait()
    for tick in range(100):
        client.stream((x, y, z + 0.01 * math.sin(tick / 10) ** 2), limb)
        time.sleep(0.02)
    client.wait()
    try:
        client.line((1.0, 1.0, 1.0), 0.05, limb)
    except ElastiqError:
        client.unlock()
    else:
        raise AssertionError("a target out of reach was accepted")


def after_work(robot, work=work):
    """With the servos holding, so that every tick writes to the emulated boards.

    PSS shares each page among all that use it, this benchmark included. `alone_mb` charges the service in full for
    every page that it shares with other programs, as on a machine that runs nothing else.
    """
    with simulated_service(robot) as spawned:
        with Client(spawned.serial) as client:
            work(client)
        processes = family(spawned.process)
        for process in processes:
            process.cpu_percent()
        time.sleep(IDLE_S)
        maps = [each for process in processes for each in process.memory_maps(grouped=False)]
        files = {}
        for each in maps:
            if each.path.startswith("/"):
                files[each.addr] = max(files.get(each.addr, 0), each.rss - each.anonymous)
        return {
            "idle_cpu_percent": sum(process.cpu_percent() for process in processes),
            "processes": len(processes),
            "pss_mb": sum(each.pss for each in maps) / MB,
            "alone_mb": (sum(map(anonymous_pss, processes)) + sum(files.values())) / MB,
            "loads_numba": any("llvmlite" in each.path for each in maps),
        }


def family(started):
    process = psutil.Process(started.pid)
    return [process, *process.children(recursive=True)]


def anonymous_pss(process):
    return 1024 * int(Path(f"/proc/{process.pid}/smaps_rollup").read_text().split("Pss_Anon:")[1].split()[0])


def first_compile(folder):
    """The peak is that of the largest process, which is the compiler's."""
    script = "import resource, sys; from elastiq.service.spawn import simulated_service as service\n"
    script += "with service(sys.argv[1]): pass\nprint(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    with patch.dict(os.environ, ELASTIQ_CACHE_DIR=str(folder / "empty-cache")):
        began = time.perf_counter()
        peak_kb = int(subprocess.check_output([sys.executable, "-c", script, ROBOTS[0]]))
        return {"ready_s": time.perf_counter() - began, "peak_mb": peak_kb / 1024}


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
    from benchmarks.report import save, show  # only now: they import NumPy, whose pages the service would share

    show(figures)
    if not names:
        save("footprint", figures)


if __name__ == "__main__":
    main(sys.argv[1:])
