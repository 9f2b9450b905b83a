"""elastiq reach"""

import math
from pathlib import Path
from typing import Annotated

import typer

from elastiq.cli.options import LimbName, PlotFile
from elastiq.errors import ElastiqError, InputError
from elastiq.pictures import require_picture, save_picture


def command(
    robot: Annotated[str, typer.Argument(help="A robot file, or the name of a preset.")],
    job: Annotated[Path | None, typer.Argument(help="A G-code file to find a place for.")] = None,
    height: Annotated[
        float | None,
        typer.Option(metavar="MM", help="The work's Z. By default the floor's, or else the tip's at park."),
    ] = None,
    slope: Annotated[
        float | None, typer.Option(metavar="DEG", help="The tool's slope, as G-code's B. By default, a roomy one.")
    ] = None,
    limb: LimbName = None,
    plot: PlotFile = None,
) -> None:
    """Show where the tool can work on a level plane, the largest sheet that fits, and where to put a job."""
    from elastiq.gcode.text import index_of_name
    from elastiq.reach import text
    from elastiq.reach.area import choose_plane, find_area
    from elastiq.reach.fitting import largest_paper, largest_sheet
    from elastiq.reach.placing import NoPlace, Placement, footprint, place_job
    from elastiq.robot.load import load_robot
    from elastiq.robot.reach import lowest_m

    loaded = load_robot(robot)
    names = [each.name for each in loaded.limbs]
    if not names or (limb is None and len(names) > 1):
        raise InputError(f"Say which limb, with --limb: {', '.join(names)}." if names else f"{robot} has no limb.")
    if not (abs(height or 0.0) < 1e6 and abs(slope or 0.0) <= 360):
        raise InputError("--height must be a number of millimetres, and --slope from -360 to 360 degrees.")
    if plot is not None:
        require_picture(plot)
    index = 0 if limb is None else index_of_name(limb, names, "limb")
    plane = choose_plane(loaded, index, height and height / 1000, slope and math.radians(slope))
    area = find_area(plane)
    if not area.size_m2:
        low_mm, slopes = 1000 * lowest_m(loaded, loaded.limbs[index]), "" if plane.slope_rad is None else " or --slope"
        mend = f"Its joints take the tip down to Z{low_mm:z.0f}, and it parks at Z{1000 * plane.home[2]:z.0f}"
        raise ElastiqError(f"Nothing is in reach for {text.heading(plane)}. {mend}. Try another --height{slopes}.")
    shape = None if job is None else footprint(plane, job, area.step_m)
    place = None if job is None or shape is None else place_job(area, job, shape)
    sheet, placed = largest_sheet(area), place.points if isinstance(place, Placement) else None

    print(f"{text.heading(plane)}\n\n{text.terminal_map(area, sheet, placed)}\n")
    print(f"In reach: {1e4 * area.size_m2:.0f} cm2, within {text.span(text.bounds(area.points))}")
    print(f"Largest sheet: {f'{text.size(sheet)}, {text.span(sheet)}' if sheet else 'none'}")
    if paper := largest_paper(area):
        print(f"Largest paper: {paper[0]}, {text.span(paper[1])}")
    if plot is not None:
        from elastiq.view.plots_reach import reach_figure

        save_picture(reach_figure(area, sheet, placed), plot)
    if shape is None:
        return
    about = f"{job} spans {text.size(text.bounds(shape.points))}, with its travel"
    if isinstance(place, NoPlace):
        if place.bad_line is not None:
            raise ElastiqError(f"{about}. That fits, but the job fails at each place that was tried.\n{place.bad_line}")
        mend = f"Scale it to {place.scale:.0%}, or try" if place.scale else "Try"
        raise ElastiqError(f"{about}, and fits nowhere. {mend} another --height or --slope.")
    assert place is not None
    x_mm, y_mm = (1000 * value for value in place.origin)
    turn = f", turned by {place.turn_deg} degrees" if place.turn_deg else ""
    print(f"\n{about}. With its origin at X{x_mm:zg} Y{y_mm:zg}{turn}, it runs in {place.duration_s:.1f} s.")
    print("Teach that frame on the sheet, or send these lines before the job:", *place.setup, sep="\n  ")
