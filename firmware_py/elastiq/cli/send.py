"""elastiq send"""

import contextlib
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from elastiq.cli.endings import INTERRUPTED
from elastiq.cli.options import ADDRESS_BY_ANY_NAME, Baud, PositionUnit
from elastiq.client import Client
from elastiq.client.animations import is_animation, send_animation
from elastiq.client.jobs import require_live, send_job
from elastiq.client.prompt import readable, run_lines, run_prompt
from elastiq.client.transport import DEFAULT_ADDRESS
from elastiq.errors import ElastiqError, InputError
from elastiq.programs.lines import JobLine


def command(
    job: Annotated[
        Path | None, typer.Argument(help="G-code, or an animation (.csv, .json). Without one, a prompt.")
    ] = None,
    address: Annotated[str, ADDRESS_BY_ANY_NAME] = DEFAULT_ADDRESS,
    baud: Baud = 115200,
    unlock: Annotated[bool, typer.Option("--unlock", help="Send $X first, to clear an earlier alarm.")] = False,
    enable: Annotated[bool, typer.Option("--enable", help="Send M17 first, for a job that has none.")] = False,
    unit: PositionUnit = None,
) -> None:
    """Stream a job to a running controller, or open a prompt. Ctrl-C stops the robot."""
    if job is not None and not job.is_file():
        raise InputError(f"{job}: there is no such job file. A port or a socket goes after --to.")
    for name in "SIGTERM", "SIGHUP", "SIGQUIT":  # closing the terminal is as Ctrl-C, unless nohup says otherwise
        if (number := getattr(signal, name, None)) and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        with Client(address, baud) as client, _stopping_on_mishap(client):
            if unlock:
                client.unlock()
            elif job is not None and (alarm := client.status().alarm):
                raise ElastiqError(f"an alarm is latched ({alarm}). Once it is safe to go on, add --unlock.")
            if enable:
                client.enable()
            if job is not None and is_animation(job):
                _play_with_progress(client, job, unit)
            elif job is not None:
                _send_with_progress(client, job)
            elif sys.stdin.isatty():
                run_prompt(client)
            else:
                run_lines(client, (line.decode(errors="replace") for line in sys.stdin.buffer))
    except KeyboardInterrupt:
        print("elastiq: stopped. If the robot was moving, the next job needs --unlock.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


@contextlib.contextmanager
def _stopping_on_mishap(client: Client) -> Iterator[None]:
    """With its terminal or its output gone, nobody is watching the job."""
    try:
        yield
    except (OSError, EOFError):
        client.stop()
        raise


def _send_with_progress(client: Client, job: Path) -> None:
    size = job.stat().st_size
    with typer.progressbar(length=size, label="Sending", file=sys.stderr, update_min_steps=size // 200 + 1) as bar:
        sent = 0

        def show(line: JobLine, answer: list[str]) -> None:
            nonlocal sent
            if line.path == job and line.bytes_read > sent:  # not in a call, or on a second lap
                bar.update(line.bytes_read - sent)
                sent = line.bytes_read
            for text in readable(answer):
                print(f"\nline {line.number}: {text}" if sys.stderr.isatty() else f"line {line.number}: {text}")

        send_job(client, job, show, _await_enter if sys.stdin.isatty() else None)
        bar.update(size)
    print(f"{job}: done")


def _play_with_progress(client: Client, job: Path, unit: str | None) -> None:
    require_live(client)
    with typer.progressbar(length=1000, label="Playing", file=sys.stderr) as bar:

        def show(share: float) -> None:
            if steps := round(1000 * share) - bar.pos:
                bar.update(steps)

        send_animation(client, job, unit, lambda note: print("\n" * sys.stderr.isatty() + f"note: {note}"), show)
        show(1.0)
    print(f"{job}: done")


def _await_enter() -> None:
    input("\nPaused at M0. Press Enter to go on. ")
