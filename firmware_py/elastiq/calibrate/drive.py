"""Moves of the whole robot during calibration. They go through the service's controller, like any other."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import msgspec
import numpy as np

from elastiq.arrays import Floats
from elastiq.calibrate.rig import open_rig
from elastiq.calibrate.terminal import ask
from elastiq.control.controller import Controller
from elastiq.control.virtual import warm_up
from elastiq.errors import ElastiqError
from elastiq.motion.moves import JointMove, Move, Refused
from elastiq.motion.planner import Planner
from elastiq.realtime.loop import Loop
from elastiq.realtime.machine import Machine
from elastiq.robot.model import Robot

GENTLE_DPS = 25.0


class Drive:
    def __init__(self, controller: Controller, count_us: Floats, ticker: threading.Thread) -> None:
        self.controller, self.count_us, self._ticker = controller, count_us, ticker

    def run(self, move: Move) -> None:
        """Return when the move has ended. Raises Refused, with nothing moved, if it cannot be made."""
        self.controller.poll()
        self.controller.submit(move)
        self.settle()

    def go_to(self, q: Floats) -> None:
        turns_deg = self.controller.robot.coupling @ (q - self.controller.planned_joints())
        self.run(JointMove(dict(enumerate(q.tolist())), float(np.abs(turns_deg).max()) / GENTLE_DPS))

    def settle(self) -> None:
        while not self.controller.loop.at_rest and self._ticker.is_alive():
            time.sleep(self.controller.period_s)
            self.controller.poll()
        if (alarm := self.controller.alarm) is not None or not self._ticker.is_alive():
            raise ElastiqError(f"The robot was stopped: {alarm.reason if alarm else 'the control loop failed'}")


@contextmanager
def driving(robot: Robot, simulate: bool) -> Iterator[Drive]:
    """Take the robot up at park; afterwards park it and let go. An error or Ctrl-C lets go where it stands."""
    if not simulate:
        robot.require_calibrated()
    # A person with a ruler takes their time.
    robot = replace(robot, safety=msgspec.structs.replace(robot.safety, idle_release_s=None, host_timeout_s=None))
    with open_rig(robot, simulate) as rig:
        print("Preparing the solver, which is slow the first time.", flush=True)
        planner = Planner(robot)
        warm_up(robot, planner)
        machine = Machine(robot, rig.bank, planner.scene.lookout, rig.stop_pressed)
        controller = Controller(robot, planner, machine, time.monotonic, simulated=simulate)
        park = (
            f"{name} {value:.0f}" for name, value in zip(robot.joint_names, robot.park * robot.joint_scale, strict=True)
        )
        print(f"Put the robot at park by hand ({', '.join(park)}), and stand clear.")
        while ask("Enter powers every servo; Ctrl-C lets go at any time"):
            print("Press Enter alone to go on, or Ctrl-C to stop.")
        loop = Loop(machine.tick, controller.period_s)
        ticker = threading.Thread(target=loop.run, name="loop", daemon=True)
        ticker.start()
        try:
            drive = Drive(controller, rig.bank.count_us, ticker)
            controller.enable(confirmed=True)
            drive.settle()
            yield drive
            with suppress(Refused):  # with an obstacle in the way, parking finds a way round
                drive.go_to(robot.park)
            controller.park_and_release()
            drive.settle()
        finally:
            loop.stop()
            ticker.join()
