"""All that the page does to the robot. It knows nothing of the browser, and every method is safe from any thread.

Stops and holds go out at once. Commands take turns on one thread, and drags on another, where only the newest counts.
Dragging sends streamed targets, so the robot stops by itself if this process or its link dies.
"""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from elastiq.client import Client, CommandRefused, RobotStopped, TargetRefused
from elastiq.errors import ElastiqError
from elastiq.realtime.states import Cause

SETTLED_SENDS = 8  # an aim is let go once it has been sent this often and the robot is seen not to move
UNWATCHED_SENDS = 100  # or this often with nobody looking
CLOSING_S = 2.0  # a command that waits for a held robot ends only when the client is closed

log = logging.getLogger(__name__)

Action = Callable[[Client], object]


class Aim(NamedTuple):
    page: int  # which browser tab set it
    targets: Mapping[str, Sequence[float | None]] = {}
    joints: Mapping[str, float] = {}
    once: Action | None = None  # in place of those, and not repeated
    needs_rest: bool = False  # from this view's own moves; it never waits for another link's


class Driver:
    def __init__(self, client: Client, stream_interval_s: float) -> None:
        self.client, self.status = client, client.status()
        self.message = ""  # why the last thing asked was not done
        self.hold_reason = ""  # if the hold is this view's
        self.task = ""  # a long command that shuts out all others
        self.out_of_reach = False
        self.halts = 0  # stops and holds, from anywhere; each ends every drag
        self.stops = 0  # this view's own
        self.changed = threading.Event()
        self._interval_s = stream_interval_s
        self._lock, self._polling = threading.Condition(), threading.Lock()
        self._aim: Aim | None = None
        self._aiming_page: int | None = None
        self._idle_sends = 0  # since the aim or the robot last changed
        self._sends = self._sends_at_rest = 0  # of aims, and how many had been sent when the robot was last seen still
        self._commands: deque[tuple[Action, str, int]] = deque()
        self._closed = False
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._stream, self._command)]
        for thread in self._threads:
            thread.start()

    @property
    def aiming(self) -> bool:
        return self._aim is not None

    @property
    def is_held(self) -> bool:
        return self.status.activity.startswith("Hold")

    @property
    def is_walking(self) -> bool:
        return any(self.status.velocity or ())

    @property
    def can_move(self) -> bool:
        status = self.status
        locked = status.alarm is not None or status.state == "Check"
        return status.enabled and not (locked or self.is_held or self.task or status.program)

    def poll(self) -> None:
        with self._polling:
            sends, all_sends, status = self._idle_sends, self._sends, self.client.status()
            with self._lock:
                was, was_held, self.status = self.status, self.is_held, status
                if status.stops != was.stops or (self.is_held and not was_held):
                    self._drop_aim()
                if status.at_rest:
                    self._sends_at_rest = all_sends
                if was_held and not self.is_held:
                    self.hold_reason = ""
                if status.joints != was.joints:
                    self._idle_sends = 0
                elif min(sends, self._idle_sends) >= SETTLED_SENDS:
                    self._aim = None

    def aim(self, aim: Aim, halts: int | None = None) -> None:
        """Head for it until the robot gets there, it is refused, or its page closes. `halts` dates its drag."""
        with self._lock:
            if self.can_move and halts in (None, self.halts):
                if aim.joints and self._aim is not None:
                    aim = aim._replace(joints={**self._aim.joints, **aim.joints})
                self._aim, self._aiming_page, self._idle_sends = aim, aim.page, 0
                self._lock.notify_all()

    def do(self, action: Action, task: str = "") -> None:
        """Run a command in its turn, and keep a refusal for the page to show. During a task it is dropped."""
        with self._lock:
            if not self.task:
                self.task = task
                self._enqueue(action, task)

    def move(self, action: Action, task: str = "") -> None:
        """As `do`, in place of any aim. A move that cannot start now is not kept for later."""
        with self._lock:
            if self.can_move:
                self._aim = self._aiming_page = None
                self.do(action, task)

    def page_closed(self, page: int, was_last: bool) -> None:
        """Nobody is left to press Stop, so a drag ends and a job is held."""
        if page == self._aiming_page:
            self._drop_aim()
            with self._reporting():
                self.client.cancel_jog()
        if was_last and self.task and not self.is_held:
            self.hold("The last page closed or lost its network")

    def hold(self, reason: str = "Hold was pressed") -> None:
        self._drop_aim()
        with self._reporting():
            self.client.hold()
            self.hold_reason = reason
            self.poll()

    def resume(self) -> None:
        with self._reporting():
            self.client.resume()

    def stop(self, then: Action | None = None) -> None:
        with self._lock:
            self.stops += 1
            if any(task for _, task, _ in self._commands):
                self.task = ""
            self._commands.clear()
            self._drop_aim()
            self.message, self.out_of_reach = "", False
        with self._reporting():
            self.client.stop()
            self.poll()
            if then is not None:
                with self._lock:
                    self._enqueue(then, "")

    def close(self) -> None:
        """What this view set going does not outlive it."""
        if self.task:
            self.stop()
        with self._lock:
            self._closed = True
            self._drop_aim()
            self._lock.notify_all()
        for thread in self._threads:
            thread.join(CLOSING_S)

    def _enqueue(self, action: Action, task: str) -> None:
        self.message, self.out_of_reach = "", False
        self._commands.append((action, task, self.stops))
        self._lock.notify_all()

    def _drop_aim(self) -> None:
        with self._lock:
            self._aim = self._aiming_page = None
            self.halts += 1

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except ElastiqError as error:
            self.message = str(error)
        self.changed.set()

    def _attempt(self, action: Action, stops: int) -> ElastiqError | None:
        """Returns the refusal, unless a stop explains it."""
        try:
            try:
                action(self.client)
            except CommandRefused as refusal:
                self._clear_alarm_of(refusal)
                raise
            if stops != self.stops:  # it came just before the command, and a robot at rest latches no alarm
                self.client.stop()
        except ElastiqError as error:
            return None if stops != self.stops or isinstance(error, RobotStopped) else error
        except Exception:  # its thread must live, or the page could never release the robot
            log.exception("a command failed")
            return ElastiqError("that failed, through a fault in the view. Its terminal has the details.")
        return None

    def _clear_alarm_of(self, refusal: CommandRefused) -> None:
        """That alarm keeps a job's later lines from running, and a button has none."""
        status = self.client.status()
        if status.alarm_code == Cause.REFUSED_LINE and status.alarm and refusal.reason.startswith(status.alarm):
            self.client.unlock()

    def _command(self) -> None:
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._commands or self._closed)
                if self._closed:
                    return
                action, task, stops = self._commands.popleft()
            with self._reporting():
                try:
                    if refusal := self._attempt(action, stops):
                        self.message = str(refusal)
                    self.poll()
                finally:
                    if task:
                        self.task = ""

    def _stream(self) -> None:
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._aim is not None or self._closed)
                aim, halts, stops = self._aim, self.halts, self.stops
            if aim is None:
                return
            if not aim.needs_rest or self._sends == self._sends_at_rest:
                self._send(aim, halts, stops)
            time.sleep(self._interval_s)

    def _send(self, aim: Aim, halts: int, stops: int) -> None:
        def send(client: Client) -> None:
            if aim.once is not None:
                aim.once(client)
            elif aim.targets:
                client.stream(aim.targets)
            else:
                client.stream_joints(aim.joints)
            if halts != self.halts:
                client.cancel_jog()

        refusal = self._attempt(send, stops)
        with self._lock:
            if halts == self.halts:
                self.message, self.out_of_reach = str(refusal or ""), isinstance(refusal, TargetRefused)
            self._idle_sends += 1
            self._sends += refusal is None
            if self._aim is aim and (refusal or aim.once or self._idle_sends >= UNWATCHED_SENDS):
                self._aim = None
