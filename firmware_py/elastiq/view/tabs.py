"""The browser tabs that are open: what each is sent, what it asks, and whether it is still there.

A tab answers every update, and gets the next only then. So nothing piles up on a slow network, and one that drops
silently is noticed at both ends. Timers could not do that, since browsers slow them in a hidden tab.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Mapping

import msgspec
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection

BEAT_S = 0.2  # an update goes out this often, even if it is empty
FAREWELL_S = 0.5


class Request(msgspec.Struct, frozen=True):
    """Millimetres and degrees, as the page shows them."""

    do: str
    name: str = ""
    limb: str = ""
    value: float = 0.0
    vector: tuple[float, float, float] = (0.0, 0.0, 0.0)
    agreed: bool = False  # to the question that this request raised
    drag: int = 0  # numbers a tab's drags
    halts: int | None = None  # `Driver.halts`, when the drag began


class Tab:
    def __init__(self, number: int) -> None:
        self.number = number
        self.mail: dict[str, object] = {}  # for this tab alone, once
        self.shown: dict[str, bytes] = {}
        self.has_answered, self.is_open = True, True


class Tabs:
    """`on_leave` is told whether it was the last."""

    def __init__(
        self, on_request: Callable[[Tab, Request], None], on_leave: Callable[[Tab, bool], None], silence_s: float
    ) -> None:
        self._on_request, self._on_leave, self.silence_s = on_request, on_leave, silence_s
        self._news = threading.Condition()
        self._sections: dict[str, bytes] = {}
        self._numbers = itertools.count(1)
        self.open: list[Tab] = []
        self._closed = False

    def show(self, sections: Mapping[str, object]) -> None:
        encoded = {name: msgspec.json.encode(section) for name, section in sections.items()}
        with self._news:
            self._sections |= encoded
            self._news.notify_all()

    def tell(self, tab: Tab, **mail: object) -> None:
        with self._news:
            tab.mail |= mail
            self._news.notify_all()

    def close(self, reason: str) -> None:
        self.show({"ended": reason})
        with self._news:
            self._closed = True
            self._news.wait_for(lambda: not self.open, FAREWELL_S)  # a tab hangs up once it has read that

    def serve(self, connection: ServerConnection) -> None:
        tab = Tab(next(self._numbers))
        self.open.append(tab)
        threading.Thread(target=self._send, args=[tab, connection], name="view tab", daemon=True).start()
        try:
            with contextlib.suppress(ConnectionClosed, TimeoutError, msgspec.DecodeError):
                while True:
                    request = msgspec.json.decode(connection.recv(self.silence_s), type=Request)
                    if request.do == "seen":
                        with self._news:
                            tab.has_answered = True
                            self._news.notify_all()
                    elif not self._closed:
                        self._on_request(tab, request)
        finally:
            with self._news:
                self.open.remove(tab)
                tab.is_open, was_last = False, not self.open
                self._news.notify_all()
            if not self._closed:
                self._on_leave(tab, was_last)

    def _send(self, tab: Tab, connection: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            while tab.is_open:
                with self._news:
                    self._news.wait_for(lambda: tab.has_answered or not tab.is_open)
                    self._news.wait_for(lambda: tab.mail or tab.shown != self._sections, BEAT_S)
                    changed = {key: msgspec.Raw(new) for key, new in self._sections.items() - tab.shown.items()}
                    update = {**changed, **tab.mail}
                    tab.mail, tab.shown, tab.has_answered = {}, dict(self._sections), False
                connection.send(msgspec.json.encode(update), text=True)
