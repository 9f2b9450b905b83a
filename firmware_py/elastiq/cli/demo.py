"""`elastiq demo`."""

from typing import TYPE_CHECKING, Annotated

import typer

from elastiq.errors import ElastiqError

if TYPE_CHECKING:
    from rich.console import Console

    from elastiq.robot.model import Robot


def command(robot: Annotated[str, typer.Argument(help="A robot file, or the name of a preset.")] = "braccio") -> None:
    """Start the real service on emulated boards, send it a drawing over a pty, and judge it from the registers."""
    from rich.console import Console
    from rich.progress import Progress

    from elastiq.robot.load import load_robot

    loaded = load_robot(robot)
    console = Console(markup=False, highlight=False, soft_wrap=True)
    if not loaded.limbs:
        _wave(loaded, console)
        return
    with console.status("Fitting a drawing to the robot. The first run also compiles, which takes a while."):
        from elastiq.demo.drawing import fit_drawing
        from elastiq.demo.picture import plot
        from elastiq.demo.run import draw

        drawing = fit_drawing(loaded)
    with Progress(console=console, transient=True) as progress:
        task = progress.add_task("Drawing on emulated boards", total=1.0)
        verdict = draw(loaded, drawing, lambda share: progress.update(task, completed=share))

    pen, judged = ("body", "Its planted feet") if drawing.legged else ("tip", "It")
    width_mm = 1000 * (verdict.pen_m[:, 0].max() - verdict.pen_m[:, 0].min())
    console.print(plot(verdict.pen_m))
    console.print(f"{loaded.name}: the path of the {pen}, {width_mm:.0f} mm across, from the chips' registers.")
    console.print(
        f"{judged} strayed {1000 * verdict.strays_m.mean():.2f} mm on average and {1000 * verdict.strays_m.max():.2f} "
        f"mm at most, over {len(verdict.strays_m)} ticks. PWM steps alone can cause {1000 * verdict.rounding_m:.2f} mm."
    )
    if not verdict.passed:
        raise ElastiqError(
            f"the demo failed: {1000 * verdict.allowed_m:.2f} mm is allowed, and the furthest corner was missed by "
            f"{1000 * verdict.missed_m:.2f} mm."
        )
    console.print("Passed.")


def _wave(robot: "Robot", console: "Console") -> None:
    import numpy as np

    from elastiq.demo.picture import plot
    from elastiq.demo.wave import fit_wave, wave

    with console.status("Swinging the servos on emulated boards. The first run also compiles, which takes a while."):
        swings = wave(robot, fit_wave(robot))
    across = swings.times_s / swings.times_s[-1] * np.ptp(swings.angles_deg)
    console.print(plot(np.concatenate([np.column_stack([across, angles]) for angles in swings.angles_deg.T])))
    console.print(f"{robot.name}: each servo's angle over {swings.times_s[-1]:.1f} s, from the chips' registers.")
    if not swings.passed:
        raise ElastiqError(f"the demo failed: a servo missed a key by {swings.missed_deg:.2f} degrees.")
    console.print(f"Every key was met, on time, within {swings.missed_deg:.2f} degrees.\nPassed.")
