"""The robot, from a Python program on its host."""

import contextlib
import math
import os
import time
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Literal, Self

from elastiq.client.connection import Connection
from elastiq.client.errors import RobotStopped, WaitTimeout
from elastiq.client.keys import keys_of
from elastiq.client.transport import DEFAULT_ADDRESS, open_transport
from elastiq.errors import InputError
from elastiq.gcode.blocks import AXES, without_label
from elastiq.gcode.framing import WATCH_ME, Realtime
from elastiq.gcode.numbering import sets_line_number
from elastiq.gcode.reports import (
    POSE_SCALE,
    VELOCITY_SCALE,
    WIRE_PER_SI,
    Fields,
    GaitInfo,
    RobotInfo,
    Status,
    decode_gait,
    decode_info,
)
from elastiq.gcode.text import code_of, escape_name, index_of_name

Point = Iterable[float | None]  # x, y, z, and optionally roll, pitch, yaw; an angle that is None is left out
Targets = Point | Mapping[str, Point]  # one limb's, or several limbs' by name

WAIT_POLL_S = 0.02
DECIMALS = 6
STREAM_DECIMALS = 3  # so that a line for six feet, and its reply, fit a 50 Hz tick at 115200 baud
_ABSOLUTE = "G21G90G53"  # millimetres in the base frame, whatever modes and offsets were left on the link


class Client:
    """`address` is a serial port, the service's socket, `ssh://user@host` or `tcp://host:port`.

    Metres, radians and seconds, in the robot's base frame.

    Connecting changes nothing. A move returns once it is checked and queued; `wait` returns once the robot is still.
    Any thread may call any method. `LinkLost` is raised when the service is silent for `timeout` seconds.
    """

    def __init__(
        self, address: str | os.PathLike[str] = DEFAULT_ADDRESS, baud: int = 115200, timeout: float = 5.0
    ) -> None:
        address = os.fspath(address)
        self._connection = Connection(open_transport(address, baud, timeout), address, timeout)
        self._has_commanded = False

    def close(self) -> None:
        """Moves that are queued still finish; a jog or a stream stops."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with contextlib.closing(self):
            if isinstance(error, KeyboardInterrupt) and self._has_commanded:
                self.stop()

    def stop_if_lost(self) -> None:
        """If this program dies in mid-job, stop the robot, as a network link always does. A UART cannot tell."""
        self._connection.write(WATCH_ME + b"\n")

    def info(self) -> RobotInfo:
        return self._connection.info

    def status(self) -> Status:
        return self._connection.status()

    def wait(self, timeout: float | None = None) -> Status:
        """Until all that is queued has run. Raises RobotStopped if it was cut short, or an alarm is latched."""
        give_up_at = time.monotonic() + (math.inf if timeout is None else timeout)
        first = status = self.status()
        while not status.at_rest:
            if time.monotonic() >= give_up_at:
                raise WaitTimeout(f"the robot is not at rest after {timeout:g} s; its state is {status.activity}")
            time.sleep(WAIT_POLL_S)
            status = self.status()
        if status.alarm is not None or status.stops != first.stops:
            raise RobotStopped(status.alarm or "the robot was stopped before its moves were done")
        return status

    def enable(self, confirmed: bool = False) -> None:
        """Take the servos up at park. After a release elsewhere, `confirmed` says that the robot is back there."""
        self._command("M17P1" if confirmed else "M17")

    def release(self, park: bool = True) -> None:
        """Once the queued moves are done, park and turn the servos off. Without `park` the robot drops where it is."""
        self._command("M18" if park else "$SLP")

    def unlock(self) -> None:
        self._connection.command("$X")

    def move(self, target: Targets, limb: str | None = None) -> None:
        """By any path, with the joints moving together as fast as they may."""
        self._command(f"{_ABSOLUTE}G0{self._targets(target, limb)}")

    def line(self, target: Targets, speed: float, limb: str | None = None) -> None:
        """In a straight line at `speed` m/s. Several limbs start and end together, the longest line at `speed`."""
        self._command(f"{_ABSOLUTE}G1{self._targets(target, limb)}{_feed(speed)}")

    def arc(
        self,
        target: Point,
        centre: Point,
        speed: float,
        clockwise: bool = False,
        axis: Literal["x", "y", "z"] = "z",
        limb: str | None = None,
    ) -> None:
        """Round `centre`, as seen from the positive end of `axis`. A target at the start makes a full circle."""
        plane = {"x": "G19", "y": "G18", "z": "G17"}.get(axis)
        if plane is None:
            raise InputError(f"axis must be 'x', 'y' or 'z', not {axis!r}")
        words = zip("IJK", "xyz", _on_wire(centre, (3,)).values(), strict=True)
        about = "".join(letter + _digits(value) for letter, name, value in words if name != axis)
        self._command(f"{_ABSOLUTE}{plane}G{2 if clockwise else 3}{self._targets(target, limb)}{about}{_feed(speed)}")

    def move_joints(self, joints: Mapping[str, float], duration: float = 0.0) -> None:
        """The named joints and plain servos move together, taking at least `duration`."""
        self._command(f"$MOVE={self._joints(joints)}@{_digits(duration)}")

    def pose(self, name: str, duration: float = 0.0) -> None:
        self._command(f"$POSE={escape_name(name)}@{_digits(duration)}")

    def play(self, times: Iterable[float], joints: Mapping[str, Iterable[float]]) -> None:
        """Keyframes, on time. It returns once all are checked and queued; `status().played_s` follows them."""
        for line, _ in keys_of(self.info(), times, joints, self.status().speeds).lines():
            self._command(line)

    def spin(self, speeds: Mapping[str, float], duration: float | None = None) -> None:
        """Turn continuous servos at -1 to 1 of full speed, for `duration` or until told. Any stop ends it."""
        percents = ",".join(f"{escape_name(name)}:{_digits(100 * speed)}" for name, speed in speeds.items())
        self._command(f"$SPIN={percents}" + ("" if duration is None else f"@{_digits(duration)}"))

    def let_go(self, servo: str) -> None:
        """Once the queued moves are done, end one servo's pulses. Moves that need it are refused until `take_up`."""
        self._command(f"$LETGO={escape_name(servo)}")

    def take_up(self, servo: str, angle: float | None = None) -> None:
        """`angle` is where the servo is now. Only one that was let go at park needs none."""
        self._command(f"$TAKEUP={escape_name(servo)}" + ("" if angle is None else f":{_digits(math.degrees(angle))}"))

    def gripper(self, angle: float, name: str | None = None, duration: float = 0.0) -> None:
        """Move a plain servo, in order with the other moves. `name` is needed only if there are several."""
        self.move_joints({_only(self.info().plain_servos, "plain servo") if name is None else name: angle}, duration)

    def tool(self, on: bool) -> None:
        """Work the robot's tool, as M3 and M5 do. From then on a tool that lifts is above the path while it is off."""
        self._command("M3" if on else "M5")

    def set_output(self, name: str, on: bool) -> None:
        """Switch an output of the robot file, once the queued moves are done."""
        self._command(f"$OUT={escape_name(name)}:{int(bool(on))}")

    def body(self, pose: Point, speed: float) -> None:
        """Shift and tilt the body with the feet planted. For `speed`, a degree counts as a millimetre."""
        self._command(f"G21G90G101{_axes(pose)}{_feed(speed)}")

    def jog(self, step: Point, speed: float, limb: str | None = None) -> None:
        """A relative move that `cancel_jog` can end, and whose refusal latches no alarm."""
        self._command(f"$J=G21G91G153{self._targets(step, limb)}{_feed(speed)}")

    def jog_joints(self, steps: Mapping[str, float], duration: float = 0.0) -> None:
        """As `jog`, for joints and plain servos."""
        self._command(f"$JOG={self._joints(steps)}@{_digits(duration)}")

    def stream(self, target: Targets, limb: str | None = None, slide: bool = False) -> None:
        """Head for this target in place of the last. Keep calling it: after a short silence the robot stops.

        One that no straight line reaches is refused. With `slide`, the robot comes as near to it as it can instead.
        """
        self._command(f"{_ABSOLUTE}{'G102.1' if slide else 'G102'}{self._targets(target, limb, STREAM_DECIMALS)}")

    def stream_joints(self, joints: Mapping[str, float]) -> None:
        self._command(f"$TRACK={self._joints(joints)}")

    def set_frame(self, number: int, origin: Point, on_x: Point, in_plane: Point, limb: str | None = None) -> list[str]:
        """Lay work frame `number` (1 is G54) on three points, for G-code jobs. Returns the service's messages.

        A point may be a whole pose, as `status().tips` gives it. This class's own moves stay in the base frame.
        """
        if number not in range(1, 7):
            raise InputError(f"a frame's number is from 1 (G54) to 6 (G59), not {number!r}")
        limbs = self.info().limbs
        index = index_of_name(_only(limbs, "limb") if limb is None else limb, limbs, "limb")
        points = (_on_wire(point, (3, 6)) for point in (origin, on_x, in_plane))
        words = "".join(axis + _digits(point[axis]) for point in points for axis in "XYZ")
        return self._command(f"$FRAME=P{int(number)}L{index + 1}{words}")

    def run(self, program: str) -> None:
        """Check a program that the robot keeps, and start it from park. It goes on if this client leaves."""
        self._command(f"$RUN={escape_name(program)}")

    def programs(self) -> list[str]:
        return self.ask("$PROGRAMS", "PROGRAMS")["names"]

    def reload_names(self) -> None:
        """Have the service take up the poses and the names of frames that its robot file now holds."""
        self._connection.info = decode_info(self.ask("$RELOAD", "ROBOT"))

    def ask(self, question: str, tag: str) -> Fields:
        """The fields of the report that answers a `$` question."""
        return self._connection.ask(question, tag)

    def walk(self, forward: float = 0.0, left: float = 0.0, turn: float = 0.0, body: Point | None = None) -> None:
        """At these m/s and rad/s, or at as much of them as the robot can make; `status` tells how much.

        Call it at 5 Hz or more: after half a second's silence the robot stops, with every foot down.
        `body` is a pose as for `body`, whose z is the height; without it the last one is kept.
        """
        speeds = zip("UVW", (forward, left, turn), VELOCITY_SCALE, strict=True)
        words = "".join(letter + _digits(speed * scale, STREAM_DECIMALS) for letter, speed, scale in speeds)
        self._command(f"$WALK={words}{'' if body is None else _axes(body, STREAM_DECIMALS)}")

    def gait(self, name: str | None = None) -> GaitInfo:
        """Change to this gait, even in mid-walk. Returns the one in use, the others, and its top speeds."""
        if name is not None:
            self._command(f"$GAIT={escape_name(name)}")
        return decode_gait(self.ask("$GAIT", "GAIT"))

    def send(self, line: str) -> list[str]:
        """Run one line of the protocol, in its own units, and return the lines of its answer."""
        if len(line.splitlines()) > 1:
            raise InputError("send takes one line at a time")
        code = without_label(code_of(line.encode(errors="replace")))
        if "*" in code or sets_line_number(code.encode()):
            raise InputError("leave out line numbers and checksums: the client adds its own")
        if code == "M112":
            self.emergency_stop()
            return []
        return self._command(code)

    def hold(self) -> None:
        self._connection.halt(Realtime.HOLD)

    def resume(self) -> None:
        self._connection.write(Realtime.RESUME.value)

    def cancel_jog(self) -> None:
        """End a jog or a stream."""
        self._connection.halt(Realtime.CANCEL_JOG)

    def cancel(self) -> None:
        """Brake, then drop the queue. Unlike `stop`, it returns with the robot still, and needs no `unlock`."""
        self.hold()
        while self.status().activity == "Hold:1":
            time.sleep(WAIT_POLL_S)
        self.stop()

    def stop(self) -> None:
        """Brake and drop the queue. The servos go on holding; if the robot was moving, `unlock` is needed next."""
        self._connection.halt(Realtime.RESET)

    def emergency_stop(self) -> None:
        """As `stop`, but it always latches an alarm, and it releases the servos if the robot file says so."""
        self._connection.halt(Realtime.EMERGENCY_STOP)

    def set_override(self, percent: int) -> None:
        """Run at this share of the programmed speed, from now on."""
        if percent not in range(10, 201):
            raise InputError(f"the override must be a whole percentage from 10 to 200, not {percent!r}")
        tens, ones = divmod(abs(int(percent) - 100), 10)
        up = percent > 100
        ten, one = (Realtime.FEED_UP_10, Realtime.FEED_UP_1) if up else (Realtime.FEED_DOWN_10, Realtime.FEED_DOWN_1)
        self._connection.write(Realtime.FEED_100.value + ten.value * tens + one.value * ones)

    def _command(self, code: str) -> list[str]:
        self._has_commanded = True
        return self._connection.command(code)

    def _targets(self, target: Targets, limb: str | None, decimals: int = DECIMALS) -> str:
        limbs = self.info().limbs
        if not isinstance(target, Mapping):
            target = {_only(limbs, "limb") if limb is None else limb: target}
        elif limb is not None or not target:
            raise InputError("give either one target and its `limb`, or a mapping of limbs to targets")
        words = ""
        for name, point in target.items():
            index, axes = index_of_name(name, limbs, "limb"), _axes(point, decimals)
            if not set(axes).isdisjoint("ABC") and self.info().goals[index] == "position":
                raise InputError(f"{limbs[index]} has the goal 'position' and takes only x, y, z; pass `target[:3]`")
            words += f"L{index + 1}{axes}"
        return words

    def _joints(self, joints: Mapping[str, float]) -> str:
        info = self.info()
        if not joints:
            raise InputError(f"name at least one joint: {', '.join(info.joints)}")
        indexed = ((index_of_name(name, info.joints, "joint"), value) for name, value in joints.items())
        return ",".join(f"{escape_name(info.joints[i])}:{_digits(v * WIRE_PER_SI[info.units[i]])}" for i, v in indexed)


def _only(names: tuple[str, ...], what: str) -> str:
    if len(names) != 1:
        raise InputError(f"say which {what}: {', '.join(names)}" if names else f"this robot has no {what}")
    return names[0]


def _on_wire(point: Point, counts: tuple[int, ...]) -> dict[str, float]:
    """By axis letter, in the wire's units."""
    try:
        values = [None if value is None else float(value) for value in point]
    except (TypeError, ValueError):
        values = []
    if len(values) not in counts or None in values[:3]:
        extra = ", or those and roll, pitch, yaw" if 6 in counts else ""
        raise InputError(f"expected the numbers x, y, z{extra}, but got {point!r}")
    axes = zip(AXES, values, POSE_SCALE, strict=False)
    return {axis: value * scale for axis, value, scale in axes if value is not None}


def _axes(point: Point, decimals: int = DECIMALS) -> str:
    return "".join(axis + _digits(value, decimals) for axis, value in _on_wire(point, (3, 6)).items())


def _feed(speed_m_s: float) -> str:
    if not speed_m_s > 0:
        raise InputError(f"the speed must be above 0 m/s, not {speed_m_s!r}")
    return f"F{_digits(speed_m_s * 60_000)}"


def _digits(value: float, decimals: int = DECIMALS) -> str:
    if not math.isfinite(value):
        raise InputError(f"{value} is not a usable number")
    return f"{value:z.{decimals}f}".rstrip("0").rstrip(".")
