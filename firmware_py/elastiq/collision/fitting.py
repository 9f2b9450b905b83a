"""Capsules that contain a solid. It is cut into slabs, and each capsule holds one slab's whole convex hull."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.collision.obstacles import Capsule
from elastiq.kinematics.frames import rotation_onto

MAX_SLABS = 4
_COST_OF_A_CAPSULE = 0.1  # one more must save this share of the volume
_STEP_M = 1e-4  # the results are whole multiples, so that a file can state them exactly
_CENTRING_STEPS, _SECTION_SIDES = 60, 32
_SWELLINGS = np.array([1.000001, 1.02, 1.05, 1.1, 1.2])  # of the least radius: a fatter capsule can be shorter
_UNIT_GRID = (np.indices((20, 20, 20)).reshape(3, -1) + 0.5) / 20
_DIRECTIONS = np.array([way for way in itertools.product(range(-2, 3), repeat=3) if any(way)], float)


class Piece(NamedTuple):
    """A part of a solid, which lies in the convex hull of `corners`, and a capsule round it."""

    capsule: Capsule
    corners: Floats


def capsules_round(vertices: Floats, edges: Ints) -> list[Piece]:
    """Capsules that contain the polyhedra with these vertices, and these pairs of them as edges."""
    fits = [[Piece(_capsule_round(vertices), vertices)]]
    for axis, count in itertools.product(_principal_axes(vertices)[:2], range(2, MAX_SLABS + 1)):
        along = vertices @ axis
        cuts = np.linspace(along.min(), along.max(), count + 1)
        slabs = (_slab(vertices, edges, along, *bounds) for bounds in itertools.pairwise(cuts))
        fits.append([Piece(_capsule_round(slab), slab) for slab in slabs if len(slab)])
    return min(fits, key=lambda fit: _volume_of_union(fit) * (1.0 + _COST_OF_A_CAPSULE * len(fit)))


def cuts_in_two(piece: Piece) -> Iterator[tuple[Piece, Piece]]:
    """The piece cut across each of its link's axes, a third of the way from each end."""
    for axis, share in itertools.product(np.eye(3), (1 / 3, 2 / 3)):
        along = piece.corners @ axis
        if np.ptp(along) > 3.0 * _STEP_M:
            cut = along.min() + share * np.ptp(along)
            section = _section(piece.corners, axis, cut)
            first, second = (np.vstack([piece.corners[side], section]) for side in (along <= cut, along >= cut))
            yield Piece(_capsule_round(first), first), Piece(_capsule_round(second), second)


def _section(corners: Floats, axis: Floats, cut: float) -> Floats:
    """A polygon round the corners' hull where it crosses a plane.

    With h as the height over the plane, max(d.p + k h) bounds the section along d for any k. Bisect for the least.
    """
    frame, angles = rotation_onto(axis), np.arange(_SECTION_SIDES) * math.tau / _SECTION_SIDES
    ways, heights = np.column_stack([np.cos(angles), np.sin(angles)]), corners @ axis - cut
    reaches, tilts = ways @ (corners @ frame[:, :2]).T, np.zeros(_SECTION_SIDES)
    for halving in range(2, 16):
        farthest = (reaches + np.tan(tilts)[:, None] * heights).argmax(axis=1)
        tilts -= np.sign(heights[farthest]) * math.pi / 2**halving
    bounds = (reaches + np.tan(tilts)[:, None] * heights).max(axis=1)
    sides, limits = np.stack([ways, np.roll(ways, 1, axis=0)], axis=1), np.column_stack([bounds, np.roll(bounds, 1)])
    polygon: Floats = np.linalg.solve(sides, limits[:, :, None])[:, :, 0] @ frame[:, :2].T + cut * axis
    return polygon


def rounded_up(start: Floats, end: Floats, radius_m: float) -> Capsule:
    """A capsule with short figures that contains the given one."""
    ends = np.round(np.array([start, end]) / _STEP_M) * _STEP_M
    shift_m = np.linalg.norm(ends - [start, end], axis=1).max()
    return Capsule(ends[0], ends[1], max(math.ceil((radius_m + shift_m) / _STEP_M - 1e-9), 1) * _STEP_M)


def _slab(vertices: Floats, edges: Ints, along: Floats, lower: float, upper: float) -> Floats:
    """The corners of what lies between two planes: the vertices there, and the points where edges cross them."""
    corners = [vertices[(lower <= along) & (along <= upper)]]
    for cut in lower, upper:
        a, b = edges[(along[edges[:, 0]] < cut) != (along[edges[:, 1]] < cut)].T
        corners.append(vertices[a] + ((cut - along[a]) / (along[b] - along[a]))[:, None] * (vertices[b] - vertices[a]))
    return np.vstack(corners)


def _outline(points: Floats) -> Floats:
    """The farthest point in each of many directions. Unlike a mesh's vertices, these do not crowd round its details."""
    batches = np.array_split(_DIRECTIONS, min(1 + len(points) // 1000, len(_DIRECTIONS)))
    outline: Floats = points[np.unique(np.concatenate([(ways @ points.T).argmax(axis=1) for ways in batches]))]
    return outline


def _principal_axes(points: Floats) -> Floats:
    outline = _outline(points)
    centred = outline - outline.mean(axis=0)
    axes: Floats = np.linalg.eigh(centred.T @ centred)[1].T[::-1]
    return axes


def _capsule_round(points: Floats) -> Capsule:
    outline = _outline(points)
    frames = np.array([rotation_onto(axis) for axis in (*_principal_axes(outline), *np.eye(3))])
    tries = zip(frames, _centres(outline @ frames[:, :, :2]), strict=True)
    frame, centre = min(tries, key=lambda each: _along(each[0], each[1], outline)[0])
    return rounded_up(*_along(frame, centre, points)[1:])


def _centres(shadows: Floats) -> Floats:
    """Badoiu and Clarkson's walk to the centre of the least circle, for each set of (n, 2) points."""
    centres, each = (shadows.min(axis=1) + shadows.max(axis=1)) / 2, np.arange(len(shadows))
    for step in range(10, 10 + _CENTRING_STEPS):
        offsets = shadows - centres[:, None]
        squares = offsets * offsets
        centres += offsets[each, (squares[:, :, 0] + squares[:, :, 1]).argmax(axis=1)] / step
    return np.asarray(centres)


def _along(frame: Floats, centre: Floats, points: Floats) -> tuple[float, Floats, Floats, float]:
    """The least capsule along a frame's z, through a point of its xy plane: its volume, its ends and its radius."""
    x, y, along = frame.T @ points.T
    off_squared = np.square(x - centre[0]) + np.square(y - centre[1])
    radii = math.sqrt(off_squared.max()) * _SWELLINGS
    half_chords = np.sqrt(radii[:, None] ** 2 - off_squared)
    firsts, lasts = (along + half_chords).min(axis=1), (along - half_chords).max(axis=1)
    volumes = radii**2 * ((lasts - firsts).clip(0.0) + 4 / 3 * radii)
    first, last = firsts[best := volumes.argmin()], lasts[best]
    if first > last:  # one ball holds them all
        first = last = (first + last) / 2
    return volumes[best], frame @ [*centre, first], frame @ [*centre, last], radii[best]


def _volume_of_union(pieces: list[Piece]) -> float:
    """By counting the points of a grid, since neighbours overlap."""
    capsules = [piece.capsule for piece in pieces]
    ends = np.array([[capsule.start, capsule.end] for capsule in capsules])
    radii = np.array([capsule.radius for capsule in capsules])
    lower, upper = (ends.min(axis=1) - radii[:, None]).min(axis=0), (ends.max(axis=1) + radii[:, None]).max(axis=0)
    grid = lower[:, None] + _UNIT_GRID * (upper - lower)[:, None]
    inside = np.zeros(grid.shape[1], bool)
    for (start, end), radius in zip(ends, radii, strict=True):
        line, offsets = end - start, grid - start[:, None]
        offsets -= line[:, None] * (line @ offsets / (line @ line + 1e-30)).clip(0.0, 1.0)
        inside |= np.square(offsets).sum(axis=0) <= radius**2
    return float(inside.mean() * np.prod(upper - lower))
