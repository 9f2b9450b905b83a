"""The page's hold on the robot, against a client that records what it is asked and can be made to wait."""

import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from elastiq.client import RobotLocked, RobotStopped, TargetRefused
from elastiq.view import driver as driver_module
from elastiq.view.driver import Aim, Driver
from elastiq.view.progress import ProgramWatch, Run
from tests.view.waiting import PATIENCE_S, wait_until

READY = SimpleNamespace(state="Idle", activity="Idle", enabled=True, alarm=None, joints={"a": 0.0}, stops=0, outputs={})
vars(READY).update(program=None, alarm_code=0, at_rest=True)
AIM = Aim(page=1, targets={"arm": (0.1, 0.0, 0.1)})


class FakeClient:
    def __init__(self):
        self.calls, self.refusal, self.report = [], None, READY
        self.answering = threading.Event()
        self.answering.set()

    def status(self):
        return self.report

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append((name, *arguments))
            if name in ("stream", "stream_joints", "send"):
                assert self.answering.wait(PATIENCE_S)
                if self.refusal:
                    raise self.refusal
            return []

        return call

    def names(self):
        return [call[0] for call in self.calls]


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(driver_module, "UNWATCHED_SENDS", 10**9)
    driver = Driver(FakeClient(), 0.001)
    yield driver
    driver.client.answering.set()
    driver.close()


@pytest.fixture
def job(tmp_path):
    (path := tmp_path / "job.gcode").write_text("G0 X1\nG0 X2\nG0 X3\n")
    return path


def test_repeats_an_aim_until_the_robot_has_settled(driver):
    driver.aim(Aim(1, joints={"a": 1.0}))
    driver.aim(Aim(1, joints={"b": 2.0}))
    wait_until(lambda: driver.client.calls.count(("stream_joints", {"a": 1.0, "b": 2.0})) > 20)
    driver.client.report = SimpleNamespace(**vars(READY) | {"joints": {"a": 0.5}})
    driver.poll()
    assert driver.aiming
    wait_until(lambda: driver.poll() or not driver.aiming)


@pytest.mark.parametrize("change", [{"enabled": False}, {"alarm": "why"}, {"program": "a"}, {"activity": "Hold:0"}])
def test_an_aim_that_cannot_start_now_is_not_kept_for_later(driver, change):
    driver.client.report = SimpleNamespace(**vars(READY) | change)
    driver.poll()
    driver.aim(AIM)
    assert not driver.aiming


@pytest.mark.parametrize(("refusal", "red"), [(TargetRefused(33, "too far"), True), (RobotLocked(9, "off"), False)])
def test_a_refusal_ends_the_aim_and_is_shown(driver, refusal, red):
    driver.client.refusal = refusal
    driver.aim(AIM)
    wait_until(lambda: not driver.aiming)
    assert (driver.message, driver.out_of_reach) == (str(refusal), red)


def test_only_the_page_that_drags_ends_the_drag_by_closing(driver):
    driver.aim(AIM)
    driver.page_closed(2, was_last=False)
    assert driver.aiming
    driver.page_closed(1, was_last=False)
    assert not driver.aiming
    assert "cancel_jog" in driver.client.names()


def test_a_target_that_a_stop_overtook_is_cancelled(driver):
    driver.client.answering.clear()
    driver.aim(AIM)
    wait_until(driver.client.names)
    driver.stop()
    driver.client.answering.set()
    wait_until(lambda: driver.client.names() == ["stream", "stop", "cancel_jog", "stop"])


def test_a_drag_from_before_a_stop_is_not_taken(driver):
    halts = driver.halts
    driver.client.report = SimpleNamespace(**vars(READY) | {"stops": 1})  # from another link
    driver.poll()
    driver.aim(AIM, halts)
    assert not driver.aiming


def test_a_stop_drops_the_commands_that_wait_and_undoes_one_that_it_overtook(driver):
    driver.client.answering.clear()
    driver.move(lambda client: client.send("first"))
    wait_until(driver.client.names)
    driver.move(lambda client: client.send("second"), "Parking")
    driver.stop()
    driver.client.answering.set()
    wait_until(lambda: driver.client.calls == [("send", "first"), ("stop",), ("stop",)])
    assert driver.can_move


def test_a_body_move_waits_for_this_views_own_moves_but_for_no_other_links(driver):
    driver.client.report = SimpleNamespace(**vars(READY) | {"at_rest": False, "activity": "Run"})
    driver.poll()
    for pose in 1, 2, 3:
        driver.aim(Aim(1, once=lambda client, pose=pose: client.body(pose), needs_rest=True))
        wait_until(lambda: pose > 1 or not driver.aiming)  # noqa: B023
    driver.client.report = READY
    driver.poll()
    wait_until(lambda: driver.client.calls == [("body", 1), ("body", 3)])


def test_a_fault_in_one_command_does_not_end_the_rest(driver):
    driver.move(lambda client: 1 / 0, "Parking")
    wait_until(lambda: not driver.task)
    assert "fault in the view" in driver.message
    driver.do(lambda client: client.unlock())
    wait_until(lambda: driver.client.names() == ["unlock"])


def start_job(driver, job):
    rehearsal = SimpleNamespace(outcome=SimpleNamespace(duration_s=1.0))
    driver.client.answering.clear()
    driver.move((run := Run(driver, "job", job, rehearsal, 100)).send, "Running a job")
    wait_until(driver.client.names)
    return run


def test_a_stop_between_lines_ends_the_job(driver, job):
    run = start_job(driver, job)
    driver.stop()
    driver.client.answering.set()
    wait_until(lambda: not driver.task)
    assert driver.client.calls[-1] == ("stop",)
    assert ("send", "G0X2") not in driver.client.calls
    assert run.progress()["text"] == "job was stopped."


def test_a_job_shuts_out_dragging_and_is_held_when_the_last_page_closes(driver, job):
    start_job(driver, job)
    driver.aim(AIM)
    driver.page_closed(1, was_last=False)
    assert not driver.aiming
    assert "hold" not in driver.client.names()
    driver.page_closed(2, was_last=True)
    assert "hold" in driver.client.names()


@pytest.mark.parametrize("end", ["own stop", {"stops": 1}, {"alarm": "a fault"}])
def test_a_job_cut_short_keeps_the_line_that_the_robot_was_on(driver, monkeypatch, end):
    def report(**changes):
        driver.client.report = SimpleNamespace(**vars(READY) | {"override_percent": 100} | changes)
        driver.poll()

    def send_job(client, path, after_line):
        for number in 1, 2, 3:
            after_line(SimpleNamespace(number=number, text="G1"), [])
        report(segments_queued=3)
        run.progress()
        if end == "own stop":
            driver.stop()
        report(segments_queued=0, **{} if end == "own stop" else end)
        run.progress()  # the page looks once more before the sender hears
        raise RobotStopped("stopped")

    monkeypatch.setattr("elastiq.view.progress.send_job", send_job)
    rehearsal = SimpleNamespace(outcome=SimpleNamespace(duration_s=9.0), segments_by_line={1: 1, 2: 1, 3: 1})
    run = Run(driver, "job", Path("job.gcode"), rehearsal, 100)
    run.send(driver.client)
    assert " at line 1." in run.progress()["text"]


@pytest.mark.parametrize(
    ("line", "left_s", "text"),
    [
        (0, 4.0, "nod is starting, about 4 s left."),
        (7, 75.2, "nod is on line 7, about 1 min 15 s left."),
        (7, 0.0, "nod is on line 7."),
        (7, None, "nod is on line 7, and repeats until it is stopped."),
    ],
)
def test_a_stored_program_shows_its_line_and_the_time_left(line, left_s, text):
    assert (
        ProgramWatch().text(SimpleNamespace(program="nod", program_line=line, program_left_s=left_s, stops=0)) == text
    )
