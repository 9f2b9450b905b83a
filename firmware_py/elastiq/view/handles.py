"""What the user drags and types: the tips, the joints, the body and the walk. The page sends only how far."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.client import Client, CommandRefused
from elastiq.errors import InputError
from elastiq.gcode.reports import POSE_SCALE, GaitInfo
from elastiq.gcode.text import index_of_name
from elastiq.kinematics.frames import rotation_about, rotation_from_rpy, rpy_from_rotation, transform, unit_axis
from elastiq.motion.curves import UPRIGHT
from elastiq.motion.facing import Facing
from elastiq.motion.moves import Angles
from elastiq.robot.model import Limb, Robot
from elastiq.view.driver import Aim, Driver
from elastiq.view.geometry import joint_range
from elastiq.view.scene import Scene, World, listed
from elastiq.view.standing import UP
from elastiq.view.tabs import Request, Tab

BODY_AXES = "Forward", "Left", "Up", "Roll", "Pitch", "Yaw"
MAX_TILT_DEG = 25.0
JOG_M_S, BODY_M_S = 0.05, 0.06
SPIN_S = 0.5  # a continuous servo turns for this long after the page last asked


class Ring(NamedTuple):
    name: str
    axis: Floats  # in the base frame
    angle: float  # as shown
    turn: Callable[[int, float], Aim]  # a page's aim, for a turn by so many radians


class Grip(NamedTuple):
    """A limb as it was when a drag began."""

    drag: tuple[int, int]
    tip: Floats
    from_world: Floats
    rings: Mapping[str, Ring]


class Handles:
    def __init__(self, robot: Robot, driver: Driver, scene: Scene, world: World) -> None:
        self._robot, self._driver, self._scene, self._world = robot, driver, scene, world
        self._facings = {limb.name: Facing(robot, limb) for limb in robot.limbs if limb.goal in ("pitch", "axis")}
        self._grip: Grip | None = None
        self._body: list[float] | None = None  # the pose that it is heading for
        self._gait: GaitInfo | None = None
        if driver.status.velocity is not None:
            try:
                self._gait = driver.client.gait()
            except CommandRefused as refusal:  # which is why the page has no Walk tab
                driver.message = refusal.reason

    def layout(self) -> dict[str, Any]:
        """Each slider's name, unit and ends."""
        robot = self._robot
        joints = [
            _slider(name, robot.joint_unit(index), *(robot.joint_scale[index] * np.array(joint_range(robot, index))))
            for index, name in enumerate(robot.joint_names)
        ]
        body, feet = [], [limb for limb in robot.limbs if limb.planted]
        if sum(1 if limb.goal == "position" else 3 for limb in feet) >= 3:  # enough to fix the body's pose
            shift_mm = 10 * round(30 * max(limb.chain.reach_m for limb in feet)) or 10
            body = [_slider(name, "mm", -shift_mm, shift_mm) for name in BODY_AXES[:3]]
            body += [_slider(name, "deg", -MAX_TILT_DEG, MAX_TILT_DEG) for name in BODY_AXES[3:]]
        return {
            "limbs": [limb.name for limb in robot.limbs],
            "joints": joints,
            "body": body,
            "spinners": [_slider(servo.name, "%", -100, 100) for servo in robot.continuous_servos],
            "gaits": self._gait.gaits if self._gait else [],
        }

    def section(self) -> dict[str, Any]:
        driver, robot, status = self._driver, self._robot, self._driver.status
        if status.at_rest and not driver.aiming:
            self._body = None
        tips = {}
        for limb in robot.limbs:
            rings = [
                {"name": ring.name, "axis": listed(ring.axis), "degrees": round(math.degrees(ring.angle), 1)}
                for ring in self._rings(limb)
            ]
            tips[limb.name] = {"at": listed(np.array(status.tips[limb.name][:3])), "rings": rings}
        return {
            "tips": tips,
            "refused": driver.out_of_reach,
            "joints": listed(robot.joint_scale * list(status.joints.values())),
            "body": listed(np.multiply(status.body or 0.0, POSE_SCALE)),
            "spinners": [100 * status.speeds.get(servo.name, 0.0) for servo in robot.continuous_servos],
            "gait": self._gait and self._gait.name,
            "velocity": status.velocity,
        }

    def drag(self, tab: Tab, request: Request) -> None:
        """By `vector` along the picture's level axes, or by `value` about the ring of that `name`."""
        limb, grip = self.limb(request), self._grip
        if grip is None or grip.drag != (tab.number, request.drag):
            tip, rings = np.array(self._driver.status.tips[limb.name][:3]), {r.name: r for r in self._rings(limb)}
            self._grip = grip = Grip((tab.number, request.drag), tip, self._world.base[:3, :3].T, rings)
        if request.name in grip.rings:
            aim = grip.rings[request.name].turn(tab.number, math.radians(request.value))
        else:
            aim = Aim(tab.number, {limb.name: (grip.tip + grip.from_world @ request.vector / 1000).tolist()})
        self._driver.aim(aim, request.halts)

    def step(self, _: Tab, request: Request) -> None:
        limb, step = self.limb(request), self._world.base[:3, :3].T @ request.vector / 1000
        self._driver.move(lambda client: client.jog(step, JOG_M_S, limb.name))

    def set_joint(self, tab: Tab, request: Request) -> None:
        scale = self._robot.joint_scale[index_of_name(request.name, self._robot.joint_names, "joint")]
        self._driver.aim(Aim(tab.number, joints={request.name: request.value / scale}), request.halts)

    def set_body(self, tab: Tab, request: Request) -> None:
        """The service keeps the body's pose, so that a tilt outlasts a move of one foot."""
        driver, axis = self._driver, index_of_name(request.name, BODY_AXES, "axis")
        self._body = pose = list(self._body or driver.status.body or (0.0,) * 6)
        pose[axis] = request.value / POSE_SCALE[axis]
        aim = Aim(tab.number, once=lambda client: client.body(pose, BODY_M_S), needs_rest=not driver.is_walking)
        driver.aim(aim, request.halts)

    def spin(self, tab: Tab, request: Request) -> None:
        speeds = {request.name: request.value / 100}
        self._driver.aim(Aim(tab.number, once=lambda client: client.spin(speeds, SPIN_S)), request.halts)

    def walk(self, tab: Tab, request: Request) -> None:
        """At these shares of the gait's top speeds. Nothing here repeats it, so it ends with the page's silence."""
        if self._gait is None:
            raise InputError("this robot cannot walk")
        forward, left, turn = np.multiply(request.vector, self._gait.top_velocity).tolist()
        self._driver.aim(Aim(tab.number, once=lambda client: client.walk(forward, left, turn)), request.halts)

    def set_gait(self, _: Tab, request: Request) -> None:
        def change(client: Client) -> None:
            self._gait = client.gait(request.name)

        self._driver.do(change)

    def level_of(self, limb: Limb) -> tuple[float, float | None]:
        """The tip's height, and its slope if it keeps one."""
        slope = next((ring.angle for ring in self._rings(limb) if ring.name in ("Slope", "Pitch")), None)
        return self._driver.status.tips[limb.name][2], slope

    def limb(self, request: Request) -> Limb:
        return self._robot.limbs[index_of_name(request.limb, [limb.name for limb in self._robot.limbs], "limb")]

    def _rings(self, limb: Limb) -> Iterator[Ring]:
        """One for each way that this limb can turn its tool while its tip stays."""
        status = self._driver.status
        xyz, rpy = status.tips[limb.name][:3], status.tips[limb.name][3:]
        rotation = rotation_from_rpy(rpy)

        def ring(name: str, axis: Floats, angle: float, angles: Callable[[float], Angles]) -> Ring:
            return Ring(name, axis, angle, lambda page, by: Aim(page, {limb.name: (*xyz, *angles(by))}))

        def about(axis: Floats) -> Callable[[float], Angles]:
            return lambda by: rpy_from_rotation(rotation_about(axis, by) @ rotation)

        if limb.goal == "pose":
            for name, axis, angle in zip(BODY_AXES[3:], np.eye(3), rpy, strict=True):
                yield ring(name, axis, angle, about(axis))
        if (facing := self._facings.get(limb.name)) is None:
            return
        _, slope, heading = facing.untwisted(transform(rotation, xyz))

        def sloped(by: float) -> Angles:
            return None, slope + by, heading if limb.goal == "axis" and abs(math.sin(slope + by)) > UPRIGHT else None

        yield ring("Slope", np.array([-math.sin(heading), math.cos(heading), 0.0]), slope, sloped)
        if limb.goal == "axis" and abs(math.sin(slope)) > UPRIGHT:
            yield ring("Heading", UP, heading, lambda by: (None, slope, heading + by))
        if facing.twister is not None:
            name, joint = limb.chain.joint_names[facing.twister], limb.chain.moving_joints[-1]
            frame, now = (
                self._scene.link_poses(np.array(list(status.joints.values())))[joint.child],
                status.joints[name],
            )
            yield Ring(name, frame[:3, :3] @ unit_axis(joint), now, lambda page, by: Aim(page, joints={name: now + by}))


def _slider(name: str, unit: str, lower: float, upper: float) -> dict[str, Any]:
    lower, upper = math.ceil(10 * lower - 1e-9) / 10, math.floor(10 * upper + 1e-9) / 10
    return {"name": name, "unit": unit.replace("deg", "°"), "lower": lower, "upper": max(upper, lower)}
