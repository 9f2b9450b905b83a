"""What the loop does about stops, epochs and stalls, with or without the planner's help."""

from unittest import mock

import numpy as np
import pytest

from elastiq.realtime import mailbox as words
from elastiq.realtime.mailbox import PlannerEnd
from elastiq.realtime.states import Cause, Event, State
from tests.control.bench import at_mm, comes_to_rest, idle, moving, off, to
from tests.service.rig import Rig


def published(bench):
    """The loop's report, fetched with no heartbeat."""
    end, word = PlannerEnd(bench.machine.mailbox), bench.machine.mailbox.words
    assert end.fetch()
    word[words.HEARTBEAT] -= 1
    return end.report


def alone(bench, ticks):
    for _ in range(ticks):
        bench.tick_loop()
    return published(bench).head


def steps_mm(bench, count):
    return np.diff(bench.path[-count - 1 :, 0])


@pytest.mark.parametrize("how", ["move", "jog", "stream"])
@pytest.mark.parametrize("who", ["planner", "loop"])
def test_a_stop_brakes_on_the_next_tick_and_drops_the_rest(how, who):
    bench, controller = moving(how)
    bench.tick(6)
    controller.loop.stop() if who == "planner" else bench.machine.halt(Cause.GUARD, "why")
    assert alone(bench, 1).state is State.STOPPING
    assert steps_mm(bench, 2)[0] == pytest.approx(4, abs=0.01) and 3 < steps_mm(bench, 1)[0] < 3.95
    assert comes_to_rest(bench) < 45 and controller.loop.state is State.IDLE and controller.loop.snapshot.enabled


def test_a_hold_keeps_the_queue_and_lifting_it_does_not_undo_a_stop():
    bench, controller = moving()
    controller.loop.hold(True)
    assert comes_to_rest(bench) < 45 and controller.loop.snapshot.held
    controller.loop.hold(False)
    bench.tick(4)
    controller.loop.stop(held=True)
    bench.tick()
    controller.loop.hold(False)
    assert 20 < comes_to_rest(bench) < 60


def test_only_a_command_of_the_present_epoch_runs():
    bench, controller = idle()
    controller.submit(to(5))
    controller.loop.stop()
    assert comes_to_rest(bench) == 0 and controller.loop.at_rest and controller.loop.moves_ahead == (0, 0)
    bench.machine.halt(Cause.GUARD, "why")
    alone(bench, 1)
    controller.submit(to(5))
    assert comes_to_rest(bench) == 0 and controller.loop.at_rest
    controller.unlock()
    controller.loop.stop()
    controller.submit(to(6))
    assert comes_to_rest(bench) == 6 and controller.alarm is None


def test_a_command_waits_until_it_is_announced_and_whole():
    bench, controller = idle()
    mailbox, before = bench.machine.mailbox, bench.machine.mailbox.words[words.POSTED]
    controller.submit(to(5))
    posted, mailbox.words[words.POSTED] = mailbox.words[words.POSTED], before
    assert alone(bench, 2).state is State.IDLE
    mailbox.words[words.POSTED] = posted
    mailbox._ring[posted - 1] ^= 1
    assert alone(bench, 2).state is State.IDLE
    mailbox._ring[posted - 1] ^= 1
    assert comes_to_rest(bench) == 5


def test_the_loop_publishes_only_what_is_new():
    bench, controller = idle()
    version = alone(bench, 1).version
    assert alone(bench, 3).version == version
    controller.loop.hold(True)
    assert alone(bench, 1).held and alone(bench, 3).version == version + 1
    controller.release()
    version = alone(bench, 1).version
    assert alone(bench, 3).version == version


def test_an_override_takes_effect_in_mid_move():
    bench, controller = idle()
    controller.submit(to(90, 3.0))
    bench.tick(10)
    controller.set_override(50)
    bench.tick(10)
    assert steps_mm(bench, 11)[[0, -1]] == pytest.approx([0.6, 0.3], abs=1e-4)
    with mock.patch.object(bench.machine.trajectory, "set_override") as look_ahead_again:
        bench.tick()
    assert not look_ahead_again.called
    controller.set_override(100)
    assert alone(bench, 10).moving and steps_mm(bench, 1) == pytest.approx(0.6)


def test_a_stop_while_enabling_releases():
    bench, controller = off()
    controller.enable()
    bench.tick(2)
    controller.loop.stop()
    snapshot = alone(bench, 1)
    assert snapshot.state is State.OFF and snapshot.at_rest and not snapshot.enabled


def test_with_no_boards_the_end_of_a_release_is_published_too():
    bench, controller = idle()
    controller.release()
    assert not bench.machine.run_ahead(0).size and not published(bench).head.at_rest
    assert alone(bench, 1).at_rest


def test_a_release_reaches_the_boards_at_once_unless_one_does_not_answer():
    bench, _ = off()
    rig = Rig(bench.controller.robot, planner=bench.controller.planner).enabled()
    rig.bus.fail(5)
    rig.tick()
    rig.controller.release()
    rig.tick()
    assert rig.controller.loop.state is State.FAULT and rig.controller.loop.snapshot.faults == 1 and not rig.is_off
    rig.bus.fail(5, times=0)
    rig.tick(30)
    assert rig.controller.loop.state is State.OFF and rig.is_off


@pytest.mark.parametrize("emergency", ["stop", "release"])
def test_the_stop_input_stops_once_for_each_press(emergency):
    pressed = []
    bench, _ = moving(safety=f'emergency = "{emergency}"', stop_pressed=lambda: bool(pressed))
    pressed.append(True)
    snapshot = alone(bench, 20)
    assert (snapshot.faults, snapshot.cause, snapshot.stop_pressed) == (1, Cause.EMERGENCY_STOP, True)
    assert snapshot.at_rest and snapshot.enabled == (emergency == "stop") and b"input" in published(bench).reason
    pressed.clear()
    snapshot = alone(bench, 1)
    assert snapshot.faults == 1 and not snapshot.stop_pressed


def test_a_fault_is_unreported_until_the_planner_looks():
    bench, controller = idle()
    bench.machine.halt(Cause.GUARD, "x" * 9999)
    alone(bench, 1)
    assert published(bench).reason == b"x" * words.MAX_REASON_BYTES and bench.machine.unreported_fault == Cause.GUARD
    controller.poll()
    assert bench.machine.unreported_fault == 0


def test_the_robot_moves_for_only_half_a_second_after_the_planner_falls_silent():
    bench, controller = idle()
    assert alone(bench, 30).faults == 0
    controller.submit(to(90, 3.0))
    assert alone(bench, 20).faults == 0
    controller.poll()
    assert alone(bench, 26).faults == 0
    assert alone(bench, 1).state is State.STOPPING
    snapshot = alone(bench, 20)
    assert (snapshot.state, snapshot.faults, snapshot.cause) == (State.IDLE, 1, Cause.STALLED)


@pytest.mark.parametrize("still", [True, False])
def test_a_robot_that_a_hold_has_brought_to_rest_waits_for_a_silent_planner(still):
    bench, controller = moving()
    controller.hold()
    if not still:  # as if its braking took long
        bench.machine.trajectory.advance = lambda: 1
    snapshot = alone(bench, 100)
    assert (snapshot.state, snapshot.faults) == ((State.RUNNING, 0) if still else (State.STOPPING, 1))


def stall(bench, seconds):
    """The next tick comes just so long after the last."""
    bench.machine._now, bench.now = 0.0, seconds
    bench.machine.tick(seconds)
    bench._rows.append(bench.joints)
    return published(bench).head


@pytest.mark.parametrize(("seconds", "at_rest"), [(0.1 + 0.02, False), (0.125, True), (1.0, True)])
def test_after_a_stall_that_let_the_servos_halt_a_move_goes_on_from_rest(seconds, at_rest):
    bench, _ = moving()
    assert stall(bench, seconds).faults == 0
    assert (steps_mm(bench, 1)[0] < 0.8) == at_rest and comes_to_rest(bench) == 90


def test_a_stream_ends_with_such_a_stall():
    bench, _ = moving("stream")
    stall(bench, 0.2)
    assert steps_mm(bench, 1)[0] == 0


def test_after_a_long_stall_nothing_starts_by_itself():
    bench, controller = moving()
    here = at_mm(bench, 0)
    assert stall(bench, 1.01).cause == Cause.STALLED and comes_to_rest(bench) == here
    controller.unlock()
    version = alone(bench, 1).version
    assert stall(bench, 9.0).version == version
    controller.loop.post(Event.MOVE, words.NO_PATH)
    assert stall(bench, 1.01).faults == 2
