"""Servos one at a time: the speeds of those that rotate continuously, and those that have been let go."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.control.jobs import Job
from elastiq.control.remote import RemoteLoop
from elastiq.motion.moves import JointMove, Refusal, Refused
from elastiq.realtime.machine import Machine
from elastiq.realtime.states import State
from elastiq.robot.model import AT_PARK_DEG, Robot

STILL_DEG = 0.01  # a solver may move a servo by this much, and mean nothing by it


class _Spin(NamedTuple):
    percent: float
    left_s: float  # which a hold does not use up
    owner: Job | None


_STILL = _Spin(0.0, 0.0, None)


class Spins:
    """What the continuous servos have been asked for, by index."""

    def __init__(self, robot: Robot, machine: Machine, loop: RemoteLoop) -> None:
        self._servos, self._continuous, self._loop = robot.continuous_servos, machine.continuous, loop
        self.asked: dict[int, _Spin] = {}
        self._epoch, self._minded_at = loop.epoch, 0.0

    def set(self, percents: Mapping[int, float], seconds: float, owner: Job | None, now: float) -> None:
        for index, percent in percents.items():
            name, (least, *_, most) = self._servos[index].name, self._servos[index].degrees
            if not least <= percent <= most:
                raise Refused(Refusal.TARGET, f"{name} takes a speed from {least:g} to {most:g} %, not {percent:g}")
        if self._loop.state is State.OFF and any(percents.values()):
            raise Refused(Refusal.OFF, "the servos are off")
        self.mind(now)
        self._epoch = self._loop.epoch
        for index, percent in percents.items():
            self._ask(index, _Spin(percent, seconds, owner))

    def follow(self, percents: Mapping[int, float], owner: Job | None) -> None:
        """Speeds from keyframes, which have been checked."""
        if self._loop.epoch != self._epoch:
            self.stop()
            self._epoch = self._loop.epoch
        for index, percent in percents.items():
            self._ask(index, _Spin(percent, math.inf, owner))

    def mind(self, now: float) -> None:
        """They turn only for a host that is still there, or still has work under way, in a job that has not ended."""
        loop, passed_s, self._minded_at = self._loop, now - self._minded_at, now
        if loop.epoch != self._epoch or loop.state in (State.OFF, State.PARKING):
            self.stop()
        for index, (percent, left_s, owner) in list(self.asked.items()):
            orphaned = owner is not None and (owner.ended or (owner.absent and not owner.waiting and loop.at_rest))
            left_s -= 0.0 if loop.held else passed_s
            self._ask(index, _STILL if orphaned or left_s <= 0.0 else _Spin(percent, left_s, owner))

    @property
    def heard_at(self) -> float:
        """When the quietest of their hosts last spoke."""
        return min((spin.owner.heard_at for spin in self.asked.values() if spin.owner), default=math.inf)

    def stop(self) -> None:
        for index in list(self.asked):
            self._ask(index, _STILL)

    def percents(self) -> dict[str, float]:
        turning = {} if self._loop.held or self._loop.epoch != self._epoch else self.asked
        return {servo.name: turning[at].percent if at in turning else 0.0 for at, servo in enumerate(self._servos)}

    def _ask(self, index: int, spin: _Spin) -> None:
        self._continuous.request(index, spin.percent, self._epoch)
        self.asked[index] = spin
        if not spin.percent:
            del self.asked[index]


class Loose:
    """The servos that have been let go. Nothing may move one, so that its first pulse is where it was last known."""

    def __init__(self, robot: Robot, machine: Machine) -> None:
        self._robot, self._flags = robot, machine.boards.loose
        self.servos: list[int] = []

    def set(self, servos: list[int]) -> None:
        self.servos = sorted(set(servos))
        self._flags[:] = bytes(index in servos for index in range(len(self._flags)))

    def require_still(self, start: Floats, path: Floats) -> None:
        count = len(self._robot.park)
        for index in self.servos:
            row, name = self._robot.coupling[index], self._robot.servos[index].name
            if np.abs(path[:, :count] @ row - start[:count] @ row).max(initial=0.0) > STILL_DEG:
                raise Refused(Refusal.LOOSE, f"servo {name} has been let go, and this would move it")

    def park_from(self, start: Floats) -> Floats:
        """As near to park as the other servos can get."""
        robot, rows = self._robot, self._robot.coupling[self.servos]
        away_deg = robot.coupling @ (start - robot.park)
        tied = np.abs(robot.coupling - robot.coupling @ np.linalg.pinv(rows) @ rows).max(axis=1) < 1e-6
        joints: Floats = robot.park + np.linalg.pinv(robot.coupling) @ (away_deg * tied)
        if broken := robot.broken_limit(joints):
            raise Refused(Refusal.LOOSE, f"with a servo let go, {broken} at park")
        return joints

    def found_at(self, angles_deg: Mapping[int, float | None], start: Floats) -> JointMove:
        """The move to where these are said to be, which changes no pulse. One with no angle must be at park."""
        robot, turns_deg = self._robot, np.zeros(len(self._robot.servos))
        for index, angle_deg in angles_deg.items():
            servo, now_deg = robot.servos[index], float(robot.coupling[index] @ start)
            if angle_deg is not None:
                turns_deg[index] = angle_deg - servo.offset_deg - now_deg
            elif abs(now_deg - robot.coupling[index] @ robot.park) > AT_PARK_DEG:
                was = f"servo {servo.name} was let go at {round(now_deg + servo.offset_deg, 2):zg} deg, away from park"
                raise Refused(Refusal.LOOSE, f"{was}, and would snap back if it has moved")
        step = np.linalg.pinv(robot.coupling) @ turns_deg
        if np.abs(robot.coupling @ step - turns_deg).max() > AT_PARK_DEG / 2:
            raise Refused(Refusal.TARGET, "another servo on the same joint puts it at a different angle")
        step *= np.abs(robot.coupling @ step - turns_deg).max() < 1e-9  # its twin holds it there, to within rounding
        return JointMove(dict(enumerate((start + step).tolist())))
