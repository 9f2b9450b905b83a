"""Why a target was missed. The cause is found by taking obstacles, then limits, away until the target is reached."""

import math
from collections.abc import Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.collisions import Collisions
from elastiq.ik.elastic.model import PITCH, POSE, POSITION
from elastiq.ik.limits import LinearLimit
from elastiq.ik.problem import kernel, weights_of
from elastiq.ik.search import SEARCH, SETTLE
from elastiq.ik.structs import Packed
from elastiq.ik.unreachable import Unreachable
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.frames import rotation_from_quaternion

_ROUNDING = 1e-9
_MOST_LIMITS_NAMED = 3


class Diagnosis:
    """Targets here are rows of 3, 7 or 16 numbers."""

    def __init__(
        self, chain: Chain, problem: Packed, limits: Sequence[LinearLimit], collisions: Collisions | None, method: str
    ) -> None:
        self._chain, self._collisions, self._method = chain, collisions, method
        self._goal, self._tool_axis = problem.fields["goal"], problem.fields["tool_axis"]
        self._angle_tolerance = problem.fields["angle_tolerance"]
        self._slides = np.array([joint.kind == "prismatic" for joint in chain.independent_joints])
        self._without_contacts = problem.but(contact_count=0)
        joints = problem.table("joints").copy()
        joints["lower"], joints["upper"] = -math.inf, math.inf
        self._without_limits = self._without_contacts.but(sum_count=0, joints=joints)
        ranges = [
            LinearLimit({name: 1.0}, lower, upper, f"the range of joint '{name}'")
            for name, lower, upper in zip(chain.joint_names, chain.lower, chain.upper, strict=True)
        ]
        # A robot file restates the ranges under its own names, which then come first.
        self._limits = [*limits, *(own for own in ranges if not any(_same(own, limit) for limit in limits))]
        self._weights = np.array([weights_of(limit, chain) for limit in self._limits])

    def unreachable(self, target: Floats, nearest: Floats, any_branch: bool) -> Unreachable:
        """`nearest` is where the solver came to rest, after a search of `any_branch` or of its start's alone."""
        errors = self._errors(target, nearest)
        return Unreachable(self._reason(target, nearest, any_branch, *errors), nearest, *errors)

    def _reason(self, target: Floats, nearest: Floats, any_branch: bool, distance_m: float, angle: float) -> str:
        miss = _in_units(distance_m, True) + f" and {_in_units(angle, False)}" * (angle > self._angle_tolerance)
        freed = nearest[None].copy()
        first_task = SEARCH if any_branch and (self._collisions or self._method == "polynomial") else SETTLE
        for problem, task in (self._without_contacts, first_task), (self._without_limits, SETTLE):
            if kernel()(problem.memory, task, target[None], nearest[None], freed) == 1:
                if objection := self._objection(freed[0]):
                    return f"The target is blocked: {objection}. The nearest miss is {miss}."
                if self._method == "polynomial":
                    return f"The polynomial misses the target by {miss}. Widen the tolerances, or use the hybrid."
                return "The way to the target lies too near a singularity. Approach it from another side."
        reason = f"The target is out of reach by {miss}"
        pressed = " and ".join(name for name, _ in self._limits_passed(nearest, -_ROUNDING))
        if pressed and self._errors(target, freed[0])[0] < 0.5 * distance_m:
            reason += f", at the end of {pressed}"
        if self._goal == POSE and len(nearest) < 6 and angle > self._angle_tolerance:
            reason += f". {len(nearest)} joints cannot take every orientation: try the axis, pitch or position goal"
        return f"{reason}."

    def _errors(self, target: Floats, q: Floats) -> tuple[float, float]:
        """How far the tip at `q` is from the target, in metres and radians."""
        tip = self._chain.forward(q)
        distance = math.dist(target[3:12:4] if len(target) == 16 else target[:3], tip[:3, 3])
        if self._goal == POSITION:
            return distance, 0.0
        rotation = target.reshape(4, 4)[:3, :3] if len(target) == 16 else rotation_from_quaternion(target[3:])
        axis, wanted = tip[:3, :3] @ self._tool_axis, rotation @ self._tool_axis
        if self._goal == PITCH:
            return distance, abs(_elevation(axis) - _elevation(wanted))
        chord = math.dist(tip[:3, :3].flat, rotation.flat) / 2.0**0.5 if self._goal == POSE else math.dist(axis, wanted)
        return distance, 2.0 * math.asin(min(chord / 2.0, 1.0))

    def _objection(self, q: Floats) -> str | None:
        """What forbids these joint values, if anything does."""
        if broken := self._limits_passed(q, _ROUNDING):
            return " and ".join(f"{name} would be passed by {amount}" for name, amount in broken)
        return self._collisions.first_contact(q[None]) if self._collisions else None

    def _limits_passed(self, q: Floats, margin: float) -> list[tuple[str, str]]:
        passed = []
        for limit, weights in zip(self._limits, self._weights, strict=True):
            excess = max(limit.lower - weights @ q, weights @ q - limit.upper) / np.abs(weights).max()
            if excess > margin:
                amount = _in_units(excess, self._slides[np.abs(weights).argmax()])
                passed.append((limit.name or f"the limit on {limit.label}", amount))
        return passed[:_MOST_LIMITS_NAMED]


def _same(a: LinearLimit, b: LinearLimit) -> bool:
    return (dict(a.weights), a.lower, a.upper) == (dict(b.weights), b.lower, b.upper)


def _elevation(axis: Floats) -> float:
    return math.atan2(axis[2], math.hypot(axis[0], axis[1]))


def _in_units(value: float, is_length: bool) -> str:
    value, unit = (1000.0 * value, "mm") if is_length else (math.degrees(value), "degrees")
    return f"{value:.{1 if value >= 1.0 else 3}f} {unit}"
