"""A real Client, session, controller and emulated chips, with MuJoCo behind them, on a clock that never waits."""

import functools
import queue
from unittest import mock

import numpy as np

from elastiq.client import client
from elastiq.control.virtual import VirtualController
from elastiq.gcode.host import Hosts
from elastiq.gcode.session import Session
from elastiq.hardware.buses import EmulatedBuses
from elastiq.hardware.imu import Imu
from elastiq.motion.planner import Planner
from elastiq.programs.stored import StoredPrograms
from elastiq.realtime.outputs import open_bank
from tests.walking.robots import legged

CALL_S = 0.2  # a host that calls `walk` as seldom as it may
planner_of = functools.cache(Planner)


class Walker:
    """It stands in for the client's transport, and starts out enabled at park. With `conditions` there is a `world`.

    On each tick it keeps the joints before rounding, and calls `on_tick`.
    """

    def __init__(self, name, extra="", conditions=None):
        self.robot, buses = legged(name, extra), EmulatedBuses()
        self.bank, self.world, imu = open_bank(self.robot, buses), None, None
        if conditions is not None:
            from elastiq.physics.world import World

            self.world = World(self.robot, buses, self.bank.period_s, conditions)
            with mock.patch("adafruit_mpu6050.sleep"), mock.patch("adafruit_lsm6ds.sleep"):
                imu = self.robot.imu and Imu(self.robot.imu, buses)
        self.controller = VirtualController(self.robot, planner_of(self.robot), self.bank, imu=imu)
        self.machine, self.period_s = self.controller.machine, self.controller.period_s
        self._hosts = Hosts(self.controller, StoredPrograms(self.controller))
        self._session, self._replies = Session(self._hosts, noisy=False), queue.SimpleQueue()
        self._joints, self.on_tick = [], lambda: None
        with mock.patch.object(client, "open_transport", return_value=self):
            self.client = client.Client(timeout=120)
        self.client.enable()
        self.settle()
        self.forget()

    def standing(self):
        self.client.pose("stand", duration=1.0)
        self.settle()
        self.forget()
        return self

    def tick(self, count=1):
        for _ in range(count):
            self.controller.tick()
            if self.world is not None:
                self.world.advance()
            self._joints.append(self.machine.trajectory.point[: len(self.robot.park)].copy())
            self.on_tick()

    def wait(self, seconds):
        self.tick(round(seconds / self.period_s))

    def settle(self):
        """Returns how long it took to come to rest."""
        for ticks in range(10_000):
            if self.controller.loop.at_rest:
                return ticks * self.period_s
            self.tick()
        raise AssertionError(f"still {self.controller.loop.state}")

    def walk(self, seconds, *velocity, **body):
        for _ in range(round(seconds / CALL_S)):
            self.client.walk(*velocity, **body)
            self.wait(CALL_S)

    def forget(self):
        del self._joints[:-1]

    @property
    def joints(self):
        return np.array(self._joints)

    @property
    def feet(self):
        """(ticks, legs, 3), in the base frame."""
        joints = self.joints
        legs = [limb for limb in self.robot.limbs if limb.planted]
        return np.stack([leg.chain.forward(joints[:, leg.columns])[:, :3, 3] for leg in legs], axis=1)

    def write(self, data):
        self._session.receive(data)
        while self._hosts.work() or self._hosts.waiting_bytes:
            self.tick()
        self._replies.put(bytes(self._session.host.output))
        self._session.host.output.clear()

    def read(self):
        return self._replies.get()

    def interrupt(self):
        self._replies.put(b"")

    def close(self):
        pass
