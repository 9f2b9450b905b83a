"""Solids that links keep out of, in the chain's base frame, in metres and radians."""

import math
from dataclasses import dataclass

from elastiq.errors import InputError
from elastiq.kinematics.tree import Vector


@dataclass(frozen=True)
class Sphere:
    """Everything within `radius` of `centre`."""

    centre: Vector
    radius: float
    name: str = ""

    def __post_init__(self) -> None:
        _check(self, vectors=("centre",), numbers=("radius",))


@dataclass(frozen=True)
class Capsule:
    """Everything within `radius` of the line from `start` to `end`."""

    start: Vector
    end: Vector
    radius: float
    name: str = ""

    def __post_init__(self) -> None:
        _check(self, vectors=("start", "end"), numbers=("radius",))


@dataclass(frozen=True)
class Box:
    """`size` holds the full edge lengths, and `rpy` turns the box about its centre."""

    centre: Vector
    size: Vector
    rpy: Vector = (0.0, 0.0, 0.0)
    name: str = ""

    def __post_init__(self) -> None:
        _check(self, vectors=("centre", "size", "rpy"))


@dataclass(frozen=True)
class Floor:
    """Everything below z = `height`. With `press`, the tip may go that far into it, however thick its link is."""

    height: float = 0.0
    name: str = ""
    press: float | None = None

    def __post_init__(self) -> None:
        _check(self, numbers=("height",) if self.press is None else ("height", "press"))


Obstacle = Sphere | Capsule | Box | Floor


def describe(obstacle: Obstacle, index: int) -> str:
    kind = type(obstacle).__name__.lower()
    if obstacle.name:
        return f"the {kind} '{obstacle.name}'"
    return "the floor" if isinstance(obstacle, Floor) else f"obstacle {index + 1}, a {kind}"


def _check(obstacle: Obstacle, vectors: tuple[str, ...] = (), numbers: tuple[str, ...] = ()) -> None:
    """Refuse what is no solid, and store plain floats, so that lists and arrays give equal, hashable obstacles."""
    for field in vectors + numbers:
        given, count = getattr(obstacle, field), 3 if field in vectors else 1
        least = 0.0 if field in ("radius", "size", "press") else -math.inf
        try:
            values = tuple(map(float, given if field in vectors else [given]))
        except (TypeError, ValueError):
            values = ()
        if len(values) != count or not all(math.isfinite(value) and value >= least for value in values):
            wanted = ("three finite numbers" if count == 3 else "a finite number") + (", 0 or more" * (least == 0.0))
            raise InputError(f"The {field} of a {type(obstacle).__name__.lower()} must be {wanted}; got {given!r}.")
        object.__setattr__(obstacle, field, values if field in vectors else values[0])
