"""A keyboard as a pad. A terminal tells of no release, so a key counts as held for as long as it repeats."""

import math
from collections.abc import Callable

from elastiq.client.keyboard import Keys
from elastiq.pad.controls import CENTRED, Button, Reading, Sticks

HELD_S = 0.25

_PAIRS = [("forward", "w", "s"), ("left", "a", "d"), ("up", "r", "f"), ("turn", "z", "x"), ("grip", ".", ",")]
_PAIRS += [("forward", "up", "down"), ("turn", "left", "right"), ("up", "page up", "page down")]
_STICKS = {key: Sticks(**{axis: sign}) for axis, *keys in _PAIRS for key, sign in zip(keys, (1.0, -1.0), strict=True)}
_BUTTONS = {"e": Button.START, "*": Button.START_AT_PARK, "o": Button.PARK, "l": Button.NEXT}
_BUTTONS |= {" ": Button.STOP, "escape": Button.STOP}


class KeyPad:
    help = """\
  w s, or up and down      forward           e      Start: clear an alarm, enable, and stand
  a d                      sideways          space  stop (so does Esc)
  z x, or left and right   turn              o      park, then release
  r f, or page up, down    an arm's height   l      next gait, or next limb
  , .                      the gripper       q      quit; the servos go on holding"""

    def __init__(self, keys: Keys, clock: Callable[[], float]) -> None:
        self._keys, self._clock = keys, clock
        self._sticks, self._held_until = CENTRED, -math.inf

    def read(self) -> Reading:
        pressed, changed = [], False
        while (key := self._keys.next(0.0)) is not None:
            key = key.lower()  # Caps Lock must not change what a key does
            if key == "q":
                raise EOFError
            if key in _STICKS:
                self._sticks, self._held_until, changed = _STICKS[key], self._clock() + HELD_S, True
            elif key in _BUTTONS:
                pressed.append(_BUTTONS[key])
        return Reading(self._sticks if self._clock() < self._held_until else CENTRED, tuple(pressed), changed)

    def rumble(self) -> None:
        """Whoever is at a keyboard can read the message."""
