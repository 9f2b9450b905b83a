"""The doctor's checks of the Pi itself. Every file is looked for under `root`, so that a machine can be made up."""

import os
import re
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from elastiq.hardware.power import UNDER_VOLTAGE, read_throttling

_UNIT = "elastiq.service"
_GADGET_PORT = "ttyGS0"
_PI5_DEBUG_PORT = "ttyAMA10"
_OTHER_PORTS = "ls /dev/ttyUSB* /dev/ttyACM*    # then give the right one to --serial"


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "FAIL"]
    text: str
    mend: str = ""


class Host:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def text(self, name: str) -> str:
        """Empty where the machine has no such file."""
        try:
            return self.path(name).read_text(errors="replace")
        except OSError:
            return ""

    @property
    def is_pi5(self) -> bool:
        return bool(re.match(r"Raspberry Pi (Compute Module )?5", self.text("/proc/device-tree/model")))

    def is_enabled(self, unit: str) -> bool:
        units = self.path("/etc/systemd/system")
        masked = (units / unit).resolve() == Path(os.devnull)
        return not masked and any((folder / unit).is_symlink() for folder in units.glob("*.wants"))

    def service_setting(self, name: str) -> str:
        """A value from the installed service's settings."""
        values = re.findall(rf"^{name}=(.*)$", self.text("/etc/default/elastiq"), re.MULTILINE)
        return values[-1].strip().strip("\"'") if values else ""

    def check_access(self, name: str, usual_group: str) -> Iterator[Finding]:
        """Yields a failure if this user cannot read and write the file."""
        status = dict(re.findall(r"^(Uid|Gid|Groups):(.*)$", self.text("/proc/self/status"), re.MULTILINE))
        uid = int(status.get("Uid", "0").split()[0])
        gids = {int(gid) for gid in f"{status.get('Gid', '')} {status.get('Groups', '')}".split()}
        node = self.path(name).stat()
        bits = stat.S_IMODE(node.st_mode) >> (6 if uid == node.st_uid else 3 if node.st_gid in gids else 0)
        if uid and bits & 0o6 != 0o6:
            named = re.search(rf"^([^:\n]+):[^:\n]*:{node.st_gid}:", self.text("/etc/group"), re.MULTILINE)
            group = named[1] if named and named[1] != "root" else usual_group
            yield Finding("FAIL", f"You may not use {name}.", f"sudo adduser $USER {group}    # then log in again")


def check_serial(host: Host, port: str | None) -> Iterator[Finding]:
    if port is None or port == "pty":
        if host.path("/dev/serial0").exists():
            for console in _check_console(host, "/dev/serial0"):
                yield Finding("warn", f"{console.text} That matters only if a host is to use it.", console.mend)
        return
    if not host.path(port).exists():
        yield Finding("FAIL", f"There is no serial port {port}.", _how_to_enable(host, Path(port).name))
        return
    findings = [*_check_console(host, port), *_check_modem_probe(host, port), *host.check_access(port, "dialout")]
    if host.path(port).resolve().name == _PI5_DEBUG_PORT and Path(port).name != _PI5_DEBUG_PORT:
        text = f"On a Pi 5, {port} is the three-pin debug socket. GPIO 14 and 15 are /dev/ttyAMA0."
        findings.append(Finding("warn", text, "sudo deploy/install.sh --serial uart"))
    yield from findings or [Finding("ok", f"Serial port {port} is there, with no login console.")]


def _check_console(host: Host, port: str) -> Iterator[Finding]:
    device = host.path(port).resolve().name
    consoles = re.findall(r"\bconsole=(\w+)", host.text("/proc/cmdline"))
    units = (f"{name}@{device}.service" for name in ("serial-getty", "getty"))
    gettys = [unit for unit in units if host.is_enabled(unit)]
    if device in (host.path(f"/dev/{console}").resolve().name for console in consoles):
        mend = "sudo raspi-config nonint do_serial_cons 1 && sudo reboot"
    elif gettys:
        mend = f"sudo systemctl disable --now {' '.join(gettys)}"
    else:
        return
    yield Finding("FAIL", f"A login console is on {port}, and would take a host's commands for its own.", mend)


def _check_modem_probe(host: Host, port: str) -> Iterator[Finding]:
    """Only of this machine: a Pi cannot see what runs at the other end of its cable."""
    node = host.path(port).resolve()
    if node.name.startswith(("ttyUSB", "ttyACM")) and host.is_enabled("ModemManager.service"):
        number = node.stat().st_rdev
        properties = host.text(f"/run/udev/data/c{os.major(number)}:{os.minor(number)}")
        if not re.search(r"ID_MM_(DEVICE|PORT)_IGNORE=1", properties):
            text = f"ModemManager may take {port} for a modem, hold it, and send it AT commands."
            yield Finding("warn", text, "sudo systemctl mask --now ModemManager    # unless this machine has a modem")


def _how_to_enable(host: Host, device: str) -> str:
    if device == _GADGET_PORT:
        return "sudo deploy/install.sh --serial gadget && sudo reboot"
    if re.fullmatch(r"serial0|tty(AMA|S)0", device):
        return append_to_config("dtparam=uart0=on" if host.is_pi5 else "enable_uart=1")
    return _OTHER_PORTS


def append_to_config(line: str) -> str:
    return f"printf '\\n[all]\\n{line}\\n' | sudo tee -a /boot/firmware/config.txt && sudo reboot"


def check_supply(host: Host) -> Iterator[Finding]:
    throttling = read_throttling(host.root)
    if throttling is None:
        yield Finding("warn", "Under-voltage was not checked: this machine does not report it.")
        return
    mend = "give the servos a supply of their own, and the Pi its official one; then reboot to clear the flag"
    if UNDER_VOLTAGE in throttling.now:
        yield Finding("FAIL", "The Pi's supply voltage is too low.", mend)
    elif UNDER_VOLTAGE in throttling.since_boot:
        yield Finding("FAIL", "The Pi's supply voltage has dipped since it started.", mend)
    elif throttling.now:
        text = f"The Pi is slowed down: {', '.join(throttling.now)}."
        yield Finding("warn", text, "fit a heat sink or a fan; `vcgencmd measure_temp` shows the temperature")
    else:
        yield Finding("ok", f"No under-voltage, by {throttling.source}.")


def check_service_socket(host: Host) -> Iterator[Finding]:
    if host.path("/run/elastiq").exists():
        yield from host.check_access("/run/elastiq", "elastiq")


def check_service(host: Host) -> Iterator[Finding]:
    """Whether the installed service, if there is one, runs and drives real boards."""
    if not host.path(f"/etc/systemd/system/{_UNIT}").exists():
        return
    if host.service_setting("ELASTIQ_SIMULATE"):
        text = "The service drives emulated boards, so no servo moves. It needs no board, GPIO or calibration."
        yield Finding("warn", text, "sudo deploy/install.sh --no-simulate    # once the robot is wired")
    start = "sudo systemctl reset-failed elastiq; sudo systemctl start elastiq"
    match _unit_state():
        case "active":
            yield Finding("ok", "The service is running.")
        case "failed":
            yield Finding("FAIL", "The service has failed. `journalctl -u elastiq` says why: mend that first.", start)
        case "inactive":
            yield Finding("warn", "The service is stopped.", "sudo systemctl start elastiq")
        case "activating":
            text = "The service is not ready: it is compiling, or starting again after a failure."
            yield Finding("warn", text, "journalctl -u elastiq")


def _unit_state() -> str:
    """Empty if systemd does not say."""
    try:
        asked = subprocess.run(
            ["systemctl", "is-active", _UNIT], capture_output=True, text=True, timeout=5, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return asked.stdout.strip()
