"""The five relaxations on the patent's six-link arm: success, sweeps and time, as the table in docs/elastic.md.

python -m benchmarks.relaxations
"""

import time

import numpy as np

import elastiq
from benchmarks.report import save
from elastiq.arrays import Floats
from elastiq.ik.solver import RELAXATIONS
from examples.patent_arm import patent_arm

TOLERANCE_M, TOLERANCE_RAD = 1e-4, 1e-3
TARGETS, NEAR_TARGETS, NEAR_RAD = 100, 40, 0.02


def measure(solver: elastiq.Solver, targets: Floats, starts: Floats | None) -> dict[str, float]:
    """Sweeps and times count every restart, and the targets that are missed."""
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
    median_ms, slow_ms = (1000 * np.percentile(seconds, [50, 95])).tolist()
    return {
        "solved": float(solved / len(targets)),
        "sweeps_p50": float(np.median(sweeps)),
        "ms_p50": median_ms,
        "ms_p95": slow_ms,
    }


def main() -> None:
    arm, random = patent_arm(), np.random.default_rng(2)
    q = random.uniform(np.maximum(arm.lower, -np.pi), np.minimum(arm.upper, np.pi), (TARGETS, 6))
    targets, near = arm.forward(q), q + random.uniform(-NEAR_RAD, NEAR_RAD, q.shape)
    figures = {}
    for relaxation in RELAXATIONS:
        solver = elastiq.Solver(
            arm, method="elastic", relaxation=relaxation, position_tolerance=TOLERANCE_M, angle_tolerance=TOLERANCE_RAD
        )
        solver.warm_up()
        figures[relaxation] = {
            "no_start": measure(solver, targets, None),
            "near_start": measure(solver, targets[:NEAR_TARGETS], near),
        }
        print(relaxation, figures[relaxation], flush=True)
    save("relaxations", figures)


if __name__ == "__main__":
    main()
