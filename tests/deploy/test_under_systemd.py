"""The installer's result under real systemd, on an emulated chip that outlives the process: `make test-systemd`."""

import os
import re
import shutil

import pytest

from tests.deploy.box import RECIPE, Box
from tests.programs import recipe
from tests.support import ROOT

pytestmark = [
    pytest.mark.systemd,
    pytest.mark.skipif(
        not (RECIPE.exists() and os.geteuid() == 0 and shutil.which("debootstrap")),
        reason="needs root, debootstrap and the systemd box's recipe",
    ),
]

INSTALL = "SUDO_USER=maker /src/deploy/install.sh"
ROBOT = "/etc/elastiq/robot.toml"
CONFIG, CMDLINE = "dtparam=audio=on\n[cm4]\notg_mode=1\n", "console=serial0,115200 console=tty1 rootwait\n"
SERVOS = 6

# Once /run/elastiq/hang appears, the loop's next write never returns. The planner's process runs on.
HANG = """
import os, time
from elastiq.hardware.emulated import EmulatedBus
write = EmulatedBus.writeto
def hanging_write(*arguments, **options):
    if os.path.exists("/run/elastiq/hang"):
        os.unlink("/run/elastiq/hang")
        time.sleep(3600)
    write(*arguments, **options)
EmulatedBus.writeto = hanging_write
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("box"))
    box.write("/boot/firmware/config.txt", CONFIG)
    box.write("/boot/firmware/cmdline.txt", CMDLINE)
    box.write("/opt/hang/sitecustomize.py", HANG)
    box.start()
    try:
        box.run("groupadd --system i2c; useradd --create-home maker; useradd stranger")
        box.run("chmod 700 /src")  # as a home folder is
        box.first_words = box.run(f"{INSTALL} --simulate --robot braccio")
        box.robot, box.settings = box.read(ROBOT), box.read("/etc/default/elastiq")
        yield box
    finally:
        box.stop()


@pytest.fixture
def box(installed):
    installed.run("systemctl stop elastiq elastiq-release; systemctl reset-failed; rm -rf /run/elastiq")
    installed.run("rm -rf /var/lib/elastiq /etc/systemd/system/elastiq.service.d; systemctl daemon-reload")
    installed.write(ROBOT, installed.robot)
    installed.write("/etc/default/elastiq", installed.settings)
    return installed


def send(box, *lines, user="maker", options=""):
    box.write("/opt/job.gcode", "\n".join([*lines, ""]))
    return box.attempt(f"runuser -u {user} -- elastiq send /opt/job.gcode {options}")


def start_and_move(box, hold=False):
    if hold:
        box.write(ROBOT, f"{box.robot}\n[safety]\nhold_through_crash = true\n")
    box.run("systemctl start elastiq")
    done = send(box, "M17", "$POSE=ready", "G91", "G1 Z20 F3000", "M400")
    assert done.returncode == 0, done.stdout + done.stderr + box.journal()
    assert len(box.pulses_us()) == SERVOS
    return box.pulses_us()


def kill(box):
    box.run("systemctl kill --kill-whom=main --signal=SIGKILL elastiq")


def wait_for_restart(box, count=1):
    box.wait_for(lambda: box.service("NRestarts") == str(count) and box.service("ActiveState") == "active")


def test_it_starts_with_everything_compiled_serves_a_job_and_parks_when_stopped(box):
    assert "Elastiq is running" in box.first_words
    assert box.run("systemctl is-enabled elastiq") == "enabled"
    start_and_move(box)
    assert box.run("find /var/cache/elastiq -type f -newer /etc/systemd/system/elastiq.service") == ""
    assert "llvmlite" not in box.run(f"cat /proc/{box.service('MainPID')}/maps")
    box.run("systemctl stop elastiq")
    assert (box.service("Result"), box.pulses_us()) == ("success", [])
    box.run("systemctl start elastiq")
    assert send(box, "M17", "M400").returncode == 0  # no confirmation is wanted, so it was left at park


def test_it_runs_unprivileged_with_one_real_time_thread_and_a_socket_for_its_group_alone(box):
    start_and_move(box)
    threads = box.run("ps -L -o user=,cls= -u elastiq").splitlines()
    assert {thread.split()[0] for thread in threads} == {"elastiq"}
    if box.attempt("chrt --fifo 1 true").returncode == 0:  # some containers allow nobody that
        assert [thread.split()[1] for thread in threads].count("FF") == 1
        assert "L" in box.run("ps -o cls=,stat= -u elastiq").partition("FF")[2].split()[0]  # its pages are locked
    assert send(box, "M400", user="stranger").returncode != 0
    assert {"i2c", "dialout"} <= set(box.run("id -Gn elastiq").split())
    box.run("systemd-analyze verify --recursive-errors=no /etc/systemd/system/elastiq*.service")
    box.run("systemd-analyze security --threshold=25 elastiq.service")


@pytest.mark.parametrize(
    ("fault", "result"),
    [("kill", "signal"), ("kill the loop", "exit-code"), ("hang", "watchdog"), ("freeze", "watchdog")],
)
def test_after_a_crash_or_a_hung_loop_the_outputs_are_released_and_it_returns_disabled(box, fault, result):
    box.write("/etc/default/elastiq", f"{box.settings}PYTHONPATH=/opt/hang\n")
    start_and_move(box)
    run = box.service("InvocationID")
    main = box.service("MainPID")
    box.run(
        {
            "kill": f"kill -KILL {main}",
            "kill the loop": f"pkill -KILL --parent {main}",
            "hang": "touch /run/elastiq/hang",
            "freeze": f"kill -STOP {main}",
        }[fault]
    )
    wait_for_restart(box)
    log = box.run(f"journalctl --output cat INVOCATION_ID={run} + _SYSTEMD_INVOCATION_ID={run}")
    assert re.search(rf"address 0x40: off.*Failed with result '{result}'", log, re.DOTALL), log
    assert box.pulses_us() == []
    assert send(box, "M17").returncode != 0  # the arm has dropped, and must not snap to park unannounced
    assert box.pulses_us() == []


def test_offsets_and_the_place_of_release_outlast_a_power_cut(box):
    start_and_move(box)
    assert send(box, "G10 L2 P1 Z80").returncode == 0
    box.run("systemctl kill --signal=SIGKILL elastiq; systemctl stop elastiq elastiq-release")
    box.run("rm -rf /run/elastiq; systemctl start elastiq")  # the chips lose their registers too
    assert "[G54:0.000,0.000,80.000" in send(box, "$#").stdout
    assert "M17 P1" in send(box, "M17").stderr and box.pulses_us() == []


def test_a_taught_stack_runs_from_a_button_with_no_host_and_outlasts_a_restart(box):
    stacks, built = int(os.environ.get("ELASTIQ_STACKS", "2")), 0
    box.write("/opt/keys", recipe.keys())
    box.write("/opt/stack.gcode", recipe.PROGRAM)
    box.run(f"systemctl start elastiq; runuser -u maker -- elastiq teach {ROBOT} </opt/keys")
    box.run("runuser -u maker -- cp /opt/stack.gcode /etc/elastiq/programs")
    box.write(ROBOT, box.read(ROBOT) + recipe.BUTTON)
    box.write("/etc/default/elastiq", f"{box.settings}\nELASTIQ_OPTIONS=--trace /run/elastiq/trace.csv\n")
    for _ in range(2):
        box.run("systemctl restart elastiq")
        for _ in range(stacks // 2):
            box.run("cd /run/elastiq/boards; touch input-27; sleep 0.3; rm input-27")
            built += 1
            count = "journalctl --unit elastiq | grep -c 'the program stack is done' || true"
            box.wait_for(lambda built=built, count=count: box.run(f"sleep 1; {count}") == str(built))
        assert recipe.stacks_built(box.run("cat /run/elastiq/trace.csv")) == stacks // 2


def test_tcp_needs_the_lines_that_the_manual_gives(box):
    box.write("/etc/default/elastiq", f"{box.settings}ELASTIQ_OPTIONS=--tcp 8023\n")
    assert box.attempt("systemctl start elastiq").returncode != 0 and "docs/network.md" in box.journal()
    (lines,) = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/network.md").read_text(), re.DOTALL)
    box.write("/etc/systemd/system/elastiq.service.d/override.conf", lines)
    box.run("systemctl daemon-reload; systemctl restart elastiq")
    assert send(box, "M17", "M400", options="--to tcp://127.0.0.1:8023").returncode == 0


def test_a_cache_emptied_by_a_power_cut_heals_itself(box):
    damaged = "find /var/cache/elastiq -type f -name '*guard*o'"
    assert box.run(f"{damaged} -print -exec truncate --size 0 {{}} +")
    start_and_move(box)
    assert (box.run(f"{damaged} -empty"), box.service("NRestarts")) == ("", "0")


def test_the_outputs_are_released_even_if_the_robot_file_has_since_been_broken(box):
    start_and_move(box)
    box.write(ROBOT, "[[[")
    kill(box)
    box.wait_for(lambda: box.pulses_us() == [])


def test_servos_can_hold_through_a_crash_without_a_twitch(box):
    held = start_and_move(box, hold=True)
    kill(box)

    def back():
        assert box.pulses_us() == held
        return box.service("NRestarts") == "1" and box.service("ActiveState") == "active"

    box.wait_for(back)
    assert send(box, "G4 P0.3", options="--unlock").returncode == 0
    assert box.pulses_us() == held
    box.run("systemctl stop elastiq")
    assert box.pulses_us() == []


@pytest.mark.parametrize("ending", ["systemd gives up", "stopped while waiting", "restart fails"])
def test_held_servos_are_released_if_the_service_does_not_return(box, ending):
    start_and_move(box, hold=True)
    if ending == "restart fails":
        box.write(ROBOT, "[[[")
    kill(box)
    if ending == "stopped while waiting":
        box.wait_for(lambda: box.service("SubState") == "auto-restart" or box.service("NRestarts") == "1")
        box.run("systemctl stop elastiq")
    if ending == "systemd gives up":
        for restarts in range(1, int(box.service("StartLimitBurst"))):
            wait_for_restart(box, restarts)
            assert len(box.pulses_us()) == SERVOS
            kill(box)
    box.wait_for(lambda: box.pulses_us() == [])


def test_a_person_is_refused_the_board_but_can_release_it_for_good(box):
    start_and_move(box)
    as_person = "runuser -u maker -- env ELASTIQ_SIM_DIR=/run/elastiq/boards elastiq"
    refused = box.attempt(f"{as_person} serve {ROBOT} --simulate")
    assert f"process {box.service('MainPID')}" in refused.stderr
    assert len(box.pulses_us()) == SERVOS
    box.run(f"{as_person} release --simulate")
    box.wait_for(lambda: send(box, "G91", "G1 Z-1 F3000", "M400").returncode != 0)
    assert (box.pulses_us(), box.service("NRestarts")) == ([], "0")
    assert send(box, "M17 P1", "M400", options="--unlock").returncode == 0
    assert len(box.pulses_us()) == SERVOS


@pytest.mark.parametrize("ending", ["stop", "kill --signal=SIGKILL", "kill --signal=SIGSTOP"])
def test_gpio_outputs_go_to_their_safe_levels_however_the_service_ends(box, ending):
    lines = '[outputs.lamp]\ngpio = 22\n[outputs.relay]\ngpio = 23\nactive = "low"\n'
    box.write(ROBOT, f'{box.robot}\n{lines}[tools.pump]\ngpio = 17\nsafe = "keep"\n')
    start_and_move(box)
    assert send(box, "M64 P0", "M64 P1", "M3", "M400").returncode == 0
    levels = "cd /run/elastiq/boards; cat gpio-22.level gpio-23.level gpio-17.level"
    assert box.run(levels) == "101"
    box.write("/etc/systemd/system/elastiq.service.d/override.conf", "[Service]\nRestart=no\n")  # a start sets them too
    box.run(f"systemctl daemon-reload; systemctl {ending} elastiq")
    box.wait_for(lambda: box.service("ActiveState") in ("inactive", "failed"))
    assert box.run(levels) == "010"


def test_a_gamepad_drives_from_its_own_unit_which_follows_the_service(box):
    box.write("/opt/virtual.py", (ROOT / "tests/pad/virtual.py").read_text())
    command = "/opt/elastiq/venv/bin/python /opt/virtual.py --to /run/elastiq/elastiq.sock"
    box.write(
        "/etc/systemd/system/elastiq-pad.service.d/override.conf", f"[Service]\nExecStart=\nExecStart={command}\n"
    )
    pad = "systemctl show elastiq-pad --value --property"
    try:
        box.run(f"{INSTALL} --pad")
        box.wait_for(lambda: len(box.pulses_us()) == SERVOS)
        at_first = box.pulses_us()
        box.wait_for(lambda: box.pulses_us() != at_first)
        run = box.run(f"{pad} InvocationID")
        kill(box)
        wait_for_restart(box)
        box.wait_for(lambda: box.run(f"{pad} ActiveState") == "active" and box.run(f"{pad} InvocationID") != run)
    finally:
        box.run(f"rm -r /etc/systemd/system/elastiq-pad.service.d; {INSTALL} --no-pad")
    assert (box.service("ActiveState"), box.run(f"{pad} ActiveState")) == ("active", "inactive")


def test_the_doctor_finds_a_service_that_has_given_up_and_its_mend_starts_it(box):
    box.write(ROBOT, "[[[")
    box.attempt("systemctl start elastiq")
    box.wait_for(lambda: box.service("ActiveState") == "failed")
    box.write(ROBOT, box.robot)
    (mend,) = re.findall(r"FAIL +The service has failed.*\n +mend: (.*)", box.attempt("elastiq doctor").stdout)
    box.run(mend.replace("sudo ", ""))
    assert "The service is running" in box.attempt("elastiq doctor").stdout


def test_leaving_simulation_releases_the_boards_that_were_driven(box):
    start_and_move(box)
    run = box.service("InvocationID")
    box.run(f"{INSTALL} --no-simulate")
    log = box.run(f"journalctl --sync; journalctl --output cat _SYSTEMD_INVOCATION_ID={run}")
    assert "address 0x40: off" in log and "may still be driven" not in log


def test_work_offsets_stay_with_their_robot_when_its_file_is_replaced(box):
    start_and_move(box)
    assert send(box, "G10 L2 P1 Z80").returncode == 0
    box.write("/opt/mine.toml", box.robot.replace("544", "560"))
    box.run(f"{INSTALL} --robot /opt/mine.toml --replace-robot")
    assert "[G54:0.000,0.000,80.000" in send(box, "$#").stdout
    box.write("/opt/mine.toml", box.robot.replace('name = "braccio"', 'name = "another"'))
    (backup,) = re.findall(r"/var/lib/\S+\.bak", box.run(f"{INSTALL} --robot /opt/mine.toml --replace-robot"))
    assert "[G54:0.000,0.000,0.000" in send(box, "$#").stdout
    assert "0.08" in box.read(backup)


def test_boot_files_are_edited_only_with_consent_and_only_once(box):
    assert "Left /boot/firmware/config.txt as it is" in box.first_words
    assert box.read("/boot/firmware/config.txt") == CONFIG
    assert "sudo reboot" in box.run(f"{INSTALL} --yes --serial uart")
    edited = box.read("/boot/firmware/config.txt")
    assert {"dtparam=i2c_arm_baudrate=400000", "enable_uart=1"} <= set(edited.split())
    assert box.read("/boot/firmware/cmdline.txt") == "console=tty1 rootwait\n"
    words = box.run(f"{INSTALL} --yes --no-simulate")
    assert "needs this change" not in words and "elastiq calibrate" in words
    assert box.read("/boot/firmware/config.txt") == edited
    assert "ELASTIQ_OPTIONS=--serial /dev/serial0\n" in box.read("/etc/default/elastiq")


def test_an_upgrade_and_then_removal_keep_the_calibration_and_the_state(box):
    box.run(f"runuser -u maker -- sed -i 's/544/560/' {ROBOT}")
    calibrated = box.read(ROBOT)
    start_and_move(box)
    box.run("sed -i 's/^__version__ = .*/__version__ = \"99.0\"/' /src/firmware_py/elastiq/__init__.py")
    box.run(f"mv /wheels /unreachable; {INSTALL} && exit 1; mv /unreachable /wheels")
    assert len(box.pulses_us()) == SERVOS  # an upgrade that fails leaves the robot alone

    assert "CHANGELOG.md" in box.run(f"{INSTALL} --robot braccio") and "CHANGELOG.md" not in box.first_words
    assert box.run("elastiq --version; ls /opt/elastiq/versions | wc -l") == "elastiq 99.0\n1"
    assert (box.service("ActiveState"), box.read(ROBOT)) == ("active", calibrated)
    assert box.run("ls /var/cache/elastiq") == "kernels\nmodels"
    assert send(box, "M17", "G10 L2 P1 Z80", "$POSE=ready", "$SLP").returncode == 0

    box.write("/etc/systemd/system/elastiq.service.d/override.conf", "[Service]\nPrivateNetwork=no\n")
    assert "userdel" not in box.run(f"{INSTALL} --uninstall --yes 2>&1; {INSTALL} --uninstall")
    assert box.read("/boot/firmware/config.txt") == CONFIG
    assert box.read(ROBOT) == calibrated
    left = box.run("find /etc /opt /usr/local /var/cache /run -name 'elastiq*' ! -name '*.lock'; ! id elastiq")
    assert left == "/etc/elastiq"
    assert box.run("find /etc/elastiq /var/lib/elastiq -nouser -o -nogroup") == ""

    box.run(f"{INSTALL} --simulate")
    assert "[G54:0.000,0.000,80.000" in send(box, "$#").stdout
    assert "M17 P1" in send(box, "M17").stderr  # it was released away from park
