"""The view of a simulated robot in headless Chromium, for tests, the dragging benchmark and the README's pictures."""

import contextlib
import math
import shutil
import threading
import time

import numpy as np
from playwright.sync_api import sync_playwright

from elastiq.client import Client
from elastiq.kinematics.frames import rotation_from_quaternion
from elastiq.robot.load import load_robot
from elastiq.service.spawn import simulated_service
from elastiq.view.page import open_page
from elastiq.view.scene import BASE
from tests.view.waiting import PATIENCE_S, wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def running_view(robot, *service_options):
    """Yields the page and the client that it drives through."""
    with (
        simulated_service(robot, *service_options) as service,
        Client(service.serial, timeout=PATIENCE_S) as client,
        open_page(client, load_robot(robot), "127.0.0.1", 0) as page,
    ):
        closing = threading.Event()
        thread = threading.Thread(target=page.run, args=[closing])
        thread.start()
        try:
            yield page, client
        finally:
            closing.set()
            thread.join()


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        options = ["--enable-unsafe-swiftshader", "--disable-quic"]  # WebGL with no graphics card
        with contextlib.closing(playwright.chromium.launch(executable_path=CHROMIUM, args=options)) as browser:
            yield browser


def open_tab(browser, page, width=1280, height=720, sharpness=0.3):
    """Few pixels, unless they are to be looked at: they are drawn in software, without pause."""
    tab = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=sharpness)
    tab.set_default_timeout(1000 * PATIENCE_S)
    tab.goto(page.server.url)
    tab.get_by_text("SIMULATED").wait_for()
    tab.add_style_tag(content=".mantine-Notifications-root { display: none }")  # that WebGL runs in software
    wait_until(page.server.get_clients)
    return tab


def press(tab, label):
    tab.get_by_role("button", name=label, exact=True).click()


class Pointer:
    """Holds one arrow of the target with the browser's own mouse."""

    def __init__(self, tab, page, axis):
        self._tab, self._page, self._along = tab, page, np.eye(3)[axis]
        self.target = page.server.scene.get_handle_by_name(f"{BASE}/target")
        wait_until(lambda: self.target.visible)
        self._grip = self.target.position + 0.7 * self.target.scale * self._along
        began_at = self.target.position.copy()

        def grab():  # the arrow can be hit only once it has been drawn, so try until it follows
            tab.mouse.up()
            self.slide(0.0)
            tab.mouse.down()
            self.slide(0.004)
            time.sleep(0.5)
            return (self.target.position - began_at) @ self._along > 0.001  # it also follows a tip that is settling

        wait_until(grab)

    def slide(self, distance_m):
        camera = list(self._page.server.get_clients().values())[-1].camera
        x, y, z = (self._grip + distance_m * self._along - camera.position) @ rotation_from_quaternion(camera.wxyz)
        box = self._tab.locator("canvas").first.bounding_box()
        per_unit = box["height"] / 2 / math.tan(camera.fov / 2) / z
        self._tab.mouse.move(box["x"] + box["width"] / 2 + x * per_unit, box["y"] + box["height"] / 2 + y * per_unit)
