"""The page in headless Chromium, driving a simulated service in a process of its own."""

import csv
import math
import time

import numpy as np
import pytest

pytest.importorskip("playwright")

from elastiq.robot.load import load_robot
from elastiq.view.scene import BAD, BASE
from tests.view.browser import CHROMIUM, Pointer, chromium, open_tab, press, running_view
from tests.view.waiting import wait_until

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def slow_braccio(folder):
    """Its base takes over a minute to turn, so that a stop comes in mid-move on any machine."""
    path = folder / "slow.toml"
    path.write_text(load_robot("braccio").path.read_text().replace("max_speed_dps = 120", "max_speed_dps = 0.5", 1))
    return path


def type_into(tab, label, value):
    field = tab.get_by_text(label, exact=True).locator("xpath=ancestor::div[.//input][1]").get_by_role("textbox")
    field.fill(str(value))


def at_rest(client):
    return wait_until(lambda: (status := client.status()).at_rest and status)


def test_enables_moves_and_stops_an_arm_and_the_trace_agrees(browser, tmp_path):
    trace = tmp_path / "trace.csv"
    with running_view(slow_braccio(tmp_path), "--trace", trace) as (page, client):
        tab = open_tab(browser, page, 1100, 560)
        tab.get_by_text("Servos off").wait_for()
        rows_when_opened = wait_until(lambda: trace.read_text().count("\n") - 1)
        assert not client.status().enabled

        type_into(tab, "base (°)", -5)  # while the servos are off, and never to be obeyed
        press(tab, "Enable")
        tab.get_by_text("Ready", exact=True).wait_for()
        assert client.status().joints["base"] == 0.0
        type_into(tab, "base (°)", 80)
        wait_until(lambda: client.status().joints["base"] > math.radians(0.5))
        press(tab, "Stop (Esc)")
        tab.get_by_text("reset while moving").wait_for()
        stopped_at = math.degrees(at_rest(client).joints["base"])
        press(tab, "Clear alarm")
        tab.get_by_text("Ready", exact=True).wait_for()
        assert math.degrees(client.status().joints["base"]) == stopped_at < 79  # the old aim is forgotten

        pointer = Pointer(tab, page, axis=2)
        pointer.slide(0.3)
        ball = page.server.scene.get_handle_by_name(f"{BASE}/target/ball")
        wait_until(lambda: tuple(ball.color) == BAD)
        tab.get_by_text("The target is").wait_for()
        tab.mouse.up()
        wait_until(lambda: tuple(ball.color) != BAD)
        at_rest(client)
        wait_until(lambda: math.dist(pointer.target.position, client.status().tips["arm"][:3]) < 1e-4)

        pointer = Pointer(tab, page, axis=1)
        pointer.slide(0.12)
        wait_until(lambda: client.status().joints["base"] > math.radians(stopped_at + 1))
        wanted = pointer.target.position.copy()
        tab.close()
        left = at_rest(client)
        assert math.dist(left.tips["arm"][:3], wanted) > 0.03
        assert left.enabled and left.alarm is None
        time.sleep(0.1)
        client.release(park=False)

    with trace.open() as file:
        rows = list(csv.DictReader(file))
    assert not any(row["base_us"] or row["elbow_us"] for row in rows[: max(rows_when_opened, 1)])
    degrees = np.array([np.interp(float(row["base_us"]), [544, 2400], [-90, 90]) for row in rows if row["base_us"]])
    in_alarm = [row for row in rows if row["alarm"] and row["state"] == "Idle"]
    assert len({row["base_us"] for row in in_alarm}) == 1
    count_deg = 0.5  # one count of the PWM
    assert np.interp(float(in_alarm[0]["base_us"]), [544, 2400], [-90, 90]) == pytest.approx(stopped_at, abs=count_deg)
    assert degrees[[0, -1]] == pytest.approx([0.0, math.degrees(left.joints["base"])], abs=count_deg)


def test_poses_a_quadrupeds_body_then_records_saves_and_runs_a_job(browser, tmp_path):
    with running_view("spotmicro") as (page, client):
        tab = open_tab(browser, page, 1100, 720)
        press(tab, "Enable")
        press(tab, "Go to stand")
        stand = dict(zip(client.info().joints, load_robot("spotmicro").pose("stand"), strict=True))
        wait_until(lambda: client.status().joints == pytest.approx(stand, abs=1e-4))
        standing = at_rest(client)
        tab.get_by_text("Ready", exact=True).wait_for()

        type_into(tab, "Up (mm)", -9)
        lowered = np.array(list(standing.tips.values()))[:, :3] + [0.0, 0.0, 0.009]
        wait_until(lambda: np.allclose(np.array(list(client.status().tips.values()))[:, :3], lowered, atol=1e-4))
        crouching = at_rest(client)
        tab.get_by_text("Ready", exact=True).wait_for()
        tab.get_by_text("Record", exact=True).click()
        press(tab, "Record this pose")
        with tab.expect_download() as saved:
            press(tab, "Save to a file")
        saved.value.save_as(tmp_path / "poses.gcode")

        client.pose("stand")
        tab.get_by_role("tab", name="Job").click()
        (tmp_path / "bad.gcode").write_text("M17\nG1 L1 Z-900 F600 ; <b>down</b>\n")
        for name, verdict in (
            ("bad.gcode", "fails at line 2 (G1 L1 Z-900 F600 ; <b>down</b>)"),
            ("poses.gcode", "takes"),
        ):
            assert tab.get_by_role("button", name="Run job").is_disabled()
            tab.locator("input[type=file]").set_input_files(tmp_path / name)
            tab.get_by_text(f"{name} {verdict}").wait_for()
        assert at_rest(client).joints == pytest.approx(standing.joints)  # a preview moves nothing
        press(tab, "Run job")
        wait_until(lambda: client.status().joints == pytest.approx(crouching.joints, abs=1e-4))
        tab.close()
