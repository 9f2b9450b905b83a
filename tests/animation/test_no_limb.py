import math
import re

import pytest

from elastiq import Client
from elastiq.calibrate import closing, drive
from elastiq.calibrate.editor import RobotEditor
from elastiq.errors import InputError
from elastiq.robot.load import load_robot
from tests.animation.puppet import HEAD, TICK_S, assert_within_limits, enabled, ticks_to_rest
from tests.service.processes import elastiq
from tests.service.rig import Rig, write_desk
from tests.service.wire import GANTRY, serving


def test_every_query_has_an_answer():
    bench, host = enabled()
    assert host.acks("$$", "$#", "$G", "$I", "$START", "M114", "M115", "$H", "G28", "G92.1") == ["ok"] * 10
    host.do("$MOVE=jaw:10", "M280 P2 S-20")
    assert bench.settle().tolist() == [10, 0, -20]
    host.write("?")
    assert host.read()[0].startswith("<Idle|MPos:0.000,0.000,0.000|Bf:16,128|")


@pytest.mark.parametrize(
    "line", ["G0 X1", "G1 L1 Y1 F60", "G2 I5 F60", "G28 Z0", "G92 X0", "G10 L2 P1 X1", "G102 X1", "$J=G91 X1 F60"]
)
def test_places_are_refused_with_the_mend(line):
    said = " ".join(enabled()[1].ask(line))
    assert "has no limb" in said
    assert "error:" in said


def test_client(tmp_path):
    with serving(tmp_path, HEAD) as bench, Client(bench.socket) as robot:
        robot.enable()
        robot.pose("yawn")
        status = robot.wait()
        assert (status.tips, status.joints["jaw"]) == ({}, pytest.approx(math.radians(40)))
        with pytest.raises(InputError, match="has no limb"):
            robot.move([0, 0, 0])


def test_teach_lists_only_the_keys_that_work(tmp_path):
    (path := tmp_path / "head.toml").write_text(HEAD.read_text())
    with serving(tmp_path, path) as bench:
        done = elastiq("teach", path, "--to", bench.socket, input="?")
    assert (done.returncode, done.stdout.count("next servo")) == (0, 2)
    assert not re.search(r"\b([XYZ]|slope|limb|frame|mm)\b", done.stdout)


def test_calibration_ends_with_a_look_at_each_pose(monkeypatch):
    asked = []
    monkeypatch.setattr(closing, "ask", asked.append)
    monkeypatch.setattr(drive, "ask", lambda _: "")
    monkeypatch.setattr(drive, "GENTLE_DPS", 400)
    closing.closing_check(RobotEditor(HEAD), simulate=True)
    assert ["park" in asked[0], "yawn" in asked[1]] == [True, True]


def test_joints_with_no_limb_still_drive_their_servos(tmp_path):
    path = write_desk(tmp_path)
    path.write_text(path.read_text().partition("[limbs.arm]")[0])
    assert Rig(load_robot(path)).enabled().pulses_us[-1] == pytest.approx([1500, 1500, 1553], abs=3)


@pytest.mark.parametrize(
    ("robot", "line"), [(HEAD, "$MOVE=jaw:0@3"), (HEAD, "M280 P0 S0 T3000"), (GANTRY, "$POSE=park@3")]
)
def test_a_timed_move_to_where_it_is_takes_its_time(robot, line):
    bench, host = enabled(robot)
    host.do(line)
    assert len(ticks_to_rest(bench)) - 1 == round(3 / TICK_S)


def test_a_wait_between_moves_keeps_the_limits_and_stops_its_clock_on_hold():
    bench, host = enabled()
    host.do("$MOVE=neck:10", "$MOVE=neck:10@1", "$MOVE=neck:20")
    bench.run_until(lambda: bench.joints[2] == 10)
    host.write("!")
    bench.tick(100)
    host.write("~")
    assert bench.settle()[2] == 20
    assert 150 <= (bench.path[:, 2] == 10).sum() <= 153
    assert_within_limits(bench.controller.robot, bench.path)
