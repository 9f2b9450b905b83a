"""What must outlast a restart or a power cut: the work offsets, and whether the servos were last released at park."""

import contextlib
import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

from elastiq.errors import InputError
from elastiq.files import read_bytes, write_atomically
from elastiq.robot.model import Robot

FORMAT = 1
MAX_BYTES = 2**20
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# How the last service stands: one of these, or else the boot in which it was running.
_UNUSED, _ENDED = "", "ended"

# In metres and radians: x, y, z, and what is added to the tool's roll, pitch and yaw. A frame that is turned or tilted
# has three more, which are its own roll, pitch and yaw.
Offset = tuple[float, ...]
Offsets = Mapping[tuple[int, int], Offset]  # by limb, and by number from 1


class _Content(msgspec.Struct, forbid_unknown_fields=True):
    parked: bool
    work_offsets: dict[str, dict[int, Offset]]
    life: str = _UNUSED


class _File(msgspec.Struct):
    format: int
    crc32: int = -1  # of `state`, as it stands in the file
    state: msgspec.Raw = msgspec.Raw()


class Store:
    """With no `path`, it keeps nothing past the end of the process."""

    def __init__(self, robot: Robot, path: Path | None = None) -> None:
        self._limbs, self._path = [limb.name for limb in robot.limbs], path
        self.parked, self._life = True, _UNUSED
        self.work_offsets: Offsets = {}
        if path is not None and (path.is_symlink() or path.exists()):
            self._load(path)
        self._boot = BOOT_ID.read_text().strip() if path is not None and BOOT_ID.exists() else "this boot"
        # Why the robot may not start by itself. A power cut is no crash: it is how most robots are switched off.
        self.doubt = {
            _UNUSED: "the stored state does not show that the robot was ever parked",
            self._boot: "the service has crashed since it last started",
        }.get(self._life)
        self._life = self._life and self._boot

    def note_clean_end(self) -> None:
        if self._life:
            self._life = _ENDED
            with contextlib.suppress(InputError):  # then it counts as a crash
                self.save(self.parked, self.work_offsets)

    def save(self, parked: bool, work_offsets: Offsets) -> None:
        """Raises InputError, with nothing changed, unless the new state has reached the disk."""
        if self._path is not None:
            by_name: dict[str, dict[int, Offset]] = {}
            for (limb, number), offset in work_offsets.items():
                by_name.setdefault(self._limbs[limb], {})[number] = offset
            self._life = self._life or (_UNUSED if parked else self._boot)
            state = msgspec.json.encode(_Content(parked, by_name, self._life))
            write_atomically(self._path, msgspec.json.encode(_File(FORMAT, zlib.crc32(state), msgspec.Raw(state))))
        self.parked, self.work_offsets = parked, work_offsets

    def _load(self, path: Path) -> None:
        mend = "put the robot at park by hand, delete this file, and set any work offsets again"
        try:
            file = msgspec.json.decode(read_bytes(path, MAX_BYTES), type=_File)
            if file.format > FORMAT:
                raise InputError(f"{path}: a newer Elastiq wrote this state. Upgrade Elastiq, or {mend}.")
            if file.format != FORMAT or zlib.crc32(file.state) != file.crc32:
                raise msgspec.DecodeError
            content = msgspec.json.decode(file.state, type=_Content)
            if any(len(offset) not in (6, 9) for each in content.work_offsets.values() for offset in each.values()):
                raise msgspec.DecodeError
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise InputError(f"{path}: the stored state is damaged. Restore it from a copy, or {mend}.") from None
        if strangers := content.work_offsets.keys() - set(self._limbs):
            raise InputError(
                f"{path}: it has work offsets for the limb {min(strangers)!r}, which this robot lacks. "
                f"Give this robot a --state folder of its own, or {mend}."
            )
        self.parked, self._life = content.parked, content.life
        self.work_offsets = {
            (self._limbs.index(name), number): offset
            for name, offsets in content.work_offsets.items()
            for number, offset in offsets.items()
        }
