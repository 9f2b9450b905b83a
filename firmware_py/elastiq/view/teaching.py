"""Keeping where the robot is: as a pose or a frame in its file, or as a line of a recording."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from elastiq.calibrate.editor import RobotEditor
from elastiq.client import Client, Status
from elastiq.errors import InputError
from elastiq.gcode.text import index_of_name
from elastiq.robot.model import Robot
from elastiq.robot.presets import presets_folder
from elastiq.teach.saving import Saver
from elastiq.view.driver import Driver
from elastiq.view.power import Ask
from elastiq.view.recording import HEADER, pose_line
from elastiq.view.tabs import Request
from elastiq.view.words import plain

FRAME_POINTS = "origin", "x", "plane"
MAX_MOVE_S = 600.0


class Teaching:
    def __init__(self, robot: Robot, driver: Driver, on_saved: Callable[[], None]) -> None:
        self._robot, self._driver, self._on_saved = robot, driver, on_saved
        self._editor: RobotEditor | None = None
        self._points: dict[tuple[str, str], Sequence[float]] = {}  # by limb and name
        self._lines: list[str] = []
        self._saved = ""

    @property
    def recording(self) -> str:
        return "".join([HEADER, *self._lines])

    def section(self) -> dict[str, Any]:
        return {"saved": self._saved, "marked": list(self._points), "recorded": len(self._lines)}

    def record(self, seconds: float) -> None:
        if not 0.0 <= seconds <= MAX_MOVE_S:
            raise InputError(f"a recorded move takes from 0 to {MAX_MOVE_S:g} s.")
        self._lines.append(pose_line(self._robot, np.array(list(self._driver.status.joints.values())), seconds))

    def forget(self) -> None:
        del self._lines[-1:]

    def mark(self, request: Request) -> None:
        def keep(client: Client) -> None:
            self._limb_index(request)
            self._points = self._points | {(request.limb, request.name): self._at_rest(client).tips[request.limb]}

        self._driver.do(keep)

    def save_pose(self, request: Request, ask: Ask) -> None:
        """A `value` of 1 keeps the plain servos too."""

        def save(saver: Saver, name: str) -> str:
            if saver.has_pose(name) and not request.agreed:
                ask(f"There is a pose called {name}.", "Replace it", msgspec.structs.replace(request, agreed=True))
                return ""
            return saver.save_pose(name, bool(request.value))

        self._save(request, save)

    def save_frame(self, request: Request, ask: Ask) -> None:
        def save(saver: Saver, name: str) -> str:
            points = [self._points[key] for point in FRAME_POINTS if (key := (request.limb, point)) in self._points]
            if len(points) < len(FRAME_POINTS):
                raise InputError("a frame needs all three points. Move the tip to each, and mark it.")
            code, replaces = saver.frame_code(name, self._limb_index(request))
            if replaces and not request.agreed:
                ask(f"{code} holds a frame already.", "Replace it", msgspec.structs.replace(request, agreed=True))
                return ""
            return saver.save_frame(name, code, points, request.limb)

        self._save(request, save)

    def _save(self, request: Request, save: Callable[[Saver, str], str]) -> None:
        def run(client: Client) -> None:
            robot, self._saved = self._robot, ""
            if not (name := request.name.strip()):
                raise InputError("it needs a name.")
            self._at_rest(client)
            # By its name, the editor knows a preset, and says how to copy it.
            is_preset = robot.path.resolve().parent == presets_folder().resolve()
            self._editor = editor = self._editor or RobotEditor(robot.path.stem if is_preset else robot.path)
            self._saved = plain(save(Saver(client, editor), name))
            robot.poses.update(editor.robot.poses)
            robot.frames.update(editor.robot.frames)
            self._on_saved()

        self._driver.do(run)

    def _at_rest(self, client: Client) -> Status:
        if not (status := client.status()).at_rest:
            raise InputError("the robot is still moving. Try again once it is at rest.")
        return status

    def _limb_index(self, request: Request) -> int:
        return index_of_name(request.limb, [limb.name for limb in self._robot.limbs], "limb")
