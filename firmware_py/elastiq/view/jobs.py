"""The page's job: checked from where the robot really is, drawn, and run only from there."""

import contextlib
import itertools
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elastiq.client import Client
from elastiq.client.animations import is_animation
from elastiq.errors import ElastiqError, InputError
from elastiq.gcode.reports import Start, decode_start
from elastiq.robot.model import Robot
from elastiq.view.driver import Driver
from elastiq.view.geometry import tip_paths
from elastiq.view.progress import Run
from elastiq.view.rehearsal import Rehearsal, rehearse
from elastiq.view.scene import Scene, listed

MAX_JOB_BYTES = 40 * 2**20
WATCH_S = 0.5  # how often the start is compared with the one that was checked

_LEVEL_BODY = 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0


class Job(NamedTuple):
    name: str
    path: Path  # a copy, so that what runs is what was checked


class Check(NamedTuple):
    number: int  # a page names the check that it drew when it asks to run
    job: Job
    start: Start
    rehearsal: Rehearsal | None
    verdict: str
    passed: bool = False


class _Superseded(Exception):
    """The check's job or start is no longer the one that matters."""


class Jobs:
    def __init__(self, robot: Robot, driver: Driver, scene: Scene, folder: Path) -> None:
        self._robot, self._driver, self._scene, self._folder = robot, driver, scene, folder
        self._numbers = itertools.count(1)
        self._job: Job | None = None
        self._check: Check | None = None
        self._drawn: tuple[Check | None, dict[str, Any]] = None, {}
        self._is_current = self._closed = False
        self._preview_s = 0.0
        self.run: Run | None = None  # the last
        self.work_offsets: Mapping[tuple[int, int], tuple[float, ...]] = {}  # the service's, when it was last at rest
        self._wake = threading.Event()
        self._wake.set()
        threading.Thread(target=self._watch, name="view check", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def open(self, name: str, content: bytes) -> None:
        if self._driver.task:
            raise InputError("the robot is at work. Open the job once it has finished.")
        path = self._folder / f"{next(self._numbers)}{Path(name).suffix if is_animation(Path(name)) else '.gcode'}"
        try:
            path.write_bytes(content)
        except OSError as error:
            raise InputError(f"there is nowhere to keep a copy of {name}: {error.strerror}.") from None
        earlier, self._job, self.run, self._driver.message = self._job, Job(name, path), None, ""
        self.check_again()
        if earlier is not None:
            with contextlib.suppress(OSError):  # Windows keeps a file that a check still reads
                earlier.path.unlink()

    def check_again(self) -> None:
        self._check, self._preview_s = None, 0.0
        self._wake.set()

    def preview(self, seconds: float) -> None:
        self._preview_s = seconds

    def start(self, number: int) -> None:
        check = self._check
        if check is None or check.rehearsal is None or not check.passed or check.number != number:
            raise InputError("the job is being checked again. Look at its path, then press Run job.")
        run = Run(self._driver, check.job.name, check.job.path, check.rehearsal, check.start.override_percent)

        def send(client: Client) -> None:
            if not client.status().at_rest or self._live_start() != check.start:
                self._is_current = False
                raise InputError("the robot has changed since the check. Look at the new path, then press Run job.")
            self.run, self._preview_s = run, 0.0
            try:
                run.send(client)
            finally:
                self._is_current = False

        self._driver.move(send, "Running a job")

    def sections(self) -> dict[str, Any]:
        job, check, driver = self._job, self._check, self._driver
        if not (driver.status.at_rest or driver.task):
            self._is_current = False
        if check is None or check.job is not job or not self._is_current:
            check = None
        if check is not self._drawn[0]:
            self._drawn = check, self._plan(check.rehearsal) if check and check.rehearsal else {}
        verdict = "Open G-code or an animation to see its path. Nothing moves until you press Run job."
        if job is not None:
            later = f"{job.name} is checked once the robot is still."
            verdict = check.verdict if check else f"Checking {job.name}..." if driver.status.at_rest else later
        rehearsal, ghost = check and check.rehearsal, []
        if rehearsal and self._preview_s:
            row = int(np.searchsorted(rehearsal.times_s, self._preview_s, side="right")) - 1
            ghost = self._scene.ghost(rehearsal.q[max(row, 0)])
        section = {
            "verdict": verdict,
            "failed": bool(check and not check.passed),
            "check": check.number if check and check.passed else None,
            "seconds": round(rehearsal.outcome.duration_s, 1) if rehearsal else 0.0,
            "preview": self._preview_s,
            "progress": self.run.progress() if self.run else None,
        }
        return {"job": section, "plan": self._drawn[1], "ghost": ghost}

    def _plan(self, rehearsal: Rehearsal) -> dict[str, Any]:
        paths = [listed(path) for path in tip_paths(self._robot, rehearsal.q)]
        return {"paths": paths, "failure": next((list(map(float, xyz)) for _, xyz in rehearsal.refused_targets), None)}

    def _live_start(self) -> Start:
        """Run job needs the servos on, so a robot that is off is taken as Enable will leave it."""
        start = decode_start(self._driver.client.ask("$START", "START"))
        if start.enabled:
            return start._replace(away_from_park=False)
        return start._replace(point=(*self._robot.park.tolist(), *_LEVEL_BODY), enabled=True, away_from_park=False)

    def _watch(self) -> None:
        while not self._closed:
            self._wake.wait(WATCH_S)
            self._wake.clear()
            job, check, driver = self._job, self._check, self._driver
            if driver.status.at_rest and not (driver.task or self._closed):
                with contextlib.suppress(ElastiqError, _Superseded):  # a stop, or a lost link, which the page reports
                    start = self._live_start()
                    self.work_offsets = start.work_offsets
                    if job is None:
                        continue
                    if check is None or check.job is not job or check.start != start:
                        self._check, self._preview_s = None, 0.0
                        self._check = self._checked(job, start)
                    self._is_current = True

    def _checked(self, job: Job, start: Start) -> Check:
        def heed() -> None:
            if self._closed or job is not self._job or not self._driver.status.at_rest:
                raise _Superseded

        number = next(self._numbers)
        try:
            rehearsal = rehearse(self._robot, job.path, start, heed=heed)
        except ElastiqError as error:
            return Check(number, job, start, None, str(error).replace(str(job.path), job.name))
        outcome = rehearsal.outcome
        if bad := outcome.bad_line:
            where = f" at line {bad.number} ({bad.text.strip()[:80]})" if bad.number else ""
            verdict = f"{job.name} fails{where}: {bad.reason}".replace(str(job.path), job.name)
            if any(any(start.work_offsets.get((limb, 1), ())) for limb, _ in rehearsal.refused_targets):
                frame = next((name for name, code in self._robot.frames.items() if code == "G54"), "G54")
                verdict = f"{verdict.rstrip('.')}. A job that names no frame is measured in {frame}, not from the base."
            return Check(number, job, start, rehearsal, verdict)
        path = ", along the purple path" if self._robot.limbs else ""
        verdict = f"{job.name} takes {outcome.duration_s:.1f} s from here{path}."
        return Check(number, job, start, rehearsal, " ".join([verdict, *map("Note: {}.".format, outcome.notes)]), True)
