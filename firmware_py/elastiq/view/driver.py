"""All that the page does to the robot. It knows nothing of the browser, and every method is safe from any thread.

Dragging sends streamed targets, so the robot stops by itself if this process or its link dies.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from elastiq.client import Client, RobotStopped, TargetRefused
from elastiq.client.animations import is_animation, send_animation
from elastiq.client.jobs import send_job
from elastiq.errors import ElastiqError
from elastiq.programs.lines import JobLine

SETTLED_SENDS = 8  # an aim is let go once it has been sent this often and the robot is seen not to move
UNWATCHED_SENDS = 100  # or this often with nobody looking


class Aim(NamedTuple):
    page: int  # which browser tab set it
    targets: Mapping[str, Sequence[float | None]] = {}
    joints: Mapping[str, float] = {}


class Driver:
    def __init__(self, client: Client, stream_interval_s: float) -> None:
        self.client, self.status = client, client.status()
        self.message = ""  # why the last thing asked was not done
        self.out_of_reach = False
        self.job_line: JobLine | None = None  # the last one sent
        self._interval_s = stream_interval_s
        self._lock = threading.Condition()
        self._aim: Aim | None = None
        self._idle_sends = 0  # since the aim or the robot last changed
        self.halts = 0  # lets a thread see that a stop overtook what it was about to send
        self._job: threading.Thread | None = None
        self._job_cancelled = self._closed = False
        self._streamer = threading.Thread(target=self._stream, name="view stream", daemon=True)
        self._streamer.start()

    @property
    def aiming(self) -> bool:
        return self._aim is not None

    @property
    def runs_job(self) -> bool:
        return self._job is not None and self._job.is_alive()

    @property
    def can_move(self) -> bool:
        status = self.status
        return status.enabled and not status.alarm and status.activity in ("Idle", "Jog") and not self.runs_job

    def poll(self) -> None:
        sends, status = self._idle_sends, self.client.status()
        with self._lock:
            if status.joints != self.status.joints:
                self._idle_sends = 0
            elif min(sends, self._idle_sends) >= SETTLED_SENDS:
                self._aim = None
            self.status = status

    def aim(self, aim: Aim) -> None:
        """Head for it until the robot gets there, it is refused, or its page closes. It never waits for its turn."""
        with self._lock:
            if self.can_move:
                if aim.joints and self._aim is not None:
                    aim = aim._replace(joints={**self._aim.joints, **aim.joints})
                self._aim, self._idle_sends = aim, 0
                self._lock.notify()

    def page_closed(self, page: int, was_last: bool) -> None:
        """Nobody is left to press Stop, so a drag ends and a job is held."""
        with self._reporting():
            aim = self._aim
            if aim is None or aim.page == page:
                self._drop_aim()
            if aim is not None and aim.page == page:
                self.client.cancel_jog()
            if was_last and self.runs_job:
                self.hold()

    def do(self, action: Callable[[Client], object]) -> None:
        """Run a command, and keep a refusal for the page to show."""
        self.message, self.out_of_reach = "", False
        with self._reporting():
            action(self.client)

    def hold(self) -> None:
        self._drop_aim()
        self.do(lambda client: client.hold())

    def stop(self) -> None:
        self._job_cancelled = True
        self._drop_aim()
        self.do(lambda client: client.stop())

    def release_now(self) -> None:
        self.stop()
        self.do(lambda client: client.release(park=False))

    def start_job(self, path: Path) -> None:
        with self._lock:
            if not self.runs_job:
                self._drop_aim()
                self._job_cancelled, self.job_line = False, None
                self._job = threading.Thread(target=self.do, args=[lambda _: self._run(path)], daemon=True)
                self._job.start()

    def close(self) -> None:
        """What this view set going does not outlive it."""
        if self.runs_job:
            self.stop()
        with self._lock:
            self._closed = True
            self._drop_aim()
            self._lock.notify()
        self._streamer.join()

    def _drop_aim(self) -> None:
        with self._lock:
            self._aim = None
            self.halts += 1

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except ElastiqError as error:
            self.message = str(error)

    def _stream(self) -> None:
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._aim is not None or self._closed)
                aim, halts = self._aim, self.halts
            if aim is None:
                return
            refusal = None
            try:
                if aim.targets:
                    self.client.stream(aim.targets)
                else:
                    self.client.stream_joints(aim.joints)
                if halts != self.halts:
                    self.client.cancel_jog()
            except ElastiqError as error:
                refusal = error
            with self._lock:
                if halts == self.halts:
                    self.message, self.out_of_reach = str(refusal or ""), isinstance(refusal, TargetRefused)
                self._idle_sends += 1
                if self._aim is aim and (refusal or self._idle_sends >= UNWATCHED_SENDS):
                    self._aim = None
            time.sleep(self._interval_s)

    def _run(self, path: Path) -> None:
        def after_line(line: JobLine, _: list[str]) -> None:
            self.job_line = line
            heed_cancel()

        def heed_cancel() -> None:
            if self._job_cancelled:  # a robot at rest latches no alarm when stopped, and would take the next line
                self.client.stop()
                raise RobotStopped("stopped")

        try:
            if is_animation(path):
                send_animation(self.client, path, on_progress=lambda _: heed_cancel())
            else:
                send_job(self.client, path, after_line)
        except ElastiqError as error:
            raise ElastiqError(
                "The job was stopped." if self._job_cancelled else str(error).replace(str(path), "Job")
            ) from None
