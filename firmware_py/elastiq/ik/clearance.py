"""Making contacts, and checking joint-space paths against them. Only solvers that have contacts compile this."""

import math

from elastiq.collision.distances import (
    FLOOR,
    Contact,
    Link,
    Shape,
    Solid,
    make_solid,
    radius_if_held,
    radius_over_floor,
)
from elastiq.collision.sweep import Model, Sides, Sweep, Watch, contact_along
from elastiq.ik.elastic.contacts import separation
from elastiq.ik.elastic.model import Problem, Work
from elastiq.kinematics.bodies import Hinge
from elastiq.kinematics.forward import Mount, forward_kinematics
from elastiq.kinematics.vectors import copy
from elastiq.native import Out, Rows, Struct, Table, entry, kernel, scratch


class Survey(Struct):
    """What it takes to set a chain's links against any obstacles."""

    mounts: Table[Mount]
    links: Table[Link]
    first_ends: Table[Link]  # each link, shrunk to its first end
    moving: Table[int]  # the links that can move
    looks: Table[int]  # for each, how many of the poses it takes to see its first end everywhere
    poses: Rows[float]
    radii: Table[float]  # each link's
    from_tip_m: Table[float]  # and how far its nearer end is from the tip
    with_each_other: Table[Contact]


@kernel(inline=True)
def _radius_against(survey: Survey, ends: Problem, work: Work, contact: Contact, looks: int) -> float:
    radius, least, most = survey.radii[contact.link], math.inf, -math.inf
    own = radius
    for look in range(looks):
        forward_kinematics(survey.mounts, survey.poses[look], work.bodies, work.tip)
        room = separation(ends, work, contact)[0]
        least, most = min(least, room), max(most, room)
        own = radius_if_held(radius, least, most)
        if own == radius:
            break
    solid = ends.solids[contact.other]
    return radius_over_floor(own, survey.from_tip_m[contact.link], solid) if solid.kind == FLOOR else own


@entry()
def place(
    survey: Survey, shapes: list[Shape], problem: Problem, solids: Out[Table[Solid]], contacts: Out[Table[Contact]]
) -> None:
    """Fill a solid for each shape, and the contacts: each moving link with each solid, then the links' own.

    It points `problem` at them too, which takes Python longer than all the rest.
    """
    problem.links, problem.solids, problem.contacts = survey.links, solids, contacts
    work, ends, count = scratch(Work), scratch(Problem), 0
    for index in range(len(shapes)):
        make_solid(shapes[index], solids[index])
    ends.links, ends.solids, ends.padding = survey.first_ends, solids, 0.0
    for i in range(len(survey.moving)):
        for index in range(len(shapes)):
            contact, count = contacts[count], count + 1
            contact.link, contact.other, contact.other_is_link = survey.moving[i], index, False
            contact.distance = shapes[index][10]
            contact.distance += _radius_against(survey, ends, work, contact, survey.looks[i])
    for i in range(len(survey.with_each_other)):
        contact, own = contacts[count + i], survey.with_each_other[i]
        contact.link, contact.other, contact.other_is_link, contact.distance = own.link, own.other, True, own.distance


@entry(nogil_rows=1)
def clearance_rows(problem: Problem, q_rows: Rows[float], out: Out[Rows[float]]) -> None:
    """Each contact's clearance, at each row of joints."""
    work = scratch(Work)
    for row in range(len(q_rows)):
        forward_kinematics(problem.mounts, q_rows[row], work.bodies, work.tip)
        for c in range(len(problem.contacts)):
            out[row][c] = separation(problem, work, problem.contacts[c])[0]


@entry(nogil_rows=1)
def first_overlap(
    problem: Problem,
    q_rows: Rows[float],
    hinges: Table[Hinge],
    levers_m: Rows[float],
    watches: Out[Table[Watch]],
    sides: Out[Table[Sides]],
    lists: Out[Rows[int]],
) -> tuple[int, int]:
    """The first contact that overlaps on the straight segments between the rows, or CLEAR; and the row it is before.

    This lends the problem's contacts to the scene's sweep. `levers_m` has a row of zeros, then one that serves every
    link. The last three are working memory, zeroed: an item for each contact, and two rows of those.
    """
    model, sweep, work, joints = scratch(Model), scratch(Sweep), scratch(Work), q_rows.shape[1]
    model.hinges, model.links, model.solids = hinges, problem.links, problem.solids
    model.contacts, model.sides, model.levers_m = problem.contacts, sides, levers_m
    sweep.model, sweep.watches, sweep.near, sweep.waiting = model, watches, lists[0], lists[1]
    sweep.anchor, sweep.q, sweep.moves_m = work.best[:joints], work.q[:joints], work.step[:2]
    sweep.bodies = work.bodies[: len(hinges) + 1]
    sweep.may_leave, sweep.lists_all, sweep.haste, sweep.work = False, False, 0.0, 1 << 62
    work.bodies[0].rotation, work.bodies[0].origin = (1.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    copy(q_rows[0], sweep.anchor, joints)
    for index in range(len(watches)):
        sides[index].first, watches[index].known_m = 1, -math.inf
    return contact_along(sweep, q_rows[0], q_rows, len(q_rows)), sweep.row
