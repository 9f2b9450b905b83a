"""A walk in the loop: the gait, and the sensor that keeps it level."""

import math

from elastiq.hardware.faults import BusFault
from elastiq.hardware.imu import Imu
from elastiq.kinematics.frames import quaternion_from_rotation, rotation_from_rpy
from elastiq.motion.gait.level import Level, sense
from elastiq.motion.gait.patterns import Stance
from elastiq.motion.gait.source import GaitSource
from elastiq.motion.gait.state import ENDED, STOPPING
from elastiq.motion.stream import Chase
from elastiq.realtime.states import Cause
from elastiq.robot.geometry import radians
from elastiq.robot.model import Robot

Fault = tuple[Cause, str]

_HELD_BACK = (
    Cause.WALK_BLOCKED,
    "the walk ended because a leg was at a limit, or would have touched something. Take the pose stand first",
)


class Walk(GaitSource):
    def __init__(self, robot: Robot, stance: Stance, chase: Chase, period_s: float, imu: Imu | None) -> None:
        super().__init__(stance, chase, period_s, robot.walking.timeout_s)
        self._imu, self._from_rest = imu, True
        if imu is not None and robot.imu is not None:
            mount = quaternion_from_rotation(rotation_from_rpy(radians(robot.imu.rpy_deg)))
            self._sense = sense.bind(Level(cycle=self.cycle, mount=mount, bias=imu.gyro_bias))
            self._fallen_deg = robot.imu.fallen_deg

    def tick(self) -> Fault | None:
        """Set the stream's goal. After a fault, go on calling it: it still has the feet to put down."""
        fault = None if self._imu is None or self.cycle.mode == STOPPING else self._feel(self._imu)
        held_back = self.advance()
        self._from_rest = self.cycle.mode in (ENDED, STOPPING)
        return fault or (_HELD_BACK if held_back else None)

    def _feel(self, imu: Imu) -> Fault | None:
        try:
            upright = self._sense(*imu.read(), self._from_rest)
        except BusFault as fault:
            return Cause.SENSOR_FAULT, str(fault)
        if upright > math.cos(math.radians(self._fallen_deg)):
            return None
        mend = "Stand it up or, if it is upright, correct imu.rpy_deg"
        return Cause.FALLEN, f"the robot has fallen: it leans by over {self._fallen_deg:g} degrees. {mend}"
