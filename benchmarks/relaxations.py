"""The link-by-link relaxations against the hybrid: the share solved, the mean time, and the time to refuse.

python -m benchmarks.relaxations [ARM.urdf:TIP ...]     other chains, whose figures are only shown
"""

import sys
import time

import numpy as np

from benchmarks import report
from elastiq import Chain, Solver, Unreachable
from elastiq.ik.settings import RELAXATIONS
from examples.patent_arm import patent_arm
from tests.ik import robots

TOLERANCES = {"position_tolerance": 1e-4, "angle_tolerance": 1e-3}
TARGETS, STRAYS, NEAR_RAD = 1000, 30, 0.02
ROBOTS = {
    "Leg": robots.human_leg,
    "SO-101": robots.so101,
    "UR5": robots.ur5,
    "Panda": robots.panda,
    "The patent's arm": patent_arm,
    "Eight skewed joints": lambda: robots.skewed(8, seed=100),
}


def mean_us(solver, calls, rounds):
    """CPU time for one `solve`, answered or refused, in the quickest round."""
    took_s = []
    for _ in range(rounds):
        began = time.process_time()
        for call in calls:
            try:
                solver.solve(*call)
            except Unreachable:
                continue
        took_s.append(time.process_time() - began)
    return 1e6 * min(took_s) / len(calls)


def strays(hybrid, targets, random):
    """Targets with no answer. Those near the workspace cost most, so they are reachable ones, shifted."""
    shifted = targets.copy()
    shifted[:, :3, 3] += random.normal(0.0, hybrid.chain.reach_m / 8, (len(targets), 3))
    return shifted[~hybrid.solve_many(shifted).solved][:STRAYS]


def measure(chain):
    random, q = np.random.default_rng(100), robots.random_joints(chain, TARGETS, seed=100)
    targets, hybrid = robots.tip_poses(chain, q), Solver(chain, **TOLERANCES)
    near = list(zip(targets, q + random.uniform(-NEAR_RAD, NEAR_RAD, q.shape), strict=True))[:200]
    cold, hopeless = [(target,) for target in targets], strays(hybrid, targets, random)
    hybrid_us, figures = mean_us(hybrid, cold, 20), {}
    for relaxation in RELAXATIONS[1:]:
        solver = Solver(chain, method="elastic", relaxation=relaxation, **TOLERANCES)
        found = solver.solve_many(targets, threads=1)
        missed_m, missed_rad = robots.pose_errors(robots.tip_poses(chain, found.q[found.solved]), targets[found.solved])
        right = (missed_m <= solver.position_tolerance) & (missed_rad <= solver.angle_tolerance)
        cold_us = mean_us(solver, cold, 2)
        figures[relaxation] = {
            "solved": float(right.sum() / TARGETS),
            "sweeps": float(found.sweeps.mean()),
            "mean_us": cold_us,
            "hybrid_solves": cold_us / hybrid_us,
            "near_start_us": mean_us(solver, near, 2),
            "refusal_means": max(mean_us(solver, [(target,)], 2) for target in hopeless) / cold_us,
        }
    return figures


def main():
    if sys.argv[1:]:
        report.show({name: measure(Chain.from_urdf(*name.rsplit(":", 1))) for name in sys.argv[1:]})
    else:
        report.show(figures := {name: measure(make()) for name, make in ROBOTS.items()})
        report.save("relaxations", figures)


if __name__ == "__main__":
    main()
