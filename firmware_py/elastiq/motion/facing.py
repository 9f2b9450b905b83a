"""What a target's angles mean on a limb whose goal is `pitch` or `axis`.

All three are a URDF rotation, Rz(yaw) Ry(pitch) Rx(roll). They mix the tool's slope with its twist about its own z, so
one that is left out cannot simply keep its number: twisting a gripper would change what the next pitch means. Instead
a pitch with no roll is the *slope*: the pitch that the tool would show if it were not twisted.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.angles import wrapped
from elastiq.kinematics.frames import (
    link_poses,
    quaternion_from_rotation,
    rotation_about,
    rotation_from_rpy,
    rpy_from_rotation,
    unit_axis,
)
from elastiq.kinematics.tree import Vector
from elastiq.motion import tool_angles as kernels
from elastiq.motion.curves import UP, UPRIGHT, Pose
from elastiq.motion.moves import Target, filled
from elastiq.motion.tool_angles import Tool, WishFields
from elastiq.robot.model import LIMIT_SLACK, Limb, Robot

ANGLE_TOLERANCE_RAD = math.radians(0.25)  # passes a pose written to a tenth, and is below a hobby servo's step


class Wish(NamedTuple):
    """`pose` is for the limb's solver, which keeps only a part of it. The rest say what else must hold."""

    pose: Pose
    side: float = 0.0  # the slope's sign, if it matters
    whole: bool = False  # all of the rotation
    plumb: bool = False  # its roll and pitch, which say where up is as the tool sees it
    yaw: float | None = None

    @property
    def fields(self) -> WishFields:
        pose, side, whole, plumb, yaw = self
        return pose.rpy, side, whole, plumb, math.nan if yaw is None else yaw


class Facing:
    """Reads and meets the angles of one limb's targets. Joint values here are the limb's."""

    def __init__(self, robot: Robot, limb: Limb) -> None:
        self._limb, self._forward = limb, limb.chain.forward
        self.twister, twist_rate = self._find_twister()
        park = robot.park[limb.columns]
        if self.twister is not None:
            park[self.twister] = 0.0
        tool = self._forward(park)
        self.level_roll = math.pi if tool[2, 2] < -UPRIGHT else 0.0  # slope 0 is the vertical nearer to park
        first = limb.chain.moving_joints[0]
        frame = link_poses(limb.chain.tree, {})[first.child]
        turret = first.kind != "prismatic" and abs(frame[2, :3] @ unit_axis(first)) > 1.0 - UPRIGHT
        pivot = complex(*frame[:2, 3]) if turret else 0j
        ahead = complex(tool[1, 1], -tool[0, 1]) or 1.0  # the way that a rising pitch tips it at park
        out = complex(*tool[:2, 3]) - pivot
        limits = np.column_stack([robot.limit_rows[:, limb.columns], robot.limit_lower, robot.limit_upper])
        self.tool = Tool(
            mounts=limb.chain.mount_table,
            is_aimed=limb.goal == "axis",
            level_roll=self.level_roll,
            has_turret=bool(turret),
            pivot=(pivot.real, pivot.imag),
            outward=-1.0 if out.real > UPRIGHT and _along(ahead, out) < -0.5 * abs(out) else 1.0,
            forward=(ahead.real / abs(ahead), ahead.imag / abs(ahead)),
            twist_rate=twist_rate,
            limits=limits[limits[:, -3] != 0.0],
            limit_slack=LIMIT_SLACK,
        )
        self._ahead, self._read_joints = kernels.ahead.bind(self.tool), kernels.read_joints.bind(self.tool)

    def _find_twister(self) -> tuple[int | None, float]:
        """The last joint, if it turns the tool about its z; and the tool's turn for each radian of it."""
        askew, step = np.linspace(0.3, 0.7, len(self._limb.columns)), 0.1
        before = self._forward(askew)
        askew[-1] += step
        turn = before[:3, :3].T @ self._forward(askew)[:3, :3]
        rate = math.atan2(turn[1, 0], turn[0, 0]) / step
        on_axis = math.dist(before[:3, 3], self._forward(askew)[:3, 3]) < self._limb.tolerance_m * step / math.tau
        return (len(askew) - 1, rate) if on_axis and turn[2, 2] > 1.0 - 1e-10 and abs(rate) > 1e-6 else (None, 0.0)

    def ahead(self, xyz: Vector) -> complex:
        return complex(*self._ahead(xyz))

    def untwisted(self, tool: Floats) -> Vector:
        return kernels.read_pose(self.tool, tuple(tool[:3, 3]), tuple(quaternion_from_rotation(tool)))[0]

    def slope(self, tool: Floats) -> float:
        return self.untwisted(tool)[1]

    def side(self, joints: Floats) -> float:
        """The slope's sign, or 0 where it has none."""
        side: float = self._read_joints(joints)[1]
        return side

    def angles(self, joints: Floats, held: Vector, with_roll: bool) -> Vector:
        """The tool's angles, as a target means them that gives a roll, or that does not. `held` are as commanded."""
        if with_roll:
            return rpy_from_rotation(self._forward(joints))
        if self._is_aimed(held) and abs(math.sin(held[1])) > UPRIGHT:
            return held
        untwisted: Vector = self._read_joints(joints)[0]
        return untwisted

    def _is_aimed(self, held: Vector) -> bool:
        """Whether these are a slope and a heading that an `axis` limb was given, and so keeps wherever it goes."""
        return self._limb.goal == "axis" and abs(math.remainder(held[0] - self.level_roll, math.tau)) < 1e-9

    def holds(self, target: Target, held: Vector) -> bool:
        """Whether a target only repeats the slope that the limb is keeping, as on each line of a program."""
        roll, slope, yaw = held
        if target.rpy != (None, slope, None) or roll != self.level_roll:
            return False
        return self._limb.goal == "axis" or math.cos(roll) * _along(cmath.rect(1.0, yaw), self.ahead(target.xyz)) > 0.5

    def wish(self, target: Target, joints: Floats, held: Vector) -> Wish:
        """What a target asks of a limb that is at `joints`."""
        roll, pitch, yaw = target.rpy or (None, None, None)
        is_whole = not (roll is None or pitch is None or yaw is None)
        kept = held if is_whole else self.angles(joints, held, with_roll=roll is not None)
        rpy = filled((roll, pitch, yaw), kept)
        pose, is_axis = Pose(target.xyz, rpy), self._limb.goal == "axis"
        if roll is not None and yaw is not None:
            return Wish(pose, whole=True)
        if roll is not None:
            return Wish(pose, whole=self.twister is not None) if is_axis else Wish(pose, plumb=True)
        slope = wrapped(rpy[1])
        upright = abs(math.sin(slope)) <= UPRIGHT
        if yaw is not None and is_axis:
            return Wish(pose, whole=upright or self.twister is not None)
        if yaw is not None and abs(math.cos(slope)) < ANGLE_TOLERANCE_RAD:  # level, where no twist sets the yaw
            return Wish(pose, whole=True)
        if self._is_aimed(held):
            pose = Pose(target.xyz, (self.level_roll, slope, held[2]))
        elif not is_axis or abs(math.sin(kept[1])) <= UPRIGHT:
            pose = Pose(target.xyz, self._sloped(slope, self.ahead(target.xyz)))
        sided = not (is_axis or upright) and (pitch is not None or self.side(joints))
        return Wish(pose, side=math.copysign(1.0, slope) if sided else 0.0, yaw=yaw)

    def _sloped(self, slope: float, heading: complex) -> Vector:
        return self.level_roll, slope, _bearing(heading * math.cos(self.level_roll))

    def twisted(self, wish: Wish, joints: Floats) -> tuple[Floats, float]:
        """The joints with the twister turned as near to the wish as it can go, and the angle that is still missed."""
        joints = joints.copy()
        return joints, kernels.twist_towards(self.tool, wish.fields, joints)

    def wanted(self, wish: Wish, tool: Floats) -> Floats:
        """The rotation nearest to the tool's that meets the wish, given that the tool has its slope."""
        if wish.whole:
            return rotation_from_rpy(wish.pose.rpy)
        twist = kernels.twist_for(self.tool, wish.fields, tuple(quaternion_from_rotation(tool)))
        return tool[:3, :3] @ rotation_about(np.array(UP), twist)


def _along(a: complex, b: complex) -> float:
    return (a * b.conjugate()).real


def _bearing(level: complex) -> float:
    return math.atan2(level.imag, level.real)
