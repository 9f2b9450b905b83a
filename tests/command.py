"""A command line, run in the test's own process. That spares starting Python, where a process would prove no more."""

import contextlib
import io
import signal
import subprocess
import sys
import tempfile
from unittest import mock

from elastiq.cli.main import main


def in_process(*arguments, input="", cwd="."):
    """As `subprocess.run` with text captured, but that a crash is raised."""
    line, output, errors, status = ["elastiq", *map(str, arguments)], io.StringIO(), io.StringIO(), 0
    with contextlib.ExitStack() as stack:
        keys = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
        keys.write(input)
        keys.seek(0)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT:
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.enter_context(contextlib.chdir(cwd))
        stack.enter_context(mock.patch.multiple(sys, argv=line, stdin=keys, stdout=output, stderr=errors))
        try:
            main()
        except SystemExit as ending:
            status = ending.code or 0
    if isinstance(status, str):
        print(status, file=errors)
        status = 1
    return subprocess.CompletedProcess(line, status, output.getvalue(), errors.getvalue())
