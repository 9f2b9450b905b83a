"""Stepping the model from the pulses that the emulated chips put out."""

import math
import mmap

import mujoco
import numpy as np

from elastiq.arrays import Floats
from elastiq.hardware.buses import EmulatedBuses
from elastiq.hardware.emulated_imu import EmulatedImu, emulate_imu
from elastiq.hardware.imu import address_of
from elastiq.kinematics.frames import rotation_from_rpy, rpy_from_rotation
from elastiq.physics.model import Conditions, build_model
from elastiq.robot.geometry import radians
from elastiq.robot.model import Robot
from elastiq.robot.surroundings import skeleton_of

BASE = 1  # MuJoCo's number for it
AS_WRITTEN = Conditions()
FORCE_NOISE_M_S2, SPIN_NOISE_RAD_S, SPIN_BIAS_RAD_S = 0.03, 0.001, (0.03, -0.02, 0.01)


class World:
    """It has no clock: call `advance` after each tick. The robot is held at park until every servo has had a pulse."""

    def __init__(
        self, robot: Robot, buses: EmulatedBuses, period_s: float, conditions: Conditions = AS_WRITTEN
    ) -> None:
        self.model = model = build_model(robot, conditions, period_s)
        self.data = mujoco.MjData(model)
        self._steps, self._hinges = round(period_s / model.opt.timestep), skeleton_of(robot).hinges
        errors_deg = list(conditions.servo_errors_deg) or [0.0] * len(robot.servos)
        driving = {model.actuator(index).name for index in range(model.nu)}
        self._servos = []
        for servo, error_deg in zip(robot.servos, errors_deg, strict=True):
            if servo.name in driving:
                board, order = robot.boards[servo.board], np.argsort(servo.pulses_us)
                table = np.take(servo.pulses_us, order), np.radians(np.take(servo.degrees, order) + error_deg)
                self._servos.append((buses.chip(board.bus, board.address), servo.channel, *table))
        self._ranges_nm, self._let_go = model.actuator_forcerange.copy(), False
        self._feet = [model.geom(limb.name).id for limb in robot.limbs if limb.planted]
        self._stand_on_floor(robot.park)
        self.shared_pose: Floats = np.frombuffer(mmap.mmap(-1, 6 * 8))  # `pose`, for a process that was forked apart
        self.imu: EmulatedImu | None = None
        self._period_s, self._noise = period_s, np.random.default_rng(0)
        if robot.imu is not None:
            self.imu = buses.bus(robot.imu.bus).sensors[address_of(robot.imu)] = emulate_imu(robot.imu.chip)
            self._imu_mount = rotation_from_rpy(radians(robot.imu.rpy_deg))
        self.advance()

    def advance(self) -> None:
        """One period. A servo that gets no pulse goes limp."""
        widths_us = [chip.pulse_us(channel) for chip, channel, _, _ in self._servos]
        self._let_go |= None not in widths_us
        before = self.data.qvel[:6].copy()
        if self._let_go:
            pulsed = zip(widths_us, self._servos, strict=True)
            self.data.ctrl = [np.interp(width_us or 0.0, *servo[2:]) for width_us, servo in pulsed]
            self.model.actuator_forcerange = self._ranges_nm * [[us is not None] for us in widths_us]
            mujoco.mj_step(self.model, self.data, self._steps)
        self.shared_pose[:] = self.pose
        self._feed_imu(before)

    def _feed_imu(self, velocity_before: Floats) -> None:
        """With the means over the period, as its own filter would give, and an MPU6050's noise and bias."""
        if self.imu is not None and self._feet:
            velocity = self.data.qvel[:6]
            force = self.rotation.T @ ((velocity - velocity_before)[:3] / self._period_s - self.model.opt.gravity)
            spin = (velocity + velocity_before)[3:] / 2
            self.imu.force = (force @ self._imu_mount + self._noise.normal(0, FORCE_NOISE_M_S2, 3)).tolist()
            self.imu.spin = (spin @ self._imu_mount + self._noise.normal(SPIN_BIAS_RAD_S, SPIN_NOISE_RAD_S)).tolist()

    @property
    def rotation(self) -> Floats:
        """The base's, in the floor's frame."""
        rotation: Floats = self.data.xmat[BASE].reshape(3, 3)
        return rotation

    @property
    def pose(self) -> tuple[float, ...]:
        """The base's x, y, z, roll, pitch and yaw, in the floor's frame."""
        return (*self.data.xpos[BASE].tolist(), *rpy_from_rotation(self.rotation))

    @property
    def tilt_rad(self) -> float:
        """Of the base, from the true vertical."""
        gravity = self.model.opt.gravity
        return math.acos(min(-gravity @ self.rotation[:, 2] / math.hypot(*gravity), 1.0))

    @property
    def feet(self) -> Floats:
        """The lowest point of each, in the floor's frame."""
        feet: Floats = self.data.geom_xpos[self._feet] - self.model.geom_size[self._feet, :1] * [0, 0, 1]
        return feet

    @property
    def scraping(self) -> bool:
        """Something other than a foot is on the floor."""
        return not set(self.data.contact.geom2.tolist()).issubset(self._feet)

    def _stand_on_floor(self, joints: Floats) -> None:
        model, data = self.model, self.data
        data.qpos[-len(self._hinges) :] = [hinge.multiplier * joints[hinge.column] for hinge in self._hinges]
        mujoco.mj_forward(model, data)
        if self._feet:
            spheres = model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE
            data.qpos[2] = -(data.geom_xpos[1:, 2] - np.where(spheres, *model.geom_size.T[[0, 2]])[1:]).min()
            mujoco.mj_forward(model, data)
