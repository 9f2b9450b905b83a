"""Loading MuJoCo only when it is asked for."""

import importlib.util
import math
from typing import TYPE_CHECKING

from elastiq.errors import InputError
from elastiq.hardware.buses import Buses, EmulatedBuses
from elastiq.robot.model import Robot

if TYPE_CHECKING:
    from elastiq.physics.world import World


def open_world(robot: Robot, buses: Buses, period_s: float, slope_deg: float = 0.0) -> "World":
    assert isinstance(buses, EmulatedBuses)
    if not robot.limbs:
        raise InputError(f"{robot.path}: the robot has no limb, so --physics has nothing to move. Leave it out.")
    if importlib.util.find_spec("mujoco") is None:
        raise InputError("--physics needs MuJoCo. Install it with `pip install 'elastiq[physics]'`.")
    from elastiq.physics.model import Conditions
    from elastiq.physics.world import World

    return World(robot, buses, period_s, Conditions(slope_rad=math.radians(slope_deg)))
