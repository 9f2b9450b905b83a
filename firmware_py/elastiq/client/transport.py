"""A serial port, the service's socket or a network link, as one kind of thing."""

import contextlib
import os
import re
import select
import socket
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from elastiq.client.errors import LinkLost

DEFAULT_ADDRESS = "/run/elastiq/elastiq.sock"
READ_TIMEOUT_S = 0.05
POLL_S = 300e-6
LOSS_A_READ_S, MAX_RESTS = 5e-6, 2000  # what polling may cost on a busy machine, and for how many reads it may pause


class Transport(Protocol):
    """Both directions raise OSError once the far end has gone."""

    def read(self) -> bytes:
        """Whatever has come, after a short wait for the first byte."""

    def write(self, data: bytes) -> None: ...

    def interrupt(self) -> None:
        """End a `read` that another thread is in."""

    def close(self) -> None: ...


def open_transport(address: str, baud: int, timeout_s: float) -> Transport:
    if "://" in address:
        return _open_network(address, timeout_s)
    if re.fullmatch(r"[^/]+:\d+|[^/]+@[^/]+", address) and not Path(address).exists():
        raise LinkLost(f"{address}: for a network link, write {'ssh' if '@' in address else 'tcp'}://{address}.")
    try:
        return _open_socket(address, timeout_s) if Path(address).is_socket() else _Serial(address, baud, timeout_s)
    except (OSError, ValueError) as error:
        cause = error.__context__ or error
        # On Windows, pyserial keeps only the words of the cause, and a port that is denied is one in use.
        if isinstance(cause, BlockingIOError) or (os.name == "nt" and "PermissionError" in repr(error)):
            mend = "another program has this port open. Close it, or use the service's socket"
        elif isinstance(cause, PermissionError):
            mend = "no permission to open it. Join the group that `ls -l` shows for it, then log in again"
        elif isinstance(cause, FileNotFoundError | ConnectionRefusedError):
            mend = "no service is there. Start one with `elastiq serve`, or give its serial port or socket"
        else:
            mend = f"cannot open it as a serial port or a socket: {error}"
        raise LinkLost(f"{address}: {mend}.") from None


def _open_network(address: str, timeout_s: float) -> Transport:
    try:
        parts = urlsplit(address)
        if parts.scheme == "ssh" and parts.hostname and parts.port != 0:
            from elastiq.client.ssh import Ssh

            return Ssh(parts._replace(path=parts.path.rstrip("/")), DEFAULT_ADDRESS, timeout_s, READ_TIMEOUT_S)
        if parts.scheme == "tcp" and parts.hostname and parts.port:
            connection = socket.create_connection((parts.hostname, parts.port), timeout_s)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return _Socket(connection, "the service closed the connection, as it does if --allow omits this machine")
    except OSError as error:
        raise LinkLost(f"{address}: {error.strerror or error}. Check that `elastiq serve --tcp` runs there.") from None
    except ValueError:
        pass
    raise LinkLost(f"{address}: a network address is ssh://user@host or tcp://host:port.")


def _open_socket(path: str, timeout_s: float) -> Transport:
    with contextlib.ExitStack() as opened:
        connection = opened.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(timeout_s)
        connection.connect(path)
        opened.pop_all()
    return _Socket(connection)


class _Direct(ABC):
    """A socket or a port. On POSIX its descriptor never blocks, and is tried before the library's own calls.

    To sleep and be woken costs about as much as a whole line. So while answers come within POLL_S, as those of a
    service on this machine do, it polls for the next. On a busy machine a poll can lose the CPU for a whole time slice,
    and then the next reads go without, until that loss is spread thin.
    """

    _is_prompt, _rests = False, 0

    @abstractmethod
    def _fileno(self) -> int: ...

    @abstractmethod
    def _read_asleep(self) -> bytes: ...

    @abstractmethod
    def _write_all(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        late_at = time.perf_counter() + POLL_S
        if self._rests:
            self._rests -= 1
        elif self._is_prompt and os.name == "posix":
            if data := self._poll(late_at):
                return data
            self._rests = min(int((time.perf_counter() - late_at) / LOSS_A_READ_S), MAX_RESTS)
        data = self._read_asleep()
        self._is_prompt = time.perf_counter() < late_at
        return data

    def _poll(self, until: float) -> bytes:
        fd = self._fileno()
        while time.perf_counter() < until:
            with contextlib.suppress(OSError):  # nothing yet, or a loss that `_read_asleep` will meet too
                if data := os.read(fd, 65536):
                    return data
            os.sched_yield()  # to the service, or to the kernel's thread that carries a pty's bytes
        return b""

    def write(self, data: bytes) -> None:
        try:
            written = os.write(self._fileno(), data) if os.name == "posix" else 0
        except BlockingIOError:
            written = 0
        if written < len(data):
            self._write_all(data[written:])


class _Socket(_Direct):
    def __init__(self, connection: socket.socket, if_closed_at_once: str = "") -> None:
        self._socket, self._if_closed = connection, if_closed_at_once
        connection.settimeout(READ_TIMEOUT_S)  # the service always reads, so only a dead one holds up a write

    def _fileno(self) -> int:
        return self._socket.fileno()

    def _read_asleep(self) -> bytes:
        try:
            data = self._socket.recv(65536)
        except TimeoutError:
            return b""
        except ConnectionResetError:
            data = b""
        if not data:
            raise OSError(self._if_closed or "the service closed the connection")
        self._if_closed = ""
        return data

    def _write_all(self, data: bytes) -> None:
        self._socket.sendall(data)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


class _Serial(_Direct):
    def __init__(self, port: str, baud: int, timeout_s: float) -> None:
        import serial

        self._port = serial.Serial(port, baud, timeout=READ_TIMEOUT_S, write_timeout=timeout_s, exclusive=True)

    def _fileno(self) -> int:
        return self._port.fileno()

    def _read_asleep(self) -> bytes:
        if os.name != "posix":
            data = self._port.read(1)
            return data + self._port.read(self._port.in_waiting) if data else data
        port = self._port.fileno()  # pyserial's own calls would add a sixth to a line's round trip
        if not select.select([port], [], [], READ_TIMEOUT_S)[0]:
            return b""
        try:
            data = os.read(port, 65536)
        except BlockingIOError:
            return b""
        if not data:
            raise OSError("the port has been unplugged, or another program is reading it")
        return data

    def _write_all(self, data: bytes) -> None:
        self._port.write(data)

    def interrupt(self) -> None:
        if self._port.is_open:
            self._port.cancel_read()

    def close(self) -> None:
        self._port.close()
