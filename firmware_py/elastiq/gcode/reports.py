"""The reports that are meant for programs: what the robot is, all that it is doing, and where a job would start.

Each is one line, `[TAG:key:item,item|key:item*checksum]`, in millimetres and degrees. Here they are in SI.
"""

import math
import re
from binascii import crc_hqx
from collections.abc import Iterable, Mapping, Sequence
from operator import mul, truediv
from typing import NamedTuple

from elastiq.gcode.framing import Realtime
from elastiq.gcode.numbering import checksum
from elastiq.gcode.replies import MAX_REASON_CHARACTERS, decimals
from elastiq.gcode.text import escape_name, unescape

WIRE_PER_SI = {"mm": 1000.0, "deg": 180 / math.pi}
POSE_SCALE = (WIRE_PER_SI["mm"],) * 3 + (WIRE_PER_SI["deg"],) * 3
VELOCITY_SCALE = (WIRE_PER_SI["mm"], WIRE_PER_SI["mm"], WIRE_PER_SI["deg"])  # and of x, y and heading

CONFIRMED = (Realtime.HOLD, Realtime.CANCEL_JOG, Realtime.RESET, Realtime.EMERGENCY_STOP)

_REPORT = re.compile(r"\[([A-Z]+):(.*)\|crc:(\d+)\*\d+\]")
_LEG_FIELDS = {  # the key on the wire, and the scale, of those in a `Status` that only some robots have
    "body": ("body", POSE_SCALE),
    "velocity": ("walk", VELOCITY_SCALE),
    "steady_velocity": ("steady", VELOCITY_SCALE),
    "odometry": ("odometry", VELOCITY_SCALE),
    "simulated_pose": ("physics", POSE_SCALE),
}
Fields = dict[str, list[str]]


class RobotInfo(NamedTuple):
    name: str
    file: str  # the robot file's path, on the service's machine
    simulated: bool
    limbs: tuple[str, ...]
    goals: tuple[str, ...]  # of each limb: "position", "pose", "axis" or "pitch"
    joints: tuple[str, ...]  # plain servos included
    units: tuple[str, ...]  # of each joint on the wire: "deg" or "mm"
    plain_servos: tuple[str, ...]
    poses: tuple[str, ...]


class Status(NamedTuple):
    state: str  # "Alarm", "Check", or else the activity
    activity: str  # "Idle", "Run", "Jog", "Hold:0" (held) or "Hold:1" (braking)
    enabled: bool
    at_rest: bool  # nothing moves and nothing is queued
    alarm: str | None  # the reason
    alarm_code: int  # 0 without one
    joints: dict[str, float]
    tips: dict[str, tuple[float, ...]]  # by limb: x, y, z, roll, pitch, yaw in the base frame
    speed_m_s: float
    override_percent: int
    stops: int  # how often the queue has been dropped
    lines_waiting: int  # from this link, not yet answered
    segments_queued: int  # the short pieces into which moves are planned
    stops_heard: tuple[int, ...]  # how many of each kind in CONFIRMED have come from this link
    program: str | None  # the stored program that is running
    program_line: int  # the line of its file that the robot is on
    inputs_on: tuple[str, ...]
    played_s: float | None = None  # how far keyframes have got, from when they are queued until they end
    outputs: Mapping[str, bool] = {}  # whether each tool and output is on
    speeds: Mapping[str, float] = {}  # of the continuous servos, from -1 to 1
    let_go: tuple[str, ...] = ()  # the servos that have been, one by one
    body: tuple[float, ...] | None = None  # x, y, z, roll, pitch, yaw, on a robot with feet
    velocity: tuple[float, ...] | None = None  # forward, left and turn, on a robot that can walk
    steady_velocity: tuple[float, ...] | None = None  # as much of what `walk` asked for as it can make
    odometry: tuple[float, ...] | None = None  # x, y and heading, from where the service started
    simulated_pose: tuple[float, ...] | None = None  # the base's on the floor, with `--physics`
    battery_v: float | None = None  # the last reading, on a robot with a sensor that answers
    program_left_s: float | None = None  # an estimate, unless the stored program repeats for ever


class GaitInfo(NamedTuple):
    name: str
    gaits: tuple[str, ...]  # all that this number of legs has
    top_velocity: tuple[float, ...]  # forward, left and turn, each by itself, with no body pose


class Start(NamedTuple):
    """Even on the wire it is in SI, with every digit, so that a check starts exactly where the job would."""

    point: tuple[float, ...]  # at the end of the queue: the joints, then the body's x, y, z, qw, qx, qy, qz
    enabled: bool
    away_from_park: bool  # where the servos were released
    override_percent: int
    work_offsets: Mapping[tuple[int, int], tuple[float, ...]]  # as `Store` has them
    geometry: float  # `Robot.geometry_sum`
    lift: tuple[float, ...] = ()  # `Tools.lift_at`


def to_wire(pose: Sequence[float], scales: Sequence[float] = POSE_SCALE) -> list[float]:
    return [*map(mul, pose, scales)]


def encode_info(info: RobotInfo) -> str:
    fields = {"name": escape_name(info.name), "file": escape_name(info.file), "simulated": str(int(info.simulated))}
    return _encode("ROBOT", fields | {key: _names(getattr(info, key)) for key in RobotInfo._fields[3:]})


def decode_info(fields: Fields) -> RobotInfo:
    lists = (tuple(fields[key]) for key in RobotInfo._fields[3:])
    return RobotInfo("".join(fields["name"]), "".join(fields["file"]), fields["simulated"] == ["1"], *lists)


def encode_status(status: Status, info: RobotInfo) -> str:
    joints = [value * WIRE_PER_SI[unit] for value, unit in zip(status.joints.values(), info.units, strict=True)]
    fields = {
        "state": f"{status.state},{status.activity}",
        "enabled": str(int(status.enabled)),
        "rest": str(int(status.at_rest)),
        "cause": f"{status.alarm_code:d},{escape_name((status.alarm or '')[:MAX_REASON_CHARACTERS])}",
        "joints": decimals(joints),
        "tips": ",".join(decimals(to_wire(tip)) for tip in status.tips.values()),
        "feed": f"{status.speed_m_s * 60_000:.1f},{status.override_percent}",
        "stops": str(status.stops),
        "lines": str(status.lines_waiting),
        "queue": str(status.segments_queued),
        "heard": ",".join(map(str, status.stops_heard)),
    }
    if status.program is not None:
        fields["program"] = f"{escape_name(status.program)},{status.program_line}"
    if status.program_left_s is not None:
        fields["left"] = f"{status.program_left_s:.1f}"
    if status.inputs_on:
        fields["inputs"] = _names(status.inputs_on)
    if status.played_s is not None:
        fields["played"] = f"{status.played_s:.3f}"
    if status.outputs:
        fields["outputs"] = ",".join(f"{escape_name(name)}={on:d}" for name, on in status.outputs.items())
    if status.speeds:
        fields["spin"] = ",".join(f"{escape_name(name)},{100 * speed:g}" for name, speed in status.speeds.items())
    if status.let_go:
        fields["loose"] = _names(status.let_go)
    if status.battery_v is not None:
        fields["battery"] = f"{status.battery_v:.3f}"
    for name, (key, scale) in _LEG_FIELDS.items():
        if (values := getattr(status, name)) is not None:
            fields[key] = decimals(to_wire(values, scale))
    return _encode("STATE", fields)


def decode_status(fields: Fields, info: RobotInfo) -> Status:
    joints = zip(info.joints, fields["joints"], info.units, strict=True)
    return Status(
        state=fields["state"][0],
        activity=fields["state"][1],
        enabled=fields["enabled"] == ["1"],
        at_rest=fields["rest"] == ["1"],
        alarm="".join(fields["cause"][1:]) or None,
        alarm_code=int(fields["cause"][0]),
        joints={name: float(value) / WIRE_PER_SI[unit] for name, value, unit in joints},
        tips={limb: _pose(fields["tips"][6 * index :]) for index, limb in enumerate(info.limbs)},
        speed_m_s=float(fields["feed"][0]) / 60_000,
        override_percent=int(fields["feed"][1]),
        stops=int(fields["stops"][0]),
        lines_waiting=int(fields["lines"][0]),
        segments_queued=int(fields["queue"][0]),
        stops_heard=tuple(map(int, fields["heard"])),
        program=fields["program"][0] if "program" in fields else None,
        program_line=int(fields["program"][1]) if "program" in fields else 0,
        program_left_s=float(fields["left"][0]) if "left" in fields else None,
        inputs_on=tuple(fields.get("inputs", ())),
        played_s=float(fields["played"][0]) if "played" in fields else None,
        outputs={item[:-2]: item[-1] == "1" for item in fields.get("outputs", ())},
        speeds={name: float(percent) / 100 for name, percent in zip(*[iter(fields.get("spin", ()))] * 2, strict=True)},
        let_go=tuple(fields.get("loose", ())),
        battery_v=float(fields["battery"][0]) if "battery" in fields else None,
        **{name: _pose(fields[key], scale) for name, (key, scale) in _LEG_FIELDS.items() if key in fields},
    )


def encode_gait(gait: GaitInfo) -> str:
    top = decimals(to_wire(gait.top_velocity, VELOCITY_SCALE))
    return _encode("GAIT", {"name": gait.name, "gaits": _names(gait.gaits), "top": top})


def decode_gait(fields: Fields) -> GaitInfo:
    return GaitInfo(fields["name"][0], tuple(fields["gaits"]), _pose(fields["top"], VELOCITY_SCALE))


def encode_programs(names: Iterable[str]) -> str:
    return _encode("PROGRAMS", {"names": _names(names)})


def encode_start(start: Start) -> str:
    fields = {
        "point": ",".join(map(repr, start.point)),
        "enabled": str(int(start.enabled)),
        "away": str(int(start.away_from_park)),
        "override": str(start.override_percent),
        "offsets": ",".join(str(item) for key, offset in start.work_offsets.items() for item in key + offset[:6]),
        "frames": ",".join(
            str(item) for key, offset in start.work_offsets.items() if offset[6:] for item in key + offset[6:]
        ),
        "geometry": repr(start.geometry),
        "lift": ",".join(map(repr, start.lift)),
    }
    return _encode("START", fields)


def decode_start(fields: Fields) -> Start:
    offsets: dict[tuple[int, int], tuple[float, ...]] = {}
    for name, width in ("offsets", 8), ("frames", 5):
        for limb, number, *values in zip(*[map(float, fields.get(name, ()))] * width, strict=True):
            key = int(limb), int(number)
            offsets[key] = (*offsets.get(key, ()), *values)
    return Start(
        point=tuple(map(float, fields["point"])),
        enabled=fields["enabled"] == ["1"],
        away_from_park=fields["away"] == ["1"],
        override_percent=int(fields["override"][0]),
        work_offsets=offsets,
        geometry=float(fields["geometry"][0]),
        lift=tuple(map(float, fields.get("lift", ()))),
    )


def split_report(line: str) -> tuple[str, Fields] | None:
    """The tag and the fields of a report that arrived undamaged."""
    report = _REPORT.fullmatch(line)
    if not report or crc_hqx(report[2].encode(), 0) != int(report[3]):
        return None
    fields = {}
    for field in report[2].split("|"):
        key, _, text = field.partition(":")
        items = filter(None, text.split(","))
        fields[key] = [*(map(unescape, items) if "%" in text else items)]
    return report[1], fields


def _encode(tag: str, fields: Mapping[str, str]) -> str:
    body = "|".join([f"{key}:{items}" for key, items in fields.items()])
    body += f"|crc:{crc_hqx(body.encode(), 0)}"
    return f"[{tag}:{body}*{checksum(body.encode())}]"


def _names(names: Iterable[str]) -> str:
    return ",".join(map(escape_name, names))


def _pose(items: Sequence[str], scales: Sequence[float] = POSE_SCALE) -> tuple[float, ...]:
    return tuple(map(truediv, map(float, items), scales))
