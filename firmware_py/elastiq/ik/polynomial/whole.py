"""One polynomial for the whole workspace. It is smooth, and right only for a chain with one answer to each target."""

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.polynomial.inputs import INPUTS, PUBLISHED, TURRET, centred_inputs
from elastiq.ik.polynomial.monomials import term_count
from elastiq.ik.polynomial.parts import Parts
from elastiq.ik.polynomial.regression import standard_scaling
from elastiq.ik.polynomial.task import Task
from elastiq.kinematics.angles import wrapped_all


class Samples:
    """Joint values, and the standard-scaled inputs that their poses give."""

    def __init__(self, task: Task, kind: int, q: Floats) -> None:
        self.task, self.kind, self.q = task, kind, q
        self.poses = task.chain.poses(q)
        settings, self.centre = task.settings(kind, 1), np.zeros(INPUTS)
        for _ in range(1 if kind == PUBLISHED else 4):  # each round gathers more quaternions on the centre's side
            self.centre += centred_inputs(settings, self.poses, self.centre[None])[1].mean(axis=0)
        turns, offsets = centred_inputs(settings, self.poses, self.centre[None])
        self.projection = standard_scaling(offsets)
        self.variables = offsets @ self.projection.T
        self.outputs = q.copy()
        if kind == TURRET:
            self.outputs[:, 0] = gathered(q[:, 0] - turns)

    def terms(self, degree: int) -> int:
        return term_count(len(self.projection), degree)

    def parts(self, degree: int, weights: Floats) -> Parts:
        settings, posture = self.task.settings(self.kind, degree), self.task.middle
        return self.task.parts(settings, self.centre[None], posture[None], self.projection[None], weights[None])


def gathered(angles: Floats) -> Floats:
    """The angles, each moved by whole turns to lie nearest their circular mean."""
    mean = np.angle(np.exp(1j * angles).mean(axis=-1, keepdims=True))
    result: Floats = mean + wrapped_all(angles - mean)
    return result
