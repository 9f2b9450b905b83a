"""What a host can ask the robot to do, in metres, radians and the robot's base frame."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from elastiq.errors import ElastiqError
from elastiq.kinematics.tree import Vector

Angles = tuple[float | None, float | None, float | None]  # roll, pitch and yaw, of which some may be left out


def filled(given: Angles, kept: Vector) -> Vector:
    roll, pitch, yaw = given
    return kept[0] if roll is None else roll, kept[1] if pitch is None else pitch, kept[2] if yaw is None else yaw


class Target(NamedTuple):
    """Where a limb's tip should go. Without `rpy` it keeps its orientation; see `facing` for a part of one."""

    limb: int
    xyz: Vector
    rpy: Angles | None = None


class Rapid(msgspec.Struct, frozen=True):
    """To the targets, with the joints moving together as fast as the servos allow."""

    targets: tuple[Target, ...]


class Line(msgspec.Struct, frozen=True):
    """Straight lines that start and end together. The feed is the longest one's; a degree counts as a millimetre."""

    targets: tuple[Target, ...]
    feed_m_s: float


class Arc(msgspec.Struct, frozen=True):
    """A right-handed turn by `angle_rad` about `axis` through `centre`; a helix if the tip rises."""

    target: Target
    centre: Vector
    axis: int | Vector  # one of the base's, by number, or a unit vector
    angle_rad: float
    feed_m_s: float


class JointMove(msgspec.Struct, frozen=True):
    """The joints, by index, move together and take at least `duration_s`."""

    values: Mapping[int, float]
    duration_s: float = 0.0


class PoseMove(msgspec.Struct, frozen=True):
    """To a pose of the robot file. One that sets a planted limb's joints also zeroes the body pose."""

    name: str
    duration_s: float = 0.0


class BodyMove(msgspec.Struct, frozen=True):
    """The body goes to this pose while the feet stay where they are."""

    xyz: Vector
    rpy: Vector
    feed_m_s: float


Move = Rapid | Line | Arc | JointMove | PoseMove | BodyMove


def targets_of(move: Move | None) -> tuple[Target, ...]:
    return (move.target,) if isinstance(move, Arc) else move.targets if isinstance(move, Line | Rapid) else ()


class Refusal(Enum):
    TARGET = auto()  # out of reach, past a limit, into an obstacle, or in need of a branch flip
    UNSUPPORTED = auto()  # this robot cannot do that kind of thing
    BUSY = auto()  # not while the robot is doing something else
    TURNED_AWAY = auto()  # an earlier command of the job was, as BUSY
    HELD = auto()
    OFF = auto()  # the servos are
    LOOSE = auto()  # one of them has been let go
    AWAY_FROM_PARK = auto()  # where the servos were released
    ALARM = auto()  # one is latched, or the job has ended
    LOCKED = auto()  # by something that the reason says how to mend


class WayOut(NamedTuple):
    """What would mend a refused target, for each protocol to put in its own words."""

    any_path: bool = False  # the target can be reached, but not along this path
    slope: float | None = None  # the tool's, if another might help
    kept: bool = False  # that slope was not asked for, but left from an earlier move
    other_slope: float | None = None  # one at which the place is in reach
    rpy: Vector | None = None  # the nearest angles that the tool can take there


NO_WAY_OUT = WayOut()


class Refused(ElastiqError):
    """The request changed nothing."""

    def __init__(self, kind: Refusal, reason: str, way_out: WayOut = NO_WAY_OUT) -> None:
        super().__init__(reason)
        self.kind, self.way_out = kind, way_out


class Blocked(Refused):
    """Two things would touch."""


class Stuck(Refused):
    """A limb's joints cannot keep to its goal. `advise` may know more than `way_out`, but it takes a search."""

    def __init__(self, limb: str, reason: str, way_out: WayOut = NO_WAY_OUT) -> None:
        super().__init__(Refusal.TARGET, reason, way_out)
        self.limb = limb
        self.advise: Callable[[], WayOut] = lambda: way_out
