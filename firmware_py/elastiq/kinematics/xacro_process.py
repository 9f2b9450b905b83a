"""Expanding xacro with the xacro library, in a process of its own.

Macros can recurse without end and the library keeps global state. A child process can be given a time limit, and
leaves nothing in the caller's memory. This file is that child's script too, so it imports little at the top.
"""

import subprocess
import sys
from pathlib import Path

TIME_LIMIT_S = 30.0
MEMORY_LIMIT_BYTES = 2**30


def expand(path: Path, max_bytes: int) -> bytes:
    from elastiq.errors import InputError

    command = [sys.executable, "-P", __file__, str(path.resolve()), str(max_bytes)]
    try:
        child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIME_LIMIT_S)
    except subprocess.TimeoutExpired:
        raise InputError(f"xacro was still expanding it after {TIME_LIMIT_S:g} s. Check for recursion.") from None
    if child.returncode:
        reason = " ".join(child.stderr.decode(errors="replace").split())[-500:]
        raise InputError(f"xacro cannot expand it: {reason}")
    return child.stdout


def _find_package(name: str, source: Path) -> str:
    """What `$(find name)` means without ROS: a package that holds the file, or one that lies beside it."""
    for folder in source.parents:
        manifest = folder / "package.xml"
        if folder.name == name or (manifest.is_file() and f"<name>{name}</name>".encode() in manifest.read_bytes()):
            return str(folder)
        if (folder / name).is_dir():
            return str(folder / name)
    sys.exit(f"no folder named {name!r} holds the file or lies beside it. Put that package next to this one.")


def _main(source: Path, max_bytes: int) -> None:
    import xacro
    import xacro.substitution_args

    if sys.platform == "linux":
        import resource

        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        if ceiling == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, ceiling))
    xacro.substitution_args._eval_find = lambda name: _find_package(name, source)
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # a macro's messages must not end up in the XML
    try:
        expanded = xacro.process_file(str(source)).toxml(encoding="utf-8")
    except Exception as error:  # expressions in the file can raise anything
        sys.exit(str(error) or type(error).__name__)
    if len(expanded) > max_bytes:
        sys.exit(f"the result is larger than the limit of {max_bytes / 2**20:g} MB.")
    output.write(expanded)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
