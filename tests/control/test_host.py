"""A host's lines as part of its job."""

import pytest

from elastiq.realtime.states import State
from tests.control.bench import at_mm, comes_to_rest, idle, off


def hosts(start=idle):
    bench, _ = start()
    return bench, bench.connect(), bench.connect()


def send(host, *lines, ticks=4):
    host.write("".join(f"{line}\n" for line in lines))
    host.bench.tick(ticks)


def test_a_stop_refuses_the_line_that_waits_and_all_behind_it_even_an_unlock():
    bench, host, other = hosts()
    send(host, "G0 X90", "M400", "$X", "G90", "G0 X-5")
    other.write("M112\n$X\n")
    assert host.acks() == ["ok"] + ["error:9"] * 4 and 0 < comes_to_rest(bench) < 45
    assert host.acks("G0 X1", "$SLP", "G90", "$X", "G0 X2") == ["error:9", "error:9", "ok", "ok", "ok"]
    assert comes_to_rest(bench) == 2 and bench.hosts.waiting_bytes == 0


@pytest.mark.parametrize(("last", "ends"), [("G0 X1", True), ("M400", True), ("G90", True), ("M2", False)])
def test_a_stop_between_two_lines_ends_a_job_that_is_under_way(last, ends):
    bench, host, other = hosts()
    host.do(last)
    bench.settle()
    other.write("\x18")
    assert host.acks("G0 X2") == ["error:9" if ends else "ok"]


def test_an_unlock_or_a_cancelled_jog_begins_no_job():
    bench, host, other = hosts()
    host.do("$X")
    host.write(b"$J=X5 F600\n\x85")
    assert host.acks() == ["ok"] and comes_to_rest(bench) == 0
    other.write("\x18")
    assert host.acks("G0 X2") == ["ok"]


def test_default_modes_are_taken_in_an_alarm():
    _, host, other = hosts()
    host.do("G91", "M2", "G20 M2")
    other.write("M112\n")
    assert host.acks("G21") == ["ok"] and " G21 " in host.ask("$G")[-2]


def test_homing_begins_a_job_again_but_not_after_an_emergency():
    bench, host, other = hosts()
    assert host.acks("G0 X5", "G0 X900", "$H") == ["ok", "error:33", "ok"] and bench.path[:, 0].max() > 4
    assert at_mm(bench, 0) == 0
    other.write("M112\n")
    assert host.acks("$H") == ["error:9"]


def test_in_an_alarm_a_new_host_may_only_put_the_robot_to_sleep():
    bench, host, other = hosts()
    other.write("M112\n")
    assert other.acks("M400") == ["ok", "error:9"]
    assert host.acks("$SLP") == ["ok"] and bench.controller.loop.state is State.OFF


def test_a_second_host_is_refused_while_the_first_drives_and_waits_just_after():
    bench, host, other = hosts()
    send(host, "G0 X20")
    assert other.acks("G0 Y5", "$X") == ["error:8", "ok"]
    bench.settle()
    send(other, "G0 Y5", ticks=8)
    assert not other.read() and other.acks() == ["ok"]


def test_waiting_for_the_robot_needs_no_turn():
    bench, host, other = hosts()
    send(host, "G0 X20")
    assert other.acks("M400") == ["ok"] and at_mm(bench, 0) == 20


def test_a_host_that_is_past_its_pause_cannot_continue_from_the_hold_of_another():
    bench, host, other = hosts()
    send(host, "M110", "M0")
    send(host, "M108")
    assert not bench.controller.loop.held
    send(host, "M0")
    other.write("~")
    bench.tick()
    other.write("!")
    send(host, "M108")
    assert bench.controller.loop.held


def test_a_cancel_drops_jogs_and_leaves_a_program():
    bench, host, _ = hosts()
    send(host, "$J=X90 F12000", "G0 Y5")
    host.write(b"\x85")
    assert comes_to_rest(bench) < 45 and at_mm(bench, 1) == 5


def test_a_hold_that_cancels_a_jog_holds_the_program_behind_it():
    bench, host, other = hosts()
    send(host, "$J=X90 F12000", "M400", "G0 Y5")
    other.write("!")
    assert comes_to_rest(bench) < 45 and at_mm(bench, 1) == 0 and bench.controller.loop.held
    other.write("~")
    assert round(bench.settle()[1], 3) == 5


def test_but_not_a_wait_or_a_mode_or_what_is_sent_later():
    bench, host, other = hosts()
    send(host, "$J=X90 F12000", "M400", "G90")
    other.write("!")
    send(host, "G0 Y5")
    assert comes_to_rest(bench) < 45 and at_mm(bench, 1) == 5


@pytest.mark.parametrize(
    ("lines", "stays"),
    [(["M400"], False), (["G4 P9"], False), (["M400", "G0 Y5"], True), (["M18"], True)],
)
def test_a_host_that_has_left_is_waited_for_only_if_something_follows(lines, stays):
    bench, host, _ = hosts()
    send(host, "G0 X90", *lines)
    gone = host.session.host
    host.session.hang_up()
    bench.tick()
    assert (gone in bench.hosts.all) == stays
    bench.settle()
    bench.tick()
    assert gone not in bench.hosts.all and gone.job not in bench.controller.jobs._jobs


def test_a_stop_drops_the_lines_of_a_host_that_has_left():
    bench, host, other = hosts()
    send(host, "G0 X90", "M400", "G0 Y5")
    gone = host.session.host
    host.session.hang_up()
    other.write("\x18")
    assert gone.step() and gone not in bench.hosts.all and bench.hosts.waiting_bytes == 0


def test_two_hosts_that_have_left_do_not_wait_for_each_other():
    bench, first, second = hosts()
    send(second, "G0 X20", "M400", "G0 X5")
    second.session.hang_up()
    send(first, "G0 Y5")
    first.session.hang_up()
    assert [comes_to_rest(bench), at_mm(bench, 1)] == [5, 5] and bench.hosts.waiting_bytes == 0


def test_a_step_says_whether_there_may_be_more_to_do():
    _, host, _ = hosts(off)
    step = host.session.host.step
    assert not step()
    host.write("M17\nM400\n")
    assert [step(), step()] == [True, False]
    _, host, _ = hosts()
    host.ask("$C", "G0 X9")
    host.write("M400\n")
    assert host.session.host.step() and host.session.host.job.waiting


def test_a_long_wait_is_announced_every_two_seconds_from_its_own_start():
    _, host, _ = hosts()
    host.ask("M110")
    assert host.ask("G4 P1.5", "G4 P1.5") == ["ok", "ok"]
    assert host.ask("G4 P2.1") == ["echo:busy: processing", "ok"]


def test_lines_behind_a_stored_program_wait_for_it_but_a_jog_is_refused():
    bench, host, other = hosts()
    host.do("$RUN=there")
    assert host.acks("$J=Y5 F600") == other.acks("G0 Y5") == ["error:8"]
    host.do("G91 G0 X1")
    assert comes_to_rest(bench) == 21


def test_the_check_of_a_stored_program_gives_way_to_the_links():
    bench, host, _ = hosts()
    host.write("$RUN=there\n")
    assert host.session.host.step() and bench.controller.progress is None
