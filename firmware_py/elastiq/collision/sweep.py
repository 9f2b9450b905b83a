"""Checking straight joint moves from end to end, by conservative advancement.

No contact closes faster than the sum of each joint's lever times its speed, so it needs no second look until the joints
have spent its clearance. Clearances are carried from call to call: a small step far from everything looks at nothing.
"""

import math
from collections.abc import Callable

from elastiq.collision.distances import LEAST_ADVANCE_M, ROUNDING_M, Contact, Link, Solid, gap
from elastiq.kinematics.bodies import Hinge, place_bodies
from elastiq.kinematics.forward import Body
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Out, Ref, Rows, Struct, Table, entry, kernel

CLEAR, UNDECIDED = -1, -2  # in place of a contact's index
_HASTE_ONCE_BLOCKED = 3.0  # a path that is known to be blocked needs no proof of the rest


class Sides(Struct):
    """The rows of `Model.levers_m` for a contact's two sides."""

    first: int
    second: int


class Model(Struct):
    hinges: Table[Hinge]
    links: Table[Link]
    solids: Table[Solid]
    contacts: Table[Contact]
    sides: Table[Sides]
    levers_m: Rows[float]  # the most that a link moves, seen from some body below it, for a unit of each joint


class Watch(Struct):
    """What is known of one contact."""

    known_m: float  # its clearance at the anchor is this or more
    padding_m: float  # the clearance that it must keep
    least_m: float  # the same, for this path
    spare_m: float  # above that, where the sweep has got to
    rate_m: float  # the most that it can close over this segment
    due: float  # the fraction of the segment at which it must be looked at
    ripe: float  # and from which it may as well be
    closed: bool  # a sweep that `lists_all` has found it so


class Sweep(Struct):
    """One caller's working memory."""

    model: Ref[Model]
    may_leave: bool  # a path may start in contact, if it goes no deeper
    lists_all: bool  # mark each contact that closes, and go on
    haste: float  # 0 proves a path clear. More takes longer advances, which may step over a contact
    work: int  # what is left, in distances found
    row: int  # how many of the last path's rows were reached
    reached: float  # the fraction of the last segment that was found clear
    anchor: Table[float]  # where the last path started
    q: Table[float]
    moves_m: Table[float]  # for each row of levers
    bodies: Table[Body]
    watches: Table[Watch]
    near: Table[int]  # the contacts that this path might close
    waiting: Table[int]  # and those that this segment might


@kernel()
def place_at(sweep: Sweep, q: Table[float]) -> None:
    sweep.work -= len(sweep.model.hinges)
    place_bodies(sweep.model.hinges, q, sweep.bodies)


@kernel()
def _clearance_m(sweep: Sweep, index: int, enough_m: float) -> float:
    """Exact below `enough_m`, and otherwise a lower bound."""
    model = sweep.model
    sweep.work -= 1
    return gap(model.links, model.solids, sweep.bodies, model.contacts[index], enough_m)[0]


@kernel(inline=True)
def _measure_moves(sweep: Sweep) -> None:
    """How far each link can move, if each joint moves by its size in `sweep.q`."""
    levers_m = sweep.model.levers_m
    sweep.work -= 1 + len(levers_m) // 4
    for row in range(len(levers_m)):
        sweep.moves_m[row] = weighted_sum(levers_m[row], sweep.q, len(sweep.q))


@kernel(inline=True)
def _closing_m(sweep: Sweep, index: int) -> float:
    sides = sweep.model.sides[index]
    return sweep.moves_m[sides.first] + sweep.moves_m[sides.second]


@kernel(inline=True)
def _schedule(watch: Watch, fraction: float, haste: float) -> bool:
    """Set the next look. False if this segment needs none."""
    left_m = (1.0 - fraction) * watch.rate_m
    if left_m <= watch.spare_m:
        watch.spare_m -= left_m
        return False
    advance = max(watch.spare_m + haste * (watch.spare_m + max(watch.least_m, 0.0)), LEAST_ADVANCE_M) / watch.rate_m
    watch.due, watch.ripe = min(fraction + advance, 1.0), min(fraction + 0.5 * advance, 1.0)
    return True


@kernel()
def _along_segment(sweep: Sweep, near_count: int, before: Table[float], after: Table[float]) -> int:
    q, waiting, count, fraction = sweep.q, sweep.waiting, 0, 1.0
    for j in range(len(q)):
        q[j] = abs(after[j] - before[j])
    _measure_moves(sweep)
    sweep.work -= near_count // 4
    for place in range(near_count):
        index = sweep.near[place]
        watch = sweep.watches[index]
        watch.rate_m = _closing_m(sweep, index)
        if _schedule(watch, 0.0, sweep.haste):
            waiting[count], count, fraction = index, count + 1, min(fraction, watch.due)
    while count and sweep.work > 0:
        for j in range(len(q)):
            q[j] = before[j] + fraction * (after[j] - before[j])
        place_at(sweep, q)
        sweep.work -= count // 8
        kept, soonest = 0, 1.0
        for place in range(count):
            index = waiting[place]
            watch = sweep.watches[index]
            if watch.ripe <= fraction:
                spare_m = _clearance_m(sweep, index, watch.least_m) - watch.least_m
                if not spare_m >= -ROUNDING_M:
                    if not sweep.lists_all:
                        return index
                    watch.closed, spare_m, sweep.haste = True, math.inf, _HASTE_ONCE_BLOCKED
                watch.spare_m = max(spare_m, 0.0)
                if not _schedule(watch, fraction, sweep.haste):
                    continue
            waiting[kept], kept, soonest = index, kept + 1, min(soonest, watch.due)
        sweep.reached, count, fraction = fraction, kept, soonest
    return CLEAR if sweep.work > 0 else UNDECIDED


@kernel()
def _move_anchor(sweep: Sweep, start: Table[float]) -> None:
    for j in range(len(sweep.q)):
        sweep.q[j], sweep.anchor[j] = abs(start[j] - sweep.anchor[j]), start[j]
    _measure_moves(sweep)
    sweep.work -= len(sweep.watches) // 4
    for index in range(len(sweep.watches)):
        sweep.watches[index].known_m -= _closing_m(sweep, index)


@kernel(inline=True)
def _set_out(sweep: Sweep, watch: Watch, clearance_m: float) -> bool:
    """Start a path with this clearance. False if that is too little."""
    watch.least_m = min(clearance_m, watch.padding_m) if sweep.may_leave else watch.padding_m
    watch.spare_m = max(clearance_m - watch.least_m, 0.0)
    return clearance_m - watch.least_m >= -ROUNDING_M


@kernel()
def _find_near(sweep: Sweep) -> tuple[int, int]:
    """List the contacts that might close while each joint stays within its size in `sweep.q` of the anchor.

    Returns how many there are, and one that is closed at the anchor or else CLEAR.
    """
    _measure_moves(sweep)
    count, placed = 0, False
    for index in range(len(sweep.watches)):
        watch, closing_m = sweep.watches[index], _closing_m(sweep, index)
        if watch.known_m - closing_m >= watch.padding_m:
            continue
        if not placed:
            place_at(sweep, sweep.anchor)
            placed = True
        watch.known_m = _clearance_m(sweep, index, watch.padding_m)
        if not _set_out(sweep, watch, watch.known_m):
            return count, index
        if not closing_m <= watch.spare_m:
            sweep.near[count], count = index, count + 1
    return count, CLEAR


@kernel()
def are_open(sweep: Sweep, contacts: Table[int], q: Table[float]) -> bool:
    """Whether these contacts have their padding in one pose."""
    place_at(sweep, q)
    for place in range(len(contacts)):
        padding_m = sweep.watches[contacts[place]].padding_m
        if _clearance_m(sweep, contacts[place], padding_m) < padding_m:
            return False
    return True


@kernel()
def stay_open(sweep: Sweep, contacts: Table[int], start: Table[float], end: Table[float]) -> bool:
    """Whether these contacts stay open on one straight move, before the work runs out. No others are looked at."""
    place_at(sweep, start)
    sweep.reached = 0.0
    for place in range(len(contacts)):
        index = sweep.near[place] = contacts[place]
        watch = sweep.watches[index]
        if not _set_out(sweep, watch, _clearance_m(sweep, index, watch.padding_m)):
            return False
    return _along_segment(sweep, len(contacts), start, end) == CLEAR


@kernel()
def contact_along(sweep: Sweep, start: Table[float], path: Rows[float], rows: int) -> int:
    """A contact that closes on the way through the leading rows, or CLEAR, or UNDECIDED once the work has run out."""
    _move_anchor(sweep, start)
    q = sweep.q
    for j in range(len(q)):
        q[j] = 0.0
    for row in range(rows):
        for j in range(len(q)):
            away = abs(path[row][j] - start[j])
            q[j] = q[j] if away <= q[j] else away
    count, found = _find_near(sweep)
    sweep.row = rows if found == CLEAR else 0
    for row in range(rows if count and found == CLEAR else 0):
        found = _along_segment(sweep, count, path[row - 1] if row else start, path[row])
        if found != CLEAR:
            sweep.row = row
            break
    return found


@entry()
def look_quickly(sweep: Sweep, work: int, start: Table[float], path: Rows[float]) -> int:
    """The first contact on straight moves from `start` through the rows, or CLEAR, or UNDECIDED after `work`.

    The joints lead each row, and other columns may follow.
    """
    sweep.work = work
    return contact_along(sweep, start, path, len(path))


class Lookout(Struct):
    """`look_quickly` and its first arguments, for other libraries, which are then spared compiling it."""

    look: Callable[[Sweep, int, Table[float], Rows[float]], int]
    sweep: Ref[Sweep]
    work: int


@kernel(inline=True)
def may_touch(lookout: Lookout, start: Table[float], path: Rows[float]) -> bool:
    """A path that there is no time to clear counts as blocked."""
    return lookout.look(lookout.sweep, lookout.work, start, path) != CLEAR


@entry(nogil_rows=1)
def look_thoroughly(sweep: Sweep, start: Table[float], path: Rows[float]) -> int:
    """As `look_quickly`, however long it takes. Other threads run meanwhile, so `sweep` must be this call's own."""
    sweep.work = 1 << 62
    return contact_along(sweep, start, path, len(path))


@kernel()
def pad_for(sweep: Sweep, start: Table[float], end: Table[float], padding_m: float) -> None:
    """Pad every contact, but by no more than half of what it has at either end."""
    for index in range(len(sweep.watches)):
        sweep.watches[index].padding_m, sweep.watches[index].closed = padding_m, False
    for side in range(2):
        place_at(sweep, start if side else end)
        for index in range(len(sweep.watches)):
            watch, clearance_m = sweep.watches[index], _clearance_m(sweep, index, 2.0 * padding_m)
            watch.padding_m = min(watch.padding_m, min(0.5 * clearance_m, clearance_m))
            watch.known_m = clearance_m
    copy(start, sweep.anchor, len(sweep.anchor))


@entry(nogil_rows=1)
def clearance_range(sweep: Sweep, q_rows: Rows[float], least_m: Out[Table[float]], most_m: Out[Table[float]]) -> None:
    """Each contact's least and greatest clearance, over rows of joints."""
    for index in range(len(least_m)):
        least_m[index], most_m[index] = math.inf, -math.inf
    for row in range(len(q_rows)):
        place_at(sweep, q_rows[row])
        for index in range(len(least_m)):
            clearance_m = _clearance_m(sweep, index, math.inf)
            least_m[index], most_m[index] = min(least_m[index], clearance_m), max(most_m[index], clearance_m)
