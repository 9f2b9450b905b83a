"""All that passes between the planner's process and the loop's, in memory that they share. Neither waits for the other.

Each part has one writer. A word is read and written whole. Anything longer is a record, which begins with a checksum
and its length, so a reader that meets it half written, or whose processor sees the writes out of order, leaves it for
the next time. A record is drafted and checked in private memory, so that what is checked is what is used.
"""

import ctypes
import mmap
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.vectors import copy
from elastiq.motion.lookahead import Queue
from elastiq.motion.stream import Chase
from elastiq.motion.trajectory import MAX_MOVE_SEGMENTS
from elastiq.native import Ref, Rows, Struct, Table, entry, kernel
from elastiq.realtime.states import Event, State

# The planner's words. URGENT is its count of stops and two flags, in one word so that they change together.
URGENT, OVERRIDE_PERCENT, HEARTBEAT, ALARM, POSTED, QUIT = range(6)
HOLD, RELEASE, ONE_STOP = 1, 2, 4
# The loop's words, on a cache line of their own.
PUBLISHED, TICKS, MISSED_TICKS, REAL_TIME, BATTERY_MV = range(8, 13)
NO_READING = -1

BACKLOG_WORDS = 4096  # of commands that may await one tick, which bounds its work
MAX_REASON_BYTES = 512
NO_PATH = np.empty((0, 0))

EVENTS, STATES = tuple(Event), tuple(State)
NUMBER_OF = {member: number for members in (EVENTS, STATES) for number, member in enumerate(members)}

_OFF, _IDLE, _FAULT = NUMBER_OF[State.OFF], NUMBER_OF[State.IDLE], NUMBER_OF[State.FAULT]
_SINGLE_WORDS = 16
_CHECKSUM, _LENGTH = range(2)
_ODD = 0x2545F4914F6CDD1D


class Command(Struct):
    """Its path follows it."""

    checksum: int
    length: int
    place: int  # in the ring, counted from the very first word
    epoch: int
    event_number: int
    rows: int
    moves: int  # the moves sent so far, with this one,
    moves_s: float  # and about how long they take


class Snapshot(Struct):
    """The loop, as its last tick left it. Three points and the reason for the last fault follow it: see `Report`."""

    checksum: int
    length: int
    version: int
    state_number: int
    taken: int  # how far it has read the commands
    stops: int  # the planner's that it has obeyed
    faults: int  # the stops that it has made by itself
    cause: int  # of the last of those
    segments: int  # still to run
    moves_begun: int  # `moves` and `moves_s` of the command that is running, or that ran last
    begun_s: float
    pulsed_servos: int  # how many, in the file's order
    held: bool
    moving: bool
    release_due: bool  # the boards have yet to be told
    at_rest: bool
    away_from_park: bool
    stop_pressed: bool
    following: bool  # a streamed target

    @property
    def state(self) -> State:
        return STATES[self.state_number]

    @property
    def enabled(self) -> bool:
        return self.pulsed_servos > 0


Head = TypeVar("Head", Command, Snapshot)


class _Record(Generic[Head]):
    """Three views of the same private memory."""

    def __init__(self, kind: type[Head], rows: int, width: int, spare_words: int = 0) -> None:
        self.head_words = ctypes.sizeof(kind) // 8
        self.words = np.zeros(self.head_words + rows * width + spare_words, np.int64)
        self.head: Head = kind.from_buffer(self.words.data)
        self.rows: Floats = self.words[self.head_words :][: rows * width].view(float).reshape(rows, width)


class Report(_Record[Snapshot]):
    """`earlier_point` is that of a tick before, while it moves. `goal` is the point that a stream is chasing."""

    def __init__(self, columns: int) -> None:
        super().__init__(Snapshot, 3, columns, MAX_REASON_BYTES // 8)
        self.point, self.earlier_point, self.goal = self.rows
        self._reason = self.words[self.head_words + self.rows.size :].data.cast("B")
        self.reason = b""

    @property
    def reason(self) -> bytes:
        return self._reason[: 8 * (self.head.length - self.head_words - self.rows.size)].tobytes().rstrip(b"\0")

    @reason.setter
    def reason(self, text: bytes) -> None:
        self._reason[:] = text[:MAX_REASON_BYTES].ljust(MAX_REASON_BYTES, b"\0")
        self.head.length = min(len(self.words), self.head_words + self.rows.size + (len(text) + 7) // 8)


class _Side(Struct):
    """The shared memory, and one process's own copies."""

    words: Table[int]
    ring: Table[int]
    board: Table[int]  # where the snapshot is published
    command: Ref[Command]
    command_words: Table[int]
    path: Rows[float]
    snapshot: Ref[Snapshot]
    snapshot_words: Table[int]
    points: Rows[float]
    unchecked: Table[int]
    moves: int  # those of the last command taken
    moves_s: float


@kernel()
def _checksum(record: Table[int]) -> int:
    """A sum of each word's hash with its place. In a weighted sum, the changes of a symmetric move could cancel."""
    total, place = _ODD, record[_LENGTH]
    for index in range(_LENGTH, record[_LENGTH]):
        place += _ODD
        word = record[index] + place
        word = (word ^ (word >> 31)) * _ODD
        word = (word ^ (word >> 29)) * _ODD
        total += word ^ (word >> 32)
    return total


@kernel()
def _write(record: Table[int], shared: Table[int], place: int) -> None:
    """`shared` is a ring, whose length is a power of two."""
    record[_CHECKSUM] = _checksum(record)
    for index in range(record[_LENGTH]):
        shared[(place + index) & (len(shared) - 1)] = record[index]


@kernel()
def _read(shared: Table[int], place: int, record: Table[int]) -> bool:
    length = shared[(place + _LENGTH) & (len(shared) - 1)]
    if length > len(record):
        return False
    for index in range(length):
        record[index] = shared[(place + index) & (len(shared) - 1)]
    record[_LENGTH] = length
    return record[_CHECKSUM] == _checksum(record)


_COMMAND_WORDS = ctypes.sizeof(Command) // 8


@entry()
def _post(side: _Side, epoch: int, event_number: int, moves: int, moves_s: float, path: Rows[float]) -> int:
    command, width = side.command, side.path.shape[1]
    if len(path) > len(side.path) or (len(path) > 0 and path.shape[1] != width):
        return 0
    command.place, command.epoch, command.event_number = side.words[POSTED], epoch, event_number
    command.moves, command.moves_s = moves, moves_s
    command.rows, command.length = len(path), _COMMAND_WORDS + len(path) * width
    for row in range(len(path)):
        copy(path[row], side.path[row], width)
    side.words[HEARTBEAT] += 1
    _write(side.command_words, side.ring, command.place)
    side.words[POSTED] += command.length
    return side.words[POSTED]


@entry()
def _take(side: _Side) -> tuple[int, int, int, int]:
    command, snapshot = side.command, side.snapshot
    if _read(side.ring, snapshot.taken, side.command_words) and command.place == snapshot.taken:
        snapshot.taken += command.length
        side.moves, side.moves_s = command.moves, command.moves_s
    return snapshot.taken, command.epoch, command.event_number, command.rows


@entry()
def _publish(side: _Side, queue: Queue, chase: Chase, point: Table[float], moving: bool) -> None:
    snapshot, points = side.snapshot, side.points
    snapshot.moving, snapshot.following, snapshot.segments = moving, chase.following, queue.tail - queue.head
    is_still = snapshot.state_number == _OFF or snapshot.state_number == _IDLE
    snapshot.at_rest = (is_still and not snapshot.release_due) or snapshot.state_number == _FAULT
    if not snapshot.segments:
        snapshot.moves_begun, snapshot.begun_s = side.moves, side.moves_s
    if moving:
        copy(points[0], points[1], len(point))
    copy(point, points[0], len(point))
    copy(chase.goal if chase.following else queue.raw, points[2], len(point))
    is_news = False
    for index in range(snapshot.length):
        is_news |= side.snapshot_words[index] != side.board[index]
    if is_news:
        snapshot.version += 1
        _write(side.snapshot_words, side.board, 0)
        side.words[PUBLISHED] = snapshot.version


@entry()
def _fetch(side: _Side) -> bool:
    side.words[HEARTBEAT] += 1
    if side.words[PUBLISHED] == side.snapshot.version or not _read(side.board, 0, side.unchecked):
        return False
    for index in range(side.unchecked[_LENGTH]):
        side.snapshot_words[index] = side.unchecked[index]
    return True


class Mailbox:
    """Made before the fork, with an end for each process."""

    def __init__(self, columns: int) -> None:
        self.columns = columns
        board_words = 1 << len(Report(columns).words).bit_length()
        ring_words = 1 << (BACKLOG_WORDS + _COMMAND_WORDS + (columns + 1) * MAX_MOVE_SEGMENTS).bit_length()
        memory = memoryview(mmap.mmap(-1, 8 * (_SINGLE_WORDS + board_words + ring_words))).cast("q")
        self.words = memory[:_SINGLE_WORDS]
        self._board, self._ring = np.split(np.frombuffer(memory[_SINGLE_WORDS:], np.int64), [board_words])
        self.words[OVERRIDE_PERCENT] = 100

    def side(self, report: Report) -> _Side:
        command = _Record(Command, MAX_MOVE_SEGMENTS, self.columns + 1)
        return _Side(
            words=np.frombuffer(self.words, np.int64),
            ring=self._ring,
            board=self._board,
            command=command.head,
            command_words=command.words,
            path=command.rows,
            snapshot=report.head,
            snapshot_words=report.words,
            points=report.rows,
            unchecked=np.zeros_like(report.words),
        )


class PlannerEnd:
    """Each call is also a heartbeat.

    `post(epoch, event number, moves, moves_s, path)` returns the words posted so far, or 0 for a path of the wrong
    shape. There is room for the longest while fewer than BACKLOG_WORDS are untaken.

    `fetch()` is True if it brought `report` any news.
    """

    def __init__(self, mailbox: Mailbox) -> None:
        self.report = Report(mailbox.columns)
        side = mailbox.side(self.report)
        self.post: Callable[[int, int, int, float, Floats], int] = _post.bind(side)
        self.fetch: Callable[[], bool] = _fetch.bind(side)


class LoopEnd:
    """`take()` returns the words taken so far. If those have grown, the rest is the next command's epoch, its event's
    number and how many rows of `path` are its own.

    `publish(moving)` fills in what changes from tick to tick, and sends `report` if anything in it is new.
    """

    def __init__(self, mailbox: Mailbox, queue: Queue, chase: Chase, point: Floats) -> None:
        self.report = Report(mailbox.columns)
        self._side = side = mailbox.side(self.report)
        self.path: Floats = np.asarray(side.path)
        self.first_row = self.path[:1]
        self.take: Callable[[], tuple[int, int, int, int]] = _take.bind(side)
        self.publish: Callable[[bool], None] = _publish.bind(side, queue, chase, point)

    @property
    def tally(self) -> tuple[int, float]:
        """`moves` and `moves_s` of the last command taken."""
        return self._side.moves, self._side.moves_s
