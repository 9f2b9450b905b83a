"""Hands each command to what runs it, as a generator that yields whenever it has to wait."""

from collections.abc import Iterator
from functools import partial

from elastiq.arrays import Floats
from elastiq.control.controller import Controller
from elastiq.control.virtual import VirtualController
from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import Command, Frame, Jog, JointJog, Joints, KeyLine, Output, Pose, ServoLine, System
from elastiq.gcode.context import Context
from elastiq.gcode.execution import run_block, run_jog
from elastiq.gcode.housekeeping import Housekeeping
from elastiq.gcode.joints import jog_joints, move_joints
from elastiq.gcode.keys import KeyTable
from elastiq.gcode.legs import run_walking
from elastiq.gcode.mends import rejection_of
from elastiq.gcode.outputs import set_output
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.servos import run_servo_line
from elastiq.gcode.steps import Steps, Wait, turn_when, until
from elastiq.gcode.text import index_of_name
from elastiq.gcode.walking import ChooseGait, Walk
from elastiq.motion.moves import PoseMove, Refusal, Refused


class Interpreter(Context):
    """One link's."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.dry_run: Interpreter | None = None  # which takes the link's lines, in check mode
        self._defaults, self._keys = self.modes, KeyTable(controller.robot)

    def toggle_dry_run(self) -> bool:
        """A dry run starts from the end of the queue, with these modes."""
        if self.dry_run is None:
            self.dry_run = Interpreter(VirtualController.after(self.controller))
            self.dry_run.modes, self.dry_run.coordinates.shifts = self.modes, dict(self.coordinates.shifts)
            self.dry_run.tools.take_over(self.tools)
        else:
            self.dry_run = None
        return self.dry_run is not None

    def rehearse(self, command: Command) -> Iterator[Floats]:
        """`run` on a virtual controller, whose clock skips the waits. Yields what each `fast_forward` returns."""
        assert isinstance(self.controller, VirtualController)
        if isinstance(command, Housekeeping) and command.feed_percent not in (None, self.controller.override_percent):
            while not self.at_rest():  # its queue is long, and the new feed is not for the moves in it
                yield self.controller.fast_forward()
        for wait in self.run(command):
            if wait is Wait.ROBOT:
                yield self.controller.fast_forward()

    def run(self, command: Command) -> Steps:
        """Raises Rejected, and then the modes are as they were."""
        try:
            yield from run_block(self, command) if isinstance(command, Block) else self._run_other(command)
        except Refused as refusal:
            rejection = self.controller.aside(partial(rejection_of, refusal))  # its advice can take a search
            if isinstance(command, Jog | JointJog) and refusal.kind is Refusal.TARGET:
                raise Rejected(Code.JOG_TARGET, str(rejection)) from None
            raise rejection from None

    def _run_other(self, command: Command) -> Steps:
        self.tools.mind(command, self.modes)
        if isinstance(command, Jog):
            yield from run_jog(self, command.block)
        elif isinstance(command, Joints):
            yield from move_joints(self, command)
        elif isinstance(command, JointJog):
            yield from jog_joints(self, command)
        elif isinstance(command, Pose):
            poses = list(self.controller.robot.poses)
            yield from self.go(PoseMove(poses[index_of_name(command.name, poses, "pose")], command.seconds))
        elif isinstance(command, Output):
            index = index_of_name(command.name, list(self.controller.robot.outputs), "output")
            yield from set_output(self.controller, index, command.on)
        elif isinstance(command, Frame):
            yield from turn_when(self.at_rest)
            self.notes += self.coordinates.set_frame(command, self.modes)
        elif isinstance(command, ServoLine):
            yield from run_servo_line(self.controller, command)
        elif isinstance(command, KeyLine):
            yield from self._take_keys(command)
        elif isinstance(command, Walk | ChooseGait):
            yield from run_walking(self.controller, command)
        elif isinstance(command, Housekeeping):
            yield from self._keep_house(command)
        elif isinstance(command, System):
            yield from self._run_system(command.name, command.argument)

    def _run_system(self, name: str, argument: str) -> Steps:
        if name == "$DEFAULTS":
            self.modes, self.coordinates.shifts = self._defaults, {}
            self.begin_job()
        elif name == "$USE":
            self.modes = self.modes._replace(system=self.coordinates.system_named(argument))
            self.knows_frame = True
        elif name == "$PEN":
            self.tools.expect(argument)
        elif name == "$GAIT":  # fit it now, so that the answer is ready
            self.controller.aside(self.controller.legs.walking.gait)
        elif name == "$H":
            yield from self.enable(confirmed=False)
            yield from self.go(PoseMove("park"))
            yield from until(self.at_rest)
        elif name == "$RELOAD":
            self.controller.reload_names()
        elif name == "$SLP":
            yield from turn_when(self.at_rest)
            self.controller.release()
            yield from until(self.at_rest)

    def _keep_house(self, command: Housekeeping) -> Steps:
        if command.pen_angle is not None:
            yield from self.tools.m300(command.pen_angle, self.modes)
        if command.note and not (command.pen_angle is not None and self.controller.robot.tools):
            self.tell(command.note)
        if command.feed_percent is not None:
            self.controller.set_override(command.feed_percent)

    def _take_keys(self, line: KeyLine) -> Steps:
        if line.name == "$KEYS":
            self._keys.begin(line.argument)
        elif line.name == "$KEY":
            self._keys.add(line.argument)
            self.controller.busy_until = max(self.controller.busy_until, self.controller.clock())  # not idleness
        else:
            yield from self.tools.leave_path(self.modes)
            yield from turn_when(self.has_room)
            keys, note = self._keys.take(self.controller.planned_joints())
            self.controller.play(keys)
            self.notes += [note] * bool(note)
