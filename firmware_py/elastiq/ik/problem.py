"""Packing a chain, its goal and its limits into the `Problem` that kernels read."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.axes import find_arm, find_reach
from elastiq.ik.elastic.model import AXIS, MAX_SUMS, PITCH, POSE, POSITION, Arm, Iteration, Problem
from elastiq.ik.limits import LinearLimit
from elastiq.ik.polynomial.sampling import latin_hypercube
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.forward import DRIVER, MAX_MOVING_JOINTS, MULTIPLIER, SLIDES

GOALS = {"pose": POSE, "position": POSITION, "axis": AXIS, "pitch": PITCH}
GOAL_DIMENSIONS = {POSITION: 3, PITCH: 4, AXIS: 5, POSE: 6}

_MARGIN = 0.999  # of a tolerance, so that anyone else's rounding agrees that it is met
_ENDLESS = 1e100  # exporters write the largest float for "no limit"
_RAIL_LINKS, _RAIL_M = 4.0, 2.0  # a rail is long past this many times the links' length, and this many metres
_MOST_TURNS = 100  # a wider range is searched as if it had no ends
_INSET = 1e-10  # the same for a limit on a sum

_FOLLOWING = Iteration(max_sweeps=100, patience=8, gain=0.9, damping=0.02, damping_growth=1.0, max_step=0.35)
_ITERATIONS = {
    "tracking": _FOLLOWING.replace(polishes=True),
    "following": _FOLLOWING,
    "exploring": _FOLLOWING.replace(max_sweeps=30, patience=1, gain=0.64, damping=0.03, max_step=3.0, wraps=True),
    "persisting": _FOLLOWING.replace(patience=3, gain=0.7, max_step=2.0, wraps=True),
    "scouting": _FOLLOWING.replace(max_sweeps=40, patience=2, gain=0.7, max_step=2.0, unlimited=True),
    "settling": _FOLLOWING.replace(max_sweeps=200, patience=6, gain=0.9995, damping=0.2, damping_growth=3.0),
    "stepping": Iteration(max_sweeps=10, gain=0.9995, damping=0.1, damping_growth=6.0, max_step=math.inf),
}


def pack_problem(
    chain: Chain,
    goal: int,
    limits: Sequence[LinearLimit],
    position_tolerance: float,
    angle_tolerance: float,
    tool_axis: Floats,
    orientation_weight: Floats | None = None,
) -> Problem:
    """A problem with no contacts and no cells yet."""
    lower, upper, sums = _gather_limits(chain, limits)
    shoulder = chain.mounts[0, :3]
    aside_m = math.hypot(*shoulder)
    joints = [_joint_range(chain, j, lower[j], upper[j], _repeats(chain, j, sums)) for j in range(len(lower))]
    rail_m = _longest_rail_m(chain)
    length = max(chain.extent(chain.lower.clip(-rail_m, rail_m), chain.upper.clip(-rail_m, rail_m))[0] - aside_m, 0.0)
    per_metre = 4.0 / (length or 1.0)
    if goal != POSITION and len(lower) < GOAL_DIMENSIONS[goal]:
        # With too few joints some gap remains. Where the angle's tolerance is the looser, leave it in the angle.
        per_metre = max(per_metre, min(angle_tolerance / position_tolerance, 100.0 * per_metre))
    reach = find_reach(chain, goal == POSE)
    slack_m = position_tolerance + angle_tolerance * math.hypot(*reach.wrist)
    has_closed_form = goal == POSE and all(span <= math.tau for *_, span, _ in joints)  # else turns differ
    return Problem(
        goal=goal,
        tool_axis=tool_axis,
        position_tolerance=_MARGIN * position_tolerance,
        angle_tolerance=_MARGIN * 2.0 * math.sin(min(angle_tolerance, math.pi) / 2.0),  # kernels measure the chord
        per_metre=per_metre,
        shoulder=shoulder,
        turn_weights=np.ones(3) if orientation_weight is None else per_metre * orientation_weight,
        length=length,
        reach=max(chain.reach_m - aside_m, 0.0) + position_tolerance,
        wrist_reach=reach.replace(length_m=reach.length_m + slack_m),
        arm=find_arm(chain) if has_closed_form else Arm(),
        mount_count=len(chain.mounts) - 1,
        mounts=chain.mount_table,
        joints=joints,
        has_branches=len(lower) <= GOAL_DIMENSIONS[goal],
        sums=sums,
        **_ITERATIONS,
    )


def weights_of(limit: LinearLimit, chain: Chain) -> Floats:
    weights = np.zeros(len(chain.joint_names))
    for name, weight in limit.weights.items():
        if name in chain.joint_names:
            weights[chain.joint_names.index(name)] = weight
        elif weight:
            raise InputError(
                f"The limit {limit.label} names '{name}', which is not an independent joint of this chain. "
                f"Those are {', '.join(chain.joint_names)}."
            )
    return weights


def _gather_limits(
    chain: Chain, limits: Sequence[LinearLimit]
) -> tuple[Floats, Floats, list[tuple[float, float, Floats]]]:
    """Narrow the joints' ranges by the limits on one joint, and scale those on several to weights of unit length."""
    lower, upper = (
        np.where(abs(end) < _ENDLESS, end, np.copysign(math.inf, end)) for end in (chain.lower, chain.upper)
    )
    sums = []
    for limit in limits:
        weights = weights_of(limit, chain)
        if np.count_nonzero(weights) == 1:
            j = int(np.flatnonzero(weights)[0])
            ends = sorted([limit.lower / weights[j], limit.upper / weights[j]])
            lower[j], upper[j] = max(lower[j], ends[0]), min(upper[j], ends[1])
            if lower[j] > upper[j]:
                raise InputError(f"The limit {limit.label} leaves joint '{chain.joint_names[j]}' no range. Widen it.")
        else:
            length = math.hypot(*weights)
            padded = np.pad(weights / length, (0, MAX_MOVING_JOINTS - len(weights)))
            inset = min(_INSET, (limit.upper - limit.lower) / length / 2.0)
            sums.append((limit.lower / length + inset, limit.upper / length - inset, padded))
    if len(sums) > MAX_SUMS:
        raise InputError(f"There are {len(sums)} limits on sums of joints, and a solver takes {MAX_SUMS} at most.")
    return lower, upper, sums


def _repeats(chain: Chain, j: int, sums: list[tuple[float, float, Floats]]) -> bool:
    """Whether a whole turn of joint j changes nothing but its own value."""
    driven = chain.mounts[:-1][chain.mounts[:-1, DRIVER] == j]
    in_a_sum = any(weights[j] for _, _, weights in sums)
    return not (in_a_sum or driven[:, SLIDES].any() or (driven[:, MULTIPLIER] % 1.0).any())


def _longest_rail_m(chain: Chain) -> float:
    """As much of a rail as scales errors and spreads starts. More would make the links beside it count for nothing."""
    return max(_RAIL_LINKS * float(np.linalg.norm(chain.mounts[1:, :3], axis=1).sum()), _RAIL_M)


def _joint_range(chain: Chain, j: int, lower: float, upper: float, repeats: bool) -> tuple[float, ...]:
    slides = chain.independent_joints[j].kind == "prismatic"
    if slides:
        span = min(upper - lower, 2.0 * _longest_rail_m(chain))
    else:
        span = min(upper - lower, math.tau if repeats or upper - lower > _MOST_TURNS * math.tau else math.inf)
    middle = min(max(0.0, lower + span / 2.0), upper - span / 2.0)
    is_long_rail = slides and max(-lower, upper) > _longest_rail_m(chain)
    return lower, upper, math.tau - span if repeats else math.inf, middle, span, float(not is_long_rail)


def sample_joints(
    problem: Problem, count: int, spread: Callable[[Floats, Floats, int], Floats] = latin_hypercube
) -> Floats:
    """Joint values spread over the ranges, of one turn at most, and as far as possible within the limits on sums."""
    joints, sums = np.asarray(problem.joints), np.asarray(problem.sums)
    lower = joints["middle"] - joints["span"] / 2.0
    q = spread(lower, lower + joints["span"], count * (4 if len(sums) else 1))
    values = q @ sums["weights"][:, : len(joints)].T
    excess = np.maximum(np.maximum(sums["lower"] - values, values - sums["upper"]), 0.0).sum(axis=1)
    return q[np.argsort(excess, kind="stable")[:count]]
