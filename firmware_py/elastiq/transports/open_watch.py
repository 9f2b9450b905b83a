"""Who has a pseudo-terminal open, from Linux's inotify.

The terminal itself only says that nobody has it open right now, which misses a client that follows close on another.
"""

import ctypes
import logging
import os
import struct
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)

_MODIFY, _CLOSE, _OPEN = 0x02, 0x08 | 0x10, 0x20
_EVENT = struct.Struct("iIII")  # watch, mask, cookie, length of the name that follows


class News(NamedTuple):
    opened: bool = False
    all_left: bool = False
    written_before: bool = False  # they left
    written_since: bool = False


_NO_NEWS, _WRITTEN = News(), News(written_since=True)


class OpenWatch:
    def __init__(self, path: str) -> None:
        self.clients, self._one_write = 0, b""
        self.descriptors: list[int] = []
        libc = ctypes.CDLL(None)
        fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if hasattr(libc, "inotify_init1") else -1
        if fd < 0:
            log.warning("no inotify: a client of %s may get replies that the one before it left unread", path)
            return
        self.descriptors.append(fd)
        self._watch = libc.inotify_add_watch(fd, os.fsencode(path), _OPEN | _CLOSE | _MODIFY)
        self._one_write = _EVENT.pack(self._watch, _MODIFY, 0, 0)
        # The kernel merges equal events in a row. The folder's come between the file's, and keep the count true.
        libc.inotify_add_watch(fd, os.fsencode(Path(path).parent), _OPEN | _CLOSE)

    def news(self, earlier: News = _NO_NEWS) -> News:
        if not self.descriptors:
            return earlier
        try:
            events = os.read(self.descriptors[0], 65536)
        except BlockingIOError:
            return earlier
        if events == self._one_write and earlier is _NO_NEWS:
            return _WRITTEN
        (opened, all_left, before, since), start = earlier, 0
        while start < len(events):
            watch, mask, _, name_bytes = _EVENT.unpack_from(events, start)
            start += _EVENT.size + name_bytes
            if watch != self._watch:
                continue
            if mask & _OPEN:
                self.clients, opened = self.clients + 1, True
            elif mask & _MODIFY:
                since = True
            elif mask & _CLOSE:
                self.clients = max(self.clients - 1, 0)
                if not self.clients:
                    all_left, before, since = True, before or since, False
        return News(opened, all_left, before, since)
