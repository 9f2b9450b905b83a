"""Rotations and link poses in plain NumPy, for set-up, reports and pictures. Nothing here is compiled."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.kinematics.tree import Joint, Mimic, Tree, Vector

_IDENTITY = np.eye(4)  # a copy takes a sixth as long


def rotation_from_rpy(rpy: Sequence[float] | Floats) -> Floats:
    """URDF's convention: roll about x, then pitch about y, then yaw about z, all fixed axes."""
    (sr, sp, sy), (cr, cp, cy) = map(math.sin, rpy), map(math.cos, rpy)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


def rpy_from_rotation(rotation: Floats) -> Vector:
    """The inverse of `rotation_from_rpy`. At a pitch of +-90 degrees, where roll and yaw share an axis, yaw is 0."""
    (xx, xy, xz, *_), (yx, yy, yz, *_), (zx, *_), *_ = rotation.tolist()  # NumPy's own numbers take five times as long
    level = math.hypot(xx, yx)
    yaw = math.atan2(yx, xx) if level > 1e-9 else 0.0
    # Roll comes from the matrix with the yaw taken out, so that it makes up for any noise in the yaw.
    cos, sin = math.cos(yaw), math.sin(yaw)
    return math.atan2(-(cos * yz - sin * xz), cos * yy - sin * xy), math.atan2(-zx, level), yaw


def rotation_about(axis: Floats, angle: float) -> Floats:
    """Rodrigues' formula, for a unit axis."""
    x, y, z = axis
    cross = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
    rotation: Floats = np.eye(3) + math.sin(angle) * cross + (1.0 - math.cos(angle)) * (cross @ cross)
    return rotation


def rotation_onto(axis: Floats) -> Floats:
    """A rotation that takes z to a unit axis; its first two columns span the plane across that axis."""
    x, y, z = axis
    sign = math.copysign(1.0, z)
    k = -1.0 / (sign + z)
    return np.array(
        [[1.0 + sign * x * x * k, x * y * k, x], [sign * x * y * k, sign + y * y * k, y], [-sign * x, -y, z]]
    )


def quaternion_from_rotation(rotation: Floats) -> Floats:
    """(w, x, y, z), with its largest component positive."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation[:3, :3].tolist()
    outer = [  # 4 q q^T: every row is a multiple of q, and the one with the largest diagonal is the best conditioned
        [1.0 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
        [zy - yz, 1.0 + xx - yy - zz, xy + yx, xz + zx],
        [xz - zx, xy + yx, 1.0 - xx + yy - zz, yz + zy],
        [yx - xy, xz + zx, yz + zy, 1.0 - xx - yy + zz],
    ]
    row = outer[max(range(4), key=lambda index: outer[index][index])]
    return np.array([part / math.hypot(*row) for part in row])


def rotation_from_quaternion(quaternion: Floats) -> Floats:
    w, *vector = quaternion
    sine = math.hypot(*vector)
    return rotation_about(np.array(vector) / (sine or 1.0), 2.0 * math.atan2(sine, w))


def transform(rotation: Floats, xyz: Sequence[float] | Floats = (0.0, 0.0, 0.0)) -> Floats:
    matrix = _IDENTITY.copy()
    matrix[:3, :3], matrix[:3, 3] = rotation, xyz
    return matrix


def best_fit(points: Floats, onto: Floats) -> Floats:
    """The rigid motion that best lays points on others. Kabsch: R = U V^T, where U S V^T is their covariance."""
    middle, other_middle = points.mean(axis=0), onto.mean(axis=0)
    left, _, right = np.linalg.svd((onto - other_middle).T @ (points - middle))
    rotation = left * [1.0, 1.0, np.linalg.det(left @ right)] @ right
    return transform(rotation, other_middle - rotation @ middle)


def unit_axis(joint: Joint) -> Floats:
    length = math.hypot(*joint.axis)
    if not 0.0 < length < math.inf:
        raise InputError(f"Joint '{joint.name}' has the axis {joint.axis}. Give it a direction, such as 0 0 1.")
    return np.array([part / length for part in joint.axis])


def joint_transform(joint: Joint, value: float) -> Floats:
    """The child link's pose in the parent link's frame."""
    origin = transform(rotation_from_rpy(joint.rpy), joint.xyz)
    if joint.kind == "fixed":
        return origin
    axis = unit_axis(joint)
    if value == 0.0:
        return origin
    if joint.kind == "prismatic":
        return origin @ transform(np.eye(3), value * axis)
    return origin @ transform(rotation_about(axis, value))


def drive_of(joint: Joint, joints: Mapping[str, Joint]) -> Mimic:
    """How a joint's value follows from an independent joint: itself, unless it mimics another."""
    multiplier, offset, seen = 1.0, 0.0, {joint.name}
    while mimic := joint.mimic:
        if mimic.leader in seen or mimic.leader not in joints or joints[mimic.leader].kind == "fixed":
            raise InputError(
                f"Joint '{joint.name}' mimics '{mimic.leader}', which is missing, is fixed or mimics it in turn. "
                "Name a moving joint as its leader."
            )
        multiplier, offset = multiplier * mimic.multiplier, offset + multiplier * mimic.offset
        joint = joints[mimic.leader]
        seen.add(joint.name)
    return Mimic(joint.name, multiplier, offset)


def link_poses(tree: Tree, values: Mapping[str, float]) -> dict[str, Floats]:
    """Every link's 4x4 pose in the root's frame. Independent joints that `values` leaves out are at 0."""
    joints = {joint.name: joint for joint in tree.joints}
    below: defaultdict[str, list[Joint]] = defaultdict(list)
    for joint in tree.joints:
        below[joint.parent].append(joint)
    children = {joint.child for joint in tree.joints}
    poses = {link: np.eye(4) for link in below if link not in children}
    waiting = list(poses)
    while waiting:
        for joint in below.pop(waiting.pop(), ()):
            drive = drive_of(joint, joints)
            value = drive.multiplier * values.get(drive.leader, 0.0) + drive.offset
            poses[joint.child] = poses[joint.parent] @ joint_transform(joint, value)
            waiting.append(joint.child)
    return poses
