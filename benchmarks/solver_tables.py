"""The tables of docs/solver.md that come from `benchmarks.peers` and `benchmarks.solver`."""

from benchmarks.cells import short, table

SUCCESS_TARGETS = 50_000  # of each kind, for each robot
HELD_OUT = ("xarm7", "z1", "hyq-leg")


def bare_ratio(robot):
    """The quickest closed form's unchecked call, over the slower of Elastiq's two. None if no closed form applies."""
    ours = robot["solvers"]["elastiq"]
    bare_us = [each["bare_us"] for each in robot["solvers"].values() if "bare_us" in each]
    return min(bare_us) / max(ours["cold_us"], ours["warm_us"]) if bare_us else None


def peers(figures):
    def beside(robot, mode):
        ours = f"{robot['solvers']['elastiq'][f'{mode}_us']:.2f}"
        if not (peer := robot["speed_up"].get(mode)):
            return [ours, "-"]
        return [ours, f"{peer['over']} {robot['solvers'][peer['over']][f'{mode}_us']:.1f}, {peer['times']:.1f}x"]

    def row(name, robot):
        cold, warm, batch = (beside(robot, mode) for mode in ("cold", "warm", "batch"))
        ours, bare = robot["solvers"]["elastiq"], bare_ratio(robot)
        solved = f"{100 * min(ours['cold_success'], ours['warm_success']):g} %"
        return [name + "\\*" * (name in HELD_OUT), solved, *cold, *warm, *batch, f"{bare:.1f}x" if bare else "-"]

    heading = ["Robot", "Solved", "No start", "Fastest peer", "Warm", "Fastest peer", "`solve_many`", "Fastest batch"]
    return table([*heading, "Over a bare call"], [row(*each) for each in figures.items()])


def success(figures):
    runs, ball = figures["success"], figures["obstacle"]
    robots = dict.fromkeys(name.split()[0] for name in runs)
    rows = [
        [robot, sum(each["missed"] + each["wrong"] for each in both), *(f"{each['sweeps']:.1f}" for each in both)]
        for robot in robots
        for both in [(runs[f"{robot} uniform"], runs[f"{robot} awkward"])]
    ]
    beside_a_ball = [f"{ball['targets']:,}", ball["missed"], ball["colliding"], f"{short(ball['us'])} us"]
    return "\n".join(
        [
            table(["Robot", "Missed or wrong", "Mean sweeps, uniform", "Mean sweeps, awkward"], rows),
            table(["A Panda's targets beside a ball", "Missed", "Colliding", "A target"], [beside_a_ball]),
        ]
    )


def costs(figures):
    sweep, cores, calls = figures["sweep"], figures["cores"], figures["calls"]
    labels = {"solve a list": "`solve`, given a list", "solve with an aim": '`solve`, with `aim="manipulability"`'}
    return "\n".join(
        [
            table(["Joints", *sweep], [["Microseconds a sweep", *(f"{us:.2f}" for us in sweep.values())]]),
            table(["On a Panda", "Microseconds"], [[label, short(calls[name])] for name, label in labels.items()]),
            table(["Threads", *cores], [["`solve_many`, UR5 targets a second", *map(short, cores.values())]]),
        ]
    )
