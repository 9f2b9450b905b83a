"""One owner a board.

The lock is a byte range of the bus's own device file. So it binds exactly those who can use the bus, whatever their
user or sandbox, and the kernel drops it when its owner dies. The range starts at `address << 32`, and its length is the
owner's process number, which is how the next comer learns whom to name.
"""

import os
import struct
import sys
from pathlib import Path
from typing import BinaryIO

from elastiq.errors import ElastiqError

if sys.platform != "win32":  # there, `check` and the view import this module, but open no board
    import fcntl

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def lock_board(bus_file: Path, address: int, label: str) -> BinaryIO:
    """The board is the caller's until the returned file is closed."""
    file = bus_file.open("r+b", buffering=0)
    try:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, _byte_range(address, os.getpid()))
    except BlockingIOError:
        file.close()
        raise ElastiqError(
            f"Another Elastiq program (process {board_owner(bus_file, address)}) is using {label}. "
            "End it first; if it is the service: sudo systemctl stop elastiq"
        ) from None
    return file


def board_owner(bus_file: Path, address: int) -> int | None:
    """The process that holds the board's lock, if any does."""
    with bus_file.open("r+b", buffering=0) as file:
        kind, _, _, length, _ = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _byte_range(address, 1)))
    return None if kind == fcntl.F_UNLCK else int(length)


def _byte_range(address: int, length: int) -> bytes:
    return _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, address << 32, length, 0)
