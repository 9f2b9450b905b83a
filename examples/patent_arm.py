"""The six-link arm of the elastic-distortion patent, relaxed onto a target in each of the five ways.

    python examples/patent_arm.py [picture.png]

The patent gives each link two unit vectors: u along it, and v across it. Here they are the z and y of its frame.
It gives no lengths, and only the second joint's range.
"""

import math
import sys

import numpy as np

import elastiq
from elastiq.kinematics.tree import Joint, Tree

LENGTHS_M = 0.20, 0.30, 0.25, 0.12, 0.10, 0.08
U, V = (0.0, 0.0, 1.0), (0.0, 1.0, 0.0)
V_ONTO_U = math.pi / 2, 0.0, 0.0  # a quarter turn, which lays a link's v along its parent's u
START = np.radians([0, 10, 50, -60, -60, 0])
FINISH = np.radians([25, 45, 70, -90, -100, 30])


def patent_arm() -> elastiq.Chain:
    ends = [(0.0, 0.0, length) for length in LENGTHS_M]
    joints = (
        Joint("J1", "continuous", "base", "L1", axis=U),  # u1 = z0
        Joint("J2", "revolute", "L1", "L2", ends[0], axis=V, lower=0.0, upper=math.pi / 2),  # v2 = v1
        Joint("J3", "revolute", "L2", "L3", ends[1], axis=V, lower=-2.6, upper=2.6),  # v3 = v2
        Joint("J4", "continuous", "L3", "L4", ends[2], V_ONTO_U, axis=V),  # v4 = u3
        Joint("J5", "continuous", "L4", "L5", ends[3], V_ONTO_U, axis=V),  # v5 = u4
        Joint("J6", "continuous", "L5", "L6", ends[4], axis=U),  # u6 = u5
        Joint("tip", "fixed", "L6", "tip", ends[5]),
    )
    return elastiq.Chain(Tree(joints))


def main() -> None:
    arm = patent_arm()
    target = arm.forward(FINISH)
    histories = {}
    print("relaxation   sweeps   distortion when pinned, and at the end   tip off by")
    for relaxation in ("gradient", "force", "correction", "piecewise", "equilibrium"):
        solver = elastiq.Solver(
            arm, method="elastic", relaxation=relaxation, position_tolerance=1e-4, angle_tolerance=1e-3
        )
        histories[relaxation] = history = solver.history(target, START)
        total = history.distortions().total
        miss_mm = 1000 * math.dist(arm.forward(history.q)[:3, 3], target[:3, 3])
        print(f"{relaxation:12} {history.sweeps:6} {total[1]:24.2f} {total[-1]:15.1e} {miss_mm:9.3f} mm")
    if len(sys.argv) > 1:
        from elastiq.view.plots_solve import relaxation_figure

        relaxation_figure(histories["force"]).savefig(sys.argv[1])


if __name__ == "__main__":
    main()
