"""Running `$WALK` and `$GAIT`."""

from elastiq.control.controller import Controller
from elastiq.control.wishes import Wish
from elastiq.gcode.steps import Steps, Wait, until
from elastiq.gcode.text import index_of_name
from elastiq.gcode.walking import ChooseGait, Walk
from elastiq.motion.curves import Pose


def run_walking(controller: Controller, command: Walk | ChooseGait) -> Steps:
    legs, loop, walking = controller.legs, controller.loop, controller.legs.walking
    yield Wait.TURN
    if isinstance(command, ChooseGait):
        names = list(walking.stance.patterns)
        name = names[index_of_name(command.name, names, "gait")]
        walking.gait_name = controller.aside(lambda: walking.gait(name)).name
        return
    yield from until(lambda: loop.at_rest or loop.held or legs.is_walking)
    x, y, z, a, b, c = (command.body.get(axis, kept) for axis, kept in enumerate(sum(legs.walking_body(), ())))
    legs.walk(Wish(command.velocity, Pose((x, y, z), (a, b, c)), command.feed_m_s))
