"""`elastiq view` as a user starts it."""

import re
import subprocess
import sys
import urllib.request

import psutil
import pytest

from elastiq.client import Client
from elastiq.errors import InputError
from elastiq.robot.load import load_robot, parse_robot
from elastiq.service.spawn import simulated_service
from elastiq.view.page import open_page
from tests.view.waiting import PATIENCE_S

VIEW = [sys.executable, "-m", "elastiq", "view", "--port", "0"]


def served_address(view):
    url = next(found[0] for line in view.stdout if (found := re.search(r"http://\S+", line)))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE_S) as reply:
        assert reply.status == 200
    return url


def test_starts_its_own_service_listens_on_loopback_alone_and_leaves_nothing_running():
    with subprocess.Popen([*VIEW, "mearm", "--simulate"], stdout=subprocess.PIPE, text=True) as view:
        try:
            served_address(view)
            process = psutil.Process(view.pid)
            services = process.children()
            assert [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"] == ["127.0.0.1"]
        finally:
            view.terminate()
    assert view.returncode == 0
    assert services and not any(service.is_running() for service in services)


def test_attaches_to_a_running_service_knows_its_robot_and_ends_with_it(tmp_path):
    socket, robot = tmp_path / "s", load_robot("braccio")
    with simulated_service("braccio", "--socket", socket) as service:
        longer = parse_robot(robot.path.read_text().replace("[0, 0, 132]", "[0, 0, 133]"), robot.path)
        with Client(socket, timeout=PATIENCE_S) as client:
            for other in longer, load_robot("mearm"):
                with pytest.raises(InputError, match="runs another robot"), open_page(client, other, "127.0.0.1", 0):
                    pass
        with subprocess.Popen(
            [*VIEW, "--to", socket], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as view:
            try:
                served_address(view)
                service.process.terminate()
                complaint = view.communicate(timeout=PATIENCE_S)[1]
            finally:
                view.kill()
    assert view.returncode == 1
    assert complaint.startswith("elastiq: ")
