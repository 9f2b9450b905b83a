"""Answers that the service would accept: a limb's solver knows neither the assumed floor nor the rest of the robot."""

import functools

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.cli.mechanism import Mechanism
from elastiq.ik.solver import Solver
from elastiq.ik.unreachable import Unreachable
from elastiq.robot.surroundings import assumed_floors, scene_of

_OTHER_STARTS = 24


class ClearAnswers:
    """Other limbs stand at park. A bare URDF has no scene, so its answers are the solver's."""

    def __init__(self, mechanism: Mechanism, solver: Solver, start: Floats | None) -> None:
        self._robot, self._limb, self._solver, self._start = mechanism.robot, mechanism.limb, solver, start
        self._scene = scene_of(self._robot) if self._robot else None

    def solve_many(self, targets: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Rows of joints, NaN where there is no clear answer, and which are solved."""
        found = self._solver.solve_many(targets, self._start)
        q, solved = found.q.copy(), found.solved.copy()
        if self._scene and len(touching := np.flatnonzero(solved & ~self._are_clear(q, solved))):
            q[touching], solved[touching] = self._by_other_joints(targets[touching])
        return q, solved

    def solve(self, target: Floats) -> Floats:
        """For a target that `solve_many` has failed on. Raises `Unreachable`, with the cause and the mend."""
        try:
            q = self._solver.solve(target, self._start)
        except Unreachable as miss:
            reason = self._scene.with_mend(str(miss)).rstrip(".") + "." if self._scene else str(miss)
            raise Unreachable(reason, miss.nearest, miss.position_error, miss.angle_error) from None
        if contact := self._contact(q):
            raise Unreachable(f"The target is blocked: {contact}.", q, 0.0, 0.0)
        return q

    def _contact(self, q: Floats) -> str | None:
        if not (self._scene and self._robot and self._limb):
            return None
        whole = self._robot.park.copy()
        whole[self._limb.columns] = q
        return self._scene.contact_at(whole)

    def _are_clear(self, q_rows: Floats, solved: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.array([is_solved and not self._contact(q) for q, is_solved in zip(q_rows, solved, strict=True)], bool)

    @functools.cached_property
    def _floored(self) -> Solver:
        floors = assumed_floors(self._robot) if self._robot else ()
        return self._solver.with_obstacles([*self._solver.obstacles, *floors]) if floors else self._solver

    def _by_other_joints(self, targets: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Search again, steering off the floor: from the start, and then from others that lead to other branches."""
        chain, chance = self._solver.chain, np.random.default_rng(0)
        q, solved = np.full((len(targets), len(chain.lower)), np.nan), np.zeros(len(targets), bool)
        left, start = np.arange(len(targets)), self._start
        for _ in range(1 + _OTHER_STARTS):
            found = self._floored.solve_many(targets[left], start)
            clear = self._are_clear(found.q, found.solved)
            q[left[clear]], solved[left[clear]] = found.q[clear], True
            if not len(left := left[found.solved & ~clear]):
                break
            start = chance.uniform(*np.clip([[-np.pi], [np.pi]], chain.lower, chain.upper))
        return q, solved
