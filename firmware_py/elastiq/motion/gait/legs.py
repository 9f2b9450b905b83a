"""Between a cycle's feet and the joints."""

import math
from typing import Annotated

from elastiq.ik.elastic.model import PerJoint
from elastiq.kinematics.forward import Frames, forward_kinematics
from elastiq.kinematics.quaternion import Quaternion, add, conjugate, cross, dot, multiply, rotate, scale, subtract
from elastiq.motion.curves import from_rpy
from elastiq.motion.gait.cycle import body_shift
from elastiq.motion.gait.plane import ZERO, rest_at, turned
from elastiq.motion.gait.state import Cycle
from elastiq.native import Struct, Table, kernel, scratch

HOMING_PER_S = 0.5
LEAST_ASTRAY_M = 1e-12
UNMOVED_M = 0.0005


class _Leg(Struct):
    pose: Annotated[Table[float], 7]
    q: PerJoint


@kernel()
def _ground_m(cycle: Cycle, x: float, y: float) -> float:
    """How much higher than a level floor. A slope only raises and lowers the feet, so the weight stays over them."""
    along_x, along_y, _ = cycle.slope.at
    return along_x * x + along_y * y - cycle.timing.slope_rise_m * math.hypot(along_x, along_y)


@kernel()
def solve_legs(cycle: Cycle, point: Table[float]) -> bool:
    """Move the legs' joints in `point` on to the feet. False if a leg cannot follow."""
    leg, into_body, solved = scratch(_Leg), conjugate(from_rpy(cycle.rpy.at)), True
    shift = body_shift(cycle)
    for index in range(len(cycle.feet)):
        foot = cycle.feet[index]
        columns, pose, (x, y, z) = foot.columns, leg.pose, subtract(foot.at, shift)
        place = x, y, z + _ground_m(cycle, x, y)
        pose[0], pose[1], pose[2] = rotate(into_body, subtract(place, cycle.xyz.at))
        pose[3], pose[4], pose[5], pose[6] = multiply(into_body, foot.facing)
        q = leg.q[: len(columns)]
        for joint in range(len(q)):
            q[joint] = point[columns[joint]]
        for joint in range(len(foot.standing)):  # or spare joints would drift, step after step, into a limit
            q[joint] += HOMING_PER_S * cycle.period_s * (foot.standing[joint] - q[joint])
        solved &= foot.tracker.step(foot.tracker.state, pose, q, q)
        for joint in range(len(q)):
            point[columns[joint]] = q[joint]
    return solved


@kernel()
def find_feet(cycle: Cycle, point: Table[float]) -> None:
    """Start from rest, with the feet where these joints have them. Any that is too high or too low then settles."""
    leg, frames, furthest_m = scratch(_Leg), scratch(Frames), LEAST_ASTRAY_M
    out_of_body: Quaternion = from_rpy(cycle.rpy.at)
    for index in range(len(cycle.feet)):
        foot = cycle.feet[index]
        for joint in range(len(foot.columns)):
            leg.q[joint] = point[foot.columns[joint]]
        forward_kinematics(foot.mounts, leg.q, frames.bodies, frames.tip)
        x, y, z = add(cycle.xyz.at, rotate(out_of_body, frames.tip.origin))
        foot.at = add(cycle.sway.at, (x, y, z - _ground_m(cycle, x, y)))
        furthest_m = max(furthest_m, abs(foot.at[2] - foot.home[2]))
    for index in range(len(cycle.feet)):
        foot = cycle.feet[index]
        foot.astray = (foot.at[2] - foot.home[2]) / furthest_m
    rest_at(cycle.settling, (furthest_m, 0.0, 0.0))
    cycle.velocity = cycle.sway.rate = cycle.xyz.rate = cycle.rpy.rate = cycle.slope.rate = ZERO
    cycle.swinging = cycle.stepping = False
    cycle.clock_s = 0.0


@kernel()
def reckon_shift(cycle: Cycle) -> None:
    """Between two walks each foot went from `left` to `at`. Add the motion that best explains it to the odometry.

    If most of the feet are where they were, then the others moved and the body did not.
    """
    feet, was, now, moved = cycle.feet, ZERO, ZERO, 0
    for index in range(len(feet)):
        x, y, _ = subtract(feet[index].at, feet[index].left)
        was, now, moved = (
            add(was, feet[index].left),
            add(now, feet[index].at),
            moved + int(math.hypot(x, y) > UNMOVED_M),
        )
    if 2 * moved <= len(feet):
        return
    was, now, sine, cosine = scale(was, 1.0 / len(feet)), scale(now, 1.0 / len(feet)), 0.0, 0.0
    for index in range(len(feet)):
        before, after = subtract(feet[index].left, was), subtract(feet[index].at, now)
        sine, cosine = sine + cross(after, before)[2], cosine + dot(after, before) - after[2] * before[2]
    turn = math.atan2(sine, cosine)
    x, y, _ = turned(subtract(was, turned(now, turn)), cycle.odometry[2])
    cycle.odometry = add(cycle.odometry, (x, y, turn))
