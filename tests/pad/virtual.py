"""SDL's virtual pad. Run as a program, it is `elastiq pad` with one that presses Start, then moves a stick."""

import itertools
import sys

from elastiq.pad.gamepad import Gamepad, load_sdl

sdl = load_sdl()


class VirtualPad:
    """Make it after the `Gamepad`, which starts SDL."""

    def __init__(self):
        counts = sdl.SDL_CONTROLLER_AXIS_MAX, sdl.SDL_CONTROLLER_BUTTON_MAX, 0
        self._index = sdl.SDL_JoystickAttachVirtual(sdl.SDL_JOYSTICK_TYPE_GAMECONTROLLER, *counts)
        self._stick = sdl.SDL_JoystickOpen(self._index)
        self.move(triggerleft=-1, triggerright=-1)

    def move(self, **axes):
        for name, value in axes.items():
            axis = getattr(sdl, f"SDL_CONTROLLER_AXIS_{name.upper()}")
            assert sdl.SDL_JoystickSetVirtualAxis(self._stick, axis, round(32767 * value)) == 0

    def set(self, down, *buttons):
        for name in buttons:
            sdl.SDL_JoystickSetVirtualButton(self._stick, getattr(sdl, f"SDL_CONTROLLER_BUTTON_{name.upper()}"), down)

    def unplug(self):
        assert sdl.SDL_JoystickDetachVirtual(self._index) == 0


if __name__ == "__main__":
    from elastiq.cli.main import main

    readings, read, pads = itertools.count(), Gamepad.read, []

    def read_a_busy_hand(gamepad):
        count = next(readings)
        pads[:] = pads or [VirtualPad()]
        pads[0].set(count == 3, "start")
        pads[0].move(lefty=-0.3 - count % 2 / 100 if count % 25 > 1 else 0)
        return read(gamepad)

    Gamepad.read, sys.argv[1:1] = read_a_busy_hand, ["pad"]
    main()
