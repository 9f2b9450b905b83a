"""The service's socket on another machine, through the system's ssh, with the user's own keys and settings."""

import contextlib
import inspect
import math
import os
import queue
import shlex
import signal
import subprocess
import threading
from urllib.parse import SplitResult, unquote

from elastiq.client import relay
from elastiq.client.errors import LinkLost
from elastiq.gcode.framing import WATCH_ME

CLOSE_TIMEOUT_S = 2.0


class Ssh:
    """The robot stops if this link is cut, or falls silent, without a goodbye."""

    def __init__(self, address: SplitResult, default_socket: str, timeout_s: float, read_timeout_s: float) -> None:
        remote = shlex.join(["python3", "-I", "-c", inspect.getsource(relay), unquote(address.path) or default_socket])
        command = ["ssh", "-T", "-e", "none", "-o", f"ConnectTimeout={math.ceil(timeout_s)}"]
        command += ["-p", str(address.port)] if address.port else []
        command += ["-l", unquote(address.username)] if address.username else []
        try:
            self._process = subprocess.Popen(
                [*command, "--", address.hostname or "", remote],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                preexec_fn=_ignore_ctrl_c if os.name == "posix" else None,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same, on Windows
            )
        except FileNotFoundError:
            raise LinkLost(f"{address.geturl()}: there is no ssh command here. Install OpenSSH's client.") from None
        assert self._process.stdin is not None and self._process.stdout is not None
        self._input, self._output, self._read_timeout_s = self._process.stdin, self._process.stdout, read_timeout_s
        self._chunks: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._closing, said = threading.Event(), b"ssh ended with no word"
        try:
            while not (line := self._output.readline()).endswith(relay.READY):  # a password may take any time
                if not line:
                    raise LinkLost(f"{address.geturl()}: {said.decode(errors='replace').rstrip('.')}.")
                said = line.strip() or said
        except BaseException:
            self._process.kill()
            self.close()
            raise
        self.write(WATCH_ME + b"\n")
        for work in self._listen, self._beat:
            threading.Thread(target=work, name="elastiq ssh", daemon=True).start()

    def read(self) -> bytes:
        try:
            chunk = self._chunks.get(timeout=self._read_timeout_s)
        except queue.Empty:
            return b""
        if chunk is None:
            raise OSError("the ssh connection has ended")
        return chunk

    def write(self, data: bytes) -> None:
        self._input.write(data)

    def interrupt(self) -> None:
        self._chunks.put(b"")

    def close(self) -> None:
        self._closing.set()
        self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSE_TIMEOUT_S)  # for the goodbye to arrive
        self._process.kill()
        self._process.wait()
        self._output.close()

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # the second, once it is closed
            while chunk := self._output.read(65536):
                self._chunks.put(chunk)
        self._chunks.put(None)

    def _beat(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            while not self._closing.wait(relay.HEARTBEAT_INTERVAL_S):
                self.write(relay.HEARTBEAT)


def _ignore_ctrl_c() -> None:
    """The terminal signals ssh too, which must live to carry the stop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
