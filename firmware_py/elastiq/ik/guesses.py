"""Where a search starts: the polynomials of the target's cell, then points scattered over the joints' ranges."""

import math

import numpy as np

from elastiq.ik.boundary import skip
from elastiq.ik.elastic.model import FEATURES, PITCH, POSE, POSITION, Problem, Work
from elastiq.ik.elastic.stops import within_travel
from elastiq.jit import step
from elastiq.kinematics.quaternion import scale


@step(forceinline=True)
def describe_target(problem: Problem, work: Work) -> None:
    """Set `work.features`: the scaled position, then as much of the orientation as the goal fixes, about in radians."""
    features, target = work.features, work.target
    features[0], features[1], features[2] = scale(target.position, problem.per_metre)
    features[3] = features[4] = features[5] = features[6] = 0.0
    if problem.goal == POSE:
        w, x, y, z = target.turn
        features[3] = 2.0 * abs(w)  # q and -q are one rotation
        features[4], features[5], features[6] = scale((x, y, z), math.copysign(2.0, w))
    elif problem.goal == PITCH:
        features[3], features[4] = target.axis[2], math.sqrt(abs(1.0 - target.axis[2] * target.axis[2]))
    elif problem.goal != POSITION:
        features[3], features[4], features[5] = target.axis


@step(forceinline=True)
def find_cell(problem: Problem, work: Work) -> int:
    """Walk down the tree. Node i has children 2i and 2i + 1, so the walk is arithmetic and has no branch to guess."""
    node = 1
    for _ in range(problem.depth):
        split = problem.splits[node]
        node = 2 * node + (work.features[split.feature] > split.threshold)
    return node - (1 << problem.depth)


@step(forceinline=True)
def predict(problem: Problem, work: Work, cell: int, branch: int) -> None:
    """Set `work.q` from one of a cell's polynomials."""
    x = work.features
    first = (cell * problem.branches + branch) * problem.joint_count
    for j in range(problem.joint_count):
        c = skip(problem.coefficients, (first + j) * (1 + FEATURES))
        work.q[j] = (
            c[0] + c[1] * x[0] + c[2] * x[1] + c[3] * x[2] + c[4] * x[3] + c[5] * x[4] + c[6] * x[5] + c[7] * x[6]
        )


@step(forceinline=True)
def scatter(problem: Problem, work: Work, attempt: int) -> None:
    """Set `work.q` to the middle of the ranges for attempt 0, and after that to a fixed pseudo-random point.

    Points overshoot the ranges a little, so that some lie on the limits, where answers are hardest to come by.
    """
    state = np.uint64(attempt)
    for j in range(problem.joint_count):
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(0x9E3779B97F4A7C15)
        fraction = float(state >> np.uint64(11)) * 2.0**-53 - 0.5 if attempt else 0.0
        work.q[j] = within_travel(problem, j, problem.joints[j].middle + 1.2 * fraction * problem.joints[j].span, 0)
