"""The state of the robot's tools and outputs, which every link shares."""

import math
from collections.abc import Sequence

import msgspec

from elastiq.arrays import Floats
from elastiq.control.remote import RemoteLoop
from elastiq.kinematics.tree import Vector
from elastiq.motion.planner import Waypoint
from elastiq.realtime.switches import Switches
from elastiq.robot.model import Robot
from elastiq.robot.tools import Tool

SAME_PLACE_M = 1e-4


class Stylus(msgspec.Struct, frozen=True):
    """Where a job last sent a tool that lifts, and the point of its path that lies under that."""

    limb: int
    tip: Vector
    on_path: Vector


class Tools:
    def __init__(self, robot: Robot, switches: Switches, loop: RemoteLoop) -> None:
        self._robot, self._switches, self._loop = robot, switches, loop
        self._wanted = switches.state
        self.stops = 0
        self.stylus: Stylus | None = None

    def set_output(self, index: int, on: bool) -> None:
        self._request(self._wanted & ~(1 << index) | on << index)

    def output_is_on(self, index: int) -> bool:
        return bool(self._switches.state >> index & 1)

    @property
    def is_settled(self) -> bool:
        """Whether the loop has set the lines as they were last asked for."""
        return self._switches.state == self._wanted

    @property
    def stays_on(self) -> bool:
        """Whether a tool's line is on, and a stop leaves it so."""
        safe = self._switches.made_safe(self._switches.state)
        return any(tool.output is not None and safe >> tool.output & 1 for tool in self._robot.tools)

    def make_safe(self) -> None:
        """Nothing moves: a pen stays where it is."""
        self.stops += 1
        self._request(self._switches.made_safe(self._switches.state))

    def _request(self, mask: int) -> None:
        self._wanted = mask
        self._switches.request(mask, self._loop.snapshot.faults)

    def stylus_at(self, end: Waypoint) -> Stylus | None:
        """None once anything else has moved the tip, such as a jog or a stop."""
        stylus = self.stylus
        return stylus if stylus is not None and end.tips[stylus.limb].xyz == stylus.tip else None

    def lift_at(self, end: Waypoint) -> tuple[float, ...]:
        """The limb, and the step from its tip to the path, for `adopt_lift`. Empty if there is none."""
        if (stylus := self.stylus_at(end)) is None:
            return ()
        return stylus.limb, *(low - high for low, high in zip(stylus.on_path, stylus.tip, strict=True))

    def adopt_lift(self, lift: Sequence[float], end: Waypoint) -> None:
        if lift:
            x, y, z = tip = end.tips[int(lift[0])].xyz
            self.stylus = Stylus(int(lift[0]), tip, (x + lift[1], y + lift[2], z + lift[3]))

    def states(self, joints: Floats, tips: Sequence[Sequence[float]], moving: bool) -> dict[str, bool]:
        """Whether each tool and output is on now, by name."""
        tools = {tool.name: self._is_on(tool, joints, tips, moving) for tool in self._robot.tools}
        return tools | {name: self.output_is_on(index) for index, name in enumerate(self._robot.outputs)}

    def _is_on(self, tool: Tool, joints: Floats, tips: Sequence[Sequence[float]], moving: bool) -> bool:
        if tool.joint is not None:
            from_off, from_on = (abs(float(joints[tool.joint]) - angle) for angle in tool.angles_rad)
            return from_on < from_off
        if (stylus := self.stylus) is None or stylus.limb != tool.limb or stylus.tip != stylus.on_path:
            return False
        near_m = SAME_PLACE_M + self._robot.limbs[tool.limb].tolerance_m
        return moving or math.dist(tips[tool.limb][:3], stylus.tip) < near_m
