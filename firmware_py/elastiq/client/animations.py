"""Animation files: a CSV of times and joints, or Blender Servo Animation's JSON."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from elastiq.client.client import WAIT_POLL_S as POLL_S
from elastiq.client.client import Client
from elastiq.client.errors import CommandRefused, RobotStopped
from elastiq.client.keys import Keys, first_out_of_order
from elastiq.client.prompt import readable
from elastiq.errors import ElastiqError, InputError, printable
from elastiq.files import read_text
from elastiq.gcode.text import escape_name

MAX_JSON_BYTES = 64 * 2**20
SENDING_SHARE = 0.1

_TIME = "time"
_LABELS = {"frame", "index", "id", "#", "no", "note", "remark", "comment", "label", "cue", "description"}
_Position = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]


class _Bone(msgspec.Struct):
    positions: list[_Position]
    name: str = ""


class _Export(msgspec.Struct):
    """The add-on has written three shapes: a frame's positions by ID, `servos` by ID, and positions by bone."""

    fps: Annotated[float, msgspec.Meta(ge=0.01, le=1000)]
    positions: list[dict[str, _Position]] | dict[str, list[_Position]] = []
    servos: dict[str, _Bone] = {}


def is_animation(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".json")


def read_animation(path: Path, units: Mapping[str, str], unit: str | None = None) -> Keys:
    """`units` gives the robot's joints as "deg" or "mm", and continuous servos as "%". `unit` is Blender's."""
    if path.suffix.lower() == ".json":
        return _read_blender(path, unit or "auto")
    return _read_csv(path, units)


def _read_csv(path: Path, units: Mapping[str, str]) -> Keys:
    from elastiq.tables import read_table

    aliases = dict.fromkeys(("t", "times", "seconds", "secs"), _TIME)
    table = read_table(path, {_TIME: "s"}, {name: unit for name, unit in units.items() if name != _TIME}, aliases)
    joints, choices = [name for name in table.columns if name != _TIME], ", ".join(units)
    if unknown := [heading for heading in table.ignored if heading.casefold().rstrip("s.") not in _LABELS]:
        mend = f"Choose from {choices}, or head it 'notes' to leave it out."
        raise InputError(f"{path}: the column {unknown[0][:64]!r} is not a joint of this robot. {mend}")
    if not joints:
        raise InputError(f"{path}: has no column for a joint. Add one of {choices}.")
    times_s = table.columns[_TIME].tolist()
    if (index := first_out_of_order(times_s)) is not None:
        mend = "Times start at 0 or later, and rise from row to row."
        raise InputError(f"{path}: line {table.lines[index]} has the time {times_s[index]:g} s. {mend}")
    return Keys(",".join(map(escape_name, joints)), times_s, [table.columns[name].tolist() for name in joints])


def _read_blender(path: Path, unit: str) -> Keys:
    def unusable(why: str) -> InputError:
        return InputError(f"{path}: {printable(why)}. Export it from Blender with File > Export > Servo Animation.")

    try:
        export = msgspec.json.decode(read_text(path, MAX_JSON_BYTES), type=_Export, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise unusable(f"not Blender Servo Animation's JSON ({error})") from None
    columns = {f"{escape_name(key)}:{escape_name(bone.name)}": bone.positions for key, bone in export.servos.items()}
    if isinstance(frames := export.positions, dict):
        columns |= {escape_name(name): positions for name, positions in frames.items()}
    elif frames:
        for frame in frames:
            if not frame.keys() <= frames[0].keys():
                raise unusable(f"the first frame has no position for servo {min(frame.keys() - frames[0].keys())[:24]}")
        for key in frames[0]:
            column = columns[escape_name(key)] = [frames[0][key]]
            for frame in frames[1:]:
                column.append(frame.get(key, column[-1]))  # one that is left out has not changed
    counts = set(map(len, columns.values()))
    if len(counts) != 1 or 0 in counts:
        raise unusable("its servos have different numbers of frames" if len(counts) > 1 else "it has no positions")
    times_s = [frame / export.fps for frame in range(counts.pop())]
    return Keys(f"{','.join(columns)}@{unit}", times_s, list(columns.values()))


def send_animation(
    client: Client,
    path: Path,
    unit: str | None = None,
    on_note: Callable[[str], None] = lambda note: None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> None:
    """Send it whole, and wait for its end. The first tenth of the progress is the sending."""
    info, status = client.info(), client.status()
    units = dict(zip(info.joints, info.units, strict=True)) | dict.fromkeys(status.speeds, "%")
    keys, stops = read_animation(path, units, unit), status.stops
    try:
        for line, share in keys.lines():
            for note in readable(client.send(line)):
                on_note(note)
            on_progress(SENDING_SHARE * share)
    except CommandRefused as error:
        raise ElastiqError(f"{path}: {error}") from error
    while (played_s := client.status().played_s) is not None:
        on_progress(SENDING_SHARE + (1.0 - SENDING_SHARE) * min(played_s / max(keys.times_s[-1], POLL_S), 1.0))
        time.sleep(POLL_S)
    if client.wait().stops != stops:
        raise RobotStopped("the robot was stopped before the animation was done")
