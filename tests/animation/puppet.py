"""A robot that is only servos."""

from pathlib import Path

import numpy as np

from tests.service.wire import Bench, enabled_host

HEAD = Path(__file__).with_name("head.toml")
TICK_S = 0.02


def enabled(robot=HEAD):
    bench = Bench(robot)
    return bench, enabled_host(bench)


def ticks_to_rest(bench):
    """The joints, in degrees, from now until the last tick of the queue."""
    first = len(bench.path) - 1
    bench.settle()
    return bench.path[first:-1]


def assert_within_limits(robot, path_deg, period_s=TICK_S):
    servos = np.pad(path_deg / robot.joint_scale, [(2, 2), (0, 0)], "edge") @ robot.coupling.T
    speeds, accelerations = (np.abs(np.diff(servos, n, axis=0)).max(axis=0) / period_s**n for n in (1, 2))
    assert (speeds <= [1.001 * servo.max_speed_dps for servo in robot.servos]).all(), speeds
    assert (accelerations <= [1.001 * servo.max_accel_dps2 for servo in robot.servos]).all(), accelerations


def sixteen(folder, seconds):
    """A robot file, an animation at 30 frames a second, and its angles at any times. It starts and ends at park."""
    servo = "channel = {}\npoints = [[-90, 600], [90, 2400]]\nmax_speed_dps = 300\nmax_accel_dps2 = 3000\n"
    tables = "".join(f"[servos.s{channel}]\n{servo.format(channel)}" for channel in range(16))
    (robot := folder / "sixteen.toml").write_text(f"format = 1\n[boards.main]\n{tables}")

    def angles_deg(times_s):
        return 30 * (1 - np.cos(2 * np.pi * np.outer(times_s, np.arange(5, 21) / 20)))

    times_s, header = np.arange(30 * seconds + 1) / 30, ",".join(["time", *(f"s{channel}" for channel in range(16))])
    np.savetxt(job := folder / "show.csv", np.c_[times_s, angles_deg(times_s)], "%.5f", ",", header=header, comments="")
    return robot, job, angles_deg
