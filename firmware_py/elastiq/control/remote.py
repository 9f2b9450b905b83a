"""The loop as the planner's process sees it: the last snapshot, and what has been asked of it since."""

import msgspec

from elastiq.arrays import Floats
from elastiq.motion.trajectory import QUEUE_SEGMENTS
from elastiq.realtime import mailbox as words
from elastiq.realtime.mailbox import Mailbox
from elastiq.realtime.states import TRANSITIONS, Event, State


class RemoteLoop:
    """`state` and `at_rest` allow for commands that the loop has yet to take. Only `refresh` brings news from it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox, self.words = mailbox, mailbox.words
        snapshot = mailbox.snapshot()
        assert snapshot is not None  # the loop is not running yet
        self.state, self.at_rest = snapshot.state, snapshot.at_rest
        self.snapshot = msgspec.structs.replace(snapshot, version=0)  # so that it is news
        self.held = self._releasing = False
        self._stops = self._rows_posted = self._moves = self.segments_posted = 0
        self._moves_s = 0.0

    @property
    def epoch(self) -> int:
        return self._stops + self.snapshot.faults

    @property
    def caught_up(self) -> bool:
        return self.snapshot.taken == self._mailbox.posted and self.snapshot.stops == self._stops

    @property
    def braking(self) -> bool:
        """For a hold."""
        return self.held and (self.snapshot.moving or not (self.snapshot.held or self.at_rest))

    def refresh(self) -> bool:
        """Tell the loop that this process is alive. True if it has news."""
        self.words[words.HEARTBEAT] += 1
        if self.words[words.PUBLISHED] == self.snapshot.version or (snapshot := self._mailbox.snapshot()) is None:
            return False
        faulted, self.snapshot = snapshot.faults != self.snapshot.faults, snapshot
        if self.caught_up:
            self.state, self.at_rest, self._rows_posted = snapshot.state, snapshot.at_rest, 0
            self._releasing = False
        elif faulted:
            self.state, self.at_rest = State.STOPPING, False
        return True

    def post(self, event: Event, path: Floats, duration_s: float = 0.0) -> None:
        self.state, self.at_rest = TRANSITIONS[self.state][event], False
        self._rows_posted += len(path)
        self.segments_posted += len(path)
        self._moves, self._moves_s = self._moves + (duration_s > 0.0), self._moves_s + duration_s
        self.words[words.HEARTBEAT] += 1
        self._mailbox.post(self._stops + self.snapshot.faults, event, self._moves, self._moves_s, path)

    def stop(self, release: bool = False, held: bool = False) -> None:
        """Raise the epoch. The loop brakes, or ends the pulses, and drops all that is older."""
        self._stops += 1
        self._releasing |= release
        if release or not self.at_rest:
            self.state, self.at_rest = State.STOPPING, False
        self.hold(held)

    def hold(self, held: bool) -> None:
        self.held = held
        self.words[words.URGENT] = self._stops * words.ONE_STOP + self._releasing * words.RELEASE + held * words.HOLD

    @property
    def free_segments(self) -> int:
        """0 while the queue is full, or the loop has yet to take its mail."""
        if self._mailbox.posted - self.snapshot.taken >= words.BACKLOG_BYTES:
            return 0
        free = QUEUE_SEGMENTS - self.queued_segments
        return free if free > 0 else 0

    @property
    def queued_segments(self) -> int:
        return self.snapshot.segments + self._rows_posted

    @property
    def moves_ahead(self) -> tuple[int, float]:
        """How many moves wait behind the one that is running, and about how long they take."""
        return self._moves - self.snapshot.moves_begun, self._moves_s - self.snapshot.begun_s
