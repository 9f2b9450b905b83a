"""Reading the battery, which only the loop can do, as it owns the bus. The planner's process judges the readings."""

import math

from elastiq.hardware.buses import Buses
from elastiq.realtime.mailbox import NO_READING
from elastiq.robot.schema import BatteryTable

READ_INTERVAL_S = 0.1
REBOUND = 1.08  # a flat battery at rest reads up to this much more than it did under load


def recovered_v(settings: BatteryTable) -> float:
    return settings.recovered_v or REBOUND * settings.low_v


class Gauge:
    def __init__(self, settings: BatteryTable, buses: Buses) -> None:
        from elastiq.hardware.power import open_voltmeter

        bus = buses.connect_ina(settings.bus, settings.address, settings.chip, REBOUND * recovered_v(settings))
        self._meter, self.due_at = open_voltmeter(bus, settings.chip, settings.address), -math.inf

    def millivolts(self, now: float = -math.inf) -> int:
        self.due_at = now + READ_INTERVAL_S
        try:
            return round(1000 * self._meter.volts())
        except OSError:
            return NO_READING
