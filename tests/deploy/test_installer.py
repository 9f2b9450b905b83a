"""The parts of the installer that need neither root nor systemd."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from elastiq.robot.load import load_robot
from tests.hardware.rig import make_tree
from tests.support import ROOT

PI_4, PI_5 = "Raspberry Pi 4 Model B Rev 1.4", "Raspberry Pi 5 Model B Rev 1.0"
CONFIG = "dtparam=audio=on\n#dtparam=i2c_arm=on\n\n[cm4]\notg_mode=1\n"
URDF = """<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{}<link name="base"/><link name="tip"/>
<joint name="j" type="revolute"><parent link="base"/><child link="tip"/><limit lower="-1" upper="1"/></joint></robot>"""
ROBOT = """format = 1  # mine
urdf = "../models/{}"
[limbs.arm]
tip = "tip"
[boards.main]
[servos.j]
channel = 0
points = [[-90, 600], [90, 2400]]
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, timeout=300, **options)


def boot(function, *arguments):
    done = run("bash", "-euc", f'. "$0"; {function} "$@"', ROOT / "deploy/boot.sh", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


@pytest.fixture
def edit(tmp_path):
    def edit(function, text, *arguments):
        make_tree(tmp_path, {"file.txt": text})
        return boot(function, tmp_path / "file.txt", *arguments)

    return edit


@pytest.mark.parametrize(
    ("link", "model", "port", "lines"),
    [
        ("none", PI_4, "", []),
        ("uart", PI_4, "/dev/serial0", ["enable_uart=1"]),
        ("uart", PI_5, "/dev/ttyAMA0", ["dtparam=uart0=on"]),
        ("gadget", "Raspberry Pi Zero 2 W Rev 1.0", "/dev/ttyGS0", ["dtoverlay=dwc2,dr_mode=peripheral"]),
    ],
)
def test_each_link_gets_its_port_and_its_lines_outside_any_models_section(edit, link, model, port, lines):
    assert boot("port_of", link, model).strip() == port
    assert boot("link_of", port).strip() == link
    added = edit("config_with_block", CONFIG, link, model).removeprefix(CONFIG).splitlines()
    assert added[1:-1] == ["[all]", "dtparam=i2c_arm=on", "dtparam=i2c_arm_baudrate=400000", *lines]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_block_is_added_once_replaced_whole_and_removed_without_a_trace(edit, newline):
    edited = (edit("config_with_block", CONFIG.rstrip(), "uart", PI_4) + "hdmi_safe=1\n").replace("\n", newline)
    assert edit("config_with_block", edited, "uart", PI_4) == edited
    changed = edit("config_with_block", edited, "gadget", PI_4)
    assert "enable_uart" not in changed and changed.count("i2c_arm_baudrate") == 1
    assert edit("config_without_block", changed) == f"{CONFIG}hdmi_safe=1\n".replace("\n", newline)


def test_a_login_console_is_found_under_either_name(tmp_path):
    (wants := tmp_path / "getty.target.wants").mkdir()
    (wants / "getty@tty1.service").symlink_to("/lib/unit")
    assert boot("gettys_on", "ttyGS0", tmp_path) == ""
    found = []
    for unit in "getty@ttyGS0.service", "serial-getty@ttyGS0.service":
        (wants / unit).symlink_to("/lib/unit")
        found.insert(0, unit)
        assert boot("gettys_on", "ttyGS0", tmp_path).split() == found


def test_a_block_without_its_end_takes_none_of_the_users_lines_with_it(edit):
    damaged = "# begin elastiq\n[all]\nhdmi_safe=1\n"
    assert edit("config_without_block", edit("config_with_block", damaged, "none", PI_4)) == damaged


@pytest.mark.parametrize(
    "line",
    [
        "console=serial0,115200 console=tty1 rootwait",
        "console=tty1 console=ttyAMA0,115200n8 console=ttyS0 rootwait",
        "console=tty1 rootwait console=serial0,115200\r\n",
    ],
)
def test_only_the_serial_console_leaves_the_command_line(edit, line):
    assert edit("cmdline_without_console", line).split() == ["console=tty1", "rootwait"]


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--simulate", "32-bit, and Numba"),
        ("--wrong", "unknown option --wrong"),
        ("--serial", "--serial takes"),
        ("--serial=COM3", "--serial takes"),
        ("--robot", "--robot needs"),
        ("--replace-robot", "needs --robot"),
    ],
)
def test_a_bad_option_or_a_32_bit_system_is_refused_with_the_reason(tmp_path, option, reason):
    make_tree(tmp_path, {"getconf": "#!/bin/sh\necho 32\n", "python3": "#!/bin/sh\nexit 1\n"})
    for program in tmp_path.iterdir():
        program.chmod(0o755)
    done = run(ROOT / "deploy/install.sh", option, env={"PATH": f"{tmp_path}:{os.defpath}"})
    assert done.returncode == 1 and reason in done.stderr.decode()


def test_a_robot_is_copied_with_its_urdf_and_the_old_one_is_kept(tmp_path):
    make_tree(
        tmp_path, {"my/r.toml": ROBOT.format("r.urdf"), "models/r.urdf": URDF.format(""), "etc/robot.toml": "old"}
    )
    run(sys.executable, ROOT / "deploy/copy_robot.py", tmp_path / "my/r.toml", tmp_path / "etc/robot.toml", check=True)
    shutil.rmtree(tmp_path / "models")
    copy = load_robot(tmp_path / "etc/robot.toml")
    assert (copy.name, list(copy.joint_names)) == ("r", ["j"])
    assert "# mine" in (tmp_path / "etc/robot.toml").read_text()
    assert [backup.read_text() for backup in tmp_path.glob("etc/*.bak")] == ["old"]


def test_a_robot_that_would_arrive_incomplete_is_not_copied(tmp_path):
    xacro = URDF.format('<xacro:include filename="part.xacro"/>').replace('upper="1"', 'upper="${reach}"')
    part = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:property name="reach" value="1"/></robot>'
    make_tree(tmp_path, {"my/r.toml": ROBOT.format("r.xacro"), "models/r.xacro": xacro, "models/part.xacro": part})
    done = run(sys.executable, ROOT / "deploy/copy_robot.py", tmp_path / "my/r.toml", tmp_path / "robot.toml")
    assert b"needs other files" in done.stderr and not (tmp_path / "robot.toml").exists()


def test_every_dependency_is_pinned_to_a_version_that_the_package_accepts():
    pins = dict(re.findall(r"^([\w-]+)==(\S+)$", (ROOT / "deploy/constraints.txt").read_text(), re.MULTILINE))
    for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        assert pins[Requirement(line).name] in Requirement(line).specifier


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_the_units_are_valid_and_the_service_is_confined(tmp_path):
    for unit in (ROOT / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/elastiq/venv/bin/elastiq", "/bin/true"))
    verified = run("systemd-analyze", "verify", "--recursive-errors=no", *tmp_path.iterdir())
    assert verified.returncode == 0, verified.stderr
    rated = run("systemd-analyze", "security", "--offline=true", "--threshold=25", tmp_path / "elastiq.service")
    assert rated.returncode == 0, rated.stdout
    manual = (ROOT / "docs/install.md").read_text(encoding="utf-8")
    exposure, version = re.search(r"exposure ([\d.]+) out of 10 \(systemd (\d+)\)", manual).groups()
    if run("systemd-analyze", "--version").stdout.split()[1] == version:  # each has its own weights
        assert f"exposure level for elastiq.service: {exposure} " in rated.stdout
