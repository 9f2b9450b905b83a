"""Fitting a gait to a robot: its lift from the size, its timing from the servos, and its stride from the reach."""

import math

import msgspec
import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.scene import Scene
from elastiq.kinematics.bodies import centres_of_mass
from elastiq.kinematics.frames import link_poses
from elastiq.kinematics.jacobian import tip_jacobians
from elastiq.kinematics.tree import Vector
from elastiq.motion.gait.patterns import Stance
from elastiq.motion.gait.plane import ZERO, velocity_at
from elastiq.motion.gait.rehearsal import Rehearsal, run_cycle
from elastiq.motion.gait.state import Order, Timing
from elastiq.motion.moves import Refusal, Refused
from elastiq.robot.masses import Masses
from elastiq.robot.model import Robot
from elastiq.robot.schema import GaitTable

GRAVITY_M_S2 = 9.81
# Lengths are in legs: the distance from hip to foot when standing.
LIFT_LEGS, TROT_LIFT_LEGS, STRIDE_LEGS = 0.16, 0.075, 0.6
# Times are in units of sqrt(height / g), in which a body that is off balance falls e times further.
SHORTEST_SWING, LONGEST_TROT_SWING, DOWN, CALM_TROT_DOWN = 1.5, 2.0, 0.5, 1.4
TROT_SURGE = 0.05
LONGEST_SWING_S = 8.0
SWING_GROWTH = 1.12
WORTH_A_LONGER_SWING = 1.02
ACCEL_M_S2, TROT_ACCEL_M_S2 = 0.05 * GRAVITY_M_S2, 0.025 * GRAVITY_M_S2
ACCEL_SHARE = 0.15  # of a swinging foot's, which is what slow servos can spare
SAFE_MARGIN_RADII = 0.2
LEANING_STRIDE_WIDTHS = 0.45
LEAN_STRIDES = 0.25  # what walking backward adds to a lean
STEEPEST_DEG = 15
SLOPE_RISES_RADII = (0.0, 0.3, -0.3, 0.6)
BRISK_SHARE = 0.95
HALVINGS = 6
_FAST = 1e3


class Gait(msgspec.Struct, frozen=True):
    name: str
    timing: Timing
    top_velocity: Vector  # each of the three alone, whichever way is slower, with no body pose
    trim_gains: Floats  # how the trim's x and y change with the body's z, roll, pitch and yaw


def warm_up() -> None:
    """Load every library that fitting a gait needs."""
    for entry in run_cycle, centres_of_mass, tip_jacobians:
        entry.bind()


class Fitter:
    def __init__(self, robot: Robot, stance: Stance, scene: Scene, period_s: float) -> None:
        self._robot, self._stance, self._period_s = robot, stance, period_s
        self.rehearsal, self._masses = Rehearsal(robot, stance, scene, period_s), Masses(robot)
        links = link_poses(robot.tree, dict(zip(robot.joint_names, stance.joints.tolist(), strict=True)))
        into_base = np.linalg.inv(links[stance.legs[0].chain.base])
        hips = np.array([(into_base @ links[leg.chain.moving_joints[0].child])[:3, 3] for leg in stance.legs])
        self.leg_m = float(np.linalg.norm(stance.feet - hips, axis=1).min())
        height_m = max(self._masses.centre(stance.joints)[2] - stance.middle[2], self.leg_m / 2)
        self._rises_m = [radii * stance.radius_m for radii in SLOPE_RISES_RADII]
        self._fall_s = math.sqrt(height_m / GRAVITY_M_S2)

    def fit(self, name: str) -> Gait:
        """Raises Refused if the robot cannot step in this gait. A lift that the file leaves open may be lowered."""
        table = self._robot.gaits.get(name, GaitTable())
        lift_m = (TROT_LIFT_LEGS if name == "trot" else LIFT_LEGS) * self.leg_m
        for lift in [table.lift_mm / 1000] if table.lift_mm else [lift_m, 0.8 * lift_m, 0.6 * lift_m]:
            timing, flaw = self._fastest(name, table, lift)
            if timing is not None:
                timing.slope_rise_m, timing.steepest = self._for_slopes(timing) if self._robot.imu else (0.0, 0.0)
                tops = [min(self._top(timing, axis, sign) for sign in (1, -1)) for axis in range(3)]
                timing.brisk_m_s = BRISK_SHARE * min(tops[0], tops[1], tops[2] * self._stance.radius_m)
                return Gait(name, timing, (tops[0], tops[1], tops[2]), self._trim_gains(name)[:, 1:])
        mend = f"Set [gaits.{name}], or a [poses.stand] that leaves the legs room to move"
        if keys := [key for key in ("lift_mm", "swing_s", "down_s", "stride_mm") if getattr(table, key) is not None]:
            mend = f"Change or remove {', '.join(keys)} in [gaits.{name}], or choose another gait"
        raise Refused(Refusal.UNSUPPORTED, f"this robot cannot step in the gait '{name}': {flaw}. {mend}")

    def share(self, order: Order, slope: Vector = ZERO, known: float = 0.0) -> float:
        """How much of an order's velocity the robot can keep up, from 0 to 1.

        `known` is a share that works, and that is within a factor of 2 of the most.
        """
        timing, velocity = order.timing, np.array(order.velocity)
        fastest_m_s = max(math.hypot(*velocity_at(foot, order.velocity)) for foot in self._stance.feet.tolist())
        stance_s = timing.beats * (timing.down_s + timing.swing_s) - timing.swing_s
        most = timing.stride_m / stance_s / fastest_m_s if fastest_m_s else math.inf

        def works(share: float) -> bool:
            return not self.rehearsal.flaw(order.replace(velocity=share * velocity), slope)

        if known:
            most = max(min(most, 2.0 * known), known)
        low, high = known, min(most, 1.0)
        if high < 2.0 * (known or 1.0) and works(high):
            return high
        high = most if most < math.inf else 0.0  # not 1, so that asking for more never gives another answer
        for _ in range(HALVINGS - 2 if known else HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if middle < 1.0 and works(middle) else (low, middle)
        return low

    def _for_slopes(self, timing: Timing) -> tuple[float, float]:
        """The `slope_rise_m` that allows the steepest slope, and that slope.

        Later gaits keep the first one's rise, so that the body does not jump at a change.
        """
        steepest = {rise_m: self._steepest(timing.replace(slope_rise_m=rise_m)) for rise_m in self._rises_m}
        self._rises_m = [max(steepest, key=steepest.__getitem__)]
        return self._rises_m[0], max(steepest.values())

    def _steepest(self, timing: Timing) -> float:
        """The most slope, whichever way, on which the robot can still step."""
        ways = [(math.cos(angle), math.sin(angle)) for angle in np.arange(8) * math.tau / 8]
        for rise in map(math.tan, map(math.radians, range(STEEPEST_DEG, 0, -2))):
            if not any(self.rehearsal.flaw(Order(timing=timing), (rise * x, rise * y, 0.0)) for x, y in ways):
                return rise
        return 0.0

    def _top(self, timing: Timing, axis: int, sign: int) -> float:
        return _FAST * self.share(Order(timing=timing, velocity=sign * _FAST * np.eye(3)[axis]))

    def _fastest(self, name: str, table: GaitTable, lift_m: float) -> tuple[Timing | None, str | None]:
        """A short swing spends the servos on the lift, and a long one wastes time. Find the best between them."""
        trim = *self._trim_gains(name)[:, 0].tolist(), 0.0
        best, best_m_s, flaw = None, 0.0, None
        for swing_s in [self._in_ticks(table.swing_s)] if table.swing_s else self._swings_s(name):
            timing = self._timing(name, table, lift_m, swing_s).replace(trim=trim)
            if flaw := self.rehearsal.flaw(Order(timing=timing)):
                continue
            speed_m_s = self._top(timing, 0, 1)
            if speed_m_s > WORTH_A_LONGER_SWING * best_m_s:
                best, best_m_s = timing, speed_m_s
            elif best is not None:
                break
        return best, flaw or "it could only step on the spot"

    def _swings_s(self, name: str) -> list[float]:
        """A trot has no third foot to stand on, so it must have its feet down again before it topples."""
        longest_s = LONGEST_TROT_SWING * self._fall_s if name == "trot" else LONGEST_SWING_S
        swings_s = [self._in_ticks(SHORTEST_SWING * self._fall_s)]
        while (longer_s := self._in_ticks(max(SWING_GROWTH * swings_s[-1], swings_s[-1] + self._period_s))) < longest_s:
            swings_s.append(longer_s)
        return swings_s

    def _timing(self, name: str, table: GaitTable, lift_m: float, swing_s: float) -> Timing:
        stance, pattern = self._stance, np.array(self._stance.patterns[name])
        accel = min(
            TROT_ACCEL_M_S2 if name == "trot" else ACCEL_M_S2, ACCEL_SHARE * 2 * math.pi**2 * lift_m / swing_s**2
        )
        stride_m = table.stride_mm / 1000 if table.stride_mm else STRIDE_LEGS * self.leg_m
        beats, margin_m, down_s = pattern.max() + 1, 0.0, DOWN * self._fall_s
        if name != "trot" and self._leans(name):
            if table.stride_mm is None:  # or after a reversal, the feet that are down could be nearly in line
                stride_m = min(stride_m, LEANING_STRIDE_WIDTHS * stance.width_m)
            margin_m = SAFE_MARGIN_RADII * stance.radius_m
            shift_m = 2 * (margin_m - stance.margin_m(name)) + LEAN_STRIDES * stride_m  # from one side to the other
            down_s = math.sqrt(2 * shift_m / accel)  # at twice that acceleration, there and to rest
        down_s = self._in_ticks(down_s if table.down_s is None else table.down_s)
        is_free = name == "trot" and table.down_s is None
        return Timing(
            pattern=list(stance.patterns).index(name),
            beats=beats,
            down_s=down_s,
            calm_down_s=self._in_ticks(CALM_TROT_DOWN * self._fall_s) if is_free else down_s,
            swing_s=swing_s,
            lift_m=lift_m,
            stride_m=stride_m,
            surge_s=TROT_SURGE * self._fall_s if name == "trot" else 0.0,
            accel_m_s2=accel,
            margin_m=margin_m,
        )

    def _leans(self, name: str) -> bool:
        return self._stance.margin_m(name) < SAFE_MARGIN_RADII * self._stance.radius_m

    def _trim_gains(self, name: str) -> Floats:
        """The shift in x and y that puts the centre of mass over the middle of the feet.

        The columns are for standing, then for a unit of z, roll, pitch and yaw. The legs' own mass stays partly behind
        when the body moves, so each motion is tried.
        """
        stance, probe = self._stance, 1e-4
        if not self._leans(name):
            return np.zeros((2, 5))
        centre, moves = self._masses.centre(stance.joints), []
        inverses = [np.linalg.pinv(leg.chain.jacobian(stance.joints[leg.columns])[:3]) for leg in stance.legs]
        for shift, turn in probe * np.eye(6).reshape(6, 2, 3):
            joints = stance.joints.copy()
            for leg, inverse, foot in zip(stance.legs, inverses, stance.feet, strict=True):
                joints[leg.columns] -= inverse @ (shift + np.cross(turn, foot))
            moves.append((self._masses.centre(joints) - centre + shift + np.cross(turn, centre))[:2] / probe)
        gains: Floats = np.linalg.pinv(np.transpose(moves[:2])) @ -np.transpose(
            [(centre - stance.middle)[:2], *moves[2:]]
        )
        return gains

    def _in_ticks(self, time_s: float) -> float:
        return max(round(time_s / self._period_s), 1) * self._period_s
