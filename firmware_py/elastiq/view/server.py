"""A web server that only its own page can use.

Browsers let any web site open a WebSocket to localhost. So every request is checked:

- Origin, against a foreign page that connects directly;
- Host, against DNS rebinding, where a foreign name resolves to this machine and so counts as the same origin.

Beyond loopback any name may lead here and anybody may connect, so a secret in the address replaces the Host check.
"""

import errno
import ipaddress
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from pathlib import Path

from websockets.datastructures import Headers
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from elastiq.errors import InputError

PORTS_TRIED = 100

_TYPES = {".html": "text/html; charset=utf-8", ".css": "text/css", ".js": "text/javascript"}
# A framed page could be put under a visitor's clicks, and the page has no business with any other server.
_PAGE_POLICY = "default-src 'self'; img-src data:; connect-src 'self'; frame-ancestors 'none'"

log = logging.getLogger(__name__)
_strangers = logging.getLogger(f"{__name__}.wire")  # a browser's spare connections each end in an error
_strangers.disabled = True


class GuardedServer:
    """Serves `static/`, `files` and a handler for each WebSocket, by name. `url` is the address to open."""

    def __init__(
        self,
        host: str,
        port: int,
        sockets: Mapping[str, Callable[[ServerConnection], None]],
        files: Mapping[str, bytes],
        max_message_bytes: int,
    ) -> None:
        self._prefix = "/" if _is_loopback(host) else f"/{secrets.token_urlsafe(16)}/"
        self._sockets = sockets
        self._files = {path.name: path.read_bytes() for path in Path(__file__).with_name("static").iterdir()}
        self._files |= files
        listener = _listen(host, port)
        self.port: int = listener.getsockname()[1]
        self._server = serve(
            self._handle,
            sock=listener,
            process_request=self._answer,
            compression=None,
            ping_interval=None,
            close_timeout=1.0,
            max_size=max_message_bytes,
            logger=_strangers,
        )
        self._thread = threading.Thread(target=self._server.serve_forever, name="view server", daemon=True)
        self._thread.start()
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self.port}{self._prefix}"

    def close(self) -> None:
        self._server.shutdown()
        self._thread.join()

    def _handle(self, connection: ServerConnection) -> None:
        assert connection.request is not None
        try:
            self._sockets[self._name(connection.request)](connection)
        except Exception:
            log.exception("a page's connection failed")

    def _name(self, request: Request) -> str:
        return request.path.partition("?")[0][len(self._prefix) :] or "index.html"

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        if reason := self._objection(request):
            return connection.respond(HTTPStatus.FORBIDDEN, f"{reason} Open the address that `elastiq view` printed.\n")
        if not request.path.startswith(self._prefix):  # the page's own addresses are relative to the last slash
            return _response(HTTPStatus.FOUND, b"", {"Location": self._prefix})
        if (name := self._name(request)) in self._sockets:
            return None
        if name not in self._files:
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such page.\n")
        kind = _TYPES.get(Path(name).suffix, "application/octet-stream")
        return _response(HTTPStatus.OK, self._files[name], {"Content-Type": kind})

    def _objection(self, request: Request) -> str | None:
        hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
        if len(hosts) != 1 or origins not in ([], [f"http://{hosts[0]}"]):
            return "Other web sites may not use this page."
        if self._prefix != "/":
            given = f"{request.path}/"[: len(self._prefix)].encode(errors="replace")
            return None if secrets.compare_digest(given, self._prefix.encode()) else "The address lacks its secret."
        name = hosts[0] if hosts[0].endswith("]") else hosts[0].rsplit(":", 1)[0]
        return None if _is_loopback(name.strip("[]")) else "This page answers only to localhost."


def _response(status: HTTPStatus, body: bytes, headers: Mapping[str, str]) -> Response:
    always = {
        "Content-Length": str(len(body)),
        "Connection": "close",
        "Cache-Control": "no-store",
        "Content-Security-Policy": _PAGE_POLICY,
        "Referrer-Policy": "no-referrer",
    }
    return Response(status.value, status.phrase, Headers({**always, **headers}), body)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _listen(host: str, port: int) -> socket.socket:
    """A port in use gives way to the next free one."""
    for each in range(port, port + PORTS_TRIED):
        try:
            return socket.create_server((host, each), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, TypeError) as error:
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                mend = "Give --host an address of this machine, and --port one above 1023"
                raise InputError(f"Cannot listen on '{host}' ({error}). {mend}.") from None
    raise InputError(f"Ports {port} to {port + PORTS_TRIED - 1} are all in use. Give another --port.")
