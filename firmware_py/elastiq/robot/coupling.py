"""How servos drive joints, and every limit that follows from the joints, the servos and the file's sums."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.limits import LinearLimit
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.tree import Tree
from elastiq.robot.checks import BadKey, require_distinct, require_known, require_ordered
from elastiq.robot.geometry import DEG_PER_RAD, MM_PER_M, file_scale
from elastiq.robot.model import Limit, Servo
from elastiq.robot.schema import UNBOUNDED, LimitTable, ServoTable


class Coupling:
    """The robot's independent joints (limb by limb, then the rest), and the matrix that gives servo degrees."""

    def __init__(self, tree: Tree, chains: Mapping[str, Chain], servos: Mapping[str, ServoTable]) -> None:
        self._joints = {joint.name: joint for joint in tree.joints}
        self._limb_of = _limb_of_each_joint(chains)
        self._weights = {name: self._servo_weights(name, table) for name, table in servos.items()}
        driven = dict.fromkeys(joint for weights in self._weights.values() for joint in weights)
        for joint, limb in self._limb_of.items():
            if joint not in driven:
                raise BadKey(
                    f"limbs.{limb}",
                    f'no servo drives its joint "{joint}". Add a [servos.NAME] table with joints = {{ {joint} = 1 }}.',
                )
        self.names = tuple(dict.fromkeys([*self._limb_of, *driven]))
        require_distinct("joints", self.names)
        self.scale = {
            name: file_scale(self._joints[name].kind) if name in self._joints else DEG_PER_RAD for name in self.names
        }
        self.ranges = {name: (joint.lower, joint.upper) for name, joint in self._joints.items() if name in driven}
        for chain in chains.values():  # a chain's ranges also allow for the joints that mimic them
            self.ranges |= zip(
                chain.joint_names, zip(chain.lower.tolist(), chain.upper.tolist(), strict=True), strict=True
            )
        self.matrix: Floats = np.array(
            [[weights.get(name, 0.0) * self.scale[name] for name in self.names] for weights in self._weights.values()]
        )
        self._require_full_rank()

    def limits(self, servos: Sequence[Servo], sums: Mapping[str, LimitTable]) -> tuple[Limit, ...]:
        limits = []
        for name in self.names:
            if (bounds := self.ranges.get(name, UNBOUNDED)) != UNBOUNDED:
                linear = LinearLimit({name: 1.0}, *bounds, f"joint {name}")
                limits.append(Limit(linear, self.scale[name], self._unit(name)))
        for servo in servos:
            play = servo.backlash_deg / 2  # compensation adds this much either way
            travel = servo.degrees[0] + play, servo.degrees[-1] - play
            limits.append(
                self._on_sum(f"servo {servo.name}", self._weights[servo.name], travel, "deg", servo.offset_deg)
            )
        for name, table in sums.items():
            for joint in table.joints:
                require_known(f"limits.{name}.joints", joint, self.names, "driven joint")
            weights = self._checked(f"limits.{name}.joints", table.joints)
            require_ordered(f"limits.{name}.range", table.range)
            limits.append(self._on_sum(f"limit {name}", weights, table.range, self._unit(next(iter(weights)))))
        return tuple(limits)

    def _unit(self, joint: str) -> str:
        return "mm" if self.scale[joint] == MM_PER_M else "deg"

    def _on_sum(
        self, name: str, weights: Mapping[str, float], bounds: tuple[float, float], unit: str, offset: float = 0.0
    ) -> Limit:
        scale = MM_PER_M if unit == "mm" else DEG_PER_RAD
        si_weights = {joint: weight * self.scale[joint] / scale for joint, weight in weights.items()}
        return Limit(LinearLimit(si_weights, bounds[0] / scale, bounds[1] / scale, name), scale, unit, offset)

    def _servo_weights(self, name: str, table: ServoTable) -> dict[str, float]:
        if table.joints is None and name not in self._joints:
            return {name: 1.0}
        key, weights = f"servos.{name}.joints", table.joints or {name: 1.0}
        for joint_name in weights:
            require_known(key, joint_name, self._joints, "joint")
            joint = self._joints[joint_name]
            if joint.kind == "fixed":
                raise BadKey(key, f'"{joint_name}" is a fixed joint. Name one that moves.')
            if joint.mimic is not None:
                raise BadKey(key, f'"{joint_name}" only mimics "{joint.mimic.leader}". Name that joint instead.')
        return self._checked(key, weights)

    def _checked(self, key: str, weights: Mapping[str, float]) -> dict[str, float]:
        weights = {joint: weight for joint, weight in weights.items() if not math.isclose(weight, 0, abs_tol=1e-9)}
        if not weights:
            raise BadKey(key, "every weight is 0. Give a joint a weight, such as 1.")
        if len(owners := {self._limb_of.get(joint, "no limb") for joint in weights}) > 1:
            raise BadKey(
                key,
                f"this ties together joints of {' and '.join(sorted(owners))}, but each limb is solved on its own. "
                "Use the joints of one limb.",
            )
        return weights

    def _require_full_rank(self) -> None:
        _, strengths, directions = np.linalg.svd(self.matrix / list(self.scale.values()))
        rank = int((strengths > 1e-9 * strengths[0]).sum())
        if rank < len(self.names):
            loose = [
                name for name, parts in zip(self.names, directions[rank:].T, strict=True) if abs(parts).max() > 1e-6
            ]
            raise BadKey(
                "servos",
                f"the servos do not determine {', '.join(loose)}: these could move while every servo stands still. "
                "Add a servo, correct the weights under `joints`, or make a joint that follows another mimic it.",
            )


def _limb_of_each_joint(chains: Mapping[str, Chain]) -> dict[str, str]:
    limb_of: dict[str, str] = {}
    for limb, chain in chains.items():
        for joint in chain.joint_names:
            if (other := limb_of.setdefault(joint, limb)) != limb:
                raise BadKey(
                    f"limbs.{limb}",
                    f'it shares the joint "{joint}" with limb "{other}", so moving one would move the other. '
                    "Keep one of the two limbs, or make that joint fixed.",
                )
    return limb_of
