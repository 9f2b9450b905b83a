"""The files that `benchmarks.features` works on. The robot is an `arm6` with a pen."""

import json
import math

import numpy as np

from elastiq.robot.load import load_robot
from elastiq.robot.presets import preset_paths

PEN = "\n[tools.pen]\nlift_mm = 4\n"
AT_ONCE = "\n[safety]\nenable_interval_s = 0\n"
LINES_A_STROKE = 100


def write_robots(folder):
    (folder / "programs").mkdir()
    for name, extra in ("arm6", ""), ("hexapod", ""), ("pen", PEN):
        text = preset_paths()["arm6" if extra else name].read_text(encoding="utf-8")
        (folder / f"{name}.toml").write_text(text + AT_ONCE + extra, encoding="utf-8")


def ready_tip_m(robot):
    limb = robot.limbs[0]
    return limb.chain.forward(robot.pose("ready")[limb.columns])[:3, 3]


def rosette(count, x=0.0, y=0.0, step_mm=0.3):
    """Places in mm, about `step_mm` apart, within 20 mm of x and y."""
    for step in range(count):
        angle = step * step_mm / 16
        radius = 16 + 4 * math.sin(2.3 * angle)
        yield f"X{x + radius * math.cos(angle):.3f} Y{y + radius * math.sin(angle):.3f}"


def write_job(path, count, first="M17", step_mm=0.3):
    """Short lines round the tip at `ready`, and then back to park."""
    x, y, _ = 1000 * ready_tip_m(load_robot("arm6"))
    with path.open("w") as job:
        job.write(f"{first}\n$POSE=ready\nF3000\n")
        job.writelines(f"G1 {place}\n" for place in rosette(count, x, y, step_mm))
        job.write("G28\n")
    return path


def write_drawing(path, count, placed):
    """Strokes as a plotter's file has them, with no Z. Unless `placed`, they lie round the origin."""
    x, y, _ = 1000 * ready_tip_m(load_robot("arm6")) * placed
    with path.open("w") as job:
        job.write("M17\n$POSE=ready\n" * placed + "G21 G90 F2400\n")
        for step, place in enumerate(rosette(count, x, y)):
            job.write(f"G1 {place}\n" if step % LINES_A_STROKE > 9 else f"M5\nG0 {place}\nM3\n" * (step % 10 == 9))
        job.write("M5\n")
    return path


def write_targets(path, count, unreachable=0.0):
    """Places from random joints. A share of them are moved half as far out again."""
    limb, rng = load_robot("arm6").limbs[0], np.random.default_rng(11)
    joints = rng.uniform(limb.chain.lower, limb.chain.upper, (20 * count, len(limb.columns)))
    places = limb.chain.forward(joints)[:, :3, 3]
    places = 1000 * places[places[:, 2] > 0.05][:count]
    places[rng.random(count) < unreachable] *= 1.5
    np.savetxt(path, places, "%.3f", ",", header="x,y,z", comments="")
    return path


def swaying(keys):
    """Times at 30 keys a second, and two joints' degrees, which begin at park."""
    times_s = np.arange(keys) / 30
    return times_s, {"base": 20 * np.sin(times_s / 2) ** 2, "roll": 30 * np.sin(times_s / 3) ** 2}


def write_animation(path, keys):
    times_s, joints = swaying(keys)
    if path.suffix == ".json":
        path.write_text(json.dumps({"fps": 30, "positions": {name: each.tolist() for name, each in joints.items()}}))
    else:
        columns = np.column_stack([times_s, *joints.values()])
        np.savetxt(path, columns, "%.4f", ",", header=",".join(["time", *joints]), comments="")
    return path


def write_measurements(path, count):
    """Of an arm whose joints are each a degree off, with a millimetre of noise."""
    robot, rng = load_robot("arm6"), np.random.default_rng(12)
    limb = robot.limbs[0]
    joints = robot.pose("ready")[limb.columns] + rng.uniform(-0.4, 0.4, (count, len(limb.columns)))
    places = 1000 * limb.chain.forward(joints + math.radians(1))[:, :3, 3] + rng.normal(0, 1, (count, 3))
    heading = ",".join([*limb.chain.joint_names, "measured_x", "measured_y", "measured_z"])
    np.savetxt(path, np.column_stack([np.degrees(joints), places]), "%.2f", ",", header=heading, comments="")
    return path
