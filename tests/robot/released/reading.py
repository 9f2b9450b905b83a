"""All that a robot file means, in the terms of version 0.1.0. That version, run on this script, wrote readings.json.

Its presets, `init` and `calibrate` wrote the files beside it, but for every_key.toml and arm.urdf. Never edit them.
"""

import json
import tomllib
from pathlib import Path

import numpy as np

from elastiq.robot.load import load_robot

FOLDER = Path(__file__).parent
SERVO = "board channel degrees pulses_us max_speed_dps max_accel_dps2 backlash_deg nominal plain offset_deg"
LIMB = "columns goal method tolerance_m tolerance_rad planted link_radius_m"
SOLID = "centre radius start end size rpy height"
SAFETY = "enable_interval_s idle_release_s host_timeout_s stop_gpio emergency hold_through_crash"


def reading(path):
    """A flat table. Two settings whose defaults have changed on purpose count only where the file gives them."""
    robot, text = load_robot(path), path.read_text(encoding="utf-8")
    table = {"name": robot.name, "joints": robot.joint_names, "scale": robot.joint_scale, "park": robot.park}

    def note(label, thing, names):
        table.update({f"{label}.{name}": getattr(thing, name) for name in names.split()})

    for servo, weights in zip(robot.servos, robot.coupling, strict=True):
        note(f"servo.{servo.name}", servo, SERVO)
        table[f"servo.{servo.name}.weights"] = weights[weights != 0]
        table[f"servo.{servo.name}.joints"] = np.flatnonzero(weights)
    for limb in robot.limbs:
        note(f"limb.{limb.name}", limb, LIMB + " self_collision" * ("self_collision" in text))
        table[f"limb.{limb.name}.tip"] = limb.chain.forward(0.3 * np.cos(np.arange(len(limb.columns))))[:3].ravel()
    for name, board in robot.boards.items():
        note(f"board.{name}", board, "bus address pwm_hz oscillator_hz output_enable_gpio")
    for limit in robot.limits:
        table[f"limit.{limit.name}"] = [limit.lower, limit.upper, *limit.weights.values(), *limit.weights]
    for solid in robot.obstacles[: len(tomllib.loads(text).get("obstacles", ()))]:
        note(f"obstacle.{solid.name}", solid, " ".join(name for name in SOLID.split() if hasattr(solid, name)))
    table |= {f"pose.{name}": robot.pose(name) for name in robot.poses}
    table["order"] = [part.name for part in (*robot.limbs, *robot.servos)]
    note("motion", robot.motion, "corner_tolerance_mm smoothing_s stream_timeout_s")
    note("safety", robot.safety, SAFETY + " gpio_chip" * ("gpio_chip" in text))
    return json.loads(json.dumps(table, default=np.ndarray.tolist), parse_float=lambda text: round(float(text), 11))


if __name__ == "__main__":
    lines = [f'"{path.name}": {json.dumps(reading(path))}' for path in sorted(FOLDER.glob("*.toml"))]
    (FOLDER / "readings.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
