import contextlib
import fcntl
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from elastiq.client import Client
from elastiq.robot.load import load_robot
from elastiq.service.spawn import simulated_service
from tests.view.waiting import PATIENCE_S

# Without the extras, the tests that need them are left out.
_IN_A_BROWSER = ["test_page.py", "test_legged_page.py", "test_links.py"]
_NEEDS = {
    "websockets": ["test_server.py", "test_command.py", *_IN_A_BROWSER],
    "playwright": _IN_A_BROWSER,
    "matplotlib": ["test_plots.py"],
}
collect_ignore = [name for package, names in _NEEDS.items() if not find_spec(package) for name in names]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """One at a time, among all of a run's workers."""
    from tests.view.browser import CHROMIUM, chromium

    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    with (tmp_path_factory.getbasetemp().parent / "browser.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with chromium() as browser:
            yield browser


@pytest.fixture(scope="module")
def rigs(browser, tmp_path_factory):
    """Gives a simulated service and its view, by preset, and keeps them for the next test."""
    from tests.view.browser import viewing

    made = {}
    with contextlib.ExitStack() as stack:

        def rig(preset, edit=lambda text: text):
            if preset not in made:
                folder = tmp_path_factory.mktemp(preset)
                text = edit(load_robot(preset).path.read_text()) + "\n[safety]\nenable_interval_s = 0\n"
                (path := folder / "robot.toml").write_text(text)
                socket, trace = folder / "s", folder / "trace.csv"
                service = stack.enter_context(simulated_service(path, "--socket", socket, "--trace", trace))
                page = stack.enter_context(viewing(service.serial, path))
                other = stack.enter_context(Client(socket, timeout=PATIENCE_S))
                made[preset] = SimpleNamespace(path=path, trace=trace, page=page, other=other)
            return made[preset]

        yield rig


@pytest.fixture
def visit(browser):
    """Opens a rig's page, with the robot off at park. `user.robot` is another link to it."""
    from tests.view.browser import DESK, User, at_rest, wait_until

    users = []

    def open_tab(rig, size=DESK):
        robot, driver = rig.other, rig.page.driver
        wait_until(lambda: not rig.page.tabs.open)
        driver.stop()
        at_rest(robot)
        wait_until(lambda: not driver.task)
        for client in driver.client, robot:
            client.unlock()
        driver.client.release(park=False)
        driver.client.enable(confirmed=True)
        driver.client.release()
        driver.client.wait()
        users.append(user := User(browser, rig.page.url, size))
        user.robot = robot
        user.state_is("Servos off")
        return user

    yield open_tab
    for user in users:
        user.close()
