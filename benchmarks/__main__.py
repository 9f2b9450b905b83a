"""Run the benchmarks one after another, then rewrite the tables of docs/benchmarks.md. `make bench` calls this."""

import argparse
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec

from benchmarks import manual
from benchmarks.report import RESULTS

LIKE_A_PI = ("footprint", "methods", "deadlines", "endurance", "wire")
WITH_PEERS = ("tick", "peers", "solver", "paths", "polynomial", "relaxations", "collisions", "walking", "dragging")
WITH_PEERS += ("features", "calibration")
METHODS = ("elastiq", "bench", "braccio", "--simulate", "--json", RESULTS / "methods.json")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--without-scipy", metavar="PYTHON", required=True, help="a Python that has only Elastiq")
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(LIKE_A_PI + WITH_PEERS)}; by default, all")
    options, failed = parser.parse_args(), []
    for name in options.names or LIKE_A_PI + WITH_PEERS:
        if name == "dragging" and not (
            shutil.which("chromium") and find_spec("playwright") and find_spec("websockets")
        ):
            print("== dragging: skipped; it needs Chromium, and the view and test extras")
            continue
        python = options.without_scipy if name in LIKE_A_PI else sys.executable
        began = time.monotonic()
        done = subprocess.run([python, "-m", *(METHODS if name == "methods" else [f"benchmarks.{name}"])], check=False)
        print(f"== {name}: {'failed' if done.returncode else 'done'} in {time.monotonic() - began:.0f} s", flush=True)
        failed += [name] * bool(done.returncode)
    manual.refresh()
    sys.exit(f"These failed, and their results are the old ones: {', '.join(failed)}" if failed else 0)


main()
