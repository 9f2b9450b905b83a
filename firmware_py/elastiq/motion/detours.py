"""What becomes of a blocked move that may take any path: other joints for its targets, and a route to them."""

import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.routes import NoRoute, Router
from elastiq.collision.scene import Scene
from elastiq.collision.slopes import KeptSlope, shared_slopes
from elastiq.motion.moves import Blocked, Refusal
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.motion.walk import Walkers
from elastiq.robot.model import Robot

MAX_GOALS, MAX_ROUTED_GOALS = 64, 2

Choices = Callable[[], Mapping[int, list[Floats]]]  # for some limbs, other joints that would do as well


class Detours:
    def __init__(self, robot: Robot, walkers: Walkers, scene: Scene) -> None:
        self._walkers, self._scene, self.router = walkers, scene, Router(scene, robot.one_sided_limits)

    def path(self, start: Floats, goal: Floats, duration_s: float, choices: Choices, blocked: Blocked) -> Floats:
        """A path to the point `goal` or, failing that, to one with some of the limbs' other choices."""
        goals = itertools.islice(self._goals(goal, choices), MAX_GOALS)
        clear = (point for point in goals if not self._scene.contact_at(point))
        failure = None
        for point in itertools.islice(clear, MAX_ROUTED_GOALS):
            direct = np.append(point, duration_s)[None]
            if point is not goal and not self._scene.contact(start, direct):
                return direct
            try:
                return self._route(start, point, duration_s)
            except NoRoute as why:
                failure = failure or why
        if failure is None:
            raise Blocked(Refusal.TARGET, str(self._scene.contact_at(goal)))
        contact = str(blocked).rpartition(". ")[0]
        raise Blocked(Refusal.TARGET, f"on the way, {contact}, and {failure}. Go by way of a point that is clear")

    def _route(self, start: Floats, goal: Floats, duration_s: float) -> Floats:
        """Only the limbs that were to move may leave their way. The body's pose and the time go evenly along it."""
        may_stray = np.zeros(len(start) - BODY_COLUMNS, bool)
        slopes: list[KeptSlope] = []
        for walker in self._walkers:
            first, last, chain = start[walker.columns], goal[walker.columns], walker.limb.chain
            may_stray[walker.columns] = moves = (first != last).any()
            if moves and not walker.limb.planted:
                body, tool = self._scene.skeleton.places[chain.tip]
                slopes += shared_slopes(body, tool, chain.forward(first), chain.forward(last))
        corners = self.router.find(start[:-BODY_COLUMNS], goal[:-BODY_COLUMNS], may_stray, slopes)
        lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1) + 1e-12
        shares = lengths[:, None] / lengths.sum()
        body = start[-BODY_COLUMNS:] + shares.cumsum(axis=0) * (goal - start)[-BODY_COLUMNS:]
        body[-1] = goal[-BODY_COLUMNS:]
        return np.hstack([corners[1:], body, shares * duration_s])

    def _goals(self, goal: Floats, choices: Choices) -> Iterator[Floats]:
        yield goal
        others = choices()
        columns = [self._walkers[limb].columns for limb in others]
        options = [[goal[own], *joints] for own, joints in zip(columns, others.values(), strict=True)]
        for choice in itertools.islice(itertools.product(*options), 1, None):
            point = goal.copy()
            point[np.concatenate(columns)] = np.concatenate(choice)
            yield point
