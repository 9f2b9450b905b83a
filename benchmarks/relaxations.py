"""The five relaxations on the patent's six-link arm: success, sweeps and time, as the table in docs/elastic.md.

python -m benchmarks.relaxations [--targets N] [RELAXATION ...]
"""

import argparse
import time

import numpy as np

import elastiq
from elastiq.arrays import Floats
from elastiq.ik.solver import RELAXATIONS
from examples.patent_arm import patent_arm

TOLERANCE_M, TOLERANCE_RAD = 1e-4, 1e-3
NEAR_RAD = 0.02


def measure(solver: elastiq.Solver, targets: Floats, starts: Floats | None) -> tuple[float, Floats, Floats]:
    """The share solved, then each target's sweeps and seconds, restarts and failures included."""
    seconds = []
    for row, target in enumerate(targets):
        began = time.perf_counter()
        try:
            solver.solve(target, None if starts is None else starts[row])
        except elastiq.Unreachable:
            pass
        seconds.append(time.perf_counter() - began)
    result = solver.solve_many(targets, starts)
    misses = solver.chain.forward(result.q[result.solved])[:, :3, 3] - targets[result.solved, :3, 3]
    solved = np.count_nonzero(np.linalg.norm(misses, axis=1) <= TOLERANCE_M)
    return solved / len(targets), result.sweeps, np.array(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("relaxations", nargs="*", default=RELAXATIONS)
    parser.add_argument("--targets", type=int, default=500)
    options = parser.parse_args()
    arm, random = patent_arm(), np.random.default_rng(2)
    q = random.uniform(np.maximum(arm.lower, -np.pi), np.minimum(arm.upper, np.pi), (options.targets, 6))
    targets, near = arm.forward(q), q + random.uniform(-NEAR_RAD, NEAR_RAD, q.shape)
    print("| Relaxation | Solved | Sweeps | Time, median | Time, 95 % | Near start: sweeps | Near start: time |")
    print("|---|---|---|---|---|---|---|")
    for relaxation in options.relaxations:
        solver = elastiq.Solver(
            arm, method="elastic", relaxation=relaxation, position_tolerance=TOLERANCE_M, angle_tolerance=TOLERANCE_RAD
        )
        solver.warm_up()
        solved, sweeps, seconds = measure(solver, targets, None)
        _, near_sweeps, near_seconds = measure(solver, targets, near)
        median_ms, slow_ms = 1000 * np.percentile(seconds, [50, 95])
        print(
            f"| `{relaxation}` | {100 * solved:.1f} % | {np.median(sweeps):.0f} | {median_ms:.3g} ms | {slow_ms:.3g} ms "
            f"| {np.median(near_sweeps):.0f} | {1000 * np.median(near_seconds):.3g} ms |",
            flush=True,
        )


if __name__ == "__main__":
    main()
