"""What tests in several folders share."""

import os
from pathlib import Path

import elastiq

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"  # third-party robot models and fixtures, which only some machines have
QUICK = bool(os.environ.get("ELASTIQ_QUICK"))  # as in `make test`


def sized(whole, quick):
    """A seeded sample, or its size. What is asked of each member must not depend on it."""
    return quick if QUICK else whole


def kernel_modules():
    """The name of each module that becomes a library."""
    package = Path(elastiq.__path__[0])
    sources = [path for path in sorted(package.rglob("*.py")) if b"\n@entry(" in path.read_bytes()]
    return [".".join(path.relative_to(package.parent).with_suffix("").parts) for path in sources]
