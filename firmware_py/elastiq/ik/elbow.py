"""Which joint is a chain's elbow, and where it is straight.

With joints to spare, a straight elbow is no singularity while the wrist is bent, so nothing else marks the two sides.
"""

import functools
import math

import numpy as np

from elastiq.kinematics.chain import Chain

_MOST_JOINTS = 8  # a longer chain is a snake, which has no one elbow
_ROUNDS, _SETTLED_RAD = 40, 1e-9
_QUARTERS = np.array([0.0, 0.5, 1.0, 1.5]) * math.pi


@functools.lru_cache(maxsize=32)
def find_elbow(chain: Chain) -> tuple[int, float] | None:
    """The joint that most changes the tip's distance from the second joint, and its value at full stretch."""
    count = len(chain.joint_names)
    turns = all(joint.kind != "prismatic" and not joint.mimic for joint in chain.moving_joints)
    if not (turns and 3 < count <= _MOST_JOINTS):
        return None
    q, swings = np.zeros(count).clip(chain.lower, chain.upper), np.zeros(count)
    q[:2] = 0.0
    shoulder = Chain(chain.tree, chain.moving_joints[1].child, chain.base).forward(q[:2])[:3, 3]
    for _ in range(_ROUNDS):
        before = q.copy()
        for j in range(2, count):
            rows = np.tile(q, (4, 1))
            rows[:, j] = _QUARTERS
            squares = ((chain.forward(rows)[:, :3, 3] - shoulder) ** 2).sum(axis=1)  # a sinusoid of the joint's value
            cosine, sine = squares[:2] - squares[2:]
            swings[j] = math.hypot(cosine, sine)
            if swings[j] > 1e-9 * squares[0]:
                q[j] = math.atan2(sine, cosine)
        if math.dist(q, before) < _SETTLED_RAD:
            break
    elbow = int(swings.argmax())
    return elbow, float(q[elbow])
