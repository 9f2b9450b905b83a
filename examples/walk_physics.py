"""Play a trace into MuJoCo, to see whether a gait would carry the robot. Needs the `physics` extra.

    elastiq serve spotmicro --simulate --socket /tmp/robot.sock --trace walk.csv
    python examples/walk_physics.py spotmicro walk.csv

The shape comes from the robot file. The body is free, and only gravity, the floor and the servos act on it.
Each joint is taken to have a servo of its own. Change the figures below to suit your robot.
"""

import argparse
import csv
import math
import sys
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

import elastiq
from elastiq.robot.load import load_robot
from elastiq.robot.model import Robot

BODY_KG = 1.0  # frame, battery and Pi
SERVO_KG, LINK_KG = 0.06, 0.025
LINK_RADIUS_M, FOOT_RADIUS_M, BODY_HALF_HEIGHT_M = 0.008, 0.012, 0.025
FRICTION = 0.8  # rubber on a hard floor

# A standard-size "20 kg" hobby servo. Its torque falls in a line from the stall torque to nothing at its free speed.
STALL_NM = 2.0
FREE_SPEED_RAD_S = math.radians(430)
FULL_TORQUE_ERROR_RAD = math.radians(5)
GEARED_ROTOR_KG_M2 = 0.004

FALLEN_RAD = math.radians(30)
SKIMMING_M = 0.001


class Track(NamedTuple):
    """A row for each tick of the trace, in the floor's frame."""

    time_s: np.ndarray
    body_m: np.ndarray  # (ticks, 3)
    tilt_rad: np.ndarray
    heading_rad: np.ndarray
    feet_m: np.ndarray  # (ticks, limbs, 3)
    feet_axes: np.ndarray  # (ticks, limbs, 3, 3)
    scraping: np.ndarray  # something other than a foot is on the floor

    @property
    def feet_down(self) -> np.ndarray:
        """(ticks, limbs). By height and not by contact, as a foot that is dragged chatters over the floor."""
        return self.feet_m[:, :, 2] < FOOT_RADIUS_M + SKIMMING_M

    @property
    def fell(self) -> bool:
        return bool(self.scraping.any() or self.tilt_rad.max() > FALLEN_RAD)

    @property
    def sliding_share(self) -> float:
        """Of all the way that the feet went over the floor, the share that they slid. Rolling does not count."""
        sole_m = np.array([0, 0, -FOOT_RADIUS_M])
        turned_m = self.feet_axes[1:] @ self.feet_axes[:-1].swapaxes(2, 3) @ sole_m - sole_m
        moves_m = np.linalg.norm((np.diff(self.feet_m, axis=0) + turned_m)[:, :, :2], axis=2)
        return float(moves_m[self.feet_down[:-1] & self.feet_down[1:]].sum() / max(moves_m.sum(), 1e-9))


def build_model(robot: Robot, stall_nm: float = STALL_NM) -> mujoco.MjModel:
    spec = mujoco.MjSpec()
    spec.compiler.degree, spec.compiler.eulerseq = False, "XYZ"  # about fixed axes, as in URDF
    spec.option.integrator, spec.option.cone = mujoco.mjtIntegrator.mjINT_IMPLICITFAST, mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.default.geom.friction[0], spec.default.geom.conaffinity = FRICTION, 0  # parts meet only the floor
    spec.default.geom.solref[0] = 0.005
    shapes = mujoco.mjtGeom
    spec.worldbody.add_geom(type=shapes.mjGEOM_PLANE, size=[0, 0, 1], conaffinity=1)
    body = spec.worldbody.add_body(name="body")
    body.add_freejoint()
    for limb in robot.limbs:
        link, bears_leg = body, False
        for joint in limb.chain.joints:
            if bears_leg and any(joint.xyz):
                link.add_geom(
                    type=shapes.mjGEOM_CAPSULE, fromto=[0, 0, 0, *joint.xyz], size=[LINK_RADIUS_M], mass=LINK_KG
                )
            link = link.add_body(pos=joint.xyz, euler=joint.rpy)
            if joint.kind != "fixed":
                bears_leg = True
                link.add_geom(size=[LINK_RADIUS_M], mass=SERVO_KG)
                damping = stall_nm / FREE_SPEED_RAD_S
                link.add_joint(name=joint.name, axis=joint.axis, damping=damping, armature=GEARED_ROTOR_KG_M2)
        link.add_geom(name=limb.name, size=[FOOT_RADIUS_M], mass=0.005)
    for name in robot.joint_names:
        servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-stall_nm, stall_nm])
        servo.set_to_position(kp=stall_nm / FULL_TORQUE_ERROR_RAD)
    half_length_m, half_width_m, _ = np.abs([limb.chain.joints[0].xyz for limb in robot.limbs]).max(axis=0)
    body.add_geom(type=shapes.mjGEOM_BOX, size=[half_length_m, half_width_m, BODY_HALF_HEIGHT_M], mass=BODY_KG)
    return spec.compile()


def read_trace(robot: Robot, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The time and the joints on each tick that every servo was on, until parking began."""
    rows = []
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row.get("state") == "Parking":
                break
            if all(cells := [row.get("time_s"), *(row.get(f"{servo.name}_us") for servo in robot.servos)]):
                rows.append(cells)
    if not rows:
        raise elastiq.ElastiqError(f"{path}: no row has a pulse for every servo of {robot.name}. Is it that robot's?")
    table = np.array(rows, dtype=float)
    return table[:, 0] - table[0, 0], robot.joints_at(table[:, 1:])


def play(robot: Robot, model: mujoco.MjModel, time_s: np.ndarray, joints: np.ndarray) -> Track:
    data, body = mujoco.MjData(model), model.body("body").id
    feet = [model.geom(limb.name).id for limb in robot.limbs]
    for name, angle in zip(robot.joint_names, joints[0], strict=True):
        data.joint(name).qpos = angle
    mujoco.mj_forward(model, data)
    data.qpos[2] = FOOT_RADIUS_M - data.geom_xpos[feet, 2].min()
    mujoco.mj_forward(model, data)

    rows = []
    for now_s, angles in zip(time_s, joints, strict=True):
        while data.time < now_s:
            mujoco.mj_step(model, data)
        data.ctrl = angles
        axes, touching = data.xmat[body].reshape(3, 3), data.contact.geom2
        tilt, heading = math.acos(min(axes[2, 2], 1.0)), math.atan2(axes[1, 0], axes[0, 0])
        scraping = not np.isin(touching, feet).all()
        feet_m, feet_axes = data.geom_xpos[feet], data.geom_xmat[feet].reshape(-1, 3, 3)
        rows.append((now_s, data.xpos[body].copy(), tilt, heading, feet_m, feet_axes, scraping))
    return Track(*map(np.array, zip(*rows, strict=True)))


def describe(track: Track) -> str:
    forward_m, left_m, _ = track.body_m[-1] - track.body_m[0]
    return (
        f"{'Fell' if track.fell else 'Stayed up'}: {forward_m:.2f} m forward and {left_m:z.2f} m left, turning "
        f"{math.degrees(track.heading_rad[-1]):z.0f} deg. It tilted {math.degrees(track.tilt_rad.max()):.1f} deg at "
        f"most. The feet slid for {track.sliding_share:.0%} of their way."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("robot", help="a robot file, or the name of a preset")
    parser.add_argument("trace", type=Path, help="written by `elastiq serve --trace`")
    options = parser.parse_args()
    try:
        robot = load_robot(options.robot)
        track = play(robot, build_model(robot), *read_trace(robot, options.trace))
    except (elastiq.ElastiqError, OSError) as error:
        sys.exit(f"walk_physics: {error}")
    print(describe(track))
    sys.exit(track.fell)


if __name__ == "__main__":
    main()
