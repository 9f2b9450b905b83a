"""All the links, served from one thread: read them, run the lines that can run, write the replies."""

import contextlib
import logging
import math
import select
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from elastiq.control.controller import Controller
from elastiq.control.inputs import POLL_S as INPUT_POLL_S
from elastiq.gcode import replies
from elastiq.gcode.host import Hosts
from elastiq.gcode.session import Session
from elastiq.programs.stored import StoredPrograms
from elastiq.transports.link import Link
from elastiq.transports.moment import Moment
from elastiq.transports.pty import Pty
from elastiq.transports.sockets import SocketClient, listening

if TYPE_CHECKING:
    from elastiq.transports.tcp import Endpoint

log = logging.getLogger(__name__)

MAX_SOCKET_CLIENTS = 16
ONLOOKER_S = 1.0  # how long a client beyond those is heard, in case it has come to stop the robot
IDLE_POLL_S = 0.25
FLOOD_BYTES, MAX_FLOOD_READS = 2048, 16  # a stop may lie behind a flood, so reading it comes before running it


class Links:
    """`serial` is a device's path, or "pty" to make one. A port or socket that is in use is refused."""

    def __init__(
        self,
        controller: Controller,
        serial: str | None = None,
        socket_path: Path | None = None,
        baud: int = 115200,
        serial_may_be_absent: bool = False,
        tcp: "Endpoint | None" = None,
    ) -> None:
        self._controller, self.serial_path = controller, serial
        self.hosts = Hosts(controller, StoredPrograms(controller))
        self._moment = Moment(self.hosts)
        self._links: list[Link] = []
        self._listeners: dict[int, socket.socket] = {}
        self._tcp, self._more_to_run, self._flood_reads = tcp, False, 0
        with contextlib.ExitStack() as opened:
            opened.callback(self._close_links)
            if serial == "pty":
                pty = Pty(Session(self.hosts, noisy=True))
                self._links, self.serial_path = [pty], pty.path
            elif serial is not None:
                from elastiq.transports.serial_device import SerialDevice

                session = Session(self.hosts, noisy=True)
                self._links = [SerialDevice(session, serial, baud, controller.clock(), serial_may_be_absent)]
            if socket_path is not None:
                self._add_listener(opened.enter_context(listening(socket_path)))
            if tcp is not None:
                self.tcp_port = self._add_listener(opened.enter_context(tcp.listen())).getsockname()[1]
            self._opened = opened.pop_all()

    def _add_listener(self, listener: socket.socket) -> socket.socket:
        listener.setblocking(False)
        self._listeners[listener.fileno()] = listener
        return listener

    def close(self) -> None:
        self._opened.close()

    def _close_links(self) -> None:
        while self._links:
            self._links.pop().close()

    def serve(self, wait_s: float = IDLE_POLL_S) -> None:
        """One round. It waits for bytes no longer than the robot or a waiting line can."""
        if self._more_to_run:
            wait_s = 0.0
        elif self.hosts.has_work or not self._controller.loop.at_rest or self._controller.spins.asked:
            wait_s = min(wait_s, self._controller.period_s / 2)
        if self._controller.robot.inputs:
            wait_s = min(wait_s, INPUT_POLL_S)
        flooded = self._read(wait_s) >= FLOOD_BYTES and self._flood_reads < MAX_FLOOD_READS
        self._flood_reads = self._flood_reads + 1 if flooded else 0
        self._more_to_run = flooded or self.hosts.work()
        self._flush(self._controller.clock())

    def listen(self, wait_s: float) -> None:
        """A round in which real-time bytes act, but no line runs."""
        self._read(wait_s)
        self._flush(self._controller.clock())

    def _read(self, wait_s: float) -> int:
        """Returns how many bytes came."""
        (moment := self._moment).begin()
        count = self._read_ready(wait_s)
        if moment.has_halt:
            for _ in range(MAX_FLOOD_READS):  # all that was sent before it
                if self._read_ready(0.0) < FLOOD_BYTES:
                    break
            moment.end()
        return count

    def _read_ready(self, wait_s: float) -> int:
        clock, readers, writers, due = self._controller.clock, {}, [], math.inf
        for link in self._links:
            due = min(due, link.timer, link.session.deadline)
            for fd in link.readers():
                readers[fd] = link
            if link.session.host.output and link.fd is not None:
                writers.append(link.fd)
        began = clock()
        ready = select.select([*readers, *self._listeners], writers, [], max(min(wait_s, due - began), 0.0))[0]
        self._controller.poll()
        count, now, last = 0, clock(), None
        for fd in ready:
            if (source := readers.get(fd)) is not None and source is not last:  # a link's descriptors are together
                count += self._moment.read(last := source, now)
        if due <= now:
            for link in self._links:
                link.session.expire(began)  # from before the read, so that a stall of ours is not the host's
                if now >= link.timer:
                    link.on_timer(now)
        self._drop_finished()
        for fd in ready:
            if fd in self._listeners:
                self._accept(self._listeners[fd], now)
        return count

    def _flush(self, now: float) -> None:
        for link in self._links:
            if link.session.host.output:
                link.flush(now)

    def _drop_finished(self) -> None:
        for link in self._links[:]:
            if link.finished:
                self._links.remove(link)
                link.close()

    def _accept(self, listener: socket.socket, now: float) -> None:
        for _ in range(2 * MAX_SOCKET_CLIENTS):
            try:
                connection, peer = listener.accept()
            except OSError:
                return
            tcp = self._tcp if listener.family != socket.AF_UNIX else None
            if tcp is not None and not tcp.admits(peer[0]):
                log.warning("turned away %s, which --allow does not list", peer[0])
                connection.close()
                continue
            clients = [link for link in self._links if isinstance(link, SocketClient)]
            spare = [client for client in clients if client.leaves_at < math.inf or client.input_ended]
            if len(spare) >= 4 * MAX_SOCKET_CLIENTS:
                spare[0].finished = True
            full = len(clients) - len(spare) >= MAX_SOCKET_CLIENTS
            session = Session(self.hosts, noisy=False, onlooker=full)
            if full:
                session.host.send(replies.lines([replies.message(f"{MAX_SOCKET_CLIENTS} hosts are connected already")]))
            client = (tcp.client if tcp else SocketClient)(
                session, connection, now, now + ONLOOKER_S if full else math.inf
            )
            self._links.append(client)
            if self._moment.read(client, now) and not client.finished:
                self._moment.read(client, now)  # one that has already left gives up its place
            self._drop_finished()

    @contextlib.contextmanager
    def listening_while_planning(self) -> Iterator[None]:
        """Planning a move can outlast several ticks. Meanwhile the controller's lock is free, and a thread listens."""
        controller, done = self._controller, threading.Event()

        def listen_in_the_gaps() -> None:
            while not done.wait(controller.period_s / 4):
                with controller.lock:
                    if not done.is_set():
                        self.listen(0.0)

        thread = threading.Thread(target=listen_in_the_gaps, name="listener", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            controller.lock.release()
            thread.join()
            controller.lock.acquire()
