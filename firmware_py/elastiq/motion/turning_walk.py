"""Walking curves along which `pitch` or `axis` limbs turn their tools to meet a wish.

To a `pitch` solver a slope has no sign, so a tool that should swing through the vertical would bounce off it. Such a
walk is made in two, and the second half is told which way to lean.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.kinematics.frames import rotation_from_rpy
from elastiq.motion import curves
from elastiq.motion.curves import METRES_A_RADIAN, UPRIGHT, Curve, Pose
from elastiq.motion.facing import Wish
from elastiq.motion.moves import Refusal, Refused, WayOut
from elastiq.motion.turning import Turner
from elastiq.motion.walk import Walk


class _Way(NamedTuple):
    """A limb's curve, as one or two pieces that each end at a share of the move."""

    pieces: tuple[tuple[float, Curve], ...]
    pose: Pose  # at the end

    def between(self, first: float, last: float) -> Curve:
        begins = 0.0
        for ends, curve in self.pieces:
            if last <= ends:
                return curves.part(curve, (first - begins) / (ends - begins), (last - begins) / (ends - begins))
            begins = ends
        raise AssertionError("the last piece ends at 1")

    @property
    def distance_m(self) -> float:
        return self.pieces[0][1].distance_m + (self.pieces[1][1].distance_m if len(self.pieces) > 1 else 0.0)


class Turned(NamedTuple):
    path: Floats  # its times add up to 1
    distance_m: float  # what a feed is spent on
    poses: dict[int, Pose]  # at the end, of the limbs with wishes


def walk_turning(
    walk: Walk, shapes: Mapping[int, Curve], wishes: Mapping[int, tuple[Turner, Wish]], start: Floats
) -> Turned:
    """`shapes` has a curve for each limb that moves, of which those with a wish need not turn yet."""
    if len(shapes) == 1:
        ((limb, (turner, wish)),) = wishes.items()
        way, path, spare_rad = _choose(walk, limb, turner, wish, shapes[limb], start)
        return Turned(path, max(way.distance_m, spare_rad * METRES_A_RADIAN), {limb: way.pose})
    ways = {limb: _Way(((1.0, curve),), Pose(curve.start, curve.rpy)) for limb, curve in shapes.items()}
    for limb, (turner, wish) in wishes.items():
        ways[limb] = _choose(walk, limb, turner, wish, shapes[limb], start)[0]
    path, distance_m = _walk(walk, ways, start), max(way.distance_m for way in ways.values())
    for turner, wish in wishes.values():
        path, spare_rad = _finish(turner, wish, path, start)
        distance_m = max(distance_m, spare_rad * METRES_A_RADIAN)
    return Turned(path, distance_m, {limb: ways[limb].pose for limb in wishes})


def _choose(
    walk: Walk, limb: int, turner: Turner, wish: Wish, shape: Curve, start: Floats
) -> tuple[_Way, Floats, float]:
    """The first way for a limb on its own that ends on the wish, with what `_finish` makes of it."""
    refusals = []
    for way in _ways(turner, wish, shape, start[turner.walker.columns]):
        try:
            path = (
                walk([limb], [way.pieces[0][1]], start, 1.0)
                if len(way.pieces) == 1
                else _walk(walk, {limb: way}, start)
            )
            return way, *_finish(turner, wish, path, start)
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _ways(turner: Turner, wish: Wish, shape: Curve, joints: Floats) -> Iterator[_Way]:
    limb = turner.walker.limb
    here = Pose(shape.start, shape.rpy)

    def direct(pose: Pose) -> _Way:
        curve = Curve(
            shape.start, shape.rpy, shape.shift, curves.line(here, pose, limb.goal).turn, shape.centre, shape.spin
        )
        return _Way(((1.0, curve),), pose)

    if limb.goal == "axis" or abs(math.sin(turner.facing.angles(joints, shape.rpy, False)[1])) > UPRIGHT:
        yield direct(wish.pose)
    end, pose = turner.solve(wish, joints)  # a target that is itself unreachable is the plainer reason
    if limb.goal == "pitch":
        yield from _via_upright(turner, shape, pose, end)
    yield direct(pose)


def _via_upright(turner: Turner, shape: Curve, pose: Pose, end: Floats) -> Iterator[_Way]:
    before, after = rotation_from_rpy(shape.rpy)[:, 2], rotation_from_rpy(pose.rpy)[:, 2]
    pole = math.copysign(1.0, before[2] + after[2])
    first, second = (math.atan2(math.hypot(*axis[:2]), pole * axis[2]) for axis in (before, after))
    if second <= UPRIGHT:
        return
    share, upright = first / (first + second), (math.acos(pole), 0.0, 0.0)
    share = share if share > 1e-9 else 0.0
    rising = curves.part(shape, 0.0, share)
    rising = rising._replace(turn=curves.line(Pose(shape.start, shape.rpy), Pose(shape.start, upright), "pitch").turn)
    falling = curves.part(shape, share, 1.0)
    lean = turner.facing.side(end) * turner.facing.ahead(falling.start)
    lean = lean or complex(*turner.walker.limb.chain.forward(end)[:2, 2])
    for hinge in (lean * sign * second * pole * 1j / abs(lean) for sign in (1, -1)):
        last = 1.0, falling._replace(rpy=upright, turn=(hinge.real, hinge.imag, 0.0))
        yield _Way(((share, rising), last) if share else (last,), pose)


def _walk(walk: Walk, ways: Mapping[int, _Way], start: Floats) -> Floats:
    shares: Sequence[float] = sorted({0.0, *(share for way in ways.values() for share, _ in way.pieces)})
    paths = []
    for first, last in itertools.pairwise(shares):
        shapes = [way.between(first, last) for way in ways.values()]
        paths.append(walk(list(ways), shapes, start, last - first))
        start = paths[-1][-1, :-1]
    return np.concatenate(paths)


def _finish(turner: Turner, wish: Wish, path: Floats, start: Floats) -> tuple[Floats, float]:
    """The path with the limb's spare joints moved to meet the wish, and the most that one of them had to turn."""
    if (twist_rad := turner.twist_along(wish.fields, path)) >= 0.0:
        return path, twist_rad
    walked = path[-1, turner.walker.columns]
    end = turner.solve(wish, walked)[0]
    if (steered := turner.steered(path, start, end)) is None:
        reason = f"{turner.walker.limb.name} cannot turn the tool to those angles along this path"
        raise Refused(Refusal.TARGET, reason, WayOut(any_path=True))
    return steered, float(np.abs(end - walked).max())
