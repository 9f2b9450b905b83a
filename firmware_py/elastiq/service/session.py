"""One link's conversation: bytes in, bytes out, with no thread, socket or clock of its own.

Two threads may share a session. One calls `receive`, `expire` and `hang_up`, which never wait for the planner, and so
real-time bytes act at once. The other calls `work`, which runs the lines, for every session of one `Arbiter`.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

from elastiq.protocol import replies
from elastiq.protocol.commands import Command, Kind, System, kind_of_unparsed, only_waits, parse
from elastiq.protocol.framing import Event, Framer, Realtime
from elastiq.protocol.numbering import Damaged, LineNumbers, Repeated
from elastiq.protocol.rejection import Code, Rejected
from elastiq.protocol.reports import encode_info
from elastiq.protocol.text import code_of
from elastiq.service import session_queries as queries
from elastiq.service.session_arbiter import Arbiter, Claim
from elastiq.service.session_interpreter import STOPPED, Interpreter, Steps, Wait

MAX_INPUT_BYTES = 2 * 2**20
MAX_OUTPUT_BYTES = 2**18
LINE_OVERHEAD_BYTES = 128  # what a waiting line costs beyond its text
SLICE_S = 0.002  # how long `work` keeps other sessions, and its own replies, waiting
KEEPALIVE_S = 2.0

_OVERRIDE_STEPS = {Realtime.FEED_UP_10: 10, Realtime.FEED_DOWN_10: -10, Realtime.FEED_UP_1: 1, Realtime.FEED_DOWN_1: -1}
_LINES_LOST = b"\n"  # stands for them in the queue, as no real line can hold a line end


@dataclass(eq=False)
class Host:
    """The program at the far end, from its first byte until it resets the link or hangs up."""

    # A line stays at the front until it is answered. Each has the arbiter's stamp from when it arrived.
    lines: deque[tuple[bytes, int]] = field(default_factory=deque)
    steps: Steps | None = None  # of the first line, while it waits
    keepalive_at: float = math.inf
    numbers: LineNumbers = field(default_factory=LineNumbers)
    last_ack: bytes = b""  # of the last numbered line
    marlin: bool = False
    spoke: bool = False
    overflowed: bool = False
    gone: bool = False  # it gets no more replies


class Session:
    def __init__(self, arbiter: Arbiter) -> None:
        self._arbiter, self._controller, self._clock = arbiter, arbiter.controller, arbiter.clock
        self._framer, self._claim = Framer(), Claim(lambda: self.has_lines)
        self._interpreter = self._live = Interpreter(arbiter.controller, arbiter.work_offsets, arbiter.clock)
        self._host = self._checker = Host()
        self._hosts = deque([self._host])  # the present one, behind any that left lines to run
        self._bytes_in = self._bytes_done = 0
        self._reset_at = self._modes_reset_at = 0
        self._output, self._output_lock = bytearray(), threading.RLock()
        self._announced = arbiter.controller.alarm

    # The receiving side.

    def receive(self, data: bytes) -> None:
        self._host.spoke, self._claim.absent = True, False
        self._arbiter.heard_from(self._claim)
        self._take(self._framer.feed(data, self._clock()))

    @property
    def deadline(self) -> float:
        """When to call `expire`, if the link has been listened to and nothing has come."""
        return self._framer.deadline

    def expire(self) -> None:
        self._take(self._framer.expire())

    @property
    def has_room(self) -> bool:
        """A link that can hold its host back stops reading well before lines would be lost."""
        return self._bytes_in - self._bytes_done < MAX_INPUT_BYTES // 2

    def greet(self) -> None:
        """For hosts that wait for the banner that an Arduino prints when its port is opened."""
        if not self._host.spoke:
            self._send(self._host, replies.BANNER)

    def end_input(self) -> None:
        """The host has said all that it will. Its whole lines still run."""
        self._framer = Framer()
        self._arbiter.leave(self._claim)

    def hang_up(self) -> None:
        """As `end_input`, and the replies go nowhere. The next byte is a new host's."""
        self.end_input()
        with self._output_lock:
            self._replace_host(Host())
            self._output.clear()

    def _replace_host(self, host: Host) -> None:
        if self._host.lines or self._host is self._checker:
            self._hosts.append(host)
        else:  # so that hosts that come and go behind a long job do not pile up
            self._hosts[-1] = host
        self._host.gone, self._host = True, host

    def _take(self, events: list[Event]) -> None:
        reports: dict[Realtime, bytes] = {}
        for event in events:
            if isinstance(event, bytes):
                self._enqueue(event)
            elif event in (Realtime.STATUS, Realtime.FULL_STATUS, Realtime.DESCRIBE):
                if event not in reports:  # a flood of `?` costs one report
                    reports[event] = replies.lines([self._report(event)])
                self._send(self._host, reports[event])
            else:
                self._act(event)
                reports.clear()

    def _enqueue(self, line: bytes) -> None:
        host = self._host
        if host.overflowed and host.lines:
            return
        host.overflowed = self._bytes_in - self._bytes_done > MAX_INPUT_BYTES
        line = _LINES_LOST if host.overflowed else line
        self._bytes_in += len(line) + LINE_OVERHEAD_BYTES
        host.lines.append((line, self._arbiter.stamp))

    def _report(self, request: Realtime) -> str:
        if request is Realtime.STATUS:
            return queries.grbl_status(self._live, self._checking)
        if request is Realtime.DESCRIBE:
            return encode_info(self._arbiter.info)
        return queries.full_status(self._controller, self._arbiter.info, self._checking, len(self._host.lines))

    def _act(self, command: Realtime) -> None:
        if command is Realtime.HOLD or command is Realtime.DOOR:
            self._arbiter.hold()
        elif command is Realtime.RESUME:
            self._controller.resume()
        elif command is Realtime.CANCEL_JOG:
            self._arbiter.cancel_jog()
        elif command is Realtime.EMERGENCY_STOP:
            self._arbiter.emergency_stop()
        elif command is Realtime.RESET:
            self._reset()
        else:
            step = _OVERRIDE_STEPS.get(command)
            self._controller.set_override(100 if step is None else self._controller.status().override_percent + step)

    def _reset(self) -> None:
        with self._output_lock:
            self._arbiter.reset(self._claim)
            self._reset_at = self._arbiter.stamp
            self._replace_host(Host(spoke=True))
            self._announce()
            self._send(self._host, replies.BANNER)
            if alarm := self._controller.alarm:
                self._send(self._host, replies.lines([replies.message(f"{alarm.reason}; send $X to unlock")]))

    # The output, for either side.

    @property
    def has_output(self) -> bool:
        return bool(self._output)

    def flush(self, write: Callable[[bytes], int]) -> None:
        """`write` must not block, and returns how many bytes it took."""
        with self._output_lock:
            if self._output:
                del self._output[: write(bytes(self._output[:16384]))]

    def _send(self, host: Host, reply: bytes) -> None:
        with self._output_lock:
            if not host.gone and len(self._output) < MAX_OUTPUT_BYTES:  # a host that never reads loses whole replies
                self._output += reply

    def _announce(self) -> None:
        with self._output_lock:
            alarm, host = self._controller.alarm, self._host
            if alarm is not self._announced and alarm is not None and host.spoke:
                self._send(host, replies.alarm(alarm.code, alarm.reason, host.marlin))
            self._announced = alarm

    # The working side.

    @property
    def has_lines(self) -> bool:
        return self._bytes_in > self._bytes_done

    @property
    def has_work(self) -> bool:
        return self.has_lines or len(self._hosts) > 1 or self._modes_reset_at != self._reset_at

    def work(self) -> bool:
        """Run lines until one has to wait. True if it only stopped to share the thread."""
        slice_end = self._clock() + SLICE_S
        while (ready := self._advance()) and self._clock() < slice_end:
            pass
        if self._controller.alarm is not self._announced:
            self._announce()
        return ready

    def _advance(self) -> bool:
        """False if there is nothing to do for now."""
        first, present = self._hosts[0], self._host
        if self._modes_reset_at != self._reset_at:  # looked at second: no line after a reset meets the old modes
            self._modes_reset_at, self._interpreter = self._reset_at, self._live
            self._live.reset_modes()
        if first.gone and not first.lines and first is self._hosts[0]:  # it may just have been replaced
            self._hosts.popleft()
            self._interpreter = self._live if first is self._checker else self._interpreter
            return True
        return self._step(first) or (present is not first and self._step(present))

    def _step(self, host: Host) -> bool:
        """Take the host's first line as far as it will go."""
        if not host.lines:
            return False
        line, stamp = host.lines[0]
        if stamp >= self._reset_at:
            host.steps = host.steps or self._answer(line, host, stamp)
            if next(host.steps, None) is not None:
                self._keep_alive(host)
                return self._checking and host is self._checker
        host.steps, host.keepalive_at = None, math.inf
        self._bytes_done += len(line) + LINE_OVERHEAD_BYTES
        host.lines.popleft()
        return True

    def _keep_alive(self, host: Host) -> None:
        now = self._clock()
        if now >= host.keepalive_at and host.marlin:
            self._send(host, replies.STILL_BUSY)
        if not now < host.keepalive_at < math.inf:
            host.keepalive_at = now + KEEPALIVE_S

    def _answer(self, line: bytes, host: Host, stamp: int) -> Steps:
        number, kind, before = None, Kind.PROGRAM, b""
        try:
            if line == _LINES_LOST:
                raise Rejected(Code.TOO_LONG, "lines came faster than they could run, and were lost; await each reply")
            number, text = host.numbers.admit(line)
            host.marlin |= number is not None or text is None
            if text is None:  # M110 starts a new job
                self._claim.refused_at = -math.inf
            else:
                code = code_of(text)
                if number is None and code.startswith(("$", "M105", "M115")):
                    host.marlin = code[0] == "M"
                try:
                    command, kind = parse(code)
                except Rejected:
                    kind = kind_of_unparsed(code)
                    yield from self._await_earlier_hosts(host, kind)
                    raise
                before = yield from self._run(command, kind, host, stamp)
            ack = replies.accepted(number if host.numbers.echoed else None)
        except Damaged as damage:
            host.marlin = True
            self._send(host, replies.resend(str(damage), host.numbers.last))
            return
        except Repeated:
            self._send(host, host.last_ack)
            return
        except Rejected as rejection:
            with self._output_lock:  # a reset holds it throughout, and its own lines are dropped rather than refused
                dropped = host.gone and self._halted(stamp)
            if kind is Kind.PROGRAM and not (self._checking or dropped):
                self._arbiter.refuse_program(self._claim, str(rejection))
            ack = replies.refused(rejection, host.marlin, number if host.numbers.echoed else None)
        if number is not None:
            host.last_ack = ack
        self._send(host, before + ack)

    def _run(self, command: Command, kind: Kind, host: Host, stamp: int) -> Generator[Wait, None, bytes]:
        """Returns what comes before the `ok`."""
        arbiter = self._arbiter
        if host is not self._hosts[0]:
            yield from self._await_earlier_hosts(host, kind)
        interpreter, checking = self._interpreter, self._checking
        name = command.name if isinstance(command, System) else ""
        if kind is Kind.UNLOCK and not checking:
            while not (self._halted(stamp) or arbiter.may_unlock(self._claim)):
                yield Wait.ROBOT
        elif kind is not Kind.QUERY and not checking:
            arbiter.admit(self._claim, kind, despite_alarm=name in ("$SLP", "$DEFAULTS"))
        if name == "$C":
            return (yield from self._toggle_check_mode(host))
        steps, drives = interpreter.run(command), False
        while True:
            if stamp != arbiter.stamp:
                if kind is not Kind.QUERY and self._halted(stamp):
                    raise Rejected(Code.LOCKED, STOPPED)
                if kind is Kind.LIVE and stamp < arbiter.jogs_cancelled_at:
                    return b""
            wait = next(steps, None)
            if drives and stamp != arbiter.stamp:
                arbiter.stop_again(stamp, live=kind is Kind.LIVE)
            if wait is None:
                break
            if wait is Wait.ROBOT:
                if host.gone and len(host.lines) == 1 and only_waits(command):  # for nobody, and before nothing
                    return b""
                yield wait
            elif not checking:
                while not (drives := arbiter.take_turn(self._claim)) and not self._halted(stamp):
                    yield Wait.ROBOT
        if not (name or interpreter.notes):
            return b""
        notes, interpreter.notes = interpreter.notes, []
        return replies.lines([*map(replies.message, notes), *queries.answer(name, interpreter, arbiter.info)])

    def _await_earlier_hosts(self, host: Host, kind: Kind) -> Steps:
        while kind is not Kind.QUERY and host is not self._hosts[0]:
            yield Wait.ROBOT

    def _halted(self, stamp: int) -> bool:
        return stamp < self._arbiter.halted_at

    @property
    def _checking(self) -> bool:
        return self._interpreter is not self._live

    def _toggle_check_mode(self, host: Host) -> Generator[Wait, None, bytes]:
        if self._checking:
            self._interpreter = self._live
            return replies.lines([replies.message("Disabled")])
        while not self._arbiter.take_turn(self._claim):
            yield Wait.ROBOT
        yield from self._live.come_to_rest()
        self._interpreter, self._checker = self._live.offline_copy(), host
        return replies.lines([replies.message("Enabled")])
