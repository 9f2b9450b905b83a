"""Walking curves with the solver: the joint-space polyline that follows them, or the reason that there is none."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.ik.solver import Solver
from elastiq.ik.unreachable import Unreachable
from elastiq.jit import kernel
from elastiq.kinematics.frames import rotation_from_rpy, transform
from elastiq.motion.curves import ZERO, Curve, Pose, line, pack, sample
from elastiq.motion.moves import Refusal, Refused
from elastiq.motion.trajectory import MAX_MOVE_SEGMENTS
from elastiq.robot.model import Limb

STEPS_A_REACH = 128
MAX_TURN_STEP_RAD = 0.03
MAX_JOINT_STEP_RAD = 0.1
MAX_HALVINGS = 20
BATCH, FINE_BATCH = 256, 8  # steps solved at once; after a change of step, they double from the second to the first


class Walker(NamedTuple):
    """A limb with what it takes to walk it."""

    limb: Limb
    solver: Solver
    columns: Ints
    levers_m: Floats
    step_m: float
    chord_tolerance_m: float
    free: Ints  # see `free_joints`

    def solve(self, pose: Pose, start: Floats) -> Floats:
        """The limb's joints for a pose, on any branch."""
        target = pose.xyz if self.limb.goal == "position" else transform(rotation_from_rpy(pose.rpy), pose.xyz)
        try:
            answer = self.solver.solve(target, start)
        except Unreachable as error:
            raise Refused(Refusal.TARGET, f"{self.limb.name}: {str(error).rstrip('.')}") from None
        if any(answer[joint] != start[joint] for joint in self.free):  # a search leaves them as it guessed them
            kept = answer[None].copy()
            kept[0, self.free] = start[self.free]
            if self.solver.track(pose.row()[None], kept, kept):
                answer[:] = kept[0]
        return answer


def gaps_m(limb: Limb, joints: Floats, others: Floats) -> Iterator[float]:
    """How far the tip at each of `others` is from the tip at `joints`, in what the limb's goal constrains."""
    pose = Pose.of_matrix(limb.chain.forward(joints))
    for tip in limb.chain.forward(others):
        gap = line(pose, Pose.of_matrix(tip), limb.goal)
        yield gap.length_m if limb.goal == "position" else gap.distance_m


def free_joints(limb: Limb) -> Ints:
    """The limb's joints that its goal has no use for, such as a gripper's roll."""
    askew = np.linspace(0.3, 0.7, len(limb.columns))
    return np.flatnonzero(np.fromiter(gaps_m(limb, askew, askew + np.eye(len(askew))), float) < limb.tolerance_m)


@kernel()
def _accept_steps(
    answers: Floats, solved: int, columns: Ints, levers_m: Floats, tolerance_m: float, points: Floats
) -> tuple[int, bool]:
    """Copy a limb's answers into points[1:], up to the first that is too far from the one before.

    Returns how many, and whether the last would have passed at twice its length.

    Between two answers the joints move in a straight line. The tip's second derivative along it is at most
    (sum of lever |dq|) (sum of |dq|), and so the tip leaves the chord by at most an eighth of that.
    """
    swing_m = turn = 0.0
    for row in range(solved):
        swing_m = turn = 0.0
        for joint in range(len(columns)):
            change = abs(answers[row, joint] - points[row, columns[joint]])
            swing_m += levers_m[joint] * change
            turn += change
            points[row + 1, columns[joint]] = answers[row, joint]
        if not (swing_m * turn <= 8.0 * tolerance_m and turn <= MAX_JOINT_STEP_RAD):
            return row, False
    return solved, swing_m * turn <= 2.0 * tolerance_m and turn <= MAX_JOINT_STEP_RAD / 2.0


def walk(walkers: list[Walker], curves: list[Curve], start: Floats, duration_s: float) -> Floats:
    """A path for `Trajectory.append`, from the point `start`. A curve beyond the walkers' is the body's.

    Steps are halved wherever the joints move too far in one. Near a singularity that ends, and the servos' limits
    then slow the tip down. A jump to another branch stays as large however short the step, and is refused.
    """
    packed = pack(curves)
    coarsest = parts = max(map(_parts_for, walkers, curves))
    done, segments, batch = 0, 0, BATCH
    pieces: list[Floats] = []
    while done < parts:
        wanted = count = min(parts - done, batch - done % 2)  # to end on a point of the coarser steps
        could_double = True
        poses = np.empty((len(curves), wanted, 7))
        sample(packed, (done + 1) / parts, 1 / parts, poses)
        points = np.empty((wanted + 1, len(start) + 1))
        points[:, :-1] = start
        points[:, -1] = duration_s / parts
        if len(curves) > len(walkers):
            points[1:, -8:-1] = poses[-1]
        for index, (_, solver, columns, levers_m, _, tolerance_m, _) in enumerate(walkers):
            answers = np.empty((wanted, len(columns)))
            solved = solver.track(poses[index], start[columns][None], answers)
            accepted, has_room = _accept_steps(answers, solved, columns, levers_m, tolerance_m, points)
            could_double &= has_room
            if accepted < count:
                count, stuck = accepted, index

        if count:
            pieces.append(points[1 : count + 1])
            start, done, segments = points[count, :-1], done + count, segments + count
        if segments > MAX_MOVE_SEGMENTS:
            raise Refused(Refusal.TARGET, f"the move needs over {MAX_MOVE_SEGMENTS} steps; split it into shorter ones")
        if count < wanted:
            if parts >= coarsest << MAX_HALVINGS:
                raise _dead_end(walkers[stuck], packed[stuck : stuck + 1], done / parts, 1 / coarsest, start)
            parts, done, batch = 2 * parts, 2 * done, FINE_BATCH
        elif parts > coarsest and could_double:
            parts, done, batch = parts // 2, done // 2, FINE_BATCH
        else:
            batch = min(2 * batch, BATCH)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _parts_for(walker: Walker, curve: Curve) -> int:
    if curve.spin is ZERO and curve.turn is ZERO:
        return math.ceil(curve.length_m / walker.step_m) or 1
    length_m, spin_rad = curve.length_m, math.hypot(*curve.spin)
    for_sag = math.sqrt(length_m * spin_rad / (8.0 * walker.chord_tolerance_m))
    for_turn = max(spin_rad, math.hypot(*curve.turn)) / MAX_TURN_STEP_RAD
    return math.ceil(max(length_m / walker.step_m, for_sag, for_turn, 1.0))


def _dead_end(walker: Walker, curve: Floats, reached: float, step: float, point: Floats) -> Refused:
    poses = np.empty((1, 2, 7))
    joints = point[walker.columns][None]
    sample(curve, 1.0, 0.0, poses)
    walker.solve(Pose.of_row(poses[0, 0]), joints[0])  # a target that is itself unreachable is the plainer reason
    sample(curve, reached, min(step, 1.0 - reached), poses)
    if walker.solver.track(poses[0, 1:], joints, joints.copy()):
        why = "The joints would have to jump to another branch."
    else:
        why = walker.solver.explain(poses[0, 1], joints[0])
    x, y, z = poses[0, 0, :3] * 1000
    return Refused(
        Refusal.TARGET,
        f"{walker.limb.name} cannot follow the path beyond X{x:.1f} Y{y:.1f} Z{z:.1f}. {why} Go round it, or use G0",
    )
