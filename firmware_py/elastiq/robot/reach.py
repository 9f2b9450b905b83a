"""What a limb's tip can and cannot do, in sentences for whoever is setting the robot up."""

import math

import numpy as np

from elastiq.robot.geometry import MM_PER_M
from elastiq.robot.model import LIMIT_SLACK, Limb, Robot

SAMPLES, ROUNDS = 2000, 20


def lowest_m(robot: Robot, limb: Limb) -> float:
    """The least Z of the tip within the limits, ignoring obstacles. A random search that closes in on its best."""
    chance, best = np.random.default_rng(0), robot.park[limb.columns]
    lower, upper = np.maximum(limb.chain.lower, best - math.tau), np.minimum(limb.chain.upper, best + math.tau)
    for spread in np.geomspace(1.0, 1e-3, ROUNDS):
        points = np.tile(robot.park, (SAMPLES, 1))
        points[:, limb.columns] = best
        points[1:, limb.columns] += spread * (upper - lower) * chance.uniform(-1, 1, (SAMPLES - 1, len(best)))
        joints = points[:, limb.columns] = points[:, limb.columns].clip(lower, upper)
        values = points @ robot.limit_rows.T
        legal = ((values >= robot.limit_lower - LIMIT_SLACK) & (values <= robot.limit_upper + LIMIT_SLACK)).all(axis=1)
        best = joints[np.where(legal, limb.chain.forward(joints)[:, 2, 3], math.inf).argmin()]
    return float(limb.chain.forward(best)[2, 3])


def how_low(robot: Robot, limb: Limb) -> str:
    lowest_mm = round(MM_PER_M * lowest_m(robot, limb))
    sentence = f"The joints of {limb.name} can take its tip down to Z {lowest_mm} mm"
    if lowest_mm <= 0:
        return f"{sentence}, so it can touch a table at Z 0."
    return f"{sentence}, so it cannot touch Z 0. Raise the work, or calibrate a servo over more of its travel."


def idle_last_joint(limb: Limb) -> str | None:
    """If the limb's goal is a position that its last joint cannot change: that, and the mend."""
    askew = np.tile(np.linspace(0.3, 0.7, len(limb.columns)), (2, 1))
    askew[1, -1] += 1.0
    if limb.goal != "position" or math.dist(*limb.chain.forward(askew)[:, :3, 3]) > limb.tolerance_m:
        return None
    return (
        f"The last joint of {limb.name}, {limb.chain.joint_names[-1]}, does not move the tip, which lies on its axis. "
        f"If the tool reaches further, give its end as tool_xyz_mm = [x, y, z] under [limbs.{limb.name}]."
    )
