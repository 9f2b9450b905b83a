"""Polynomial inverse kinematics: a model that estimates the joints from the target in a fixed time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.limits import LinearLimit
from elastiq.ik.polynomial import blocks, inputs, store
from elastiq.ik.polynomial.best import fit_best
from elastiq.ik.polynomial.entries import WRONG_SHAPES, estimate_one, estimate_rows
from elastiq.ik.polynomial.evaluate import CHOOSE, FOLLOW, RAW
from elastiq.ik.polynomial.parts import CellParts, Parts, is_consistent, pack, share_solved
from elastiq.ik.polynomial.task import Progress, Task, sample_allowed
from elastiq.ik.problem import GOALS
from elastiq.ik.search.method import misses
from elastiq.ik.targets import refusal
from elastiq.kinematics.chain import Chain, as_floats
from elastiq.kinematics.forward import tip_poses
from elastiq.native import source_hash
from elastiq.native.once import once

_Z = (0.0, 0.0, 1.0)
_TRIALS = 10_000


class Prediction(NamedTuple):
    q: Floats
    miss_m: Floats  # for each target, by forward kinematics
    miss_rad: Floats  # in the part of the orientation that the goal fixes


class Accuracy(NamedTuple):
    solved: float  # the share of targets that are met to 2 mm and 1 degree
    worst_miss_m: float
    worst_miss_rad: float


class PolynomialModel:
    """Get one from `fit` or `load`. It never changes, and any number of threads may use it at once."""

    def __init__(self, parts: Parts | CellParts, geometry_hash: str) -> None:
        self.parts, self.geometry_hash = parts, geometry_hash
        self.goal = next(name for name, goal in GOALS.items() if goal == parts.settings[inputs.GOAL])
        self.degree = int(parts.settings[inputs.DEGREE])
        weights = parts.guesses if isinstance(parts, CellParts) else parts.weights
        self.pieces, self._joints, self.terms = len(weights), *weights.shape[-2:]
        self.packed, self._no_joints = pack(parts), np.empty((0, self._joints))
        self._mode = RAW if parts.settings[inputs.KIND] == inputs.PUBLISHED else CHOOSE
        self._estimate_one = estimate_one.bind(self.packed, self._mode)
        self._estimate_rows = estimate_rows.bind(self.packed)

    @classmethod
    def fit(
        cls,
        chain: Chain,
        goal: str | None = None,
        limits: Sequence[LinearLimit] = (),
        tool_axis: Sequence[float] | Floats = _Z,
        progress: Progress = lambda done: None,
    ) -> "PolynomialModel":
        """The quickest model that is good to 2 mm and 1 degree on this chain.

        `goal` defaults to "position" for a leg of three joints, and otherwise to "pose".
        """
        return cls(fit_best(Task(chain, goal, limits, tool_axis), progress), chain.geometry_hash)

    @classmethod
    def cached(
        cls,
        chain: Chain,
        goal: str | None = None,
        limits: Sequence[LinearLimit] = (),
        tool_axis: Sequence[float] | Floats = _Z,
    ) -> "PolynomialModel":
        """`fit`, kept in the cache folder."""
        task = Task(chain, goal, limits, tool_axis)
        numbers = np.concatenate([task.lower, task.upper, task.sums.ravel(), task.tool_axis]).tolist()
        key = f"{source_hash(__name__)} {chain.geometry_hash} {task.goal} {numbers}"
        arrays = store.cached(key, lambda: fit_best(task, lambda done: None)._asdict())
        return cls((CellParts if "guesses" in arrays else Parts)(**arrays), chain.geometry_hash)

    @classmethod
    def load(cls, path: str | Path, chain: Chain) -> "PolynomialModel":
        """Raises `InputError` if the file is damaged, or was fitted to other geometry than this chain's."""
        arrays = store.load(Path(path), chain.geometry_hash)
        kind = CellParts if "guesses" in arrays else Parts
        if set(arrays) != set(kind._fields) or not is_consistent(parts := kind(**arrays)):
            raise InputError(f"{path}: holds no model that this Elastiq can use. Make it again with `elastiq fit`.")
        return cls(parts, chain.geometry_hash)

    def save(self, path: str | Path) -> None:
        store.save(Path(path), self.geometry_hash, self.parts._asdict())

    def __repr__(self) -> str:
        return f"<PolynomialModel for {self.goal}: {self.summary}>"

    def __reduce__(self) -> tuple[type["PolynomialModel"], tuple[Parts | CellParts, str]]:
        return type(self), (self.parts, self.geometry_hash)  # a copy must not take this one's pointers

    @property
    def summary(self) -> str:
        pieces = f"{self.pieces} piece{'s' * (self.pieces > 1)} of degree {self.degree}, {self.terms} terms a joint"
        return f"{pieces}, and {self.parts.passes[0]} passes" if isinstance(self.parts, CellParts) else pieces

    def check_fits(self, chain: Chain, goal: str, tool_axis: Sequence[float] | Floats = _Z) -> None:
        if chain.geometry_hash != self.geometry_hash:
            raise InputError("The model was fitted to another chain, or before this one changed. Fit it again.")
        if goal != self.goal:
            raise InputError(f"The model was fitted for the goal {self.goal!r}, not {goal!r}. Fit it for that goal.")
        fitted_axis = self.parts.settings[inputs.TOOL_AXIS :][:3]
        if goal in ("axis", "pitch") and not np.allclose(fitted_axis * np.linalg.norm(tool_axis), tool_axis):
            raise InputError(f"The model was fitted for the tool axis {fitted_axis}. Fit it for {tool_axis}.")

    def unseen_joints(self) -> Floats:
        """The joint values whose poses `accuracy` and `elastiq fit` judge the model on."""
        return sample_allowed(self.packed.problem, _TRIALS, seed=100)

    @once
    def accuracy(self) -> Accuracy:
        """On 10,000 reachable targets that fitting never drew."""
        q = self.unseen_joints()
        targets = np.empty((len(q), 7))
        tip_poses(np.asarray(self.packed.problem.mounts), q, targets)
        _, miss_m, miss_rad = self.predict(targets, with_miss=True)
        return Accuracy(share_solved(miss_m, miss_rad), float(miss_m.max()), float(miss_rad.max()))

    @overload
    def predict(
        self, targets: ArrayLike, current: ArrayLike | None = None, with_miss: Literal[False] = False
    ) -> Floats: ...
    @overload
    def predict(
        self, targets: ArrayLike, current: ArrayLike | None = None, *, with_miss: Literal[True]
    ) -> Prediction: ...
    def predict(
        self, targets: ArrayLike, current: ArrayLike | None = None, with_miss: bool = False
    ) -> Floats | Prediction:
        """The estimated joints for one target, or a row for each of many. They may miss it: `with_miss` says how far.

        A target is a 4x4, [x y z qw qx qy qz] or, for the position goal, [x y z]. Given `current` joints (one set, or
        a row for each target), the answer is the one that moves least from them.
        """
        if (
            current is None and not with_miss
        ):  # one target, in the layout that the kernel reads, needs nothing else from Python
            try:
                if (q := self._estimate_one(targets)) is not None:
                    return q
            except TypeError:
                pass
        values = as_floats(targets, "targets")
        shape = (0, 7) if values.shape == (0,) else values.shape
        if shape[-2:] == (4, 4):
            rows, shape = values.reshape(-1, 16), shape[:-1]
        elif shape[-1:] == (7,) or (shape[-1:] == (3,) and self.goal == "position"):
            rows = values.reshape(-1, shape[-1])
        else:
            forms = "[x y z], " * (self.goal == "position") + "a 4x4 or [x y z qw qx qy qz]"
            raise InputError(f"A target for the {self.goal} goal is {forms}, but got an array of shape {shape}.")
        count = len(rows)
        out = np.empty((count, self._joints))
        near, mode = (self._no_joints, self._mode) if current is None else (self._rows_of(current, count), CHOOSE)
        if mode == RAW and count >= blocks.BLOCK:
            done = blocks.raw_rows(self.packed, rows, blocks.room_for(self.terms + self._joints), out)
        else:
            done = self._estimate_rows(mode, rows, near, out)
        if done < count:
            target = rows[done].reshape(4, 4) if rows.shape[1] == 16 else rows[done]
            raise refusal(target, "The target" if len(shape) == 1 else f"Target {done}")
        q = out.reshape(*shape[:-1], self._joints)
        if not with_miss:
            return q
        return Prediction(q, *misses(self.packed.problem, rows, out).T.reshape(2, *shape[:-1]))

    def estimate(self, poses: Floats, near: Floats, out: Floats) -> int:
        """For the control loop: no allocation and no conversion. The arrays are C-contiguous float64 rows.

        With rows in `near`, each answer is a step from its row (or, given one row, from the answer before) and never
        changes branch. With none, any branch may be chosen. Returns how many leading poses were valid.
        """
        try:
            done = self._estimate_rows(FOLLOW if len(near) else CHOOSE, poses, near, out)
        except TypeError:
            done = WRONG_SHAPES
        if done == WRONG_SHAPES:
            raise InputError(
                "Give float64 rows in C order: poses (n, 7), joints (n or 1, joints), a writable out (n, joints)."
            )
        return done

    def _rows_of(self, current: ArrayLike, count: int) -> Floats:
        values = as_floats(current, "current joints")
        if values.shape not in ((self._joints,), (count, self._joints)) or not (np.abs(values) < 1e6).all():
            raise InputError(f"The current joints must be {self._joints} finite values, or a row for each target.")
        return np.broadcast_to(values, (count, self._joints)).copy()
