"""Finding out why a robot does not move. The doctor only reads, so it is safe beside a running service."""

import math
import re
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path

from elastiq.calibrate.doctor_host import (
    Finding,
    Host,
    append_to_config,
    check_serial,
    check_service,
    check_service_socket,
    check_supply,
)
from elastiq.errors import ElastiqError
from elastiq.hardware.buses import ENABLE_I2C, FAST_MODE_HZ, HEADER_BUS, RealBuses
from elastiq.hardware.chip import Chip, describe, find_boards
from elastiq.hardware.faults import BusFault
from elastiq.hardware.pins import find_gpio_chip
from elastiq.hardware.timing import highest_rate_hz, span
from elastiq.robot.load import load_robot
from elastiq.robot.model import Robot
from elastiq.robot.presets import preset_paths

_FAST_BUS = append_to_config(f"dtparam=i2c_arm_baudrate={FAST_MODE_HZ}")


def examine(
    robot_name: str | None, serial: str | None, root: Path = Path("/"), buses: RealBuses | None = None
) -> Iterator[Finding]:
    host, buses = Host(root), buses or RealBuses(root)
    installed = host.path(setting) if (setting := host.service_setting("ELASTIQ_ROBOT")) else None
    if robot_name is None and installed:
        robot_name = str(installed)
    if serial is None and (option := re.search(r"--serial[= ]+(\S+)", host.service_setting("ELASTIQ_OPTIONS"))):
        serial = option[1]

    robot = yield from _check_robot(robot_name)
    for bus in sorted({board.bus for board in robot.boards.values()} if robot else {HEADER_BUS}):
        if problems := list(_check_bus_device(host, bus)):
            yield from problems
            continue
        yield _check_speed(buses, bus, robot)
        try:
            yield from _check_boards(host, buses, bus, robot)
        except ElastiqError as error:
            yield Finding("FAIL", str(error), f"i2cdetect -y {bus}    # shows each device once the bus works")
    if robot:
        yield from _check_gpio(host, robot)
    yield from check_serial(host, serial)
    yield from check_service_socket(host)
    yield from check_supply(host)
    if robot_name and installed and Path(robot_name).resolve() == installed.resolve():
        yield from check_service(host)


def _check_robot(name: str | None) -> Generator[Finding, None, Robot | None]:
    if name is None:
        yield Finding("warn", "No robot file was checked.", "elastiq doctor ROBOT    # `elastiq init` writes one")
        return None
    quoted = shlex.quote(name)
    try:
        robot = load_robot(name)
    except ElastiqError as error:
        yield Finding("FAIL", str(error), f"nano {quoted}" if Path(name).is_file() else "elastiq init --help")
        return None
    yield Finding("ok", f"{robot.path} is a valid robot file, with {len(robot.all_servos)} servos.")
    if nominal := [servo.name for servo in robot.servos if servo.nominal]:
        mend = f"elastiq calibrate {quoted}"
        if robot.path in preset_paths().values():
            mend = f"elastiq init robot.toml --preset {robot.path.stem} && elastiq calibrate robot.toml"
        yield Finding("FAIL", f"These servos are not calibrated, so none will be driven: {', '.join(nominal)}.", mend)
    return robot


def _check_bus_device(host: Host, bus: int) -> Iterator[Finding]:
    node = f"/dev/i2c-{bus}"
    if host.path(node).exists():
        yield from host.check_access(node, "i2c")
    elif host.path(f"/sys/bus/i2c/devices/i2c-{bus}").exists():
        mend = "echo i2c-dev | sudo tee /etc/modules-load.d/i2c-dev.conf && sudo modprobe i2c-dev"
        yield Finding("FAIL", f"I2C bus {bus} is on, but the module that makes {node} is not loaded.", mend)
    elif bus != HEADER_BUS:
        mend = f"ls /dev/i2c-*    # then correct `bus` in the robot file; pins 3 and 5 are bus {HEADER_BUS}"
        yield Finding("FAIL", f"There is no I2C bus {bus}.", mend)
    elif re.search(r"^\s*dtparam=(.*,)?i2c(_arm)?(=on|\s*$)", host.text("/boot/firmware/config.txt"), re.MULTILINE):
        yield Finding("FAIL", f"config.txt turns I2C on, but there is no {node} yet.", "sudo reboot")
    else:
        yield Finding("FAIL", f"I2C is not enabled: there is no {node}.", f"{ENABLE_I2C} && sudo reboot")


def _check_speed(buses: RealBuses, bus: int, robot: Robot | None) -> Finding:
    clock_hz = buses.clock_hz(bus)
    text = f"I2C bus {bus} runs at {clock_hz / 1000:g} kHz"
    faster = _FAST_BUS if clock_hz < FAST_MODE_HZ and bus == HEADER_BUS else ""
    if robot is None:
        return Finding("warn" if faster else "ok", f"{text}.", faster)
    highest_hz = math.floor(
        highest_rate_hz(
            (span([servo.channel for servo in robot.all_servos if servo.board == name]), buses.clock_hz(board.bus))
            for name, board in robot.boards.items()
        )
    )
    text += f", enough to update these servos {highest_hz} times a second"
    if (rate_hz := min(board.pwm_hz for board in robot.boards.values())) > highest_hz:
        mend = faster or f"set pwm_hz = {highest_hz} or less in {robot.path}"
        return Finding("FAIL", f"{text}, but pwm_hz is {rate_hz:g}.", mend)
    return Finding("ok", f"{text}.")


def _check_boards(host: Host, buses: RealBuses, bus: int, robot: Robot | None) -> Iterator[Finding]:
    i2c = buses.bus(bus)
    expected = {board.address: name for name, board in robot.boards.items() if board.bus == bus} if robot else {}
    spare = [address for address in find_boards(i2c, bus) if address not in expected]
    look = f"i2cdetect -y {bus}    # shows each device as you correct the wiring or the address pads"
    for address, name in expected.items():
        label = describe(bus, address, name)
        driver = host.path(f"/sys/bus/i2c/devices/{bus}-{address:04x}/driver")
        if driver.exists():
            text = f"The kernel driver {driver.resolve().name} has taken the address of {label}."
            yield Finding("FAIL", text, "sudo nano /boot/firmware/config.txt    # remove its dtoverlay, then reboot")
            continue
        try:
            Chip(i2c, address, label).require_pca9685()
        except BusFault as fault:
            mend = (
                f"if the board at {spare[0]:#04x} is meant, set boards.{name}.address = {spare[0]:#04x}"
                if spare
                else look
            )
            yield Finding("FAIL", str(fault), mend)
        else:
            owner = buses.owner(bus, address)
            yield Finding("ok", f"A PCA9685 answers as {label}{f', in use by process {owner}' if owner else ''}.")
    for address in spare:
        unused = ", which the robot file does not use" if robot else ""
        yield Finding("ok", f"A PCA9685 answers at {describe(bus, address)}{unused}.")
    if not expected and not spare:
        wiring = "VCC to pin 1 (3.3 V), SDA to pin 3, SCL to pin 5 and GND to pin 6"
        yield Finding("FAIL", f"No PCA9685 answers on I2C bus {bus}. Check the wiring: {wiring}.", look)


def _check_gpio(host: Host, robot: Robot) -> Iterator[Finding]:
    lines = [robot.safety.stop_gpio, *(board.output_enable_gpio for board in robot.boards.values())]
    if not (robot.inputs or robot.outputs) and all(line is None for line in lines):
        return
    try:
        chip = find_gpio_chip(robot.safety.gpio_chip, host.root)
    except ElastiqError as error:
        yield Finding("FAIL", str(error), "gpiodetect    # lists each chip with its label")
        return
    if host.path(chip).exists():
        yield from host.check_access(chip, "gpio")
    else:
        yield Finding("FAIL", f"There is no {chip}.", "gpiodetect    # then set safety.gpio_chip in the robot file")
