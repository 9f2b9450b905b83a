"""The README's figures: of each benchmark, the result that is least favourable to Elastiq."""

from benchmarks.cells import NOT_MEASURED, short, table
from benchmarks.report import load
from benchmarks.solver_tables import SUCCESS_TARGETS, bare_ratio


def headlines():
    methods = load("methods")
    tick, peers, solver, deadlines, footprint = (
        load(name)["figures"] for name in ("tick", "peers", "solver", "deadlines", "footprint")
    )
    rows = [
        ["A six-servo tick in the running service, bus aside", real_tick(methods["loop"])],
        ["Ticks run back to back, beside the ikpy and ServoKit libraries", beside_ikpy(tick)],
        [f"`Solver.solve`, on {len(peers)} robots", beside_peers(peers)],
        ["Reachable targets missed or answered wrongly", misses(solver["success"])],
        ["Ticks missed with the link flooded and every core busy", missed_ticks(deadlines[0])],
        ["The whole service", service(footprint)],
    ]
    about = methods["machine"]
    return table([f"On {about['board']}, {about['cores']} cores", ""], rows)


def real_tick(loop):
    def cost(load):
        if not (ticks := loop.get(load)):
            return f"{NOT_MEASURED.lower()} when {load}"
        return (
            f"{short(ticks['cost_us']['p50'])} us when {load} (the service uses {ticks['cpu_percent']:.1f} % of a core)"
        )

    return f"{cost('moving')}; {cost('streaming')}. Medians, at {loop['rate_hz']:.0f} Hz"


def beside_ikpy(tick):
    runs = [(path, each) for paths in tick.values() for path, each in paths.items()]
    path, worst = min(runs, key=lambda run: run[1]["with_planning_ratio"])
    return (
        f"{worst['with_planning_ratio']:.0f}x as fast, {'when streaming' if path == 'streamed' else 'on lines'}: "
        f"{short(worst['with_planning_us'])} us with planning, against {short(worst['ikpy_us'])} us"
    )


def beside_peers(peers):
    slowest_us = max(each["solvers"]["elastiq"][key] for each in peers.values() for key in ("cold_us", "warm_us"))
    checked = min(each["speed_up"][mode]["times"] for each in peers.values() for mode in ("cold", "warm"))
    batch = min(each["speed_up"]["batch"]["times"] for each in peers.values() if "batch" in each["speed_up"])
    bare = min(filter(None, map(bare_ratio, peers.values())))
    others = len({name for each in peers.values() for name in each["solvers"]}) - 1
    return (
        f"A mean of {slowest_us:.1f} us or less. {bare:.1f}x as fast as a closed formula's unchecked call, "
        f"{checked:.1f}x the fastest of {others} other solvers at the same job, and {batch:.1f}x in batches"
    )


def misses(runs):
    wrong = sum(each["missed"] + each["wrong"] for each in runs.values())
    return f"{wrong} of {SUCCESS_TARGETS * len(runs):,}, half of them in awkward poses"


def missed_ticks(loop):
    flooded, priority = loop["flooded"], "with" if loop["real_time_priority"] else "without"
    return (
        f"{flooded['missed']} of {flooded['cost_us']['count']:,} at {loop['rate_hz']:.0f} Hz, "
        f"{priority} real-time priority; a process that only sleeps missed {min(loop['bare_missed'])} meanwhile"
    )


def service(footprint):
    services = [each for each in footprint["service"].values() if "alone_mb" in each]
    memory_mb, ready_s = (max(each[key] for each in services) for key in ("alone_mb", "ready_s"))
    first = footprint["first_compile"]
    return (
        f"{memory_mb:.0f} MB, and ready in {ready_s:.2f} s. "
        f"Its first start compiles, for {first['ready_s']:.0f} s and in {first['peak_mb']:.0f} MB"
    )
