"""A viser server that only its own page can use.

Browsers let any web site open a WebSocket to localhost, and viser accepts them all. So every request is checked:

- Origin, against a foreign page that connects directly;
- Host, against DNS rebinding, where a foreign name resolves to this machine and so counts as the same origin;
- the query, because `?websocket=` and `?playbackPath=` make viser's page run a foreign server's scripts as its own.

Beyond loopback any name may lead here and anybody may connect, so a secret in the address replaces the Host check.
"""

import contextlib
import io
import ipaddress
import secrets
import socket
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from elastiq.errors import ElastiqError, InputError

# A framed page could be put under a visitor's clicks, and the page has no business with any other server.
_PAGE_POLICY = "frame-ancestors 'none'; connect-src 'self' blob: data:"


class GuardedServer(viser.ViserServer):
    """`url` is the address to open. A port in use gives way to the next free one."""

    def __init__(self, host: str, port: int) -> None:
        _check_address(host)
        self._prefix = "" if _is_loopback(host) else f"/{secrets.token_urlsafe(16)}"
        serve, guarded = websockets.asyncio.server.serve, []

        def serve_guarded(*args: Any, process_request: Callable[..., Response | None], **options: Any) -> Any:
            guarded.append(True)
            return serve(*args, process_request=lambda *pair: self._answer(process_request, *pair), **options)

        # viser has no hook for requests, so the guard goes in where it starts to listen.
        websockets.asyncio.server.serve = serve_guarded  # type: ignore[assignment, misc]
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # its banner would give the address without the secret
                super().__init__(host, port, verbose=False)
        finally:
            websockets.asyncio.server.serve = serve  # type: ignore[misc]
        if not guarded:
            self.stop()
            raise ElastiqError(
                f"viser {viser.__version__} cannot be closed to other web sites. Run: pip install 'viser~=1.1.1'"
            )
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self.get_port()}{self._prefix}/"

    def request_share_url(self, verbose: bool = True) -> None:
        """viser would put the page, and with it the robot, on the public internet."""

    def stop(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            super().stop()

    def _answer(
        self, serve_page: Callable[..., Response | None], connection: ServerConnection, request: Request
    ) -> Response | None:
        if reason := self._objection(request):
            return connection.respond(HTTPStatus.FORBIDDEN, f"{reason} Open the address that `elastiq view` printed.\n")
        request.path = request.path.removeprefix(self._prefix)
        if page := serve_page(connection, request):
            page.headers["Content-Security-Policy"] = _PAGE_POLICY
            page.headers["Referrer-Policy"] = "no-referrer"
        return page

    def _objection(self, request: Request) -> str | None:
        hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
        if len(hosts) != 1 or origins not in ([], [f"http://{hosts[0]}"]):
            return "Other web sites may not use this page."
        if "?" in request.path:
            return "This page takes no options."
        if self._prefix:
            known = secrets.compare_digest(
                request.path[: len(self._prefix)].encode(errors="replace"), self._prefix.encode()
            )
            return None if known else "The address lacks its secret."
        name = hosts[0] if hosts[0].endswith("]") else hosts[0].rsplit(":", 1)[0]
        return None if _is_loopback(name.strip("[]")) else "This page answers only to localhost."


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_address(host: str) -> None:
    """viser waits for ever on an address that it cannot listen on."""
    try:
        socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, TypeError) as error:
        raise InputError(f"Cannot listen on '{host}' ({error}). Give --host an address of this machine.") from None
