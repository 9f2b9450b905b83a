"""Expanding xacro with the xacro library, in a process of its own.

Macros can recurse without end and the library keeps global state. A child process can be given a time limit, and
leaves nothing in the caller's memory. This file is that child's script too, so it imports little at the top.
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

TIME_LIMIT_S = 20
MEMORY_LIMIT_BYTES = 256 * 2**20
_TOO_LARGE = f"it needs more than {MEMORY_LIMIT_BYTES // 2**20} MB. Check for recursion, and for huge values."
_WATCH_INTERVAL_S = 0.02


def expand(path: Path, max_bytes: int) -> bytes:
    from elastiq.errors import InputError

    command = [sys.executable, "-P", __file__, str(path.resolve()), str(max_bytes)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            expanded, complaints = _watch(child)
        finally:
            child.kill()
    if child.returncode:
        reason = " ".join(complaints.decode(errors="replace").split())[-500:]
        raise InputError(f"xacro cannot expand it: {reason or 'it ran out of time or memory. Check for recursion.'}")
    return expanded


def _watch(child: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
    """Its output and its errors. Windows, macOS and emulators enforce no limit on its memory, so that is watched."""
    import psutil

    from elastiq.errors import InputError

    give_up_at = time.monotonic() + TIME_LIMIT_S
    while time.monotonic() < give_up_at:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=_WATCH_INTERVAL_S)
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(child.pid)
            family = [process, *process.children()] if sys.platform == "win32" else [process]  # a venv has a launcher
            if max(each.memory_info().rss for each in family) > MEMORY_LIMIT_BYTES:
                raise InputError(f"xacro cannot expand it: {_TOO_LARGE}")
    raise InputError(f"xacro was still expanding it after {TIME_LIMIT_S:g} s. Check for recursion.")


def _find_package(name: str, source: Path) -> str:
    """What `$(find name)` means without ROS: a package that holds the file, or one that lies beside it."""
    for folder in source.parents:
        manifest = folder / "package.xml"
        if folder.name == name or (manifest.is_file() and f"<name>{name}</name>".encode() in manifest.read_bytes()):
            return str(folder)
        if (folder / name).is_dir():
            return str(folder / name)
    sys.exit(f"no folder named {name!r} holds the file or lies beside it. Put that package next to this one.")


def _limit_resources() -> None:
    if sys.platform == "linux":
        import resource

        # The limit on processor time ends a child whose parent has been killed.
        for kind, limit in (resource.RLIMIT_DATA, MEMORY_LIMIT_BYTES), (resource.RLIMIT_CPU, TIME_LIMIT_S + 1):
            with contextlib.suppress(ValueError):  # there is a lower one already
                resource.setrlimit(kind, (limit, limit))


def _main(source: Path, max_bytes: int) -> None:
    import xacro.substitution_args

    from elastiq.kinematics.xacro_sandbox import confine_xacro

    _limit_resources()
    confine_xacro(max_bytes)
    xacro.substitution_args._eval_find = lambda name: _find_package(name, source)
    try:
        # A macro's messages must neither end up in the XML nor fill the parent's memory.
        with Path(os.devnull).open("w") as sink, contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
            expanded = xacro.process_file(str(source)).toxml(encoding="utf-8")
    except Exception as error:  # expressions in the file can raise anything
        if isinstance(getattr(error, "exc", None) or error, MemoryError):
            sys.exit(_TOO_LARGE)
        sys.exit(str(error)[:450] or type(error).__name__)
    if len(expanded) > max_bytes:
        sys.exit(f"the result is larger than the limit of {max_bytes / 2**20:g} MB.")
    sys.stdout.buffer.write(expanded)


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[2]))  # wherever the parent found this package
    _main(Path(sys.argv[1]), int(sys.argv[2]))
