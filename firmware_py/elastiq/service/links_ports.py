"""The three kinds of link: a serial device, a pseudo-terminal and a socket's client. None of them ever blocks."""

import contextlib
import logging
import math
import os
import socket
import stat
import termios
import threading
import time
import tty
from abc import ABC, abstractmethod
from pathlib import Path

import serial

from elastiq.errors import ElastiqError
from elastiq.service.links_watch import OpenWatch
from elastiq.service.session import Session

log = logging.getLogger(__name__)

READ_BYTES = 4096
GREETING_DELAY_S = 0.25  # a host that speaks first has no use for a banner, and some are upset by two
REOPEN_INTERVAL_S = 0.5


class Link(ABC):
    """`fd` is None while there is nothing to read or write. Only `flush` may be called off the reading thread."""

    def __init__(self, session: Session, fd: int | None) -> None:
        self.session, self.fd = session, fd
        self.timer = time.monotonic() + GREETING_DELAY_S  # when to call `on_timer`
        self.finished = False

    def readers(self) -> list[int]:
        return [self.fd] if self.fd is not None and self.session.has_room else []

    @abstractmethod
    def read(self) -> None: ...

    def on_timer(self) -> None:
        self.timer = math.inf
        self.session.greet()

    def flush(self) -> None:
        self.session.flush(self._write)

    @abstractmethod
    def close(self) -> None: ...

    def _write(self, data: bytes) -> int:
        try:
            return len(data) if self.fd is None else os.write(self.fd, data)
        except BlockingIOError:
            return 0
        except OSError:  # the host has gone, as the next read will show
            return len(data)

    def _read(self) -> bytes | None:
        """None if nothing has come, and empty if nothing more will."""
        try:
            return b"" if self.fd is None else os.read(self.fd, READ_BYTES)
        except BlockingIOError:
            return None
        except OSError:
            return b""


class SerialDevice(Link):
    def __init__(self, session: Session, path: str, baud: int) -> None:
        self._path, self._baud = path, baud
        try:
            _refuse_console(path)
            self._port = self._open()
        except (OSError, ValueError, termios.error) as error:
            raise ElastiqError(f"{path}: {_why_not_open(error)}") from None
        super().__init__(session, self._port.fileno())

    def _open(self) -> serial.Serial:
        return serial.Serial(self._path, self._baud, timeout=0, exclusive=True)

    def readers(self) -> list[int]:
        """A UART cannot hold its host back, and the kernel would drop bytes unseen: the session must see them all."""
        return [] if self.fd is None else [self.fd]

    def read(self) -> None:
        if data := self._read():
            self.session.receive(data)
        elif data is not None:  # readable yet empty is how a terminal says that it has hung up
            log.warning("%s was unplugged; waiting for it to come back", self._path)
            self.close()
            self.timer = time.monotonic() + REOPEN_INTERVAL_S

    def on_timer(self) -> None:
        if self.fd is not None:
            super().on_timer()
            return
        self.timer = time.monotonic() + REOPEN_INTERVAL_S
        with contextlib.suppress(OSError, termios.error):
            self._port = self._open()
            self.fd = self._port.fileno()
            log.info("%s is back", self._path)

    def close(self) -> None:
        if self.fd is not None:
            self.session.hang_up()
            self.fd = None
            # A USB gadget's port can take 15 s to close when its host is not reading.
            closer = threading.Thread(target=_close_port, args=[self._port], name="close port", daemon=True)
            closer.start()
            closer.join(0.02)


def _close_port(port: serial.Serial) -> None:
    with contextlib.suppress(OSError, termios.error):
        port.reset_output_buffer()
    with contextlib.suppress(OSError):
        port.close()


def _why_not_open(error: Exception) -> str:
    cause = error.__context__ or error
    if isinstance(cause, BlockingIOError) or getattr(cause, "errno", None) == 16:
        return "another program is using this port. Stop it (`fuser -v` on the port names it), or choose another port."
    if isinstance(cause, PermissionError):
        return "no permission to open it. Add this user to the group dialout, then log in again."
    if isinstance(cause, FileNotFoundError):
        return "there is no such port. `ls /dev/tty[ASG]*` lists them, and `--serial pty` makes a virtual one."
    return f"cannot use it as a serial port: {error}. Check the path and the baud rate."


def _refuse_console(path: str) -> None:
    """A login prompt takes no lock, and would steal every other byte."""
    device = Path(path).stat().st_rdev
    if device and (user := _console_user(device)):
        raise ElastiqError(
            f"{path}: {user} is using this port as a console. Turn the serial console off "
            "(`sudo raspi-config nonint do_serial_cons 1`, then reboot), or choose another port."
        )


def _console_user(device: int) -> str | None:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name, _, fields = (process / "stat").read_text(errors="replace").partition("(")[2].rpartition(")")
            if int(fields.split()[4]) == device:  # its controlling terminal
                return f"{name} (process {process.name})"
    with contextlib.suppress(OSError):
        if f"{os.major(device)}:{os.minor(device)}" in Path("/proc/consoles").read_text().split():
            return "the kernel"
    return None


class Pty(Link):
    """Holds both ends open, so that the path and its raw mode outlast the clients."""

    def __init__(self, session: Session) -> None:
        self._master, self._slave = os.openpty()
        super().__init__(session, self._master)
        self.path, self.timer = os.ttyname(self._slave), math.inf
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        Path(self.path).chmod(0o600)
        self._watch = OpenWatch(self.path)

    def readers(self) -> list[int]:
        return super().readers() + self._watch.descriptors

    def read(self) -> None:
        """Bytes do not say whose they are: they are the old client's, unless a new one has written since it left."""
        data = (self._read() or b"") if self.session.has_room else b""
        news = self._watch.news()
        if news.all_left:
            while more := self._read():
                data += more
                if len(data) > 64 * READ_BYTES:  # more than a terminal holds, so a new client is already writing
                    break
            news = self._watch.news(news)
            if not news.written_since:
                self.session.receive(data)
                data = b""
            self.session.hang_up()
            termios.tcflush(self._slave, termios.TCIFLUSH)
            self.timer = math.inf
            if not self._watch.clients:
                tty.setraw(self._slave, termios.TCSANOW)
        if news.opened and self._watch.clients:
            self.timer = time.monotonic() + GREETING_DELAY_S
        if data:
            self.session.receive(data)

    def close(self) -> None:
        self.session.hang_up()
        self.fd = None
        for descriptor in (self._master, self._slave, *self._watch.descriptors):
            os.close(descriptor)


class SocketClient(Link):
    def __init__(self, session: Session, connection: socket.socket) -> None:
        connection.setblocking(False)
        super().__init__(session, connection.fileno())
        self._connection, self._input_ended = connection, False

    def readers(self) -> list[int]:
        return [] if self._input_ended else super().readers()

    def read(self) -> None:
        if data := self._read():
            self.session.receive(data)
        elif data is not None:
            self._input_ended, self.timer = True, 0.0
            self.session.end_input()

    def on_timer(self) -> None:
        if not self._input_ended:
            super().on_timer()
            return
        self.timer = time.monotonic() + 0.05
        try:
            self._connection.send(b"")  # a host such as `nc` closes only its half, and waits for the replies
        except OSError:
            self.session.hang_up()
        self.finished = not (self.session.has_lines or self.session.has_output)

    def close(self) -> None:
        self.session.hang_up()
        self.fd = None
        self._connection.close()


def listen(path: Path) -> socket.socket:
    """A listening socket that only its user and group can open."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        _remove_stale_socket(path)
        listener.bind(os.fspath(path))
        path.chmod(0o660)  # nobody can connect before `listen`
        listener.listen()
    except OSError as error:
        listener.close()
        raise ElastiqError(
            f"{path}: cannot listen there: {error.strerror or error}. Choose a short path in a folder of your own."
        ) from None
    listener.setblocking(False)
    return listener


def _remove_stale_socket(path: Path) -> None:
    if not path.exists():
        return
    if not stat.S_ISSOCK(path.stat().st_mode):
        raise OSError("a file that is not a socket is in the way")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(os.fspath(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except BlockingIOError:
            pass
    raise ElastiqError(f"{path}: another service is using this socket. Stop it, or choose another path.")
