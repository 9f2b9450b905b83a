"""`$SPIN`, `$LETGO` and `$TAKEUP`, which act on servos by name."""

import math

from elastiq.control.controller import Controller
from elastiq.gcode.commands import ServoLine
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, turn_when, until
from elastiq.gcode.text import index_of_name
from elastiq.gcode.timing import wait_s
from elastiq.realtime.states import State

_ENDLESS = (State.JOGGING, State.STREAMING, State.WALKING)  # which a speed does not wait for


def run_servo_line(controller: Controller, line: ServoLine) -> Steps:
    """Each acts once the moves before it have run."""
    robot, spins = controller.robot, line.name == "$SPIN"
    names = [servo.name for servo in (robot.continuous_servos if spins else robot.servos)]
    if not names:
        raise Rejected(Code.UNSUPPORTED, "this robot has no continuous servo; give one `continuous = true`")
    if not spins and (
        turns := {s.name.casefold() for s in robot.continuous_servos} & {*map(str.casefold, line.values)}
    ):
        reason = f"{min(turns)} is a continuous servo, and has no pulses once it is still; stop it with $SPIN"
        raise Rejected(Code.UNSUPPORTED, f"{reason}={min(turns)}:0")
    what = "continuous servo" if spins else "servo with a position"
    values = {index_of_name(name, names, what): value for name, value in line.values.items()}
    yield from turn_when(lambda: controller.loop.at_rest or (spins and controller.loop.state in _ENDLESS))
    if spins:
        controller.spin({index: value or 0.0 for index, value in values.items()}, wait_s(line.seconds) or math.inf)
    elif line.name == "$LETGO":
        controller.let_go(list(values))
    else:
        servos = controller.find_loose(values)
        yield from until(lambda: controller.loop.at_rest and not controller.loop.held)
        controller.take_up(servos)
