"""The buttons that are always in sight: enable, hold, stop and release."""

from collections.abc import Callable
from typing import Any

import viser

from elastiq.client import Client, RobotLocked
from elastiq.view import readout
from elastiq.view.driver import Driver

Event = viser.GuiEvent[Any]


def add_button(
    gui: viser.GuiApi, label: str, action: Callable[[Event], object], **options: Any
) -> viser.GuiButtonHandle:
    button = gui.add_button(label, **options)

    @button.on_click
    def _(event: Event) -> None:
        action(event)

    return button


def set_slider(slider: viser.GuiSliderHandle[float], value: float) -> None:
    slider.value = value  # type: ignore[misc]  # viser's annotations hide the setter


class Controls:
    def __init__(self, gui: viser.GuiApi, driver: Driver) -> None:
        self._driver = driver
        gui.add_html(readout.banner(driver.client.info()))
        # The buttons come before the text, whose height changes, so that Stop never moves from under the pointer.
        add_button(gui, "Stop (Esc)", lambda _: driver.stop(), color="red")
        gui.add_command("Stop the robot", hotkey="escape").on_trigger(lambda _: driver.stop())
        self._enable = add_button(gui, "Enable", self._ask_to_enable, color="green")
        self._unlock = add_button(gui, "Clear alarm", lambda _: driver.do(Client.unlock), color="orange")
        self._hold = add_button(gui, "Hold", lambda _: driver.hold(), color="yellow")
        self._resume = add_button(gui, "Resume", lambda _: driver.do(Client.resume), color="green")
        self._release = add_button(gui, "Park and release", lambda _: driver.do(Client.release), color="gray")
        self._drop = add_button(gui, "Release here", self._ask_to_drop, color="gray")
        self._state = gui.add_html("")

    def refresh(self) -> None:
        driver, status = self._driver, self._driver.status
        alarm, held = status.alarm is not None, status.activity.startswith("Hold")
        self._unlock.visible = alarm
        self._resume.visible = held and not alarm
        self._enable.visible = not (status.enabled or alarm or held)
        self._hold.visible = status.enabled and not (alarm or held)
        self._release.disabled = not driver.can_move
        self._drop.disabled = not status.enabled
        self._state.content = readout.state(status, driver.message)

    def show_lost(self, reason: str) -> None:
        self._state.content = readout.headline("Not connected", readout.RED, f"{reason} Start elastiq view again.")

    def _ask_to_enable(self, event: Event) -> None:
        def enable(client: Client) -> None:
            try:
                client.enable()
            except RobotLocked:
                if client.status().alarm is not None:
                    raise
                warning = (
                    "The robot was released away from its park pose, and would snap back to it. Put it there by hand."
                )
                _confirm(
                    event, warning, "It is at park: enable", lambda: do(lambda client: client.enable(confirmed=True))
                )

        do = self._driver.do
        if self._driver.client.info().simulated:
            do(enable)
        else:
            _confirm(
                event, "Each servo will jump to the park pose. Stand clear.", "Enable the servos", lambda: do(enable)
            )

    def _ask_to_drop(self, event: Event) -> None:
        warning = "The servos turn off where they are, and the robot falls. Support it first."
        _confirm(event, warning, "Release the servos", self._driver.release_now)


def _confirm(event: Event, warning: str, label: str, action: Callable[[], None]) -> None:
    """Ask the page that clicked, and no other."""
    if event.client is None:
        return

    def agree(_: Event) -> None:
        dialog.close()
        action()

    with event.client.gui.add_modal("Before you go on") as dialog:
        event.client.gui.add_html(readout.note(warning, "inherit"))
        add_button(event.client.gui, label, agree, color="red")
        add_button(event.client.gui, "Cancel", lambda _: dialog.close(), color="gray")
