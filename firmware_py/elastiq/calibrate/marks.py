"""From what a person saw at a few pulse widths to a servo's points."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec

from elastiq.errors import InputError
from elastiq.robot.model import Servo

LEAST_SPAN_DEG = 10.0

Points = list[tuple[float, float]]  # (degrees, microseconds), by rising pulse


class Mark(msgspec.Struct, frozen=True):
    pulse_us: float
    degrees: float | None  # None for a safe end whose angle was not measured
    heading: int = 0


def measured_points(marks: Sequence[Mark]) -> Points:
    return [(mark.degrees, mark.pulse_us) for mark in sorted(marks, key=_pulse) if mark.degrees is not None]


def require_consistent(marks: Sequence[Mark]) -> None:
    points = measured_points(marks)
    rises = [after[0] - before[0] for before, after in pairwise(points)]
    if not (all(rise > 0.1 for rise in rises) or all(rise < -0.1 for rise in rises)):
        raise InputError(
            "The angle must only rise or only fall with the pulse. Check its sign, or undo an earlier one."
        )
    if any(points and points[0][1] < mark.pulse_us < points[-1][1] for mark in marks if mark.degrees is None):
        raise InputError("A safe end must lie beyond every measured angle. Go further, or undo an earlier one.")


def degrees_per_us(marks: Sequence[Mark], servo: Servo) -> float:
    points = measured_points(marks)
    least_deg = min(LEAST_SPAN_DEG, (servo.degrees[-1] - servo.degrees[0]) / 4)
    if len(points) < 2 or abs(points[-1][0] - points[0][0]) < least_deg:
        raise InputError("That needs two measured angles, well apart. Move the servo, and type another.")
    return (points[-1][0] - points[0][0]) / (points[-1][1] - points[0][1])


def points_from_marks(marks: Sequence[Mark], servo: Servo, backlash_deg: float) -> Points:
    """Points for the middle of the backlash, out to the safe ends."""
    lag_deg = backlash_deg / 2 if degrees_per_us(marks, servo) > 0 else -backlash_deg / 2
    centred = [
        mark if mark.degrees is None else Mark(mark.pulse_us, mark.degrees + mark.heading * lag_deg) for mark in marks
    ]
    points, slope = measured_points(centred), degrees_per_us(centred, servo)
    for mark in marks:
        if mark.degrees is None:
            degrees, pulse_us = min(points, key=lambda point: abs(point[1] - mark.pulse_us))
            if mark.pulse_us != pulse_us:
                points.append((degrees + slope * (mark.pulse_us - pulse_us), mark.pulse_us))
    return sorted(points, key=lambda point: point[1])


def points_from_twin(mark: Mark, rising: bool, twin: Servo, proven_us: tuple[float, float]) -> Points:
    """Through one measured point, with the twin's gain and travel, but within pulses that have proved safe."""
    assert mark.degrees is not None
    us_per_deg = abs(twin.pulses_us[-1] - twin.pulses_us[0]) / (twin.degrees[-1] - twin.degrees[0])
    us_per_deg *= 1 if rising else -1
    ends_us = sorted(mark.pulse_us + us_per_deg * (end - mark.degrees) for end in (twin.degrees[0], twin.degrees[-1]))
    shortest_us, longest_us = max(ends_us[0], proven_us[0]), min(ends_us[1], proven_us[1])
    if not shortest_us - 1 <= mark.pulse_us <= longest_us + 1:
        raise InputError(f"That point is outside the travel of {twin.name}. Measure a second angle instead.")
    inner_us = [mark.pulse_us] if shortest_us + 1 < mark.pulse_us < longest_us - 1 else []
    return [(mark.degrees + (us - mark.pulse_us) / us_per_deg, us) for us in (shortest_us, *inner_us, longest_us)]


def _pulse(mark: Mark) -> float:
    return mark.pulse_us
