"""What each key does, and the line that shows where the robot is."""

import shutil
import sys
import time
from collections.abc import Callable

from elastiq.client import Client, CommandRefused, RobotStopped
from elastiq.client.keyboard import Keys
from elastiq.errors import InputError, printable
from elastiq.gcode.reports import WIRE_PER_SI, Status, decode_start, to_wire
from elastiq.motion.sheet import is_on_minus_y
from elastiq.teach.saving import Saver

HELP = """\
  w s, or up and down      X          e      enable the servos        p   save a pose; P, with the gripper
  a d, or left and right   Y          h      go to park               k   mark a frame's next point
  r f, or page up, down    Z          m      move to a saved pose     u   unlock after a stop
  t g                      slope      o      park, then release       ?   these keys
  j, then , and .          a joint    space  stop (so does Esc)       q   quit; the servos go on holding
  l                        next limb  1 2 3  step by 0.1, 1 or 10 mm and degrees"""
HELP_WITH_NO_LIMB = """\
  j      next servo             e      enable the servos     p   save a pose
  , .    turn it                h      go to park            u   unlock after a stop
  1 2 3  step by 0.1, 1 or 10   m      move to a saved pose  ?   these keys
  space  stop (so does Esc)     o      park, then release    q   quit; the servos go on holding"""

STEPS = {"1": 0.1, "2": 1.0, "3": 10.0}  # millimetres or degrees
FASTEST_A_S = 50.0  # likewise
LEAST_STEP_S = 0.05
AHEAD_S = 0.25  # a held key's repeats beyond this are dropped, so the robot stops soon after it is let go
REFRESH_S = 0.1
FRAME_POINTS = ("its origin", "a point along its +X edge", "a point on its +Y side")

_X, _Y, _Z, _SLOPE = 0, 1, 2, 4
_PAIRS = [(_X, "w", "s"), (_Y, "a", "d"), (_Z, "r", "f"), (_SLOPE, "t", "g")]
_PAIRS += [(_X, "up", "down"), (_Y, "left", "right"), (_Z, "page up", "page down")]
_AXIS_KEYS = {key: (axis, sign) for axis, *keys in _PAIRS for key, sign in zip(keys, (1, -1), strict=True)}


class Pendant:
    """From a pipe, each key waits until the one before has had its effect, and a refusal ends the run."""

    def __init__(self, client: Client, saver: Saver, keys: Keys) -> None:
        self._client, self._saver, self._keys, self._info = client, saver, keys, client.info()
        self._help = HELP if self._info.limbs else HELP_WITH_NO_LIMB
        self._step, self._limb, self._joint = STEPS["2"], 0, 0
        self._marks: list[tuple[float, ...]] = []
        self._jogs_end_at, self._release_due, self._said = 0.0, False, ""
        self._on_its_way = False  # to a pose, as this program asked
        self._actions: dict[str, Callable[[], None]] = {
            ",": lambda: self._jog_joint(-1),
            ".": lambda: self._jog_joint(1),
            "j": self._next_joint,
            "l": self._next_limb,
            "e": self._enable,
            "h": lambda: self._go("park"),
            "m": self._go_to_pose,
            "o": self._park_and_release,
            "p": lambda: self._save_pose(with_plain_servos=False),
            "P": lambda: self._save_pose(with_plain_servos=True),
            "k": self._mark,
            "u": client.unlock,
            "?": lambda: self._say(self._help),
            " ": self._stop,
            "escape": self._stop,
        }

    def run(self) -> None:
        self._say(self._help)
        try:
            while (key := self._keys.next(REFRESH_S if self._keys.is_live else None)) != "q":
                self._take(key)
        except EOFError:
            pass
        if self._on_its_way:
            self._stop()
        self._say(self._describe(self._client.status()))

    def _take(self, key: str | None) -> None:
        try:
            if key is not None:
                self._release_due = False
                self._press(key)
            status = self._client.status() if self._keys.is_live else self._client.wait()
            self._on_its_way &= not status.at_rest
            if self._release_due and status.at_rest:
                self._release_due = False
                if status.alarm is None:
                    self._client.release()
        except (CommandRefused, RobotStopped, InputError) as error:
            if not self._keys.is_live:
                raise
            status = self._client.status()
            mend = "Press u to unlock." if status.alarm else "" if status.enabled else "Press e to enable them."
            reason = status.alarm or (str(error) if status.enabled else "the servos are off")
            if (text := f"{reason.rstrip('.')}. {mend}") != self._said:  # a held key says it once
                self._say(text)
        if self._keys.is_live:
            print(f"\r{self._describe(status)[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", flush=True)

    def _press(self, key: str) -> None:
        if key in _AXIS_KEYS:
            self._jog_tip(*_AXIS_KEYS[key])
        elif key in STEPS:
            self._step = STEPS[key]
        elif key in self._actions:
            self._actions[key]()

    # Moving.

    def _jog_tip(self, axis: int, sign: int) -> None:
        self._require_limb()
        if seconds := self._time_for_step():
            step: list[float | None] = [0.0, 0.0, 0.0, *[None] * 3 * (axis == _SLOPE)]
            step[axis] = sign * self._step / WIRE_PER_SI["deg" if axis == _SLOPE else "mm"]
            self._client.jog(step, self._step / 1000 / seconds, self._info.limbs[self._limb])
            self._said = ""

    def _jog_joint(self, sign: int) -> None:
        if seconds := self._time_for_step():
            step = sign * self._step / WIRE_PER_SI[self._info.units[self._joint]]
            self._client.jog_joints({self._info.joints[self._joint]: step}, seconds)
            self._said = ""

    def _time_for_step(self) -> float:
        """0 if enough are queued already."""
        now, seconds = time.monotonic(), max(self._step / FASTEST_A_S, LEAST_STEP_S)
        if self._keys.is_live and self._jogs_end_at > now + AHEAD_S:
            return 0.0
        self._jogs_end_at = max(self._jogs_end_at, now) + seconds
        return seconds

    def _next_joint(self) -> None:
        self._joint = (self._joint + 1) % len(self._info.joints)

    def _next_limb(self) -> None:
        self._require_limb()
        self._limb, self._marks = (self._limb + 1) % len(self._info.limbs), []

    def _require_limb(self) -> None:
        if not self._info.limbs:
            raise InputError("this robot has no limb. Press j to choose a servo, and , or . to turn it.")

    def _enable(self) -> None:
        start = decode_start(self._client.ask("$START", "START"))
        away = start.away_from_park and not start.enabled
        if not away or self._confirm("The servos will snap to park. Have you put the robot there by hand?"):
            self._client.enable(confirmed=away)

    def _go_to_pose(self) -> None:
        poses = self._client.info().poses
        if name := self._ask(f"Move to which pose ({', '.join(poses)})?"):
            if name.casefold() not in map(str.casefold, poses):  # the service would latch an alarm
                raise InputError(f"there is no pose '{name}'")
            self._go(name)

    def _go(self, pose: str) -> None:
        self._client.pose(pose)
        self._on_its_way = True

    def _park_and_release(self) -> None:
        self._go("park")
        self._release_due = True  # once it is there: until then, keys must still be heard

    def _stop(self) -> None:
        self._client.cancel_jog()
        self._jogs_end_at = 0.0
        if self._client.status().activity == "Run":
            self._client.stop()

    # Saving.

    def _save_pose(self, with_plain_servos: bool) -> None:
        name = self._ask("Name this pose:")
        if name and (not self._saver.has_pose(name) or self._confirm(f"Replace the pose {name}?")):
            self._say(self._saver.save_pose(name, with_plain_servos))

    def _mark(self) -> None:
        self._require_limb()
        limb, tip = self._info.limbs[self._limb], self._tip(self._at_rest())
        self._marks.append(tip)
        if len(self._marks) < len(FRAME_POINTS):
            done, wanted = FRAME_POINTS[len(self._marks) - 1 :][:2]
            self._say(f"Marked {done}. Now touch {wanted}, and press k.")
            return
        marks, self._marks = self._marks, []
        if is_on_minus_y(*marks):
            self._say("Seen from above, that point is to the right of the +X edge, and a job would lie to the left.")
            self._say("For a job on this side, start again from the other end of the edge.")
            if not self._confirm("Keep this frame?"):
                return
        if name := self._ask("Name this frame:"):
            code, replaces = self._saver.frame_code(name, self._limb)
            if not replaces or self._confirm(f"Replace the frame {name}?"):
                self._say(self._saver.save_frame(name, code, marks, limb))

    def _at_rest(self) -> Status:
        """A question leaves the stop keys unheard, so none is asked while the robot is on its way somewhere."""
        if self._client.status().activity not in ("Idle", "Jog"):
            raise InputError("the robot is still at work; wait for it, or press space")
        return self._client.wait()

    # The terminal.

    def _ask(self, question: str) -> str:
        """Empty if the user gives up, with Esc or a bare Enter."""
        self._at_rest()
        self._say(question, end=" ")
        answer = ""
        while (key := self._keys.next(None)) not in ("\n", "escape"):
            if key == "backspace" and answer:
                answer = answer[:-1]
                print("\b \b", end="", flush=True)
            elif key is not None and len(key) == 1 and key.isprintable():
                answer += key
                print(key, end="", flush=True)
        print()
        return answer.strip() if key == "\n" else ""

    def _confirm(self, question: str) -> bool:
        return self._ask(f"{question} (y/n)").lower() in ("y", "yes")

    def _say(self, text: str, end: str = "\n") -> None:
        self._said = text
        clear = "\r\x1b[K" if sys.stdout.isatty() else ""
        print(clear + "\n".join(map(printable, text.split("\n"))), end=end, flush=True)

    def _tip(self, status: Status) -> tuple[float, ...]:
        return status.tips[self._info.limbs[self._limb]]

    def _describe(self, status: Status) -> str:
        info, parts = self._info, [status.state if status.enabled or status.alarm else "Off"]
        if info.limbs:
            x, y, z = to_wire(self._tip(status))[:3]
            parts.append(f"{info.limbs[self._limb]} X{x:z.1f} Y{y:z.1f} Z{z:z.1f}")
        joint, unit = info.joints[self._joint], info.units[self._joint]
        parts += [f"{joint} {status.joints[joint] * WIRE_PER_SI[unit]:z.1f} {unit}", f"step {self._step:g}"]
        return printable("  |  ".join(parts))
