"""The one walk of a whole tree, which places every rigid body, and the centre of mass that follows from it."""

from elastiq.kinematics.angles import half_angle
from elastiq.kinematics.forward import Body
from elastiq.kinematics.quaternion import Quaternion, add, multiply, rotate, scale
from elastiq.kinematics.tree import Vector
from elastiq.native import Out, Rows, Struct, Table, entry, kernel


class Hinge(Struct):
    """The joint that moves a body, along or about its own z. Hinge k moves body k + 1, and body 0 is the base."""

    parent: int
    translation: Vector
    rotation: Quaternion
    slides: bool
    column: int  # of the joint value that drives it
    multiplier: float


class BodyMass(Struct):
    kilograms: float
    centre: Vector  # in the body's frame


class MassTree(Struct):
    hinges: Table[Hinge]
    masses: Table[BodyMass]  # one a body
    bodies: Table[Body]  # working memory; the base's rotation is set once


@kernel(inline=True)
def place_bodies(hinges: Table[Hinge], q: Table[float], bodies: Table[Body]) -> None:
    """Set the rotation and origin of each body from 1 on."""
    for k in range(len(hinges)):
        hinge = hinges[k]
        parent, body, value = bodies[hinge.parent], bodies[k + 1], hinge.multiplier * q[hinge.column]
        origin = add(parent.origin, rotate(parent.rotation, hinge.translation))
        w, x, y, z = multiply(parent.rotation, hinge.rotation)
        if hinge.slides:
            body.origin, body.rotation = add(origin, rotate((w, x, y, z), (0.0, 0.0, value))), (w, x, y, z)
        else:
            c, s = half_angle(value)
            body.origin, body.rotation = origin, (w * c - z * s, x * c + y * s, y * c - x * s, z * c + w * s)


@kernel()
def centre_of_mass(tree: MassTree, q: Table[float]) -> Vector:
    """sum(m c) / sum(m), in the base frame. It leaves `tree.bodies` placed."""
    place_bodies(tree.hinges, q, tree.bodies)
    moment, kilograms = (0.0, 0.0, 0.0), 0.0
    for index in range(len(tree.masses)):
        mass, body = tree.masses[index], tree.bodies[index]
        moment = add(moment, scale(add(body.origin, rotate(body.rotation, mass.centre)), mass.kilograms))
        kilograms += mass.kilograms
    return scale(moment, 1.0 / kilograms)


@entry()
def centres_of_mass(tree: MassTree, q_rows: Rows[float], out: Out[Rows[float]]) -> None:
    """The joints lead each row, and other columns may follow."""
    for row in range(len(q_rows)):
        out[row][0], out[row][1], out[row][2] = centre_of_mass(tree, q_rows[row])
