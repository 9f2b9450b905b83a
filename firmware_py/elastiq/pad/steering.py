"""From sticks to a walk, or to a stream for a limb's tip and the gripper."""

import contextlib
import math

from elastiq.client import Client, CommandRefused, Status, TargetRefused
from elastiq.pad.controls import Sticks

TIP_M_S, GRIP_RAD_S = 0.12, math.radians(120)  # at full stick and full speed
LEAD_S = 0.3  # a target runs no further ahead of the robot, so that it turns back at once from the edge of reach


class Legs:
    def __init__(self, client: Client, speed: float) -> None:
        self._client, self._speed = client, speed
        self._top_velocity: tuple[float, ...] | None = None

    def steer(self, sticks: Sticks, status: Status, step_s: float) -> None:
        if self._top_velocity is None:
            self._top_velocity = self._client.gait().top_velocity
        forward, left, turn = (self._speed * top for top in self._top_velocity)
        self._client.walk(sticks.forward * forward, sticks.left * left, sticks.turn * turn)

    def rest(self) -> None:
        """Slow down now, rather than once the silence has been noticed."""
        self._client.walk()

    def forget(self) -> None:
        self._top_velocity = None  # another host may change the gait

    def next(self) -> str:
        now, reasons = self._client.gait(), []
        after = now.gaits.index(now.name) + 1
        for name in now.gaits[after:] + now.gaits[: after - 1]:
            try:
                self._top_velocity = self._client.gait(name).top_velocity
                return f"The gait is {name}."
            except CommandRefused as refusal:
                reasons.append(refusal.reason)
        return ": ".join([f"The gait is still {now.name}", *reasons[:1]])


class Arm:
    """The tool keeps its angles. The gripper is the plain servo with the limb's number, or else the last."""

    def __init__(self, client: Client, speed: float) -> None:
        self._client, self._speed, self._info, self._limb = client, speed, client.info(), 0
        self._target: list[float] | None = None
        self._grip: float | None = None

    def steer(self, sticks: Sticks, status: Status, step_s: float) -> None:
        limbs, grippers = self._info.limbs, self._info.plain_servos
        if limbs and any(sticks[:3]):
            tip, speed_m_s = status.tips[limbs[self._limb]][:3], self._speed * TIP_M_S
            self._target = _led(self._target or list(tip), tip, sticks[:3], speed_m_s, step_s)
            self._client.stream(self._target, limbs[self._limb], slide=True)
        if grippers and sticks.grip:
            name = grippers[min(self._limb, len(grippers) - 1)]
            angle = status.joints[name]
            start = angle if self._grip is None else self._grip
            (wanted,) = _led([start], (angle,), (sticks.grip,), self._speed * GRIP_RAD_S, step_s)
            with contextlib.suppress(TargetRefused):  # the end of its travel
                self._client.stream_joints({name: wanted})
                self._grip = wanted

    def rest(self) -> None:
        """The robot is all but at its last target, and stops there."""

    def forget(self) -> None:
        self._target = self._grip = None

    def next(self) -> str:
        names = self._info.limbs or self._info.plain_servos or ("nothing",)
        self._limb = (self._limb + 1) % len(names)
        self.forget()
        return f"The pad moves {names[self._limb]}."


def _led(
    target: list[float], here: tuple[float, ...], sticks: tuple[float, ...], speed: float, step_s: float
) -> list[float]:
    target = [value + stick * speed * step_s for value, stick in zip(target, sticks, strict=True)]
    share = speed * LEAD_S / max(math.dist(target, here), speed * LEAD_S)
    return [start + share * (end - start) for start, end in zip(here, target, strict=True)]
