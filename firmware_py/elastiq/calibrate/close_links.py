"""Links with two joints between them, as in a wrist, whose fitted capsules meet in many poses that are really clear."""

import itertools
from collections.abc import Iterator

import numpy as np

from elastiq.arrays import Floats
from elastiq.calibrate.tips import gripper_joints
from elastiq.collision.fitting import Piece
from elastiq.collision.scene import turn_within
from elastiq.collision.tightening import Meetings
from elastiq.robot.model import Robot, capsule_name
from elastiq.robot.surroundings import scene_of

MOST_JOINTS_BETWEEN = 2  # more would take too many poses
CUTTING_STEPS, EXCUSING_STEPS = 25, 73  # of each joint's range; the second is every 5 degrees of a whole turn


class CloseLinks:
    """Tries the links over the URDF's whole ranges, since calibration may widen the servos'."""

    def __init__(self, robot: Robot, pieces: dict[str, list[Piece]]) -> None:
        self._robot, self._skeleton = robot, scene_of(robot).skeleton
        self.pieces = dict(pieces)
        self._jaws: list[tuple[str, str]] = []
        self._columns: dict[tuple[str, str], list[int]] = {}  # of the joints between each pair
        places, grippers = self._skeleton.places, set(gripper_joints(robot.tree))
        for first, second in itertools.combinations([link for link in pieces if link in places], 2):
            between = self._skeleton.lineage(places[first][0]) ^ self._skeleton.lineage(places[second][0])
            columns = sorted({self._skeleton.hinges[body - 1].column for body in between})
            if len(between) > 1 and grippers.issuperset(robot.joint_names[column] for column in columns):
                self._jaws.append((first, second))
            elif len(between) > 1 and len(columns) <= MOST_JOINTS_BETWEEN:
                self._columns[first, second] = columns

    def tighten(self) -> None:
        for first, second in self._columns:
            meetings = Meetings(self._poses(first, second, CUTTING_STEPS))
            self.pieces[first], self.pieces[second] = meetings.tightened(self.pieces[first], self.pieces[second])

    def allowed(self) -> Iterator[tuple[str, str]]:
        """For `collision.allow`: a gripper's jaws, and the capsules that meet where their solids never do."""
        yield from self._jaws
        for first, second in self._columns:
            meetings = Meetings(self._poses(first, second, EXCUSING_STEPS))
            for i, j in meetings.needless(self.pieces[first], self.pieces[second]):
                yield capsule_name(first, i + 1), capsule_name(second, j + 1)

    def _poses(self, first: str, second: str, steps: int) -> Floats:
        joints, columns = {joint.name: joint for joint in self._robot.tree.joints}, self._columns[first, second]
        moved = [joints[self._robot.joint_names[column]] for column in columns]
        values = [np.linspace(*turn_within(joint.lower, joint.upper), steps) for joint in moved]
        grid = np.tile(self._robot.park, (steps ** len(columns), 1))
        grid[:, columns] = list(itertools.product(*values))
        poses = np.linalg.solve(self._skeleton.link_poses(first, grid), self._skeleton.link_poses(second, grid))
        return np.asarray(poses, float)
