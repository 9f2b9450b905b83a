"""Measuring the control loop as its host: at rest, moving, and moving with the link flooded."""

import contextlib
import random
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import serial

from elastiq.arrays import Floats
from elastiq.bench.boards import Drive
from elastiq.bench.fresh import Fresh
from elastiq.bench.results import Loop, Memory, Spread, Ticks
from elastiq.client.client import Client
from elastiq.client.errors import TargetRefused
from elastiq.errors import ElastiqError
from elastiq.robot.model import Robot

COLUMNS = 5
BEGAN, ENDED, LATENESS_S, CPU_S, MOVED = range(COLUMNS)

SWAY_DEG = 5.0  # the furthest that a servo goes from park
NUDGE_SHARE = 0.01  # of the sway
TIMEOUT_S = 30.0
# Status requests, queries, and moves of no length, which are parsed and planned in full and yet never fill the queue.
FLOOD = b"?G21 G91 G1 X0 Y0 Z0 F600\nM114\n$G\n(a comment) G90\n" * 25
FLOOD_WITH_NO_LIMB = FLOOD.replace(b"G21 G91 G1 X0 Y0 Z0 F600", b"$POSE=park")
_REPLY = re.compile(rb"^(?:ok|error)", re.MULTILINE)

Window = tuple[float, float]


class Phases(NamedTuple):
    calm_s: float  # at rest, and again in motion
    flood_s: float
    commands: int  # short moves, each timed from the wire to the bus


class Log(NamedTuple):
    ticks: Floats
    period_s: float
    real_time_priority: bool
    memory: Memory


def measure_loop(robot: Robot, drive: Drive, phases: Phases, real_time: bool = True) -> Loop:
    with Fresh("elastiq.bench.probe:serve_and_log", robot, drive, real_time) as service:
        port = service.receive()
        with Client(port, timeout=TIMEOUT_S) as client:
            client.enable()
            sway = _find_sway(client, robot)
            client.wait()
            idle = _pause(phases.calm_s)
            _go(client, robot, 0.0 * sway, phases.calm_s + phases.flood_s + 0.2)
            moving = _pause(phases.calm_s)
        flooded, lines = flood(port, phases.flood_s, FLOOD if robot.limbs else FLOOD_WITH_NO_LIMB)
        with Client(port, timeout=TIMEOUT_S) as client:
            client.unlock()  # a polynomial alone may have refused the flood's moves
            sent_at = list(_nudge(client, robot, NUDGE_SHARE * sway, phases.commands))
        service.terminate()
        log: Log = service.receive()
    return Loop(
        rate_hz=1 / log.period_s,
        outputs=drive.value,
        real_time_priority=log.real_time_priority,
        idle=summarise(log, idle),
        moving=summarise(log, moving),
        flooded=summarise(log, flooded),
        flood_lines_per_s=lines / (flooded[1] - flooded[0]),
        serial_to_i2c_ms=Spread.of(1000 * response_times_s(log, sent_at)),
        memory_mb=log.memory,
    )


def summarise(log: Log, window: Window) -> Ticks:
    """The ticks that began in the window, with the first after it, which a stall may have pushed out."""
    first, last = np.searchsorted(log.ticks[:, BEGAN], window)
    ticks = log.ticks[max(min(first, last - 1), 0) : last + 1]
    elapsed = ticks[-1] - ticks[0]
    return Ticks(
        cost_us=Spread.of(1e6 * (ticks[:, ENDED] - ticks[:, BEGAN])),
        lateness_us=Spread.of(1e6 * ticks[:, LATENESS_S]),
        gap_periods=Spread.of(np.diff(ticks[:, ENDED]) / log.period_s),
        missed=int((ticks[:, LATENESS_S].clip(0.0) // log.period_s).sum()),
        cpu_percent=float(100 * elapsed[CPU_S] / elapsed[ENDED]),
    )


def response_times_s(log: Log, sent_at: list[float]) -> Floats:
    """From each command to the end of the first tick that moved after it."""
    moved_at = log.ticks[log.ticks[:, MOVED] > 0, ENDED]
    times_s: Floats = moved_at[np.searchsorted(moved_at, sent_at)] - sent_at
    return times_s


def flood(port: str, duration_s: float, block: bytes = FLOOD) -> tuple[Window, int]:
    """Keep the service from ever running out of lines. Returns when, and how many it answered."""
    block_lines, sent, answered, partial = block.count(b"\n"), 0, 0, b""
    with serial.Serial(port, timeout=TIMEOUT_S) as link:
        began = time.monotonic()
        while (flooding := time.monotonic() < began + duration_s) or answered < sent:
            if flooding and sent - answered < 2 * block_lines:
                link.write(block)
                sent += block_lines
            elif data := link.read(link.in_waiting or 1):
                replies, _, partial = (partial + data).rpartition(b"\n")
                answered += len(_REPLY.findall(replies))
            else:
                raise ElastiqError("the service stopped answering under the flood")
        return (began, time.monotonic()), answered


def _find_sway(client: Client, robot: Robot) -> Floats:
    """Move a little from park, toward the middle of the servos' travel or a named pose, and return the change."""
    middles_deg = [(servo.degrees[0] + servo.degrees[-1]) / 2 for servo in robot.servos]
    toward = [np.linalg.lstsq(robot.coupling, middles_deg)[0], *map(robot.pose, robot.poses)]
    each_joint = np.eye(len(robot.park))
    for direction in [*(joints - robot.park for joints in toward), *each_joint, *-each_joint]:
        furthest_deg = np.abs(robot.coupling @ direction).max()
        if furthest_deg > 1.0:
            sway: Floats = direction * SWAY_DEG / furthest_deg
            with contextlib.suppress(TargetRefused):
                _go(client, robot, sway)
                return sway
            client.unlock()
    raise ElastiqError(f"no servo can move {SWAY_DEG:g} degrees from park; check the limits and the obstacles")


def _nudge(client: Client, robot: Robot, nudge: Floats, count: int) -> Iterator[float]:
    period_s = 1 / min(board.pwm_hz for board in robot.boards.values())
    for index in range(count):
        client.wait()
        time.sleep(period_s * random.uniform(1, 2))  # a command comes at any moment of the period
        yield time.monotonic()
        _go(client, robot, nudge * (1 - index % 2))
    client.wait()


def _go(client: Client, robot: Robot, from_park: Floats, duration_s: float = 0.0) -> None:
    client.move_joints(dict(zip(robot.joint_names, robot.park + from_park, strict=True)), duration_s)


def _pause(duration_s: float) -> Window:
    began = time.monotonic()
    time.sleep(duration_s)
    return began, time.monotonic()
