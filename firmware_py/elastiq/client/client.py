"""The robot, from a Python program on its host."""

import contextlib
import math
import os
import time
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Literal, Self

from elastiq.client import arguments as check
from elastiq.client.arguments import Point, Targets, digits
from elastiq.client.connection import Connection
from elastiq.client.errors import RobotStopped, TargetRefused, WaitTimeout
from elastiq.client.keys import keys_of
from elastiq.client.transport import DEFAULT_ADDRESS, open_transport
from elastiq.errors import InputError
from elastiq.gcode.framing import WATCH_ME, Realtime
from elastiq.gcode.reports import VELOCITY_SCALE, Fields, GaitInfo, RobotInfo, Status, decode_gait, decode_info
from elastiq.gcode.text import escape_name

WAIT_POLL_S = 0.02
STREAM_DECIMALS = 3  # so that a line for six feet, and its reply, fit a 50 Hz tick at 115200 baud
_PLANES = {"x": "G19", "y": "G18", "z": "G17"}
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
        address = check.name(os.fspath(address) if isinstance(address, os.PathLike) else address, "the address")
        baud = check.whole(baud, "baud", range(1, 2**31), "a whole number of bits a second")
        timeout = check.seconds(timeout, "timeout", may_be_0=False)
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
        give_up_at = time.monotonic() + (math.inf if _is_forever(timeout) else check.number(timeout, "timeout"))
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
        self._command("M17P1" if check.flag(confirmed, "confirmed") else "M17")

    def release(self, park: bool = True) -> None:
        """Once the queued moves are done, park and turn the servos off. Without `park` the robot drops where it is."""
        self._command("M18" if check.flag(park, "park") else "$SLP")

    def unlock(self) -> None:
        self._connection.command("$X")

    def move(self, target: Targets, limb: str | None = None) -> None:
        """By any path, with the joints moving together as fast as they may."""
        self._command(f"{_ABSOLUTE}G0{check.targets(self.info(), target, limb)}")

    def line(self, target: Targets, speed: float, limb: str | None = None) -> None:
        """In a straight line at `speed` m/s. Several limbs start and end together, the longest line at `speed`."""
        self._command(f"{_ABSOLUTE}G1{check.targets(self.info(), target, limb)}{check.feed(speed)}")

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
        if not isinstance(axis, str) or axis not in _PLANES:
            raise InputError(f"axis must be 'x', 'y' or 'z', not {axis!r}")
        words = zip("IJK", "xyz", check.pose(centre, "centre", may_turn=False), strict=True)
        about = "".join(letter + word[1:] for letter, name, word in words if name != axis)
        motion = _PLANES[axis] + ("G2" if check.flag(clockwise, "clockwise") else "G3")
        self._command(f"{_ABSOLUTE}{motion}{check.targets(self.info(), target, limb)}{about}{check.feed(speed)}")

    def move_joints(self, joints: Mapping[str, float], duration: float = 0.0) -> None:
        """The named joints and plain servos move together, taking at least `duration`."""
        self._command_joints("$MOVE", joints, _at(duration))

    def pose(self, name: str, duration: float = 0.0) -> None:
        self._command(f"$POSE={_named(name, 'a pose')}{_at(duration)}")

    def play(self, times: Iterable[float], joints: Mapping[str, Iterable[float]]) -> None:
        """Keyframes, on time. It returns once all are checked and queued; `status().played_s` follows them."""
        for line, _ in keys_of(self.info(), times, joints, self.status().speeds).lines():
            self._command(line)

    def spin(self, speeds: Mapping[str, float], duration: float | None = None) -> None:
        """Turn continuous servos at -1 to 1 of full speed, for `duration` or until told. Any stop ends it."""
        self._command(f"$SPIN={check.percents(speeds)}{'' if duration is None else _at(duration, may_be_0=False)}")

    def let_go(self, servo: str) -> None:
        """Once the queued moves are done, end one servo's pulses. Moves that need it are refused until `take_up`."""
        self._command(f"$LETGO={_named(servo, 'a servo')}")

    def take_up(self, servo: str, angle: float | None = None) -> None:
        """`angle` is where the servo is now. Only one that was let go at park needs none."""
        now = "" if angle is None else f":{digits(math.degrees(check.number(angle, 'angle')))}"
        self._command(f"$TAKEUP={_named(servo, 'a servo')}{now}")

    def gripper(self, angle: float, name: str | None = None, duration: float = 0.0) -> None:
        """Move a plain servo, in order with the other moves. `name` is needed only if there are several."""
        angle = check.number(angle, "angle")
        servo = check.only(self.info().plain_servos, "plain servo") if name is None else check.name(name, "name")
        self.move_joints({servo: angle}, duration)

    def tool(self, on: bool) -> None:
        """Work the robot's tool, as M3 and M5 do. From then on a tool that lifts is above the path while it is off."""
        self._command("M3" if check.flag(on, "on") else "M5")

    def set_output(self, name: str, on: bool) -> None:
        """Switch an output of the robot file, once the queued moves are done."""
        self._command(f"$OUT={_named(name, 'an output')}:{check.flag(on, 'on'):d}")

    def body(self, pose: Point, speed: float) -> None:
        """Shift and tilt the body with the feet planted. For `speed`, a degree counts as a millimetre."""
        self._command(f"G21G90G101{''.join(check.pose(pose, 'pose'))}{check.feed(speed)}")

    def jog(self, step: Point, speed: float, limb: str | None = None) -> None:
        """A relative move that `cancel_jog` can end, and whose refusal latches no alarm."""
        self._command(f"$J=G21G91G153{check.targets(self.info(), step, limb)}{check.feed(speed)}")

    def jog_joints(self, steps: Mapping[str, float], duration: float = 0.0) -> None:
        """As `jog`, for joints and plain servos."""
        self._command_joints("$JOG", steps, _at(duration))

    def stream(self, target: Targets, limb: str | None = None, slide: bool = False) -> None:
        """Head for this target in place of the last. Keep calling it: after a short silence the robot stops.

        One that no straight line reaches is refused. With `slide`, the robot comes as near to it as it can instead.
        """
        code = "G102.1" if check.flag(slide, "slide") else "G102"
        self._command(f"{_ABSOLUTE}{code}{check.targets(self.info(), target, limb, STREAM_DECIMALS)}")

    def stream_joints(self, joints: Mapping[str, float]) -> None:
        self._command_joints("$TRACK", joints)

    def set_frame(self, number: int, origin: Point, on_x: Point, in_plane: Point, limb: str | None = None) -> list[str]:
        """Lay work frame `number` (1 is G54) on three points, for G-code jobs. Returns the service's messages.

        A point may be a whole pose, as `status().tips` gives it. This class's own moves stay in the base frame.
        """
        number = check.whole(number, "a frame's number", range(1, 7), "from 1 (G54) to 6 (G59)")
        points = {"origin": origin, "on_x": on_x, "in_plane": in_plane}
        words = "".join(word for what, point in points.items() for word in check.pose(point, what)[:3])
        return self._command(f"$FRAME=P{number}L{check.limb_index(self.info(), limb) + 1}{words}")

    def run(self, program: str) -> None:
        """Check a program that the robot keeps, and start it from park. It goes on if this client leaves."""
        self._command(f"$RUN={_named(program, 'a program')}")

    def programs(self) -> list[str]:
        return self.ask("$PROGRAMS", "PROGRAMS")["names"]

    def reload_names(self) -> None:
        """Have the service take up the poses and the names of frames that its robot file now holds."""
        self._connection.info = decode_info(self.ask("$RELOAD", "ROBOT"))

    def ask(self, question: str, tag: str) -> Fields:
        """The fields of the report that answers a `$` question."""
        return self._connection.ask(check.code(question), check.name(tag, "tag"))

    def walk(self, forward: float = 0.0, left: float = 0.0, turn: float = 0.0, body: Point | None = None) -> None:
        """At these m/s and rad/s, or at as much of them as the robot can make; `status` tells how much.

        Call it at 5 Hz or more: after half a second's silence the robot stops, with every foot down.
        `body` is a pose as for `body`, whose z is the height; without it the last one is kept.
        """
        speeds = map(check.quantity, (forward, left, turn), ("forward", "left", "turn"), ("m/s", "m/s", "rad/s"))
        scaled = zip("UVW", speeds, VELOCITY_SCALE, strict=True)
        words = [letter + digits(speed * scale, STREAM_DECIMALS) for letter, speed, scale in scaled]
        words += [] if body is None else check.pose(body, "body", decimals=STREAM_DECIMALS)
        self._command(f"$WALK={''.join(words)}")

    def gait(self, name: str | None = None) -> GaitInfo:
        """Change to this gait, even in mid-walk. Returns the one in use, the others, and its top speeds."""
        if name is not None:
            self._command(f"$GAIT={_named(name, 'a gait')}")
        return decode_gait(self.ask("$GAIT", "GAIT"))

    def send(self, line: str) -> list[str]:
        """Run one line of the protocol, in its own units, and return the lines of its answer."""
        if (code := check.code(line)) == "M112":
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
        percent = check.whole(percent, "the override", range(10, 201), "a whole percentage from 10 to 200")
        tens, ones = divmod(abs(percent - 100), 10)
        up = percent > 100
        ten, one = (Realtime.FEED_UP_10, Realtime.FEED_UP_1) if up else (Realtime.FEED_DOWN_10, Realtime.FEED_DOWN_1)
        self._connection.write(Realtime.FEED_100.value + ten.value * tens + one.value * ones)

    def _command(self, code: str) -> list[str]:
        self._has_commanded = True
        return self._connection.command(code)

    def _command_joints(self, command: str, joints: Mapping[str, float], time_word: str = "") -> None:
        items, doubt = check.joints(self.info(), joints)
        try:
            self._command(f"{command}={items}{time_word}")
        except TargetRefused as refusal:
            if doubt:
                raise TargetRefused(refusal.code, f"{refusal.reason.rstrip('.')}. Here {doubt}") from None
            raise


def _named(name: str, what: str) -> str:
    return escape_name(check.name(name, what))


def _at(duration: float, may_be_0: bool = True) -> str:
    return f"@{digits(check.seconds(duration, 'duration', may_be_0))}"


def _is_forever(timeout: float | None) -> bool:
    return timeout is None or (isinstance(timeout, float) and timeout == math.inf)
