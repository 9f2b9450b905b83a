"""Where a search starts: the polynomials of the target's cell, then points scattered over the joints' ranges."""

import math

import numpy as np

from elastiq.ik.elastic.constraints import within_range
from elastiq.ik.elastic.model import PITCH, POSE, POSITION, Problem, Work
from elastiq.kinematics.angles import wrapped
from elastiq.kinematics.quaternion import add, conjugate, dot, multiply, rotate, subtract, to_rows
from elastiq.native import Table, kernel

AZIMUTH, TWIST = 5, 6  # the last two features

_ON_AXIS_M = 1e-12  # a point that stays this near the first axis, as a gimbal's does, has the azimuth 0


@kernel(inline=True)
def _bearing(y: float, x: float) -> float:
    """atan2 to 2e-4, which is enough for a guess, in a quarter of the time."""
    ratio = (abs(y) - abs(x)) / (abs(y) + abs(x) + 1e-300)  # tan(angle - pi/4) in the first quadrant
    square = ratio * ratio
    angle = math.pi / 4.0 + ratio * (0.99921 - 0.32118 * square + (0.14626 - 0.03899 * square) * square * square)
    return math.copysign(math.pi / 2.0 + math.copysign(math.pi / 2.0 - angle, -x), y)


@kernel(inline=True)
def describe_target(problem: Problem, work: Work) -> None:
    """Set `work.features`: the target in cylindrical coordinates about the first joint's axis, scaled like radians.

    They are radius, height, the direction of an axis (outward, sideways, up), azimuth and twist. For the pose goal
    they describe the last joint's frame. So turning the first joint changes the azimuth alone, and turning the last
    changes the twist alone, which leaves a six-joint arm's cells four dimensions to cover.
    """
    target, shoulder = work.target, problem.mounts[0]
    to_shoulder = conjugate(shoulder.rotation)
    position = rotate(to_shoulder, subtract(target.position, shoulder.translation))
    x = y = z = axis = 0.0, 0.0, 0.0
    if problem.goal == POSE:
        tool = problem.mounts[problem.mount_count]
        x, y, z = to_rows(multiply(multiply(to_shoulder, target.rotation), conjugate(tool.rotation)))
        axis, back = (x[2], y[2], z[2]), (-tool.translation[0], -tool.translation[1], -tool.translation[2])
        position = add(position, (dot(x, back), dot(y, back), dot(z, back)))
    elif problem.goal != POSITION:
        axis = rotate(to_shoulder, target.axis)
    radius = math.sqrt(position[0] * position[0] + position[1] * position[1])
    cos, sin = (position[0] + _ON_AXIS_M) / (radius + _ON_AXIS_M), position[1] / (radius + _ON_AXIS_M)
    features = work.features
    features[0], features[1] = radius * problem.per_metre, position[2] * problem.per_metre
    features[2], features[3], features[4] = cos * axis[0] + sin * axis[1], cos * axis[1] - sin * axis[0], axis[2]
    features[AZIMUTH] = _bearing(position[1], position[0])
    outward, sideways, up = problem.twist_zero
    zero = cos * outward - sin * sideways, sin * outward + cos * sideways, up
    twist = _bearing(-dot(zero, (x[1], y[1], z[1])), dot(zero, (x[0], y[0], z[0])))
    features[TWIST] = twist if problem.goal == POSE else 0.0
    if problem.goal == PITCH:
        features[2], features[3], features[4] = (
            math.sqrt(abs(1.0 - target.axis[2] * target.axis[2])),
            0.0,
            target.axis[2],
        )


@kernel(inline=True)
def find_cell(problem: Problem, work: Work) -> int:
    """Walk down the tree. Node i has children 2i and 2i + 1, so the walk is arithmetic and has no branch to guess."""
    node = 1
    for _ in range(problem.depth):
        split = problem.splits[node]
        node = 2 * node + (work.features[split.feature] > split.threshold)
    return node - (1 << problem.depth)


@kernel(inline=True)
def linear(c: Table[np.float32], x: Table[float]) -> float:
    """A polynomial of degree 1 in the features."""
    first = float(c[0] + c[1] * x[0] + c[2] * x[1] + c[3] * x[2] + c[4] * x[3])
    return first + float(c[5] * x[4] + c[6] * x[5] + c[7] * x[6])


@kernel(inline=True)
def predict(problem: Problem, work: Work, cell: int, branch: int) -> float:
    """Set `work.q` from one of a cell's polynomials. Returns how far that is past a limit, or 0."""
    first = (cell * problem.branches + branch) * len(problem.joints)
    worst = 0.0
    for j in range(len(problem.joints)):
        offset, joint = linear(problem.coefficients[first + j], work.features), problem.joints[j]
        if joint.dead_zone < math.inf:
            offset = wrapped(offset)
        work.q[j] = joint.middle + offset
        excess = abs(offset) - 0.5 * joint.span
        worst = excess if excess > worst else worst
    return worst


@kernel(inline=True)
def next_random(state: int) -> tuple[int, float]:
    """The next state of a fixed pseudo-random sequence, and a number from -0.5 to 0.5."""
    bits = np.uint64(np.int64(state))
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(bits)), float(bits >> np.uint64(11)) * 2.0**-53 - 0.5


@kernel(inline=True)
def scatter(problem: Problem, work: Work, attempt: int) -> None:
    """Set `work.q` to the middle of the ranges for attempt 0, and after that to a fixed pseudo-random point.

    Points overshoot the ranges a little, so that some lie on the limits, where answers are hardest to come by.
    """
    state = attempt
    for j in range(len(problem.joints)):
        state, fraction = next_random(state)
        joint, fraction = problem.joints[j], fraction if attempt else 0.0
        work.q[j] = within_range(problem, j, joint.middle + 1.2 * fraction * joint.span, False)
