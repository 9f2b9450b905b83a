"""Results as text: one run, or two side by side."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from elastiq.bench.results import Loop, Results, Spread


class Row(NamedTuple):
    label: str
    figure: Callable[[Any], Spread | float | None]

    def of(self, field: str) -> "Row":
        return Row(self.label, lambda subject: self.figure(getattr(subject, field)))


LATENCY_ROWS = (
    Row("Cold, us", lambda method: method.latency_us),
    Row("Tracking, us", lambda method: method.tracking_latency_us),
    Row("Unreachable, us", lambda method: method.unreachable_latency_us),
)
ACCURACY_ROWS = (
    Row("Targets", lambda method: method.tip_error_mm.count),
    Row("Allowed, mm", lambda method: method.tolerance_mm),
    Row("Solved, %", lambda method: 100 * method.success),
    Row("Tracked, %", lambda method: 100 * method.tracking_success),
    Row("Error p99, mm", lambda method: method.tip_error_mm.p99),
    Row("With PWM p99, mm", lambda method: method.rounded_tip_error_mm.p99),
)
MEMORY_ROWS = (
    Row("RSS, MB", lambda memory: memory.rss),
    Row("USS, MB", lambda memory: memory.uss),
    Row("Peak, MB", lambda memory: memory.peak),
    Row("Growth, MB", lambda memory: memory.growth),
)
PROCESS_ROWS = (Row("PSS, MB", lambda memory: memory.pss), *MEMORY_ROWS)
COST_ROWS = (
    *(row.of("memory_mb") for row in MEMORY_ROWS),
    Row("Model, MB", lambda method: method.memory_mb.model),
    Row("CPU us a solve", lambda method: method.power.cpu_us_per_solve),
    Row("Watts", lambda method: method.power.watts),
    Row("uJ a solve", lambda method: method.power.joules_per_solve and 1e6 * method.power.joules_per_solve),
)
TICK_ROWS = (
    Row("Tick cost, us", lambda ticks: ticks.cost_us),
    Row("Lateness, us", lambda ticks: ticks.lateness_us),
    Row("Missed", lambda ticks: ticks.missed),
    Row("Loop, % CPU", lambda ticks: ticks.loop_cpu_percent),
    Row("Service, % CPU", lambda ticks: ticks.cpu_percent),
)
SERVICE_ROWS = (
    Row("Serial to I2C, ms", lambda loop: loop.serial_to_i2c_ms),
    Row("PSS of all processes, MB", lambda loop: loop.service_pss_mb),
)


def show(parts: Iterator[RenderableType]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str) and not console.is_terminal)


def report(results: Results) -> Iterator[RenderableType]:
    yield heading(results)
    if results.methods:
        yield _table("p50 / p99 / max", results.methods, LATENCY_ROWS)
        yield _table("Answers", results.methods, ACCURACY_ROWS)
        yield _table("Cost", results.methods, COST_ROWS)
        yield _power_note(results)
    if loop := results.loop:
        priority = "with" if loop.real_time_priority else "without"
        yield f"\nThe loop ran at {loop.rate_hz:.0f} Hz on {loop.outputs}, {priority} real-time priority."
        yield _table("p50 / p99 / max", _loads(results), TICK_ROWS)
        yield _table("", {"service": loop}, SERVICE_ROWS)
        yield _table("", _processes(loop), PROCESS_ROWS)
    for reason in dict.fromkeys(results.not_measured.values()):
        names = ", ".join(name for name, why in results.not_measured.items() if why == reason)
        yield f"Not measured ({names}): {reason.rstrip('.')}."
    yield Text(results.recommendation, style="bold")


def comparison(first: Results, second: Results) -> Iterator[RenderableType]:
    yield f"A: {heading(first)}"
    yield f"B: {heading(second)}"
    if (first.robot, first.limb, first.goal) != (second.robot, second.limb, second.goal):
        yield "They are of different robots, limbs or goals, so they solved different targets."
    table = _empty_table("", ["A", "B", "B / A"])
    figures_a, figures_b = dict(_figures(first)), dict(_figures(second))
    for subject, label in figures_a | figures_b:
        a, b = figures_a.get((subject, label)), figures_b.get((subject, label))
        if a is not None or b is not None:
            table.add_row(f"{subject}: {label}", _number(a), _number(b), f"{b / a:.2f}" if a and b is not None else "-")
    yield table


def heading(results: Results) -> str:
    machine = results.machine
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    limb = f", limb {results.limb}, goal {results.goal}" if results.limb else ""
    return (
        f"{results.robot}{limb}{', quick run' * results.quick}. "
        f"{machine.board}, {machine.cores} cores, {machine.system}. {machine.backend}; {versions}."
    )


def _power_note(results: Results) -> str:
    powers = [method.power for method in results.methods.values()]
    last = powers[-1]
    if last.watts is None:
        note = f"Power: {last.source.rstrip('.')}, so CPU time a solve stands in for it."
    else:
        note = f"Power: {last.source}. Joules are those above the idle {_number(last.idle_watts)} W."
    if speeds := [power.cpu_mhz for power in powers if power.cpu_mhz]:
        note += f" The processor ran at {min(speeds):.0f} MHz or more."
    if temperatures := [power.temperature_c for power in powers if power.temperature_c]:
        note += f" It reached {max(temperatures):.0f} C."
    return note


def _loads(results: Results) -> dict[str, Any]:
    loop = results.loop
    return {load: ticks for load in ("idle", "moving", "streaming", "flooded") if (ticks := getattr(loop, load, None))}


def _processes(loop: Loop | None) -> dict[str, Any]:
    memories = {"planner's process": loop.memory_mb, "loop's process": loop.loop_memory_mb} if loop else {}
    return {name: memory for name, memory in memories.items() if memory}


def _figures(results: Results) -> Iterator[tuple[tuple[str, str], float | None]]:
    groups: list[tuple[Mapping[str, Any], tuple[Row, ...]]] = [
        (results.methods, LATENCY_ROWS + ACCURACY_ROWS + COST_ROWS),
        ({f"loop {load}": ticks for load, ticks in _loads(results).items()}, TICK_ROWS),
        ({"service": results.loop} if results.loop else {}, SERVICE_ROWS),
        (_processes(results.loop), PROCESS_ROWS),
    ]
    for subjects, rows in groups:
        for name, subject in subjects.items():
            for label, figure in rows:
                if isinstance(value := figure(subject), Spread):
                    yield from (((name, f"{label}, p50"), value.p50), ((name, f"{label}, p99"), value.p99))
                else:
                    yield (name, label), value


def _table(corner: str, subjects: Mapping[str, Any], rows: tuple[Row, ...]) -> Table:
    """A line for each subject, so that seven methods fit a narrow terminal."""
    rows = tuple(row for row in rows if any(row.figure(subject) is not None for subject in subjects.values()))
    table = _empty_table(corner, [row.label for row in rows])
    for name, subject in subjects.items():
        table.add_row(name, *(_number(row.figure(subject)) for row in rows))
    return table


def _empty_table(corner: str, labels: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(corner, no_wrap=True)
    for label in labels:
        table.add_column(label.replace(", ", ",\n"), justify="right", overflow="fold")
    return table


def _number(value: Spread | float | None) -> str:
    if isinstance(value, Spread):
        return f"{_number(value.p50)}/{_number(value.p99)}/{'>' * value.cut_short}{_number(value.max)}"
    if value is None:
        return "-"
    if value >= 9999.5:
        return f"{value / 1000:.0f}k"
    return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 4):z.3g}"
