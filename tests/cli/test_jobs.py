"""`elastiq check` and `elastiq send`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from pytest import approx

import elastiq
from elastiq.client.jobs import send_job
from elastiq.errors import InputError
from elastiq.programs.lines import BadLine
from elastiq.programs.survey import survey_job
from elastiq.robot.load import load_robot
from elastiq.service.offline import check_job
from tests.command import in_process
from tests.service.wire import GANTRY, PATIENCE_S, Raw, eventually, serving

ELASTIQ = [sys.executable, "-m", "elastiq"]
JOB = "; a job, größe 1!\nG21 G90\nG1 X20 F600\nG4 P1.5\nG1 Y10\n"


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "job.nc").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "job.nc"

    return write


def check(path, **options):
    return check_job(load_robot(GANTRY), path, **options)


def run(*arguments, text=""):
    return subprocess.run([*ELASTIQ, *arguments], input=text, capture_output=True, text=True, timeout=10 * PATIENCE_S)


@pytest.mark.parametrize(
    "saved",
    [
        JOB.replace("\n", "\r\n").encode("utf-8-sig"),
        JOB.replace("\n", "\r").encode("cp1252"),
        JOB.lower().replace(" ", "").strip(),
        "%\n\n" + JOB.replace("\nG", "\n\nN5 G") + "%\n\x1a",
        "N-1 M110 N-1*125\n" + JOB,
    ],
)
def test_a_job_reads_the_same_however_it_was_saved(write, saved):
    assert [line.code for line in survey_job(write(saved)).lines()] == ["G21G90", "G1X20F600", "G4P1.5", "G1Y10"]


def test_utf_16_is_refused_by_name(write):
    with pytest.raises(InputError, match="UTF-16"):
        check(write(JOB.encode("utf-16")))


def test_a_job_without_code_is_refused(write):
    with pytest.raises(InputError, match="no G-code"):
        check(write("%\n(nothing)\n"))


def test_check_gives_the_duration_and_every_tick(write):
    rows = []
    outcome = check(write(JOB), on_ticks=rows.append)
    assert (outcome.bad_line, outcome.lines, outcome.duration_s) == (None, 4, approx(2 + 1.5 + 1, abs=0.3))
    assert "no M17" in outcome.notes[0]
    assert np.concatenate(rows)[-1, :2] == approx((0.02, 0.01), abs=2e-5)
    assert sum(map(len, rows)) * outcome.period_s == approx(outcome.duration_s - 1.5)


def test_check_gives_the_first_bad_line_and_the_way_there(write):
    rows = []
    outcome = check(write(JOB + "G1 Z500\nG1 X1,5\n"), on_ticks=rows.append)
    assert (outcome.bad_line.number, outcome.bad_line.text) == (6, "G1 Z500")
    assert outcome.refused_move.targets[0].xyz == approx((0.02, 0.01, 0.5))
    assert np.concatenate(rows)[-1, :3] == approx((0.02, 0.01, 0), abs=2e-5)


@pytest.mark.parametrize(
    ("job", "number", "words"),
    [
        ("G0 X1\nM17\n", 1, "servos are off"),
        ("M17\nM18\nG0 X1\n", 3, "servos are off"),
        ("G0 X1\nG0 X2 !\n", 2, "U+0021"),
        ("G0 X1\n;" + "x" * 5000, 2, "1024"),
        ("G0 X1\n$c\n", 2, "dry run"),
        ("M112\n", 1, "emergency"),
        ("M21\nG0 X30\n", 1, "Mirobot"),
    ],
)
def test_what_check_refuses(write, job, number, words):
    bad_line = check(write(job)).bad_line
    assert bad_line.number == number and words in bad_line.reason


def test_check_keeps_nothing_of_the_lines_behind_it(write):
    blocks = []
    job = write("F6000\n" + ("G1 X0\nG1 X1\n" * 500 + "M400\n") * 4)
    check(job, on_ticks=lambda _: blocks.append(sys.getallocatedblocks()))
    assert len(blocks) >= 4 and blocks[-1] - blocks[0] < 1000  # over 3000 lines


def test_the_check_command(write):
    good, bad = run("check", GANTRY, write(JOB)), in_process("check", GANTRY, write(JOB + "G1 X1,5"))
    assert good.returncode == 0 and "4 lines of code run in 4." in good.stdout
    assert bad.returncode == 1 and "job.nc, line 6: a number has a decimal comma" in bad.stderr


def test_a_sent_job_starts_from_the_default_modes_and_ends_at_a_refusal(tmp_path, write):
    with serving(tmp_path) as bench, elastiq.Client(bench.socket) as robot:
        robot.send("M17 G20 G91")
        with pytest.raises(BadLine, match=r"line 3: .*\n +G0 Z500"):
            send_job(robot, write("G0 X5\n\nG0 Z500\n$X\nG0 Y5\n"))
        eventually(lambda: bench.controller.loop.at_rest)
        assert bench.joints[:3] == approx((5, 0, 0), abs=0.02)


def test_a_job_pauses_at_rest(tmp_path, write):
    with serving(tmp_path) as bench, elastiq.Client(bench.socket) as robot:
        paused_at = []
        send_job(robot, write("M17\nG0 X5\nM00\nG0 X9\n"), on_pause=lambda: paused_at.append(bench.joints[0]))
        assert [*paused_at, bench.joints[0]] == approx([5, 9], abs=0.02)


def test_the_send_command(tmp_path, write):
    with serving(tmp_path) as bench:
        refused = run("send", write(JOB), "--to", bench.links.serial_path)
        assert refused.returncode == 1 and "line 3: the servos are off" in refused.stderr
        assert "add --unlock" in in_process("send", write(JOB), "--to", bench.socket).stderr
        piped = run("send", "--to", bench.socket, text="?\n$X\nM114\nG7\nM17\n")
        assert piped.returncode == 1 and "line 4: G7" in piped.stderr and "X:0.000 Y:0.000" in piped.stdout
        assert (
            run("send", write(JOB.replace("P1.5", "P0")), "--unlock", "--enable", "--to", bench.socket).returncode == 0
        )
        assert bench.controller.loop.at_rest and bench.joints[:2] == approx((20, 10), abs=0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_send_stops_the_robot(tmp_path, write, number):
    with serving(tmp_path) as bench:
        with subprocess.Popen([*ELASTIQ, "send", write("M17\nG1 X90 F3\n"), "--to", bench.socket]) as process:
            eventually(lambda: bench.joints[0] > 0.01)
            process.send_signal(number)
        eventually(lambda: bench.controller.loop.at_rest)
        assert process.returncode == 130 and bench.joints[0] < 80


def test_the_prompt(tmp_path):
    keyboard, screen = os.openpty()
    with serving(tmp_path) as bench, Raw(keyboard) as user, Raw(screen):
        with subprocess.Popen([*ELASTIQ, "send", "--to", bench.socket], stdin=screen, stdout=screen) as process:
            assert user.until("gantry")[-1].startswith("gantry (simulated)")
            user.write(b"g0 x5\n")
            user.until(".*refused: the servos are off")
            user.write(b"$x\nm17\ng0 x5\nm400\n?\n")
            user.until(r".*head: X5\.000")
            user.until("ok")
            eventually(lambda: psutil.Process(process.pid).status() == "sleeping")  # readline misses an earlier signal
            process.terminate()  # as Ctrl-C: it stops the robot and stays
            user.until(".*stopped")
            eventually(lambda: (user.write(b"\x04"), process.poll() is not None)[1])
        assert process.returncode == 0


@pytest.mark.parametrize("stop", [b"\x18", b"M112\n"])
@pytest.mark.parametrize(
    "job", ["G1 X90 F3\n", "G1 X90 F3\n" + "G91 G1 Y1 F600\n" * 40, "G1 X90 F3\nG4 P0\n$H\nG0 Y9\n"]
)
def test_send_fails_a_job_that_another_link_stopped_and_unlocked(tmp_path, write, job, stop):
    with serving(tmp_path) as bench, Raw(bench.socket) as other:
        command = [*ELASTIQ, "send", write(f"M17\n{job}"), "--to", bench.links.serial_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            eventually(lambda: bench.joints[0] > 0.01)
            other.write(stop + b"$X\n")
            assert "done" not in process.communicate(timeout=PATIENCE_S)[0]
        assert process.returncode == 1 and not bench.path[:, 1].any()


def test_the_prompt_takes_a_stop_while_a_line_is_waiting(tmp_path):
    keyboard, screen = os.openpty()
    with serving(tmp_path) as bench, Raw(keyboard) as user, Raw(screen):
        with subprocess.Popen([*ELASTIQ, "send", "--to", bench.socket], stdin=screen, stdout=screen) as process:
            user.until("gantry")
            user.write(b"m17\ng1 x90 f2\nm400\n$x\ng0 y9\n!\n")
            eventually(lambda: bench.controller.loop.held)
            user.write(b"m112\n")
            user.until(".*refused")
            eventually(lambda: (user.write(b"\x04"), process.poll() is not None)[1])
        assert bench.controller.alarm.code == 20 and not bench.path[:, 1].any()


def test_a_job_is_read_once_ahead_and_once_to_run(write, monkeypatch):
    path, opened, real_open = write(JOB), [], Path.open
    monkeypatch.setattr(Path, "open", lambda file, *how, **more: opened.append(file) or real_open(file, *how, **more))
    assert check(path).lines == 4
    assert opened.count(path) == 2
