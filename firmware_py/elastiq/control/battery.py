"""Telling a flat battery from a dip under load, and parking the robot while there is still the power to."""

from typing import TYPE_CHECKING

from elastiq.realtime import mailbox as words
from elastiq.realtime.battery import recovered_v
from elastiq.realtime.states import Cause, State
from elastiq.robot.schema import BatteryTable

if TYPE_CHECKING:
    from elastiq.control.controller import Controller

LONGEST_STEP_S = 0.3  # one reading speaks for no longer, however late the next look comes


class Battery:
    def __init__(self, controller: "Controller", settings: BatteryTable) -> None:
        self._controller, self._loop, self._settings = controller, controller.loop, settings
        self._recovered_v = recovered_v(settings)
        self._low_s = self._good_s = 0.0
        self._minded_at: float | None = None
        self._parking_epoch: int | None = None  # any other stop leaves the robot where it is

    @property
    def volts(self) -> float | None:
        millivolts = self._loop.words[words.BATTERY_MV]
        return None if millivolts == words.NO_READING else millivolts / 1000

    def mind(self, now: float, may_plan: bool) -> None:
        controller, loop, volts, dip_s = self._controller, self._loop, self.volts, self._settings.dip_s
        if self._minded_at is None:  # with the servos off there is no load to dip under
            step_s = dip_s if loop.state is State.OFF else 0.0
        else:
            step_s = min(now - self._minded_at, LONGEST_STEP_S)
        self._minded_at = now
        if controller.lockout:
            self._good_s = self._good_s + step_s if volts is not None and volts >= self._recovered_v else 0.0
            if self._good_s >= dip_s:
                controller.lockout, self._low_s = "", 0.0
        elif loop.state is not State.FAULT:  # in which the loop reads nothing
            is_low = volts is None or volts < self._settings.low_v
            self._low_s = max(self._low_s + (step_s if is_low else -step_s), 0.0)
            if self._low_s >= dip_s:
                may_park = controller.lock_out(Cause.LOW_BATTERY, self._reason(volts))
                self._good_s, self._parking_epoch = 0.0, loop.epoch if may_park else None
        if self._parking_epoch is not None and may_plan and loop.at_rest:
            epoch, self._parking_epoch = self._parking_epoch, None
            if loop.state is State.IDLE and loop.epoch == epoch and not loop.held:
                controller.lie_down()

    def _reason(self, volts: float | None) -> str:
        settings = self._settings
        if volts is None:
            return f"the battery's {settings.chip.upper()} at {settings.address:#04x} does not answer. Check its wiring"
        return (
            f"the battery is low: it fell to {volts:.2f} V, below {settings.low_v:g} V. "
            f"Charge or change it; the robot stays locked until it is above {self._recovered_v:.2f} V"
        )
