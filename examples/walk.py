"""Walk a quadruped or a hexapod by streaming a target for every foot.

    elastiq serve spotmicro --simulate --socket /tmp/robot.sock
    python examples/walk.py /tmp/robot.sock trot --metres 1

Ctrl-C ends the walk with the robot standing. A second Ctrl-C stops it at once, wherever its feet are.
"""

import argparse
import itertools
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import elastiq

FRAME_S = 0.02
SHIFT_S = 0.5  # for the body to leave its standing pose, or return to it
FORWARD, UP = np.array([1.0, 0.0, 0.0]), np.array([0.0, 0.0, 1.0])

Feet = dict[str, np.ndarray]  # x, y, z in metres, by limb


class Gait(NamedTuple):
    groups: list[list[str]]  # the feet that swing together, in their order
    stride_m: float  # how far a foot swings
    lift_m: float
    down_s: float  # each step begins with every foot on the floor
    swing_s: float
    leans: bool = False  # before each swing the body moves over the other feet; otherwise it goes on steadily
    nose_m: float = 0.0  # how far the body keeps forward, to make up for knees that stick out behind


ONE_BY_ONE = [["rear_left"], ["front_left"], ["rear_right"], ["front_right"]]
DIAGONALS = [["front_left", "rear_right"], ["front_right", "rear_left"]]
TRIPODS = [["front_left", "middle_right", "rear_left"], ["front_right", "middle_left", "rear_right"]]
GAITS = {
    "creep": Gait(ONE_BY_ONE, stride_m=0.08, lift_m=0.03, down_s=0.5, swing_s=0.3, leans=True, nose_m=0.016),
    "trot": Gait(DIAGONALS, stride_m=0.06, lift_m=0.022, down_s=0.14, swing_s=0.2, nose_m=0.014),
    "tripod": Gait(TRIPODS, stride_m=0.08, lift_m=0.03, down_s=0.08, swing_s=0.36),
}


def frames(gait: Gait, stance: Feet, distance_m: float, stop: threading.Event) -> Iterator[Feet]:
    """Targets in the body's frame, from `stance` and back to it. The walk is laid out in the floor's frame."""
    feet, body, lead_m = stance, gait.nose_m * FORWARD, 0.0
    yield from shift(feet, np.zeros(3), body)
    for group in itertools.cycle(gait.groups):
        if not stop.is_set():
            lead_m = min(lead_m + gait.stride_m / len(gait.groups), distance_m)
        footholds = {name: stance[name] + lead_m * FORWARD for name in stance}
        if all(np.array_equal(feet[name], footholds[name]) for name in feet):
            break
        landings = {name: footholds[name] for name in group}
        support = [feet[name] for name in feet if name not in group] if gait.leans else [*(feet | landings).values()]
        next_body = np.mean(support, axis=0) * [1, 1, 0] + gait.nose_m * FORWARD
        yield from step(gait, feet, landings, body, next_body)
        feet, body = feet | landings, next_body
    yield from shift(feet, body, lead_m * FORWARD)


def step(gait: Gait, feet: Feet, landings: Feet, body: np.ndarray, next_body: np.ndarray) -> Iterator[Feet]:
    step_s = gait.down_s + gait.swing_s
    for time_s in frame_times(step_s):
        body_now = body + (ease(time_s / gait.down_s) if gait.leans else time_s / step_s) * (next_body - body)
        swung = max(time_s - gait.down_s, 0.0) / gait.swing_s
        lift = gait.lift_m * math.sin(math.pi * swung) ** 2 * UP  # a foot that lands at speed sets the body rocking
        along = ease((swung - 0.15) / 0.7)  # up before forward, and there before down
        in_air = {name: feet[name] + along * (to - feet[name]) + lift for name, to in landings.items()}
        yield {name: foot - body_now for name, foot in (feet | in_air).items()}


def shift(feet: Feet, body: np.ndarray, next_body: np.ndarray) -> Iterator[Feet]:
    for time_s in frame_times(SHIFT_S):
        body_now = body + ease(time_s / SHIFT_S) * (next_body - body)
        yield {name: foot - body_now for name, foot in feet.items()}


def frame_times(seconds: float) -> np.ndarray:
    return np.linspace(0, seconds, round(seconds / FRAME_S) + 1)[1:]


def ease(share: float) -> float:
    """From 0 to 1, with no speed at either end."""
    return math.sin(min(max(share, 0.0), 1.0) * math.pi / 2) ** 2


def walk(robot: elastiq.Client, gait: Gait, distance_m: float, stop: threading.Event) -> None:
    legs, limbs = list(itertools.chain(*gait.groups)), robot.info().limbs
    if sorted(legs) != sorted(limbs):
        raise elastiq.ElastiqError(f"this gait is for {', '.join(legs)}, but the robot has {', '.join(limbs)}.")
    robot.enable()
    robot.pose("stand", duration=1.5)
    stance = {name: np.array(tip[:3]) for name, tip in robot.wait().tips.items()}
    due_at = time.monotonic()
    for targets in frames(gait, stance, distance_m, stop):
        robot.stream(targets)
        due_at = max(due_at + FRAME_S, time.monotonic())  # a late frame delays the rest; none is skipped or rushed
        time.sleep(max(due_at - time.monotonic(), 0.0))
    robot.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("address", help="the service's socket or serial port")
    parser.add_argument("gait", choices=GAITS, help="creep and trot need four legs, and tripod six")
    parser.add_argument("--metres", type=float, default=0.3, help="how far to go (default: %(default)s)")
    options = parser.parse_args()
    if not options.metres >= 0:
        parser.error("--metres must be 0 or more")

    stop = threading.Event()

    def on_first_interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # the next leaves the `with`, and Client brakes

    signal.signal(signal.SIGINT, on_first_interrupt)
    try:
        with elastiq.Client(options.address) as robot:
            walk(robot, GAITS[options.gait], options.metres, stop)
    except elastiq.ElastiqError as error:
        sys.exit(f"walk: {error}")
    except KeyboardInterrupt:
        sys.exit("walk: stopped at once. The servos are holding; send $X to clear the alarm.")
    print("Standing. The servos are holding; M18 parks and releases them.")


if __name__ == "__main__":
    main()
