"""A sender that stops sending stops the robot, and holding `ok` back to that end costs no speed."""

import cmath
import math

import numpy as np
import pytest

from elastiq.control import mover
from tests.senders.judging import near
from tests.service.wire import GANTRY, Bench
from tests.support import sized


def circle(sides, count):
    return [15 * (cmath.rect(1, 2 * math.pi * index / sides) - 1) for index in range(1, count)]


def zigzag(width_mm, count):
    return [complex(-(index % 2) * width_mm, index * 0.02) for index in range(1, count)]


JOBS = {
    "long sides": ("G1 F600", circle(12, 30)),
    "circle": ("G1 F3000", circle(200, 400)),
    "fine circle": ("G1 F6000", circle(1000, 1500)),
    "huge feed": ("G1 F1000000", circle(300, 900)),
    "rapids": ("G0", circle(200, 500)),
    "zigzag": ("G1 F3000", zigzag(0.2, 120)),
    "rapid zigzag": ("G0", zigzag(2, 50)),
    "tiny zigzag": ("G1 F3000", zigzag(0.01, 300)),
}


def send(robot, job, percent):
    """Returns the bench, and the time of each move's `ok`."""
    bench, (mode, points) = Bench(robot), JOBS[job]
    host = bench.connect()
    host.do("M17", "$POSE=ready" if robot == "braccio" else "G28", "M400", "G92 X0 Y0", f"M220 S{percent}", mode)
    acked_s = []
    for point in points:
        host.do(f"X{point.real:.3f} Y{point.imag:.3f}")
        acked_s.append(bench.now)
    return bench, acked_s


@pytest.mark.parametrize("percent", sized([10, 100, 200], [100, 200]))
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("robot", [GANTRY, "braccio"], ids=["gantry", "braccio"])
def test_16_moves_or_a_second_run_on_and_no_speed_is_lost(robot, job, percent, monkeypatch):
    bench, acked_s = send(robot, job, percent)
    last_ok_s, moves_left = bench.now, bench.controller.loop.moves_ahead[0] + 1
    bench.settle()
    assert acked_s[0] < last_ok_s
    assert bench.now - last_ok_s < 1.4 or moves_left <= 16

    monkeypatch.setattr(mover, "MOVES_AHEAD", math.inf)
    unlimited, acked_s = send(robot, job, percent)
    unlimited.settle()
    assert acked_s[-1] < last_ok_s
    assert bench.now == pytest.approx(unlimited.now, abs=bench.controller.period_s * 1.5)


def test_servos_that_take_seconds_to_brake_lose_no_speed_either(tmp_path):
    robot = tmp_path / "sluggish.toml"
    robot.write_text(GANTRY.read_text().replace("= 200\n", "= 30\n").replace("= 2000\n", "= 10\n"))
    bench = Bench(robot)
    host = bench.connect()
    host.do("M17", "G0 X-95", "M400", "G1 F9000")
    first = len(bench.path)
    host.do(*(f"X{x:.1f}" for x in np.arange(-95, 95, 0.2)))
    bench.settle()
    assert np.diff(bench.path[first:, 0]).max() / bench.controller.period_s == pytest.approx(30, rel=0.01)


def test_the_sixteenth_move_is_the_last_that_is_answered_at_once(bench, host):
    def buffers():
        host.write("?")
        return host.read()[-1].split("|Bf:")[1].split("|")[0]

    assert "[OPT:,16,128]" in host.ask("$I") and buffers() == "16,128"
    host.do(*(f"G1 X{x} F60" for x in range(1, 11)))
    bench.tick(2)
    assert buffers() == "6,128"
    host.write("".join(f"G1 X{x}\n" for x in range(11, 21)))
    bench.tick(2)
    assert host.read() == ["ok"] * 6 and buffers() == f"0,{128 - 3 * len('G1 X20.')}"
    bench.tick(round(1 / bench.controller.period_s))
    assert host.read() == ["ok"]


def test_a_line_for_six_feet_fits_the_buffer_that_a_hexapod_offers():
    line = "G1 " + " ".join(f"L{limb} X-123.456 Y-123.456 Z-123.456" for limb in range(1, 7)) + " F1200"
    assert "[OPT:,16,256]" in Bench("hexapod").connect().ask("$I") and 128 < len(line) < 246


def test_a_joystick_that_is_paced_by_ok_lags_by_16_steps_at_full_speed(bench, host):
    host.do(*["$J=G91 X0.5 F1200"] * 100)
    at_last_ok_mm = bench.joints[0]
    assert np.diff(bench.path[-20:, 0]) / bench.controller.period_s == pytest.approx(20, rel=0.01)
    assert bench.settle()[0] == near(50) and 50 - at_last_ok_mm < 16 * 0.5 + 2  # and what smoothing holds back
