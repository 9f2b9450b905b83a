"""A gamepad through SDL, whose mappings give every make the layout of an Xbox pad."""

import os
import warnings
from typing import Any

from elastiq.errors import ElastiqError
from elastiq.pad.controls import Button, Reading, Sticks, past_dead_zone

FULL_SCALE = 32767
RUMBLE_MS = 300


def load_sdl() -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it announces which library it has found
            import sdl2
    except ImportError:
        mend = "Run `pip install pysdl2 pysdl2-dll`, or use --keyboard"
        raise ElastiqError(f"SDL, which reads gamepads, cannot be loaded. {mend}.") from None
    return sdl2


class Gamepad:
    """The first pad that SDL knows, whenever it is plugged in."""

    help = """\
  left stick    forward and sideways      Start  clear an alarm, enable, and stand
  right stick   turn; an arm's height     B      stop
  triggers      the gripper               Back   park, then release
  Y             next gait, or next limb"""

    def __init__(self) -> None:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        self._sdl = sdl = load_sdl()
        sdl.SDL_SetHint(b"SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS", b"1")  # there is no window to have the focus
        sdl.SDL_SetHint(b"SDL_NO_SIGNAL_HANDLERS", b"1")
        if sdl.SDL_InitSubSystem(sdl.SDL_INIT_GAMECONTROLLER):
            raise ElastiqError(f"SDL cannot read gamepads ({sdl.SDL_GetError().decode()}). Use --keyboard.")
        self._buttons = {
            sdl.SDL_CONTROLLER_BUTTON_START: Button.START,
            sdl.SDL_CONTROLLER_BUTTON_B: Button.STOP,
            sdl.SDL_CONTROLLER_BUTTON_BACK: Button.PARK,
            sdl.SDL_CONTROLLER_BUTTON_Y: Button.NEXT,
        }
        self._shoulders = {sdl.SDL_CONTROLLER_BUTTON_LEFTSHOULDER, sdl.SDL_CONTROLLER_BUTTON_RIGHTSHOULDER}
        self._pad: Any = None
        self._axes: list[int] = []
        self._down: set[int] = set()
        self._held_over: set[int] = set()

    def close(self) -> None:
        self._sdl.SDL_QuitSubSystem(self._sdl.SDL_INIT_GAMECONTROLLER)

    def read(self) -> Reading | None:
        sdl, event, went_down = self._sdl, self._sdl.SDL_Event(), set()
        while sdl.SDL_PollEvent(event):  # a press counts, though it has ended since the last reading
            if event.type == sdl.SDL_CONTROLLERBUTTONDOWN:
                went_down.add(event.cbutton.button)
        if not self._pad:
            self._open()
            return None
        if not sdl.SDL_GameControllerGetAttached(self._pad):
            sdl.SDL_GameControllerClose(self._pad)
            self._pad = None
            return None
        axes, down = self._state()
        changed, pressed = bool(went_down) or (axes, down) != (self._axes, self._down), went_down - self._held_over
        self._axes, self._down = axes, down
        self._held_over &= down
        buttons = [self._buttons[number] for number in pressed if number in self._buttons]
        if self._shoulders <= down:
            buttons = [Button.START_AT_PARK if button is Button.START else button for button in buttons]
        left_x, left_y, right_x, right_y, opener, closer = (past_dead_zone(axis / FULL_SCALE) for axis in axes)
        return Reading(Sticks(-left_y, -left_x, -right_y, -right_x, closer - opener), tuple(buttons), changed)

    def rumble(self) -> None:
        if self._pad:
            self._sdl.SDL_GameControllerRumble(self._pad, 0xFFFF, 0xFFFF, RUMBLE_MS)

    def _open(self) -> None:
        """A button that is already down, as Start is when it turns some pads on, has not been pressed."""
        sdl = self._sdl
        for index in filter(sdl.SDL_IsGameController, range(sdl.SDL_NumJoysticks())):
            if pad := sdl.SDL_GameControllerOpen(index):
                self._pad = pad
                sdl.SDL_GameControllerUpdate()
                self._axes, self._down = self._state()
                self._held_over = set(self._down)
                return

    def _state(self) -> tuple[list[int], set[int]]:
        sdl, pad = self._sdl, self._pad
        axes = [sdl.SDL_GameControllerGetAxis(pad, axis) for axis in range(sdl.SDL_CONTROLLER_AXIS_MAX)]
        return axes, {
            each for each in range(sdl.SDL_CONTROLLER_BUTTON_MAX) if sdl.SDL_GameControllerGetButton(pad, each)
        }
