"""How G-code's modes turn a block's words into a move in the robot's base frame."""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from elastiq.collision.obstacles import Floor
from elastiq.control.controller import Controller
from elastiq.control.store import Offset
from elastiq.control.tools import Stylus
from elastiq.gcode import arcs
from elastiq.gcode.blocks import AXES, Block, whole
from elastiq.gcode.commands import Frame
from elastiq.gcode.modal import SI_PER_UNIT, Modes
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.text import index_of_name
from elastiq.kinematics.tree import Vector
from elastiq.motion.moves import Angles, Arc, BodyMove, Line, Move, Rapid, Target
from elastiq.motion.sheet import Sheet, rotation_through, sheet_of
from elastiq.robot.surroundings import assumed_floors

SYSTEMS = ("G54", "G55", "G56", "G57", "G58", "G59")
NO_OFFSET: Offset = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

Words = Mapping[int, float]  # by index in AXES

_PLANE_AXES = {"G17": (0, 1, 2), "G18": (2, 0, 1), "G19": (1, 2, 0)}  # right-handed; the last is the normal
FAR_REACHES = 20  # a frame's point this far out was given in the wrong unit
SHOWN_M = 5.1e-7  # how far a place that the status shows can be from the true one


class Coordinates:
    """Reads axis words against the end of the controller's queue and the work offsets.

    In a frame that is turned or tilted, the arithmetic is done on the flattened sheet: see `Sheet`.
    """

    def __init__(self, controller: Controller) -> None:
        self._controller, self._limbs = controller, controller.robot.limbs
        self.shifts: dict[int, Offset] = {}  # G92, by limb
        self._written = [[math.nan] * len(AXES) for _ in self._limbs]  # where axis words last put each tip
        self._stylus: Stylus | None = None
        self._placed: tuple[Sheet, Vector, Vector] | None = None  # the last target on a sheet, and the same flattened

    @contextlib.contextmanager
    def starting_from(self, stylus: Stylus | None) -> Iterator[None]:
        """Words are read from the point of the path that lies under a lifted tip."""
        self._stylus = stylus
        try:
            yield
        finally:
            self._stylus = None

    def _start(self, limb: int) -> Sequence[float]:
        end, stylus = self._controller.planned(limb), self._stylus
        return end if stylus is None or stylus.limb != limb else stylus.on_path + end[3:]

    def work_offset(self, limb: int, system: str) -> Offset:
        """G54 to G59, which all links share."""
        return self._controller.store.work_offsets.get((limb, SYSTEMS.index(system) + 1), NO_OFFSET)

    def offset(self, limb: int, system: str) -> Sequence[float]:
        work, shift = self.work_offset(limb, system), self.shifts.get(limb)
        return work if shift is None else [a + b for a, b in zip(work, shift, strict=False)]

    def system_named(self, given: str) -> str:
        """The robot file has only a frame's name. Without its place, a job would run in the base frame."""
        frames = self._controller.robot.frames
        name = list(frames)[index_of_name(given, list(frames), "frame")]
        if all(SYSTEMS[number - 1] != frames[name] for _, number in self._controller.store.work_offsets):
            mend = "teach it, or use the service that keeps it: give check its --to, and serve its --state"
            raise Rejected(Code.UNSUPPORTED, f"the place of the frame {name} is not known here; {mend}")
        return frames[name]

    def other_frames(self, system: str) -> list[str]:
        """A note for a job in the default frame. That is the first that was taught, whatever it was for."""
        frames = self._controller.robot.frames
        others = " or ".join(f"$USE={name}" for name, code in frames.items() if code != system)
        if system != SYSTEMS[0] or not others:
            return []
        first = next((name for name, code in frames.items() if code == system), system)
        return [f"the job runs in the frame {first}; for another, begin it with {others}"]

    def sheet(self, limb: int, system: str) -> Sheet | None:
        work = self.work_offset(limb, system)
        return sheet_of(work) if len(work) > 6 else None

    def work_position(self, limb: int, system: str, tip: Sequence[float]) -> list[float]:
        flat = self._flattened(self.sheet(limb, system), tip)
        return [value - origin for value, origin in zip(flat, self.offset(limb, system), strict=False)]

    def _flattened(self, sheet: Sheet | None, tip: Sequence[float]) -> Sequence[float]:
        if sheet is None:
            return tip
        if (placed := self._placed) and placed[0] is sheet and placed[1] == tip[:3]:  # so that no rounding gathers
            return (*placed[2], *tip[3:])
        return (*sheet.flatten(tip), *tip[3:])

    def limb_index(self, number: int | None, modes: Modes) -> int:
        if not self._limbs:
            mend = "move its servos with $MOVE, $POSE or M280, or add a [limbs] table to the robot file"
            raise Rejected(Code.UNSUPPORTED, f"this robot has no limb, and so no X, Y or Z; {mend}")
        if number is None:
            return modes.limb
        if not 1 <= number <= len(self._limbs):
            choices = ", ".join(f"L{index + 1} is {limb.name}" for index, limb in enumerate(self._limbs))
            raise Rejected(Code.UNSUPPORTED, f"there is no limb L{number}: {choices}")
        return number - 1

    def move(self, block: Block, modes: Modes) -> Move:
        if block.codes.get("action") == "G101":
            body = self._pose(sum(self._controller.legs.planned_body(), ()), only_words(block), NO_OFFSET, modes)
            return BodyMove((body[0], body[1], body[2]), (body[3], body[4], body[5]), modes.feed())
        if modes.motion in ("G0", "G1"):
            targets = self.targets(block, modes)
            if "base_frame" in block.codes and None in block.axes and block.codes.get("motion") != "G1":
                self._refuse_retract(block.axes[None], modes)
            return Line(targets, modes.feed()) if modes.motion == "G1" else Rapid(targets)
        return self._arc(block, modes)

    def _refuse_retract(self, words: Words, modes: Modes) -> None:
        """A mill's Z runs down from 0 at the top of its travel, so its files rise with `G53 Z0`, or `G53 Z-5`."""
        if words.keys() == {2} and words[2] <= 0.0 and self._controller.planned(modes.limb)[2] > 1e-5:
            readings = "at the top of a mill's travel, but here down at the base"
            mend = "write G28 G91 Z0 to rise, or add G1 to descend"
            raise Rejected(Code.UNSUPPORTED, f"G53 Z{words[2]:zg} is {readings}; {mend}")

    def targets(self, block: Block, modes: Modes) -> tuple[Target, ...]:
        targets: tuple[Target, ...] = ()
        for number, words in block.axes.items():
            if words:
                targets += (self._target(self.limb_index(number, modes), words, block, modes),)
        return targets

    def _target(self, limb: int, words: Words, block: Block, modes: Modes) -> Target:
        offset = NO_OFFSET if "base_frame" in block.codes else self.work_offset(limb, modes.system)
        sheet = sheet_of(offset) if len(offset) > 6 else None
        if self.shifts and "base_frame" not in block.codes:
            offset = tuple(self.offset(limb, modes.system))
        turns = self._turns(limb, words)
        if turns and modes.distance == "G91":  # a step of 0 asks for nothing
            words = {axis: value for axis, value in words.items() if value or axis < 3}
            turns = self._turns(limb, words)
        start = self._tip(limb, words) if turns else self._start(limb)
        pose = self._pose(start if sheet is None else self._flattened(sheet, start), words, offset, modes)
        written = self._written[limb]
        for axis in words:
            written[axis] = pose[axis]
        xyz = pose[0], pose[1], pose[2]
        if sheet is not None:
            self._placed = sheet, sheet.place(xyz), xyz
            xyz = self._placed[1]
        return Target(limb, xyz, some_angles(pose, words)) if turns else Target(limb, xyz)

    def _tip(self, limb: int, words: Words) -> Sequence[float]:
        """The end of the queue, with its angles as these words mean them."""
        end = self._controller.queue_end()
        return (*self._start(limb)[:3], *self._controller.planner.angles(limb, end, with_roll=AXES.index("A") in words))

    def _turns(self, limb: int, words: Words) -> bool:
        last = max(words) if words else 0
        if last >= 3 and self._limbs[limb].goal == "position":
            reason = f"{self._limbs[limb].name} has the goal 'position', so it takes X, Y and Z but not {AXES[last]}"
            raise Rejected(Code.UNSUPPORTED, reason)
        return last >= 3

    @staticmethod
    def _pose(start: Sequence[float], words: Words, offset: Sequence[float], modes: Modes) -> list[float]:
        pose, scale = list(start), SI_PER_UNIT[modes.units]
        origin = start if modes.distance == "G91" else offset
        for axis, value in words.items():
            pose[axis] = origin[axis] + value * scale[axis]
        return pose

    def _arc(self, block: Block, modes: Modes) -> Arc:
        limb = self.limb_index(next(iter(block.axes), None), modes)
        written, rounding_m = self._written[limb][:], arcs.ROUNDING_M[modes.units]
        sheet = None if "base_frame" in block.codes else self.sheet(limb, modes.system)
        start = self._flattened(sheet, self._start(limb))
        target = self._target(limb, only_words(block), block, modes)
        end = self._flattened(sheet, target.xyz)
        u, v, normal = _PLANE_AXES[modes.plane]
        first, last = complex(start[u], start[v]), complex(end[u], end[v])
        if modes.distance == "G90" and all(
            _is_start(start[axis], end[axis], written[axis], "base_frame" in block.codes) for axis in (u, v)
        ):
            last = first
        clockwise, values, letters = modes.motion == "G2", block.values, ("IJK"[u], "IJK"[v])
        given = [letter in values for letter in letters]
        if values.get("IJK"[normal]):
            raise Rejected(Code.UNUSED_WORD, f"{'IJK'[normal]} lies outside the plane of {modes.plane}")
        if ("R" in values) == any(given):
            raise Rejected(Code.NO_CENTRE, f"in {modes.plane} an arc needs either {' and '.join(letters)} or R")
        centre = complex(*(values.get(letter, 0.0) for letter in letters)) * modes.metres_a_unit
        if "R" in values:
            centre = arcs.centre_from_radius(first, last, values["R"] * modes.metres_a_unit, clockwise, rounding_m)
        elif "base_frame" not in block.codes and modes.centres == "G91.1":
            centre += first
        elif not all(given):
            raise Rejected(Code.NO_CENTRE, f"an absolute centre needs both {' and '.join(letters)}")
        elif "base_frame" not in block.codes:
            offset = self.offset(limb, modes.system)
            centre += complex(offset[u], offset[v])
        point = {u: centre.real, v: centre.imag, normal: start[normal]}
        angle_rad = arcs.sweep_rad(first, last, centre, clockwise, rounding_m)
        about = point[0], point[1], point[2]
        if sheet is None:
            return Arc(target, about, normal, angle_rad, modes.feed())
        return Arc(target, sheet.place(about), sheet.axes[normal], angle_rad, modes.feed())

    def set_shift(self, block: Block, modes: Modes) -> None:
        """G92: the words say where the tip is now."""
        limb = self.limb_index(next(iter(block.axes), None), modes)
        shift, work = self.shifts.get(limb, NO_OFFSET), self.work_offset(limb, modes.system)
        sheet = sheet_of(work)
        self.shifts[limb] = self._changed(shift, limb, only_words(block), modes, work, sheet)
        for axis in only_words(block):
            self._written[limb][axis] = self._flattened(sheet, self._start(limb))[axis]

    def set_work_offset(self, block: Block, modes: Modes) -> None:
        """G10: with L2 the words are the origin; with L20 they say where the tip is now. R turns a level frame."""
        number, limb = whole("P", block.values.get("P", -1.0)), self.limb_index(None, modes)
        if list(block.axes) not in ([2], [20]) or not 0 <= number <= len(SYSTEMS):
            raise Rejected(Code.UNSUPPORTED, "G10 needs L2 or L20, and P0 to P6")
        number = number or SYSTEMS.index(modes.system) + 1
        beside = self.shifts.get(limb, NO_OFFSET) if 20 in block.axes else None
        offset, turn_deg = self.work_offset(limb, SYSTEMS[number - 1]), block.values.get("R")
        if turn_deg is not None:
            if beside is not None:
                raise Rejected(Code.UNUSED_WORD, "G10 takes R with L2, but not with L20")
            offset = offset[:6] + ((0.0, 0.0, math.radians(turn_deg)) if turn_deg else ())
        if turn_deg is None or only_words(block):
            sheet = None if beside is None else sheet_of(offset)
            offset = self._changed(offset, limb, only_words(block), modes, beside, sheet)
            offset = offset if sheet is None else sheet.place(offset) + offset[3:]
        self._store(limb, number, offset)

    def set_frame(self, frame: Frame, modes: Modes) -> list[str]:
        """Returns notes for the user."""
        limb, robot = self.limb_index(frame.limb, modes), self._controller.robot
        origin, on_x, in_plane = points = [
            (x / 1000, y / 1000, z / 1000) for x, y, z in zip(*[iter(frame.points_mm)] * 3, strict=True)
        ]
        if (far_m := max(math.hypot(*point) for point in points)) > FAR_REACHES * self._limbs[limb].chain.reach_m:
            raise Rejected(Code.BAD_TARGET, f"a point of the frame is {far_m:.0f} m from the base; check its unit")
        self._store(limb, frame.number, origin + (0.0, 0.0, 0.0) + rotation_through(origin, on_x, in_plane))
        low_m = min(z for _, _, z in points)
        return [
            f"the frame goes down to Z{1000 * low_m:.1f}, but the floor stops the tip at Z{1000 * limit_m:zg}; "
            "if the table is lower than the robot file says, set collision.floor_mm"
            for floor in (*robot.obstacles, *assumed_floors(robot))
            if isinstance(floor, Floor) and low_m < (limit_m := floor.height - (floor.press or 0.0))
        ]

    def _store(self, limb: int, number: int, offset: Offset) -> None:
        self._controller.set_work_offsets({**self._controller.store.work_offsets, (limb, number): offset})

    def _changed(
        self, old: Offset, limb: int, words: Words, modes: Modes, beside: Offset | None, sheet: Sheet | None
    ) -> Offset:
        """`beside` is the other offset that applies, if the words give the tip's place rather than the origin's."""
        if not words:
            raise Rejected(Code.NO_AXES, "an offset needs an axis word")
        self._turns(limb, words)
        offset, tip = list(old), self._flattened(sheet, self._tip(limb, words))
        for axis, value in words.items():
            given = value * SI_PER_UNIT[modes.units][axis]
            offset[axis] = given if beside is None else tip[axis] - beside[axis] - given
        return tuple(offset)


def _is_start(start_m: float, end_m: float, written_m: float, base_frame: bool) -> bool:
    """Whether an arc's end is its start as the status shows it, which is all that a host knows after a joint move."""
    from_status = written_m != start_m or (base_frame and abs(end_m - round(end_m, 6)) < arcs.SAME_POINT_M)
    return abs(end_m - start_m) <= (SHOWN_M if from_status else 0.0)


def some_angles(pose: Sequence[float], axes: Collection[int]) -> Angles:
    roll, pitch, yaw = (pose[axis] if axis in axes else None for axis in (3, 4, 5))
    return roll, pitch, yaw


def only_words(block: Block) -> Words:
    if len(block.axes) > 1:
        raise Rejected(Code.CONFLICT, "only G0, G1, G102 and jogs take several limbs")
    return next(iter(block.axes.values()), {})
