"""elastiq check"""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from elastiq.cli.options import Baud, PlotFile, PositionUnit
from elastiq.errors import InputError
from elastiq.pictures import require_picture, save_picture


def command(
    robot: Annotated[str, typer.Argument(help="A robot file, or the name of a preset.")],
    job: Annotated[Path, typer.Argument(help="G-code, or an animation (.csv, .json).")],
    plot: PlotFile = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write each tick, as serve does.")] = None,
    address: Annotated[
        str | None,
        typer.Option("--to", metavar="ADDRESS", help="Start from this service's pose and work offsets, not from park."),
    ] = None,
    baud: Baud = 115200,
    unit: PositionUnit = None,
) -> None:
    """Run a job offline, with the service's own planner: its duration and loads, or the first bad line and why."""
    from elastiq.robot.load import load_robot
    from elastiq.service.live_start import read_start
    from elastiq.service.offline import check_job, require_job
    from elastiq.service.trace import open_trace

    loaded = load_robot(robot)
    require_job(job)
    if plot is not None:
        require_picture(plot)
    start, notes = (None, []) if address is None else read_start(loaded, address, baud)
    try:
        with contextlib.nullcontext() if trace is None else open_trace(trace, loaded, [job]) as file:
            if plot is None:
                outcome = check_job(loaded, job, start=start, trace=file, unit=unit)
            else:
                from elastiq.view.plots_check import job_figure
                from elastiq.view.rehearsal import rehearse

                rehearsal = rehearse(loaded, job, start, file, unit)
                outcome = rehearsal.outcome
                save_picture(job_figure(job.name, rehearsal), plot)
    except OSError as error:
        if trace is None:
            raise
        raise InputError(f"{trace}: cannot write the trace: {error.strerror}. Choose another path.") from None
    for note in notes + outcome.notes:
        print(f"note: {note}")
    if outcome.bad_line is not None:
        raise outcome.bad_line
    minutes, seconds = divmod(round(outcome.duration_s), 60)
    in_minutes = f" ({minutes} min {seconds} s)" if minutes else ""
    count, what = (outcome.keys, "key{}") if outcome.keys else (outcome.lines, "line{} of code")
    what_runs = f"{what.format('')} runs" if count == 1 else f"{what.format('s')} run"
    print(f"{job}: {count} {what_runs} in {outcome.duration_s:.2f} s{in_minutes}")
    if outcome.loads is not None:
        print(outcome.loads.report(), end="")
