"""The code that runs on a Pi, down to the system calls, which are the only thing made up."""

import ctypes
import errno
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from elastiq.errors import ElastiqError
from elastiq.hardware.bank import BusFault
from elastiq.hardware.buses import EmulatedBuses, RealBuses
from elastiq.hardware.output_lines import OutputLines, Wire
from elastiq.hardware.pins import InputLine, StopInput
from elastiq.hardware.release import Wiring, release_boards
from tests.hardware.rig import frame, one_board, pulsing

gpiod = pytest.importorskip("gpiod", reason="Linux only")
I2C_SLAVE, I2C_RDWR = 0x0703, 0x0707


class DeviceFile:
    """/dev/i2c-1, as Linux's i2c-dev presents it."""

    def __init__(self, bus):
        self.bus, self.address = bus, None

    def ioctl(self, _, request, argument):
        if request == I2C_SLAVE:
            self.address = argument
            return
        assert (request, argument.nmsgs) == (I2C_RDWR, 2)
        question, answer = argument.msgs[0], argument.msgs[1]
        reply = bytearray(answer.len)
        self.bus.writeto_then_readfrom(question.addr, bytes(question.buf[: question.len]), reply)
        ctypes.memmove(answer.buf, bytes(reply), len(reply))

    def write(self, data):
        self.bus.writeto(self.address, bytes(data))
        return len(data)

    def fileno(self):
        return -1

    def close(self):
        pass


@pytest.fixture
def chips(tmp_path, monkeypatch):
    """Puts an emulated chip behind `RealBuses(tmp_path)`. Locks are taken on a character device, as on a Pi."""
    import adafruit_extended_bus
    from Adafruit_PureIO import smbus

    emulated = EmulatedBuses()
    device = DeviceFile(emulated.connect(1, 0x40))
    monkeypatch.setattr(adafruit_extended_bus, "path", SimpleNamespace(exists="/dev/i2c-1".__eq__))
    monkeypatch.setattr(smbus, "open", lambda *_, **__: device, raising=False)
    monkeypatch.setattr(smbus, "ioctl", device.ioctl)
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path / "run"))
    for name in ("XDG_RUNTIME_DIR", "SERVICE_RESULT"):
        monkeypatch.delenv(name, raising=False)
    ends = os.openpty()
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/i2c-1").symlink_to(os.ttyname(ends[1]))
    yield emulated
    for end in ends:
        os.close(end)


@pytest.fixture
def lines(monkeypatch):
    """The level of each requested GPIO line, and the settings that it was requested with."""
    lines = SimpleNamespace(levels={}, settings={})

    def request_lines(path, consumer, config):
        lines.settings |= config
        lines.levels |= {line: settings.output_value for line, settings in config.items()}
        return SimpleNamespace(get_value=lines.levels.get, set_value=lines.levels.__setitem__, release=lambda: None)

    monkeypatch.setattr(gpiod, "request_lines", request_lines)
    return lines


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_servos_are_driven_and_released_through_blinka(tmp_path, chips):
    bank = one_board(RealBuses(tmp_path), channels=(4, 2))
    bank.write(frame(300, 0))
    bank.verify()
    assert bank.sent_us() == [chips.chip(1, 0x40).pulse_us(4), None] == [300 * 4.88, None]
    with pytest.raises(ElastiqError, match=f"process {os.getpid()}"):
        one_board(RealBuses(tmp_path))
    chips.bus(1).fail(errno.EIO, 3)
    with pytest.raises(BusFault):
        bank.write(frame(300, 300))
    bank.close()
    assert list(release_boards(RealBuses(tmp_path), Wiring())) == ["I2C bus 1, address 0x40: off"]
    assert pulsing(chips) == []


def test_oe_starts_high_and_goes_low_to_drive(tmp_path, chips, lines):
    bank = one_board(RealBuses(tmp_path), output_enable_gpio=17)
    assert (lines.settings[17].direction, lines.settings[17].active_low) == (gpiod.line.Direction.OUTPUT, False)
    assert lines.levels[17] == gpiod.line.Value.ACTIVE
    bank.write(frame(300, 300, 300))
    assert lines.levels[17] == gpiod.line.Value.INACTIVE


def test_an_open_stop_circuit_counts_as_pressed(lines):
    switch = StopInput("/dev/gpiochip0", 27)
    assert lines.settings[27].bias == gpiod.line.Bias.PULL_UP
    assert not switch.pressed
    lines.levels[27] = gpiod.line.Value.ACTIVE
    assert switch.pressed


@pytest.mark.parametrize(("active_high", "bias"), [(False, "PULL_UP"), (True, "PULL_DOWN")])
def test_an_input_is_pulled_to_its_inactive_level(lines, active_high, bias):
    button = InputLine("/dev/gpiochip0", 27, active_high)
    assert lines.settings[27].bias.name == bias
    for level, is_high in (gpiod.line.Value.ACTIVE, True), (gpiod.line.Value.INACTIVE, False):
        lines.levels[27] = level
        assert button.is_on() == (is_high == active_high)


def test_a_missing_gpio_chip_is_explained(tmp_path):
    with pytest.raises(ElastiqError, match="gpioinfo"):
        StopInput(str(tmp_path / "gpiochip9"), 27)


@pytest.mark.parametrize("board", ["RASPBERRY_PI_4B", "RASPBERRY_PI_5"])
def test_the_package_imports_on_a_pi(board):
    program = (
        "import adafruit_extended_bus, adafruit_servokit, board, elastiq.service.run, elastiq.calibrate.doctor,"
        "elastiq.hardware.release; print(board.board_id)"
    )
    environment = os.environ | {"BLINKA_FORCECHIP": "BCM2XXX", "BLINKA_FORCEBOARD": board}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=600)
    assert done.stdout.strip() == board, done.stderr


def test_outputs_are_taken_at_rest_and_released_to_it_through_gpiod(tmp_path, chips, lines):
    high, low = gpiod.line.Value.ACTIVE, gpiod.line.Value.INACTIVE
    outputs = OutputLines(RealBuses(tmp_path), [Wire("/dev/c", 5, True, False), Wire("/dev/c", 6, False, False)])
    assert lines.levels == {5: low, 6: high} and lines.settings[5].direction == gpiod.line.Direction.OUTPUT
    outputs.set(0, True)
    outputs.set(1, True)
    assert lines.levels == {5: high, 6: low}
    assert {"GPIO 5: off", "GPIO 6: off"} <= set(release_boards(RealBuses(tmp_path), Wiring()))
    assert lines.levels == {5: low, 6: high}
