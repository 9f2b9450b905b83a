"""The layout and the calling convention, from both sides."""

import copy
import gc
import pickle
import sys

import numpy as np
import pytest

from tests.native import samples
from tests.native.samples import Drawing, Point, Scale

ROWS = np.arange(6.0).reshape(2, 3)


def drawing(**fields):
    points = [(False, (1.0, 2.0), 0), (True, (10.0, 20.0), 0), (False, (100.0, 200.0), 5)]
    return Drawing(points=points, weights=[[1, 2], [3, 4], [5, 6]], scale=Scale(factor=0.5), **fields)


@pytest.mark.parametrize("visit", [samples.visit, samples.visit.function], ids=["compiled", "as Python"])
def test_python_and_kernels_see_the_same_fields(visit):
    made = drawing()
    gc.collect()
    visit(made)
    assert made.totals.tolist() == [250.5, 602.0]
    assert (made.first.place, made.first.is_fixed) == ((250.5, 602.0), True)
    assert made.points.visits.tolist() == [1, 0, 6]


def test_a_replaced_field_leaves_the_original_alone():
    original = drawing()
    changed = original.replace(points=[Point(place=(2.0, 2.0))])
    samples.visit(changed)
    assert (changed.totals.tolist(), original.totals.tolist(), len(original.points)) == ([1, 2], [0, 0], 3)


def test_a_kernel_calls_the_entry_point_in_a_field():
    assert samples.adjusted(Drawing(adjust=samples.scaled, adjustment=Scale(factor=3.0)), 2.0) == 6.0


@pytest.mark.parametrize(
    "fields", [{"adjust": samples.visit}, {"scale": Point()}, {"weights": [1.0]}, {"colour": 1}], ids="".join
)
def test_a_field_refuses_what_it_cannot_hold(fields):
    with pytest.raises(TypeError):
        Drawing(**fields)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_addresses_are_never_copied(duplicate):
    with pytest.raises(TypeError, match="replace"):
        duplicate(drawing())


def test_numbers_and_tuples_go_in_and_come_out():
    assert samples.swapped((np.int64(-1), (-1.0, 2)), False) == (True, (2.0, -1.0), -1)
    assert (samples.area([(2.0, 3.0), (1, 0.5)]), samples.area([])) == (6.5, 0.0)


def test_rows_may_be_read_only_or_unpickled():
    out = np.zeros(2)
    assert samples.sum_tails(np.frombuffer(ROWS.tobytes()).reshape(2, 3), 1, out) == 2
    assert out.tolist() == [3.0, 9.0]
    assert samples.sum_tails.bind(pickle.loads(pickle.dumps(ROWS[:1])), 2)(out) == 1
    assert out.tolist() == [2.0, 9.0]


@pytest.mark.parametrize("small", [ROWS[0], ROWS[1, ::-1], ROWS[:, ::2], ROWS[:, :2].T])
def test_a_small_array_may_have_any_strides(small):
    assert samples.doubled(small).tolist() == (2.0 * small).ravel().tolist()
    assert samples.doubled(-small) is None


@pytest.mark.parametrize(
    ("entry", "arguments"),
    [
        (samples.sum_tails, (ROWS, 0)),
        (samples.sum_tails, (ROWS.tolist(), 0, np.zeros(2))),
        (samples.sum_tails, (ROWS.T, 0, np.zeros(3))),
        (samples.sum_tails, (ROWS[0], 0, np.zeros(3))),
        (samples.sum_tails, (ROWS.astype("f4"), 0, np.zeros(2))),
        (samples.sum_tails, (ROWS.astype(">f8"), 0, np.zeros(2))),
        (samples.sum_tails, (np.ma.array(ROWS), 0, np.zeros(2))),
        (samples.sum_tails, (ROWS, 0.5, np.zeros(2))),
        (samples.sum_tails, (ROWS, 0, np.frombuffer(bytes(16)))),
        (samples.doubled, (ROWS,)),
        (samples.doubled, (np.zeros(4),)),
        (samples.doubled, (np.frombuffer(bytes(25), offset=1),)),
        (samples.area, (((1.0, 1.0),),)),
        (samples.area, ([(1.0, 1.0), None],)),
        (samples.area, ([(1.0, 1.0)] * 1025,)),
        (samples.scaled, (Point(), 1.0)),
        (samples.scaled, (Scale(), "1")),
        (samples.swapped, ((1, (1.0,)), True)),
        (samples.swapped, ([1, (1.0, 2.0)], True)),
    ],
)
def test_a_wrong_argument_is_a_type_error(entry, arguments):
    with pytest.raises(TypeError):
        entry(*arguments)


def test_calls_leak_nothing():
    made, small = drawing(), ROWS[0]

    def call():
        return samples.visit(made), samples.doubled(small), samples.doubled(-small), samples.swapped((9**9, (1, 2)), 0)

    call()
    before = sys.getallocatedblocks(), sys.getrefcount(None), sys.getrefcount(small)
    for _ in range(10_000):
        call()
    after = sys.getallocatedblocks(), sys.getrefcount(None), sys.getrefcount(small)
    assert abs(np.subtract(after, before)).max() < 1000
