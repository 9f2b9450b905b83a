"""What the solver's kernels work on: a `Problem`, which never changes, and the `Work` of one call, on its stack."""

from typing import Annotated

import numpy as np

from elastiq.ik.structs import Struct, Table
from elastiq.kinematics.chain import MAX_MOVING_JOINTS
from elastiq.kinematics.quaternion import Quaternion
from elastiq.kinematics.tree import Vector

POSITION, PITCH, AXIS, POSE = range(4)  # goals
CAPSULE, BOX, FLOOR = range(3)  # solids; a sphere is a capsule of no length
FEATURES = 7  # numbers that describe a target to the cells
MAX_SUMS = 64
MAX_STOPS = MAX_SUMS + 16  # the rest are for contacts

PerJoint = Annotated[Table[float], MAX_MOVING_JOINTS]


class Mount(Struct):
    """A row of `Chain.mounts`: where a moving joint (or, last of all, the tip) sits on the body before it."""

    shift: Vector
    turn: Quaternion
    slides: int
    driver: int
    multiplier: float
    shares_driver: int  # an earlier mount has the same driver


class Travel(Struct):
    """An independent joint's range."""

    lower: float
    upper: float
    dead_zone: float  # an angle this far past one limit is a whole turn from the other; infinite if turns matter
    middle: float  # starts are drawn from middle +- span / 2
    span: float


class Stop(Struct):
    """lower <= weights . x <= upper. In a problem x is the joints; in a sweep it is their step."""

    lower: float
    upper: float
    weights: PerJoint


class Link(Struct):
    """A capsule's centre line, from one link origin to the next. Each end is fixed in a body."""

    start_body: int
    start: Vector
    end_body: int
    end: Vector


class Solid(Struct):
    kind: int
    start: Vector  # a capsule's first end, a box's centre, or a point on the floor
    end: Vector  # a capsule's other end, or a box's half sizes
    turn: Quaternion


class Contact(Struct):
    """A link, and a solid or another link whose core it must stay `distance` away from."""

    link: int
    other: int
    other_is_link: int
    distance: float


class Manner(Struct):
    """How a chain relaxes from one start, and when it gives up."""

    max_sweeps: int
    patience: int  # sweeps in a row that may fail to gain
    gain: float  # a sweep gains if it multiplies the least distortion so far by less than this
    softness: float  # the links' compliance, per unit of distortion
    softening: float  # what a sweep that raises the distortion multiplies the softness by
    max_step: float
    wraps: int  # an angle may leave by one limit and come back by the other
    polishes: int  # go on past the tolerances while that gains


class Split(Struct):
    feature: int
    threshold: float


class Problem(Struct):
    goal: int
    tool_axis: Vector
    position_tolerance: float
    angle_tolerance: float
    per_metre: float  # the radians that a metre of gap counts as
    shoulder: Vector  # no target further than `reach` from here has an answer
    reach: float
    mount_count: int  # moving joints; `mounts` has one more, for the tip
    mounts: Table[Mount]
    joint_count: int
    joints: Table[Travel]
    has_branches: int  # no joint is spare, so answers are isolated
    sum_count: int
    sums: Table[Stop]
    links: Table[Link]
    solids: Table[Solid]
    contact_count: int
    contacts: Table[Contact]
    manners: Table[Manner]
    max_starts: int
    # The cells: a complete binary tree in heap order, and for each leaf `branches` polynomials.
    twist_zero: Vector  # twist is measured from this direction (outward, sideways, up)
    depth: int
    splits: Table[Split]
    branches: int
    coefficients: Table[np.float32]  # [leaf, branch, joint, constant and FEATURES slopes], about `middle`


class Body(Struct):
    """A rigid body's pose in the base frame. Its z `axis` is that of the joint that moves it."""

    turn: Quaternion
    origin: Vector
    axis: Vector
    half_turn: tuple[float, float]  # the cosine and sine of half that joint's angle


class Screw(Struct):
    """How the tip moves and turns for a unit step of one joint."""

    linear: Vector
    angular: Vector


class Target(Struct):
    position: Vector
    turn: Quaternion
    axis: Vector  # where the tool axis should point


class Work(Struct):
    target: Target
    tip: Body  # here `axis` is the tool axis
    hinge: Vector  # for the pitch goal, the level axis about which the tool tilts
    distortion: float
    sweeps: int
    stop_count: int
    q: PerJoint
    step: PerJoint
    forced: PerJoint  # the part of the step that the held stops dictate
    answer: PerJoint  # the last joint values that passed the check
    best: PerJoint
    features: Annotated[Table[float], FEATURES]
    bodies: Annotated[Table[Body], MAX_MOVING_JOINTS + 1]
    screws: Annotated[Table[Screw], MAX_MOVING_JOINTS]
    stops: Annotated[Table[Stop], MAX_STOPS]
    held: Annotated[Table[Stop], MAX_MOVING_JOINTS + 1]  # orthonormal weights of the stops pressed in this sweep
