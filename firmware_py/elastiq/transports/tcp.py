"""TCP, for stock senders. It has no login, so it admits only listed addresses, and never a web page's request."""

import contextlib
import errno
import ipaddress
import math
import re
import socket
from collections.abc import Sequence
from typing import NamedTuple

from elastiq.errors import ElastiqError, InputError
from elastiq.gcode.session import Session
from elastiq.transports.sockets import SocketClient

VANISHED_S = 3
PROBE_INTERVAL_S = 1.0

_LOOPBACK = ("127.0.0.0/8", "::1")
_ENDPOINT = re.compile(r"(?:(?:\[(.+)\]|([^:]*)):)?(\d{1,5})")
# An HTTP method, or the first byte of TLS or of WebRTC's framing. No G-code starts so.
_NOT_A_SENDER = re.compile(rb"[A-Za-z-]{3,} |[A-Za-z-]{20}|[\x00-\x08\x14-\x17]")
_MAY_BE_A_METHOD = re.compile(rb"[A-Za-z-]*")
_NOT_A_WEB_SERVER = b"HTTP/1.0 400 Bad Request\r\n\r\nThis port takes G-code, and is not a web server.\r\n"


class Endpoint(NamedTuple):
    host: str
    port: int
    allowed: tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, ...]

    def admits(self, peer: str) -> bool:
        address = ipaddress.ip_address(peer)
        return any((getattr(address, "ipv4_mapped", None) or address) in network for network in self.allowed)

    def listen(self) -> socket.socket:
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            return socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            mend = "Choose a free port, and an address of this machine"
            if error.errno == errno.EAFNOSUPPORT:
                mend = "The systemd unit has no network until you allow it: see docs/network.md"
            raise ElastiqError(f"Cannot listen on {self.host}:{self.port}: {error.strerror}. {mend}.") from None

    def client(self, session: Session, connection: socket.socket, now: float, leaves_at: float) -> SocketClient:
        return TcpClient(session, connection, now, leaves_at)


def parse_endpoint(text: str, allowed: Sequence[str]) -> Endpoint:
    """`text` is [HOST:]PORT, and `allowed` holds addresses or networks."""
    parts = _ENDPOINT.fullmatch(text)
    if not parts or int(parts[3]) > 65535:
        raise InputError(f"--tcp takes a port, or a host and a port, such as 8023 or 0.0.0.0:8023; got '{text}'.")
    host = parts[1] or parts[2] or "127.0.0.1"
    if not allowed and not re.fullmatch(r"localhost|127(\.\d+){3}|::1", host):
        raise InputError(
            f"Whoever reaches {host} could drive the robot, with no login. List the hosts that may, as in "
            "--allow 192.168.1.20, or use ssh://user@host, which needs no --tcp."
        )
    try:
        networks = tuple(map(ipaddress.ip_network, allowed or _LOOPBACK))
    except ValueError as error:
        raise InputError(f"--allow takes an address or a network, such as 192.168.1.0/24: {error}.") from None
    return Endpoint(host, int(parts[3]), networks)


class TcpClient(SocketClient):
    """If its host vanishes, or hangs up without a goodbye, the robot stops."""

    def __init__(self, session: Session, connection: socket.socket, now: float, leaves_at: float = math.inf) -> None:
        super().__init__(session, connection, now, leaves_at)
        session.watched = True
        self._opening: bytes | None = b""  # held back until it is clearly no web request
        self._probe_at = 0.0
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        options = {
            "NODELAY": 1,
            "KEEPIDLE": 1,
            "KEEPINTVL": 1,
            "KEEPCNT": VANISHED_S,
            "USER_TIMEOUT": 1000 * VANISHED_S,
        }
        for name, value in options.items():
            if hasattr(socket, f"TCP_{name}"):  # Linux has them all
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, f"TCP_{name}"), value)

    def _receive(self, data: bytes) -> None:
        if self._opening is not None:
            data = self._opening = self._opening + data
            if _NOT_A_SENDER.match(data):
                self.finished = True
                with contextlib.suppress(OSError):
                    self._connection.send(_NOT_A_WEB_SERVER)
            if self.finished or _MAY_BE_A_METHOD.fullmatch(data):
                return
            self._opening = None
        super()._receive(data)

    def _is_done(self, now: float) -> bool:
        """Only data tells a host that has closed its half from one that has gone, which answers with a reset."""
        if now >= self._probe_at and not self.session.host.output:
            self._probe_at = now + PROBE_INTERVAL_S
            self._connection.send(b"\r\n")
        return super()._is_done(now) and not self.session.drives
