"""Calling a function in a fresh process, which imports only what that function needs.

`multiprocessing` would import the caller's main module too, and so add its memory to every figure.
"""

import contextlib
import os
import pickle
import pkgutil
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, Self

from elastiq.errors import ElastiqError

_LAUNCH = "from elastiq.bench.fresh import _serve_call; _serve_call()"


class Fresh:
    """The function may `tell` things before it returns. Leaving the `with` block ends the process.

    Naming it as "module:function" spares this process the import.
    """

    def __init__(self, function: Callable[..., Any] | str, *arguments: Any) -> None:
        pipe = subprocess.PIPE
        # In a session of its own, so that Ctrl-C reaches only the parent, which then ends it in good order.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _LAUNCH], stdin=pipe, stdout=pipe, start_new_session=True
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout
        pickle.dump((function, arguments), self._requests)
        self._requests.flush()

    def has_news(self, wait_s: float) -> bool:
        return bool(select.select([self._replies], [], [], wait_s)[0])

    def receive(self) -> Any:
        """What the function next told, or else its result. An ElastiqError that it raised is raised here."""
        try:
            news = pickle.load(self._replies)
        except EOFError:
            status = self._process.wait()
            cause = "was killed, as happens when memory runs out" if status == -signal.SIGKILL else "failed"
            raise ElastiqError(f"its process {cause} (status {status})") from None
        if isinstance(news, ElastiqError):
            raise news
        return news

    def terminate(self) -> None:
        """Send SIGTERM, as also happens when this process dies. A service then parks."""
        self._requests.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self.terminate()
        self._replies.read()
        self._replies.close()
        self._process.wait()


def call(function: Callable[..., Any] | str, *arguments: Any) -> Any:
    with Fresh(function, *arguments) as process:
        return process.receive()


def tell(news: Any) -> None:
    """In the fresh process: send the parent something that it is waiting for."""
    with contextlib.suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as replies:
        pickle.dump(news, replies)


def _serve_call() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does
    function, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_terminate_with_parent, daemon=True).start()
    try:
        tell((pkgutil.resolve_name(function) if isinstance(function, str) else function)(*arguments))
    except ElastiqError as error:
        tell(ElastiqError(str(error)))


def _terminate_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
