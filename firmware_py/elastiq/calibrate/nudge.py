"""One servo, moved slowly and in whole PWM steps, so that the pulse on show is the pulse on the wire."""

import math
import time
from collections.abc import Callable

NUDGE_RANGE_US = (400.0, 2700.0)  # no common servo turns beyond these
SPEED_US_S = 250.0  # about 22 degrees a second
STEPS_US = {1: 0.0, 2: 25.0, 3: 100.0}  # by the number of signs typed; the least is one PWM step
NUDGE_HELP = "+ or - is one step, ++ or -- about 2 degrees, +++ or --- about 9; Enter repeats"


class Nudger:
    def __init__(
        self, send: Callable[[int], None], count_us: float, period_s: float, shortest_us: float, longest_us: float
    ) -> None:
        self._send, self.count_us, self._period_s = send, count_us, period_s
        self.lowest, self.highest = math.ceil(shortest_us / count_us - 0.01), math.floor(longest_us / count_us + 0.01)
        self.range_us = shortest_us, longest_us
        self.count = 0
        self.heading = 0  # the sign of the last step, which says on which side of its backlash the link rests
        self._last_nudge = 0

    @property
    def pulse_us(self) -> float:
        return round(self.count * self.count_us, 2)

    def nearest_count(self, pulse_us: float) -> int:
        return min(max(round(pulse_us / self.count_us), self.lowest), self.highest)

    def start(self, pulse_us: float) -> None:
        """The servo jumps there at its own speed: nothing can tell where it is beforehand."""
        self.count, self.heading = self.nearest_count(pulse_us), 0
        self._send(self.count)

    def glide(self, count: int) -> None:
        while self.count != count:
            self.heading = 1 if count > self.count else -1
            self.count += self.heading
            self._send(self.count)
            time.sleep(max(self.count_us / SPEED_US_S, self._period_s))

    def obey(self, answer: str) -> bool:
        """Carry out an answer that is a nudge, and say whether it was one."""
        if len(answer) in STEPS_US and set(answer) in ({"+"}, {"-"}):
            self._last_nudge = max(round(STEPS_US[len(answer)] / self.count_us), 1) * (1 if "+" in answer else -1)
        elif answer or not self._last_nudge:
            self._last_nudge = 0
            return False
        if self.lowest <= self.count + self._last_nudge <= self.highest:
            self.glide(self.count + self._last_nudge)
        else:
            print(f"That would leave {self.range_us[0]:.0f} to {self.range_us[1]:.0f} us.")
        return True
