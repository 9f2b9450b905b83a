"""What a job asks of the robot's tool, and the moves of a tool that lifts.

Files work a pen with M3 and M5, with a laser's S, with M300, with Z, or with nothing but the difference between G0 and
G1. So until a job names its tool, a pen is down for feed moves once there has been a rapid or a Z word.
"""

from collections.abc import Callable

from elastiq.control.controller import Controller
from elastiq.control.tools import Stylus
from elastiq.gcode.blocks import Block
from elastiq.gcode.modes import Coordinates, Modes
from elastiq.gcode.outputs import WITH_THE_NEXT_MOVE, output_of, set_output, standstill
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, Wait, dwell, until
from elastiq.gcode.words import tool_word
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import UP
from elastiq.motion.moves import Arc, JointMove, Line, Move, Rapid, Target
from elastiq.motion.travel import height_m, plan_each, raised, straight_to, way_over
from elastiq.realtime.states import State
from elastiq.robot.tools import Tool

X, Y, Z = range(3)
M300_SERVO_OFF = 255
LEVEL_M = 1e-6


class ToolCodes:
    """One link's. `submit` queues a move when there is room for it."""

    def __init__(self, controller: Controller, coordinates: Coordinates, submit: Callable[[Move], Steps]) -> None:
        self._controller, self._coordinates, self._submit = controller, coordinates, submit
        self._all, self._state = controller.robot.tools, controller.tools
        self.begin_job()

    def begin_job(self) -> None:
        self.heard_m300 = False  # so the file is a Marlin plotter's, and its dwells are in milliseconds
        self._code: str | None = None  # M3, M4 or M5, once the job has said one
        self._powered = True  # False after S0
        self._expected = self._by_hand = self._has_z = self._has_travelled = False
        self._in_use: Tool | None = None  # the one that this job has turned on
        self._due: dict[int, bool] = {}  # outputs to set as the next move begins
        self._stops = self._state.stops

    def take_over(self, other: "ToolCodes") -> None:
        self.heard_m300, self._code, self._powered = other.heard_m300, other.spindle_code, other._powered
        self._expected, self._has_z, self._has_travelled = other._expected, other._has_z, other._has_travelled

    def expect_codes(self) -> None:
        """The host has read ahead, and the job works its pen itself."""
        self._expected = True

    @property
    def spindle_code(self) -> str | None:
        self._mind_stops()
        return self._code

    def _mind_stops(self) -> None:
        """A stop is an M5, so that nothing comes on again by itself."""
        if self._stops != self._state.stops:
            self._stops, self._code, self._due = self._state.stops, self._code and "M5", {}

    def leave_to_m280(self, joint: int) -> None:
        """A job that moves a pen's servo itself gets no help with it."""
        self._by_hand |= any(tool.joint == joint for tool in self._all)

    def _tool(self, modes: Modes) -> Tool | None:
        if len(self._all) < 2:
            return self._all[0] if self._all else None
        if modes.tool > len(self._all):
            choices = ", ".join(f"T{number} is {tool.name}" for number, tool in enumerate(self._all, start=1))
            raise Rejected(Code.UNSUPPORTED, f"there is no tool T{modes.tool}: {choices}")
        return self._all[max(modes.tool - 1, 0)]

    # Codes.

    def before_move(self, block: Block, modes: Modes) -> Steps:
        self._mind_stops()
        if "output" in block.codes:
            index, on = output_of(block, self._controller.robot)
            if block.codes["output"] in WITH_THE_NEXT_MOVE:
                self._due[index] = on
            else:
                yield from set_output(self._controller, index, on)
        if (tool := self._tool(modes)) is None:
            return
        code, power = block.codes.get("spindle"), tool_word("S", block.codes, block.values)
        if self._in_use not in (None, tool):
            yield from self.turn_off(modes)
        if code is not None or power is not None:
            code, powered = code or self._code, power != 0
            on = powered and code in ("M3", "M4")
            # A pen that is up waits for its next stroke, unless it is asked for by name: S comes on rapids too.
            if code is not None and not (on and tool.pen and "spindle" not in block.codes):
                yield from self._work(tool, on, modes)
            self._code, self._powered = code, powered

    def m300(self, angle: float, modes: Modes) -> Steps:
        self._mind_stops()
        self.heard_m300 = True
        if (tool := self._tool(modes)) is not None:
            on = angle != M300_SERVO_OFF and abs(angle - tool.m300[0]) < abs(angle - tool.m300[1])
            yield from self._work(tool, on, modes)
            self._code, self._powered = "M3" if on else "M5", True

    def turn_off(self, modes: Modes) -> Steps:
        if self._in_use is not None:
            yield from self._work(self._in_use, False, modes)
        self._code = self._code and "M5"

    def raise_pen(self, modes: Modes) -> Steps:
        """It comes down again for the next stroke."""
        if self._in_use is not None and self._in_use.pen and not self._by_hand:
            yield from self._work(self._in_use, False, modes)

    def leave_path(self, modes: Modes) -> Steps:
        """Before a pose, a joint move or the way home."""
        yield from self.raise_pen(modes)
        yield from self._set_due()

    def _set_due(self) -> Steps:
        self._mind_stops()
        while self._due:
            yield from set_output(self._controller, *self._due.popitem())

    def _work(self, tool: Tool, on: bool, modes: Modes) -> Steps:
        controller = self._controller
        yield Wait.TURN
        if tool.output is not None:
            yield from set_output(controller, tool.output, on)
        elif on or controller.loop.state is not State.OFF:
            yield from until(lambda: controller.accepts_moves)
            if (move := self._stroke(tool, on, modes)) is not None:
                yield from standstill(controller)
                stylus = self._state.stylus_at(controller.queue_end())
                yield from self._submit(move)
                if tool.lift_m and stylus is not None:
                    self._note_place(tool, stylus.on_path)
                yield from dwell(controller, tool.settle_s)
        self._in_use = tool if on else None

    def _stroke(self, tool: Tool, on: bool, modes: Modes) -> Move | None:
        """The move that turns a servo or a lift on or off, unless it is so already, or is on no job's path."""
        end = self._controller.queue_end()
        if tool.joint is not None:
            angle = tool.angles_rad[on]
            return None if abs(end.point[tool.joint] - angle) < 1e-9 else JointMove({tool.joint: angle})
        stylus = self._state.stylus_at(end)
        if not tool.lift_m or stylus is None or stylus.limb != tool.limb or (stylus.tip == stylus.on_path) == on:
            return None
        place = stylus.on_path if on else raised(stylus.on_path, self._up(tool.limb, modes), tool.lift_m)
        return straight_to(Target(tool.limb, place))

    def _note_place(self, tool: Tool, on_path: Vector) -> None:
        self._state.stylus = Stylus(tool.limb, self._controller.queue_end().tips[tool.limb].xyz, on_path)

    def _up(self, limb: int, modes: Modes) -> Vector:
        sheet = self._coordinates.sheet(limb, modes.system)
        return UP if sheet is None else sheet.axes[Z]

    # Moves.

    def has_a_part(self, modes: Modes) -> bool:
        """False if a move needs nothing of `move`."""
        if self._all or self._due:
            return True
        return modes.motion == "G0" and self._coordinates.sheet(modes.limb, modes.system) is not None

    def set_shift(self, block: Block, modes: Modes) -> None:
        """G92 names the point under a lifted tip."""
        with self._coordinates.starting_from(self._state.stylus_at(self._controller.queue_end())):
            self._coordinates.set_shift(block, modes)
        self._has_z |= any(Z in words for words in block.axes.values())

    def move(self, block: Block, modes: Modes, on_asked: Callable[[Move], None]) -> Steps:
        """Queue a block's move, with what the tool must do first. It is all planned before any of it runs."""
        controller, tool, in_base = self._controller, self._tool(modes), "base_frame" in block.codes
        code = self.spindle_code
        if tool is not None and not ((tool.pen or tool.lift_m) and (code or not in_base)):
            tool = None
        has_z = self._has_z or (not in_base and any(Z in words for words in block.axes.values()))
        if tool is not None and tool.pen and not (has_z or in_base):
            block = self._on_the_sheet(block, modes, tool)
        end = controller.queue_end()
        stylus = self._state.stylus_at(end) if tool is not None and tool.lift_m else None
        with self._coordinates.starting_from(stylus):
            move = self._coordinates.move(block, modes)
        on_asked(move)
        named = (move.target,) if isinstance(move, Arc) else move.targets if isinstance(move, Line | Rapid) else ()
        aim = next((target for target in named if tool is not None and target.limb == tool.limb), None)
        on, base, first = False, None, None
        if tool is not None and aim is not None:
            if code is None:
                on = tool.pen and not self._expected and (has_z or self._has_travelled)
            on = (on or (code in ("M3", "M4") and self._powered)) and not (tool.pen and isinstance(move, Rapid))
            base, up = aim.xyz, self._up(tool.limb, modes)
            first = None if self._by_hand else self._stroke(tool, on, modes)
            if tool.lift_m and not on:
                move, here = _lifted(move, tool, up), end.tips[tool.limb].xyz
                if stylus is None and height_m(here, aim.xyz, up) < tool.lift_m - LEVEL_M:  # it may be on the paper
                    first = straight_to(Target(tool.limb, raised(here, up, tool.lift_m)))
        moves = [move]
        if first is not None or isinstance(move, Rapid):
            controller.require_no_alarm()
            if controller.loop.state is not State.OFF:  # which `submit` refuses in better words
                moves = controller.aside(lambda: self._way(first, move, base, in_base, modes))
        if tool is not None and aim is not None:
            if first is not None and tool.lift_m and stylus is None:
                yield from self._submit(first)
            elif first is not None or tool.output is not None:
                yield from self._work(tool, on, modes)
            self._in_use = tool if on else None
        yield from self._set_due()
        for each in moves:
            yield from self._submit(each)
        if tool is not None and aim is not None and tool.lift_m:
            self._note_place(tool, aim.xyz)
        self._has_z, self._has_travelled = has_z, self._has_travelled or (isinstance(move, Rapid) and not in_base)

    def _on_the_sheet(self, block: Block, modes: Modes, tool: Tool) -> Block:
        """A job that gives no Z is a drawing, and lies at Z 0 of a work frame that has been given a height."""
        offset = self._coordinates.work_offset(tool.limb, modes.system)
        if modes.distance == "G91" or block.codes.get("action") == "G101" or not (offset[Z] or offset[6:]):
            return block
        axes = dict(block.axes)
        for number, words in axes.items():
            if (X in words or Y in words) and self._coordinates.limb_index(number, modes) == tool.limb:
                axes[number] = {**words, Z: 0.0}
        return block._replace(axes=axes)

    def _way(self, first: Move | None, move: Move, base: Vector | None, in_base: bool, modes: Modes) -> list[Move]:
        """The moves that stand for `move`. `base` is a point of a pen's paper, in case no frame gives one."""
        planner = self._controller.planner
        start = plan_each(planner, [] if first is None else [first], self._controller.queue_end())
        if isinstance(move, Rapid) and len(move.targets) == 1:
            (target,) = move.targets
            sheet = None if in_base else self._coordinates.sheet(target.limb, modes.system)
            if base := (base if sheet is None else sheet.origin):
                return way_over(planner, target, start, base, self._up(target.limb, modes))
        if first is not None:
            planner.plan(move, start)
        return [move]


def _lifted(move: Move, tool: Tool, up: Vector) -> Move:
    def lift(target: Target) -> Target:
        return target._replace(xyz=raised(target.xyz, up, tool.lift_m)) if target.limb == tool.limb else target

    if isinstance(move, Arc):
        return move._replace(target=lift(move.target), centre=raised(move.centre, up, tool.lift_m))
    assert isinstance(move, Line | Rapid)
    return move._replace(targets=tuple(map(lift, move.targets)))
