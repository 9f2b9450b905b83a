"""The targets that every method is given, and how its answers are judged."""

from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import ElastiqError
from elastiq.hardware import registers
from elastiq.robot.model import Limb, Robot

NEAR_RAD = 0.02  # how far each joint of a tracking start may be from an answer
UNREACHABLE_TARGETS = 200
MAX_DRAWS = 50


class Workload(NamedTuple):
    targets: Floats  # 4x4, from joints that keep every limit and touch nothing
    starts: Floats
    unreachable: Floats


def make_workload(limb: Limb, count: int) -> Workload:
    chain, random = limb.chain, np.random.default_rng(0)
    joints = _legal_joints(limb, count, random)
    targets = chain.forward(joints)
    starts = (joints + random.uniform(-NEAR_RAD, NEAR_RAD, joints.shape)).clip(chain.lower, chain.upper)

    # A target far beyond reach is refused at a glance. The costly ones lie just outside the workspace, or in its holes.
    strays = targets[random.integers(len(targets), size=UNREACHABLE_TARGETS)]
    strays[:, :3, 3] += random.normal(0.0, chain.reach_m / 4, (len(strays), 3))
    strays[-1, :3, 3] = 2.0 * chain.reach_m + 1.0  # so that there is always one
    return Workload(targets, starts, strays[~limb.solver(method="hybrid").solve_many(strays).solved])


def _legal_joints(limb: Limb, count: int, random: np.random.Generator) -> Floats:
    from elastiq.ik.polynomial.task import Task

    task, solver = Task(limb.chain, limb.goal, limb.limits), limb.solver(method="hybrid")
    found: list[Floats] = []
    for seed in random.integers(2**32, size=MAX_DRAWS).tolist():  # none that a model was fitted with
        found += [row for row in task.sample(count, seed) if solver.first_contact([row, row]) is None]
        if len(found) >= count:
            break
    if not found:
        raise ElastiqError(f"{limb.name} touches something wherever it goes. Check the obstacles and link_radius_mm.")
    return np.array(found[:count])


def tip_errors_mm(limb: Limb, joints: Floats, targets: Floats) -> Floats:
    errors_m: Floats = np.linalg.norm(limb.chain.forward(joints)[:, :3, 3] - targets[:, :3, 3], axis=1)
    return 1000 * errors_m


def after_rounding(robot: Robot, limb: Limb, joints: Floats) -> Floats:
    """The limb's joints once each pulse is a whole number of its board's counts."""
    whole = np.tile(robot.park, (len(joints), 1))
    whole[:, limb.columns] = joints
    widths_us = []
    for servo, degrees in zip(robot.servos, robot.coupling @ whole.T, strict=True):
        board = robot.boards[servo.board]
        count_us = registers.count_us(registers.prescale_for(board.pwm_hz, board.oscillator_hz), board.oscillator_hz)
        widths_us.append(count_us * np.round(np.interp(degrees, servo.degrees, servo.pulses_us) / count_us))
    return robot.joints_at(np.transpose(widths_us))[:, limb.columns]
