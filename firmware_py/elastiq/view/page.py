"""The whole page, and the loop that keeps it in step with the service."""

import contextlib
import math
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import viser

from elastiq.client import Client, LinkLost
from elastiq.errors import InputError
from elastiq.robot.model import Robot
from elastiq.view import readout
from elastiq.view.controls import Controls, add_button
from elastiq.view.driver import Driver
from elastiq.view.geometry import link_origins
from elastiq.view.handles import BodyHandles, JointHandles, TargetHandle
from elastiq.view.jobs import JobPanel, Recorder
from elastiq.view.scene import Scene
from elastiq.view.server import GuardedServer
from elastiq.view.stance import can_stand

MOVING_INTERVAL_S, RESTING_INTERVAL_S, UNSEEN_INTERVAL_S = 0.04, 0.1, 0.5
SAME_PLACE_M = 1e-4


class Page:
    def __init__(self, server: GuardedServer, robot: Robot, driver: Driver, folder: Path) -> None:
        self.server, self._robot, self._driver = server, robot, driver
        gui = server.gui
        gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        gui.set_panel_label(f"Elastiq: {robot.name}")
        gui.main_panel.dock_left()
        self._scene = Scene(server, robot)
        self._controls = Controls(gui, driver)
        self._servos = gui.add_html("")
        self._parts: list[TargetHandle | JointHandles | JobPanel | Recorder] = []
        self._body: BodyHandles | None = None
        panel = gui.add_panel()
        with panel.add_tab("Move"):
            self._poses = [self._add_pose(name) for name in robot.poses]
            if robot.limbs:
                with gui.add_folder("Target"):
                    self._parts.append(TargetHandle(server, self._scene, robot, driver))
            if can_stand(robot):
                with gui.add_folder("Body"):
                    self._body = BodyHandles(gui, robot, driver)
            with gui.add_folder("Joints", expand_by_default=self._body is None):
                self._parts.append(JointHandles(gui, robot, driver))
            with gui.add_folder("Record", expand_by_default=False) as recording:
                pass
        with panel.add_tab("Job"):
            self.jobs = JobPanel(gui, self._scene, robot, driver, folder)
        with recording:
            self._parts += [self.jobs, Recorder(gui, robot, driver, self.jobs)]
        panel.dock_right()
        panel.set_width(330)
        server.on_client_disconnect(self._on_disconnect)
        self.refresh()

    def _add_pose(self, name: str) -> viser.GuiButtonHandle:
        return add_button(self.server.gui, f"Go to {name}", lambda _: self._driver.do(lambda client: client.pose(name)))

    def _on_disconnect(self, page: viser.ClientHandle) -> None:
        self._driver.page_closed(page.client_id, was_last=not self.server.get_clients())

    def refresh(self) -> None:
        status = self._driver.status
        with self.server.atomic():
            self._controls.refresh()
            self._servos.content = readout.servos(self._robot, status)
            for button in self._poses:
                button.disabled = not self._driver.can_move
            for part in self._parts:
                part.refresh()
            self._scene.show(status.joints, status.tips, self._body.refresh() if self._body else np.eye(4))

    def run(self, closing: threading.Event) -> None:
        """Until `closing` is set, or the link is lost."""
        interval_s = 0.0
        try:
            while not closing.wait(interval_s):
                self._driver.poll()
                self.refresh()
                resting = self._driver.status.at_rest and not self._driver.aiming
                interval_s = RESTING_INTERVAL_S if resting else MOVING_INTERVAL_S
                if not self.server.get_clients():
                    interval_s = UNSEEN_INTERVAL_S
        except LinkLost as error:
            self._show_lost(str(error))
            raise

    def _show_lost(self, reason: str) -> None:
        self._controls.show_lost(reason)
        self.server.flush()
        threading.Event().wait(RESTING_INTERVAL_S)  # flushing only starts the sending


@contextlib.contextmanager
def open_page(client: Client, robot: Robot, host: str, port: int) -> Iterator[Page]:
    require_same_robot(client, robot)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="elastiq-view-")))
        server = GuardedServer(host, port)
        stack.callback(server.stop)
        driver = Driver(client, min(MOVING_INTERVAL_S, robot.motion.stream_timeout_s / 4))
        stack.callback(driver.close)
        yield Page(server, robot, driver, folder)


def require_same_robot(client: Client, robot: Robot) -> None:
    """A picture of another robot would invite wrong moves."""
    info, status = client.info(), client.status()
    if (info.joints, info.limbs) == (robot.joint_names, tuple(limb.name for limb in robot.limbs)):
        origins = link_origins(robot, np.array(list(status.joints.values())))
        if all(math.dist(origins[limb.chain.tip], status.tips[limb.name][:3]) < SAME_PLACE_M for limb in robot.limbs):
            return
    raise InputError(
        f"{robot.path} is not the robot that the service runs, which is '{info.name}' from {info.file}: "
        "their joints or lengths differ. Give a copy of that file."
    )
