"""What a robot weighs, and where: the file's masses, with an estimate for each rigid body that has none."""

import math

import numpy as np

from elastiq.arrays import Floats
from elastiq.collision.skeleton import Point, Skeleton
from elastiq.kinematics.bodies import MassTree, centres_of_mass
from elastiq.kinematics.forward import Body
from elastiq.kinematics.tree import Mass
from elastiq.native import dtype_of
from elastiq.robot.model import Robot, Servo
from elastiq.robot.surroundings import skeleton_of

STANDARD_SERVO_KG, MICRO_SERVO_KG = 0.06, 0.013
MICRO_SERVO_NM = 0.5  # one that stalls below this is of the MG90S's size
LINK_SERVOS_A_METRE = 3.5  # a printed link of 125 mm weighs 26 g, where the servos are of standard size
LEAST_KG = 0.002  # a bracket

Lump = tuple[Point, float]  # and its kilograms


class Masses:
    """`bodies[k]` is the mass of the skeleton's body k, with its centre in that body's frame. Not thread-safe.

    `estimated` holds the bodies of which the file says nothing.
    """

    def __init__(self, robot: Robot) -> None:
        self.skeleton = skeleton = skeleton_of(robot)
        stated = [
            (skeleton.point(link, mass.centre), mass.kilograms)
            for link, mass in robot.tree.masses.items()
            if link in skeleton.places
        ]
        count = len(skeleton.hinges) + 1
        self.estimated = frozenset(range(count)) - {point.body for point, _ in stated}
        lumps = stated + [lump for lump in _estimate(robot, skeleton) if lump[0].body in self.estimated]
        self.bodies = [_joined([lump for lump in lumps if lump[0].body == body]) for body in range(count)]
        self.kilograms = sum(mass.kilograms for mass in self.bodies)
        frames = np.zeros(count, dtype_of(Body))
        frames["rotation"][0, 0] = 1.0
        masses = [(mass.kilograms, mass.centre) for mass in self.bodies]
        self.tree = MassTree(hinges=skeleton.hinges, masses=masses, bodies=frames)  # for kernels

    def centre(self, q: Floats) -> Floats:
        """The centre of mass in the base frame, for a row that begins with the joints, or for each of several."""
        rows = np.ascontiguousarray(q, float).reshape(-1, q.shape[-1])
        out = np.empty((len(rows), 3))
        centres_of_mass(self.tree, rows, out)
        return out.reshape(*q.shape[:-1], 3)


def _estimate(robot: Robot, skeleton: Skeleton) -> list[Lump]:
    """Servos sit at their joints, and links are rods. A body on legs weighs as much again as the rest together."""
    servos_kg = list(map(_servo_kg, robot.servos))
    lumps = [(_seat(robot, skeleton, row), kg) for row, kg in zip(robot.coupling, servos_kg, strict=True)]
    link_kg_m = LINK_SERVOS_A_METRE * float(np.mean(servos_kg))
    for joint in robot.tree.joints:
        if joint.parent in skeleton.places and skeleton.places[joint.parent][0]:
            x, y, z = joint.xyz
            lumps.append((skeleton.point(joint.parent, (x / 2, y / 2, z / 2)), link_kg_m * math.hypot(x, y, z)))
    if hips := [limb.chain.moving_joints[0] for limb in robot.limbs if limb.planted]:
        share_kg = sum(kg for _, kg in lumps) / len(hips)
        lumps += [(skeleton.point(hip.parent, hip.xyz), share_kg) for hip in hips]
    return lumps


def _servo_kg(servo: Servo) -> float:
    return MICRO_SERVO_KG if servo.stall_torque_nm < MICRO_SERVO_NM else STANDARD_SERVO_KG


def _seat(robot: Robot, skeleton: Skeleton, weights: Floats) -> Point:
    """At the innermost joint that a servo drives. A gripper's, which drives none, is at the tip of the first arm."""
    for hinge in skeleton.hinges:
        if weights[hinge.column]:
            return Point(hinge.parent, hinge.translation)
    arms = [limb.chain.tip for limb in robot.limbs if not limb.planted]
    return skeleton.point(arms[0] if arms else robot.limbs[0].chain.base)


def _joined(lumps: list[Lump]) -> Mass:
    kilograms = sum(kg for _, kg in lumps)
    if not kilograms:
        return Mass(LEAST_KG, (0.0, 0.0, 0.0))
    x, y, z = (sum(point.xyz[axis] * kg for point, kg in lumps) / kilograms for axis in range(3))
    return Mass(kilograms, (x, y, z))
