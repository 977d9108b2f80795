"""Marks and their kernels, against masks in NumPy."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastmc.data.marks import Marks
from fastmc.data.rows import SparseRows
from fastmc.data.splits import _time_at_rank
from fastmc.runtime.workers import Workers

SEEDS = st.integers(0, 1000)
SHARES = st.sampled_from([0, 0.001, 0.05, 0.5, 0.95, 1])


def marks_of(mask):
    return Marks.of(len(mask), mask.__getitem__, Workers(1))


def random_rows(random, shape):
    """The rows, and the dense table of their cells' places, with -1 for no cell."""
    is_cell = random.random(shape) < random.random((shape[0], 1)) ** 3
    rows, columns = (numbers.astype(np.uint32) for numbers in np.nonzero(is_cell))
    places = np.where(is_cell, is_cell.cumsum().reshape(shape) - 1, -1)
    return SparseRows.from_cells(rows, columns, np.zeros(len(rows), np.uint8), shape, Workers(1)), places


@given(SEEDS, st.sampled_from([1, 8, 1023, 1024, 5001, 140_000]), SHARES)
def test_marks_count_find_and_copy_as_a_mask_does(seed, n_cells, share):
    random = np.random.default_rng(seed)
    mask = random.random(n_cells) < share
    marks = ~marks_of(~mask)  # its spare bits are set
    start, stop = np.sort(random.integers(n_cells + 1, size=2)).tolist()
    assert_array_equal(marks.mask(slice(start, stop)), mask[start:stop])
    assert_array_equal(marks.counts_before(np.arange(n_cells + 1)), np.append(0, mask.cumsum()))
    for numbers in np.arange(marks.count), random.permutation(marks.count)[:300]:
        assert_array_equal(marks.cells_of(numbers), np.flatnonzero(mask)[numbers])

    out = np.empty(n_cells + 1, np.int64)
    n_copied = marks.copy_marked(np.arange(start, stop), start, out)
    assert_array_equal(out[:n_copied], start + np.flatnonzero(mask[start:stop]))

    chosen = random.random(marks.count) < 0.5
    narrowed = marks.narrowed(marks_of(chosen), Workers(1))
    assert_array_equal(np.flatnonzero(narrowed.mask()), np.flatnonzero(mask)[chosen])
    opened = pickle.loads(pickle.dumps(marks.opener(slice(start, stop))))()
    assert_array_equal(opened.mask(slice(start, stop)), mask[start:stop])


def test_a_mark_that_does_not_exist_is_not_sought():
    with pytest.raises(IndexError):
        marks_of(np.array([True, False])).cells_of(np.array([1]))


@given(SEEDS, SHARES)
def test_transposed_marks_choose_the_same_cells(seed, share):
    random = np.random.default_rng(seed)
    rows, places = random_rows(random, (40, 30))
    mask = random.random(rows.n_cells) < share
    transposed = marks_of(mask).transposed(rows, rows.transposed(Workers(1)).indptr)
    assert_array_equal(transposed.mask(), mask[places.T[places.T >= 0]])


@given(SEEDS)
def test_each_pair_is_found_or_absent(seed):
    rows, places = random_rows(np.random.default_rng(seed), (9, 20))
    expected = np.pad(places, (0, 2), constant_values=-1)
    assert_array_equal(rows.find(*np.indices(expected.shape).reshape(2, -1)), expected.ravel())


@given(SEEDS, st.sampled_from([1, 3, 400, 10**9]), st.floats(0, 1))
def test_the_time_at_a_rank_is_that_of_a_sort(seed, n_distinct, share):
    times = np.random.default_rng(seed).integers(n_distinct, size=3000)
    rank = round(share * (len(times) - 1))
    assert _time_at_rank(times, len(times), rank, Workers(1)) == np.sort(times)[rank]
