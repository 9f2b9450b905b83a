"""The robot file's tools and outputs."""

import math
from collections.abc import Collection, Mapping, Sequence

import msgspec

from elastiq.robot.checks import BadKey, Raw, read_table, read_tables, require_distinct, require_known
from elastiq.robot.geometry import MM_PER_M
from elastiq.robot.schema import MAX_OUTPUTS, OutputTable, ToolTable

SERVO_SETTLE_S = 0.15  # a servo lags its pulses

_KEYS_OF = {"lift_mm": (), "servo": ("on_deg", "off_deg"), "gpio": ("active", "safe")}


class Tool(msgspec.Struct, frozen=True):
    """It has one of `lift_m`, `joint` and `output`."""

    name: str
    limb: int
    pen: bool  # it is off for every rapid, and draws a job that never names it
    settle_s: float
    m300: tuple[float, float]  # the S for on, and for off
    lift_m: float = 0.0
    joint: int | None = None  # a plain servo's,
    angles_rad: tuple[float, float] = (0.0, 0.0)  # which has these for off and on
    output: int | None = None  # among the robot's


def read_outputs(outputs: Mapping[str, Raw], tools: Mapping[str, Raw]) -> dict[str, OutputTable]:
    """The plain outputs, and then the lines of tools."""
    for name in outputs.keys() & tools.keys():
        raise BadKey(f"outputs.{name}", "a tool has this name too. Rename one.")
    require_distinct("outputs", [*outputs, *tools])
    lines = read_tables(OutputTable, "outputs", outputs)
    for name, table in read_tables(ToolTable, "tools", tools).items():
        if table.gpio is not None:
            lines[name] = OutputTable(table.gpio, table.active, table.safe, table.settle_s or 0.0)
    if len(lines) > MAX_OUTPUTS:
        raise BadKey("outputs", f"{len(lines)} lines are more than the limit of {MAX_OUTPUTS}. Remove some.")
    return lines


def read_tools(
    raws: Mapping[str, Raw],
    limbs: Sequence[str],
    joints: Sequence[str],
    plain_servos: Mapping[str, tuple[float, float]],
    outputs: Sequence[str],
) -> tuple[Tool, ...]:
    """`plain_servos` gives the range of each, in degrees."""

    def read(name: str, raw: Raw) -> Tool:
        key = f"tools.{name}"
        table, kind = read_table(ToolTable, key, raw), _kind(key, raw.keys())
        is_pen = kind == "lift_mm" if table.pen is None else table.pen
        if table.limb is not None:
            require_known(f"{key}.limb", table.limb, limbs, "limb")
        elif (is_pen or kind == "lift_mm") and len(limbs) != 1:
            raise BadKey(f"{key}.limb", f"missing. Name the limb that holds it: {', '.join(limbs) or 'there is none'}.")
        if table.m300[0] == table.m300[1]:
            raise BadKey(f"{key}.m300", "on and off are the same. Write two numbers, such as [30, 50].")
        joint, angles_rad = None, (0.0, 0.0)
        if table.servo is not None:
            require_known(f"{key}.servo", table.servo, plain_servos, "plain servo")
            joint, angles_rad = joints.index(table.servo), _angles_rad(key, table, *plain_servos[table.servo])
        return Tool(
            name=name,
            limb=limbs.index(table.limb) if table.limb else 0,
            pen=is_pen,
            settle_s=SERVO_SETTLE_S * (kind == "servo") if table.settle_s is None else table.settle_s,
            m300=table.m300,
            lift_m=(table.lift_mm or 0.0) / MM_PER_M,
            joint=joint,
            angles_rad=angles_rad,
            output=outputs.index(name) if kind == "gpio" else None,
        )

    return tuple(read(name, raw) for name, raw in raws.items())


def _kind(key: str, given: Collection[str]) -> str:
    kinds = [kind for kind in _KEYS_OF if kind in given]
    if len(kinds) != 1:
        raise BadKey(key, "a tool works in one way. Give lift_mm, or servo with on_deg and off_deg, or gpio.")
    for kind, names in _KEYS_OF.items():
        for name in names:
            if name in given and kind != kinds[0]:
                raise BadKey(f"{key}.{name}", f"only a tool with {kind} takes this. Remove it.")
    return kinds[0]


def _angles_rad(key: str, table: ToolTable, lowest_deg: float, highest_deg: float) -> tuple[float, float]:
    def checked(name: str, angle_deg: float | None) -> float:
        if angle_deg is None:
            raise BadKey(f"{key}.{name}", "missing. Add it, as the servo's angle.")
        if not lowest_deg <= angle_deg <= highest_deg:
            reason = f"{table.servo} goes from {lowest_deg:g} to {highest_deg:g}"
            raise BadKey(f"{key}.{name}", f"{reason}. Write an angle in that range.")
        return math.radians(angle_deg)

    if table.on_deg is not None and table.on_deg == table.off_deg:
        raise BadKey(f"{key}.off_deg", "this is on_deg too. Write the angle at which the tool is off.")
    return checked("off_deg", table.off_deg), checked("on_deg", table.on_deg)
