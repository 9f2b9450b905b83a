"""An area in words, and as a map for a terminal."""

import math

import numpy as np

from elastiq.arrays import Floats
from elastiq.reach.area import Area, Plane
from elastiq.reach.fitting import Rectangle

COLUMNS, MOST_LINES = 70, 30
MARKS = {"reach": ".", "sheet": "#", "job": "*", "base": "+"}


def heading(plane: Plane) -> str:
    slope = (
        "" if plane.slope_rad is None else f", with the tool's slope at B{round(math.degrees(plane.slope_rad), 1):zg}"
    )
    lift = f", with room to lift by {1000 * plane.lift_m:g} mm" if plane.lift_m else ""
    limb = plane.robot.limbs[plane.limb].name
    return f"{limb} of {plane.robot.name} at Z{round(1000 * plane.height_m, 1):zg}{slope}{lift}"


def span(box: Rectangle) -> str:
    left, right, bottom, top = (f"{1000 * edge:z.0f}" for edge in box)
    return f"X{left} to X{right}, Y{bottom} to Y{top}"


def size(box: Rectangle) -> str:
    return f"{1000 * box.size[0]:.0f} by {1000 * box.size[1]:.0f} mm"


def bounds(points: Floats) -> Rectangle:
    (left, bottom), (right, top) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return Rectangle(left, right, bottom, top)


def terminal_map(area: Area, sheet: Rectangle | None, job: Floats | None) -> str:
    """Seen from above, with X up the page and Y to the left, as someone behind the robot sees it."""
    box = bounds(np.vstack([area.points, [0.0, 0.0]]))
    across_m = max(box.size[1] / (COLUMNS - 1), box.size[0] / (MOST_LINES - 1) / 2, area.step_m)
    down_m = 2 * across_m  # a character is twice as tall as it is wide
    xs = box.right - down_m * np.arange(round(box.size[0] / down_m) + 1)
    ys = box.top - across_m * np.arange(round(box.size[1] / across_m) + 1)
    rows, columns = (np.abs(grid - at[:, None]).argmin(axis=1) for grid, at in ((area.xs, xs), (area.ys, ys)))
    picture, shown = np.where(area.regions[np.ix_(rows, columns)], MARKS["reach"], " "), ["reach"]
    if sheet is not None and job is None:
        on_sheet = np.outer((sheet.left <= xs) & (xs <= sheet.right), (sheet.bottom <= ys) & (ys <= sheet.top))
        picture[on_sheet] = MARKS["sheet"]
        shown.append("sheet")
    for name, points in ("job", job), ("base", np.zeros((1, 2))):
        if points is not None:
            down, across = np.rint(((box.right, box.top) - points) / (down_m, across_m)).astype(int).T
            picture[down.clip(0, len(xs) - 1), across.clip(0, len(ys) - 1)] = MARKS[name]
            shown.append(name)
    lines = [
        f"{f'X{1000 * x:z.0f}' * (index % 3 == 0):>7} {''.join(row)}".rstrip()
        for index, (x, row) in enumerate(zip(xs, picture, strict=True))
    ]
    left, right = (f"Y{1000 * y:z.0f}" for y in (ys[0], ys[-1]))
    lines.append(f"{'':8}{left} {right:>{max(len(ys) - len(left) - 1, 0)}}")
    return "\n".join([*lines, f"{'':8}{'   '.join(f'{MARKS[name]} {name}' for name in shown)}"])
