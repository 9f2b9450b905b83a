"""Where a route may go, and a lazy test of its straight moves.

Of hundreds of contacts, a handful shape any one route. The search looks only at those *suspects*, and hastily. What it
finds is then proved against every contact, and any that closes becomes a suspect for the next try.
"""

import math

from elastiq.collision.slopes import Slope, keeps_slopes, restore_slopes
from elastiq.collision.sweep import CLEAR, Sweep, are_open, contact_along, pad_for, stay_open
from elastiq.kinematics.vectors import weighted_sum
from elastiq.native import Ref, Rows, Struct, Table, kernel

PROVED_SHARE = 1 / 3  # of the padding that the search keeps

_FIRST_HASTE = 2.0
_SLOPE_LOOK_RAD = 0.04  # of all the joints' turns together
_SLOPE_SHARE = 0.9  # of the slack, at each look; the rest covers what lies between
_LIMIT_ROUNDING = 1e-9


class Space(Struct):
    sweep: Ref[Sweep]
    weights: Table[float]  # the radians that a unit of each joint counts as
    limits: Rows[float]  # weights on the joints, then the most that their sum may be
    lower: Table[float]
    upper: Table[float]
    slopes: Table[Slope]
    suspects: Table[int]
    suspect_count: int
    is_suspect: Table[int]  # for each contact
    trial: Rows[float]  # two rows for callers to work in
    probe: Table[float]


@kernel(inline=True)
def distance(space: Space, a: Table[float], b: Table[float]) -> float:
    total = 0.0
    for j in range(len(space.weights)):
        total += (space.weights[j] * (a[j] - b[j])) ** 2
    return math.sqrt(total)


@kernel(inline=True)
def blend(a: Table[float], b: Table[float], share: float, out: Table[float]) -> None:
    for j in range(len(out)):
        out[j] = a[j] + share * (b[j] - a[j])


@kernel()
def make_legal(space: Space, q: Table[float]) -> bool:
    """Give `q` the slopes, and test it. The limits are linear, so a straight move between legal points stays legal."""
    if not restore_slopes(space.sweep, space.slopes, space.lower, space.upper, q):
        return False
    for row in range(len(space.limits)):
        if weighted_sum(space.limits[row], q, len(q)) > space.limits[row][len(q)] + _LIMIT_ROUNDING:
            return False
    return True


@kernel()
def seems_clear_from(space: Space, a: Table[float], b: Table[float]) -> bool:
    """Go from `a` toward `b`, as far as `sweep.reached`."""
    return stay_open(space.sweep, space.suspects[: space.suspect_count], a, b)


@kernel()
def seems_clear_at(space: Space, q: Table[float]) -> bool:
    return are_open(space.sweep, space.suspects[: space.suspect_count], q)


@kernel()
def seems_clear(space: Space, a: Table[float], b: Table[float]) -> bool:
    """Most blocked moves are blocked half way, which takes one look to see."""
    blend(a, b, 0.5, space.probe)
    return seems_clear_at(space, space.probe) and _keeps_slopes(space, a, b) and seems_clear_from(space, a, b)


@kernel()
def _keeps_slopes(space: Space, a: Table[float], b: Table[float]) -> bool:
    if not len(space.slopes):
        return True
    turn = 0.0
    for j in range(len(space.probe)):
        turn += space.weights[j] * abs(b[j] - a[j])
    looks = 2 + int(turn / _SLOPE_LOOK_RAD)
    for look in range(1, looks):
        blend(a, b, look / looks, space.probe)
        if not keeps_slopes(space.sweep, space.slopes, space.probe, _SLOPE_SHARE):
            return False
    return True


@kernel()
def _add_suspects(space: Space, route: Rows[float], count: int) -> tuple[bool, bool]:
    """Sweep every contact. Returns whether the route is clear, and whether an old suspect closed."""
    sweep, again = space.sweep, False
    sweep.lists_all = True
    clear = contact_along(sweep, route[0], route, count) == CLEAR
    sweep.lists_all = False
    for index in range(len(sweep.watches)):
        if sweep.watches[index].closed:
            sweep.watches[index].closed, clear = False, False
            if space.is_suspect[index]:
                again = True
            else:
                space.suspects[space.suspect_count], space.is_suspect[index] = index, 1
                space.suspect_count += 1
    return clear, again


@kernel()
def begin(space: Space, ends: Rows[float], padding_m: float) -> None:
    """The first suspects are those that block the direct way."""
    pad_for(space.sweep, ends[0], ends[1], padding_m)
    space.suspect_count, space.sweep.haste = 0, _FIRST_HASTE
    for index in range(len(space.is_suspect)):
        space.is_suspect[index] = 0
    _add_suspects(space, ends, 2)
    space.sweep.haste = _FIRST_HASTE


@kernel(inline=True)
def _scale_padding(sweep: Sweep, factor: float) -> None:
    for index in range(len(sweep.watches)):
        if sweep.watches[index].padding_m > 0.0:
            sweep.watches[index].padding_m *= factor


@kernel()
def prove(space: Space, route: Rows[float], count: int) -> bool:
    """Whether every contact keeps its share of the padding, all the way. If not, the search is wiser afterwards."""
    sweep, haste = space.sweep, space.sweep.haste
    sweep.haste = 0.0
    _scale_padding(sweep, PROVED_SHARE)
    clear, again = _add_suspects(space, route, count)
    _scale_padding(sweep, 1.0 / PROVED_SHARE)
    sweep.haste = 0.6 * haste if again else haste
    return clear
