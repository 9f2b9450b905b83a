"""The solver alone: how often it misses, and how its time grows with joints and shrinks with cores.

python -m benchmarks.solver [success] [obstacle] [sweep] [cores] [calls]
"""

import contextlib
import math
import os
import sys
import time
import timeit

import numpy as np

from benchmarks.report import save
from benchmarks.solver_tables import SUCCESS_TARGETS as TARGETS
from elastiq import Solver, Sphere, Unreachable
from elastiq.ik.search.method import relax_each
from tests.ik import robots
from tests.ik.test_obstacles import RADIUS, clearance

ROBOTS = {
    "ur5": (robots.ur5(), "pose"),
    "panda": (robots.panda(), "pose"),
    "so101": (robots.so101(), "pose"),
    "human-leg": (robots.human_leg(), "pose"),
    "go2-leg": (robots.quadruped_leg(), "position"),
    "skewed-6": (robots.skewed(6, seed=100), "pose"),
    "skewed-12": (robots.skewed(12, seed=100), "pose"),
}


def best_us(call, repeat=7, timer=time.process_time):
    return min(timeit.repeat(call, timer=timer, number=1, repeat=repeat)) * 1e6


def success():
    """Misses and wrong answers, by SciPy's rotations, for uniform joints and for limits and singularities."""
    figures = {}
    for name, (chain, goal) in ROBOTS.items():
        for kind, joints in ("uniform", robots.random_joints), ("awkward", robots.awkward_joints):
            targets = robots.tip_poses(chain, joints(chain, TARGETS, seed=100))
            found = Solver(chain, goal).solve_many(targets)
            right = robots.are_answers(chain, found.q[found.solved], targets[found.solved], goal)
            counts = {"missed": int((~found.solved).sum()), "wrong": int((~right).sum())}
            figures[f"{name} {kind}"] = counts | {"sweeps": found.sweeps.mean()}
    return figures


def obstacle():
    """A Panda with a ball in its workspace, and targets that are known to have a free answer."""
    chain, ball = robots.panda(), Sphere((0.3, 0.1, 0.6), 0.15)
    q = robots.random_joints(chain, 10_000, seed=100)
    targets = robots.tip_poses(chain, q[clearance(q, ball) > 1e-4])
    solver = Solver(chain, obstacles=[ball], link_radius=RADIUS)
    found = solver.solve_many(targets)
    return {
        "targets": len(targets),
        "missed": int((~found.solved).sum()),
        "colliding": int((clearance(found.q[found.solved], ball) < -1e-9).sum()),
        "us": best_us(lambda: solver.solve_many(targets, threads=1), 3) / len(targets),
    }


def sweep():
    """Microseconds a sweep, from the extra time that extra sweeps take: a near start against an exact one."""

    def measure(chain):
        problem, q = Solver(chain).problem, 0.5 * robots.random_joints(chain, 5000)
        poses, near = chain.poses(q), q + 0.02
        exact_us, near_us = (best_us(lambda s=s: relax_each(problem, problem.exploring, poses, s)) for s in (q, near))
        return (near_us - exact_us) / relax_each(problem, problem.exploring, poses, near).sweeps.sum()

    return {str(joints): measure(robots.skewed(joints)) for joints in (6, 8, 12, 16, 24, 32)}


def cores():
    """Poses a second from `solve_many` on a UR5, by the number of threads."""
    solver = Solver(robots.ur5())
    targets = solver.chain.forward(robots.random_joints(solver.chain, TARGETS))
    counts = [2**power for power in range(1 + int(math.log2(os.cpu_count())))]
    took_us = {n: best_us(lambda n=n: solver.solve_many(targets, threads=n), 40, time.perf_counter) for n in counts}
    return {str(n): 1e6 * TARGETS / us for n, us in took_us.items()}


def calls():
    """Microseconds for the other ways of asking, on a Panda."""
    chain = robots.panda()
    q = 0.8 * robots.random_joints(chain, 200)
    solver, aimed, targets = Solver(chain), Solver(chain, aim="manipulability"), chain.forward(q)
    poses, starts, out = chain.poses(q)[:, None], (q + 0.001)[:, None], np.empty((1, 7))
    lists, too_far, beyond_limits = targets.tolist(), targets.copy(), targets.copy()
    too_far[:, 0, 3] += 3.0
    beyond_limits[:, :3, 3] = 0.0, 0.0, -0.5

    def fail(stack):
        for target in stack:
            with contextlib.suppress(Unreachable):
                solver.solve(target)

    ways = {
        "track one row": lambda: [solver.track(pose, start, out) for pose, start in zip(poses, starts, strict=True)],
        "solve a list": lambda: [solver.solve(target) for target in lists],
        "solve with an aim": lambda: [aimed.solve(target) for target in targets],
        "too far": lambda: fail(too_far),
        "within reach, with no answer": lambda: fail(beyond_limits),
    }
    return {name: best_us(call) / len(q) for name, call in ways.items()}


if __name__ == "__main__":
    results = {}
    for part in success, obstacle, sweep, cores, calls:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            results[part.__name__] = part()
            print(part.__name__, *(f"  {name}: {value}" for name, value in results[part.__name__].items()), sep="\n")
    if not sys.argv[1:]:
        save("solver", results)
