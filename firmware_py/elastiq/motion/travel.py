"""A rapid over a sheet. With the joints moving together the tip sags, and would mark the paper on its way."""

import contextlib
from collections.abc import Iterable

import numpy as np

from elastiq.kinematics.tree import Vector
from elastiq.motion.moves import Line, Move, Rapid, Refusal, Refused, Target
from elastiq.motion.planner import Plan, Planner, Waypoint

AT_FULL_SPEED_M_S = 100.0  # the servos' limits decide
RISES_M = (0.0, 0.01, 0.03)
SAG_M = 2e-4  # allowed even where the ends have no height to spare
SAMPLES = np.linspace(0.0, 1.0, 33)[:, None, None]


def raised(point: Vector, up: Vector, height_m: float) -> Vector:
    return point[0] + height_m * up[0], point[1] + height_m * up[1], point[2] + height_m * up[2]


def height_m(point: Vector, base: Vector, up: Vector) -> float:
    return (point[0] - base[0]) * up[0] + (point[1] - base[1]) * up[1] + (point[2] - base[2]) * up[2]


def straight_to(target: Target) -> Line:
    return Line((target,), AT_FULL_SPEED_M_S)


def plan_each(planner: Planner, moves: Iterable[Move], start: Waypoint) -> Waypoint:
    """Where they end. Raises Refused."""
    for move in moves:
        start = planner.plan(move, start).end
    return start


def way_over(planner: Planner, line: Line, start: Waypoint, base: Vector, up: Vector) -> list[Move]:
    """The line, or else any way that keeps half the lower end's height above the plane through `base`."""
    try:
        planner.plan(line, start)
    except Refused as refusal:
        if refusal.kind is not Refusal.TARGET:
            raise
    else:
        return [line]
    (target,) = line.targets
    planner.plan(Rapid((target,)), start)  # its refusal is the one that says why the target is out of reach
    here = start.tips[target.limb].xyz
    lower_m = min(height_m(here, base, up), height_m(target.xyz, base, up))
    least_m = min(lower_m / 2, lower_m - SAG_M)
    for rise_m in RISES_M:
        with contextlib.suppress(Refused):
            rises = height_m(here, base, up) < lower_m + rise_m
            before: list[Move] = [straight_to(Target(target.limb, raised(here, up, rise_m)))] if rises else []
            across = Rapid((target._replace(xyz=raised(target.xyz, up, rise_m)),))
            after: list[Move] = [straight_to(Target(target.limb, target.xyz))] if rise_m else []
            top = plan_each(planner, before, start)
            plan = planner.plan(across, top)
            if _lowest_m(planner, target.limb, top, plan, base, up) >= least_m:
                plan_each(planner, after, plan.end)
                return [*before, across, *after]
    raise Refused(
        Refusal.TARGET, "this travel cannot go straight, and any other way would dip to the work; split it up"
    )


def _lowest_m(planner: Planner, limb: int, start: Waypoint, plan: Plan, base: Vector, up: Vector) -> float:
    walker = planner.walkers[limb]
    corners = np.vstack([start.point, plan.path[:, :-1]])[:, walker.columns]
    joints = (corners[:-1] + SAMPLES * np.diff(corners, axis=0)).reshape(-1, corners.shape[1])
    return float(((walker.limb.chain.forward(joints)[:, :3, 3] - base) @ up).min())
