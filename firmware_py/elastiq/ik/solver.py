"""Inverse kinematics for one chain. Every answer has been checked by forward kinematics."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from elastiq.arrays import Floats
from elastiq.collision.obstacles import Obstacle
from elastiq.collision.skeleton import Shapes
from elastiq.errors import InputError
from elastiq.ik import settings
from elastiq.ik.collisions import Collisions
from elastiq.ik.diagnosis import Diagnosis
from elastiq.ik.elastic.model import Problem
from elastiq.ik.limits import LinearLimit
from elastiq.ik.methods import method_for, require_compatible
from elastiq.ik.problem import GOALS, pack_problem
from elastiq.ik.search.entries import WRONG_SHAPES, track_rows
from elastiq.ik.search.method import Method, Shortcut, Solutions, count_valid, misses, no_shortcut, unfilled_solutions
from elastiq.ik.search.tracking import Tracker
from elastiq.ik.seeds.cells import with_cells
from elastiq.ik.settings import AIMS, METHODS, RELAXATIONS
from elastiq.ik.stacks import solve_stack
from elastiq.ik.starts import start_row, start_rows
from elastiq.ik.targets import refusal, target_array
from elastiq.ik.unreachable import Miss, Unreachable
from elastiq.kinematics.chain import Chain, as_floats
from elastiq.native.once import IMPORTING, PREPARING, once

if TYPE_CHECKING:
    from elastiq.ik.elastic.history import History
    from elastiq.ik.polynomial.model import PolynomialModel

_MADE_ONCE = ("_track", "_find_all", "_diagnosis")  # each depends on the problem


class Solver:
    """Finds joint values that put a chain's tip on a target. Lengths are in metres, and angles in radians.

    A solver keeps nothing from one call to the next, so the same input gives the same answer from any thread. Its
    settings are read-only.
    """

    _sealed = False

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
        aim: str = "movement",
        rest_pose: ArrayLike | None = None,
        model: "PolynomialModel | None" = None,
        orientation_weight: ArrayLike | None = None,
        shapes: Shapes | None = None,
    ) -> None:
        if not isinstance(chain, Chain):
            raise InputError(f"A solver takes a Chain, such as Chain.from_urdf(path, tip); got {chain!r}.")
        self.chain, self.limits = chain, settings.limits(limits)
        self.obstacles, self.self_collision = settings.listed("obstacles", obstacles), bool(self_collision)
        self.goal, self.method = settings.choice("goal", goal, GOALS), settings.choice("method", method, METHODS)
        self.relaxation = settings.choice("relaxation", relaxation, RELAXATIONS)
        self.link_radius = settings.at_least("link_radius", link_radius, 0.0)
        self.shapes = settings.shapes({} if shapes is None else shapes, chain)
        self.position_tolerance = settings.at_least("position_tolerance", position_tolerance, 1e-11)
        self.angle_tolerance = settings.at_least("angle_tolerance", angle_tolerance, 1e-11)
        self.tool_axis = settings.direction(tool_axis)
        self.orientation_weight = None if orientation_weight is None else settings.weights(orientation_weight)
        self.rest_pose = None if rest_pose is None else settings.frozen(start_row(self.chain, rest_pose))
        self.aim, self._model = settings.choice("aim", aim, AIMS), model
        self._given_model = model
        tolerances = self.position_tolerance, self.angle_tolerance
        self._problem = pack_problem(
            chain, GOALS[goal], self.limits, *tolerances, self.tool_axis, self.orientation_weight
        )
        self._joint_count, self._ranges = len(chain.joint_names), np.asarray(self._problem.joints)
        self._held: dict[str, float] = {}
        if self.has_obstacles:
            self._problem = self._collisions.among(self._problem, self.obstacles)
        require_compatible(method, relaxation, aim, rest_pose is not None, model is not None)
        if model is not None:
            model.check_fits(chain, goal, self.tool_axis)
        self._objective = None
        if aim != "movement":
            with IMPORTING:
                from elastiq.ik.search.aims import pack_objective

            self._objective = pack_objective(aim, chain, self.rest_pose, self.has_obstacles)
        self._method: Method | None = None
        self._solve_cold: Shortcut = no_shortcut
        self._solve_warm: Shortcut = no_shortcut
        self._step: Shortcut = no_shortcut  # a plain attribute is read faster than one that is made `once`
        self._sealed = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._sealed and not name.startswith("_"):
            self.__delattr__(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> NoReturn:
        mend = "Use solver.with_obstacles(...)" if name == "obstacles" else "Make another Solver"
        raise AttributeError(f"A solver's settings are read-only, so '{name}' cannot be changed. {mend}.")

    def __reduce__(self) -> tuple[Callable[..., "Solver"], tuple[Any, ...]]:
        """A copy must not take this one's pointers."""
        arguments = (
            *(self.chain, self.goal, self.method, self.obstacles, self.link_radius, self.self_collision, self.limits),
            *(self.position_tolerance, self.angle_tolerance, self.tool_axis, self.relaxation, self.aim),
            *(self.rest_pose, self._given_model, self.orientation_weight, dict(self.shapes)),
        )
        return (Solver.holding, (type(self)(*arguments), self._held)) if self._held else (type(self), arguments)

    @property
    def problem(self) -> Problem:
        return self._problem

    @property
    def model(self) -> "PolynomialModel | None":
        return self._model

    @property
    def has_obstacles(self) -> bool:
        return bool(self.obstacles) or self.self_collision

    def with_obstacles(self, obstacles: Iterable[Obstacle]) -> "Solver":
        """A solver with these obstacles in place of this one's. It shares everything else, so it is quick to make."""
        self._prepared()
        obstacles = settings.listed("obstacles", obstacles)
        return self._variant(self._collisions.among(self._problem, obstacles), obstacles=obstacles)

    def holding(self, joints: Mapping[str, float]) -> "Solver":
        """A solver that keeps these joints at these values, and shares everything else."""
        with IMPORTING:
            from elastiq.ik.holding import with_held

        if not isinstance(joints, Mapping):
            raise InputError(f"Give the joints to hold by name, as {{'{self.chain.joint_names[0]}': 0.0}}.")
        if self.method == "polynomial":
            raise InputError("A polynomial moves every joint, so it cannot hold one. Use method='hybrid'.")
        held = {**self._held, **joints}
        return self._variant(with_held(self._problem, self.chain, self._ranges, held), _held=held)

    def solve(self, target: ArrayLike, start: ArrayLike | None = None) -> Floats:
        """Joint values for a 4x4 target, or for x, y and z with the position goal. Raises `Unreachable` if none exist.

        Given `start`, the answer is within 1 rad of it or on its branch, and failing that the nearest that was found.
        """
        try:
            if start is None:
                cold = self._solve_cold  # looked up as a method, it would cost a twentieth of the call
                q = cold(target)
            else:
                warm = self._solve_warm
                q = warm(target, start)
        except TypeError:
            q = None
        return q if q is not None else self._solve_thoroughly(target, start)

    def solve_many(self, targets: ArrayLike, starts: ArrayLike | None = None, threads: int | None = None) -> Solutions:
        """`solve` for a stack of targets, with a start for each or one for all. Large stacks use every core."""
        stack = target_array(targets, self.goal, many=True)
        rows = np.empty((len(stack), 0)) if starts is None else start_rows(self.chain, starts, len(stack))
        return solve_stack(self._prepared(), stack, rows, self._joint_count, threads)

    def solve_all(self, target: ArrayLike) -> Floats:
        """Every distinct answer, a row each, or no rows. Of the values a whole turn apart, it gives that nearest 0."""
        find_all = self._find_all
        try:
            found = find_all(target)
        except TypeError:
            found = None
        if found is None:
            found = find_all(self._target(target))
        assert found is not None
        return found.reshape(-1, self._joint_count)

    def solve_path(self, targets: ArrayLike, start: ArrayLike, max_step: float = 0.05) -> Floats:
        """A row of joint values for each target, with no joint moving by more than `max_step` from row to row.

        The first is on the branch of `start`. Spare freedom is resolved over the whole path, and one that is closed
        ends on its first joints. Raises `Unreachable`, with the `index` of the target at which it was stopped.
        """
        with IMPORTING:
            from elastiq.ik.paths.follow import follow_path

        stack, step = target_array(targets, self.goal, many=True), settings.at_least("max_step", max_step, 1e-9)
        self._prepared()
        return follow_path(self, stack, start_row(self.chain, start), step, self._free_rows)

    def step(self, target: ArrayLike, q: ArrayLike, max_step: float = 0.05) -> Floats:
        """Joint values nearer to the target, or to the closest pose to it. None moves by more than `max_step`.

        It never leaves the branch of `q`, the limits or free space. From outside either, it first moves back in.
        """
        step = self._step
        try:
            moved = step(target, q, max_step)
        except TypeError:
            moved = None
        if moved is not None:
            return moved
        if step is no_shortcut:
            self._step = self._stepper()
            return self.step(target, q, max_step)
        target, q = self._target(target), start_row(self.chain, q)
        ranges, max_step = np.asarray(self._problem.joints), settings.positive("max_step", max_step)
        inside = q.clip(ranges["lower"], ranges["upper"])
        moved = step(target, inside, max_step - float(abs(inside - q).max()))
        return inside.clip(q - max_step, q + max_step) if moved is None else moved

    def track(self, poses: Floats, starts: Floats, out: Floats) -> int:
        """Follow rows of [x y z qw qx qy qz] with no restart, no change of branch and no wrap by a whole turn.

        Row i starts from `starts[i]` or, given one start, from the answer before it. Returns how many leading rows were
        solved; the rest of `out`, which may be `starts`, is left alone. Answers are polished towards 1e-9.
        """
        track = self._track
        try:
            solved = track(poses, starts, out)
        except TypeError:
            solved = WRONG_SHAPES
        if solved == WRONG_SHAPES:
            raise InputError(
                "track takes float64 rows in C order: poses (n, 7), starts (n or 1, joints), writable out (n, joints)."
            )
        return solved

    def seems_unreachable(self, target: Floats, start: Floats) -> bool:
        """Whether the starts that usually suffice all fail. Being sure, as `solve` is, can take milliseconds."""
        cold, warm = self._prepared().solve_cold, self._solve_warm
        return cold is not no_shortcut and warm(target, start) is None and cold(target) is None

    def explain(self, pose: Floats, start: Floats) -> str:
        """Why `track` could not get from `start` to `pose`."""
        pose, start, method = as_floats(pose, "pose"), start_row(self.chain, start), self._prepared()
        if not count_valid(self.problem, pose.reshape(1, -1)):
            return str(refusal(pose, "The target"))
        if self._track(pose.reshape(1, -1), start[None], start[None].copy()) == 1:
            return "Nothing is in the way: the target can be tracked from this start."
        return self._diagnosis.reason(pose.ravel(), method.nearest(pose.ravel(), start), start)

    def history(self, target: ArrayLike, start: ArrayLike | None = None) -> "History":
        """The links' poses and distortions, sweep by sweep: from `start`, or from the first start that succeeds."""
        with IMPORTING:
            from elastiq.ik.elastic.history import record

        target, start = self._target(target), None if start is None else start_row(self.chain, start)
        self._prepared()
        return record(self.chain, self.problem, self.relaxation, target.ravel(), start)

    def first_contact(self, q_rows: ArrayLike) -> str | None:
        """The first link and obstacle to touch on the straight joint-space segments between the rows, if any do."""
        if not self.has_obstacles:
            return None
        return self._collisions.first_contact(self._problem, self.obstacles, start_rows(self.chain, q_rows))

    def warm_up(self) -> None:
        """Load or compile the kernels and fit the cells now, rather than in the first call."""
        self._prepared()
        self.chain.forward(np.zeros(self._joint_count))

    @property
    def tracker(self) -> Tracker:
        """What lets another kernel `track` with this solver."""
        return self._prepared().tracker

    @once
    def _track(self) -> Callable[[Floats, Floats, Floats], int]:
        return track_rows.bind(self.tracker)

    def _stepper(self) -> Shortcut:
        with IMPORTING:
            from elastiq.ik.stepping import stepper

        return stepper(self.chain, self._problem, self._collisions.free_rows if self.has_obstacles else None)

    @once
    def _find_all(self) -> Shortcut:
        from elastiq.ik.search.every import finder

        return finder(self._prepared().problem)

    @once
    def _collisions(self) -> Collisions:
        unheld = self._problem.replace(joints=self._ranges, mounts=self.chain.mount_table)
        return Collisions(unheld, self.chain, self.link_radius, self.self_collision, self.shapes)

    @once
    def _diagnosis(self) -> Diagnosis:
        method = self.method if self.method == "polynomial" else self.relaxation
        return Diagnosis(self.chain, self._problem, self.limits, self.first_contact, method, list(self._held))

    def _free_rows(self, q_rows: Floats) -> int:
        return self._collisions.free_rows(self._problem, q_rows) if self.has_obstacles else len(q_rows)

    def _solve_thoroughly(self, target: ArrayLike, start: ArrayLike | None) -> Floats:
        given, method = (target, start), self._prepared()
        target = target_array(target, self.goal, many=False)
        start = None if start is None else as_floats(start, "start")
        if (target is not given[0] or start is not given[1]) and (start is None or start.ndim == 1):
            q = method.solve_cold(target) if start is None else method.solve_warm(target, start)
            if q is not None:
                return q
        start = np.empty(0) if start is None else start_row(self.chain, start)
        found = unfilled_solutions(1, self._joint_count)
        if not method.search(target.reshape(1, -1), start[None], found):
            raise refusal(target, "The target")
        nearest: Floats = found.q[0].copy()
        if not found.solved[0]:
            raise self._unreachable(target.flatten(), start.copy(), nearest)
        return nearest

    def _unreachable(self, target: Floats, start: Floats, nearest: Floats) -> Unreachable:
        """The reason is about the `nearest` miss of a whole search. The joint values are on the start's branch."""

        def miss() -> Miss:
            q = nearest.copy()
            if len(start) or self.orientation_weight is not None:
                q = self._prepared().closest(target, start if len(start) else nearest)[0]
            distance_m, angle = misses(self._problem, target[None], q[None])[0].tolist()
            return q, distance_m, angle

        return Unreachable.on_demand(lambda: self._diagnosis.reason(target, nearest), miss)

    def _prepared(self) -> Method:
        if self._method is None:
            with PREPARING:
                if self._method is None:
                    self._fit()
        assert self._method is not None
        return self._method

    def _fit(self) -> None:
        if self.method == "hybrid":
            self._problem = with_cells(self._problem, self.chain)
        elif self.method == "polynomial" and self._model is None:
            from elastiq.ik.polynomial.model import PolynomialModel

            self._model = PolynomialModel.cached(self.chain, self.goal, self.limits, self.tool_axis)
        method = method_for(self._problem, self._model, self.relaxation, self._objective)
        self._solve_cold, self._solve_warm, self._method = method.solve_cold, method.solve_warm, method

    def _variant(self, problem: Problem, **changes: Any) -> "Solver":
        variant, method = object.__new__(type(self)), method_for(problem, self._model, self.relaxation, self._objective)
        state = vars(variant)
        state.update(vars(self), _problem=problem, _method=method, **changes)
        state["_solve_cold"], state["_solve_warm"] = method.solve_cold, method.solve_warm
        state["_step"] = no_shortcut
        for name in _MADE_ONCE:
            state.pop(name, None)
        return variant

    def _target(self, target: ArrayLike) -> Floats:
        array = target_array(target, self.goal, many=False)
        if not count_valid(self._problem, array.reshape(1, -1)):
            raise refusal(array, "The target")
        return array
