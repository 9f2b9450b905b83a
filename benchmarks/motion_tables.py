"""The tables of collisions and of walking."""

from benchmarks.cells import judged, share, short, table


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


def calibration(figures):
    steps = {"The dialogue": figures["dialogue_mm"], "The fit": figures["fit_mm"]}
    return table(
        ["After", f"Mean error, over {len(figures['fit_mm'])} seeds"],
        [[step, f"{min(means_mm):.1f} to {max(means_mm):.1f} mm"] for step, means_mm in steps.items()],
    )
