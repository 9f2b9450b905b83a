"""The features that a Python program calls, for `benchmarks.features`. Each runs in a fresh process.

A feature is a generator: what comes before its `yield` gets ready, and what comes after is timed.
"""

import contextlib
import math
import os
import socket
import time
from pathlib import Path

import numpy as np

import elastiq
from elastiq.bench.machine import peak_mb
from elastiq.client.errors import CommandRefused
from elastiq.service.spawn import simulated_service

PERIOD_S = 0.02


def measure(feature, *arguments, pids=()):
    """The CPU time is that of this process and `pids`. The peak is the largest of them."""

    def cpu_s():
        threads = [stat for pid in pids for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")]
        return time.process_time() + sum(int(stat.read_text().split()[0]) for stat in threads) / 1e9

    next(steps := feature(*arguments))
    began_cpu_s, began = cpu_s(), time.perf_counter()
    next(steps, None)
    wall_s = time.perf_counter() - began
    return {"wall_s": wall_s, "cpu_s": cpu_s() - began_cpu_s, "peak_mb": max(map(peak_mb, [os.getpid(), *pids]))}


def measure_served(feature, robot, *arguments):
    """With an enabled robot at park, and a `Client` on its socket."""
    path = robot.with_suffix(".sock")
    with simulated_service(robot, "--socket", path) as service, elastiq.Client(path) as client:
        pid = service.process.pid
        pids = [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]
        client.enable()
        client.wait()
        figures = measure(feature, client, *arguments, pids=pids)
        client.cancel()
        client.unlock()
        client.release(park=False)
    return figures


def at_ready(client):
    client.pose("ready")
    return np.array(next(iter(client.wait().tips.values()))[:3])


def load_robot(path):
    from elastiq.robot.load import load_robot as load

    yield
    load(path)


def read_urdf(path, tip):
    read = elastiq.Chain.from_urdf
    yield
    read(path, tip)


def forward(count):
    from elastiq.robot.load import load_robot as load

    chain = load("arm6").limbs[0].chain
    joints = np.random.default_rng(13).uniform(chain.lower, chain.upper, (count, len(chain.lower)))
    yield
    chain.forward(joints)


def status(client, count):
    yield
    for _ in range(count):
        client.status()


def poses(client, count):
    at_ready(client)
    yield
    for _ in range(count):
        client.pose("ready")


def arcs(client, count):
    """Each is a hundredth of a circle, so that all fit in the queue."""
    centre = at_ready(client) - (0.02, 0.0, 0.0)
    yield
    for step in range(1, count + 1):
        angle = math.tau * step / 100
        client.arc(centre + 0.02 * np.array([math.cos(angle), math.sin(angle), 0.0]), centre, speed=0.2)


def refusal(client, far_m):
    target = at_ready(client) + np.array([far_m, 0.0, 0.0])
    yield
    with contextlib.suppress(CommandRefused):
        client.line(target, speed=0.05)
        raise AssertionError("it was accepted")


def jog_key(client, words):
    """As a stock sender asks, since `Client`'s jogs are refused whole."""
    at_ready(client)
    with socket.socket(socket.AF_UNIX) as host, host.makefile("rb") as replies:
        host.connect(str(Path(client.info().file).with_suffix(".sock")))
        time.sleep(0.5)  # until the client's turn to drive has lapsed
        yield
        host.sendall(f"$J=G21G91{words}F1000\n".encode())
        assert next(line for line in replies if line.startswith((b"ok", b"error"))) == b"ok\r\n"


def sliding(client, way_m):
    """A target a tick for two seconds, out along `way_m` and back."""
    start, ticks = at_ready(client), 100
    yield
    began = time.monotonic()
    for tick in range(1, ticks + 1):
        client.stream(start + math.sin(math.pi * tick / ticks) ** 2 * np.array(way_m), slide=True)
        time.sleep(max(began + tick * PERIOD_S - time.monotonic(), 0.0))


def play(client, times_s, joints_deg):
    joints = {name: np.radians(degrees) for name, degrees in joints_deg.items()}
    yield
    client.play(times_s, joints)


def run_stored(client, name):
    yield
    client.run(name)


def save_pose(client, count):
    from elastiq.calibrate.editor import RobotEditor
    from elastiq.teach.saving import Saver

    saver = Saver(client, RobotEditor(client.info().file))
    yield
    for index in range(count):
        saver.save_pose(f"taught_{os.getpid()}_{index}", with_plain_servos=True)


def set_frame(client):
    origin = at_ready(client)
    yield
    client.set_frame(1, origin, origin + np.array([0.03, 0.0, 0.0]), origin + np.array([0.0, 0.03, 0.0]))


def first_step(client):
    client.pose("stand")
    client.wait()
    yield
    client.walk(0.02)
