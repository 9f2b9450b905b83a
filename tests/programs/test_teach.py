import os
import subprocess
import tomllib

import pytest

from elastiq import Client
from elastiq.robot.load import load_robot
from elastiq.service.live_start import read_start
from elastiq.service.offline import check_job
from elastiq.service.trace import open_trace
from tests.command import in_process
from tests.programs import recipe
from tests.service.processes import ELASTIQ, elastiq
from tests.service.wire import GANTRY, Raw, eventually, serving


@pytest.fixture
def gantry(tmp_path):
    (path := tmp_path / "robot.toml").write_text(GANTRY.read_text())
    with serving(tmp_path, path) as bench:
        bench.file = path
        bench.teach = lambda keys: in_process("teach", path, "--to", bench.socket, input=keys)
        yield bench


def test_the_recipe_stacks_three_blocks(tmp_path):
    path, program = tmp_path / "robot.toml", tmp_path / "programs/stack.gcode"
    assert elastiq("init", path, "--preset", "braccio").returncode == 0
    program.parent.mkdir()
    program.write_text(recipe.PROGRAM)
    with serving(tmp_path, path, tick_s=0.0002) as bench:
        done = elastiq("teach", path, "--to", bench.socket, input=recipe.keys())
        assert done.returncode == 0, done.stderr
        path.write_text(path.read_text() + recipe.BUTTON)
        robot = load_robot(path)
        with open_trace(tmp_path / "trace.csv", robot) as trace:
            start, _ = read_start(robot, str(bench.socket), 115200)
            assert check_job(robot, program, start=start, trace=trace).bad_line is None
        assert recipe.stacks_built((tmp_path / "trace.csv").read_text()) == 1
        done = elastiq("check", path, program, "--to", bench.socket)
        assert done.returncode == 0, done.stderr
        with Client(bench.socket) as client:
            assert client.programs() == ["stack"]
            client.run("stack")
            assert client.status().program == "stack"
            assert not client.wait().enabled


def test_poses_are_saved_beside_the_files_comments_and_work_at_once(gantry):
    done = gantry.teach("e3ww\x1b[D2ffjjj..PGrip\n3wpabove\nwpGRIP\ny\nwpabove\nn\n")
    assert done.returncode == 0, done.stderr
    text = gantry.file.read_text()
    assert text.startswith(GANTRY.read_text())
    poses = tomllib.loads(text)["poses"]
    assert (poses["Grip"], poses["above"]) == ({"x": 40, "y": 10, "z": -2}, {"x": 30, "y": 10, "z": -2})
    assert gantry.teach("mabove\n").returncode == 0
    assert gantry.joints.tolist() == [30, 10, -2, 2]


def test_frames_take_free_codes_and_are_used_by_name(gantry):
    done = gantry.teach("e3wkakskfirst\n" + "rkwkaksecond\n")
    assert done.returncode == 0, done.stderr
    assert tomllib.loads(gantry.file.read_text())["frames"] == {"first": {"code": "G54"}, "second": {"code": "G55"}}
    with Raw(gantry.socket) as host:
        assert [host.ask(line)[-1] for line in ("$USE=second", "G0 X5 Y0 Z0", "M400")] == ["ok"] * 3
        assert gantry.joints[:3].tolist() == pytest.approx([5, 10, 10], abs=0.01)


def test_a_named_frame_whose_place_is_not_known_is_refused(gantry, tmp_path):
    assert gantry.teach("e3wkakskfirst\n").returncode == 0
    (job := tmp_path / "job.gcode").write_text("$USE=first\nG0 X5 Y0 Z0\n")
    robot = load_robot(gantry.file)
    assert check_job(robot, job, start=read_start(robot, str(gantry.socket), 115200)[0]).bad_line is None
    bad_line = check_job(robot, job).bad_line
    assert bad_line.number == 1 and "the frame first is not known" in bad_line.reason


def test_a_job_that_names_none_of_several_frames_is_told_which_it_has(gantry, tmp_path):
    assert "not in this one" not in gantry.teach("e3wkaksktray\n").stdout
    assert "runs in G54, not in this one" in gantry.teach("3rkwkaksheet\n").stdout
    robot, job = load_robot(gantry.file), tmp_path / "job.gcode"
    start, _ = read_start(robot, str(gantry.socket), 115200)
    for opening, count in ("", 1), ("$USE=tray", 0), ("$USE=sheet", 0), ("G55", 0):
        job.write_text(f"{opening}\nG0 X5 Y0 Z1\nG0 X6\n")
        notes = "".join(check_job(robot, job, start=start).notes)
        assert notes.count("runs in the frame tray; for another, begin it with $USE=sheet") == count


def test_a_file_that_changed_under_the_service_asks_for_a_restart(gantry):
    gantry.file.write_text(GANTRY.read_text().replace("[-100, 100]", "[-99, 100]"))
    assert "when it started. Restart the service" in gantry.teach("q").stderr


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("w", "servos are off"),
        ("e3" + "w" * 11, "head"),
        ("ejjj,", "hook"),
        ("eppark\n", "another name"),
        ("epmy pose\n", "cannot be a name"),
        ("ekkksheet\n", "point"),
        ("emnowhere\n", "no pose"),
    ],
)
def test_a_mistake_is_explained_and_saves_nothing(gantry, keys, reason):
    done = gantry.teach(keys)
    assert done.returncode != 0
    assert reason in done.stderr
    assert "Traceback" not in done.stderr
    assert gantry.file.read_text() == GANTRY.read_text()


def test_on_a_terminal_a_held_key_queues_little_and_a_refusal_ends_nothing(gantry):
    terminal, far_end = os.openpty()
    command = [*ELASTIQ, "teach", gantry.file, "--to", gantry.socket]
    with Raw(terminal) as user, subprocess.Popen(command, stdin=far_end, stdout=far_end) as process:
        os.close(far_end)
        user.until("l +next limb")
        user.write(b"w")
        user.until(".*Press e")
        user.write(b"e3" + b"w" * 9 + b"q")  # as if it repeated faster than any keyboard
        user.until(r"[^\n]*step 10$")
        assert process.wait(60) == 0
    eventually(lambda: gantry.controller.loop.at_rest)
    assert gantry.joints[0] < 90


@pytest.mark.parametrize(("answer", "frames"), [("n\n", []), ("y\nsheet\n", ["sheet"])])
def test_a_third_point_on_the_wrong_side_is_questioned(gantry, answer, frames):
    done = gantry.teach(f"e3kwkdk{answer}")
    assert done.returncode == 0 and "to the right of the +X edge" in done.stdout
    assert list(tomllib.loads(gantry.file.read_text()).get("frames", {})) == frames
