"""The robot file's boards and servos."""

from collections.abc import Mapping
from itertools import pairwise

from elastiq.robot.checks import BadKey, require_known
from elastiq.robot.model import Servo
from elastiq.robot.schema import LONGEST_PULSE_US, SHORTEST_PULSE_US, BoardSpec, SafetySettings, ServoTable

ALL_CALL_ADDRESS = 0x70
MAX_DUTY = 0.95  # a servo needs a gap between pulses, and the real period is a little off the one asked for


def check_boards(boards: Mapping[str, BoardSpec], safety: SafetySettings) -> None:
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
        if safety.stop_gpio is not None and board.output_enable_gpio == safety.stop_gpio:
            raise BadKey(f"boards.{name}.output_enable_gpio", "safety.stop_gpio uses that line. Choose another.")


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
        check_points(f"{key}.points", points, boards[board])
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
            )
        )
    return tuple(servos)


def longest_pulse_us(board: BoardSpec) -> float:
    return min(LONGEST_PULSE_US, MAX_DUTY * 1e6 / board.pwm_hz)


def check_points(key: str, points: list[tuple[float, float]], board: BoardSpec) -> None:
    """`points` are in order of angle."""
    for _, pulse_us in points:
        if not SHORTEST_PULSE_US <= pulse_us <= LONGEST_PULSE_US:
            raise BadKey(
                key,
                f"{pulse_us:g} is no servo pulse. Write each point as [degrees, microseconds], with "
                f"{SHORTEST_PULSE_US} to {LONGEST_PULSE_US} microseconds; the middle is about 1500.",
            )
        if pulse_us > longest_pulse_us(board):
            raise BadKey(
                key,
                f"a pulse of {pulse_us:g} us does not fit the period of {1e6 / board.pwm_hz:.0f} us. "
                f"Lower the board's pwm_hz to {int(MAX_DUTY * 1e6 / pulse_us)} or less.",
            )
    rising = points[-1][1] > points[0][1]
    for (angle, pulse_us), (next_angle, next_pulse_us) in pairwise(points):
        if next_angle - angle < 1e-6:
            raise BadKey(key, f"two points are at {angle:g} degrees. Remove one.")
        if pulse_us == next_pulse_us or (next_pulse_us > pulse_us) != rising:
            raise BadKey(
                key,
                f"the pulse must only rise or only fall with the angle, but goes from {pulse_us:g} to "
                f"{next_pulse_us:g} us between {angle:g} and {next_angle:g} degrees. Measure those points again.",
            )
