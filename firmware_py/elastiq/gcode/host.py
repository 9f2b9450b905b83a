"""A host's lines: each waits its turn, runs as part of the host's job, and gets one answer."""

import math
from collections.abc import Generator
from typing import Protocol

from elastiq.control.controller import Controller
from elastiq.control.jobs import Alarm, Job
from elastiq.gcode import queries, replies
from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import (
    Command,
    Kind,
    System,
    ends_program,
    is_pen_code,
    kind_of_unparsed,
    only_waits,
    parse,
    says_m5,
    without_m5,
)
from elastiq.gcode.interpreter import Interpreter
from elastiq.gcode.mends import rejection_of
from elastiq.gcode.numbering import Damaged, LineNumbers, Repeated, ends_as_a_frame
from elastiq.gcode.prompts import Prompts, says_continue
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.reports import encode_programs
from elastiq.gcode.steps import Steps, Wait, turn_when
from elastiq.gcode.text import code_of
from elastiq.motion.moves import Refused

MAX_WAITING_BYTES = 16 * 2**20  # of all hosts' lines together
MAX_DEPARTED_HOSTS = 1000  # whose lines are still to run
MAX_OUTPUT_BYTES = 2**18
SLICE_S = 0.002  # how long `work` keeps the links unread
KEEPALIVE_S = 2.0
STOPPED = "the robot was stopped before this line was done"

# These stand for lines that did not arrive whole, as no real line can hold a line end.
_LOST, _STALE, _STALE_FRAME = b"\rlost", b"\rstale", b"\rstale frame"
_NOT_WHOLE = {
    _LOST: "lines came faster than they could run, and were lost; await each reply",
    _STALE: "the start of this line came long before its end, so part of it may be missing; send it again",
}


class Programs(Protocol):
    """The programs that the robot keeps: see `programs/stored.py`."""

    @property
    def is_busy(self) -> bool: ...
    def step(self) -> bool: ...
    def names(self) -> list[str]: ...
    def runs_for(self, job: Job) -> bool: ...
    def start(self, name: str, caller: Job) -> Steps: ...
    def check(self, name: str, interpreter: Interpreter, job: Job) -> Steps: ...


class Hosts:
    """All that are connected, and those that have left lines to run."""

    def __init__(self, controller: Controller, programs: Programs) -> None:
        self.controller, self.programs, self.info = controller, programs, queries.describe(controller)
        self.all: list[Host] = []
        self.waiting_bytes = 0

    @property
    def has_work(self) -> bool:
        return self.waiting_bytes > 0 or self.programs.is_busy

    def work(self) -> bool:
        """Run lines until all have to wait. True if it only stopped so that the links can be read."""
        clock = self.controller.clock
        slice_end = clock() + SLICE_S
        while True:
            ready = False
            for host in self.all[:]:
                ready |= host.step()
            ready = (self.programs.step() or ready) and self.has_work
            if not ready or clock() >= slice_end:
                break
        for host in self.all:
            host.announce_alarm()
        return ready


class Host:
    """The program at the far end of a link, until it hangs up or resets. `earlier` is itself before a reset."""

    def __init__(self, hosts: Hosts, interpreter: Interpreter, earlier: "Host | None" = None) -> None:
        self._hosts, self._controller, self._interpreter = hosts, hosts.controller, interpreter
        self.job, self.spoke = hosts.controller.jobs.add(), False
        self.output: bytearray = earlier.output[:] if earlier else bytearray()
        self._announced: Alarm | None = earlier._announced if earlier else hosts.controller.alarm
        self._lines = bytearray()  # each ends in LF, and stays at the front until it is answered
        self._steps: Steps | None = None  # of the first line, while it waits
        self._command: Command | None = None  # likewise
        self._numbers, self._last_ack = LineNumbers(), b""
        self._prompts = Prompts(hosts.controller, self.job)
        self._keepalive_at = math.inf
        self._marlin = self._overflowed = self._gone = False
        hosts.all.append(self)

    def add(self, line: bytes) -> None:
        if self._overflowed and self._lines:
            return
        self._overflowed = self._hosts.waiting_bytes > MAX_WAITING_BYTES and bool(self._lines)
        line = (_LOST if self._overflowed else line) + b"\n"
        self._lines += line
        self._hosts.waiting_bytes += len(line)
        self.job.received += 1
        if self._prompts.wanted:
            self._prompts.hear(line[:-1])
        if self._marlin and self._controller.loop.held and self._waits_at_m0 and says_continue(line[:-1]):
            self._controller.resume()

    @property
    def _waits_at_m0(self) -> bool:
        command = self._command
        return isinstance(command, Block) and "M0" in command.codes.values() and self._controller.loop.at_rest

    @property
    def unread_bytes(self) -> int:
        """Of the lines behind the one that is running."""
        return len(self._lines) - self._lines.find(b"\n") - 1

    def add_stale(self, line: bytes) -> None:
        self.add(_STALE_FRAME if self._numbers.in_use and ends_as_a_frame(line) else _STALE)

    def send(self, reply: bytes) -> None:
        if not self._gone and len(self.output) < MAX_OUTPUT_BYTES:  # a host that never reads loses whole replies
            self.output += reply

    def depart(self) -> None:
        self._gone = True
        self.output.clear()
        if len(self._hosts.all) > MAX_DEPARTED_HOSTS:
            self.job.stopped_before = self.job.received

    def announce_alarm(self) -> None:
        if self._prompts.wanted and self._marlin:
            self.send(self._prompts.news())
        if self._lines:  # bCNC and UGS would take ALARM for the answer to the first of them
            return
        alarm = self._controller.alarm_for(self.job)
        if alarm is not None and alarm != self._announced and self.spoke:
            self.send(replies.alarm(alarm.code, alarm.reason, self._marlin))
        self._announced = alarm

    def step(self) -> bool:
        """Take the first line as far as it will go. False if there is nothing to do for now."""
        if self._gone and (self.job.overtaken or not self._lines):
            self._hosts.waiting_bytes -= len(self._lines)
            self._hosts.all.remove(self)
            self._controller.jobs.remove(self.job)
            return True
        if not self._lines:
            return False
        end = self._lines.index(b"\n")
        self._steps = self._steps or self._answer(bytes(self._lines[:end]))
        if (wait := next(self._steps, None)) is not None:
            self._keep_alive()
            return wait is Wait.NOTHING
        self._steps, self._command, self._keepalive_at = None, None, math.inf
        del self._lines[: end + 1]
        self._hosts.waiting_bytes -= end + 1
        self.job.answered += 1
        return True

    def _keep_alive(self) -> None:
        now = self._controller.clock()
        if now >= self._keepalive_at and self._marlin:
            self.send(replies.STILL_BUSY)
        if not now < self._keepalive_at < math.inf:
            self._keepalive_at = now + KEEPALIVE_S

    def _answer(self, line: bytes) -> Steps:
        number, kind, before, numbers = None, Kind.PROGRAM, b"", self._numbers
        self.job.begun = self.job.answered + 1
        try:
            if line == _STALE_FRAME:  # its host can send it again
                raise Damaged("checksum mismatch")
            if line in _NOT_WHOLE:
                raise Rejected(Code.TOO_LONG, _NOT_WHOLE[line])
            number, text = numbers.admit(line)
            self._marlin |= number is not None or text is None
            if text is not None:
                code = code_of(text)
                if code.startswith(("$", "M105", "M115", "M876")):
                    code = self._note_dialect(code, number)
                try:
                    command, kind = parse(code)
                except Rejected:
                    kind = kind_of_unparsed(code)
                    raise
                if self._controller.robot.tools and is_pen_code(command):
                    kind = Kind.PROGRAM
                self._command = command
                self._interpreter.jogs_to_edge = number is None  # a program that numbers its lines means its steps
                before = yield from self._run(command, kind)
            elif self.job.turned_away:  # M110 starts a new job, and nothing of the last one ran
                self.job.begin_again()
            ack = replies.accepted(numbers.echo(number), numbers.uses_crc)
        except Damaged as damage:
            self._marlin = True
            self.send(replies.resend(str(damage), numbers.last))
            return
        except Repeated:
            self.send(self._last_ack)
            return
        except Rejected as rejection:
            while kind is not Kind.QUERY and not self._controller.jobs.is_next(self.job):
                yield Wait.ROBOT
            if kind is Kind.PROGRAM and self._interpreter.dry_run is None and not self._gone_with_its_job:
                self._controller.refuse(self.job, str(rejection), turned_away=rejection.code is Code.BUSY)
            if self._prompts.wanted and self._marlin and numbers.echo(number) is None:
                ack = self._prompts.refused(str(rejection), ends_job=kind is Kind.PROGRAM) + replies.OK
            else:
                ack = replies.refused(rejection, self._marlin, numbers.echo(number), numbers.uses_crc)
        if number is not None:
            self._last_ack = ack
        self.send(before + ack)

    def _note_dialect(self, code: str, number: int | None) -> str:
        """Returns the code to run. OctoPrint's terminal sends `$X` unnumbered, so only a Grbl query ends its turn."""
        if number is None and (code[0] == "M" or not self._prompts.wanted or code in ("$$", "$G", "$I", "$#")):
            self._marlin = code[0] == "M"
        return self._prompts.in_place_of(code)

    @property
    def _gone_with_its_job(self) -> bool:
        return self._gone and self.job.overtaken

    def _run(self, command: Command, kind: Kind) -> Generator[Wait, None, bytes]:
        """Returns what comes before the `ok`."""
        job, controller = self.job, self._controller
        while not controller.jobs.is_next(job) and kind is not Kind.QUERY:
            yield Wait.ROBOT
        name = command.name if isinstance(command, System) else ""
        if name == "$C":
            return replies.lines([replies.message("Enabled" if self._interpreter.toggle_dry_run() else "Disabled")])
        interpreter = self._interpreter.dry_run or self._interpreter
        if name == "$PROGRAMS":
            return replies.lines([encode_programs(self._hosts.programs.names())])
        if name == "$RUN" and isinstance(command, System) and interpreter is not self._interpreter:
            yield from self._hosts.programs.check(command.argument, interpreter, job)
        elif interpreter is not self._interpreter:
            steps = interpreter.rehearse(command)
            while controller.aside(lambda: next(steps, None)) is not None:
                yield Wait.NOTHING
        elif kind is Kind.QUERY:
            yield from interpreter.run(command)
        else:
            try:
                yield from self._drive(command, kind, name)
            except Refused as refusal:
                raise rejection_of(refusal) from None
            except Rejected:
                if kind is not Kind.LIVE or job.overtaken or not job.jog_overtaken:
                    raise  # or else the key was let go while its jog was being planned, which is no error
        if not (name or interpreter.notes):
            return b""
        if name == "$RELOAD":
            self._hosts.info = queries.describe(controller)
        notes, interpreter.notes = interpreter.notes, []
        printer_host = self._marlin and not self._numbers.uses_crc
        answer = queries.answer(name, interpreter, job, self._hosts.info, printer_host)
        return replies.lines([*map(replies.message, notes), *answer])

    def _drive(self, command: Command, kind: Kind, name: str) -> Steps:
        """Run a command as part of the job. Whenever it has waited, it goes on only if no stop has come meanwhile."""
        job, controller = self.job, self._controller
        while kind is Kind.PROGRAM and self._hosts.programs.runs_for(job):
            yield Wait.ROBOT
        steps = self._start(command) if name == "$RUN" else self._interpreter.run(command)
        if job.overtaken:
            raise Rejected(Code.LOCKED, STOPPED)
        if kind is Kind.UNLOCK or name == "$H":
            controller.unlock(job, routine_only=name == "$H")
        if kind is Kind.UNLOCK:
            return
        if kind is Kind.SETTING and (controller.alarm or job.ended):  # such as the G90 that ends a sender's jog
            if says_m5(command) and controller.tools.stays_on:
                controller.require_no_alarm(job)
            yield from self._interpreter.run(without_m5(command))
            return
        if job.ended is not None or name != "$SLP":
            controller.require_no_alarm(job)
        job.under_way |= kind is not Kind.LIVE
        wait: Wait | None = Wait.NOTHING
        while not job.overtaken:
            if kind is Kind.LIVE and job.jog_overtaken:
                return
            if job.hold_overtaken and kind is Kind.PROGRAM and not only_waits(command):
                controller.apply_hold()
            if wait is Wait.TURN and not controller.take_turn(job):
                yield Wait.ROBOT
            elif (wait := next(steps, None)) is None:
                job.under_way &= not ends_program(command)
                return
            elif wait is not Wait.TURN:
                if self._gone and job.waiting == 1 and only_waits(command):  # for nobody, and before nothing
                    return
                yield wait
        raise Rejected(Code.LOCKED, STOPPED)

    def _start(self, command: Command) -> Steps:
        assert isinstance(command, System)
        yield from turn_when(lambda: self._controller.loop.at_rest)
        yield from self._hosts.programs.start(command.argument, self.job)
