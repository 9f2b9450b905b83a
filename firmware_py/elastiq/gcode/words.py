"""Which code uses which word. A line with a word that nothing uses, or that two codes want, is refused."""

from collections.abc import Mapping

from elastiq.gcode.rejection import Code, Rejected

MAX_TOOL = 255  # as in Grbl
STREAMS = ("G102", "G102.1")  # the second slides where the first is refused

_TAKERS = {
    "P": frozenset({"G4", "G10", "G64", "M17", "M42", "M62", "M63", "M64", "M65", "M66", "M226", "M280"}),
    "Q": frozenset({"G64", "M66"}),
    "H": frozenset({"G43", "G49"}),
    "S": frozenset({"G4", "M3", "M4", "M5", "M18", "M42", "M84", "M226", "M280"}),
    "T": frozenset({"G43", "M6", "M280"}),
}
# Beside a code of these groups, a spare S or T was meant for that code, in some other dialect.
_COMMANDS = frozenset({"action", "dwell", "power", "servo", "input", "output", "finish", "end", "alone"})
_TOOL_CODES = frozenset({"G43", "M3", "M4", "M5", "M6"})


def check_words(codes: Mapping[str, str], values: Mapping[str, float], has_axes: bool) -> None:
    """`codes` are by group."""
    if "alone" in codes and (len(codes) > 1 or values or has_axes):
        raise Rejected(Code.CONFLICT, f"{codes['alone']} needs a line to itself")
    if "input" in codes and (len(codes) > 1 or has_axes or "E" in values):
        raise Rejected(Code.CONFLICT, f"{codes['input']} waits on a switch, and needs a line to itself")
    if "dwell" in codes:
        _check_dwell(codes, values, has_axes)
    for letter in _TAKERS:
        if letter in values:
            _check_taken(letter, codes, values)
    action, moves = codes.get("action"), "motion" in codes or "action" in codes
    if has_axes and not moves and (code := codes.get("power") or codes.get("servo")):
        raise Rejected(Code.UNUSED_WORD, f"{code} takes no axis words; to move as well, add G0 or G1")
    if has_axes and not moves and "G80" in codes:
        readings = "a move on a Fanuc, but none on LinuxCNC"
        raise Rejected(Code.UNUSED_WORD, f"an axis word beside G80 is {readings}; add G0 or G1")
    if "F" in values and (action in STREAMS or ("servo" in codes and not moves)):
        raise Rejected(Code.UNUSED_WORD, f"{action or 'M280'} does not use F")
    if "base_frame" in codes and action in ("G10", "G28", "G30", "G92"):
        raise Rejected(Code.CONFLICT, f"{codes['base_frame']} and {action} cannot share a line")
    rapid_home = codes.get("motion") == "G0" and action in ("G28", "G30")  # as Fanuc's posts write it
    if has_axes and "motion" in codes and action not in (None, "G92.1") and not rapid_home:
        raise Rejected(Code.CONFLICT, f"{codes['motion']} and {action} both want the axis words")
    if "E" in values and (action != "G92" or (values["E"] and has_axes)):
        readings = "a printer's extruder, or else an exponent; remove it, and write numbers in full"
        raise Rejected(Code.UNSUPPORTED, f"the letter E is not supported: it is {readings}")
    if codes.get("power") == "M17" and values.get("P", 1) not in (0, 1):
        raise Rejected(Code.BAD_NUMBER, "M17 takes no P but P1")
    tool = tool_word("T", codes, values)
    if tool is not None and not (tool.is_integer() and tool <= MAX_TOOL):
        raise Rejected(Code.NOT_WHOLE, f"T is a tool's number, from 0 to {MAX_TOOL}")


def tool_word(letter: str, codes: Mapping[str, str], values: Mapping[str, float]) -> float | None:
    """S as a spindle's speed or a laser's power, or T as a tool's number, unless another code uses it."""
    return values[letter] if letter in values and _takers(letter, codes, values) <= _TOOL_CODES else None


def _takers(letter: str, codes: Mapping[str, str], values: Mapping[str, float]) -> frozenset[str]:
    takers = _TAKERS[letter].intersection(codes.values())
    return takers - {"G4"} if letter == "S" and "P" in values else takers


def _check_taken(letter: str, codes: Mapping[str, str], values: Mapping[str, float]) -> None:
    takers = _takers(letter, codes, values)
    if len(takers) > 1 and not takers <= _TOOL_CODES:
        raise Rejected(Code.UNUSED_WORD, f"{' and '.join(sorted(takers))} both want {letter}; give each its own line")
    if takers:
        return
    if letter not in "ST":
        raise Rejected(Code.UNUSED_WORD, f"{letter} needs one of {', '.join(sorted(_TAKERS[letter]))} on its line")
    if groups := _COMMANDS.intersection(codes):
        raise Rejected(Code.UNUSED_WORD, f"{codes[min(groups)]} does not use {letter}")


def _check_dwell(codes: Mapping[str, str], values: Mapping[str, float], has_axes: bool) -> None:
    if "P" in values:
        if "S" in values and not _takers("S", codes, values):
            readings = "LinuxCNC waits P seconds, but Marlin S seconds"
            raise Rejected(Code.UNUSED_WORD, f"G4 has both P and S: {readings}; give only one")
    elif has_axes and "motion" not in codes and "action" not in codes:
        readings = "the seconds to wait on a Fanuc, but a move on LinuxCNC"
        raise Rejected(Code.UNUSED_WORD, f"an axis word beside G4 is {readings}; write the time as in G4 S0.5")
    elif "F" in values and "S" not in values and "motion" not in codes:
        readings = "the seconds to wait on a Siemens, but the feed on LinuxCNC"
        raise Rejected(Code.UNUSED_WORD, f"F beside G4 is {readings}; write the time as in G4 S0.5")
