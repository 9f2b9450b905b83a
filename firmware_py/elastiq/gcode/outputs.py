"""Plain outputs: LinuxCNC's M62 to M65, Marlin's M42, and `$OUT`."""

from elastiq.control.controller import Controller
from elastiq.gcode.blocks import Block, whole
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, Wait, dwell, turn_when, until
from elastiq.robot.model import Robot

WITH_THE_NEXT_MOVE = ("M62", "M63")


def output_of(block: Block, robot: Robot) -> tuple[int, bool]:
    """The output that a block names, and whether it is to be on."""
    code, values = block.codes["output"], block.values
    if "P" not in values or (code == "M42" and "S" not in values):
        example = "M42 P17 S1" if code == "M42" else f"{code} P0"
        raise Rejected(Code.MISSING_WORD, f"{code} needs to know what to set, as in {example}")
    outputs, number = list(robot.outputs.items()), whole("P", values["P"])
    indices = {output.gpio if code == "M42" else index: index for index, (_, output) in enumerate(outputs)}
    if number not in indices:
        choices = ", ".join(f"P{each} is {outputs[index][0]}" for each, index in indices.items())
        raise Rejected(Code.UNSUPPORTED, f"there is no output P{number}: {choices or 'the robot file has no outputs'}")
    if code != "M42":
        return number, code in ("M62", "M64")
    if values["S"] not in (0, 1, 255):
        raise Rejected(Code.BAD_NUMBER, "an output has no PWM: M42 takes S0 for a low line, and S1 or S255 for a high")
    return indices[number], bool(values["S"]) == (outputs[indices[number]][1].active == "high")


def standstill(controller: Controller) -> Steps:
    """Tools and outputs change between moves, and never during a hold."""
    yield from turn_when(lambda: controller.loop.at_rest and not controller.loop.held)


def set_output(controller: Controller, index: int, on: bool) -> Steps:
    tools = controller.tools
    yield Wait.TURN
    if tools.is_settled and tools.output_is_on(index) == on:
        return
    yield from standstill(controller)
    controller.require_no_alarm()
    tools.set_output(index, on)
    yield from until(lambda: tools.is_settled)
    yield from dwell(controller, list(controller.robot.outputs.values())[index].settle_s)
