"""A child has only the thread that forked, so a fork must wait for any lock that another holds."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")

FORK = """
import os, threading, elastiq
from elastiq.ik import solver
from tests.ik import robots

fitting, forking, fit = threading.Event(), threading.Event(), solver.with_cells
def slow_fit(*arguments):
    fitting.set()
    forking.wait()
    return fit(*arguments)
solver.with_cells = slow_fit
os.register_at_fork(before=forking.set)
shared = elastiq.Solver(robots.quadruped_leg(), "position")
threading.Thread(target=lambda: shared.tracker and shared.step((0.2, 0.1, -0.3), (0, 0.8, -1.6))).start()
fitting.wait()
if (child := os.fork()) == 0:
    import signal
    signal.alarm(100)
    for each in shared, elastiq.Solver(robots.quadruped_leg(), "position"):
        each.step((0.2, 0.1, -0.3), each.solve((0.2, 0.15, -0.3)))
    os._exit(0)
os._exit(os.waitpid(child, 0)[1] != 0)
"""


def test_a_child_forked_while_another_thread_prepares_a_solver_works():
    assert subprocess.run([sys.executable, "-c", FORK], timeout=200).returncode == 0


IMPORTS = """
import sys
from elastiq import Chain, Floor, PolynomialModel, Solver, Unreachable
from elastiq.native.once import IMPORTING, PREPARING

class Watch:
    def find_spec(self, name, *_):
        if not (IMPORTING._is_owned() or PREPARING._is_owned()):
            unguarded.append(name)
unguarded = []
sys.meta_path.insert(0, Watch())

Chain.from_urdf(
    '<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:property name="x" value="1"/><link name="a"/>'
    '<link name="b"/><joint name="j" type="continuous"><parent link="a"/><child link="b"/><origin xyz="${x} 0 0"/>'
    '</joint></robot>'
)
chain = Chain.from_dh([(0.0, 1.57, 0.1, 0.0), (0.2, 0.0, 0.0, 0.0), (0.2, 0.0, 0.0, 0.0)])
q = [0.1, 0.5, 1.0]
target, solver = chain.forward(q), Solver(chain, "position")
CALL
assert not unguarded, unguarded
"""


@pytest.mark.parametrize(
    "call",
    [
        "chain.jacobian(q), solver.step(target, q), solver.solve_path([target], q), solver.solve_all(target)",
        "solver.holding({'joint1': 0.1}), solver.history(target), solver.solve_many([target] * 3000, threads=2)",
        "Solver(chain, 'position', obstacles=[Floor(-1.0)], aim='limits').holding({'joint1': 0.1})",
        "Solver(chain, 'position', relaxation='force').holding({'joint1': 0.1})",
        "PolynomialModel.fit(chain).accuracy, PolynomialModel.fit(chain, 'pose')",
        "try: solver.solve((9.0, 0.0, 0.0), q)\nexcept Unreachable as error: error.nearest, str(error)",
    ],
    ids=["steps", "stacks", "aims", "relaxations", "polynomial", "refusal"],
)
def test_a_fork_waits_for_every_module_that_a_call_imports(call):
    """A module that was half imported at a fork stays locked in the child, which hangs when it needs it."""
    done = subprocess.run([sys.executable, "-c", IMPORTS.replace("CALL", call)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


MID_IMPORT = """
import os, sys, threading, elastiq
from tests.ik import robots

importing, forking, forked = threading.Event(), threading.Event(), threading.Event()
solver = elastiq.Solver(robots.quadruped_leg(), "position")

def hold_import(event, arguments):
    if event == "exec" and getattr(arguments[0], "co_filename", "").endswith("holding.py"):
        importing.set()
        forking.wait()
        forked.wait(0.5)  # in vain, if the fork waits as it should
sys.addaudithook(hold_import)
os.register_at_fork(before=forking.set, after_in_parent=forked.set)
threading.Thread(target=solver.holding, args=[{"j1": 0.0}]).start()
importing.wait()
if (child := os.fork()) == 0:
    os._exit(not hasattr(sys.modules["elastiq.ik.holding"], "with_held"))
os._exit(os.waitpid(child, 0)[1] != 0)
"""


def test_a_fork_in_the_middle_of_an_import_gives_the_child_the_whole_module():
    assert subprocess.run([sys.executable, "-c", MID_IMPORT], timeout=200).returncode == 0
