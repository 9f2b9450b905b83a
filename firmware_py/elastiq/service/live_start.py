"""Where a job sent to a running service would start."""

import contextlib
import math

from elastiq.client import Client
from elastiq.client.jobs import require_live
from elastiq.errors import InputError
from elastiq.gcode.reports import Start, decode_start
from elastiq.robot.model import Robot


def read_start(robot: Robot, address: str, baud: int) -> tuple[Start, list[str]]:
    """With notes for the user. It only asks questions, and even Ctrl-C sends no stop."""
    with contextlib.closing(Client(address, baud)) as client:
        status, start = require_live(client), start_of(client, robot, address)
    notes = [f"an alarm is latched ({status.alarm}), so `send` needs --unlock"] if status.alarm else []
    if not status.at_rest:
        notes.append("the robot is moving, so the job was checked from where its queued moves end")
    if start.override_percent != 100:
        notes.append(f"the duration is at the service's feed override, {start.override_percent} %")
    return start, notes


def start_of(client: Client, robot: Robot, address: str) -> Start:
    """Refuses a service that runs another robot."""
    info, start = client.info(), decode_start(client.ask("$START", "START"))
    limbs = tuple(limb.name for limb in robot.limbs), tuple(limb.goal for limb in robot.limbs)
    same_parts = (info.name, info.joints, (info.limbs, info.goals)) == (robot.name, robot.joint_names, limbs)
    if not (same_parts and math.isclose(start.geometry, robot.geometry_sum, rel_tol=1e-12, abs_tol=1e-9)):
        if info.file == str(robot.path.absolute()):
            raise InputError(
                f"{address} runs another robot: {robot.path} is not the file that the service read when it started. "
                "Restart the service."
            )
        what = "other lengths, limits or park" if same_parts else "other names, joints or limbs"
        raise InputError(
            f"{address} runs another robot: {info.name!r}, from {info.file!r}, has {what} than {robot.path}. "
            "Use that file, or restart the service with this one."
        )
    return start
