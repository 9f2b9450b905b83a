"""Made-up results."""

from elastiq.bench.results import Loop, Machine, Memory, Method, Power, Results, Spread, Ticks


def method(latency_us=2.0, success=1.0, rounded_mm=1.0, **power):
    latency = Spread.of([latency_us])
    return Method(
        *(latency, latency, Spread(*[40_000.0] * 4, count=1, cut_short=True), success, success, 0.01),
        *(
            Spread.of([0.001]),
            Spread.of([rounded_mm]),
            Memory(150.0, 60.0, 151.0, 0.0, 0.25),
            Power(latency_us, **power),
        ),
    )


def loop(missed=0):
    ticks = Ticks(Spread.of([20.0]), Spread.of([60.0]), Spread.of([1.0]), missed, 0.5)
    return Loop(50.0, "emulated boards", False, ticks, ticks, ticks, 9e3, Spread.of([11.0]), Memory(150, 90, 150, 0))


def results(loop=None, robot="desk", **methods):
    machine = Machine("Raspberry Pi 5 Model B", "Linux aarch64", 4, 4096, "Numba", {"python": "3.11.2"})
    return Results(robot=robot, limb="arm", goal="position", quick=False, machine=machine, methods=methods, loop=loop)
