"""Walking: how well it goes in MuJoCo, what a tick costs beside ikpy and ServoKit, and the service's memory.

    pip install '.[peers,physics]'
    python -m benchmarks.walking [SECONDS]

SECONDS is the length of each random walk. The trials in physics are those of tests/walking, and time nothing.
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import footprint
from benchmarks.report import save, show
from benchmarks.tick import Ours, Theirs, compare, frames_of
from elastiq.control.wishes import Wish
from elastiq.motion.curves import ZERO, Pose
from elastiq.physics.model import Conditions
from elastiq.robot.load import load_robot
from tests.walking import trials

ROBOTS = ("spotmicro", "hexapod", "big_dog", "octopod")
SLOPES = (("spotmicro", "trot"), ("spotmicro", "creep"), ("hexapod", "tripod"))
UNLIKE_THE_FILE, TROT_S = 12, 10.0
TICKS, TICKS_A_CALL = 500, 10


def tick_cost():
    """The hexapod is asked for more than it can do, by a stick that drifts. Each round starts with nothing known."""
    robot = load_robot("hexapod")
    ours = Ours(robot, robot.pose("stand"))
    legs, machine = ours.controller.legs, ours.machine
    forward, _, turn = legs.walking.gait().top_velocity
    velocities = [(forward, 0.0, (0.2 + 0.005 * call) * turn) for call in range(TICKS // TICKS_A_CALL)]

    def walk():
        legs.walking._planner._known.clear()
        ticking_s, began = 0.0, time.perf_counter()
        for velocity in velocities:
            legs.walk(Wish(velocity, Pose(ZERO, ZERO)))
            planned = time.perf_counter()
            for _ in range(TICKS_A_CALL):
                ours.tick()
            ticking_s += time.perf_counter() - planned
        return {"tick": ticking_s / TICKS, "with_planning": (time.perf_counter() - began) / TICKS}

    walk()
    path = []
    for _ in range(20):
        ours.tick()
        path.append(machine.trajectory.point[: len(robot.park)].copy())
    with tempfile.TemporaryDirectory() as folder:
        theirs = Theirs(robot, path[0], Path(folder))
    gc.freeze()
    figures = compare(walk, theirs, frames_of(robot, np.array(path)))
    assert ours.controller.alarm is None and legs.pace().velocity[0] > forward / 2, "it was not walking"
    return figures


def walk_in_every_gait(client):
    client.enable()
    for gait in client.gait().gaits:
        client.gait(gait)
        for call in range(15):
            client.walk(0.02 * call, 0.0, 0.2, body=(0, 0, -0.001 * call))
            time.sleep(0.1)
    assert client.wait().odometry[0] > 0.02


def trots():
    unlike = [trials.full_trot(trials.unlike_the_file(seed), TROT_S) for seed in range(UNLIKE_THE_FILE)]
    return {"as_written": [trials.full_trot(Conditions(), TROT_S)], "unlike_the_file": unlike}


if __name__ == "__main__":
    seconds = float(sys.argv[1]) if sys.argv[1:] else 300.0
    figures = {
        "memory": footprint.after_work("hexapod", walk_in_every_gait),
        "tick": tick_cost(),
        "random": {name: trials.random_walk(name, seconds) for name in ROBOTS},
        "trots": trots(),
        "slopes": {f"{name}, {gait}": trials.on_a_slope(name, gait) for name, gait in SLOPES},
    }
    show(figures)
    save("walking", figures, ["mujoco", "ikpy", "adafruit-circuitpython-servokit"])
