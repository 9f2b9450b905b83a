"""A picture in the terminal, in Braille characters: two dots across and four down in each."""

import numpy as np

from elastiq.arrays import Floats

BLANK = 0x2800
DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def plot(points: Floats, lines: int = 16) -> str:
    """(n, 2) points, right and up, scaled to fit."""
    corner, size = points.min(axis=0), max(np.ptp(points, axis=0).max(), 1e-9)
    dots = 4 * lines - 1
    across, up = np.rint((points - corner) / size * dots).astype(int).T
    down = dots - up
    cells = np.full((lines, 2 * lines), BLANK)
    np.bitwise_or.at(cells, (down // 4, across // 2), DOT_BITS[down % 4, across % 2])
    return "\n".join("".join(map(chr, row)) for row in cells)
