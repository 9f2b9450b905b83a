"""A legged robot's body pose, as a move of its feet: they stay where they stood when the posing began."""

from collections.abc import Mapping, Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.frames import best_fit, rotation_from_rpy, rpy_from_rotation, transform
from elastiq.robot.model import Robot

Tips = Mapping[str, Sequence[float]]

_SOLE_M = 0.05  # a foot that keeps its orientation counts as three points this far apart


def matrix_of(pose: Sequence[float]) -> Floats:
    """From x, y, z, roll, pitch and yaw."""
    return transform(rotation_from_rpy(pose[3:]), pose[:3])


def pose_of(matrix: Floats) -> tuple[float, ...]:
    return *matrix[:3, 3].tolist(), *rpy_from_rotation(matrix)


def can_stand(robot: Robot) -> bool:
    """Whether the planted feet fix the body's pose."""
    return sum(1 if limb.goal == "position" else 3 for limb in robot.limbs if limb.planted) >= 3


class Stance:
    def __init__(self, robot: Robot, tips: Tips) -> None:
        self._oriented = {limb.name: limb.goal != "position" for limb in robot.limbs if limb.planted}
        self._feet = {name: matrix_of(tips[name]) for name in self._oriented}
        self._footprints = self._points(tips)

    def targets(self, body: Sequence[float]) -> Tips:
        """Where the feet are, seen from a body in this pose."""
        from_body = np.linalg.inv(matrix_of(body))
        return {
            name: pose_of(from_body @ foot)[: 6 if self._oriented[name] else 3] for name, foot in self._feet.items()
        }

    def body(self, tips: Tips) -> tuple[Floats, float]:
        """The body's pose that best puts these feet on the footprints, and the worst miss."""
        points = self._points(tips)
        pose = best_fit(points, self._footprints)
        return pose, float(np.linalg.norm(points @ pose[:3, :3].T + pose[:3, 3] - self._footprints, axis=1).max())

    def _points(self, tips: Tips) -> Floats:
        sole = np.array([[0.0, 0.0, 0.0, 1.0], [_SOLE_M, 0.0, 0.0, 1.0], [0.0, _SOLE_M, 0.0, 1.0]])
        feet = [sole[: 3 if oriented else 1] @ matrix_of(tips[name]).T for name, oriented in self._oriented.items()]
        return np.concatenate(feet)[:, :3]
