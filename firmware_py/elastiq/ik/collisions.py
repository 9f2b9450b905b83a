"""Which links must keep off which obstacles, and off each other."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.distances import STILL_M, Contact, Solid, shape_of
from elastiq.collision.obstacles import Obstacle, describe
from elastiq.collision.skeleton import Part, Shapes, Skeleton
from elastiq.collision.sweep import CLEAR, Model, Sides, Watch
from elastiq.errors import InputError
from elastiq.ik.clearance import Survey, clearance_rows, first_overlap, place
from elastiq.ik.elastic.model import Problem
from elastiq.ik.polynomial.sampling import additive_recurrence
from elastiq.ik.problem import sample_joints
from elastiq.kinematics.chain import Chain
from elastiq.native import dtype_of
from elastiq.native.identity import MODE

MAX_OBSTACLES = 1000

_SURVEY_POSES, _END_POSES = 200, 48  # to see whether two links ever part, and whether one's first end moves
_SOLID, _CONTACT, _WATCH, _SIDES = map(dtype_of, (Solid, Contact, Watch, Sides))


class _Contact(NamedTuple):
    link: int
    other: int
    other_is_link: bool
    distance: float


class Collisions:
    """A chain's links, ready for any obstacles. A link without `shapes` is a rod from its origin to the next link's."""

    def __init__(
        self, problem: Problem, chain: Chain, link_radius: float, self_collision: bool, shapes: Shapes
    ) -> None:
        self._chain = chain
        self._has_long_rail = not np.asarray(problem.joints)["step_weight"].all()
        skeleton = Skeleton.of_chain(chain)
        own = skeleton.own_parts(shapes)
        parts = sorted([*skeleton.rods(chain, link_radius, shapes), *own], key=lambda part: part.end.body)
        self._link_names = [part.link for part in parts]
        self._hinges = np.asarray(Model(hinges=skeleton.hinges).hinges)
        self._own_levers_m = np.max(
            [skeleton.levers_m(end, 0) for part in own for end in (part.start, part.end)] or [[0.0]], axis=0
        )
        self._levers_m = self._lever_rows(chain.levers_m)
        linked = problem.replace(links=[part.core for part in parts])
        poses = sample_joints(problem, _SURVEY_POSES, additive_recurrence)
        # A link that never moves is left out: no motion could mend its contacts.
        moving = [i for i, part in enumerate(parts) if skeleton.moves(part.start) or skeleton.moves(part.end)]
        pairs = _with_each_other(linked, poses, skeleton, parts) if self_collision else []
        self._moving_count, self._pair_count = len(moving), len(pairs)
        points = [*(end for part in parts for end in (part.start, part.end)), skeleton.point(chain.tip)]
        to_tip = [_Contact(i, len(points) - 1, True, 0.0) for i in range(len(points) - 1)]
        from_tip_m = _most_clearance(problem.replace(links=[(*point, *point) for point in points]), poses, to_tip)
        self._survey = Survey(
            mounts=chain.mount_table,
            links=linked.links,
            first_ends=[(*part.start, *part.start) for part in parts],
            moving=moving,
            looks=[_END_POSES if skeleton.moves(parts[i].start) else 1 for i in moving],
            poses=poses[:_END_POSES].copy(),
            radii=[part.radius_m for part in parts],
            from_tip_m=from_tip_m.reshape(-1, 2).min(axis=1),
            with_each_other=pairs,
        )

    def among(self, problem: Problem, obstacles: Sequence[Obstacle]) -> Problem:
        """The problem, with these obstacles' contacts in place of any that it had."""
        if len(obstacles) > MAX_OBSTACLES:
            raise InputError(f"There are {len(obstacles)} obstacles, and a solver takes {MAX_OBSTACLES} at most.")
        solids = np.empty(len(obstacles), _SOLID)
        contacts = np.empty(self._moving_count * len(obstacles) + self._pair_count, _CONTACT)
        placed = problem.replace()
        place.compiled(self._survey, list(map(shape_of, obstacles)), placed, solids, contacts)
        if MODE != "python":  # a struct keeps alive, and reads back, only what Python has set
            vars(placed).update(links=self._survey.links, solids=solids, contacts=contacts)
        return placed

    def free_rows(self, problem: Problem, q_rows: Floats) -> int:
        """How many leading rows are joined by straight segments that touch nothing."""
        return self._first_overlap(problem, q_rows)[1]

    def first_contact(self, problem: Problem, obstacles: Sequence[Obstacle], q_rows: Floats) -> str | None:
        index = self._first_overlap(problem, q_rows)[0]
        if index == CLEAR:
            return None
        link, other, other_is_link, _ = np.asarray(problem.contacts)[index]
        name = f"link '{self._link_names[other]}'" if other_is_link else describe(obstacles[other], other)
        return f"link '{self._link_names[link]}' would touch {name}"

    def _first_overlap(self, problem: Problem, q_rows: Floats) -> tuple[int, int]:
        if not len(q_rows):
            return CLEAR, 0
        levers_m, count = self._levers_m, len(problem.contacts)
        if self._has_long_rail:  # its whole length would make the advance endlessly cautious
            levers_m = self._lever_rows(self._chain.extent(q_rows.min(axis=0), q_rows.max(axis=0))[1])
        watches, sides, lists = np.zeros(count, _WATCH), np.zeros(count, _SIDES), np.zeros((2, count), np.int64)
        return first_overlap.compiled(problem, q_rows, self._hinges, levers_m, watches, sides, lists)

    def _lever_rows(self, rods_m: Floats) -> Floats:
        return np.array([np.zeros(len(rods_m)), np.maximum(rods_m, self._own_levers_m)])


def _with_each_other(problem: Problem, poses: Floats, skeleton: Skeleton, parts: list[Part]) -> list[_Contact]:
    """Every pair of links, but for those that the chain itself holds together."""
    contacts = [
        _Contact(far, near, True, parts[near].radius_m + parts[far].radius_m)
        for near, far in itertools.combinations(range(len(parts)), 2)
        if skeleton.are_apart(parts[near], parts[far])
    ]
    return list(itertools.compress(contacts, _most_clearance(problem, poses, contacts) > STILL_M))


def _most_clearance(problem: Problem, poses: Floats, contacts: list[_Contact]) -> Floats:
    clearances = np.empty((len(poses), len(contacts)))
    clearance_rows(problem.replace(contacts=contacts), poses, clearances)
    most: Floats = clearances.max(axis=0)
    return most
