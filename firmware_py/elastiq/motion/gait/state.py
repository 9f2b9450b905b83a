"""All that a walk keeps from tick to tick, and the order in which the planner tells it what to do.

The carriage is a level frame that glides over the ground at the walk's velocity. The body rides on it, and the feet
are placed in it. When the robot stands with no body pose, it is the base frame.
"""

from elastiq.ik.search.tracking import Tracker
from elastiq.kinematics.forward import Mount
from elastiq.kinematics.quaternion import Quaternion
from elastiq.kinematics.tree import Vector
from elastiq.motion.gait.plane import Follower
from elastiq.native import Ref, Rows, Struct, Table

# A walk's modes. It retires when its host falls silent, and stops when it is told to.
ENDED, WALKING, RETIRING, STOPPING = range(4)


class Timing(Struct):
    """A gait, fitted to a robot. In each beat every foot is down for `down_s`, and then one group of them swings."""

    pattern: int
    beats: int
    down_s: float
    calm_down_s: float  # a longer `down_s`, for when there is time for it
    brisk_m_s: float  # the feet's speed over the ground at which there is none
    swing_s: float
    lift_m: float
    stride_m: float  # the furthest that a foot may travel under the body
    accel_m_s2: float
    margin_m: float  # how far the body leans to be inside the feet that stay down; 0 if it does not lean
    steepest: float  # the most slope that levelling may make up for
    slope_rise_m: float  # how far the body rises for a unit of slope, which gives the uphill legs room
    surge_s: float  # see `body_shift`
    trim: Vector  # the shift that puts the centre of mass over the middle of all the feet


class Order(Struct):
    timing: Timing
    velocity: Vector
    xyz: Vector  # the body's pose
    rpy: Vector
    pose_speed_m_s: float
    pose_speed_rad_s: float
    only_pose: bool  # it neither starts the feet stepping nor counts as word from the host


class Foot(Struct):
    tracker: Ref[Tracker]
    mounts: Table[Mount]
    columns: Table[int]
    standing: Table[float]  # its joints' values, if it has some to spare
    levers_m: Table[float]
    home: Vector  # in the standing pose
    following: int  # the next foot, anticlockwise
    facing: Quaternion
    at: Vector
    left: Vector  # where it left the ground
    lead: Vector  # and where it will land, in the carriage as that is then
    astray: float  # its height when the walk began, as a share of `Cycle.settling`


class Cycle(Struct):
    feet: Table[Foot]
    patterns: Rows[int]  # for each, the beat in which each foot swings
    period_s: float
    radius_m: float  # of the furthest foot
    middle: Vector  # of the feet's homes
    order: Order
    timing: Timing  # the one in force
    mode: int
    stepping: bool
    swinging: bool
    landing: bool  # the feet are to be put down, even in a stop
    beat: int
    clock_s: float  # since the beat began
    velocity: Vector
    odometry: Vector  # x, y and heading, with the sway but not the body's pose
    tilt: Vector  # the part of the true vertical that lies along x and y, if a sensor tells
    slope: Follower  # how the ground rises along x and y
    settling: Follower
    sway: Follower
    sway_goal: Vector
    margin_share: float  # of `Timing.margin_m`, in this beat
    xyz: Follower
    rpy: Follower
