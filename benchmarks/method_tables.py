"""The tables of the solver's other methods, and of its paths."""

from benchmarks.cells import judged, short, table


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
