"""One scene for a whole robot: which parts must keep off which, and what a path would touch."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.distances import (
    MOUNTING_SLACK_M,
    STILL_M,
    Solid,
    make_solid,
    radius_if_held,
    radius_over_floor,
    shape_of,
)
from elastiq.collision.obstacles import Floor, Obstacle, describe
from elastiq.collision.skeleton import Part, Point, Skeleton
from elastiq.collision.sweep import (
    CLEAR,
    UNDECIDED,
    Lookout,
    Model,
    Sweep,
    Watch,
    clearance_range,
    look_quickly,
    look_thoroughly,
)
from elastiq.kinematics.forward import Body
from elastiq.native import dtype_of

QUICK_WORK = 6000  # distances, and four more a contact: the most that a tick, or a call that keeps the GIL, may find

_SURVEY_POSES = 64


class Member(NamedTuple):
    """A part, and its place in the robot."""

    part: Part
    name: str  # as a message gives it
    margin_m: float  # how far it may stray from a checked path


class Pair(NamedTuple):
    """A member, and another or an obstacle, whose cores must stay `distance_m` apart."""

    member: Member
    other: Member | int
    distance_m: float


class Scene:
    """`poses` are rows of joints that the robot takes, park first. `tips` may press into a floor by its `press`.

    `may_meet` says whether two members are to be checked against each other at all. The floors in `assumed` give way
    to park alone, so that every stored file starts, yet one mistyped pose does not lower the table.
    """

    def __init__(
        self,
        skeleton: Skeleton,
        members: Sequence[Member],
        tips: Sequence[Member],
        obstacles: Sequence[Obstacle],
        assumed: Sequence[Floor],
        poses: Floats,
        may_meet: Callable[[Member, Member], bool],
    ) -> None:
        self.skeleton, self._obstacles, self._poses = skeleton, [*obstacles, *assumed], poses
        self._levers_m = functools.cache(skeleton.levers_m)
        self._solids = [Solid() for _ in self._obstacles]
        for obstacle, solid in zip(self._obstacles, self._solids, strict=True):
            make_solid(shape_of(obstacle), solid)
        chance = random.Random(0)
        ranges = [turn_within(*bounds) for bounds in skeleton.ranges]
        self._spread = np.array([[chance.uniform(*bounds) for bounds in ranges] for _ in range(_SURVEY_POSES)])
        moving = [member for member in members if skeleton.moves(member.part.start) or skeleton.moves(member.part.end)]
        floors = [index for index, obstacle in enumerate(self._obstacles) if isinstance(obstacle, Floor)]
        self.pairs = [
            *self._with_floors(moving, tips, floors, len(obstacles)),
            *self._with_solids(moving, [index for index in range(len(obstacles)) if index not in floors]),
            *self._with_each_other(pair for pair in itertools.combinations(members, 2) if may_meet(*pair)),
        ]
        self.model = self._model(self.pairs, with_levers=True)
        sweep, work = self.new_sweep(may_leave=True), QUICK_WORK + 4 * len(self.pairs)
        self._look_quickly = look_quickly.bind(sweep, work)
        self._look_strictly = look_quickly.bind(self.new_sweep(may_leave=False), work)
        self.lookout = Lookout(look=look_quickly, sweep=sweep, work=work)  # for the tick: no text and no allocation

    def contact(self, start: Floats, path: Floats) -> str | None:
        """What first touches on straight moves from `start` through the rows. It may start in contact, and leave."""
        found = self._look_quickly(start, path)
        if found == CLEAR:
            return None
        if found == UNDECIDED:
            found = look_thoroughly(self.new_sweep(may_leave=True), start, path)
        return self._describe(found)

    def contact_at(self, q: Floats) -> str | None:
        return self._describe(self._look_strictly(q, q[None]))

    def with_mend(self, reason: str) -> str:
        """A solver's refusal and, if it names an obstacle, the mend: a solver knows nothing of the robot file."""
        for index, obstacle in enumerate(self._obstacles):
            if f"would touch {describe(obstacle, index)}." in f"{reason}.":
                return f"{reason.rstrip('.')}. {self._mend(index)}"
        return reason

    def new_sweep(self, may_leave: bool, model: Model | None = None) -> Sweep:
        model = model or self.model
        count, joints = len(model.contacts), len(self.skeleton.ranges)
        bodies, watches = np.zeros(len(model.hinges) + 1, dtype_of(Body)), np.zeros(count, dtype_of(Watch))
        bodies["rotation"][0, 0], watches["known_m"] = 1.0, -math.inf
        return Sweep(
            model=model,
            may_leave=may_leave,
            anchor=np.zeros(joints),
            q=np.zeros(joints),
            moves_m=np.zeros(len(model.levers_m)),
            bodies=bodies,
            watches=watches,
            near=np.zeros(count, np.int64),
            waiting=np.zeros(count, np.int64),
        )

    def _describe(self, index: int) -> str | None:
        if index == CLEAR:
            return None
        member, other, _ = self.pairs[index]
        if isinstance(other, Member):
            mend = "Keep them apart or, if they cannot really meet, list them under collision.allow"
            return f"{member.name} would touch {other.name}. {mend}"
        return f"{member.name} would touch {describe(self._obstacles[other], other)}. {self._mend(other)}"

    def _mend(self, index: int) -> str:
        if not isinstance(floor := self._obstacles[index], Floor):
            return "Keep clear of it, or correct it in the robot file"
        key = f"obstacles.{floor.name}.height_mm" if floor.name else "collision.floor_mm"
        return f"Stay higher or, if the floor is not at Z{1000 * floor.height + 0.0:g}, set {key}"

    def _with_floors(
        self, members: Sequence[Member], tips: Sequence[Member], floors: Sequence[int], first_assumed: int
    ) -> list[Pair]:
        """A capsule's lowest point is under one of its ends. An end that keeps its height is beyond any move's help."""
        if not floors:
            return []
        ends = [*tips, *(_at(member, end) for member in members for end in (member.part.end, member.part.start))]
        to_tips = [Pair(end, tip, 0.0) for end in ends for tip in tips]
        from_tip_m = self.survey(to_tips, self._spread)[1].reshape(len(ends), -1).min(axis=1)
        pairs = []
        for index in floors:
            for end, tip_m in zip(ends, from_tip_m.tolist(), strict=True):
                thickness_m = end.part.radius_m + end.margin_m
                pairs.append(Pair(end, index, radius_over_floor(thickness_m, tip_m, self._solids[index])))
        (least_m, most_m), posed_m = self.survey(pairs, self._spread), self.survey(pairs, self._poses[:1])[0]
        kept: dict[tuple[float, float, Member | int], Pair] = {}  # two links' ends at one joint come out the same
        for pair, low_m, high_m, room_m in zip(pairs, least_m.tolist(), most_m.tolist(), posed_m.tolist(), strict=True):
            if room_m < 0.0 and isinstance(pair.other, int) and pair.other >= first_assumed:
                pair = pair._replace(distance_m=pair.distance_m + room_m - MOUNTING_SLACK_M)
            if high_m - low_m > STILL_M:
                kept.setdefault((round(low_m, 10), round(high_m, 10), pair.other), pair)
        return list(kept.values())

    def _with_solids(self, members: Sequence[Member], solids: Sequence[int]) -> list[Pair]:
        pairs = [
            Pair(member, index, getattr(self._obstacles[index], "radius", 0.0))
            for member in members
            for index in solids
        ]
        first_ends = [pair._replace(member=_at(pair.member, pair.member.part.start)) for pair in pairs]
        thickened = []
        for pair, least_m, most_m in zip(pairs, *self.survey(first_ends, self._spread), strict=True):
            radius_m = radius_if_held(pair.member.part.radius_m + pair.member.margin_m, least_m, most_m)
            thickened.append(pair._replace(distance_m=pair.distance_m + radius_m))
        return thickened

    def _with_each_other(self, couples: Iterable[tuple[Member, Member]]) -> list[Pair]:
        """Two that touch in every pose are held together by their joints, and are excused.

        Any others may come as close as a known pose takes them, and no closer. A pose that puts one's core inside the
        other is a mistake, and excuses nothing unless it is park, where the robot must be able to start.
        """
        pairs = [
            Pair(b, a, a.part.radius_m + b.part.radius_m) for a, b in couples if self.skeleton.are_apart(a.part, b.part)
        ]
        clearances = self._surveyor(pairs)
        posed_m = np.array([clearances(pose[None])[0] for pose in self._poses])
        most_m = np.maximum(clearances(self._spread)[1], posed_m.max(axis=0))
        inside_m = [-min(pair.member.part.radius_m, pair.distance_m - pair.member.part.radius_m) for pair in pairs]
        mistaken = ((posed_m < np.minimum(inside_m, posed_m[0])) & (most_m > STILL_M)).any(axis=1)
        kept = []
        for pair, room_m, apart_m in zip(pairs, posed_m[~mistaken].min(axis=0).tolist(), most_m.tolist(), strict=True):
            assert isinstance(pair.other, Member)
            a, b = pair.member, pair.other
            both_stray = self.skeleton.meeting_body(a.part, b.part) not in (a.part.end.body, b.part.end.body)
            margin_m = a.margin_m + b.margin_m if both_stray else max(a.margin_m, b.margin_m)
            extra_m = min(margin_m, room_m / 2.0) if room_m > STILL_M else room_m - MOUNTING_SLACK_M
            if apart_m > STILL_M and pair.distance_m + extra_m > 0.0:
                kept.append(pair._replace(distance_m=pair.distance_m + extra_m))
        return kept

    def survey(self, pairs: Sequence[Pair], q_rows: Floats) -> tuple[Floats, Floats]:
        """Each pair's least and greatest clearance, over rows of joints."""
        return self._surveyor(pairs)(q_rows)

    def _surveyor(self, pairs: Sequence[Pair]) -> Callable[[Floats], tuple[Floats, Floats]]:
        sweep = self.new_sweep(False, self._model(pairs, with_levers=False))

        def clearances(q_rows: Floats) -> tuple[Floats, Floats]:
            least_m, most_m = np.empty((2, len(pairs)))
            clearance_range(sweep, q_rows, least_m, most_m)
            return least_m, most_m

        return clearances

    def _model(self, pairs: Sequence[Pair], with_levers: bool) -> Model:
        parts: dict[Part, int] = {}
        rows: dict[tuple[Part, int] | None, int] = {None: 0}  # an obstacle never moves
        contacts, sides = [], []
        for member, other, distance_m in pairs:
            first = parts.setdefault(member.part, len(parts))
            second = parts.setdefault(other.part, len(parts)) if isinstance(other, Member) else other
            contacts.append((first, second, isinstance(other, Member), distance_m))
            if with_levers and isinstance(other, Member):
                body = self.skeleton.meeting_body(member.part, other.part)
                sides.append(tuple(rows.setdefault((each.part, body), len(rows)) for each in (member, other)))
            elif with_levers:
                sides.append((rows.setdefault((member.part, 0), len(rows)), 0))
        levers_m = np.zeros((len(rows), len(self.skeleton.ranges)))
        for row, (part, body) in enumerate(filter(None, rows), start=1):
            levers_m[row] = list(map(max, self._levers_m(part.start, body), self._levers_m(part.end, body)))
        return Model(
            hinges=self.skeleton.hinges,
            links=[part.core for part in parts],
            solids=self._solids,
            contacts=contacts,
            sides=sides,
            levers_m=levers_m,
        )


def turn_within(lower: float, upper: float) -> tuple[float, float]:
    """A joint's range or, if that has no end, one turn of it."""
    if math.isfinite(upper - lower):
        return lower, upper
    first = min(max(-math.pi, lower), upper - math.tau)
    return first, first + math.tau


def _at(member: Member, point: Point) -> Member:
    return member._replace(part=member.part._replace(start=point, end=point))
