"""Telling a loop that has hung from one that is late, or that was stopped along with everything else."""

from elastiq.service.watchdog import Watchdog


def test_a_loop_has_hung_after_seven_seconds_without_a_tick():
    watchdog = Watchdog()
    assert watchdog.look(1, 0.0)
    for look in range(1, 40):
        assert not watchdog.look(1, look / 4)
        assert watchdog.hung == (look / 4 > 7)


def test_each_tick_starts_the_time_again():
    watchdog = Watchdog()
    for look in range(1, 200):
        assert watchdog.look(look // 24, look / 4) == (look % 24 == 0) and not watchdog.hung


def test_a_machine_that_slept_has_not_hung():
    watchdog = Watchdog()
    watchdog.look(1, 0.0)
    assert not watchdog.look(1, 3600.0) and not watchdog.hung
