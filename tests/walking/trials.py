"""Walks in MuJoCo for the tests and the benchmark, judged by what the model did and by the chips' pulses."""

import itertools
import math

import numpy as np

from elastiq.client.errors import CommandRefused
from elastiq.motion.curves import Pose
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.physics.model import Conditions
from elastiq.robot.masses import Masses
from tests.walking.rig import Walker
from tests.walking.robots import IMU, legged

FALLEN_DEG = 25
SPOTMICRO_LENGTH_M = 0.186  # from hip to hip


class Watch:
    """What happens to a walker from now on."""

    def __init__(self, walker):
        self._walker, self.poses, self.tilts_deg, self.scrapes = walker, [walker.world.pose], [], 0
        self._pulses_us, self._points = [], []
        walker.on_tick = self._look

    def _look(self):
        world = self._walker.world
        self.poses.append(world.pose)
        self.tilts_deg.append(math.degrees(world.tilt_rad))
        self.scrapes += world.scraping
        self._pulses_us.append(self._walker.bank.sent_us())
        if len(self.poses) % 3 == 0:
            feet = world.data.geom_xpos[[world.model.geom(limb.name).id for limb in self._walker.robot.limbs]]
            self._points.append(np.hstack([world.data.xanchor[1:].reshape(len(feet), -1, 3), feet[:, None]]))

    @property
    def fell(self):
        return bool(self.scrapes or max(self.tilts_deg) > FALLEN_DEG)

    @property
    def broken_limits(self):
        """Ticks on which a pulse was out of its range, or changed too fast, by more than a count's rounding."""
        servos, period_s, count_us = self._walker.robot.servos, self._walker.period_s, max(self._walker.bank.count_us)
        pulses_us, us_deg = np.array(self._pulses_us), np.array([servo.steepest_us_deg for servo in servos])
        low, high = np.array([servo.range_us for servo in servos]).T
        broken = int(((pulses_us < low - 0.1) | (pulses_us > high + 0.1)).any(axis=1).sum())
        for order, limits in enumerate(zip(*((s.max_speed_dps, s.max_accel_dps2) for s in servos), strict=True), 1):
            most_us = us_deg * limits * period_s**order + order * count_us
            broken += int((np.abs(np.diff(pulses_us, order, axis=0)) > most_us).any(axis=1).sum())
        return broken

    @property
    def least_gap_m(self):
        """Between the surfaces of two legs, where the model had them, by points along each link."""
        points = np.array(self._points, np.float32)
        along = np.linspace(0, 1, 8, dtype=np.float32)[:, None, None, None, None]
        dense = np.concatenate(points[:, :, :-1] + along * np.diff(points, axis=2), axis=2)
        gaps_m = (
            np.linalg.norm(dense[:, a, :, None] - dense[:, b, None], axis=-1).min()
            for a, b in itertools.combinations(range(dense.shape[1]), 2)
        )
        return float(min(gaps_m)) - 2 * self._walker.robot.limbs[0].link_radius_m


def _way(first, last):
    """From one x, y and heading to another: the distance and the turn."""
    return math.dist(first[:2], last[:2]), abs(last[2] - first[2])


def _reckoned(walker):
    """The odometry, with the yaw that the body has been given on top."""
    x, y, heading = walker.client.status().odometry
    return x, y, heading + Pose.of_row(walker.machine.trajectory.point[-BODY_COLUMNS:]).rpy[2]


def random_walk(name, seconds, seed=0):
    """Each command holds for 2 to 6 s, with speeds up to a fifth over the top ones, and sometimes a new gait or pose.

    The ratios are of the distances and the turns that the body made in each, summed, to those of the odometry.
    """
    rng, walker = np.random.default_rng(seed), Walker(name, conditions=Conditions()).standing()
    robot, watch, size_m = walker.client, Watch(walker), walker.robot.limbs[0].chain.reach_m
    gait, body, made, reported, refusals = robot.gait(), [0.0] * 6, np.zeros(2), np.zeros(2), 0
    while len(watch.tilts_deg) * walker.period_s < seconds and robot.status().alarm is None:
        if rng.random() < 0.25:
            try:
                gait = robot.gait(rng.choice(gait.gaits))
            except CommandRefused:
                refusals += 1
        if rng.random() < 0.25:
            body = rng.uniform(-1, 1, 6) * [0, 0, 0.04 * size_m, 0.07, 0.07, 0.07]
        velocity = rng.uniform(-1.2, 1.2, 3) * gait.top_velocity * (rng.random(3) < 0.7)
        first, before = len(watch.poses) - 1, _reckoned(walker)
        try:
            walker.walk(rng.uniform(2, 6), *velocity, body=body)
        except CommandRefused:
            body, refusals = [0.0] * 6, refusals + 1
        if rng.random() < 0.1:
            walker.settle()
        x, y, _, _, _, yaw = np.array(watch.poses[first:]).T
        made += _way((x[0], y[0], yaw[0]), (x[-1], y[-1], np.unwrap(yaw)[-1]))
        reported += _way(before, _reckoned(walker))
    walker.settle()
    return {
        "seconds": len(watch.tilts_deg) * walker.period_s,
        "alarm": robot.status().alarm,
        "refusals": refusals,
        "fell": watch.fell,
        "most_tilt_deg": max(watch.tilts_deg),
        "broken_limits": watch.broken_limits,
        "least_gap_mm": 1000 * watch.least_gap_m,
        "metres": made[0],
        "speed_ratio": made[0] / reported[0],
        "turn_ratio": made[1] / reported[1],
    }


def unlike_the_file(seed):
    """Each mass is off by a fifth and each servo by a degree, either way. The friction is 0.5, 1 or between."""
    rng, robot = np.random.default_rng(seed), legged("spotmicro")
    bodies = len(Masses(robot).bodies)
    signs = rng.choice([-1, 1], bodies) if seed % 4 < 2 else np.full(bodies, (-1) ** seed)
    friction = (0.5, 1.0, rng.uniform(0.5, 1.0))[seed % 3]
    return Conditions(friction, 0.0, 1 + 0.2 * signs, rng.choice([-1.0, 1.0], len(robot.servos)))


def full_trot(conditions, seconds):
    """The SpotMicro, asked for more than it can do. Its speed is over the ground, second by second."""
    walker = Walker("spotmicro", conditions=conditions).standing()
    watch = Watch(walker)
    walker.walk(2.0, 1.0)
    first = len(watch.poses) - 1
    walker.walk(seconds, 1.0)
    way = np.array(watch.poses[first :: round(1 / walker.period_s)])[:, :2]
    speed_m_s = float(np.linalg.norm(np.diff(way, axis=0), axis=1).mean())
    walker.settle()
    return {
        "lengths_a_second": speed_m_s / SPOTMICRO_LENGTH_M,
        "fell": watch.fell,
        "most_tilt_deg": max(watch.tilts_deg),
        "broken_limits": watch.broken_limits,
    }


def on_a_slope(name, gait, chip="mpu6050", seconds=6.0):
    """The most tilt on 10 degrees, once it has had 3 s to level: standing, then up, round, across and backward."""
    extra = IMU.format(chip) if chip else ""
    walker = Walker(name, extra, Conditions(slope_rad=math.radians(10))).standing()
    forward, left, turn = walker.client.gait(gait).top_velocity
    walker.walk(3.0)
    standing = Watch(walker)
    walker.walk(2.0)
    walking = Watch(walker)
    for velocity in (forward / 2, 0, 0), (0, 0, turn / 2), (forward / 2, 0, 0), (-forward / 3, left / 3, 0):
        walker.walk(seconds, *velocity)
    walker.settle()
    return {
        "standing_deg": max(standing.tilts_deg),
        "walking_deg": max(walking.tilts_deg),
        "fell": walking.fell,
        "metres": float(np.linalg.norm(np.diff(np.array(walking.poses[::50])[:, :2], axis=0), axis=1).sum()),
    }
