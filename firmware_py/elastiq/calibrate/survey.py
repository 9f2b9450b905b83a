"""`elastiq calibrate --measure`: visit well-spread poses, and write down where the tip really is."""

import re
from pathlib import Path

import numpy as np

from elastiq.arrays import Floats
from elastiq.calibrate.closing import working_pose
from elastiq.calibrate.drive import driving
from elastiq.calibrate.measurements import COMMANDED, MEASURED, pulse_columns, read_measurements
from elastiq.calibrate.terminal import ask, confirm, number
from elastiq.calibrate.tip_model import TipModel
from elastiq.errors import InputError
from elastiq.files import read_text, write_atomically
from elastiq.kinematics.frames import link_poses
from elastiq.motion.moves import Refused
from elastiq.robot.geometry import MM_PER_M
from elastiq.robot.load import MAX_FILE_BYTES
from elastiq.robot.model import Limb, Robot

CANDIDATES = 600
SWING_DEG = 50.0  # of each servo, either side of the working pose
CLEARANCE_SHARE = 0.06  # of the reach, above the table
LOWEST_SHARE = 0.8  # of the candidates: a tip high in the air is hard to measure
WAY_SAMPLES = 4
SURPRISE_SHARE = 0.1  # of the reach


def survey(robot: Robot, limb: Limb, path: Path, count: int, simulate: bool) -> None:
    """Add rows to the CSV until it has `count`."""
    model = TipModel(robot, limb)
    header = _row([*COMMANDED, *MEASURED, *pulse_columns(model)])
    text, taken = header, 0
    if path.exists():
        text = read_text(path, MAX_FILE_BYTES).replace("\r\n", "\n").rstrip("\n") + "\n"
        if not text.startswith(header):
            raise InputError(f"{path} exists, and was not begun by --measure for this limb. Choose another name.")
        taken = len(read_measurements(path, model).lines)
    if taken >= count:
        return
    poses = spread_poses(model, 2 * count)[taken:]  # the spare ones stand in for those skipped or refused
    print(f"The tip goes to {count - taken} places in turn, each time by way of its working pose. Clear the space.")
    print("Measure x (forward), y (left) and z (up) in mm from the robot's origin; a sheet of squared paper helps.")
    with driving(robot, simulate) as drive:
        for q in poses:
            drive.go_to(working_pose(robot))
            try:
                drive.go_to(q)
            except Refused:
                continue
            expected_mm = MM_PER_M * limb.chain.forward(q[limb.columns])[:3, 3]
            measured_mm = _ask_position(f"Point {taken + 1} of {count}", expected_mm, limb)
            if measured_mm is not None:
                text += _row(
                    [f"{value:.2f}" for value in (*expected_mm, *measured_mm, *_pulses_us(model, q, drive.count_us))]
                )
                write_atomically(path, text.encode())
                taken += 1
            if taken == count:
                break
        drive.go_to(working_pose(robot))
    print(f"Saved {taken} points in {path}.")


def spread_poses(model: TipModel, count: int) -> list[Floats]:
    """Poses near the working one. Each in turn is the candidate that tells the fit most (greedy D-optimal design)."""
    robot, home = model.robot, working_pose(model.robot)
    home_deg = model.coupling @ home[model.limb.columns]
    lower, upper = np.array([[servo.degrees[0], servo.degrees[-1]] for servo in model.servos]).T
    margin = 0.05 * (upper - lower)
    lower, upper = np.maximum(lower + margin, home_deg - SWING_DEG), np.minimum(upper - margin, home_deg + SWING_DEG)
    servo_deg = np.random.default_rng(0).uniform(lower, upper, (CANDIDATES, len(lower)))
    poses = np.tile(home, (CANDIDATES, 1))
    poses[:, model.limb.columns] = np.linalg.solve(model.coupling, servo_deg.T).T
    tips_mm, slopes = model.tips(0 * model.spreads, servo_deg)
    effects = slopes * model.spreads
    low_enough = tips_mm[:, 2] <= np.quantile(tips_mm[:, 2], LOWEST_SHARE)
    usable = low_enough & [robot.broken_limit(q) is None for q in poses]
    known, space = np.eye(len(model.spreads)), _FreeSpace(robot, model.limb, home)
    chosen: list[Floats] = []
    while len(chosen) < count and usable.any():
        gains = np.linalg.det(np.eye(3) + effects @ np.linalg.inv(known) @ effects.transpose(0, 2, 1))
        best = np.where(usable, gains, 0).argmax()
        usable[best] = False
        if space.holds_the_way_to(poses[best]):
            chosen.append(poses[best])
            known += effects[best].T @ effects[best]
    return chosen


class _FreeSpace:
    """Most files list no obstacles, so stay above the table and away from the base, as park and the working pose do."""

    def __init__(self, robot: Robot, limb: Limb, home: Floats) -> None:
        self._robot, self._limb, self._home = robot, limb, home
        known = np.array([self._clearances(home), self._clearances(robot.park)]).min(axis=0)
        margin_m = CLEARANCE_SHARE * limb.chain.reach_m
        self._least = np.append(np.minimum(known[:-1] - margin_m * (known[:-1] < 0), margin_m), 0.9 * known[-1])

    def holds_the_way_to(self, q: Floats) -> bool:
        way = np.linspace(q, self._home, WAY_SAMPLES, endpoint=False)
        return all((self._clearances(point) >= self._least - 1e-9).all() for point in way)

    def _clearances(self, q: Floats) -> Floats:
        """Each link's height, then the tip's distance from the first joint."""
        chain = self._limb.chain
        poses = link_poses(self._robot.tree, dict(zip(self._robot.joint_names, q, strict=True)))
        places = np.array([poses[link][:3, 3] for link in chain.links])
        return np.append(places[:, 2], np.linalg.norm(places[-1] - chain.mounts[0, :3]))


def _pulses_us(model: TipModel, q: Floats, count_us: Floats) -> list[float]:
    """What was sent, to the PWM step. Backlash compensation is left out: it moves the pulse and not the link."""
    widths_us = []
    for index, servo in zip(model.servo_indices, model.servos, strict=True):
        width_us = servo.pulse_at(model.robot.coupling[index] @ q)
        widths_us.append(width_us if servo.backlash_deg else round(width_us / count_us[index]) * count_us[index])
    return widths_us


def _ask_position(title: str, expected_mm: Floats, limb: Limb) -> list[float] | None:
    near = " ".join(str(round(part)) for part in expected_mm)
    while (answer := ask(f"{title} is near {near}. Measured x y z, or skip")) != "skip":
        words = re.split(r",?\s+|\s*;\s*", answer)
        values = [number(word) for word in (words if len(words) > 1 else answer.split(","))]
        measured_mm = [value for value in values if value is not None]
        if len(values) != 3 or len(measured_mm) != 3:
            print(f"Type three numbers in mm, such as {near}.")
            continue
        miss_mm = np.linalg.norm(measured_mm - expected_mm)
        if miss_mm < SURPRISE_SHARE * MM_PER_M * limb.chain.reach_m or confirm(
            f"That is {miss_mm:.0f} mm off. Is it right?"
        ):
            return measured_mm
    return None


def _row(cells: list[str]) -> str:
    return ",".join(cells) + "\n"  # a servo's name has no comma, and cannot start a formula
