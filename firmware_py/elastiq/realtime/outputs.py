"""From joints to the boards: pulse widths, the guard, then one burst a board."""

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.errors import ElastiqError
from elastiq.hardware.bank import ServoBank
from elastiq.hardware.buses import Buses
from elastiq.native import dtype_of
from elastiq.realtime.guard import COMPLAINTS, PASSED, Bounds, admit
from elastiq.realtime.pulses import Drive, Drives, find_widths
from elastiq.robot.model import Robot, Servo

TAKE_UP_SHARE = 0.25  # of a servo's top speed: backlash is taken up no faster
STEP_ROUNDING = 1.001


class GuardTripped(ElastiqError):
    """A frame was not fit to send, and nothing was sent."""


def open_bank(robot: Robot, buses: Buses) -> ServoBank:
    channels = [(servo.board, servo.channel) for servo in robot.servos]
    continuous, safety = [(servo.board, servo.channel) for servo in robot.continuous_servos], robot.safety
    return ServoBank(robot.boards, channels, buses, safety.hold_through_crash, safety.gpio_chip, continuous)


class Outputs:
    """`frame` begins with the joints that each `send` is to send. `loose` has a byte set for each servo let go."""

    def __init__(self, robot: Robot, bank: ServoBank, frame: Floats, loose: memoryview) -> None:
        self._robot, self.bank, self._loose, self._none_loose = robot, bank, loose, bytes(len(loose))
        servos = robot.servos
        steps_deg = np.array([servo.max_speed_dps for servo in servos]) * bank.period_s
        take_ups_deg = TAKE_UP_SHARE * steps_deg * [servo.backlash_deg > 0 for servo in servos]
        self._drives = Drives(servos=list(map(_drive, servos, robot.coupling, take_ups_deg)))
        self._gears = np.asarray(self._drives.servos)
        self._widths_us, self._sent_us = np.zeros(len(servos)), np.full(len(servos), np.nan)
        self._counts = np.zeros(len(servos), np.int64)
        self._delivered = self._counts.tobytes()
        self._rest_at(robot.park)

        bounds = np.zeros(len(servos), dtype_of(Bounds))
        bounds["shortest_us"] = [min(servo.pulses_us) for servo in servos]
        bounds["longest_us"] = [max(servo.pulses_us) for servo in servos]
        bounds["max_step_us"] = STEP_ROUNDING * (steps_deg + take_ups_deg) * [servo.steepest_us_deg for servo in servos]
        bounds["park_us"], bounds["count_us"] = self._widths_us, bank.count_us
        self._find_widths = find_widths.bind(self._drives, frame, self._widths_us)
        self._admit = admit.bind(bounds, self._sent_us, self._counts, self._widths_us)

    def send(self, enabled: int) -> None:
        """Pulse the first `enabled` servos. Raises GuardTripped or BusFault."""
        find_widths, admit = self._find_widths, self._admit
        find_widths()
        complaint, servo = admit(enabled)
        if complaint != PASSED:
            raise GuardTripped(
                f"a pulse of {self._widths_us[servo]:.0f} us for servo {self._robot.servos[servo].name} "
                f"{COMPLAINTS[complaint]}, and was not sent. This is a fault in Elastiq: please report it"
            )
        self.repeat()
        self._delivered = self._counts.tobytes()

    def repeat(self) -> None:
        """Send again what the guard last passed. At rest, that spares most of a tick's cost."""
        loose = self._loose.tobytes()
        self.bank.write(self._counts if loose == self._none_loose else self._counts * ~np.frombuffer(loose, bool))

    def release(self, parked: bool) -> None:
        self._sent_us[:] = np.nan
        self._rest_at(self._robot.park)
        self.bank.release(parked)

    def rewind(self, joints: Floats) -> None:
        """Go back to `joints`, the last that reached the boards, without the take-up that reversing would cause."""
        self._gears["taken_up_deg"] = np.nan_to_num(self._gears["taken_up_deg"])
        self._gears["angle_deg"] = self._robot.coupling @ joints

    def adopt(self, counts: Ints) -> Floats | None:
        """The joints at which the boards were found holding every servo, if this robot could have left them so."""
        self._sent_us[:] = found_us = counts * self.bank.count_us
        joints = self._robot.joints_at(found_us)
        self._rest_at(joints)
        complaint, _ = self._admit(len(found_us))
        return joints if complaint == PASSED and np.abs(self._counts - counts).max() <= 1 else None

    def after_cut_burst(self) -> Floats | None:
        """The joints that the boards hold, if some servos got the frame that failed."""
        delivered = np.frombuffer(self._delivered, np.int64)
        found = np.where(np.frombuffer(self._loose, bool), delivered, self.bank.read_back())
        return self.adopt(found) if found.all() and (found != delivered).any() else None

    def _rest_at(self, joints: Floats) -> None:
        self._gears["taken_up_deg"] = 0.0
        self.rewind(joints)
        find_widths(self._drives, np.array(joints), self._widths_us)


def _drive(servo: Servo, coupling: Floats, max_take_up_deg: float) -> Drive:
    return Drive(
        coupling=coupling,
        degrees=servo.degrees,
        pulses_us=servo.pulses_us,
        half_backlash_deg=servo.backlash_deg / 2,
        max_take_up_deg=max_take_up_deg,
    )
