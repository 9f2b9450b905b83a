"""The whole page: what it shows, what its requests do, and the loop that keeps it in step with the service."""

import contextlib
import functools
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection

from elastiq.client import Client, LinkLost
from elastiq.errors import ElastiqError
from elastiq.robot.model import Robot
from elastiq.service.live_start import start_of
from elastiq.view import power, words
from elastiq.view.driver import Driver
from elastiq.view.handles import Handles
from elastiq.view.jobs import MAX_JOB_BYTES, Jobs
from elastiq.view.progress import ProgramWatch
from elastiq.view.reach import Reach
from elastiq.view.scene import Scene, World, listed
from elastiq.view.server import GuardedServer
from elastiq.view.tabs import Request, Tab, Tabs
from elastiq.view.teaching import Teaching

MOVING_INTERVAL_S, RESTING_INTERVAL_S = 0.04, 0.1
SILENCE_S = 2.0  # after which a tab and the view each take the other for gone
UPLOAD_S = 300.0
AT_PARK_RAD = 0.01  # any nearer, a ghost at park would only blur the robot


class Page:
    def __init__(self, robot: Robot, driver: Driver, folder: Path, silence_s: float) -> None:
        self._robot, self.driver = robot, driver
        self.scene, self._world = Scene(robot), World(robot)
        self._handles = Handles(robot, driver, self.scene, self._world)
        self.jobs = Jobs(robot, driver, self.scene, folder)
        self._teaching = Teaching(robot, driver, self.jobs.check_again)
        self._reach, self._program = Reach(robot), ProgramWatch()
        self._programs = driver.client.programs()
        self.tabs = Tabs(self._on_request, lambda tab, last: driver.page_closed(tab.number, last), silence_s)
        self.url = ""
        self._cell_m = min((0.01, 0.02, 0.05, 0.1, 0.2, 0.5), key=lambda cell_m: abs(cell_m - self.scene.size_m / 8))
        self._shown: dict[str, object] = {}
        self._solids = functools.lru_cache(1)(lambda *joints: self.scene.solids(np.array(joints)))
        self._park_ghost = self.scene.ghost(robot.park)
        self._requests = self._request_table()
        self.refresh()
        self.tabs.show({"robot": self._describe(silence_s)})

    def _describe(self, silence_s: float) -> dict[str, object]:
        robot, scene, base = self._robot, self.scene, self._world.base
        return (
            self._handles.layout()
            | {
                "session": secrets.token_hex(4),  # a tab that outlives its view starts afresh with the next
                "name": robot.name,
                "simulated": self.driver.client.info().simulated,
                "silence": silence_s,
                "maxJobBytes": MAX_JOB_BYTES,
                "hasPlainServos": bool(robot.limbs) and any(servo.plain for servo in robot.servos),
                "size": scene.size_m,
                "span": max(scene.span_m, 0.7 * scene.size_m),
                "middle": listed(base @ [*scene.middle, 1.0])[:3],
                "cell": self._cell_m,
                "obstacles": list(scene.obstacles()),
                "meshes": list(scene.files),
                "note": scene.note,
            }
        )

    def _request_table(self) -> dict[str, Callable[[Tab, Request], object]]:
        driver, handles, jobs, teaching = self.driver, self._handles, self.jobs, self._teaching

        def asking(tab: Tab) -> power.Ask:
            return lambda text, label, then: self.tabs.tell(tab, question={"text": text, "label": label, "then": then})

        return {
            "stop": lambda *_: driver.stop(),
            "hold": lambda *_: driver.hold(),
            "resume": lambda *_: driver.resume(),
            "unlock": lambda *_: driver.do(power.unlock),
            "enable": lambda tab, request: power.enable(driver, request, asking(tab)),
            "park": lambda *_: driver.move(power.park, "Parking"),
            "release": lambda tab, request: power.release_here(driver, request, asking(tab)),
            "pose": lambda _, request: driver.move(lambda client: client.pose(request.name)),
            "switch": lambda _, request: driver.move(lambda client: self._switch(client, request)),
            "drag": handles.drag,
            "step": handles.step,
            "joint": handles.set_joint,
            "body": handles.set_body,
            "spin": handles.spin,
            "walk": handles.walk,
            "gait": handles.set_gait,
            "preview": lambda _, request: jobs.preview(request.value),
            "run": lambda _, request: jobs.start(round(request.value)),
            "programs": lambda *_: driver.do(self._list_programs),
            "program": lambda _, request: driver.move(lambda client: self._run_program(client, request.name)),
            "mark": lambda _, request: teaching.mark(request),
            "save pose": lambda tab, request: teaching.save_pose(request, asking(tab)),
            "save frame": lambda tab, request: teaching.save_frame(request, asking(tab)),
            "record": lambda _, request: teaching.record(request.value),
            "forget": lambda *_: teaching.forget(),
            "open recording": lambda *_: jobs.open("The recording", teaching.recording.encode()),
            "save recording": lambda tab, _: self.tabs.tell(tab, download=teaching.recording),
            "reach": lambda _, request: self._show_reach(request),
            "hide reach": lambda *_: self._reach.hide(),
        }

    def _on_request(self, tab: Tab, request: Request) -> None:
        try:
            self._requests[request.do](tab, request)
        except ElastiqError as error:
            self.driver.message = str(error)
        if request.do == "stop":
            self.tabs.tell(tab, stopped=True)

    def receive_job(self, connection: ServerConnection) -> None:
        """Its name, then its bytes. It has a socket of its own, so that no Stop waits behind it."""
        with contextlib.suppress(ConnectionClosed, TimeoutError):
            name, content = connection.recv(UPLOAD_S, decode=True), connection.recv(UPLOAD_S, decode=False)
            try:
                self.jobs.open(name, content)
            except ElastiqError as error:
                self.driver.message = str(error)

    def _switch(self, client: Client, request: Request) -> None:
        if self._robot.tools and request.name == self._robot.tools[0].name:
            client.tool(bool(request.value))
        else:
            client.set_output(request.name, bool(request.value))

    def _list_programs(self, client: Client) -> None:
        self._programs = client.programs()

    def _run_program(self, client: Client, name: str) -> None:
        before = client.status()
        client.run(name)
        self.driver.poll()
        self._program.began(name, before)

    def _show_reach(self, request: Request) -> None:
        limb = self._handles.limb(request)
        here = self._handles.level_of(limb) if request.name == "tip" else (None, None)
        self._reach.show(self._robot.limbs.index(limb), *here)

    def refresh(self) -> None:
        driver, world, status, run = self.driver, self._world, self.driver.status, self.jobs.run
        solids, park = self._solids(*status.joints.values()), self._robot.park
        world.follow(status, solids, self._cell_m)
        sections = self.jobs.sections() | {
            "state": words.headline(driver, run.pause if run else "")._asdict()
            | {"message": words.plain(driver.message), "can": power.usable(driver), "halts": driver.halts},
            "solids": solids,
            "world": {"base": listed(world.base), "floor": None if world.floor is None else listed(world.floor)},
            "frames": self.scene.frames(self.jobs.work_offsets),
            "handles": self._handles.section(),
            "poses": driver.client.info().poses,
            "outputs": dict(status.outputs),
            "programs": {"names": self._programs, "text": self._program.text(status)},
            "teaching": self._teaching.section(),
            "reach": self._reach.section,
        }
        if not (status.enabled or sections["ghost"] or np.allclose([*status.joints.values()], park, atol=AT_PARK_RAD)):
            sections["ghost"] = self._park_ghost  # where Enable will ask for it to be put
        self.tabs.show({key: new for key, new in sections.items() if new is not self._shown.get(key)})
        self._shown = sections

    def run(self, closing: threading.Event) -> None:
        """Until `closing` is set, or the link is lost."""
        driver = self.driver
        while not closing.is_set():
            driver.poll()
            self.refresh()
            time.sleep(MOVING_INTERVAL_S)
            if not self.tabs.open or (driver.status.at_rest and not driver.aiming):
                driver.changed.wait(RESTING_INTERVAL_S - MOVING_INTERVAL_S)
            driver.changed.clear()


@contextlib.contextmanager
def open_page(client: Client, robot: Robot, host: str, port: int, silence_s: float = SILENCE_S) -> Iterator[Page]:
    start_of(client, robot, "The service")  # a picture of another robot would invite wrong moves
    client.stop_if_lost()
    farewell = "The view has ended."
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="elastiq-view-")))
        driver = Driver(client, min(MOVING_INTERVAL_S, robot.motion.stream_timeout_s / 4))
        stack.callback(driver.close)
        page = Page(robot, driver, folder, silence_s)
        stack.callback(page.jobs.close)
        sockets = {"link": page.tabs.serve, "job": page.receive_job}
        server = GuardedServer(host, port, sockets, page.scene.files, MAX_JOB_BYTES)
        stack.callback(server.close)
        stack.callback(lambda: page.tabs.close(f"{farewell} Start elastiq view again to go on."))
        stack.callback(driver.close)  # again, so that the robot stops before the farewells
        page.url = server.url
        try:
            yield page
        except LinkLost as error:
            farewell = f"The link to the robot was lost. {error}"
            raise
