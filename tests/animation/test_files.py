import contextlib
import json
import math
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from elastiq import Client
from elastiq.client.animations import send_animation
from elastiq.client.errors import TargetRefused
from elastiq.errors import InputError
from elastiq.robot.load import load_robot
from elastiq.service.offline import check_job
from elastiq.view.driver import Driver
from elastiq.view.progress import Run
from elastiq.view.rehearsal import rehearse
from tests.animation.puppet import HEAD
from tests.service.processes import ELASTIQ, elastiq
from tests.service.wire import eventually, serving
from tests.support import ROOT

EASE = (1 - np.cos(np.linspace(0, np.pi, 31))) / 2
JAW_DEG, NECK_DEG = 36 * EASE, 30 * EASE
JAW_US, NECK_US = np.rint(1000 + JAW_DEG * 500 / 45), np.rint(1500 + 10 * NECK_DEG)


def checked(folder, name, content, unit=None):
    (path := folder / name).write_text(content if isinstance(content, str) else json.dumps({"fps": 30} | content))
    batches = []
    outcome = check_job(load_robot(HEAD), path, batches.append, unit=unit)
    if outcome.bad_line:
        raise InputError(str(outcome.bad_line))
    return np.degrees(np.vstack(batches)), outcome


def by_frame(jaw, neck):
    return {"positions": [{"0": a, "3": b} for a, b in zip(jaw.tolist(), neck.tolist(), strict=True)]}


def by_servo(jaw, neck):
    return {
        "servos": {"9": {"name": "Jaw", "positions": list(jaw)}, "3": {"name": "Bone.001", "positions": list(neck)}}
    }


def by_bone(jaw, neck):
    return {"positions": {"Jaw": [f"{value:.0f}" for value in jaw], "Neck": [f"{value:.0f}" for value in neck]}}


@pytest.mark.parametrize("shape", [by_frame, by_servo, by_bone])
@pytest.mark.parametrize(
    ("jaw", "neck", "reading"),
    [
        (JAW_US, NECK_US, "microseconds"),
        (np.rint(JAW_US / 4.88), np.rint(NECK_US / 4.88), "counts"),
        (np.rint(JAW_DEG), np.rint(NECK_DEG), "degrees"),
    ],
)
def test_each_shape_and_unit_of_blenders_export(tmp_path, shape, jaw, neck, reading):
    path, outcome = checked(tmp_path, "a.json", shape(jaw, neck))
    assert reading in outcome.notes[-1]
    assert path[-1] == pytest.approx([36, 0, 30], abs=0.25)
    assert path[-27] == pytest.approx([18, 0, 15], abs=1.2)


def test_positions_that_fit_two_units_need_the_option(tmp_path):
    (robot := tmp_path / "wide.toml").write_text(HEAD.read_text().replace("[45, 1500]", "[270, 1500]"))
    (job := tmp_path / "a.json").write_text('{"fps": 24, "positions": [{"0": 250}]}')
    assert "could be the board's counts or the degrees" in check_job(load_robot(robot), job).bad_line.reason
    assert check_job(load_robot(robot), job, unit="deg").bad_line is None


@pytest.mark.parametrize(
    "text",
    [
        "time,jaw\n0,0\n0.5,20\n",
        "Take 3\nFrame;Time (ms);JAW;notes\n1;0;0;shut\n2;500;20,0;open\n",
        f"t\tjaw_rad\n0\t0\n.5\t{math.radians(20)}\n",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    path, _ = checked(tmp_path, "a.CSV", text)
    assert (len(path), path[-1].round(6).tolist()) == (26, [20, 0, 0])


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "time,jaw,nek\n0,0,0\n", "'nek' is not a joint"),
        ("a.csv", "time\n0\n", "no column for a joint"),
        ("a.csv", "frame,jaw\n0,0\n", "no column time"),
        ("a.csv", "time,jaw\n0,0\n1,0\n1,5\n", "line 4 has the time 1 s"),
        ("a.json", "[1, 2", "not Blender Servo Animation's JSON"),
        ("a.json", {"fps": 0}, "fps"),
        ("a.json", {}, "no positions"),
        ("a.json", {"positions": {"jaw": [1, 2], "neck": [1]}}, "different numbers of frames"),
        ("a.json", {"positions": [{"0": 1000}, {"1": 1000}]}, "first frame has no position for servo 1"),
        ("a.json", {"positions": [{"2": 1000}]}, "no servo with the ID 2; choose from jaw (0), eyes (1), neck (3)"),
        ("a.json", {"positions": [{"0": 1000}] * 15 + [{"0": 1600}]}, "at 0.5 s, servo jaw would be at 1600"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, name, content, words):
    with pytest.raises(InputError, match=re.escape(words)):
        checked(tmp_path, name, content)


def test_a_client_follows_and_cancels_keys_and_can_then_play_others(tmp_path):
    with serving(tmp_path, HEAD) as bench, Client(bench.links.serial_path) as robot:
        robot.enable()
        robot.play([0, 3000], {"neck": [0, 1]})
        eventually(lambda: robot.status().played_s > 1)
        robot.cancel()
        status = robot.wait()
        assert (status.played_s, status.state) == (None, "Idle")
        assert status.joints["neck"] < 0.5
        (job := tmp_path / "a.json").write_text(json.dumps({"fps": 30} | by_frame(JAW_US, NECK_US)))
        send_animation(robot, job)
        assert bench.joints.tolist() == [36, 0, 30]
        for times, joints in [([0, 0], {"jaw": [0, 0]}), ([0], {"jaw": [0, 0]}), ([0], {"jaw": [math.nan]}), ([], {})]:
            with pytest.raises(InputError):
                robot.play(times, joints)
        with pytest.raises(TargetRefused, match="servo neck would need"):
            robot.play([0, 0.1], {"neck": [0, 1]})


def test_the_view_runs_one_as_a_job(tmp_path):
    (job := tmp_path / "a.csv").write_text("time,jaw\n0,0\n0.5,20\n")
    with serving(tmp_path, HEAD) as bench, Client(bench.socket) as robot:
        robot.enable()
        with contextlib.closing(Driver(robot, 0.001)) as driver:
            Run(driver, job.name, job, rehearse(bench.controller.robot, job), 100).send(robot)
        assert bench.joints.tolist() == [20, 0, 0]


def test_the_manuals_recipe(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/animation.md").read_text(), re.DOTALL))
    (tmp_path / "head.toml").write_text(blocks["toml"])
    (tmp_path / "hello.csv").write_text(blocks["csv"])
    check, serve, send = (shlex.split(line, comments=True)[1:] for line in blocks["sh"].splitlines())
    here = {"cwd": tmp_path, "env": os.environ | {"ELASTIQ_SIM_DIR": ""}}
    assert "7 keys run in 2.0" in elastiq(*check, **here).stdout
    with subprocess.Popen([*ELASTIQ, *serve, "--trace", "t.csv"], stdout=subprocess.PIPE, text=True, **here) as service:
        try:
            next(line for line in service.stdout if line.startswith("socket: "))
            assert elastiq(*send, **here).stdout.endswith("hello.csv: done\n")
            subprocess.run([sys.executable, "-c", blocks["python"]], check=True, timeout=60, **here)
        finally:
            service.terminate()
    rows = np.genfromtxt(tmp_path / "t.csv", delimiter=",", names=True)
    assert (np.diff(rows["jaw_us"] > 1300)).sum() == 6  # it opens three times
    assert np.nanmax(rows["neck_us"]) == pytest.approx(1800, abs=2.5)


def test_the_demo_swings_a_robot_with_no_limb(tmp_path):
    (robot := tmp_path / "quick.toml").write_text(HEAD.read_text().partition("[servos.neck]")[0])
    assert elastiq("demo", robot).stdout.endswith("Passed.\n")
