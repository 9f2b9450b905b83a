"""Whether the loop keeps its deadlines in motion, by the code of `elastiq bench`.

    python -m benchmarks.deadlines [SECONDS]

The link is flooded, and twice as many processes as there are cores spin. With SECONDS, only the first run is made, and
nothing is saved. Real-time priority needs root or CAP_SYS_NICE; each result says what it had. A virtual
machine pauses now and then, so on each core a bare process keeps the same deadlines, and counts those that it misses.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import subprocess
import sys

import msgspec

from benchmarks.report import save
from elastiq.bench.boards import Drive
from elastiq.bench.loop import Phases, measure_loop
from elastiq.realtime.loop import Loop, take_real_time_priority
from elastiq.robot.load import load_robot

RUNS = [(200, True, 300.0), (200, False, 20.0), (50, True, 20.0), (50, False, 20.0)]  # Hz, real time, seconds
CALM_S, COMMANDS = 1.5, 20


def at_rate(robot, rate_hz):
    boards = {name: msgspec.structs.replace(board, pwm_hz=rate_hz) for name, board in robot.boards.items()}
    return dataclasses.replace(robot, boards=boards)


@contextlib.contextmanager
def busy_machine():
    with contextlib.ExitStack() as spinning:
        for _ in range(2 * os.cpu_count()):
            spinning.callback(spinning.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        yield


def only_sleep(core, period_s, real_time, missed):
    def note(_):
        missed[core] = loop.missed_ticks

    os.sched_setaffinity(0, {core})
    if real_time:
        take_real_time_priority()
    (loop := Loop(note, period_s)).run()


@contextlib.contextmanager
def bare_loops(period_s, real_time):
    missed = multiprocessing.RawArray("q", os.cpu_count())
    with contextlib.ExitStack() as sleeping:
        for core in os.sched_getaffinity(0):
            process = multiprocessing.get_context("fork").Process(
                target=only_sleep, args=(core, period_s, real_time, missed)
            )
            process.start()
            sleeping.callback(process.kill)
        yield missed


def measure(rate_hz, real_time, flood_s):
    robot = at_rate(load_robot("braccio"), rate_hz)
    with busy_machine(), bare_loops(1 / rate_hz, real_time) as bare_missed:
        loop = measure_loop(robot, Drive.EMULATION, Phases(CALM_S, flood_s, COMMANDS), real_time)
    flooded = loop.flooded
    print(f"{rate_hz} Hz, real-time priority {loop.real_time_priority}, {loop.flood_lines_per_s:.0f} lines/s")
    print(f"  missed {flooded.missed} of {flooded.cost_us.count}, and bare processes {list(bare_missed)}")
    print(f"  gap in periods: {flooded.gap_periods}", flush=True)
    return msgspec.to_builtins(loop) | {"bare_missed": list(bare_missed)}


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*RUNS[0][:2], float(sys.argv[1]))
    else:
        save("deadlines", [measure(*run) for run in RUNS])
