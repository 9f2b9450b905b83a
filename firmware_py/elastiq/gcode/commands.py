"""Any line as a command: G-code, or one of the `$` commands."""

import re
from collections.abc import Mapping
from enum import Enum, auto

import msgspec

from elastiq.gcode.blocks import NUMBER, Block, parse_block, parse_housekeeping, parse_number, without_label
from elastiq.gcode.housekeeping import Housekeeping
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.text import unescape
from elastiq.gcode.walking import ChooseGait, Walk, parse_walk
from elastiq.gcode.words import STREAMS


class Kind(Enum):
    QUERY = auto()  # answered at any time, on any link
    UNLOCK = auto()
    SETTING = auto()  # only restores default modes, so it is taken even once the job has ended
    LIVE = auto()  # a jog or a streamed target: its refusal latches nothing
    PROGRAM = auto()  # later lines count on it, so its refusal ends the job


class System(msgspec.Struct, frozen=True):
    """A command that is no move, such as `$G` or M114."""

    name: str
    argument: str = ""


class Jog(msgspec.Struct, frozen=True):
    block: Block


class Joints(msgspec.Struct, frozen=True):
    values: dict[str, float]
    seconds: float
    streamed: bool


class JointJog(msgspec.Struct, frozen=True):
    steps: dict[str, float]
    seconds: float


class Pose(msgspec.Struct, frozen=True):
    name: str
    seconds: float


class Frame(msgspec.Struct, frozen=True):
    number: int  # 1 is G54
    limb: int | None  # from 1
    points_mm: tuple[float, ...]  # x, y and z of the origin, of a point on X, and of one in the plane


class KeyLine(msgspec.Struct, frozen=True):
    name: str  # $KEYS, $KEY or $PLAY
    argument: str


class Output(msgspec.Struct, frozen=True):
    name: str
    on: bool


class ServoLine(msgspec.Struct, frozen=True):
    name: str  # $SPIN, $LETGO or $TAKEUP
    values: Mapping[str, float | None]
    seconds: float = 0.0


Command = (
    Block
    | System
    | Output
    | Jog
    | Joints
    | JointJog
    | Pose
    | KeyLine
    | ServoLine
    | Frame
    | Housekeeping
    | Walk
    | ChooseGait
)

_KINDS = {
    **dict.fromkeys(
        ("$", "$$", "$#", "$G", "$I", "$N", "$START", "$GAIT", "$PROGRAMS", "$RELOAD", "M105", "M112", "M114", "M115"),
        Kind.QUERY,
    ),
    **dict.fromkeys(("$X", "M999"), Kind.UNLOCK),
    **dict.fromkeys(("$C", "$DEFAULTS", "$PEN"), Kind.SETTING),
    **dict.fromkeys(("$H", "$SLP"), Kind.PROGRAM),
}
_DEFAULT_MODES = frozenset({"G17", "G21", "G40", "G49", "G90", "G91.1", "G94", "M5", "M9"})
_NUMBER = re.compile(NUMBER)
# Few lines need these, so they are compiled on first use.
_LIVE = r"\$J|\$TRACK|\$WALK|\$GAIT|[^$]*G102(?:\.1)?(?![\d.])"
# Senders write settings, and try grblHAL's and FluidNC's queries. No job counts on those.
_PROBE = (
    r"\$(?:(?:N?\d+|RI)(?:=.*)?|E[AEGS][A-Z]*|I?\+|SS?|F[M+]?|CD|PINS|SPINDLES.*|HELP.*|(?:REPORT|BUILD|CONFIG)?/.*)"
)
_FEED_SLIDER = r"M220S[-+.\d]+"
_FRAME = r"P0*([1-6])(?:L(\d{1,3}))?" + f"X({NUMBER})Y({NUMBER})Z({NUMBER})" * 3


def parse(text: str) -> tuple[Command, Kind]:
    """`text` is as `code_of` gives it."""
    text = without_label(text)
    if text.startswith("$"):
        return _parse_system(text)
    try:
        block = parse_block(text)
    except Rejected:
        if (chore := parse_housekeeping(text)) is None:
            raise
        return chore, Kind.QUERY
    if name := block.codes.get("alone"):
        return System(name), _KINDS[name]
    if not (block.axes or block.values):
        if block.codes.keys() <= {"M117"}:
            return block, Kind.QUERY
        if _DEFAULT_MODES.issuperset(block.codes.values()):
            return block, Kind.SETTING
    return block, Kind.LIVE if block.codes.get("action") in STREAMS else Kind.PROGRAM


def kind_of_unparsed(text: str) -> Kind:
    """What a line that cannot be parsed was meant to be."""
    text = without_label(text)
    if re.fullmatch(_PROBE, text) or re.fullmatch(_FEED_SLIDER, text):
        return Kind.QUERY
    return Kind.LIVE if re.match(_LIVE, text) else Kind.PROGRAM


def ends_program(command: Command) -> bool:
    return isinstance(command, Block) and command.codes.get("end") in ("M2", "M30")


def is_pen_code(command: Command) -> bool:
    return isinstance(command, Housekeeping) and command.pen_angle is not None


def says_m5(command: Command) -> bool:
    return isinstance(command, Block) and command.codes.get("spindle") == "M5"


def without_m5(command: Command) -> Command:
    if isinstance(command, Block):
        return command._replace(codes={group: code for group, code in command.codes.items() if code != "M5"})
    return command


def only_waits(command: Command) -> bool:
    return isinstance(command, Block) and not command.axes and set(command.codes.values()) in ({"G4"}, {"M400"})


def _parse_system(text: str) -> tuple[Command, Kind]:
    if text in _KINDS:
        return System(text), _KINDS[text]
    name, _, argument = text.partition("=")
    if name == "$J":
        return _parse_jog(argument), Kind.LIVE
    if name == "$TRACK":
        return Joints(_parse_joints(argument), 0.0, streamed=True), Kind.LIVE
    if name == "$WALK":
        return parse_walk(argument), Kind.LIVE
    if name == "$GAIT":
        return ChooseGait(unescape(argument)), Kind.LIVE
    if name == "$MOVE":
        joints, seconds = _split_seconds(argument)
        return Joints(_parse_joints(joints), seconds, streamed=False), Kind.PROGRAM
    if name == "$JOG":
        joints, seconds = _split_seconds(argument)
        return JointJog(_parse_joints(joints), seconds), Kind.LIVE
    if name == "$PEN":
        if argument not in ("ZDOWN", "FLAT", "RELATIVE"):
            raise Rejected(Code.BAD_SYSTEM_COMMAND, "$PEN stands alone, or takes one of ZDOWN, FLAT and RELATIVE")
        return System(name, argument), Kind.SETTING
    if name in ("$RUN", "$USE"):
        return System(name, unescape(argument)), Kind.PROGRAM
    if name == "$POSE":
        pose, seconds = _split_seconds(argument)
        return Pose(unescape(pose), seconds), Kind.PROGRAM
    if name == "$OUT":
        if argument[-2:] not in (":0", ":1"):
            raise Rejected(Code.BAD_NUMBER, "$OUT takes an output's name and 0 or 1, as in $OUT=lamp:1")
        return Output(unescape(argument[:-2]), argument[-1] == "1"), Kind.PROGRAM
    if name == "$FRAME":
        return _parse_frame(argument), Kind.PROGRAM
    if name == "$SPIN":
        speeds, seconds = _split_seconds(argument)
        if "@" in argument and not seconds:
            raise Rejected(Code.BAD_NUMBER, "the time after @ must be above 0; leave it out to turn until told")
        return ServoLine(name, _parse_joints(speeds), seconds), Kind.PROGRAM
    if name == "$TAKEUP" and ":" in argument:
        return ServoLine(name, _parse_joints(argument)), Kind.PROGRAM
    if name in ("$LETGO", "$TAKEUP"):
        return ServoLine(name, dict.fromkeys(map(unescape, argument.split(",")))), Kind.PROGRAM
    if name in ("$KEYS", "$KEY") or text == "$PLAY":
        return KeyLine(name, argument), Kind.PROGRAM
    if name[1:].isdigit():
        raise Rejected(Code.BAD_SYSTEM_COMMAND, "settings cannot be changed over the wire; edit the robot file")
    raise Rejected(Code.BAD_SYSTEM_COMMAND, f"{name[:16]} is not a command; send $ for the list")


def _parse_jog(text: str) -> Jog:
    block = parse_block(text)
    if block.codes.keys() - {"units", "distance", "base_frame"} or block.values.keys() - {"F"}:
        raise Rejected(Code.BAD_JOG, "a jog takes only G20, G21, G53, G90, G91, G153, L, axis words and F")
    if not any(block.axes.values()):
        raise Rejected(Code.NO_AXES, "a jog needs an axis word, as in $J=G91 X10 F600")
    if not block.values.get("F"):
        raise Rejected(Code.NO_FEED, "a jog needs its own feed, as in $J=G91 X10 F600")
    return Jog(block)


def _parse_frame(text: str) -> Frame:
    if not (frame := re.fullmatch(_FRAME, text)):
        example = "$FRAME=P1 X200 Y0 Z0 X260 Y0 Z1 X200 Y60 Z2"
        raise Rejected(Code.BAD_NUMBER, f"a frame needs P1 to P6 and three whole points, as in {example}")
    number, limb, *digits = frame.groups()
    return Frame(int(number), int(limb) if limb else None, tuple(map(parse_number, digits)))


def _parse_joints(text: str) -> dict[str, float]:
    values: dict[str, float] = {}
    for item in text.split(","):
        name, _, digits = item.rpartition(":")
        if values and item.isdigit():
            raise Rejected(Code.BAD_NUMBER, "a number has a decimal comma; write a point, as in elbow:1.5")
        if not name or not _NUMBER.fullmatch(digits):
            raise Rejected(Code.BAD_NUMBER, f"'{item[:24]}' should be a joint and a value, as in elbow:45")
        if unescape(name) in values:
            raise Rejected(Code.REPEATED_WORD, f"{unescape(name)[:24]} appears twice")
        values[unescape(name)] = parse_number(digits)
    return values


def _split_seconds(text: str) -> tuple[str, float]:
    rest, at, digits = text.partition("@")
    if not at:
        return rest, 0.0
    if not _NUMBER.fullmatch(digits):
        hint = "has a decimal comma; write a point" if "," in digits else "should be in seconds"
        raise Rejected(Code.BAD_NUMBER, f"the time after @ {hint}, as in @1.5")
    if digits.startswith("-"):
        raise Rejected(Code.NEGATIVE, "the time after @ cannot be negative")
    return rest, parse_number(digits)
