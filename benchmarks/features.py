"""Each feature that no other benchmark covers, on a small input and a large: `python -m benchmarks.features [WORD...]`.

With words, it runs only the features that have one of them in their name, and saves nothing.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import feature_calls as calls
from benchmarks import feature_inputs as inputs
from benchmarks.collisions import models
from benchmarks.report import save
from benchmarks.service_tables import cost
from elastiq.bench import fresh
from elastiq.files import cache_folder
from elastiq.service.spawn import simulated_service

ROOT, KERNELS = Path(__file__).absolute().parents[1], cache_folder() / "kernels"
AGAIN_BELOW_S = 4.0  # a first run may have filled a cache. A longer one is repeated only if it compiled
URDFS = {
    "Z1": ("z1_description/urdf/z1.urdf", "link06"),
    "xArm 7": ("xarm_description/urdf/xarm7.urdf", "link7"),
    "PR2": ("pr2_description/urdf/pr2.urdf", "r_wrist_roll_link"),
}
# A child's peak memory starts from its parent's, so the parent must be a bare Python.
TIMER = """
import json, os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
wall_s, cpu_s = time.perf_counter() - began, used.ru_utime + used.ru_stime
print(json.dumps({"wall_s": wall_s, "cpu_s": cpu_s, "peak_mb": used.ru_maxrss / 1024}))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run_command(arguments, status):
    Path("new.toml").unlink(missing_ok=True)
    line = [sys.executable, "-I", "-S", "-c", TIMER, sys.executable, "-m", "elastiq", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def command(*arguments, status=0):
    return partial(run_command, arguments, status)


def sent(job, status=0):
    """A job that moves before its M17 is refused there, which leaves the time taken to read it ahead."""

    def run():
        with simulated_service("arm6.toml", "--socket", "send.sock"):
            return run_command(["send", job, "--to", "send.sock"], status)

    return run


def called(feature, *arguments):
    return partial(fresh.call, calls.measure, feature, *arguments)


def served(feature, *arguments, robot="arm6"):
    return partial(fresh.call, calls.measure_served, feature, Path(f"{robot}.toml").absolute(), *arguments)


def sized(unit, sizes, case):
    return {f"{size:,} {unit.removesuffix('s') if size == 1 else unit}": case(size) for size in sizes}


def urdf(name):
    path, tip = URDFS[name]
    return models() / "example-robot-data/robots" / path, tip


def commands():
    def init(name):
        path, tip = urdf(name)
        return command("init", "new.toml", "--urdf", path, "--tip", tip)

    def job(count, **options):
        return inputs.write_job(Path(f"job_{count}_{len(options)}.nc"), count, **options)

    def drawing(count, placed):
        return inputs.write_drawing(Path(f"drawing_{count}_{placed}.nc"), count, placed)

    def solve(count, unreachable=0.0):
        targets = inputs.write_targets(Path(f"targets_{count}_{unreachable}.csv"), count, unreachable)
        return command("solve", "arm6", targets, "-o", "answers.csv", status=1)  # some are never solved

    def animation(suffix, keys, *options):
        return command("check", "arm6", inputs.write_animation(Path(f"keys_{keys}.{suffix}"), keys), *options)

    def fit_links(count):
        points = inputs.write_measurements(Path(f"points_{count}.csv"), count)
        return command("calibrate", "arm6.toml", "--fit", points, "--dry-run")

    return {
        "`init`": {
            "`--lengths`": command("init", "new.toml", "--lengths", "65,110,95,70"),
            "`--preset hexapod`": command("init", "new.toml", "--preset", "hexapod"),
        },
        "`init --urdf`": {name: init(name) for name in ("Z1", "xArm 7")},
        "`calibrate --fit`": sized("points", (20, 200), fit_links),
        "`servo release`": {"emulated": command("servo", "release", "--simulate")},
        "`check`, a drawing": sized("points", (100, 50_000), lambda n: command("check", "pen.toml", drawing(n, True))),
        "`check --trace`": sized(
            "lines", (100, 20_000), lambda n: command("check", "arm6", job(n), "--trace", "t.csv")
        ),
        "`check --plot`": sized("lines", (100, 20_000), lambda n: command("check", "arm6", job(n), "--plot", "p.png")),
        "`check`, a CSV": sized("keys", (30, 50_000), partial(animation, "csv")),
        "`check`, from Blender": sized("keys", (30, 50_000), lambda n: animation("json", n, "--unit", "deg")),
        "`reach`": {
            "`eezybotarm`": command("reach", "eezybotarm"),
            "`arm6`": command("reach", "arm6", "--height", "30"),
        },
        "`reach`, with a job": sized(
            "points", (100, 20_000), lambda n: command("reach", "pen.toml", drawing(n, False))
        ),
        "`solve`": {"1 target": command("solve", "arm6", 180, 20, 90)} | sized("targets", [100_000], solve),
        "`solve`, half moved outward": sized("targets", (100, 10_000), lambda n: solve(n, 0.5)),
        "`fit`": {f"`{name}`": command("fit", name, "-o", "fitted.model") for name in ("mearm", "arm6")},
        "`send`, up to its first line": sized("lines", (100, 500_000), lambda n: sent(job(n, first="G1 X200"), 1)),
        "`send`, with the motion": sized("lines", [2000], lambda n: sent(job(n, step_mm=0.05))),
        "`demo`, with the motion": {"`arm6`": command("demo", "arm6")},
    }


def library():
    return {
        "`load_robot`": {f"`{name}`": called(calls.load_robot, Path(f"{name}.toml")) for name in ("arm6", "hexapod")},
        "`Chain.from_urdf`": {name: called(calls.read_urdf, *urdf(name)) for name in ("Z1", "PR2")},
        "`Chain.forward`": sized("poses", (1, 100_000), partial(called, calls.forward)),
    }


def wire():
    def stored(count):
        inputs.write_job(Path(f"programs/job{count}.gcode"), count)
        return served(calls.run_stored, f"job{count}")

    return {
        "`Client.status`": {
            "100, `arm6`": served(calls.status, 100),
            "100, `hexapod`": served(calls.status, 100, robot="hexapod"),
        },
        "`Client.pose`": sized("poses", (1, 100), partial(served, calls.poses)),
        "`Client.arc`": sized("arcs", (1, 50), partial(served, calls.arcs)),
        "`Client.line`, refused": {"near": served(calls.refusal, 0.08), "far": served(calls.refusal, 2.0)},
        "A held jog key, to the edge": {"out": served(calls.jog_key, "X1000"), "in": served(calls.jog_key, "X-1000")},
        "`Client.stream`, sliding, 2 s": {
            "in reach": served(calls.sliding, (0.0, 0.04, 0.0)),
            "into the base": served(calls.sliding, (-0.2, 0.02, -0.05)),
        },
        "`Client.play`, until queued": sized("keys", (30, 50_000), lambda n: served(calls.play, *inputs.swaying(n))),
        "`Client.run`, until it starts": sized("lines", (100, 50_000), stored),
        "`Client.set_frame`": {"1 frame": served(calls.set_frame)},
        "`Client.walk`, the first": {"`hexapod`": served(calls.first_step, robot="hexapod")},
        "`teach`, saving": sized("poses", (1, 20), partial(served, calls.save_pose, robot="pen")),
    }


def warmed(run):
    before = set(KERNELS.glob("*.so"))
    first = run()
    if first["wall_s"] < AGAIN_BELOW_S or set(KERNELS.glob("*.so")) != before:
        return min(first, run(), key=lambda figures: figures["wall_s"])
    return first


def main():
    words, figures = sys.argv[1:], {}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        inputs.write_robots(Path())
        for feature, cases in (commands() | library() | wire()).items():
            if not words or any(word in feature for word in words):
                figures[feature] = {name: warmed(run) for name, run in cases.items()}
                print(feature, *(f"{name}: {cost(each)}" for name, each in figures[feature].items()), sep=" | ")
    if not words:
        save("features", figures)


if __name__ == "__main__":
    main()
