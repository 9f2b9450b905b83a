"""The compiled evaluator. It allocates nothing, and its work for a target has a fixed bound.

A model is one or more pieces, each a polynomial that is fitted to one branch:

    joints = weights . monomials(projection . (inputs - centre))

The few pieces nearest the target, and the current joints if given, are evaluated. Forward kinematics then picks one of
their answers; it never improves one.
"""

import math

from numba import carray

from elastiq.arrays import Floats, Ints
from elastiq.ik.elastic.model import POSE
from elastiq.ik.polynomial.inputs import (
    DEGREE,
    GOAL,
    INPUTS,
    KIND,
    LEG,
    MOVEMENT_COST,
    PER_METRE,
    SETTINGS,
    TURRET,
    Inputs,
    Pose,
    about_centre,
    inputs_at,
    miss,
    pose_at,
    target_inputs,
    wrapped,
)
from elastiq.ik.polynomial.monomials import expand, weighted_sum
from elastiq.ik.polynomial.parts import SHORTLIST, Model, Work
from elastiq.jit import step
from elastiq.kinematics.forward import tip_poses

EXACT = 1e-9  # a miss that no other piece can usefully beat

# What to do with a target.
RAW = 0  # the first piece's polynomial and nothing else, as published
CHOOSE = 1  # the best answer on any branch, preferring little movement from the current joints
FOLLOW = 2  # the current joints, plus the change in the polynomial from their pose to the target


@step()
def evaluate_piece(model: Model, work: Work, piece: int, turn: float, inputs: Inputs, q: Floats) -> None:
    settings, terms = carray(model.settings, SETTINGS), carray(work.terms, model.terms)
    centre = inputs_at(carray(model.centres, (model.pieces, INPUTS)), piece)
    turn, offsets = about_centre(settings, turn, inputs, centre)
    projection = carray(model.projections, (model.pieces, model.variables, INPUTS))[piece]
    for variable in range(model.variables):
        total = 0.0
        for index in range(INPUTS):
            total += projection[variable, index] * offsets[index]
        terms[1 + variable] = total
    expand(terms, model.variables, int(settings[DEGREE]))
    weights = carray(model.weights, (model.pieces, model.joints, model.terms))
    for joint in range(model.joints):
        q[joint] = weighted_sum(weights, piece, joint, terms)
    q[0] += turn


@step()
def choose_piece(model: Model, work: Work, target: Pose, current: Floats, mode: int, best: Floats) -> None:
    """`current` has one row or none. With one, following a piece competes with the piece's own answer.

    Following cancels most of the polynomial's error over a short step, and the seams between pieces with it.
    """
    settings, mounts = carray(model.settings, SETTINGS), carray(model.mounts, (model.bodies, 10))
    own, here = carray(work.own, model.joints), carray(work.here, model.joints)
    q, reached = carray(work.q, (1, model.joints)), carray(work.reached, (1, 7))
    shortlist, has_current = carray(work.shortlist, min(SHORTLIST, model.pieces)), len(current) > 0
    turn, inputs = target_inputs(settings, target)
    current_turn, current_inputs = turn, inputs
    best_cost = most_movement = math.inf
    if has_current:
        tip_poses(mounts, current, reached)
        current_turn, current_inputs = target_inputs(settings, pose_at(reached[0], 0))
    if mode == FOLLOW:
        # A short step never earns a long movement, which would be a change of branch. The root allows for a knee
        # that is nearly straight. If no piece does better than staying put, the joints stay put.
        best_cost = _fault(model, pose_at(reached[0], 0), target, current[0])
        most_movement = 3.0 * (best_cost + math.sqrt(best_cost))
        if settings[KIND] != LEG:  # near a singularity the other kinds are too rough to be trusted that far
            most_movement = min(most_movement, 10.0 * best_cost)
        for joint in range(model.joints):
            best[joint] = current[0, joint]
    if settings[KIND] == LEG:  # every branch, the roomiest first
        for piece in range(len(shortlist)):
            shortlist[piece] = piece
    else:
        distances = carray(work.distances, model.pieces)
        _measure_distances(model, current_inputs if mode == FOLLOW else inputs, current, mode, distances)
        _nearest(distances, shortlist)
    for piece in shortlist:
        evaluate_piece(model, work, piece, turn, inputs, own)
        if has_current:
            evaluate_piece(model, work, piece, current_turn, current_inputs, here)
        for follows in range(mode == FOLLOW, 1 + has_current):
            movement = _place(carray(model.ranges, (3, model.joints)), own, here, current, follows == 1, q[0])
            tip_poses(mounts, q, reached)
            fault = _fault(model, pose_at(reached[0], 0), target, q[0])
            cost = fault + settings[MOVEMENT_COST] * movement
            if best_cost == math.inf or (cost < best_cost and movement <= most_movement):
                best_cost = cost
                for joint in range(model.joints):
                    best[joint] = q[0, joint]
                if fault < EXACT and (mode == FOLLOW or not has_current):
                    return


@step()
def _measure_distances(model: Model, inputs: Inputs, current: Floats, mode: int, out: Floats) -> None:
    """The squared distance to each centre, in the inputs and in the joints. Each loop runs across SIMD lanes."""
    x, y, z, root, a, b, c, d = inputs
    columns = carray(model.columns, (INPUTS, model.pieces))
    either_sign = model.settings[GOAL] == POSE
    for k in range(len(out)):
        along = a * columns[4, k] + b * columns[5, k] + c * columns[6, k] + d * columns[7, k]
        turned = (
            (a - columns[4, k]) ** 2 + (b - columns[5, k]) ** 2 + (c - columns[6, k]) ** 2 + (d - columns[7, k]) ** 2
        )
        moved = (x - columns[0, k]) ** 2 + (y - columns[1, k]) ** 2 + (z - columns[2, k]) ** 2
        out[k] = moved + (root - columns[3, k]) ** 2 + (8.0 - 2.0 * abs(along) if either_sign else turned)
    if len(current):
        weight = 1.0 if mode == FOLLOW else 0.25
        for joint in range(model.settings[KIND] == TURRET, model.joints):
            value, periodic = current[0, joint], model.ranges[2 * model.joints + joint] != 0.0
            for k in range(len(out)):
                gap = value - model.postures[joint * model.pieces + k]
                out[k] += weight * (wrapped(gap) if periodic else gap) ** 2


@step()
def _nearest(distances: Floats, shortlist: Ints) -> None:
    """The indices of the smallest distances, in order, by insertion."""
    last, worst = len(shortlist) - 1, math.inf
    for piece in range(len(distances)):
        if distances[piece] < worst or piece <= last:
            slot = min(piece, last)
            while slot > 0 and distances[shortlist[slot - 1]] > distances[piece]:
                shortlist[slot] = shortlist[slot - 1]
                slot -= 1
            shortlist[slot] = piece
            worst = distances[shortlist[min(piece, last)]]


@step()
def _place(ranges: Floats, own: Floats, here: Floats, current: Floats, follows: bool, q: Floats) -> float:
    """Put an answer within the joint ranges, on the nearest turn that they allow. Returns how far the joints move."""
    movement = 0.0
    for joint in range(len(q)):
        lower, upper, periodic = ranges[0, joint], ranges[1, joint], ranges[2, joint] != 0.0
        start = current[0, joint] if len(current) else min(max(0.0, lower), upper)
        change = own[joint] - (here[joint] if follows else start)
        value = start + (wrapped(change) if periodic else change)
        if periodic and not follows and not lower <= value <= upper:
            middle = lower + math.pi if value < lower else upper - math.pi
            middle = (lower + upper) / 2.0 if upper - lower < math.tau else middle
            value = middle + wrapped(value - middle)
        q[joint] = min(max(value, lower), upper)
        movement += (q[joint] - start) ** 2
    return math.sqrt(movement) if len(current) else 0.0


@step()
def _fault(model: Model, reached: Pose, target: Pose, q: Floats) -> float:
    """The miss, in radians or their worth in distance, plus how far `q` breaks the limits on sums of joints."""
    distance, angle = miss(carray(model.settings, SETTINGS), reached, target)
    fault, sums = distance * model.settings[PER_METRE] + angle, carray(model.sums, (model.limits, model.joints + 2))
    for limit in range(model.limits):
        value = 0.0
        for joint in range(model.joints):
            value += sums[limit, joint] * q[joint]
        fault += max(sums[limit, model.joints] - value, value - sums[limit, model.joints + 1], 0.0)
    return fault
