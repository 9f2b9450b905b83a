"""An arm's page in headless Chromium, driving a simulated service in a process of its own."""

import io
import math
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from pytest import approx
from scipy.spatial.transform import Rotation

from elastiq.gcode.reports import decode_start
from elastiq.robot.load import load_robot
from tests.view import monkey
from tests.view.browser import DESK, PHONE, at_rest, degrees, slow_base, stays_still
from tests.view.waiting import wait_until

WHEEL = "\n[servos.wheel]\nchannel = 9\ncontinuous = true\npoints = [[-100, 1000], [0, 1500], [100, 2000]]\n"


@pytest.fixture
def arm(rigs):
    return rigs("braccio", lambda text: slow_base(text) + WHEEL + "\n[outputs.lamp]\ngpio = 17\n")


def go_to_ready(user):
    user.enable()
    user.press("Go to ready")
    user.sees("X 277.6, Y 0.0, Z 85.7")
    user.state_is("Ready")


def turn_base(user):
    was = degrees(user.robot)
    user.choose("Joints")
    user.type("base (°)", 88)
    wait_until(lambda: degrees(user.robot) > was + 0.02)


def tip_mm(user):
    return 1000 * np.array(user.robot.status().tips["arm"][:3])


def test_esc_stops_whatever_has_the_focus_and_ends_any_drag(visit, arm):
    user = visit(arm)
    user.enable()
    for focus in lambda: None, lambda: (user.choose("Move"), user.tab.get_by_label("Turn the tool").click()):
        turn_base(user)
        focus()
        user.tab.keyboard.press("Escape")
        user.state_is("Stopped")
        stopped_at = at_rest(user.robot).joints
        user.press("Clear alarm")
        user.state_is("Ready")
        assert stays_still(user, arm.page).joints == stopped_at
    user.tab.get_by_label("Turn the tool").click()
    user.choose("Joints")
    for grab in lambda: user.grab("Z arrow"), lambda: user.down(user.middle(user.slider("wrist (°)"))):
        grab()
        user.tab.keyboard.press("Escape")  # at rest, so no alarm is in the way
        user.slide([-30, -30])
        assert stays_still(user, arm.page).joints == stopped_at
        user.up()
    user.grab("Z arrow")
    halts = user.shown("state")["halts"]
    user.robot.stop()
    wait_until(lambda: user.shown("state")["halts"] > halts)
    user.slide([0, -30])
    assert stays_still(user, arm.page).joints == stopped_at


@pytest.mark.slow
def test_stop_and_the_state_are_on_screen_at_every_size_and_a_finger_works_them(visit, arm):
    user = visit(arm, PHONE)
    user.enable()
    for width, height in (320, 480), (720, 390), (800, 600), DESK, PHONE:
        user.tab.set_viewport_size({"width": width, "height": height})
        user.button("Clear the blue trail").scroll_into_view_if_needed()
        for _ in "folded", "unfolded":
            user.press("Fold the panel")
            for part in "#stop", "#state":
                box = user.tab.locator(part).bounding_box()
                assert box["height"] >= 44 and box["width"] >= 80 and min(box["x"], box["y"]) >= 0
                assert box["x"] + box["width"] <= width and box["y"] + box["height"] <= height
    user.choose("Joints")
    user.down(user.middle(user.slider("shoulder (°)")) + [30, 0])
    user.slide([2, -60], steps=4)  # a scroll that starts on a slider
    user.up()
    stays_still(user, arm.page)
    user.slide(40 * user.grab("Y arrow"))
    user.up()
    wait_until(lambda: degrees(user.robot) > 0.02)
    user.press("Stop (Esc)")
    user.state_is("Stopped")
    assert 0 < math.degrees(at_rest(user.robot).joints["base"]) < 20


def test_a_number_acts_only_on_enter_or_on_leaving_its_box(visit, arm):
    user = visit(arm)
    user.enable()
    user.choose("Joints")
    expect(user.box("shoulder (°)")).to_have_value("-35.0")
    assert "55" not in user.tab.locator("aside").inner_text()  # the servo's own angle
    for leave in lambda: user.press("Stop (Esc)"), lambda: user.tab.keyboard.press("Escape"):
        user.type("wrist (°)", 85, then="Backspace")
        stays_still(user, arm.page)
        leave()
        user.tab.keyboard.press("Tab")
        assert stays_still(user, arm.page).joints["wrist"] == approx(math.radians(85))
    for text in "91", "8o", "-":
        user.type("wrist (°)", text)
        user.sees("wrist takes a number from -90 to 90", "#state")
        stays_still(user, arm.page)
    user.type("wrist (°)", "80,5", then="Tab")
    wait_until(lambda: degrees(user.robot, "wrist") == approx(80.5, abs=0.01))


@pytest.mark.slow
def test_a_second_click_undoes_nothing_and_enable_is_reached_after_a_release(visit, arm):
    user = visit(arm)
    for label, title in ("Enable", "Ready"), ("Hold", "On hold"), ("Resume", "Ready"):
        place = user.middle(user.button(label))
        user.tab.mouse.dblclick(*place)
        user.state_is(title)
        user.tab.mouse.click(*place)
        assert stays_still(user, arm.page).activity == ("Hold:0" if label == "Hold" else "Idle")
    turn_base(user)
    user.type("elbow (°)", 70)
    wait_until(lambda: degrees(user.robot, "elbow") < 84.4)
    assert not user.shown("ghost")
    user.press("Release here", "Release the servos", "Clear alarm", "Enable")
    user.sees("released away from its park pose")
    ghost = wait_until(lambda: user.shown("ghost"))
    user.press("Cancel")
    assert not stays_still(user, arm.page).enabled
    user.press("Enable", "It is at park: enable")
    user.state_is("Ready")
    wait_until(lambda: ghost == [solid for solid in user.shown("solids") if solid["paint"] != "shell"])
    assert not user.shown("ghost")


@pytest.mark.slow
def test_a_refused_number_stays_explained_and_a_second_finger_works_hold(visit, arm):
    user = visit(arm, PHONE)
    user.enable()
    turn_base(user)
    user.type("wrist (°)", "8o")
    user.robot.stop()
    user.state_is("Stopped")
    user.sees("wrist takes a number", "#message")
    user.press("Clear alarm")
    user.state_is("Ready")
    expect(user.tab.locator("#message")).to_be_empty()
    user.down(user.middle(user.slider("base (°)")))
    user.slide([40, 0])
    user.state_is("Moving")
    user.tap_with_another_finger(user.middle(user.button("Hold")))
    user.state_is("On hold")


@pytest.mark.slow
def test_a_job_is_checked_and_drawn_from_the_live_pose_and_offsets(visit, arm):
    user = visit(arm)
    user.open_job("empty.gcode", "")
    user.sees("empty.gcode", "#verdict")
    wait_until(lambda: "Checking" not in (text := user.tab.locator("#verdict").inner_text()) and text)
    assert "/" not in user.tab.locator("#verdict").inner_text()
    user.open_job("<b>.gcode", "G1 Z-900 F600 ; <b>down</b>\n")
    user.sees("<b>.gcode fails at line 1 (G1 Z-900 F600 ; <b>down</b>)")
    user.open_job("relative.gcode", "G91\nG1 X10 F3000\nG1 Z-20\n")
    user.sees("relative.gcode fails")  # from park
    user.choose("Move")
    go_to_ready(user)
    user.choose("Job")
    user.sees("relative.gcode takes")
    path_mm = 1000 * np.array(user.shown("plan")["paths"][0])
    assert path_mm[0] == approx(tip_mm(user), abs=0.05)
    user.press("Run job")
    user.sees("relative.gcode has finished")
    assert tip_mm(user) == approx(path_mm[-1], abs=0.05)
    assert tip_mm(user) == approx([287.6, 0, 65.7], abs=0.2)

    user.open_job("offset.gcode", "G0 X0 Y0 Z-10\n")
    user.sees("offset.gcode fails")
    user.robot.send("G10 L2 P1 X270 Z100")
    user.sees("offset.gcode takes")
    user.robot.send("G10 L2 P1 X900")
    user.sees("is measured in G54, not from the base", "#verdict")
    user.robot.send("G10 L2 P1 X0 Z0")
    expect(user.tab.locator("#verdict")).to_have_text(re.compile("offset.gcode fails(?!.*G54)"))


def test_a_job_shows_its_line_its_time_and_why_it_is_held_or_has_ended(visit, arm):
    user = visit(arm)
    user.enable()
    user.open_job("long.gcode", "$MOVE=wrist:80\nM0 Swap the pen\n$MOVE=wrist:75\n$MOVE=base:80\n$MOVE=base:0\nM2\n")
    user.press("Run job")
    user.sees("Line 2 pauses (M0 Swap the pen)", "#state")
    user.press("Resume")
    wait_until(lambda: degrees(user.robot) > 0.2)
    expect(user.tab.locator("#progress")).to_have_text(re.compile(r"Line 4 \(\$MOVE=base:80\), about 2 min \d+ s left"))
    user.tab.goto("about:blank")
    wait_until(lambda: user.robot.status().activity == "Hold:0")
    user.tab.goto(arm.page.url)
    user.sees("The last page closed", "#state")
    user.press("Resume")
    user.state_is("Running a job")
    user.press("Stop (Esc)")
    user.sees("long.gcode was stopped at line 4.")
    user.press("Clear alarm")
    user.choose("Joints")
    user.type("base (°)", 88)
    wait_until(lambda: user.robot.status().activity == "Jog")
    user.press("Hold", "Resume")
    assert at_rest(user.robot).alarm is None


@pytest.mark.slow
def test_esc_during_park_is_told_in_plain_words(visit, arm):
    user = visit(arm)
    user.enable()
    user.robot.move_joints({"wrist": 1.0})
    user.robot.wait()
    user.robot.set_override(10)
    user.press("Park and release")
    wait_until(lambda: degrees(user.robot, "wrist") > 57.4)
    user.tab.keyboard.press("Escape")
    user.state_is("Stopped")
    assert at_rest(user.robot).enabled
    stays_still(user, arm.page)
    expect(user.tab.locator("#message")).to_be_empty()


@pytest.mark.slow
def test_the_gripper_and_the_floor_are_drawn_and_a_refused_target_is_red(visit, arm):
    user = visit(arm)
    go_to_ready(user)
    assert np.array(user.shown("world")["floor"]) == approx(np.eye(4))
    user.choose("Joints")

    def gap_mm(angle):
        user.type("gripper (°)", angle)
        wait_until(lambda: user.shown("handles")["joints"][5] == approx(angle, abs=0.01))
        _, left, _, right = (solid["ends"][1] for solid in user.shown("solids") if solid["paint"] == "jaw")
        return 1000 * math.dist(left, right)

    assert gap_mm(73) < 1 and gap_mm(10) > 50
    pixels = np.array(Image.open(io.BytesIO(user.tab.locator("canvas").screenshot())).convert("RGB"), int)
    red, green, blue = pixels.reshape(-1, 3).T
    assert np.count_nonzero((red < 90) & (green > red + 50) & (abs(blue - green) < 35)) > 5  # the jaws' teal
    user.slide(-250 * user.grab("Z arrow"), steps=1)
    expect(user.tab.locator("#ball")).to_have_attribute("fill", "#e61e1e")
    assert not re.search(r"\b[BGM]\d", wait_until(user.tab.locator("#message").inner_text))
    user.up()


@pytest.mark.slow
def test_there_is_a_ring_for_each_turn_that_the_limb_can_make(visit, rigs):
    user = visit(rig := rigs("arm6"))
    user.enable()
    user.press("Go to ready")
    ready = dict(zip(user.robot.info().joints, load_robot("arm6").pose("ready"), strict=True))
    wait_until(lambda: user.robot.status().joints == approx(ready, abs=1e-4))
    user.state_is("Ready")
    user.tab.get_by_label("Turn the tool").click()
    user.sees("Slope 45.0°", "#tip")
    rings, chain = user.shown("handles")["tips"]["arm"]["rings"], load_robot("arm6").limbs[0].chain
    expect(user.tab.locator(".ring[display=inline]")).to_have_count(2)
    for ring in rings:
        before = chain.forward(list(at_rest(user.robot).joints.values())[:5])
        axis = next(now["axis"] for now in user.shown("handles")["tips"]["arm"]["rings"] if now["name"] == ring["name"])
        x, y = user.grab(f"{ring['name']} ring")
        user.slide([10 * y, -10 * x], steps=1)
        user.up()
        user.catch_up()
        wait_until(lambda: not rig.page.driver.aiming)
        after = chain.forward(list(at_rest(user.robot).joints.values())[:5])
        now = next(each for each in user.shown("handles")["tips"]["arm"]["rings"] if each["name"] == ring["name"])
        turn = Rotation.from_matrix(after[:3, :3] @ before[:3, :3].T).as_rotvec(degrees=True)
        assert abs(now["degrees"] - ring["degrees"]) > 2 and after[:3, 3] == approx(before[:3, 3], abs=3e-4)
        assert turn == approx(np.multiply(axis, now["degrees"] - ring["degrees"]), abs=0.3)


@pytest.mark.slow
def test_steps_teach_a_pose_and_a_frame_and_record_a_job(visit, arm):
    user = visit(arm)
    go_to_ready(user)
    start = tip_mm(user)
    for step, mark, at in (
        ("Z+", "the origin", [0, 0, 20]),
        ("X−", "a point on +X", [-20, 0, 20]),  # noqa: RUF001
        ("Z+", "one toward +Y", [-20, 0, 40]),
    ):
        user.choose("Move")
        user.tab.get_by_label("20 mm").check()
        user.press(step)
        wait_until(lambda: tip_mm(user) == approx(start + at, abs=0.15))  # noqa: B023
        user.state_is("Ready")
        at_rest(user.robot)
        user.choose("Teach")
        user.press(f"Mark {mark}", "Record this pose")
        expect(user.button(f"Mark {mark}")).to_have_class("marked")
    user.type("Name of the frame", "G56", then=None)
    user.press("Save frame")
    user.sees("A job runs in it after G56")
    origin = decode_start(user.robot.ask("$START", "START")).work_offsets[0, 3][:3]
    assert 1000 * np.array(origin) == approx(start + [0, 0, 20], abs=0.15)
    expect(user.tab.locator("#frame-names")).to_have_text("G56")
    (frame,) = user.shown("frames")
    x_axis = np.diff(frame["solids"][0]["ends"], axis=0)[0]
    assert (frame["at"], x_axis / np.linalg.norm(x_axis)) == (approx(origin, abs=1e-5), approx([-1, 0, 0], abs=0.02))
    user.type("Name of the pose", "ready", then=None)
    user.press("Save pose", "Cancel")
    user.type("Name of the pose", "above", then=None)
    user.press("Save pose")
    user.sees("$POSE=above")
    assert load_robot(arm.path).pose("above") == approx(list(user.robot.status().joints.values()), abs=1e-3)
    with user.tab.expect_download() as saved:
        user.press("Save to a file")
    assert saved.value.path().read_text().count("$MOVE=") == 3
    user.press("Open as the job")
    user.choose("Job")
    user.sees("The recording takes")
    user.choose("Move")
    expect(user.button("Go to above")).to_be_enabled()


@pytest.mark.slow
def test_stored_programs_outputs_and_wheels(visit, arm):
    (arm.path.parent / "programs").mkdir(exist_ok=True)
    (arm.path.parent / "programs/nod.gcode").write_text("$MOVE=wrist:75\n")
    user = visit(arm)
    user.enable()
    user.press("lamp on")
    wait_until(lambda: user.robot.status().outputs["lamp"])
    user.choose("Job")
    user.press("Run nod")
    user.sees("nod has finished")
    assert degrees(user.robot, "wrist") == approx(75, abs=0.01)
    user.press("Run nod")
    user.sees("Press Go to park first", "#state")
    user.state_is("Ready")
    user.choose("Joints")
    user.down(user.middle(user.slider("wheel (%)")))
    user.slide([30, 0])
    wait_until(lambda: user.robot.status().speeds["wheel"] > 0.2)
    user.up()
    wait_until(lambda: not user.robot.status().speeds.get("wheel"))


@pytest.mark.slow
def test_a_monkey_cannot_outlast_stop_or_lose_enable(visit, rigs):
    monkey.run(visit(rig := rigs("arm6")), rig, seed=1)
