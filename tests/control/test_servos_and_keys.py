import math

import numpy as np

from elastiq.motion.keyframes import Keyframes
from elastiq.motion.moves import Refusal
from elastiq.realtime.states import Cause
from tests.control.bench import at_mm, idle, refused, to

WHEEL = "[servos.wheel]\nchannel = 9\ncontinuous = true\npoints = [[-100, 1000], [0, 1500], [100, 2000]]"


def turning(safety="", seconds=math.inf):
    bench, controller = idle(f"{safety}\n{WHEEL}")
    assert controller.take_turn(controller.jobs.add())
    controller.spin({0: 10.0}, seconds)
    bench.tick()
    assert turns(bench)
    return bench, controller


def turns(bench):
    return bench.machine.continuous.percents == [10.0]


def playing(seconds):
    bench, controller = idle()
    bench.now += 0.06  # which is not for the keys to make up
    controller.play(Keyframes(np.array([0.0, seconds]), [0], np.array([[0.0], [0.01]])))
    return bench, controller


def test_a_wheel_turns_for_its_time_but_not_on_hold():
    bench, controller = turning(seconds=0.21)
    controller.hold()
    bench.tick(30)
    assert not turns(bench)
    controller.resume()
    bench.tick(9)
    assert turns(bench)
    bench.tick(2)
    assert not turns(bench)


def test_a_wheel_turns_again_after_stops_and_faults_only_when_asked():
    bench, controller = turning()
    for stop in controller.emergency_stop, controller.reset, lambda: bench.machine.halt(Cause.STALLED, ""):
        stop()
        bench.tick()
        assert not turns(bench)
        controller.unlock(controller.jobs.driver)
        controller.spin({0: 10.0}, math.inf)
        bench.tick()
        assert turns(bench)


def test_a_wheel_does_not_turn_while_parking_or_after_enabling():
    bench, controller = turning()
    controller.park_and_release()
    bench.tick_loop()
    assert not turns(bench)
    bench.settle()
    controller.enable()
    bench.settle()
    assert not turns(bench)


def test_a_silent_host_stops_a_wheel_unless_it_is_held():
    bench, controller = turning("host_timeout_s = 0.5")
    heard_at = controller.jobs.driver.heard_at
    bench.now = heard_at + 0.5
    controller.poll()
    assert controller.alarm is None
    controller.hold()
    bench.tick(3)
    assert controller.alarm is None
    controller.resume()
    bench.tick(2)
    assert (controller.alarm.code, turns(bench)) == (Cause.HOST_SILENT, False)


def test_a_wheel_stops_if_either_process_stalls():
    bench, _ = turning()
    for _ in range(28):
        bench.tick_loop()
    assert not turns(bench)
    bench, _ = turning()
    bench.now += 1.1
    bench.tick_loop()
    assert not turns(bench)


def test_enabling_takes_up_a_servo_that_was_let_go():
    bench, controller = idle()
    controller.let_go([0])
    with refused(Refusal.LOOSE):
        controller.submit(to(5))
    controller.park_and_release()
    bench.settle()
    controller.enable()
    assert not any(bench.machine.boards.loose)


def test_keys_keep_moves_out_until_they_end():
    bench, controller = playing(0.5)
    with refused(Refusal.BUSY):
        controller.submit(to(0))
    bench.settle()
    assert (at_mm(bench, 0), controller.playback) == (10, None)


def test_keys_that_outrun_one_batch_are_fed_and_make_up_a_late_tick():
    bench, _ = playing(24.0)
    began = bench.now
    bench.tick(2)
    bench.now += 0.02
    bench.settle()
    assert (at_mm(bench, 0), round(bench.now - began, 6)) == (10, 24.02)
