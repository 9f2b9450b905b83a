"""A mechanism as plain data: links joined by joints, in metres and radians, with URDF's conventions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Vector = tuple[float, float, float]
JointKind = Literal["revolute", "continuous", "prismatic", "fixed"]


@dataclass(frozen=True)
class Mimic:
    """The joint's value is `multiplier * leader + offset`."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Joint:
    """`xyz` and `rpy` place it on its parent, and `axis` is in its own frame."""

    name: str
    kind: JointKind
    parent: str
    child: str
    xyz: Vector = (0.0, 0.0, 0.0)
    rpy: Vector = (0.0, 0.0, 0.0)
    axis: Vector = (1.0, 0.0, 0.0)
    lower: float = -math.inf
    upper: float = math.inf
    mimic: Mimic | None = None


@dataclass(frozen=True)
class Mass:
    """Of a link, with the centre in the link's frame."""

    kilograms: float
    centre: Vector


@dataclass(frozen=True)
class Tree:
    """A flaw that was found in reading it is kept as its message, which refuses only what depends on that part."""

    joints: tuple[Joint, ...]
    masses: Mapping[str, Mass] = field(default_factory=dict)
    free_joints: frozenset[str] = frozenset()  # floating and planar joints: held as fixed, refused on a chain
    flaws: Mapping[str, str] = field(default_factory=dict)  # by joint; such a joint is only a placeholder
    mass_flaws: Mapping[str, str] = field(default_factory=dict)  # by link
    root_flaw: str = ""  # why a chain must name its base
    ends_flaw: str = ""  # why links may be missing, so that a chain must name its tip
