"""What the solver's kernels work on: a `Problem`, which never changes, and the `Work` of one call, on its stack."""

from typing import Annotated

import numpy as np

from elastiq.collision.distances import Contact, Link, Solid
from elastiq.kinematics.forward import MAX_MOVING_JOINTS, Bodies, Body, Mount
from elastiq.kinematics.quaternion import Quaternion
from elastiq.kinematics.tree import Vector
from elastiq.native import Ref, Rows, Struct, Table

POSITION, PITCH, AXIS, POSE = range(4)  # goals
GENERAL, SPHERICAL, PARALLEL = range(3)  # families of arms
FEATURES = 7  # numbers that describe a target to the cells
MAX_SUMS = 64
MAX_CONSTRAINTS = MAX_SUMS + 16  # the rest are for contacts

PerJoint = Annotated[Table[float], MAX_MOVING_JOINTS]


class Numbers(Struct):
    values: PerJoint


class JointRange(Struct):
    """An independent joint's range."""

    lower: float
    upper: float
    dead_zone: float  # an angle this far past one limit is a whole turn from the other; infinite if turns matter
    middle: float  # starts are drawn from middle +- span / 2
    span: float
    step_weight: float  # in the length of a step: 1, or 0 for a long rail, which may go any distance at once


class Constraint(Struct):
    """lower <= weights . x <= upper. In a problem x is the joints; in a sweep it is their step."""

    lower: float
    upper: float
    weights: PerJoint


class Iteration(Struct):
    """The settings of Levenberg-Marquardt from one start: how it steps, and when it gives up."""

    max_sweeps: int
    patience: int  # sweeps in a row that may fail to gain
    gain: float  # a sweep gains if it multiplies the least distortion so far by less than this
    damping: float  # per unit of distortion; the patent's compliance of the links
    damping_growth: float  # what a sweep that raises the distortion multiplies the damping by
    max_step: float
    wraps: bool  # an angle may leave by one limit and come back by the other
    unlimited: bool  # it ignores the limits, the sums and the contacts, so what it finds is only a start
    polishes: bool  # go on past the tolerances while that gains


class Split(Struct):
    feature: int
    threshold: float


class Reach(Struct):
    """A point that goes with the tip is never further than `length_m` from a circle about the first joint's axis."""

    centre: Vector
    axis: Vector
    radius_m: float
    wrist: Vector  # the point, in the tip's frame
    length_m: float


class Line(Struct):
    point: Vector
    axis: Vector


class Arm(Struct):
    """Six joints that have a closed form, in the base frame and at 0. See `closed_form`."""

    family: int
    backward: bool  # they are listed from the tip, and solve for the inverse of its motion
    flaw: float  # how far the axes are from meeting, or from being parallel
    joints: Table[Line]
    wrist: Vector
    across: Vector  # at right angles to the last axis
    tip: Vector
    untwist: Quaternion  # the inverse of the tip's rotation


class Problem(Struct):
    goal: int
    tool_axis: Vector
    position_tolerance: float
    angle_tolerance: float
    per_metre: float  # the radians that a metre of gap counts as
    turn_weights: Vector  # in the closest pose, of the errors about the target's x, y and z
    length: float  # the chain's, with only part of a long rail
    shoulder: Vector  # no target further than `reach` from here has an answer
    reach: float
    wrist_reach: Ref[Reach]  # a closer bound, for chains that have one
    arm: Ref[Arm]
    mount_count: int  # moving joints; `mounts` has one more, for the tip
    mounts: Table[Mount]
    joints: Table[JointRange]
    has_branches: bool  # no joint is spare, so answers are isolated
    sums: Table[Constraint]
    links: Table[Link]
    solids: Table[Solid]
    contacts: Table[Contact]
    padding: float  # added to every contact's distance
    tracking: Iteration  # along a path
    following: Iteration  # from a caller's start
    exploring: Iteration  # from a search's first starts
    persisting: Iteration  # from its later ones
    scouting: Iteration  # to see whether anything but the limits is in the way
    settling: Iteration  # to the nearest miss
    stepping: Iteration  # to the closest pose on a start's branch
    # The cells: a complete binary tree in heap order, and for each leaf `branches` polynomials.
    twist_zero: Vector  # twist is measured from this direction (outward, sideways, up)
    depth: int
    splits: Table[Split]
    branches: int
    coefficients: Rows[np.float32]  # for each leaf, branch and joint: a constant and FEATURES slopes, about `middle`


class Column(Struct):
    """A column of the Jacobian, the patent's screw: how the tip moves and turns for a unit step of one joint."""

    linear: Vector
    angular: Vector


class Target(Struct):
    position: Vector
    rotation: Quaternion
    axis: Vector  # where the tool axis should point


class Work(Struct):
    target: Target
    tip: Body  # here `axis` is the tool axis
    hinge: Vector  # for the pitch goal, the level axis about which the tool tilts
    distortion: float  # the sum of the squared errors, in radians or their worth in distance
    violation: float  # the part of it that is due to sums and contacts
    sweeps: int
    constraint_count: int
    q: PerJoint
    step: PerJoint
    forced: PerJoint  # the part of the step that the active constraints dictate
    answer: PerJoint  # the last joint values that passed the check
    best: PerJoint
    features: Annotated[Table[float], FEATURES]
    bodies: Bodies
    jacobian: Annotated[Table[Column], MAX_MOVING_JOINTS]
    constraints: Annotated[Table[Constraint], MAX_CONSTRAINTS + 1]  # the last keeps a step on its branch
    active: Annotated[Table[Constraint], MAX_MOVING_JOINTS + 1]  # this sweep's active set, made orthonormal
