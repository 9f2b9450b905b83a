"""A second try at curves that a walk could not follow: `Solver.solve_path` moves the spare joints ahead of need."""

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.problem import GOAL_DIMENSIONS, GOALS
from elastiq.ik.unreachable import Unreachable
from elastiq.motion.curves import Curve, matrix_of, row_at
from elastiq.motion.departure import walk_from_any_pose
from elastiq.motion.moves import Stuck
from elastiq.motion.stepping import parts_for
from elastiq.motion.trajectory import BODY_COLUMNS, MAX_MOVE_SEGMENTS
from elastiq.motion.walk import STEPS_A_REACH, Walker, Walkers

ROWS_A_STEP, LEAST_ROWS = 2, 128  # more rows than a walk takes, so that the spare joints have time to move
MAX_STEP_RAD = 0.05


def has_spare_joints(walker: Walker) -> bool:
    """A polynomial has one posture for each target, and so none to choose."""
    limb = walker.limb
    return limb.method != "polynomial" and len(walker.columns) - len(walker.free) > GOAL_DIMENSIONS[GOALS[limb.goal]]


def warm_up(walkers: Walkers) -> None:
    """Load or compile the search now, rather than when a line is first stuck."""
    if any(map(has_spare_joints, walkers)):
        from elastiq.ik.paths import beam, steering

        beam.search.bind()
        steering.steer.bind()


def walk_with_spare_joints(
    walkers: Walkers, limbs: list[int], curves: list[Curve], start: Floats, duration_s: float
) -> Floats:
    """As `walk_from_any_pose`, whose refusal stands if the search finds nothing either."""
    try:
        return walk_from_any_pose(walkers, limbs, curves, start, duration_s)
    except Stuck as refusal:
        moved = [walkers[limb] for limb in limbs]
        stuck = next(walker for walker in moved if walker.limb.name == refusal.limb)
        if not (refusal.way_out.any_path and has_spare_joints(stuck)):
            raise
        if (path := _search(moved, curves, start, duration_s)) is None:
            raise
        return path


def _search(moved: list[Walker], curves: list[Curve], start: Floats, duration_s: float) -> Floats | None:
    """Rows at even shares of the curves, and more wherever the tip would sag between two."""
    rows = max(LEAST_ROWS, ROWS_A_STEP * max(map(_steps, moved, curves)))
    if rows > MAX_MOVE_SEGMENTS:
        return None
    shares, points, parts = np.linspace(0.0, 1.0, rows + 1), np.tile(start, (rows + 1, 1)), np.ones(rows)
    for walker, curve in zip(moved, curves, strict=False):
        if (joints := _postures(walker, _poses(curve, shares), start[walker.columns])) is None:
            return None
        points[1:, walker.columns] = joints[1:]
        parts = np.maximum(parts, np.ceil(1.5 * walker.step_sizes(points[:, walker.columns])))
    if (ends := np.append(0.0, parts.cumsum()))[-1] > MAX_MOVE_SEGMENTS:
        return None
    finer = np.interp(np.arange(ends[-1] + 1.0), ends, shares)
    points = np.column_stack([np.interp(finer, shares, column) for column in points.T])
    for walker, curve in zip(moved, curves, strict=False):
        joints = np.ascontiguousarray(points[:, walker.columns])
        tracked = walker.solver.track(_poses(curve, finer[1:]), joints[1:], joints[1:])
        if tracked < len(finer) - 1 or walker.step_sizes(joints).max() > 1.0:
            return None
        points[:, walker.columns] = joints
    if len(curves) > len(moved):
        points[:, -BODY_COLUMNS:] = _poses(curves[-1], finer)
    return np.column_stack([points[1:], duration_s * np.diff(finer)])


def _steps(walker: Walker, curve: Curve) -> int:
    return parts_for(curve, walker.limb.chain.reach_m / STEPS_A_REACH, walker.chord_tolerance_m)


def _poses(curve: Curve, shares: Floats) -> Floats:
    return np.array([row_at(curve, share) for share in shares.tolist()])


def _postures(walker: Walker, poses: Floats, start: Floats) -> Floats | None:
    if not has_spare_joints(walker):
        joints = np.empty((len(poses), len(start)))
        return joints if walker.solver.track(poses, start[None], joints) == len(poses) else None
    names = walker.limb.chain.joint_names
    solver = walker.solver.holding({names[j]: start[j] for j in walker.free}) if len(walker.free) else walker.solver
    try:
        return solver.solve_path(np.array(list(map(matrix_of, poses))), start, MAX_STEP_RAD)
    except Unreachable:
        return None
