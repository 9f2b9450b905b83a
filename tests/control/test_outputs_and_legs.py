"""What stops, stalls and polls do to outputs, inputs, the battery and feet."""

from types import SimpleNamespace

import numpy as np
import pytest

from elastiq.control.inputs import Inputs
from elastiq.motion.moves import Refusal, Target
from tests.control.bench import idle, refused, to, while_planning
from tests.service.wire import Bench, _planned

LAMP = "[outputs.lamp]\ngpio = 22"


def lit():
    bench, controller = idle(LAMP)
    controller.tools.set_output(0, True)
    bench.tick(3)
    assert controller.tools.output_is_on(0)
    return bench, controller


@pytest.mark.parametrize("stop", ["release", "reset"])
def test_a_stop_puts_an_output_out(stop):
    bench, controller = lit()
    getattr(controller, stop)()
    bench.tick()
    assert not controller.tools.output_is_on(0)


def test_after_a_refusal_an_output_lasts_as_long_as_the_moves_before_it():
    bench, controller = lit()
    controller.submit(to(90))
    controller.refuse(controller.jobs.add(), "a typo", turned_away=False)
    bench.tick(5)
    assert controller.tools.output_is_on(0)
    bench.tick(40)
    assert not controller.tools.output_is_on(0)


def test_inputs_are_read():
    levels = {"start": False}
    bench, controller = idle("[inputs.start]\ngpio = 27", inputs=Inputs({"start": lambda: levels["start"]}))
    levels["start"] = True
    bench.tick(3)
    assert controller.inputs.rises["start"] == 1


@pytest.mark.parametrize(("safe", "answer"), [("keep", "error:9"), ("off", "ok")])
def test_after_a_stop_m5_is_refused_only_if_it_would_leave_a_tool_on(safe, answer):
    bench, controller = idle(f'[tools.magnet]\ngpio = 22\nsafe = "{safe}"')
    (host := bench.connect()).do("M3")
    controller.emergency_stop()
    bench.tick(2)
    assert host.acks("G90", "M5") == ["ok", answer]


def test_segments_are_counted_as_they_are_posted():
    _, controller = idle()
    controller.submit(to(90))
    assert controller.loop.segments_posted == 1


def with_a_flat_battery():
    gauge = SimpleNamespace(due_at=0.0, millivolts=lambda now=0.0: 8000)
    bench, controller = idle('[battery]\nchip = "ina219"\naddress = 0x44\nlow_v = 6.6\ndip_s = 0.5', gauge=gauge)
    controller.submit(to(10))
    bench.settle()
    gauge.millivolts = lambda now: 6000
    bench.tick_loop()
    return bench, controller


def test_a_flat_battery_parks_the_robot_and_keeps_it_locked():
    bench, controller = with_a_flat_battery()
    bench.tick(90)
    assert controller.is_parked and not controller.is_enabled
    with refused(Refusal.LOCKED, "battery"):
        controller.unlock()


@pytest.mark.parametrize("busy", ["planning", "winding down"])
def test_a_flat_battery_plans_nothing_while_something_else_does(busy):
    bench, controller = with_a_flat_battery()
    if busy == "planning":
        while_planning(controller, lambda: bench.tick(40))
        controller.aside(int)
    else:
        controller.wind_down()
        bench.tick(40)
    assert controller.alarm is not None and bench.joints[0] == 10


def standing():
    bench = Bench("spotmicro", stance=_planned("spotmicro")[1].stance)
    (host := bench.connect()).do("M17", "$POSE=stand", "M400")
    return bench, host


def heights_mm(bench):
    return 1000 * np.array(bench.controller.status().tips)[:, 2]


def body_z_mm(bench):
    return 1000 * bench.controller.legs.body().xyz[2]


def ticks_to_end_a_walk(mishap):
    bench, host = standing()
    while np.ptp(heights_mm(bench)) < 8:
        host.do("$WALK=U60")
        bench.tick()
    mishap(bench)
    first = len(bench.path)
    bench.settle()
    assert np.ptp(heights_mm(bench)) < 0.5
    return len(bench.path) - first


def test_a_walk_that_is_cut_short_ends_with_every_foot_down_and_sooner_than_by_silence():
    by_silence = ticks_to_end_a_walk(lambda bench: None)
    assert ticks_to_end_a_walk(lambda bench: bench.controller.reset()) < by_silence - 15
    assert ticks_to_end_a_walk(lambda bench: setattr(bench, "now", bench.now + 0.3)) < by_silence - 15


def test_a_body_move_on_a_stream_goes_on_between_targets_but_not_inside_a_plan():
    bench, host = standing()
    bench.controller.stream([Target(0, bench.controller.planned(0)[:3])])
    host.do("G101 Z-10 F1200")
    bench.now += 0.1
    posted = bench.controller.loop.segments_posted
    while_planning(bench.controller, bench.controller.poll)
    bench.controller.aside(int)
    assert bench.controller.loop.segments_posted == posted
    bench.settle()
    assert body_z_mm(bench) == pytest.approx(-10, abs=0.1)


def test_a_body_pose_stays_on_top_of_streamed_targets_until_joints_are_streamed():
    bench, host = standing()
    controller = bench.controller
    feet = [Target(limb, controller.planned(limb)[:3]) for limb in range(4)]
    controller.stream(feet)
    host.do("G101 Z-10 F6000")
    for _ in range(30):
        bench.tick()
        controller.stream(feet)
    assert body_z_mm(bench) == pytest.approx(-10, abs=0.1)
    controller.stream(joints={0: 0.0})
    assert controller.legs.on_stream is None


def test_the_bodys_zero_is_the_last_pose_that_was_reached_or_park_once_enabled():
    bench, host = standing()
    host.do("$POSE=park")
    bench.controller.reset()
    bench.settle()
    assert body_z_mm(bench) == pytest.approx(0, abs=0.1)
    assert host.acks("$X", "$SLP", "M17 P1") == ["ok"] * 3
    assert bench.controller.legs.footing.is_settled
    bench.settle()
    assert body_z_mm(bench) == pytest.approx(0, abs=0.1)
