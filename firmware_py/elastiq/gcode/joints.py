"""Commands that name joints: `$MOVE`, `$TRACK`, `$JOG` and M280."""

from collections.abc import Mapping

from elastiq.gcode.blocks import Block, whole
from elastiq.gcode.commands import JointJog, Joints
from elastiq.gcode.context import Context
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, turn_when
from elastiq.gcode.text import index_of_name
from elastiq.motion.moves import JointMove


def move_joints(context: Context, command: Joints) -> Steps:
    values = _in_si(context, command.values)
    if command.streamed:
        yield from turn_when(context.accepts_stream)
        context.controller.stream(joints=values)
    else:
        yield from context.go(JointMove(values, command.seconds))


def jog_joints(context: Context, command: JointJog) -> Steps:
    steps = _in_si(context, command.steps)
    yield from turn_when(context.accepts_jog)
    start = context.controller.planned_joints()
    move = JointMove({joint: start[joint] + step for joint, step in steps.items()}, command.seconds)
    context.controller.submit(move, jog=True)


def move_plain_servo(context: Context, block: Block) -> Steps:
    names = [servo.name for servo in context.controller.robot.servos if servo.plain]
    if "S" not in block.values:
        raise Rejected(Code.MISSING_WORD, "M280 needs an angle, as in M280 P0 S45")
    number = whole("P", block.values.get("P", 0.0))
    if number >= len(names):
        choices = ", ".join(f"P{index} is {name}" for index, name in enumerate(names)) or "this robot has none"
        raise Rejected(Code.UNSUPPORTED, f"there is no plain servo P{number}: {choices}")
    angle = _in_si(context, {names[number]: block.values["S"]})
    context.tools.leave_to_m280(*angle)
    yield from context.submit(JointMove(angle, block.values.get("T", 0.0) / 1000))  # milliseconds, as in Marlin


def _in_si(context: Context, values: Mapping[str, float]) -> dict[int, float]:
    robot = context.controller.robot
    indexed = ((index_of_name(name, robot.joint_names, "joint"), value) for name, value in values.items())
    return {index: value / float(robot.joint_scale[index]) for index, value in indexed}
