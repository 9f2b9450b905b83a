"""Where to put a job. The area proposes places, and a whole check of the job decides."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.control.tools import Stylus
from elastiq.control.virtual import VirtualController
from elastiq.errors import InputError
from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import Frame, is_pen_code, parse
from elastiq.gcode.interpreter import Interpreter
from elastiq.gcode.modal import Modes
from elastiq.gcode.modes import Coordinates
from elastiq.gcode.rejection import Rejected
from elastiq.gcode.reports import Start
from elastiq.motion import curves
from elastiq.motion.moves import Arc, targets_of
from elastiq.programs.lines import BadLine
from elastiq.programs.survey import survey_job
from elastiq.reach.area import Area, Plane
from elastiq.reach.fitting import places_for
from elastiq.service.offline import check_job, require_job

TURNS_DEG = (0, 90, -90, 180)
CHECKS_A_TURN = 3
HOVER_MM = 5  # where a job that sets its own Z begins
MOST_LAPS = 1000  # of a repeat
MOST_SAMPLES = 2000  # of one move


class Footprint(NamedTuple):
    points: Floats  # (n, 2), in the job's own coordinates, travel included
    has_z: bool


class Placement(NamedTuple):
    origin: tuple[float, float]
    turn_deg: int
    points: Floats  # the footprint, in the base frame
    setup: list[str]  # the lines to send before the job
    duration_s: float


class NoPlace(NamedTuple):
    scale: float  # at which it would fit; 1 if it does, but fails its check
    bad_line: BadLine | None


def footprint(plane: Plane, path: Path, step_m: float) -> Footprint:
    """It reads the job's words and plans nothing, so the job may be out of reach as it stands."""
    require_job(path)
    coordinates = Coordinates(VirtualController(plane.robot, plane.planner, point=plane.planner.park))
    modes, here, has_z = Modes(limb=plane.limb, default_feed_m_s=1.0), curves.ZERO, False
    points: list[tuple[float, float]] = []
    for line in survey_job(path).lines(lambda repeat: range(int(min(repeat.laps, MOST_LAPS)))):
        try:
            block, _ = parse(line.code)
            if isinstance(block, Frame) or getattr(block, "name", "") == "$USE" or _picks_a_frame(block):
                raise line.bad("the job chooses its own work frame, so it cannot be placed; remove this line")
            if is_pen_code(block) or not isinstance(block, Block) or "input" in block.codes:
                continue
            modes, action = modes.after(block), block.codes.get("action")
            if "base_frame" in block.codes or not (any(block.axes.values()) or block.values.keys() & {"I", "J"}):
                continue
            with coordinates.starting_from(Stylus(plane.limb, here, here)):
                if action == "G92":
                    coordinates.set_shift(block, modes)
                move = coordinates.move(block, modes) if action is None else None
        except Rejected as rejection:
            raise line.bad(str(rejection)) from None
        for target in (each for each in targets_of(move) if each.limb == plane.limb):
            curve = curves.line(curves.Pose(here, curves.ZERO), curves.Pose(target.xyz, curves.ZERO))
            if isinstance(move, Arc):
                curve = curves.bend(curve, move.centre, move.axis, move.angle_rad)
            axes = {axis for words in block.axes.values() for axis in words}
            if points or isinstance(move, Arc) or (modes.distance == "G91" and axes != {2}):
                count = min(int(2 * curve.distance_m / step_m), MOST_SAMPLES) + 1
                points += [tuple(curves.row_at(curve, u / count)[:2]) for u in range(bool(points), count)]
            if points or axes & {0, 1}:  # an absolute job begins at its first place, wherever the tip comes from
                points.append(target.xyz[:2])
            here, has_z = target.xyz, has_z or 2 in axes
    if not points:
        raise InputError(f"{path}: it has no move in X or Y, so there is nothing to place. Check that it is the job.")
    return Footprint(np.array(points), has_z)


def place_job(area: Area, path: Path, shape: Footprint) -> Placement | NoPlace:
    bad_line = None
    for turn_deg in TURNS_DEG:
        points = _turned(shape.points, turn_deg)
        for origin in itertools.islice(places_for(area, points), 0, 10 * CHECKS_A_TURN, 10):
            setup = _setup(area.plane, origin, turn_deg, shape)
            if (start := _start_after(area.plane, setup)) is not None:
                outcome = check_job(area.plane.robot, path, start=start)
                if outcome.bad_line is None:
                    return Placement(origin, turn_deg, points + origin, setup, outcome.duration_s)
                bad_line = bad_line or outcome.bad_line
    return NoPlace(1.0, bad_line) if bad_line else NoPlace(_largest_scale(area, shape.points), None)


def _picks_a_frame(command: object) -> bool:
    if not isinstance(command, Block):
        return False
    return command.codes.get("action") == "G10" or command.codes.get("system", "G54") != "G54"


def _turned(points: Floats, turn_deg: float) -> Floats:
    cos, sin = math.cos(math.radians(turn_deg)), math.sin(math.radians(turn_deg))
    turned: Floats = points @ np.array([[cos, sin], [-sin, cos]])
    return turned


def _setup(plane: Plane, origin: tuple[float, float], turn_deg: int, shape: Footprint) -> list[str]:
    corners_mm = 1000 * (origin + _turned(np.array([[0, 0], [0.05, 0], [0, 0.05]]), turn_deg))
    limb = f"L{plane.limb + 1} " * (len(plane.robot.limbs) > 1)
    points = "  ".join(f"X{_mm(x)} Y{_mm(y)} Z{_mm(1000 * plane.height_m)}" for x, y in corners_mm)
    x, y = 1000 * shape.points[0]
    slope = "" if plane.slope_rad is None else f" B{_mm(math.degrees(plane.slope_rad))}"
    hover_mm = HOVER_MM if shape.has_z and not plane.lift_m else 0
    return [f"$FRAME=P1 {limb}{points}", f"G0 {limb}X{_mm(x)} Y{_mm(y)} Z{hover_mm}{slope}"]


def _mm(value: float) -> str:
    return f"{round(value, 3):z.10g}"


def _start_after(plane: Plane, setup: list[str]) -> Start | None:
    controller = VirtualController(plane.robot, plane.planner, point=plane.planner.park)
    interpreter = Interpreter(controller)
    try:
        for line in setup:
            list(interpreter.rehearse(parse(line.replace(" ", ""))[0]))
    except Rejected:
        return None
    end, offsets = controller.queue_end(), controller.store.work_offsets
    return Start(tuple(end.point.tolist()), True, False, 100, offsets, 0.0, controller.tools.lift_at(end))


def _largest_scale(area: Area, points: Floats) -> float:
    """In whole percent, with a node to spare."""
    spare = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])[:, None] * area.step_m
    fits, too_large = 0, 100
    while too_large - fits > 1:
        percent = (fits + too_large) // 2
        shapes = ((_turned(points * percent / 100, turn) + spare).reshape(-1, 2) for turn in TURNS_DEG)
        if any(next(places_for(area, shape), None) for shape in shapes):
            fits = percent
        else:
            too_large = percent
    return fits / 100
