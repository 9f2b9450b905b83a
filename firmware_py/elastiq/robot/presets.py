"""The ready robot files, and what ROBOT means on the command line."""

from pathlib import Path

from elastiq.errors import InputError
from elastiq.robot.checks import suggest

_PACKAGE = Path(__file__).resolve().parents[1]


def presets_folder() -> Path:
    in_wheel = _PACKAGE / "presets"
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1] / "calibration"


def preset_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(presets_folder().glob("*.toml"))}


def find_robot_file(name_or_path: str | Path) -> Path:
    """A path, or else a preset's name. A name that ends in .toml is only ever a path."""
    path, presets = Path(name_or_path), preset_paths()
    try:
        if path.exists() and not path.is_dir():
            return path
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path and its permissions.") from error
    if preset := presets.get(str(name_or_path).lower()):
        return preset
    raise InputError(
        f"{name_or_path}: no such robot file or preset. Give a file's path, or a preset's name. "
        f"{suggest(path.stem, presets)}"
    )
