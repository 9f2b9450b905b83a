"""A tree as rigid bodies, the capsules that they carry, and how fast those can move."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.distances import STILL_M
from elastiq.collision.obstacles import Capsule
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.frames import (
    drive_of,
    joint_transform,
    quaternion_from_rotation,
    rotation_onto,
    transform,
    unit_axis,
)
from elastiq.kinematics.tree import Joint, Tree, Vector

Shapes = Mapping[str, Sequence[Capsule]]  # by link, in that link's frame


class Point(NamedTuple):
    body: int
    xyz: Vector


class Part(NamedTuple):
    """A capsule of the robot. Only the rod of a sliding joint has its ends in different bodies."""

    link: str
    start: Point
    end: Point
    radius_m: float
    is_rod: bool  # it stands in for a link that has no capsules of its own
    number: int = 0  # otherwise, which of those it is, from 1

    @property
    def core(self) -> tuple[int, Vector, int, Vector]:
        """The kernels' `Link`."""
        return *self.start, *self.end


class _Hinge(NamedTuple):
    """The kernels' `Hinge`, in Python."""

    parent: int
    translation: Vector
    rotation: tuple[float, ...]
    slides: bool
    column: int
    multiplier: float


class Skeleton:
    """Bodies are laid out as in a `Chain`. Only the `moving` joints move, and the others stand at 0.

    `ranges` holds the independent joints, in the order of a row of joint values.
    """

    def __init__(self, tree: Tree, base: str, moving: Collection[str], ranges: Mapping[str, tuple[float, float]]):
        self.ranges = list(ranges.values())
        self.hinges: list[_Hinge] = []
        self._lineages = [frozenset({0})]
        self._mounts: list[list[list[float]]] = []
        self.places: dict[str, tuple[int, Floats]] = {base: (0, np.eye(4))}  # each link's body, and its pose there
        by_name, columns = {joint.name: joint for joint in tree.joints}, {name: i for i, name in enumerate(ranges)}
        below: defaultdict[str, list[Joint]] = defaultdict(list)
        for joint in tree.joints:
            below[joint.parent].append(joint)
        waiting = below[base][::-1]
        while waiting:
            joint = waiting.pop()
            waiting += below[joint.child][::-1]
            (body, frame), drive = self.places[joint.parent], drive_of(joint, by_name)
            frame = frame @ joint_transform(joint, drive.offset)
            if joint.name in moving:
                onto_axis = transform(rotation_onto(unit_axis(joint)))
                mount, slides = frame @ onto_axis, joint.kind == "prismatic"
                turn = tuple(quaternion_from_rotation(mount))
                self.hinges.append(
                    _Hinge(body, _vector(mount[:3, 3]), turn, slides, columns[drive.leader], drive.multiplier)
                )
                self._mounts.append(mount[:3].tolist())
                self._lineages.append(self._lineages[body] | {len(self.hinges)})
                body, frame = len(self.hinges), onto_axis.T
            self.places[joint.child] = body, frame

    @classmethod
    def of_chain(cls, chain: Chain) -> "Skeleton":
        ranges = dict(zip(chain.joint_names, zip(chain.lower.tolist(), chain.upper.tolist(), strict=True), strict=True))
        return cls(chain.tree, chain.base, {joint.name for joint in chain.moving_joints}, ranges)

    def point(self, link: str, xyz: Vector = (0.0, 0.0, 0.0)) -> Point:
        body, frame = self.places[link]
        return Point(body, _vector(frame @ [*xyz, 1.0]))

    def own_parts(self, shapes: Shapes) -> list[Part]:
        return [
            Part(link, self.point(link, capsule.start), self.point(link, capsule.end), capsule.radius, False, number)
            for link, capsules in shapes.items()
            if link in self.places
            for number, capsule in enumerate(capsules, start=1)
        ]

    def rods(self, chain: Chain, radius_m: float, shapes: Shapes) -> Iterator[Part]:
        """A link ends where the next joint sits on it or, if that joint slides, at the link that it carries."""
        for joint in chain.joints:
            slides = joint.kind == "prismatic"
            if joint.parent not in shapes and (slides or any(joint.xyz)):
                end = self.point(joint.child) if slides else self.point(joint.parent, joint.xyz)
                yield Part(joint.parent, self.point(joint.parent), end, radius_m, True)

    def lineage(self, body: int) -> frozenset[int]:
        """The body and those that carry it, down to the base."""
        return self._lineages[body]

    def levers_m(self, point: Point, seen_from: int) -> list[float]:
        """The most that a point moves, relative to a body that carries it, for a unit of each joint.

        Wherever the joints beyond a hinge stand, the point is in a ball that is fixed in that hinge's body.
        """
        levers_m, (body, (x, y, z)), ball_m = [0.0] * len(self.ranges), point, 0.0
        while body > seen_from:
            hinge = self.hinges[body - 1]
            if hinge.slides:
                lower, upper = (hinge.multiplier * end for end in self.ranges[hinge.column])
                lever_m, z, ball_m = 1.0, z + (lower + upper) / 2, ball_m + abs(upper - lower) / 2
            else:
                lever_m = ball_m = ball_m + math.hypot(x, y)
                x = y = 0.0
            levers_m[hinge.column] += abs(hinge.multiplier) * lever_m
            x, y, z = (a * x + b * y + c * z + d for a, b, c, d in self._mounts[body - 1])
            body = hinge.parent
        return levers_m

    def link_poses(self, link: str, q_rows: Floats) -> Floats:
        """A link's 4x4 pose in the base frame, at each row of joints."""
        body, frame = self.places[link]
        poses = np.tile(frame, (len(q_rows), 1, 1))
        while body:
            hinge, motions = self.hinges[body - 1], np.tile(np.eye(4), (len(q_rows), 1, 1))
            values = hinge.multiplier * q_rows[:, hinge.column]
            if hinge.slides:
                motions[:, 2, 3] = values
            else:
                motions[:, 0, 0] = motions[:, 1, 1] = np.cos(values)
                motions[:, 1, 0], motions[:, 0, 1] = np.sin(values), -np.sin(values)
            poses, body = [*self._mounts[body - 1], [0.0, 0.0, 0.0, 1.0]] @ motions @ poses, hinge.parent
        return poses

    def moves(self, point: Point) -> bool:
        return max(self.levers_m(point, 0)) > STILL_M

    def are_apart(self, a: Part, b: Part) -> bool:
        """Whether there are joints enough between two parts for their touching to mean anything."""
        between = self.lineage(a.end.body) ^ self.lineage(b.end.body)
        if a.is_rod or b.is_rod:  # where a slide's rail runs, a rod cannot tell
            return any(not self.hinges[body - 1].slides for body in between)
        return len(between) > 1  # the housings on the two sides of a joint fit into each other

    def meeting_body(self, a: Part, b: Part) -> int:
        """The last body that carries both."""
        return max(self.lineage(a.start.body) & self.lineage(b.start.body))


def _vector(values: Floats) -> Vector:
    x, y, z = values[:3].tolist()
    return x, y, z
