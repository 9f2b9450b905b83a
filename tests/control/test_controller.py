"""Stops, holds and alarms, and what they do to jobs."""

import pytest

from elastiq.control.jobs import Alarm
from elastiq.control.store import Store
from elastiq.motion.moves import Refusal
from elastiq.realtime import mailbox as words
from elastiq.realtime.states import Cause, State
from tests.control.bench import comes_to_rest, idle, moving, off, refused, to, while_planning
from tests.service.rig import Rig

STOPS = {
    "reset": (lambda bench: bench.controller.reset(), Cause.RESET_WHILE_MOVING),
    "emergency": (lambda bench: bench.controller.emergency_stop(), Cause.EMERGENCY_STOP),
    "halt": (lambda bench: bench.controller.halt(Cause.HOST_SILENT, "why"), Cause.HOST_SILENT),
    "fault": (lambda bench: bench.machine.halt(Cause.GUARD, "why"), Cause.GUARD),
}


def planned_mm(controller):
    return round(controller.planned_joints()[0] * 1000, 3)


@pytest.mark.parametrize("how", ["move", "jog", "stream"])
@pytest.mark.parametrize("name", STOPS)
def test_a_stop_ends_the_job_and_latches_and_only_its_own_unlock_begins_another(name, how):
    (stop, cause), (bench, controller), told = STOPS[name], moving(how), []
    job, other, controller.on_alarm = controller.jobs.driver, controller.jobs.add(), told.append
    stop(bench)
    assert comes_to_rest(bench) == planned_mm(controller) < 45 and controller.loop.snapshot.enabled
    controller.halt(Cause.STALLED, "a later cause")
    assert [alarm.code for alarm in told] == [cause] and controller.loop.words[words.ALARM] == cause
    assert controller.alarm_for(other) == told[0]
    for command in lambda: controller.submit(to(1)), controller.park_and_release, controller.enable:
        with refused(Refusal.ALARM, "latched"):
            command()
    controller.unlock(other)
    assert controller.alarm_for(job) == told[0] and not controller.loop.words[words.ALARM]
    controller.require_no_alarm(other)
    with refused(Refusal.ALARM, "job has ended"):
        controller.require_no_alarm(job)
    controller.unlock(job)
    controller.require_no_alarm(job)


@pytest.mark.parametrize("name", ["reset", "fault"])
def test_a_stream_after_a_stop_keeps_none_of_the_old_targets(name):
    bench, controller = moving("stream")
    STOPS[name][0](bench)
    if name == "fault":
        controller.loop.stop()  # so that the news comes before the loop has caught up
        bench.machine._publish()
        controller.poll()
    assert controller._aim is None and planned_mm(controller) < 45


def test_a_stream_that_has_timed_out_is_forgotten():
    bench, controller = idle()
    controller.stream(joints={0: 0.09})
    bench.machine._publish()
    controller.poll()
    bench.tick(2)
    assert planned_mm(controller) == 90
    assert (here := comes_to_rest(bench)) == planned_mm(controller) < 90
    controller.stream(joints={1: 0.001})
    assert comes_to_rest(bench) == here


def test_the_end_of_the_queue_outlasts_news_and_a_stop_at_rest():
    _, controller = moving()
    assert planned_mm(controller) == 90
    _, controller = idle()
    end = controller.queue_end()
    controller.reset()
    assert controller.queue_end() is end


def test_an_unlock_leaves_a_running_job_under_way():
    _, controller = moving()
    controller.unlock(controller.jobs.driver)
    assert controller.jobs.driver.under_way


def test_a_fault_ends_a_hold():
    bench, controller = moving()
    controller.hold()
    bench.machine.halt(Cause.GUARD, "why")
    bench.tick()
    assert not controller.loop.held


def test_an_emergency_stop_may_release():
    bench, controller = moving(safety='emergency = "release"')
    controller.emergency_stop()
    bench.tick()
    assert controller.loop.state is State.OFF


@pytest.mark.parametrize("who", ["driver", "other", None])
@pytest.mark.parametrize(("held_ticks", "cuts_motion"), [(1, True), (20, False)])
def test_a_reset_on_hold_latches_only_if_it_cuts_motion_or_the_job_of_another(who, held_ticks, cuts_motion):
    bench, controller = moving()
    jobs = {"driver": controller.jobs.driver, "other": controller.jobs.add()}
    controller.set_override(150)
    controller.hold()
    bench.tick(held_ticks)
    controller.reset(jobs.get(who))
    assert bool(controller.alarm) == (cuts_motion or who == "other") and jobs["driver"].ended
    assert comes_to_rest(bench) < 45 and controller.loop.at_rest and controller.override_percent == 100


@pytest.mark.parametrize("case", ["another's", "its own", "lifted", "its host has left", "nobody's", "and a job"])
def test_a_reset_latches_if_it_ends_the_hold_of_another_host(case):
    bench, controller = moving() if case == "and a job" else idle()
    holder, other = controller.jobs.add(), controller.jobs.add()
    controller.hold(None if case == "nobody's" else holder)
    bench.tick(20)
    holder.absent = case == "its host has left"
    if case == "lifted":
        controller.resume()
    controller.reset(holder if case == "its own" else other)
    words = {"another's": "ended the hold", "and a job": "middle of a job"}.get(case)
    assert words in controller.alarm.reason if words else controller.alarm is None


def test_a_reset_latches_nothing_at_rest_or_while_the_robot_stops():
    _, controller = moving("jog")
    controller.cancel_jog()
    controller.reset(controller.jobs.add())
    assert controller.alarm is None


def test_a_reset_cuts_parking_short():
    bench, controller = idle()
    controller.park_and_release()
    controller.park_and_release()
    controller.reset()
    bench.settle()
    assert controller.alarm and controller.loop.state is State.IDLE


@pytest.mark.parametrize("name", STOPS)
def test_homing_clears_a_routine_alarm_but_not_an_emergency_or_a_fault(name):
    bench, controller = moving()
    STOPS[name][0](bench)
    bench.tick()
    if name in ("emergency", "fault"):
        controller.reset()
        with refused(Refusal.ALARM):
            controller.unlock(routine_only=True)
        controller.unlock()
        controller.halt(Cause.HOST_SILENT, "why")
    controller.unlock(routine_only=True)
    assert controller.alarm is None


def test_there_is_no_unlocking_while_the_input_is_pressed_or_a_board_is_silent():
    bench, controller = off(stop_pressed=lambda: True)
    bench.tick()
    with refused(Refusal.LOCKED, "pressed"):
        controller.unlock()
    rig = Rig(controller.robot, planner=controller.planner).enabled()
    rig.bus.fail(5)
    rig.controller.release()
    rig.tick()
    with refused(Refusal.LOCKED, "board"):
        rig.controller.unlock()
    assert not rig.controller.store.parked  # it may still be pulsing


@pytest.mark.parametrize(
    ("how", "held", "goes_on"), [("move", True, True), ("jog", False, False), ("stream", True, False)]
)
def test_a_hold_keeps_a_program_and_drops_a_jog_or_a_stream(how, held, goes_on):
    bench, controller = moving(how)
    job = controller.jobs.driver
    job.received = 1
    controller.hold()
    assert comes_to_rest(bench) < 45 and (controller.loop.held, controller.holds) == (held, 1)
    assert job.jog_overtaken and job.hold_overtaken == (not held) and not job.ended
    controller.resume()
    assert (comes_to_rest(bench) == 90) == goes_on and not job.hold_overtaken


def test_on_hold_a_move_is_queued_and_a_jog_or_a_stream_is_refused():
    _, controller = idle()
    controller.hold()
    for command in lambda: controller.submit(to(1), jog=True), lambda: controller.stream(joints={0: 0.0}):
        with refused(Refusal.HELD):
            command()
    controller.submit(to(1))


def test_what_the_state_does_not_allow_is_refused():
    _, controller = off()
    controller.park_and_release()
    with refused(Refusal.OFF):
        controller.submit(to(1))
    _, controller = moving("jog")
    with refused(Refusal.BUSY, "in the state Jog"):
        controller.submit(to(1))
    _, controller = idle()
    controller.loop.segments_posted = 10**6
    with refused(Refusal.BUSY, "full"):
        controller.submit(to(1))


@pytest.mark.parametrize("stop", ["reset", "cancel_jog", "hold"])
@pytest.mark.parametrize("how", ["move", "jog", "stream"])
def test_a_plan_that_is_stopped_on_the_way_is_thrown_away(how, stop):
    _, controller = idle()
    while_planning(controller, getattr(controller, stop))
    if how == "move" and stop != "reset":
        controller.submit(to(5))
    else:
        with refused(Refusal.LOCKED, "while this move"):
            controller.stream(joints={0: 0.005}) if how == "stream" else controller.submit(to(5), jog=how == "jog")
    assert controller.loop.held == (stop == "hold") and controller._planning is None


def test_a_refusal_ends_the_job_and_latches_unless_another_drives():
    bench, controller = moving()
    driver, other = controller.jobs.driver, controller.jobs.add()
    controller.refuse(other, "busy", turned_away=True)
    controller.refuse(other, "later", turned_away=False)
    assert controller.alarm_for(other) is None
    with refused(Refusal.TURNED_AWAY, "busy"):
        controller.require_no_alarm(other)
    controller.refuse(driver, "bad", turned_away=False)
    assert controller.alarm == driver.ended == Alarm(Cause.REFUSED_LINE, "bad") and comes_to_rest(bench) == 90


def test_a_command_that_a_stop_overtook_ends_its_job_for_that_cause():
    _, controller = idle()
    (job := controller.jobs.add()).received = 1
    controller.emergency_stop()
    controller.unlock()
    controller.refuse(job, "stopped", turned_away=False)
    assert job.ended.code is Cause.EMERGENCY_STOP and controller.alarm is None


@pytest.mark.parametrize(("how", "who"), [("jog", "driver"), ("jog", "other"), ("move", "driver")])
def test_a_host_that_leaves_takes_only_its_own_jogs_with_it(how, who):
    bench, controller = moving(how)
    job = controller.jobs.driver if who == "driver" else controller.jobs.add()
    job.received = 1
    controller.leave(job)
    assert job.absent and job.jog_overtaken and (comes_to_rest(bench) < 90) == ((how, who) == ("jog", "driver"))


def test_the_servos_start_only_from_park_and_the_store_knows_before_they_do():
    bench, controller = off(away_from_park=True)
    assert not controller.store.parked
    with refused(Refusal.AWAY_FROM_PARK):
        controller.enable()
    controller.enable(confirmed=True)
    controller.enable()
    bench.settle()
    controller.submit(to(5))
    bench.settle()
    controller.release()
    bench.settle()
    assert not controller.store.parked and planned_mm(controller) == 5
    controller.enable(confirmed=True)
    assert planned_mm(controller) == 0
    bench.settle()
    controller.park_and_release()
    bench.settle()
    assert controller.store.parked
    controller.enable()
    bench.machine._publish()
    controller.poll()
    assert not controller.store.parked


def test_a_store_that_cannot_be_written_is_tried_once_and_stops_nothing():
    class Failing(Store):
        def save(self, parked, offsets):
            tries.append(parked)
            super().save(parked, offsets)

    tries, (bench, controller) = [], idle()
    controller.store = Failing(controller.robot, controller.robot.path / "gone")
    controller.store.parked = False
    for _ in range(2):
        controller.release()
        bench.settle()
    assert tries == [True]


def test_other_work_that_is_done_aside_is_no_jog_to_cancel():
    _, controller = idle()
    while_planning(controller, controller.cancel_jog)
    assert controller.aside(lambda: "found") == "found" and controller.loop.epoch == 0


def test_a_hold_is_braking_until_the_loop_has_heard_it_and_the_robot_is_still():
    bench, controller = moving()
    assert not controller.loop.braking
    controller.hold()
    bench.tick(2)
    assert controller.loop.braking
    bench.tick(20)
    assert not controller.loop.braking
    bench, controller = idle()
    controller.hold()
    assert not controller.loop.braking
    controller.submit(to(90))
    assert controller.loop.braking
