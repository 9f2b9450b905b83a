"""Whether a servo's points could be true, and are safe to drive by."""

from itertools import pairwise

import numpy as np

from elastiq.arrays import Floats
from elastiq.robot.checks import BadKey
from elastiq.robot.schema import LONGEST_PULSE_US, SHORTEST_PULSE_US, BoardSpec

MAX_DUTY = 0.95  # a servo needs a gap between pulses, and the real period is a little off the one asked for
# How far a stretch of the curve may depart from the servo's mean slope, beyond an error of measuring.
MOST_STEEPENING, MOST_FLATTENING = 3.0, 5.0
MEASURING_ERROR_US = 20.0  # about two degrees
# Servos take about 10 us a degree. Points in some other unit may take far more, if the speed is in that unit too.
STEEPEST_US_DEG, FASTEST_US_S = 60.0, 5000.0


def longest_pulse_us(board: BoardSpec) -> float:
    return min(LONGEST_PULSE_US, MAX_DUTY * 1e6 / board.pwm_hz)


def check_points(key: str, points: list[tuple[float, float]], board: BoardSpec, max_speed_dps: float) -> None:
    """`points` are in order of angle."""
    _check_pulses(key, points, board)
    _require_even(key, points, max_speed_dps)


def check_speed_points(key: str, points: list[tuple[float, float]], board: BoardSpec) -> None:
    """Of a continuous servo, in order of speed."""
    speeds = [speed for speed, _ in points]
    if 0.0 not in speeds or speeds[0] < -100 or speeds[-1] > 100:
        raise BadKey(
            key,
            "a continuous servo's points are [percent, microseconds], from -100 to 100, with one at 0 for the pulse at "
            "which it stands still. Write them like [[-100, 1000], [0, 1500], [100, 2000]].",
        )
    _check_pulses(key, points, board)


def _check_pulses(key: str, points: list[tuple[float, float]], board: BoardSpec) -> None:
    for _, pulse_us in points:
        if not SHORTEST_PULSE_US <= pulse_us <= LONGEST_PULSE_US:
            raise BadKey(
                key,
                f"{pulse_us:g} is no servo pulse. Write each point as [degrees, microseconds], with "
                f"{SHORTEST_PULSE_US} to {LONGEST_PULSE_US} microseconds; the middle is about 1500.",
            )
        if pulse_us > longest_pulse_us(board):
            raise BadKey(
                key,
                f"a pulse of {pulse_us:g} us does not fit the period of {1e6 / board.pwm_hz:.0f} us. "
                f"Lower the board's pwm_hz to {int(MAX_DUTY * 1e6 / pulse_us)} or less.",
            )
    rising = points[-1][1] > points[0][1]
    for (angle, pulse_us), (next_angle, next_pulse_us) in pairwise(points):
        if next_angle - angle < 1e-6:
            raise BadKey(key, f"two points are at {angle:g} degrees. Remove one.")
        if pulse_us == next_pulse_us or (next_pulse_us > pulse_us) != rising:
            raise BadKey(
                key,
                f"the pulse must only rise or only fall with the angle, but goes from {pulse_us:g} to "
                f"{next_pulse_us:g} us between {angle:g} and {next_angle:g} degrees. Measure those points again.",
            )


def _require_even(key: str, points: list[tuple[float, float]], max_speed_dps: float) -> None:
    """Speed is limited in degrees, so where the curve is too steep the pulse leaps."""
    degrees, pulses_us = np.abs(np.subtract(points, points[0])).T
    mean_us_deg = pulses_us[-1] / degrees[-1]
    even_us = mean_us_deg * degrees
    for excess_us in pulses_us - MOST_STEEPENING * even_us, even_us / MOST_FLATTENING - pulses_us:
        first, last = _largest_rise(excess_us)
        if excess_us[last] - excess_us[first] > MEASURING_ERROR_US:
            slope = (pulses_us[last] - pulses_us[first]) / (degrees[last] - degrees[first])
            raise BadKey(
                key,
                f"from {_shown(points[first])} to {_shown(points[last])} the pulse changes by {slope:.3g} us a degree, "
                f"against {mean_us_deg:.3g} over the whole travel. No servo is so uneven. "
                "Correct or remove the point that is wrong.",
            )
    if mean_us_deg > STEEPEST_US_DEG and mean_us_deg * max_speed_dps > FASTEST_US_S:
        raise BadKey(
            key,
            f"from {_shown(points[0])} to {_shown(points[-1])} the pulse changes by {mean_us_deg:.0f} us a degree, "
            "where most servos take about 10, so it would leap. Correct the angles or, if they are meant, lower "
            f"max_speed_dps to below {FASTEST_US_S / mean_us_deg:.3g}.",
        )


def _largest_rise(values: Floats) -> tuple[int, int]:
    last = int((values - np.minimum.accumulate(values)).argmax())
    return int(values[: last + 1].argmin()), last


def _shown(point: tuple[float, float]) -> str:
    return f"[{point[0]:g}, {point[1]:g}]"
