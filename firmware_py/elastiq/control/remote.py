"""The loop as the planner's process sees it: the last snapshot, and what has been asked of it since."""

from elastiq.arrays import Floats
from elastiq.motion.trajectory import QUEUE_SEGMENTS
from elastiq.realtime import mailbox as words
from elastiq.realtime.mailbox import NUMBER_OF, STATES, Mailbox, PlannerEnd
from elastiq.realtime.states import TRANSITIONS, Event, State


class RemoteLoop:
    """`state` and `at_rest` allow for commands that the loop has yet to take. Only `refresh` brings news from it.

    That overwrites `snapshot` and `report` in place, and may come from another thread while this one plans.
    """

    state: State
    at_rest: bool
    caught_up: bool

    def __init__(self, mailbox: Mailbox) -> None:
        self._mail, self.words = PlannerEnd(mailbox), mailbox.words
        self.report, self.snapshot = self._mail.report, self._mail.report.head
        self.held = self._releasing = False
        self.epoch = self.faults = self._stops = self._posted = self._taken = 0
        self._moves = self.segments_posted = self._segments_taken = 0
        self._moves_s = 0.0
        self.refresh()

    @property
    def braking(self) -> bool:
        """For a hold."""
        return self.held and (self.snapshot.moving or not (self.snapshot.held or self.at_rest))

    def refresh(self) -> bool:
        """Tell the loop that this process is alive. True if it has news."""
        fetch, snapshot = self._mail.fetch, self.snapshot
        if not fetch():
            return False
        if snapshot.faults != self.faults:
            self.faults, self.epoch = snapshot.faults, self._stops + snapshot.faults
            self.state, self.at_rest = State.STOPPING, False
        self._taken = snapshot.taken
        if self._taken == self._posted and snapshot.stops == self._stops:
            self.state, self.at_rest = STATES[snapshot.state_number], snapshot.at_rest
            self.caught_up, self._releasing, self._segments_taken = True, False, self.segments_posted
        return True

    def post(self, event: Event, path: Floats, duration_s: float = 0.0) -> None:
        self.state, self.at_rest, self.caught_up = TRANSITIONS[self.state][event], False, False
        post, self.segments_posted = self._mail.post, self.segments_posted + len(path)
        if duration_s > 0.0:
            self._moves, self._moves_s = self._moves + 1, self._moves_s + duration_s
        self._posted = post(self.epoch, NUMBER_OF[event], self._moves, self._moves_s, path)
        assert self._posted

    def stop(self, release: bool = False, held: bool = False) -> None:
        """Raise the epoch. The loop brakes, or ends the pulses, and drops all that is older."""
        self._stops, self.epoch, self.caught_up = self._stops + 1, self.epoch + 1, False
        self._releasing |= release
        if release or not self.at_rest:
            self.state, self.at_rest = State.STOPPING, False
        self.hold(held)

    def hold(self, held: bool) -> None:
        self.held = held
        self.words[words.URGENT] = self._stops * words.ONE_STOP + self._releasing * words.RELEASE + held * words.HOLD

    @property
    def has_backlog(self) -> bool:
        """The loop has so much mail yet to take that no more may be posted."""
        return self._posted - self._taken >= words.BACKLOG_WORDS

    @property
    def free_segments(self) -> int:
        free = QUEUE_SEGMENTS - self.queued_segments
        return free if free > 0 and not self.has_backlog else 0

    @property
    def queued_segments(self) -> int:
        return self.snapshot.segments + self.segments_posted - self._segments_taken

    @property
    def moves_ahead(self) -> tuple[int, float]:
        """How many moves wait behind the one that is running, and about how long they take."""
        return self._moves - self.snapshot.moves_begun, self._moves_s - self.snapshot.begun_s
