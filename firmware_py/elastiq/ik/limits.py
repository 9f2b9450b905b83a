"""Limits on weighted sums of joints: a linkage's servo, a gear's travel, an elbow whose range follows the shoulder."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from elastiq.errors import InputError


@dataclass(frozen=True)
class LinearLimit:
    """lower <= sum(weight * joint) <= upper, over independent joints in radians or metres."""

    weights: Mapping[str, float]
    lower: float = -math.inf
    upper: float = math.inf
    name: str = ""

    def __post_init__(self) -> None:
        if not any(self.weights.values()) or not all(map(math.isfinite, self.weights.values())):
            raise InputError(f"The limit {self.label} needs finite weights, and at least one that is not zero.")
        if not self.lower <= self.upper:
            raise InputError(f"The limit {self.label} needs its lower bound to be at most its upper bound.")

    @property
    def label(self) -> str:
        return self.name or " ".join(f"{weight:+g}*{joint}" for joint, weight in self.weights.items())
