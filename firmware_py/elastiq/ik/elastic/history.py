"""A relaxation sweep by sweep: where each link is, and how distorted each joint."""

import functools
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.elastic.model import Problem
from elastiq.ik.elastic.patent.entries import GIVEN_START
from elastiq.ik.elastic.patent.method import relax_from
from elastiq.ik.elastic.patent.sweep import LinkRecord
from elastiq.ik.search.method import Solutions, relax_each
from elastiq.ik.search.restarts import QUICK_STARTS
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.forward import SLIDES
from elastiq.native import dtype_of

_STARTS = 200


class Distortions(NamedTuple):
    """Each has a row for each moment and a column for each moving joint, and no unit.

    Lengths are shares of the chain's mean link length, and angles are in radians.
    """

    length: Floats
    bend: Floats
    twist: Floats
    limit: Floats
    obstacle: Floats

    @property
    def total(self) -> Floats:
        """The whole chain's, at each moment."""
        total: Floats = np.sum(self, axis=(0, 2))
        return total


@dataclass(frozen=True, eq=False)
class History:
    """Moment 0 is the start, moment 1 has the end link pinned on the target, and moment n + 1 follows sweep n."""

    chain: Chain
    relaxation: str
    solved: bool
    q: Floats  # the answer, or where this start came nearest
    _records: NDArray[Any]

    @property
    def sweeps(self) -> int:
        return len(self._records) - 2

    @property
    def poses(self) -> Floats:
        """(moments, moving joints, 4, 4): the pose of the link that each joint moves, in URDF's frame for it."""
        poses = np.zeros((*self._records.shape, 4, 4))
        poses[..., :3, :3] = self._rotated(np.eye(3)[:, None, None]).transpose(1, 2, 3, 0)
        poses[..., :3, 3], poses[..., 3, 3] = self._records["origin"], 1.0
        moved = [self.chain.links.index(joint.child) for joint in self.chain.moving_joints]
        in_urdf_frames: Floats = poses @ self.chain.link_frames[moved]
        return in_urdf_frames

    @property
    def points(self) -> Floats:
        """(moments, moving joints + 2, 3): the base, each joint and the tip, for drawing the chain as a line."""
        origins = self._records["origin"]
        tips = origins[:, -1:] + self._rotated(self.chain.mounts[-1, :3])[:, -1:]
        return np.concatenate([np.zeros_like(tips), origins, tips], axis=1)

    def distortions(self, measure: Literal["angle", "manhattan"] = "angle") -> Distortions:
        """A joint's two halves should share an origin and an axis. They are compared by angle or by Manhattan distance.

        An axis that runs along its link is bent when it strays, one across its link is twisted, and others are both.
        """
        if measure not in ("angle", "manhattan"):
            raise InputError(f"The measure must be 'angle' or 'manhattan'; got {measure!r}.")
        records, mounts = self._records, self.chain.mounts
        norm = 2 if measure == "angle" else 1
        apart = records["origin"] - records["seat"] - records["slide"][..., None] * records["seat_axis"]
        stray = np.linalg.norm(self._rotated(np.array([0.0, 0.0, 1.0])) - records["seat_axis"], norm, axis=-1)
        if measure == "angle":
            stray = 2.0 * np.arcsin(np.minimum(stray / 2.0, 1.0))
        spans = mounts[1:, :3]
        lengthwise = (spans[:, 2] ** 2 + 1e-30) / ((spans**2).sum(axis=1) + 1e-30)
        slides, twist = mounts[:-1, SLIDES] != 0.0, np.abs(records["twist"])
        mean_length = self.chain.reach_m / len(spans) or 1.0
        return Distortions(
            length=np.linalg.norm(apart, norm, axis=-1) / mean_length,
            bend=stray * lengthwise + slides * twist * (1.0 - lengthwise),
            twist=stray * (1.0 - lengthwise) + slides * twist * lengthwise,
            limit=np.where(slides, np.abs(records["slide"]) / mean_length, twist),
            obstacle=records["overlap"] / mean_length,
        )

    def _rotated(self, vector: Floats) -> Floats:
        """A vector turned by each record's quaternion."""
        w, u = self._records["rotation"][..., :1], self._records["rotation"][..., 1:]
        rotated: Floats = vector + 2.0 * np.cross(u, np.cross(u, vector) + w * vector)
        return rotated


def record(chain: Chain, problem: Problem, relaxation: str, target: Floats, start: Floats | None) -> History:
    """From `start`, or else from the first of the solver's own starts that gives an answer, or else from its first."""
    relax = functools.partial(relax_from, problem, "force" if relaxation == "equilibrium" else relaxation, target)
    numbers = range(_STARTS) if start is None else [GIVEN_START]

    def states(start: Floats | None, number: int, sweeps: int) -> NDArray[Any]:
        records = np.empty((sweeps + 2, len(chain.moving_joints)), dtype_of(LinkRecord))
        relax(start, number, sweeps, records)
        return records

    if relaxation != "equilibrium":
        attempts = (relax(start, number) for number in numbers)
        attempt = next((each for each in attempts if each.solved), None) or relax(start, numbers[0])
        return History(chain, relaxation, attempt.solved, attempt.q, states(start, attempt.number, attempt.sweeps))

    def sweep(number: int, **changes: int) -> Solutions:
        searching = problem.exploring if number < QUICK_STARTS else problem.persisting
        iteration = (problem.following if number == GIVEN_START else searching).replace(**changes)
        return relax_each(problem, iteration, target[None], relax(start, number, 0).q[None])

    # The equilibrium sweep keeps no record, which would slow it. So it is run again, one sweep further each time.
    number = next((number for number in numbers if sweep(number).solved[0]), numbers[0])
    (q,), (solved,), (sweeps,) = sweep(number)
    moments = [states(sweep(number, max_sweeps=count).q[0], GIVEN_START, 0) for count in range(sweeps + 1)]
    records = np.concatenate([moments[0][:1], *(moment[1:] for moment in moments)])
    return History(chain, relaxation, bool(solved), q, records)
