"""A chain, a goal and limits, in the form that fitting needs."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.elastic.model import Problem
from elastiq.ik.limits import LinearLimit
from elastiq.ik.polynomial import inputs
from elastiq.ik.polynomial.parts import Parts
from elastiq.ik.polynomial.sampling import latin_hypercube
from elastiq.ik.problem import GOALS, pack_problem
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.forward import DRIVER, MULTIPLIER, SLIDES
from elastiq.native.once import once

Progress = Callable[[float], None]  # told the fraction done

_MOST_SAMPLES = 200_000
_NEARBY_RAD = 0.02


class Task:
    def __init__(
        self,
        chain: Chain,
        goal: str | None = None,
        limits: Sequence[LinearLimit] = (),
        tool_axis: Sequence[float] | Floats = (0.0, 0.0, 1.0),
    ) -> None:
        goal = goal or natural_goal(chain)
        if goal not in GOALS:
            raise InputError(f"There is no goal {goal!r}. Use one of: {', '.join(GOALS)}.")
        if len(tool_axis) != 3 or not 0.0 < math.hypot(*tool_axis) < math.inf:
            raise InputError(f"The tool axis {tool_axis} must be a direction, such as (0, 0, 1).")
        self.chain, self.goal = chain, goal
        self.tool_axis = np.array(tool_axis, np.float64) / math.hypot(*tool_axis)
        self.problem = problem = pack_problem(chain, GOALS[goal], limits, 1e-5, 1e-5, self.tool_axis)
        joints, sums = np.asarray(problem.joints), np.asarray(problem.sums)
        self.lower, self.upper, self.middle = joints["lower"], joints["upper"], joints["middle"]
        self.half_range, self.periodic = joints["span"] / 2.0, np.isfinite(joints["dead_zone"])
        self.sums = np.column_stack([sums["weights"][:, : len(joints)], sums["lower"], sums["upper"]])
        moving = chain.mounts[:-1]
        self.drives = np.zeros((len(moving), len(self.lower)))  # each moving joint's value per independent joint
        self.drives[np.arange(len(moving)), moving[:, DRIVER].astype(int)] = moving[:, MULTIPLIER]
        self.slides = self.drives[moving[:, SLIDES] != 0.0].any(axis=0)
        self.link_lengths = np.linalg.norm(chain.mounts[1:, :3], axis=1)
        self.travel_m = float(np.maximum(-self.lower, self.upper)[self.slides].sum())
        self.per_metre = 3.0 / max(self.link_lengths.sum() + self.travel_m, 1e-3)

    @once
    def has_turret(self) -> bool:
        """Whether the first joint turns all the rest as one, and swings the inputs' point clear of its own axis."""
        if not (self.periodic[0] and self.drives[0, 0] == 1.0 and not self.drives[1:, 0].any()):
            return False
        poses, origin = self.chain.poses(self.sample(64, seed=0)), np.zeros((1, inputs.INPUTS))
        return bool(np.median(inputs.centred_inputs(self.settings(inputs.TURRET, 1), poses, origin)[1][:, 0]) > 0.1)

    @property
    def best_kind(self) -> int:
        return inputs.TURRET if self.has_turret else inputs.ANCHORED

    def allows(self, q: Floats) -> NDArray[np.bool_]:
        return _allows(self.problem, q)

    def sample(self, count: int, seed: int) -> Floats:
        return sample_allowed(self.problem, count, seed)

    def nearby(self, q: Floats) -> Floats:
        """For each row, some joints within about 0.02 rad."""
        reach = _NEARBY_RAD * np.where(self.slides, 1.0 / self.per_metre, 1.0)
        return np.clip(q + np.random.default_rng(0).uniform(-reach, reach, q.shape), self.lower, self.upper)

    def settings(self, kind: int, degree: int) -> Floats:
        tool = self.chain.link_frames[-1]
        settings = np.zeros(inputs.SETTINGS)
        settings[[inputs.KIND, inputs.GOAL, inputs.DEGREE]] = kind, GOALS[self.goal], degree
        settings[inputs.PER_METRE] = self.per_metre
        settings[inputs.STRETCH] = self.link_lengths[: -1 if self.goal == "pose" else None].sum() + self.travel_m
        settings[inputs.MOVEMENT_COST] = 1e-6
        settings[inputs.FRAME : inputs.FRAME + 7] = self.chain.mounts[0, :7]
        settings[inputs.ANCHOR : inputs.ANCHOR + 3] = -tool[:3, 3] @ tool[:3, :3]
        settings[inputs.TOOL_AXIS : inputs.TOOL_AXIS + 3] = self.tool_axis
        return settings

    def parts(self, settings: Floats, centres: Floats, postures: Floats, projections: Floats, weights: Floats) -> Parts:
        ranges = np.array([self.lower, self.upper, self.periodic])
        return Parts(settings, self.chain.mounts, ranges, self.sums, centres, postures.T, projections, weights)


def _allows(problem: Problem, q: Floats) -> NDArray[np.bool_]:
    """Which rows keep to every limit."""
    joints, sums = np.asarray(problem.joints), np.asarray(problem.sums)
    values = np.hstack([q, q @ sums["weights"][:, : len(joints)].T])
    lower, upper = np.append(joints["lower"], sums["lower"]), np.append(joints["upper"], sums["upper"])
    return np.asarray(((lower - 1e-9 <= values) & (values <= upper + 1e-9)).all(axis=1))


def sample_allowed(problem: Problem, count: int, seed: int) -> Floats:
    """`count` rows of a Latin hypercube over the joint ranges, leaving out those that break a limit on a sum."""
    joints, drawn = np.asarray(problem.joints), count
    middle, half_range = joints["middle"], joints["span"] / 2.0
    while True:
        q = latin_hypercube(middle - half_range, middle + half_range, drawn, seed)
        q = q[_allows(problem, q)]
        if len(q) >= count:
            return q[:count]
        if drawn >= max(_MOST_SAMPLES, 4 * count):
            raise InputError("The limits on sums of joints leave almost no room to move. Check their bounds.")
        drawn *= 2


def natural_goal(chain: Chain) -> str:
    """Position for a chain that has no joint left once its tip is placed, such as a leg of three; otherwise pose."""
    joints = len(chain.joint_names)
    if joints > 3:
        return "pose"
    q = 0.3 + 0.4 * np.arange(joints)  # any posture that is not special
    changes = chain.poses(q + 1e-6 * np.eye(joints))[:, :3] - chain.poses(q)[:, :3]
    return "position" if np.linalg.matrix_rank(changes / 1e-6, tol=1e-4 * chain.reach_m + 1e-9) == joints else "pose"
