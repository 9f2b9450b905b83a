"""Refusing a move that would tip the robot over, and finding how hard each servo works to hold it up."""

import math

import msgspec
import numpy as np

from elastiq.arrays import Floats
from elastiq.motion.moves import Refusal, Refused
from elastiq.motion.statics import Statics, Support, Wrench, falls_on, holding_efforts, stands
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.native import dtype_of
from elastiq.robot.masses import Masses
from elastiq.robot.model import Robot, Servo

MIN_FEET = 3
HOT_SHARE = 0.5  # of its stall torque; a servo that holds more for long overheats
_WAYS = ("forward", "forward and left", "left", "back and left", "back", "back and right", "right", "forward and right")


def _statics(robot: Robot, masses: Masses, on_feet: bool) -> Statics:
    """It can rest on its feet and on its legs' joints, of which the hips stand for its belly."""
    feet = [masses.skeleton.point(limb.chain.tip) for limb in robot.limbs if limb.planted and on_feet]
    points = [(foot.body, foot.xyz) for foot in feet]
    for foot in feet:
        body = foot.body
        while body:
            points.append((body, (0.0, 0.0, 0.0)))
            body = masses.skeleton.hinges[body - 1].parent
    supports = np.zeros(len(points), dtype_of(Support))
    for support, (body, xyz) in zip(supports, points, strict=True):
        support["body"], support["xyz"] = body, xyz
    joints = len(robot.park)
    return Statics(
        tree=masses.tree,
        supports=supports,
        feet=len(feet),
        joints=joints,
        top_speed_rad_s=math.radians(max(servo.max_speed_dps for servo in robot.servos)),
        sample=np.zeros(joints + BODY_COLUMNS),
        wrenches=np.zeros(len(masses.bodies), dtype_of(Wrench)),
    )


def _on_its_feet(robot: Robot) -> Statics | None:
    """None for one on a stand, and for a hand or a set of arms: at park, their tips are not under them."""
    if robot.safety.on_stand or sum(limb.planted for limb in robot.limbs) < MIN_FEET:
        return None
    statics = _statics(robot, Masses(robot), on_feet=True)
    for joints in robot.park, robot.pose("stand") if "stand" in robot.poses else robot.park:
        if stands(statics, joints):
            feet = np.array([statics.supports[foot].place for foot in range(statics.feet)])
            if ((feet - statics.centre) @ statics.up).max() < 0.0:
                return statics
    return None


class Balance:
    def __init__(self, statics: Statics) -> None:
        self._statics, self._falls_on = statics, falls_on.bind(statics)

    @classmethod
    def of(cls, robot: Robot) -> "Balance | None":
        statics = _on_its_feet(robot)
        return None if statics is None else cls(statics)

    def check(self, start: Floats, path: Floats) -> None:
        """Any move is allowed to a robot that has already fallen, since it may be the way back."""
        if self._falls_on(start, path):
            x, y, _ = self._statics.lean
            way = round(math.atan2(y, x) / math.tau * len(_WAYS))
            raise Refused(
                Refusal.TARGET,
                f"the robot would tip over {_WAYS[way]}: its centre of mass would pass the feet that are down. "
                f"Move less or slower, or first shift the body {_WAYS[way - len(_WAYS) // 2]}. "
                "On a stand, set safety.on_stand = true",
            )


class Load(msgspec.Struct, frozen=True):
    servo: Servo
    torque_nm: float
    at_s: float

    @property
    def share(self) -> float:
        return self.torque_nm / self.servo.stall_torque_nm


class Loads:
    """The worst torque that each servo needs to hold the robot still, over all the poses that it is shown."""

    def __init__(self, robot: Robot) -> None:
        masses = Masses(robot)
        self.is_estimate = bool(masses.estimated - {0})
        self._servos = robot.servos
        self._efforts = holding_efforts.bind(_on_its_feet(robot) or _statics(robot, masses, on_feet=False))
        self._to_servos = np.linalg.pinv(np.radians(robot.coupling))  # by virtual work, efforts = torques @ coupling
        self._bearing = [row[[hinge.column for hinge in masses.skeleton.hinges]].any() for row in robot.coupling]
        self._worst_nm, self._at_s = np.zeros(len(robot.servos)), np.zeros(len(robot.servos))

    def torques_nm(self, joints: Floats) -> Floats:
        """A row of the servos' for each row of joints."""
        efforts = np.zeros(joints.shape)
        self._efforts(np.ascontiguousarray(joints), efforts)
        torques: Floats = efforts @ self._to_servos
        return torques

    def add(self, joints: Floats, ends_s: float, period_s: float) -> None:
        torques = np.abs(self.torques_nm(joints))
        worse = torques.max(axis=0) > self._worst_nm + 1e-9
        self._at_s[worse] = (ends_s - period_s * (len(joints) - 1 - torques.argmax(axis=0)))[worse]
        self._worst_nm[worse] = torques.max(axis=0)[worse]

    def report(self) -> str:
        """Lines of text, or none if nothing has moved."""
        if not self._worst_nm.any():
            return ""
        loads = self.worst()
        width = max(len(load.servo.name) for load in loads)
        text = f"Worst holding loads{', from estimated masses' * self.is_estimate}:\n"
        for load in loads:
            remark = ": it would stall" if load.share >= 1 else ": it would run hot" if load.share > HOT_SHARE else ""
            text += f"  {load.servo.name:{width}}  {load.torque_nm:5.2f} of {load.servo.stall_torque_nm:g} N m"
            text += f"  {100 * load.share:3.0f} %  at {load.at_s:.1f} s{remark}\n"
        if any(load.share > HOT_SHARE for load in loads):
            text += "Keep the weight nearer to those joints, or check mass_g and stall_torque_nm in the robot file.\n"
        return text

    def worst(self) -> list[Load]:
        """Of the servos that move a limb, and so not of a gripper's."""
        loads = map(Load, self._servos, self._worst_nm.tolist(), self._at_s.tolist())
        return [load for load, bearing in zip(loads, self._bearing, strict=True) if bearing]
