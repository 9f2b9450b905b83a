"""A serial port, the service's socket or a network link, as one kind of thing."""

import contextlib
import os
import re
import select
import socket
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from elastiq.client.errors import LinkLost

DEFAULT_ADDRESS = "/run/elastiq/elastiq.sock"
READ_TIMEOUT_S = 0.05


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


def _unwritten(fd: int, data: bytes) -> bytes:
    """What is left after one write. A write with a timeout would first make a call to ask whether there is room."""
    try:
        return data[os.write(fd, data) :]
    except BlockingIOError:
        return data


class _Socket:
    def __init__(self, connection: socket.socket, if_closed_at_once: str = "") -> None:
        self._socket, self._if_closed = connection, if_closed_at_once
        connection.settimeout(READ_TIMEOUT_S)  # the service always reads, so only a dead one holds up a write

    def read(self) -> bytes:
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

    def write(self, data: bytes) -> None:
        if data := _unwritten(self._socket.fileno(), data) if os.name == "posix" else data:
            self._socket.sendall(data)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


class _Serial:
    def __init__(self, port: str, baud: int, timeout_s: float) -> None:
        import serial

        self._port = serial.Serial(port, baud, timeout=READ_TIMEOUT_S, write_timeout=timeout_s, exclusive=True)

    def read(self) -> bytes:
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

    def write(self, data: bytes) -> None:
        if data := _unwritten(self._port.fileno(), data) if os.name == "posix" else data:
            self._port.write(data)

    def interrupt(self) -> None:
        if self._port.is_open:
            self._port.cancel_read()

    def close(self) -> None:
        self._port.close()
