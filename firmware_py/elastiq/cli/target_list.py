"""Targets as the command line and CSV files give them: millimetres, and degrees or a quaternion."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from elastiq.arrays import Floats, Ints
from elastiq.errors import InputError
from elastiq.tables import read_table

_POSITION = ("x", "y", "z")
_ANGLES = ("roll", "pitch", "yaw")
_QUATERNION = ("qw", "qx", "qy", "qz")
_FARTHEST_MM = 1e8


@dataclass(frozen=True)
class TargetList:
    matrices: Floats  # (targets, 4, 4), in metres
    oriented: bool
    lines: Ints | None = None  # where each stands in its file, if they came from one
    ignored: tuple[str, ...] = ()


def read_targets(words: Sequence[str]) -> TargetList:
    """From the words after ROBOT: three or six numbers, or the path of a CSV file."""
    if unknown := [word for word in words if word.startswith("--")]:
        raise InputError(f"There is no option {unknown[0]}. See `elastiq solve --help`.")
    if len(words) == 1 and (Path(words[0]).exists() or any(map(str.isalpha, words[0]))):
        return _from_file(Path(words[0]))
    values = numbers(words, "The target")
    if len(values) not in (3, 6):
        raise InputError(
            f"A target is X Y Z in mm, or X Y Z ROLL PITCH YAW with degrees, or a CSV file; got {len(values)} numbers."
        )
    rows = np.array([values])
    return TargetList(_matrices(rows[:, :3], _from_angles(rows[:, 3:]) if len(values) == 6 else None), len(values) == 6)


def numbers(words: Sequence[str], what: str) -> list[float]:
    """Numbers given as separate words, or as one word with commas or spaces between them."""
    if len(words) == 1:
        words = words[0].split() if " " in words[0].strip() else words[0].split(",")
    values = []
    for word in words:
        try:
            values.append(float(word.removesuffix(",").replace("\N{MINUS SIGN}", "-")))
        except ValueError:
            values.append(math.nan)
        if not abs(values[-1]) < _FARTHEST_MM:
            raise InputError(f"{what} holds {word!r}, which is not a usable number. Write numbers like -12.5.")
    return values


def _from_file(path: Path) -> TargetList:
    optional = dict.fromkeys(_ANGLES, "deg") | dict.fromkeys(_QUATERNION, "")
    table = read_table(path, dict.fromkeys(_POSITION, "mm"), optional, dict(zip("abc", _ANGLES, strict=True)))

    def refuse_first(bad: np.ndarray, problem: str) -> None:
        if bad.any():
            raise InputError(f"{path}: line {table.lines[bad.argmax()]}: {problem}")

    positions, quaternions = table.stack(_POSITION), None
    refuse_first(np.abs(positions).max(axis=1) >= _FARTHEST_MM, "the target is over 100 km away. Check its units.")
    if _has_all(path, table.columns, _ANGLES):
        quaternions = _from_angles(table.stack(_ANGLES))
    if _has_all(path, table.columns, _QUATERNION):
        if quaternions is not None:
            raise InputError(f"{path}: has both angles and a quaternion. Keep one of them.")
        quaternions = table.stack(_QUATERNION).clip(-2.0, 2.0)
        lengths = np.linalg.norm(quaternions, axis=1)
        refuse_first(np.abs(lengths - 1.0) > 0.01, "qw, qx, qy, qz is no rotation, since its length is not 1.")
        quaternions /= lengths[:, None]
    return TargetList(_matrices(positions, quaternions), quaternions is not None, table.lines, table.ignored)


def _has_all(path: Path, columns: Mapping[str, Floats], names: Sequence[str]) -> bool:
    missing = [name for name in names if name not in columns]
    if 0 < len(missing) < len(names):
        raise InputError(f"{path}: has no column {', '.join(missing)}. Give all of {', '.join(names)}, or none.")
    return not missing


def _from_angles(degrees: Floats) -> Floats:
    """Quaternions from roll, pitch and yaw as URDF has them: about the fixed x, then y, then z."""
    (sr, sp, sy), (cr, cp, cy) = np.sin(np.radians(degrees.T) / 2), np.cos(np.radians(degrees.T) / 2)
    w, x = cr * cp * cy + sr * sp * sy, sr * cp * cy - cr * sp * sy
    return np.column_stack([w, x, cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy])


def _matrices(positions_mm: Floats, quaternions: Floats | None) -> Floats:
    matrices = np.tile(np.eye(4), (len(positions_mm), 1, 1))
    matrices[:, :3, 3] = positions_mm / 1000.0
    if quaternions is not None:
        cross = np.cross(np.eye(3), quaternions[:, None, 1:])  # the matrix of u x, for q = (w, u)
        matrices[:, :3, :3] += 2.0 * (quaternions[:, :1, None] * cross + cross @ cross)
    return matrices
