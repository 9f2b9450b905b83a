import pytest

from elastiq.control.jobs import Alarm, Jobs
from elastiq.motion.moves import Refusal, Refused
from elastiq.realtime.states import Cause
from tests.control.bench import refused

STOP, REFUSAL = Alarm(Cause.EMERGENCY_STOP, "stop"), Alarm(Cause.REFUSED_LINE, "refusal")


def two(**first):
    """The first has taken its turn at the time 8."""
    jobs = Jobs()
    driver, other = jobs.add(), jobs.add()
    assert jobs.take_turn(driver, False, 8.0)
    vars(driver).update(first)
    return jobs, driver, other


@pytest.mark.parametrize("mark", ["overtaken", "jog_overtaken", "hold_overtaken"])
def test_a_stop_a_cancel_or_a_hold_overtakes_just_the_commands_that_came_before_it(mark):
    jobs, _, job = two()
    job.received, job.answered = 3, 1
    assert job.waiting == 2 and not getattr(job, mark)
    {
        "overtaken": lambda: jobs.stop_all(STOP),
        "jog_overtaken": jobs.cancel_jogs,
        "hold_overtaken": lambda: jobs.hold_waiting(True),
    }[mark]()
    job.received, job.answered = 5, 2
    assert getattr(job, mark)
    job.answered = 3
    assert not getattr(job, mark)


def test_a_hold_that_is_lifted_has_overtaken_nothing():
    jobs, job, _ = two(received=1)
    jobs.hold_waiting(True)
    jobs.hold_waiting(False)
    assert not job.hold_overtaken


def test_a_stop_ends_every_job_that_is_under_way_and_the_first_cause_is_kept():
    jobs, driver, other = two()
    jobs.stop_all(STOP)
    assert (driver.ended, other.ended, jobs.last_stop, jobs.stops) == (STOP, None, STOP, 1)
    driver.end(REFUSAL)
    assert driver.ended == STOP


def test_a_stop_outranks_having_been_turned_away():
    jobs, job, _ = two(ended=REFUSAL, turned_away=True)
    jobs.stop_all(STOP)
    assert job.ended == STOP and not job.turned_away


def test_a_job_begun_again_is_new():
    _, job, _ = two(ended=REFUSAL, turned_away=True)
    job.begin_again()
    assert not (job.ended or job.turned_away or job.under_way)


def test_a_job_that_is_removed_keeps_nobody_waiting():
    jobs, driver, other = two(received=2, absent=True)
    assert not jobs.is_next(other) and not jobs.take_turn(other, False, 9.0)
    jobs.remove(driver)
    jobs.cancel_jogs()
    assert not (driver.under_way or driver.jogs_cancelled_before)
    assert jobs.is_next(other) and jobs.take_turn(other, False, 9.0)


@pytest.mark.parametrize(("absent", "received"), [(True, 1), (True, 0), (False, 1)])
def test_only_the_commands_of_an_earlier_host_that_has_left_go_first(absent, received):
    jobs = Jobs()
    first, second, third = jobs.add(), jobs.add(), jobs.add()
    second.absent, second.received = absent, received
    jobs.take_turn(third, False, 0.0)
    assert jobs.is_next(first) and jobs.is_next(second)
    assert jobs.is_next(third) == (not (absent and received))


def test_of_two_hosts_that_have_left_the_driver_goes_first():
    jobs, first, second = two(absent=True, received=1)
    second.absent, second.received = True, 1
    assert jobs.is_next(first) and not jobs.is_next(second)
    jobs.driver = second
    assert jobs.is_next(second)


@pytest.mark.parametrize(
    ("driver", "moving", "drives"),
    [
        ({}, True, True),
        ({}, False, False),
        ({"received": 1}, False, True),
        ({"received": 1, "ended": STOP}, False, False),
        ({"ended": REFUSAL}, True, True),
        ({"received": 1, "absent": True}, True, False),
    ],
)
def test_a_host_drives_while_its_moves_run_or_its_commands_wait(driver, moving, drives):
    jobs, first, other = two(**driver)
    assert jobs.other_drives(other, moving) == drives and not jobs.other_drives(first, moving)
    if drives:
        with refused(Refusal.BUSY, "another link"):
            jobs.take_turn(other, moving, 99.0)
        assert jobs.take_turn(first, moving, 8.0)


def test_nobody_drives_a_new_robot():
    jobs = Jobs()
    assert not jobs.other_drives(jobs.add(), True) and jobs.driven_at < -1e9
    assert not (jobs.stops or jobs.last_stop.reason)


def test_the_turn_passes_a_quarter_of_a_second_after_the_driver_falls_still():
    jobs, driver, other = two()
    assert jobs.take_turn(driver, False, 9.0) and driver.heard_at == 8.0
    assert not jobs.take_turn(other, False, 9.24) and jobs.driver is driver and not other.under_way
    assert jobs.take_turn(other, False, 9.25)
    assert jobs.driver is other and other.under_way and other.heard_at == jobs.driven_at == 9.25


@pytest.mark.parametrize("driver", [{"absent": True}, {"ended": STOP, "received": 1}, {"under_way": False}])
def test_the_turn_passes_at_once_from_a_job_that_is_over(driver):
    jobs, _, other = two(**driver)
    assert jobs.take_turn(other, False, 8.0)


def test_the_robot_is_in_use_while_its_driver_or_a_departed_host_has_lines_to_run():
    jobs = Jobs()
    driver, other = jobs.add(), jobs.add()
    assert not jobs.is_in_use(0.0)
    jobs.take_turn(driver, False, 0.0)
    assert jobs.is_in_use(0.2) and not jobs.is_in_use(0.3)
    other.received = 1
    assert not jobs.is_in_use(0.3)
    other.absent = True
    assert jobs.is_in_use(0.3)
    other.answered = driver.received = 1
    assert jobs.is_in_use(0.3)


def test_a_command_of_the_driver_that_has_yet_to_be_looked_at_only_delays_another():
    jobs, driver, other = two(received=3, answered=2, begun=2)
    assert jobs.take_turn(other, False, 9.0) is False
    with pytest.raises(Refused):
        jobs.take_turn(other, True, 9.0)
    driver.begun = 3
    with pytest.raises(Refused):
        jobs.take_turn(other, False, 9.0)
