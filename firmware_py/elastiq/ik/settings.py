"""Checking a solver's settings. Each function returns the value as it is kept, or says what it should have been."""

import math
from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from elastiq.arrays import Floats
from elastiq.collision.obstacles import Capsule
from elastiq.collision.skeleton import Shapes
from elastiq.errors import InputError
from elastiq.ik.limits import LinearLimit
from elastiq.kinematics.chain import Chain, as_floats

Item = TypeVar("Item")

AIMS = ("movement", "rest", "limits", "manipulability", "torque", "clearance")
METHODS = ("hybrid", "elastic", "polynomial")
RELAXATIONS = ("equilibrium", "gradient", "force", "correction", "piecewise")


def choice(name: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"The {name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def listed(name: str, items: Iterable[Item]) -> tuple[Item, ...]:
    if not isinstance(items, Iterable):
        raise InputError(f"The {name} must be a list, even of one or none; got {items!r}.")
    return tuple(items)


def limits(given: Iterable[LinearLimit]) -> tuple[LinearLimit, ...]:
    kept = listed("limits", given)
    if not all(isinstance(limit, LinearLimit) for limit in kept):
        raise InputError(f"The limits must each be an elastiq.LinearLimit; got {given!r}.")
    return kept


def at_least(name: str, value: float, least: float) -> float:
    number = as_floats(value, name)
    if number.shape or not least <= number < math.inf:
        raise InputError(f"{name} must be a finite number, {least:g} or more; got {value!r}.")
    return float(number)


def direction(tool_axis: ArrayLike) -> Floats:
    axis = as_floats(tool_axis, "tool_axis")
    if axis.shape != (3,) or not 0.0 < math.hypot(*axis) < math.inf:
        raise InputError(f"tool_axis must be a direction in the tip's frame, such as (0, 0, 1); got {tool_axis!r}.")
    return frozen(axis / math.hypot(*axis))


def positive(name: str, value: float) -> float:
    number = as_floats(value, name)
    if number.shape or not number > 0.0:
        raise InputError(f"{name} must be a number above 0; got {value!r}.")
    return float(number)


def weights(orientation_weight: ArrayLike) -> Floats:
    values = as_floats(orientation_weight, "orientation_weight")
    if values.shape not in ((), (3,)) or not ((values >= 0.0) & (values <= 1e6)).all():
        raise InputError(
            "orientation_weight must be the metres that a radian counts as, from 0 to 1e6: one number, or three for "
            f"the target's x, y and z. Got {orientation_weight!r}."
        )
    return frozen(values * np.ones(3))


def shapes(given: Shapes, chain: Chain) -> Shapes:
    if not isinstance(given, Mapping):
        raise InputError(f"shapes must map links to lists of elastiq.Capsule, as fit_capsules gives; got {given!r}.")
    kept = {link: listed(f"shapes of '{link}'", capsules) for link, capsules in given.items()}
    links = {link for joint in chain.tree.joints for link in (joint.parent, joint.child)}
    for link, capsules in kept.items():
        if link not in links:
            raise InputError(
                f"There are shapes for {link!r}, which is no link. The chain's are {', '.join(chain.links)}."
            )
        if not all(isinstance(capsule, Capsule) for capsule in capsules):
            raise InputError(f"The shapes of '{link}' must each be an elastiq.Capsule; got {capsules!r}.")
    return MappingProxyType(kept)


def frozen(values: Floats) -> Floats:
    copy = values.copy()
    copy.flags.writeable = False
    return copy
