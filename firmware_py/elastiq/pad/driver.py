"""What the buttons do, and when the sticks count. No step waits for the robot, so a stop is always heard."""

import time
from collections import deque
from collections.abc import Callable

from elastiq.client import Client, CommandRefused, RobotLocked, RobotStopped
from elastiq.pad.controls import CENTRED, Button, Pad, Reading, Watchdog
from elastiq.pad.steering import Arm, Legs

PERIOD_S = 0.04
LONGEST_STEP_S = 0.1  # a late step makes no jump
STAND_S, PARK_S = 1.5, 2.0


class Driver:
    """With its sticks centred it only asks for the status, so other hosts may drive."""

    def __init__(self, client: Client, pad: Pad, speed: float, still_s: float, say: Callable[[str], None]) -> None:
        self._client, self._pad, self._print, self._still_s = client, pad, say, still_s
        self._status = client.status()
        self._steering = Arm(client, speed) if self._status.velocity is None else Legs(client, speed)
        self._watchdog = Watchdog(still_s)
        self._errand: deque[Callable[[], object]] = deque()  # each step waits until the robot is at rest
        self._steered, self._is_there, self._said, self._stepped_at = False, True, "", 0.0

    def run(self) -> None:
        try:
            while True:
                self.step(began := time.monotonic())
                time.sleep(max(began + PERIOD_S - time.monotonic(), 0.0))
        except EOFError:
            self._let_go()

    def step(self, now: float) -> None:
        step_s, self._stepped_at = min(now - self._stepped_at, LONGEST_STEP_S), now
        before, self._status = self._status, self._client.status()
        reading = self._pad.read()
        if self._status.alarm and self._status.alarm != before.alarm:
            self._complain(f"Alarm: {self._status.alarm.rstrip('.')}. Start clears it.")
        # Whoever stopped the robot, a stick that is still held must not start it again.
        if self._status.stops != before.stops or self._status.alarm:
            self._abandon()
        try:
            if reading is None:
                self._miss_pad()
            else:
                self._obey(reading, now, step_s)
        except (CommandRefused, RobotStopped) as error:
            self._let_go()
            self._complain(f"{str(error).rstrip('.')}.")

    def _miss_pad(self) -> None:
        if self._is_there:
            self._let_go()
            self._say("There is no gamepad. Waiting for one; without one, use --keyboard.")
        self._is_there = False

    def _obey(self, reading: Reading, now: float, step_s: float) -> None:
        if not self._is_there:
            self._is_there = True
            self._say("The gamepad is connected.")
        if Button.STOP in reading.pressed:
            self._client.stop()
            self._abandon()
        elif reading.pressed:
            self._said = ""
            self._press(reading.pressed[-1])
        elif self._errand:
            if self._status.at_rest:
                self._errand.popleft()()
        elif self._watchdog.lost(reading, now):
            self._let_go()
            self._complain(f"The pad has not changed for {self._still_s:g} s. Centre the sticks to go on.")
        elif self._watchdog.is_armed and reading.sticks != CENTRED:
            if not self._status.enabled:
                self._abandon()
                self._complain("The servos are off. Press Start.")
                return
            self._steering.steer(reading.sticks, self._status, step_s)
            self._steered, self._said = True, ""
        elif self._steered:
            self._steered = False
            self._steering.rest()
            self._steering.forget()

    def _press(self, button: Button) -> None:
        client, status = self._client, self._status
        if button is Button.NEXT:
            self._say(self._steering.next())
            return
        if self._errand:
            return
        if self._steered:
            self._steering.rest()
        self._abandon()
        if button is Button.PARK:
            if status.enabled:
                client.unlock()
                self._go("Parked, with the servos off.", lambda: client.pose("park", PARK_S), client.release)
            return
        if status.activity.startswith("Hold"):
            raise CommandRefused(0, "The robot is on hold. Stop it first, or resume it from where it was held")
        client.unlock()
        steps: list[Callable[[], object]] = [lambda: self._enable(confirmed=button is Button.START_AT_PARK)]
        if status.body is not None and "stand" in client.info().poses:
            steps.append(lambda: client.pose("stand", STAND_S))
        self._go("Ready.", *steps)

    def _go(self, done: str, *steps: Callable[[], object]) -> None:
        self._errand.extend([*steps, lambda: self._say(done)])

    def _enable(self, confirmed: bool) -> None:
        try:
            self._client.enable(confirmed)
        except RobotLocked as refusal:
            if "M17 P1" not in refusal.reason:
                raise
            mend = "Put the robot there by hand, then press Start with both shoulder buttons held, or * on a keyboard"
            raise RobotLocked(refusal.code, f"The servos were not released at park. {mend}") from None

    def _let_go(self) -> None:
        """End whatever this pad set going, and leave another host's job alone."""
        if self._steered:
            self._client.cancel_jog()
        elif self._errand and not self._status.at_rest:
            self._client.stop()
        self._abandon()

    def _abandon(self) -> None:
        self._errand.clear()
        self._steering.forget()
        self._steered = self._watchdog.is_armed = False

    def _complain(self, text: str) -> None:
        self._pad.rumble()
        self._say(text)

    def _say(self, text: str) -> None:
        if text != self._said:
            self._said = text
            self._print(text)
