"""A star in a circle, fitted into the workspace of whichever robot is given."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.control.virtual import VirtualController
from elastiq.errors import ElastiqError
from elastiq.ik.problem import GOAL_DIMENSIONS, GOALS
from elastiq.kinematics.frames import rotation_from_rpy, transform
from elastiq.motion.curves import Pose
from elastiq.motion.moves import BodyMove, JointMove, Line, Move, Refused, Target
from elastiq.robot.model import Limb, Robot
from elastiq.robot.reach import idle_last_joint

RADII_IN_REACHES = (0.12, 0.09, 0.06, 0.04, 0.02)
CIRCLE_LINES = 90
DRAWING_S = 6.0
TILT_RAD = math.radians(6)
X, Y, Z = np.eye(3)


class Drawing(NamedTuple):
    """An arm draws with its tip. A legged robot draws with its body, on planted feet, and then tilts it."""

    start: Floats  # joints
    legged: bool
    limbs: list[Limb]
    origins_m: Floats  # (limbs, 3): each tip at the start
    plane: Floats  # (2, 3): the picture's right and up
    strokes: Floats  # (n, 6): the pen's shift and tilt from the start, at the end of each straight stroke
    speed_m_s: float
    body: Pose  # at the start. It is derived from the feet, so standing up from park changes it
    duration_s: float = 0.0

    def tips_m(self, stroke: Floats) -> Floats:
        """Where the tips belong, in the base frame."""
        tips: Floats = self.origins_m + stroke[:3]
        return (self.origins_m - stroke[:3]) @ rotation_from_rpy(stroke[3:]) if self.legged else tips

    def body_at(self, stroke: Floats) -> Pose:
        start = transform(rotation_from_rpy(self.body.rpy), self.body.xyz)
        return Pose.of_matrix(start @ transform(rotation_from_rpy(stroke[3:]), stroke[:3]))

    def pen_m(self, tips_m: Floats) -> Floats:
        """The pen's place in the picture, from (n, limbs, 3) tips."""
        shifts_m = tips_m[:, 0] - self.origins_m[0]
        if self.legged:  # the rigid motion that puts the feet back on their marks, by Kabsch's method
            marks_m, feet_m = self.origins_m.mean(axis=0), tips_m.mean(axis=1, keepdims=True)
            left, _, right = np.linalg.svd((tips_m - feet_m).transpose(0, 2, 1) @ (self.origins_m - marks_m))
            left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
            shifts_m = marks_m - (feet_m @ left @ right)[:, 0]
        pen: Floats = shifts_m @ self.plane.T
        return pen

    def moves(self) -> Iterator[Move]:
        for stroke in self.strokes:
            if self.legged:
                body = self.body_at(stroke)
                yield BodyMove(body.xyz, body.rpy, self.speed_m_s)
            else:
                x, y, z = self.tips_m(stroke)[0].tolist()
                yield Line((Target(0, (x, y, z)),), self.speed_m_s)


def fit_drawing(robot: Robot) -> Drawing:
    """The largest drawing that the planner accepts."""
    parked = VirtualController(robot)
    parked.enable()
    _run_s(parked, [])
    for radius, joints in itertools.product(RADII_IN_REACHES, _starts(robot)):
        with contextlib.suppress(Refused):
            _run_s(at_start := VirtualController.after(parked), [JointMove(dict(enumerate(joints)))])
            for drawing in _drawings(at_start, radius):
                with contextlib.suppress(Refused):
                    return drawing._replace(duration_s=_run_s(VirtualController.after(at_start), drawing.moves()))
    raise ElastiqError(f"{robot.path}: found no room for a drawing. {_lack(robot)}")


def _lack(robot: Robot) -> str:
    limb = robot.limbs[0]
    joints, needed = len(limb.columns), GOAL_DIMENSIONS[GOALS[limb.goal]]
    if idle := idle_last_joint(limb):
        return idle
    if joints < needed and limb.goal != "position":
        return f'The goal "{limb.goal}" takes {needed} joints, and {limb.name} has {joints}. Give it "position".'
    if "ready" not in robot.poses:
        return "Add a [poses.ready] well inside the workspace."
    return f"The tip of {limb.name} cannot move in a plane about [poses.ready]. Move that pose away from the limits."


def _run_s(offline: VirtualController, moves: Iterable[Move]) -> float:
    for move in moves:
        offline.submit(move)
    ticks = 0
    while not offline.loop.at_rest:
        ticks += len(offline.fast_forward())
    return ticks * offline.period_s


def _starts(robot: Robot) -> list[Floats]:
    named = [robot.pose(name) for name in ("ready", "stand") if name in robot.poses]
    ends_deg = np.array([[servo.degrees[0], servo.degrees[-1]] for servo in robot.servos])
    through_travel = [np.linalg.lstsq(robot.coupling, ends_deg @ [1 - share, share])[0] for share in (0.5, 0.65, 0.35)]
    return [*named, robot.park, *through_travel]


def _drawings(at_start: VirtualController, radius_in_reaches: float) -> Iterator[Drawing]:
    robot = at_start.robot
    feet = [index for index, limb in enumerate(robot.limbs) if limb.planted]
    legged = len(feet) > 2
    body = at_start.legs.planned_body() if legged else Pose((0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    chosen = feet if legged else [0]
    origins_m = np.array([at_start.planned(index)[:3] for index in chosen])
    radius_m = radius_in_reaches * min(np.linalg.norm(origins_m, axis=1).max() * 1.5, robot.limbs[0].chain.reach_m)

    circle = np.linspace(0, 2 * np.pi, CIRCLE_LINES + 1)
    turns = np.concatenate([np.arange(5) * 4 * np.pi / 5, circle])
    figure_m = radius_m * np.column_stack([np.sin(turns), np.cos(turns)])
    speed_m_s = float(np.linalg.norm(np.diff(figure_m, axis=0), axis=1).sum()) / DRAWING_S
    tilts = [np.r_[0, 0, 0, sign * TILT_RAD * axis] for axis in (X, Y, Z) for sign in (1, -1, 0)] if legged else []
    heading = math.atan2(origins_m[0, 1], origins_m[0, 0])
    for right, up in (-Y, X), (-Y, Z), (X, Z), (np.array([math.cos(heading), math.sin(heading), 0.0]), Z):
        plane = np.array([right, up])
        strokes = np.vstack([np.pad(figure_m @ plane, [(0, 0), (0, 3)]), np.zeros(6), *tilts])
        limbs = [robot.limbs[index] for index in chosen]
        yield Drawing(at_start.planned_joints(), legged, limbs, origins_m, plane, strokes, speed_m_s, body)
