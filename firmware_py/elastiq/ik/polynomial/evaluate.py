"""The evaluator of whole polynomials: the published one, a leg's, and the patches that files of format 1 may hold.

A model is one or more pieces, each a polynomial that is fitted to one branch:

    joints = weights . monomials(projection . (inputs - centre))

The few pieces nearest the target, and the current joints if given, are evaluated. Forward kinematics then picks one of
their answers; it never improves one.
"""

import math

from elastiq.ik.elastic.goals import miss_at_q
from elastiq.ik.elastic.model import POSE, POSITION, Work
from elastiq.ik.polynomial.inputs import LEG, TURRET, Inputs, about_centre, inputs_in, leg_branch, target_inputs
from elastiq.ik.polynomial.monomials import expand
from elastiq.ik.polynomial.parts import NEARBY, SHORTLIST, Evaluation, Model
from elastiq.kinematics.angles import wrapped
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Rows, Table, kernel

EXACT = 1e-9  # a miss that no other piece can usefully beat

# What to do with a target.
RAW = 0  # the first piece's polynomial and nothing else, as published
CHOOSE = 1  # the best answer on any branch, preferring little movement from the current joints
FOLLOW = 2  # the current joints, plus the change in the polynomial from their pose to the target


@kernel()
def estimate_by_pieces(model: Model, state: Evaluation, current: Table[float], mode: int) -> None:
    """Set `state.best` for the target in `state.work`. `current` holds the joints, or is empty."""
    turn, inputs = inputs_of(model, state.work)
    if mode == RAW:
        _evaluate_piece(model, state, 0, turn, inputs, state.best)
    elif not (
        mode == CHOOSE and len(current) and len(model.leg_angles) and _keep_leg(model, state, turn, inputs, current)
    ):
        _choose_piece(model, state, turn, inputs, current, mode == FOLLOW)


@kernel(inline=True)
def inputs_of(model: Model, work: Work) -> tuple[float, Inputs]:
    rotation = (1.0, 0.0, 0.0, 0.0) if model.encoding.goal == POSITION else work.target.rotation
    return target_inputs(model.encoding, work.target.position, rotation)


@kernel(inline=True)
def set_variables(model: Model, piece: int, turn: float, inputs: Inputs, terms: Table[float]) -> float:
    """Put a piece's variables in `terms`, from 1 on. Returns what to add to the first joint."""
    turn, x = about_centre(model.encoding, turn, inputs, inputs_in(model.centres[piece]))
    for variable in range(model.variables):
        p = model.projections[piece * model.variables + variable]
        point = p[0] * x[0] + p[1] * x[1] + p[2] * x[2] + p[3] * x[3]
        terms[1 + variable] = point + p[4] * x[4] + p[5] * x[5] + p[6] * x[6] + p[7] * x[7]
    return turn


@kernel(inline=True)
def _keep_leg(model: Model, state: Evaluation, turn: float, inputs: Inputs, current: Table[float]) -> bool:
    """Try a leg's piece for the branch that the current joints are on. True if its answer is exact, and nearby."""
    angles, joints, work = model.leg_angles, model.joints, state.work
    direction = angles[0][joints] + weighted_sum(angles[0], current, joints)
    side, knee = leg_branch(model.encoding, direction, angles[1][joints] + weighted_sum(angles[1], current, joints))
    for piece in range(len(model.centres)):
        if model.centres[piece][2] == side and model.centres[piece][3] == knee:
            _evaluate_piece(model, state, piece, turn, inputs, state.own)
            movement = _place(model.ranges, state.own, state.own, current, False, work.q[:joints])
            copy(work.q, state.best, joints)
            return movement < NEARBY and _fault(model, work) < EXACT
    return False


@kernel()
def _evaluate_piece(model: Model, state: Evaluation, piece: int, turn: float, inputs: Inputs, q: Table[float]) -> None:
    terms = state.terms
    turn = set_variables(model, piece, turn, inputs, terms)
    expand(terms, model.variables, model.encoding.degree)
    for joint in range(model.joints):
        q[joint] = weighted_sum(model.weights[piece * model.joints + joint], terms, model.weights.shape[1])
    q[0] += turn


@kernel()
def _choose_piece(
    model: Model, state: Evaluation, turn: float, inputs: Inputs, current: Table[float], must_follow: bool
) -> None:
    """Given current joints, following a piece from them competes with the piece's own answer.

    Following cancels most of the polynomial's error over a short step, and the seams between pieces with it.
    """
    work, encoding, has_current = state.work, model.encoding, len(current) > 0
    shortlist = state.shortlist[: min(SHORTLIST, len(model.centres))]
    current_turn, current_inputs = turn, inputs
    best_cost = most_movement = math.inf
    if has_current:
        copy(current, work.q, model.joints)
        staying_cost = _fault(model, work)
        current_turn, current_inputs = target_inputs(encoding, work.tip.origin, work.tip.rotation)
        if must_follow:
            # A short step never earns a long movement, which would be a change of branch. The root allows for a knee
            # that is nearly straight. If no piece does better than staying put, the joints stay put.
            best_cost, most_movement = staying_cost, 3.0 * (staying_cost + math.sqrt(staying_cost))
            if encoding.kind != LEG:  # near a singularity the other kinds are too rough to be trusted that far
                most_movement = min(most_movement, 10.0 * best_cost)
            copy(current, state.best, model.joints)
    if encoding.kind == LEG:  # every branch, the roomiest first
        for piece in range(len(shortlist)):
            shortlist[piece] = piece
    else:
        distances = state.distances[: len(model.centres)]
        _measure_distances(model, current_inputs if must_follow else inputs, current, must_follow, distances)
        _nearest(distances, shortlist)
    for place in range(len(shortlist)):
        _evaluate_piece(model, state, shortlist[place], turn, inputs, state.own)
        if has_current:
            _evaluate_piece(model, state, shortlist[place], current_turn, current_inputs, state.here)
        for follows in range(must_follow, 1 + has_current):
            movement = _place(model.ranges, state.own, state.here, current, follows == 1, work.q[: model.joints])
            fault = _fault(model, work)
            cost = fault + encoding.movement_cost * movement
            if best_cost == math.inf or (cost < best_cost and movement <= most_movement):
                best_cost = cost
                copy(work.q, state.best, model.joints)
                if fault < EXACT and (must_follow or not has_current):
                    return


@kernel()
def _measure_distances(model: Model, inputs: Inputs, current: Table[float], follows: bool, out: Table[float]) -> None:
    """The squared distance to each centre, in the inputs and in the joints. Each loop runs across SIMD lanes."""
    x, y, z, root, a, b, c, d = inputs
    columns, either_sign = model.columns, model.encoding.goal == POSE
    for k in range(len(out)):
        along = a * columns[4][k] + b * columns[5][k] + c * columns[6][k] + d * columns[7][k]
        turned = (
            (a - columns[4][k]) ** 2 + (b - columns[5][k]) ** 2 + (c - columns[6][k]) ** 2 + (d - columns[7][k]) ** 2
        )
        moved = (x - columns[0][k]) ** 2 + (y - columns[1][k]) ** 2 + (z - columns[2][k]) ** 2
        out[k] = moved + (root - columns[3][k]) ** 2 + (8.0 - 2.0 * abs(along) if either_sign else turned)
    if len(current):
        weight = 1.0 if follows else 0.25
        for joint in range(model.encoding.kind == TURRET, model.joints):
            value, periodic, postures = current[joint], model.ranges[2][joint] != 0.0, model.postures[joint]
            for k in range(len(out)):
                gap = value - postures[k]
                out[k] += weight * (wrapped(gap) if periodic else gap) ** 2


@kernel()
def _nearest(distances: Table[float], shortlist: Table[int]) -> None:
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


@kernel()
def _place(
    ranges: Rows[float], own: Table[float], here: Table[float], current: Table[float], follows: bool, q: Table[float]
) -> float:
    """Put an answer within the joint ranges, on the nearest turn that they allow. Returns how far the joints move."""
    movement = 0.0
    for joint in range(len(q)):
        lower, upper, periodic = ranges[0][joint], ranges[1][joint], ranges[2][joint] != 0.0
        start = current[joint] if len(current) else min(max(0.0, lower), upper)
        change = own[joint] - (here[joint] if follows else start)
        value = start + (wrapped(change) if periodic else change)
        if periodic and not follows and not lower <= value <= upper:
            middle = lower + math.pi if value < lower else upper - math.pi
            middle = (lower + upper) / 2.0 if upper - lower < math.tau else middle
            value = middle + wrapped(value - middle)
        q[joint] = min(max(value, lower), upper)
        movement += (q[joint] - start) ** 2
    return math.sqrt(movement) if len(current) else 0.0


@kernel()
def _fault(model: Model, work: Work) -> float:
    """The miss at `work.q`, in radians or their worth in distance, plus how far it breaks the limits on sums."""
    distance, angle = miss_at_q(model.problem, work)
    fault = distance * model.encoding.per_metre + angle
    for index in range(len(model.sums)):
        limit = model.sums[index]
        value = weighted_sum(limit, work.q, model.joints)
        fault += max(limit[model.joints] - value, value - limit[model.joints + 1], 0.0)
    return fault
