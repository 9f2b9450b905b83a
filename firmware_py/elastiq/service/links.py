"""The service's links to its hosts. One thread reads them and acts on real-time bytes; another runs their lines."""

import contextlib
import math
import os
import select
import threading
import time
from pathlib import Path

from elastiq.protocol import replies
from elastiq.service.controller import Controller
from elastiq.service.links_ports import Link, Pty, SerialDevice, SocketClient, listen
from elastiq.service.session import Session
from elastiq.service.session_arbiter import Arbiter

MAX_SOCKET_CLIENTS = 16
ALARM_POLL_S = 0.25


class Links:
    """`serial` is a device's path, or "pty" to make one. A port or socket that is in use is refused."""

    def __init__(self, controller: Controller, serial: str | None, socket: Path | None, baud: int = 115200) -> None:
        self._arbiter = Arbiter(controller, time.monotonic)
        self._retry_s = controller.period_s / 2
        self.serial_path = serial
        self._links: tuple[Link, ...] = ()  # replaced whole, since both threads walk it
        self._listener = None
        self._closing = False
        self._work_waiting = threading.Event()
        self._threads: list[threading.Thread] = []
        with contextlib.ExitStack() as opened:
            opened.callback(self._close_links)
            if serial == "pty":
                pty = Pty(Session(self._arbiter))
                self._links, self.serial_path = (pty,), pty.path
            elif serial is not None:
                self._links = (SerialDevice(Session(self._arbiter), serial, baud),)
            if socket is not None:
                self._listener = opened.enter_context(listen(socket))
                opened.callback(socket.absolute().unlink, missing_ok=True)
            self._nudged, self._nudger = os.pipe()
            os.set_blocking(self._nudger, False)
            opened.callback(os.close, self._nudged)
            opened.callback(os.close, self._nudger)
            self._opened = opened.pop_all()

    def start(self) -> None:
        for name, target in (("links", self._read_forever), ("lines", self._work_forever)):
            self._threads.append(threading.Thread(target=target, name=name, daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """No line reaches the controller after this returns."""
        if self._closing:
            return
        self._closing = True
        self._work_waiting.set()
        self._nudge_reader()
        for thread in self._threads:
            thread.join()
        self._opened.close()

    def _close_links(self) -> None:
        for link in self._links:
            link.close()

    def _nudge_reader(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._nudger, b".")

    def _read_forever(self) -> None:
        while not self._closing:
            readers = {fd: link for link in self._links for fd in link.readers()}
            writers = [link.fd for link in self._links if link.fd is not None and link.session.has_output]
            heard = [link for link in self._links if link.fd in readers]
            due = min([*(link.timer for link in self._links), *(link.session.deadline for link in heard), math.inf])
            watched = [self._nudged, *readers, *([self._listener.fileno()] if self._listener else [])]
            now = time.monotonic()
            ready = select.select(watched, writers, [], None if due == math.inf else max(due - now, 0.0))[0]
            for link in {readers[fd] for fd in ready if fd in readers}:
                link.read()
                if link.session.has_work:
                    self._work_waiting.set()
            for link in heard:
                if now >= link.session.deadline:  # `now` is from before the read, so a stall of ours is not the host's
                    link.session.expire()
            self._tend_links(now)
            if self._nudged in ready:
                os.read(self._nudged, 4096)
            if self._listener and self._listener.fileno() in ready:
                self._accept()

    def _tend_links(self, now: float) -> None:
        for link in self._links:
            if now >= link.timer:
                link.on_timer()
            link.flush()
            if link.finished:
                link.close()
                self._links = tuple(other for other in self._links if other is not link)

    def _accept(self) -> None:
        assert self._listener is not None
        with contextlib.suppress(BlockingIOError, ConnectionError):
            connection, _ = self._listener.accept()
            if sum(isinstance(link, SocketClient) for link in self._links) < MAX_SOCKET_CLIENTS:
                self._links += (SocketClient(Session(self._arbiter), connection),)
                return
            with connection:
                connection.send(replies.lines([replies.message(f"{MAX_SOCKET_CLIENTS} hosts are connected already")]))

    def _work_forever(self) -> None:
        while True:
            self._work_waiting.clear()
            if self._closing:
                return
            more = blocked = False
            for link in self._links:
                session, had_room = link.session, link.session.has_room
                more |= session.work()
                blocked |= session.has_lines
                link.flush()
                if session.has_output or (session.has_room and not had_room):
                    self._nudge_reader()
            if not more:
                self._work_waiting.wait(self._retry_s if blocked else ALARM_POLL_S)
