"""Stalls, deaths, signals and restarts of the service's real processes."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from pytest import approx

import elastiq as library
from elastiq.client import RobotLocked, RobotStopped
from elastiq.files import cache_folder
from elastiq.realtime.machine import LONG_STALL_S
from tests.service.processes import ELASTIQ, PATIENCE_S, Served, elastiq
from tests.service.wire import GANTRY, Raw, eventually

COUNT_MM = 0.49


def under_way(service):
    """A client whose move would end at X95 in half a minute."""
    robot = library.Client(service.socket, timeout=PATIENCE_S)
    robot.enable()
    robot.line((0.095, 0, 0), speed=0.003)
    service.await_x(1)
    return robot


@pytest.mark.parametrize("stopped", ["all", "planner", "loop"])
def test_after_a_long_stall_nothing_starts_by_itself(tmp_path, stopped):
    with Served(tmp_path) as service, under_way(service) as robot:
        pids = {"all": [service.process.pid, service.loop.pid], "planner": [service.process.pid]}
        for pid in pids.get(stopped, [service.loop.pid]):
            os.kill(pid, signal.SIGSTOP)
        time.sleep(2 * LONG_STALL_S)
        if stopped == "planner":
            eventually(lambda: service.rows()[-1]["state"] == "Idle" and service.rows()[-1]["alarm"] == "26")
        stood_at = service.x_mm()[-1]
        service.signal_all(signal.SIGCONT)
        with pytest.raises(RobotStopped):
            robot.wait()
        service.await_ticks(20)
        assert robot.status().alarm_code == 26 and service.x_mm()[-1] == approx(stood_at, abs=COUNT_MM)


def test_the_log_tells_of_a_damaged_kernel_and_of_compiling_it_again(tmp_path, monkeypatch):
    with Served(tmp_path):  # fills the cache
        copy = shutil.copytree(cache_folder().resolve(), tmp_path / "cache", copy_function=os.symlink)
    for path in copy.glob("kernels/elastiq.realtime.guard-*o"):
        path.unlink()
        path.touch()
    monkeypatch.setenv("ELASTIQ_CACHE_DIR", str(copy))
    with Served(tmp_path) as service:
        service.process.terminate()
        log = service.process.stderr.read()
    assert log.count(".o is damaged") == log.count("Compiling elastiq.realtime.guard") == log.count("Compiling") == 1


def test_if_the_planner_dies_the_loop_brakes_and_leaves_the_servos_holding(tmp_path):
    with Served(tmp_path, chips=tmp_path / "chips") as service, under_way(service):
        service.process.kill()
        service.process.communicate(timeout=PATIENCE_S)  # its pipes close with the last of its children
        last = service.rows()[-1]
    assert (last["state"], last["alarm"]) == ("Idle", "26") and 1 < service.x_mm()[-1] < 90
    assert (
        ": off"
        in elastiq("release", "--simulate", env=os.environ | {"ELASTIQ_SIM_DIR": str(tmp_path / "chips")}).stdout
    )


@pytest.mark.parametrize("hold", [False, True])
def test_if_the_loop_dies_the_service_ends_as_after_any_crash(tmp_path, hold):
    (robot := tmp_path / "robot.toml").write_text(GANTRY.read_text() + f"hold_through_crash = {str(hold).lower()}\n")
    with Served(tmp_path, robot=robot, chips=tmp_path / "chips") as service, under_way(service):
        service.loop.kill()
        _, said = service.process.communicate(timeout=PATIENCE_S)
    assert service.process.returncode == 1 and "loop ended with signal 9" in said and "Traceback" not in said
    with Served(tmp_path, robot=robot, chips=tmp_path / "chips") as service, library.Client(service.socket) as client:
        assert client.status().enabled == hold
        with pytest.raises(RobotLocked, match="restarted" if hold else "M17 P1"):
            client.enable()


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
def test_a_signal_never_moves_a_held_robot(tmp_path, number):
    with Served(tmp_path) as service, under_way(service) as robot:
        robot.hold()
        eventually(lambda: robot.status().activity == "Hold:0")
        service.await_ticks(5)
        first = len(service.rows()) - 1
        service.signal_all(number)
        assert service.process.wait(PATIENCE_S) == 0 and "not released at park" in service.process.stderr.read()
    assert not np.ptp(service.x_mm(service.rows()[first:])) and not service.rows()[-1]["x_us"]


def test_the_log_says_where_a_signal_ended_a_stored_program(tmp_path):
    (tmp_path / "programs").mkdir()
    (tmp_path / "programs/slow.gcode").write_text("M17\nG1 X95 F180\nM18\n")
    with Served(tmp_path, robot=shutil.copy(GANTRY, tmp_path)) as service, library.Client(service.socket) as client:
        client.run("slow")
        service.await_x(1)
        service.process.terminate()
        assert "the program slow was cut short at line 2" in service.process.stderr.read()


def test_a_simulated_stop_switch_stops_the_robot_while_its_file_exists(tmp_path):
    (robot := tmp_path / "robot.toml").write_text(GANTRY.read_text() + "stop_gpio = 5\n")
    with Served(tmp_path, robot=robot, chips=tmp_path / "chips") as service, under_way(service) as client:
        (switch := tmp_path / "chips/input-5").touch()
        with pytest.raises(RobotStopped, match="input was pressed"):
            client.wait()
        with pytest.raises(RobotLocked, match="still pressed"):
            client.unlock()
        switch.unlink()
        service.await_ticks(3)
        client.unlock()
        assert client.status().alarm is None and service.x_mm()[-1] < 90


def test_a_stop_is_obeyed_while_a_signal_parks_the_robot(tmp_path):
    (robot := tmp_path / "robot.toml").write_text(
        GANTRY.read_text().replace("max_speed_dps = 300", "max_speed_dps = 4")
    )
    with Served(tmp_path, robot=robot) as service, Raw(service.socket) as host:
        assert host.ask("M17") + host.ask("G0 X90") + host.ask("M280 P0 S12") + host.ask("M400") == ["ok"] * 4
        service.process.terminate()
        eventually(lambda: service.rows()[-1]["state"] == "Parking")
        host.write(b"M112\n")
        assert service.process.wait(PATIENCE_S) == 0
    assert service.x_mm()[-1] > 5 and not service.rows()[-1]["x_us"]


def test_closing_the_terminal_of_send_stops_the_robot(tmp_path):
    (job := tmp_path / "job.nc").write_text("M17\nG1 X95 F180\n")
    keyboard, screen = os.openpty()
    with Served(tmp_path) as service, library.Client(service.socket, timeout=PATIENCE_S) as watcher:
        command = [*ELASTIQ, "send", job, "--to", service.socket]
        with subprocess.Popen(command, preexec_fn=lambda: os.login_tty(screen)) as sender:
            os.close(screen)
            service.await_x(1)
            os.close(keyboard)
        eventually(lambda: watcher.status().at_rest)
        assert sender.returncode != 0 and watcher.status().alarm_code == 3 and service.x_mm()[-1] < 90


class TestState:
    def test_offsets_outlast_a_restart(self, tmp_path):
        for lines in ["G10 L2 P1 X80", "G10 L2 P3 Y-1.5"], ["M17", "G0 X5", "M400"]:
            with Served(tmp_path, "--state", tmp_path / "state") as service, Raw(service.socket) as host:
                assert [host.ask(line) for line in lines] == [["ok"]] * len(lines)
                assert "[G56:0.000,-1.500,0.000]" in host.ask("$#")
                service.await_ticks(2)
        assert service.x_mm()[-1] == approx(85, abs=COUNT_MM)

    def test_a_simulation_keeps_nothing_unless_asked(self, tmp_path, monkeypatch):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
        with Served(tmp_path) as service, Raw(service.socket) as host:
            assert host.ask("G10 L2 P1 X80") + host.ask("M17") == ["ok", "ok"]
        assert not (tmp_path / "home").exists()

    def test_after_a_power_cut_enabling_is_refused_until_it_has_been_released_at_park(self, tmp_path):
        state = "--state", tmp_path / "state"
        with Served(tmp_path, *state) as service:
            under_way(service).close()
        for _ in range(2):  # a start and a clean stop do not make it forget
            with Served(tmp_path, *state) as service, library.Client(service.socket, timeout=PATIENCE_S) as robot:
                with pytest.raises(RobotLocked, match="M17 P1"):
                    robot.enable()
                service.process.terminate()
                service.process.wait(PATIENCE_S)
            assert not len(service.x_mm())
        for confirmed in True, False:
            with Served(tmp_path, *state) as service, library.Client(service.socket, timeout=PATIENCE_S) as robot:
                robot.enable(confirmed)
                robot.release()

    @pytest.mark.parametrize(
        ("damage", "words"),
        [
            (lambda text: "", "damaged"),
            (lambda text: text[:-9], "damaged"),
            (lambda text: text.replace("0.08", "0.03"), "damaged"),
            (lambda text: "\0" * len(text), "damaged"),
            (lambda text: json.dumps({"format": 2}), "newer Elastiq"),
        ],
    )
    def test_damaged_state_is_an_error_and_is_left_alone(self, tmp_path, damage, words):
        with Served(tmp_path, "--state", tmp_path / "state") as service, Raw(service.socket) as host:
            host.ask("G10 L2 P1 X80")
        (file,) = (tmp_path / "state").iterdir()
        file.write_text(damaged := damage(file.read_text()))
        result = elastiq("serve", GANTRY, "--simulate", "--state", tmp_path / "state")
        assert result.returncode == 1 and words in result.stderr and "delete this file" in result.stderr
        assert file.read_text() == damaged and "Traceback" not in result.stderr

    def test_two_services_do_not_share_a_folder(self, tmp_path):
        with Served(tmp_path, "--state", tmp_path / "state"):
            result = elastiq("serve", GANTRY, "--simulate", "--state", tmp_path / "state")
        assert result.returncode == 1 and "another service" in result.stderr


class TestTrace:
    def test_it_destroys_no_file_of_another_kind(self, tmp_path):
        (robot := tmp_path / "robot.toml").write_text(GANTRY.read_text())
        (tmp_path / "link.csv").symlink_to(robot)
        (tmp_path / "points.csv").write_text("x,y,z\n1,2,3\n")
        for name in "robot.toml", "link.csv", "points.csv":
            before = (tmp_path / name).read_text()
            result = elastiq("serve", robot, "--simulate", "--trace", tmp_path / name)
            assert result.returncode == 1 and "name" in result.stderr and (tmp_path / name).read_text() == before

    def test_that_of_a_crash_is_kept_through_the_restarts(self, tmp_path):
        with Served(tmp_path) as service:
            under_way(service).close()
        crash = service.trace.read_text()
        for _ in range(2):
            with Served(tmp_path):
                pass
        assert (tmp_path / "trace.csv.2").read_text() == crash
