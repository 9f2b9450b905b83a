"""elastiq check"""

from pathlib import Path
from typing import Annotated

import typer

from elastiq.cli.options import PlotFile
from elastiq.pictures import require_picture, save_picture


def command(
    robot: Annotated[str, typer.Argument(help="A robot file, or the name of a preset.")],
    job: Annotated[Path, typer.Argument(help="A G-code file.")],
    plot: PlotFile = None,
) -> None:
    """Run a job offline, with the service's own planner: its duration, or the first bad line and why."""
    from elastiq.robot.load import load_robot
    from elastiq.service.offline import check_job

    if plot is None:
        outcome = check_job(load_robot(robot), job)
    else:
        require_picture(plot)
        from elastiq.view.plots_check import job_figure
        from elastiq.view.rehearsal import rehearse

        rehearsal = rehearse(load_robot(robot), job)
        outcome = rehearsal.outcome
        save_picture(job_figure(job.name, rehearsal), plot)
    for note in outcome.notes:
        print(f"note: {note}")
    if outcome.bad_line is not None:
        raise outcome.bad_line
    minutes, seconds = divmod(round(outcome.duration_s), 60)
    in_minutes = f" ({minutes} min {seconds} s)" if minutes else ""
    print(f"{job}: {outcome.lines} lines of code run in {outcome.duration_s:.2f} s{in_minutes}")
