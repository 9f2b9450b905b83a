"""Reading a file ahead, to tell the robot how it works its pen before anything moves."""

from elastiq.gcode.blocks import Block
from elastiq.gcode.commands import Command, Pose, parse
from elastiq.gcode.modal import Modes
from elastiq.gcode.plotting import DownwardZ, Travels, X, Y, Z, axis_words, does_other_work, goes_home
from elastiq.gcode.rejection import Rejected

MOST_LINES = 5000  # that are parsed. The robot minds the rest as they come

_UNKNOWN = Pose("", 0.0)  # stands for a call, a repeat or a bad line: anything may have moved


class PenReading:
    """It takes the first `MOST_LINES` of a file."""

    def __init__(self) -> None:
        self._modes, self._travels, self._downward = Modes(), Travels(), DownwardZ()
        self._count = 0
        self._only_plots = True
        self._is_flat = self._has_z = self._has_stroke = False
        self._first: Modes | None = None  # of the first move in X or Y

    def take(self, code: str) -> None:
        self._count += 1
        try:
            command: Command = parse(code)[0]
            self._modes = self._modes.after(command) if isinstance(command, Block) else self._modes
        except Rejected:
            command = _UNKNOWN
        modes, words = self._modes, axis_words(command)
        self._downward.take(command, modes)
        if self._travels.drags(command, modes):
            self._is_flat |= self._only_plots or self._travels.by_codes
        if does_other_work(command):
            self._only_plots &= goes_home(command) or self._has_stroke
        elif X in words or Y in words:
            self._first, self._has_stroke = self._first or modes, self._has_stroke or modes.motion != "G0"
        self._has_z |= Z in words and not goes_home(command)

    def habits(self) -> list[str]:
        downward, first = self._downward, self._first
        z_down = downward.fits and downward.has_drawn and (self._count == MOST_LINES or not downward.is_down)
        is_drawing = self._only_plots and self._has_stroke and (z_down or not self._has_z)
        opens_with_a_step = first and first.distance == "G91" and (first.motion == "G0" or self._travels.by_codes)
        found = {"ZDOWN": z_down, "FLAT": self._is_flat, "RELATIVE": is_drawing and opens_with_a_step}
        return [habit for habit, is_so in found.items() if is_so]
