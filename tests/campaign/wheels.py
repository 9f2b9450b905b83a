"""Continuous servos, one for each host. One may turn only for a line of that host which nothing has stopped."""

from tests.campaign.servos import COUNT_US, require

CHANNELS = (8, 9, 10)
TABLES = "".join(
    f"[servos.wheel{host}]\nchannel = {channel}\ncontinuous = true\npoints = [[-100, 1000], [0, 1500], [100, 2000]]\n"
    for host, channel in enumerate(CHANNELS)
)
LATEST_TICKS = 2
NEUTRAL_TICKS = 7


class Wheels:
    def __init__(self):
        self.lines, self.turning, self._neutral_ticks = [[], [], []], False, [0, 0, 0]

    def all_lines(self):
        return [line for lines in self.lines for line in lines]

    def observe(self, widths_us, tick, hold):
        def obeyed(since):
            return since is None or tick <= since.tick + LATEST_TICKS

        self.turning = False
        for host, width_us in enumerate(widths_us):
            lines = self.lines[host] = [line for line in self.lines[host] if obeyed(line.braking)]
            still = width_us is not None and abs(width_us - 1500) < COUNT_US
            self._neutral_ticks[host] = self._neutral_ticks[host] + 1 if still else 0
            require(self._neutral_ticks[host] <= NEUTRAL_TICKS or lines, "a wheel was left to creep", host)
            if width_us is not None and not still:
                self.turning, percent = True, (width_us - 1500) / 5
                asked = [line for line in lines if 0 < percent / line.target < 1.02]
                require(asked, "a wheel turned with no line to run", host, percent)
                require(obeyed(hold) and any(obeyed(line.hold) for line in asked), "a wheel turned on hold", host)
