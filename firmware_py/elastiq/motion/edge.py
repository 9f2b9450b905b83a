"""How far a line can be followed. A sender's held jog key asks for far more, and counts on being stopped."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from elastiq.kinematics.tree import Vector
from elastiq.motion.moves import Angles, Line, Refusal, Refused, Target, filled
from elastiq.motion.planner import Plan, Planner, Waypoint

# A degree counts as a millimetre, as it does against the feed.
MARGIN_M = 0.0002  # short of the edge, where the limb is neither singular nor on a limit, and so can leave again
RESOLUTION_M = 0.00005
MAX_TURN_DEG = 170.0  # a line turns the short way round, so a half turn or more would set off backward


class Edge(NamedTuple):
    plan: Plan
    cause: str | None  # why the plan ends early, if it does


def plan_to_edge(planner: Planner, line: Line, start: Waypoint) -> Edge:
    """The whole line, or else the longest start of it, found by bisection. Raises Refused if it cannot move at all."""
    length_m = turn_deg = 0.0
    origins = {limb: planner.angles(limb, start, rpy[0] is not None) for limb, _, rpy in line.targets if rpy}
    for limb, xyz, rpy in line.targets:
        length_m = max(length_m, math.dist(xyz, start.tips[limb].xyz))
        turn_deg = max(turn_deg, math.degrees(math.dist(filled(rpy, origins[limb]), origins[limb])) if rpy else 0.0)
    length_m = max(length_m, turn_deg / 1000)

    def attempt(distance_m: float, by: Planner = planner) -> Plan | Refused:
        part = line if distance_m == length_m else _start_of(line, start, origins, distance_m / length_m)
        try:
            return by.plan_jog(part, start)
        except Refused as refusal:
            if refusal.kind is not Refusal.TARGET:
                raise
            return refusal

    bad_m = length_m * MAX_TURN_DEG / turn_deg if turn_deg > MAX_TURN_DEG else length_m
    if isinstance(cause := attempt(bad_m), Plan):
        return Edge(cause, None if bad_m == length_m else f"one jog turns by at most {MAX_TURN_DEG:.0f} degrees")
    least_m, most_m = min(2 * MARGIN_M, bad_m), bad_m
    if isinstance(least := attempt(least_m), Refused):
        raise least
    for by in planner.hasty, planner:  # the second only if the first gave up too soon
        good_m, bad_m = least_m, most_m
        while bad_m - good_m > RESOLUTION_M:
            middle_m = (good_m + bad_m) / 2
            good_m, bad_m = (middle_m, bad_m) if isinstance(attempt(middle_m, by), Plan) else (good_m, middle_m)
        if isinstance(cause := attempt(bad_m), Refused):
            break
    return Edge(
        planner.plan_quickly(_start_of(line, start, origins, (good_m - MARGIN_M) / length_m), start), str(cause)
    )


def _start_of(line: Line, start: Waypoint, origins: Mapping[int, Vector], share: float) -> Line:
    targets = (
        Target(limb, _between(start.tips[limb].xyz, xyz, share), rpy and _turned(origins[limb], rpy, share))
        for limb, xyz, rpy in line.targets
    )
    return msgspec.structs.replace(line, targets=tuple(targets))


def _turned(first: Vector, last: Angles, share: float) -> Angles:
    roll, pitch, yaw = (None if b is None else a + share * (b - a) for a, b in zip(first, last, strict=True))
    return roll, pitch, yaw


def _between(first: Vector, last: Vector, share: float) -> Vector:
    x, y, z = (a + share * (b - a) for a, b in zip(first, last, strict=True))
    return x, y, z
