"""Pulling a route taut. Every change is a new straight move, which must seem clear before it is kept."""

from elastiq.collision.space import Space, blend, distance, make_legal, seems_clear, seems_clear_at
from elastiq.kinematics.vectors import copy
from elastiq.native import Rows, kernel

_ROUNDS = 2
_LEAST_GAIN = 0.004  # of the route's length: a change that saves less is not worth a sweep


@kernel()
def length(space: Space, route: Rows[float], count: int) -> float:
    total = 0.0
    for row in range(1, count):
        total += distance(space, route[row - 1], route[row])
    return total


@kernel()
def _skip_corners(space: Space, route: Rows[float], count: int) -> int:
    kept, at = 1, 0
    while at < count - 1:
        ahead = count - 1 if at else max(count - 2, 1)  # the direct way is known to be blocked
        while ahead > at + 1 and not seems_clear(space, route[kept - 1], route[ahead]):
            ahead -= 1
        copy(route[ahead], route[kept], len(space.weights))
        kept, at = kept + 1, ahead
    return kept


@kernel()
def _move_corner(space: Space, route: Rows[float], row: int, least_gain: float) -> bool:
    """Put a corner at the first trial row, if that is legal, clear and shorter."""
    before, corner, after, trial = route[row - 1], route[row], route[row + 1], space.trial[0]
    most = distance(space, before, corner) + distance(space, corner, after) - least_gain
    if len(space.slopes) and not make_legal(space, trial):
        return False
    if distance(space, before, trial) + distance(space, trial, after) > most:
        return False
    if not (seems_clear_at(space, trial) and make_legal(space, trial)):
        return False
    if not (seems_clear(space, before, trial) and seems_clear(space, trial, after)):
        return False
    copy(trial, corner, len(trial))
    return True


@kernel()
def _pull_corner(space: Space, route: Rows[float], row: int, least_gain: float) -> None:
    """Draw a corner toward its chord: joint by joint, since most have no part in the detour, and then as a whole."""
    before, corner, after, trial, taut = route[row - 1], route[row], route[row + 1], space.trial[0], space.trial[1]
    first = distance(space, before, corner)
    blend(before, after, first / (first + distance(space, corner, after) + 1e-300), taut)
    for back in range(len(trial)):
        j = len(trial) - 1 - back
        copy(corner, trial, len(trial))
        trial[j] = taut[j]
        _move_corner(space, route, row, least_gain)
    for share in (0.5, 0.25):
        blend(corner, taut, share, trial)
        _move_corner(space, route, row, least_gain)


@kernel()
def _cut_corner(space: Space, route: Rows[float], count: int, row: int, least_gain: float) -> bool:
    """Put two shallower corners in the place of one, which also smooths the route."""
    before, corner, after, first, second = route[row - 1], route[row], route[row + 1], space.trial[0], space.trial[1]
    for share in (0.6, 0.3, 0.15):
        blend(corner, before, share, first)
        blend(corner, after, share, second)
        if (
            distance(space, first, corner) + distance(space, corner, second) - distance(space, first, second)
            < least_gain
        ):
            return False
        if seems_clear(space, first, second):
            for moved in range(count - row - 1):
                copy(route[count - 1 - moved], route[count - moved], len(first))
            copy(first, route[row], len(first))
            copy(second, route[row + 1], len(first))
            return True
    return False


@kernel()
def shorten(space: Space, route: Rows[float], count: int) -> int:
    """Returns how many rows the route now has. Its ends stay."""
    count = _skip_corners(space, route, count)
    for _ in range(_ROUNDS):
        least_gain = _LEAST_GAIN * length(space, route, count)
        for row in range(1, count - 1):
            _pull_corner(space, route, row, least_gain)
        row = 1
        while row < count - 1 and count < len(route):
            cut = int(_cut_corner(space, route, count, row, least_gain))
            row, count = row + 1 + cut, count + cut
    return count
