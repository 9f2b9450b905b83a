"""Which servos get pulses, what a tick writes to their boards, and when the bus is checked."""

import math
import mmap

from elastiq.arrays import Floats
from elastiq.hardware.bank import ServoBank
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.realtime.continuous import Continuous
from elastiq.realtime.mailbox import Snapshot
from elastiq.realtime.outputs import Outputs
from elastiq.robot.model import Robot

VERIFY_INTERVAL_S = 0.1
RECOVERY_INTERVAL_S = 0.5


class Boards:
    """Sends `point`, and keeps the snapshot's `pulsed_servos`, `release_due` and `away_from_park`.

    With no `bank` it drives nothing, and so has no faults.
    """

    def __init__(
        self, robot: Robot, bank: ServoBank | None, point: Floats, snapshot: Snapshot, continuous: Continuous
    ) -> None:
        self._robot, self._joints = robot, point[:-BODY_COLUMNS]
        self._snapshot, self._continuous = snapshot, continuous
        self.loose = memoryview(mmap.mmap(-1, len(robot.servos)))  # the planner sets a servo's byte to let it go
        self._outputs = None if bank is None else Outputs(robot, bank, point, self.loose)
        self.unsent = True  # the point, or the set of servos, has changed since the last frame
        self._check_at = -math.inf
        snapshot.away_from_park |= bank is not None and bank.left_away_from_park

    def adopt(self) -> Floats | None:
        """The joints at which the boards were found holding. Pulses that this robot cannot have left are ended."""
        outputs = self._outputs
        if outputs is None or outputs.bank.found_counts is None:
            return None
        if (joints := outputs.adopt(outputs.bank.found_counts)) is None:
            self._snapshot.away_from_park = self._snapshot.release_due = True
        return joints

    @property
    def all_enabled(self) -> bool:
        return self._snapshot.pulsed_servos == len(self._robot.servos)

    def enable_next(self) -> None:
        self._snapshot.pulsed_servos += 1
        self.unsent = True

    def turn_off(self) -> None:
        """The next `write` ends every pulse."""
        snapshot = self._snapshot
        if snapshot.pulsed_servos:
            snapshot.away_from_park = not self._robot.is_at_park(self._joints)
        snapshot.pulsed_servos, snapshot.release_due = 0, True
        self._continuous.forget()

    def write(self, now: float) -> None:
        """Raises BusFault or GuardTripped."""
        outputs, snapshot = self._outputs, self._snapshot
        if outputs is None:
            snapshot.release_due = False
            return
        if snapshot.release_due:
            outputs.release(parked=not snapshot.away_from_park)
            snapshot.release_due = False
        elif (servos := snapshot.pulsed_servos) and self.unsent:
            outputs.send(servos)
            self.unsent = False
        elif servos:
            outputs.repeat()
        if now >= self._check_at:
            self._check_at = now + VERIFY_INTERVAL_S
            outputs.bank.verify()

    # After a fault.

    @property
    def _driven(self) -> Outputs:
        assert self._outputs is not None
        return self._outputs

    def rewind(self) -> None:
        """The point has been put back to the last that reached the boards."""
        self._driven.rewind(self._joints)

    def end_continuous(self) -> bool:
        """False if one turns on a board that does not answer, and OE would stop it. That releases every servo."""
        was_pulsing, robot = self._continuous.pulsing, self._robot
        self._continuous.forget()
        has_enable_line = any(
            robot.boards[each.board].output_enable_gpio is not None for each in robot.continuous_servos
        )
        if self._driven.bank.end_continuous() or not (was_pulsing and has_enable_line):
            return True
        self._check_at = -math.inf
        return False

    def is_time_to_recover(self, now: float) -> bool:
        return now >= self._check_at

    def recover(self, now: float) -> bool:
        """Whether the boards still hold their pulses. Raises BusFault while one does not answer."""
        outputs, snapshot = self._driven, self._snapshot
        self._check_at = now + RECOVERY_INTERVAL_S
        if snapshot.release_due:  # first, so that the boards that do answer are released
            outputs.release(parked=not snapshot.away_from_park)
        return not (outputs.bank.recover() or snapshot.release_due)

    def after_cut_burst(self) -> Floats | None:
        return self._driven.after_cut_burst()
