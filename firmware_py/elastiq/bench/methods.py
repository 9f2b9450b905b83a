"""Measuring one method of solving. These functions run in a fresh process."""

import contextlib
import gc
import itertools
import math
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.bench.fresh import tell
from elastiq.bench.machine import MB, measure_memory, rss_mb
from elastiq.bench.results import Method, Power, Spread
from elastiq.bench.workload import Workload, after_rounding, tip_errors_mm
from elastiq.errors import ElastiqError
from elastiq.ik import settings
from elastiq.ik.unreachable import Unreachable
from elastiq.kinematics.chain import as_floats
from elastiq.robot.model import Limb, Robot
from elastiq.robot.schema import default_tolerances

if TYPE_CHECKING:
    from elastiq.ik.solver import Solver

METHODS = settings.METHODS
RELAXATIONS = tuple(f"elastic-{name}" for name in settings.RELAXATIONS[1:])

Calls = Iterable[tuple[Floats, Floats | None]]


class Stint(NamedTuple):
    """A time of solving without a pause, on the monotonic clock, which all processes share."""

    began: float
    ended: float
    solves: int


class Timed(NamedTuple):
    latency_us: Spread
    answers: Floats  # or the nearest misses
    success: float


def solver_for(limb: Limb, name: str) -> "Solver":
    """As the service would use it if the robot file named this method, and ready to run."""
    method, _, relaxation = name.partition("-")
    settings: dict[str, Any] = {"method": method, "relaxation": relaxation or "equilibrium"}
    if default_tolerances(method) != default_tolerances(limb.method):
        tolerance_mm, tolerance_deg = default_tolerances(method)
        settings |= {"position_tolerance": tolerance_mm / 1000, "angle_tolerance": math.radians(tolerance_deg)}
    solver = limb.solver(**settings)
    solver.warm_up()
    return solver


def prepare(limb: Limb, names: Iterable[str]) -> None:
    """Fill the caches, so that compiling and fitting are in no figure."""
    for name in names:
        with contextlib.suppress(ElastiqError):  # measuring it will say why
            solver_for(limb, name)


def measure_method(
    robot: Robot, limb: Limb, name: str, workload: Workload, timing_s: float, stint_s: float
) -> tuple[Method, Stint]:
    """Each kind of call is timed for about `timing_s`. The figures lack the watts, which the parent reads."""
    solver = solver_for(limb, name)
    targets, starts, unreachable = (as_floats(array, "workload") for array in workload)
    cold_calls = [(target, None) for target in targets]
    gc.freeze()
    for target, start in (targets[0], starts[0]), (unreachable[-1], None):  # first calls import and allocate
        time_calls(solver.solve, [(target, start)], timing_s)

    cold = time_calls(solver.solve, cold_calls, timing_s)
    done = len(cold.answers)
    tracking = time_calls(solver.solve, zip(targets, starts, strict=True), timing_s)
    refusing = time_calls(solver.solve, ((target, None) for target in unreachable), timing_s)
    first_rss_mb, cpu_began_s = rss_mb(), time.process_time()
    tell("solving without a pause")
    stint = _keep_solving(solver.solve, cold_calls[:done], stint_s, batch=1 + int(1000 / cold.latency_us.mean))
    cpu_us = 1e6 * (time.process_time() - cpu_began_s) / stint.solves
    memory = measure_memory(first_rss_mb)
    memory.model = _model_bytes(solver) / MB

    reached = targets[:done]
    return Method(
        latency_us=cold.latency_us,
        tracking_latency_us=tracking.latency_us,
        unreachable_latency_us=refusing.latency_us,
        success=cold.success,
        tracking_success=tracking.success,
        tolerance_mm=1000 * solver.position_tolerance,
        tip_error_mm=Spread.of(tip_errors_mm(limb, cold.answers, reached)),
        rounded_tip_error_mm=Spread.of(tip_errors_mm(limb, after_rounding(robot, limb, cold.answers), reached)),
        memory_mb=memory,
        power=Power(cpu_us),
    ), stint


def time_calls(
    solve: Callable[[Floats, Any], Floats], calls: Calls, most_s: float, clock: Callable[[], float] = time.perf_counter
) -> Timed:
    """Time each call alone, until they or the time run out. The first is always made."""
    took_s, answers, failures = [], [], 0
    give_up_at = clock() + most_s
    for target, start in calls:
        began = clock()
        try:
            answer = solve(target, start)
        except Unreachable as miss:
            answer, failures = miss.nearest, failures + 1
        ended = clock()
        took_s.append(ended - began)
        answers.append(answer)
        if ended > give_up_at:
            break
    return Timed(Spread.of(1e6 * np.array(took_s)), np.array(answers), 1.0 - failures / len(answers))


def _keep_solving(solve: Callable[[Floats, Any], Floats], calls: Calls, duration_s: float, batch: int) -> Stint:
    endless, solves = itertools.cycle(calls), 0
    began = now = time.monotonic()
    while now <= began + duration_s:
        for target, start in itertools.islice(endless, batch):
            try:
                solve(target, start)
            except Unreachable:
                continue
        now, solves = time.monotonic(), solves + batch
    return Stint(began, now, solves)


def _model_bytes(solver: "Solver") -> int:
    """The packed chain, and the hybrid's cells or the polynomial's weights."""
    tables = [*vars(solver.problem).values(), *(solver.model.parts if solver.model else ())]
    return sum(table.nbytes for table in tables if isinstance(table, np.ndarray))
