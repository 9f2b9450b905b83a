"""A whole run of `elastiq bench`: what is measured, in what order, and for how long."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import psutil

from elastiq.bench import fresh
from elastiq.bench.advice import recommend
from elastiq.bench.boards import Drive, open_boards
from elastiq.bench.loop import Phases, measure_loop
from elastiq.bench.machine import MB, describe_machine
from elastiq.bench.meter import INTERVAL_S, Meter
from elastiq.bench.methods import METHODS, RELAXATIONS, Stint, measure_method, prepare
from elastiq.bench.results import Method, Results
from elastiq.bench.workload import Workload, make_workload
from elastiq.errors import ElastiqError
from elastiq.hardware.power import find_sensor
from elastiq.robot.model import Limb, Robot

TWO_COMPILERS_MB = 700

_PREPARE_SERVICE = "elastiq.bench.probe:prepare_service"


class Effort(NamedTuple):
    targets: int
    timing_s: float  # at most, for each kind of call
    stint_s: float  # of solving without a pause
    metered_stint_s: float  # the same, if there is a power sensor
    phases: Phases


FULL = Effort(5000, 2.0, 1.0, 5.0, Phases(3.0, 8.0, 40))
QUICK = Effort(1000, 0.15, 0.15, 0.7, Phases(0.5, 1.0, 6))


def run_bench(
    robot: Robot, limb: Limb | None, drive: Drive, effort: Effort, on_step: Callable[[str], None] = lambda step: None
) -> Results:
    """With no limb there is no solver, and only the loop is measured."""
    open_boards(robot, drive).close()  # a fault in the boards is best known before the wait
    limb_name, goal = (limb.name, limb.goal) if limb else ("", "")
    results = Results(robot=robot.name, limb=limb_name, goal=goal, quick=effort is QUICK, machine=describe_machine())

    @contextlib.contextmanager
    def attempt(name: str) -> Iterator[None]:
        on_step(f"Measuring {name}")
        try:
            yield
        except ElastiqError as error:
            results.not_measured[name] = str(error)

    if limb is not None:
        on_step("Compiling and fitting. The first run takes a while")
        workload = _prepare(robot, limb, effort.targets)
        meter = Meter(find_sensor())
        meter.measure_idle(effort.metered_stint_s)
        for name in *METHODS, *RELAXATIONS:
            with attempt(name):
                results.methods[name] = _measure_metered(robot, limb, name, workload, effort, meter)
    with attempt("loop"):
        fresh.call(_PREPARE_SERVICE, robot)
        results.loop = measure_loop(robot, drive, effort.phases)
    results.recommendation = recommend(results)
    return results


def _prepare(robot: Robot, limb: Limb, targets: int) -> Workload:
    """Fill the caches before anything is timed, on two cores if there is room for two compilers."""
    with contextlib.ExitStack() as helpers:
        helper = None
        if (os.cpu_count() or 1) > 1 and psutil.virtual_memory().available > TWO_COMPILERS_MB * MB:
            helper = helpers.enter_context(fresh.Fresh("elastiq.bench.probe:prepare_all_but_the_solver", robot, limb))
        workload: Workload = fresh.call(make_workload, limb, targets)
        fresh.call(prepare, limb, [*RELAXATIONS[:1], *METHODS])  # the relaxations share one library
        if helper is not None:
            with contextlib.suppress(ElastiqError):  # whatever it was will be met again, and reported
                fresh.call(_PREPARE_SERVICE, robot)
                helper.receive()
    return workload


def _measure_metered(robot: Robot, limb: Limb, name: str, workload: Workload, effort: Effort, meter: Meter) -> Method:
    stint_s = effort.metered_stint_s if meter.sensor else effort.stint_s
    with fresh.Fresh(measure_method, robot, limb, name, workload, effort.timing_s, stint_s) as process:
        process.receive()  # the stint begins: reading a sensor any earlier would disturb the latencies
        meter.read()
        while not process.has_news(INTERVAL_S):
            meter.read()
        measured: tuple[Method, Stint] = process.receive()
    method, stint = measured
    method.power = meter.complete(method.power, stint)
    return method
