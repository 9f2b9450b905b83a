"""Secondary aims, which choose among the answers to one target."""

from collections import defaultdict

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.search.method import Method, Solutions, no_shortcut
from elastiq.ik.search.null_space import CLEARANCE, LIMITS, MANIPULABILITY, REST, TORQUE, Objective, optimise_rows
from elastiq.ik.search.tracking import Tracker
from elastiq.kinematics.chain import Chain
from elastiq.kinematics.frames import link_poses
from elastiq.native.once import once

_KINDS = {"rest": REST, "limits": LIMITS, "manipulability": MANIPULABILITY, "torque": TORQUE, "clearance": CLEARANCE}


def pack_objective(name: str, chain: Chain, rest_pose: Floats | None, has_obstacles: bool) -> Objective:
    if name == "clearance" and not has_obstacles:
        raise InputError("aim='clearance' has nothing to keep clear of. Give obstacles, or self_collision=True.")
    loads = _loads(chain) if name == "torque" else []
    return Objective(kind=_KINDS[name], rest=[] if rest_pose is None else rest_pose.copy(), loads=loads)


class WithObjective(Method):
    """Only a search pursues the aim: along a path, the least movement keeps it smooth."""

    def __init__(self, method: Method, objective: Objective) -> None:
        super().__init__(method.problem)
        self.solve_cold = self.solve_warm = no_shortcut
        self._method, self._optimise = method, optimise_rows.bind(method.problem, objective)

    @once
    def tracker(self) -> Tracker:
        return self._method.tracker

    def search(self, targets: Floats, starts: Floats, found: Solutions) -> int:
        valid = self._method.search(targets, starts, found)
        self._optimise(targets[:valid], starts.size == 0, *found)
        return valid

    def closest(self, target: Floats, start: Floats) -> tuple[Floats, bool]:
        return self._method.closest(target, start)


def _loads(chain: Chain) -> list[tuple[float, Floats]]:
    """Each body's mass and its centre. Links off the chain, such as fingers, ride on it with their joints at zero."""
    for flaw in chain.tree.mass_flaws.values():
        raise InputError(f"aim='torque' needs the masses, but {flaw}")
    poses, parents = link_poses(chain.tree, {}), {joint.child: joint.parent for joint in chain.tree.joints}
    moments: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(4))  # mass times (x, y, z, 1)
    for link, mass in chain.tree.masses.items():
        carrier = link
        while carrier not in chain.links and carrier in parents and carrier in poses:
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
