"""The wire, measured on the simulated Braccio: `python -m benchmarks.wire [lines] [hold] [check]`."""

import contextlib
import itertools
import math
import mmap
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import elastiq
from benchmarks.report import save
from elastiq.realtime.mailbox import TICKS
from elastiq.robot.load import load_robot
from elastiq.service.run import Service, serve
from elastiq.service.spawn import simulated_service
from elastiq.transports.links import Links

ROBOT = "braccio"
BYTES_A_SECOND = 115200 / 10
BURST_LINES = 50  # under a second of motion, so that no answer is held back
BURSTS = 30


def ready(robot):
    robot.stop()
    robot.unlock()
    robot.enable()
    robot.pose("ready")
    return [1000 * value for value in robot.wait().tips["arm"][:3]]


def spiral(x, y, count):
    """Lines of about a third of a millimetre, no two alike."""
    for step in range(count):
        angle, radius = math.radians(step), 20 + 2 * math.sin(step / 1000)
        yield f"G1 X{x - 20 + radius * math.cos(angle):.3f} Y{y + radius * math.sin(angle):.3f}\n"


def pump(fd, lines, window_bytes):
    """Seconds until each line is acknowledged, with at most `window_bytes` in flight."""
    ends = list(itertools.accumulate(map(len, lines), initial=0))
    job, sent, replies = "".join(lines).encode(), 0, b""
    started = time.perf_counter()
    while (answered := len(replies) // 4) < len(lines):
        first = sent
        while sent < len(lines) and (sent == answered or ends[sent + 1] - ends[answered] <= window_bytes):
            sent += 1
        if sent > first:
            os.write(fd, job[ends[first] : ends[sent]])
        replies += os.read(fd, 65536)
    elapsed = time.perf_counter() - started
    assert replies == b"ok\r\n" * len(lines), replies[-300:]
    return elapsed


def lines(folder):
    """The median burst, for each way of sending."""
    figures = {}
    with simulated_service(ROBOT, "--socket", folder / "s") as service, contextlib.ExitStack() as opened:
        robot = opened.enter_context(elastiq.Client(folder / "s"))
        x, y, z = ready(robot)
        job = ["F1200\n", *spiral(x, y, BURST_LINES - 1)]
        points = [(*(float(word[1:]) / 1000 for word in line.split()[1:]), z / 1000) for line in job[1:]]
        carried_us = 1e6 * sum(map(len, job[1:])) / len(job[1:]) / BYTES_A_SECOND
        connection = opened.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(str(folder / "s"))

        def raw(fd, window_bytes):
            os.write(fd, b"\x18$X\n$POSE=ready\nM400\n")
            replies = b""
            while replies.count(b"ok\r\n") < 3:
                replies += os.read(fd, 65536)
                assert b"error" not in replies, replies
            return pump(fd, job, window_bytes) / len(job)

        def through(client, send, items):
            ready(client)
            started = time.perf_counter()
            for item in items:
                send(item)
            return (time.perf_counter() - started) / len(items)

        def record(name, burst):
            line_us = 1e6 * statistics.median(burst() for _ in range(BURSTS))
            figures[name] = {"line_us": round(line_us, 1), "times_115200_baud": round(carried_us / line_us, 1)}

        record("socket_1024_in_flight", lambda: raw(connection.fileno(), 1024))
        pty = os.open(service.serial, os.O_RDWR | os.O_NOCTTY)
        record("pty_127_in_flight", lambda: raw(pty, 127))
        record("pty_line_by_line", lambda: raw(pty, 0))
        os.close(pty)
        for name, client in ("socket", robot), ("pty", opened.enter_context(elastiq.Client(service.serial))):
            record(f"client_send_{name}", partial(through, client, client.send, job))
            record(f"client_line_{name}", partial(through, client, partial(client.line, speed=0.02), points))
            record(f"client_stream_{name}", partial(through, client, client.stream, points))
        ready(robot)
        for point in points:  # a status costs most while the robot moves
            robot.line(point, speed=0.02)
        started = time.perf_counter()
        for _ in range(200):
            robot.status()
        figures["client_status_us"] = round(1e6 * (time.perf_counter() - started) / 200)
        robot.stop()
    return figures


def hold(folder):
    """On which tick after `!` the tip is first slower, when it comes behind 160 kB of arcs."""
    speeds, delays = np.frombuffer(mmap.mmap(-1, 2**20)).reshape(-1, 2), []  # the loop's process fills it
    service = Service(load_robot(ROBOT), simulate=True, open_links=partial(Links, socket_path=folder / "s"))
    point, word = service.machine.trajectory.point, service.machine.mailbox.words
    arm, last = service.controller.robot.limbs[0], np.zeros(3)

    def note(now, _):
        tip = arm.chain.forward(point[arm.columns])[:3, 3]
        speeds[word[TICKS]], last[:] = (now, math.dist(tip, last)), tip

    if not (pid := os.fork()):
        serve(service, lambda: None, [note])
        os._exit(0)
    with elastiq.Client(folder / "s") as robot:
        for _ in range(6):
            ready(robot)
            with socket.socket(socket.AF_UNIX) as host:
                host.connect(str(folder / "s"))
                host.sendall(b"G91 G1 Y30 F1200\n")
                time.sleep(0.6)
                host.sendall(b"G2 I-20\n" * 20_000 + b"!")
                sent_at = time.monotonic()
                time.sleep(0.2)
                ticks = speeds[: word[TICKS]]
                cruising = ticks[ticks[:, 0] < sent_at - 0.1][-1, 1]
                delays.append(1 + int(np.argmax(ticks[ticks[:, 0] > sent_at][:, 1] < 0.99 * cruising)))
                assert robot.status().activity == "Hold:0"
                host.sendall(b"\x18")
    os.kill(pid, signal.SIGTERM)
    os.waitpid(pid, 0)
    return {"trials": len(delays), "slower_on_tick": {"min": min(delays), "max": max(delays)}}


def check(folder):
    robot, figures = load_robot(ROBOT), {}
    x, y, _ = 1000 * robot.limbs[0].chain.forward(robot.pose("ready")[robot.limbs[0].columns])[:3, 3]
    for count in (1, 50_000, 100_000):
        with (folder / "job.nc").open("w") as job:
            job.writelines(itertools.chain(["M17\n$POSE=ready\nF1200\n"], spiral(x, y, count)))
        started = time.perf_counter()
        command = [sys.executable, "-m", "elastiq", "check", ROBOT, folder / "job.nc"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            peak_mb = 0.0
            while process.poll() is None:
                peak_mb = max(peak_mb, psutil.Process(process.pid).memory_info().rss / 2**20)
                time.sleep(0.02)
        assert process.returncode == 0
        figures[f"{count}_lines"] = {"seconds": round(time.perf_counter() - started, 2), "rss_mb": round(peak_mb, 1)}
    return figures


def main():
    parts = {part.__name__: part for part in (lines, check, hold)}
    figures = {}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            figures[name] = parts[name](Path(folder))
        print(name, figures[name], flush=True)
    if not sys.argv[1:]:
        save("wire", figures)


if __name__ == "__main__":
    main()
