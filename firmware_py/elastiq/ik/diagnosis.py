"""Why a target was missed. The cause is found by taking obstacles, then limits, away until the target is reached."""

import math
from collections.abc import Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.collisions import Collisions
from elastiq.ik.elastic.model import PITCH, POSE, POSITION
from elastiq.ik.limits import LinearLimit
from elastiq.ik.problem import kernel, weights_of
from elastiq.ik.search import FOLLOW
from elastiq.ik.structs import Packed
from elastiq.ik.unreachable import Unreachable
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.frames import rotation_from_quaternion

_ROUNDING = 1e-9
_MOST_LIMITS_NAMED = 3


class Diagnosis:
    def __init__(
        self, chain: Chain, problem: Packed, limits: Sequence[LinearLimit], collisions: Collisions | None, method: str
    ) -> None:
        self._chain, self._collisions, self._method = chain, collisions, method
        self._goal, self._tool_axis = problem.fields["goal"], problem.fields["tool_axis"]
        self._tolerances = problem.fields["position_tolerance"], problem.fields["angle_tolerance"]
        self._without_contacts = problem.but(contact_count=0)
        joints = problem.table("joints").copy()
        joints["lower"], joints["upper"] = np.where(
            self._slides(), [joints["lower"], joints["upper"]], [[-np.inf], [np.inf]]
        )
        self._without_limits = self._without_contacts.but(sum_count=0, joints=joints)
        ranges = [
            LinearLimit({name: 1.0}, lower, upper, f"the range of joint '{name}'")
            for name, lower, upper in zip(chain.joint_names, chain.lower, chain.upper, strict=True)
        ]
        # A robot file restates the ranges under its own names, which then come first.
        self._limits = [*limits, *(own for own in ranges if not any(_same(own, limit) for limit in limits))]
        self._weights = np.array([weights_of(limit, chain) for limit in self._limits])

    def unreachable(self, target: Floats, nearest: Floats) -> Unreachable:
        """`target` is a row of 3, 7 or 16 numbers, and `nearest` is where the solver came to rest."""
        position_error, angle_error = self.errors(target, nearest)
        miss = self.miss(position_error, angle_error)
        return Unreachable(self._reason(target, nearest, miss), nearest, position_error, angle_error)

    def errors(self, target: Floats, q: Floats) -> tuple[float, float]:
        """How far the tip at `q` is from the target, in metres and radians."""
        tip = self._chain.forward(q)
        position = target[3:12:4] if len(target) == 16 else target[:3]
        distance = math.dist(position, tip[:3, 3])
        if self._goal == POSITION:
            return distance, 0.0
        rotation = target.reshape(4, 4)[:3, :3] if len(target) == 16 else rotation_from_quaternion(target[3:])
        axis, wanted = tip[:3, :3] @ self._tool_axis, rotation @ self._tool_axis
        if self._goal == PITCH:
            return distance, abs(_elevation(axis) - _elevation(wanted))
        chord = (
            np.linalg.norm(tip[:3, :3] - rotation) / math.sqrt(2.0) if self._goal == POSE else math.dist(axis, wanted)
        )
        return distance, 2.0 * math.asin(min(float(chord) / 2.0, 1.0))

    def miss(self, position_error: float, angle_error: float) -> str:
        distance = f"{_figure(1000.0 * position_error)} mm"
        return (
            distance
            if angle_error <= self._tolerances[1]
            else f"{distance} and {_figure(math.degrees(angle_error))} degrees"
        )

    def objection(self, q: Floats) -> str | None:
        """What forbids these joint values, if anything does."""
        broken = self._limits_passed(q, _ROUNDING)
        if broken:
            return " and ".join(f"{name} would be passed by {amount}" for name, amount in broken)
        return self._collisions.first_contact(q[None]) if self._collisions else None

    def _reason(self, target: Floats, nearest: Floats, miss: str) -> str:
        freed = np.empty((1, len(nearest)))
        for problem in (self._without_contacts, self._without_limits):
            if kernel()(problem.memory, FOLLOW, target[None], nearest[None], freed) == 1:
                if objection := self.objection(freed[0]):
                    return f"The target is blocked: {objection}. The nearest miss is {miss}."
                if self._method == "polynomial":
                    return (
                        f"The polynomial misses the target by {miss}. Widen the tolerances, or use the hybrid method."
                    )
                return f"The solver stopped {miss} short of the target, near a singularity."
        pressed = " and ".join(name for name, _ in self._limits_passed(nearest, -_ROUNDING))
        reason = f"The target is out of reach by {miss}" + (f", at the end of {pressed}." if pressed else ".")
        if self._goal == POSE and len(nearest) < 6 and "degrees" in miss:
            reason += f" {len(nearest)} joints cannot take every orientation: try the axis, pitch or position goal."
        return reason

    def _limits_passed(self, q: Floats, margin: float) -> list[tuple[str, str]]:
        passed = []
        for limit, weights in zip(self._limits, self._weights, strict=True):
            excess = max(limit.lower - weights @ q, weights @ q - limit.upper) / np.abs(weights).max()
            if excess > margin:
                slides = self._slides()[np.abs(weights).argmax()]
                amount = f"{_figure(1000.0 * excess)} mm" if slides else f"{_figure(math.degrees(excess))} degrees"
                passed.append((limit.name or f"the limit on {limit.label}", amount))
        return passed[:_MOST_LIMITS_NAMED]

    def _slides(self) -> list[bool]:
        return [joint.kind == "prismatic" for joint in self._chain.independent_joints]


def _same(a: LinearLimit, b: LinearLimit) -> bool:
    return (dict(a.weights), a.lower, a.upper) == (dict(b.weights), b.lower, b.upper)


def _elevation(axis: Floats) -> float:
    return math.atan2(axis[2], math.hypot(axis[0], axis[1]))


def _figure(value: float) -> str:
    return f"{value:.1f}" if value >= 1.0 else f"{value:.3f}"
