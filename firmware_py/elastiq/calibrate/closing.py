"""The checks that end a calibration: a ruler for an arm, and standing level for a robot with legs."""

import numpy as np

from elastiq.arrays import Floats
from elastiq.calibrate.drive import Drive, driving
from elastiq.calibrate.editor import Changes, RobotEditor
from elastiq.calibrate.terminal import ask, ask_number, confirm
from elastiq.calibrate.tip_model import TipModel
from elastiq.motion.moves import Line, Refused, Target
from elastiq.robot.geometry import MM_PER_M
from elastiq.robot.model import Limb, Robot
from elastiq.robot.reach import how_low

GOOD_SHARE, LEAST_GOOD_MM = 0.01, 2.0  # an error within 1 % of the reach is about what hobby servos can do
LEVEL_MM = 2.0
MOST_TRIM_DEG = 10.0
FEED_M_S = 0.03
LINE_WAYS = {"left": (0, 1, 0), "up": (0, 0, 1), "right": (0, -1, 0), "back": (-1, 0, 0), "forward": (1, 0, 0)}


def closing_check(editor: RobotEditor, simulate: bool) -> None:
    if sum(limb.planted for limb in editor.robot.limbs) >= 3:
        while _check_level(editor, simulate):
            pass
    elif not editor.robot.limbs:
        _check_by_eye(editor.robot, simulate)
    else:
        print(*(how_low(editor.robot, limb) for limb in editor.robot.limbs), sep="\n")
        _check_with_ruler(editor.robot, simulate)


def working_pose(robot: Robot) -> Floats:
    return next((robot.pose(name) for name in ("stand", "ready") if name in robot.poses), robot.park)


def _check_by_eye(robot: Robot, simulate: bool) -> None:
    print("\nThis robot has no limb to measure, so check its poses by eye.")
    with driving(robot, simulate) as drive:
        for name in robot.poses:
            drive.go_to(robot.pose(name))
            ask(f"This should be the pose {name}. Enter goes on")


def _check_with_ruler(robot: Robot, simulate: bool) -> None:
    print("\nCheck with a ruler. The tip goes to a known place, then along a straight line.")
    misses_mm: list[float] = []
    with driving(robot, simulate) as drive:
        drive.go_to(working_pose(robot))
        for index, limb in enumerate(robot.limbs):
            x, y, z = (MM_PER_M * part for part in drive.controller.planned(index)[:3])
            print(f"The tip of {limb.name} should be at x {x:z.0f}, y {y:z.0f}, z {z:z.0f} mm from the robot's origin.")
            misses_mm += _compare("Its x", x) + _compare("Its z", z)
            misses_mm += _draw_line(drive, index, limb)
    good_mm = max(GOOD_SHARE * MM_PER_M * max(limb.chain.reach_m for limb in robot.limbs), LEAST_GOOD_MM)
    fit = f"`elastiq calibrate {robot.path} --measure points.csv`"
    if not misses_mm:
        print("Nothing was measured, so the calibration is unchecked.")
    elif max(misses_mm) <= good_mm:
        print(f"Passed: at most {max(misses_mm):.0f} mm off. To do better still, run {fit}.")
    elif max(misses_mm) <= 8 * good_mm:
        print(f"Up to {max(misses_mm):.0f} mm off. A fit to measured points will mend that: run {fit}.")
    else:
        print(f"{max(misses_mm):.0f} mm off. Check the file's lengths, and look for a joint that turned the wrong way.")


def _compare(what: str, expected_mm: float) -> list[float]:
    measured_mm = ask_number(f"{what} as you measure it, in mm (Enter skips)")
    return [] if measured_mm is None else [abs(measured_mm - expected_mm)]


def _draw_line(drive: Drive, index: int, limb: Limb) -> list[float]:
    length_mm = max(10 * round(MM_PER_M * limb.chain.reach_m / 50), 10)
    start = np.array(drive.controller.planned(index)[:3])
    for way, direction in LINE_WAYS.items():
        x, y, z = start + np.array(direction) * length_mm / MM_PER_M
        line = Line((Target(index, (x, y, z)),), FEED_M_S)
        try:
            drive.controller.planner.plan(line, drive.controller.queue_end())
        except Refused:
            continue
        if ask(f"Mark where the tip is. Enter moves it {length_mm} mm {way}; anything else skips"):
            return []
        drive.run(line)
        return _compare("The distance that it moved", length_mm)
    print(f"There is no room for a line of {length_mm} mm here. Give the file a `ready` pose with more.")
    return []


def _check_level(editor: RobotEditor, simulate: bool) -> bool:
    """Stand, and trim the legs that are too long or too short. True if any was trimmed."""
    robot, q = editor.robot, working_pose(editor.robot)
    print("\nCheck that it stands level, on a flat floor. If a foot hangs, take its gap off the height of its hip.")
    surplus_mm: dict[Limb, float] = {}
    with driving(robot, simulate) as drive:
        drive.go_to(q)
        for limb in (limb for limb in robot.limbs if limb.planted):
            height_mm = _hip_height_mm(limb, q)
            prompt = f"{limb.name}: its hip's axis should be {height_mm:.0f} mm above its sole. Yours (Enter if right)"
            measured_mm = ask_number(prompt, 0, MM_PER_M * limb.chain.reach_m)
            if measured_mm is not None and abs(measured_mm - height_mm) > LEVEL_MM:
                surplus_mm[limb] = measured_mm - height_mm
    if not surplus_mm:
        print(f"It stands level, to within {LEVEL_MM:g} mm.")
        return False
    changes: Changes = {}
    for limb, mm in surplus_mm.items():
        changes |= _trim(TipModel(robot, limb), q, mm)
    if not changes:
        return False
    draft = editor.draft(changes)
    print(*draft.mended_poses, sep="\n", end="\n" * bool(draft.mended_poses))
    if not confirm("Save the trim, and stand again?"):
        return False
    editor.save(draft)
    return True


def _hip_height_mm(limb: Limb, q: Floats) -> float:
    hip_z_m = limb.chain.mounts[0, 2]
    return float(MM_PER_M * (hip_z_m - limb.chain.forward(q[limb.columns])[2, 3]))


def _trim(model: TipModel, q: Floats, surplus_mm: float) -> Changes:
    """The servo offsets that would put the foot straight below where it should be, by `surplus_mm`."""
    errors, count = np.zeros(len(model.unknowns)), len(model.servos)
    servo_deg = (model.coupling @ q[model.limb.columns])[None]
    true_mm = model.tips(errors, servo_deg)[0][0] - [0, 0, surplus_mm]
    for _ in range(5):
        tips_mm, slopes = model.tips(errors, servo_deg)
        errors[:count] += np.linalg.lstsq(slopes[0, :, :count], true_mm - tips_mm[0], rcond=1e-3)[0]
    verdict = f"{model.limb.name} is {abs(surplus_mm):.0f} mm too {'long' if surplus_mm > 0 else 'short'}"
    if np.abs(errors).max() > MOST_TRIM_DEG:
        print(f"{verdict}, which is too much to trim. Check its lengths, and calibrate its servos again with --servo.")
        return {}
    print(f"{verdict}. A trim of up to {np.abs(errors).max():.1f} degrees mends that.")
    return model.changes(errors.round(2))
