"""A GPIO line for each host: the tool, and two outputs. One may be on only for a line that nothing has stopped."""

from tests.campaign.servos import require

GPIOS = (5, 6, 7)
TABLES = "[tools.pump]\ngpio = 5\n[outputs.valve]\ngpio = 6\nsettle_s = 0.04\n[outputs.lamp]\ngpio = 7\n"
OFF_AND_ON = [("M3 S0", "M3"), ("M65 P0", "M64 P0"), ("M42 P7 S0", "$OUT=lamp:1")]
LATEST_TICKS = 2


class Pumps:
    def __init__(self):
        self.lines, self.on = [[], [], []], [False] * 3

    def all_lines(self):
        return [line for lines in self.lines for line in lines]

    def allow(self, host, line):
        self.lines[host] += [line] * (bool(line.target) and line not in self.lines[host])

    def answered(self, host, line):
        """The answer comes once the line has been set."""
        if not line.target:
            self.lines[host] = []

    def observe(self, levels, tick):
        self.on = [level == b"1" for level in levels]
        for host, lines in enumerate(self.lines):
            lines[:] = [line for line in lines if line.braking is None or tick <= line.braking.tick + LATEST_TICKS]
            require(lines or not self.on[host], "an output was on with no line to run", host)
