"""Measuring the control loop as its host: at rest, moving, moving with the link flooded, and streaming."""

import contextlib
import math
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import serial

from elastiq.arrays import Floats
from elastiq.bench.boards import Drive
from elastiq.bench.fresh import Fresh
from elastiq.bench.machine import measure_memory, rss_mb
from elastiq.bench.results import Loop, Spread, Ticks
from elastiq.client.client import Client
from elastiq.client.errors import TargetRefused
from elastiq.errors import ElastiqError
from elastiq.robot.model import Robot

COLUMNS = 6
BEGAN, ENDED, LATENESS_S, LOOP_CPU_S, PLANNER_CPU_S, MOVED = range(COLUMNS)

SWAY_DEG = 5.0  # the furthest that a servo goes from park
NUDGE_SHARE = 0.01  # of the sway
STREAM_SWAY_S = 2.0  # there and back
TIMEOUT_S = 30.0
# Status requests, queries, and moves of no length, which are parsed and planned in full and yet never fill the queue.
FLOOD = b"?G21 G91 G1 X0 Y0 Z0 F600\nM114\n$G\n(a comment) G90\n" * 25
FLOOD_WITH_NO_LIMB = FLOOD.replace(b"G21 G91 G1 X0 Y0 Z0 F600", b"$POSE=park")
_REPLY = re.compile(rb"^(?:ok|error)", re.MULTILINE)

Window = tuple[float, float]


class Phases(NamedTuple):
    calm_s: float  # at rest, again in motion, and again streaming
    flood_s: float
    commands: int  # short moves, each timed from the wire to the bus


class Log(NamedTuple):
    ticks: Floats
    period_s: float
    real_time_priority: bool


def measure_loop(robot: Robot, drive: Drive, phases: Phases, real_time: bool = True) -> Loop:
    with Fresh("elastiq.bench.probe:serve_and_log", robot, drive, real_time) as service:
        port, pids = service.receive()
        first_rss_mb = [rss_mb(pid) for pid in pids]
        with Client(port, timeout=TIMEOUT_S) as client:
            client.enable()
            sway = _find_sway(client, robot)
            swayed_tips = client.wait().tips
            idle = _pause(phases.calm_s)
            _go(client, robot, 0.0 * sway, phases.calm_s + phases.flood_s + 0.2)
            moving = _pause(phases.calm_s)
        flooded, lines = flood(port, phases.flood_s, FLOOD if robot.limbs else FLOOD_WITH_NO_LIMB)
        with Client(port, timeout=TIMEOUT_S) as client:
            client.unlock()  # a polynomial alone may have refused the flood's moves
            sent_at = list(_nudge(client, robot, NUDGE_SHARE * sway, phases.commands))
            if robot.limbs and drive is not Drive.SERVOS:  # near a singularity, a short line can swing a servo far
                send = _tip_streamer(client, swayed_tips)
            else:
                send = lambda share: client.stream_joints(_from_park(robot, share * sway))  # noqa: E731
            streaming = _stream(send, _period_s(robot), phases.calm_s)
        planner, loop = map(measure_memory, first_rss_mb, pids)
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
        memory_mb=planner,
        loop_memory_mb=loop,
        service_pss_mb=planner.pss + loop.pss if planner.pss and loop.pss else None,
        streaming=summarise(log, streaming) if streaming else None,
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
        cpu_percent=float(100 * (elapsed[LOOP_CPU_S] + elapsed[PLANNER_CPU_S]) / elapsed[ENDED]),
        loop_cpu_percent=float(100 * elapsed[LOOP_CPU_S] / elapsed[ENDED]),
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
    for index in range(count):
        client.wait()
        time.sleep(_period_s(robot) * random.uniform(1, 2))  # a command comes at any moment of the period
        yield time.monotonic()
        _go(client, robot, nudge * (1 - index % 2))
    client.wait()


def _tip_streamer(client: Client, far_tips: Mapping[str, Sequence[float]]) -> Callable[[float], None]:
    """Streams every tip a share of the way from where it is now, so that each tick solves for every limb."""
    near = {limb: np.array(tip[:3]) for limb, tip in client.status().tips.items()}

    def send(share: float) -> None:
        targets = {limb: (xyz + share * (far_tips[limb][:3] - xyz)).tolist() for limb, xyz in near.items()}
        client.stream(targets, slide=True)

    return send


def _stream(send: Callable[[float], None], period_s: float, duration_s: float) -> Window | None:
    """A target a tick. None if one is refused, since the ticks would then be those of a robot at rest."""
    began = time.monotonic()
    with contextlib.suppress(TargetRefused):
        for tick in range(1, math.ceil(duration_s / period_s) + 1):
            send(math.sin(math.pi * tick * period_s / STREAM_SWAY_S) ** 2)
            time.sleep(max(began + tick * period_s - time.monotonic(), 0.0))
        return began, time.monotonic()
    return None


def _period_s(robot: Robot) -> float:
    return 1 / min(board.pwm_hz for board in robot.boards.values())


def _from_park(robot: Robot, change: Floats) -> dict[str, float]:
    return dict(zip(robot.joint_names, robot.park + change, strict=True))


def _go(client: Client, robot: Robot, from_park: Floats, duration_s: float = 0.0) -> None:
    client.move_joints(_from_park(robot, from_park), duration_s)


def _pause(duration_s: float) -> Window:
    began = time.monotonic()
    time.sleep(duration_s)
    return began, time.monotonic()
