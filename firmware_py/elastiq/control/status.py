"""What the robot is doing, as data."""

import math
from typing import NamedTuple

from elastiq.arrays import Floats
from elastiq.control.remote import RemoteLoop
from elastiq.motion.planner import Planner
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.realtime.states import State
from elastiq.robot.model import Robot

SixNumbers = tuple[float, float, float, float, float, float]  # x, y, z, roll, pitch, yaw


class Progress(NamedTuple):
    """Of a stored program."""

    name: str
    line: int  # of its own file, the one that the robot is on
    left_s: float | None  # an estimate; None if it repeats for ever


class Status(NamedTuple):
    state: State
    at_rest: bool  # nothing moves and nothing is queued
    held: bool
    braking: bool  # for the hold
    enabled: bool
    joints: Floats
    tips: tuple[SixNumbers, ...]
    speed_m_s: float  # of the fastest tip


def status_of(robot: Robot, planner: Planner, loop: RemoteLoop, period_s: float) -> Status:
    snapshot = loop.snapshot
    point = loop.report.point.copy()
    tips, speed_m_s = planner.waypoint(point).tips, 0.0
    if snapshot.moving:
        earlier = loop.report.earlier_point
        for limb, tip in zip(robot.limbs, tips, strict=True):
            moved_m = math.dist(tip.xyz, limb.chain.forward(earlier[limb.columns])[:3, 3])
            speed_m_s = max(speed_m_s, moved_m / period_s)
    poses = tuple(xyz + rpy for xyz, rpy in tips)
    joints = point[:-BODY_COLUMNS]
    return Status(loop.state, loop.at_rest, loop.held, loop.braking, snapshot.enabled, joints, poses, speed_m_s)
