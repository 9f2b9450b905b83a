"""The joints from a base link to a tip link. Building a chain compiles nothing; its forward kinematics may."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from elastiq.arrays import Floats
from elastiq.digests import digest
from elastiq.errors import InputError
from elastiq.kinematics.forward import DRIVER, MAX_MOVING_JOINTS, MULTIPLIER, mount_table, tip_matrices, tip_poses
from elastiq.kinematics.frames import (
    drive_of,
    joint_transform,
    quaternion_from_rotation,
    rotation_onto,
    transform,
    unit_axis,
)
from elastiq.kinematics.tree import Joint, Tree
from elastiq.native.once import IMPORTING, once

if TYPE_CHECKING:
    from elastiq.kinematics.dh import Row

_FLOAT = np.dtype(np.float64)
_FURTHEST_M = 1e9  # past any target, and short of overflow


class Chain:
    """A serial chain, in metres and radians. Its independent joints are the moving ones that mimic no other.

    Kernels see it as rigid bodies: body 0 is the base, and body k + 1 follows moving joint k, with z along that
    joint's axis. The tip's pose is then M0 Z(v0) M1 Z(v1) ... Mm. Mk is the fixed transform in row k of `mounts`,
    and Z turns about z (or SLIDES along it) by vk = MULTIPLIER * q[DRIVER].

    `link_bodies[i]` is the body of `links[i]`, and `link_frames[i]` is that link's 4x4 pose in the body's frame.
    """

    def __init__(self, tree: Tree, tip: str | None = None, base: str | None = None) -> None:
        self.tree = tree
        self.joints = _sound_path(tree, tip, base)
        self.base, self.tip = self.joints[0].parent, self.joints[-1].child
        self.links = (self.base, *(joint.child for joint in self.joints))
        self.moving_joints = tuple(joint for joint in self.joints if joint.kind != "fixed")
        if not 0 < len(self.moving_joints) <= MAX_MOVING_JOINTS:
            raise InputError(
                f"There are {len(self.moving_joints)} moving joints between '{self.base}' and '{self.tip}'; a chain "
                f"has 1 to {MAX_MOVING_JOINTS}. Choose another tip or base. The end links are {_list(_leaves(tree))}."
            )
        for index, joint in enumerate(self.joints):
            if joint.name in tree.free_joints:
                sides = {f"base='{joint.child}'": self.joints[index:], f"tip='{joint.parent}'": self.joints[:index]}
                mends = [mend for mend, side in sides.items() if any(each.kind != "fixed" for each in side)]
                raise InputError(
                    f"Joint '{joint.name}' is floating or planar, so no motor drives it. Use {' or '.join(mends)}."
                )
        by_name = {joint.name: joint for joint in tree.joints}
        on_chain = {joint.name for joint in self.moving_joints}
        leaders = ((joint.name, drive_of(joint, by_name).leader) for joint in self.moving_joints)
        # A leader off the chain stands where its first follower does.
        names = dict.fromkeys(leader for name, leader in leaders if leader == name or leader not in on_chain)
        self.joint_names = list(names)
        self.independent_joints = tuple(by_name[name] for name in names)
        self._lower: Floats
        self._upper: Floats
        self._lower, self._upper = map(np.array, zip(*map(_range, self.independent_joints), strict=True))
        self._lower.flags.writeable = self._upper.flags.writeable = False  # solvers keep copies
        self._lay_out_bodies(by_name)
        self.reach_m, self.levers_m = self.extent(self.lower, self.upper)

    @classmethod
    def from_urdf(cls, path: str | bytes | Path, tip: str | None = None, base: str | None = None) -> "Chain":
        """From a file, or its text. `tip` may be left out if the robot has one end; `base` defaults to its root."""
        with IMPORTING:
            from elastiq.kinematics.urdf import name_of, read_with_flaws

        tree = read_with_flaws(path)
        try:
            return cls(tree, tip, base)
        except InputError as error:
            raise InputError(f"{name_of(path)}: {error}") from None

    @classmethod
    def from_dh(cls, rows: "Iterable[Row]", modified: bool = False) -> "Chain":
        """From Denavit-Hartenberg rows of (a, alpha, d, theta), optionally followed by the joint's lower and upper.

        A row may be a dictionary with those keys, and `prismatic`. A joint's value is added to its theta, or its d.
        """
        with IMPORTING:
            from elastiq.kinematics.dh import tree_from_dh

        return cls(tree_from_dh(rows, modified), "tip")

    @property
    def lower(self) -> Floats:
        """Read-only, like `upper`. To narrow a range, give the solver a `LinearLimit`."""
        return self._lower

    @property
    def upper(self) -> Floats:
        return self._upper

    def __repr__(self) -> str:
        return f"<Chain from '{self.base}' to '{self.tip}': {', '.join(self.joint_names)}>"

    def forward(self, q: ArrayLike) -> Floats:
        """The tip's 4x4 pose in the base frame; rows of joint values give one pose each."""
        values = self.joint_values(q)
        rows, out = values.reshape(-1, values.shape[-1]), np.empty((*values.shape[:-1], 4, 4))
        tip_matrices(self.mount_table, rows, out.reshape(-1, 16))
        return out

    def poses(self, q_rows: ArrayLike) -> Floats:
        """Rows of [x y z qw qx qy qz]. The quaternion's sign is continuous in q, so w may be negative."""
        rows = self.joint_values(q_rows).reshape(-1, len(self.joint_names))
        out = np.empty((len(rows), 7))
        tip_poses(self.mount_table, rows, out)
        return out

    def jacobian(self, q: ArrayLike) -> Floats:
        """6 x joints: the tip's linear, then angular, velocity in the base frame, for a unit speed of each joint.

        Rows of joint values give one matrix each.
        """
        with IMPORTING:
            from elastiq.kinematics.jacobian import tip_jacobians

        values = self.joint_values(q)
        count = values.shape[-1]
        out = np.zeros((*values.shape[:-1], 6, count))
        tip_jacobians(self.mount_table, values.reshape(-1, count), out.reshape(-1, 6 * count))
        return out

    def joint_values(self, q: ArrayLike) -> Floats:
        """`q` as a float64 array with a finite value for each independent joint, or rows of those."""
        values = as_floats(q, "joint values")
        if values.ndim == 0 or values.shape[-1] != len(self.joint_names):
            raise InputError(
                f"Expected {len(self.joint_names)} joint values ({', '.join(self.joint_names)}), "
                f"but got an array of shape {values.shape}."
            )
        if np.count_nonzero(np.isfinite(values)) != values.size:
            raise InputError("The joint values hold NaN or infinity. Give finite numbers.")
        return values

    def extent(self, lower: Floats, upper: Floats) -> tuple[float, Floats]:
        """Bounds on any link origin's distance from the base, and on its motion a joint, within these joint values."""
        levers_m, beyond_m = np.zeros(len(self.joint_names)), 0.0
        for joint, body in zip(self.joints[::-1], self.link_bodies[:0:-1], strict=True):
            if joint.kind != "fixed":
                driver, multiplier = int(self.mounts[body - 1, DRIVER]), self.mounts[body - 1, MULTIPLIER]
                levers_m[driver] += abs(multiplier) * (1.0 if joint.kind == "prismatic" else beyond_m)
                if joint.kind == "prismatic":
                    offset = drive_of(joint, {other.name: other for other in self.tree.joints}).offset
                    ends = np.clip([lower[driver], upper[driver]], -_FURTHEST_M, _FURTHEST_M)
                    beyond_m += float(np.abs(multiplier * ends + offset).max())
            beyond_m += math.hypot(*joint.xyz)
        return beyond_m, levers_m

    @once
    def geometry_hash(self) -> str:
        """Changes with the chain's shape or limits, and not with its names or with rounding noise."""
        numbers = np.concatenate([self.mounts.ravel(), self.lower, self.upper])
        with np.errstate(over="ignore"):  # the largest float rounds to infinity, which is what it means
            numbers = numbers.round(10) + 0.0  # -0.0 becomes 0.0
        return digest(numbers.astype("<f8").tobytes()).hex()

    def _lay_out_bodies(self, by_name: dict[str, Joint]) -> None:
        mounts, bodies, frames = [], [0], [np.eye(4)]
        for joint in self.joints:
            if joint.kind == "fixed":
                frames.append(frames[-1] @ joint_transform(joint, 0.0))
            else:
                drive = drive_of(joint, by_name)
                onto_axis = transform(rotation_onto(unit_axis(joint)))
                mount = frames[-1] @ joint_transform(joint, drive.offset) @ onto_axis
                driver = self.joint_names.index(drive.leader)
                mounts.append([*_pose_row(mount), joint.kind == "prismatic", driver, drive.multiplier])
                frames.append(onto_axis.T)
            bodies.append(len(mounts))
        self.mounts = np.array([*mounts, [*_pose_row(frames[-1]), 0.0, 0.0, 0.0]])
        self.link_bodies, self.link_frames = np.array(bodies), np.array(frames)
        if not np.isfinite(self.mounts).all():
            raise InputError(f"A joint between '{self.base}' and '{self.tip}' has NaN or infinity in its origin.")
        self.mount_table = mount_table(self.mounts)


def as_floats(values: ArrayLike, what: str) -> Floats:
    """The one array layout that kernels are compiled for: float64, C order, aligned and writable."""
    try:
        array = np.asarray(values)
        if hasattr(values, "mask") and np.ma.is_masked(values):  # the first test spares importing `np.ma`
            raise ValueError("some are masked; fill them in or leave them out")
        if array.dtype.kind == "c":
            raise TypeError("complex values")
        if array.dtype != _FLOAT or not array.flags.carray:
            array = np.array(array, dtype=_FLOAT, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {what} must be an array of real numbers ({error}).") from None
    return array


def _pose_row(matrix: Floats) -> list[float]:
    return [*matrix[:3, 3], *quaternion_from_rotation(matrix)]


def _range(joint: Joint) -> tuple[float, float]:
    if not joint.lower <= joint.upper:
        raise InputError(f"Joint '{joint.name}' has its lower limit above its upper limit. Swap them.")
    if joint.kind == "prismatic" and (math.isinf(joint.lower) or math.isinf(joint.upper)):
        raise InputError(f"Prismatic joint '{joint.name}' has no limits. Give it a lower and an upper limit.")
    return float(joint.lower), float(joint.upper)


def _sound_path(tree: Tree, tip: str | None, base: str | None) -> tuple[Joint, ...]:
    """`_path`, unless one of the tree's flaws touches it or may be why there is none."""
    if flaw := (tip is None and tree.ends_flaw) or (base is None and tree.root_flaw):
        raise InputError(flaw)
    try:
        path = _path(tree, tip, base)
    except InputError as error:
        flaw = tree.ends_flaw or next(iter(tree.flaws.values()), tree.root_flaw)
        raise InputError(f"{error} The file also has a flaw: {flaw}" if flaw else str(error)) from None
    for joint in path:
        if flaw := tree.flaws.get(joint.name) or (joint.mimic and tree.flaws.get(joint.mimic.leader)) or "":
            raise InputError(flaw)
    return path


def _path(tree: Tree, tip: str | None, base: str | None) -> tuple[Joint, ...]:
    above = {joint.child: joint for joint in tree.joints}
    links = {*above, *(joint.parent for joint in tree.joints)}
    if base is not None and base not in links:
        raise InputError(f"There is no link '{base}' to be the base. The links are {_list(links)}.")
    if tip is None:
        ends = [leaf for leaf in _leaves(tree) if any(joint.kind != "fixed" for joint in _climb(above, leaf, base))]
        if len(ends) != 1:
            raise InputError(f"Say which link is the tip. The end links are {_list(ends or _leaves(tree))}.")
        tip = ends[0]
    if tip not in links:
        raise InputError(
            f"There is no link '{tip}' to be the tip. The end links are {_list(_leaves(tree))}; "
            f"the others are {_list(links.difference(_leaves(tree)))}."
        )
    if path := _climb(above, tip, base):
        return path
    raise InputError(
        f"No joints lead from '{base or tip}' out to the tip '{tip}'. Choose a tip beyond the base. "
        f"The end links are {_list(_leaves(tree))}."
    )


def _climb(above: dict[str, Joint], link: str, base: str | None) -> tuple[Joint, ...]:
    """The joints from `base` (or the root) down to `link`; none if `base` is not above it."""
    path: list[Joint] = []
    while link != base and link in above:
        if len(path) > len(above):
            raise InputError(f"The joints above link '{link}' form a loop. Break it, and close it with a mimic joint.")
        path.append(above[link])
        link = above[link].parent
    return tuple(path[::-1]) if base in (None, link) else ()


def _leaves(tree: Tree) -> list[str]:
    parents = {joint.parent for joint in tree.joints}
    return [joint.child for joint in tree.joints if joint.child not in parents]


def _list(links: Iterable[str], most: int = 40) -> str:
    names = sorted(links)
    return (", ".join(names[:most]) or "none") + (f" and {len(names) - most} more" if len(names) > most else "")
