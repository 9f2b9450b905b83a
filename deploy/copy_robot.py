"""For install.sh: copy_robot.py ROBOT TARGET copies a robot file or preset, with its URDF and its programs."""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import tomlkit

from elastiq.errors import ElastiqError
from elastiq.files import write_atomically
from elastiq.programs.flow import programs_in
from elastiq.robot.load import load_robot


def copy_robot(name: str, target: Path) -> None:
    robot = load_robot(name)
    source = robot.path
    document = tomlkit.parse(source.read_text(encoding="utf-8-sig"))
    if "name" not in document:  # it would take the copy's, and `--to` refuses a service of another name
        document["name"] = robot.name
    files = {}
    if "urdf" in document:
        urdf = source.parent / str(document["urdf"])
        document["urdf"] = urdf.name
        files[urdf.name] = urdf.read_bytes()
    files[target.name] = tomlkit.dumps(document).encode()
    _require_complete(files, target.name)
    for path in itertools.chain(*programs_in(robot.programs_folder).values()):
        files[f"{robot.programs_folder.name}/{path.name}"] = path.read_bytes()

    stamp = time.strftime("%Y%m%d-%H%M%S")
    for file_name, content in files.items():
        path = target.parent / file_name
        path.parent.mkdir(exist_ok=True)
        if path.exists() and path.read_bytes() != content:
            write_atomically(backup := path.with_name(f"{path.name}.{stamp}.bak"), path.read_bytes())
            print(f"The old {file_name} is kept as {backup}")
        write_atomically(path, content)
        path.chmod(0o664)


def _require_complete(files: dict[str, bytes], robot_name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for file_name, content in files.items():
            Path(folder, file_name).write_bytes(content)
        try:
            load_robot(Path(folder, robot_name))
        except ElastiqError as error:
            raise ElastiqError(
                "The robot's URDF needs other files, which are not copied. Make one file of it with "
                f"`xacro FILE.xacro > robot.urdf`, and name that in the robot file. ({error})"
            ) from error


if __name__ == "__main__":
    try:
        copy_robot(sys.argv[1], Path(sys.argv[2]))
    except ElastiqError as error:
        sys.exit(f"install.sh: {error}")
