"""The scene, the fitted capsules and the routes, against outside judges: MuJoCo, coal and OMPL.

python -m benchmarks.collisions [commands] [meshes] [routes]
"""

import functools
import importlib.metadata
import itertools
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

import elastiq
from benchmarks.report import save, show
from elastiq.calibrate.scaffold import from_urdf
from elastiq.collision.routes import NoRoute, Router
from elastiq.collision.sweep import CLEAR, look_quickly
from elastiq.kinematics.frames import link_poses
from elastiq.robot.load import load_robot, parse_robot
from elastiq.robot.presets import preset_paths
from elastiq.robot.surroundings import scene_of
from tests.collision.judge import campaign, legal_joints

COMMANDS = ANSWERS = 10_000
POSES = 1000
SCENES, PAIRS, OBSTACLES, PEER_LIMIT_S = 40, 20, 10, 0.1
ON_A_TABLE = ("arm6", "braccio", "eezybotarm", "mearm")
ARMS = {
    "panda": ("panda_description/urdf/panda.urdf", "panda_hand"),
    "ur5": ("ur_description/urdf/ur5_robot.urdf", "tool0"),
}
ROOM = [
    elastiq.Floor(0.0),
    elastiq.Sphere((0.3, 0.1, 0.6), 0.15),
    elastiq.Capsule((0.5, -0.5, 0.0), (0.5, -0.5, 1.0), 0.02),
    elastiq.Box((0.0, 0.6, 0.1), (0.3, 0.2, 0.2), (0, 0, 0.5)),
]


def commands():
    return {name: campaign(load_robot(name), name in ON_A_TABLE, COMMANDS) for name in preset_paths()}


def models():
    return Path(importlib.metadata.distribution("example-robot-data").locate_file("cmeel.prefix/share"))


def urdf_path(name):
    return models() / "example-robot-data/robots" / ARMS[name][0]


@functools.cache
def initialised(name):
    """The robot that `elastiq init --urdf` writes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "robot.toml"
        return parse_robot(from_urdf(path, urdf_path(name), [ARMS[name][1]], None), path)


def real_solids(urdf):
    """Each link's collision geometry, with its place in the link. yourdfpy reads it, for coal to judge."""
    import coal
    import yourdfpy

    for link in yourdfpy.URDF.load(urdf, load_meshes=False, build_scene_graph=False).robot.links:
        for collision in link.collisions:
            geometry, origin = collision.geometry, np.eye(4) if collision.origin is None else collision.origin
            if geometry.mesh:
                shape = coal.MeshLoader().load(str(models() / geometry.mesh.filename.removeprefix("package://")))
            elif geometry.box:
                shape = coal.Box(*geometry.box.size)
            elif geometry.cylinder:
                shape = coal.Cylinder(geometry.cylinder.radius, geometry.cylinder.length)
            else:
                shape = coal.Sphere(geometry.sphere.radius)
            yield link.name, origin, shape


def own_links(name):
    """The scene's verdict on random poses with no floor, beside coal's on links with two or more joints between."""
    import coal

    robot, rng = initialised(name), np.random.default_rng(0)
    scene = scene_of(replace(robot, collision=msgspec.structs.replace(robot.collision, floor_mm=False)))
    solids, skeleton = list(real_solids(urdf_path(name))), scene.skeleton
    lineages = [skeleton.lineage(skeleton.places[link][0]) for link, _, _ in solids]
    pairs = [
        (a, b)
        for a, b in itertools.combinations(range(len(solids)), 2)
        if len(lineages[a] ^ lineages[b]) > 1 and not all("finger" in solids[each][0] for each in (a, b))
    ]
    counts = {"clear_poses": 0, "clear_poses_accepted": 0, "touching_poses_accepted": 0}
    for _ in range(POSES):
        poses = link_poses(robot.tree, dict(zip(robot.joint_names, q := legal_joints(robot, rng), strict=True)))
        matrices = [(shape, poses[link] @ origin) for link, origin, shape in solids]
        placed = [(shape, coal.Transform3s(pose[:3, :3], pose[:3, 3])) for shape, pose in matrices]
        touch = any(
            coal.collide(*placed[a], *placed[b], coal.CollisionRequest(), coal.CollisionResult()) for a, b in pairs
        )
        counts["clear_poses"] += not touch
        counts["touching_poses_accepted" if touch else "clear_poses_accepted"] += not scene.contact_at(q)
    return counts


def mesh_judge(urdf, chain):
    """Whether, at given joints, a link that moves touches the room."""
    import coal
    from scipy.spatial.transform import Rotation

    floor, ball, post, box = ROOM
    room = [
        (coal.Halfspace(np.array([0.0, 0.0, 1.0]), floor.height), np.eye(3), np.zeros(3)),
        (coal.Sphere(ball.radius), np.eye(3), ball.centre),
        (coal.Capsule(post.radius, post.end[2] - post.start[2]), np.eye(3), np.mean([post.start, post.end], axis=0)),
        (coal.Box(*box.size), Rotation.from_euler("xyz", box.rpy).as_matrix(), box.centre),
    ]
    room = [(shape, coal.Transform3s(turn, np.array(centre))) for shape, turn, centre in room]
    fixed = {link for link, body in zip(chain.links, chain.link_bodies, strict=True) if body == 0}
    solids = [solid for solid in real_solids(urdf) if solid[0] not in fixed]
    request = coal.CollisionRequest()

    def touches(q):
        poses = link_poses(chain.tree, dict(zip(chain.joint_names, q, strict=True)))
        for link, origin, shape in solids:
            pose = poses[link] @ origin
            place = coal.Transform3s(pose[:3, :3], pose[:3, 3])
            if any(coal.collide(shape, place, *obstacle, request, coal.CollisionResult()) for obstacle in room):
                return True
        return False

    return touches


def meshes():
    """Targets come from any joints, so many can be reached only by bending round something, or not at all."""
    figures = {}
    for name, (_, tip) in ARMS.items():
        chain, rng = elastiq.Chain.from_urdf(urdf_path(name), tip), np.random.default_rng(0)
        shapes, touches = elastiq.fit_capsules(urdf_path(name)), mesh_judge(urdf_path(name), chain)
        q = rng.uniform(chain.lower, chain.upper, (21 * ANSWERS // 10, len(chain.lower)))
        fitted = elastiq.Solver(chain, obstacles=ROOM, shapes=shapes).solve_many(chain.forward(q), threads=1)
        rods = elastiq.Solver(chain, obstacles=ROOM, link_radius=0.04).solve_many(chain.forward(q[:1000]), threads=1)
        answers, clear = fitted.q[fitted.solved][:ANSWERS], ~np.array(list(map(touches, q[:1000])))
        figures[name] = {
            "capsules": sum(map(len, shapes.values())),
            "answers": len(answers),
            "touching": sum(map(touches, answers)),
            "solved_of_clear_targets": float(fitted.solved[:1000][clear].mean()),
            "rod_answers": int(rods.solved.sum()),
            "rod_answers_touching": sum(map(touches, rods.q[rods.solved])),
            **own_links(name),
        }
    return figures


def cluttered(robot, rng):
    """Balls, posts and boxes, each beside the tip's place in some pose, and none near the base."""
    chain, obstacles = robot.limbs[0].chain, []
    size_m = np.linalg.norm(
        chain.forward([legal_joints(robot, rng)[: len(chain.lower)] for _ in range(50)])[:, :3, 3], axis=1
    ).max()
    while len(obstacles) < OBSTACLES:
        centre = chain.forward(legal_joints(robot, rng)[: len(chain.lower)])[:3, 3]
        if centre[2] > 0 and np.hypot(*centre[:2]) > 0.35 * size_m:
            shapes = (
                elastiq.Sphere(centre, size_m * rng.uniform(0.04, 0.1)),
                elastiq.Capsule(centre * [1, 1, 0], centre, size_m * rng.uniform(0.01, 0.03)),
                elastiq.Box(centre, size_m * rng.uniform(0.05, 0.2, 3), rng.uniform(-1, 1, 3)),
            )
            obstacles.append(shapes[len(obstacles) % 3])
    return replace(robot, obstacles=tuple(obstacles))


def rrt_connect(scene, bounds, park, swept):
    """OMPL's planner, with Elastiq's compiled checker: state by state at OMPL's default resolution, or edge by edge."""
    from ompl import base, geometric

    count, look = bounds.shape[1], look_quickly.bind(scene.new_sweep(may_leave=False), 1 << 40)
    space, box, rows = (
        base.RealVectorStateSpace(count),
        base.RealVectorBounds(count),
        np.array([park, park]),
    )
    for joint, (lower, upper) in enumerate(bounds.T.tolist()):
        box.setLow(joint, lower), box.setHigh(joint, upper)
    space.setBounds(box)
    setup, first, last, end = geometric.SimpleSetup(space), rows[0], rows[1], rows[1:]

    def is_valid(state):
        last[:count] = state[:count]
        return look(last, end) == CLEAR

    class Swept(base.MotionValidator):
        def checkMotion(self, a, b, *_):
            first[:count], last[:count] = a[:count], b[:count]
            return look(first, end) == CLEAR

    setup.setStateValidityChecker(is_valid)
    information = setup.getSpaceInformation()
    if swept:
        information.setMotionValidator(Swept(information))
    setup.setPlanner(geometric.RRTConnect(information))
    setup.setup()

    def solve(start, goal):
        states = space.allocState(), space.allocState()
        for state, q in zip(states, (start, goal), strict=True):
            for joint in range(count):
                state[joint] = q[joint]
        setup.clear()
        setup.setStartAndGoalStates(*states)
        condition = base.timedPlannerTerminationCondition(PEER_LIMIT_S)
        began = time.thread_time()
        setup.solve(condition)
        planned = time.thread_time()
        if not setup.haveExactSolutionPath():
            return None
        setup.simplifySolution()
        return planned - began, time.thread_time() - began, setup.getSolutionPath().length()

    return solve


def blocked_pairs(robot, scene, rng):
    """Clear poses whose direct way is not. Joints outside the limb stay at park."""
    arm = np.arange(len(robot.park)) < len(robot.limbs[0].columns)
    poses = (
        q for q in (np.where(arm, legal_joints(robot, rng), robot.park) for _ in range(3000)) if not scene.contact_at(q)
    )
    pairs = (pair for pair in zip(poses, poses, strict=False) if scene.contact(pair[0], pair[1][None]))
    return [pair for pair, _ in zip(pairs, range(PAIRS), strict=False)], arm


def timed_route(router, scene, start, goal, arm):
    began = time.thread_time()
    try:
        route = router.find(start, goal, arm)
    except NoRoute:
        return None
    seconds = time.thread_time() - began
    assert not scene.contact(start, route[1:])
    return seconds, float(np.linalg.norm(np.diff(route, axis=0), axis=1).sum())


def routes():
    """Elastiq's time is for the search, the shortening and the proof. OMPL's is given alone, and with simplifying."""
    from ompl import util

    util.setLogLevel(util.LOG_NONE)
    util.RNG.setSeed(1)
    figures = {}
    for name, bare in {"braccio": load_robot("braccio"), **{name: initialised(name) for name in ARMS}}.items():
        rng, ours, peers = np.random.default_rng(1), [], {False: [], True: []}
        for _ in range(SCENES):
            scene = scene_of(robot := cluttered(bare, rng))
            router, (pairs, arm) = Router(scene, robot.one_sided_limits), blocked_pairs(robot, scene, rng)
            router.warm_up()
            solvers = {swept: rrt_connect(scene, robot.joint_bounds[:, arm], robot.park, swept) for swept in peers}
            for start, goal in pairs:
                for swept, solve in solvers.items():
                    peers[swept].append(solve(start, goal))
                is_solved = any(results[-1] for results in peers.values())
                ours.append(timed_route(router, scene, start, goal, arm) if is_solved else None)
        figures[name] = {}
        for swept, results in peers.items():
            both = [(mine, theirs) for mine, theirs in zip(ours, results, strict=True) if mine and theirs]
            figures[name]["swept" if swept else "sampled"] = {
                "pairs": len(results),
                "peer_found": sum(map(bool, results)),
                "both_found": len(both),
                "median_us": 1e6 * statistics.median(mine[0] for mine, _ in both),
                "peer_median_us": 1e6 * statistics.median(theirs[0] for _, theirs in both),
                "peer_simplified_median_us": 1e6 * statistics.median(theirs[1] for _, theirs in both),
                "mean_rad": statistics.mean(mine[1] for mine, _ in both),
                "peer_mean_rad": statistics.mean(theirs[2] for _, theirs in both),
            }
    return figures


def main():
    parts = {part.__name__: part for part in (commands, meshes, routes)}
    for name in sys.argv[1:] or parts:
        show(figures := parts[name]())
        save(f"collision_{name}", figures, ("coal", "mujoco", "ompl"))


if __name__ == "__main__":
    main()
