"""The chain that `solve` and `fit` work on: a limb of a robot file or preset, or a bare URDF."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.limits import LinearLimit
from elastiq.kinematics.chain import Chain
from elastiq.robot.load import load_robot
from elastiq.robot.model import Limb, Robot

_URDF_SUFFIXES = (".urdf", ".xacro", ".xml")


@dataclass(frozen=True)
class Mechanism:
    name: str
    chain: Chain
    limb: Limb | None = None
    park: Floats | None = None
    robot: Robot | None = None

    @property
    def limits(self) -> tuple[LinearLimit, ...]:
        return self.limb.limits if self.limb else ()

    @property
    def units(self) -> list[str]:
        return ["mm" if joint.kind == "prismatic" else "deg" for joint in self.chain.independent_joints]

    @property
    def scale(self) -> Floats:
        """`units` per metre or radian."""
        return np.array([1000.0 if unit == "mm" else np.degrees(1.0) for unit in self.units])


def open_mechanism(robot: str, limb: str | None, tip: str | None, base: str | None) -> Mechanism:
    if robot.lower().endswith(_URDF_SUFFIXES):
        if limb is not None:
            raise InputError("A URDF has no limbs. Name its end link with --tip instead of --limb.")
        return Mechanism(Path(robot).name.rsplit(".", 2)[0], Chain.from_urdf(robot, tip, base))
    if tip is not None or base is not None:
        raise InputError("--tip and --base are for a URDF. A robot file names its own tips: choose one with --limb.")
    loaded = load_robot(robot)
    found = [each for each in loaded.limbs if limb is None or each.name.lower() == limb.lower()]
    if len(found) != 1:
        names = ", ".join(each.name for each in loaded.limbs)
        raise InputError(f"{robot}: choose a limb with --limb: {names}." if names else f"{robot}: has no [limbs].")
    name = loaded.path.stem + (f"-{found[0].name}" if len(loaded.limbs) > 1 else "")
    return Mechanism(name, found[0].chain, found[0], loaded.park[found[0].columns], loaded)
