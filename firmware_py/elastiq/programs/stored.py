"""Programs that the robot keeps and runs with no host: started by a command, by a button or at boot."""

import logging
from functools import partial
from pathlib import Path

from elastiq.control.controller import Controller
from elastiq.control.jobs import Job
from elastiq.control.virtual import VirtualController
from elastiq.errors import ElastiqError
from elastiq.gcode.host import STOPPED
from elastiq.gcode.interpreter import Interpreter
from elastiq.gcode.mends import rejection_of
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, Wait
from elastiq.motion.moves import Refused
from elastiq.programs.flow import Step, find_program, lines_of, load_program, programs_in
from elastiq.programs.lines import BadLine, JobLine, PackedLines
from elastiq.programs.progress import Follower, Stopwatch
from elastiq.programs.rehearsal import Laps, as_stored, unattended_command
from elastiq.programs.survey import survey_job
from elastiq.realtime.states import State

log = logging.getLogger(__name__)

MAX_CHECKED_LINES = 1_000_000


class StoredPrograms:
    """One runs at a time, as one command of a job of its own, so any stop overtakes all that is left of it."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._folder = controller, controller.robot.programs_folder
        self._steps: Steps | None = None
        self._job = Job()
        self._caller: Job | None = None
        self._presses = dict.fromkeys(controller.robot.buttons, 0)
        self._boot_due = controller.robot.boot_program

    @property
    def is_busy(self) -> bool:
        return self._steps is not None

    def runs_for(self, job: Job) -> bool:
        return self._caller is job

    def names(self) -> list[str]:
        try:
            return list(programs_in(self._folder))
        except ElastiqError as error:
            raise Rejected(Code.UNSUPPORTED, str(error).rstrip(".")) from None

    def start(self, name: str, caller: Job | None) -> Steps:
        """Ends once the program has passed its check and begun. Raises Rejected, with nothing moved."""
        controller, jobs = self._controller, self._controller.jobs
        self._require_park(caller)
        job = jobs.add()
        job.received, job.under_way, job.heard_at, jobs.driver = 1, True, controller.clock(), job
        try:
            path, program = controller.aside(partial(self._load, name))
            watch = Stopwatch(virtual := VirtualController.after(controller))
            yield from self._check(path, program, Interpreter(virtual), job, watch)
        except BaseException:  # also when its caller leaves, and this generator is closed
            self._retire(job)
            jobs.driver = caller if jobs.driver is job else jobs.driver
            raise
        log.info("the program %s starts", path.stem)
        follower = Follower(controller, path.stem, watch.seconds)
        self._job, self._caller, self._steps = job, caller, self._run(path, program, follower)
        controller.progress = follower.progress()

    def check(self, name: str, interpreter: Interpreter, job: Job) -> Steps:
        """For a host in check mode."""
        path, program = self._controller.aside(partial(self._load, name))
        yield from self._check(
            path, program, Interpreter(interpreter.controller), job, Stopwatch(interpreter.controller)
        )

    def step(self) -> bool:
        """Take the program as far as it will go. False if there is nothing to do for now."""
        asked = self._asked_for()
        if self._steps is None and asked is not None:
            self._steps = self._start_unattended(*asked)
        if (steps := self._steps) is None:
            return False
        wait = next(steps, None)
        if wait is None and self._steps is steps:
            self._steps = None
        return wait is not Wait.ROBOT

    def _asked_for(self) -> tuple[str, str] | None:
        """A program's name, and who asks. A press that finds the robot busy is not kept for later."""
        asked, controller = None, self._controller
        for button, name in controller.robot.buttons.items():
            if (presses := controller.inputs.rises[button]) != self._presses[button]:
                self._presses[button], asked = presses, (name, f"by the button {button}")
        if self._boot_due is not None:
            name, self._boot_due = self._boot_due, None
            if doubt := controller.store.doubt:
                log.warning("the program %s does not start at boot: %s", name, doubt)
            else:
                asked = name, "at boot"
        return asked

    def _start_unattended(self, name: str, how: str) -> Steps:
        try:
            yield from self.start(name, None)
        except Rejected as rejection:
            log.warning("the program %s does not start %s: %s", name, how, rejection)

    def _require_park(self, caller: Job | None) -> None:
        controller, loop = self._controller, self._controller.loop
        try:
            controller.require_no_alarm()
        except Refused as refusal:
            raise rejection_of(refusal) from None
        if loop.held:
            raise Rejected(Code.BUSY, "the robot is on hold; resume it with ~")
        if not loop.at_rest or (caller is None and controller.jobs.is_in_use(controller.clock())):
            raise Rejected(Code.BUSY, "a host is driving the robot; wait for it, or stop it")
        if not controller.is_parked:
            mend = "put it there by hand, and send M17 P1" if loop.state is State.OFF else "send G28 first"
            raise Rejected(Code.LOCKED, f"a program starts only from park, and the robot is elsewhere; {mend}")

    def _load(self, name: str) -> tuple[Path, list[Step]]:
        try:
            program = load_program(path := find_program(self._folder, name))
            pen_lines = survey_job(path, program.lines).pen_lines
            return path, [PackedLines(path, (JobLine(path, 0, code, code, 0) for code in pen_lines)), *program.steps]
        except BadLine as bad:
            raise Rejected(Code.UNSUPPORTED, _where(bad)) from None
        except ElastiqError as error:
            raise Rejected(Code.UNSUPPORTED, str(error).rstrip(".")) from None

    def _check(self, path: Path, program: list[Step], interpreter: Interpreter, job: Job, watch: Stopwatch) -> Steps:
        lines = iter(as_stored(path, lines_of(program, Laps(interpreter, skips_finite=True, watch=watch))))
        next_line = partial(self._controller.aside, lambda: next(lines, None))  # the end of a lap takes a while
        try:
            for count, line in enumerate(iter(next_line, None)):
                if count > MAX_CHECKED_LINES:
                    raise line.bad(f"over {MAX_CHECKED_LINES:,} lines run by here, too many to check; shorten it")
                yield from self._rehearse(line, interpreter, job, watch)
        except BadLine as bad:
            raise Rejected(Code.BAD_TARGET, _where(bad)) from None
        has_button = path.stem.lower() in map(str.lower, self._controller.robot.buttons.values())
        if has_button and not interpreter.controller.is_parked:
            reason = f"{path.name} ends away from park, so its button would work only once; end it with G28 or M18"
            raise Rejected(Code.UNSUPPORTED, reason)

    def _rehearse(self, line: JobLine, interpreter: Interpreter, job: Job, watch: Stopwatch) -> Steps:
        batches, more = None, True
        while more:
            if job.overtaken:
                raise Rejected(Code.LOCKED, STOPPED)
            try:
                batches = batches or interpreter.rehearse(unattended_command(line))
                more = self._controller.aside(partial(next, batches, None)) is not None
            except Rejected as rejection:
                raise line.bad(str(rejection)) from None
            watch.count()
            yield Wait.NOTHING

    def _run(self, path: Path, program: list[Step], follower: Follower) -> Steps:
        controller, job, interpreter = self._controller, self._job, Interpreter(self._controller)
        try:
            for line in as_stored(path, lines_of(program)):
                if line.path == path and line.number:
                    follower.take_up(line.number)
                steps = interpreter.run(unattended_command(line))
                wait: Wait | None = Wait.NOTHING
                while wait is not None and not job.overtaken:
                    job.heard_at, controller.progress = controller.clock(), follower.progress()
                    if (wait := next(steps, None)) is not Wait.TURN:
                        yield wait or Wait.NOTHING
                if job.overtaken:
                    break
                while interpreter.notes:
                    log.info("%s, line %d: %s", line.path.name, line.number, interpreter.notes.pop(0))
        except Rejected as rejection:
            controller.refuse(job, _where(line.bad(str(rejection))), turned_away=False)
        if job.ended is not None and self._caller is not None:
            self._caller.end(job.ended)
        log.info("the program %s %s", path.stem, f"was cut short: {job.ended.reason}" if job.ended else "is done")
        controller.progress = self._caller = None
        self._retire(job)

    def _retire(self, job: Job) -> None:
        job.absent = True
        self._controller.jobs.remove(job)


def _where(bad: BadLine) -> str:
    return f"{bad.path.name}, line {bad.number}: {bad.reason}"
