"""The service's tables: its tick, footprint, deadlines and wire, and the bus."""

from benchmarks.cells import NOT_MEASURED, judged, short, table
from elastiq.hardware.timing import burst_s, highest_rate_hz

PATHS = {"star": "Long lines", "drawing": "Short lines", "streamed": "A streamed target a tick"}


WAYS = {
    "socket_1024_in_flight": "The socket, 1,024 bytes in flight",
    "pty_127_in_flight": "A pty, 127 bytes in flight",
    "pty_line_by_line": "A pty, awaiting each `ok`",
    "client_send_socket": "`Client.send`, the socket",
    "client_line_socket": "`Client.line`, the socket",
    "client_send_pty": "`Client.send`, a pty",
    "client_line_pty": "`Client.line`, a pty",
    "client_stream_socket": "`Client.stream`, the socket",
    "client_stream_pty": "`Client.stream`, a pty",
}


def tick(figures):
    def cell(each, name):
        return judged(f"{short(each[f'{name}_us'])} us, 1/{each[f'{name}_ratio']:.0f}", each[f"{name}_ratio"] >= 100)

    return table(
        ["Robot", "Path", "ikpy and ServoKit", "Elastiq's tick", "With its share of planning"],
        [
            [robot, PATHS[path], f"{short(each['ikpy_us'])} us", cell(each, "tick"), cell(each, "with_planning")]
            for robot, paths in figures.items()
            for path, each in paths.items()
        ],
    )


def footprint(figures):
    def under(label, value, most, unit, beside=""):
        return [label, f"{most:g}{unit}", judged(f"{short(value)}{unit}{beside}", value <= most)]

    services, commands, first = dict(figures["service"]), dict(figures["commands"]), figures["first_compile"]
    bare, answer, rows = services.pop("import numpy"), services.pop("first answer"), []
    numpy = commands.pop("import numpy")

    def ready(label, each):
        beside = f" ({1000 * each['ready_s']:.0f} against {1000 * bare['ready_s']:.0f} ms)"
        return under(f"{label}, over `import numpy`", each["ready_ratio"], 3, "x", beside)

    for robot, each in services.items():
        alone = f" ({short(each['alone_mb'])} MB with no page shared with another program)"
        rows += [
            under(f"{robot}: CPU at rest, of one core", each["idle_cpu_percent"], 1, " %"),
            under(f"{robot}: PSS of all {each['processes']} processes", each["pss_mb"], 60, " MB", alone),
            ready(f"{robot}: ready", each),
        ]
    rows += [ready("A fresh process's first answer", answer)]
    rows += [under("First compile: time", first["ready_s"], 30, " s")]
    rows += [under("First compile: peak memory", first["peak_mb"], 350, " MB")]
    for name, each in commands.items():
        beside = f" ({1000 * each['seconds']:.0f} against {1000 * numpy['seconds']:.0f} ms), "
        beside += judged("loads Numba", False) if each["loads_numba"] else "no Numba"
        rows.append(under(f"`{name}`, over `import numpy`", each["ratio"], 3, "x", beside))
    return table(["Figure", "At most", "Measured"], rows)


def spread(figure, scale=1.0):
    longest = ">" * figure["cut_short"] + short(scale * figure["max"])
    return f"{short(scale * figure['p50'])} / {short(scale * figure['p99'])} / {longest}"


def deadlines(loops):
    return table(
        [
            "Rate",
            "Real-time priority",
            "Lines a second",
            "Ticks",
            "Missed",
            "By a bare process on each core",
            "p99 gap",
            "Lateness, ms",
            "Wire to bus, ms",
        ],
        [
            [
                f"{loop['rate_hz']:.0f} Hz",
                "yes" if loop["real_time_priority"] else "no",
                short(loop["flood_lines_per_s"]),
                loop["flooded"]["cost_us"]["count"],
                loop["flooded"]["missed"],
                ", ".join(map(str, loop["bare_missed"])),
                f"{loop['flooded']['gap_periods']['p99']:.3f} periods",
                spread(loop["flooded"]["lateness_us"], 1e-3),
                spread(loop["serial_to_i2c_ms"]),
            ]
            for loop in loops
        ],
    )


def wire(figures):
    lines, hold = dict(figures["lines"]), figures["hold"]
    rows = [["`Client.status`", f"{lines.pop('client_status_us')} us"]]
    rows += [[WAYS[way], f"{short(each['line_us'])} us, {each['times_115200_baud']}x"] for way, each in lines.items()]
    worst = f"slower by tick {hold['slower_on_tick']['max']}, in all of {hold['trials']} trials"
    rows += [["`!` behind 160 kB of arcs", worst]]
    for name, each in figures["check"].items():
        rows += [
            [f"`elastiq check`, lines: {int(name.split('_')[0]):,}", f"{each['seconds']} s, {each['rss_mb']:.0f} MB"]
        ]
    return table(["Measure", "Result"], rows)


def endurance(day):
    first_mb, *_, last_mb = day["hourly_rss_mb"]
    return table(
        ["Hours", "Ticks", "Lines", "RSS after the first hour", "After the last"],
        [[day["hours"], short(day["ticks"]), short(day["lines"]), f"{first_mb} MB", f"{last_mb} MB"]],
    )


def methods(figures):
    return table(
        ["Method", "Cold, us", "Tracking, us", "Unreachable, us", "Solved", "Error, mm", "With PWM", "RSS"],
        [
            [
                f"`{name}`",
                *(spread(each[f"{kind}latency_us"]) for kind in ("", "tracking_", "unreachable_")),
                f"{100 * each['success']:.1f} % of {each['tip_error_mm']['count']}",
                f"{each['tip_error_mm']['p50']:.2g}",
                f"{each['rounded_tip_error_mm']['p50']:.2g}",
                f"{each['memory_mb']['rss']:.0f} MB",
            ]
            for name, each in figures.items()
        ],
    )


def loop(figures):
    loads = [(name, figures.get(name)) for name in ("idle", "moving", "streaming", "flooded")]
    return table(
        ["The Braccio's loop", "A tick, us", "Lateness, us", "The whole service, % of a core"],
        [
            [name, spread(each["cost_us"]), spread(each["lateness_us"]), short(each["cpu_percent"])]
            if each
            else [name, NOT_MEASURED, "", ""]
            for name, each in loads
        ],
    )


def dragging(figures):
    return table(
        ["Robot", "Ticks", "Missed", "Longest gap"],
        [
            [f"`{name}`", each["ticks"], each["missed_ticks"], f"{each['longest_gap_ms']:.1f} ms"]
            for name, each in figures.items()
        ],
    )


def cost(figures):
    scale, unit = (1000, "ms") if figures["wall_s"] < 0.1 else (1, "s")
    wall, cpu = (short(scale * figures[key]) for key in ("wall_s", "cpu_s"))
    return f"{wall} / {cpu} {unit}, {figures['peak_mb']:.0f} MB"


def features(figures):
    def cells(cases):
        return [*(cell for name, each in cases.items() for cell in (name, cost(each))), "", ""][:4]

    heading = ["Feature", "Small input", "Wall / CPU, peak", "Large input", "Wall / CPU, peak"]
    return table(heading, [[feature, *cells(cases)] for feature, cases in figures.items()])


def bus():
    """Calculated, by the functions with which the service refuses a rate."""

    def cells(spans, clock_hz):
        bursts = [(channels, clock_hz) for channels in spans]
        return f"{1000 * sum(burst_s(*each) for each in bursts):.2f} ms", f"{int(highest_rate_hz(bursts))} Hz"

    wirings = {
        "6": [6],
        "12 on neighbouring channels": [12],
        "12 across 15 channels, as on the `spotmicro`": [15],
        "18, nine on each of two boards": [9, 9],
    }
    return table(
        ["Servos", "Bus time at 100 kHz", "Highest rate", "Bus time at 400 kHz", "Highest rate"],
        [[label, *cells(spans, 100e3), *cells(spans, 400e3)] for label, spans in wirings.items()],
    )
