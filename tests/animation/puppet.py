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
