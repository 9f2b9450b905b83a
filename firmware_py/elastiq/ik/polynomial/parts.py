"""What a polynomial model is made of, as Python and as kernels see it."""

from typing import Annotated, NamedTuple

from elastiq.arrays import Floats
from elastiq.ik.structs import Packed, Struct, Table
from elastiq.kinematics.chain import MAX_MOVING_JOINTS

MAX_TERMS = 2048  # fitting this many takes about 130 MB
MAX_PIECES = 2048
SHORTLIST = 12


class Parts(NamedTuple):
    """All that a model is. Files hold these arrays by name."""

    settings: Floats  # see `inputs`
    mounts: Floats  # as in `Chain`
    ranges: Floats  # (3, joints): lower, upper, and 1 where a whole turn changes nothing
    sums: Floats  # (limits, joints + 2): weights, lower, upper
    centres: Floats  # (pieces, INPUTS)
    postures: Floats  # (joints, pieces): the joints at each centre
    projections: Floats  # (pieces, variables, INPUTS)
    weights: Floats  # (pieces, joints, terms)


class Model(Struct):
    """`Parts` behind one pointer."""

    settings: Table[float]
    mounts: Table[float]
    ranges: Table[float]
    sums: Table[float]
    centres: Table[float]
    postures: Table[float]
    projections: Table[float]
    weights: Table[float]
    columns: Table[float]  # the centres transposed, which is how they are searched
    bodies: int
    limits: int
    variables: int
    pieces: int
    joints: int
    terms: int


class Work(Struct):
    terms: Annotated[Table[float], MAX_TERMS]
    distances: Annotated[Table[float], MAX_PIECES]
    shortlist: Annotated[Table[int], SHORTLIST]
    current: Annotated[Table[float], MAX_MOVING_JOINTS]
    own: Annotated[Table[float], MAX_MOVING_JOINTS]  # a piece's polynomial at the target...
    here: Annotated[Table[float], MAX_MOVING_JOINTS]  # ...and at the current pose
    q: Annotated[Table[float], MAX_MOVING_JOINTS]
    reached: Annotated[Table[float], 7]


def pack(parts: Parts) -> Packed:
    pieces, joints, terms = parts.weights.shape
    sizes = {"bodies": len(parts.mounts), "limits": len(parts.sums), "variables": parts.projections.shape[1]}
    return Packed(Model, **parts._asdict(), columns=parts.centres.T, **sizes, pieces=pieces, joints=joints, terms=terms)
