"""The real service, noting the times of its ticks. It runs in a fresh process."""

import dataclasses
import functools
import mmap
import os
import sys
import time
from collections.abc import Callable

import msgspec
import numpy as np

from elastiq.bench.boards import Drive, open_boards
from elastiq.bench.fresh import tell
from elastiq.bench.loop import COLUMNS, Log
from elastiq.control.virtual import VirtualController, warm_up
from elastiq.motion.planner import Planner
from elastiq.realtime.mailbox import REAL_TIME, TICKS
from elastiq.robot.model import Limb, Robot
from elastiq.service.run import Service, serve
from elastiq.transports.links import Links

MAX_TICKS = 4_000_000  # the pages that are never written cost nothing


def prepare_service(robot: Robot) -> None:
    """Fill the caches."""
    planner = Planner(robot)
    warm_up(robot, planner)
    VirtualController(robot, planner, open_boards(robot, Drive.EMULATION))


def prepare_all_but_the_solver(robot: Robot, limb: Limb) -> None:
    """What another core can compile while the solver's kernel, which takes longest, is being compiled."""
    from elastiq.ik.polynomial.model import PolynomialModel

    PolynomialModel.cached(limb.chain, limb.goal, limb.limits).predict(limb.chain.forward(robot.park[limb.columns]))
    prepare_service(dataclasses.replace(robot, limbs=()))


def serve_and_log(robot: Robot, drive: Drive, real_time: bool) -> Log:
    """Tells the path of its serial port and the ids of its two processes, then serves until SIGTERM."""
    safety = msgspec.structs.replace(robot.safety, idle_release_s=None, host_timeout_s=None, hold_through_crash=False)
    if drive is not Drive.SERVOS:
        safety = msgspec.structs.replace(safety, enable_interval_s=0.0)
    robot = dataclasses.replace(robot, safety=safety)
    bank, links = open_boards(robot, drive), functools.partial(Links, serial="pty")
    service = Service(robot, simulate=drive is not Drive.SERVOS, open_links=links, bank=bank)
    rows = np.frombuffer(mmap.mmap(-1, 8 * COLUMNS * MAX_TICKS)).reshape(-1, COLUMNS)  # shared with the loop's process
    point, word, planner_cpu_s = (
        service.machine.trajectory.point,
        service.machine.mailbox.words,
        _cpu_clock(os.getpid()),
    )
    last = point.tobytes()

    def on_tick(now: float, lateness_s: float) -> None:
        nonlocal last
        ended, before, last = time.monotonic(), last, point.tobytes()
        rows[word[TICKS] % MAX_TICKS] = now, ended, lateness_s, time.process_time(), planner_cpu_s(), last != before

    serve(service, lambda: tell((service.links.serial_path, (os.getpid(), service.loop_pid))), [on_tick], real_time)
    return Log(rows[: word[TICKS]].copy(), bank.period_s, bool(word[REAL_TIME]))


def _cpu_clock(pid: int) -> Callable[[], float]:
    """Another process's CPU time, by the clock that clock_getcpuclockid(3) gives. Only Linux has it."""
    return functools.partial(time.clock_gettime, ~pid << 3 | 2) if sys.platform == "linux" else lambda: 0.0
