"""Rewrite the figures of the README and the manual from the saved results: `python -m benchmarks.manual`."""

import re
from pathlib import Path

from benchmarks.cells import NOT_MEASURED, judged, machine, short, table
from benchmarks.headlines import headlines
from benchmarks.report import RESULTS, load
from benchmarks.solver_tables import costs, peers, success
from elastiq.hardware.timing import burst_s, highest_rate_hz

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
PATHS = {"star": "Long lines", "drawing": "Short lines", "streamed": "A streamed target a tick"}
WAYS = {
    "socket_1024_in_flight": "The socket, 1,024 bytes in flight",
    "pty_127_in_flight": "A pty, 127 bytes in flight",
    "pty_line_by_line": "A pty, awaiting each `ok`",
    "client_send_socket": "`Client.send`, the socket",
    "client_line_socket": "`Client.line`, the socket",
    "client_send_pty": "`Client.send`, a pty",
    "client_line_pty": "`Client.line`, a pty",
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


def relaxations(figures):
    return table(
        ["Robot", "Relaxation", "Solved", "Sweeps", "Time, us", "In hybrid solves", "Near start, us", "Refusal"],
        [
            [
                robot,
                f"`{name}`",
                judged(f"{100 * each['solved']:.1f} %", each["solved"] >= 0.995),
                f"{each['sweeps']:.0f}",
                short(each["mean_us"]),
                judged(short(each["hybrid_solves"]), each["hybrid_solves"] <= 3000),
                short(each["near_start_us"]),
                judged(f"{each['refusal_means']:.0f}x", each["refusal_means"] <= 50),
            ]
            for robot, ways in figures.items()
            for name, each in ways.items()
        ],
    )


def polynomial(figures):
    def accuracy(name, each):
        solved = judged(f"{100 * each['solved']:.3f} %", each["solved"] >= 0.99)
        return [
            name,
            judged(f"{each['fit_s']:.2g} s", each["fit_s"] < 5),
            solved,
            *map(short, (each["mean_mm"], each["worst_mm"])),
        ]

    def speed(name, call, each):
        ratio = each["mean_us"] / each["hybrid_mean_us"]
        return [
            name,
            call,
            judged(f"{100 * each['solved']:.2f} %", each["solved"] >= 0.99),
            short(each["mean_us"]),
            judged(f"{ratio:.2f}x", ratio <= 2),
            *(judged(f"{each[key]:.2f}x", each[key] <= 1.5) for key in ("p99_medians", "timed_once_p99_medians")),
        ]

    def against_jax(count):
        times = dict(figures["published"][f"us_a_pose_with_{count}_a_call"])
        own = times.pop("Elastiq")
        best = [min((us for key, us in times.items() if way in key), default=None) for way in ("device", "NumPy")]
        return [f"{count:,} a call", short(own), *(f"{short(us)} ({us / own:.1f}x)" if us else "" for us in best)]

    calls, robots = {"cold": "`solve`", "warm": "`solve`, with a start", "track": "`track`"}, figures["robots"]
    tables = (
        table(
            ["Chain and goal", "Fit", "Solved", "Mean miss, mm", "Worst, mm"],
            [accuracy(*each) for each in robots.items()],
        ),
        table(
            [
                "Chain and goal",
                "Call",
                "Solved",
                "Mean, us",
                "Over the hybrid's",
                "p99 over median",
                "The same, timed once",
            ],
            [speed(name, call, each[key]) for name, each in robots.items() for key, call in calls.items()],
        ),
        table(
            ["The published model, us a pose", "Elastiq", "JAX, arrays kept on its device", "JAX, NumPy in and out"],
            [against_jax(count) for count in (1, 1000)],
        ),
    )
    return "\n".join(tables)


def collision_commands(figures):
    return table(
        ["Preset", "Commands accepted", "Refused as touching", "Ticks", "Ticks that collide", "Clear poses accepted"],
        [
            [
                name,
                *(f"{each[key]:,}" for key in ("accepted", "blocked", "ticks")),
                judged(str(each["colliding"]), not each["colliding"]),
                share(each["clear_poses_accepted"], each["clear_poses"], 0.99),
            ]
            for name, each in figures.items()
        ],
    )


def collision_meshes(figures):
    return table(
        ["Arm", "Answers that touch an obstacle", "Clear poses accepted", "Poses accepted whose links touch"],
        [
            [
                name,
                judged(f"{each['touching']} of {each['answers']:,}", not each["touching"]),
                share(each["clear_poses_accepted"], each["clear_poses"], 0.0),
                judged(str(each["touching_poses_accepted"]), not each["touching_poses_accepted"]),
            ]
            for name, each in figures.items()
        ],
    )


def collision_routes(figures):
    def beside(each, key):
        ratio = each[key] / each["median_us"]
        return judged(f"{short(each[key])} us, {ratio:.1f}x", ratio >= 10)

    return table(
        ["Arm", "OMPL's checks", "Found, of OMPL's", "Elastiq", "OMPL, simplified", "OMPL's search alone", "Length"],
        [
            [
                name,
                checks,
                share(each["both_found"], each["peer_found"], 0.99),
                f"{short(each['median_us'])} us",
                beside(each, "peer_simplified_median_us"),
                beside(each, "peer_median_us"),
                judged(f"{each['mean_rad'] / each['peer_mean_rad']:.2f}", each["mean_rad"] <= each["peer_mean_rad"]),
            ]
            for name, peers in figures.items()
            for checks, each in peers.items()
        ],
    )


def walking(figures):
    def ratio(value):
        return judged(f"{value:.2f}", abs(value - 1) <= 0.15)

    def mishaps(each):
        found = {"fall": each["fell"], "alarm": each["alarm"], "limit": each["broken_limits"]}
        found["collision"] = each["least_gap_mm"] <= 0
        return judged(", ".join(name for name, seen in found.items() if seen) or "none", not any(found.values()))

    def trot(label, runs, least):
        speeds, falls = [each["lengths_a_second"] for each in runs], sum(each["fell"] for each in runs)
        span = " to ".join(dict.fromkeys(f"{speed:.2f}" for speed in (min(speeds), max(speeds))))
        tilt = f"{max(each['most_tilt_deg'] for each in runs):.1f}°"
        return [label, judged(span, min(speeds) >= least), tilt, judged(f"{falls} of {len(runs)}", not falls)]

    tick, memory_mb = figures["tick"], figures["memory"]["alone_mb"]
    random = [
        [name, f"{each['seconds']:.0f} s, {each['metres']:.1f} m", mishaps(each)]
        + [ratio(each["speed_ratio"]), ratio(each["turn_ratio"])]
        for name, each in figures["random"].items()
    ]
    trots = [
        trot("As its file says", figures["trots"]["as_written"], 1.0),
        trot("Masses, friction and servos off", figures["trots"]["unlike_the_file"], 0.0),
    ]
    slopes = [
        [
            name,
            *(
                judged(f"{each[key]:.1f}°", each[key] <= most)
                for key, most in (("standing_deg", 2), ("walking_deg", 4))
            ),
        ]
        for name, each in figures["slopes"].items()
    ]
    costs = [
        judged(f"{short(tick[f'{name}_us'])} us, 1/{tick[f'{name}_ratio']:.0f}", tick[f"{name}_ratio"] >= 100)
        for name in ("tick", "with_planning")
    ]
    return "\n".join(
        [
            table(["Random commands", "Walked", "Mishaps", "Speed, of that reported", "Turn rate, likewise"], random),
            table(["SpotMicro's full trot", "Lengths a second", "Most tilt", "Falls"], trots),
            table(["On a slope of 10°", "Most tilt, standing", "Walking"], slopes),
            table(
                [
                    "A hexapod's tick in ikpy and ServoKit",
                    "Elastiq's",
                    "With its share of planning",
                    "Service's memory",
                ],
                [[f"{short(tick['ikpy_us'])} us", *costs, judged(f"{memory_mb:.1f} MB", memory_mb <= 60)]],
            ),
        ]
    )


def share(part, whole, least):
    return judged(f"{part:,} of {whole:,}", part >= least * whole)


def paths(figures):
    followed = [
        [robot, f"{each['followed']} of {each['paths']}", judged(f"{short(times)}x", times <= 20)]
        for robot, each in figures["paths"].items()
        for times in [each["mean_times_one_by_one"]]
    ]
    steps = [
        [
            robot,
            f"{short(each['us'])} us",
            judged(f"1/{each['times_quicker']:.0f}", each["times_quicker"] >= 50),
            "{} out and {} back, of {}".format(*each["ends_1_mm_further_than_pink"], each["pushes"]),
        ]
        for robot, each in figures["steps"].items()
    ]
    every = [
        [
            robot,
            f"{each['found']:,} of {each['eaik_answers']:,}",
            *(f"{short(each[key])} us" for key in ("us", "eaik_us")),
        ]
        for robot, each in figures["every"].items()
    ]
    keys = "with_obstacles", "refusal", "refusal_and_its_reason"
    calls = [[robot, *(short(each[key]) for key in keys)] for robot, each in figures["calls"].items()]
    return "\n".join(
        [
            table(["`solve_path`", "Paths followed", "Mean time, over solving one by one"], followed),
            table(["`step`", "A call", "Of pink's time", "Pushes that end 1 mm further off than pink's"], steps),
            table(["`solve_all`", "eaik's answers found", "A call", "eaik"], every),
            table(["In solves' time", "`with_obstacles`", "A refusal", "With its reason"], calls),
        ]
    )


TABLES = {make.__name__: make for make in (tick, footprint, deadlines, wire, walking, endurance, methods, relaxations)}
TABLES |= {make.__name__: make for make in (polynomial, collision_commands, collision_meshes, collision_routes)}
TABLES |= {make.__name__: make for make in (paths, peers, success, costs, loop, dragging)}
# The file and the key of each table that does not have a file of its own name, with its "figures".
SOURCES = {
    "methods": ("methods", "methods"),
    "loop": ("methods", "loop"),
    "success": ("solver", "figures"),
    "costs": ("solver", "figures"),
}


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


def block_text(name):
    if name in ("headlines", "bus"):
        return headlines() if name == "headlines" else bus()
    source, key = SOURCES.get(name, (name, "figures"))
    if not (RESULTS / f"{source}.json").exists():
        return f"{NOT_MEASURED}.\n"
    saved = load(source)
    return TABLES[name](saved[key]) + machine(saved)


def refreshed(text):
    return BLOCK.sub(lambda block: block[1] + block_text(block[2]) + block[3], text)


def refresh():
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    refresh()
