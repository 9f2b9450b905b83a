"""Telling systemd that the service is ready and alive, as sd_notify(3) describes."""

import contextlib
import os
import socket


class Notifier:
    """Does nothing outside systemd."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)

    def send(self, message: str) -> None:
        if self._address:
            with contextlib.suppress(BlockingIOError):  # the loop must not wait for a busy systemd
                self._socket.sendto(message.encode(), self._address)

    def close(self) -> None:
        self._socket.close()
