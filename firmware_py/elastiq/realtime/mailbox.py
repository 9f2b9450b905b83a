"""All that passes between the planner's process and the loop's, in memory that they share. Neither waits for the other.

Each part has one writer. A word is read and written whole. Anything longer ends in a CRC, so a reader that meets it
half written, or whose processor sees the writes out of order, leaves it for the next time.
"""

import mmap
import struct
from zlib import crc32

import msgspec
import numpy as np

from elastiq.arrays import Floats
from elastiq.motion.trajectory import MAX_MOVE_SEGMENTS
from elastiq.realtime.states import Event, State

# The planner's words. URGENT is its count of stops and two flags, in one word so that they change together.
URGENT, OVERRIDE_PERCENT, HEARTBEAT, ALARM, POSTED, QUIT = range(6)
HOLD, RELEASE, ONE_STOP = 1, 2, 4
# The loop's words, on a cache line of their own.
PUBLISHED, SNAPSHOT_BYTES, TICKS, MISSED_TICKS, REAL_TIME, BATTERY_MV = range(8, 14)
NO_READING = -1

BACKLOG_BYTES = 32_768  # of commands that may await one tick, which bounds its work
MAX_REASON_BYTES = 512

_WORDS_BYTES = 128
_COMMAND = struct.Struct("qqqqqd")  # its place in the ring, its path's rows, then as `Command`
_CRC = struct.Struct("<I")
_CRC_OF_SOUND_DATA = crc32(bytes(_CRC.size))  # of any data that ends in its own CRC
_FLOAT = np.dtype(float)
_EVENTS, _STATES = tuple(Event), tuple(State)
_NUMBER_OF = {member: number for members in (_EVENTS, _STATES) for number, member in enumerate(members)}


class Command(msgspec.Struct, frozen=True):
    epoch: int
    event: Event
    moves: int  # the moves sent so far, with this one,
    moves_s: float  # and about how long they take
    path: Floats


class Snapshot(msgspec.Struct, frozen=True):
    """The loop, as its last tick left it."""

    version: int
    state_number: int
    taken: int  # how far it has read the commands
    stops: int  # the planner's that it has obeyed
    faults: int  # the stops that it has made by itself
    cause: int  # of the last of those
    segments: int  # still to run
    moves_begun: int  # `moves` and `moves_s` of the command that is running, or that ran last
    begun_s: float
    held: bool
    moving: bool
    enabled: bool
    at_rest: bool
    away_from_park: bool
    stop_pressed: bool
    following: bool  # a streamed target
    point: bytes
    earlier_point: bytes  # a tick before
    goal: bytes  # the point that a stream is chasing
    reason: bytes

    @property
    def state(self) -> State:
        return _STATES[self.state_number]


class Mailbox:
    """Made before the fork. The planner calls `post` and `snapshot`, and the loop `take` and `publish`."""

    def __init__(self, columns: int) -> None:
        self._width, self._fields = columns + 1, struct.Struct("qqqqqqqqd7?" + f"{8 * columns}s" * 3)  # as `Snapshot`
        ring_start = _WORDS_BYTES + self._fields.size + MAX_REASON_BYTES + _CRC.size
        self._ring_bytes = 2 * BACKLOG_BYTES + 8 * (columns + 1) * MAX_MOVE_SEGMENTS
        memory = memoryview(mmap.mmap(-1, ring_start + self._ring_bytes))
        self.words = memory[:_WORDS_BYTES].cast("q")
        self._status, self._ring = memory[_WORDS_BYTES:ring_start], memory[ring_start:]
        self.words[OVERRIDE_PERCENT] = 100
        self.posted = self.taken = 0

    def post(self, epoch: int, event: Event, moves: int, moves_s: float, path: Floats) -> None:
        """There is room for the longest path while fewer than BACKLOG_BYTES are untaken."""
        data = _COMMAND.pack(self.posted, len(path), epoch, _NUMBER_OF[event], moves, moves_s) + path.tobytes()
        data += _CRC.pack(crc32(data))
        start = self.posted % self._ring_bytes
        end = start + len(data)
        if (over := end - self._ring_bytes) > 0:
            self._ring[start:], self._ring[:over] = data[:-over], data[-over:]
        else:
            self._ring[start:end] = data
        self.words[POSTED] = self.posted = self.posted + len(data)

    def take(self) -> list[Command]:
        commands: list[Command] = []
        if not (waiting := self.words[POSTED] - self.taken):
            return commands
        start, offset = self.taken % self._ring_bytes, 0
        mail = self._ring[start : start + waiting].tobytes()  # one copy, so that what is checked is what is used
        mail += self._ring[: waiting - len(mail)]
        while offset < waiting:
            place, rows, epoch, event, moves, moves_s = _COMMAND.unpack_from(mail, offset)
            data = mail[offset : offset + _COMMAND.size + 8 * self._width * rows + _CRC.size]
            if place != self.taken or crc32(data) != _CRC_OF_SOUND_DATA:
                break
            path = np.ndarray((rows, self._width), _FLOAT, data, _COMMAND.size)
            commands.append(Command(epoch, _EVENTS[event], moves, moves_s, path))
            self.taken, offset = self.taken + len(data), offset + len(data)
        return commands

    def publish(self, state: State, fields: tuple[float | bytes, ...], reason: bytes) -> None:
        """`fields` are the snapshot's, from `stops` to `goal`."""
        version = self.words[PUBLISHED] + 1
        data = self._fields.pack(version, _NUMBER_OF[state], self.taken, *fields) + reason
        data += _CRC.pack(crc32(data))
        self._status[: len(data)] = data
        self.words[SNAPSHOT_BYTES], self.words[PUBLISHED] = len(data), version

    def snapshot(self) -> Snapshot | None:
        """None while the loop is writing it."""
        data = self._status[: self.words[SNAPSHOT_BYTES]].tobytes()
        if crc32(data) != _CRC_OF_SOUND_DATA:
            return None
        fields = self._fields.unpack_from(data) + (data[self._fields.size : -_CRC.size],)
        return Snapshot(*fields)
