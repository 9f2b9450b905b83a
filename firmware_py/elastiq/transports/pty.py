"""A pseudo-terminal, for a sender on this machine."""

import math
import os
import select
import termios
import tty
from pathlib import Path

from elastiq.gcode.framing import GOODBYE
from elastiq.gcode.session import Session
from elastiq.transports.link import GREETING_DELAY_S, Link
from elastiq.transports.open_watch import News, OpenWatch

_MORE_THAN_A_TERMINAL_HOLDS = 2**18
_MAX_VISITS = 16
_LAST_WORD = GOODBYE + b"\n"
_FULL_READ_BYTES = 2048  # a terminal hands over up to 4 kB at a time


class Pty(Link):
    """Holds both ends open, so that the path and its raw mode outlast the clients."""

    def __init__(self, session: Session) -> None:
        self._master, self._slave = os.openpty()
        super().__init__(session, self._master, math.inf)
        self.path = os.ttyname(self._slave)
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        Path(self.path).chmod(0o600)
        self._watch = OpenWatch(self.path)
        self._news_is_late = False  # of a write whose bytes have been read already
        self._more_waits = False  # behind the last read
        self._said_goodbye = False  # in the last bytes that were read

    def readers(self) -> list[int]:
        return [self._master, *self._watch.descriptors]

    def read(self, now: float) -> int:
        data, news = self._read() or b"", self._watch.news()
        if news.all_left:
            data, news = self._see_out(data, news)
        if news.opened and self._watch.clients:
            self.timer = now + GREETING_DELAY_S
        self._news_is_late = (self._news_is_late or bool(data)) and not news.written_since
        self._more_waits = len(data) >= _FULL_READ_BYTES
        if data:
            self._said_goodbye = data.endswith(_LAST_WORD)
            self.session.receive(data)
        return len(data)

    def _see_out(self, data: bytes, news: News) -> tuple[bytes, News]:
        """End the old client's session, and return the new one's bytes.

        Bytes do not say whose they are. If both have written, and no goodbye parts them, only the last line is surely
        the new client's. The others run unanswered: a missing `ok` makes a sender wait, but a spare one makes it go on.
        """
        termios.tcflush(self._slave, termios.TCIFLUSH)
        for _ in range(_MAX_VISITS):  # another client may come, write and go while the last one's bytes are read
            while len(data) < _MORE_THAN_A_TERMINAL_HOLDS and (more := self._read()):
                data += more
            if not self._has_news():
                break
            news = self._watch.news(news)
        _, goodbye, new = data.rpartition(_LAST_WORD) if news.written_since else (b"", b"", b"")
        left_unread = self._more_waits or (news.written_before and not self._news_is_late)
        if new and left_unread and not (goodbye or self._said_goodbye):
            new = new.splitlines(keepends=True)[-1]
        if old := data.removesuffix(new):
            self.session.receive(old)
        self.session.hang_up()
        self.timer, self._news_is_late, self._said_goodbye = math.inf, False, False
        if not self._watch.clients:
            tty.setraw(self._slave, termios.TCSANOW)
        return new, news

    def flush(self, now: float) -> None:
        if self._has_news():  # these replies may be for a client that has left
            self.read(now)
        super().flush(now)

    def _has_news(self) -> bool:
        return bool(select.select(self._watch.descriptors, [], [], 0)[0])

    def close(self) -> None:
        self.session.close()
        for descriptor in (self._master, self._slave, *self._watch.descriptors):
            os.close(descriptor)
