"""Memory over a simulated day: every tick, through a session, the planner, the guard and the emulated board.

    python -m benchmarks.endurance [HOURS]

Over and over, a host enables the arm, draws, streams, jogs, has a line refused, parks and hangs up. It asks for the
status once a second.
"""

import logging
import math
import sys

from benchmarks.report import save, show
from elastiq.bench.machine import rss_mb
from elastiq.control.virtual import VirtualController
from elastiq.demo.drawing import fit_drawing
from elastiq.gcode.host import Hosts
from elastiq.gcode.session import Session
from elastiq.hardware.buses import EmulatedBuses
from elastiq.programs.stored import StoredPrograms
from elastiq.realtime.outputs import open_bank
from elastiq.robot.load import load_robot

HOURS, BURST_TICKS, STATUS_TICKS = 24, 10, 50


def job(robot):
    drawing = fit_drawing(robot)
    tips = ["X{:.3f} Y{:.3f} Z{:.3f}".format(*1000 * drawing.tips_m(stroke)[0]) for stroke in drawing.strokes]
    joints = ",".join(f"{name}:{math.degrees(q):.3f}" for name, q in zip(robot.joint_names, drawing.start, strict=True))
    return [
        *("M17", f"G21 G90 F{60_000 * drawing.speed_m_s / 16:.0f}", f"$MOVE={joints}"),
        *(f"G1 {tip}" for tip in tips),
        "M400",
        *(f"G102 {tip}" for tip in tips[6:36]),
        *("M400", "$J=G91 Z2 F600", "M400", "G1 X9000", "$X", "G4 P2", "M18"),
    ]


class Day:
    def __init__(self, robot):
        self.controller = VirtualController(robot, bank=open_bank(robot, EmulatedBuses()))
        self.hosts = Hosts(self.controller, StoredPrograms(self.controller))
        self.session = Session(self.hosts, noisy=True)
        self.ticks, self.lines, self.refusals = 0, 0, 0

    def send(self, line):
        self.session.receive(f"{line}\n".encode())
        self.lines += 1
        while self.hosts.waiting_bytes:
            self.hosts.work()
            if self.ticks % STATUS_TICKS == 0:
                self.session.receive(b"?")
            self.refusals += self.session.host.output.count(b"error:")
            self.session.host.output.clear()
            for _ in range(BURST_TICKS):
                self.controller.tick()
            self.ticks += BURST_TICKS


def main(hours):
    logging.disable(logging.WARNING)  # each refused line
    robot = load_robot("braccio")
    lines, day, jobs, hourly_mb = job(robot), Day(robot), 0, []
    for hour in range(1, hours + 1):
        while day.controller.now < 3600 * hour:
            for line in lines:
                day.send(line)
            day.session.hang_up()
            jobs += 1
        hourly_mb.append(rss_mb())
    assert day.refusals == jobs, f"{day.refusals} lines were refused in {jobs} jobs, and each has one bad line"
    growth_mb = hourly_mb[-1] - hourly_mb[0]
    return {"hours": hours, "ticks": day.ticks, "lines": day.lines, "hourly_rss_mb": hourly_mb, "growth_mb": growth_mb}


if __name__ == "__main__":
    figures = main(int(sys.argv[1]) if sys.argv[1:] else HOURS)
    show(figures)
    if not sys.argv[1:]:
        save("endurance", figures)
