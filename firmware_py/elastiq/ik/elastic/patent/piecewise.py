"""Relaxing one link by piecewise-linear minimisation of Manhattan distances.

For a small move x along one of the link's six freedoms, a joint's Manhattan distortion is sum_i |r_i + s_i x|, over
three terms of stretch, three of the difference between its two axes, and its excess over a limit.

That plain sum is no use as an aim: it is least with one joint shut and all the gap in the other, and a chain in that
state never moves again. So each term costs more as it grows, in equal pieces, each steeper than the last.
The sum is still convex and piecewise linear, and it shares the gap out.
"""

import math
from typing import Annotated

import numpy as np

from elastiq.ik.elastic.model import Problem
from elastiq.ik.elastic.patent.gaps import ZERO, ElasticChain, Gap, Z, feel_obstacles, free_part, move
from elastiq.ik.elastic.patent.moves import OVERSHOOT
from elastiq.kinematics.quaternion import add, cross, dot, rotate, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.native import Struct, Table, kernel, scratch

_PIECES = 128.0  # in the length of all the link's terms together
_MAX_CUTS = 16


class _Term(Struct):
    """r + s x, for three components at once."""

    value: Vector
    slope: Vector


class _Terms(Struct):
    joints: Annotated[Table[_Term], 6]  # stretch, axis and excess: of the inner joint, then of the outer one
    overlap: float
    overlap_slope: float


@kernel(inline=True)
def _cost(term: float, slope: float) -> tuple[float, float]:
    """The cost of a term that is counted in pieces, and its slope: its square's tangent at a whole number."""
    piece: float = np.rint(term)
    return piece * (2.0 * term - piece), 2.0 * piece * slope


@kernel()
def _distortion(terms: _Terms, per_piece: float, x: float) -> tuple[float, float]:
    """The link's distortion after a move x, and its slope there."""
    overlap = max(terms.overlap + terms.overlap_slope * x, 0.0)
    total, total_slope = _cost(per_piece * overlap, terms.overlap_slope if overlap > 0.0 else 0.0)
    for i in range(6):
        term = terms.joints[i]
        value = scale(add(term.value, scale(term.slope, x)), per_piece)
        a, b, c = _cost(value[0], term.slope[0]), _cost(value[1], term.slope[1]), _cost(value[2], term.slope[2])
        total, total_slope = total + a[0] + b[0] + c[0], total_slope + a[1] + b[1] + c[1]
    return total, total_slope * per_piece


@kernel()
def _minimise(terms: _Terms, per_piece: float) -> float:
    """Cutting planes: where a falling piece meets a rising one is the minimum, unless another piece lies above."""
    stiffness = terms.overlap_slope * terms.overlap_slope
    for i in range(6):
        stiffness += dot(terms.joints[i].slope, terms.joints[i].slope)
    if stiffness < 1e-12:
        return 0.0
    near, (near_value, near_slope) = 0.0, _distortion(terms, per_piece, 0.0)
    far = -near_slope / (stiffness * per_piece * per_piece)
    far_value, far_slope = _distortion(terms, per_piece, far)
    for _ in range(_MAX_CUTS):
        if far_slope * near_slope <= 0.0:
            break
        far *= 2.0
        far_value, far_slope = _distortion(terms, per_piece, far)
    if far_slope * near_slope >= 0.0:
        return far
    x = 0.0
    for _ in range(_MAX_CUTS):
        x = (far_value - far_slope * far - near_value + near_slope * near) / (near_slope - far_slope)
        value, slope = _distortion(terms, per_piece, x)
        if value <= near_value + near_slope * (x - near) + 1e-9:
            break
        if slope * near_slope > 0.0:
            near, near_value, near_slope = x, value, slope
        else:
            far, far_value, far_slope = x, value, slope
    return x


@kernel()
def _read_gap(chain: ElasticChain, joint: int, gap: Gap, terms: Table[_Term], first: int) -> None:
    terms[first].value = gap.stretch
    terms[first + 1].value = subtract(rotate(chain.work.bodies[joint + 1].rotation, Z), gap.seat_axis)
    terms[first + 2].value = dot(gap.turn, gap.seat_axis), 0.0, 0.0  # a sliding joint may not turn at all


@kernel()
def _read_slopes(
    problem: Problem,
    chain: ElasticChain,
    joint: int,
    gap: Gap,
    terms: Table[_Term],
    first: int,
    shift: Vector,
    turn: Vector,
) -> None:
    """How a joint's terms change as its child moves against its parent about the pivot of the link in hand."""
    slides = problem.mounts[joint].slides
    free = gap.excess == 0.0 and chain.least_slip[joint] < chain.most_slip[joint]
    parting = add(shift, cross(turn, scale(subtract(gap.seat, chain.load.pivot), chain.per_metre)))
    if slides and free:
        parting = subtract(parting, scale(gap.seat_axis, dot(parting, gap.seat_axis)))
    axis = gap.seat_axis if first else rotate(chain.work.bodies[joint + 1].rotation, Z)
    terms[first].slope = parting
    terms[first + 1].slope = cross(turn, axis)
    terms[first + 2].slope = dot(turn, gap.seat_axis) if slides or not free else 0.0, 0.0, 0.0


@kernel()
def minimise_piecewise(problem: Problem, chain: ElasticChain, link: int) -> None:
    """Move along each of the link's freedoms in turn to the exact minimum, and a little past it."""
    terms, load, has_child = scratch(_Terms), chain.load, link < problem.mount_count
    feel_obstacles(problem, chain, link)
    terms.overlap = overlap = math.sqrt(load.energy)
    for i in range(6):
        terms.joints[i].value = terms.joints[i].slope = ZERO
    _read_gap(chain, link - 1, chain.inner, terms.joints, 0)
    if has_child:
        _read_gap(chain, link, chain.outer, terms.joints, 3)
    energy = load.energy
    for i in range(6):
        energy += dot(terms.joints[i].value, terms.joints[i].value)
    per_piece = _PIECES / math.sqrt(energy + 1e-60)
    whole_shift = whole_turn = ZERO
    for freedom in range(6):
        axis = freedom % 3
        line = 1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)
        shift, turn = free_part(problem, chain, link, line if freedom < 3 else ZERO, ZERO if freedom < 3 else line)
        _read_slopes(problem, chain, link - 1, chain.inner, terms.joints, 0, shift, turn)
        if has_child:
            _read_slopes(problem, chain, link, chain.outer, terms.joints, 3, scale(shift, -1.0), scale(turn, -1.0))
        terms.overlap_slope = -(dot(load.force, shift) + dot(load.torque, turn)) / (overlap + 1e-300)
        x = OVERSHOOT * _minimise(terms, per_piece)
        for i in range(6):
            terms.joints[i].value = add(terms.joints[i].value, scale(terms.joints[i].slope, x))
        terms.overlap += terms.overlap_slope * x
        whole_shift, whole_turn = add(whole_shift, scale(shift, x)), add(whole_turn, scale(turn, x))
    move(problem, chain, link, load.pivot, whole_shift, whole_turn)
