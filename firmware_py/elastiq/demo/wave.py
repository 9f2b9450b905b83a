"""The demo for a robot with no limb: every servo swings both ways, as keyframes, and is judged from the trace."""

import csv
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.control.virtual import VirtualController
from elastiq.demo.judge import doubts_us
from elastiq.demo.traced import trace_of
from elastiq.errors import ElastiqError
from elastiq.motion.keyframes import Keyframes
from elastiq.motion.moves import Refused
from elastiq.motion.planner import Planner
from elastiq.robot.model import Robot

SHARES_OF_TRAVEL = (0.8, 0.4, 0.2, 0.1)
LEAST_SWING_S = 1.0


class Swings(NamedTuple):
    times_s: Floats
    angles_deg: Floats  # (ticks, servos)
    missed_deg: float  # the furthest that a servo was from a key, at its time
    passed: bool


def fit_wave(robot: Robot) -> Keyframes:
    """The widest that the planner accepts."""
    planner, park_deg = Planner(robot), robot.coupling @ robot.park
    ends_deg = np.array([[servo.degrees[0], servo.degrees[-1]] for servo in robot.servos]).T
    speeds, accelerations = np.array([[servo.max_speed_dps, servo.max_accel_dps2] for servo in robot.servos]).T
    for share in SHARES_OF_TRAVEL:
        low, high = robot.park + share * np.linalg.lstsq(robot.coupling, (ends_deg - park_deg).T)[0].T
        values = np.array([robot.park, high, low, high, robot.park]).clip(*robot.joint_bounds)
        turns_deg = np.abs(np.diff(values @ robot.coupling.T, axis=0))
        spans_s = np.maximum(2.0 * turns_deg / speeds, np.sqrt(8.0 * turns_deg / accelerations)).max(axis=1)
        keys = Keyframes(np.append(0.0, spans_s.clip(LEAST_SWING_S).cumsum()), list(range(len(robot.park))), values)
        try:
            VirtualController(robot, planner, point=planner.park).play(keys)
            return keys
        except Refused as refusal:
            reason = str(refusal)
    raise ElastiqError(f"{robot.path}: found no room to swing the servos: {reason}.")


def wave(robot: Robot, keys: Keyframes) -> Swings:
    joints = dict(zip(robot.joint_names, keys.values.T, strict=True))
    with (
        trace_of(robot, lambda client: client.play(keys.times_s, joints)) as trace,
        trace.open(newline="", encoding="utf-8") as file,
    ):
        names = ["time_s", *(f"{servo.name}_us" for servo in robot.servos)]
        rows = np.array([[row[name] for name in names] for row in csv.DictReader(file) if row["state"] == "Run"], float)
    times_s, pulses_us = rows[:, 0] - rows[-1, 0] + keys.times_s[-1], rows[:, 1:].T
    misses_us = np.array(
        [
            np.abs(np.interp(keys.times_s, times_s, sent_us) - list(map(servo.pulse_at, keys.values @ row))).max()
            for servo, row, sent_us in zip(robot.servos, robot.coupling, pulses_us, strict=True)
        ]
    )
    us_deg = np.array([servo.steepest_us_deg for servo in robot.servos])
    allowed_us = 2.0 * doubts_us(robot) + robot.motion.keyframe_tolerance_deg * us_deg
    angles_deg = robot.joints_at(pulses_us.T) @ robot.coupling.T
    return Swings(times_s, angles_deg, float((misses_us / us_deg).max()), bool((misses_us <= allowed_us).all()))
