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
    solved, sweeps, seconds = 0, [], []
    for row, target in enumerate(targets):
        start = None if starts is None else starts[row]
        began = time.perf_counter()
        result = solver.solve_many(target[None], start)
        if solver.relaxation == "equilibrium" and result.solved[0]:  # so quick that `solve_many` itself would show
            began = time.perf_counter()
            solver.solve(target, start)
        seconds.append(time.perf_counter() - began)
        sweeps.append(result.sweeps[0])
        if result.solved[0]:
            solved += np.linalg.norm(solver.chain.forward(result.q[0])[:3, 3] - target[:3, 3]) <= TOLERANCE_M
    return solved / len(targets), np.array(sweeps), np.array(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("relaxations", nargs="*", default=RELAXATIONS)
    parser.add_argument("--targets", type=int, default=200)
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
