"""Wrote these files. It needs the release a9fc094 on the path: `python -m tests.ik.polynomial.format_1.write`."""

from pathlib import Path

import numpy as np

from tests.ik import robots

HERE = Path(__file__).parent
CHAINS = {
    "leg": robots.quadruped_leg,
    "askew": lambda: robots.insect_leg(skew=0.03),
    "published": robots.human_leg,
    "turret": robots.human_leg,
    "patches": robots.so101,
}


def main():
    from elastiq import PolynomialModel
    from elastiq.ik.polynomial import leg, patches
    from elastiq.ik.polynomial.study import cross_validate
    from elastiq.ik.polynomial.task import Task

    patches._MOST_WEIGHTS = 24 * 35 * 5  # 24 pieces, to keep the file small
    fits = {
        "leg": lambda task: PolynomialModel.fit(task.chain).parts,
        "askew": lambda task: leg.fit_leg(task, leg.find_leg(task), degree=8),
        "published": lambda task: cross_validate(task, [3], samples=2000)[0].model.parts,
        "turret": lambda task: cross_validate(task, [3], published=False, samples=2000)[0].model.parts,
        "patches": lambda task: patches.fit_patches(task, lambda done: None),
    }
    answers = {}
    for name, build in CHAINS.items():
        chain = build()
        model, q = PolynomialModel(fits[name](Task(chain)), chain.geometry_hash), robots.random_joints(chain, 70)
        model.save(HERE / f"{name}.model")
        answers[name] = [model.predict(chain.forward(q)), model.predict(chain.forward(q), q + 0.01)]
    np.savez_compressed(HERE / "answers.npz", **answers)


if __name__ == "__main__":
    main()
