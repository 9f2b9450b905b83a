"""Saving a benchmark's figures beside the machine and the versions that gave them."""

import json
from pathlib import Path

from elastiq.bench.machine import describe_machine
from elastiq.bench.results import to_json
from elastiq.files import write_atomically

RESULTS = Path(__file__).parent / "results"


def save(name, figures, packages=()):
    RESULTS.mkdir(exist_ok=True)
    write_atomically(RESULTS / f"{name}.json", to_json({"machine": describe_machine(packages), "figures": figures}))


def show(figures):
    print(to_json(figures).decode())


def load(name):
    return json.loads((RESULTS / f"{name}.json").read_text())
