"""What tests in several folders share."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"  # third-party robot models and fixtures, which only some machines have
