"""Whether the loop keeps its deadlines in motion with the link flooded, by the code of `elastiq bench`.

    python -m benchmarks.deadlines [SECONDS]

The runs with real-time priority need root or CAP_SYS_NICE; each result says what it had.
"""

import dataclasses
import sys

import msgspec

from benchmarks.report import save
from elastiq.bench.boards import Drive
from elastiq.bench.loop import Phases, measure_loop
from elastiq.robot.load import load_robot

FLOOD_S, COMMANDS = 15.0, 20


def at_rate(robot, rate_hz):
    boards = {name: msgspec.structs.replace(board, pwm_hz=rate_hz) for name, board in robot.boards.items()}
    return dataclasses.replace(robot, boards=boards)


def main(flood_s):
    loops = []
    for rate_hz in 50, 200:
        for real_time in True, False:
            robot = at_rate(load_robot("braccio"), rate_hz)
            loop = measure_loop(robot, Drive.EMULATION, Phases(flood_s / 10, flood_s, COMMANDS), real_time)
            print(f"{rate_hz} Hz, real-time priority {loop.real_time_priority}, {loop.flood_lines_per_s:.0f} lines/s")
            print(f"  missed {loop.flooded.missed}, p99 gap {loop.flooded.gap_periods.p99:.3f} periods", flush=True)
            loops.append(loop)
    return loops


if __name__ == "__main__":
    if sys.argv[1:]:
        main(float(sys.argv[1]))
    else:
        save("deadlines", main(FLOOD_S))
