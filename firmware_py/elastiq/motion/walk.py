"""Walking curves with the solver: the joint-space polyline that follows them, or the reason that there is none."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.ik.solver import Solver
from elastiq.ik.unreachable import Unreachable
from elastiq.kinematics.frames import rotation_from_rpy, transform
from elastiq.motion.curves import Curve, Pose, length_m, line, row_at
from elastiq.motion.moves import Refusal, Refused, Stuck, WayOut
from elastiq.motion.stepping import ARRIVED, MAX_JOINT_STEP_RAD, NO_ROOM, SHORT_ROWS, Stepper, Steppers, step_along
from elastiq.motion.trajectory import MAX_MOVE_SEGMENTS
from elastiq.robot.model import Limb

STEPS_A_REACH = 128
TOO_LONG = f"the move needs over {MAX_MOVE_SEGMENTS} steps; split it into shorter ones"

Walk = Callable[[list[int], list[Curve], Floats, float], Floats]  # `Walkers.walk`, or what tries harder


class Walker(NamedTuple):
    """A limb with what it takes to walk it."""

    limb: Limb
    solver: Solver
    columns: Ints
    chord_tolerance_m: float
    free: Ints  # see `free_joints`
    hasty: bool = False  # see `Planner.hasty`

    def solve(self, pose: Pose, start: Floats) -> Floats:
        """The limb's joints for a pose, on any branch."""
        target = pose.xyz if self.limb.goal == "position" else transform(rotation_from_rpy(pose.rpy), pose.xyz)
        if self.hasty and self.solver.seems_unreachable(np.asarray(target, float), start):
            raise Stuck(self.limb.name, f"{self.limb.name}: the target seems out of reach")
        try:
            answer = self.solver.solve(target, start)
        except Unreachable as error:
            raise Stuck(self.limb.name, f"{self.limb.name}: {str(error).rstrip('.')}") from None
        if any(answer[joint] != start[joint] for joint in self.free):  # a search leaves them as it guessed them
            kept = answer[None].copy()
            kept[0, self.free] = start[self.free]
            if self.solver.track(pose.row()[None], kept, kept):
                answer[:] = kept[0]
        return answer

    def step_sizes(self, joints: Floats) -> Floats:
        """From each row to the next, as a share of the longest step that a walk takes: see `stepping`."""
        steps = np.abs(np.diff(joints, axis=0))
        turns = steps.sum(axis=1)
        sags_m = steps @ self.limb.chain.levers_m * turns / 8.0
        sizes: Floats = np.maximum(np.sqrt(sags_m / self.chord_tolerance_m), turns / MAX_JOINT_STEP_RAD)
        return sizes


def gaps_m(limb: Limb, joints: Floats, others: Floats) -> Iterator[float]:
    """How far the tip at each of `others` is from the tip at `joints`, in what the limb's goal constrains."""
    pose = Pose.of_matrix(limb.chain.forward(joints))
    for tip in limb.chain.forward(others):
        gap = line(pose, Pose.of_matrix(tip), limb.goal)
        yield length_m(gap) if limb.goal == "position" else gap.distance_m


def free_joints(limb: Limb) -> Ints:
    """The limb's joints that its goal has no use for, such as a gripper's roll."""
    askew = np.linspace(0.3, 0.7, len(limb.columns))
    return np.flatnonzero(np.fromiter(gaps_m(limb, askew, askew + np.eye(len(askew))), float) < limb.tolerance_m)


class Walkers(list[Walker]):
    """A robot's, in the order of its limbs."""

    @functools.cached_property
    def are_quick(self) -> bool:
        """A short walk keeps the GIL. Among obstacles, or link by link, even that could keep a stop waiting."""
        return not any(walker.solver.has_obstacles or walker.solver.relaxation != "equilibrium" for walker in self)

    @functools.cached_property
    def steppers(self) -> Steppers:
        steppers = [
            Stepper(
                tracker=walker.solver.tracker,
                columns=walker.columns,
                levers_m=walker.limb.chain.levers_m,
                step_m=walker.limb.chain.reach_m / STEPS_A_REACH,
                chord_tolerance_m=walker.chord_tolerance_m,
            )
            for walker in self
        ]
        return Steppers(limbs=steppers)

    @functools.cached_property
    def _step_along(self) -> Callable[..., tuple[int, int, float, float]]:
        return step_along.bind(self.steppers)

    def walk(self, limbs: list[int], curves: list[Curve], start: Floats, duration_s: float) -> Floats:
        """A path for `Trajectory.append`, from the point `start`. A curve beyond the limbs' is the body's.

        Steps are halved wherever the joints move too far in one. Near a singularity that ends, and the servos' limits
        then slow the tip down. A jump to another branch stays as large however short the step, and is refused.
        """
        for room in SHORT_ROWS if self.are_quick else MAX_MOVE_SEGMENTS, MAX_MOVE_SEGMENTS:
            path = np.empty((room, len(start) + 1))
            rows, stuck, reached, step = self._step_along(path, limbs, curves, start, duration_s)
            if stuck == ARRIVED:
                return path[:rows] if room == SHORT_ROWS else path[:rows].copy()
            if stuck != NO_ROOM:
                break
        if stuck == NO_ROOM:
            raise Refused(Refusal.TARGET, TOO_LONG)
        raise _dead_end(self[limbs[stuck]], curves[stuck], reached, step, path[rows - 1] if rows else start)


def _dead_end(walker: Walker, curve: Curve, reached: float, step: float, point: Floats) -> Refused:
    if walker.hasty:
        return Stuck(walker.limb.name, f"{walker.limb.name} cannot follow the path")
    joints, ahead = point[walker.columns], row_at(curve, min(reached + step, 1.0))
    walker.solve(Pose.of_row(row_at(curve, 1.0)), joints)  # a target that is itself unreachable is the plainer reason
    if walker.solver.track(ahead[None], joints[None], joints[None].copy()):
        why = "The joints would have to jump to another branch."
    else:
        why = walker.solver.explain(ahead, joints)
    x, y, z = row_at(curve, reached)[:3] * 1000
    reason = f"{walker.limb.name} cannot follow the path beyond X{x:.1f} Y{y:.1f} Z{z:.1f}. {why}"
    return Stuck(walker.limb.name, reason.rstrip("."), WayOut(any_path=True))
