"""Pens, pumps and lamps on the gantry, whose joints are its tip's coordinates."""

import errno

import numpy as np
import pytest
from pytest import approx

from elastiq import Client
from elastiq.client.jobs import send_job
from elastiq.errors import InputError
from elastiq.gcode.reports import split_report
from elastiq.hardware.buses import EmulatedBuses
from elastiq.realtime.switches import open_lines
from elastiq.robot.load import load_robot
from elastiq.service.live_start import read_start
from elastiq.service.offline import check_job
from tests.service.wire import GANTRY, Bench, enabled_host, serving

LIFT = "[tools.pen]\nlift_mm = 5\n"
SERVO = '[tools.pen]\nservo = "hook"\non_deg = 60\noff_deg = 0\npen = true\nsettle_s = 0.2\n'
PUMP = """[tools.pump]
gpio = 17
settle_s = 0.2
[outputs.lamp]
gpio = 22
active = "low"
[outputs.brake]
gpio = 23
safe = "on"
[outputs.magnet]
gpio = 24
safe = "keep"
"""
AT_REST = {"pump": False, "lamp": False, "brake": True, "magnet": False}


def gantry_with(folder, tables):
    (path := folder / "robot.toml").write_text(f"{GANTRY.read_text()}[gcode]\ndefault_feed_mm_min = 3000\n{tables}")
    return path


class Wired(Bench):
    """`on` has what the pump's emulated pins say after each tick."""

    def __init__(self, folder, tables=PUMP, **options):
        path, self._pins, self.on = gantry_with(folder, tables), folder / "pins", []
        self.lines = open_lines(load_robot(path), EmulatedBuses(self._pins))
        super().__init__(path, lines=self.lines, **options)

    def tick_loop(self):
        super().tick_loop()
        self.on.append(self.pins)

    @property
    def pins(self):
        levels = (("pump", 17, "1"), ("lamp", 22, "0"), ("brake", 23, "1"), ("magnet", 24, "1"))
        return {name: (self._pins / f"gpio-{gpio}.level").read_text() == on for name, gpio, on in levels}


def outputs(host):
    return dict(item.split("=") for item in split_report(host.ask(b"\x87")[-1])[1]["outputs"])


# Each draws X10 to X30 along Y0, and then along Y20.
STYLES = {
    "bare": "G0 X10 Y0|G1 X30|G0 X10 Y20|G1 X30|M2",
    "relative": "G0 X0 Y0|G91|G0 X10|G1 X20|G0 X-20 Y20|G1 X20|M2",
    "z": "G0 Z3|G0 X10 Y0|G1 Z0|X30|Z3|X10 Y20|Z0|X30|G0 Z3",
    "m3": "M5|G1 X10 Y0|M3 S90|X30|M5|X10 Y20|M03|X30|M05|X0 Y0",
    "laser": "M4 S0|G0 X10 Y0|G1 X30 S255|G0 X0 Y10|G0 X10 Y20|G1 X30|G0 X0 Y0|M5",
    "power": "M3 S0|G1 X10 Y0|S900|X30|X10 Y20 S0|X30 S900|S0|X0 Y0",
    "m300": "G1 X10 Y0|M300 S30|G4 P150|G1 X30|M300 S50|G4 P150|G1 X10 Y20|M300 S30.00|G1 X30|M300 S255|G1 X0 Y0",
    "arc": "G0 X10 Y0|M3|G1 X30|M5|G3 X30 Y20 J10|G1 X10|M3|G1 X30|$POSE=top_left",
}


@pytest.mark.parametrize("tables", [LIFT, SERVO], ids=["lift", "servo"])
@pytest.mark.parametrize("style", STYLES)
def test_each_style_of_file_draws_its_strokes_and_nothing_else(tmp_path, tables, style):
    host = enabled_host(bench := Bench(gantry_with(tmp_path, tables)))
    host.do("G10 L2 P1 Z-20", *STYLES[style].split("|"), "M400")
    x, y, z, hook = bench.path.T
    down = (z < -19.9) & (hook > 50 if tables is SERVO else True)
    assert np.minimum(np.abs(y[down]), np.abs(y[down] - 20)).max() < 0.05 and z.min() > -20.02
    for row in 0, 20:  # a file that lifts by Z has corners, which are rounded
        stroke = np.sort(x[down & (np.abs(y - row) < 1)])
        assert stroke[[0, -1]] == approx((10, 30), abs=0.5 if style == "z" else 0.1) and np.diff(stroke).max() < 1.1
    assert not down[-1] and bench.now < 15


def test_the_lift_is_square_to_a_tilted_sheet(tmp_path):
    host = enabled_host(bench := Bench(gantry_with(tmp_path, LIFT)))
    host.do("$FRAME=P1 X0Y0Z-20 X40Y0Z10 X0Y50Z-20", "G0 X10 Y5")
    assert bench.settle() == approx((8 - 3, 5, -14 + 4), abs=0.02) and outputs(host) == {"pen": "0"}
    host.do("M3")
    assert bench.joints[:3] == approx((8, 5, -14), abs=0.02) and outputs(host) == {"pen": "1"}
    assert " M3 " in host.ask("$G")[0] and "|A:S" in host.ask(b"?")[0]


def test_jogs_and_base_frame_moves_are_exact_and_jobs_do_not_creep_upward(tmp_path):
    host = enabled_host(bench := Bench(gantry_with(tmp_path, LIFT)))
    host.do("G53 G0 X5 Z2", "M400", "$J=G91 Z-1 F600")
    assert bench.settle() == approx((5, 0, 1), abs=0.02)
    for _ in range(3):
        host.do("$DEFAULTS", "G0 X10", "G1 X20", "M2")
        assert bench.settle() == approx((20, 0, 6), abs=0.02)
    host.do("G92 Z0", "M3", "G1 X0 Z0")
    assert bench.settle() == approx((0, 0, 1), abs=0.02)


def test_after_a_stop_the_pen_rises_before_it_travels_and_stays_up(tmp_path):
    host = enabled_host(bench := Bench(gantry_with(tmp_path, LIFT)))
    host.do("G10 L2 P1 Z-20", "G0 X0 Y0", "M3", "G1 X90 F600")
    bench.tick(50)
    host.ask("M112")
    stopped, first = bench.settle(), len(bench.path)
    host.do("$X", "G1 X0 Y40 F3000", "M400")
    path = bench.path[first:]
    assert stopped[2] == approx(-20, abs=0.02) and path[path[:, 1] > 0.5, 2].min() > -15.5


def test_a_refused_stroke_does_not_put_the_pen_down(tmp_path):
    host = enabled_host(bench := Bench(gantry_with(tmp_path, LIFT)))
    assert host.acks("G0 X10 Z0", "G1 X500") == ["ok", "error:33"]
    assert bench.settle() == approx((10, 0, 5), abs=0.02)


@pytest.mark.parametrize(("p", "seconds"), [(50, 0.05), (0.5, 0.5)])
def test_after_m300_a_whole_dwell_is_in_milliseconds(tmp_path, p, seconds):
    host = enabled_host(bench := Bench(gantry_with(tmp_path, LIFT)))
    began = bench.now
    host.do("M300 S50", f"G4 P{p}")
    assert bench.now - began == approx(seconds, abs=0.03)


def test_a_job_that_moves_the_pens_servo_itself_is_left_to_it(tmp_path):
    host = enabled_host(bench := Bench(gantry_with(tmp_path, SERVO)))
    host.do("M280 P0 S10", "G0 X10", "G1 X30", "M400")
    assert bench.path[:, 3].max() == approx(10)


def test_send_and_check_read_ahead_and_start_from_a_lifted_pen(tmp_path):
    path, job, ticks = gantry_with(tmp_path, LIFT), tmp_path / "job.nc", []
    job.write_text("G0 X0 Y0\nG1 X10\nM3\nG1 X20\nM5\n")
    with serving(tmp_path, path) as bench, Client(bench.socket) as client:
        client.enable()
        send_job(client, job)
        start, _ = read_start(robot := load_robot(path), str(bench.socket), 115200)
        assert client.status().outputs == {"pen": False}
    check_job(robot, job, ticks.append, start=start)
    for x, _, z, _ in bench.path.T, 1000 * np.vstack(ticks).T:
        assert z[(x > 1) & (x < 9)] == approx(5, abs=0.02) and z.min() == approx(0, abs=0.02) and z.max() < 5.02


@pytest.mark.parametrize("line", ["M3", "M4 S100", "G1 X1 F600 S500", "M300 S30"])
def test_with_no_tool_the_user_is_told_that_a_pen_would_drag(line):
    assert "would drag" in enabled_host(Bench()).ask(line)[0]


def test_a_pump_comes_on_between_its_moves_and_has_time_to_settle(tmp_path):
    host = enabled_host(bench := Wired(tmp_path))
    host.do("G0 X20", "M3", "G0 X40", "M5", "G0 X60", "M400")
    x, on = bench.path[:, 0], np.array([pins["pump"] for pins in bench.on])
    assert x[on][[0, -1]] == approx((20, 40), abs=0.01) and np.count_nonzero(np.diff(on)) == 2
    assert np.count_nonzero(on & (x < 20.01)) >= 10 <= np.count_nonzero(~on & (np.abs(x - 40) < 0.01))


@pytest.mark.parametrize(
    ("lines", "changed"),
    [
        ("M64 P0", {"lamp": True}),
        ("M64 P0|M65 P0|M65 P1", {"brake": False}),
        ("M62 P0|G4 P0.1", {}),
        ("M62 P0|M63 P1|G0 X1", {"lamp": True, "brake": False}),
        ("M42 P22 S0|M42 P24 S255", {"lamp": True, "magnet": True}),
        ("$OUT=Lamp:1|M3|M2", {"lamp": True}),
        ("M3|S0", {}),
        ("M3 S0|S5", {"pump": True}),
        ("M300 S30", {"pump": True}),
        ("M3|M18", {}),
    ],
)
def test_codes_set_the_lines_that_they_name(tmp_path, lines, changed):
    host = enabled_host(bench := Wired(tmp_path))
    host.do(*lines.split("|"))
    assert bench.pins == AT_REST | changed == {name: on == "1" for name, on in outputs(host).items()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [("M64 P9", "P0 is lamp"), ("M42 P5 S1", "P22 is lamp"), ("M42 P22 S128", "PWM"), ("M64", "M64 P0")],
)
def test_an_output_code_that_cannot_be_met_is_refused(tmp_path, line, cause):
    host = enabled_host(bench := Wired(tmp_path))
    assert cause in host.ask(line)[0] and bench.pins == AT_REST


def all_in_use(bench):
    host = enabled_host(bench)
    host.do("M3", "M64 P0", "M65 P1", "M64 P2")
    return host


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize("stop", [b"\x18", b"M112\n", "button", "silence"])
def test_every_stop_leaves_each_line_safe_and_nothing_comes_back_on(tmp_path, stop, moving):
    pressed = []
    host = all_in_use(bench := Wired(tmp_path, stop_pressed=lambda: bool(pressed)))
    host.do("M62 P0", *["G1 X90 F600"] * moving)
    if stop == "button":
        pressed.append(True)
    elif stop != "silence":
        bench.connect().write(stop)
    for _ in range(103 if stop == "silence" else 1):  # the planner hears nothing
        bench.tick_loop()
    assert bench.pins == AT_REST | {"magnet": True}
    pressed.clear()
    bench.tick(20)
    assert host.acks("$X", "G0 X1 S100", "M400") == ["ok"] * 3 and bench.pins == AT_REST | {"magnet": True}


def test_a_request_that_crosses_a_fault_is_void(tmp_path):
    pressed = []
    host = enabled_host(bench := Wired(tmp_path, stop_pressed=lambda: bool(pressed)))
    host.write("M3\n")
    bench.work()
    pressed.append(True)
    bench.tick(5)
    assert not any(pins["pump"] for pins in bench.on) and "error:9" in host.read()


def test_a_hold_or_a_cancelled_jog_drops_nothing_and_a_hold_starts_nothing(tmp_path):
    host = enabled_host(bench := Wired(tmp_path))
    host.do("M3", "$J=X90 F600")
    host.write(b"\x85")
    bench.settle()
    host.write("!M64 P0\n")
    bench.tick(30)
    assert bench.pins == AT_REST | {"pump": True}
    host.write("~")
    bench.tick(30)
    assert bench.pins["lamp"]


def test_after_a_refusal_the_accepted_moves_keep_the_pump_and_then_it_ends(tmp_path):
    host = enabled_host(bench := Wired(tmp_path))
    assert host.acks("M3", "G1 X30 F1200", "G1 X500", "M5") == ["ok", "ok", "error:33", "ok"]
    bench.settle()
    assert bench.pins["pump"]
    bench.tick(2)
    assert bench.pins == AT_REST


def test_a_bystanders_m5_does_not_drop_the_load(tmp_path):
    host = enabled_host(bench := Wired(tmp_path))
    host.do("M3", "G1 X90 F600")
    bench.connect().ask("M5", "G0 X0", "M5")
    assert bench.pins["pump"]


def test_a_line_that_cannot_be_set_is_a_fault(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    host = enabled_host(bench := Wired(tmp_path))
    monkeypatch.setattr(bench.lines, "set", fail)
    assert host.acks("M3", "G0 X9") == ["error:9"] * 2 and "pump cannot be set" in bench.controller.alarm.reason


def test_t_chooses_among_several_tools(tmp_path):
    host = enabled_host(bench := Wired(tmp_path, f"{PUMP}{SERVO}"))
    host.do("M3", "T2 M6", "M3")
    assert bench.pins == AT_REST and bench.joints[3] == approx(60)
    assert "T2 is pen" in host.ask("T3")[0]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ("[tools.pen]", "one way"),
        ("[tools.pen]\nlift_mm = 5\ngpio = 4", "one way"),
        ("[tools.pen]\nlift = 5", "lift_mm"),
        ('[tools.pen]\nlift_mm = 5\nsafe = "on"', "only a tool with gpio"),
        ('[tools.pen]\nservo = "x"\non_deg = 1\noff_deg = 2', "no plain servo"),
        ('[tools.pen]\nservo = "hook"\non_deg = 100\noff_deg = 2', "0 to 90"),
        ('[tools.pen]\nservo = "hook"\non_deg = 10', "off_deg: missing"),
        ("[tools.a]\ngpio = 4\n[outputs.b]\ngpio = 4", "uses that line"),
        ("[tools.a]\ngpio = 4\n[outputs.A]\ngpio = 5", "only by case"),
    ],
)
def test_a_bad_tool_is_refused_by_its_key(tmp_path, tables, cause):
    with pytest.raises(InputError, match=cause):
        load_robot(gantry_with(tmp_path, tables))


def test_a_stored_program_works_its_pen_and_outputs_and_its_check_switches_nothing(tmp_path):
    (tmp_path / "programs").mkdir()
    (tmp_path / "programs/dash.nc").write_text("G0 X0 Y0 Z0\nG1 X10\nM64 P0\nM3\nG1 X20\nM5\nM65 P0\nG28\n")
    host = enabled_host(bench := Wired(tmp_path, LIFT + PUMP))
    host.ask("$RUN=dash")
    bench.run_until(lambda: not bench.hosts.has_work)
    (x, _, z, _), lit = bench.path.T, np.array([pins["lamp"] for pins in bench.on])
    assert x[lit][[0, -1]] == approx((10, 20), abs=0.02) and np.count_nonzero(np.diff(lit)) == 2
    first = np.flatnonzero(lit)[0]
    assert z[:first][x[:first] > 1] == approx(5, abs=0.02) and z[lit].min() == approx(0, abs=0.02)
