"""The area in reach, found in the background."""

import threading
from typing import Any

import numpy as np

from elastiq.errors import ElastiqError
from elastiq.reach import text
from elastiq.reach.area import choose_plane, find_area
from elastiq.reach.fitting import largest_sheet
from elastiq.robot.model import Robot
from elastiq.view.scene import listed


class Reach:
    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.section: dict[str, Any] = {"text": ""}

    def hide(self) -> None:
        self.section = {"text": ""}

    def show(self, limb: int, height_m: float | None, slope_rad: float | None) -> None:
        """With the defaults of `elastiq reach` for what is None."""

        def find() -> None:
            try:
                found = self._find(limb, height_m, slope_rad)
            except ElastiqError as error:
                found = {"text": str(error)}
            if self.section is waiting:
                self.section = found

        if not self.section.get("busy"):
            self.section = waiting = {"text": "Finding the area in reach...", "busy": True}
            threading.Thread(target=find, name="view reach", daemon=True).start()

    def _find(self, limb: int, height_m: float | None, slope_rad: float | None) -> dict[str, Any]:
        plane = choose_plane(self._robot, limb, height_m, slope_rad)
        area = find_area(plane)
        if not area.size_m2:
            return {"text": f"Nothing is in reach for {text.heading(plane)}."}
        sheet = largest_sheet(area)
        words = f"{text.heading(plane)}: {1e4 * area.size_m2:.0f} cm² in reach."
        words += f" The largest sheet is {text.size(sheet)}, {text.span(sheet)}." if sheet else ""
        centres = np.column_stack([area.points, np.full(len(area.points), plane.height_m)])
        return {"text": words, "tiles": listed(centres), "step": area.step_m}
