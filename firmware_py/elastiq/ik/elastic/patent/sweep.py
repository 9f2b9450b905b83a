"""The patent's sweep: pin the end link on the target, then relax one link at a time until no distortion is left."""

import math

from elastiq.ik.elastic.model import Iteration, Problem, Work
from elastiq.ik.elastic.patent.gaps import ZERO, ElasticChain, feel_obstacles, keep_limits, place, read_joints
from elastiq.ik.elastic.patent.mixing import Mixer, begin_mixing, mix
from elastiq.ik.elastic.patent.moves import correct_directly, descend_gradient, yield_to_force
from elastiq.ik.elastic.patent.piecewise import minimise_piecewise
from elastiq.ik.elastic.sweep import check
from elastiq.kinematics.forward import forward_kinematics
from elastiq.kinematics.quaternion import Quaternion, dot
from elastiq.kinematics.tree import Vector
from elastiq.kinematics.vectors import copy
from elastiq.native import Rows, Struct, kernel, scratch

GRADIENT, FORCE, CORRECTION, PIECEWISE = range(4)

_LINKS_PER_REACH = 5.0  # a gap of this share of the chain's length counts as one radian
_POLISHED = 1e-9
_NEARLY, _PATIENCE_THERE = 1e-4, 25  # a distortion, and sweeps. Beside a singularity the last of it goes slowly


class LinkRecord(Struct):
    """One link at one moment, and the joint that holds it to its parent. Lengths are in metres."""

    rotation: Quaternion
    origin: Vector
    seat: Vector
    seat_axis: Vector
    twist: float  # about that axis, where the joint's limits or its kind forbid it
    slide: float  # along it, past a sliding joint's limits
    overlap: float


@kernel()
def _relax_link(problem: Problem, chain: ElasticChain, relaxation: int, link: int, outwards: bool) -> None:
    if relaxation == GRADIENT:
        descend_gradient(problem, chain, link)
    elif relaxation == FORCE:
        yield_to_force(problem, chain, link)
    elif relaxation == CORRECTION:
        correct_directly(problem, chain, link, outwards)
    else:
        minimise_piecewise(problem, chain, link)


@kernel()
def sweep_links(problem: Problem, chain: ElasticChain, relaxation: int) -> None:
    """The patent's steps 2 to 5: towards the base, the base link, back again, and the end link's freedoms."""
    end = problem.mount_count
    for link in range(end - 1, 1, -1):
        _relax_link(problem, chain, relaxation, link, False)
    for link in range(1, end + 1):
        _relax_link(problem, chain, relaxation, link, True)
    read_joints(problem, chain)


@kernel()
def _record(problem: Problem, chain: ElasticChain, records: Rows[LinkRecord], row: int) -> None:
    if row < len(records):
        for joint in range(problem.mount_count):
            record, body, gap = records[row][joint], chain.work.bodies[joint + 1], chain.inner
            feel_obstacles(problem, chain, joint + 1)
            record.rotation, record.origin = body.rotation, body.origin
            record.seat, record.seat_axis = gap.seat, gap.seat_axis
            slides = problem.mounts[joint].slides
            record.twist = 2.0 * math.asin(min(abs(dot(gap.turn, gap.seat_axis)) / 2.0, 1.0)) if slides else gap.excess
            record.slide = gap.excess if slides else 0.0
            record.overlap = math.sqrt(chain.load.energy) / chain.per_metre


@kernel()
def _pin(problem: Problem, work: Work, chain: ElasticChain, records: Rows[LinkRecord]) -> None:
    """The patent's step 1: stand the links as `work.q` has them, and move the end link to the target."""
    own, end, target = chain.work, problem.mount_count, work.target
    own.target.position, own.target.rotation, own.target.axis = target.position, target.rotation, target.axis
    chain.per_metre = _LINKS_PER_REACH / (problem.length if problem.length > problem.position_tolerance else 1.0)
    own.bodies[0].rotation, own.bodies[0].origin = (1.0, 0.0, 0.0, 0.0), ZERO
    copy(work.q, own.q, len(problem.joints))
    keep_limits(problem, chain)
    forward_kinematics(problem.mounts, own.q, own.bodies, own.tip)
    _record(problem, chain, records, 0)
    place(problem, chain, end, own.bodies[end].rotation, own.bodies[end].origin)


@kernel()
def relax_links(problem: Problem, work: Work, relaxation: int, iteration: Iteration, records: Rows[LinkRecord]) -> bool:
    """Sweep from `work.q` until the distortion is gone or stops falling. True if that gave an answer.

    `work` is the rigid chain, which checks each sweep by forward kinematics. Its `answer` and `distortion` are left as
    those of the answer or the nearest miss. The rows of `records` get the chain at rest, then with its end link pinned,
    then after each sweep.
    """
    chain, mixer, count = scratch(ElasticChain), scratch(Mixer), len(problem.joints)
    chain.wraps = iteration.wraps
    _pin(problem, work, chain, records)
    begin_mixing(problem, chain, mixer)
    solved, sweeps, stalls, nearest, energy_to_beat = False, 0, 0, math.inf, math.inf
    while True:
        _record(problem, chain, records, sweeps + 1)
        copy(chain.work.q, work.q, count)
        is_answer = check(problem, work)
        if sweeps == 0 or is_answer > solved or (is_answer == solved and work.distortion < nearest):
            solved, nearest = is_answer, work.distortion
            copy(work.q, work.answer, count)
        if solved and not (iteration.polishes and nearest > _POLISHED * _POLISHED):
            break
        patience = _PATIENCE_THERE if nearest < _NEARLY else iteration.patience
        if stalls > patience or sweeps == iteration.max_sweeps:
            break
        sweep_links(problem, chain, relaxation)
        energy = mix(problem, chain, mixer)
        sweeps, stalls = sweeps + 1, stalls + 1
        if energy < energy_to_beat:
            stalls, energy_to_beat = 0, iteration.gain * energy
    work.sweeps, work.distortion = work.sweeps + sweeps, nearest
    return solved
