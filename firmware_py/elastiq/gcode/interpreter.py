"""Commands become calls on the controller. Each runs as a generator that yields whenever it has to wait."""

from collections.abc import Iterator
from functools import partial

from elastiq.arrays import Floats
from elastiq.control.controller import Controller
from elastiq.control.virtual import VirtualController
from elastiq.gcode.blocks import Block, whole
from elastiq.gcode.commands import Command, Frame, Jog, JointJog, Joints, KeyLine, Output, Pose, ServoLine, ends_program
from elastiq.gcode.homing import WayHome
from elastiq.gcode.housekeeping import NO_TOOL, Housekeeping
from elastiq.gcode.keys import KeyTable
from elastiq.gcode.legs import run_walking
from elastiq.gcode.mends import rejection_of
from elastiq.gcode.modal import Modes
from elastiq.gcode.modes import Coordinates, only_words
from elastiq.gcode.outputs import set_output
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.servos import run_servo_line
from elastiq.gcode.steps import Steps, Wait, dwell, until
from elastiq.gcode.text import index_of_name
from elastiq.gcode.timing import dwell_s, wait_s
from elastiq.gcode.tools import ToolCodes
from elastiq.gcode.waits import InputWait, input_wait
from elastiq.gcode.walking import ChooseGait, Walk
from elastiq.gcode.words import STREAMS
from elastiq.motion.moves import BodyMove, JointMove, Line, Move, PoseMove, Refusal, Refused
from elastiq.realtime.states import State

_ARC_LETTERS, _CENTRE_LETTERS = frozenset("IJKR"), frozenset("IJK")
_NOT_JUST_MODES = frozenset(
    {"action", "dwell", "power", "servo", "finish", "end", "spindle", "output", "tool_change", "blending"}
)


class Interpreter:
    """One link's modes."""

    def __init__(self, controller: Controller) -> None:
        self.controller, self.coordinates = controller, Coordinates(controller)
        self.modes = self._defaults = Modes(default_feed_m_s=(controller.robot.gcode.default_feed_mm_min or 0) / 60_000)
        self.tools = ToolCodes(controller, self.coordinates, self._submit, self.tell)
        self.dry_run: Interpreter | None = None  # which takes the link's lines, in check mode
        self.notes: list[str] = []  # for the caller to pass on and clear
        self.last_move: Move | None = None  # the last one asked for, accepted or not
        self._told: set[str] = set()  # each note is given once a job
        self._has_tool = False
        self._keys = KeyTable(controller.robot)
        self.jogs_to_edge = False  # a relative jog that is too long is cut short, not refused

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
            while not self._at_rest():  # its queue is long, and the new feed is not for the moves in it
                yield self.controller.fast_forward()
        for wait in self.run(command):
            if wait is Wait.ROBOT:
                yield self.controller.fast_forward()

    def run(self, command: Command) -> Steps:
        """Raises Rejected, and then the modes are as they were."""
        try:
            if not isinstance(command, Block):
                self.tools.mind(command, self.modes)
            if isinstance(command, Block):
                yield from self._run_block(command)
            elif isinstance(command, Jog):
                yield from self._jog(command.block)
            elif isinstance(command, Joints):
                yield from self._move_joints(command)
            elif isinstance(command, JointJog):
                yield from self._jog_joints(command)
            elif isinstance(command, Pose):
                poses = list(self.controller.robot.poses)
                yield from self._go(PoseMove(poses[index_of_name(command.name, poses, "pose")], command.seconds))
            elif isinstance(command, Output):
                index = index_of_name(command.name, list(self.controller.robot.outputs), "output")
                yield from set_output(self.controller, index, command.on)
            elif isinstance(command, Frame):
                yield Wait.TURN
                yield from until(self._at_rest)
                self.notes += self.coordinates.set_frame(command, self.modes)
            elif isinstance(command, ServoLine):
                yield from run_servo_line(self.controller, command)
            elif isinstance(command, KeyLine):
                yield from self._take_keys(command)
            elif isinstance(command, Walk | ChooseGait):
                yield from run_walking(self.controller, command)
            elif isinstance(command, Housekeeping):
                yield from self._keep_house(command)
            elif command.name == "$USE":
                frames = self.controller.robot.frames
                name = list(frames)[index_of_name(command.argument, list(frames), "frame")]
                self.modes = self.modes._replace(system=frames[name])
            elif command.name == "$PEN":
                self.tools.expect(command.argument)
            else:
                yield from self._run_system(command.name)
        except Refused as refusal:
            rejection = self.controller.aside(partial(rejection_of, refusal))  # its advice can take a search
            if isinstance(command, Jog | JointJog) and refusal.kind is Refusal.TARGET:
                raise Rejected(Code.JOG_TARGET, str(rejection)) from None
            raise rejection from None

    def _keep_house(self, command: Housekeeping) -> Steps:
        if command.pen_angle is not None:
            yield from self.tools.m300(command.pen_angle, self.modes)
        if command.note and not (command.pen_angle is not None and self.controller.robot.tools):
            self.tell(command.note)
        if command.feed_percent is not None:
            self.controller.set_override(command.feed_percent)

    def tell(self, note: str) -> None:
        if note not in self._told:
            self._told.add(note)
            self.notes.append(note)

    def _run_system(self, name: str) -> Steps:
        if name == "$DEFAULTS":
            self.modes, self.coordinates.shifts = self._defaults, {}
            self._told, self._has_tool = set(), False
            self.tools.begin_job()
        elif name == "$GAIT":  # fit it now, so that the answer is ready
            self.controller.aside(self.controller.legs.walking.gait)
        elif name == "$H":
            yield from self._enable(confirmed=False)
            yield from self._go(PoseMove("park"))
            yield from until(self._at_rest)
        elif name == "$RELOAD":
            self.controller.reload_names()
        elif name == "$SLP":
            yield Wait.TURN
            yield from until(self._at_rest)
            self.controller.release()
            yield from until(self._at_rest)

    def _run_block(self, block: Block) -> Steps:
        if "input" in block.codes:
            yield from self._await_input(input_wait(block, self.controller.robot))
            return
        codes, modes = block.codes, self.modes.after(block)
        action = codes.get("action")
        if block.axes and None not in block.axes and action != "G10":
            limbs = [self.coordinates.limb_index(number, modes) for number in block.axes]
            modes = modes._replace(limb=limbs[0]) if len(limbs) == 1 else modes
        moves = self._asks_for_move(block, modes)
        self.tools.mind(block, modes)
        plain = _NOT_JUST_MODES.isdisjoint(codes)
        if not plain or (self.controller.robot.tools and ("S" in block.values or "T" in block.values)):
            yield from self._before_move(block, modes)
        if moves and action == "G101":
            yield from self._move_body(block, modes)
        elif moves:
            yield Wait.TURN
            if not self._has_room():
                yield from until(self._has_room)
            if self.tools.has_a_part(modes):
                yield from self.tools.move(block, modes, partial(setattr, self, "last_move"))
            else:
                self.last_move = move = self.coordinates.move(block, modes)
                self.controller.submit(move)
        if not plain or modes.tool != self.modes.tool or modes.spindle_speed > self.modes.spindle_speed:
            self._tell_of_tools(block, modes)
        if not plain:
            yield from self._after_move(block, modes)
        if not plain and ends_program(block):
            self.controller.set_override(100)
            self.controller.spins.stop()
            self.tools.begin_job()
            self._told, self._has_tool = set(), False
            modes = modes._replace(motion="G1", plane="G17", distance="G90", system="G54")
        if action not in STREAMS:
            self.modes = modes

    def _asks_for_move(self, block: Block, modes: Modes) -> bool:
        action, has_axes = block.codes.get("action"), any(block.axes.values())
        in_motion_mode = action is None or action == "G92.1"
        has_centre = not (_CENTRE_LETTERS if action == "G10" else _ARC_LETTERS).isdisjoint(block.values)
        if has_centre and not (in_motion_mode and modes.motion in ("G2", "G3")):
            raise Rejected(Code.UNUSED_WORD, "I, J, K and R belong to G2 and G3")
        if action in ("G101", *STREAMS) and not has_axes:
            raise Rejected(Code.NO_AXES, f"{action} needs an axis word")
        if modes.distance == "G91" and has_axes and (action in STREAMS or block.codes.get("base_frame") == "G53"):
            raise Rejected(Code.CONFLICT, "G53 and G102 are absolute, but G91 is in force; add G90")
        return action == "G101" or (in_motion_mode and (has_axes or has_centre))

    def _before_move(self, block: Block, modes: Modes) -> Steps:
        codes, action = block.codes, block.codes.get("action")
        in_ms = self.tools.heard_m300 and block.values.get("P", 0.0).is_integer()
        unit = self.controller.robot.gcode.dwell_unit or ("ms" if in_ms else None)
        seconds = dwell_s(block.values, unit) if "dwell" in codes else 0.0
        if codes.get("power") == "M17":
            yield from self._enable(confirmed=block.values.get("P") == 1)
        if "servo" in codes:
            yield from self._move_plain_servo(block)
        yield from self.tools.before_move(block, modes)
        if "dwell" in codes:
            yield from dwell(self.controller, seconds)
        if action in STREAMS:
            yield Wait.TURN
            yield from until(self._accepts_stream)
            self.controller.stream(self.coordinates.targets(block, modes), slide=action == "G102.1")
        elif action in ("G28", "G30"):
            yield from self._home(block, modes)
        elif action == "G92.1":
            self.coordinates.shifts.clear()
        elif action == "G10":
            yield Wait.TURN
            yield from until(self._at_rest)
            self.coordinates.set_work_offset(block, modes)
        elif action == "G92" and (block.axes or "E" not in block.values):
            yield Wait.TURN
            yield from until(self._has_room)  # while it brakes or streams, the end of the queue is not settled
            self.tools.set_shift(block, modes)

    def _home(self, block: Block, modes: Modes) -> Steps:
        yield from self.tools.leave_path(modes)
        if not (words := only_words(block)):
            yield from self._submit(PoseMove("park"))
            return
        if block.codes["action"] == "G30" and modes.distance == "G90" and (words.get(0) or words.get(1)):
            readings = "a way home on LinuxCNC, but a place to probe on Marlin"
            raise Rejected(Code.UNSUPPORTED, f"G30 with X or Y is {readings}; go there with G0, then send G28")
        yield Wait.TURN
        yield from until(self._has_room)
        (named,) = self.coordinates.targets(block, modes)
        way = WayHome(self.controller.planner, self.controller.queue_end(), named.limb)
        if any(words.values()):  # printers' files name an axis by a 0, which is no place to go
            self.controller.aside(lambda: way.pass_through(named))
        self.controller.aside(lambda: way.home(words))
        for move in way.moves:
            yield from self._submit(move)
        if way.note:
            self.tell(way.note)

    def _tell_of_tools(self, block: Block, modes: Modes) -> None:
        """The file asks for something that the robot will not do, though its path is still right."""
        tools = self.controller.robot.tools
        if not tools and (block.codes.get("spindle") in ("M3", "M4") or modes.spindle_speed > self.modes.spindle_speed):
            self.tell(f"M3, M4 and S do nothing: {NO_TOOL}")
        if modes.tool != self.modes.tool and len(tools) < 2:
            if self._has_tool:
                self.tell("T and M6 change no tool: the job goes on with the same one. M0 pauses for a change")
            self._has_tool = True
        corner_mm = self.controller.robot.motion.corner_tolerance_mm
        asked_mm = [1000 * modes.metres_a_unit * block.values[letter] for letter in "PQ" if letter in block.values]
        if "blending" in block.codes and (block.codes["blending"] == "G61" or any(mm < corner_mm for mm in asked_mm)):
            self.tell(f"G61 and G64 do nothing: corners are rounded by up to corner_tolerance_mm, here {corner_mm:g}")

    def _after_move(self, block: Block, modes: Modes) -> Steps:
        said = set(block.codes.values())
        if said & {"M18", "M84"} and "S" in block.values:
            yield Wait.TURN
            self.controller.set_idle_release(wait_s(block.values["S"]) or None)
            said -= {"M18", "M84"}
        if said & {"M18", "M84", "M2", "M30"}:
            yield from self.tools.turn_off(modes)
        elif "M0" in said:
            yield from self.tools.raise_pen(modes)
        if said & {"M18", "M84"}:
            yield Wait.TURN
            yield from until(self._at_rest)  # so that the job ahead runs as one, under the host timeout
            self.controller.park_and_release()
        if said & {"M18", "M84", "M400", "M0", "M2", "M30"}:
            yield from until(self._at_rest)
        if "M0" in said:
            yield Wait.TURN
            self.controller.hold()
            yield from until(lambda: not self.controller.loop.held)

    def _enable(self, confirmed: bool) -> Steps:
        yield Wait.TURN
        yield from until(self._accepts_stream)  # a release that is under way must end first
        self.controller.enable(confirmed)

    def _go(self, move: PoseMove | JointMove) -> Steps:
        yield from self.tools.leave_path(self.modes)
        yield from self._submit(move)

    def _submit(self, move: Move) -> Steps:
        yield Wait.TURN
        yield from until(self._has_room)
        self.last_move = move
        self.controller.submit(move)

    def _jog(self, block: Block) -> Steps:
        modes = self.modes.after(block)
        if block.codes.get("base_frame") == "G53":
            modes = modes._replace(distance="G90")
        yield Wait.TURN
        yield from until(self._accepts_jog)
        self.last_move = move = Line(self.coordinates.targets(block, modes), modes.feed())
        if not (self.jogs_to_edge and modes.distance == "G91"):
            self.controller.submit(move, jog=True)
        elif cause := self.controller.jog_to_edge(move):
            self.notes.append(f"the jog stops at the edge: {cause}")

    def _jog_joints(self, command: JointJog) -> Steps:
        steps = dict(self._joint_value(name, step) for name, step in command.steps.items())
        yield Wait.TURN
        yield from until(self._accepts_jog)
        start = self.controller.planned_joints()
        move = JointMove({joint: start[joint] + step for joint, step in steps.items()}, command.seconds)
        self.controller.submit(move, jog=True)

    def _move_joints(self, command: Joints) -> Steps:
        values = dict(self._joint_value(name, value) for name, value in command.values.items())
        if command.streamed:
            yield Wait.TURN
            yield from until(self._accepts_stream)
            self.controller.stream(joints=values)
        else:
            yield from self._go(JointMove(values, command.seconds))

    def _take_keys(self, line: KeyLine) -> Steps:
        if line.name == "$KEYS":
            self._keys.begin(line.argument)
        elif line.name == "$KEY":
            self._keys.add(line.argument)
            self.controller.busy_until = max(self.controller.busy_until, self.controller.clock())  # not idleness
        else:
            yield from self.tools.leave_path(self.modes)
            yield Wait.TURN
            yield from until(self._has_room)
            keys, note = self._keys.take(self.controller.planned_joints())
            self.controller.play(keys)
            self.notes += [note] * bool(note)

    def _move_body(self, block: Block, modes: Modes) -> Steps:
        legs = self.controller.legs
        yield Wait.TURN
        yield from until(lambda: self._has_room() or legs.take_body_at_once)
        self.last_move = move = self.coordinates.move(block, modes)
        assert isinstance(move, BodyMove)
        legs.move_body_at_once(move) if legs.take_body_at_once else self.controller.submit(move)

    def _move_plain_servo(self, block: Block) -> Steps:
        names = [servo.name for servo in self.controller.robot.servos if servo.plain]
        if "S" not in block.values:
            raise Rejected(Code.MISSING_WORD, "M280 needs an angle, as in M280 P0 S45")
        number = whole("P", block.values.get("P", 0.0))
        if number >= len(names):
            choices = ", ".join(f"P{index} is {name}" for index, name in enumerate(names)) or "this robot has none"
            raise Rejected(Code.UNSUPPORTED, f"there is no plain servo P{number}: {choices}")
        angle = dict([self._joint_value(names[number], block.values["S"])])
        self.tools.leave_to_m280(*angle)
        yield from self._submit(JointMove(angle, block.values.get("T", 0.0) / 1000))  # milliseconds, as in Marlin

    def _joint_value(self, name: str, value: float) -> tuple[int, float]:
        robot = self.controller.robot
        index = index_of_name(name, robot.joint_names, "joint")
        return index, value / float(robot.joint_scale[index])

    def _await_input(self, wait: InputWait) -> Steps:
        controller = self.controller
        yield from until(self._at_rest)
        if isinstance(controller, VirtualController):
            self.tell("waits on inputs were taken to end at once")
            return
        happened, give_up_at = wait.watch(controller.inputs), controller.clock() + wait.timeout_s
        while not happened():
            controller.busy_until = controller.clock()
            if controller.busy_until > give_up_at:
                raise wait.timed_out()
            yield Wait.ROBOT

    def _has_room(self) -> bool:
        controller = self.controller
        return (
            controller.accepts_moves and controller.loop.state is not State.JOGGING and not controller.has_enough_queued
        )

    def _accepts_jog(self) -> bool:
        return self.controller.accepts_moves and not self.controller.has_enough_queued

    def _accepts_stream(self) -> bool:
        return self.controller.accepts_stream

    def _at_rest(self) -> bool:
        return self.controller.loop.at_rest
