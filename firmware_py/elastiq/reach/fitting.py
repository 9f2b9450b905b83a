"""What fits in an area: the largest rectangle, and any shape at its roomiest place."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.reach.area import Area, Plane

GROWTH_M = 0.001
ENOUGH_NODES = 3  # of room round a job; with that, nearer to park is better
PAPERS_MM = {
    "A2": (420, 594),
    "A3": (297, 420),
    "A4": (210, 297),
    "A5": (148, 210),
    "A6": (105, 148),
    "A7": (74, 105),
    "A8": (52, 74),
}


class Rectangle(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    @property
    def size(self) -> tuple[float, float]:
        return self.right - self.left, self.top - self.bottom

    @property
    def outline(self) -> list[tuple[float, float]]:
        left, right, bottom, top = self
        return [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]


def largest_sheet(area: Area) -> Rectangle | None:
    """Of those that are square to the base, and whose edge the planner can draw."""
    for sheet in sorted(_maximal_rectangles(area), key=lambda each: -math.prod(each.size))[:20]:
        if _can_draw(area.plane, sheet):
            for side in list(range(4)) * math.ceil(area.step_m / GROWTH_M):
                edges = list(sheet)
                edges[side] += GROWTH_M if side % 2 else -GROWTH_M
                sheet = Rectangle(*edges) if _can_draw(area.plane, Rectangle(*edges)) else sheet
            return sheet
    return None


def largest_paper(area: Area) -> tuple[str, Rectangle] | None:
    """The largest of the A sizes, either way round."""
    rooms = sorted(_maximal_rectangles(area), key=lambda each: -math.prod(each.size))
    for name, (short_mm, long_mm) in PAPERS_MM.items():
        for width, depth in (short_mm / 1000, long_mm / 1000), (long_mm / 1000, short_mm / 1000):
            for room in [each for each in rooms if each.size[0] >= width and each.size[1] >= depth][:5]:
                left, bottom = (
                    round((room.left + room.right - width) / 2, 3),
                    round((room.bottom + room.top - depth) / 2, 3),
                )
                if _can_draw(area.plane, paper := Rectangle(left, left + width, bottom, bottom + depth)):
                    return name, paper
    return None


def places_for(area: Area, points: Floats) -> Iterator[tuple[float, float]]:
    """Where the origin of (n, 2) points can go, with them all in one region. Those with most room come first."""
    cells = np.unique(np.rint(points / area.step_m).astype(np.int64), axis=0)
    corner = cells.min(axis=0)
    rows, columns = np.array(area.regions.shape) - np.ptp(cells, axis=0)
    if rows <= 0 or columns <= 0:
        return
    best = np.zeros((rows, columns), np.int16)
    for region in range(1, area.regions.max() + 1):
        if np.count_nonzero(inside := area.regions == region) >= len(cells):
            depths = np.minimum(_depths(inside), ENOUGH_NODES)
            room = np.full_like(best, depths.max())
            for i, j in (cells - corner).tolist():
                np.minimum(room, depths[i : i + rows, j : j + columns], out=room)
            np.maximum(best, room, out=best)
    first_rows, first_columns = np.nonzero(best)
    origins = np.column_stack([area.xs[first_rows], area.ys[first_columns]]) - corner * area.step_m
    from_park_m = np.linalg.norm(origins + cells.mean(axis=0) * area.step_m - area.plane.home[:2], axis=1)
    yield from map(tuple, origins[np.lexsort([from_park_m, -best[first_rows, first_columns]])].tolist())


def _depths(inside: NDArray[np.bool_]) -> NDArray[np.int16]:
    """How many nodes each is from the outside."""
    depths, inside = np.zeros(inside.shape, np.int16), np.pad(inside, 1)
    while inside.any():
        depths += inside[1:-1, 1:-1]
        inside[1:-1, 1:-1] &= inside[2:, 1:-1] & inside[:-2, 1:-1] & inside[1:-1, 2:] & inside[1:-1, :-2]
    return depths


def _maximal_rectangles(area: Area) -> Iterator[Rectangle]:
    """Row by row, as the largest rectangle under a histogram is found."""
    xs, ys = area.xs.tolist(), area.ys.tolist()
    for region in range(1, area.regions.max() + 1):
        inside, heights = area.regions == region, np.zeros(len(ys), np.int64)
        for row in np.flatnonzero(np.append(inside.any(axis=1), False)).tolist():
            heights = (heights * inside[row - 1] + 1) * inside[row]
            rising: list[tuple[int, int]] = []
            for column, height in enumerate([*heights.tolist(), 0]):
                first = column
                while rising and rising[-1][1] > height:
                    first, tall = rising.pop()
                    if tall > 1 and column - first > 1:
                        yield Rectangle(xs[row - tall + 1], xs[row], ys[first], ys[column - 1])
                if height and not (rising and rising[-1][1] == height):
                    rising.append((first, height))


def _can_draw(plane: Plane, sheet: Rectangle) -> bool:
    here = plane.arrive(*sheet.outline[0])
    for corner in sheet.outline[1:]:
        here = here and plane.draw(here, *corner)
    return here is not None
