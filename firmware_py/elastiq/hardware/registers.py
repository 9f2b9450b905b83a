"""The PCA9685's registers and timing, from NXP's datasheet (revision 4)."""

MODE1 = 0x00
MODE2 = 0x01
SUBADR1 = 0x02
ALLCALLADR = 0x05
LED0 = 0x06  # channel n has ON_L, ON_H, OFF_L, OFF_H from LED0 + 4 n
LED_END = 0x46
ALL_LED = 0xFA  # the same four registers, copied into every channel
ALL_LED_OFF_H = 0xFD
PRE_SCALE = 0xFE

RESTART = 0x80  # bits of MODE1
EXTCLK = 0x40
AUTO_INCREMENT = 0x20
SLEEP = 0x10
ALLCALL = 0x01
INVERT = 0x10  # bits of MODE2
CHANGE_ON_ACK = 0x08  # OCH: a channel changes once all four of its registers are loaded, instead of at the STOP
PUSH_PULL = 0x04
FULL = 0x1000  # in an ON word: always high. In an OFF word: always low, which wins

POWER_ON_MODE1 = SLEEP | ALLCALL
POWER_ON_ADDRESSES = bytes([0xE2, 0xE4, 0xE8, 0xE0])  # SUBADR1 to ALLCALLADR
POWER_ON_PRESCALE = 0x1E
ALL_CALL_ADDRESS = 0x70

CHANNELS = 16
COUNTS = 4096  # in one period
PRESCALES = range(3, 256)
NOMINAL_OSCILLATOR_HZ = 25_000_000
OSCILLATOR_START_S = 0.0005  # at most, once SLEEP is cleared
SLOWEST_OSCILLATOR_HZ = 20_000_000  # with a margin: real ones run at 23 to 27 MHz


def prescale_for(pwm_hz: float, oscillator_hz: float) -> int:
    return int(oscillator_hz / COUNTS / pwm_hz + 0.5) - 1


def count_us(prescale: int, oscillator_hz: float) -> float:
    return (prescale + 1) / oscillator_hz * 1e6


def high_counts(on: int, off: int) -> int:
    """For how many counts of a period a channel with these two words is high."""
    if off & FULL:
        return 0
    return COUNTS if on & FULL else (off - on) % COUNTS
