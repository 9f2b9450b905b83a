"""Inverse kinematics for one chain. Every answer has been checked by forward kinematics."""

import functools
import math
import os
import threading
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import empty
from numpy.typing import ArrayLike, NDArray

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.collisions import Collisions
from elastiq.ik.diagnosis import Diagnosis
from elastiq.ik.elastic.goals import MAX_MAGNITUDE
from elastiq.ik.limits import LinearLimit
from elastiq.ik.obstacles import Obstacle
from elastiq.ik.polynomial.cells import with_cells
from elastiq.ik.problem import GOALS, kernel, pack_problem
from elastiq.ik.search import REFUSED, SEARCH, SEARCH_ONE, SETTLE, TRACK
from elastiq.ik.structs import Packed
from elastiq.ik.targets import refusal, target_array
from elastiq.kinematics.chain import Chain, as_floats

if TYPE_CHECKING:
    from elastiq.ik.elastic.history import History

METHODS = ("hybrid", "elastic", "polynomial")
RELAXATIONS = ("equilibrium", "gradient", "force", "correction", "piecewise")

_ROWS_PER_TASK = 2048
_PREPARING = threading.Lock()


class Solutions(NamedTuple):
    q: Floats  # a row for each target; NaN where it is not solved
    solved: NDArray[np.bool_]
    sweeps: NDArray[np.int64]


class Solver:
    """Finds joint values that put a chain's tip on a target. Lengths are in metres, and angles in radians.

    A solver keeps nothing from one call to the next, so the same input gives the same answer from any thread.
    """

    def __init__(
        self,
        chain: Chain,
        goal: str = "pose",
        method: str = "hybrid",
        obstacles: Iterable[Obstacle] = (),
        link_radius: float = 0.0,
        self_collision: bool = False,
        limits: Iterable[LinearLimit] = (),
        position_tolerance: float = 1e-5,
        angle_tolerance: float = 1e-5,
        tool_axis: ArrayLike = (0.0, 0.0, 1.0),
        relaxation: str = "equilibrium",
        aim: Any = None,
        model: Any = None,
    ) -> None:
        self.chain, self.obstacles, self.limits = chain, tuple(obstacles), tuple(limits)
        self.goal, self.method = _choice("goal", goal, GOALS), _choice("method", method, METHODS)
        self.relaxation = _choice("relaxation", relaxation, RELAXATIONS)
        self.link_radius = _at_least("link_radius", link_radius, 0.0)
        self.position_tolerance = _at_least("position_tolerance", position_tolerance, 1e-11)
        self.angle_tolerance = _at_least("angle_tolerance", angle_tolerance, 1e-11)
        self.tool_axis = _direction(tool_axis)
        self.problem = pack_problem(
            chain, GOALS[goal], self.limits, self.position_tolerance, self.angle_tolerance, self.tool_axis
        )
        self._collisions = None
        if self.obstacles or self_collision:
            self._collisions = Collisions(self.problem, chain, self.obstacles, self.link_radius, self_collision)
            self.problem = self._collisions.problem
        self.has_obstacles = self._collisions is not None
        self._joint_count = len(chain.joint_names)
        self._memory = self.problem.memory
        self._run: Callable[..., int] = self._run_once_ready

    def solve(self, target: ArrayLike, start: ArrayLike | None = None) -> Floats:
        """Joint values for a 4x4 target, or for x, y and z with the position goal. Raises `Unreachable` if none exist.

        Given `start`, the answer is on its branch if that branch has one, and otherwise the nearest that was found.
        """
        q = empty(self._joint_count)
        status = self._run(self._memory, SEARCH_ONE, target, start, q)
        if status == 1:
            return q
        target = target_array(target, self.goal, many=False)
        if status < 0:  # the kernel takes only float64 arrays, and only sound ones
            status = self._run(self._memory, SEARCH_ONE, target, None if start is None else self._start(start), q)
        if status < 0:
            raise refusal(target, "The target")
        if status == 0:
            raise self._diagnosis.unreachable(target.ravel(), q)
        return q

    def solve_many(self, targets: ArrayLike, starts: ArrayLike | None = None, threads: int | None = None) -> Solutions:
        """`solve` for a stack of targets, with a start for each or one for all. Large stacks use every core."""
        stack = target_array(targets, self.goal, many=True)
        rows = stack.reshape(len(stack), math.prod(stack.shape[1:]))
        start_rows = None if starts is None else self._starts(starts, len(rows))
        out = empty((len(rows), self._joint_count + 1))
        self._prepare()

        def solve_part(first: int) -> None:
            part = slice(first, first + _ROWS_PER_TASK)
            status = self._run(self._memory, SEARCH, rows[part], None if start_rows is None else start_rows[part], out[part])
            if status < 0:
                index = first + REFUSED - status
                raise refusal(stack[index], f"Target {index}")

        _on_threads(solve_part, range(0, len(rows), _ROWS_PER_TASK), threads)
        q, solved = out[:, :-1].copy(), out[:, -1] > 0.0
        q[~solved] = np.nan
        return Solutions(q, solved, np.abs(out[:, -1]).astype(np.int64) - 1)

    def track(self, poses: Floats, starts: Floats, out: Floats) -> int:
        """Follow rows of [x y z qw qx qy qz] with no restart, no change of branch and no wrap by a whole turn.

        Row i starts from `starts[i]` or, given one start, from the answer before it. Returns how many leading rows were
        solved; the rest of `out`, which may be `starts`, is left alone. Answers are polished towards 1e-9.
        """
        solved = self._run(self._memory, TRACK, poses, starts, out)
        if solved < 0:
            raise InputError("track takes float64 rows in C order: poses (n, 7), starts (n or 1, joints), out (n, joints).")
        return solved

    def explain(self, pose: Floats, start: Floats) -> str:
        """Why `track` could not get from `start` to `pose`."""
        pose, nearest = as_floats(pose, "pose"), empty((1, self._joint_count))
        if self._run(self._memory, SETTLE, pose[None], self._start(start)[None], nearest) < 0:
            return str(refusal(pose, "The target"))
        return str(self._diagnosis.unreachable(pose, nearest[0]))

    def history(self, target: ArrayLike, start: ArrayLike | None = None) -> "History":
        """The links' poses and distortions, sweep by sweep: from `start`, or from the first start that succeeds."""
        from elastiq.ik.elastic.history import record

        target, start = target_array(target, self.goal, many=False), None if start is None else self._start(start)
        self._prepare()
        if kernel()(self._memory, SEARCH_ONE, target, start, empty(self._joint_count)) < 0:
            raise refusal(target, "The target")
        return record(self.chain, self.problem, self.relaxation, target.ravel(), start)

    def first_contact(self, q_rows: ArrayLike) -> str | None:
        """The first link and obstacle to touch on the straight joint-space segments between the rows, if any do."""
        return self._collisions.first_contact(self._starts(q_rows)) if self._collisions else None

    def warm_up(self) -> None:
        """Load or compile the kernels and fit the cells now, rather than in the first call."""
        self._prepare()
        self.chain.forward(np.zeros(self._joint_count))

    @functools.cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self.chain, self.problem, self.limits, self._collisions)

    def _prepare(self) -> None:
        with _PREPARING:
            if self._run == self._run_once_ready:
                if self.method == "hybrid":
                    self.problem = with_cells(self.problem, self.chain)
                self._memory = self.problem.memory
                if self.relaxation == "equilibrium":
                    self._run = kernel()
                else:
                    from elastiq.ik.elastic.link_by_link import LinkByLink

                    self._run = LinkByLink(self.problem, self.relaxation)

    def _run_once_ready(self, _: Floats, *arguments: Any) -> int:
        self._prepare()
        return self._run(self._memory, *arguments)

    def _start(self, start: ArrayLike) -> Floats:
        values = self._starts(start)
        if np.ndim(start) != 1:
            raise InputError(f"The start must be one row of joint values, but it has the shape {np.shape(start)}.")
        return np.array(values[0])

    def _starts(self, starts: ArrayLike, rows: int | None = None) -> Floats:
        values = self.chain.joint_values(starts).reshape(-1, self._joint_count)
        if np.abs(values).max(initial=0.0) > MAX_MAGNITUDE:
            raise InputError(f"A joint value is beyond {MAX_MAGNITUDE:g}. Give radians and metres.")
        if rows is None or len(values) == rows:
            return values
        if len(values) == 1:
            return values.repeat(rows, axis=0)
        raise InputError(f"There are {rows} targets and {len(values)} starts. Give one start, or one for each target.")


def _on_threads(task: Callable[[int], None], items: range, threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, or None for one a core; got {threads}.")
    threads = min(threads or os.cpu_count() or 1, len(items))
    if threads <= 1:
        for item in items:
            task(item)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(task, items))


def _choice(name: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"The {name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def _at_least(name: str, value: float, least: float) -> float:
    number = as_floats(value, name)
    if number.shape or not least <= number < math.inf:
        raise InputError(f"{name} must be a finite number, {least:g} or more; got {value!r}.")
    return float(number)


def _direction(tool_axis: ArrayLike) -> Floats:
    axis = as_floats(tool_axis, "tool_axis")
    if axis.shape != (3,) or not 0.0 < math.hypot(*axis) < math.inf:
        raise InputError(f"tool_axis must be a direction in the tip's frame, such as (0, 0, 1); got {tool_axis!r}.")
    return axis / math.hypot(*axis)
