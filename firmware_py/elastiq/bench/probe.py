"""The real service, noting the times of its ticks. It runs in a fresh process."""

import contextlib
import dataclasses
import os
import time
from array import array

import msgspec
import numpy as np

from elastiq.arrays import Floats
from elastiq.bench.boards import Drive, open_boards
from elastiq.bench.fresh import tell
from elastiq.bench.loop import COLUMNS, Log
from elastiq.bench.machine import measure_memory, rss_mb
from elastiq.motion.moves import JointMove
from elastiq.robot.model import Limb, Robot
from elastiq.service.controller import Controller
from elastiq.service.run import Service, serve


def prepare_service(robot: Robot) -> None:
    """Fill the caches."""
    Controller(robot, open_boards(robot, Drive.EMULATION)).warm_up()


def prepare_all_but_the_solver(robot: Robot, limb: Limb) -> None:
    """What another core can compile while the solver's kernel, which takes longest, is being compiled."""
    from elastiq.ik.polynomial.model import PolynomialModel

    PolynomialModel.cached(limb.chain, limb.goal, limb.limits).predict(limb.chain.forward(robot.park[limb.columns]))
    controller = Controller(dataclasses.replace(robot, limbs=()), open_boards(robot, Drive.EMULATION))
    controller.enable()
    while not controller.at_rest:
        controller.tick(0.0)
    controller.submit(JointMove({}))
    controller.tick(0.0)


def serve_and_log(robot: Robot, drive: Drive, real_time: bool) -> Log:
    """Tells the path of its serial port, then serves until SIGTERM."""
    safety = msgspec.structs.replace(robot.safety, idle_release_s=None, host_timeout_s=None, hold_through_crash=False)
    if drive is not Drive.SERVOS:
        safety = msgspec.structs.replace(safety, enable_interval_s=0.0)
    robot = dataclasses.replace(robot, safety=safety)
    bank = open_boards(robot, drive)
    ticks, joints, prioritised = array("d"), robot.park.tobytes(), False

    def on_tick(now: float) -> None:
        nonlocal joints, prioritised
        ended = time.monotonic()
        if not ticks:
            prioritised = _settle_priority(real_time)
        before, joints = joints, service.controller.joints().tobytes()
        ticks.extend((now, ended, service.loop.lateness_s, time.process_time(), joints != before))

    service = Service(robot, simulate=drive is not Drive.SERVOS, serial="pty", on_tick=on_tick, bank=bank)
    first_rss_mb = rss_mb()
    serve(service, lambda: tell(service.links.serial_path))
    rows: Floats = np.frombuffer(ticks).reshape(-1, COLUMNS)
    return Log(rows, bank.period_s, prioritised, measure_memory(first_rss_mb))


def _settle_priority(wanted: bool) -> bool:
    """On the loop's thread, which has taken real-time priority if it could."""
    with contextlib.suppress(AttributeError):  # macOS
        if not wanted:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        return os.sched_getparam(0).sched_priority > 0
    return False
