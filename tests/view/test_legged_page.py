"""A legged robot's page in headless Chromium."""

from importlib.util import find_spec

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx
from scipy.spatial.transform import Rotation

from elastiq.robot.load import load_robot
from tests.view import monkey
from tests.view.browser import PHONE, User, at_rest, running_view, stays_still
from tests.view.waiting import wait_until


def go_to(user, rig, pose):
    user.press(f"Go to {pose}")
    wanted = load_robot(rig.path).pose(pose)
    wait_until(lambda: np.radians(user.shown("handles")["joints"]) == approx(wanted, abs=1e-4))
    user.state_is("Ready")


def drawn_feet_mm(user):
    base = np.array(user.shown("world")["base"])
    return 1000 * np.array([base @ [*tip["at"], 1] for tip in user.shown("handles")["tips"].values()])[:, :3]


@pytest.mark.slow
def test_a_foot_dragged_up_from_a_tilted_body_rises_and_the_tilt_stays(visit, rigs):
    user = visit(rig := rigs("hexapod"))
    user.enable()
    go_to(user, rig, "stand")
    user.type("Roll (°)", 10)
    wait_until(lambda: user.shown("handles")["body"][3] == approx(10, abs=0.01))
    user.state_is("Ready")

    def on_the_ground_mm():
        tips = [tip[:3] for tip in at_rest(user.robot).tips.values()]
        return 1000 * Rotation.from_euler("x", 10, degrees=True).apply(tips)

    before = on_the_ground_mm()
    user.slide(20 * user.grab("Z arrow"))
    user.up()
    user.catch_up()
    wait_until(lambda: not rig.page.driver.aiming)
    moved = on_the_ground_mm() - before
    assert moved[0, 2] > 5 and np.abs(np.delete(moved.ravel(), 2)).max() < 0.3
    expect(user.box("Roll (°)")).to_have_value("10.0")
    tilt = Rotation.from_matrix(np.array(user.shown("world")["base"])[:3, :3]).as_euler("xyz", degrees=True)
    assert tilt == approx([10, 0, 0], abs=0.1)
    user.type("Up (mm)", 90)
    wait_until(user.tab.locator("#message").inner_text)
    assert stays_still(user, rig.page).alarm is None  # a refused pose leaves nothing to clear


def test_a_sitting_robot_is_drawn_on_its_feet_and_a_thumb_walks_it(visit, rigs):
    user = visit(rig := rigs("spotmicro"), PHONE)
    user.enable()
    go_to(user, rig, "sit")
    assert np.ptp([tip[2] for tip in user.robot.status().tips.values()]) > 0.03
    assert drawn_feet_mm(user)[:, 2] == approx([15] * 4, abs=0.1)  # the links' radius
    user.choose("Walk")
    user.down(user.middle(user.tab.locator("#stick")) + [0, -40])
    stays_still(user, rig.page)
    user.slide([-25, -40])
    forward, _, turn = wait_until(lambda: (v := user.robot.status().steady_velocity)[0] > 0 and v)
    assert forward > 0 and turn > 0
    wait_until(lambda: user.shown("world")["floor"][0][3] != 0)
    user.up()
    assert at_rest(user.robot).alarm is None
    user.tab.get_by_label("creep").tap()
    wait_until(lambda: user.robot.gait().name == "creep")
    user.tab.get_by_label("trot").tap()
    wait_until(lambda: user.robot.gait().name == "trot")
    user.down(user.middle(user.tab.locator("#sidestep")))
    user.slide([50, 0])
    wait_until(lambda: user.robot.status().velocity[1] < 0)
    user.tab.keyboard.press("Escape")
    user.state_is("Stopped")
    at_rest(user.robot)
    user.robot.unlock()
    user.slide([5, 0])
    stays_still(user, rig.page)
    user.up()


@pytest.mark.slow
def test_a_monkey_cannot_outlast_stop_or_lose_enable(visit, rigs):
    monkey.run(visit(rig := rigs("spotmicro"), PHONE), rig, seed=2)


@pytest.mark.skipif(not find_spec("mujoco"), reason="needs the physics extra")
@pytest.mark.slow
def test_with_physics_the_body_is_drawn_where_it_really_is(browser):
    with running_view("spotmicro", "--physics") as (page, client):
        user = User(browser, page.url)
        user.enable()
        parked_m = client.status().simulated_pose[2]
        user.press("Go to sit")

        def agrees():
            _, _, height_m, roll, pitch, _ = client.status().simulated_pose
            base = np.array(user.shown("world")["base"])
            turn = Rotation.from_euler("xy", [roll, pitch]).as_matrix()
            return height_m > parked_m + 0.02 and np.abs(base[:3] - np.c_[turn, [0, 0, height_m]]).max() < 5e-4

        wait_until(agrees)
        user.close()
