"""What a polynomial model is made of, as Python and as kernels see it."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elastiq.arrays import Floats, Ints
from elastiq.ik.elastic.model import FEATURES, MAX_SUMS, PerJoint, Problem, Work
from elastiq.ik.polynomial import inputs
from elastiq.ik.polynomial.inputs import INPUTS, Encoding, encoding_of
from elastiq.ik.polynomial.monomials import term_count
from elastiq.ik.problem import GOALS
from elastiq.ik.seeds.cells import with_tree
from elastiq.kinematics.forward import DRIVER, MAX_MOVING_JOINTS, mount_table
from elastiq.native import Ref, Rows, Struct, Table

# What a model is fitted to meet, and judged by: about what a hobby servo resolves.
TOLERANCE_M, TOLERANCE_RAD = 2e-3, math.radians(1.0)

MAX_TERMS = 2048  # fitting this many takes about 130 MB
MAX_PIECES = 2048
SHORTLIST = 12
BINS = 128  # along each joint's range; a power of two
ERRORS = 6  # an offset and a turn
NEARBY = 1.0  # an answer this near to the current joints is the one that the caller wants
MOST_PASSES = 200  # for one target, over all its guesses


class Parts(NamedTuple):
    """All that a model of whole polynomials is. Files hold these arrays by name."""

    settings: Floats  # see `inputs`
    mounts: Floats  # as in `Chain`
    ranges: Floats  # (3, joints): lower, upper, and 1 where a whole turn changes nothing
    sums: Floats  # (limits, joints + 2): weights, lower, upper
    centres: Floats  # (pieces, INPUTS)
    postures: Floats  # (joints, pieces): the joints at each centre
    projections: Floats  # (pieces, variables, INPUTS)
    weights: Floats  # (pieces, joints, terms)


class CellParts(NamedTuple):
    """The same for a model of cells."""

    settings: Floats
    mounts: Floats
    ranges: Floats  # (5, joints): those three rows, then the middle and the span that were sampled
    sums: Floats
    passes: Ints  # how many are always made: from a guess, and from a caller's joints
    twist_zero: Floats
    features: Ints  # the splits, in heap order. Below a cell that is cut no further, thresholds are infinite
    thresholds: Floats
    leaves: Ints  # the cell at each leaf
    guesses: NDArray[np.float32]  # (cells, branches, joints, 1 + FEATURES)
    scores: NDArray[np.float32]  # (cells, branches, 1 + FEATURES): the passes that a guess is expected to need
    bins: Ints  # (joints, BINS): the sum of one from each row is a patch
    slopes: NDArray[np.int8]  # (patches, joints, ERRORS + 1): the last is a factor for the others...
    slope_units: Floats  # ...and so is this, for each joint


class Cells(Struct):
    """`CellParts`, as kernels read them."""

    guesses: Ref[Problem]
    unbound: Ref[Problem]  # with no limits on the joints that every patch suits
    leaves: Table[int]
    scores: Rows[np.float32]  # a row for each cell and branch
    cold_passes: int
    warm_passes: int
    bins: Rows[int]
    bins_per_unit: Table[float]
    slopes: Rows[np.int8]  # a row for each patch and joint
    slope_units: Table[float]


class Model(Struct):
    """Either kind of parts, as kernels read them."""

    encoding: Encoding
    problem: Ref[Problem]  # the chain, the goal, the limits and the tolerances above
    joints: int
    cells: Cells
    variables: int
    ranges: Rows[float]
    sums: Rows[float]
    centres: Rows[float]
    columns: Rows[float]  # the centres transposed, which is how they are searched
    postures: Rows[float]
    projections: Rows[float]  # a row for each piece and variable
    weights: Rows[float]  # a row for each piece and joint
    leg_angles: Rows[
        float
    ]  # for a leg of degree 1, its direction and its bend: a weight for each joint, and a constant


class Evaluation(Struct):
    """The state of one estimate."""

    work: Work  # the target, and the answer that is being judged
    best: PerJoint
    own: PerJoint  # a piece's polynomial at the target...
    here: PerJoint  # ...and at the current pose
    shortlist: Annotated[Table[int], SHORTLIST]
    terms: Annotated[Table[float], MAX_TERMS]
    distances: Annotated[Table[float], MAX_PIECES]


def pack(parts: Parts | CellParts) -> Model:
    problem = _problem(parts)
    model = Model(encoding=encoding_of(parts.settings), problem=problem, joints=parts.ranges.shape[1])
    if isinstance(parts, CellParts):
        return model.replace(cells=_cells(parts, problem))
    if (model.encoding.kind, *parts.weights.shape[2:], parts.projections.shape[1]) == (inputs.LEG, 3, 2):
        per_joint = math.pi * np.linalg.pinv(np.nan_to_num(parts.weights[0, :, 1:]))
        model.leg_angles = np.column_stack([per_joint, parts.centres[0, :2] - per_joint @ parts.weights[0, :, 0]])
    return model.replace(
        variables=parts.projections.shape[1],
        ranges=parts.ranges,
        sums=parts.sums,
        centres=parts.centres,
        columns=parts.centres.T,
        postures=parts.postures,
        projections=parts.projections.reshape(-1, INPUTS),
        weights=parts.weights.reshape(-1, parts.weights.shape[2]),
    )


def share_solved(miss_m: Floats, miss_rad: Floats) -> float:
    return float(np.mean((miss_m <= TOLERANCE_M) & (miss_rad <= TOLERANCE_RAD)))


def bins_per_unit(problem: Problem) -> Floats:
    """A joint that turns all the way round uses the same bins on every turn."""
    joints = np.asarray(problem.joints)
    per_unit: Floats = BINS / np.where(joints["dead_zone"] <= 0.0, math.tau, joints["span"] * (1.0 + 1e-6) + 1e-9)
    return per_unit


def _problem(parts: Parts | CellParts) -> Problem:
    encoding, (lower, upper, periodic, *sampled) = encoding_of(parts.settings), parts.ranges
    span = sampled[1] if sampled else np.where((periodic != 0.0) | np.isinf(upper - lower), math.tau, math.inf)
    span = np.minimum(span, upper - lower)
    middle = sampled[0] if sampled else np.minimum(np.maximum(0.0, lower + span / 2.0), upper - span / 2.0)
    dead_zone, padding = np.where(periodic, math.tau - span, math.inf), (0, MAX_MOVING_JOINTS - len(lower))
    return Problem(
        goal=encoding.goal,
        tool_axis=encoding.tool_axis,
        position_tolerance=0.999 * TOLERANCE_M,
        angle_tolerance=0.999 * TOLERANCE_RAD,
        per_metre=encoding.per_metre,
        mount_count=len(parts.mounts) - 1,
        mounts=mount_table(parts.mounts),
        joints=list(zip(lower, upper, dead_zone, middle, span, np.ones(len(lower)), strict=True)),
        sums=[(row[-2], row[-1], np.pad(row[:-2], padding)) for row in parts.sums],
    )


def _cells(parts: CellParts, problem: Problem) -> Cells:
    joints, uncut = np.asarray(problem.joints).copy(), ~parts.bins.any(axis=1)
    joints["lower"][uncut], joints["upper"][uncut] = -math.inf, math.inf
    tree = parts.features, parts.thresholds, parts.twist_zero, parts.guesses
    return Cells(
        guesses=with_tree(problem, *tree),
        unbound=problem.replace(joints=joints, sums=[]),
        leaves=parts.leaves,
        scores=parts.scores.reshape(-1, 1 + FEATURES),
        cold_passes=parts.passes[0],
        warm_passes=parts.passes[1],
        bins=parts.bins,
        bins_per_unit=bins_per_unit(problem),
        slopes=parts.slopes.reshape(-1, ERRORS + 1),
        slope_units=parts.slope_units,
    )


def is_consistent(parts: Parts | CellParts) -> bool:
    """Whether every index that the evaluator will use lies inside its array."""
    settings, mounts, ranges, sums = parts[:4]
    if [part.ndim for part in parts[:4]] != [1, 2, 2, 2] or any(part.dtype != np.float64 for part in parts[:4]):
        return False
    joints, has_cells = ranges.shape[1], isinstance(parts, CellParts)
    return bool(
        (len(settings), mounts.shape[1], len(ranges), sums.shape[1])
        == (inputs.SETTINGS, 10, 3 + 2 * has_cells, joints + 2)
        and 0 < joints < len(mounts) <= MAX_MOVING_JOINTS + 1
        and len(sums) <= MAX_SUMS
        and settings[inputs.KIND] in ([inputs.CELLS] if has_cells else range(inputs.CELLS))
        and settings[inputs.GOAL] in GOALS.values()
        and settings[inputs.DEGREE] in range(1, MAX_TERMS)
        and np.isin(mounts[:, DRIVER], range(joints)).all()
        and (_cells_agree(parts, joints) if isinstance(parts, CellParts) else _pieces_agree(parts, joints))
    )


def _pieces_agree(parts: Parts, joints: int) -> bool:
    if [part.ndim for part in parts[4:]] != [2, 2, 3, 3] or any(part.dtype != np.float64 for part in parts):
        return False
    pieces, variables = parts.projections.shape[:2]
    terms = term_count(variables, int(parts.settings[inputs.DEGREE]))
    shapes = [(pieces, INPUTS), (joints, pieces), (pieces, variables, INPUTS), (pieces, joints, terms)]
    return [part.shape for part in parts[4:]] == shapes and 0 < pieces <= MAX_PIECES and terms <= MAX_TERMS


def _cells_agree(parts: CellParts, joints: int) -> bool:
    passes, _, features, _, leaves, guesses, _, bins, slopes, _ = own = parts[4:]
    types = [
        np.int64,
        np.float64,
        np.int64,
        np.float64,
        np.int64,
        np.float32,
        np.float32,
        np.int64,
        np.int8,
        np.float64,
    ]
    if [part.dtype for part in own] != types or [part.ndim for part in own] != [1, 1, 1, 1, 1, 4, 3, 2, 3, 1]:
        return False
    tree = [(1 << (len(features) // 2).bit_length(),)] * 3
    cells = [(*guesses.shape[:2], joints, 1 + FEATURES), (*guesses.shape[:2], 1 + FEATURES)]
    shapes = [(2,), (3,), *tree, *cells, (joints, BINS), (len(slopes), joints, ERRORS + 1), (joints,)]
    bounds = (passes, MOST_PASSES), (features, FEATURES), (leaves, len(guesses)), (bins, len(slopes))
    return bool(
        [part.shape for part in own] == shapes
        and 0 < guesses.shape[1] <= SHORTLIST
        and all(0 <= indices.min() <= indices.max() < bound for indices, bound in bounds)
        and bins.max(axis=1).sum() < len(slopes)
    )
