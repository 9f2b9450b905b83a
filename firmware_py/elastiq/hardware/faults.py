"""What can go wrong between the Pi and a board, in words that say what to check."""

import errno

from elastiq.errors import ElastiqError

NO_ACKNOWLEDGE = 121  # Linux's EREMOTEIO, which other systems do not define


class BusFault(ElastiqError):
    """A board cannot be reached."""


class BusStuck(BusFault):
    """No board on the bus can be reached, and each attempt blocks for a second."""


class ChipReset(BusFault):
    """A board answers, but has lost its set-up."""


def explain(label: str, error: OSError) -> BusFault:
    if error.errno == errno.ETIMEDOUT:
        return BusStuck(
            f"The bus to {label} is stuck: something holds SDA or SCL low. "
            "Check both wires for a short, then switch the Pi and the board off and on."
        )
    if error.errno in (NO_ACKNOWLEDGE, errno.ENXIO):
        return BusFault(
            f"No answer from {label}. Check the wiring: VCC to the Pi's pin 1 (3.3 V), SDA to pin 3, SCL to pin 5, "
            "GND to pin 6, and the board's address pads. `elastiq doctor` lists the boards that answer."
        )
    if error.errno == errno.EBUSY:
        return BusFault(f"A kernel driver owns {label}. Remove its dtoverlay line from config.txt and reboot.")
    return BusFault(
        f"The bus to {label} failed: {error.strerror}. Keep the I2C wires short and away from the servo leads."
    )
