"""The robot file's boards and servos."""

from collections.abc import Mapping

from elastiq.robot.checks import BadKey, Raw, read_table, require_known
from elastiq.robot.model import Servo
from elastiq.robot.points import check_points, check_speed_points
from elastiq.robot.schema import BatteryTable, BoardSpec, SafetySettings, ServoTable

ALL_CALL_ADDRESS = 0x70


def check_boards(boards: Mapping[str, BoardSpec]) -> None:
    if not boards:
        raise BadKey("boards", "the robot has no board. Add [boards.main], with bus = 1 and address = 0x40.")
    owners: dict[tuple[int, int], str] = {}
    for name, board in boards.items():
        key = f"boards.{name}.address"
        if board.address == ALL_CALL_ADDRESS:
            raise BadKey(key, "every PCA9685 answers at 0x70. Bridge the board's address pads to another address.")
        if (other := owners.setdefault((board.bus, board.address), name)) != name:
            raise BadKey(
                key,
                f'board "{other}" is also at {board.address:#x} on bus {board.bus}. '
                "Bridge an address pad on one of them (A0 adds 1), and write its new address.",
            )


def read_battery(raw: object, boards: Mapping[str, BoardSpec]) -> BatteryTable:
    battery = read_table(BatteryTable, "battery", raw)
    for name, board in boards.items():
        if (board.bus, board.address) == (battery.bus, battery.address):
            mend = "Bridge an address pad on the sensor (A0 adds 1), and write its new address."
            raise BadKey("battery.address", f'board "{name}" is also at {board.address:#x} on bus {board.bus}. {mend}')
    if battery.recovered_v is not None and battery.recovered_v <= battery.low_v:
        raise BadKey("battery.recovered_v", "a flat battery rises once it rests. Write a voltage above low_v.")
    return battery


def check_gpio_lines(boards: Mapping[str, BoardSpec], safety: SafetySettings, others: Mapping[str, int]) -> None:
    """`others` has more lines, by their keys. Boards may share a line for OE. Nothing else may."""
    enables = {board.output_enable_gpio: f"boards.{name}.output_enable_gpio" for name, board in boards.items()}
    uses = [(safety.stop_gpio, "safety.stop_gpio"), *enables.items(), *((line, key) for key, line in others.items())]
    users: dict[int, str] = {}
    for line, key in uses:
        if line is not None and (other := users.setdefault(line, key)) != key:
            raise BadKey(key, f"{other} uses that line. Choose another.")


def build_servos(
    tables: Mapping[str, ServoTable], boards: Mapping[str, BoardSpec], limb_joints: set[str]
) -> tuple[Servo, ...]:
    if not tables:
        raise BadKey("servos", "the robot has no servo. Add a [servos.NAME] table for each.")
    owners: dict[tuple[str, int], str] = {}
    servos = []
    for name, table in tables.items():
        key = f"servos.{name}"
        if table.board is None and len(boards) > 1:
            raise BadKey(f"{key}.board", f"missing. Add it, as one of {', '.join(boards)}.")
        board = table.board or next(iter(boards))
        require_known(f"{key}.board", board, boards, "board")
        if (other := owners.setdefault((board, table.channel), name)) != name:
            raise BadKey(
                f"{key}.channel",
                f'servo "{other}" is also on channel {table.channel} of board "{board}". Give each its own channel.',
            )
        points = sorted(table.points)
        if table.continuous:
            check_speed_points(f"{key}.points", points, boards[board])
        else:
            check_points(f"{key}.points", points, boards[board], table.max_speed_dps)
        if table.backlash_deg >= points[-1][0] - points[0][0]:
            raise BadKey(f"{key}.backlash_deg", "this is more than the servo's whole travel. Measure it again.")
        servos.append(
            Servo(
                name=name,
                board=board,
                channel=table.channel,
                degrees=tuple(angle - table.offset_deg for angle, _ in points),
                pulses_us=tuple(pulse_us for _, pulse_us in points),
                max_speed_dps=table.max_speed_dps,
                max_accel_dps2=table.max_accel_dps2,
                backlash_deg=table.backlash_deg,
                nominal=table.nominal,
                plain=table.joints is None and name not in limb_joints,
                offset_deg=table.offset_deg,
                stall_torque_nm=table.stall_torque_nm,
            )
        )
    return tuple(servos)


def split_continuous(servos: tuple[Servo, ...], raws: Mapping[str, Raw]) -> tuple[tuple[Servo, ...], tuple[Servo, ...]]:
    """Those that take a position, and those that take a speed."""
    continuous = tuple(servo for servo in servos if raws[servo.name].get("continuous"))
    for servo in continuous:
        if extra := sorted(raws[servo.name].keys() - {"board", "channel", "points", "continuous"}):
            raise BadKey(
                f"servos.{servo.name}.{extra[0]}", "a continuous servo has no angle, so this cannot apply. Remove it."
            )
    if len(continuous) == len(servos):
        raise BadKey(
            "servos", "every servo is continuous, and one at least must take a position. Add one, on any spare channel."
        )
    return tuple(servo for servo in servos if servo not in continuous), continuous
