"""A robot at rest under gravity: how it lies on a level floor, and what each joint then bears.

It lies at a local minimum of its centre of mass's height, h(up) = max (centre - support) . up. `settle` descends to
one as the robot would: it pivots on the supports that are down until another lands. Like GJK, it keeps only the one
or two that are nearest to the centre. All is in the base frame, so it is `up` that turns.
"""

import math

from elastiq.kinematics.bodies import MassTree, centre_of_mass
from elastiq.kinematics.quaternion import add, conjugate, cross, dot, normalise, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.native import Out, Rows, Struct, Table, entry, kernel

GRAVITY_M_S2 = 9.81
FALL_DEG = 25.0  # a robot that rocks by less is caught by a raised foot, a knee or its belly
FALL_COSINE = math.cos(math.radians(FALL_DEG))
DOWN_M = 0.002  # servos give this much, so a support that is no higher bears weight
TINY_M = 1e-6
DIAGONAL_SHARE = 0.12  # of the distance between two feet: how far off their line the centre may be, to stand on them
NEAR_FLOOR_SHARE = 0.15  # likewise: with no foot higher, it stands at the tilt that it was given, even a steep one
STEEPEST_COSINE = math.cos(math.radians(50.0))
# These three are fitted to where quadrupeds tip in MuJoCo.
SAG = 0.125  # loaded legs give, which carries the centre this much further from the middle of the feet
CAPTURE_SHARE = 0.6  # of v sqrt(h / g), the distance that a moving centre runs on; a stop is not instant
MOST_RUN_ON = 0.35  # of the way that it has come, since a short move never reaches its feed
SAMPLE_RAD = 0.02
MAX_PIVOTS = 24


class Support(Struct):
    """A point that can rest on the floor."""

    body: int
    xyz: Vector  # in that body's frame
    place: Vector  # working memory, as is the rest
    overhang: Vector
    share: float  # of the weight


class Wrench(Struct):
    force: Vector
    moment: Vector  # about the base's origin


class Statics(Struct):
    tree: MassTree
    supports: Table[Support]  # the feet come first; there are none if the base is held
    feet: int
    joints: int
    top_speed_rad_s: float
    sample: Table[float]  # working memory, as is the rest
    travel_m: float
    wrenches: Table[Wrench]
    centre: Vector
    meant_up: Vector
    up: Vector
    lean: Vector  # the way that it last pivoted


@kernel()
def _unit(v: Vector) -> Vector:
    return scale(v, 1.0 / math.sqrt(dot(v, v) + 1e-30))


@kernel()
def _flat(v: Vector, up: Vector) -> Vector:
    return subtract(v, scale(up, dot(v, up)))


@kernel()
def _lowest(supports: Table[Support], count: int, up: Vector) -> Vector:
    lowest = supports[0].place
    for index in range(1, count):
        if dot(supports[index].place, up) < dot(lowest, up):
            lowest = supports[index].place
    return lowest


@kernel()
def _place(statics: Statics, point: Table[float]) -> None:
    """The floor is meant to be the feet's plane, if they have one, and otherwise where the body's pose puts it."""
    statics.centre, statics.meant_up = centre_of_mass(statics.tree, point), (0.0, 0.0, 1.0)
    supports = statics.supports
    if len(supports) == 0:
        return
    for index in range(len(supports)):
        body = statics.tree.bodies[supports[index].body]
        supports[index].place = add(body.origin, rotate(body.rotation, supports[index].xyz))
    if len(point) >= statics.joints + 7:
        w = statics.joints + 3
        turn = normalise((point[w], point[w + 1], point[w + 2], point[w + 3]))
        statics.meant_up = rotate(conjugate(turn), (0.0, 0.0, 1.0))
    first, normal = supports[0].place, (0.0, 0.0, 0.0)
    for index in range(2, statics.feet):
        area = cross(subtract(supports[1].place, first), subtract(supports[index].place, first))
        normal = add(normal, scale(area, math.copysign(1.0, dot(area, statics.meant_up))))
    if dot(normal, normal) < TINY_M**2:
        return
    normal = _unit(normal)
    for index in range(2, statics.feet):
        if abs(dot(subtract(supports[index].place, first), normal)) > DOWN_M:
            return
    statics.meant_up = normal


@kernel()
def _along(a: Vector, b: Vector, point: Vector) -> float:
    """The share of the way from a to b that is nearest to the point."""
    edge = subtract(b, a)
    return min(max(dot(subtract(point, a), edge) / (dot(edge, edge) + 1e-30), 0.0), 1.0)


@kernel()
def _offset(a: Vector, b: Vector, point: Vector, up: Vector) -> Vector:
    """To the point from the nearest part of an edge on the floor, as seen from above."""
    return _flat(subtract(point, add(a, scale(subtract(b, a), _along(a, b, point)))), up)


@kernel()
def _on_a_diagonal(statics: Statics) -> bool:
    """Two feet are down, with raised ones on both sides, and the centre is near their line: half of a trot."""
    supports, up = statics.supports, statics.meant_up
    a = b = _lowest(supports, statics.feet, up)
    down = 0
    for index in range(statics.feet):
        gap = subtract(supports[index].place, a)
        if dot(gap, up) < 4 * DOWN_M:
            down += 1
            if dot(gap, gap) > 0.0:
                b = supports[index].place
    edge, left_m2, right_m2 = subtract(b, a), 0.0, 0.0
    for index in range(statics.feet):
        side_m2 = dot(cross(edge, subtract(supports[index].place, a)), up)
        left_m2, right_m2 = max(left_m2, side_m2), max(right_m2, -side_m2)
    offset, near_m2 = _offset(a, b, statics.centre, up), DIAGONAL_SHARE * dot(edge, edge)
    return down == 2 and min(left_m2, right_m2) > near_m2 and dot(offset, offset) < DIAGONAL_SHARE * near_m2


@kernel()
def _overhang(statics: Statics) -> tuple[Vector, Vector, float]:
    """From the feet that are down: the centre's offset as seen from above, its change since last time, its height."""
    supports, up = statics.supports, statics.meant_up
    floor_m, offset, change, down = dot(_lowest(supports, statics.feet, up), up), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0
    for index in range(statics.feet):
        foot = supports[index]
        now = _flat(subtract(statics.centre, foot.place), up)
        if dot(foot.place, up) < floor_m + 4 * DOWN_M:
            offset, change, down = add(offset, now), add(change, subtract(now, foot.overhang)), down + 1.0
        foot.overhang = now
    return scale(offset, 1.0 / down), scale(change, 1.0 / down), max(dot(statics.centre, up) - floor_m, 0.0)


@kernel()
def _effective_centre(statics: Statics, step_s: float) -> Vector:
    """Where the weight acts, with sag and momentum. `step_s` is the time since the last pose, or 0 at rest."""
    offset, change, height_m = _overhang(statics)
    centre, step_m = add(statics.centre, scale(offset, SAG)), math.sqrt(dot(change, change))
    if step_s == 0.0:
        statics.travel_m = 0.0
        return centre
    statics.travel_m += step_m
    run_on_m = CAPTURE_SHARE * step_m / step_s * math.sqrt(height_m / GRAVITY_M_S2)
    return add(centre, scale(_unit(change), min(run_on_m, MOST_RUN_ON * statics.travel_m)))


@kernel()
def _on_its_feet(statics: Statics, floor: Vector, up: Vector) -> bool:
    edge = subtract(statics.supports[1].place, statics.supports[0].place)
    for index in range(statics.feet):
        if dot(subtract(statics.supports[index].place, floor), up) ** 2 > NEAR_FLOOR_SHARE**2 * dot(edge, edge):
            return False
    return True


@kernel()
def settle(statics: Statics, point: Table[float], step_s: float) -> bool:
    """Set `up` to how the robot comes to rest. False if that is a fall, and `lean` is then the way that it goes."""
    _place(statics, point)
    supports, up = statics.supports, statics.meant_up
    statics.up = up
    if len(supports) == 0:
        return True
    centre = _effective_centre(statics, step_s)
    if _on_a_diagonal(statics):
        return True
    a = b = _lowest(supports, len(supports), up)
    for _ in range(MAX_PIVOTS):
        offset = _offset(a, b, centre, up)
        if dot(offset, offset) < TINY_M**2:
            break
        pivot = add(a, scale(subtract(b, a), _along(a, b, centre)))
        lean, tangent, c = _unit(offset), 1e9, a
        for index in range(len(supports)):  # which lands first
            gap = subtract(supports[index].place, pivot)
            ahead_m, above_m = dot(gap, lean), max(dot(gap, up), 0.0) + 1e-9
            if ahead_m > TINY_M and above_m < tangent * ahead_m:
                tangent, c = above_m / ahead_m, supports[index].place
        statics.lean, up = lean, _unit(subtract(up, scale(lean, tangent)))
        if dot(up, statics.meant_up) < STEEPEST_COSINE:
            return False
        if _along(a, b, centre) == 0.0:
            b = c
        elif _along(a, b, centre) == 1.0:
            a = c
        else:
            to_a, to_b, to_c = subtract(a, centre), subtract(b, centre), subtract(c, centre)
            ab, bc, ca = dot(cross(to_a, to_b), up), dot(cross(to_b, to_c), up), dot(cross(to_c, to_a), up)
            if min(ab, bc, ca) >= 0.0 or max(ab, bc, ca) <= 0.0:
                break
            off_ac, off_bc = _offset(a, c, centre, up), _offset(b, c, centre, up)
            if dot(off_ac, off_ac) < dot(off_bc, off_bc):
                b = c
            else:
                a = c
    if dot(up, statics.meant_up) < FALL_COSINE and not _on_its_feet(statics, a, up):
        statics.lean = _flat(subtract(statics.meant_up, up), statics.meant_up)
        return False
    statics.up = up
    return True


@entry()
def stands(statics: Statics, point: Table[float]) -> bool:
    return settle(statics, point, 0.0)


@entry(nogil_rows=256)
def falls_on(statics: Statics, start: Table[float], path: Rows[float]) -> bool:
    """Whether a robot that stands at `start` falls somewhere along the path."""
    if not settle(statics, start, 0.0):
        return False
    sample, unseen_rad, unseen_s = statics.sample, 0.0, 0.0
    for row in range(len(path)):
        before, after, step_rad = start if row == 0 else path[row - 1], path[row], 0.0
        for joint in range(statics.joints):
            step_rad = max(step_rad, abs(after[joint] - before[joint]))
        unseen_rad += step_rad
        step_s = max(after[len(sample)], step_rad / statics.top_speed_rad_s)
        if unseen_rad < SAMPLE_RAD and row < len(path) - 1:
            unseen_s += step_s
            continue
        parts = int(step_rad / SAMPLE_RAD) + 1
        for part in range(1, parts + 1):
            for column in range(len(sample)):
                sample[column] = before[column] + (after[column] - before[column]) * part / parts
            if not settle(statics, sample, unseen_s + step_s / parts):
                return True
            unseen_rad = unseen_s = 0.0
    return False


@kernel()
def _share_weight(statics: Statics) -> None:
    """As equal springs would: the shares are a plane over the floor, with their mean at the centre. None pulls."""
    supports, up = statics.supports, statics.up
    floor_m = dot(_lowest(supports, len(supports), up), up)
    for index in range(len(supports)):
        supports[index].share = 1.0 if dot(supports[index].place, up) < floor_m + DOWN_M else 0.0
    east = _unit(_flat((1.0, 0.0, 0.0), up))
    north = cross(up, east)
    for _ in range(len(supports)):
        middle, count = (0.0, 0.0, 0.0), 0.0
        for index in range(len(supports)):
            if supports[index].share:
                middle, count = add(middle, supports[index].place), count + 1.0
        middle, xx, xy, yy = scale(middle, 1.0 / count), 0.0, 0.0, 0.0
        for index in range(len(supports)):
            if supports[index].share:
                gap = subtract(supports[index].place, middle)
                x, y = dot(gap, east), dot(gap, north)
                xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
        xx, yy = xx + TINY_M, yy + TINY_M  # supports in a line bear no moment about it
        gap, determinant = subtract(statics.centre, middle), xx * yy - xy * xy
        x, y = dot(gap, east) / determinant, dot(gap, north) / determinant
        slope, least, pulling = add(scale(east, yy * x - xy * y), scale(north, xx * y - xy * x)), 0.0, -1
        for index in range(len(supports)):
            if supports[index].share:
                supports[index].share = 1.0 / count + dot(slope, subtract(supports[index].place, middle))
                if supports[index].share < least:
                    least, pulling = supports[index].share, index
        if pulling < 0:
            return
        supports[pulling].share = 0.0


@entry(nogil_rows=256)
def holding_efforts(statics: Statics, q_rows: Rows[float], out: Out[Rows[float]]) -> None:
    """Add to `out` the torque or force that holds each joint still: -J^T f, summed from the tips inward."""
    tree, wrenches = statics.tree, statics.wrenches
    for row in range(len(q_rows)):
        settle(statics, q_rows[row], 0.0)
        weight_n = 0.0
        for index in range(len(wrenches)):
            mass, body = tree.masses[index], tree.bodies[index]
            force = scale(statics.up, -GRAVITY_M_S2 * mass.kilograms)
            moment = cross(add(body.origin, rotate(body.rotation, mass.centre)), force)
            wrenches[index].force, wrenches[index].moment = force, moment
            weight_n += GRAVITY_M_S2 * mass.kilograms
        if len(statics.supports):
            _share_weight(statics)
        for index in range(len(statics.supports)):
            support = statics.supports[index]
            wrench, force = wrenches[support.body], scale(statics.up, weight_n * support.share)
            wrench.force, wrench.moment = add(wrench.force, force), add(wrench.moment, cross(support.place, force))
        for index in range(len(tree.hinges), 0, -1):
            hinge, body, wrench = tree.hinges[index - 1], tree.bodies[index], wrenches[index]
            load = wrench.force if hinge.slides else subtract(wrench.moment, cross(body.origin, wrench.force))
            out[row][hinge.column] -= hinge.multiplier * dot(load, rotate(body.rotation, (0.0, 0.0, 1.0)))
            parent = wrenches[hinge.parent]
            parent.force, parent.moment = add(parent.force, wrench.force), add(parent.moment, wrench.moment)
