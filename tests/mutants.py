"""Break the guard, the state table and the logic of jobs and stops in every small way. The tests must notice each.

Run it with `make mutants`; arguments such as `jobs` choose modules. Each mutant lives in memory in a forked process,
and meets only the tests that run the line it changes. Kernels run as plain Python.
"""

import ast
import copy
import importlib
import logging
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

TESTS = Path(__file__).parent
TABLES = {"elastiq.realtime.guard": "service/test_guard.py", "elastiq.realtime.states": "service/test_states.py"}
# The functions and constants to break, if not all of them. Their tests are in tests/control.
LOGIC = {
    "elastiq.control.jobs": "",
    "elastiq.control.remote": "",
    "elastiq.control.supervisor": """aside hold apply_hold resume cancel_jog release reset emergency_stop halt _stop
        _end_jobs _latch alarm_for require_no_alarm unlock other_drives take_turn is_driven refuse leave""",
    "elastiq.control.controller": """LONG_SILENCE_S poll _mind_host _take_news _read_snapshot enable wind_down
        _park_unasked""",
    "elastiq.control.mover": "forget_plans submit park_and_release stream plan",
    "elastiq.realtime.machine": """SERVOS_HALT_S LONG_STALL_S PLANNER_TIMEOUT_S tick halt unreported_fault _read_mail
        _turn _watch_stop_input _watch_planner _after_stall _stop _release _note_fault""",
    "elastiq.gcode.host": "step _drive",
}
KERNELS = {"elastiq.realtime.mailbox": "_write _read _post _take _publish _fetch"}
# How those mutants begin that do the same as the code, only more slowly.
EQUIVALENT = {
    "remote: free >= 0": "at 0 both answers are 0",
    "controller: if True: self.spins.mind(self.clock())": "it has nothing to mind",
    "machine: if True: stops = urgent": "the word says what it said before",
    "machine: if True: walking = self._walking": "at rest, the robot is put where it is",
    "machine: self._mail.first_row if False": "that is the same row",
    "machine: if True: self._turn()": "it has nothing to turn",
    "machine: if True: self._switch()": "it has nothing to switch",
    "controller: if True: self.inputs.poll(now)": "it has nothing to read",
    "controller: True and self._planning is None": "with no body move under way, there is nothing to carry on",
}
SWAPS = {
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
    ast.Div: [ast.Mult],
    ast.FloorDiv: [ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.BitOr: [ast.BitAnd],
    ast.BitAnd: [ast.BitOr],
}
NAME_RINGS = [
    ["min", "max"],
    ["ceil", "floor"],
    ["abs", "float"],
    ["isfinite", "isnan", "isinf"],
    ["shortest_us", "longest_us", "max_step_us", "park_us", "count_us"],
    ["PASSED", "NOT_FINITE", "OUT_OF_RANGE", "STEP_TOO_LARGE", "NOT_AT_PARK"],
    ["OFF", "ENABLING", "IDLE", "RUNNING", "JOGGING", "STREAMING", "PARKING", "STOPPING", "FAULT"],
    ["ENABLE", "ADOPT", "MOVE", "JOG", "STREAM", "PARK", "FINISH", "STOP", "FREEZE", "RELEASE", "LOSE_BUS", "RECOVER"],
]
NEXT_NAME = {name: ring[(index + 1) % len(ring)] for ring in NAME_RINGS for index, name in enumerate(ring)}
NEXT_NAME["round"] = "int"


def changes(node):
    """Each (field, new value) that breaks this node."""
    if isinstance(node, ast.Compare):
        for index, op in enumerate(node.ops):
            for other in SWAPS[type(op)]:
                yield "ops", replaced(node.ops, index, other())
    elif isinstance(node, ast.BinOp | ast.AugAssign):
        yield "op", SWAPS[type(node.op)][0]()
    elif isinstance(node, ast.BoolOp):
        for index in range(len(node.values)):
            yield "values", replaced(node.values, index, ast.Constant(isinstance(node.op, ast.And)))
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield "operand", ast.UnaryOp(ast.Not(), node.operand)
    elif isinstance(node, ast.Constant) and type(node.value) in (bool, int, float):
        yield "value", (not node.value) if type(node.value) is bool else node.value + 1
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in NEXT_NAME:
        yield "id", NEXT_NAME[node.id]
    elif isinstance(node, ast.Attribute) and node.attr in NEXT_NAME:
        yield "attr", NEXT_NAME[node.attr]
    elif isinstance(node, ast.If | ast.IfExp):
        yield from (("test", ast.Constant(value)) for value in (True, False))
    elif isinstance(node, ast.Tuple) and isinstance(node.ctx, ast.Store):
        for index, target in enumerate(node.elts):
            if isinstance(target, ast.Attribute | ast.Subscript):
                yield "elts", replaced(node.elts, index, ast.Name("_", ast.Store()))
    if isinstance(node, ast.FunctionDef | ast.For | ast.While | ast.If | ast.Try):
        for field in "body", "orelse", "finalbody":
            statements = getattr(node, field, [])
            for index, statement in enumerate(statements):
                is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                if not (is_docstring or (isinstance(node, ast.If) and len(statements) == 1 and not node.orelse)):
                    yield field, replaced(statements, index, ast.Pass())


def replaced(items, index, new):
    return [*items[:index], new, *items[index + 1 :]]


def nodes_of(node):
    """But for what changes nothing that users rely on: annotations and asides."""
    if not is_an_aside(node):
        yield node
        for child in ast.iter_child_nodes(node):
            if child not in (getattr(node, "annotation", None), getattr(node, "returns", None)):
                yield from nodes_of(child)


def mutants_of(part):
    """Each as (the changed node's place, field, value)."""
    return [
        (place, field, value)
        for place, node in enumerate(nodes_of(part))
        for field, value in changes(node)
        if not (isinstance(value, list) and any(map(is_an_aside, set(getattr(node, field)) - set(value))))
    ]


def is_an_aside(node):
    """For the type checker, or the log."""
    return isinstance(node, ast.Assert | ast.Expr) and ast.unparse(node).startswith(("assert ", "log."))


def mutate(part, place, field, value):
    """The broken copy, the line to blame, and what it became."""
    node = list(nodes_of(part))[place]
    was = getattr(node, field)
    setattr(node, field, value)
    mutant, text = ast.fix_missing_locations(copy.deepcopy(part)), " ".join(ast.unparse(node).split())[:100]
    setattr(node, field, was)
    if field in ("body", "orelse", "finalbody"):
        (node,) = set(was) - set(value)
        text = "without " + ast.unparse(node).partition("\n")[0]
    return mutant, node.lineno, text


def in_a_fork(passes):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        for output in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), output)
        os._exit(not passes())
    finally:
        os._exit(1)


class Table:
    """A module that is run afresh, and then its tests are."""

    def __init__(self, module):
        self.module, self.part = module, ast.parse(Path(module.__file__).read_text())

    def passes(self, mutant, _line):
        exec(compile(mutant, self.module.__file__, "exec"), vars(self.module))
        options = ["-xq", "--noconftest", "--assert=plain", "-p", "no:cacheprovider"]
        return pytest.main([*options, str(TESTS / TABLES[self.module.__name__])]) == 0


class Logic:
    """A function or a constant that is changed in place, under tests that are loaded already."""

    def __init__(self, module, owner, part, tests):
        self.module, self._owner, self.part, self._tests = module, owner, part, tests

    def passes(self, mutant, line):
        source, tests = self.module.__file__, self._tests
        if isinstance(mutant, ast.FunctionDef):
            mutant.decorator_list, made = [], {}
            exec(compile(ast.Module([mutant], []), source, "exec"), vars(self.module), made)
            function = getattr(self._owner, mutant.name)
            function = getattr(function, "fget", getattr(function, "function", function))
            function.__code__, function.__defaults__ = made[mutant.name].__code__, made[mutant.name].__defaults__
            lines = (
                [line] if any((source, line) in test.lines for test in tests) else range(line, mutant.end_lineno + 1)
            )
            tests = [test for test in tests if any((source, each) in test.lines for each in lines)]
        else:
            exec(compile(ast.Module([mutant], []), source, "exec"), vars(self.module))
        for test in tests:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2 + 5 * test.cpu_s)  # a mutant that hangs has been noticed
            signal.alarm(5)  # as has one that waits for a lock
            test.run()
        return True


class Test:
    """A plain function, with no fixture. It is run once here, to learn which lines it covers."""

    def __init__(self, item, modules):
        self.run = lambda: item.function(**getattr(getattr(item, "callspec", None), "params", {}))
        self.lines, sources = set(), {sys.modules[name].__file__ for name in modules}

        def trace(frame, _event, _argument):
            if frame.f_code.co_filename in sources:
                self.lines.add((frame.f_code.co_filename, frame.f_lineno))
                return trace

        began = time.process_time()
        sys.settrace(trace)
        self.run()
        sys.settrace(None)
        self.cpu_s = time.process_time() - began


def logic(wanted_by_module, path):
    class Collector:
        def pytest_collection_finish(self, session):
            items.extend(session.items)

    items = []
    logging.disable()
    if pytest.main(["-qqq", "--assert=plain", "-p", "no:cacheprovider", str(TESTS / path)], [Collector()]):
        sys.exit(f"tests/{path} fails with nothing broken")
    tests = sorted((Test(item, wanted_by_module) for item in items), key=lambda test: test.cpu_s)
    for name, wanted in wanted_by_module.items():
        module, parts = sys.modules[name], {}
        for node in ast.parse(Path(module.__file__).read_text()).body:
            if isinstance(node, ast.ClassDef):
                methods = [part for part in node.body if isinstance(part, ast.FunctionDef)]
                parts |= {part: (part.name, getattr(module, node.name)) for part in methods}
            elif isinstance(node, ast.Assign):
                parts[node] = ast.unparse(node.targets[0]), module
            elif isinstance(node, ast.FunctionDef) and wanted:
                parts[node] = node.name, module
        if missing := set(wanted.split()) - {part_name for part_name, _ in parts.values()}:
            sys.exit(f"{name} has no {missing}")
        for part, (part_name, owner) in parts.items():
            if not wanted or part_name in wanted.split():
                yield Logic(module, owner, part, tests)


def survivor(index):
    target, change = MUTANTS[index]
    mutant, line, text = mutate(target.part, *change)
    name = target.module.__name__.rpartition(".")[2]
    if in_a_fork(lambda: target.passes(mutant, line)):
        excuses = (why for start, why in EQUIVALENT.items() if f"{name}: {text}".startswith(start))
        return f"{name}.py:{line}: {text}", next(excuses, None)


MUTANTS = []


def try_all(targets, chosen):
    """Returns how many there were, and how many survived."""
    targets = [target for target in targets if not chosen or target.module.__name__.rpartition(".")[2] in chosen]
    for target in targets:
        if not in_a_fork(lambda target=target: target.passes(target.part, getattr(target.part, "lineno", 0))):
            sys.exit(f"the tests of {target.module.__name__} fail with nothing broken")
    MUTANTS[:] = [(target, change) for target in targets for change in mutants_of(target.part)]
    survived = 0
    with multiprocessing.get_context("fork").Pool() as pool:
        for text, excuse in filter(None, pool.imap_unordered(survivor, range(len(MUTANTS)))):
            survived += not excuse
            print(f"equivalent, since {excuse}:" if excuse else "SURVIVED:", text, flush=True)
    return len(MUTANTS), survived


def main(group, *chosen):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    if group != "logic":
        os.environ["ELASTIQ_KERNELS"] = "python"
        np.seterr(over="ignore")  # a checksum wraps
    if group == "tables":
        targets = [Table(importlib.import_module(name)) for name in TABLES]
    else:
        targets = logic(LOGIC, "control") if group == "logic" else logic(KERNELS, "control/test_mailbox.py")
    made, survived = try_all(targets, chosen)
    print(f"{made} mutants, {survived} survived")
    sys.exit(survived > 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
