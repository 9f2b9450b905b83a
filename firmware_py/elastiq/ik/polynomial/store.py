"""Model files: named arrays, versioned, checksummed, free of pickle and tied to what they were fitted for.

    magic line | SHA-256 of the rest | one line of JSON: format, key, and each array's type and shape | the arrays

Arrays are little-endian and follow one another in the header's order. The cache keeps the last two parts, sealed as a
library is.
"""

import contextlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elastiq.digests import digest
from elastiq.errors import InputError
from elastiq.files import cache_folder, read_bytes, write_atomically
from elastiq.native.library import read_sealed, warn_if_damaged, warn_of_unwritable, write_sealed
from elastiq.native.once import IMPORTING

Arrays = Mapping[str, NDArray[Any]]

FORMAT = 2  # adds models of cells; files of format 1 are read as they are
MAX_BYTES = 128 * 2**20
_MAGIC = b"Elastiq model\n"
# A file that was cut short, even within its magic line, is a model too, and `fit` may replace it.
SIGNATURE = b"|".join([_MAGIC, *(_MAGIC[:length] + rb"\Z" for length in range(1, len(_MAGIC)))])
_DIGEST_BYTES = 32
_MEND = "Make it again with `elastiq fit`."


def save(path: Path, key: str, arrays: Arrays) -> None:
    """`key` names all that the arrays depend on, such as a hash of the geometry."""
    body = _pack(key, arrays)
    write_atomically(path, _MAGIC + _checksum(body) + body)


def load(path: Path, key: str | None = None) -> Arrays:
    """The arrays, writable and C-contiguous. Raises `InputError` if the file is damaged or has another key."""
    data = read_bytes(path, MAX_BYTES)
    if not data.startswith(_MAGIC):
        raise InputError(f"{path}: not an Elastiq model file. {_MEND}")
    start = len(_MAGIC) + _DIGEST_BYTES
    if _checksum(memoryview(data)[start:]) != data[len(_MAGIC) : start]:
        raise InputError(f"{path}: damaged: its checksum is wrong. {_MEND}")
    return _read(path, data, start, key)


def _checksum(body: bytes | memoryview) -> bytes:
    with IMPORTING:
        import hashlib  # it loads OpenSSL, which a service has no use for

    return hashlib.sha256(body).digest()


def _pack(key: str, arrays: Arrays) -> bytes:
    stored = {name: np.asarray(array, array.dtype.newbyteorder("<")) for name, array in arrays.items()}
    layout = {name: [array.dtype.str, array.shape] for name, array in stored.items()}
    header = json.dumps({"format": FORMAT, "key": key, "arrays": layout}).encode()
    return b"".join([header, b"\n", *(array.tobytes() for array in stored.values())])


def _read(path: Path, data: bytes, start: int, key: str | None) -> Arrays:
    try:
        offset = data.index(b"\n", start) + 1
        header = json.loads(data[start:offset])
        version, stored_key = header["format"], header["key"]
        is_known = version in range(1, FORMAT + 1)
        arrays = _unpack(data, offset, header["arrays"]) if is_known else {}
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: damaged: its header does not describe its contents. {_MEND}") from error
    if not is_known:
        raise InputError(f"{path}: has format {version}, and this Elastiq reads up to {FORMAT}. Upgrade Elastiq.")
    if key is not None and stored_key != key:
        raise InputError(f"{path}: was fitted to another robot, or before its geometry or limits changed. {_MEND}")
    return arrays


def _unpack(data: bytes, offset: int, layout: Mapping[str, Any]) -> Arrays:
    arrays = {}
    for name, (dtype, shape) in layout.items():
        arrays[name] = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += arrays[name].nbytes
    return arrays


def cached(key: str, build: Callable[[], Arrays]) -> Arrays:
    """What `build` returns, kept on disk under `key`. A damaged entry is rebuilt; an unwritable cache costs time.

    Put `native.source_hash(__name__)` in the key, so that a change to the fitting code makes a new entry.
    """
    path = cache_folder() / "models" / f"{digest(key.encode()).hex()}.arrays"
    if data := read_sealed(path):
        with contextlib.suppress(InputError):
            return _read(path, data, 0, key)
    warn_if_damaged(path)
    arrays = build()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_sealed(path, _pack(key, arrays))
    except (InputError, OSError):
        warn_of_unwritable(cache_folder())
    return arrays
