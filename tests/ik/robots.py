"""Chains for tests and benchmarks, from published dimensions, and a judge that shares no code with the solver."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from elastiq import Chain
from elastiq.kinematics.tree import Joint, Mimic, Tree

X, Y, Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
ZERO = (0.0, 0.0, 0.0)
QUARTER = math.pi / 2


def serial(rows, tool=ZERO, masses=None):
    """Rows of (xyz, rpy, axis, lower, upper) and optionally more of Joint's fields. Joints are j1..., links l0..."""
    joints = []
    for k, (xyz, rpy, axis, lower, upper, *more) in enumerate(rows, 1):
        fields = {"kind": "revolute", "xyz": xyz, "rpy": rpy, "axis": axis, "lower": lower, "upper": upper}
        joints.append(Joint(f"j{k}", parent=f"l{k - 1}", child=f"l{k}", **fields | (more[0] if more else {})))
    joints.append(Joint("tool", "fixed", f"l{len(rows)}", "tip", tool))
    return Chain(Tree(tuple(joints), masses or {}), "tip")


def ur5():
    turns = (-math.tau, math.tau)
    return serial(
        [
            ((0, 0, 0.089159), ZERO, Z, *turns),
            ((0, 0.13585, 0), (0, QUARTER, 0), Y, *turns),
            ((0, -0.1197, 0.425), ZERO, Y, -math.pi, math.pi),
            ((0, 0, 0.39225), (0, QUARTER, 0), Y, *turns),
            ((0, 0.093, 0), ZERO, Z, *turns),
            ((0, 0, 0.09465), ZERO, Y, *turns),
        ],
        (0, 0.0823, 0),
    )


def industrial_arm(wrist_travel=math.pi):
    """Six joints with a spherical wrist, which is straight where j5 is 0."""
    rolls = (-wrist_travel, wrist_travel)
    return serial(
        [
            ((0, 0, 0.6), ZERO, Z, -3.0, 3.0),
            ((0.2, 0, 0), ZERO, Y, -2.5, 0.6),
            ((0.7, 0, 0), ZERO, Y, -2.2, 2.6),
            ((0.6, 0, -0.05), ZERO, X, *rolls),
            (ZERO, ZERO, Y, -2.0, 2.0),
            (ZERO, ZERO, X, *rolls),
        ],
        (0.15, 0, 0),
    )


def panda(masses=None):
    left, right, wide = (QUARTER, 0, 0), (-QUARTER, 0, 0), (-2.8973, 2.8973)
    return serial(
        [
            ((0, 0, 0.333), ZERO, Z, *wide),
            (ZERO, right, Z, -1.7628, 1.7628),
            ((0, -0.316, 0), left, Z, *wide),
            ((0.0825, 0, 0), left, Z, -3.0718, -0.0698),
            ((-0.0825, 0.384, 0), right, Z, *wide),
            (ZERO, left, Z, -0.0175, 3.7525),
            ((0.088, 0, 0), left, Z, *wide),
        ],
        (0, 0, 0.107),
        masses,
    )


def so101():
    return serial(
        [
            ((0.0388353, 0, 0.0624), (3.14159, 0, -3.14159), Z, -1.91986, 1.91986),
            ((-0.0303992, -0.0182778, -0.0542), (-1.5708, -1.5708, 0), Z, -1.74533, 1.74533),
            ((-0.11257, -0.028, 0), (0, 0, 1.5708), Z, -1.69, 1.69),
            ((-0.1349, 0.0052, 0), (0, 0, -1.5708), Z, -1.65806, 1.65806),
            ((0, -0.0611, 0.0181), (1.5708, 0.0486795, 3.14159), Z, -2.74385, 2.84121),
        ],
        (-0.0079, -0.000218121, -0.0981274),
    )


def human_leg():
    rows = [(ZERO, Y, -100, 30), (ZERO, X, -40, 20), (ZERO, Z, -50, 40), ((0, 0, -0.4), Y, 0, 150)]
    rows.append(((0, 0, -0.45), Y, -30, 40))
    return serial([(xyz, ZERO, axis, math.radians(a), math.radians(b)) for xyz, axis, a, b in rows], (0.23, 0, 0))


def quadruped_leg():
    """A Unitree Go2's front left."""
    return serial(
        [
            ((0.1934, 0.0465, 0), ZERO, X, -1.0472, 1.0472),
            ((0, 0.0955, 0), ZERO, Y, -1.5708, 3.4907),
            ((0, 0, -0.213), ZERO, Y, -2.7227, -0.83776),
        ],
        (0, 0, -0.213),
    )


def insect_leg(skew=0.0):
    """Its knee bends both ways, its foot can pass under the body, and its turret has no ends."""
    return serial(
        [
            ((0.1, 0.05, 0), (0.2, 0, 1), Z, -np.inf, np.inf),
            ((0.03, 0.01, 0), (skew, 0, 0), (0, -1, 0), -1.5, 1.5),
            ((0.07, 0, 0.01), (0, 0, skew), Y, -2.6, 2.6),
        ],
        (0.12, 0, -0.02),
    )


def hobby_arm():
    """A turntable and three pitch joints, upright at zero."""
    bends = [((0, 0, height), ZERO, Y, -2.0, 2.0) for height in (0.04, 0.125, 0.125)]
    return serial([((0, 0, 0.03), ZERO, Z, -2.0, 2.0), *bends], (0, 0, 0.08))


def linkage_arm():
    """A MeArm's shape: two mimic joints keep the hand level."""
    return serial(
        [
            ((0, 0, 0.055), ZERO, Z, -0.8, 0.8),
            ((0.014, 0, 0), ZERO, Y, -0.8, 0.8),
            ((0, 0, 0.08), ZERO, Y, -1.6, 1.6),
            ((0.08, 0, 0), ZERO, Y, -math.inf, math.inf, {"mimic": Mimic("j2", -1.0)}),
            (ZERO, ZERO, Y, -math.inf, math.inf, {"mimic": Mimic("j3", -1.0)}),
        ],
        (0.054, 0, 0),
    )


def skewed(joints, seed=0):
    """Random offsets, axes and ranges."""
    random = np.random.default_rng([joints, seed])

    def vector(size):
        return tuple(random.uniform(-size, size, 3))

    rows = [
        (vector(0.15), vector(3.0), vector(1.0), -random.uniform(1, 3), random.uniform(1, 3)) for _ in range(joints)
    ]
    return serial(rows, vector(0.1))


def random_joints(chain, count, seed=0):
    lower = np.where(np.isinf(chain.lower), -math.pi, chain.lower)
    upper = np.where(np.isinf(chain.upper), math.pi, chain.upper)
    return np.random.default_rng(seed).uniform(lower, upper, (count, len(lower)))


def awkward_joints(chain, count, seed=0):
    """Each joint is at a limit, at a multiple of a quarter turn (where arms stretch and axes line up), or anywhere."""
    q = random_joints(chain, count, seed)
    random = np.random.default_rng(seed + 1)
    choices = [q, np.rint(q / QUARTER) * QUARTER, np.zeros_like(q), chain.lower + 0 * q, chain.upper + 0 * q]
    picked = np.choose(random.choice(5, q.shape, p=[0.5, 0.15, 0.15, 0.1, 0.1]), choices)
    return np.where(np.isinf(picked), q, picked).clip(chain.lower, chain.upper)


def sinusoids(chain, count, seed=0, closed=False):
    """Each joint swings over 30 to 100 % of its range (of a turn at most), from a half to four times."""
    random = np.random.default_rng(seed)
    lower, upper = chain.lower.clip(-math.pi, None), chain.upper.clip(None, math.tau + chain.lower.clip(-math.pi, None))
    swing = random.uniform(0.3, 1.0, len(lower)) * (upper - lower) / 2.0
    centre, phase = random.uniform(lower + swing, upper - swing), random.uniform(0.0, math.tau, len(lower))
    cycles = random.integers(1, 5, len(lower)) if closed else random.uniform(0.5, 4.0, len(lower))
    return centre + swing * np.sin(np.outer(np.linspace(0.0, math.tau, count), cycles) + phase)


def link_frames(chain, q_rows):
    """[row, link, 4, 4], by SciPy's rotations."""
    values = dict(zip(chain.joint_names, np.transpose(q_rows), strict=True))
    frames = [np.tile(np.eye(4), (len(q_rows), 1, 1))]
    for joint in chain.joints:
        origin, motion = np.eye(4), frames[0].copy()
        origin[:3, :3], origin[:3, 3] = Rotation.from_euler("xyz", joint.rpy).as_matrix(), joint.xyz
        if joint.kind != "fixed":
            mimic = joint.mimic or Mimic(joint.name)
            moved = np.outer(mimic.multiplier * values[mimic.leader] + mimic.offset, joint.axis) / math.hypot(
                *joint.axis
            )
            if joint.kind == "prismatic":
                motion[:, :3, 3] = moved
            else:
                motion[:, :3, :3] = Rotation.from_rotvec(moved).as_matrix()
        frames.append(frames[-1] @ origin @ motion)
    return np.stack(frames, axis=1)


def tip_poses(chain, q_rows):
    return link_frames(chain, q_rows)[:, -1].copy()


def pose_errors(reached, wanted, goal="pose"):
    """Metres and radians between two stacks of 4x4 poses, in what the goal fixes."""
    distance = np.linalg.norm(reached[:, :3, 3] - wanted[:, :3, 3], axis=1)
    a, b = reached[:, :3, 2], wanted[:, :3, 2]
    if goal == "pose":
        return distance, Rotation.from_matrix(reached[:, :3, :3] @ wanted[:, :3, :3].transpose(0, 2, 1)).magnitude()
    if goal == "axis":
        return distance, np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), (a * b).sum(axis=1))
    if goal == "pitch":
        return distance, np.abs(np.subtract(*(np.arctan2(v[:, 2], np.hypot(v[:, 0], v[:, 1])) for v in (a, b))))
    return distance, 0.0 * distance


def are_answers(chain, q_rows, targets, goal="pose", tolerance=1e-5):
    errors = pose_errors(tip_poses(chain, q_rows), targets, goal)
    return (np.maximum(*errors) <= tolerance) & ((chain.lower <= q_rows) & (q_rows <= chain.upper)).all(axis=1)
