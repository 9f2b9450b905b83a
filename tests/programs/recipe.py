"""docs/pick-and-place.md, as an owner would follow it: the keys to press, and a judge of the trace."""

import csv
import io
import re

import numpy as np

from elastiq.robot.load import load_robot
from tests.support import ROOT

PAGE = (ROOT / "docs/pick-and-place.md").read_text()
PROGRAM, BUTTON = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("gcode", "toml"))
BRACCIO = load_robot("braccio")
READY_MM = 1000 * BRACCIO.limbs[0].chain.forward(BRACCIO.pose("ready")[:5])[:3, 3]
PULSE_STEP_MM = 5.0  # what rounding each servo's pulse can add up to, out here

# From `ready`, in steps of 10 mm. The tray is turned: its X runs along the robot's Y.
ABOVE_BLOCKS = [(4, -4, -4), (4, -8, -4), (3, -12, -4)]
TRAY = [(6, 3, -8), (6, 8, -8), (4, 3, -8)]


def keys():
    text, here = "emready\n3", (0, 0, 0)
    for place, then in zip(
        ABOVE_BLOCKS + TRAY, ["pblock1\n", "pblock2\n", "pblock3\n", "k", "k", "ktray\n"], strict=True
    ):
        for (more, less), steps in zip(["ws", "ad", "rf"], np.subtract(place, here), strict=True):
            text += (more if steps > 0 else less) * abs(steps)
        text, here = text + then, place
    return text + "oq"


def stacks_built(trace):
    """Every block must be gripped where it lies, and let go on its place in the stack."""
    rows = [row for row in csv.DictReader(io.StringIO(trace.rpartition("\n")[0])) if row["gripper_us"]]
    widths_us = np.array([[float(row[f"{servo.name}_us"]) for servo in BRACCIO.servos] for row in rows])
    shut = widths_us[:, -1] > 647 + (1297 - 647) * (60 - 10) / (73 - 10)
    changes = np.flatnonzero(np.diff(shut))
    tips_mm = 1000 * BRACCIO.limbs[0].chain.forward(BRACCIO.joints_at(widths_us[changes])[:, :5])[:, :3, 3]
    blocks_mm = READY_MM + 10 * np.array(ABOVE_BLOCKS) - (0, 0, 30)
    places_mm = READY_MM + 10 * np.array(TRAY[0]) + [(-20, 20, height) for height in (10, 30, 50)]
    one_stack_mm = np.stack([blocks_mm, places_mm], axis=1).reshape(6, 3)
    assert np.linalg.norm(tips_mm.reshape(-1, 6, 3) - one_stack_mm, axis=-1).max() < PULSE_STEP_MM
    return len(changes) // 6
