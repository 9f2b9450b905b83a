"""`Solver.solve_many`: a stack of targets, shared among threads."""

import math
import os
from collections.abc import Callable

import numpy as np

from elastiq.arrays import Floats
from elastiq.errors import InputError
from elastiq.ik.search.method import Method, Solutions, unfilled_solutions
from elastiq.ik.targets import refusal
from elastiq.native.once import IMPORTING

_ROWS_PER_TASK = 2048


def solve_stack(method: Method, stack: Floats, start_rows: Floats, joints: int, threads: int | None) -> Solutions:
    count = len(stack)
    rows, found = stack.reshape(count, math.prod(stack.shape[1:])), unfilled_solutions(count, joints)

    def solve_part(first: int) -> None:
        part = slice(first, min(first + _ROWS_PER_TASK, count))
        own = Solutions(found.q[part], found.solved[part], found.sweeps[part])
        if (index := first + method.search(rows[part], start_rows[part], own)) < part.stop:
            raise refusal(stack[index], f"Target {index}")
        if np.count_nonzero(own.solved) < len(own.solved):
            own.q[~own.solved] = np.nan

    _on_threads(solve_part, range(0, count, _ROWS_PER_TASK), threads)
    return found


def _on_threads(task: Callable[[int], None], items: range, threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, or None for one a core; got {threads}.")
    if len(items) <= 1 or (threads := threads or os.cpu_count()) == 1:
        for item in items:
            task(item)
        return
    with IMPORTING:
        from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(task, items))
