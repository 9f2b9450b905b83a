import os
import re
import signal
import subprocess
import sys
import tomllib

import pytest

from elastiq.calibrate.editor import RobotEditor, new_points
from elastiq.errors import InputError
from elastiq.robot.load import load_robot
from tests.calibrate.arms import copy_preset

# Forks once for each call into C that a save makes, and kills the child as that call returns.
KILLED_SAVES = """
import itertools, os, signal, sys
from pathlib import Path
from elastiq.calibrate.editor import RobotEditor
path = Path(sys.argv[1])
old, editor = path.read_bytes(), RobotEditor(path)
draft = editor.draft({("servos", "base", "nominal"): False})
for step in itertools.count():
    if (child := os.fork()) == 0:
        calls = itertools.count()
        def watch(frame, event, function):
            touches_files = event == "c_return" and function.__name__ in TOUCHING
            if touches_files and next(calls) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(watch)
        editor.save(draft)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    backups = [backup.read_bytes() == old for backup in path.parent.glob("*.bak")]
    print(status, {old: "old", draft.text.encode(): "new"}.get(path.read_bytes(), "torn"), backups)
    for file in path.parent.iterdir():
        file.unlink()
    path.write_bytes(old)
    if status == 0:
        break
"""
TOUCHING = {"open", "write", "flush", "fsync", "fchmod", "fchown", "close", "__exit__", "replace", "unlink", "stat"}


def test_a_kill_at_any_point_of_a_save_leaves_the_old_file_or_the_new(tmp_path):
    script = KILLED_SAVES.replace("TOUCHING", repr(TOUCHING))
    arguments = [sys.executable, "-u", "-c", script, copy_preset("mearm", tmp_path)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    outcomes = subprocess.run(
        arguments, capture_output=True, text=True, check=True, env=environment
    ).stdout.splitlines()
    killed = -signal.SIGKILL
    assert len(outcomes) > 20
    assert set(outcomes) == {f"{killed} old []", f"{killed} old [True]", f"{killed} new [True]", "0 new [True]"}


def test_a_save_keeps_comments_line_endings_and_edits_made_meanwhile(tmp_path):
    path = copy_preset("eezybotarm", tmp_path)
    editor = RobotEditor(path)
    edited = path.read_text().replace("[61.5, 2106]]", "[61.5, 2106]]  # my own note, 20°").replace("\n", "\r\n")
    path.write_bytes(edited.encode())
    editor.save(editor.draft(new_points(editor.robot.servos[0], [50.123, -50], [900.004, 2000])))
    expected = edited.replace("[[-61.5, 838], [61.5, 2106]]", "[[-50, 2000], [50.12, 900]]")
    assert path.read_bytes().decode() == expected and editor.backup.read_bytes().decode() == edited
    second = RobotEditor(path)
    second.save(second.draft({("servos", "base", "nominal"): False}))
    assert second.backup != editor.backup and editor.backup.read_bytes().decode() == edited


def test_a_copy_is_amended_under_its_own_name(tmp_path):
    path = copy_preset("hexapod", tmp_path)
    before, editor = path.read_text(), RobotEditor(path)
    for servo in editor.robot.servos[3:5]:
        changes = new_points(servo, servo.degrees, [2010, 990]) | {("servos", servo.name, "nominal"): False}
        editor.save(editor.draft(changes))
    assert [servo.nominal for servo in load_robot(path).servos[:6]] == [True, True, True, False, False, True]
    assert load_robot(path).servos[4].pulses_us == (2010, 990)
    assert re.findall("#.*", before) == re.findall("#.*", path.read_text())


JOINTS = "format = 1\njoints.j = { axis = [0, 0, 1] }\nlimbs.arm.tip = 'j'\nboards = { main = {} }\n"
POINTS = "points = [[-90, 500], [90, 2500]]"


@pytest.mark.parametrize(
    "servos",
    [
        f"servos = {{ j = {{ channel = 0, {POINTS} }} }}",
        f"servos.j.channel = 0\nservos.j.{POINTS}",
        f"[servos]\nj = {{ channel = 0, {POINTS} }}",
        f"[servos.j]\nchannel = 0\n{POINTS}\n[motion]\n[servos.g]\nchannel = 1\n{POINTS}",
        f"[servos.j]\nchannel = 0\n{POINTS}\n[servos.j.joints]\nj = 1\n[poses.up]\nj = 50",
        f"poses.up.j = 50\nservos.j.channel = 0\nservos.j.{POINTS}",
    ],
)
def test_every_way_of_writing_a_table_can_be_edited(tmp_path, servos):
    (path := tmp_path / "robot.toml").write_text(JOINTS + servos)
    editor = RobotEditor(path)
    changes = new_points(editor.robot.servos[0], [10, 80], [600, 1400])
    changes |= {("servos", "j", "backlash_deg"): 1, ("boards", "main", "oscillator_hz"): 26_000_000}
    draft = editor.draft(changes)
    assert draft.robot.servos[0].pulses_us == (600, 1400) and draft.robot.boards["main"].oscillator_hz == 26e6
    assert tomllib.loads(draft.text)["poses"]["park"]["j"] == pytest.approx(10.5, abs=0.2)
    assert "Pose park is now out of range" in draft.mended_poses[0]


def test_a_preset_is_not_changed():
    with pytest.raises(InputError, match="elastiq init"):
        RobotEditor("braccio")
