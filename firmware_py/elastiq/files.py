"""Reading and writing users' files, and where Elastiq keeps its caches."""

import os
import stat
from pathlib import Path

from elastiq.errors import InputError


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path and its permissions.") from error
    if len(data) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes / 2**20:g} MB. Check that it is the right file.")
    return data


def read_text(path: Path, max_bytes: int) -> str:
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from error


def write_atomically(path: Path, data: bytes) -> None:
    """Leave the old file or the new one, whole, wherever the process or the power stops."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        if path.exists() and not path.is_file():  # a pipe or device must be written to, never replaced
            path.write_bytes(data)
            return
        with draft.open("xb") as file:
            if target.exists():
                _copy_permissions(target.stat(), file.fileno())
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}. Check the folder and its permissions.") from error
    finally:
        if draft.exists():
            draft.unlink()


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    if os.name == "posix":
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
        if os.geteuid() == 0:  # saving under sudo must not take the file from the service's user
            os.fchown(descriptor, old.st_uid, old.st_gid)


def cache_folder() -> Path:
    """Where compiled kernels and fitted models live. Deleting it loses nothing but time."""
    if folder := os.environ.get("ELASTIQ_CACHE_DIR"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "elastiq"
