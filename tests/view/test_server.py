"""Who may use the page. Every request here goes to the test's own server on loopback; only its headers differ."""

import contextlib
import http.client
from urllib.parse import urlsplit

import pytest

from elastiq.errors import InputError
from elastiq.view import server as server_module
from elastiq.view.server import GuardedServer

HANDSHAKE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
}


def guarded(port=0):
    return GuardedServer("127.0.0.1", port, {"link": lambda connection: None}, {}, 1000)


@pytest.fixture(scope="module")
def server():
    server = guarded()
    yield server
    server.close()


def get(server, path="/", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    try:
        connection.request("GET", path, headers={k: v.format(port=server.port) for k, v in headers.items()})
        return connection.getresponse()
    finally:
        connection.close()


@pytest.mark.parametrize("host", ["127.0.0.1:{port}", "localhost:{port}", "[::1]:{port}", "localhost:9000"])
def test_its_own_page_loads_and_connects_by_any_loopback_name_or_through_a_tunnel(server, host):
    assert get(server, Host=host).status == 200
    assert get(server, "/link", Host=host, Origin=f"http://{host}", **HANDSHAKE).status == 101


@pytest.mark.parametrize(
    "origin", ["http://other.example", "null", "http://127.0.0.1:1", "http://127.0.0.1:{port}.other.example", ""]
)
def test_another_site_cannot_connect(server, origin):
    assert get(server, "/link", Origin=origin, **HANDSHAKE).status == 403


@pytest.mark.parametrize("host", ["other.example:{port}", "localhost.other.example:{port}", "127.0.0.1.other.example"])
def test_a_name_rebound_to_this_machine_is_refused_though_its_origin_matches(server, host):
    assert get(server, Host=host).status == 403
    assert get(server, "/link", Host=host, Origin=f"http://{host}", **HANDSHAKE).status == 403


def test_the_page_cannot_be_framed_or_pointed_at_another_server(server):
    policy = get(server).headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy
    assert "connect-src 'self'" in policy


def test_it_serves_only_its_own_files(server):
    assert get(server, "/page.js").headers["Content-Type"] == "text/javascript"
    assert get(server, "/../page.py").status == 404


def test_a_port_in_use_gives_way(server):
    with contextlib.closing(guarded(server.port)) as second:
        assert second.port > server.port


def test_beyond_loopback_the_address_needs_its_secret(monkeypatch):
    monkeypatch.setattr(server_module, "_is_loopback", lambda host: False)
    server = guarded()
    try:
        path = urlsplit(server.url).path
        assert get(server, path, Host="robot.example").status == 200
        assert get(server, f"{path}link", **HANDSHAKE).status == 101
        assert get(server, path.rstrip("/")).headers["Location"] == path
        assert get(server, f"{path}link", Origin="http://other.example", **HANDSHAKE).status == 403
        for wrong in "/", "/link", path[:-2], "/" + "x" * len(path):
            assert get(server, wrong).status == get(server, wrong, **HANDSHAKE).status == 403
    finally:
        server.close()


def test_an_address_that_it_cannot_listen_on_is_an_error(monkeypatch):
    def refuse(*_, **__):
        raise OSError("Cannot assign requested address")

    monkeypatch.setattr(server_module.socket, "create_server", refuse)
    with pytest.raises(InputError, match="an address of this machine"):
        guarded()
