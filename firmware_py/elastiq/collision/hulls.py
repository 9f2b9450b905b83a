"""Two pieces of solid, over many poses: where their capsules meet, and where their convex hulls do. For `init`."""

import math

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.collision.obstacles import Capsule

LEAST_GAP_M = 5e-4
_STEPS, _MOST_PRODUCTS = 60, 1_000_000
_FEW_POSES, _THINNING = 30, 11


def capsules_meet(first: Capsule, second: Capsule, poses: Floats) -> NDArray[np.bool_]:
    """`poses` are the second's, in the first's frame. The first's centre line is sampled, and made thicker to match."""
    rows, points = poses.reshape(-1, 4), np.linspace(first.start, first.end, 17)
    start, end = ((rows @ [*point, 1.0]).reshape(-1, 4).T[:3] for point in (second.start, second.end))
    line, length_squared = end - start, math.dist(second.start, second.end) ** 2
    # With o from the second's start to a point, |o - t line|^2 = |o|^2 - t (2 o.line - t |line|^2).
    along = points @ line - (start * line).sum(axis=0)
    shares = (along / (length_squared + 1e-30)).clip(0.0, 1.0)
    squares = np.square(points).sum(axis=1)[:, None] - 2.0 * points @ start + np.square(start).sum(axis=0)
    least_squared = (squares - shares * (2.0 * along - shares * length_squared)).min(axis=0)
    meet: NDArray[np.bool_] = least_squared < (first.radius + second.radius + math.dist(points[0], points[1]) / 2) ** 2
    return meet


def hulls_stay_apart(first: Floats, second: Floats, poses: Floats) -> bool:
    """Whether, in every pose, a plane is found that parts two sets of corners by `LEAST_GAP_M`."""
    if len(poses) > _FEW_POSES and not hulls_stay_apart(first, second, poses[::_THINNING]):  # most fail in many
        return False
    poses = poses[~_are_parted_squarely(first, second, poses)]
    poses = poses[~_are_parted_squarely(second, first, np.linalg.inv(poses).astype(float))]
    batches = 1 + len(poses) * (len(first) + len(second)) // _MOST_PRODUCTS
    return all(_are_parted(first, second, poses[batch::batches]) for batch in range(batches))


def _are_parted_squarely(first: Floats, second: Floats, poses: Floats) -> NDArray[np.bool_]:
    """By a plane square to one of the first's axes. Housings mostly are, and narrowly, which is slow to walk to."""
    parted = np.zeros(len(poses), bool)
    for batch in np.array_split(np.arange(len(poses)), 1 + len(poses) * len(second) // _MOST_PRODUCTS):
        placed, shifts = (poses[batch, :3, :3].reshape(-1, 3) @ second.T), poses[batch, :3, 3]
        above = placed.min(axis=1).reshape(-1, 3) + shifts - first.max(axis=0)
        below = first.min(axis=0) - placed.max(axis=1).reshape(-1, 3) - shifts
        parted[batch] = np.maximum(above, below).max(axis=1) > LEAST_GAP_M
    return parted


def _are_parted(first: Floats, second: Floats, poses: Floats) -> bool:
    """Gilbert's walk (1966) to the point of the hulls' difference that is nearest to the origin, for each pose."""
    turns, shifts = poses[:, :3, :3], poses[:, :3, 3]
    apart = turns @ second.mean(axis=0) + shifts - first.mean(axis=0)
    for _ in range(_STEPS):
        size = np.linalg.norm(apart, axis=1)
        if (size < LEAST_GAP_M).any():
            return False
        nearest = second[(np.einsum("ni,nij->nj", apart, turns) @ second.T).argmin(axis=1)]
        corner = np.einsum("nij,nj->ni", turns, nearest) + shifts - first[(apart @ first.T).argmax(axis=1)]
        left = (corner * apart).sum(axis=1) < LEAST_GAP_M * size
        if not left.any():
            return True
        turns, shifts, apart, toward = turns[left], shifts[left], apart[left], (corner - apart)[left]
        share = -(apart * toward).sum(axis=1) / (np.square(toward).sum(axis=1) + 1e-300)
        apart = apart + share.clip(0.0, 1.0)[:, None] * toward
    return False
