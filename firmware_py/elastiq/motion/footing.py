"""The body's pose, derived from where the feet are, so that it stays true whatever moved them."""

from collections.abc import Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.frames import best_fit
from elastiq.motion.curves import Pose, line, matrix_of, row_at
from elastiq.motion.moves import Target
from elastiq.motion.planner import Waypoint
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.robot.model import Robot

SAME_PLACE_M = 0.0005
IN_LINE = 0.03  # feet whose spread across a line is below this share of that along it say nothing of a turn about it


class Footing:
    """The zero of the body's pose is a footprint: where the last named pose put the planted feet."""

    def __init__(self, robot: Robot, start: Waypoint) -> None:
        self._robot = robot
        self.limbs = [index for index, limb in enumerate(robot.limbs) if limb.planted]
        self._tolerance_m = max([SAME_PLACE_M] + [2 * robot.limbs[limb].tolerance_m for limb in self.limbs])
        self._zeros = [self._on_ground(start)]  # more than one while named poses are queued, which a stop may drop

    def zero_at(self, feet: Floats, at_once: bool = False) -> None:
        self._zeros = [*(zero for zero in self._zeros if not (at_once or np.array_equal(zero, feet))), feet]

    def after_pose(self, name: str, end: Waypoint) -> None:
        joints = self._robot.poses[name].keys()
        if any(not joints.isdisjoint(self._robot.limbs[limb].columns) for limb in self.limbs):
            self.zero_at(self.feet(end))

    @property
    def is_settled(self) -> bool:
        return len(self._zeros) == 1

    def settle(self, at_rest: Waypoint) -> None:
        feet = self._on_ground(at_rest)
        self._zeros = [min(reversed(self._zeros), key=lambda zero: np.abs(zero - feet).max())]

    def is_zero(self, feet: Floats) -> bool:
        return bool(np.abs(self._zeros[-1] - feet).max() <= self._tolerance_m)

    def feet(self, at: Waypoint) -> Floats:
        return np.array([at.tips[limb].xyz for limb in self.limbs]).reshape(-1, 3)

    def body(self, at: Waypoint) -> Pose:
        """The pose that best lays the feet that are down on the footprint. What they leave open stays as it was."""
        if not self.limbs:
            return at.body
        zero, tolerance_m = self._zeros[-1], self._tolerance_m
        astray = self._on_ground(at) - zero
        if np.count_nonzero(np.linalg.norm(astray, axis=1) > tolerance_m) <= (len(zero) > 1):
            return at.body
        feet, lowest_m = self.feet(at), float(astray[:, 2].min())
        lowest = astray[:, 2] <= lowest_m + tolerance_m
        for down in [lowest] if lowest.mean() > 0.5 else [np.full(len(zero), True), lowest]:
            pose = _best_fit(feet[down], zero[down])
            if pose is not None and np.abs(_moved(pose, feet[down]) - zero[down])[:, 2].max() <= 4 * tolerance_m:
                return Pose.of_matrix(pose)
        x, y, z = at.body.xyz
        return Pose((x, y, z - lowest_m), at.body.rpy)

    def derived(self, at: Waypoint) -> Waypoint:
        body = self.body(at)
        return at if body is at.body else Waypoint(np.append(at.point[:-BODY_COLUMNS], body.row()), at.tips, body)

    def lowered(self, at: Waypoint) -> tuple[Target, ...]:
        """For each foot that is raised, the place on the floor below it."""
        at = self.derived(at)
        heights_m = (self._on_ground(at) - self._zeros[-1])[:, 2]
        raised_m = heights_m - heights_m.min(initial=np.inf)
        places = self.feet(at) - np.outer(raised_m, matrix_of(at.point[-BODY_COLUMNS:])[2, :3])
        feet = zip(self.limbs, places.tolist(), raised_m, strict=True)
        return tuple(Target(limb, (x, y, z)) for limb, (x, y, z), up_m in feet if up_m > self._tolerance_m)

    def _on_ground(self, at: Waypoint) -> Floats:
        return _moved(matrix_of(at.point[-BODY_COLUMNS:]), self.feet(at))


class BodyOnStream:
    """A body move that was made during a stream. While that lasts, it is laid on top of the targets for the feet."""

    def __init__(self, footing: Footing, at: Waypoint) -> None:
        self.pose = footing.body(at)
        self._was = matrix_of(self.pose.row())
        self._feet = {limb: Target(limb, at.tips[limb].xyz) for limb in footing.limbs}
        self._line, self._began_s, self._duration_s = line(self.pose, self.pose), 0.0, 0.0
        self.arrived, self.aimed_s = True, 0.0

    def head_for(self, pose: Pose, feed_m_s: float, now_s: float) -> None:
        self._line, self.pose = line(Pose.of_row(self._row(now_s)), pose), pose
        self._began_s, self._duration_s, self.arrived = now_s, self._line.distance_m / feed_m_s, False

    def applied(self, targets: Sequence[Target], now_s: float) -> list[Target]:
        """With one for every foot. Call `accept` if they are taken."""
        change = np.asarray(np.linalg.solve(matrix_of(self._row(now_s)), self._was), float)
        by_limb = self._feet | {target.limb: target for target in targets}
        for limb in self._feet:
            x, y, z = _moved(change, np.array(by_limb[limb].xyz)).tolist()
            by_limb[limb] = by_limb[limb]._replace(xyz=(x, y, z))
        return list(by_limb.values())

    def accept(self, targets: Sequence[Target], now_s: float) -> None:
        self._feet |= {target.limb: target for target in targets if target.limb in self._feet}
        self.arrived, self.aimed_s = now_s >= self._began_s + self._duration_s, now_s

    def _row(self, now_s: float) -> Floats:
        return row_at(self._line, min((now_s - self._began_s) / self._duration_s, 1.0) if self._duration_s else 1.0)


def _moved(pose: Floats, points: Floats) -> Floats:
    moved: Floats = points @ pose[:3, :3].T + pose[:3, 3]
    return moved


def _best_fit(points: Floats, onto: Floats) -> Floats | None:
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return best_fit(points, onto) if len(points) > 2 and spreads[1] > IN_LINE * spreads[0] else None
