"""Accuracy, fitting time and evaluation time of the polynomial models.

python -m benchmarks.polynomial                     the leg, against JAX if it is installed
python -m benchmarks.polynomial ARM.urdf:TIP ...    other chains' default models instead
"""

import itertools
import sys
import time
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from benchmarks import report
from elastiq import Chain, PolynomialModel
from elastiq.ik.polynomial.study import cross_validate, fresh_scores, pooled
from elastiq.ik.polynomial.task import Task
from elastiq.kinematics.tree import Tree
from elastiq.robot.load import load_robot

LEG = load_robot("leg").limbs[0].chain
OTHER_LEGS_MM = ((600, 300, 100), (300, 550, 300), (100, 110, 40), (800, 900, 460))


def leg_of(lengths_mm):
    factors = dict(zip(("knee", "ankle", "toe"), np.divide(lengths_mm, (400, 450, 230)), strict=True))
    joints = (replace(joint, xyz=tuple(factors.get(joint.name, 1.0) * np.array(joint.xyz))) for joint in LEG.joints)
    return Chain(Tree(tuple(joints)))


def microseconds(calls, repeats):
    """Each call's least mean time over 15 interleaved rounds."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(15):
        for name, call in calls.items():
            began = time.perf_counter()
            for _ in range(repeats):
                call()
            best[name] = min(best[name], (time.perf_counter() - began) / repeats * 1e6)
    return best


def report_default(name, chain):
    began = time.perf_counter()
    model = PolynomialModel.fit(chain)
    seconds = time.perf_counter() - began
    cold, near = (1000 * score.tip_errors_m for score in fresh_scores(model, Task(chain)))
    targets = itertools.cycle(chain.forward(Task(chain).sample(200, seed=7)))
    (call_us,) = microseconds({"": lambda: model.predict(next(targets))}, 200).values()
    print(
        f"{name:24} {model.pieces:5} x {model.terms:3} terms  fit {seconds:.2f} s  predict {call_us:5.1f} us  "
        f"tip mm: mean {cold.mean():.2g} p99 {np.percentile(cold, 99):.2g} worst {cold.max():.2g}; "
        f"from nearby joints {near.mean():.2g}"
    )
    tip_mm = {"mean": cold.mean(), "p99": np.percentile(cold, 99), "worst": cold.max(), "from_nearby": near.mean()}
    return {name: {"fit_s": seconds, "predict_us": call_us, "tip_mm": tip_mm}}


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
    for poses, repeats in (score.targets[0].copy(), 2000), (score.targets[:1000].copy(), 5):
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
    PolynomialModel.fit(LEG)  # loads or compiles the kernels
    for argument in sys.argv[1:]:
        path, tip = argument.rsplit(":", 1)
        report_default(path.rsplit("/", 1)[-1], Chain.from_urdf(path, tip))
    if len(sys.argv) == 1:
        figures = report_published() | report_default("leg", LEG)
        for lengths_mm in OTHER_LEGS_MM:
            figures |= report_default(f"leg {lengths_mm}", leg_of(lengths_mm))
        for preset in "spotmicro", "hexapod", "mearm":
            figures |= report_default(preset, load_robot(preset).limbs[0].chain)
        report.save("polynomial", figures, ["jax"] if find_spec("jax") else [])


if __name__ == "__main__":
    main()
