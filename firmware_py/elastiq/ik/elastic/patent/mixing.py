"""Anderson's acceleration of the sweeps, which mixes the chain's last few states.

A sweep soon evens the gaps out, and after that it only creeps the way that the chain is softest. But its last moves
dx_i changed the gaps by dr_i, so a blend of them changes the gaps r by about the same blend of those. After each sweep
the links go on by sum_i c_i dx_i, where c minimises

    |r + sum_i c_i dr_i|^2 + damping |r|^2 sum_i c_i^2 |dx_i|^2.

Every move is made of earlier sweeps' moves, and is judged by the springs' energy. No Jacobian is formed.
"""

import math
from typing import Annotated

from elastiq.ik.elastic.model import Problem
from elastiq.ik.elastic.patent.gaps import ElasticChain, feel_obstacles, measure_gap, place, read_joints
from elastiq.kinematics.forward import MAX_MOVING_JOINTS
from elastiq.kinematics.quaternion import scale
from elastiq.kinematics.vectors import copy, weighted_sum
from elastiq.native import Struct, Table, kernel

_MEMORY = 12  # moves
_WIDTH = 7  # numbers for a link
_DAMPING = 0.01
_RIDGE = 1e-10  # of each move's own weight, since the moves are seldom independent
_LONGEST = 2.0  # blend, in radians or their worth in distance
_TRIALS, _SHORTER = 3, 0.25
_MOST_RISE = 30.0  # of the energy. A straight move leaves a curved valley, and the next sweep mends that

_PerMove = Annotated[Table[float], _MEMORY]


class _State(Struct):
    """The chain at one moment, or its change between two."""

    poses: Annotated[Table[float], _WIDTH * MAX_MOVING_JOINTS]  # twice each link's quaternion, and its scaled origin
    gaps: Annotated[Table[float], _WIDTH * MAX_MOVING_JOINTS]  # its inner joint's stretch and turn, and its overlap


class _Move(Struct):
    change: _State
    length2: float
    products: _PerMove  # of its change in the gaps with each other move's
    factors: _PerMove  # its row of the Cholesky factor
    share: float


class Mixer(Struct):
    count: int  # of the moves so far, whose places go round
    before: _State  # the sweep
    after: _State
    blend: _State
    moves: Annotated[Table[_Move], _MEMORY]


@kernel()
def _read(problem: Problem, chain: ElasticChain, state: _State, like: _State) -> float:
    """Note how the chain stands, with quaternions of the same sign as those in `like`. Returns its energy."""
    poses, gaps, near = state.poses, state.gaps, like.poses
    for joint in range(problem.mount_count):
        body, i = chain.work.bodies[joint + 1], _WIDTH * joint
        w, x, y, z = body.rotation
        factor = math.copysign(2.0, w * near[i] + x * near[i + 1] + y * near[i + 2] + z * near[i + 3])
        poses[i], poses[i + 1], poses[i + 2], poses[i + 3] = factor * w, factor * x, factor * y, factor * z
        poses[i + 4], poses[i + 5], poses[i + 6] = scale(body.origin, chain.per_metre)
        if len(problem.contacts):
            feel_obstacles(problem, chain, joint + 1)
            gaps[i + 6] = math.sqrt(chain.load.energy)
        else:
            measure_gap(problem, chain, joint, chain.inner)
            gaps[i + 6] = 0.0
        gaps[i], gaps[i + 1], gaps[i + 2] = chain.inner.stretch
        gaps[i + 3], gaps[i + 4], gaps[i + 5] = chain.inner.turn
    return weighted_sum(gaps, gaps, _WIDTH * problem.mount_count)


@kernel()
def _place_links(problem: Problem, chain: ElasticChain, poses: Table[float]) -> None:
    for joint in range(problem.mount_count):
        i = _WIDTH * joint
        origin = scale((poses[i + 4], poses[i + 5], poses[i + 6]), 1.0 / chain.per_metre)
        place(problem, chain, joint + 1, (poses[i], poses[i + 1], poses[i + 2], poses[i + 3]), origin)
    read_joints(problem, chain)


@kernel()
def _remember(mixer: Mixer, reached: _State, size: int) -> None:
    """Make the move from `mixer.before` to `reached` the newest."""
    newest = mixer.count % _MEMORY
    move, change = mixer.moves[newest], mixer.moves[newest].change
    for i in range(size):
        change.poses[i] = reached.poses[i] - mixer.before.poses[i]
        change.gaps[i] = reached.gaps[i] - mixer.before.gaps[i]
    move.length2 = weighted_sum(change.poses, change.poses, size)
    for k in range(min(mixer.count + 1, _MEMORY)):
        other = mixer.moves[k]
        move.products[k] = other.products[newest] = weighted_sum(change.gaps, other.change.gaps, size)


@kernel()
def _find_shares(mixer: Mixer, count: int, size: int, damping: float) -> None:
    """Solve the normal equations by Cholesky's method."""
    moves = mixer.moves
    for i in range(count):
        move = moves[i]
        share = -weighted_sum(move.change.gaps, mixer.after.gaps, size)
        pivot = move.products[i] * (1.0 + _RIDGE) + damping * move.length2
        for k in range(i):
            factor = (move.products[k] - weighted_sum(move.factors, moves[k].factors, k)) / moves[k].factors[k]
            move.factors[k] = factor
            share, pivot = share - factor * moves[k].share, pivot - factor * factor
        move.factors[i] = math.sqrt(abs(pivot) + 1e-100)
        move.share = share / move.factors[i]
    for i in range(count - 1, -1, -1):
        moves[i].share /= moves[i].factors[i]
        for k in range(i):
            moves[k].share -= moves[i].factors[k] * moves[i].share


@kernel()
def begin_mixing(problem: Problem, chain: ElasticChain, mixer: Mixer) -> None:
    mixer.count = 0
    for i in range(_WIDTH * problem.mount_count):
        mixer.after.poses[i] = 0.0
    _read(problem, chain, mixer.before, mixer.after)


@kernel()
def mix(problem: Problem, chain: ElasticChain, mixer: Mixer) -> float:
    """Carry on from a sweep, by less if that does much harm. Returns the lesser of the energies before and after."""
    size, count = _WIDTH * problem.mount_count, min(mixer.count + 1, _MEMORY)
    after, blend, step = mixer.after, mixer.blend, mixer.blend.gaps
    swept = energy = _read(problem, chain, after, mixer.before)
    _remember(mixer, after, size)
    _find_shares(mixer, count, size, _DAMPING * swept)
    for i in range(size):
        step[i] = 0.0
    for k in range(count):
        share, poses = mixer.moves[k].share, mixer.moves[k].change.poses
        for i in range(size):
            step[i] += share * poses[i]
    factor = min(1.0, _LONGEST / math.sqrt(weighted_sum(step, step, size) + 1e-100))
    for i in range(size):
        blend.poses[i] = after.poses[i] + factor * step[i]
    for trial in range(_TRIALS + 1):
        _place_links(problem, chain, blend.poses if trial < _TRIALS else after.poses)
        energy = _read(problem, chain, blend, after)
        if energy <= _MOST_RISE * swept:
            break
        for i in range(size):
            blend.poses[i] = after.poses[i] + _SHORTER * (blend.poses[i] - after.poses[i])
    _remember(mixer, blend, size)
    copy(blend.poses, mixer.before.poses, size)
    copy(blend.gaps, mixer.before.gaps, size)
    mixer.count += 1
    return min(swept, energy)
