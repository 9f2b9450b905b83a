"""A controller on emulated boards with a clock that tests advance, and a small arm whose geometry is known by hand."""

import math

import numpy as np

from elastiq.control.controller import Controller
from elastiq.hardware.buses import EmulatedBuses
from elastiq.motion.moves import Line, Target
from elastiq.motion.planner import Planner
from elastiq.realtime.machine import Machine
from elastiq.realtime.outputs import open_bank
from elastiq.robot.load import load_robot

DESK_URDF = """<robot name="desk">
  <link name="base"/><link name="turret"/><link name="upper"/><link name="fore"/><link name="tip"/>
  <joint name="j0" type="revolute"><parent link="base"/><child link="turret"/>
    <axis xyz="0 0 1"/><limit lower="-1.5" upper="1.5" effort="1" velocity="1"/></joint>
  <joint name="j1" type="revolute"><parent link="turret"/><child link="upper"/><origin xyz="0 0 0.06"/>
    <axis xyz="0 1 0"/><limit lower="-1.5" upper="1.5" effort="1" velocity="1"/></joint>
  <joint name="j2" type="revolute"><parent link="upper"/><child link="fore"/><origin xyz="0 0 0.12"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="2.9" effort="1" velocity="1"/></joint>
  <joint name="end" type="fixed"><parent link="fore"/><child link="tip"/><origin xyz="0 0 0.13"/></joint>
</robot>"""

DESK_SERVOS = {"base": (0, "j0", -85, 85), "shoulder": (1, "j1", -85, 85), "elbow": (4, "j2", 0, 170)}
DESK_TOML = """format = 1
name = "desk"
urdf = "desk.urdf"

[poses.park]
j2 = 90

[boards.main]
bus = 1
address = 0x40
pwm_hz = 50
oscillator_hz = 25_000_000
""" + "".join(
    f"""
[servos.{name}]
board = "main"
channel = {channel}
joints = {{ {joint} = 1.0 }}
points = [[{low}, 600], [{high}, 2400]]
max_speed_dps = 120
max_accel_dps2 = 600
"""
    for name, (channel, joint, low, high) in DESK_SERVOS.items()
)
DESK_COUNT_US = 122 / 25
DESK_STEP_M = 0.25 * math.radians(DESK_COUNT_US * 170 / 1800)  # one count of one servo, at full reach


def write_desk(folder, extra="", limb="", servo=""):
    """`limb` and `servo` are more keys for the arm and the elbow; `extra` is more tables."""
    (folder / "desk.urdf").write_text(DESK_URDF)
    text = f'{DESK_TOML}{servo}\n[limbs.arm]\ntip = "tip"\ngoal = "position"\n{limb}\n{extra}\n'
    (folder / "desk.toml").write_text(text)
    return folder / "desk.toml"


def desk_tips(joints):
    yaw, shoulder, elbow = np.moveaxis(np.asarray(joints)[..., :3], -1, 0)
    out = 0.12 * np.sin(shoulder) + 0.13 * np.sin(shoulder + elbow)
    up = 0.06 + 0.12 * np.cos(shoulder) + 0.13 * np.cos(shoulder + elbow)
    return np.stack([out * np.cos(yaw), out * np.sin(yaw), up], axis=-1)


def desk_joints(pulses_us):
    return np.radians((np.asarray(pulses_us, dtype=float) - 600) * 170 / 1800 + [-85, -85, 0])


def line(x_mm, y_mm, z_mm, feed_mm_min=3000, rpy=None):
    return Line((Target(0, (x_mm / 1000, y_mm / 1000, z_mm / 1000), rpy),), feed_mm_min / 60_000)


class Rig:
    """Keeps, for each tick, the joints before rounding and the pulses in the chips' registers (NaN when off)."""

    def __init__(self, robot, buses=None, planner=None, store=None, **options):
        self.robot = robot if hasattr(robot, "servos") else load_robot(robot)
        self.buses = buses or EmulatedBuses()
        self.bank = open_bank(self.robot, self.buses)
        self.now, planner = 0.0, planner or Planner(self.robot)
        self.machine = Machine(self.robot, self.bank, planner.scene.lookout, **options)
        self.controller = Controller(self.robot, planner, self.machine, lambda: self.now, store)
        self.job = self.controller.jobs.add()
        self.chips = {name: self.buses.chip(board.bus, board.address) for name, board in self.robot.boards.items()}
        self.bus = self.buses.bus(1)
        self._joints, self._pulses_us = [], []
        self._record()

    def _record(self):
        self._joints.append(self.machine.trajectory.point[: len(self.robot.park)].copy())
        self._pulses_us.append([self.chips[servo.board].pulse_us(servo.channel) for servo in self.robot.servos])

    def tick(self, count=1):
        for _ in range(count):
            self.now += self.controller.period_s
            self.machine.tick(self.now)
            self.controller.poll()
            self._record()

    def settle(self, most_ticks=50_000):
        """Tick until at rest, and return how many ticks that took."""
        for ticks in range(most_ticks):
            if self.controller.loop.at_rest:
                return ticks
            self.tick()
        raise AssertionError(f"still {self.controller.loop.state} after {most_ticks} ticks")

    def submit(self, move):
        """With no tick between one move and the next, however many there are."""
        self.controller.submit(move)
        self.machine.run_ahead(0)
        self.controller.poll()

    def run(self, *moves):
        for move in moves:
            self.submit(move)
        return self.settle()

    def enabled(self, *moves):
        """Enable, make these moves, and start the record afresh."""
        self.controller.enable()
        self.settle()
        self.run(*moves)
        self.forget()
        return self

    def forget(self):
        del self._joints[:-1], self._pulses_us[:-1]

    @property
    def joints(self):
        return np.array(self._joints)

    @property
    def pulses_us(self):
        return np.array(self._pulses_us, dtype=float)

    @property
    def is_off(self):
        return all(chip.pulse_us(channel) is None for chip in self.chips.values() for channel in range(16))
