"""What stops, stalls and polls do to outputs, inputs and feet."""

import numpy as np
import pytest

from elastiq.control.inputs import Inputs
from elastiq.motion.moves import Target
from tests.control.bench import idle, to, while_planning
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
    posted = bench.machine.mailbox.posted
    while_planning(bench.controller, bench.controller.poll)
    bench.controller.aside(int)
    assert bench.machine.mailbox.posted == posted
    bench.settle()
    assert body_z_mm(bench) == pytest.approx(-10, abs=0.1)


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
