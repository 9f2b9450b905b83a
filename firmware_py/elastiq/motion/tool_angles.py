"""The arithmetic of a tool's angles, for kernels. `facing` says what they mean."""

import math

from elastiq.ik.elastic.model import Numbers
from elastiq.kinematics.angles import wrapped
from elastiq.kinematics.forward import Frames, Mount, forward_kinematics
from elastiq.kinematics.quaternion import Quaternion, conjugate, multiply, to_rows
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import weighted_sum
from elastiq.motion.curves import UPRIGHT, from_rpy, norm
from elastiq.native import Out, Rows, Struct, Table, entry, kernel, scratch

WishFields = tuple[Vector, float, bool, bool, float]  # a `Wish`'s rpy, side, whole, plumb and yaw, which may be NaN


class Tool(Struct):
    """One `pitch` or `axis` limb's. Joint values here are the limb's."""

    mounts: Table[Mount]
    is_aimed: bool  # its goal is `axis`
    level_roll: float  # at a slope of 0
    has_turret: bool
    pivot: tuple[float, float]
    outward: float  # 1 if a positive slope leans away from the turret's axis, or -1
    forward: tuple[float, float]  # the way that it leans if there is no turret
    twist_rate: float  # the tool's turn about its z for each radian of the last joint; 0 if that does anything else
    limits: Rows[float]  # on the last joint: weights on the joints, then the least and the most of their sum
    limit_slack: float


@entry()
def ahead(tool: Tool, xyz: Vector) -> tuple[float, float]:
    """The way that a positive slope leans the tool here: away from the base's axis, and so none on that axis."""
    if not tool.has_turret:
        return tool.forward
    x, y = xyz[0] - tool.pivot[0], xyz[1] - tool.pivot[1]
    out = math.sqrt(x * x + y * y)
    return (tool.outward * x / out, tool.outward * y / out) if out > UPRIGHT else (0.0, 0.0)


@entry()
def read_pose(tool: Tool, xyz: Vector, rotation: Quaternion) -> tuple[Vector, float]:
    """The angles that the tool would show if it were not twisted, and the slope's sign, or 0 where it has none."""
    (xx, _, x), (yx, _, y), (_, _, z) = to_rows(rotation)
    (ahead_x, ahead_y), lean, up = ahead(tool, xyz), math.sqrt(x * x + y * y), math.cos(tool.level_roll)
    leaning = x * ahead_x + y * ahead_y
    slope = math.atan2(lean, z * up) * (-1.0 if leaning < -UPRIGHT * lean else 1.0)
    if tool.is_aimed and lean > UPRIGHT:
        yaw = math.atan2(y * slope * up, x * slope * up)
    else:
        yaw = math.atan2(yx * math.cos(slope), xx * math.cos(slope))
    return (tool.level_roll, slope, yaw), math.copysign(1.0, leaning) if abs(leaning) > UPRIGHT else 0.0


@kernel()
def _pose_at(tool: Tool, joints: Table[float]) -> tuple[Vector, Quaternion]:
    frames = scratch(Frames)
    forward_kinematics(tool.mounts, joints, frames.bodies, frames.tip)
    return frames.tip.origin, frames.tip.rotation


@entry()
def read_joints(tool: Tool, joints: Table[float]) -> tuple[Vector, float]:
    xyz, rotation = _pose_at(tool, joints)
    return read_pose(tool, xyz, rotation)


@entry()
def twist_for(tool: Tool, wish: WishFields, rotation: Quaternion) -> float:
    """The turn about the tool's own z that brings it nearest to the wish."""
    rpy, _, whole, plumb, yaw = wish
    if whole:
        w, _, _, z = multiply(conjugate(rotation), from_rpy(rpy))
        return wrapped(2.0 * math.atan2(z, w))
    (xx, xy, _), (yx, yy, _), (zx, zy, _) = to_rows(rotation)
    up_x, up_y = -math.sin(rpy[1]), math.cos(rpy[1]) * math.sin(rpy[0])  # as the wished tool sees it
    if plumb and up_x * up_x + up_y * up_y > UPRIGHT * UPRIGHT:
        return math.atan2(zy * up_x - zx * up_y, zx * up_x + zy * up_y)
    if math.isnan(yaw):
        return 0.0
    cosine, sine = math.cos(tool.level_roll) * math.cos(yaw), math.cos(tool.level_roll) * math.sin(yaw)
    return math.atan2(sine * xx - cosine * yx, cosine * yy - sine * xy)  # into the upright plane of that yaw


@kernel()
def _twister_at(tool: Tool, twist: float, joints: Table[float]) -> float:
    """Of the values a whole turn apart, the nearest within the limits; or else the nearest limit."""
    count, lower, upper = len(joints), -math.inf, math.inf
    now = best = joints[count - 1]
    for row in range(len(tool.limits)):
        limit = tool.limits[row]
        total = weighted_sum(limit, joints, count)
        one, other = (limit[count] - total) / limit[count - 1], (limit[count + 1] - total) / limit[count - 1]
        lower, upper = max(lower, now + min(one, other)), min(upper, now + max(one, other))
    least = math.inf
    for turns in (0.0, -1.0, 1.0):
        value = now + (twist + turns * math.tau) / tool.twist_rate
        excess = max(lower - value, value - upper, tool.limit_slack)
        if excess < least or (excess == least and abs(value - now) < abs(best - now)):
            best, least = value, excess
    return min(max(best, lower), upper)


@entry()
def twist_towards(tool: Tool, wish: WishFields, joints: Out[Table[float]]) -> float:
    """Turn the last joint as near to the wish as it can go, if it twists. Returns the angle that is still missed."""
    xyz, rotation = _pose_at(tool, joints)
    if wish[1] * read_pose(tool, xyz, rotation)[1] < 0.0:
        return math.inf
    twist = twist_for(tool, wish, rotation)
    wanted = from_rpy(wish[0]) if wish[2] else multiply(rotation, from_rpy((0.0, 0.0, twist)))
    if tool.twist_rate != 0.0 and twist != 0.0:
        joints[len(joints) - 1] = _twister_at(tool, twist, joints)
        rotation = _pose_at(tool, joints)[1]
    _, x, y, z = multiply(conjugate(rotation), wanted)
    return 2.0 * math.asin(min(norm((x, y, z)), 1.0))


@entry()
def twist_along(
    tool: Tool, columns: Table[int], tolerance_rad: float, wish: WishFields, path: Out[Rows[float]]
) -> float:
    """Spread over a path, whose times add up to 1, the twist that makes its end meet the wish.

    Returns how far that turns the joint, or -1 if a twist is not all that it takes.
    """
    joints, last, done = scratch(Numbers).values[: len(columns)], len(columns) - 1, 0.0
    for j in range(len(columns)):
        joints[j] = path[len(path) - 1][columns[j]]
    if not twist_towards(tool, wish, joints) <= tolerance_rad:
        return -1.0
    change = joints[last] - path[len(path) - 1][columns[last]]
    for row in range(len(path)):
        done += path[row][path.shape[1] - 1]
        path[row][columns[last]] += done * change
    return abs(change)
