"""The page's jobs: open one, preview it, run it; and record poses into a new one."""

import itertools
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import viser

from elastiq.client.animations import is_animation
from elastiq.errors import ElastiqError
from elastiq.robot.model import Robot
from elastiq.view import readout
from elastiq.view.controls import Event, add_button, set_slider
from elastiq.view.driver import Driver
from elastiq.view.geometry import tip_paths
from elastiq.view.recording import HEADER, pose_line
from elastiq.view.scene import Scene

if TYPE_CHECKING:
    from elastiq.view.rehearsal import Rehearsal

MAX_JOB_BYTES = 40 * 2**20


class JobPanel:
    """A job is copied into `folder` when it is opened, so that what runs is what was previewed."""

    def __init__(self, gui: viser.GuiApi, scene: Scene, robot: Robot, driver: Driver, folder: Path) -> None:
        self._scene, self._robot, self._driver = scene, robot, driver
        self._copies = (folder / f"{number}.gcode" for number in itertools.count())
        self._opening = threading.Lock()
        self._rehearsal: Rehearsal | None = None
        self._runnable: Path | None = None
        self._verdict = readout.note(
            "Open G-code or an animation to see its path. Nothing moves until you press Run job."
        )
        self._upload = gui.add_upload_button("Open a job", color="gray")
        self._upload.on_upload(lambda _: self.open(self._upload.value.name, self._upload.value.content))
        self._text = gui.add_html("")
        self._time = gui.add_slider("Preview (s)", 0.0, 1.0, 0.01, 0.0, marks=(), visible=False)
        self._time.on_update(lambda _: self._show_moment())
        self._run = add_button(gui, "Run job", lambda _: self._start(), color="green")

    def open(self, name: str, content: bytes) -> None:
        with self._opening:
            if self._driver.runs_job:
                return
            self._runnable = self._rehearsal = None
            self._verdict, self._time.visible = readout.note(f"Checking {name}..."), False
            self._scene.show_plan([])
            self._scene.show_ghost(None)
            try:
                self._preview(name, content)
            except ElastiqError as error:
                self._verdict = readout.note(f"{name}: {error}", readout.RED)

    def _preview(self, name: str, content: bytes) -> None:
        from elastiq.view.rehearsal import rehearse  # the planner brings in Numba, which only a preview needs

        if len(content) > MAX_JOB_BYTES:
            raise ElastiqError(f"over {MAX_JOB_BYTES // 2**20} MB. Run it with elastiq send.")
        path = next(self._copies)
        if is_animation(Path(name)):
            path = path.with_suffix(Path(name).suffix)
        path.write_bytes(content)
        self._rehearsal = rehearsal = rehearse(self._robot, path)
        outcome, failure = rehearsal.outcome, next((xyz for _, xyz in rehearsal.refused_targets), None)
        self._scene.show_plan(tip_paths(self._robot, rehearsal.q), failure)
        self._time.max = max(round(outcome.duration_s, 2), 0.01)
        set_slider(self._time, 0.0)
        self._time.visible = True
        if bad := outcome.bad_line:
            where = f" at line {bad.number} ({bad.text[:80]})" if bad.number else ""
            self._verdict = readout.note(f"{name} fails{where}: {bad.reason}", readout.RED)
        else:
            self._verdict = readout.note(f"{name} takes {outcome.duration_s:.1f} s from park, along the purple path.")
            self._runnable = path

    def _show_moment(self) -> None:
        if rehearsal := self._rehearsal:
            row = int(np.searchsorted(rehearsal.times_s, self._time.value, side="right")) - 1
            self._scene.show_ghost(rehearsal.q[max(row, 0)] if self._time.value else None)

    def _start(self) -> None:
        if path := self._runnable:
            set_slider(self._time, 0.0)
            self._driver.start_job(path)

    def refresh(self) -> None:
        driver, line = self._driver, self._driver.job_line
        self._run.disabled = self._runnable is None or not driver.can_move  # so Enable is the only way to power up
        self._upload.disabled = driver.runs_job
        progress = f"Running: sent up to line {line.number}." if driver.runs_job and line else ""
        self._text.content = self._verdict + readout.note(progress, readout.GREEN)


class Recorder:
    def __init__(self, gui: viser.GuiApi, robot: Robot, driver: Driver, jobs: JobPanel) -> None:
        self._robot, self._driver = robot, driver
        self._lines: list[str] = []
        self._text = gui.add_html("")
        self._seconds = gui.add_number("Seconds to get here", 1.5, min=0.0, max=600.0, step=0.1)
        self._record = add_button(gui, "Record this pose", lambda _: self._add())
        self._needing_poses = [
            add_button(gui, "Forget the last pose", lambda _: self._lines and self._lines.pop(), color="gray"),
            add_button(gui, "Open as the job", lambda _: jobs.open("The recording", self._job()), color="gray"),
            add_button(gui, "Save to a file", self._save, color="gray"),
        ]

    def _add(self) -> None:
        q = np.array(list(self._driver.status.joints.values()))
        self._lines.append(pose_line(self._robot, q, self._seconds.value))

    def _job(self) -> bytes:
        return "".join([HEADER, *self._lines]).encode()

    def _save(self, event: Event) -> None:
        if event.client is not None:
            event.client.send_file_download("poses.gcode", self._job(), save_immediately=True)

    def refresh(self) -> None:
        self._text.content = readout.note(f"Move the robot, and record each pose. Recorded so far: {len(self._lines)}.")
        self._record.disabled = not self._driver.status.enabled
        for button in self._needing_poses:
            button.disabled = not self._lines
