"""Seeded body and foot moves, each put to the planner and then made regardless in MuJoCo. Run it for the tally."""

import math
import os
from collections import Counter

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from elastiq.hardware.buses import EmulatedBuses
from elastiq.motion.moves import BodyMove, Line, Refused, Target
from elastiq.physics.world import AS_WRITTEN, World
from tests.walking.rig import Walker, planner_of
from tests.walking.robots import legged

ON_STAND = "\n[safety]\non_stand = true\n"
STOOD_DEG, FELL_DEG = 20, 30  # between them it has lurched, and either answer will do
DIAGONALS = ({0, 3}, {1, 2})
MOVES = int(os.environ.get("TIPPING_MOVES", "40"))


def standing(robot):
    planner = planner_of(robot)
    point = planner.park.copy()
    point[: len(robot.park)] = robot.pose("stand")
    return planner, planner.waypoint(point)


def world_at(robot, joints, conditions=AS_WRITTEN):
    world = World(robot, EmulatedBuses(), 0.02, conditions)
    world.data.qpos[2] = 0.0
    world._stand_on_floor(joints)
    hold(world, robot, joints, 0.3)
    return world


def hold(world, robot, joints, seconds):
    angles = dict(zip((servo.name for servo in robot.servos), np.radians(robot.coupling @ joints), strict=True))
    world.data.ctrl = [angles[world.model.actuator(index).name] for index in range(world.model.nu)]
    mujoco.mj_step(world.model, world.data, round(seconds / world.model.opt.timestep))


def tilt_deg(name, move):
    """How far from its meant attitude the service's own pulses leave the body; 0 if it is on all its feet."""
    walker = Walker(name, ON_STAND, AS_WRITTEN)
    walker.client.pose("stand", 0.8)
    walker.wait(1.2)
    walker.controller.submit(move)
    walker.settle()
    walker.wait(1.0)
    world, rpy = walker.world, move.rpy if type(move) is BodyMove else (0, 0, 0)
    if world.feet[:, 2].max() < 0.1 * walker.robot.limbs[0].chain.reach_m and not world.scraping:
        return 0.0
    return math.degrees(math.acos(min(Rotation.from_euler("xyz", rpy).as_matrix()[2] @ world.rotation[2], 1.0)))


def random_move(rng, robot, start):
    reach_m, feed_m_s = robot.limbs[0].chain.reach_m, rng.uniform(0.03, 0.2)
    if rng.random() < 0.5:
        xyz = rng.uniform([-0.5, -0.5, -0.15], [0.5, 0.5, 0.1]) * reach_m
        return BodyMove(tuple(xyz), tuple(rng.uniform(-0.25, 0.25, 3)), feed_m_s)
    limbs = rng.choice(len(robot.limbs), rng.integers(1, len(robot.limbs) // 2 + 2), replace=False).tolist()
    steps = rng.uniform([-0.35, -0.2, 0], [0.35, 0.2, 0.4], (len(limbs), 3)) * reach_m
    targets = (Target(limb, tuple(start.tips[limb].xyz + step)) for limb, step in zip(limbs, steps, strict=True))
    return Line(tuple(targets), feed_m_s)


def tally(name, moves=MOVES, seed=0):
    """Counts of (the planner's answer, MuJoCo's), over moves that the legs can make."""
    rng, counts = np.random.default_rng(seed), Counter()
    planner, start = standing(robot := legged(name))
    while counts.total() < moves:
        move, answer = random_move(rng, robot, start), "accepted"
        try:
            planner.plan(move, start)
        except Refused as refusal:
            if "tip over" not in str(refusal):
                continue
            answer = "refused"
        if type(move) is Line and len(robot.limbs) == 4 and {each.limb for each in move.targets} in DIAGONALS:
            continue  # these are allowed, though the robot rocks on to a raised foot
        tilt = tilt_deg(name, move)
        counts[answer, "stood" if tilt < STOOD_DEG else "fell" if tilt > FELL_DEG else "lurched"] += 1
    return counts


if __name__ == "__main__":
    for name in "spotmicro", "hexapod", "big_dog", "small_spider":
        print(name, sorted(tally(name, seed=1).items()), flush=True)
