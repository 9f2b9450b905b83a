"""Accuracy, fitting time and evaluation time of the polynomial models.

python -m benchmarks.polynomial                     against the hybrid, and against JAX if it is installed
python -m benchmarks.polynomial ARM.urdf:TIP ...    other chains' default models instead
"""

import gc
import itertools
import sys
import time
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from benchmarks import report
from elastiq import Chain, PolynomialModel, Solver, Unreachable
from elastiq.ik.polynomial.study import cross_validate, pooled
from elastiq.ik.polynomial.task import Task
from elastiq.kinematics.tree import Tree
from elastiq.robot.load import load_robot
from tests.ik import robots

LEG = load_robot("leg").limbs[0].chain
PREDICTIONS, TIMED = 100_000, 4000


def leg_of(lengths_mm):
    factors = dict(zip(("knee", "ankle", "toe"), np.divide(lengths_mm, (400, 450, 230)), strict=True))
    joints = (replace(joint, xyz=tuple(factors.get(joint.name, 1.0) * np.array(joint.xyz))) for joint in LEG.joints)
    return Chain(Tree(tuple(joints)))


def microseconds(calls, repeats):
    """Each call's least mean time over 100 interleaved rounds."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(100):
        for name, call in calls.items():
            began = time.perf_counter()
            for _ in range(repeats):
                call()
            best[name] = min(best[name], (time.perf_counter() - began) / repeats * 1e6)
    return best


def time_each(call, arguments):
    """Microseconds for each call, refusals included."""
    took, clock = [], time.perf_counter_ns
    for each in arguments:
        began = clock()
        try:
            call(*each)
        except Unreachable:
            took.append(clock() - began)
        else:
            took.append(clock() - began)
    return np.array(took) / 1000


def race(calls, arguments):
    """Each target's least time, which leaves out interruptions. A round visits every target, so the caches are cold."""
    rounds = {name: [] for name in calls}
    for _ in range(3):
        for name, call in calls.items():
            rounds[name] += [time_each(call, arguments) for _ in range(4)]
    own, hybrid = np.min(rounds["polynomial"], axis=0), np.min(rounds["hybrid"], axis=0)
    median, p99 = np.percentile(rounds["polynomial"], [50, 99], axis=1)
    return {
        "mean_us": own.mean(),
        "hybrid_mean_us": hybrid.mean(),
        "p99_medians": np.percentile(own, 99) / np.median(own),
        "timed_once_p99_medians": np.median(p99 / median),
    }


def measure(name, chain, goal=None):
    began = time.process_time()
    model = PolynomialModel.fit(chain, goal)
    figures = {"goal": model.goal, "summary": model.summary, "fit_s": time.process_time() - began}
    q = robots.random_joints(chain, PREDICTIONS, seed=21)
    targets = chain.forward(q)
    distances, angles = robots.pose_errors(robots.tip_poses(chain, model.predict(targets)), targets, model.goal)
    figures |= {"solved": np.mean((distances <= 2e-3) & (angles <= np.radians(1.0)))}
    figures |= {"mean_mm": 1000 * distances.mean(), "worst_mm": 1000 * distances.max()}

    loose = {"position_tolerance": 2e-3, "angle_tolerance": np.radians(1.0)}
    own = Solver(chain, model.goal, "polynomial", model=model, **loose)
    solvers = {"polynomial": own, "hybrid": Solver(chain, model.goal, **loose)}
    q, targets = q[:TIMED], targets[:TIMED]
    starts = (q + np.random.default_rng(0).uniform(-0.02, 0.02, q.shape)).clip(chain.lower, chain.upper)
    steps = list(zip(chain.poses(q)[:, None], starts[:, None], np.empty_like(q)[:, None], strict=True))
    solves, tracks = ({key: getattr(solver, call) for key, solver in solvers.items()} for call in ("solve", "track"))
    figures["cold"] = race(solves, [(target,) for target in targets]) | {"solved": figures["solved"]}
    figures["warm"] = race(solves, list(zip(targets, starts, strict=True)))
    figures["warm"]["solved"] = own.solve_many(targets, starts).solved.mean()
    figures["track"] = race(tracks, steps) | {"solved": np.mean([own.track(*step) for step in steps])}
    print(f"{name}, {model.goal}: {model.summary}; fit {figures['fit_s']:.1f} s, worst {figures['worst_mm']:.3g} mm")
    for call in "cold", "warm", "track":
        print(f"  {call:5}", "  ".join(f"{key} {value:.4g}" for key, value in figures[call].items()), flush=True)
    return {f"{name}, {model.goal}": figures}


def jax_versions(model):
    """The same 792 terms and weights, from a position and quaternion, in two forms that suit XLA."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # quicker for small calls
    parts, per_metre = model.parts, Task(LEG).per_metre
    kept = [0, 1, 2, 4, 5, 6, 7]
    scale, centre = np.array([per_metre] * 3 + [2.0] * 4), parts.centres[0, kept]
    spread, weights = np.diag(parts.projections[0][:, kept]), jnp.asarray(parts.weights[0].T)
    terms = [c for degree in range(6) for c in itertools.combinations_with_replacement(range(7), degree)]
    padded = np.array([c + (7,) * (5 - len(c)) for c in terms])
    index = {c: i for i, c in enumerate(terms)}

    def by_gather(x):
        return jnp.concatenate([x, jnp.ones_like(x[..., :1])], axis=-1)[..., padded].prod(axis=-1)

    def by_degree(x):
        done = jnp.ones_like(x[..., :1])
        for degree in range(1, 6):
            block = [c for c in terms if len(c) == degree]
            product = x[..., np.array([c[0] for c in block])] * done[..., np.array([index[c[1:]] for c in block])]
            done = jnp.concatenate([done, product], axis=-1)
        return done

    def jitted(expand):
        return jax.jit(lambda pose: expand((pose * scale - centre) * spread) @ weights)

    return {"JAX, one gather": jitted(by_gather), "JAX, degree by degree": jitted(by_degree)}


def report_published():
    (trial,) = cross_validate(Task(LEG, "pose"))
    model, score = trial.model, pooled(trial.folds)
    print(f"published: R2 {score.r2:.5f}, MAE {score.mae:.4f} rad, tip {1000 * score.tip_errors_m.mean():.2f} mm")
    figures = {"r2": score.r2, "mae_rad": score.mae, "tip_mm": 1000 * score.tip_errors_m.mean()}
    versions = jax_versions(model) if find_spec("jax") else {}
    for poses, repeats in (score.targets[0].copy(), 100), (score.targets[:1000].copy(), 1):
        calls = {"Elastiq": lambda poses=poses: model.predict(poses)}
        for name, function in versions.items():
            import jax

            np.testing.assert_allclose(function(poses), model.predict(poses), atol=1e-7)
            on_device = jax.device_put(poses)
            calls[f"{name}, NumPy in and out"] = lambda f=function, x=poses: np.asarray(f(x))
            calls[f"{name}, on the device"] = lambda f=function, x=on_device: f(x).block_until_ready()
        count = poses.size // 7
        times = {name: value / count for name, value in microseconds(calls, repeats).items()}
        figures[f"us_a_pose_with_{count}_a_call"] = times
        for name, value in times.items():
            print(f"  {count:5} a call  {name:42} {value:6.2f} us a pose  {value / times['Elastiq']:5.1f}x")
    return {"published": figures}


def main():
    gc.disable()
    PolynomialModel.fit(LEG)  # loads or compiles the kernels
    for argument in sys.argv[1:]:
        path, tip = argument.rsplit(":", 1)
        measure(path.rsplit("/", 1)[-1], Chain.from_urdf(path, tip))
    if len(sys.argv) == 1:
        chains = {"SO-101": robots.so101(), "UR5": robots.ur5(), "Panda": robots.panda()}
        chains |= {preset: load_robot(preset).limbs[0].chain for preset in ("braccio", "spotmicro")}
        chains |= {"Six random joints": robots.skewed(6)}
        figures = {}
        for name, chain in ("The leg", LEG), ("A long-shinned leg", leg_of((300, 550, 300))):
            figures |= measure(name, chain, "pose") | measure(name, chain, "position")
        for name, chain in chains.items():
            figures |= measure(name, chain)
        report.save("polynomial", {"robots": figures} | report_published(), ["jax"] if find_spec("jax") else [])


if __name__ == "__main__":
    main()
