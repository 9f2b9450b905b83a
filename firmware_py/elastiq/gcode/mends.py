"""A refusal in G-code's terms: Grbl's number for it, and the words that would mend it."""

import math

from elastiq.gcode.rejection import Code, Rejected
from elastiq.motion.moves import Refusal, Refused, Stuck, WayOut

_CODES_AND_MENDS = {
    Refusal.TARGET: (Code.BAD_TARGET, ""),
    Refusal.UNSUPPORTED: (Code.UNSUPPORTED, ""),
    Refusal.BUSY: (Code.BUSY, ""),
    Refusal.TURNED_AWAY: (Code.BUSY, "; send $X to begin another"),
    Refusal.HELD: (Code.BUSY, "; resume it with ~"),
    Refusal.OFF: (Code.LOCKED, "; enable them with M17"),
    Refusal.AWAY_FROM_PARK: (Code.LOCKED, ", clear any alarm with $X, then send M17 P1"),
    Refusal.LOOSE: (Code.LOCKED, "; take it up, saying its angle now, as in $TAKEUP=name:20"),
    Refusal.ALARM: (Code.LOCKED, "; clear it with $X"),
    Refusal.LOCKED: (Code.LOCKED, ""),
}


def rejection_of(refusal: Refused) -> Rejected:
    code, mend = _CODES_AND_MENDS[refusal.kind]
    way = refusal.advise() if isinstance(refusal, Stuck) else refusal.way_out
    return Rejected(code, f"{refusal}{mend}{_way_out(way)}")


def _way_out(way: WayOut) -> str:
    if way.slope is not None:
        mend = "give another B, go round it, or use G0" if way.any_path else "give other angles"
        if way.other_slope is not None:
            mend = f"with B{_degrees(way.other_slope)} the target is in reach"
        return f". The tool's slope is {'kept at ' * way.kept}B{_degrees(way.slope)}; {mend}"
    if way.rpy is not None:
        angles = " ".join(letter + _degrees(angle) for letter, angle in zip("ABC", way.rpy, strict=True))
        return f". The nearest that it can take there is {angles}; or give only B, for the slope"
    return ". Go round it, or use G0" if way.any_path else ""


def _degrees(angle: float) -> str:
    return f"{round(math.degrees(angle), 1):zg}"
