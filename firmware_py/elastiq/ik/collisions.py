"""Which links must keep off which obstacles, and off each other."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.clearance import first_overlap
from elastiq.ik.elastic.model import BOX, CAPSULE, FLOOR
from elastiq.ik.obstacles import Box, Capsule, Floor, Obstacle, Sphere
from elastiq.ik.polynomial.sampling import latin_hypercube
from elastiq.ik.problem import spread_over_ranges
from elastiq.ik.structs import Packed
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.frames import quaternion_from_rotation, rotation_from_rpy

MAX_OBSTACLES = 1000

_SURVEY_POSES = 200
_MOUNTING_SLACK_M = 1e-3
_NO_TURN = (1.0, 0.0, 0.0, 0.0)
_NO_SURVEY = np.empty((0, 0))


class Collisions:
    """Adds contacts to a problem, and names them. A link is a capsule from its own origin to the next link's."""

    def __init__(
        self, problem: Packed, chain: Chain, obstacles: Sequence[Obstacle], link_radius: float, self_collision: bool
    ) -> None:
        if len(obstacles) > MAX_OBSTACLES:
            raise InputError(f"There are {len(obstacles)} obstacles, and a solver takes {MAX_OBSTACLES} at most.")
        self._chain, self._obstacles = chain, obstacles
        origins = list(zip(chain.link_bodies.tolist(), chain.link_frames[:, :3, 3], strict=True))
        lengths = [_length(joint) for joint in chain.joints]
        kept = [i for i, length in enumerate(lengths) if length > 0.0]
        self._link_names = [chain.links[i] for i in kept]
        # A link that ends on a turning joint's axis is wholly in the body before that joint.
        links = [
            (*origins[i], *(origins[i + 1] if chain.joints[i].kind == "prismatic" else _far_end(chain, i)))
            for i in kept
        ]
        self._samples = spread_over_ranges(problem, latin_hypercube(*_unit_cube(chain), _SURVEY_POSES))
        # `separation` reads a solid even for a pair of links, so there is one for every index.
        solids = [*map(_solid, obstacles), *[_solid(Floor())] * len(links)]
        self.problem = problem.but(links=links, solids=solids)
        contacts = self._with_obstacles(links, link_radius)
        if self_collision:
            contacts += self._with_each_other([lengths[i] for i in kept], link_radius)
        self.problem = self.problem.but(contacts=contacts, contact_count=len(contacts))

    def first_contact(self, q_rows: Floats) -> str | None:
        index = first_overlap(self.problem.memory, self._chain.levers_m, q_rows, _NO_SURVEY)
        if index < 0:
            return None
        link, other, other_is_link, _ = self.problem.table("contacts")[index]
        name = f"link '{self._link_names[other]}'" if other_is_link else _name(self._obstacles[other], other)
        return f"link '{self._link_names[link]}' would touch {name}"

    def clearances(self, q_rows: Floats, problem: Packed | None = None) -> Floats:
        """Each contact's clearance in metres, for each row."""
        problem = problem or self.problem
        out = np.empty((len(q_rows), problem.fields["contact_count"]))
        first_overlap(problem.memory, self._chain.levers_m, q_rows, out)
        return out

    def _survey(self, links: list[Any], contacts: list[Any]) -> Floats:
        return self.clearances(
            self._samples, self.problem.but(links=links, contacts=contacts, contact_count=len(contacts))
        )

    def _with_obstacles(self, links: list[Any], radius: float) -> list[Any]:
        """Every link against every obstacle, but for what no motion could mend.

        A link that never moves is left out. One whose first end is held too near an obstacle, as an upper arm's is
        over the floor, is made thin enough to clear it there.
        """
        starts = [(body, point, body, point) for body, point, _, _ in links]
        ends = [(body, point, body, point) for _, _, body, point in links]
        beacons = self.problem.but(solids=[_solid(Sphere(centre, 0.0)) for centre in np.eye(3) * self._chain.reach_m])
        to_beacons = [(i, axis, False, 0.0) for i in range(2 * len(links)) for axis in range(3)]
        beacons = beacons.but(links=starts + ends, contacts=to_beacons, contact_count=len(to_beacons))
        drift = np.ptp(self.clearances(self._samples, beacons), axis=0).reshape(2, len(links), 3)
        contacts = [
            (i, index, False, getattr(obstacle, "radius", 0.0))
            for i in np.flatnonzero(drift.max(axis=(0, 2)) > 1e-9)
            for index, obstacle in enumerate(self._obstacles)
        ]
        room = self._survey(starts, contacts)
        held = (np.ptp(room, axis=0) < 1e-9) & (room[0] < radius + 1e-9) & (room[0] > -_MOUNTING_SLACK_M)
        radii = np.where(held, room[0] / 2.0 - _MOUNTING_SLACK_M, radius)
        return [(*contact[:3], contact[3] + link_radius) for contact, link_radius in zip(contacts, radii, strict=True)]

    def _with_each_other(self, lengths: list[float], radius: float) -> list[Any]:
        """Every pair of links, but for those that the chain itself holds together."""
        pairs = itertools.combinations(range(len(lengths)), 2)
        contacts = [
            (far, near, True, 2.0 * radius) for near, far in pairs if sum(lengths[near + 1 : far]) > 2.0 * radius
        ]
        can_part = self._survey(self.problem.fields["links"], contacts).max(axis=0) > 0.0
        return list(itertools.compress(contacts, can_part))


def _unit_cube(chain: Chain) -> tuple[Floats, Floats]:
    return np.zeros_like(chain.lower), np.ones_like(chain.lower)


def _length(joint: Any) -> float:
    """The most that a joint's origin and its own travel can put between two link origins."""
    return math.hypot(*joint.xyz) + (math.inf if joint.kind == "prismatic" else 0.0)


def _far_end(chain: Chain, i: int) -> tuple[int, Floats]:
    return chain.link_bodies[i], (chain.link_frames[i] @ [*chain.joints[i].xyz, 1.0])[:3]


def _solid(obstacle: Obstacle) -> tuple[Any, ...]:
    match obstacle:
        case Sphere():
            return CAPSULE, obstacle.centre, obstacle.centre, _NO_TURN
        case Capsule():
            return CAPSULE, obstacle.start, obstacle.end, _NO_TURN
        case Box():
            turn = quaternion_from_rotation(rotation_from_rpy(obstacle.rpy))
            return BOX, obstacle.centre, np.array(obstacle.size) / 2.0, turn
        case Floor():
            return FLOOR, (0.0, 0.0, obstacle.height), (0.0, 0.0, 0.0), _NO_TURN
    raise InputError(f"{obstacle!r} is not an obstacle. Use elastiq.Sphere, Capsule, Box or Floor.")


def _name(obstacle: Obstacle, index: int) -> str:
    kind = type(obstacle).__name__.lower()
    if obstacle.name:
        return f"the {kind} '{obstacle.name}'"
    return "the floor" if isinstance(obstacle, Floor) else f"obstacle {index + 1}, a {kind}"
