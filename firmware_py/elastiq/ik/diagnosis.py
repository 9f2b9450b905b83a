"""Why a target was missed. The cause is found by taking obstacles, then limits, away until the target is reached."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.elastic.model import POSE, Problem
from elastiq.ik.limits import LinearLimit
from elastiq.ik.problem import weights_of
from elastiq.ik.search.entries import singularity_between
from elastiq.ik.search.method import Method, misses, settle, unfilled_solutions
from elastiq.kinematics.chain import Chain

_ROUNDING = 1e-9
_MOST_LIMITS_NAMED = 3
_NEAR_SINGULAR = 0.05  # radians


class Diagnosis:
    """Targets here are rows of 3, 7 or 16 numbers."""

    def __init__(
        self,
        chain: Chain,
        problem: Problem,
        limits: Sequence[LinearLimit],
        first_contact: Callable[[Floats], str | None],
        method: str,
        held: Sequence[str],
    ) -> None:
        """`method` is "polynomial", or else the relaxation."""
        self._chain, self._first_contact, self._method, self._held = chain, first_contact, method, held
        self._has_contacts = len(problem.contacts) > 0
        self._goal = problem.goal
        self._angle_tolerance = problem.angle_tolerance
        self._slides = np.array([joint.kind == "prismatic" for joint in chain.independent_joints])
        self._without_contacts = problem.replace(contacts=[])
        joints = np.asarray(problem.joints).copy()
        joints["lower"], joints["upper"] = -math.inf, math.inf
        self._without_limits = self._without_contacts.replace(sums=[], joints=joints)
        ranges = [
            LinearLimit({name: 1.0}, lower, upper, f"the range of joint '{name}'")
            for name, lower, upper in zip(chain.joint_names, chain.lower, chain.upper, strict=True)
        ]
        # A robot file restates the ranges under its own names, which then come first.
        self._limits = [*limits, *(own for own in ranges if not any(_same(own, limit) for limit in limits))]
        self._weights = np.array([weights_of(limit, chain) for limit in self._limits])

    def reason(self, target: Floats, nearest: Floats, start: Floats | None = None) -> str:
        """`nearest` is where the solver came to rest: after tracking from `start` or, with none, after a search."""
        distance_m, angle = self._errors(target, nearest)
        miss = _in_units(distance_m, True) + f" and {_in_units(angle, False)}" * (angle > self._angle_tolerance)
        searches = start is None and (self._has_contacts or self._method == "polynomial")
        for problem, attempt in (
            (self._without_contacts, _search if searches else settle),
            (self._without_limits, settle),
        ):
            freed, solved = attempt(problem, target, nearest)
            if solved:
                if objection := self._objection(freed):
                    return f"The target is blocked: {objection}. The nearest miss is {miss}."
                if self._method == "polynomial":
                    return f"The polynomial misses the target by {miss}. Widen the tolerances, or use the hybrid."
                return self._why_missed(miss) if start is None else self._why_not_tracked(target, start, freed)
        reason = f"The target is out of reach by {miss}"
        pressed = " and ".join(name for name, _ in self._limits_passed(nearest, -_ROUNDING))
        if pressed and self._errors(target, freed)[0] < 0.5 * distance_m:
            reason += f", at the end of {pressed}"
        if self._held:
            reason += f", with {' and '.join(map(repr, self._held))} held"
        if self._goal == POSE and len(nearest) < 6 and angle > self._angle_tolerance:
            reason += f". {len(nearest)} joints cannot take every orientation: try the axis, pitch or position goal"
        return f"{reason}."

    def _why_missed(self, miss: str) -> str:
        if self._method != "equilibrium":
            return (
                f"The target can be reached, but the {self._method} relaxation came to rest {miss} from it. "
                "Widen the tolerances, or use the equilibrium relaxation."
            )
        return f"The target can be reached, but the search came to rest {miss} from it. Give a start nearer to it."

    def _why_not_tracked(self, target: Floats, start: Floats, answer: Floats) -> str:
        distance = singularity_between(self._without_contacts, target, start, answer)
        if distance == 0.0:
            return "The way to the target crosses a singularity, to another branch. Approach it from another side."
        if contact := self._first_contact(np.array([start, answer])):
            return f"The way to the target is blocked: {contact}."
        if distance < _NEAR_SINGULAR:
            return "The way to the target lies too near a singularity. Approach it from another side."
        return "The target is too far from the start to be tracked in one step. Put more poses between them."

    def _errors(self, target: Floats, q: Floats) -> tuple[float, float]:
        """How far the tip at `q` is from the target, in metres and radians."""
        distance_m, angle = misses(self._without_contacts, target[None], q[None])[0].tolist()
        return distance_m, angle

    def _objection(self, q: Floats) -> str | None:
        """What forbids these joint values, if anything does."""
        if broken := self._limits_passed(q, _ROUNDING):
            return " and ".join(f"{name} would be exceeded by {amount}" for name, amount in broken)
        return self._first_contact(q[None])

    def _limits_passed(self, q: Floats, margin: float) -> list[tuple[str, str]]:
        passed: dict[tuple[float, ...], tuple[float, str, str]] = {}
        for limit, weights in zip(self._limits, self._weights, strict=True):
            excess = max(limit.lower - weights @ q, weights @ q - limit.upper) / np.abs(weights).max()
            # A joint's range and its servo's travel bound the same thing, and only the tighter is the cause.
            bounded = tuple((weights / weights[np.abs(weights).argmax()]).round(9).tolist())
            if excess > (passed[bounded][0] + _ROUNDING if bounded in passed else margin):
                amount = _in_units(excess, self._slides[np.abs(weights).argmax()])
                passed[bounded] = excess, limit.name or f"the limit on {limit.label}", amount
        return [(name, amount) for _, name, amount in passed.values()][:_MOST_LIMITS_NAMED]


def _same(a: LinearLimit, b: LinearLimit) -> bool:
    return (dict(a.weights), a.lower, a.upper) == (dict(b.weights), b.lower, b.upper)


def _search(problem: Problem, target: Floats, start: Floats) -> tuple[Floats, bool]:
    found = unfilled_solutions(1, len(start))
    Method(problem).search(target[None], start[None], found)
    return found.q[0], bool(found.solved[0])


def _in_units(value: float, is_length: bool) -> str:
    value, unit = (1000.0 * value, "mm") if is_length else (math.degrees(value), "degrees")
    return f"{value:.{1 if value >= 1.0 else 3}f} {unit}"
