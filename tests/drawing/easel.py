"""A drawing in each style of file, the keys that teach a tilted sheet, and a judge of the trace."""

import csv
import io
import shutil
import subprocess

import numpy as np

from elastiq.robot.load import load_robot

# In millimetres, with Y up. The strokes lie further apart than any servo's step, so a dragged pen would show.
STROKES = [[(2, 2), (2, 16), (11, 26), (20, 16), (20, 2), (2, 2)], [(44, 26), (44, 14)], [(34, 2), (44, 2)]]
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="46mm" height="28mm" viewBox="0 0 46 28" fill="none" stroke="#000">'
)
SVG += "".join(f'<polyline points="{" ".join(f"{x},{28 - y}" for x, y in stroke)}"/>' for stroke in STROKES) + "</svg>"

# The opening, the way to a stroke's start, a line of it, its end, and the closing.
STYLES = {
    "gcodemm": ("G21|G17|G90", "G00 {}", "G01 {}", "", "M2"),
    "gcode": ("G20|G17|G90", "G00 {}", "G01 {}", "", "M2"),
    "gcode_relative": ("G20|G17|G91", "G00 {}", "G01 {}", "", "M2"),
    "ninja": ("G21|G17|G90|G28", "G1 Z3 F10000|G0 {} F15000|G1 Z6 F6000", "G1 {} F10000", "", "G1 Z0|G1 X0 Y0|M2"),
    "step_motor": ("$H|G21|G17", "G91 Z-10|G90 {}|G91 Z+13|G90", "G01 {}", "", "G91 Z-10|G90 X0 Y0|M2"),
    "step_motor_relative": ("$H|G21|G91", "G01 Z-10|G00 {}|G01 Z+13", "G01 {} Z+0.01", "", "G01 Z-10|G90 X0 Y0|M2"),
    "z": ("G21|G90|G0 Z5", "G0 {}|G1 Z0 F900", "G1 {} F1800", "G0 Z5", "M2"),
    "m3": ("G21|G90|F1800", "G1 {}|M3 S255|G4 P0.1", "G1 {}", "M5", "G1 X0 Y0"),
    "laser": ("G90|M4 S0", "G0 {}", "G1 {} S800 F1800", "", "M5|G0 X0 Y0 Z0"),
    "m300": ("G21|G90", "G1 {} F3500|M300 S30|G4 P150", "G1 {} F1800", "M300 S50|G4 P150", "M300 S255|G1 X0 Y0"),
}
VPYPE = shutil.which("vpype")

# The sheet's origin, a point on its X edge and one more, in millimetres from the `ready` pose.
SHEETS = {
    "braccio": [(65, -30, -70), (67, 30, -65), (35, -32, -67)],
    "eezybotarm": [(20, -40, -60), (50, -10, -54), (10, 0, -64)],
}


def write_job(folder, style):
    """By vpype itself, if it is installed and the style is one of its profiles."""
    (svg := folder / "house.svg").write_text(SVG)
    path = folder / f"{style}.gcode"
    if VPYPE and style.startswith(("gcode", "ninja", "step_motor")):
        flip = [] if style.startswith("gcode") else ["scale", "--", "1", "-1"]  # these leave Y pointing down the page
        subprocess.run([VPYPE, "read", svg, *flip, "gwrite", "-p", style, path], check=True, capture_output=True)
        return path
    opening, travel, draw, end, closing = STYLES[style]
    lines, here = [opening], np.zeros(2)
    for stroke in STROKES:
        for index, point in enumerate(np.array(stroke) / (25.4 if "G20" in opening else 1)):
            lines.append((draw if index else travel).format("X{:.4f} Y{:.4f}".format(*point - here)))
            here = point if "G91" in opening else here
        lines.append(end)
    path.write_text("|".join([*lines, closing]).replace("|", "\n") + "\n")
    return path


def keys(preset):
    text, here = "emready\n", (0, 0, 0)
    for place, then in zip([(30, 0, -50), *SHEETS[preset]], ["", "k", "k", "k"], strict=True):
        for (more, less), mm in zip(["ws", "ad", "rf"], np.subtract(place, here), strict=True):
            key = more if mm > 0 else less
            text += f"3{key * (abs(mm) // 10)}2{key * (abs(mm) % 10)}"
        text, here = text + then, place
    return text + "sheet\n3rrq"


def judge(preset, trace, first_row=0):
    """Returns how far the ink is from the drawing at worst, the PWM step there, and the least height of any travel."""
    robot = load_robot(preset)
    limb, rows = robot.limbs[0], list(csv.DictReader(io.StringIO(trace.rpartition("\n")[0])))[first_row:]
    widths_us = np.array([[float(row[f"{servo.name}_us"]) for servo in robot.servos] for row in rows])
    ready_mm = 1000 * limb.chain.forward(robot.pose("ready")[limb.columns])[:3, 3]
    origin, on_x, in_plane = ready_mm + np.array(SHEETS[preset])
    x, z = on_x - origin, np.cross(on_x - origin, in_plane - origin)
    axes = np.array([axis / np.linalg.norm(axis) for axis in (x, np.cross(z, x), z)])

    def on_sheet(widths_us):
        return (1000 * limb.chain.forward(robot.joints_at(widths_us)[:, limb.columns])[:, :3, 3] - origin) @ axes.T

    tips = on_sheet(widths_us)
    by_a_count = np.array([on_sheet(widths_us + 4.88 * one) - tips for one in np.eye(len(robot.servos))])
    rounding_mm = np.linalg.norm(np.abs(by_a_count).sum(axis=0), axis=1) / 2  # with every servo half a count out
    drawing = np.vstack([np.linspace((*a, 0), (*b, 0), 100) for line in STROKES for a, b in zip(line, line[1:])])  # noqa: B905, RUF007
    apart_mm = np.linalg.norm(tips[:, None] - drawing, axis=2)
    beside_mm = np.linalg.norm(tips[:, None, :2] - drawing[:, :2], axis=2).min(axis=1)
    down, away = tips[:, 2] < 0.5, beside_mm > rounding_mm
    assert down.any() and (apart_mm[down].min(axis=1) < rounding_mm[down]).all(), "the pen marked outside the drawing"
    assert (apart_mm < rounding_mm[:, None]).any(axis=0).all(), "a part of the drawing is missing"
    assert abs(np.median(tips[~away & (tips[:, 2] < 2.5), 2])) < 0.5, "the strokes are not in the sheet's plane"
    return beside_mm[down].max(), rounding_mm[down].max(), tips[away, 2].min()
