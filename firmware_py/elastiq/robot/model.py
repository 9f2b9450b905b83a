"""A robot as the rest of Elastiq sees it: checked, in SI units, and unchanging."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.collision.obstacles import Obstacle
from elastiq.collision.skeleton import Shapes
from elastiq.errors import InputError
from elastiq.ik.limits import LinearLimit
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.tree import Tree
from elastiq.robot.geometry import MM_PER_M
from elastiq.robot.presets import presets_folder
from elastiq.robot.schema import (
    STALL_TORQUE_NM,
    BatteryTable,
    BoardSpec,
    CollisionSettings,
    GaitTable,
    GcodeSettings,
    Goal,
    ImuTable,
    InputTable,
    Method,
    MotionSettings,
    OutputTable,
    Relaxation,
    SafetySettings,
    WalkingSettings,
)
from elastiq.robot.tools import Tool

if TYPE_CHECKING:
    from elastiq.ik.solver import Solver

__all__ = ["BoardSpec", "Limb", "Limit", "MotionSettings", "Robot", "SafetySettings", "Servo"]

BODY = "body"  # as `collision.allow` calls the parts that no joint moves
AT_PARK_DEG = 0.5
LIMIT_SLACK = 1e-9  # SI; a value on a limit survives the change of units


def capsule_name(link: str, number: int) -> str:
    """As `collision.allow` calls one of a link's capsules, counting from 1."""
    return f"{link}:{number}"


class Servo(msgspec.Struct, frozen=True):
    name: str
    board: str
    channel: int
    degrees: tuple[float, ...]  # ascending values of `coupling @ q`: the file's angles less `offset_deg`
    pulses_us: tuple[float, ...]
    max_speed_dps: float
    max_accel_dps2: float
    backlash_deg: float = 0.0
    nominal: bool = False
    plain: bool = False
    offset_deg: float = 0.0
    stall_torque_nm: float = STALL_TORQUE_NM

    @property
    def range_us(self) -> tuple[float, float]:
        return min(self.pulses_us), max(self.pulses_us)

    @property
    def steepest_us_deg(self) -> float:
        return float(np.abs(np.diff(self.pulses_us) / np.diff(self.degrees)).max())

    def degrees_at(self, widths_us: Floats) -> Floats:
        order = np.argsort(self.pulses_us)
        degrees: Floats = np.interp(widths_us, np.take(self.pulses_us, order), np.take(self.degrees, order))
        return degrees

    def pulse_at(self, degrees: float) -> float:
        return float(np.interp(degrees, self.degrees, self.pulses_us))


class Limit(msgspec.Struct, frozen=True):
    """A limit in SI units, and how the robot file would state it: `scale * value + offset`, in `unit`."""

    linear: LinearLimit
    scale: float
    unit: str
    offset: float = 0.0

    def complaint(self, value: float) -> str:
        shown, lower, upper = (
            round(self.scale * si + self.offset, 3) + 0.0 for si in (value, self.linear.lower, self.linear.upper)
        )
        return f"{self.linear.name} would be at {shown:g} {self.unit}, outside {lower:g} to {upper:g}"


@dataclass(frozen=True, eq=False, repr=False)
class Limb:
    """A chain of the robot's joints, and how it is solved."""

    name: str
    chain: Chain
    columns: Ints  # where the chain's joints are among the robot's
    goal: Goal
    method: Method
    relaxation: Relaxation
    tolerance_m: float
    tolerance_rad: float
    planted: bool
    link_radius_m: float
    self_collision: bool | None  # None is on, but the solver does not steer by it
    corner_tolerance_m: float
    limits: tuple[LinearLimit, ...]
    obstacles: tuple[Obstacle, ...]
    shapes: Shapes

    def solver(self, **overrides: Any) -> "Solver":
        from elastiq.ik.solver import Solver

        settings: dict[str, Any] = {
            "goal": self.goal,
            "method": self.method,
            "relaxation": "equilibrium" if "method" in overrides else self.relaxation,  # it goes with the method
            "obstacles": self.obstacles,
            "link_radius": self.link_radius_m + self.corner_tolerance_m,  # a rounded corner leaves the checked path
            "shapes": {
                link: [replace(capsule, radius=capsule.radius + self.corner_tolerance_m) for capsule in capsules]
                for link, capsules in self.shapes.items()
            },
            "self_collision": bool(self.self_collision),
            "limits": self.limits,
            "position_tolerance": self.tolerance_m,
            "angle_tolerance": self.tolerance_rad,
        }
        return Solver(self.chain, **(settings | overrides))


@dataclass(frozen=True, eq=False, repr=False)
class Robot:
    """All that a robot file says."""

    name: str
    path: Path
    tree: Tree
    joint_names: tuple[str, ...]
    joint_scale: Floats  # degrees or millimetres per SI unit
    servos: tuple[Servo, ...]
    continuous_servos: tuple[Servo, ...]  # whose `degrees` are speeds, in percent
    coupling: Floats  # servo degrees = coupling @ q
    stated_limits: tuple[Limit, ...]
    limbs: tuple[Limb, ...]
    boards: Mapping[str, BoardSpec]
    tools: tuple[Tool, ...]
    outputs: Mapping[str, OutputTable]  # the plain ones, and then the lines of tools
    obstacles: tuple[Obstacle, ...]
    park: Floats
    poses: dict[str, Mapping[int, float]]  # a running service takes up new ones
    motion: MotionSettings
    safety: SafetySettings
    gcode: GcodeSettings
    collision: CollisionSettings
    shapes: Shapes
    frames: dict[str, str]  # the code of each, such as G55
    inputs: Mapping[str, InputTable]
    buttons: Mapping[str, str]  # the program that each input starts
    boot_program: str | None
    walking: WalkingSettings
    gaits: Mapping[str, GaitTable]
    imu: ImuTable | None
    battery: BatteryTable | None

    @property
    def programs_folder(self) -> Path:
        return self.path.parent / "programs"

    @property
    def all_servos(self) -> tuple[Servo, ...]:
        return self.servos + self.continuous_servos

    @cached_property
    def limits(self) -> tuple[LinearLimit, ...]:
        return tuple(limit.linear for limit in self.stated_limits)

    @cached_property
    def limit_rows(self) -> Floats:
        return np.array([[limit.weights.get(name, 0.0) for name in self.joint_names] for limit in self.limits])

    @cached_property
    def limit_lower(self) -> Floats:
        return np.array([limit.lower for limit in self.limits])

    @cached_property
    def limit_upper(self) -> Floats:
        return np.array([limit.upper for limit in self.limits])

    @cached_property
    def one_sided_limits(self) -> Floats:
        """For kernels, a row for each bound: weights on the joints, then the most that their sum may be."""
        bounds = np.concatenate([self.limit_upper, -self.limit_lower])
        rows: Floats = np.column_stack([np.vstack([self.limit_rows, -self.limit_rows]), bounds])[np.isfinite(bounds)]
        return rows

    @cached_property
    def joint_bounds(self) -> Floats:
        """The lowest and highest values that each joint's own limits allow. Limits on sums may narrow them."""
        bounds = np.full((2, len(self.joint_names)), [[-np.inf], [np.inf]])
        for row, lower, upper in zip(self.limit_rows, self.limit_lower, self.limit_upper, strict=True):
            if len(joints := np.flatnonzero(row)) == 1:
                joint, ends = joints[0], sorted([lower / row[joints[0]], upper / row[joints[0]]])
                bounds[:, joint] = max(bounds[0, joint], ends[0]), min(bounds[1, joint], ends[1])
        return bounds

    @cached_property
    def geometry_sum(self) -> float:
        """Tells apart two files whose lengths, limits or park differ. Unlike a hash, it survives a change of CPU."""
        probe = self.park + np.arange(1, len(self.park) + 1) / 10  # no axis lines up with another
        frames = [limb.chain.forward(probe[limb.columns]).ravel() for limb in self.limbs]
        numbers = np.concatenate([self.park, self.limit_lower, self.limit_upper, *frames])
        numbers = numbers[np.isfinite(numbers)]
        return float(numbers @ np.sqrt(np.arange(2, len(numbers) + 2)))

    def joint_unit(self, index: int) -> Literal["deg", "mm"]:
        return "mm" if self.joint_scale[index] == MM_PER_M else "deg"

    def broken_limit(self, q: Floats) -> str | None:
        """The first limit that the joint values break, in the file's units."""
        values = self.limit_rows @ q
        kept = (values >= self.limit_lower - LIMIT_SLACK) & (values <= self.limit_upper + LIMIT_SLACK)
        if kept.all():
            return None
        first = int(kept.argmin())
        return self.stated_limits[first].complaint(float(values[first]))

    def is_at_park(self, q: Floats) -> bool:
        return bool(np.abs(self.coupling @ (q - self.park)).max() <= AT_PARK_DEG)

    def pose(self, name: str) -> Floats:
        """Every joint's value in a pose, with those that it leaves out at park."""
        q = self.park.copy()
        q[list(self.poses[name])] = list(self.poses[name].values())
        return q

    def joints_at(self, widths_us: Floats) -> Floats:
        """The joints that these pulse widths give: one width a servo, or rows of those."""
        degrees = [servo.degrees_at(widths) for servo, widths in zip(self.servos, widths_us.T, strict=True)]
        joints: Floats = (np.linalg.pinv(self.coupling) @ np.array(degrees)).T
        return joints

    def require_calibrated(self) -> None:
        if nominal := [servo.name for servo in self.servos if servo.nominal]:
            mend = f"`elastiq calibrate {self.path}`"
            if self.path.parent == presets_folder():
                mend = f"`elastiq init robot.toml --preset {self.path.stem}`, then `elastiq calibrate robot.toml`"
            raise InputError(
                f"{self.path}: the pulse widths of {', '.join(nominal)} are nominal, and could drive a servo into its "
                f"stop. Measure or confirm them with {mend}. To try the robot without hardware, add --simulate."
            )
