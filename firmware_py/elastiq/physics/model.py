"""A MuJoCo model of a robot file: its bodies and masses, its servos, and a floor."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from elastiq.motion.gait.patterns import STANDING_POSE
from elastiq.robot.masses import Masses
from elastiq.robot.model import Robot

GRAVITY_M_S2 = 9.81
FULL_TORQUE_ERROR_RAD = math.radians(5)
ROTOR_KG_M2_A_NM = 0.002  # the motor's inertia, seen through the gears, for each N m of stall torque
FOOT_RADIUS_REACHES, LINK_RADIUS_REACHES, BODY_HALF_HEIGHT_REACHES = 0.03, 0.02, 0.06
LONGEST_STEP_S = 0.002


class Conditions(NamedTuple):
    """How the world differs from what the robot file says."""

    friction: float = 0.8  # rubber on a hard floor
    slope_rad: float = 0.0  # the floor rises toward +x
    mass_factors: Sequence[float] = ()  # for each rigid body, the base first
    servo_errors_deg: Sequence[float] = ()


def build_model(robot: Robot, conditions: Conditions, period_s: float) -> Any:
    """Parts meet only the floor. A robot with no planted limb is bolted down, and meets nothing.

    The world's frame is the floor's, so a slope tilts gravity. Body k + 1 is the skeleton's body k.
    """
    spec, masses = mujoco.MjSpec(), Masses(robot)
    spec.compiler.degree = False
    spec.option.integrator, spec.option.cone = mujoco.mjtIntegrator.mjINT_IMPLICITFAST, mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.timestep = period_s / math.ceil(period_s / LONGEST_STEP_S)
    spec.option.gravity = -GRAVITY_M_S2 * np.array([math.sin(conditions.slope_rad), 0, math.cos(conditions.slope_rad)])
    spec.option.impratio = 10  # or feet creep down a slope that friction would hold them on
    geom = spec.default.geom
    geom.friction[0], geom.conaffinity, geom.solref[0] = conditions.friction, 0, 0.005
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], conaffinity=1)
    reach_m = min(limb.chain.reach_m for limb in robot.limbs)

    bodies = [spec.worldbody.add_body()]
    for index, hinge in enumerate(masses.skeleton.hinges):
        bodies.append(bodies[hinge.parent].add_body(pos=hinge.translation, quat=hinge.rotation))
        kind = mujoco.mjtJoint.mjJNT_SLIDE if hinge.slides else mujoco.mjtJoint.mjJNT_HINGE
        bodies[-1].add_joint(name=f"hinge {index}", type=kind, axis=[0, 0, 1])
    hips = np.array([hinge.translation for hinge in masses.skeleton.hinges if hinge.parent == 0])
    half_size_m = np.ptp(hips, axis=0) / 2 + reach_m * np.array([0.01, 0.01, BODY_HALF_HEIGHT_REACHES])
    for index, (body, mass) in enumerate(zip(bodies, masses.bodies, strict=True)):
        body.mass = mass.kilograms * (conditions.mass_factors[index] if len(conditions.mass_factors) else 1.0)
        gyration_m2 = (half_size_m @ half_size_m - half_size_m**2) / 3 if index == 0 else [(reach_m / 12) ** 2] * 3
        body.ipos, body.inertia, body.explicitinertial = mass.centre, body.mass * np.array(gyration_m2), True

    if legs := [limb for limb in robot.limbs if limb.planted]:
        bodies[0].add_freejoint()
        middle = (hips.min(axis=0) + hips.max(axis=0)) / 2
        bodies[0].add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=middle, size=half_size_m)
    standing = robot.pose(STANDING_POSE if STANDING_POSE in robot.poses else "park")
    for leg in legs:  # the tip is the sole, so the ball is above it
        above = FOOT_RADIUS_REACHES * reach_m * leg.chain.forward(standing[leg.columns])[2, :3]
        foot = masses.skeleton.point(leg.chain.tip, tuple(above))
        bodies[foot.body].add_geom(name=leg.name, pos=foot.xyz, size=[FOOT_RADIUS_REACHES * reach_m])
        for rod in masses.skeleton.rods(leg.chain, LINK_RADIUS_REACHES * reach_m, {}):
            if rod.end.body and rod.end != masses.skeleton.point(leg.chain.tip):  # a rod is lowest at an end
                bodies[rod.end.body].add_geom(pos=rod.end.xyz, size=[rod.radius_m])
    _add_servos(spec, robot, masses)
    return spec.compile()


def _add_servos(spec: Any, robot: Robot, masses: Masses) -> None:
    """A servo pulls in proportion to its error, up to its stall torque, less a drag that equals that at its top speed.

    Each acts on a tendon whose length is its angle, so gears and linkages need nothing more.
    """
    leaders: dict[int, tuple[str, float]] = {}
    for index, hinge in enumerate(masses.skeleton.hinges):
        name = f"hinge {index}"
        leader, multiplier = leaders.setdefault(hinge.column, (name, hinge.multiplier))
        if leader != name:
            mimic = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=leader)
            mimic.data[:2] = 0.0, hinge.multiplier / multiplier
            mimic.solref[0], mimic.solimp[:2] = 2 * LONGEST_STEP_S, 0.9999  # a linkage does not give
    for servo, weights in zip(robot.servos, np.radians(robot.coupling), strict=True):
        if driven := [column for column in np.flatnonzero(weights).tolist() if column in leaders]:
            stall_nm = servo.stall_torque_nm
            drag = stall_nm / math.radians(servo.max_speed_dps)
            tendon = spec.add_tendon(name=servo.name, damping=drag, armature=ROTOR_KG_M2_A_NM * stall_nm)
            for column in driven:
                tendon.wrap_joint(leaders[column][0], weights[column] / leaders[column][1])
            motor = spec.add_actuator(
                name=servo.name, target=servo.name, trntype=mujoco.mjtTrn.mjTRN_TENDON, forcerange=[-stall_nm, stall_nm]
            )
            motor.set_to_position(kp=stall_nm / FULL_TORQUE_ERROR_RAD)
