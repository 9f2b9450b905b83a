"""Ways round whatever blocks a straight joint move."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.collision.scene import Scene
from elastiq.collision.slopes import KeptSlope
from elastiq.collision.space import Space
from elastiq.collision.trees import Search, find_route
from elastiq.errors import ElastiqError

# Each try's padding, in reaches, and its work, in distances found: first a wide berth, and then a tight squeeze.
# Counting work rather than time gives the same answer on a busy machine.
TRIES = ((0.03, 500_000), (0.003, 20_000_000))
SLOPED_TRIES = ((0.03, 2_000_000), (0.003, 4_000_000))
MAX_NODES, MAX_CORNERS = 2048, 256


class NoRoute(ElastiqError):
    pass


class Router:
    """`limits` has a row for each: weights on the joints, then the most that their sum may be."""

    def __init__(self, scene: Scene, limits: Floats) -> None:
        self._scene, self._limits = scene, limits
        self._idle: list[tuple[Search, Floats]] = []  # working memory, which no two threads may share
        levers_m = np.asarray(scene.model.levers_m).max(axis=0)
        self._matters, self._ranges = levers_m > 0.0, np.array(scene.skeleton.ranges).T
        slides = np.zeros(len(levers_m), bool)
        slides[[hinge.column for hinge in scene.skeleton.hinges if hinge.slides]] = True
        strokes_m = (self._ranges[1] - self._ranges[0])[slides]
        self._reach_m = float(max(levers_m[~slides].max(initial=0.0), strokes_m.max(initial=0.0) / 2, 1e-3))
        self._weights = np.where(slides, 1.0 / self._reach_m, 1.0)

    def find(
        self, start: Floats, goal: Floats, may_stray: NDArray[np.bool_], slopes: Sequence[KeptSlope] = ()
    ) -> Floats:
        """The corners of a clear route, with both of its ends. Joints not in `may_stray` stay between theirs.

        It keeps the `slopes`, unless no route is found that does.
        """
        search, route = memory = self._idle.pop() if self._idle else self._new_memory()
        try:
            searches = [(search, TRIES)]
            if slopes:
                searches.insert(0, (search.replace(space=search.space.replace(slopes=list(slopes))), SLOPED_TRIES))
            any_wild = False
            for each, tries in searches:
                for padding, work in tries:
                    count, wild = find_route.compiled(
                        each, route, start, goal, may_stray, padding * self._reach_m, work
                    )
                    if count:
                        return route[:count].copy()
                    any_wild |= wild
        finally:
            self._idle.append(memory)
        raise NoRoute("the only way round that was found is a wild detour" if any_wild else "no way round was found")

    def warm_up(self) -> None:
        """Load or compile the search now, rather than when a move is first blocked."""
        find_route.bind()

    def _new_memory(self) -> tuple[Search, Floats]:
        joints, contacts = len(self._weights), len(self._scene.pairs)
        space = Space(
            sweep=self._scene.new_sweep(may_leave=True),
            weights=self._weights,
            limits=self._limits,
            lower=np.zeros(joints),
            upper=np.zeros(joints),
            suspects=np.zeros(contacts, np.int64),
            is_suspect=np.zeros(contacts, np.int64),
            trial=np.zeros((2, joints)),
            probe=np.zeros(joints),
        )
        search = Search(
            space=space,
            ranges=self._ranges,
            matters=self._matters,
            nodes=np.empty((MAX_NODES, joints)),
            parents=np.empty(MAX_NODES, np.int64),
            roots=np.empty(MAX_NODES, np.int64),
        )
        return search, np.empty((MAX_CORNERS, joints))
