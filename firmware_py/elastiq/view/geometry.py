"""What the view and the plots both need to know of a robot, in plain NumPy."""

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.frames import link_poses
from elastiq.robot.model import Robot


def link_origins(robot: Robot, q: Floats) -> dict[str, Floats]:
    poses = link_poses(robot.tree, dict(zip(robot.joint_names, q.tolist(), strict=True)))
    return {link: pose[:3, 3] for link, pose in poses.items()}


def bones(robot: Robot, q: Floats) -> Floats:
    """(joints, 2, 3): a line from each joint's parent to its child."""
    origins = link_origins(robot, q)
    return np.array([(origins[joint.parent], origins[joint.child]) for joint in robot.tree.joints]).reshape(-1, 2, 3)


def tip_paths(robot: Robot, q_rows: Floats) -> list[Floats]:
    return [limb.chain.poses(q_rows[:, limb.columns])[:, :3] for limb in robot.limbs]


def servo_degrees(robot: Robot, q: Floats) -> Floats:
    """As the robot file's `points` count them. `q` is one row or many."""
    degrees: Floats = q @ robot.coupling.T + [servo.offset_deg for servo in robot.servos]
    return degrees


def servo_travel(robot: Robot) -> Floats:
    """(servos, 2), in the same degrees."""
    return np.array([np.add((servo.degrees[0], servo.degrees[-1]), servo.offset_deg) for servo in robot.servos])


def joint_range(robot: Robot, joint: int) -> tuple[float, float]:
    """Within the limits on this joint alone, and a turn about its park value at most. Sums may narrow it further."""
    rows = robot.limit_rows
    own = (rows[:, joint] != 0.0) & (np.count_nonzero(rows, axis=1) == 1)
    ends = np.sort([robot.limit_lower[own] / rows[own, joint], robot.limit_upper[own] / rows[own, joint]], axis=0)
    lower, upper = ends[0].max(initial=-np.inf), ends[1].min(initial=np.inf)
    park = robot.park[joint]
    return float(lower if np.isfinite(lower) else park - np.pi), float(upper if np.isfinite(upper) else park + np.pi)
