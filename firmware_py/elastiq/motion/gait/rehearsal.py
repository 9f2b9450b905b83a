"""Running one cycle of a steady walk ahead of time, with the loop's own kernels, to see whether the robot can."""

import math
from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.scene import Scene
from elastiq.kinematics.quaternion import scale
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy
from elastiq.motion.gait.cycle import advance_cycle, stance_s, sway_for_swing, take_up_gait, until_lifted_s
from elastiq.motion.gait.legs import solve_legs
from elastiq.motion.gait.patterns import Stance
from elastiq.motion.gait.plane import ZERO, carried, rest_at
from elastiq.motion.gait.state import WALKING, Cycle, Order
from elastiq.motion.stream import largest
from elastiq.motion.trajectory import servo_effort
from elastiq.native import Out, Rows, Table, entry
from elastiq.robot.model import Robot

SPEED_SHARE = 0.95  # of a servo's top speed, which it reaches only with no load
# A change of velocity takes more of the servos, and more room, than a steady walk.
SERVO_RESERVE, ROOM_RESERVE, LEAN_RESERVE, LIFT_RESERVE, POSE_RESERVE = 1.05, 1.35, 1.2, 1.1, 1.15
ON_THE_SPOT = (1e-6, 0.0, 0.0)  # with no velocity at all, it would only stand
SERVO_SAMPLES, ROOM_SAMPLES = 12, 5
LONGEST_BEAT = 3.0  # times its nominal length, when it waits for the body to lean


@entry(nogil_rows=256)
def run_cycle(
    cycle: Cycle, effort: Rows[float], speed: Rows[float], work: Out[Table[float]], path: Out[Rows[float]]
) -> tuple[int, float]:
    """Fill `path` on from the joints in its first row. Returns the rows, and the largest share of any servo's limit.

    The share is infinite if a leg cannot follow.
    """
    order, joints = cycle.order, path.shape[1]
    cycle.velocity = order.velocity
    take_up_gait(cycle)
    cycle.mode, cycle.stepping = WALKING, True
    for index in range(len(cycle.feet)):
        foot = cycle.feet[index]
        foot.at = carried(foot.home, order.velocity, until_lifted_s(cycle, index) - stance_s(cycle) / 2.0)
    rest_at(cycle.xyz, order.xyz)
    rest_at(cycle.rpy, order.rpy)
    rest_at(cycle.sway, sway_for_swing(cycle))
    rows, beats, share, period_s = 0, 0, 0.0, cycle.period_s
    while rows < len(path) and beats <= cycle.timing.beats:  # the first beat twice, as it began with its lean made
        beat, point = cycle.beat, path[rows]
        advance_cycle(cycle)
        copy(path[max(rows - 1, 0)], point, joints)
        if not solve_legs(cycle, point):
            return rows, math.inf
        if rows >= 2:
            for joint in range(joints):
                work[joint] = point[joint] - path[rows - 1][joint]
            share = max(share, largest(speed, work) / period_s)
            for joint in range(joints):
                work[joint] -= path[rows - 1][joint] - path[rows - 2][joint]
            share = max(share, largest(effort, work) / period_s**2)
        rows, beats = rows + 1, beats + (cycle.beat != beat)
    return rows, share


class Rehearsal:
    def __init__(self, robot: Robot, stance: Stance, scene: Scene, period_s: float) -> None:
        self._stance, self._scene, self._period_s = stance, scene, period_s
        self._cycle = stance.new_cycle(period_s)
        effort, top_speeds = servo_effort(robot)
        speed = effort / top_speeds[:, None] / SPEED_SHARE
        self._run: Callable[[Floats], tuple[int, float]] = run_cycle.bind(
            self._cycle, effort, speed, np.zeros(len(stance.joints))
        )

    def flaw(self, order: Order, slope: Vector = ZERO) -> str | None:
        """Why the robot cannot keep this up with something in hand, if it cannot."""
        self._cycle.slope.at = slope
        if not any(order.velocity):
            order = order.replace(velocity=ON_THE_SPOT)
        brisk = order.replace(velocity=scale(order.velocity, SERVO_RESERVE))
        if 1.0 < (share := self._path(brisk, SERVO_SAMPLES)[1]) < math.inf:
            return "a servo would pass its max_speed_dps or max_accel_dps2"
        # After a reversal the feet are out of step with the lean, so a gait that leans is tried both ways.
        for factor in (ROOM_RESERVE, -1.0) if order.timing.margin_m else (ROOM_RESERVE,):
            wide = order.replace(velocity=scale(order.velocity, factor))
            wide.xyz, wide.rpy = scale(order.xyz, POSE_RESERVE), scale(order.rpy, POSE_RESERVE)
            wide.timing.margin_m *= LEAN_RESERVE
            wide.timing.lift_m *= LIFT_RESERVE
            path, wide_share = self._path(wide, ROOM_SAMPLES)
            if math.inf in (share, wide_share):
                return "a foot would be out of its leg's reach"
            if touching := self._scene.contact_at(path[0]) or self._scene.contact(path[0], path):
                return touching.partition(". ")[0]
        return None

    def _path(self, order: Order, samples: int) -> tuple[Floats, float]:
        """A slow gait is run in longer ticks, of which a swing has `samples` or more."""
        timing, cycle = order.timing, self._cycle
        cycle.order, cycle.period_s = order, self._period_s * max(timing.swing_s / self._period_s // samples, 1.0)
        beat_ticks = LONGEST_BEAT * (timing.calm_down_s + timing.swing_s) / cycle.period_s
        path = np.empty((math.ceil((timing.beats + 1) * beat_ticks), len(self._stance.joints)))
        path[0] = self._stance.joints
        rows, share = self._run(path)
        return path[:rows], share
