"""The kernel that checks joint-space paths against the contacts. Only solvers that have contacts compile it."""

import math

from elastiq.arrays import Floats
from elastiq.ik.elastic.contacts import separation
from elastiq.ik.elastic.links import seat_links
from elastiq.ik.elastic.model import Problem, Work
from elastiq.ik.structs import scratch, view
from elastiq.jit import kernel

LEAST_ADVANCE_M = 5e-5  # so a link that slides along an obstacle is looked at this often, rather than for ever
_ROUNDING_M = 1e-9


@kernel(nogil=True, _nrt=False)
def first_overlap(memory: Floats, levers_m: Floats, q_rows: Floats, clearances: Floats) -> int:
    """The first contact that overlaps on the straight segments between the rows, or -1.

    This is conservative advancement: no point moves faster than the sum of each joint's lever times its speed, so a
    path cannot touch anything before it has gone as far as the least clearance.

    If `clearances` has a row for each row of joints, fill it instead, and look at no segments.
    """
    problem, work = view(Problem, memory), scratch(Work)
    surveys = len(clearances) > 0
    for row in range(len(q_rows)):
        before = row - 1 if row and not surveys else row
        length_m = 0.0
        for j in range(problem.joint_count):
            length_m += levers_m[j] * abs(q_rows[row, j] - q_rows[before, j])
        fraction = 0.0
        while True:
            for j in range(problem.joint_count):
                work.q[j] = q_rows[before, j] + fraction * (q_rows[row, j] - q_rows[before, j])
            seat_links(problem, work)
            least, nearest = math.inf, -1
            for c in range(problem.contact_count):
                clearance = separation(problem, work, problem.contacts[c])[0]
                if surveys:
                    clearances[row, c] = clearance
                elif clearance < least:
                    least, nearest = clearance, c
            if least < -_ROUNDING_M:
                return nearest
            if fraction == 1.0 or not fraction * length_m + least < length_m:
                break
            fraction += (least if least > LEAST_ADVANCE_M else LEAST_ADVANCE_M) / length_m
            fraction = fraction if fraction < 1.0 else 1.0
    return -1
