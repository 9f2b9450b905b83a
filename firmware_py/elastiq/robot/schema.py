"""Format 1 of the robot file: its tables, keys, types and defaults, in millimetres and degrees.

Users' files must open in every later release, so a key may be added here but never removed or given another meaning.
A type's description completes the sentence "Write ..." in an error message.
"""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

FORMAT = 1
SHORTEST_PULSE_US, LONGEST_PULSE_US = 300, 3000
SLOWEST_OSCILLATOR_HZ, FASTEST_OSCILLATOR_HZ = 20_000_000, 30_000_000
MAX_POINTS = 256
MAX_CAPSULES = 16
MAX_OUTPUTS = 32
MAX_CORNER_TOLERANCE_MM = 100
STALL_TORQUE_NM = 2.0  # a standard-size "20 kg" servo at 6 V

# A bound also keeps out nan and inf.
Number = Annotated[float, Meta(ge=-1e6, le=1e6, description="a finite number, within a million of zero")]
Positive = Annotated[float, Meta(ge=1e-6, le=1e6, description="a number above 0, up to a million")]
Length = Annotated[float, Meta(ge=0, le=1e6, description="a length of 0 mm or more")]
Flag = Annotated[bool, Meta(description="true or false, without quotes")]
Text = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f]{1,1000}\Z", description="one line of text in quotes")]
Triple = Annotated[tuple[Number, Number, Number], Meta(description="three finite numbers, such as [0, 0, 80]")]
Size = Annotated[tuple[Positive, Positive, Positive], Meta(description="three lengths above 0, such as [50, 50, 80]")]
Range = Annotated[tuple[float, float], Meta(description="[lowest, highest], such as [-90, 90]")]
Weights = Annotated[
    dict[str, Number], Meta(min_length=1, description="joints with finite weights, such as { shoulder = 1, elbow = 1 }")
]
Points = Annotated[
    list[tuple[Number, Number]],
    Meta(
        min_length=2,
        max_length=MAX_POINTS,
        description=f"2 to {MAX_POINTS} pairs of finite [degrees, microseconds], such as [[0, 600], [170, 2400]]",
    ),
]
Capsules = Annotated[
    list[dict[str, object]],
    Meta(
        max_length=MAX_CAPSULES,
        description=f"a list of up to {MAX_CAPSULES} tables, each with start_mm, end_mm and radius_mm",
    ),
]
Channel = Annotated[int, Meta(ge=0, le=15, description="a whole number from 0 to 15")]
Bus = Annotated[int, Meta(ge=0, le=1023, description="the N of /dev/i2c-N, which is 1 on a Pi's header")]
Gpio = Annotated[int, Meta(ge=0, le=1023, description="a GPIO line number, such as 17")]
Goal = Literal["position", "pitch", "axis", "pose"]
Method = Literal["hybrid", "elastic", "polynomial"]
Relaxation = Literal["equilibrium", "gradient", "force", "correction", "piecewise"]
GaitName = Literal["trot", "creep", "tripod", "ripple", "wave"]

ZERO = (0.0, 0.0, 0.0)
UNBOUNDED = (-math.inf, math.inf)

MAX_ALLOWED = 4096


class Table(Struct, frozen=True):
    pass


class Header(Table, frozen=True):
    format: Annotated[int, Meta(ge=1, description=f"format = {FORMAT}")]
    name: Text | None = None
    urdf: Text | None = None


class CopyTable(Table, frozen=True):
    xyz_mm: Triple = ZERO
    rpy_deg: Triple = ZERO
    mirror: Flag = False
    board: Text | None = None
    first_channel: Channel = 0


class JointTable(Table, frozen=True):
    kind: Literal["revolute", "prismatic", "fixed"] = "revolute"
    parent: Text | None = None
    xyz_mm: Triple | None = None
    rpy_deg: Triple | None = None
    axis: Triple | None = None
    range: Range | None = None
    mimic: Text | None = None
    multiplier: Number = 1.0
    offset: Number = 0.0


class LimbTable(Table, frozen=True):
    tip: Text
    goal: Goal = "position"
    method: Method = "hybrid"
    relaxation: Relaxation = "equilibrium"
    tool_xyz_mm: Triple = ZERO
    tool_rpy_deg: Triple = ZERO
    tolerance_mm: Positive | None = None
    tolerance_deg: Positive | None = None
    link_radius_mm: Length = 15.0
    self_collision: Flag | None = None
    planted: Flag | None = None


class BoardSpec(Table, frozen=True):
    bus: Bus = 1
    address: Annotated[int, Meta(ge=0x40, le=0x7F, description="an address from 0x40 to 0x7F, without quotes")] = 0x40
    pwm_hz: Annotated[float, Meta(ge=24, le=1526, description="a rate from 24 to 1526; most servos want 50")] = 50.0
    oscillator_hz: Annotated[
        float,
        Meta(
            ge=SLOWEST_OSCILLATOR_HZ,
            le=FASTEST_OSCILLATOR_HZ,
            description="a rate from 20_000_000 to 30_000_000; the nominal one is 25_000_000",
        ),
    ] = 25e6
    output_enable_gpio: Gpio | None = None


class ServoTable(Table, frozen=True):
    channel: Channel
    points: Points
    board: Text | None = None
    joints: Weights | None = None
    offset_deg: Number = 0.0
    max_speed_dps: Positive = 60.0
    max_accel_dps2: Positive = 300.0
    backlash_deg: Annotated[float, Meta(ge=0, le=20, description="an angle from 0 to 20")] = 0.0
    nominal: Flag = False
    continuous: Flag = False
    stall_torque_nm: Positive = STALL_TORQUE_NM


class LimitTable(Table, frozen=True):
    joints: Weights
    range: Range


Settling = Annotated[float, Meta(ge=0, le=60, description="a time from 0 to 60")]
Safe = Literal["off", "on", "keep"]


class OutputTable(Table, frozen=True):
    gpio: Gpio
    active: Literal["low", "high"] = "high"
    safe: Safe = "off"
    settle_s: Settling = 0.0


class ToolTable(Table, frozen=True):
    lift_mm: Annotated[float, Meta(ge=0.1, le=1000, description="a length from 0.1 to 1000")] | None = None
    servo: Text | None = None
    on_deg: Number | None = None
    off_deg: Number | None = None
    gpio: Gpio | None = None
    active: Literal["low", "high"] = "high"
    safe: Safe = "off"
    settle_s: Settling | None = None
    pen: Flag | None = None
    limb: Text | None = None
    m300: Annotated[tuple[Number, Number], Meta(description="the S for on and for off, such as [30, 50]")] = (30, 50)


class SphereTable(Table, frozen=True):
    centre_mm: Triple
    radius_mm: Positive


class CapsuleTable(Table, frozen=True):
    start_mm: Triple
    end_mm: Triple
    radius_mm: Positive


class LinkTable(Table, frozen=True):
    capsules: Capsules | None = None
    mass_g: Positive | None = None
    centre_mm: Triple | None = None


class BoxTable(Table, frozen=True):
    centre_mm: Triple
    size_mm: Size
    rpy_deg: Triple = ZERO


class FloorTable(Table, frozen=True):
    height_mm: Number


SHAPES: dict[str, type[Table]] = {"sphere": SphereTable, "capsule": CapsuleTable, "box": BoxTable, "floor": FloorTable}


class CollisionSettings(Table, frozen=True):
    floor_mm: Annotated[Number | bool, Meta(description="the floor's height, such as 0, or false for no floor")] = True
    press_mm: Annotated[float, Meta(ge=0, le=100, description="a length from 0 to 100")] = 2.0
    allow: Annotated[
        tuple[tuple[Text, Text], ...],
        Meta(max_length=MAX_ALLOWED, description='pairs of links or limbs, such as [["left_arm", "right_arm"]]'),
    ] = ()


class MotionSettings(Table, frozen=True):
    corner_tolerance_mm: Annotated[
        float, Meta(ge=0.02, le=MAX_CORNER_TOLERANCE_MM, description="a length from 0.02 to 100")
    ] = 0.5
    smoothing_s: Annotated[float, Meta(ge=0, le=1, description="a time from 0 to 1")] = 0.06
    stream_timeout_s: Annotated[float, Meta(ge=0.02, le=10, description="a time from 0.02 to 10")] = 0.25
    keyframe_tolerance_deg: Annotated[float, Meta(ge=0.01, le=45, description="an angle from 0.01 to 45")] = 1.0


class WalkingSettings(Table, frozen=True):
    gait: GaitName | None = None
    timeout_s: Annotated[float, Meta(ge=0.1, le=10, description="a time from 0.1 to 10")] = 0.5


class GaitTable(Table, frozen=True):
    stride_mm: Positive | None = None
    lift_mm: Positive | None = None
    swing_s: Annotated[float, Meta(ge=0.08, le=10, description="a time from 0.08 to 10")] | None = None
    down_s: Annotated[float, Meta(ge=0, le=10, description="a time from 0 to 10")] | None = None


class ImuTable(Table, frozen=True):
    chip: Literal["mpu6050", "lsm6ds3", "lsm6ds33", "lsm6ds3trc", "lsm6dsox"]
    bus: Bus = 1
    address: Annotated[int, Meta(ge=0x68, le=0x6B, description="0x68 to 0x6B, without quotes")] | None = None
    rpy_deg: Triple = ZERO
    fallen_deg: Annotated[float, Meta(ge=10, le=90, description="an angle from 10 to 90")] = 35.0


class BatteryTable(Table, frozen=True):
    chip: Literal["ina219", "ina260"]
    address: Annotated[int, Meta(ge=0x40, le=0x4F, description="0x40 to 0x4F, without quotes")]
    low_v: Annotated[float, Meta(ge=1, le=24, description="a voltage from 1 to 24")]
    recovered_v: Annotated[float, Meta(ge=1, le=26, description="a voltage from 1 to 26")] | None = None
    dip_s: Annotated[float, Meta(ge=0.5, le=60, description="a time from 0.5 to 60")] = 3.0
    bus: Bus = 1


class SafetySettings(Table, frozen=True):
    enable_interval_s: Annotated[float, Meta(ge=0, le=10, description="a time from 0 to 10")] = 0.1
    idle_release_s: Positive | None = None
    host_timeout_s: Positive | None = None
    stop_gpio: Gpio | None = None
    gpio_chip: Text = "header"
    emergency: Literal["stop", "release"] = "stop"
    hold_through_crash: Flag = False
    on_stand: Flag = False


class FrameTable(Table, frozen=True):
    code: Literal["G54", "G55", "G56", "G57", "G58", "G59"]


class InputTable(Table, frozen=True):
    gpio: Gpio
    active: Literal["low", "high"] = "low"


class ProgramTable(Table, frozen=True):
    button: Text | None = None
    at_boot: Flag = False


class GcodeSettings(Table, frozen=True):
    default_feed_mm_min: Positive | None = None
    dwell_unit: Literal["s", "ms"] | None = None


def default_tolerances(method: str) -> tuple[float, float]:
    """In millimetres and degrees. The polynomial alone is never exact, so it is held to what a servo can resolve."""
    return (2.0, 1.0) if method == "polynomial" else (0.01, math.degrees(1e-5))
