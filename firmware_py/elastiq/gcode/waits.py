"""Waiting on an input: LinuxCNC's M66, and Marlin's M226."""

import math
from collections.abc import Callable

import msgspec

from elastiq.control.inputs import Inputs
from elastiq.control.virtual import VirtualController
from elastiq.gcode.blocks import Block, whole
from elastiq.gcode.context import Context
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, Wait, until
from elastiq.gcode.timing import wait_s
from elastiq.robot.model import Robot

_RISE, _FALL, _ON, _OFF, _CHANGE = "did not come on", "did not go off", "was not on", "was not off", "did not change"
_M66_MODES = {1: _RISE, 2: _FALL, 3: _ON, 4: _OFF}


class InputWait(msgspec.Struct, frozen=True):
    name: str
    event: str  # as a timeout tells of it
    timeout_s: float

    def watch(self, inputs: Inputs) -> Callable[[], bool]:
        """Tells whether it has happened, from now on."""
        name = self.name
        rises, falls = inputs.rises[name], inputs.falls[name]
        return {
            _RISE: lambda: inputs.rises[name] > rises,
            _FALL: lambda: inputs.falls[name] > falls,
            _ON: lambda: inputs.on[name] or inputs.rises[name] > rises,
            _OFF: lambda: not inputs.on[name] or inputs.falls[name] > falls,
            _CHANGE: lambda: inputs.rises[name] + inputs.falls[name] > rises + falls,
        }[self.event]

    def timed_out(self) -> Rejected:
        reason = f"the input {self.name} {self.event} within {self.timeout_s:g} s; check it, or raise Q"
        return Rejected(Code.LOCKED, reason)


def await_input(context: Context, block: Block) -> Steps:
    controller = context.controller
    wait = input_wait(block, controller.robot)
    yield from until(context.at_rest)
    if isinstance(controller, VirtualController):
        context.tell("waits on inputs were taken to end at once")
        return
    happened, give_up_at = wait.watch(controller.inputs), controller.clock() + wait.timeout_s
    while not happened():
        controller.busy_until = controller.clock()
        if controller.busy_until > give_up_at:
            raise wait.timed_out()
        yield Wait.ROBOT


def input_wait(block: Block, robot: Robot) -> InputWait:
    code, values = block.codes["input"], block.values
    if "P" not in values:
        mend = "as in M66 P0 L3" if code == "M66" else "as in M226 P27 S0; to pause, write M0"
        raise Rejected(Code.MISSING_WORD, f"{code} needs the input to wait for, {mend}")
    numbered = enumerate(robot.inputs) if code == "M66" else ((robot.inputs[name].gpio, name) for name in robot.inputs)
    names, number = dict(numbered), whole("P", values["P"])
    if number not in names:
        choices = ", ".join(f"P{each} is {name}" for each, name in names.items())
        raise Rejected(Code.UNSUPPORTED, f"there is no input P{number}: {choices or 'the robot file has no inputs'}")
    name = names[number]
    if code == "M226":
        is_high = robot.inputs[name].active == "high"
        event = {-1.0: _CHANGE, 0.0: _OFF if is_high else _ON, 1.0: _ON if is_high else _OFF}.get(values.get("S", -1))
        if event is None:
            raise Rejected(Code.BAD_NUMBER, "M226 waits for S0, a low line, or S1, a high one")
        return InputWait(name, event, math.inf)
    if (event := _M66_MODES.get(next(iter(block.axes), 0) or 0)) is None:
        raise Rejected(Code.MISSING_WORD, "M66 needs L1 to wait until it comes on, L2 goes off, L3 is on or L4 is off")
    return InputWait(name, event, wait_s(values["Q"]) if "Q" in values else math.inf)
