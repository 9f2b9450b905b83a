"""A held jog key goes to the edge of reach, and stops there."""

import numpy as np
import pytest

from elastiq.gcode.numbering import frame
from elastiq.motion.planner import Planner
from tests.service.rig import desk_tips, write_desk
from tests.service.wire import GANTRY, Bench

UNIT = {"X": (1, 0, 0), "Y": (0, 1, 0), "Z": (0, 0, 1)}


def settings_of(host):
    return {int(name[1:]): float(value) for name, value in (line.split("=") for line in host.ask("$$")[:-1])}


def gsender(host, axis, sign):
    assert settings_of(host)[20] == 0  # with 1 it aims at a box on the negative side of the origin
    return [f"$J=G21G91 {axis}{sign * 10000} F3000"]


def candle(host, axis, sign):
    settings = settings_of(host)
    assert settings[20] == 0
    x, y, z = np.multiply(UNIT[axis], sign * settings[130 + "XYZ".index(axis)])
    return [f"$J=G21G91X{x:.3f}Y{y:.3f}Z{z:.3f}F3000"]


def ugs(host, axis, sign):
    return [f"$J=G21G91{axis}{sign * 6.5}F3000"] * 40


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("axis", UNIT)
@pytest.mark.parametrize("key", [gsender, candle, ugs])
def test_it_goes_straight_to_the_limit_and_can_come_back(bench, host, key, axis, sign):
    start, way = np.array([-90, 40, 0]), np.multiply(UNIT[axis], sign)
    host.do("G0 X-90 Y40", "M400")
    first = len(bench.path)
    said = host.ask(*key(host, axis, sign))
    assert any("stops at the edge" in line and f"joint {axis.lower()}" in line for line in said)
    assert 99.7 < bench.settle() @ way < 100
    assert np.abs(np.cross(bench.path[first:, :3] - start, way)).max() < 0.01

    reason, answer = host.ask(key(host, axis, sign)[0])
    assert answer == "error:15" and f"joint {axis.lower()}" in reason and host.state() == "Idle"
    host.do(f"$J=G91 {axis}{-sign * 10} F3000")
    assert 89.7 < bench.settle() @ way < 90


def test_an_arm_stops_just_short_of_full_stretch(tmp_path):
    bench = Bench(write_desk(tmp_path))
    host = bench.connect()
    host.do("M17", "M400")
    assert host.acks("$J=G21G91 X10000 F3000") == ["ok"]
    tip_mm = 1000 * desk_tips(np.radians(bench.settle()))
    assert 249.7 < np.linalg.norm(tip_mm - (0, 0, 60)) < 250 and tip_mm[1:] == pytest.approx((0, 180), abs=0.05)
    host.do("$J=G91 X-50 F3000")


@pytest.mark.parametrize(
    "line", ["$J=G21G91 X3000 Y3000 F1000", "$J=G20G91 X10000 Y10000 F40", "$J=G91 X9999 Y9999 F90"]
)
def test_diagonals_inches_and_slow_feeds_reach_the_edge_too(bench, host, line):
    host.do("G0 X70 Y90", "M400")
    assert host.acks(line) == ["ok"]
    assert bench.settle() == pytest.approx((79.85, 99.85, 0), abs=0.15)


@pytest.mark.parametrize(("degrees", "end"), [(10000, 170), (300, 170), (-10000, -39.8), (-300, -39.8), (90, 90)])
def test_a_turning_key_sets_off_its_own_way(tmp_path, degrees, end):
    text = GANTRY.read_text().replace('tip = "z"\ngoal = "position"', 'tip = "hook"\ngoal = "pose"')
    turntable = '[joints.hook]\nparent = "z"\naxis = [0, 0, 1]\nrange = [-40, 178]\n'
    (robot := tmp_path / "r.toml").write_text(
        text.replace("[0, 1000], [90, 2000]", "[-40, 500], [178, 2500]") + turntable
    )
    bench = Bench(robot)
    assert bench.connect().acks("M17", f"$J=G91 C{degrees} F6000") == ["ok", "ok"]
    bench.settle()
    assert bench.joints[3] == pytest.approx(end, abs=0.1)


def test_letting_go_stops_it_on_the_way(bench, host):
    assert host.acks("$J=G21G91 X10000 F3000") == ["ok"]
    bench.tick(25)
    host.write(b"\xc2\x85")
    assert 15 < bench.settle()[0] < 35 and host.state() == "Idle"


def test_letting_go_during_the_search_moves_nothing_and_is_no_error(bench, host, monkeypatch):
    plan, calls = Planner.plan_quickly, []

    def let_go_once(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            host.write(b"\x85")
        return plan(*arguments)

    monkeypatch.setattr(Planner, "plan_quickly", let_go_once)
    assert host.ask("$J=G21G91 X10000 F3000") == ["ok"] and len(calls) > 3
    assert not bench.settle().any()


def test_a_jog_to_a_place_and_a_programs_step_are_refused_whole(bench, host):
    assert host.acks("$J=X101 F600", "$J=G91 G53 X101 F600") == ["error:15"] * 2
    reason, answer = host.ask(frame(1, "M110 P1"), frame(2, "$J=G21G91X101F600"))[1:]
    assert "joint x" in reason and answer.startswith("ok N2 E15")
    assert not bench.settle().any()
