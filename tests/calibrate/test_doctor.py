"""The doctor on made-up machines: a healthy Pi 4, then one thing wrong at a time."""

import errno
import os
import subprocess
import sys

import pytest

from elastiq.calibrate.doctor import examine
from elastiq.hardware.buses import EmulatedBuses, RealBuses
from tests.hardware.rig import WordChip, fake_gpio_chips, fake_vcgencmd, frame, make_tree, one_board
from tests.support import ROOT

ROBOT = (ROOT / "calibration/braccio.toml").read_text()
CLOCK = "sys/bus/i2c/devices/i2c-1/of_node/clock-frequency"
STRANGER = os.getuid() + 1234


class Pi(RealBuses):
    def __init__(self, root):
        super().__init__(root)
        self.root, self.emulated = root, EmulatedBuses()
        self.emulated.chip(1, 0x40)
        self.set(
            {
                "dev/i2c-1": "",
                "dev/ttyS0": "",
                CLOCK: (400_000).to_bytes(4, "big"),
                "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
                "proc/cmdline": "coherent_pool=1M 8250.nr_uarts=1 console=tty1 root=PARTUUID=1-02 rootwait\n",
                "proc/self/status": f"Uid:\t{STRANGER}\t{STRANGER}\nGid:\t7\t7\nGroups:\t4 {os.getgid()} \n",
                "boot/firmware/config.txt": "#dtparam=i2c_arm=on\ndtparam=audio=on\n",
                "etc/default/elastiq": "ELASTIQ_ROBOT=/etc/elastiq/robot.toml\nELASTIQ_OPTIONS=--serial /dev/serial0\n",
            }
        )
        self.set_robot()
        (root / "dev/serial0").symlink_to("ttyS0")
        for node in ("i2c-1", "ttyS0"):
            (root / "dev" / node).chmod(0o660)

    def bus(self, number):
        return self.emulated.bus(number)

    def set(self, files):
        make_tree(self.root, files)

    def set_robot(self, old="", new=""):
        self.set({"etc/elastiq/robot.toml": ROBOT.replace("nominal = true", "").replace(old, new)})

    def problems(self, robot=None, serial=None):
        findings = examine(robot, serial, self.root, self)
        return [f"{verdict} {text} -> {mend}" for verdict, text, mend in findings if verdict != "ok"]

    def assert_problem(self, *parts, **arguments):
        (problem,) = self.problems(**arguments)
        assert all(part in problem for part in parts), problem


@pytest.fixture
def pi(tmp_path, monkeypatch):
    fake_vcgencmd(tmp_path, monkeypatch, get_throttled="throttled=0x0")
    return Pi(tmp_path)


def test_a_healthy_pi_passes_and_its_running_servos_are_not_disturbed(pi):
    one_board(pi.emulated).write(frame(300, 300, 300))
    before = bytes(pi.emulated.chip(1, 0x40).registers)
    with pi.lock(1, 0x40, "it"):
        assert pi.problems() == []
        assert any(f"process {os.getpid()}" in finding.text for finding in examine(None, None, pi.root, pi))
    assert bytes(pi.emulated.chip(1, 0x40).registers) == before


@pytest.mark.parametrize(
    ("state", "parts"),
    [
        ("failed", ("FAIL", "journalctl -u elastiq", "reset-failed")),
        ("inactive", ("warn", "systemctl start elastiq")),
        ("activating", ("warn", "journalctl -u elastiq")),
    ],
)
def test_an_installed_service_that_is_not_running_is_reported_for_its_own_robot_alone(pi, state, parts):
    pi.set({"bin/systemctl": f"#!/bin/sh\necho {state}; exit 3\n", "other.toml": ROBOT.replace("nominal = true", "")})
    (pi.root / "bin/systemctl").chmod(0o755)
    assert pi.problems() == []
    pi.set({"etc/systemd/system/elastiq.service": ""})
    pi.assert_problem(*parts)
    pi.assert_problem(*parts, robot=str(pi.root / "etc/elastiq/robot.toml"))
    assert pi.problems(robot=str(pi.root / "other.toml")) == []


def test_a_service_left_simulating_is_why_a_healthy_robot_does_not_move(pi):
    settings = "ELASTIQ_ROBOT=/etc/elastiq/robot.toml\nELASTIQ_SIMULATE=--simulate\n"
    pi.set({"etc/systemd/system/elastiq.service": "", "etc/default/elastiq": settings})
    pi.assert_problem("emulated boards", "--no-simulate")


def test_each_reason_for_a_missing_bus_has_its_own_mend(pi):
    (pi.root / "dev/i2c-1").unlink()
    pi.assert_problem("FAIL", "modprobe i2c-dev")
    (pi.root / "sys").rename(pi.root / "gone")
    pi.assert_problem("FAIL", "raspi-config nonint do_i2c 0")
    pi.set({"boot/firmware/config.txt": "dtparam=i2c_arm=on\r\n"})
    pi.assert_problem("FAIL", "-> sudo reboot")
    pi.set_robot("bus = 1", "bus = 3")
    pi.assert_problem("FAIL", "no I2C bus 3", "ls /dev/i2c-*")


def test_a_slow_bus_fails_only_a_robot_that_needs_more(pi):
    pi.set({CLOCK: (100_000).to_bytes(4, "big")})
    assert pi.problems() == []
    pi.set_robot("pwm_hz = 50", "pwm_hz = 300")
    pi.assert_problem("FAIL", "238 times", "i2c_arm_baudrate=400000")


def test_a_missing_board(pi):
    pi.emulated.chip(1, 0x40).plugged_in = False
    pi.assert_problem("FAIL", "SDA to pin 3", "i2cdetect -y 1")
    pi.emulated.chip(1, 0x42)
    pi.assert_problem("FAIL", "boards.main.address = 0x42")


def test_a_stuck_bus(pi):
    pi.bus(1).fail(errno.ETIMEDOUT)
    pi.assert_problem("FAIL", "stuck")


def test_a_power_sensor_on_the_boards_address(pi):
    pi.bus(1).chips[0x40] = WordChip({0: 0x399F, 2: 1275 << 3})
    pi.assert_problem("FAIL", "not a PCA9685", "address pads")


def test_a_kernel_driver_on_the_boards_address(pi):
    pi.set({"sys/bus/i2c/drivers/pca9685-pwm/bind": "", "sys/bus/i2c/devices/1-0040/name": "pca9685-pwm"})
    (pi.root / "sys/bus/i2c/devices/1-0040/driver").symlink_to("../../drivers/pca9685-pwm")
    pi.assert_problem("FAIL", "pca9685-pwm", "dtoverlay")


def test_a_user_outside_the_groups(pi, monkeypatch):
    fake_gpio_chips(pi.root, monkeypatch, gpiochip0="pinctrl-bcm2711")
    pi.set({"proc/self/status": f"Uid:\t{STRANGER}\nGid:\t{STRANGER}\nGroups:\t\n"})
    pi.set_robot("pwm_hz = 50", "output_enable_gpio = 17")
    (pi.root / "run/elastiq").mkdir(0o770, parents=True)
    groups = [problem.split("adduser $USER ")[1].split()[0] for problem in pi.problems()]
    assert groups == ["i2c", "gpio", "dialout", "elastiq"]


@pytest.mark.parametrize("console", ["ttyS0", "serial0"])
def test_a_login_console_on_the_uart(pi, console):
    pi.set({"proc/cmdline": f"console={console},115200 console=tty1 rootwait\n"})
    pi.assert_problem("FAIL", "login console", "do_serial_cons 1")
    pi.set({"etc/default/elastiq": "ELASTIQ_ROBOT=/etc/elastiq/robot.toml\n"})
    pi.assert_problem("warn", "login console")


@pytest.mark.parametrize("getty", ["serial-getty@ttyGS0.service", "getty@ttyGS0.service"])
def test_the_gadget_port_missing_and_then_with_a_getty(pi, getty):
    pi.assert_problem("FAIL", "--serial gadget", serial="/dev/ttyGS0")
    pi.set({"dev/ttyGS0": "", "etc/systemd/system/getty.target.wants/other": ""})
    (pi.root / "dev/ttyGS0").chmod(0o660)
    (pi.root / "etc/systemd/system/getty.target.wants" / getty).symlink_to("/lib/getty")
    pi.assert_problem("FAIL", f"disable --now {getty}", serial="/dev/ttyGS0")


def test_modem_manager_on_a_usb_port_until_a_rule_keeps_it_off(pi):
    pi.set({"dev/ttyACM0": "", "etc/systemd/system/multi-user.target.wants/other": ""})
    (pi.root / "dev/ttyACM0").chmod(0o660)
    (pi.root / "etc/systemd/system/multi-user.target.wants/ModemManager.service").symlink_to("/lib/unit")
    assert pi.problems() == []
    pi.assert_problem("warn", "mask --now ModemManager", serial="/dev/ttyACM0")
    (mask := pi.root / "etc/systemd/system/ModemManager.service").symlink_to("/dev/null")
    assert pi.problems(serial="/dev/ttyACM0") == []
    mask.unlink()
    pi.set({"run/udev/data/c0:0": "E:ID_MM_DEVICE_IGNORE=1\n"})
    assert pi.problems(serial="/dev/ttyACM0") == []


def test_a_pi_whose_header_is_not_among_its_gpio_chips(pi, monkeypatch):
    fake_gpio_chips(pi.root, monkeypatch, gpiochip0="raspberrypi-exp-gpio")
    pi.set_robot("pwm_hz = 50", "output_enable_gpio = 17")
    pi.assert_problem("FAIL", "there are: raspberrypi-exp-gpio", "safety.gpio_chip")


def test_the_uart_differs_on_a_pi_5(pi):
    pi.assert_problem("FAIL", "enable_uart=1", serial="/dev/ttyAMA0")
    pi.set({"proc/device-tree/model": "Raspberry Pi 5 Model B Rev 1.0\0"})
    pi.assert_problem("FAIL", "dtparam=uart0=on", serial="/dev/ttyAMA0")
    (pi.root / "dev/ttyS0").rename(pi.root / "dev/ttyAMA10")
    (pi.root / "dev/serial0").unlink()
    (pi.root / "dev/serial0").symlink_to("ttyAMA10")
    pi.assert_problem("warn", "debug socket")


@pytest.mark.parametrize(
    ("word", "parts"), [("0x50005", ("FAIL", "too low")), ("0x50000", ("FAIL", "dipped")), ("0x80008", ("warn", "fan"))]
)
def test_the_supply(pi, monkeypatch, word, parts):
    fake_vcgencmd(pi.root, monkeypatch, get_throttled=f"throttled={word}")
    pi.assert_problem(*parts)


def test_a_bad_robot_file_does_not_end_the_examination(pi):
    pi.set_robot("channel = 1", "chanel = 1")
    pi.assert_problem("FAIL", "chanel", "nano")
    pi.emulated.chip(1, 0x40).plugged_in = False
    assert "No PCA9685 answers" in pi.problems()[1]


def test_an_uncalibrated_robot(pi):
    pi.set({"etc/elastiq/robot.toml": ROBOT})
    pi.assert_problem("FAIL", "not calibrated", "-> elastiq calibrate /")
    pi.assert_problem("FAIL", "-> elastiq init", robot="braccio")


def test_the_command_fails_with_a_mend_and_no_traceback(tmp_path):
    (tmp_path / "robot.toml").write_text(ROBOT.replace("bus = 1", "bus = 999"))
    command = [sys.executable, "-m", "elastiq", "doctor", tmp_path / "robot.toml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (1, "")
    assert "FAIL  There is no I2C bus 999.\n      mend: " in done.stdout
