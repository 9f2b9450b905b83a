"""What a student might pass."""

import contextlib
import inspect
import math
from decimal import Decimal
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from pytest import approx

import elastiq
from elastiq.client import TargetRefused
from elastiq.errors import InputError
from tests.service.wire import PATIENCE_S, serving

P = (0.01, 0.0, 0.0)
GOOD = {
    "wait": {"timeout": 1.0},
    "enable": {"confirmed": False},
    "release": {"park": True},
    "move": {"target": P, "limb": "head"},
    "line": {"target": P, "speed": 0.05, "limb": "head"},
    "arc": {"target": P, "centre": P, "speed": 0.05, "clockwise": True, "axis": "z", "limb": "head"},
    "move_joints": {"joints": {"x": 0.0}, "duration": 1.0},
    "pose": {"name": "park", "duration": 1.0},
    "play": {"times": [0.0, 1.0], "joints": {"x": [0.0, 0.0]}},
    "spin": {"speeds": {"wheel": 0.5}, "duration": 1.0},
    "let_go": {"servo": "hook"},
    "take_up": {"servo": "hook", "angle": 0.1},
    "gripper": {"angle": 0.1, "name": "hook", "duration": 1.0},
    "tool": {"on": True},
    "set_output": {"name": "lamp", "on": True},
    "body": {"pose": P, "speed": 0.05},
    "jog": {"step": P, "speed": 0.05, "limb": "head"},
    "jog_joints": {"steps": {"x": 0.0}, "duration": 1.0},
    "stream": {"target": P, "limb": "head", "slide": True},
    "stream_joints": {"joints": {"x": 0.0}},
    "set_frame": {"number": 1, "origin": P, "on_x": P, "in_plane": P, "limb": "head"},
    "run": {"program": "stack"},
    "ask": {"question": "$GAIT", "tag": "GAIT"},
    "walk": {"forward": 0.1, "left": 0.1, "turn": 0.1, "body": P},
    "gait": {"name": "trot"},
    "send": {"line": "G0 X1"},
    "set_override": {"percent": 50},
}
NEVER_RIGHT = [object(), 1j, math.nan, 10**400, b"123", {1, 2, 3}, np.eye(4), [], {}, {1: 2}, {"x": "a"}, {"x": None}]


class Sent(Exception):
    pass


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("s")) as bench:
        yield bench


@pytest.fixture
def robot(bench):
    """Whatever it sends is raised, and goes no further."""

    def command(code):
        raise Sent(code)

    def write(data):
        real_write(data) if data == b"\x87" else command(data)

    with elastiq.Client(bench.socket, timeout=PATIENCE_S) as robot:
        real_write = robot._connection.write
        with mock.patch.multiple(robot._connection, command=command, write=write):
            yield robot


def test_every_argument_of_every_method_is_tried():
    methods = inspect.getmembers(elastiq.Client, inspect.isfunction)
    taken = {name: list(inspect.signature(method).parameters)[1:] for name, method in methods if name[0] != "_"}
    assert {name: each for name, each in taken.items() if each} == {name: list(good) for name, good in GOOD.items()}


@pytest.mark.parametrize("name", GOOD)
def test_a_wrong_type_or_shape_is_explained_and_sends_nothing(robot, name):
    method, good = getattr(robot, name), GOOD[name]
    with contextlib.nullcontext() if name == "wait" else pytest.raises(Sent):
        method(**good)
    for key, value in good.items():
        wrong = [*NEVER_RIGHT, *([5, True] if isinstance(value, str) else ["a", "123"])]
        wrong += [None] * (inspect.signature(method).parameters[key].default is not None)
        wrong += [True] * (type(value) is not bool)
        for each in wrong:
            with pytest.raises(InputError):
                method(**good | {key: each})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda robot: robot.line(P, speed=50), "speed is in m/s.* for 50 mm/s, pass 0.05$"),
        (lambda robot: robot.line(P, speed=2), "for 2 mm/s, pass 0.002$"),
        (lambda robot: robot.arc(P, P, speed=20.0), "pass 0.02$"),
        (lambda robot: robot.jog(P, speed=np.float32(10)), "pass 0.01$"),
        (lambda robot: robot.body(P, speed=30), "pass 0.03$"),
        (lambda robot: robot.walk(100), "forward is in m/s.* pass 0.1$"),
        (lambda robot: robot.walk(left=-50), "pass -0.05$"),
        (lambda robot: robot.walk(turn=30), r"rad/s.* pass math.radians\(30\)"),
        (lambda robot: robot.walk(body=(0, 0, -20)), "z is in m.* pass -0.02$"),
        (lambda robot: robot.walk("a"), "forward must be a finite number, not 'a'"),
        (lambda robot: robot.stream((280, 0, 80), slide=True), "x is in m.* pass 0.28$"),
        (lambda robot: robot.arc(P, (0, 300, 0), 0.05), "pass 0.3$"),
        (lambda robot: robot.body((0, 0, 0, 0, 15, 0), 0.05), r"pitch is in rad.* math.radians\(15\)"),
        (lambda robot: robot.spin({"wheel": 50}), "from -1 to 1"),
        (lambda robot: robot.spin({"wheel": 1}, 0), "above 0"),
        (lambda robot: robot.pose("park", -1), "duration must be from 0"),
        (lambda robot: robot.tool("off"), "True or False, not 'off'"),
        (lambda robot: robot.gripper("hook", 0.3), "angle must be a finite number"),
        (lambda robot: robot.move_joints([0.1, 0.2]), "dict.*{'x': 0.1}"),
        (lambda robot: robot.move_joints({"tail": 1}), "choose from x, y, z, hook"),
        (lambda robot: robot.move((0, math.nan, 0)), "y must be a finite number"),
        (lambda robot: robot.move((0, 0)), r"the numbers \(x, y, z\)"),
        (lambda robot: robot.move(robot.status().tips["head"]), r"target\[:3\]"),
        (lambda robot: robot.move(P, limb="tail"), "choose from head"),
        (lambda robot: robot.line(P, speed=0), "above 0"),
        (lambda robot: robot.send("G0 X1\nG0 X2"), "one line"),
        (lambda robot: robot.ask("$G\nG0 X2", "GC"), "one line"),
        (lambda robot: robot.send("G0 X1 ~"), "not G-code"),
        (lambda robot: robot.set_override(0.5), "10 to 200"),
        (lambda _: elastiq.Client(None), "address"),
        (lambda _: elastiq.Client("none", baud="9600"), "baud"),
        (lambda _: elastiq.Client("none", timeout=0), "timeout"),
    ],
)
def test_a_mistake_names_its_mend(robot, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(robot)


@pytest.mark.parametrize(
    "point",
    [[0.25, 0, 1], np.array([0.25, 0, 1], np.float32), (Fraction(1, 4), Decimal(0), np.int8(1)), ["0.25", "0", "1"]],
)
def test_any_kind_of_number_will_do(robot, point):
    with pytest.raises(Sent, match=r"G1L1X250Y0Z1000F119400$"):
        robot.line(point, np.float64(1.99))
    with pytest.raises(Sent, match="M3"):
        robot.tool(np.True_)
    assert robot.wait(math.inf).at_rest


def test_a_joint_that_is_refused_far_out_is_asked_about_its_unit(bench):
    with elastiq.Client(bench.socket, timeout=PATIENCE_S) as robot:
        robot.enable()
        with pytest.raises(TargetRefused, match=r"hook would be at.* for 30 degrees, pass math.radians\(30\)"):
            robot.gripper(30)
        robot.unlock()
        assert robot.wait().joints["hook"] == approx(0, abs=1e-4)
