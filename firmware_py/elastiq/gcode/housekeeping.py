"""What senders and printers' files say by habit. It moves nothing, so it is taken at any time, even during an alarm."""

from collections.abc import Mapping
from typing import NamedTuple

from elastiq.gcode.rejection import Code, Rejected

MIN_FEED_PERCENT, MAX_FEED_PERCENT = 10, 200
MAX_PEN_ANGLE = 255
NO_TOOL = "the robot file has no tool, so a pen would drag through every travel move. Add tools.pen, with lift_mm = 5"

_HEATERS = {"M104": "STR", "M109": "STR", "M140": "SR", "M190": "SR", "M141": "SR", "M191": "SR"}
# Each code's own letters. Here X, Y and Z are settings, never a target.
LETTERS = {
    **_HEATERS,
    **dict.fromkeys(("M20", "M21", "M22", "M31", "M75", "M76", "M77", "M82", "M83", "M108", "M118", "M119"), ""),
    **dict.fromkeys(("M27", "M80", "M111", "M113", "M154", "M155", "M220", "M503"), "S"),
    "M73": "PRQSCD",  # progress
    "M106": "PS",  # a fan
    "M107": "P",
    "M201": "XYZET",  # a printer's accelerations and speeds; the robot file's stay in force
    "M203": "XYZET",
    "M204": "PRST",
    "M205": "XYZEBJST",
    "M221": "ST",  # an extruder's flow
    "M300": "PS",  # a beep
    "M900": "KT",  # an extruder's pressure
    "G43.1": "XYZ",  # a tool's length
}


class Housekeeping(NamedTuple):
    note: str = ""  # what the user should know was not done
    feed_percent: int | None = None
    pen_angle: float | None = None  # of a plotter's M300, which is no housekeeping on a robot with a tool


def read_housekeeping(code: str, values: Mapping[str, float]) -> Housekeeping:
    if strangers := values.keys() - set(LETTERS[code]):
        raise Rejected(Code.UNUSED_WORD, f"{code} does not use {min(strangers)}; give it a line to itself")
    if code in _HEATERS and (values.get("S") or values.get("R")):
        raise Rejected(Code.UNSUPPORTED, f"{code} asks for heat, and there is no heater; remove it, or write S0")
    if code == "G43.1" and any(values.values()):
        mend = "put it in the limb's tool_xyz_mm, or in a work offset with G10"
        raise Rejected(Code.UNSUPPORTED, f"G43.1 takes no tool length but 0; {mend}")
    if code == "M220" and "S" in values:
        if not MIN_FEED_PERCENT <= values["S"] <= MAX_FEED_PERCENT:
            raise Rejected(Code.BAD_NUMBER, f"M220 takes a feed from S{MIN_FEED_PERCENT} to S{MAX_FEED_PERCENT} %")
        return Housekeeping(feed_percent=round(values["S"]))
    if code == "M106" and values.get("S") != 0:
        return Housekeeping("M106 does nothing: there is no fan, and it works no pen or laser")
    if code == "M300" and "S" in values:
        if values.get("P") or not 0 <= values["S"] <= MAX_PEN_ANGLE:
            return Housekeeping("M300 does nothing with a tone: there is no beeper")
        return Housekeeping(f"M300 does nothing: {NO_TOOL}", pen_angle=values["S"])
    if code in ("M201", "M203", "M204", "M205") and values:
        return Housekeeping("M201 to M205 do nothing: speeds and accelerations come from the robot file")
    return Housekeeping()
