"""Keeps the fuzzer's harness working, and splices its seeds a little on every run."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.fuzz_wire import SEEDS, exercise, exercise_parser

LINES = [line for seed in SEEDS for line in seed.splitlines(keepends=True)]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(SEEDS + LINES) | st.binary(max_size=4), max_size=12))
def test_no_input_crashes_or_wedges_a_link(pieces):
    exercise_parser(b"".join(pieces))
    exercise(b"".join(pieces))
