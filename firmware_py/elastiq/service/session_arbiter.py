"""What the links share: who may drive the robot, and the stops that any of them may call."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from elastiq.protocol.commands import Kind
from elastiq.protocol.rejection import Code, Rejected
from elastiq.service.controller import Controller
from elastiq.service.session_modes import Offsets
from elastiq.service.session_queries import describe
from elastiq.service.states import State

# Many senders carry on after a refusal. Until a link has paused this long, what it sends is the rest of that job.
JOB_GAP_S = 0.5


@dataclass(eq=False)
class Claim:
    """One link's standing."""

    has_lines: Callable[[], bool]
    absent: bool = False  # its host has left
    refused_at: float = -math.inf  # when it last had a program line refused


class Arbiter:
    def __init__(self, controller: Controller, clock: Callable[[], float]) -> None:
        self.controller, self.clock = controller, clock
        self.info = describe(controller)
        self.work_offsets: Offsets = {}
        # Lines carry the stamp from when they arrived, so that a stop also voids those that it overtook.
        self.stamp = self.halted_at = self.jogs_cancelled_at = 0
        self._owner: Claim | None = None
        self._refused: Claim | None = None  # whose job the latched alarm is holding back

    def heard_from(self, claim: Claim) -> None:
        if self._owner is claim:  # an onlooker's polling must not hide the silence of the host that drives
            self.controller.heard_from_host()

    def admit(self, claim: Claim, kind: Kind, despite_alarm: bool) -> None:
        alarm = self.controller.alarm
        if alarm is not None and not despite_alarm:
            raise Rejected(Code.LOCKED, f"an alarm is latched ({alarm.reason.rstrip('.')}); clear it with $X")
        if alarm is None and kind is Kind.PROGRAM and self._just_refused(claim):
            raise Rejected(Code.BUSY, "an earlier line was refused, so the rest of its job is too; pause, or send $X")

    def take_turn(self, claim: Claim) -> bool:
        """False while the last lines of a host that has left are still to run."""
        if self._owner is not claim:
            if self._other_drives(claim):
                raise Rejected(Code.BUSY, "another link is driving the robot; wait for it, or stop it")
            if self._owner is not None and self._owner.has_lines():
                return False
            self._owner = claim
            self.controller.heard_from_host()
        return True

    def _other_drives(self, claim: Claim) -> bool:
        owner = self._owner
        if owner is None or owner is claim or owner.absent:
            return False
        return owner.has_lines() or not (self.controller.at_rest or self.controller.state is State.STOPPING)

    def refuse_program(self, claim: Claim, reason: str) -> None:
        """Nothing after a refused line may run. A bystander's mistake does not end the job of the link that drives."""
        first, claim.refused_at = not self._just_refused(claim), self.clock()
        if first and not self._other_drives(claim):
            self._refused = claim
            self.controller.latch(reason)

    def _just_refused(self, claim: Claim) -> bool:
        return self.clock() < claim.refused_at + JOB_GAP_S

    def may_unlock(self, claim: Claim) -> bool:
        """A sender says `$X` merely on connecting, and that must not let the rest of another's failed job through."""
        refused = self._refused
        if refused is not None and refused is not claim and self._just_refused(refused):
            return False
        claim.refused_at = -math.inf
        return True

    def leave(self, claim: Claim) -> None:
        claim.absent = True
        if self._owner is claim:
            self.cancel_jog()

    def hold(self) -> None:
        self._void_jogs()
        self.controller.hold()

    def cancel_jog(self) -> None:
        self._void_jogs()
        self.controller.cancel_jog()

    def emergency_stop(self) -> None:
        self._void_lines()
        self.controller.emergency_stop()

    def reset(self, claim: Claim) -> None:
        interrupts = self._other_drives(claim)
        self._void_lines()
        self.controller.reset()
        claim.refused_at = -math.inf
        if interrupts:  # even between two moves, or on hold, where the controller sees no cause for alarm
            self.controller.latch("another link reset the robot in the middle of a job")

    def stop_again(self, stamp: int, live: bool) -> None:
        """A stop that came just as a line was being handed to the controller may have missed that line's move."""
        if stamp < self.halted_at and not self.controller.at_rest:
            self.controller.reset()
        elif live and stamp < self.jogs_cancelled_at:
            self.controller.cancel_jog()

    def _void_lines(self) -> None:
        self.stamp = self.halted_at = self.stamp + 1

    def _void_jogs(self) -> None:
        self.stamp = self.jogs_cancelled_at = self.stamp + 1
