"""Paths, teleoperation and the solver's other calls, against pink and eaik, with Pinocchio as judge.

    pip install '.[peers]'
    python -m benchmarks.paths [paths] [steps] [every] [branches] [calls] [frankik]

Times are of this process's CPU, and those in a ratio are taken one after the other. Robots marked * were held out when
the methods were designed.
"""

import contextlib
import gc
import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pink
import pinocchio

from benchmarks.peer_solvers import eaik_robot
from benchmarks.peers import compare, load_case
from benchmarks.report import save
from elastiq import Box, Floor, Solver, Sphere, Unreachable
from tests.ik.robots import pose_errors, random_joints, sinusoids

PATHS, POINTS, MAX_STEP = 100, 10_000, 0.05
PUSHES, PUSH_STEPS, REST_STEPS = 6, 250, 50
PANDA_START, PANDA_PUSH = np.array([0.0, -0.3, 0.0, -2.2, 0.0, 2.0, 0.785]), np.array([0.6, 0.15, 0.0])


class Robot:
    """A chain, and Pinocchio's model of it."""

    def __init__(self, name):
        with tempfile.TemporaryDirectory() as folder:
            case = load_case(name.rstrip("*"), Path(folder))
            self.chain, self.model = case.chain, pinocchio.buildModelFromUrdf(str(case.urdf))
        self.data, self.tip = self.model.createData(), self.model.getFrameId(self.chain.tip, pinocchio.BODY)
        self.solver = Solver(self.chain)
        self.solver.warm_up()

    def poses(self, q_rows):
        poses = np.empty((len(q_rows), 4, 4))
        for pose, q in zip(poses, q_rows, strict=True):
            pinocchio.framesForwardKinematics(self.model, self.data, q)
            pose[:] = self.data.oMf[self.tip].homogeneous
        return poses

    def determinant(self, q):
        return np.linalg.det(pinocchio.computeFrameJacobian(self.model, self.data, q, self.tip))

    def within_limits(self, q):
        return ((self.chain.lower <= q) & (q <= self.chain.upper)).all(axis=-1)


def timed(call, *arguments):
    """The result, or None for a refusal, and the seconds that it took."""
    began, result = time.process_time(), None
    with contextlib.suppress(Unreachable):
        result = call(*arguments)
    return result, time.process_time() - began


def one_by_one(solve, targets, q):
    for target in targets:
        q = solve(target, q)


def paths():
    """Paths from joint sinusoids over up to the whole of each range. Every other one is closed."""
    figures = {}
    for name in "panda", "baxter", "talos", "talos-and-torso*", "xarm7*", "pr2*", "ur5*":
        robot, followed, wrong, ratios, largest = Robot(name), 0, 0, [], 0.0
        count = PATHS // (3 if "*" in name else 1)
        for seed in range(count):
            q = sinusoids(robot.chain, POINTS, 2000 + seed, closed=seed % 2)
            targets = robot.chain.forward(q)
            found, took = timed(robot.solver.solve_path, targets, q[0])
            ratios.append(took / timed(one_by_one, robot.solver.solve, targets, q[0])[1])
            if found is not None:
                errors = pose_errors(robot.poses(found[::50]), robot.poses(q[::50]))
                is_open = seed % 2 and not np.array_equal(found[0], found[-1])
                wrong += bool(np.max(errors) > 1e-5 or not robot.within_limits(found).all() or is_open)
                followed, largest = followed + 1, max(largest, abs(np.diff(found, axis=0)).max())
        figures[name] = {"paths": count, "followed": followed, "wrong": wrong, "largest_step": largest}
        figures[name] |= {"mean_times_one_by_one": np.mean(ratios), "most_times_one_by_one": max(ratios)}
    return figures


def pink_step(robot, weight):
    """Pink's differential IK with the same bound on a step and the same weights, by its quickest QP solver here."""
    robot.model.velocityLimit[:] = MAX_STEP
    configuration = pink.Configuration(robot.model, robot.model.createData(), pinocchio.neutral(robot.model))
    task = pink.FrameTask(robot.chain.tip, position_cost=1.0, orientation_cost=weight, lm_damping=1.0)

    def step(target, q):
        if q is not configuration.q:
            configuration.update(q)
        task.set_target(target)
        velocity = pink.solve_ik(configuration, [task], 1.0, solver="quadprog", damping=1e-6, safety_break=False)
        configuration.integrate_inplace(velocity, 1.0)
        return configuration.q

    return step


def pushes(robot, name):
    """Starts, and the shifts that take their tips well out of reach."""
    if name == "panda":
        yield PANDA_START, PANDA_PUSH
    middle = (robot.chain.lower + robot.chain.upper) / 2.0
    for q in middle + 0.5 * (random_joints(robot.chain, PUSHES, seed=9) - middle):
        outward = robot.poses([q])[0, :3, 3] - robot.solver.problem.shoulder
        yield q, outward * (1.2 * robot.solver.problem.length / np.linalg.norm(outward) - 1.0)


def steps():
    """Out of reach, a rest, back, and a rest. A gap counts a radian as `weight` metres, for both."""
    figures, ramp = {}, np.linspace(0.0, 1.0, PUSH_STEPS)
    shares = np.concatenate([ramp, np.ones(REST_STEPS), ramp[::-1], np.zeros(REST_STEPS)])
    for name in "panda", "ur5", "baxter*", "talos*", "xarm7*", "z1*":
        robot = Robot(name)
        weight, runs = 1.0 / robot.solver.problem.per_metre, {"elastiq": [], "pink": []}
        for start, shift in pushes(robot, name):
            targets = np.repeat(robot.poses([start]), len(shares), axis=0)
            targets[:, :3, 3] += np.outer(shares, shift)
            ways = (robot.solver.step, list(targets)), (pink_step(robot, weight), list(map(pinocchio.SE3, targets)))
            for rows, (step, given) in zip(runs.values(), ways, strict=True):
                step(given[0], start)  # the first call loads and prepares
                q, began = [start], time.process_time()
                for target in given:
                    q.append(step(target, q[-1]))
                took, q, ends = time.process_time() - began, np.array(q), [PUSH_STEPS + REST_STEPS - 1, -1]
                distance, angle = pose_errors(robot.poses(q[1:][ends]), targets[ends])
                rows.append(
                    [1e6 * took / len(given), abs(np.diff(q, axis=0)).max(), *np.hypot(distance, weight * angle)]
                )
        ours, theirs = map(np.array, runs.values())
        figures[name] = {
            "us": ours[:, 0].mean(),
            "pink_us": theirs[:, 0].mean(),
            "times_quicker": theirs[:, 0].mean() / ours[:, 0].mean(),
            "largest_step": ours[:, 1].max(),
            "gap_out_and_back_mm": 1000.0 * ours[:, 2:].mean(axis=0),
            "pink_gap_out_and_back_mm": 1000.0 * theirs[:, 2:].mean(axis=0),
            "pushes": len(ours),
            "ends_1_mm_further_than_pink": (ours[:, 2:] > theirs[:, 2:] + 1e-3).sum(axis=0),
        }
    return figures


def every():
    """eaik's exact answers that lie within the limits, and how many of them `solve_all` finds to 1e-3 rad."""
    figures = {}
    for name in "ur5", "z1*", "kinova*", "ur10*", "talos-leg*":
        robot = Robot(name)
        ik, targets = eaik_robot(robot.chain).calculate_IK, robot.poses(random_joints(robot.chain, 2000, seed=11))
        robot.solver.solve_all(targets[0])
        in_order = [np.asfortranarray(target) for target in targets]
        theirs, their_s = timed(list, map(ik, in_order))
        ours, our_s = timed(list, map(robot.solver.solve_all, list(targets)))
        wanted = found = 0
        for target, answers, own in zip(targets, theirs, ours, strict=True):
            q = (answers.Q[~answers.is_LS] - robot.chain.lower) % math.tau + robot.chain.lower
            q = q[robot.within_limits(q)]
            q = q[abs(robot.poses(q) - target).max(axis=(1, 2), initial=0.0) < 1e-6]
            gaps = abs((q[:, None] - own + math.pi) % math.tau - math.pi).max(axis=2)
            wanted, found = wanted + len(q), found + int((gaps < 1e-3).any(axis=1).sum())
        stacked, repeated = np.concatenate(ours), targets.repeat(list(map(len, ours)), axis=0)
        wrong = (np.maximum(*pose_errors(robot.poses(stacked), repeated)) > 1e-5) | ~robot.within_limits(stacked)
        figures[name] = {"eaik_answers": wanted, "found": found, "returned": len(stacked), "wrong": int(wrong.sum())}
        figures[name] |= {"us": 1e6 * our_s / len(targets), "eaik_us": 1e6 * their_s / len(targets)}
    return figures


def branches():
    """`track` from a million starts within 0.1 rad a joint of an answer. A branch is the sign of det J."""
    figures = {}
    for name, count in ("ur5", 1_000_000), ("z1*", 200_000), ("kinova*", 200_000):
        robot = Robot(name)
        starts = random_joints(robot.chain, 2 * count, seed=12)
        q = starts + np.random.default_rng(13).uniform(-0.1, 0.1, starts.shape)
        starts, q = (rows[robot.within_limits(q)][:count] for rows in (starts, q))
        poses, out, row = robot.chain.poses(q), np.full_like(q, np.nan), 0
        while row < len(q):  # it stops at each refusal
            row += robot.solver.track(poses[row:], starts[row:], out[row:]) + 1
        solved = ~np.isnan(out[:, 0])
        before, wanted, after = (np.linalg.det(robot.chain.jacobian(rows)) for rows in (starts, q, np.nan_to_num(out)))
        assert np.allclose(before[:1000], [robot.determinant(start) for start in starts[:1000]])
        crossed = out[solved & (before * after < 0.0)]  # the sign means nothing for an answer on the singularity
        is_singular = np.linalg.svd(robot.chain.jacobian(crossed), compute_uv=False)[:, -1] < 1e-5
        figures[name] = {
            "starts": len(starts),
            "changed_branch": int((~is_singular).sum()),
            "ended_on_a_singularity": int(is_singular.sum()),
            "refused_across_a_singularity": int((~solved & (before * wanted < 0.0)).sum()),
            "refused_otherwise": int((~solved & (before * wanted > 0.0)).sum()),
        }
    return figures


def calls():
    """In units of a `solve` with no start. The refused targets are reachable poses moved by about half the reach."""
    figures, scene = {}, [Floor(-0.5), Sphere((0.3, 0.1, 0.6), 0.1), Box((0.0, 0.6, 0.1), (0.3, 0.2, 0.2), (0, 0, 0.5))]

    def refuse(solve, targets, start, read):
        for target in targets:
            try:
                solve(target, start)
            except Unreachable as error:
                read(error)

    for name in "panda", "ur5", "so101", "baxter*", "z1*":
        robot = Robot(name)
        solver, q = robot.solver, random_joints(robot.chain, 2000, seed=14)
        targets = robot.poses(q)
        moved = targets.copy()
        moved[:, :3, 3] += np.random.default_rng(15).normal(0.0, solver.problem.length / 4.0, (len(q), 3))
        refused, careful = list(moved[~solver.solve_many(moved).solved][:300]), Solver(robot.chain, link_radius=0.04)
        ways = {
            "solve": (len(q), refuse, solver.solve, list(targets), None, id),
            "with_obstacles": (300, lambda careful=careful: all(careful.with_obstacles(scene) for _ in range(300))),
            "refusal": (len(refused), refuse, solver.solve, refused, None, id),
            "refusal_from_a_start": (len(refused), refuse, solver.solve, refused, q[0], id),
            "refusal_and_its_reason": (len(refused), refuse, solver.solve, refused, None, str),
        }
        took = np.min([[timed(*call)[1] / count for count, *call in ways.values()] for _ in range(4)], axis=0)
        figures[name] = dict(zip(ways, took / took[0], strict=True)) | {"solve": f"{1e6 * took[0]:.2f} us"}
    return figures


def frankik():
    """The Panda's row of `benchmarks.peers`, with only the closed forms."""
    with tempfile.TemporaryDirectory() as folder:
        result = compare(load_case("panda", Path(folder)), ("eaik", "frankik"))
    return result["solvers"] | {"speed_up": result["speed_up"]}


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return np.round(value, 4).tolist() if isinstance(value, float | np.ndarray | np.generic) else value


if __name__ == "__main__":
    gc.freeze()
    results = {}
    for part in paths, steps, every, branches, calls, frankik:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            results[part.__name__] = plain(part())
            lines = (f"  {name}: {value}" for name, value in results[part.__name__].items())
            print(part.__name__, *lines, sep="\n", flush=True)
    if not sys.argv[1:]:
        save("paths", results, ["eaik", "frankik", "pin", "pin-pink"])
