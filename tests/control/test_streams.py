"""Streamed targets: which of them `NextGoal` may accept, and which must be planned or refused."""

from unittest import mock

import numpy as np
import pytest

from elastiq.motion.moves import Refusal, Target
from elastiq.realtime import mailbox as words
from elastiq.realtime.states import State
from tests.control.bench import at_mm, comes_to_rest, idle, off, refused

GRIPPER = """
[joints.jaw]
axis = [0, 0, 1]
range = [-90, 90]

[servos.jaw]
channel = 5
points = [[-90, 500], [90, 2500]]
"""


def at(x_mm):
    return [Target(0, (x_mm / 1000, 0.0, 0.0))]


def streaming(loose=()):
    bench, controller = idle()
    controller.let_go(list(loose))
    controller.stream(at(1))
    bench.tick()
    return bench, controller


def planning(controller):
    return mock.patch.object(controller._aimer, "aim", wraps=controller._aimer.aim)


@pytest.mark.parametrize(("x_mm", "plans"), [(2, 0), (60, 1)])
def test_only_a_target_that_is_far_from_the_last_is_planned(x_mm, plans):
    bench, controller = streaming()
    with planning(controller) as aim:
        controller.stream(at(x_mm))
    assert aim.call_count == plans and controller.planned(0)[0] == x_mm / 1000
    bench.tick()
    assert controller._aim.targets == tuple(at(x_mm)) and controller.loop.report.goal[0] > 0.0019
    for _ in range(25):
        bench.tick()
        controller.stream(at(x_mm))
    assert comes_to_rest(bench) == x_mm


def test_a_target_sets_out_from_the_goal_that_the_loop_has():
    _, controller = streaming()
    controller.stream(at(2))
    with planning(controller) as aim:
        controller.stream(at(3))
    assert aim.call_args.args[0].tips[0].xyz[0] == pytest.approx(0.001)


def test_a_target_slides_only_if_it_is_asked_to_and_the_one_after_a_slide_is_planned():
    bench, controller = streaming()
    with refused(Refusal.TARGET):
        controller.stream(at(101))
    for _ in range(60):
        controller.stream(at(101), slide=True)
        bench.tick()
    end = controller.queue_end()
    with planning(controller) as aim:
        controller.stream(at(99))
    assert aim.call_args.args[0] is end


def test_a_stream_that_is_braking_after_a_silence_can_be_taken_up_again():
    bench, controller = idle()
    controller.stream(at(90))
    bench.tick()
    bench.now += controller.robot.motion.stream_timeout_s
    bench.machine._now = bench.now
    bench.tick()
    assert controller._aim is None and controller.loop.state is State.STREAMING
    controller.stream(at(3))
    assert comes_to_rest(bench) == 3


def test_news_from_before_the_loop_took_a_command_undoes_nothing():
    bench, controller = off()
    for command in controller.enable, lambda: controller.stream(at(1)):
        bench.settle()
        command()
        controller.loop.snapshot.version = 0
        controller.poll()
        assert not controller.store.parked
    assert controller.is_streaming


def test_a_near_target_is_refused_like_any_other():
    bench, controller = streaming(loose=[1])
    with refused(Refusal.LOOSE):
        controller.stream([Target(0, (0.001, 0.001, 0.0))])
    bench, controller = streaming()
    with refused(Refusal.UNSUPPORTED):
        controller.stream([Target(0, (0.002, 0.0, 0.0), (0.0, 0.0, 0.0))])
    with refused(Refusal.TARGET):
        controller.stream(at(np.nan))
    with mock.patch.object(words, "BACKLOG_WORDS", 0), refused(Refusal.BUSY):
        controller.stream(at(2))
    controller.loop.hold(True)
    with refused(Refusal.HELD):
        controller.stream(at(2))
    controller.loop.stop()
    with refused(Refusal.BUSY):
        controller.stream(at(2))
    assert comes_to_rest(bench) <= 1
    bench, controller = streaming()
    controller.refuse(controller.jobs.add(), "a bad line", False)
    with refused(Refusal.ALARM):
        controller.stream(at(2))


def test_joints_beside_a_near_target_are_not_lost():
    bench, controller = idle(GRIPPER)
    controller.stream(at(1))
    bench.tick()
    controller.stream(at(2), {3: 0.1})
    assert controller.planned_joints()[3] == 0.1
    bench.tick()
    with planning(controller) as aim:
        controller.stream(at(3))
    assert aim.called and controller._aim.joints == {3: 0.1}
    assert comes_to_rest(bench) == 3 and at_mm(bench, 3) == pytest.approx(np.degrees(0.1), abs=0.001)


@pytest.mark.parametrize(("percent", "top_mm_s"), [(10, 20), (50, 100), (200, 200)])
def test_the_override_slows_a_stream_at_once_and_lifts_no_limit(percent, top_mm_s):
    bench, controller = idle()
    for tick in range(22):
        if tick == 8:
            controller.set_override(percent)
        controller.stream(at(99))
        bench.tick()
    speeds = np.diff(bench.path[:, 0]) / controller.period_s
    assert speeds[-6:].max() == pytest.approx(top_mm_s)
    assert np.abs(np.diff(speeds)).max() <= 2000.001 * controller.period_s


def test_a_target_in_the_wrong_unit_is_not_blamed_on_a_feed():
    with refused(Refusal.TARGET, "far out of reach; check its units"):
        idle()[1].stream(at(280_000))
