"""What ROS asks of the robot, in `Client`'s terms. It imports no ROS."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.client import Client, CommandRefused, RobotStopped
from elastiq.errors import InputError
from elastiq.gcode.reports import Status

PERIOD_S = 0.02
START_TOLERANCE = 0.05  # radians or metres; MoveIt allows 0.01
SETTLING_S = 0.3  # a target that has been sent for this long, with the robot still, has been reached
LIVE_ENDS_S = 3.0  # a stream or a walk that lasts longer after our last command is another host's
REFUSALS = (CommandRefused, RobotStopped, InputError)


class Code(IntEnum):
    """FollowJointTrajectory's."""

    SUCCESSFUL = 0
    INVALID_GOAL = -1
    INVALID_JOINTS = -2
    OLD_HEADER_TIMESTAMP = -3
    PATH_TOLERANCE_VIOLATED = -4
    GOAL_TOLERANCE_VIOLATED = -5


class Failed(Exception):
    def __init__(self, code: Code, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Trajectory(NamedTuple):
    joints: Sequence[str]
    times_s: Sequence[float]
    rows: Sequence[Sequence[float]]
    starts_in_s: float = 0.0  # negative if its stamp has passed
    lateness_allowed_s: float = math.inf

    def require_valid(self, known: Sequence[str]) -> None:
        if not self.joints or len(set(self.joints)) < len(self.joints) or not set(self.joints) <= set(known):
            raise Failed(Code.INVALID_JOINTS, f"name each joint once, from {', '.join(known)}")
        if not self.rows or any(len(row) != len(self.joints) for row in self.rows):
            raise Failed(Code.INVALID_GOAL, "each point needs a position for every joint")
        if self.starts_in_s < 0.0 and self.starts_in_s + self.times_s[-1] < 0.0:
            raise Failed(Code.OLD_HEADER_TIMESTAMP, "by its stamp it has already ended; stamp it 0 to start now")

    def set_out_from(self, status: Status) -> tuple[Floats, Floats]:
        """The times and rows, from a first at time 0."""
        here = [status.joints[joint] for joint in self.joints]
        if self.times_s[0] > 0.0:
            return np.array([0.0, *self.times_s]), np.array([here, *self.rows])
        if (gaps := np.abs(np.subtract(self.rows[0], here))).max() > START_TOLERANCE:
            where = f"{self.joints[int(gaps.argmax())]} is {gaps.max():.3f} from its point at time 0"
            raise Failed(Code.INVALID_GOAL, f"{where}; plan again from joint_states, or give that point a time")
        return np.array(self.times_s), np.array(self.rows)


class _Live(NamedTuple):
    send: Callable[[], None]
    since: float
    lasts_s: float  # infinite for a target, which ends when the robot has got there


class Driver:
    """Any thread may call it. One trajectory runs at a time, and live commands are dropped while it does."""

    def __init__(self, client: Client, warn: Callable[[str], None]) -> None:
        self._client, self._warn = client, warn
        self._turn = threading.Lock()  # held by whoever is sending commands
        self._claims = threading.Lock()
        self._newest: tuple[str, threading.Event] | None = None  # a trajectory's controller, and the word to give up
        self._live: _Live | None = None
        self._last_joints: dict[str, float] = {}
        self._moved_at, self._stopped = 0.0, False

    def enable(self) -> None:
        self._live = None
        with self._turn:
            self._client.unlock()
            self._client.enable()
            self._client.wait()
            self._stopped = False

    def stop(self) -> None:
        """Until `enable`, so that a publisher that goes on talking does not start the robot again."""
        self._stopped = True
        self._client.hold()  # at once, and over whatever is being sent just now
        self.give_up()
        with self._turn:
            self._client.cancel()

    def release(self) -> None:
        self.give_up()
        with self._turn:
            self._client.release()

    def give_up(self, controller: str | None = None) -> None:
        """End this controller's trajectory, or any, and the live command."""
        self._live = None
        if (newest := self._newest) is not None and controller in (None, newest[0]):
            newest[1].set()

    def close(self) -> None:
        self._stopped = True
        self.give_up()
        with self._turn:
            self._client.close()

    def keep_sending(self, send: Callable[[], None], lasts_s: float = math.inf) -> None:
        if self._stopped or self._newest is not None:
            self._warn("the robot is stopped; call enable" if self._stopped else "a trajectory is running; cancel it")
        else:
            self._live = _Live(send, time.monotonic(), lasts_s)

    def send_live(self, status: Status) -> None:
        """Call it every period."""
        if (live := self._live) is None or not self._turn.acquire(blocking=False):
            return
        now = time.monotonic()
        if status.joints != self._last_joints:
            self._last_joints, self._moved_at = status.joints, now
        arrived = live.lasts_s == math.inf and now > max(live.since, self._moved_at) + SETTLING_S
        ended = self._stopped or arrived or now > live.since + live.lasts_s
        try:
            if not ended:
                live.send()
        except REFUSALS as refusal:
            self._warn(str(refusal))
            ended = True
        finally:
            self._turn.release()
        if ended and self._live is live:
            self._live = None

    def follow(
        self,
        controller: str,
        trajectory: Trajectory,
        cancelled: Callable[[], bool] = bool,
        on_progress: Callable[[float, Floats, Status], None] = lambda *_: None,
    ) -> None:
        """Returns at its end. `on_progress` gets the time along it, and the positions wanted then. Raises Failed."""
        with self._claim(controller) as replaced, self._turn:

            def wanted() -> bool:
                return not (self._stopped or replaced.is_set() or cancelled())

            try:
                times_s, rows = self._start(trajectory, wanted)
            except REFUSALS as refusal:
                raise Failed(Code.INVALID_GOAL, str(refusal)) from None
            late_at = time.monotonic() + times_s[-1] + trajectory.lateness_allowed_s
            first = status = self._client.status()
            while not status.at_rest and status.stops == first.stops:
                if not wanted() or time.monotonic() > late_at:
                    self._client.cancel()
                    raise self._given_up() if not wanted() else Failed(Code.GOAL_TOLERANCE_VIOLATED, "it ran late")
                played_s = status.played_s or 0.0
                on_progress(played_s, np.array([np.interp(played_s, times_s, column) for column in rows.T]), status)
                time.sleep(PERIOD_S)
                status = self._client.status()
            if status.alarm is not None or status.stops != first.stops:
                raise Failed(Code.PATH_TOLERANCE_VIOLATED, status.alarm or "the robot was stopped")

    @contextlib.contextmanager
    def _claim(self, controller: str) -> Iterator[threading.Event]:
        """A controller's new trajectory takes the place of its last."""
        with self._claims:
            if self._newest is not None and self._newest[0] != controller:
                mend = "send the joints of both to robot_controller"
                raise Failed(Code.INVALID_GOAL, f"{self._newest[0]} is moving the robot; wait for it, or {mend}")
            self.give_up()
            self._newest = claim = controller, threading.Event()
        try:
            yield claim[1]
        finally:
            with self._claims:
                self._newest = None if self._newest is claim else self._newest

    def _start(self, trajectory: Trajectory, wanted: Callable[[], bool]) -> tuple[Floats, Floats]:
        client, start_at = self._client, time.monotonic() + trajectory.starts_in_s
        give_up_at = time.monotonic() + LIVE_ENDS_S
        while (status := client.status()).activity == "Jog" and wanted() and time.monotonic() < give_up_at:
            time.sleep(PERIOD_S)
        if not wanted():
            raise self._given_up()
        if status.alarm is not None or not status.enabled:
            raise Failed(Code.INVALID_GOAL, f"{status.alarm or 'the servos are off'}; call enable")
        if status.activity != "Idle":
            raise Failed(Code.INVALID_GOAL, "another host is driving or holding the robot; wait for it")
        times_s, rows = trajectory.set_out_from(status)
        columns = dict(zip(trajectory.joints, rows.T, strict=True))
        client.send("$C")  # a dry run first, since a real refusal would latch an alarm
        try:
            client.play(times_s, columns)
        finally:
            client.send("$C")
        while time.monotonic() < start_at and wanted():
            time.sleep(PERIOD_S / 4)
        if not wanted():
            raise self._given_up()
        client.play(times_s, columns)
        return times_s, rows

    def _given_up(self) -> Failed:
        why = "the robot is stopped; call enable" if self._stopped else "it was cancelled, or a newer one replaced it"
        return Failed(Code.INVALID_GOAL, why)
