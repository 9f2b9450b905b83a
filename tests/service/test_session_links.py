"""Replies, latching, stops, checksums and ownership, with no threads."""

import re
from functools import reduce

import pytest
from pytest import approx

from elastiq.gcode.host import MAX_OUTPUT_BYTES, MAX_WAITING_BYTES
from elastiq.realtime.states import State
from tests.service.wire import Bench, enabled_host, idle_bench

bench = pytest.fixture(idle_bench, name="bench")
host = pytest.fixture(enabled_host, name="host")


@pytest.fixture
def other(bench):
    return bench.connect()


def numbered(number, text):
    line = f"N{number} {text}"
    return f"{line}*{reduce(lambda total, character: total ^ ord(character), line, 0)}"


@pytest.mark.parametrize("bad", ["G0 X500", "G0 X1,5", "x" * 3000, b"\xfe\x01\x02\n", "$POSE=nope"])
def test_a_refused_line_lets_earlier_moves_finish_and_no_later_one_run(bench, host, bad):
    acks = host.acks("G0 X10", bad, "G0 Y10", "G92 X0", "M18", "M400")
    assert acks[0] == "ok" and acks[1].startswith("error:") and acks[2:] == ["error:9"] * 4
    assert bench.settle() == approx((10, 0, 0), abs=0.02) and host.state() == "Alarm"
    host.do("$X", "G0 Z5")
    assert bench.settle() == approx((10, 0, 5), abs=0.02)


@pytest.mark.parametrize("line", ["$J=X500 F600", "$J=X", "G102 X500", "G102 X1,5", "$TRACK=x:500", "$ES", "$1=2"])
def test_refused_jogs_streams_and_queries_do_not_latch(host, line):
    assert host.acks(line)[0].startswith("error:") and host.state() == "Idle"


def test_connecting_as_senders_do_energises_nothing(bench, other):
    replies = other.ask(b"\x18", "$X", "$$", "$#", "$G", "$I", "M105", "M110 N0", "M115", "M21", "M999", b"~")
    assert replies[:2] == ["", "Grbl 1.1h ['$' for help]"] and replies.count("ok") == 10
    bench.tick(20)
    assert re.fullmatch(r"<Idle\|MPos:0.000,0.000,0.000\|.*\|Servos:off>", other.ask(b"?")[0])


def test_names_and_echoed_text_never_look_like_an_answer(host):
    replies = host.ask("$I", "M114", "$MOVE=error%0Aok%5D:1", b"\x86\x87", "$X", "look")
    assert [reply for reply in replies if re.search("ok|error", reply, re.IGNORECASE)] == [
        *("ok", "ok", "error:20", "ok", "error:2")
    ]


def test_a_full_queue_holds_the_answer_back_but_not_a_hold(bench, host):
    host.write("".join(f"G1 X{index % 2} F60\n" for index in range(9000)))
    bench.tick(10)
    assert 10 < len(host.read()) < 9000
    host.write("!")
    bench.tick(20)
    assert host.state() == "Hold:0"


def test_m112_overtakes_and_voids_what_was_sent_before_it(bench, host):
    host.write("G1 X90 F600\nM400\n$X\nG0 Y50\n")
    bench.tick(10)
    assert host.acks("M112") == ["ok", "error:9", "error:9", "error:9", "ok"]
    assert bench.settle()[0] < 5 and not bench.path[:, 1].any() and host.state() == "Alarm"


def test_reset_drops_waiting_lines_unanswered_and_restores_the_modes(bench, host):
    host.write("G91 G1 X90 F600\nM400\nG0 Y50\n")
    bench.tick(10)
    host.read()
    replies = host.ask(b"\x18", "$G")
    assert replies[0] == "ALARM:3" and replies[-2:] == ["[GC:G0 G54 G17 G21 G90 G94 M5 M9 T0 F0 S0]", "ok"]
    assert replies.count("ok") == 1 and bench.settle()[0] < 5 and not bench.path[:, 1].any()


@pytest.mark.parametrize(("line", "stop"), [("G1 X90 F600", b"\x18"), ("$J=X90 F600", b"\x85"), ("G102 X9", b"!")])
def test_a_stop_that_comes_while_a_move_is_being_planned_stops_it(bench, host, line, stop, monkeypatch):
    plan = bench.controller.planner._follow  # which lines, jogs and streams all go through
    monkeypatch.setattr(bench.controller.planner, "_follow", lambda *move: (host.write(stop), plan(*move))[1])
    host.ask(line)
    bench.settle()
    assert not bench.path.any()


def test_cancelling_a_jog_also_drops_the_jogs_that_it_overtook(bench, host):
    host.do("$J=G91 X50 F600")
    bench.tick(10)
    assert host.ask("$J=G91 Y50 F600", b"\x85", "G4 P0") == ["ok", "ok"]
    assert bench.joints[0] < 5 and not bench.path[:, 1].any() and host.state() == "Idle"


def test_overrides_step_and_return(host):
    assert "|Ov:119," in host.ask(b"\x91\x91\x94?")[0] and "|Ov:100," in host.ask(b"\x90?")[0]


def test_a_stream_moves_until_it_falls_silent(bench, host):
    for _ in range(60):
        host.do("G102 X20 Z-5")
        bench.tick()
    assert bench.settle() == approx((20, 0, -5), abs=0.05)


class TestMarlin:
    @pytest.mark.parametrize("damage", [("X5", "X6"), ("X5", "X5;"), ("*", ""), ("N1", "M1"), ("N1", "N2")])
    def test_a_damaged_line_is_asked_for_again_and_runs_once(self, bench, host, damage):
        line = numbered(1, "G91 G0 X5")
        host.do(numbered(-1, "M110 N-1"), numbered(0, "%"))
        error, *rest = host.ask(line.replace(*damage))
        assert error.startswith("Error:") and error.endswith("Last Line: 0") and rest == ["Resend: 1", "ok"]
        host.do(line, line)
        assert bench.settle() == approx((5, 0, 0), abs=0.02) and host.state() == "Idle"

    def test_a_skipped_line_is_noticed(self, host):
        assert host.ask("M110 N7", numbered(9, "G0 X1"))[-2:] == ["Resend: 8", "ok"]

    def test_a_refusal_is_acknowledged_and_latches(self, bench, host):
        replies = host.ask(numbered(1, "G0 X500"), numbered(2, "G0 X5"))
        assert [reply.split(":")[0] for reply in replies] == ["Error", "ok", "Error", "ok", "echo"]
        host.do(numbered(3, "M999"), numbered(4, "G0 Y5"))
        assert bench.settle() == approx((0, 5, 0), abs=0.02)

    def test_the_style_follows_the_host(self, host):
        assert host.ask("M105", "$J=X", "M105", numbered(1, "$J=X"))[2::3] == ["error:2", "ok"]

    def test_a_long_wait_shows_signs_of_life(self, host):
        assert host.ask("M105", "G4 P5") == ["ok", "echo:busy: processing", "echo:busy: processing", "ok"]

    def test_a_cam_label_and_a_star_in_a_comment_are_no_frame(self, host):
        host.do("N10 G0 X1 ; 2*3", "N20 (4*5) X2")


class TestTwoLinks:
    def test_a_bystander_is_refused_without_harm_to_the_job(self, bench, host, other):
        host.do("G1 X20 F600")
        assert other.acks("G21", "$G", "G0 Y5", "junk", "$J=Y1 F60") == ["ok", "ok", "error:8", "error:2", "error:8"]
        host.do("G1 Z5", "M400")
        other.do("$X", "G0 Y5")
        assert bench.settle() == approx((20, 5, 5), abs=0.02)

    def test_the_rest_of_a_refused_job_does_not_start_when_the_other_ends(self, bench, host, other):
        host.do("G0 X5")
        for _ in range(100):
            assert other.acks("G0 Y5") == ["error:8"]
            bench.tick()
        assert bench.controller.loop.at_rest

    @pytest.mark.parametrize("stop", [b"\x18", b"M112\n"])
    @pytest.mark.parametrize("job", ["G1 X90 F600\nM400\nG0 Y9\n", "G0 X1\nG4 P9\nG0 Y9\n", "!G1 X9 F600\nM400\nY9\n"])
    def test_any_link_may_stop_a_job(self, bench, host, other, job, stop):
        host.write(job)
        bench.tick(30)
        other.ask(stop)
        assert host.acks() == ["ok", "error:9", "error:9"]
        assert bench.settle()[0] < 9 and not bench.path[:, 1].any() and host.state() == "Alarm"

    def test_the_link_that_stopped_the_robot_may_drive_it_next(self, bench, host, other):
        host.do("G1 X90 F6000")
        bench.tick(10)
        assert other.acks(b"\x18", "$X", "G0 X0 Y5") == ["ok", "ok"]
        assert bench.settle() == approx((0, 5, 0), abs=0.02)

    def test_a_sender_that_connects_cannot_unlock_the_rest_of_a_failed_job(self, bench, host, other):
        host.ask("G0 X500")
        assert other.acks("$X") == ["ok"] and other.state() == "Idle"
        for _ in range(100):
            assert host.acks("G0 Y5") == ["error:9"] and host.state() == "Alarm"
            bench.tick(10)
        assert other.state() == "Idle" and not bench.path.any()

    def test_an_alarm_is_announced_once_to_each_link(self, bench, host, other):
        other.do("M105", "$X")
        host.ask("G0 X500")
        bench.tick(5)
        assert [reply[:7] for reply in other.read()][:1] == ["ALARM:2"] and not other.ask()

    def test_work_offsets_are_shared_and_modes_are_not(self, bench, host, other):
        host.do("G10 L2 P1 X10", "G92 Y30", "G20 G91")
        other.do("G0 X1 Y1")
        assert bench.settle() == approx((11, 1, 0), abs=0.02)


class TestCheckMode:
    def test_it_finds_faults_and_leaves_no_trace(self, bench, host):
        acks = host.acks("$C", "G10 L2 P1 X9", "G91 G1 X60 F6000", "G4 S900", "X60", "M18")
        assert acks == ["ok"] * 4 + ["error:33", "ok"] and host.state() == "Check" and bench.now < 1
        assert host.acks("$C", "X1", "X1") == ["ok"] * 3
        assert bench.settle() == approx((1, 0, 0), abs=0.02) and bench.path[:, 0].max() < 1.1

    def test_lines_left_by_a_host_that_hangs_up_stay_dry(self, bench, host):
        host.write("$C\nG0 X50\n")
        host.session.hang_up()
        assert host.acks("$C", "G0 Y1") == ["ok", "ok"]
        assert bench.settle() == approx((0, 1, 0), abs=0.02)


class TestHangingUp:
    def test_whole_lines_still_run_and_the_next_host_hears_nothing_of_them(self, bench, host):
        host.write("G1 X20 F600\nM400\nG0 Y5\nG0 Z5")
        host.session.hang_up()
        host.write("M105\n")
        bench.tick()
        assert host.read() == ["ok"]  # a question does not wait behind them
        assert host.acks("G91 G0 Y1") == ["ok"]
        assert bench.settle() == approx((20, 6, 0), abs=0.02)

    def test_a_wait_for_nobody_ends(self, bench, host, other):
        host.write("G0 X1\nG4 S600\n")
        bench.tick()
        host.session.hang_up()
        other.do("G0 Y1")
        assert bench.now < 1

    def test_a_jog_ends(self, bench, host):
        host.do("$J=X90 F600")
        bench.tick(10)
        host.session.hang_up()
        assert bench.settle()[0] < 5


def test_a_host_that_never_reads_loses_only_whole_replies(bench, host):
    host.write("?" * 20_000 + "G0 X5\n")
    assert bench.settle()[0] == approx(5, abs=0.02)
    replies = host.read()
    assert sum(map(len, replies)) < 1.01 * MAX_OUTPUT_BYTES and all(re.fullmatch("<[^<>]*>", line) for line in replies)


def test_lines_lost_to_a_flood_end_the_job(bench, host):
    line = f"G91 ;{'x' * 1000}\n"
    host.write(line * (MAX_WAITING_BYTES // 1000) + "G0 X5\n")
    assert host.acks()[-2:] == ["ok", "error:11"] and host.state() == "Alarm" and not bench.settle().any()


def test_a_job_that_ends_with_m18_is_not_parking_until_its_moves_are_done(bench, host):
    host.write("G1 X50 F600\nM18\n")
    bench.tick(20)
    assert bench.controller.loop.state is State.RUNNING
    bench.settle()
    assert host.read() == ["ok", "ok"] and bench.controller.loop.state is State.OFF
    assert bench.path[:, 0].max() == approx(50)


@pytest.mark.parametrize(
    ("lines", "answer"), [("$START\n", "ok"), ("$G\n$#\nM114\n", "ok"), ("$G\nG4 P1\n", "error:8")]
)
def test_a_driver_that_only_asks_questions_turns_nobody_away(lines, answer):
    bench = Bench()
    other, driver = bench.connect(), bench.connect()
    driver.do("M17", "M400")
    driver.write(lines)
    assert other.acks("G0 X5") == [answer]


def test_nor_does_a_question_that_comes_while_another_host_waits_for_its_turn():
    bench = Bench()
    other, driver = bench.connect(), bench.connect()
    driver.do("M17", "M400")
    other.write("G0 X5\n")
    bench.work()
    assert other.session.host.job.waiting
    driver.write("$START\n")
    assert other.acks() == ["ok"]
