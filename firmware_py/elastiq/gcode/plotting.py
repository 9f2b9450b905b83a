"""How a job lifts its pen, told from its words alone: as its lines arrive, or by reading its file ahead."""

from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import Command, System
from elastiq.gcode.housekeeping import Housekeeping
from elastiq.gcode.modal import Modes
from elastiq.gcode.words import tool_word

X, Y, Z = range(3)
M300_DOWN_BELOW = 40  # plotters send 30 and 50
PRESSURE_M = 1e-4  # a step in Z this small, along a stroke, only presses harder

_OTHER_WORK = frozenset({"action", "base_frame", "servo", "output", "input"})


def does_other_work(command: Command) -> bool:
    """Whether it moves or switches something in a way that X, Y, Z and the tool's codes do not show."""
    if isinstance(command, Block):
        return not _OTHER_WORK.isdisjoint(command.codes)
    return command.name == "$H" if isinstance(command, System) else not isinstance(command, Housekeeping)


def goes_home(command: Command) -> bool:
    return command == System("$H") or (isinstance(command, Block) and command.codes.get("action") == "G28")


def axis_words(command: Command) -> dict[int, float]:
    return next(iter(command.axes.values()), {}) if isinstance(command, Block) else {}


class Travels:
    """Finds a travel that leaves a stroke at the stroke's own height, so that only a tool could lift the pen."""

    def __init__(self) -> None:
        self.by_codes = False  # the job has turned its tool on
        self._started, self._powered = False, True  # by M3, and by S
        self._z: float | None = None
        self._has_z = self._plunged = self._at_stroke_end = False

    def drags(self, command: Command, modes: Modes) -> bool:
        """Give it every command in turn, with the modes that it runs in."""
        if isinstance(command, Block):
            if "spindle" in command.codes or "S" in command.values:
                code, power = command.codes.get("spindle"), tool_word("S", command.codes, command.values)
                self._switch(code != "M5" if code else self._started, self._powered if power is None else power != 0)
        elif isinstance(command, Housekeeping) and command.pen_angle is not None:
            self._switch(command.pen_angle < M300_DOWN_BELOW, True)
        if does_other_work(command):
            self._at_stroke_end = False
            return False
        words = axis_words(command)
        if Z in words and self._changes_height(words[Z], modes):
            self._at_stroke_end = False
        elif X in words or Y in words:
            if modes.motion != "G0" and (not self.by_codes or (self._started and self._powered)):
                self._at_stroke_end = not (self._plunged if self.by_codes else self._has_z)
            elif self._at_stroke_end:
                self._at_stroke_end = False
                return True
        return False

    def _switch(self, started: bool, powered: bool) -> None:
        if started and powered and not (self._started and self._powered):
            self._at_stroke_end &= self.by_codes  # what came before the first M3 was no stroke
            self.by_codes, self._plunged = True, False
        self._started, self._powered = started, powered

    def _changes_height(self, z: float, modes: Modes) -> bool:
        """A mill plunges with its spindle running. A laser's rapid to its one height is no plunge."""
        was, relative = self._z, modes.distance == "G91"
        changes = z != 0.0 if relative else z != was
        self._plunged |= changes and (self._has_z or relative or modes.motion != "G0")
        self._has_z, self._z = True, (None if was is None else was + z) if relative else z
        return changes


class DownwardZ:
    """Follows a file whose Z points down: it opens with a lift, travels at a lesser Z, and draws at a greater.

    Only the direction of each step counts, since some files gain height with every stroke.
    """

    def __init__(self) -> None:
        self.fits = True  # every line so far
        self.has_drawn = self.is_down = False
        self._z_m: float | None = None  # from anywhere
        self._is_absolute = self._has_travelled = False

    def take(self, command: Command, modes: Modes) -> None:
        words = axis_words(command)
        if does_other_work(command):
            self.fits &= goes_home(command) and not self.is_down
        elif isinstance(command, Block) and command.codes.get("spindle") in ("M3", "M4"):
            self.fits = False
        elif words.keys() == {Z}:
            self.fits &= self._steps(words[Z] * modes.metres_a_unit, modes.distance == "G91")
        elif words:
            presses = self.is_down and modes.distance == "G91" and abs(words.get(Z, 0.0)) * modes.metres_a_unit
            is_level = Z not in words or 0.0 < presses < PRESSURE_M
            is_rapid = modes.motion == "G0"
            in_turn = not is_rapid if self.is_down else is_rapid or self.has_drawn
            self.fits &= self._z_m is not None and max(words) <= Z and is_level and in_turn
            self._has_travelled, self.has_drawn = True, self.has_drawn or self.is_down

    def _steps(self, z_m: float, relative: bool) -> bool:
        if self._z_m is None:
            self._z_m, self._is_absolute = z_m, not relative
            return not relative or z_m < 0.0
        step_m = z_m if relative else z_m - self._z_m
        self._z_m, self.is_down = self._z_m + step_m, step_m > 0.0 if step_m else self.is_down
        return (relative or self._is_absolute) and (self._has_travelled or not self.is_down)
