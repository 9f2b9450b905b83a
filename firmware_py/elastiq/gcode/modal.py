"""G-code's modal state. It needs no robot, so a host can follow a file with it."""

from typing import NamedTuple

from elastiq.gcode.blocks import Block
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.reports import POSE_SCALE
from elastiq.gcode.words import tool_word

SI_PER_UNIT = {
    "G21": tuple(1 / scale for scale in POSE_SCALE),
    "G20": (0.0254,) * 3 + tuple(1 / scale for scale in POSE_SCALE[3:]),
}


class Modes(NamedTuple):
    """The first six are named as the groups of a block's codes are."""

    motion: str = "G0"
    system: str = "G54"
    plane: str = "G17"
    units: str = "G21"
    distance: str = "G90"
    centres: str = "G91.1"
    feed_m_s: float = 0.0
    limb: int = 0
    default_feed_m_s: float = 0.0  # the robot file's, until a line gives F
    spindle_speed: float = 0.0
    tool: int = 0

    def after(self, block: Block) -> "Modes":
        modes, values = self, block.values
        for code in block.codes.values():
            if code not in self and code != "G53":
                modes = Modes._make(map(block.codes.get, self._fields, self))
                break
        if "F" in values and ((feed := values["F"] * modes.metres_a_unit / 60) != modes.feed_m_s or not feed):
            modes = modes._replace(feed_m_s=feed, default_feed_m_s=0.0)
        if "S" in values and (power := tool_word("S", block.codes, values)) is not None:
            if power < 0:
                raise Rejected(Code.NEGATIVE, "S cannot be negative")
            modes = modes._replace(spindle_speed=power)
        if "T" in values and (tool := tool_word("T", block.codes, values)) is not None:
            modes = modes._replace(tool=int(tool))
        return modes

    @property
    def metres_a_unit(self) -> float:
        return SI_PER_UNIT[self.units][0]

    def feed(self) -> float:
        if not (feed := self.feed_m_s or self.default_feed_m_s):
            mend = "add one, such as F600 for 600 mm/min. A job with no F at all takes the robot's default_feed_mm_min"
            raise Rejected(Code.NO_FEED, f"no feed is set; {mend}")
        return feed
