"""Judging motion from outside: differences of the output, and plain geometry."""

import numpy as np

ROUNDING = 1.0001


def assert_within_limits(robot, joints, period_s, smoothing_ticks=None):
    """`joints` has a row a tick."""
    angles_deg = joints @ robot.coupling.T
    speeds = np.array([servo.max_speed_dps for servo in robot.servos])
    accelerations = np.array([servo.max_accel_dps2 for servo in robot.servos])
    assert (np.abs(np.diff(angles_deg, axis=0)) / period_s / speeds).max() <= ROUNDING
    assert (np.abs(np.diff(angles_deg, 2, axis=0)) / period_s**2 / accelerations).max() <= ROUNDING
    if smoothing_ticks:
        change_a_tick = np.abs(np.diff(angles_deg, 3, axis=0)) / period_s**2 / accelerations
        assert change_a_tick.max() <= ROUNDING * max(1.6 / smoothing_ticks + 0.4, 2 / smoothing_ticks)


def distances_to_polyline(points, corners):
    starts, spans = corners[:-1], np.diff(corners, axis=0)
    squares = np.maximum((spans**2).sum(axis=1), 1e-30)
    distances = []
    for point in points:
        along = np.clip(((point - starts) * spans).sum(axis=1) / squares, 0, 1)
        distances.append(np.linalg.norm(starts + along[:, None] * spans - point, axis=1).min())
    return np.array(distances)
