"""Running a block: what its codes do, and in which order."""

from functools import partial

from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import ends_program
from elastiq.gcode.context import Context
from elastiq.gcode.homing import go_home
from elastiq.gcode.housekeeping import NO_TOOL
from elastiq.gcode.joints import move_plain_servo
from elastiq.gcode.modal import Modes
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, Wait, dwell, turn_when, until
from elastiq.gcode.timing import dwell_s, wait_s
from elastiq.gcode.waits import await_input
from elastiq.gcode.words import STREAMS
from elastiq.motion.moves import BodyMove, Line

_ARC_LETTERS, _CENTRE_LETTERS = frozenset("IJKR"), frozenset("IJK")
_BESIDE_THE_MOVE = frozenset(
    {"dwell", "power", "servo", "finish", "end", "spindle", "output", "tool_change", "blending"}
)


def run_block(context: Context, block: Block) -> Steps:
    controller, (codes, values, axes) = context.controller, block
    if "input" in codes:
        yield from await_input(context, block)
        return
    action, modes = codes.get("action"), context.modes.after(block)
    if None not in axes and action != "G10":
        for number in axes:
            if (limb := context.coordinates.limb_index(number, modes)) != modes.limb and len(axes) == 1:
                modes = modes._replace(limb=limb)
    moves = _asks_for_move(block, modes)
    context.tools.mind(block, modes)
    plain = _BESIDE_THE_MOVE.isdisjoint(codes)
    if not plain or (controller.robot.tools and ("S" in values or "T" in values)):
        yield from _before_move(context, block, modes)
    if action in STREAMS:
        yield from turn_when(context.accepts_stream)
        controller.stream(context.coordinates.targets(block, modes), slide=action == "G102.1")
    elif action is not None:
        yield from _act(context, action, block, modes)
    if moves:
        yield from turn_when(context.has_room)
        if context.tools.has_a_part(modes):
            if not context.knows_frame and "base_frame" not in block.codes and modes.distance == "G90":
                context.knows_frame = True
                context.notes += context.coordinates.other_frames(modes.system)
            yield from context.tools.move(block, modes, partial(setattr, context, "last_move"))
        else:
            context.last_move = move = context.coordinates.move(block, modes)
            controller.submit(move)
    if not plain or "S" in values or "T" in values:
        _tell_of_tools(context, block, modes)
    if not plain:
        yield from _after_move(context, block, modes)
        if ends_program(block):
            controller.set_override(100)
            controller.spins.stop()
            context.begin_job()
            modes = modes._replace(motion="G1", plane="G17", distance="G90", system="G54")
    if action not in STREAMS:
        context.modes = modes


def run_jog(context: Context, block: Block) -> Steps:
    modes = context.modes.after(block)
    if block.codes.get("base_frame") == "G53":
        modes = modes._replace(distance="G90")
    yield from turn_when(context.accepts_jog)
    context.last_move = move = Line(context.coordinates.targets(block, modes), modes.feed())
    if not (context.jogs_to_edge and modes.distance == "G91"):
        context.controller.submit(move, jog=True)
    elif cause := context.controller.jog_to_edge(move):
        context.notes.append(f"the jog stops at the edge: {cause}")


def _asks_for_move(block: Block, modes: Modes) -> bool:
    """Whether it has a move of the motion mode's."""
    action, has_axes = block.codes.get("action"), any(block.axes.values())
    in_motion_mode = action is None or action == "G92.1"
    has_centre = not (_CENTRE_LETTERS if action == "G10" else _ARC_LETTERS).isdisjoint(block.values)
    if has_centre and not (in_motion_mode and modes.motion in ("G2", "G3")):
        raise Rejected(Code.UNUSED_WORD, "I, J, K and R belong to G2 and G3")
    if action in ("G101", *STREAMS) and not has_axes:
        raise Rejected(Code.NO_AXES, f"{action} needs an axis word")
    if modes.distance == "G91" and has_axes and (action in STREAMS or block.codes.get("base_frame") == "G53"):
        raise Rejected(Code.CONFLICT, "G53 and G102 are absolute, but G91 is in force; add G90")
    return in_motion_mode and (has_axes or has_centre)


def _before_move(context: Context, block: Block, modes: Modes) -> Steps:
    codes = block.codes
    in_ms = context.tools.heard_m300 and block.values.get("P", 0.0).is_integer()
    unit = context.controller.robot.gcode.dwell_unit or ("ms" if in_ms else None)
    seconds = dwell_s(block.values, unit) if "dwell" in codes else 0.0
    if codes.get("power") == "M17":
        yield from context.enable(confirmed=block.values.get("P") == 1)
    if "servo" in codes:
        yield from move_plain_servo(context, block)
    yield from context.tools.before_move(block, modes)
    if "dwell" in codes:
        yield from dwell(context.controller, seconds)


def _act(context: Context, action: str, block: Block, modes: Modes) -> Steps:
    if action == "G101":
        yield from _move_body(context, block, modes)
    elif action in ("G28", "G30"):
        yield from go_home(context, block, modes)
    elif action == "G92.1":
        context.coordinates.shifts.clear()
    elif action == "G10":
        yield from turn_when(context.at_rest)
        context.coordinates.set_work_offset(block, modes)
    elif action == "G92" and (block.axes or "E" not in block.values):
        yield from turn_when(context.has_room)  # while it brakes or streams, the end of the queue is not settled
        context.tools.set_shift(block, modes)


def _move_body(context: Context, block: Block, modes: Modes) -> Steps:
    legs = context.controller.legs
    yield from turn_when(lambda: context.has_room() or legs.take_body_at_once)
    context.last_move = move = context.coordinates.move(block, modes)
    assert isinstance(move, BodyMove)
    legs.move_body_at_once(move) if legs.take_body_at_once else context.controller.submit(move)


def _tell_of_tools(context: Context, block: Block, modes: Modes) -> None:
    """The file asks for something that the robot will not do, though its path is still right."""
    tools = context.controller.robot.tools
    if not tools and (block.codes.get("spindle") in ("M3", "M4") or modes.spindle_speed > context.modes.spindle_speed):
        context.tell(f"M3, M4 and S do nothing: {NO_TOOL}")
    if modes.tool != context.modes.tool and len(tools) < 2:
        if context.has_tool:
            context.tell("T and M6 change no tool: the job goes on with the same one. M0 pauses for a change")
        context.has_tool = True
    corner_mm = context.controller.robot.motion.corner_tolerance_mm
    asked_mm = [1000 * modes.metres_a_unit * block.values[letter] for letter in "PQ" if letter in block.values]
    if "blending" in block.codes and (block.codes["blending"] == "G61" or any(mm < corner_mm for mm in asked_mm)):
        context.tell(f"G61 and G64 do nothing: corners are rounded by up to corner_tolerance_mm, here {corner_mm:g}")


def _after_move(context: Context, block: Block, modes: Modes) -> Steps:
    said = set(block.codes.values())
    if said & {"M18", "M84"} and "S" in block.values:
        yield Wait.TURN
        context.controller.set_idle_release(wait_s(block.values["S"]) or None)
        said -= {"M18", "M84"}
    if said & {"M18", "M84", "M2", "M30"}:
        yield from context.tools.turn_off(modes)
    elif "M0" in said:
        yield from context.tools.raise_pen(modes)
    if said & {"M18", "M84"}:
        yield from turn_when(context.at_rest)  # so that the job ahead runs as one, under the host timeout
        context.controller.park_and_release()
    if said & {"M18", "M84", "M400", "M0", "M2", "M30"}:
        yield from until(context.at_rest)
    if "M0" in said:
        yield Wait.TURN
        context.controller.hold()
        yield from until(lambda: not context.controller.loop.held)
