"""From keys to a curve that a servo can follow: through them, with no overshoot, within its speed and acceleration."""

import numpy as np

from elastiq.arrays import Floats
from elastiq.native import Out, Table, entry


def through_keys(times_s: Floats, keys: Floats, at_s: Floats, top_speed: float) -> Floats:
    """A monotone cubic (Fritsch and Butland, 1984) that starts and ends at rest, and is still between equal keys.

    Where the cubic would pass `top_speed`, it is blended toward the straight line by as much as that takes.
    """
    if len(keys) == 1:
        return np.full(len(at_s), keys[0])
    spans_s = np.diff(times_s)
    chords, slopes = np.diff(keys) / spans_s, np.zeros(len(keys))
    before, after = chords[:-1], chords[1:]
    weight = (spans_s[:-1] + 2.0 * spans_s[1:]) / (3.0 * (spans_s[:-1] + spans_s[1:]))
    np.divide(before * after, weight * after + (1.0 - weight) * before, slopes[1:-1], where=before * after > 0.0)

    first, last = slopes[:-1] - chords, slopes[1:] - chords  # the cubic is the chord, plus a bow with these end slopes
    gains = [first * (1.0 - u) * (1.0 - 3.0 * u) + last * u * (3.0 * u - 2.0) for u in np.linspace(0.0, 1.0, 13)]
    gain = np.max(np.sign(chords) * np.array(gains), axis=0)
    share = np.clip((top_speed - np.abs(chords)) / np.maximum(gain, 1e-12), 0.0, 1.0)

    index = np.clip(np.searchsorted(times_s, at_s, side="right") - 1, 0, len(spans_s) - 1)
    u = np.clip((at_s - times_s[index]) / spans_s[index], 0.0, 1.0)
    bow = share[index] * u * (1.0 - u) * (first[index] * (1.0 - u) - last[index] * u)
    curve: Floats = np.where(u < 1.0, keys[index] + spans_s[index] * (chords[index] * u + bow), keys[index + 1])
    return curve


def limited(curve: Floats, max_step: float, max_bend: float) -> Floats:
    """A curve close to this one whose first and second differences are within these bounds.

    Each bound is met from above and from below, and the two are averaged. That changes only the stretches which break
    it, spreads the change evenly over before and after, and never leaves the curve's range.
    """
    if np.abs(np.diff(curve)).max() > max_step:
        curve = (_below_cones(curve, max_step) - _below_cones(-curve, max_step)) / 2.0
    if np.abs(np.diff(curve, 2)).max() > max_bend:
        opened, closed = _without_peaks(curve, max_bend), -_without_peaks(-curve, max_bend)
        curve = (_without_peaks(closed, max_bend) - _without_peaks(-opened, max_bend)) / 2.0
    return curve


def _below_cones(curve: Floats, max_step: float) -> Floats:
    """The highest curve under this one with no larger step."""
    ramp = max_step * np.arange(len(curve))
    rising, falling = (
        np.minimum.accumulate(curve - ramp) + ramp,
        np.minimum.accumulate((curve + ramp)[::-1])[::-1] - ramp,
    )
    below: Floats = np.minimum(rising, falling)
    return below


def _without_peaks(curve: Floats, max_bend: float) -> Floats:
    rounded = curve.copy()
    _round_peaks(rounded, max_bend, np.empty(len(curve), np.int64))
    return rounded


@entry(fastmath=frozenset())
def _round_peaks(curve: Out[Table[float]], max_bend: float, kept: Out[Table[int]]) -> None:
    """Lower the curve until no second difference is under -max_bend. None rises above the largest that there was.

    This is the lower convex hull of curve[k] + max_bend k^2 / 2, by Andrew's monotone chain.
    """
    count = 0
    for new in range(len(curve)):
        while count >= 2:
            old, middle = kept[count - 2], kept[count - 1]
            bend = (curve[new] - curve[middle]) / (new - middle) - (curve[middle] - curve[old]) / (middle - old)
            if bend >= -max_bend * (new - old) / 2.0:
                break
            count -= 1
        kept[count] = new
        count += 1
    for index in range(count - 1):
        left, right = kept[index], kept[index + 1]
        for tick in range(left + 1, right):
            chord = curve[left] + (curve[right] - curve[left]) * (tick - left) / (right - left)
            curve[tick] = chord + max_bend * (tick - left) * (right - tick) / 2.0
