"""Making two close links' capsules say what their solids do: by cutting them smaller, and by excusing some pairs."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats
from elastiq.collision.fitting import Piece, cuts_in_two
from elastiq.collision.hulls import capsules_meet, hulls_stay_apart

MOST_PIECES = 12  # in one link
_WORTH_A_CUT = 0.01  # the share of poses that each capsule more must set free
_PATIENCE = 2  # cuts that are not worth it, since one may open the way for the next

Pieces = list[Piece]
Mask = NDArray[np.bool_]


class Meetings:
    """Where the pieces of two links meet. `poses` are the second link's, in the first's frame."""

    def __init__(self, poses: Floats) -> None:
        self._poses = poses
        self._known: dict[tuple[int, int], tuple[Mask, bool, Piece, Piece]] = {}  # the pieces, so that their ids last

    def needless(self, first: Pieces, second: Pieces) -> Iterator[tuple[int, int]]:
        """The pairs of pieces whose capsules meet, and whose hulls never do."""
        for (i, a), (j, b) in itertools.product(enumerate(first), enumerate(second)):
            capsules_met, hulls_apart = self._of(a, b)
            if capsules_met.any() and hulls_apart:
                yield i, j

    def tightened(self, first: Pieces, second: Pieces) -> tuple[Pieces, Pieces]:
        """Greedily cut the pieces that bar the most poses."""
        best = latest = first, second
        idle = 0
        while idle < _PATIENCE and (cuts := list(self._cuts(*latest))):
            latest = min(cuts, key=self._cost)
            best, idle = (latest, 0) if self._cost(latest) < self._cost(best) else (best, idle + 1)
        return best

    def _of(self, a: Piece, b: Piece) -> tuple[Mask, bool]:
        if (id(a), id(b)) not in self._known:
            met = capsules_meet(a.capsule, b.capsule, self._poses)
            self._known[id(a), id(b)] = met, hulls_stay_apart(a.corners, b.corners, self._poses[met]), a, b
        return self._known[id(a), id(b)][:2]

    def _barred(self, a: Piece, b: Piece) -> Mask:
        """The poses that a pair refuses, unless it is needless."""
        capsules_met, hulls_apart = self._of(a, b)
        return capsules_met & (not hulls_apart)

    def _cost(self, links: tuple[Pieces, Pieces]) -> float:
        barred = np.any([self._barred(a, b) for a, b in itertools.product(*links)], axis=0)
        return float(barred.mean()) + _WORTH_A_CUT * sum(map(len, links))

    def _cuts(self, first: Pieces, second: Pieces) -> Iterator[tuple[Pieces, Pieces]]:
        """Each way to cut one of the two pieces that bar the most poses."""
        shares = {(i, j): self._barred(a, b).mean() for i, a in enumerate(first) for j, b in enumerate(second)}
        i, j = max(shares, key=shares.__getitem__)
        if shares[i, j] > 4.0 * _WORTH_A_CUT:
            if len(first) < MOST_PIECES:
                yield from (([*first[:i], *both, *first[i + 1 :]], second) for both in cuts_in_two(first[i]))
            if len(second) < MOST_PIECES:
                yield from ((first, [*second[:j], *both, *second[j + 1 :]]) for both in cuts_in_two(second[j]))
