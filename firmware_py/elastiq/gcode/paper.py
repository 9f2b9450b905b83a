"""Keeps a job's travel off the paper: a job that would drag its pen is read as it was meant, or refused."""

from elastiq.control.controller import Controller
from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import Command
from elastiq.gcode.housekeeping import NO_TOOL
from elastiq.gcode.modal import Modes
from elastiq.gcode.modes import Coordinates
from elastiq.gcode.plotting import DownwardZ, Travels, Z, axis_words, does_other_work
from elastiq.gcode.rejection import Code, Rejected

TOUCHING_M = 0.001  # about what a hobby servo's step moves a tip

_Z_DOWN = "the job draws at a greater Z than it travels at, so its Z points down"
_AS_WRITTEN = "If Z is meant as written, put the first Z on the line of the first X and Y"


class Paper:
    """One job's. `habits` are what reading ahead has found, as `$PEN=` names them, with "" for a plain `$PEN`."""

    def __init__(self, controller: Controller, coordinates: Coordinates) -> None:
        self._controller, self._coordinates = controller, coordinates
        self._has_tools = bool(controller.robot.tools)
        self.habits: set[str] = set()
        self.downward, self._travels = DownwardZ(), Travels()

    def expect(self, habit: str) -> None:
        self.habits.add(habit)
        self.downward = DownwardZ()

    def has_height(self, limb: int, modes: Modes) -> bool:
        """Whether the work frame says where the paper is."""
        offset = self._coordinates.work_offset(limb, modes.system)
        return bool(offset[Z] or offset[6:])

    def mind(self, command: Command, modes: Modes, has_pen: bool) -> str | None:
        """Takes each command before it runs. Raises Rejected, or may return a note."""
        if self._has_tools and not has_pen:
            self.downward.fits = False
            return None
        if not self.downward.fits and isinstance(command, Block) and "units" in command.codes and not command.axes:
            self.downward = DownwardZ()  # a file opens here, after its sender's jogs
        if self.downward.fits:
            self.downward.take(command, modes)
        if self.habits and axis_words(command) and not does_other_work(command):
            self._mind_habits(modes, has_pen)
        if self.downward.fits and self.downward.has_drawn and "ZDOWN" not in self.habits:
            self.downward.fits = False
            if self.has_height(modes.limb, modes) if has_pen else self._is_on_sheet(modes):
                mend = "run it with elastiq send, or say $PEN=ZDOWN first" if has_pen else NO_TOOL
                raise Rejected(Code.UNSUPPORTED, f"{_Z_DOWN}; {mend}. {_AS_WRITTEN}")
        if self._has_tools or not self._travels.drags(command, modes) or not self._is_on_sheet(modes):
            return None  # with no taught sheet, nothing says that the tip touches anything
        if self._travels.by_codes or self._height_m(modes) < TOUCHING_M:
            raise _would_drag(self._travels.by_codes)
        return f"the job travels over the sheet with no Z, and {NO_TOOL}"

    def _mind_habits(self, modes: Modes, has_pen: bool) -> None:
        habits = self.habits
        if not has_pen:
            self.habits = set()
            if "ZDOWN" in habits and self._is_on_sheet(modes):
                raise Rejected(Code.UNSUPPORTED, f"{_Z_DOWN}, and {NO_TOOL}. {_AS_WRITTEN}")
            if "FLAT" in habits and self._is_on_sheet(modes):
                raise _would_drag("" in habits)
        elif "ZDOWN" in habits and not (self.downward.fits and self.has_height(modes.limb, modes)):
            self.habits = habits - {"ZDOWN"}
            if self.downward.fits:
                mend = "teach the sheet, so that the pen can find it; to check the job there, add --to"
                raise Rejected(Code.UNSUPPORTED, f"{_Z_DOWN}; {mend}. {_AS_WRITTEN}")
            raise Rejected(
                Code.UNSUPPORTED, "the job's Z points down, and has only lifted the pen; this line does more"
            )

    def _is_on_sheet(self, modes: Modes) -> bool:
        return self._coordinates.sheet(modes.limb, modes.system) is not None

    def _height_m(self, modes: Modes) -> float:
        sheet = self._coordinates.sheet(modes.limb, modes.system)
        assert sheet is not None
        return sheet.flatten(self._controller.planned(modes.limb))[Z] - sheet.origin[Z]


def _would_drag(by_codes: bool) -> Rejected:
    how = "lifts its pen by M5, S or M300 alone" if by_codes else "travels over the sheet with no Z"
    other = "take those codes out" if by_codes else "give it a Z"
    return Rejected(Code.UNSUPPORTED, f"the job {how}, and {NO_TOOL}. If it holds no pen, {other}")
