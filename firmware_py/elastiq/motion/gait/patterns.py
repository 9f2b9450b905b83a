"""A robot's legs, and the orders in which they can step."""

import math
from collections.abc import Sequence

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.search.tracking import Tracker
from elastiq.kinematics.frames import quaternion_from_rotation
from elastiq.motion.gait.state import Cycle, Foot
from elastiq.robot.model import Robot

FEWEST_LEGS = 4
FREEDOMS = {"position": 3, "pitch": 4, "axis": 5, "pose": 6}  # that each goal takes up
STANDING_POSE = "stand"


def can_walk(robot: Robot) -> bool:
    return sum(limb.planted for limb in robot.limbs) >= FEWEST_LEGS


class Stance:
    """A robot that `can_walk`, in its pose `stand` or else at park. `patterns` has its gaits, fastest first."""

    def __init__(self, robot: Robot, trackers: Sequence[Tracker]) -> None:
        self.legs = [limb for limb in robot.limbs if limb.planted]
        self.pose_name = STANDING_POSE if STANDING_POSE in robot.poses else "park"
        self.joints = robot.pose(self.pose_name)
        self._tips = np.array([leg.chain.forward(self.joints[leg.columns]) for leg in self.legs])
        self._trackers = [tracker for tracker, limb in zip(trackers, robot.limbs, strict=True) if limb.planted]
        self.feet: Floats = self._tips[:, :3, 3]
        self.middle: Floats = self.feet.mean(axis=0)
        self.radius_m = float(np.hypot(*self.feet[:, :2].T).max())
        x, y, _ = (self.feet - self.middle).T
        self._ring = np.argsort(np.arctan2(y, x) % math.tau)  # from the front, down the left side and up the right
        self.width_m = float(np.linalg.norm(self.feet[self._ring] - self.feet[np.roll(self._ring, 1)], axis=1).min())
        self.patterns = _patterns(np.argsort(self._ring).tolist(), int((y > 0).sum()))
        for key, name in [("walking.gait", robot.walking.gait), *((f"gaits.{name}", name) for name in robot.gaits)]:
            if name is not None and name not in self.patterns:
                raise InputError(f"{robot.path}: {key}: {self.no_such_gait(name)}.")

    def no_such_gait(self, name: str) -> str:
        return f"{len(self.legs)} legs have no gait '{name[:24]}'; choose from {', '.join(self.patterns)}"

    def new_cycle(self, period_s: float) -> Cycle:
        feet = [
            Foot(
                tracker=tracker,
                mounts=leg.chain.mount_table,
                columns=leg.columns,
                standing=self.joints[leg.columns] if len(leg.columns) > FREEDOMS[leg.goal] else [],
                levers_m=leg.chain.levers_m / leg.chain.reach_m,
                following=self._ring[(place + 1) % len(self._ring)],
                home=tip[:3, 3],
                facing=quaternion_from_rotation(tip),
            )
            for leg, tracker, tip, place in zip(
                self.legs, self._trackers, self._tips, np.argsort(self._ring), strict=True
            )
        ]
        return Cycle(
            feet=feet,
            patterns=list(self.patterns.values()),
            period_s=period_s,
            radius_m=self.radius_m,
            middle=self.middle,
        )

    def margin_m(self, gait: str) -> float:
        """How far the middle of the feet is inside those that are down, in the worst beat; below 0 if outside."""
        beats, least_m = np.array(self.patterns[gait])[self._ring], math.inf
        for beat in set(beats.tolist()):
            x, y, _ = (self.feet[self._ring[beats != beat]] - self.middle).T
            next_x, next_y = np.roll(x, -1), np.roll(y, -1)
            least_m = min(least_m, ((x * next_y - y * next_x) / np.hypot(next_x - x, next_y - y).clip(1e-9)).min())
        return least_m


def _patterns(places: list[int], on_left: int) -> dict[str, list[int]]:
    """Each foot's beat, from its place round the body. No two neighbours swing together."""
    count = len(places)
    alternating = [place % 2 for place in places]
    wave = [on_left - 1 - place if place < on_left else place for place in places]  # each side from rear to front
    if count == FEWEST_LEGS:
        return {"trot": alternating, "creep": wave}
    ripple = [(count - 1 - place) % math.ceil(count / 2) for place in places]  # with the foot across the body
    if count % 2:
        return {"ripple": ripple, "wave": wave} if count > 5 else {"wave": wave}
    return {"tripod": alternating, "ripple": ripple, "wave": wave}
