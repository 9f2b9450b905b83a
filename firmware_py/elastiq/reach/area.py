"""The part of a level plane in which a limb can work, found by having the planner draw its way across it."""

import contextlib
import functools
import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.collision.obstacles import Floor
from elastiq.collision.scene import turn_within
from elastiq.errors import InputError
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import UP
from elastiq.motion.moves import Rapid, Refused, Target
from elastiq.motion.planner import Planner, Waypoint
from elastiq.motion.travel import raised, straight_to
from elastiq.robot.model import Robot
from elastiq.robot.reach import lowest_m
from elastiq.robot.surroundings import assumed_floors

MOST_NODES_ACROSS = 130
SEED_EVERY = 4  # nodes: a region that is narrower each way may be missed
SLOPES_DEG, SLOPE_TRIALS = (0, 15, 30, 45), 300  # beside park's own; a pen writes at any of them
STEPS_M = tuple(digit * 10.0**power for power in range(-4, 3) for digit in (1, 2, 2.5, 4, 5, 8))

_NEIGHBOURS = (1, 0), (-1, 0), (0, 1), (0, -1)


@dataclass(frozen=True, eq=False)
class Plane:
    """A limb, at a height and a slope. The others stay at park, and a tool that lifts needs room to."""

    robot: Robot
    planner: Planner
    limb: int
    height_m: float
    slope_rad: float | None  # None for a limb whose goal is a position

    @functools.cached_property
    def park(self) -> Waypoint:
        return self.planner.waypoint(self.planner.park)

    @property
    def home(self) -> Vector:
        return self.park.tips[self.limb].xyz

    @functools.cached_property
    def lift_m(self) -> float:
        return max((tool.lift_m for tool in self.robot.tools if tool.limb == self.limb), default=0.0)

    def arrive(self, x: float, y: float) -> Waypoint | None:
        """From park, as G0 would."""
        rpy = None if self.slope_rad is None else (None, self.slope_rad, None)
        with contextlib.suppress(Refused):
            there = self.planner.hasty.plan(Rapid((Target(self.limb, (x, y, self.height_m), rpy),)), self.park).end
            return self.draw(there, x, y)
        return None

    def draw(self, start: Waypoint, x: float, y: float) -> Waypoint | None:
        """In a straight line, as G1 would."""
        place = x, y, self.height_m
        try:
            end = self.planner.hasty.plan_quickly(straight_to(Target(self.limb, place)), start).end
            if self.lift_m:
                self.planner.hasty.plan_quickly(straight_to(Target(self.limb, raised(place, UP, self.lift_m))), end)
        except Refused:
            return None
        return end


@dataclass(frozen=True, eq=False)
class Area:
    """`regions[i, j]` is for `xs[i]`, `ys[j]`: 0 out of reach, or else a number. Lines join the nodes of one region."""

    plane: Plane
    step_m: float
    xs: Floats
    ys: Floats
    regions: Ints

    @property
    def size_m2(self) -> float:
        return np.count_nonzero(self.regions) * self.step_m**2

    @property
    def points(self) -> Floats:
        """(n, 2): the nodes that are in reach."""
        rows, columns = np.nonzero(self.regions)
        return np.column_stack([self.xs[rows], self.ys[columns]])


def choose_plane(robot: Robot, limb: int = 0, height_m: float | None = None, slope_rad: float | None = None) -> Plane:
    """By default on the floor if the tip can touch that, or else at park's height; and at the roomiest slope."""
    plane, has_slope = (
        Plane(robot, Planner(robot), limb, height_m or 0.0, slope_rad),
        robot.limbs[limb].goal != "position",
    )
    if slope_rad is not None and not has_slope:
        name = robot.limbs[limb].name
        raise InputError(f"{name} has the goal 'position', so its tool has no slope to choose. Leave the slope out.")
    if height_m is None:
        floors = [each.height for each in (*robot.obstacles, *assumed_floors(robot)) if isinstance(each, Floor)]
        touches = floors and lowest_m(robot, robot.limbs[limb]) < max(floors)
        plane = replace(plane, height_m=max(floors) if touches else round(plane.home[2], 3))
    if slope_rad is not None or not has_slope:
        return plane
    _, xs, ys = _grid(plane)
    seeds = _seeds(plane, xs, ys)
    trials = [(float(xs[i]), float(ys[j])) for i, j in seeds[:: len(seeds) // SLOPE_TRIALS + 1]]
    slopes = [*map(math.radians, SLOPES_DEG), plane.planner.angles(limb, plane.park, with_roll=False)[1]]
    planes = (replace(plane, slope_rad=slope) for slope in dict.fromkeys(round(slope, 9) for slope in slopes))
    return max(planes, key=lambda each: sum(each.arrive(*place) is not None for place in trials))


def find_area(plane: Plane) -> Area:
    step_m, xs, ys = _grid(plane)
    regions, x_of, y_of = np.zeros((len(xs), len(ys)), np.int64), xs.tolist(), ys.tolist()
    for seed in _seeds(plane, xs, ys):
        if regions[seed] or (start := plane.arrive(x_of[seed[0]], y_of[seed[1]])) is None:
            continue
        regions[seed] = number = regions.max() + 1
        frontier, refused = deque([(*seed, start)]), set()
        while frontier:
            row, column, here = frontier.popleft()
            for down, across in _NEIGHBOURS:
                i, j = node = row + down, column + across
                if 0 <= i < len(xs) and 0 <= j < len(ys) and not regions[node] and node not in refused:
                    if (there := plane.draw(here, x_of[i], y_of[j])) is None:
                        refused.add(node)
                    else:
                        regions[node] = number
                        frontier.append((i, j, there))
    return Area(plane, step_m, xs, ys, regions)


def _grid(plane: Plane) -> tuple[float, Floats, Floats]:
    """Round all the places that random joints give, with a margin for those that they miss."""
    chain = plane.robot.limbs[plane.limb].chain
    lower, upper = np.array([turn_within(*bounds) for bounds in zip(chain.lower, chain.upper, strict=True)]).T
    tips = chain.forward(np.random.default_rng(0).uniform(lower, upper, (20_000, len(lower))))[:, :2, 3]
    width_m = float(np.ptp(tips, axis=0).max())
    step_m = next((step for step in STEPS_M if width_m / step <= MOST_NODES_ACROSS + 0.5), STEPS_M[-1])
    first, last = (tips.min(axis=0) - width_m / 20) // step_m, (tips.max(axis=0) + width_m / 20) // step_m
    xs, ys = (step_m * np.arange(low, high + 2) for low, high in zip(first, last, strict=True))
    return step_m, xs, ys


def _seeds(plane: Plane, xs: Floats, ys: Floats) -> list[tuple[int, int]]:
    """Nodes that the tip can touch at any slope, nearest to park first."""
    nodes = [(i, j) for i in range(0, len(xs), SEED_EVERY) for j in range(0, len(ys), SEED_EVERY)]
    nodes.sort(key=lambda node: math.dist((xs[node[0]], ys[node[1]]), plane.home[:2]))
    places = np.array([(xs[i], ys[j], plane.height_m) for i, j in nodes])
    solver = plane.robot.limbs[plane.limb].solver(goal="position", method="elastic", obstacles=())
    return [node for node, solved in zip(nodes, solver.solve_many(places).solved, strict=True) if solved]
