"""The search for a route: RRT-Connect (Kuffner and LaValle, 2000), with a fixed seed and a fixed amount of work.

Samples start close to the direct way and spread from there, so the first route found is seldom far from the shortest.
"""

import math

from elastiq.collision.shortening import length, shorten
from elastiq.collision.space import Space, begin, blend, distance, make_legal, prove, seems_clear, seems_clear_from
from elastiq.kinematics.vectors import copy
from elastiq.native import Out, Ref, Rows, Struct, Table, entry, kernel

# A detour is wild if it is longer than the direct way by both this factor and this angle, as the norm over the joints.
WILD_FACTOR, WILD_EXTRA_RAD = 3.0, 2.5

_FIRST_SPREAD, _SPREAD_GROWTH, _MOST_SPREAD = 0.5, 1.1, 6.3  # radians
_SHORT_OF_CONTACT = 0.7  # a blocked branch keeps this share of its clear stretch, since one at a wall is a poor start
_LEAST_BRANCH = 0.02  # radians
_SLOPED_STEP = 0.3  # radians: the joints that keep a slope lie on a curved surface, which short steps can follow
_NONE = -1


class Search(Struct):
    space: Ref[Space]
    ranges: Rows[float]  # the joints' lower ends, then their upper ones
    matters: Table[int]  # whether each joint moves any part
    seed: int
    count: int
    from_goal: int  # how many of the nodes
    nodes: Rows[float]  # the start, the goal, and then both trees' nodes as they come
    parents: Table[int]
    roots: Table[int]


@kernel(inline=True)
def _chance(search: Search) -> float:
    """From 0 to 1, by Park and Miller's generator."""
    search.seed = search.seed * 48271 % 2147483647
    return search.seed / 2147483647.0


@kernel()
def _sample(search: Search, spread: float, out: Table[float]) -> None:
    blend(search.nodes[0], search.nodes[1], _chance(search), out)
    for j in range(len(out)):
        reach = spread / search.space.weights[j]
        lower, upper = max(search.space.lower[j], out[j] - reach), min(search.space.upper[j], out[j] + reach)
        out[j] = lower + _chance(search) * (upper - lower)


@kernel(inline=True)
def _keep(search: Search, parent: int) -> int:
    """Make a node of the next free row."""
    new, search.count = search.count, search.count + 1
    search.parents[new], search.roots[new] = parent, search.roots[parent]
    search.from_goal += search.roots[parent]
    return new


@kernel()
def _grow_sloped(search: Search, first: int, toward: Table[float]) -> tuple[int, bool]:
    """Step by step, and back to the slopes after each (Berenson, Srinivasa, Ferguson and Kuffner, 2009)."""
    space, last = search.space, first
    while search.count < len(search.nodes):
        here, step = search.nodes[last], search.nodes[search.count]
        gap = distance(space, here, toward)
        arrives = gap <= _SLOPED_STEP
        blend(here, toward, 1.0 if arrives else _SLOPED_STEP / gap, step)
        if not (arrives or (make_legal(space, step) and distance(space, step, toward) < gap - _LEAST_BRANCH)):
            break
        if not seems_clear(space, here, step):
            break
        last = _keep(search, last)
        if arrives:
            return last, True
    return _NONE if last == first else last, False


@kernel()
def _grow(search: Search, root: int, toward: Table[float]) -> tuple[int, bool]:
    """Add a branch to a tree, from its nearest node. Returns the new node or _NONE, and whether it arrived."""
    space, nearest, least = search.space, root, 1e300
    space.sweep.work -= search.count // 2
    for node in range(search.count):
        if search.roots[node] == root:
            gap = distance(space, search.nodes[node], toward)
            if gap < least:
                nearest, least = node, gap
    if len(space.slopes):
        return _grow_sloped(search, nearest, toward)
    arrived = seems_clear_from(space, search.nodes[nearest], toward)
    share = 1.0 if arrived else _SHORT_OF_CONTACT * space.sweep.reached
    if not arrived and share * least < _LEAST_BRANCH:
        return _NONE, False
    blend(search.nodes[nearest], toward, share, search.nodes[search.count])
    return _keep(search, nearest), arrived


@kernel()
def _join(search: Search, from_start: int, from_goal: int, route: Rows[float]) -> int:
    """Write out the way through two nodes that coincide. Returns its rows, or 0 if there is no room."""
    first = last = 0
    node = from_start
    while node > 1:
        node, first = search.parents[node], first + 1
    node = from_goal
    while node > 1:
        node, last = search.parents[node], last + 1
    if first + last >= len(route):
        return 0
    node = from_start
    for back in range(first + 1):
        copy(search.nodes[node], route[first - back], len(search.matters))
        node = search.parents[node]
    node = from_goal
    for row in range(first + 1, first + last + 1):
        node = search.parents[node]
        copy(search.nodes[node], route[row], len(search.matters))
    return first + last + 1


@kernel()
def _connect(search: Search, route: Rows[float]) -> int:
    """Grow two new trees until they meet, and write out the way. Returns its rows, or 0 once the work has run out."""
    space, sweep, spread = search.space, search.space.sweep, _FIRST_SPREAD
    search.count, search.from_goal = 2, 0
    while sweep.work > 0:
        if search.count + 2 > len(search.nodes):
            search.count, search.from_goal = 2, 0
        sample, sweep.work = space.trial[0], sweep.work - len(space.limits) - 1
        _sample(search, spread, sample)
        spread = spread * _SPREAD_GROWTH if spread < _MOST_SPREAD else _FIRST_SPREAD
        if not make_legal(space, sample):
            continue
        root = int(2 * search.from_goal + 2 < search.count)  # the smaller tree is the more hemmed in
        new = _grow(search, root, sample)[0]
        if new == _NONE:
            continue
        other, arrived = _grow(search, 1 - root, search.nodes[new])
        if arrived:
            count = _join(search, other if root else new, new if root else other, route)
            if count:
                return count
    return 0


@kernel()
def _set_bounds(search: Search, may_stray: Table[bool]) -> None:
    space, start, goal = search.space, search.nodes[0], search.nodes[1]
    for j in range(len(start)):
        least, most = min(start[j], goal[j]), max(start[j], goal[j])
        stray = math.tau / space.weights[j] if may_stray[j] and (search.matters[j] or len(space.slopes)) else 0.0
        space.lower[j] = min(max(least - stray, search.ranges[0][j]), least)
        space.upper[j] = max(min(most + stray, search.ranges[1][j]), most)


@entry(nogil_rows=1)
def find_route(
    search: Search,
    route: Out[Rows[float]],
    start: Table[float],
    goal: Table[float],
    may_stray: Table[bool],
    padding_m: float,
    work: int,
) -> tuple[int, bool]:
    """Fill `route` from one end to the other. Returns its rows or 0, and whether any was found that was wild."""
    space, wild = search.space, False
    space.sweep.work, search.seed = work, 20_000_003
    for root in range(2):
        copy(goal if root else start, search.nodes[root], len(search.matters))
        search.parents[root] = search.roots[root] = root
    _set_bounds(search, may_stray)
    begin(space, search.nodes, padding_m)
    direct = distance(space, start, goal)
    while space.sweep.work > 0:
        count = _connect(search, route)
        count = shorten(space, route, count) if count else 0
        is_short = length(space, route, count) <= max(WILD_FACTOR * direct, direct + WILD_EXTRA_RAD)
        if count and (is_short or not wild) and prove(space, route, count):
            if is_short:
                return count, wild
            wild = True
    return 0, wild
