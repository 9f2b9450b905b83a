"""Secondary aims, which choose among the answers to one target."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.elastic.spare import CLEARANCE, LIMITS, MANIPULABILITY, REST, TORQUE, Aim, pursue
from elastiq.ik.search import SEARCH
from elastiq.ik.structs import Packed
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.frames import link_poses

_KINDS = {"rest": REST, "limits": LIMITS, "manipulability": MANIPULABILITY, "torque": TORQUE, "clearance": CLEARANCE}


def pack_aim(name: str, chain: Chain, rest_pose: Floats | None, has_obstacles: bool) -> Packed:
    if name == "clearance" and not has_obstacles:
        raise InputError("aim='clearance' has nothing to keep clear of. Give obstacles, or self_collision=True.")
    loads = _loads(chain) if name == "torque" else []
    return Packed(Aim, kind=_KINDS[name], rest=[] if rest_pose is None else rest_pose.copy(), loads=loads)


def with_aim(run: Callable[..., int], aim: Packed) -> Callable[..., int]:
    """Stands in for `search.run`. Only a search pursues the aim: along a path, the least movement keeps it smooth."""

    def run_and_pursue(memory: Floats, task: int, targets: Floats, starts: Floats | None, out: Floats) -> int:
        status = run(memory, task, targets, starts, out)
        if task == SEARCH and status > 0:
            pursue(memory, aim.memory, targets, starts is None, out)
        return status

    return run_and_pursue


def _loads(chain: Chain) -> list[tuple[float, Floats]]:
    """Each body's mass and its centre. Links off the chain, such as fingers, ride on it with their joints at zero."""
    poses, parents = link_poses(chain.tree, {}), {joint.child: joint.parent for joint in chain.tree.joints}
    moments: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(4))  # mass times (x, y, z, 1)
    for link, mass in chain.tree.masses.items():
        carrier = link
        while carrier not in chain.links and carrier in parents:
            carrier = parents[carrier]
        if carrier in chain.links:
            index = chain.links.index(carrier)
            to_body = chain.link_frames[index] @ np.linalg.inv(poses[carrier]) @ poses[link]
            moments[int(chain.link_bodies[index])] += mass.kilograms * to_body @ [*mass.centre, 1.0]
    bodies = [moments[body] for body in range(len(chain.mounts))]
    if not any(moment[3] for moment in bodies[1:]):
        raise InputError(
            "aim='torque' needs masses, and this chain's links have none. Add <inertial> tags to its URDF."
        )
    return [(moment[3], moment[:3] / (moment[3] or 1.0)) for moment in bodies]
