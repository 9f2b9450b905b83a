"""The view in headless Chromium, for tests, the dragging benchmark and the manual's pictures."""

import contextlib
import shutil
import threading

import numpy as np
from playwright.sync_api import expect, sync_playwright

from elastiq.client import Client
from elastiq.robot.load import load_robot
from elastiq.service.spawn import simulated_service
from elastiq.view.page import open_page
from tests.view.waiting import PATIENCE_S, wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DESK, PHONE = (1280, 720), (390, 720)

expect.set_options(timeout=1000 * PATIENCE_S)


@contextlib.contextmanager
def viewing(address, robot, silence_s=PATIENCE_S):
    """Yields the page. A busy machine must not pass for a dead network."""
    with (
        contextlib.closing(Client(address, timeout=PATIENCE_S)) as client,
        open_page(client, load_robot(robot), "127.0.0.1", 0, silence_s) as page,
    ):
        closing = threading.Event()
        thread = threading.Thread(target=page.run, args=[closing])
        thread.start()
        try:
            yield page
        finally:
            closing.set()
            thread.join()


@contextlib.contextmanager
def running_view(robot, *service_options):
    """With a simulated service in a process of its own. Yields the page and the client that it drives through."""
    with simulated_service(robot, *service_options) as service, viewing(service.serial, robot) as page:
        yield page, page.driver.client


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        options = ["--enable-unsafe-swiftshader", "--disable-quic"]  # WebGL with no graphics card
        with contextlib.closing(playwright.chromium.launch(executable_path=CHROMIUM, args=options)) as browser:
            yield browser


class User:
    """One tab, worked only by the browser's own mouse, touch and key events. A phone's pointer is a finger."""

    def __init__(self, browser, url, size=DESK, sharpness=0.25):
        """Few pixels, unless they are to be looked at: they are drawn in software."""
        self.touches, self.errors = size[0] < 1000, []
        viewport = {"width": size[0], "height": size[1]}
        self.tab = tab = browser.new_page(viewport=viewport, device_scale_factor=sharpness, has_touch=self.touches)
        tab.set_default_timeout(1000 * PATIENCE_S)
        tab.on("pageerror", lambda error: self.errors.append(error))
        self._devtools = tab.context.new_cdp_session(tab)
        self._at = None
        tab.goto(url)
        expect(tab.locator("#banner")).not_to_be_empty()

    def close(self):
        self.tab.close()
        assert not self.errors

    def button(self, label):
        return self.tab.get_by_role("button", name=label, exact=True)

    def press(self, *labels):
        for label in labels:
            self.button(label).tap() if self.touches else self.button(label).click()

    def choose(self, name):
        self.tab.get_by_role("tab", name=name).click()

    def box(self, label):
        return self.tab.get_by_role("textbox", name=label, exact=True)

    def slider(self, label):
        return self.tab.get_by_role("slider", name=label, exact=True)

    def type(self, label, text, then="Enter"):
        self.box(label).click()
        self.tab.keyboard.press("ControlOrMeta+a")
        self.tab.keyboard.type(str(text))
        if then:
            self.tab.keyboard.press(then)

    def open_job(self, name, text):
        self.choose("Job")
        self.tab.locator("#file").set_input_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})

    def sees(self, text, where="body"):
        expect(self.tab.locator(where)).to_contain_text(text, use_inner_text=True)

    def state_is(self, title):
        expect(self.tab.locator("#title")).to_have_text(title)

    def enable(self):
        self.press("Enable")
        self.state_is("Ready")

    def shown(self, section):
        """What the page was last given to draw."""
        return self.tab.evaluate("async (name) => (await import('./link.js')).shown[name]", section)

    def catch_up(self):
        """Until the view has taken all that this tab has sent: it answers them in order."""
        self.tab.evaluate("""async () => {
            const { send, shown } = await import("./link.js");
            delete shown.download;
            const click = HTMLAnchorElement.prototype.click;
            HTMLAnchorElement.prototype.click = () => {};
            send({ do: "save recording" });
            while (!shown.download) await new Promise((done) => setTimeout(done, 10));
            HTMLAnchorElement.prototype.click = click;
        }""")

    def middle(self, locator):
        box = wait_until(locator.bounding_box)
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    def grab(self, handle):
        """Hold an arrow or a ring by its knob. Returns the way from the tip to there."""
        self.tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        knob = self.middle(self.tab.locator(f"[aria-label='{handle}'] circle"))
        outward = knob - self.middle(self.tab.locator("#ball"))
        self.down(knob)
        return outward / np.linalg.norm(outward)

    def down(self, point):
        self._at = np.array(point, float)
        if self.touches:
            self._touch("touchStart")
        else:
            self.tab.mouse.move(*self._at)
            self.tab.mouse.down()

    def slide(self, by, steps=2):
        for _ in range(steps):
            self._at = self._at + np.divide(by, steps)
            self._touch("touchMove") if self.touches else self.tab.mouse.move(*self._at)

    def up(self):
        self._touch("touchEnd") if self.touches else self.tab.mouse.up()

    def tap_with_another_finger(self, point):
        first, second = ({"x": x, "y": y, "id": i} for i, (x, y) in enumerate([self._at, point]))
        for kind, points in ("touchStart", [first, second]), ("touchEnd", [second]):
            self._devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def _touch(self, kind):
        points = [] if kind == "touchEnd" else [{"x": self._at[0], "y": self._at[1]}]
        self._devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def at_rest(robot):
    return wait_until(lambda: (status := robot.status()).at_rest and status)


def slow_base(text):
    """The braccio's base then takes over a minute to turn, so that a stop comes in mid-move on any machine."""
    return text.replace("max_speed_dps = 120", "max_speed_dps = 1", 1)


def degrees(robot, joint="base"):
    return float(np.degrees(robot.status().joints[joint]))


def stays_still(user, page):
    """The view has heard all that the tab sent, and has left the robot at rest. Returns the status."""
    user.catch_up()
    before, done = user.robot.status(), threading.Event()
    page.driver.do(lambda _: done.set())
    assert done.wait(PATIENCE_S) and not page.driver.aiming
    after = user.robot.status()
    assert before.at_rest and after.at_rest and before.joints == after.joints
    return after
