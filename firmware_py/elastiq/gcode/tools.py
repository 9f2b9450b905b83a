"""What a job asks of the robot's tool, and the moves of a tool that lifts.

Files work a pen with M3 and M5, with a laser's S, with M300, with Z, or with nothing but the difference between G0 and
G1. So until a job names its tool, a pen is down for feed moves once there has been a rapid or a Z word.
"""

import copy
from collections.abc import Callable
from functools import partial

import msgspec

from elastiq.control.controller import Controller
from elastiq.control.tools import Stylus
from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import Command
from elastiq.gcode.modal import Modes
from elastiq.gcode.modes import Coordinates, only_words
from elastiq.gcode.outputs import WITH_THE_NEXT_MOVE, output_of, set_output, standstill
from elastiq.gcode.paper import Paper
from elastiq.gcode.plotting import X, Y, Z
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, Wait, dwell, until
from elastiq.gcode.words import tool_word
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import UP
from elastiq.motion.moves import Arc, JointMove, Line, Move, Rapid, Refusal, Refused, Target, targets_of
from elastiq.motion.travel import height_m, plan_each, raised, straight_to, way_over
from elastiq.realtime.states import State
from elastiq.robot.tools import Tool

M300_SERVO_OFF = 255
LEVEL_M = 1e-6


class ToolCodes:
    """One link's. `submit` queues a move when there is room for it, and `tell` gives the user a note."""

    def __init__(
        self,
        controller: Controller,
        coordinates: Coordinates,
        submit: Callable[[Move], Steps],
        tell: Callable[[str], None],
    ) -> None:
        self._controller, self._coordinates, self._submit = controller, coordinates, submit
        self._all, self._state = controller.robot.tools, controller.tools
        self._tell = tell
        self.begin_job()

    def begin_job(self) -> None:
        self.heard_m300 = False  # so the file is a Marlin plotter's, and its whole dwells are in milliseconds
        self._code: str | None = None  # M3, M4 or M5, once the job has said one
        self._powered = True  # False after S0
        self._by_hand = self._has_z = self._has_xy = False
        self._has_travelled = False
        self._paper = Paper(self._controller, self._coordinates)
        self._owed_z_m: float | None = None  # see `_only_gets_clear`
        self._in_use: Tool | None = None  # the one that this job has turned on
        self._due: dict[int, bool] = {}  # outputs to set as the next move begins
        self._stops = self._state.stops

    def take_over(self, other: "ToolCodes") -> None:
        self.heard_m300, self._code, self._powered = other.heard_m300, other.spindle_code, other._powered
        self._has_z, self._has_travelled = other._has_z, other._has_travelled
        self._paper.habits, self._paper.downward = set(other._paper.habits), copy.copy(other._paper.downward)

    def expect(self, habit: str) -> None:
        """The host has read ahead. With no habit named, the job works its pen itself."""
        self._paper.expect(habit)

    def mind(self, command: Command, modes: Modes) -> None:
        """Before each command. Raises Rejected if it would drag a pen."""
        if self._controller.robot.limbs:
            tools = self._all  # a T that names no tool is refused elsewhere
            has_pen = bool(tools) and tools[max(min(modes.tool, len(tools)) - 1, 0)].pen
            if note := self._paper.mind(command, modes, has_pen):
                self._tell(note)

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
            # So it does in a file's header, where it would mark the place at which the last job ended.
            waits = "spindle" not in block.codes or ("" in self._paper.habits and not self._has_xy)
            if code is not None and not (on and tool.pen and waits):
                yield from self._work(tool, on, modes)
            self._code, self._powered = code, powered

    def m300(self, angle: float, modes: Modes) -> Steps:
        self._mind_stops()
        if (tool := self._tool(modes)) is not None:
            self.heard_m300 = True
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
        """False if a move needs nothing of `move`. With no tool, that minds a sheet's rapids and its first Z."""
        if self._all or self._due or self._owed_z_m is not None:
            return True
        return (modes.motion == "G0" or not self._has_z) and self._coordinates.sheet(
            modes.limb, modes.system
        ) is not None

    def set_shift(self, block: Block, modes: Modes) -> None:
        """G92 names the point under a lifted tip."""
        with self._coordinates.starting_from(self._state.stylus_at(self._controller.queue_end())):
            self._coordinates.set_shift(block, modes)
        self._has_z |= any(Z in words for words in block.axes.values())

    def move(self, block: Block, modes: Modes, on_asked: Callable[[Move], None]) -> Steps:
        """Queue a block's move, as the file's habits mean it."""
        tool, paper = self._tool(modes), self._paper
        if paper.habits and tool is not None and tool.pen and "base_frame" not in block.codes:
            if "ZDOWN" in paper.habits:
                self._tell("the job's Z points down, so it only lifts and lowers the pen, which draws at Z 0")
                level = {limb: _without_z(words) for limb, words in block.axes.items()}
                if block.axes and not any(level.values()):
                    yield from self._work(tool, paper.downward.is_down, modes)
                    self._code, self._powered = "M3" if paper.downward.is_down else "M5", True
                    return
                block = block._replace(axes=level)
            if "RELATIVE" in paper.habits and not self._has_xy and paper.has_height(tool.limb, modes):
                self._tell("the job's moves are relative, so it starts from X0 Y0 of the sheet")
                to_origin = Block({}, {}, {tool.limb + 1: {X: 0.0, Y: 0.0}})
                yield from self._move(to_origin, modes._replace(motion="G0", distance="G90"), on_asked)
        yield from self._move(block, modes, on_asked)

    def _move(self, block: Block, modes: Modes, on_asked: Callable[[Move], None]) -> Steps:
        """With what the tool must do first. It is all planned before any of it runs."""
        controller, in_base = self._controller, "base_frame" in block.codes
        tool, axes = self._tool(modes), {axis for words in block.axes.values() for axis in words if not in_base}
        if tool is not None and not ((tool.pen or tool.lift_m) and (self.spindle_code or not in_base)):
            tool = None
        if Z not in axes and not in_base:
            block = self._with_z(block, modes, tool)
        stylus = self._state.stylus_at(controller.queue_end()) if tool is not None and tool.lift_m else None
        with self._coordinates.starting_from(stylus):
            move = self._coordinates.move(block, modes)
        on_asked(move)
        aim = next((target for target in targets_of(move) if tool is not None and target.limb == tool.limb), None)
        on, first, moves = False, None, [move]
        if tool is not None and aim is not None:
            on = self._is_down_for(tool, move, Z in axes)
            first, moves = (
                self._first(tool, on, aim, modes),
                [move if on else _lifted(move, tool, self._up(aim.limb, modes))],
            )
        arrives = aim is not None and not (on or self._has_xy)  # from anywhere, and with the pen up
        if (first is not None or arrives or isinstance(move, Rapid)) and controller.loop.state is not State.OFF:
            controller.require_no_alarm()
            try:
                moves = controller.aside(partial(self._way, first, moves[0], aim, arrives, in_base, modes))
            except Refused as refusal:
                if not (refusal.kind is Refusal.TARGET and axes == {Z} and self._only_gets_clear(move, modes)):
                    raise
                self._owed_z_m, self._has_z = only_words(block)[Z] * modes.metres_a_unit, True
                self._tell("the job's first Z is out of reach from here, so the tip goes to it with the first X or Y")
                return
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
        if not in_base:
            self._has_z, self._has_xy = self._has_z or Z in axes, self._has_xy or X in axes or Y in axes
            self._has_travelled |= isinstance(move, Rapid)
            self._owed_z_m = None

    def _with_z(self, block: Block, modes: Modes, tool: Tool | None) -> Block:
        """A pen's job that gives no Z is a drawing, and lies at Z 0 of a work frame that has been given a height."""
        if self._owed_z_m is not None:
            if modes.distance == "G91" or modes.motion not in ("G0", "G1"):
                raise Rejected(Code.BAD_TARGET, "the job's first Z was out of reach; go to an absolute X and Y first")
            limb, z = modes.limb, self._owed_z_m / modes.metres_a_unit
        elif tool is None or not tool.pen or self._has_z or modes.distance == "G91" or "action" in block.codes:
            return block
        else:
            limb, z = tool.limb, 0.0
            if not self._paper.has_height(limb, modes):
                return block
        axes = dict(block.axes)
        for number, words in axes.items():
            if (X in words or Y in words) and self._coordinates.limb_index(number, modes) == limb:
                axes[number] = {**words, Z: z}
        return block._replace(axes=axes)

    def _only_gets_clear(self, move: Move, modes: Modes) -> bool:
        """Files open with `G0 Z5`, to rise off the work. An arm at park is well above that, and far to one side."""
        sheet, targets = self._coordinates.sheet(modes.limb, modes.system), targets_of(move)
        if sheet is None or self._has_xy or modes.distance == "G91" or len(targets) != 1:
            return False
        here = self._controller.queue_end().tips[targets[0].limb].xyz
        return 0.0 < height_m(targets[0].xyz, sheet.origin, sheet.axes[Z]) < height_m(here, sheet.origin, sheet.axes[Z])

    def _is_down_for(self, tool: Tool, move: Move, gives_z: bool) -> bool:
        if tool.pen and isinstance(move, Rapid):
            return False
        if self._code is not None:
            return self._code != "M5" and self._powered
        return tool.pen and "" not in self._paper.habits and (gives_z or self._has_z or self._has_travelled)

    def _first(self, tool: Tool, on: bool, aim: Target, modes: Modes) -> Move | None:
        """What a servo or a lift must do before the move to `aim`."""
        end = self._controller.queue_end()
        if tool.lift_m and not on and self._state.stylus_at(end) is None:
            here, up = end.tips[tool.limb].xyz, self._up(tool.limb, modes)
            if height_m(here, aim.xyz, up) < tool.lift_m - LEVEL_M:  # it may be on the paper
                return straight_to(Target(tool.limb, raised(here, up, tool.lift_m)))
        return None if self._by_hand else self._stroke(tool, on, modes)

    def _way(
        self, first: Move | None, move: Move, aim: Target | None, arrives: bool, in_base: bool, modes: Modes
    ) -> list[Move]:
        """The moves that stand for `move`. `aim` is a point of a pen's paper, in case no frame gives one."""
        planner = self._controller.planner
        start = plan_each(planner, [] if first is None else [first], self._controller.queue_end())
        if (isinstance(move, Rapid) or (arrives and isinstance(move, Line))) and len(move.targets) == 1:
            limb = move.targets[0].limb
            sheet = None if in_base else self._coordinates.sheet(limb, modes.system)
            if base := (aim and aim.xyz) if sheet is None else sheet.origin:
                line = move if isinstance(move, Line) else straight_to(move.targets[0])
                return way_over(planner, line, start, base, self._up(limb, modes))
        if first is not None:
            planner.plan(move, start)
        return [move]


def _without_z(words: dict[int, float]) -> dict[int, float]:
    return {axis: value for axis, value in words.items() if axis != Z}


def _lifted(move: Move, tool: Tool, up: Vector) -> Move:
    def lift(target: Target) -> Target:
        return target._replace(xyz=raised(target.xyz, up, tool.lift_m)) if target.limb == tool.limb else target

    if isinstance(move, Arc):
        return msgspec.structs.replace(move, target=lift(move.target), centre=raised(move.centre, up, tool.lift_m))
    assert isinstance(move, Line | Rapid)
    return msgspec.structs.replace(move, targets=tuple(map(lift, move.targets)))
